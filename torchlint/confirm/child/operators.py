"""What kind of work each ATen op is, read once from its schema."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from ...knowledge import ops

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
# With the ops that launch no kernel and that only ATen itself calls.
_FREE = (
    ops.NO_KERNEL
    | ops.VIEWS
    | {
        *(
            "empty_strided",
            "empty_permuted",
            "_unsafe_view",
            "sym_size",
            "sym_stride",
            "sym_numel",
            "sym_storage_offset",
        ),
        *("_local_scalar_dense", "_linalg_check_errors", "_has_same_storage_numel"),
    }
)


class Operator:
    __slots__ = ("composite", "draws", "free", "fresh", "name", "overload", "parameters", "takes_device", "written")

    def __init__(self, func: Any) -> None:
        # A higher-order op, such as `cond`, has no schema.
        schema = getattr(func, "_schema", None)
        arguments, returns = (schema.arguments, schema.returns) if schema else ((), ())
        self.name, _, self.overload = str(func.__name__).partition(".")
        self.parameters = [each.name for each in arguments]
        self.takes_device = "device" in self.parameters
        self.fresh = all(result.alias_info is None for result in returns)
        """Whether its results have memory of their own."""
        self.written = [
            (position, each.name)
            for position, each in enumerate(arguments)
            if each.alias_info is not None and each.alias_info.is_write
        ]
        """The position and the name of each argument that it edits."""
        self.free = (
            self.name in _FREE
            or getattr(func, "namespace", "") in ("profiler", "prim")
            or (not self.fresh and not self.written)
            or torch.Tag.inplace_view in getattr(func, "tags", ())
        )
        self.draws = torch.Tag.nondeterministic_seeded in getattr(func, "tags", ())
        """Whether it takes numbers from a random generator."""
        self.composite = schema is not None and _is_composite(func.name())
        """Whether it is only a name for other ops. Autograd splits those up, but not under `inference_mode`."""

    def edited(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[torch.Tensor]:
        return tensors_in([args[at] if at < len(args) else kwargs.get(name) for at, name in self.written])


class Operators(dict[Any, Operator]):
    def __missing__(self, func: Any) -> Operator:
        self[func] = Operator(func)
        return self[func]


def run_composite(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    return func._op_dk(_COMPOSITE, *args, **kwargs)


def rewrap_numbers(func: Any, args: Sequence[Any]) -> list[Any] | None:
    """For an op on a number that stands for a tensor, the arguments with tensors for all such numbers.

    A traced graph keeps its constants in tensors that reach a mode as numbers, which few ops take back.
    """
    if not (args and isinstance(args[0], (int, float)) and hasattr(func, "_schema")):
        return None
    wrapped = [
        torch.tensor(value, dtype=type(value), device="cpu")  # type: ignore[arg-type]
        if isinstance(value, (int, float)) and isinstance(parameter.type, torch.TensorType)
        else value
        for value, parameter in zip(args, func._schema.arguments, strict=False)
    ]
    return wrapped if isinstance(wrapped[0], torch.Tensor) else None


def wraps_tensors(kind: type) -> bool:
    """Whether it is a subclass whose data is in other tensors, as that of a jagged or a sharded one is."""
    return hasattr(kind, "__tensor_flatten__")


def tensors_in(values: Any) -> list[torch.Tensor]:
    """The tensors among an op's arguments or results, which nest one level at most."""
    if isinstance(values, torch.Tensor):
        return [values]
    found = []
    if isinstance(values, (tuple, list)):
        for value in values:
            if isinstance(value, torch.Tensor):
                found.append(value)
            elif isinstance(value, (tuple, list)):
                found += [member for member in value if isinstance(member, torch.Tensor)]
    return found


def _is_composite(name: str) -> bool:
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    if not torch._C._dispatch_has_kernel(name) or not has_kernel(name, _COMPOSITE):
        return False
    return not any(has_kernel(name, key) for key in ("CPU", "CUDA", "CompositeExplicitAutograd"))
