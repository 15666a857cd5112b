"""Evaluates an expression of the nest for all iterations at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import libcst as cst

from torchlint.fixing.editing.text import SYMBOLS, Text, binary, called, unary, written
from torchlint.fixing.proofs.autograd import needs_no_grad
from torchlint.fixing.proofs.effects import is_pure
from torchlint.fixing.proofs.mentions import Topic, mentions
from torchlint.fixing.proofs.numbers import constant
from torchlint.fixing.proofs.sizes import rank
from torchlint.fixing.vectoriser import functions
from torchlint.fixing.vectoriser.accesses import counted, dtypes_of, read
from torchlint.fixing.vectoriser.axes import ZERO, Axis, Quantity, Refusal
from torchlint.fixing.vectoriser.batched import Batched, aligned, arithmetic, elementwise, mixes_types
from torchlint.fixing.vectoriser.bounds import affine, leading_access, loop_axis
from torchlint.fixing.vectoriser.dependence import AxisIndex, Counter, Slice, TensorAccess
from torchlint.fixing.vectoriser.nest import Nest, Temporary
from torchlint.fixing.vectoriser.sums import summed
from torchlint.knowledge import dtypes, ops
from torchlint.semantic.bindings.uses import reads_only_metadata
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import last_name, path
from torchlint.values import Kind, Place

_BOOL = frozenset({"bool"})
_ALWAYS_FINITE = ("abs", "neg", "relu", "tanh", "sigmoid", "sin", "cos", "clamp", "item", "float", "min", "max")


def evaluate(nest: Nest, node: cst.BaseExpression) -> Batched:
    if not nest.varies(node):
        return _invariant(nest, node)
    if type(node) is cst.Name:
        return _variable(nest, node)
    if type(node) is cst.Subscript:
        return read(nest, access_of(nest, node))
    if type(node) is cst.BinaryOperation:
        left, symbol, right = evaluate(nest, node.left), SYMBOLS[type(node.operator)], evaluate(nest, node.right)
        return functions.product(nest, left, right) if symbol == "@" else arithmetic(left, symbol, right)
    if type(node) is cst.UnaryOperation and type(node.operator) is cst.Minus:
        return elementwise([evaluate(nest, node.expression)], lambda texts: unary("-", texts[0]))
    if type(node) is cst.Comparison and len(node.comparisons) == 1:
        return _comparison(nest, node.left, node.comparisons[0])
    if type(node) is cst.IfExp:
        test = condition(nest, node.test)
        with only_where(nest, test, node.body, node.orelse):
            return choose(nest, test, evaluate(nest, node.body), evaluate(nest, node.orelse))
    if type(node) is cst.Call:
        return _call(nest, node)
    raise Refusal("the expression has no whole-tensor form")


def access_of(nest: Nest, node: cst.BaseExpression) -> TensorAccess:
    if type(node) is not cst.Subscript:
        return leading_access(nest, node)
    whole = access_of(nest, node.value)
    if any(isinstance(index, Slice) for index in whole.indices):
        raise Refusal("a slice is indexed again")
    return TensorAccess(whole.tensor, (*whole.indices, *(_index(nest, part.slice) for part in node.slice)))


def condition(nest: Nest, node: cst.BaseExpression) -> Batched:
    """The mask of the iterations in which a test holds."""
    if type(node) is cst.UnaryOperation and type(node.operator) is cst.Not:
        return elementwise([condition(nest, node.expression)], lambda texts: unary("~", texts[0]))
    if type(node) is cst.BooleanOperation:
        left, symbol = condition(nest, node.left), "&" if type(node.operator) is cst.And else "|"
        with only_where(nest, left, node.right):
            right = condition(nest, node.right)
        both = elementwise([left, right], lambda texts: binary(texts[0], symbol, texts[1]))
        return replace(both, is_python=left.is_python or right.is_python)
    term = evaluate(nest, node)
    if term.own_dims and not nest.of_scalars and not _is_of_target(nest, node):
        raise Refusal("the test is not known to be of one element")
    if not term.axes:
        raise Refusal("the test is the same in every iteration")
    text = term.text if term.dtypes == _BOOL else binary(term.text, "!=", Text("0"))
    # A test of the counter may be what keeps an index in range. `is_python` marks that.
    counters = (part for part in nest.facts.tree.under(node) if isinstance(nest.meanings.get(path(part) or ""), Axis))
    tests_counter = any(nest.facts.tree.enclosing(part, cst.Subscript) is None for part in counters)
    return Batched(text, term.dims, _BOOL, is_python=tests_counter or term.is_python)


def _is_of_target(nest: Nest, test: cst.BaseExpression) -> bool:
    """Whether the only tensor of the nest is the one that is tested. That the test ran shows its rows to be single."""
    picked = {path(_whole(node)) for node in nest.facts.tree.under(nest.node) if type(node) is cst.Subscript}
    picked -= {path(node) for node in nest.facts.tree.under(nest.node) if last_name(node) == "shape"}
    tensors = {
        path(reference.access.tensor)
        for reference in nest.references
        if nest.facts.value(reference.access.tensor).tensor_like
    }
    is_stored = type(nest.facts.tree.statement(test)) is cst.If and all(
        type(node.target) is cst.Subscript
        for node in nest.facts.tree.under(nest.node)
        if isinstance(node, (cst.AssignTarget, cst.AugAssign))
    )
    return is_stored and len(picked) == 1 and tensors == picked


def _whole(node: cst.BaseExpression) -> cst.BaseExpression:
    return _whole(node.value) if type(node) is cst.Subscript else node


@contextmanager
def only_where(nest: Nest, test: Batched, *arms: cst.CSTNode) -> Iterator[None]:
    """Runs code that the loop ran in some iterations, and whole-tensor code runs in all."""
    for part in (part for arm in arms for part in nest.facts.tree.under(arm)):
        if isinstance(part, cst.BaseExpression) and _may_blow_up(nest, part):
            raise Refusal("the test may keep an operation from failing, or NaN out of the gradient")
        if type(part) is cst.Call and last_name(part) != "item" and _may_need_grad(nest, part):
            nest.assumed.append("the elements that the test leaves out are not NaN")
    nest.conditions.append(test)
    yield
    nest.conditions.pop()


def choose(nest: Nest, test: Batched, chosen: Batched, otherwise: Batched) -> Batched:
    values = [chosen, otherwise]
    nest.mixes_types |= mixes_types(values)
    mask = replace(test, dtypes=frozenset(), is_python=all(value.is_python for value in values))
    return elementwise([mask, *values], lambda texts: called(nest.torch("where"), *texts))


def is_plain_stack(nest: Nest, call: Call) -> bool:
    dim = call.argument(1, "dim")
    is_leading = dim is None or constant(nest.facts, dim) == 0
    return call.op == "stack" and is_leading and len(call.node.args) == 1 + (dim is not None)


def stacked(nest: Nest, term: Batched, axis: Axis) -> Batched:
    """What `torch.stack` makes of the term's values along the axis."""
    own = term.own_dims
    if axis not in term.dims or term.is_python or nest.of_scalars or axis.runs_backwards:
        raise Refusal("the stacked values are not tensors that vary")
    outer = [other for other in nest.loops if other in term.dims and other is not axis]
    if outer and not all(isinstance(dim, int) for dim in own):
        raise Refusal("the rank is not known")
    dims = (*outer, axis, *own)
    text = aligned(term, dims)
    if outer:
        return Batched(text, (*outer, -len(own) - 1, *own), term.dtypes, base=term.base)
    # `stack` gives a new, contiguous tensor, on which `view` may count.
    needs_order = bool(own) and (dims != term.dims or mentions(nest.facts, Topic.VIEW))
    text = text.then(".clone()" if term.base else "").then(".contiguous()" if needs_order else "")
    return Batched(text, (-len(own) - 1, *own), term.dtypes)


def _variable(nest: Nest, node: cst.Name) -> Batched:
    meaning = nest.meanings.get(node.value)
    if isinstance(meaning, Temporary):
        return meaning.term
    if meaning is None:
        raise Refusal("a variable carries a value from one iteration to the next")
    return counted(nest, Counter(meaning, ZERO)) if isinstance(meaning, Axis) else read(nest, meaning)


def _index(nest: Nest, index: cst.BaseSlice) -> AxisIndex:
    if isinstance(index, cst.Slice):
        bounds = [bound for bound in (index.lower, index.upper, index.step) if bound is not None]
        if not all(isinstance(affine(nest, bound), Quantity) and not nest.varies(bound) for bound in bounds):
            raise Refusal("a slice moves with the loop")
        return Slice(nest.facts.source.code(index).strip() if bounds else ":")
    assert isinstance(index, cst.Index)
    if index.star is not None or type(index.value) is cst.Ellipsis or path(index.value) == "None":
        raise Refusal("the index stands for several dimensions, or for none")
    return affine(nest, index.value) or position(nest, index.value)


def position(nest: Nest, node: cst.BaseExpression) -> Batched:
    """An index or a bound that is read from a tensor, with or without `.item()` and `int()`."""
    node = nest.named_places.get(node, node)
    call = nest.facts.call(node)
    if call is not None and len(call.operands) == 1 and (call.name == "item" or call.qualified == "builtins.int"):
        term = position(nest, call.operands[0])
        is_whole = call.name == "item" or (term.dtypes and not term.is_floating)
        return term if is_whole else replace(term.then(".long()"), dtypes=frozenset({"int64"}))
    return evaluate(nest, node)


def _invariant(nest: Nest, node: cst.BaseExpression) -> Batched:
    facts, value = nest.facts, nest.facts.value(node)
    if not is_pure(facts, node) or not (value.tensor_like or value.kind in (Kind.NUMBER, Kind.UNKNOWN)):
        raise Refusal("an operand is neither a tensor nor a number")
    parts = facts.tree.under(node)
    for part in parts:
        if isinstance(part, cst.BaseExpression) and path(part) and not reads_only_metadata(facts, part):
            nest.refer(TensorAccess(part))
    nest.may_raise |= constant(facts, node) is None and any(_may_fail(part) for part in parts)
    if value.kind is Kind.NUMBER:
        return Batched(written(facts, node), dtypes=_number_dtypes(value.dtype), is_python=True)
    known = rank(facts, node) if value.tensor_like else None
    if known is None:
        if value.kind is Kind.TENSOR and not nest.of_scalars:
            raise Refusal("the rank is not known")
        nest.assumed.append(f"`{written(facts, node)}` is a single number")
    elif known:
        nest.places.add(value.place)
        if nest.of_scalars:
            raise Refusal("an iteration works on more than single elements")
    is_view = value.tensor_like and type(node) is not cst.BinaryOperation and not _is_made_here(nest, node)
    is_python = not value.tensor_like and value.place is not Place.DEVICE
    dims = tuple(range(-(known or 0), 0))
    return Batched(written(facts, node), dims, dtypes_of(facts, node), is_python, node if is_view else None)


def _number_dtypes(dtype: str | None) -> frozenset[str]:
    """A Python number has no dtype of its own, but a float makes a result floating."""
    return frozenset({dtypes.FLOATING} if dtype == dtypes.FLOAT else {"bool"} if dtype == "bool" else ())


def _is_made_here(nest: Nest, node: cst.BaseExpression) -> bool:
    call = nest.facts.call(node)
    return call is not None and call.op in ("zeros", "ones", "full", "tensor", "clone", "zeros_like", "new_zeros")


def _may_fail(node: cst.CSTNode) -> bool:
    divides = type(node) is cst.BinaryOperation and SYMBOLS[type(node.operator)] in ("/", "//", "%")
    return divides or type(node) in (cst.Subscript, cst.Call)


def _may_blow_up(nest: Nest, node: cst.BaseExpression) -> bool:
    facts, call = nest.facts, nest.facts.call(node)
    if type(node) is cst.BinaryOperation:
        symbol, operand = SYMBOLS[type(node.operator)], constant(facts, node.right)
        is_harmless = operand is not None and operand >= 1
        if (symbol == "**" and is_harmless) or (symbol == "*" and nest.varies(node.left) and nest.varies(node.right)):
            # The gradient of a product is 0 times the other factor, which the test may leave out for being NaN.
            return nest.varies(node) and _may_need_grad(nest, node)
        if symbol not in ("/", "//", "%", "**") or is_harmless:
            return False
        if symbol in ("//", "%"):
            return True
    elif call is None or call.name in _ALWAYS_FINITE:
        return not nest.varies(node) and type(node) is cst.Subscript
    return not nest.varies(node) or _may_need_grad(nest, node)


def _may_need_grad(nest: Nest, node: cst.BaseExpression) -> bool:
    parts = (part for part in nest.facts.tree.under(node) if isinstance(part, (cst.Name, cst.Attribute)))
    return not all(needs_no_grad(nest.facts, part) for part in parts if nest.facts.value(part).tensor_like)


def _comparison(nest: Nest, left: cst.BaseExpression, target: cst.ComparisonTarget) -> Batched:
    symbol = SYMBOLS.get(type(target.operator))
    if symbol is None:
        raise Refusal("`is` and `in` are not elementwise")
    operands = [evaluate(nest, left), evaluate(nest, target.comparator)]
    return replace(elementwise(operands, lambda texts: binary(texts[0], symbol, texts[1])), dtypes=_BOOL)


def _call(nest: Nest, node: cst.Call) -> Batched:
    call = nest.facts.call(node)
    if call is None or call.unpacks_args or call.unpacks_keywords:
        raise Refusal("the arguments are not known")
    measure = affine(nest, node) if call.name in ("len", "size") else None
    if isinstance(measure, Quantity):
        return Batched(Text(str(measure)), is_python=True)
    if call.args and isinstance(over := call.args[0], (cst.ListComp, cst.GeneratorExp)):
        if call.qualified == "builtins.sum" and len(node.args) == 1:
            return _comprehension(nest, over, lambda term, axis: _builtin_sum(nest, term, axis))
        if is_plain_stack(nest, call):
            return _comprehension(nest, over, lambda term, axis: stacked(nest, term, axis))
    if not call.op and call.receiver is not None and call.name in ops.METHODS and nest.varies(call.receiver):
        call = replace(call, op=call.name)  # Its receiver is taken for a tensor, or refused.
    return functions.applied(nest, call, lambda operand: evaluate(nest, operand))


def _comprehension(
    nest: Nest, node: cst.ListComp | cst.GeneratorExp, join: Callable[[Batched, Axis], Batched]
) -> Batched:
    if node.for_in.ifs or node.for_in.inner_for_in is not None:
        raise Refusal("the comprehension is not one plain loop")
    axis, variables = loop_axis(nest, node.for_in)
    with nest.inside(axis, variables):
        return join(evaluate(nest, node.elt), axis)


def _builtin_sum(nest: Nest, term: Batched, axis: Axis) -> Batched:
    if len(nest.loops) == 1 and not term.is_python and not axis.has_items:
        nest.assumed.append("the sum has at least one term")
    if term.is_python and (nest.strays_from_python or nest.mixes_types):
        raise Refusal("the sum may not be Python's")
    return summed(nest, term, [axis])
