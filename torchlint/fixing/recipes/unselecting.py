"""An expression of `x[mask]`, `y[mask]` and single numbers, worked out on the whole tensors instead."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.imports import spell
from torchlint.fixing.editing.text import SYMBOLS, Text, binary, called, quoted, unary, written
from torchlint.fixing.proofs.autograd import needs_no_grad
from torchlint.fixing.proofs.broadcasts import has_shape_of, is_column
from torchlint.fixing.proofs.effects import is_pure
from torchlint.fixing.proofs.kinds import may_be_something_else
from torchlint.fixing.proofs.layout import Layout, layout_needed_by
from torchlint.fixing.proofs.memory import is_new, may_share
from torchlint.fixing.proofs.numbers import constant
from torchlint.fixing.proofs.takers import is_only_computed_with
from torchlint.fixing.proofs.tensors import exact_rank, may_be_on_host
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge import dtypes, ops
from torchlint.knowledge.captures import Capture
from torchlint.semantic.bindings.consumers import is_contained
from torchlint.semantic.bindings.sources import assigned, sole_binding
from torchlint.semantic.bindings.uses import Access, access_of
from torchlint.semantic.bindings.variables import owner, readers
from torchlint.semantic.effects.syncs import mask_index
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import only_index, path, shape_key
from torchlint.values import Kind

_ELEMENTWISE = (ops.POINTWISE | dtypes.CAST_METHODS.keys()) - {"where", "floor_divide", "fmod", "remainder", "pow"}
_LINEAR = frozenset({"neg", "negative", "detach", "clone", *dtypes.CAST_METHODS})


class NotElementwise(Exception):
    pass


class Whole:
    """Writes expressions without their selections by one mask.

    The elements that were left out are now computed too. Their gradient is 0, and stays 0 on its way back only
    through ops that multiply it by a plain number: any other op may multiply it by NaN.
    """

    def __init__(self, facts: Facts, mask: cst.BaseExpression, by_index: bool = True) -> None:
        """Without `by_index`, the selections are calls of `masked_select`."""
        self.facts, self.mask, self._by_index = facts, mask, by_index
        self.tensors: list[cst.BaseExpression] = []
        self.assumed = [] if facts.value(mask).dtype == "bool" else [f"{quoted(facts, mask, 'the mask')} is bool"]

    @property
    def fits(self) -> bool:
        """Whether the mask has the shape of one tensor, and no other is seen to have more dimensions."""
        facts = self.facts
        if any(may_be_something_else(facts, each) or may_be_on_host(facts, each) for each in self.tensors):
            return False
        ranks = {exact_rank(facts, each) for each in (self.mask, *self.tensors)} - {None}
        is_usable = len(ranks) < 2 and is_pure(facts, self.mask) and not may_be_on_host(facts, self.mask)
        unproved = self.unproved
        return is_usable and len(unproved) < len(self.tensors) and not any(is_column(facts, it) for it in unproved)

    @property
    def unproved(self) -> list[cst.BaseExpression]:
        """The tensors that may have more dimensions than the mask, so that their selections broadcast."""
        return [each for each in self.tensors if not has_shape_of(self.facts, self.mask, each)]

    def _selected_from(self, node: cst.CSTNode) -> cst.BaseExpression | None:
        call = self.facts.call(node)
        if self._by_index and type(node) is cst.Subscript:
            tensor, mask = node.value, only_index(node)
        elif not self._by_index and call is not None and call.op == "masked_select" and call.subject is not None:
            tensor, mask = call.subject, call.argument(1, "mask")
        else:
            return None
        return tensor if mask is not None and shape_key(mask) == shape_key(self.mask) else None

    def varies(self, node: cst.CSTNode) -> bool:
        return any(map(self._selected_from, self.facts.tree.under(node)))

    def text(self, node: cst.BaseExpression) -> Text:
        """Raises `NotElementwise`."""
        facts = self.facts
        if (tensor := self._selected_from(node)) is not None and not self.varies(tensor):
            self.tensors.append(tensor)
            return written(facts, tensor)
        if not self.varies(node):
            return self._single(node)
        if type(node) is cst.UnaryOperation and type(node.operator) is cst.Minus:
            return unary("-", self.text(node.expression))
        if type(node) is cst.BinaryOperation:
            symbol = SYMBOLS[type(node.operator)]
            self._check_operator(node, symbol)
            return binary(self.text(node.left), symbol, self.text(node.right))
        if type(node) is cst.Comparison and len(node.comparisons) == 1:
            other = node.comparisons[0]
            if type(other.operator) in SYMBOLS:
                return binary(self.text(node.left), SYMBOLS[type(other.operator)], self.text(other.comparator))
        call = facts.call(node)
        if call is None or call.op not in _ELEMENTWISE or call.unpacks_args or call.unpacks_keywords:
            raise NotElementwise
        if call.keywords.keys() & {"out", "inplace", "rounding_mode"}:
            raise NotElementwise
        if call.op not in _LINEAR and ops.RESULTS.get(call.op) is not ops.Returns.BOOL:
            self._check_no_grad(node)
        given = [*map(self.text, call.args), *(f"{name}={self.text(each)}" for name, each in call.keywords.items())]
        if call.receiver is None:
            return called(facts.source.code(call.node.func), *given)
        return self.text(call.receiver).then(called(f".{call.name}", *given).code)

    def _single(self, node: cst.BaseExpression) -> Text:
        """An operand that is the same for every element."""
        facts, value = self.facts, self.facts.value(node)
        if not is_pure(facts, node) or (value.tensor_like and may_be_on_host(facts, node)):
            raise NotElementwise
        if value.kind is not Kind.NUMBER and constant(facts, node) is None and exact_rank(facts, node) != 0:
            # A setting is a number. A variable may as well hold a value for each selected element.
            if value.kind is not Kind.UNKNOWN or type(node) is not cst.Attribute or not path(node):
                raise NotElementwise
            self.assumed.append(f"`{path(node)}` is a Python number")
        return written(facts, node)

    def _check_operator(self, node: cst.BinaryOperation, symbol: str) -> None:
        if symbol == "@" or (self.varies(node.right) and symbol in ("//", "%", "**")):
            raise NotElementwise  # For integers, these may raise.
        sides = (node.left, node.right)
        has_number = any(not self.varies(side) and not self.facts.value(side).tensor_like for side in sides)
        if not _is_linear(self.facts, symbol, node.right, has_number):
            self._check_no_grad(node)

    def _check_no_grad(self, node: cst.BaseExpression) -> None:
        facts = self.facts
        parts = (part for part in facts.tree.under(node) if isinstance(part, cst.BaseExpression))
        tensors = [part for part in parts if path(part) and facts.value(part).tensor_like]
        tensors += filter(None, map(self._selected_from, facts.tree.under(node)))
        if not all(needs_no_grad(facts, each) for each in tensors):
            raise NotElementwise


def _is_linear(facts: Facts, symbol: str, right: cst.BaseExpression, has_number: bool) -> bool:
    """Whether a gradient of 0 stays 0. A divisor, such as a count, may be 0 just where nothing is selected."""
    is_by_constant = symbol in ("/", "%") and bool(constant(facts, right))
    return symbol in ("", "+", "-") or (symbol == "*" and has_number) or is_by_constant


def choose_elements(facts: Facts, statement: cst.CSTNode, may_edit: bool = True) -> Rewrite | None:
    """`x[mask] = f(x[mask])` and `x[mask] += y[mask]` as `torch.where`. Its last edit is that of the statement."""
    if type(statement) is cst.Assign and len(statement.targets) == 1:
        target, symbol = statement.targets[0].target, ""
    elif type(statement) is cst.AugAssign and type(statement.operator) in SYMBOLS:
        target, symbol = statement.target, SYMBOLS[type(statement.operator)]
    else:
        return None
    torch = spell(facts, statement, "torch")
    if type(target) is not cst.Subscript or not path(target.value) or torch is None:
        return None
    mask = mask_index(facts, target)
    if mask is None or only_index(target) is not mask:
        return None
    whole, value = Whole(facts, mask), statement.value
    try:
        old, new = whole.text(target), whole.text(value)
    except NotElementwise:
        return None
    is_linear = _is_linear(facts, symbol, value, not (whole.varies(value) or facts.value(value).tensor_like))
    if not whole.fits or not (is_linear or all(needs_no_grad(facts, each) for each in (value, *whole.tensors))):
        return None
    chosen = called(f"{torch.name}.where", written(facts, mask), binary(old, symbol, new) if symbol else new, old)
    # Selected elements can only be stored in their own dtype. An update or a single value is cast to the target's.
    keeps_dtype = facts.value(value).kind is Kind.NUMBER if symbol else whole.varies(value)
    is_own = is_unshared(facts, target.value)
    if keeps_dtype and is_own and _may_change_order(facts, target.value):
        line = f"{old} = {chosen}"
    elif may_edit:
        line = f"{old}.copy_({chosen})"
    elif keeps_dtype and is_own:
        line = f"{old} = {torch.name}.empty_like({old}).copy_({chosen})"
    else:
        return None
    edits = [*torch.imports, Replacement(facts.source.positions.span(statement), line)]
    assumed = [*whole.assumed, "the tensors have the shape of the mask, and are on its device"]
    assumed += [f"`{old}` is no expanded view"] * (not is_own)
    return rewrite("Choose with `torch.where`", edits, assumed, survives=Capture.COMPILE, on=whole.tensors)


def _may_change_order(facts: Facts, read: cst.BaseExpression) -> bool:
    """Whether no later `view` counts on the variable's strides. `where` takes those of the mask."""
    target, end = sole_binding(facts, read), facts.tree.last(facts.tree.statement(read))
    later = (each for each in (readers(facts, target) if target else ()) if facts.tree.order(each) > end)
    return all(layout_needed_by(facts, each) is Layout.FREE for each in later)


def is_unshared(facts: Facts, read: cst.BaseExpression) -> bool:
    """Whether the variable holds a new tensor that nothing else can reach, so that it may as well get another."""
    target = sole_binding(facts, read)
    if target is None or owner(facts, target) is not owner(facts, read) or not is_contained(facts, target):
        return False
    given, statement = assigned(facts, target), facts.tree.statement(target)
    if given is None or not is_new(facts, given, given) or "requires_grad" in facts.source.code(given):
        return False
    if len(getattr(statement, "targets", ())) != 1:
        return False
    here, made = facts.site(read), facts.site(target)
    if here.loop is not made.loop or here.grad_mode is not made.grad_mode:
        return False
    end = facts.tree.order(facts.tree.statement(read))
    earlier = (each for each in readers(facts, target) if facts.tree.order(each) < end)
    return all(_is_stored_into(facts, each) or _is_used_at_once(facts, each) for each in earlier)


def _is_stored_into(facts: Facts, read: cst.Name) -> bool:
    parent = facts.tree.parent(read)
    is_target = type(parent) is cst.Subscript and type(facts.tree.parent(parent)) in (cst.AssignTarget, cst.AugAssign)
    return is_target and access_of(facts, read)[0] is Access.EDIT


def _is_used_at_once(facts: Facts, read: cst.Name) -> bool:
    """Whether it makes no view that a variable keeps."""
    statement = facts.tree.statement(read)
    is_kept = type(statement) is cst.Assign and may_share(facts, statement.value, read)
    return is_only_computed_with(facts, read) and not is_kept
