"""Evaluates expressions, and assigns to targets, recording the value of each node."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import libcst as cst

from torchlint import values
from torchlint.knowledge import dtypes
from torchlint.project.summary import Cooling, GradMode
from torchlint.semantic.inference import guards, operators
from torchlint.semantic.inference.call_results import call_result
from torchlint.semantic.inference.cross_file import improved
from torchlint.semantic.inference.environment import NO_CHANGE
from torchlint.semantic.inference.frame import Frame
from torchlint.semantic.inference.narrowing import narrow, tested_name
from torchlint.semantic.inference.objects import as_container
from torchlint.semantic.inference.python_results import dictionary, grow, store_entry, update
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.placement import place_of_text
from torchlint.semantic.model.sites import Loop, Site
from torchlint.syntax.nodes import int_literal, last_name, names_in, only_index, path, spelling
from torchlint.syntax.tree import children
from torchlint.values import UNKNOWN, Grad, Kind, Place, Role, Value, element, join, join_all

_MAX_CONSTANT = 64


def evaluate(frame: Frame, node: cst.BaseExpression) -> Value:
    if type(node) is cst.Name:  # Nearly half of all expressions, so they are spared the dispatch.
        name = node.value
        if name in frame.unsure_reads:
            frame.unsure_reads[name] += 1
        value = frame.lookup(name)
    else:
        value = _HANDLERS.get(type(node), _other)(frame, node)
    frame.values[id(node)] = value
    return value


def evaluate_at(frame: Frame, node: cst.BaseExpression, site: Site) -> Value:
    """Evaluates an expression whose surroundings are not those of its statement."""
    outer, frame.site = frame.site, site
    frame.tables.sites[id(node)] = site
    value = evaluate(frame, node)
    frame.site = outer
    return value


def _other(frame: Frame, node: cst.CSTNode) -> Value:
    for child in children(node):
        if isinstance(child, cst.BaseExpression):
            evaluate(frame, child)
        else:
            _other(frame, child)
    return UNKNOWN


def _attribute(frame: Frame, node: cst.Attribute) -> Value:
    owner = node.value
    base = evaluate(frame, owner)
    if base.kind is Kind.IMPORT:
        imports = frame.tables.outside.imports
        if imports and (known := imports.get(f"{base.const}.{node.attr.value}")) is not None:
            return known
    else:
        name = f"{owner.value}.{node.attr.value}" if type(owner) is cst.Name else path(node)
        known = frame.env.values.get(name) if name else None
        if known is not None and known.kind is not Kind.NONE:  # Any call since may have replaced a `None`.
            return known
    return operators.attribute(frame, node, base)


def _call(frame: Frame, node: cst.Call) -> Value:
    func = node.func
    callee = evaluate(frame, func)
    qualified, receiver = "", None
    if callee.kind is Kind.IMPORT:
        qualified = callee.text
        name = qualified.rpartition(".")[2]
    elif type(func) is cst.Attribute:
        name, receiver = func.attr.value, func.value
    else:
        name = last_name(func)
    call = frame.tables.calls[id(node)] = Call(node, frame.site, name, qualified, receiver, [], {})
    handed: tuple[Any, ...] = ()
    for argument in node.args:
        value = evaluate(frame, argument.value)
        if value.kind is Kind.FUNCTION and isinstance(value.const, tuple):
            handed += value.const
        if argument.keyword is not None:
            call.keywords[argument.keyword.value] = argument.value
        elif argument.star == "**":
            call.unpacks_keywords = True
        else:
            call.args.append(argument.value)
            call.unpacks_args = call.unpacks_args or argument.star == "*"
    result = call_result(frame, call, callee)
    if handed:
        call.handed = tuple(scope for scope in handed if scope not in call.callees)
        call.callees += handed
    told = frame.told_results and frame.told_results.get(spelling(func))
    return improved(result, told, node) if told else result


def _subscript(frame: Frame, node: cst.Subscript) -> Value:
    base = evaluate(frame, node.value)
    for part in node.slice:
        key = part.slice
        if type(key) is cst.Index:
            evaluate(frame, key.value)
        elif type(key) is cst.Slice:
            for bound in (key.lower, key.upper, key.step):
                if bound is not None:
                    evaluate(frame, bound)
    tested = frame.env.values.get(tested_name(node) or "") if frame.has_tested_entries else None
    return tested or operators.subscript(frame, node, base)


def _binary(frame: Frame, node: cst.BinaryOperation) -> Value:
    left, right = evaluate(frame, node.left), evaluate(frame, node.right)
    return operators.binary(frame, node, type(node.operator), left, right)


def _unary(frame: Frame, node: cst.UnaryOperation) -> Value:
    value, operator = evaluate(frame, node.expression), type(node.operator)
    if operator is cst.Not:
        return values.BOOL
    if value.kind is Kind.NUMBER:
        const = -value.const if operator is cst.Minus and isinstance(value.const, (int, float)) else None
        return value._replace(const=const, role=None, dtype=dtypes.INT if value.dtype == "bool" else value.dtype)
    if operator is cst.BitInvert and value.kind is Kind.ARRAY:
        return value._replace(dtype=dtypes.MASK)
    if operator is cst.BitInvert and value.tensor_like:
        value = frame.teach(node.expression, Value(Kind.TENSOR, dtype=dtypes.MASK))
    return value._replace(role=None) if value.kind is Kind.TENSOR else value


def _comparison(frame: Frame, node: cst.Comparison) -> Value:
    operands = [evaluate(frame, node.left)]
    operands += [evaluate(frame, target.comparator) for target in node.comparisons]
    return operators.comparison(frame, node, operands)


def _guarded(frame: Frame, test: cst.BaseExpression, holds: bool, node: cst.BaseExpression) -> Value:
    """Evaluates `node`, which runs only if `test` comes out as `holds`."""
    mark = frame.env.mark()
    # Only the nearest operand of a chain narrows, which keeps a long chain linear.
    narrow(frame, test.right if type(test) is cst.BooleanOperation and not test.lpar else test, holds)
    value = evaluate_at(frame, node, frame.site.cooled(guards.odds(frame, test)[not holds]))
    branch = frame.env.rewind(mark)
    if branch.assigned:
        frame.env.merge([branch, NO_CHANGE])
    return value


def _boolean(frame: Frame, node: cst.BooleanOperation) -> Value:
    is_and = type(node.operator) is cst.And
    left = evaluate(frame, node.left)
    right = _guarded(frame, node.left, is_and, node.right)
    combine = guards.odds_of_and if is_and else guards.odds_of_or
    frame.odds[id(node)] = combine(guards.odds(frame, node.left), guards.odds(frame, node.right))
    return operators.either(left, right, not is_and)


def _conditional(frame: Frame, node: cst.IfExp) -> Value:
    evaluate(frame, node.test)
    return join(_guarded(frame, node.test, True, node.body), _guarded(frame, node.test, False, node.orelse))


def _integer(frame: Frame, node: cst.Integer) -> Value:
    return _number(dtypes.INT, int_literal(node))


def _float(frame: Frame, node: cst.Float) -> Value:
    return _number(dtypes.FLOAT, float(node.value))


@lru_cache(maxsize=1024)
def _number(dtype: str, const: float | None) -> Value:
    return Value(Kind.NUMBER, dtype=dtype, proven=True, const=const)


def _string(frame: Frame, node: cst.SimpleString) -> Value:
    text = node.value
    return values.STRING if len(text) > _MAX_CONSTANT or text[0] not in "'\"" else _quoted(text)


@lru_cache(maxsize=1024)
def _quoted(literal: str) -> Value:
    text = literal.strip(literal[0])
    return Value(Kind.STRING, place_of_text(text), proven=True, const=text)


def _formatted(frame: Frame, node: cst.FormattedString | cst.ConcatenatedString) -> Value:
    _other(frame, node)
    first = node.parts[0] if type(node) is cst.FormattedString and node.parts else None
    is_device = type(first) is cst.FormattedStringText and first.value == "cuda:"
    return values.STRING._replace(place=Place.DEVICE) if is_device else values.STRING


def _display(frame: Frame, node: cst.List | cst.Tuple | cst.Set) -> Value:
    items, starred = [], False
    for part in node.elements:
        value = evaluate(frame, part.value)
        if type(part) is cst.StarredElement:
            value, starred = element(value), True
        items.append(value)
    result = values.sequence(join_all(items)) if starred or type(node) is cst.Set else values.fixed_sequence(items)
    return result._replace(const=values.LIST) if type(node) is cst.List else result


def _dictionary(frame: Frame, node: cst.Dict) -> Value:
    parts = []
    for part in node.elements:
        key = evaluate(frame, part.key).text if type(part) is cst.DictElement else None
        parts.append((key, evaluate(frame, part.value)))
    return dictionary(parts)


def _comprehension(frame: Frame, node: cst.ListComp | cst.SetComp | cst.GeneratorExp | cst.DictComp) -> Value:
    mark, outer, owner = frame.env.mark(), frame.site, frame.owner
    binders, shares = frame.binders, frame.scope.has_inner
    # Its variables are its own: no class, inner function or later hint may see them.
    frame.owner, frame.binders, frame.scope.has_inner = None, _Shadow(binders), False
    hidden: set[str] = set()
    clause: cst.CompFor | None = node.for_in
    while clause is not None:
        iterable = evaluate_at(frame, clause.iter, frame.site)
        frame.site = enter_loop(frame, clause, Loop(node, clause.target, clause.iter, frame.site))
        if type(node) is cst.GeneratorExp and frame.no_grad:  # It may be consumed after the block has ended.
            frame.site = frame.site._replace(grad_mode=GradMode.UNSURE)
        hidden |= names_in(clause.target)
        assign(frame, clause.target, element(iterable))
        for condition in clause.ifs:
            evaluate_at(frame, condition.test, frame.site)
            narrow(frame, condition.test, True)
            frame.site = frame.site.cooled(guards.odds(frame, condition.test).if_true)
        clause = clause.inner_for_in
    if isinstance(node, cst.DictComp):
        evaluate_at(frame, node.key, frame.site)
        result = values.mapping(evaluate_at(frame, node.value, frame.site))
    else:
        item = evaluate_at(frame, node.elt, frame.site)
        result = values.sequence(values.collected(item))
        result = result._replace(const=values.LIST) if type(node) is cst.ListComp else result
    frame.site, frame.owner, frame.binders, frame.scope.has_inner = outer, owner, binders, shares
    branch = frame.env.rewind(mark)
    for name in branch.assigned - hidden:  # A walrus binds in the function.
        frame.env.assign(name, values.likely(branch.values[name]))
    return result


class _Shadow(dict[str, cst.CSTNode]):
    """The binders of a comprehension, in front of its function's."""

    def __init__(self, outer: dict[str, cst.CSTNode]) -> None:
        super().__init__()
        self._outer = outer

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else self._outer.get(name, default)


def enter_loop(frame: Frame, key: cst.CSTNode, loop: Loop) -> Site:
    """Registers a loop, and gives the surroundings of its body."""
    frame.tables.loops[id(key)] = loop
    aside = Cooling.ASIDE if loop.site.cooling is Cooling.ASIDE else None
    return loop.site._replace(loop=loop, cooling=aside)


def _lambda(frame: Frame, node: cst.Lambda) -> Value:
    mark = frame.env.mark()
    for parameter in children(node.params):
        if type(parameter) is cst.Param:
            if parameter.default is not None:
                evaluate(frame, parameter.default)
            frame.env.assign(parameter.name.value, frame.tables.outside.lambdas.get(id(parameter), UNKNOWN))
            frame.type_tested.add(parameter.name.value)  # What its uses show is not true of an outer namesake.
    is_lazy_message = type(node.body) in (cst.FormattedString, cst.ConcatenatedString)
    site = frame.site.cooled(Cooling.ASIDE if is_lazy_message else None)
    evaluate_at(frame, node.body, site._replace(grad_mode=GradMode.UNSURE))
    frame.env.rewind(mark)
    return UNKNOWN


def _walrus(frame: Frame, node: cst.NamedExpr) -> Value:
    value = evaluate(frame, node.value)
    assign(frame, node.target, value)
    return value


def _yield(frame: Frame, node: cst.Yield) -> Value:
    given = node.value
    if isinstance(given, cst.From):
        item = element(evaluate(frame, given.item))
    else:
        item = values.NONE if given is None else evaluate(frame, given)
    frame.scope.result.put(node, values.sequence(item, proven=False))
    return UNKNOWN


def assign(frame: Frame, target: cst.BaseExpression, value: Value) -> None:
    if type(target) is cst.Name:
        frame.values[id(target)] = frame.bind(target.value, value, target)
    elif type(target) is cst.Tuple or type(target) is cst.List:
        for part, item in zip(target.elements, _unpacked(as_container(frame, value), target.elements), strict=True):
            assign(frame, part.value, item)
    elif type(target) is cst.Attribute:
        _assign_attribute(frame, target, value)
    elif type(target) is cst.Subscript:
        evaluate(frame, target)
        _assign_item(frame, target, value)
        if frame.has_tested_entries and (name := tested_name(target)) and name in frame.env.values:
            frame.env.learn(name, values.likely(value))


def _unpacked(value: Value, targets: Sequence[cst.BaseElement]) -> list[Value]:
    """What each target of an unpacking assignment is given."""
    items = None if value.kind is Kind.MAPPING else value.items
    star = next((position for position, part in enumerate(targets) if type(part) is cst.StarredElement), None)
    if items is not None and star is None and len(items) == len(targets):
        return list(items)
    if items is not None and star is not None and len(items) >= len(targets) - 1:
        end = len(items) - (len(targets) - 1 - star)
        rest = values.sequence(values.any_element(items[star:end]))
        return [values.likely(item) for item in (*items[:star], rest, *items[end:])]
    item = element(value)
    return [values.sequence(item) if position == star else item for position in range(len(targets))]


def _assign_attribute(frame: Frame, target: cst.Attribute, value: Value) -> None:
    base = evaluate(frame, target.value)
    frame.values[id(target)] = value
    if base.kind is Kind.TENSOR:  # `.data` or `.requires_grad`
        update(frame, target.value, values.shared(base))
        return
    frame.set_attribute(target, value, replaces=True)
    if name := path(target):
        frame.env.assign(name, value if value.kind is Kind.MODULE else values.likely(value))


def _assign_item(frame: Frame, target: cst.Subscript, value: Value) -> None:
    root = target.value
    base = frame.values[id(root)]
    key = frame.values.get(id(only_index(target)), UNKNOWN).text
    if base.kind is Kind.MAPPING and base.const is None:
        store_entry(frame, root, key, value)
    elif key and base.kind in (Kind.UNKNOWN, Kind.MAYBE):
        if value.tensor_like and value.place is not Place.HOST:
            frame.tables.entries[key].put(target, values.likely(value))
        else:
            frame.tables.entries[key].discard(target)
    elif base.kind is Kind.SEQUENCE:
        grow(frame, root, value if only_index(target) is not None else element(value))
    elif base.kind is Kind.TENSOR:
        while type(root) is cst.Subscript and frame.values[id(root.value)].kind is Kind.TENSOR:
            root = root.value
        base = frame.values[id(root)]
        tracked = not frame.no_grad and value.kind is not Kind.NUMBER and value.grad is not Grad.NO
        # Filling a tensor on the host and moving it once is no longer just a factory and a move.
        update(frame, root, base._replace(origin=None, grad=value.grad if tracked else base.grad))


def as_condition(frame: Frame, node: cst.BaseExpression, value: Value) -> Value:
    """The value of a condition that is kept in a variable, marked with its odds."""
    if type(node) not in (cst.Comparison, cst.BooleanOperation, cst.UnaryOperation) or value.tensor_like:
        return value
    odds = guards.odds(frame, node)
    role = Role.SELDOM if odds.if_true else Role.USUALLY if odds.if_false is Cooling.INTERVAL else None
    return value if role is None else value._replace(role=role)


_HANDLERS: dict[type, Callable[[Frame, Any], Value]] = {
    cst.Attribute: _attribute,
    cst.Call: _call,
    cst.Subscript: _subscript,
    cst.BinaryOperation: _binary,
    cst.UnaryOperation: _unary,
    cst.Comparison: _comparison,
    cst.BooleanOperation: _boolean,
    cst.IfExp: _conditional,
    cst.Integer: _integer,
    cst.Float: _float,
    cst.SimpleString: _string,
    cst.FormattedString: _formatted,
    cst.ConcatenatedString: _formatted,
    cst.List: _display,
    cst.Tuple: _display,
    cst.Set: _display,
    cst.Dict: _dictionary,
    cst.ListComp: _comprehension,
    cst.SetComp: _comprehension,
    cst.GeneratorExp: _comprehension,
    cst.DictComp: _comprehension,
    cst.Lambda: _lambda,
    cst.NamedExpr: _walrus,
    cst.Yield: _yield,
}
