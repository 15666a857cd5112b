"""Tensors that come back from code which no function mode sees: TorchScript, exports, and DLPack."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.utils import dlpack
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

from ..patching import Wrapper, around
from .sides import CPU, CUDA, asks_for_cuda, holds, holds_any, is_stray, lose, put
from .unsimulated import Unsimulated

_MOVES = {"aten::cuda": "cuda", "aten::cpu": "cpu", "prim::tolist": "cpu"}
_MOST_EXPORTS = 4096


def install(unsimulated: Unsimulated) -> None:
    moves: WeakKeyDictionary[object, set[str]] = WeakKeyDictionary()

    def run_script(original: Wrapper, script: Any, /, *args: Any, **kwargs: Any) -> Any:
        """In a script every tensor's device is the CPU, so `x.to(y.device)` moves nothing."""
        if script not in moves:
            moves[script] = _sides_moved_to(script.inlined_graph)
        is_on_device = holds_any((args, kwargs))
        if "cuda" in moves[script] or (is_on_device and moves[script]):
            unsimulated.note("copies between GPU and CPU inside TorchScript")
        result = original(script, *args, **kwargs)
        if is_on_device:
            with torch._C.DisableTorchFunction():
                lose(tree_leaves(result))
        return result

    for kind in (torch._C.ScriptFunction, torch._C.ScriptMethod):
        around(kind, "__call__")(run_script)
    _follow_dlpack()

    @around(torch.jit, "load")
    def load(original: Wrapper, f: object, map_location: object = None, *args: Any, **kwargs: Any) -> Any:
        """A script that was saved here says nothing of its side."""
        is_moved = asks_for_cuda(map_location)
        module = original(f, CPU if is_moved else map_location, *args, **kwargs)
        if map_location is None:
            with torch._C.DisableTorchFunction():
                lose([*module.parameters(), *module.buffers()])
        return module.to(CUDA) if is_moved else module

    @around(torch.export, "export")
    def export(original: Wrapper, /, *args: Any, **kwargs: Any) -> Any:
        """Its fake tensors would ask for a real GPU, so it sees the module on the CPU, where it is."""
        if not (torch._C._len_torch_function_stack() and torch._C._len_torch_dispatch_stack()):
            return original(*args, **kwargs)
        with torch.overrides._pop_mode_temporarily(), _disable_current_modes():
            return original(*args, **kwargs)


def _sides_moved_to(graph: Any) -> set[str]:
    sides = {side for kind, side in _MOVES.items() if graph.findAllNodes(kind)}
    for node in graph.findAllNodes("aten::to"):
        # `trace` writes every `to` in this long form, with the device that the simulation really used.
        if "layout" not in node.schema():
            sides |= {each.type for value in node.inputs() if isinstance(each := value.toIValue(), torch.device)}
    return sides


def _follow_dlpack() -> None:
    """An import has the address of its export, and a storage of its own."""
    exported: dict[int, bool] = {}

    def export(original: Wrapper, tensor: torch.Tensor, /, *args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():
            if len(exported) < _MOST_EXPORTS and not is_stray(tensor):
                exported[tensor.data_ptr()] = holds(tensor)
        return original(tensor, *args, **kwargs)

    for owner, name in ((torch.Tensor, "__dlpack__"), (dlpack, "to_dlpack"), (torch, "to_dlpack")):
        around(owner, name)(export)

    def receive(original: Wrapper, capsule: object) -> Any:
        tensor = original(capsule)
        with torch._C.DisableTorchFunction():
            if (side := exported.pop(tensor.data_ptr(), None)) is None:
                lose(tensor)
            else:
                put(tensor, side)
        return tensor

    # Older versions import it by name.
    for module in (torch._C, dlpack):
        if hasattr(module, "_from_dlpack"):
            around(module, "_from_dlpack")(receive)
