"""Tells the tracer where steps end: at an optimizer's step, a backward pass, or an outermost module call."""

from __future__ import annotations

from functools import partial
from types import FrameType
from typing import Any

import torch

from .exits import is_returning
from .keepers import Keepers
from .lines import Leaving
from .meter import Meter
from .patching import Wrapper, around
from .protocol import Clock
from .step_ends import calling_method, has_weights, model_in_forward, watch_backward, watch_optimizers, within
from .step_limit import StepLimit
from .steps import Keeper


def watch_steps(meter: Meter, limit: StepLimit) -> None:
    def after_backward() -> None:
        if meter.recorder.steps.clock <= Clock.BACKWARD:
            limit.end_step(Clock.BACKWARD, Keeper())

    watch_optimizers(partial(limit.end_step, Clock.OPTIMIZER), limit.expect_optimizer, meter.recorder.call_path)
    watch_backward(after_backward)
    _watch_modules(meter, limit)


def _watch_modules(meter: Meter, limit: StepLimit) -> None:
    """Not a global hook, which would take every module off its fast path."""
    keepers, recorder = Keepers(), meter.recorder
    clocks: dict[Keeper, Clock] = {}

    def called(model: torch.nn.Module, launches: int) -> None:
        if recorder.steps.clock > Clock.MODULE:
            return
        # A dataset's transforms are modules too, but run on the host.
        if recorder.steps.launches == launches:
            if has_weights(model):
                recorder.steps.called_on_host()
            return
        keeper = keepers.known(model) or keepers.of_model(model, recorder.call_path())
        if keeper not in clocks:
            clocks[keeper] = Clock.MODULE if has_weights(model) else Clock.WEIGHTLESS
            if method := calling_method(model):
                recorder.steps.methods[keeper] = method
        if clocks[keeper] is Clock.MODULE:
            recorder.steps.applied(keeper)
        if clocks[keeper] >= recorder.steps.clock:
            limit.end_step(clocks[keeper], keeper)

    @around(torch.nn.Module, "_call_impl")
    def call(original: Wrapper, model: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if recorder.steps.clock > Clock.MODULE:
            # Each frame of this wrapper makes the stack longer to walk.
            torch.nn.Module._call_impl = original  # type: ignore[method-assign]
            meter.lines.on_forward = None
        if recorder.load.models.depth:
            return original(model, *args, **kwargs)
        launches = recorder.steps.launches
        result = within(recorder.load.models, original, model, *args, **kwargs)
        called(model, launches)
        return result

    def forward(frame: FrameType) -> Leaving | None:
        """A `forward` that was called by name is a call of its model, and its children's calls lie within it."""
        calls, launches = recorder.load.models, recorder.steps.launches
        model = None if calls.depth else model_in_forward(frame)
        if model is None:
            return None
        calls.depth += 1

        def leave(frame: FrameType) -> None:
            calls.depth -= 1
            if is_returning(frame):
                called(model, launches)

        return leave

    meter.lines.on_forward = forward
