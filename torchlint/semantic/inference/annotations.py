"""The value that a type annotation promises."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import libcst as cst

from torchlint import values
from torchlint.knowledge import dtypes
from torchlint.semantic.inference.objects import instance_of
from torchlint.semantic.model.scopes import Class
from torchlint.syntax.nodes import indices, path
from torchlint.values import UNKNOWN, Kind, Value, join_all, mapping, sequence

Lookup = Callable[[str], Value]

_SEQUENCES = {"list", "List", "Sequence", "Iterable", "Iterator", "Collection", "deque", "Deque", "set", "Set"}
_MAPPINGS = {"dict", "Dict", "Mapping", "MutableMapping", "OrderedDict", "defaultdict", "DefaultDict"}
_WRAPPERS = {"Annotated", "Final", "ClassVar"}
_BY_NAME = {
    # Code passes a bool for an int, an int for a float, and NumPy's scalars or 0-dim tensors for either.
    "builtins.int": values.likely(values.INT),
    "builtins.float": values.likely(values.NUMBER),
    "builtins.bool": values.likely(values.BOOL),
    "builtins.str": values.STRING,
    "numpy.ndarray": values.ARRAY._replace(proven=True),
    "numpy.typing.NDArray": values.ARRAY._replace(proven=True),
    "torch.device": Value(Kind.DEVICE, proven=True),
    "torch.dtype": Value(Kind.DTYPE, proven=True),
    "torch.Size": sequence(values.EXTENT, values.Role.SHAPE),
    "torch.autograd.Variable": values.TENSOR,
    "torch.nn.Parameter": values.STATE._replace(proven=True),
    # Code says FloatTensor of tensors of any dtype, masks among them.
    **{f"torch.{name}": values.TENSOR._replace(proven=True) for name in dtypes.LEGACY_TYPES},
    "torch.BoolTensor": Value(Kind.TENSOR, dtype=dtypes.MASK, proven=True),
}
_MAX_QUOTED = 200


def annotated(node: cst.BaseExpression, lookup: Lookup) -> Value:
    if type(node) is cst.BinaryOperation:
        return _union([annotated(node.left, lookup), annotated(node.right, lookup)])
    if type(node) is cst.Subscript:
        return _generic(node, lookup)
    if type(node) is cst.SimpleString and len(node.value) < _MAX_QUOTED:
        try:
            return annotated(cst.parse_expression(node.raw_value), lookup)
        except (cst.ParserSyntaxError, cst.CSTValidationError):
            return UNKNOWN
    name = path(node)
    if name is None:
        return UNKNOWN
    head, dot, rest = name.partition(".")
    root = lookup(head)
    if root.kind is Kind.NONE:
        return root
    if isinstance(root.const, Class) and not dot:
        return instance_of(root.const)
    return of_type(f"{root.const}{dot}{rest}") if root.kind is Kind.IMPORT else UNKNOWN


@lru_cache(maxsize=1024)
def of_type(qualified: str) -> Value:
    """An instance of the imported class with this dotted name."""
    if qualified in _BY_NAME:
        return _BY_NAME[qualified]
    name = qualified.rpartition(".")[2]
    if name in _SEQUENCES or name in ("tuple", "Tuple"):
        return sequence(UNKNOWN)
    if name in _MAPPINGS:
        return mapping(UNKNOWN)
    if name == "DataLoader":
        return values.LOADER
    if name == "Optimizer":
        return Value(Kind.OPTIMIZER)
    if qualified.startswith("torch.nn.") or name == "PreTrainedModel":
        return values.MODULE
    return values.ON_HOST if qualified.startswith(("pandas.", "PIL.")) else UNKNOWN


def _generic(node: cst.Subscript, lookup: Lookup) -> Value:
    name = (path(node.value) or "").rpartition(".")[2]
    if name == "Literal":
        return UNKNOWN
    members = [annotated(index, lookup) for index in indices(node) if type(index) is not cst.Ellipsis]
    if not members:
        return UNKNOWN
    if name in ("Optional", "Union"):
        return _union(members)
    if name in _WRAPPERS:
        return members[0]
    # A container's annotation is wrong more often than a tensor's, so its elements are only likely.
    if name in ("tuple", "Tuple") and len(members) == len(node.slice) > 1:
        return values.likely(values.fixed_sequence(members))
    if name in _SEQUENCES or name in ("tuple", "Tuple"):
        return sequence(members[0], proven=False)._replace(const=values.LIST if name.lower() == "list" else None)
    if name in _MAPPINGS:
        return mapping(values.likely(members[-1]))
    if members[0].kind is Kind.TENSOR and len(members) == 2:  # jaxtyping's Float[Tensor, "batch width"]
        return members[0]._replace(dtype=dtypes.MASK if name == "Bool" else None)
    return annotated(node.value, lookup)


def _union(members: list[Value]) -> Value:
    members = [member for member in members if member.kind is not Kind.NONE]
    kinds = {member.kind for member in members}
    if len(kinds) > 1 and kinds & {Kind.TENSOR, Kind.MAYBE}:
        return UNKNOWN if Kind.ARRAY in kinds else values.INPUT
    if Kind.UNKNOWN in kinds:
        return UNKNOWN
    return join_all(members) or UNKNOWN
