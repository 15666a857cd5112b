"""Reads a loop's body as `target = own * target + other * source`, however that is spelled."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.fixing.editing.text import SYMBOLS, Text, binary, unary, written
from torchlint.fixing.proofs.ancestry import ancestry
from torchlint.fixing.proofs.effects import is_pure
from torchlint.knowledge import ops
from torchlint.project.summary import GradMode
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import last_name, names_in
from torchlint.values import Kind

ONE = Text("1")
_Sum = dict[str, Text]
"""The factor of each tensor."""


class Blend(NamedTuple):
    target: str
    """As it is written, such as `p.data`."""
    source: str
    own: Text
    other: Text
    is_scaled_first: bool
    """Whether the target is scaled in place before the source is read, which shows if both are one tensor."""
    is_lerp: bool
    """Whether the loop does nothing but `lerp`, which takes tensors of one dtype only."""
    has_numbers: bool
    """Whether the factors are shown to be Python's numbers."""


class _NoBlend(Exception):
    pass


def blend_of(facts: Facts, body: list[cst.CSTNode], tensors: set[str], variables: set[str]) -> Blend | None:
    """`tensors` are the loop's parameters as it spells them, such as `p` or `averages[name]`."""
    reader = _Reader(facts, tensors, variables)
    try:
        for statement in body:
            reader.run(statement)
    except _NoBlend:
        return None
    if reader.target is None or len(reader.sum) != 2 or _plain(reader.target) not in reader.sum:
        return None
    own = reader.sum.pop(_plain(reader.target))
    ((source, other),) = reader.sum.items()
    # Without `.data` a source that needs grad would tie the target to a graph.
    is_tracked = facts.site(body[0]).grad_mode is not GradMode.OFF and reader.target.endswith(".data")
    source = f"{source}.data" if is_tracked and ".grad" not in source else source
    scale = reader.scale_at_source
    if scale not in (ONE, own):
        return None
    is_lerp = (own, other) == reader.lerp
    return Blend(reader.target, source, own, other, scale != ONE, is_lerp, reader.has_numbers)


def _plain(name: str) -> str:
    return name.removesuffix(".data")


class _Reader:
    def __init__(self, facts: Facts, tensors: set[str], variables: set[str]) -> None:
        self._facts, self._tensors, self._variables = facts, tensors, variables
        self.target: str | None = None
        self.sum: _Sum = {}
        """What the target holds by now."""
        self.scale_at_source = ONE
        """The target's own factor when the source is read."""
        self.lerp: tuple[Text, Text] | None = None
        """The factors of a `lerp`, if there is one."""
        self.has_numbers = True

    def run(self, statement: cst.CSTNode) -> None:
        if type(statement) is cst.Expr:
            self._edit(statement.value)
        elif type(statement) is cst.AugAssign and type(statement.operator) in SYMBOLS:
            self._aim_at(statement.target)
            self.sum = self._apply(self.sum, SYMBOLS[type(statement.operator)], statement.value)
        elif type(statement) is cst.Assign and [last_name(each.target) for each in statement.targets] == ["data"]:
            self._aim_at(statement.targets[0].target)
            self.sum = self._value(statement.value)
        else:
            raise _NoBlend

    def _edit(self, node: cst.BaseExpression) -> None:
        call = self._facts.call(node)
        if call is None or call.name == "detach":
            self._aim_at(node)
        elif call.receiver is None or not ops.is_in_place(call.name):
            raise _NoBlend
        else:
            self._edit(call.receiver)
            self.sum = self._method(self.sum, call)

    def _aim_at(self, node: cst.BaseExpression) -> None:
        name = self._tensor(node)
        if name is None or ".grad" in name or self.target not in (None, name):
            raise _NoBlend
        self.target, self.sum = name, self.sum or {_plain(name): ONE}

    def _tensor(self, node: cst.BaseExpression) -> str | None:
        call = self._facts.call(node)
        if call is not None and call.name == "detach" and call.receiver is not None:
            inner = self._tensor(call.receiver)
            return inner and f"{_plain(inner)}.data"
        if type(node) is cst.Attribute and node.attr.value == "data" and type(node.value) is cst.Call:
            return self._tensor(node.value)
        code = self._facts.source.code(node)
        tensor, _, field = code.partition(".")
        return code if tensor in self._tensors and field in ("", "data", "grad", "grad.data") else None

    def _value(self, node: cst.BaseExpression) -> _Sum:
        if (name := self._tensor(node)) is not None:
            if _plain(name) == (target := _plain(self.target or "")):
                return dict(self.sum)
            self.scale_at_source = self.sum.get(target, ONE)
            return {_plain(name): ONE}
        if type(node) is cst.BinaryOperation:
            symbol, sides = SYMBOLS[type(node.operator)], [node.left, node.right]
            tensor, other = sides[::-1] if symbol == "*" and self._varies(node.right) else sides
            return self._apply(self._value(tensor), symbol, other)
        call = self._facts.call(node)
        if call is None or call.receiver is None or ops.is_in_place(call.name):
            raise _NoBlend
        return self._method(self._value(call.receiver), call)

    def _method(self, before: _Sum, call: Call) -> _Sum:
        name, given = call.name.rstrip("_"), [argument.value for argument in call.node.args]
        if name == "lerp" and len(given) == 2 and not call.keywords.keys() - {"weight"}:
            weight = self._number(given[1])
            self.lerp = binary(ONE, "-", weight), weight
            return _added(_scaled(before, self.lerp[0]), _scaled(self._value(given[0]), weight))
        if len(call.args) != 1 or call.unpacks_args or call.unpacks_keywords or call.keywords.keys() - {"alpha"}:
            raise _NoBlend
        if name == "copy":
            return self._value(given[0])
        symbol = {"add": "+", "sub": "-", "mul": "*"}.get(name, "")
        return self._apply(before, symbol, given[0], self._number(given[1]) if call.keywords else ONE)

    def _apply(self, before: _Sum, symbol: str, operand: cst.BaseExpression, alpha: Text = ONE) -> _Sum:
        if symbol == "*":
            return _scaled(before, self._number(operand))
        if symbol not in ("+", "-"):
            raise _NoBlend
        change = _scaled(self._value(operand), alpha)
        return _added(
            before, {name: unary("-", factor) for name, factor in change.items()} if symbol == "-" else change
        )

    def _varies(self, node: cst.BaseExpression) -> bool:
        return not self._variables.isdisjoint(names_in(node))

    def _number(self, node: cst.BaseExpression) -> Text:
        facts = self._facts
        is_tensor = any(facts.value(each).tensor_like for each in ancestry(facts, node))
        if self._varies(node) or not is_pure(facts, node) or (is_tensor and facts.value(node).kind is not Kind.NUMBER):
            raise _NoBlend
        self.has_numbers &= facts.value(node).kind is Kind.NUMBER
        return written(facts, node)


def _scaled(terms: _Sum, by: Text) -> _Sum:
    return {
        name: by if factor == ONE else factor if by == ONE else binary(factor, "*", by)
        for name, factor in terms.items()
    }


def _added(first: _Sum, second: _Sum) -> _Sum:
    if first.keys() & second.keys():
        raise _NoBlend
    return first | second
