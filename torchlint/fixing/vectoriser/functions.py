"""A call in the nest, applied to all iterations at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import libcst as cst

from torchlint.fixing.editing.text import Text, binary, called
from torchlint.fixing.proofs.autograd import needs_no_grad
from torchlint.fixing.vectoriser.axes import ZERO, Axis, Dim, Refusal
from torchlint.fixing.vectoriser.batched import NARROW_INTEGERS, Batched, arithmetic, elementwise, mixes_types
from torchlint.fixing.vectoriser.nest import Nest
from torchlint.fixing.vectoriser.sums import reduced, summed
from torchlint.knowledge import dtypes, ops
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import int_literal

Evaluate = Callable[[cst.BaseExpression], Batched]

_MATH = frozenset({"exp", "log", "log2", "log10", "log1p", "sqrt", "sin", "cos", "tan", "tanh", "atan", "erf"})
_POINTWISE = ops.POINTWISE | dtypes.CAST_METHODS.keys()
_REDUCTIONS = {name: name for name in ("sum", "mean", "amax", "amin", "norm", "std", "var", "argmax", "argmin", "prod")}
_REDUCTIONS |= {"max": "amax", "min": "amin"}
_COMPUTATIONS = (cst.BinaryOperation, cst.UnaryOperation, cst.IfExp, cst.Assign)
_OF_ONE_DIMENSION = ("argmax", "argmin", "prod")
_ALONG_DIMENSION = ("softmax", "log_softmax", "cumsum", "cumprod")


def applied(nest: Nest, call: Call, evaluate: Evaluate) -> Batched:
    if "out" in call.keywords or "inplace" in call.keywords:
        raise Refusal("the call works in place")
    if call.op == "item" or call.qualified in ("builtins.float", "builtins.int"):
        return _as_number(nest, call, evaluate)
    if call.qualified.startswith("math.") and call.name in _MATH and len(call.node.args) == 1:
        number = _as_number(nest, call, evaluate).then(f".{call.name}()")
        nest.strays_from_python |= call.name == "exp"
        return replace(number, dtypes=number.dtypes | {dtypes.FLOATING})
    if call.qualified == "builtins.abs":
        return evaluate(call.args[0]).then(".abs()")
    if call.qualified in ("builtins.max", "builtins.min") and len(call.args) == len(call.node.args) == 2:
        return _extreme(nest, call.name, [evaluate(argument) for argument in call.args])
    if call.op in ("max", "min") and len(call.operands) == 2 and nest.facts.value(call.operands[1]).tensor_like:
        return _pointwise(nest, call, evaluate)
    if call.op in ("dot", "matmul", "mm", "mv") and len(call.operands) == 2:
        return product(nest, evaluate(call.operands[0]), evaluate(call.operands[1]))
    if (call.op in _REDUCTIONS or call.op in _ALONG_DIMENSION) and call.operands:
        term = evaluate(call.operands[0])
        is_dot = call.op == "sum" and len(call.operands) + len(call.keywords) == 1 and _are_rows_of_two(term.factors)
        return product(nest, *term.factors) if is_dot else _over_own_dims(nest, call, term)
    if call.op in _POINTWISE and (call.op != "where" or len(call.operands) == 3):
        return _pointwise(nest, call, evaluate)
    raise Refusal("the call has no whole-tensor form")


def product(nest: Nest, left: Batched, right: Batched) -> Batched:
    """`left @ right` of each iteration's vectors or matrices."""
    if not all(term.own_dims in ([-1], [-2, -1]) for term in (left, right)):
        raise Refusal("the operands of a product are not vectors or matrices")
    row, shared, column = (Axis(name, len(nest.loops) + at, ZERO, ZERO) for at, name in enumerate("mkn"))
    left = _relabelled(left, {-2: row, -1: shared})
    right = _relabelled(right, {-2: shared, -1: column} if len(right.own_dims) == 2 else {-1: shared})
    result = summed(nest, arithmetic(left, "*", right), [shared])
    return _relabelled(result, {column: -1, row: -2 if column in result.dims else -1})


def _are_rows_of_two(factors: tuple[Batched, ...]) -> bool:
    """Whether they are two vectors that vary with different loops, whose products would fill a cube."""
    are_vectors = len(factors) == 2 and all(factor.own_dims == [-1] and factor.axes for factor in factors)
    return are_vectors and set(factors[0].axes) != set(factors[1].axes)


def _relabelled(term: Batched, labels: dict[Dim, Dim]) -> Batched:
    return replace(term, dims=tuple(labels.get(dim, dim) for dim in term.dims), factors=())


def _as_number(nest: Nest, call: Call, evaluate: Evaluate) -> Batched:
    """An element that was read into Python stays in its tensor, without its graph."""
    if len(call.operands) != 1 or call.keywords:
        raise Refusal("the call is not a read")
    term = evaluate(call.operands[0])
    if term.own_dims or not term.dims or term.dtypes & {*dtypes.HALVES, *NARROW_INTEGERS, "bool"}:
        raise Refusal("Python's numbers are wider than the dtype")
    is_exact = call.name == "item" and not isinstance(nest.facts.tree.parent(call.node), _COMPUTATIONS)
    nest.strays_from_python |= not (term.dtypes or is_exact or call.name == "int")
    if call.name == "int" and term.is_floating:
        return replace(term.then(".long()"), dtypes=frozenset({"int64"}), is_python=True)
    if call.name == "float" and not term.is_floating:
        return replace(term.then(".float()"), dtypes=frozenset({"float32"}), is_python=True)
    is_detached = term.is_python or not term.is_floating or needs_no_grad(nest.facts, call.operands[0])
    return replace(term, text=term.text.then("" if is_detached else ".detach()"), is_python=True, factors=())


def _extreme(nest: Nest, name: str, operands: list[Batched]) -> Batched:
    if any(operand.own_dims for operand in operands):
        raise Refusal("the builtin compares single elements")
    nest.mixes_types |= mixes_types(operands)
    if all(operand.is_number or operand.base is not None for operand in operands):
        # The builtin keeps the first unless the second beats it, which decides NaN and the gradient of a tie.
        beats = ">" if name == "max" else "<"
        return elementwise(operands, lambda t: called(nest.torch("where"), binary(t[1], beats, t[0]), t[1], t[0]))
    nest.assumed += ["no element is NaN", "tied elements may share the gradient"]
    if not any(operand.is_number for operand in operands):
        return elementwise(operands, lambda texts: called(nest.torch(f"{name}imum"), *texts))
    operands.sort(key=lambda operand: operand.is_number)
    bound = "min" if name == "max" else "max"
    return elementwise(operands, lambda texts: texts[0].then(f".clamp({bound}={texts[1]})"))


def _pointwise(nest: Nest, call: Call, evaluate: Evaluate) -> Batched:
    nodes = [*call.operands, *call.keywords.values()]
    operands = [evaluate(node) for node in nodes]
    if any(operand.is_python and operand.dims for operand in operands):
        raise Refusal("the function may not take a tensor where it took a number")

    def build(texts: list[Text]) -> Text:
        keywords = [f"{name}={text}" for name, text in zip(call.keywords, texts[len(call.operands) :], strict=True)]
        if call.receiver is None:
            return called(nest.facts.source.code(call.node.func), *texts[: len(call.operands)], *keywords)
        return texts[0].then(called(f".{call.name}", *texts[1 : len(call.operands)], *keywords).code)

    result, returns = elementwise(operands, build), ops.RESULTS.get(call.op)
    if call.op in dtypes.CAST_METHODS or returns is ops.Returns.BOOL:
        result = replace(result, dtypes=frozenset({dtypes.CAST_METHODS.get(call.op, "bool")}))
    elif call.op == "where":
        result = replace(result, dtypes=result.dtypes - {"bool"} or result.dtypes)
    elif returns is ops.Returns.FLOAT and not result.is_floating:
        result = replace(result, dtypes=frozenset({"float32"}))
    elif call.op in ops.MAY_FLOAT and not result.is_floating:
        result = replace(result, dtypes=result.dtypes | {dtypes.FLOATING})
    passes_on = call.op in ops.MAY_SHARE
    return replace(result, is_python=False, base=operands[0].base if passes_on else None)


def _over_own_dims(nest: Nest, call: Call, term: Batched) -> Batched:
    own, given = term.own_dims, call.argument(1, "dim")
    if not own or not all(isinstance(dim, int) for dim in own):
        raise Refusal("the rank is not known")
    if len(call.operands) + len(call.keywords) != 1 + (given is not None):
        raise Refusal("the reduction has further arguments")
    dim = int_literal(given)
    if given is not None and (dim is None or not -len(own) <= dim < len(own) or call.op in ("max", "min", "norm")):
        raise Refusal("the argument is not a known dimension")
    over = own if dim is None else [own[dim]]
    if call.op in _ALONG_DIMENSION:
        if dim is None:
            raise Refusal("the dimension is implicit")
        return term.then(f".{call.op}(dim={term.dims.index(over[0])})")
    if call.op in _OF_ONE_DIMENSION and len(over) > 1:
        raise Refusal("the method takes one dimension")
    result = reduced(term, _REDUCTIONS[call.op], over)
    if call.op.startswith("arg"):
        result = replace(result, dtypes=frozenset({"int64"}))
    left = [dim for dim in own if dim not in over]
    return _relabelled(result, dict(zip(left, range(-len(left), 0), strict=True)))
