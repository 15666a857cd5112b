"""TL303: `device=` on the factory, in place of the move."""

from __future__ import annotations

from dataclasses import dataclass, field

import libcst as cst

from torchlint.fixing.editing.calls import add_arguments, drop_step
from torchlint.fixing.editing.imports import spell
from torchlint.fixing.proofs.contents import number_type
from torchlint.fixing.proofs.edits import is_edited_afterwards, is_steady
from torchlint.fixing.proofs.effects import acts_between, jumps_between
from torchlint.fixing.proofs.mentions import Topic, mentions
from torchlint.fixing.proofs.numbers import constant, is_int
from torchlint.fixing.recipes.destinations import Destination, destination, dtype_code
from torchlint.fixing.recipes.filling import to_factory
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge import dtypes, ops
from torchlint.semantic.bindings.flow import branch_of
from torchlint.semantic.bindings.sources import assigned, sole_binding, sources
from torchlint.semantic.bindings.uses import Access, reads_only_metadata, uses
from torchlint.semantic.bindings.variables import is_bound_before, is_live_after, is_private, owner
from torchlint.semantic.effects.transfers import data_of, is_constant
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.values import Kind, Role
from torchlint.syntax.nodes import descendants
from torchlint.syntax.positions import Span

_ROUNDING = "the device may round differently"
_RANDOM = "the numbers may come from the device's generator, which also changes later draws on the host"
_TAKE_ANY_DTYPE = ("zeros", "ones", "empty", "eye")
_EXACT_FACTORIES = (*_TAKE_ANY_DTYPE, "full", "tril_indices", "triu_indices", *ops.FROM_DATA, *dtypes.LEGACY_TYPES)
# A move makes an expanded or strided tensor dense, and later code may rely on that: so no `expand`, and no slices.
_EXACT_STEPS = frozenset(
    {"view", "reshape", "squeeze", "unsqueeze", "flatten", "repeat", "tile", "t", "transpose", "permute", "contiguous"}
    | {"flip", "tril", "triu", "tril_", "triu_", "zero_", "fill_", "fill_diagonal_", "clone", "neg", "abs"}
    | dtypes.CAST_METHODS.keys()
)
_ROUNDING_STEPS = frozenset({"exp", "log", "sqrt", "sin", "cos", "pow", "mul", "div", "add", "sub", "clamp"})
_EXACT_ON_INTEGERS = (cst.Add, cst.Subtract, cst.Multiply, cst.FloorDivide, cst.Modulo)


@dataclass
class _Recipe:
    """How the moved tensor was made, all of which is to happen on the device instead."""

    move: Call
    factories: list[Call] = field(default_factory=list)
    assumed: list[str] = field(default_factory=list)
    is_double: bool = False
    has_unknown_dtype: bool = False
    casts: bool = False


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    move = facts.call(node)
    target = destination(facts, move) if move else None
    if move is None or target is None or move.receiver is None:
        return None
    recipe = _Recipe(move, assumed=list(target.assumed))
    if not _follow(facts, move.receiver, recipe) or not recipe.factories:
        return None
    if any(
        (data := facts.call(data_of(factory))) and data.qualified.startswith("numpy.") for factory in recipe.factories
    ):
        return None  # NumPy would still fill it on the host.
    if recipe.is_double and (target.dtype is not None or facts.value(move.receiver).dtype != "float64"):
        return None  # Some devices have no float64, which is why it was computed on the host.
    if recipe.has_unknown_dtype and (target.dtype is not None or recipe.casts):
        recipe.assumed.append("the data is not float64, or the device has that dtype")
    only = recipe.factories[0] if recipe.factories[0].node is move.receiver else None
    if any(_would_upload_constant(facts, factory) for factory in recipe.factories):
        filled = to_factory(facts, only) if only else None
        return filled if filled and filled.replacements[-1].span == facts.source.positions.span(node) else None
    folds = target.dtype is not None and only is not None and only.op in _TAKE_ANY_DTYPE
    folds = folds and only is not None and not {"dtype", "requires_grad"} & only.keywords.keys()
    edits = _without_move(facts, move, move.receiver, None if folds else target.dtype)
    for factory in recipe.factories:
        placed = _place(facts, factory, target if folds else target._replace(dtype=None))
        if placed is None:
            return None
        edits += placed
    return rewrite("Create it on the device", edits, recipe.assumed, group="device")


def _follow(facts: Facts, node: cst.BaseExpression, recipe: _Recipe) -> bool:
    """Whether the node is made of factories and numbers alone."""
    value, call = facts.value(node), facts.call(node)
    recipe.is_double |= value.kind is Kind.TENSOR and value.dtype == "float64"
    if value.kind is Kind.NUMBER:
        if not value.proven:
            recipe.assumed.append("no other operand is a tensor on the host")
        return True
    if call is not None:
        is_factory = call.op in (*ops.FACTORIES, *_EXACT_FACTORIES)
        return _add_factory(facts, call, recipe) if is_factory else _follow_step(facts, call, recipe)
    if type(node) is cst.BinaryOperation:
        if type(node.operator) not in _EXACT_ON_INTEGERS or value.dtype != "int64":
            recipe.assumed.append(_ROUNDING)
        return _follow(facts, node.left, recipe) and _follow(facts, node.right, recipe)
    if type(node) is cst.UnaryOperation:
        return _follow(facts, node.expression, recipe)
    if type(node) is cst.Subscript:
        return all(_keeps_all(facts, part.slice) for part in node.slice) and _follow(facts, node.value, recipe)
    earlier = _made_for_move(facts, node, recipe.move) if type(node) is cst.Name else None
    return earlier is not None and _follow(facts, earlier, recipe)


def _follow_step(facts: Facts, call: Call, recipe: _Recipe) -> bool:
    recipe.casts |= call.op in dtypes.CAST_METHODS
    if call.op in _ROUNDING_STEPS:
        recipe.assumed.append(_ROUNDING)
    elif call.op in ops.RANDOM:
        recipe.assumed.append(_RANDOM)
    elif call.op not in _EXACT_STEPS:
        return False
    if call.subject is None or call.unpacks_keywords or {"out", "generator"} & call.keywords.keys():
        return False
    others = [argument.value for argument in call.node.args if argument.value is not call.subject]
    takes_values = call.op not in _EXACT_STEPS or call.op.startswith("fill")
    return all(_follow(facts, part, recipe) for part in (call.subject, *(others if takes_values else ())))


def _keeps_all(facts: Facts, index: cst.BaseSlice) -> bool:
    if isinstance(index, cst.Index):
        return type(index.value) is cst.Ellipsis or facts.value(index.value).kind is Kind.NONE
    return isinstance(index, cst.Slice) and index.lower is index.upper is index.step is None


def _add_factory(facts: Facts, factory: Call, recipe: _Recipe) -> bool:
    keywords = factory.keywords
    if factory.unpacks_keywords or {"device", "out", "pin_memory", "generator", "layout"} & keywords.keys():
        return False
    if any(facts.value(argument.value).tensor_like for argument in factory.node.args):
        return False
    if data_of(factory) is not None and (len(factory.args) > 1 or "non_blocking" in recipe.move.keywords):
        return False  # With `device=`, the upload of data always blocks.
    if "requires_grad" in keywords and constant(facts, keywords["requires_grad"]) is not False:
        if is_edited_afterwards(facts, recipe.move.node):
            return False
        recipe.assumed.append("the tensor may become a leaf of the graph")
    if factory.op in ops.RANDOM:
        recipe.assumed.append(_RANDOM)
    elif factory.op not in _EXACT_FACTORIES and not _counts_exactly(facts, factory):
        recipe.assumed.append(_ROUNDING)
    data = data_of(factory) if factory.op in ops.FROM_DATA and "dtype" not in keywords else None
    recipe.has_unknown_dtype |= data is not None and number_type(facts, data) is None
    recipe.factories.append(factory)
    return factory.op != "normal" or len(factory.args) == 3 or "size" in keywords


def _counts_exactly(facts: Facts, factory: Call) -> bool:
    """Whether this is an `arange` of whole numbers, in a dtype that holds them."""
    if factory.op != "arange" or factory.unpacks_args:
        return False
    start = factory.args[0] if len(factory.args) > 1 or (factory.args and "end" in factory.keywords) else None
    bounds = (start or factory.keywords.get("start"), factory.argument(2, "step"))
    is_wide = "dtype" not in factory.keywords or facts.value(factory.node).dtype in (
        *dtypes.INTEGERS,
        "float32",
        "float64",
    )
    return is_wide and all(bound is None or is_int(facts, bound) for bound in bounds)


def _made_for_move(facts: Facts, read: cst.Name, move: Call) -> cst.BaseExpression | None:
    """What the variable was assigned, if nothing but this move takes it, and the device is known there already."""
    tree, scope, target = facts.tree, owner(facts, read), sole_binding(facts, read)
    value = target and assigned(facts, target)
    if target is None or value is None or not is_private(facts, scope, read.value):
        return None
    first, second = tree.statement(target), tree.statement(read)
    if type(first) is not cst.Assign or len(first.targets) > 1 or branch_of(facts, first) is not branch_of(facts, read):
        return None
    if tree.enclosing(first, cst.With) is not tree.enclosing(read, cst.With) or type(second) is cst.While:
        return None
    start, end = tree.order(first), tree.order(move.node)
    if jumps_between(facts, read, start, tree.order(second) - 1):
        return None
    # Unseen code may move the tensor whose `.device` is asked for, or choose another current device.
    is_borrowed = any(type(part) is cst.Attribute for given in move.node.args for part in descendants(given))
    if (is_borrowed or mentions(facts, Topic.CURRENT_DEVICE)) and acts_between(facts, read, tree.last(first) + 1, end):
        return None
    others = [
        use for use in uses(facts, scope, read.value, tree.last(first) + 1, tree.last(second)) if use.node is not read
    ]
    if not all(use.access is Access.BIND or _reads_size(facts, use.node) for use in others):
        return None
    if not any(use.access is Access.BIND for use in others) and is_live_after(facts, second, read.value):
        return None
    arguments = [argument.value for argument in move.node.args]
    names = [name for argument in arguments for name in descendants(argument) if type(name) is cst.Name]
    is_known = all(is_steady(facts, argument, start, end) for argument in arguments)
    return value if is_known and all(is_bound_before(facts, name, first) for name in names) else None


def _reads_size(facts: Facts, node: cst.BaseExpression) -> bool:
    attribute = getattr(facts.tree.parent(node), "attr", None)
    return reads_only_metadata(facts, node) and (attribute is None or attribute.value not in ("device", "is_cuda"))


def _would_upload_constant(facts: Facts, factory: Call) -> bool:
    """Whether `device=` would only turn this finding into one for a constant upload."""
    data = data_of(factory)
    if data is None or not heat(facts, factory.node).is_hot:
        return False
    value = facts.value(data)
    if factory.op in dtypes.LEGACY_TYPES and value.kind is not Kind.SEQUENCE:
        return False
    only = value.items[0] if value.items is not None and len(value.items) == 1 else value
    return only.kind is Kind.NUMBER or is_constant(facts, data)


def _place(facts: Facts, factory: Call, target: Destination) -> list[Replacement] | None:
    device = f"device={target.device}"
    if factory.op not in dtypes.LEGACY_TYPES:
        return add_arguments(facts, factory.node, [f"dtype={target.dtype}", device] if target.dtype else [device])
    name, torch = _modern_name(facts, factory), spell(facts, factory.node, "torch")
    if name is None or torch is None or factory.keywords:
        return None
    dtype = dtypes.LEGACY_TYPES[factory.op]
    options = [] if (name, dtype) == ("empty", dtypes.DEFAULT) else [f"dtype={dtype_code(dtype, torch.name)}"]
    options = options if factory.args else ["0", *options]
    renamed = Replacement(facts.source.positions.outer_span(factory.node.func), f"{torch.name}.{name}")
    return [*torch.imports, renamed, *add_arguments(facts, factory.node, [*options, device])]


def _modern_name(facts: Facts, legacy: Call) -> str | None:
    """A legacy constructor takes a list for data, and numbers or a `torch.Size` for a shape."""
    if legacy.unpacks_args:
        return None
    if len(legacy.args) != 1 or is_int(facts, legacy.args[0]):
        return "empty"
    found = sources(facts, legacy.args[0])
    is_data = all(type(source) in (cst.List, cst.ListComp, cst.Tuple) for source in found)
    return "tensor" if is_data and facts.value(legacy.args[0]).role is not Role.SHAPE else None


def _without_move(facts: Facts, move: Call, receiver: cst.BaseExpression, dtype: str | None) -> list[Replacement]:
    positions = facts.source.positions
    if dtype is not None:
        method = positions.span(move.node.func).end - len(move.name)
        return [Replacement(Span(method, positions.span(move.node).end), f"to({dtype})")]
    return drop_step(facts, move.node, receiver)
