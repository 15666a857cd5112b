"""Sees the outermost calls of models for the profiler's recorder, which may not trace or replace compiled code."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch

from .patching import Wrapper, around
from .step_ends import has_weights, model_in_forward

_MODULE_FILE = os.path.join("nn", "modules", "module.py")


def watch_models(
    is_wanted: Callable[[torch.nn.Module], bool], on_call: Callable[[torch.nn.Module], None]
) -> Callable[[], None]:
    """`on_call` follows `model(x)` and `model.forward(x)`. The result ends the watch.

    No hook sees a `forward` that is called by name. Its first layer shows it on the stack, and it is then wrapped.
    """
    wrapped: set[type] = set()
    # The call in which a `forward` was found. It is reported when the next starts.
    first_frame: FrameType | None = None
    unreported: torch.nn.Module | None = None
    is_on = True

    def report(model: torch.nn.Module) -> None:
        # A dataset's transforms are modules too, but have no weights.
        if is_wanted(model) and has_weights(model):
            on_call(model)

    def calls_around(frame: FrameType) -> int:
        codes = (each.f_code for each, _ in traceback.walk_stack(frame))
        return sum(
            code is by_name.__code__ or (code.co_name == "_call_impl" and code.co_filename.endswith(_MODULE_FILE))
            for code in codes
        )

    def by_name(original: Wrapper, /, *args: Any, **kwargs: Any) -> Any:
        nonlocal first_frame, unreported
        if torch.compiler.is_compiling() or not (is_on and args) or calls_around(sys._getframe()) > 1:
            return original(*args, **kwargs)
        if unreported is not None and unreported is args[0]:
            first_frame = unreported = None
            report(args[0])
        result = original(*args, **kwargs)
        report(args[0])
        return result

    def hook(module: torch.nn.Module, *arguments: object) -> None:
        nonlocal first_frame, unreported
        if torch.compiler.is_compiling() or not is_wanted(module) or calls_around(sys._getframe()) > 1:
            return
        frame, model = _outermost_forward(sys._getframe(1))
        if model is not None and type(model) not in wrapped:
            wrapped.add(type(model))
            around(type(model), "forward")(by_name)
            first_frame, unreported = frame, model
        elif frame is None or frame is not first_frame:
            # A bound method that the program kept passes the wrapper by. Its layers have to do.
            first_frame = None
            report(module)

    handle = torch.nn.modules.module.register_module_forward_hook(hook)

    def stop() -> None:
        nonlocal first_frame, unreported, is_on
        first_frame, unreported, is_on = None, None, False
        handle.remove()

    return stop


def _outermost_forward(start: FrameType) -> tuple[FrameType | None, torch.nn.Module | None]:
    found = [(frame, model_in_forward(frame)) for frame, _ in traceback.walk_stack(start)]
    return next((each for each in reversed(found) if each[1] is not None), (None, None))
