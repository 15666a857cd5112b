"""TL303: `device=` on the factory, in place of the move."""

from __future__ import annotations

from dataclasses import dataclass, field

import libcst as cst

from torchlint.fixing.editing.calls import drop_step
from torchlint.fixing.editing.imports import spell
from torchlint.fixing.editing.text import SYMBOLS, quoted
from torchlint.fixing.proofs.edits import is_edited_afterwards, is_steady
from torchlint.fixing.proofs.effects import acts_between, jumps_between
from torchlint.fixing.proofs.memory import kept
from torchlint.fixing.proofs.mentions import Topic, mentions
from torchlint.fixing.proofs.numbers import constant, is_int
from torchlint.fixing.proofs.surroundings import is_seen_anywhere, is_whole_project
from torchlint.fixing.proofs.tensors import is_one_import
from torchlint.fixing.recipes.counting import to_arange
from torchlint.fixing.recipes.destinations import Destination, cast_dtype, destination, is_never_none
from torchlint.fixing.recipes.filling import to_factory
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge import dtypes, ops
from torchlint.knowledge.captures import Capture
from torchlint.knowledge.switches import Switch
from torchlint.rules.create_then_move.placing import place
from torchlint.semantic.bindings.chains import takers
from torchlint.semantic.bindings.consumers import consuming_call, takes_view
from torchlint.semantic.bindings.flow import branch_of
from torchlint.semantic.bindings.sources import assigned, plain_elements, sole_binding
from torchlint.semantic.bindings.uses import Access, reads_only_metadata, uses
from torchlint.semantic.bindings.variables import is_bound_before, is_live_after, is_private, owner
from torchlint.semantic.effects.transfers import content_of
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import descendants, names_in, path, small_statements
from torchlint.syntax.positions import Span
from torchlint.values import Kind

_ROUNDING = "the GPU may round differently"
_RANDOM = "other random numbers will do, here and in later draws"
_TAKE_ANY_DTYPE = ("zeros", "ones", "empty")
_EXACT_FACTORIES = (
    *_TAKE_ANY_DTYPE,
    "eye",
    "full",
    "tril_indices",
    "triu_indices",
    *ops.FROM_DATA,
    *dtypes.LEGACY_TYPES,
)
# A move makes an expanded or strided tensor dense, and later code may rely on that: so no slices.
_EXPANDS = ("expand", "expand_as")
_JOINS = ("cat", "concat", "stack")
_PERMUTES = ("t", "transpose", "permute")
_EXACT_STEPS = frozenset(
    {"view", "reshape", "squeeze", "unsqueeze", "flatten", "repeat", "tile", "contiguous", *_PERMUTES}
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
    is_expanded: bool = False
    is_permuted: bool = False
    is_measured: bool = False
    """Whether its size is read before the move, which FX allows only of a constant."""


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    move = facts.call(node)
    if move is None or move.receiver is None:
        return None
    if (maker := facts.call(move.receiver)) is not None and (counted := to_arange(facts, maker, move)) is not None:
        return counted
    following = _following_move(facts, move)
    target, made = following[:2] if following else (destination(facts, move), move.receiver)
    if target is None:
        return None
    made, last, target = (made, move, target) if following else _with_casts(facts, made, move, target)
    recipe = _Recipe(move, assumed=list(target.assumed))
    if not _follow(facts, made, recipe) or not recipe.factories:
        return None
    if recipe.is_expanded and is_edited_afterwards(facts, move.node):
        return None  # Whether its rows share their memory hangs on the device.
    if recipe.is_expanded and move.node in kept(facts, owner(facts, move.node)) and not is_whole_project(facts):
        recipe.assumed.append("no other file edits the result in place")
    if recipe.is_expanded and recipe.is_permuted:
        return None  # The move keeps the order of its strides, and `contiguous` does not.
    if recipe.is_double and (target.dtype is not None or facts.value(made).dtype != "float64"):
        return None  # Some devices have no float64, which is why it was computed on the host.
    is_legacy = any(factory.op in dtypes.LEGACY_TYPES for factory in recipe.factories)
    if is_legacy and not is_never_none(facts, move) and is_seen_anywhere(facts, Switch.SETS_DEFAULT_DEVICE):
        return None  # The legacy types ignore the default device, which `device=None` asks for.
    only = recipe.factories[0] if recipe.factories[0].node is made else None
    if any(content_of(facts, factory) is not None for factory in recipe.factories):
        # With `device=`, Python's data would be uploaded all the same.
        filled = to_factory(facts, only) if only and not following else None
        return filled if filled and filled.replacements[-1].span == facts.source.positions.span(node) else None
    folds = only is not None and _takes_any_dtype(only)
    edits = [following[2]] if following else _without_move(facts, recipe, made, last, None if folds else target.dtype)
    for factory in recipe.factories:
        placed = place(facts, factory, target if folds else target._replace(dtype=None), recipe.assumed)
        if placed is None or (following and recipe.is_expanded):
            return None
        edits += placed
    if is_seen_anywhere(facts, Switch.QUANTISES_BY_FX):
        recipe.assumed.append("FX does not quantise this code, where a constant would turn into ops")
    survives = Capture.COMPILE | Capture.SCRIPT if following or recipe.is_measured else Capture.ANY
    return rewrite("Create it on the GPU", edits, recipe.assumed, "device", survives=survives, drops_upload=True)


def _with_casts(
    facts: Facts, made: cst.BaseExpression, move: Call, target: Destination
) -> tuple[cst.BaseExpression, Call, Destination]:
    """For `zeros(n).long().to(d)` and `zeros(n).to(d).long()`: the factory, the last call, and where to create it."""
    before, after, torch = facts.call(made), consuming_call(facts, move.node), spell(facts, made, "torch")
    if before is None or torch is None or torch.imports or target.dtype is not None:
        return made, move, target
    for factory, cast, last in ((facts.call(before.receiver), before, move), (before, after, after)):
        if factory is not None and cast is not None and last is not None and _takes_any_dtype(factory):
            dtype = cast_dtype(facts, cast, torch.name) if cast.receiver in (factory.node, move.node) else None
            if dtype is not None:
                return factory.node, last, target._replace(dtype=dtype)
    return made, move, target


def _takes_any_dtype(factory: Call) -> bool:
    return factory.op in _TAKE_ANY_DTYPE and not {"dtype", "requires_grad"} & factory.keywords.keys()


def _following_move(facts: Facts, move: Call) -> tuple[Destination, cst.BaseExpression, Replacement] | None:
    """For `t = ...` and then `if x.is_cuda: t = t.cuda()`: the device of `x`, what `t` is, and the end of the `if`."""
    tree, statement = facts.tree, facts.tree.statement(move.node)
    branch = tree.enclosing(statement, cst.If)
    target = sole_binding(facts, move.receiver) if move.receiver and move.op == "cuda" and not move.node.args else None
    if branch is None or branch.orelse is not None or small_statements(branch.body) != [statement] or target is None:
        return None
    test, made, before = branch.test, assigned(facts, target), tree.statement(target)
    if type(test) is not cst.Attribute or test.attr.value != "is_cuda" or not path(test) or made is None:
        return None
    is_move = type(statement) is cst.Assign and statement.value is move.node
    if not is_move or [path(each.target) for each in getattr(statement, "targets", ())] != [target.value]:
        return None
    is_adjacent = tree.last(before) + 1 == tree.order(branch) and tree.parent(
        tree.parent(before) or before
    ) is tree.parent(branch)
    if not is_adjacent or target.value in names_in(test) or len(getattr(before, "targets", ())) != 1:
        return None
    (start, end), text = facts.source.positions.span(branch), facts.source.text
    removal = Replacement(Span(text.rfind("\n", 0, start), (text + "\n").index("\n", end - 1)), "")
    assumed = f"{quoted(facts, test.value, 'the tensor')} is on the CPU or on the current GPU"
    return Destination(f"{path(test.value)}.device", None, (assumed,)), made, removal


def _follow(facts: Facts, node: cst.BaseExpression, recipe: _Recipe) -> bool:
    """Whether the node is made of factories and numbers alone."""
    value, call = facts.value(node), facts.call(node)
    recipe.is_double |= value.kind is Kind.TENSOR and value.dtype == "float64"
    if value.kind is Kind.NUMBER:
        if not value.proven:
            recipe.assumed.append("no other operand is a tensor on the CPU")
        return True
    if call is not None and call.qualified == "torch.autograd.Variable":
        return len(call.node.args) == len(call.args) == 1 and _follow(facts, call.args[0], recipe)
    if call is not None and call.op in _JOINS:
        return _follow_join(facts, call, recipe)
    if type(node) is cst.Comparison and len(node.comparisons) == 1:
        [only] = node.comparisons
        return type(only.operator) in SYMBOLS and all(_follow(facts, it, recipe) for it in (node.left, only.comparator))
    if call is not None:
        is_factory = call.op in (*ops.FACTORIES, *_EXACT_FACTORIES)
        return _add_factory(facts, call, recipe) if is_factory else _follow_step(facts, call, recipe)
    if type(node) is cst.BinaryOperation:
        is_logical = type(node.operator) in (cst.BitAnd, cst.BitOr, cst.BitXor)
        if not is_logical and (type(node.operator) not in _EXACT_ON_INTEGERS or value.dtype != "int64"):
            recipe.assumed.append(_ROUNDING)
        return _follow(facts, node.left, recipe) and _follow(facts, node.right, recipe)
    if type(node) is cst.UnaryOperation:
        return _follow(facts, node.expression, recipe)
    if type(node) is cst.Subscript:
        return all(_keeps_all(facts, part.slice) for part in node.slice) and _follow(facts, node.value, recipe)
    earlier = _made_for_move(facts, node, recipe) if type(node) is cst.Name else None
    return earlier is not None and _follow(facts, earlier, recipe)


def _follow_join(facts: Facts, call: Call, recipe: _Recipe) -> bool:
    if not call.args or call.unpacks_args or call.unpacks_keywords or "out" in call.keywords:
        return False
    grid = facts.call(call.args[0])
    parts = grid.args if grid and grid.op == "meshgrid" and not grid.unpacks_args else plain_elements(call.args[0])
    # The result has memory of its own, whatever views went into it.
    views = recipe.is_expanded, recipe.is_permuted
    is_followed = bool(parts) and all(_follow(facts, part, recipe) for part in parts or ())
    recipe.is_expanded, recipe.is_permuted = views
    return is_followed


def _follow_step(facts: Facts, call: Call, recipe: _Recipe) -> bool:
    recipe.is_expanded |= call.op in _EXPANDS
    recipe.is_permuted |= call.op in _PERMUTES
    if call.op in _ROUNDING_STEPS:
        recipe.assumed.append(_ROUNDING)
    elif call.op in ops.RANDOM:
        recipe.assumed.append(_RANDOM)
    elif call.op == "to" and call.receiver is not None and cast_dtype(facts, call, "torch") is not None:
        return _follow(facts, call.receiver, recipe)
    elif call.op not in (*_EXACT_STEPS, *_EXPANDS):
        return False
    if call.subject is None or call.unpacks_keywords or {"out", "generator"} & call.keywords.keys():
        return False
    others = [argument.value for argument in call.node.args if argument.value is not call.subject]
    takes_values = call.op not in (*_EXACT_STEPS, *_EXPANDS)
    if call.op.startswith("fill") and any(facts.value(other).tensor_like for other in others):
        return False
    return all(_follow(facts, part, recipe) for part in (call.subject, *(others if takes_values else ())))


def _keeps_all(facts: Facts, index: cst.BaseSlice) -> bool:
    if isinstance(index, cst.Index):
        return type(index.value) is cst.Ellipsis or facts.value(index.value).kind is Kind.NONE
    return isinstance(index, cst.Slice) and index.lower is index.upper is index.step is None


def _add_factory(facts: Facts, factory: Call, recipe: _Recipe) -> bool:
    keywords = factory.keywords
    if factory.unpacks_keywords or {"device", "out", "pin_memory", "generator", "layout"} & keywords.keys():
        return False
    takes_sizes = factory.op == "arange" or factory.op in ops.SIZED_FACTORIES
    if not takes_sizes and any(facts.value(argument.value).tensor_like for argument in factory.node.args):
        return False
    if factory.op in dtypes.LEGACY_TYPES and not is_one_import(facts, factory.node.func):
        return False
    if "requires_grad" in keywords and constant(facts, keywords["requires_grad"]) is not False:
        if is_edited_afterwards(facts, recipe.move.node):
            return False
        recipe.assumed.append("the tensor may become a leaf of the graph")
    if factory.op in ops.RANDOM:
        recipe.assumed.append(_RANDOM)
    elif factory.op not in _EXACT_FACTORIES and not _counts_exactly(facts, factory):
        recipe.assumed.append(_ROUNDING)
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


def _made_for_move(facts: Facts, read: cst.Name, recipe: _Recipe) -> cst.BaseExpression | None:
    """What the variable was assigned, if nothing but this move takes it, and the device is known there already."""
    tree, scope, target, move = facts.tree, owner(facts, read), sole_binding(facts, read), recipe.move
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
    recipe.is_measured |= any(use.access is not Access.BIND for use in others)
    arguments = [argument.value for argument in move.node.args]
    names = [name for argument in arguments for name in descendants(argument) if type(name) is cst.Name]
    is_known = all(is_steady(facts, argument, start, end) for argument in arguments)
    return value if is_known and all(is_bound_before(facts, name, first) for name in names) else None


def _reads_size(facts: Facts, node: cst.BaseExpression) -> bool:
    attribute = getattr(facts.tree.parent(node), "attr", None)
    return reads_only_metadata(facts, node) and (attribute is None or attribute.value not in ("device", "is_cuda"))


def _without_move(
    facts: Facts, recipe: _Recipe, made: cst.BaseExpression, last: Call, dtype: str | None
) -> list[Replacement]:
    move, positions = recipe.move, facts.source.positions
    reads = takers(facts, move.node)
    is_dense = not recipe.is_expanded or (reads and all(_needs_no_copy(facts, read) for read in reads))
    calls = [f"to({dtype})"] * (dtype is not None) + ["contiguous()"] * (not is_dense)
    if not calls:
        return drop_step(facts, last.node, made)
    method = positions.span(move.node.func).end - len(move.name)
    return [Replacement(Span(method, positions.span(move.node).end), ".".join(calls))]


def _needs_no_copy(facts: Facts, read: cst.CSTNode | None) -> bool:
    parent = read and facts.tree.parent(read)
    is_arithmetic = type(parent) is cst.BinaryOperation and type(parent.operator) is not cst.MatrixMultiply
    return is_arithmetic or takes_view(facts, read)
