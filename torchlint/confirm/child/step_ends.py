"""What ends a step, for the tracer and the profiler's recorder alike. None of it disturbs compiled code."""

from __future__ import annotations

import functools
import inspect
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch.optim import Optimizer
from torch.utils.weak import WeakIdKeyDictionary

from .keepers import Keepers, moment
from .load import Depth
from .patching import Wrapper, around
from .recorder import TRACER_FOLDER, real_path
from .steps import Keeper, Method

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def within(calls: Depth, function: Wrapper, /, *args: Any, **kwargs: Any) -> Any:
    calls.depth += 1
    try:
        return function(*args, **kwargs)
    finally:
        calls.depth -= 1


def watch_optimizers(
    on_step: Callable[[Keeper, bool], None], on_made: Callable[[], None], origin: Callable[[], object]
) -> None:
    """`on_step` is also told whether the optimizer takes over from another. `origin` names the running code."""
    keepers, stepping, hook = Keepers(), Depth(), Optimizer.profile_hook_step
    made = WeakIdKeyDictionary()

    def stepped(optimizer: Optimizer) -> None:
        keeper, takes_over = keepers.known(optimizer), False
        if keeper is None:
            where, when = made.get(optimizer, (optimizer.__class__, 0))  # type: ignore[no-untyped-call]
            parameters = (parameter for group in optimizer.param_groups for parameter in group["params"])
            keeper, takes_over = keepers.of_optimizer(optimizer, where, when, parameters)
        on_step(keeper, takes_over)

    # Not a step hook: that runs twice for a subclass which calls `super().step()`, and for a wrapper's inner optimizer.
    def hooked(function: Wrapper) -> Wrapper:
        original = hook(function)

        @functools.wraps(original)
        def step(optimizer: Optimizer, /, *args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling():
                return original(optimizer, *args, **kwargs)
            result = within(stepping, original, optimizer, *args, **kwargs)
            if not stepping.depth:
                stepped(optimizer)
            return result

        return step

    Optimizer.profile_hook_step = staticmethod(hooked)  # type: ignore[method-assign,assignment]

    @around(Optimizer, "_patch_step_function")
    def build(original: Wrapper, optimizer: Optimizer) -> None:
        original(optimizer)
        made[optimizer] = origin(), moment()
        on_made()


def watch_backward(on_end: Callable[[], None]) -> None:
    """A pass within another, as checkpointing makes, is none."""

    @around(torch.autograd, "_engine_run_backward")
    def run(original: Wrapper, /, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        if torch._C._current_graph_task_id() == -1:
            on_end()
        return result


def has_weights(model: torch.nn.Module) -> bool:
    return any(True for _ in model.parameters())


def model_in_forward(frame: FrameType) -> torch.nn.Module | None:
    """The model whose `forward` the frame runs."""
    return _model_of(frame) if frame.f_code.co_name == "forward" and not frame.f_code.co_flags & _SUSPENDS else None


def calling_method(layer: torch.nn.Module) -> Method | None:
    """The innermost running function whose first argument is a model that the layer is part of."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        code = frame.f_code
        owner = None if code.co_filename.startswith(TRACER_FOLDER) else _model_of(frame)
        if owner is not None and owner is not layer and any(each is layer for each in owner.modules()):
            last = max(row or 0 for _, _, row in code.co_lines())
            return Method(real_path(code.co_filename), range(code.co_firstlineno, last + 1))
    return None


def _model_of(frame: FrameType) -> torch.nn.Module | None:
    first = frame.f_locals.get(frame.f_code.co_varnames[0]) if frame.f_code.co_argcount else None
    return first if isinstance(first, torch.nn.Module) else None
