"""Records a program's losses, its models' outputs, and the gradients and the parameters at each optimizer's step."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils.weak import WeakIdKeyDictionary

from ..cuda import unchecked
from ..load import Depth
from ..patching import Wrapper, around
from .exchange import Result, Sketch
from .journal import Journal
from .seeds import seed
from .sketching import sketches


def observe(journal: Journal, device: str, noise: float) -> None:
    """With `noise`, each parameter starts off by about that fraction, which shows what rounding can grow into."""
    _make_repeatable(device)
    shaken, models = WeakIdKeyDictionary(), Depth()
    generator = torch._C.Generator("cpu").manual_seed(0)

    def sketch(value: Any) -> list[Sketch | str]:
        if _is_being_captured(device):
            return []
        try:
            with _untraced(device):
                return list(sketches(value))
        except Exception:
            # What `vmap`, FX or a subclass puts in a tensor's place may hold no numbers.
            return []

    def shake(parameters: Iterable[torch.Tensor]) -> None:
        with _untraced(device):
            for parameter in parameters:
                is_plain = type(parameter) in (torch.Tensor, torch.nn.Parameter) and parameter.is_floating_point()
                if is_plain and parameter not in shaken and not parameter.is_inference():
                    shaken[parameter] = None
                    factors = torch.randn(parameter.shape, generator=generator, dtype=torch.float64, device="cpu")
                    parameter.data.mul_((1 + noise * factors).to(parameter.device))

    journal.sketch = sketch

    @around(torch.autograd, "_engine_run_backward")
    def backward(original: Wrapper, roots: Any, /, *args: Any, **kwargs: Any) -> Any:
        journal.record(Result.LOSS, dict(enumerate(roots)))
        return original(roots, *args, **kwargs)

    @around(torch.nn.Module, "_wrapped_call_impl")
    def call(original: Wrapper, model: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        # The threads of a pool take their turns in no set order.
        if models.depth or threading.current_thread() is not threading.main_thread():
            return original(model, *args, **kwargs)
        if noise:
            shake(model.parameters())
        models.depth += 1
        try:
            output = original(model, *args, **kwargs)
        finally:
            models.depth -= 1
        # A fix may call a loss or an activation less often, or ask attention for no weights.
        if any(True for _ in model.parameters()):
            journal.record(Result.OUTPUT, output[0] if type(model) is torch.nn.MultiheadAttention else output)
        return output

    torch.nn.Module.__call__ = torch.nn.Module._wrapped_call_impl  # type: ignore[method-assign]

    def before_step(optimizer: Optimizer, *_: object) -> None:
        with torch._C.DisableTorchFunction():
            gradients = [parameter.grad if parameter.grad is not None else "none" for parameter in _held_by(optimizer)]
        journal.record(Result.GRADIENTS, dict(enumerate(gradients)))

    def after_step(optimizer: Optimizer, *_: object) -> None:
        journal.record(Result.PARAMETERS, dict(enumerate(_held_by(optimizer))))

    register_optimizer_step_pre_hook(before_step)
    register_optimizer_step_post_hook(after_step)

    if noise:

        @around(Optimizer, "add_param_group")
        def add(original: Wrapper, optimizer: Optimizer, param_group: dict[str, Any]) -> None:
            original(optimizer, param_group)
            shake(_held_by(optimizer))


def _held_by(optimizer: Optimizer) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _make_repeatable(device: str) -> None:
    torch.default_generator.manual_seed(seed())
    if device == "cuda":
        torch.cuda.manual_seed_all(seed())
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.backends.cudnn.deterministic = True


def _is_being_captured(device: str) -> bool:
    """A trace would record the work of a sketch, and the capture of a CUDA graph would fail at its download."""
    if torch._C._get_tracing_state():
        return True
    return _has_started(device) and torch.cuda.is_current_stream_capturing()


def _has_started(device: str) -> bool:
    return device == "cuda" and torch.cuda.is_initialized()  # type: ignore[no-untyped-call]


@contextmanager
def _untraced(device: str) -> Iterator[None]:
    """Nothing that runs meanwhile is counted, and autograd does not record it."""
    with (
        torch._C.DisableTorchFunction(),
        torch._C._DisableTorchDispatch(),
        torch.no_grad(),
        unchecked() if _has_started(device) else nullcontext(),
    ):
        yield
