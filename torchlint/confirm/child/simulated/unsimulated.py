"""What needs a real GPU. Each use is counted by name in `Counts.unsimulated`, even if the program catches the error."""

from __future__ import annotations

import contextlib
import functools
import mmap
from collections.abc import Callable
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import BuiltinFunctionType, ModuleType
from typing import Any, NoReturn

import torch
from torch.nn.parallel import comm

from ....evidence.counts import Counts
from ..patching import Wrapper, after_import, around
from .sides import holds_any

_GRAPHS = "CUDA graphs"
# The functions and classes of `torch.cuda` that hand out or take the driver's own objects.
_NATIVE = (
    *("CUDAPluggableAllocator", "MemPool", "caching_allocator_alloc", "change_current_allocator"),
    *("current_blas_handle", "current_solver_handle", "ExternalStream", "get_stream_from_external"),
)
_BETWEEN_GPUS = ("broadcast", "broadcast_coalesced", "reduce_add", "reduce_add_coalesced")
_CUDA_LIBRARY = b"c10_cuda"
"""An extension that uses torch's CUDA streams or guards names this among its imports, which come early in the file."""
_HEADER_BYTES = 4 << 20


class Unsimulated:
    def __init__(self, counts: Callable[[], Counts]) -> None:
        self._counts = counts

    def note(self, what: str) -> None:
        self._counts().unsimulated[what] += 1

    def refuse(self, what: str) -> NoReturn:
        self.note(what)
        raise NotImplementedError(f"torchlint's simulated device cannot run {what}. Trace on a GPU, or switch that off")

    def install(self) -> None:
        self._refuse_graphs()
        for name in _NATIVE:
            for module in (torch.cuda, torch.cuda.memory):
                self._refuse_calls(module, name, f"torch.cuda.{name}")
        for name in _BETWEEN_GPUS:
            self._refuse_calls(comm, name, "copies between GPUs")
        after_import("triton.runtime.jit", self._refuse_triton)
        after_import("torch.utils.cpp_extension", self._refuse_builds)
        self._watch_extensions()

    def _refuse_calls(self, owner: object, name: str, what: str) -> None:
        """A class stays one, for annotations and subclasses."""

        def refuse(*args: Any, **kwargs: Any) -> NoReturn:
            self.refuse(what)

        if isinstance(found := getattr(owner, name, None), type):
            setattr(owner, name, type(name, (), {"__new__": refuse}))
        elif found is not None:
            setattr(owner, name, functools.wraps(found)(refuse))

    def _refuse_graphs(self) -> None:
        def run_eagerly(callables: Any, *args: Any, **kwargs: Any) -> Any:
            self.note(_GRAPHS)
            return callables

        for module in (torch.cuda, torch.cuda.graphs):
            self._refuse_calls(module, "CUDAGraph", _GRAPHS)
            vars(module).update(make_graphed_callables=run_eagerly)
        self._refuse_calls(getattr(torch, "accelerator", None), "Graph", _GRAPHS)

    def _refuse_triton(self, module: ModuleType) -> None:
        @around(module.KernelInterface, "__getitem__")
        def launcher(original: Wrapper, kernel: object, grid: object) -> Any:
            # Under TRITON_INTERPRET, kernels run on the CPU.
            if _is_interpreted(kernel):
                return original(kernel, grid)
            return lambda *args, **kwargs: self.refuse("Triton kernels")

    def _refuse_builds(self, module: ModuleType) -> None:
        @around(module, "_jit_compile")
        def build(original: Wrapper, name: str, sources: Any, /, *args: Any, **kwargs: Any) -> Any:
            paths = [sources] if isinstance(sources, str) else sources
            if kwargs.get("with_cuda") or any(map(module._is_cuda_file, paths)):
                self.refuse(f"the CUDA extension {name}")
            return original(name, sources, *args, **kwargs)

    def _watch_extensions(self) -> None:
        """Their functions take tensors past every mode, and would hand CPU memory to a kernel."""

        def guarded(function: Wrapper, name: str) -> Wrapper:
            @functools.wraps(function)
            def call(*args: Any, **kwargs: Any) -> Any:
                if holds_any((args, kwargs)):
                    self.refuse(f"the CUDA extension {name}")
                return function(*args, **kwargs)

            return call

        @around(ExtensionFileLoader, "exec_module")
        def load(original: Wrapper, loader: object, module: ModuleType) -> None:
            original(loader, module)
            if _links_cuda(module.__spec__):
                functions = {key: each for key, each in vars(module).items() if isinstance(each, BuiltinFunctionType)}
                vars(module).update({key: guarded(each, module.__name__) for key, each in functions.items()})


def _is_interpreted(kernel: object) -> bool:
    """A kernel may be wrapped by `autotune` and `heuristics`."""
    return kernel is not None and (
        type(kernel).__name__ == "InterpretedFunction" or _is_interpreted(getattr(kernel, "fn", None))
    )


def _links_cuda(spec: ModuleSpec | None) -> bool:
    with (
        contextlib.suppress(OSError, ValueError),
        open((spec and spec.origin) or "", "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return content.find(_CUDA_LIBRARY, 0, _HEADER_BYTES) >= 0
    return False
