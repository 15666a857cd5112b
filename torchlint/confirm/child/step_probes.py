"""Tells where steps end: at an optimizer's step, a backward pass, or an outermost module call."""

from __future__ import annotations

import functools
import inspect
import traceback
from types import FrameType
from typing import Any

import torch
from torch.optim import Optimizer
from torch.utils.weak import WeakIdKeyDictionary

from .exits import is_returning
from .keepers import Keepers, moment
from .lines import Leaving
from .load import Depth
from .meter import Meter
from .patching import Wrapper, around
from .protocol import Clock
from .recorder import TRACER_FOLDER, real_path
from .step_limit import StepLimit
from .steps import Keeper, Method

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def watch_steps(meter: Meter, limit: StepLimit) -> None:
    _watch_optimizers(meter, limit)
    _watch_backward(meter, limit)
    _watch_modules(meter, limit)


def _within(calls: Depth, function: Wrapper, /, *args: Any, **kwargs: Any) -> Any:
    calls.depth += 1
    try:
        return function(*args, **kwargs)
    finally:
        calls.depth -= 1


def _watch_optimizers(meter: Meter, limit: StepLimit) -> None:
    keepers, stepping, hook = Keepers(), Depth(), Optimizer.profile_hook_step
    made = WeakIdKeyDictionary()

    def stepped(optimizer: Optimizer) -> None:
        keeper, takes_over = keepers.known(optimizer), False
        if keeper is None:
            origin, when = made.get(optimizer, (optimizer.__class__, 0))  # type: ignore[no-untyped-call]
            parameters = (parameter for group in optimizer.param_groups for parameter in group["params"])
            keeper, takes_over = keepers.of_optimizer(optimizer, origin, when, parameters)
        limit.end_step(Clock.OPTIMIZER, keeper, takes_over)

    # Not a step hook: that runs twice for a subclass which calls `super().step()`, and for a wrapper's inner optimizer.
    def hooked(function: Wrapper) -> Wrapper:
        original = hook(function)

        @functools.wraps(original)
        def step(optimizer: Optimizer, /, *args: Any, **kwargs: Any) -> Any:
            result = _within(stepping, original, optimizer, *args, **kwargs)
            if not stepping.depth:
                stepped(optimizer)
            return result

        return step

    Optimizer.profile_hook_step = staticmethod(hooked)  # type: ignore[method-assign,assignment]

    @around(Optimizer, "_patch_step_function")
    def build(original: Wrapper, optimizer: Optimizer) -> None:
        original(optimizer)
        made[optimizer] = meter.recorder.call_path(), moment()
        limit.expect_optimizer()


def _watch_backward(meter: Meter, limit: StepLimit) -> None:
    @around(torch.autograd, "_engine_run_backward")
    def run(original: Wrapper, /, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        if meter.recorder.steps.clock <= Clock.BACKWARD and torch._C._current_graph_task_id() == -1:
            limit.end_step(Clock.BACKWARD, Keeper())
        return result


def _has_weights(model: torch.nn.Module) -> bool:
    return any(True for _ in model.parameters())


def _calling_method(layer: torch.nn.Module) -> Method | None:
    """The innermost running function whose first argument is a model that the layer is part of."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        code = frame.f_code
        if code.co_argcount and not code.co_filename.startswith(TRACER_FOLDER):
            owner = frame.f_locals.get(code.co_varnames[0])
            if isinstance(owner, torch.nn.Module) and owner is not layer and any(m is layer for m in owner.modules()):
                last = max(row or 0 for _, _, row in code.co_lines())
                return Method(real_path(code.co_filename), range(code.co_firstlineno, last + 1))
    return None


def _watch_modules(meter: Meter, limit: StepLimit) -> None:
    """Not a global hook, which would take every module off its fast path."""
    keepers, recorder = Keepers(), meter.recorder
    clocks: dict[Keeper, Clock] = {}

    def called(model: torch.nn.Module, launches: int) -> None:
        if recorder.steps.clock > Clock.MODULE:
            return
        # A dataset's transforms are modules too, but run on the host.
        if recorder.steps.launches == launches:
            if _has_weights(model):
                recorder.steps.called_on_host()
            return
        keeper = keepers.known(model) or keepers.of_model(model, recorder.call_path())
        if keeper not in clocks:
            clocks[keeper] = Clock.MODULE if _has_weights(model) else Clock.WEIGHTLESS
            if method := _calling_method(model):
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
        result = _within(recorder.load.models, original, model, *args, **kwargs)
        called(model, launches)
        return result

    def forward(frame: FrameType) -> Leaving | None:
        """A `forward` that was called by name is a call of its model, and its children's calls lie within it."""
        code, calls, launches = frame.f_code, recorder.load.models, recorder.steps.launches
        if calls.depth or not code.co_argcount or code.co_flags & _SUSPENDS:
            return None
        model = frame.f_locals.get(code.co_varnames[0])
        if not isinstance(model, torch.nn.Module):
            return None
        calls.depth += 1

        def leave(frame: FrameType) -> None:
            calls.depth -= 1
            if is_returning(frame):
                called(model, launches)

        return leave

    meter.lines.on_forward = forward
