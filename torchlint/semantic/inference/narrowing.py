"""What a test of a type says about the variable, attribute or entry that it asks about."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint import values
from torchlint.semantic.inference.annotations import annotated
from torchlint.semantic.inference.frame import Frame
from torchlint.syntax.nodes import last_name, only_index, path
from torchlint.values import UNKNOWN, Kind, Place, Value


class _TypeTest(NamedTuple):
    call: cst.Call
    types: list[cst.BaseExpression]
    """It is empty for `is_tensor(x)`."""
    is_negated: bool = False

    @property
    def subject(self) -> cst.BaseExpression:
        return self.call.args[0].value

    @property
    def covers_tensors(self) -> bool:
        """Whether every tensor passes it. A test for `Parameter` or `FloatTensor` leaves others."""
        return not self.types or any(last_name(option) in ("Tensor", "Variable") for option in self.types)


def _type_test(test: cst.BaseExpression) -> _TypeTest | None:
    """Reads `isinstance(x, T)`, `is_tensor(x)`, and a comparison of `type(x)`."""
    if type(test) is cst.Call and test.args:
        name = last_name(test)
        if name == "isinstance" and len(test.args) == 2:
            return _TypeTest(test, _options(test.args[1].value))
        return _TypeTest(test, []) if name in ("is_tensor", "is_torch_tensor") else None
    if type(test) is not cst.Comparison or type(asked := test.left) is not cst.Call or path(asked.func) != "type":
        return None
    operator, types = type(test.comparisons[0].operator), test.comparisons[0].comparator
    if len(asked.args) != 1 or type(types) is cst.Call:
        return None
    return _TypeTest(asked, _options(types), is_negated=operator in (cst.NotEqual, cst.IsNot, cst.NotIn))


def _options(types: cst.BaseExpression) -> list[cst.BaseExpression]:
    if type(types) is cst.BinaryOperation:
        return _options(types.left) + _options(types.right)
    if isinstance(types, (cst.Tuple, cst.List, cst.Set)) and types.elements:
        return [part.value for part in types.elements]
    return [types]


def tested_name(node: cst.BaseExpression) -> str | None:
    """The name under which the outcome of a test is kept: a path, or an entry such as `batch["mask"]`."""
    if type(node) is not cst.Subscript:
        return path(node)
    holder, key = tested_name(node.value), only_index(node)
    index = key.value.replace("'", '"') if isinstance(key, (cst.SimpleString, cst.Integer)) else path(key)
    return f"{holder}[{index}]" if holder and index else None


def narrow(frame: Frame, test: cst.BaseExpression, holds: bool) -> None:
    """Learns what the outcome of a type test says about its variable."""
    if type(test) is cst.Name or type(test) is cst.Attribute:
        return
    if type(test) is cst.UnaryOperation and type(test.operator) is cst.Not:
        narrow(frame, test.expression, not holds)
    elif type(test) is cst.BooleanOperation:
        if (type(test.operator) is cst.And) == holds:
            narrow(frame, test.left, holds)
            narrow(frame, test.right, holds)
    elif (found := _type_test(test)) is not None and (name := tested_name(found.subject)):
        frame.type_tested.add(name)
        frame.has_tested_entries |= type(found.subject) is cst.Subscript
        value, holds = frame.values[id(found.subject)], holds is not found.is_negated
        if found.types:
            options = [annotated(option, frame.lookup) for option in found.types]
        else:
            is_torchs = frame.values[id(found.call.func)].const == "torch.is_tensor"
            options = [values.TENSOR._replace(proven=is_torchs)]
        if holds:
            passed = _passed(value, options)
            # An entry changes with its key, and through any other name of its container.
            frame.env.learn(name, values.likely(passed) if type(found.subject) is cst.Subscript else passed)
        elif value.tensor_like and found.covers_tensors:
            frame.env.learn(name, values.ON_HOST)
        elif value.kind is Kind.SEQUENCE and not value.proven and any(each.kind is value.kind for each in options):
            frame.env.learn(name, Value(Kind.MAYBE))


def narrow_to_pattern(frame: Frame, subject: cst.BaseExpression, pattern: cst.MatchPattern) -> None:
    """Learns what `case list():` and its like say about the subject of a `match`."""
    patterns = [part.pattern for part in pattern.patterns] if type(pattern) is cst.MatchOr else [pattern]
    options = [annotated(each.cls, frame.lookup) for each in patterns if type(each) is cst.MatchClass]
    if len(options) == len(patterns) and (name := path(subject)):
        frame.type_tested.add(name)
        frame.env.learn(name, values.likely(_passed(frame.values[id(subject)], options)))


def _passed(value: Value, options: list[Value]) -> Value:
    """The value, once it is known to be of one of these types."""
    kinds = {option.kind for option in options}
    if len(kinds) > 1:
        is_among = value.kind in kinds or (value.tensor_like and Kind.TENSOR in kinds)
        return values.likely(value) if is_among else UNKNOWN
    tested = values.join_all(options) or UNKNOWN
    if value.kind is tested.kind:
        return value._replace(proven=value.proven or tested.proven)
    if tested.kind is Kind.TENSOR:
        return tested._replace(place=value.place if value.tensor_like else Place.UNKNOWN, grad=value.grad)
    if tested.kind is Kind.SEQUENCE and value.tensor_like:
        return values.sequence(Value(Kind.MAYBE, value.place))
    return tested
