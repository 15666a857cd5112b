"""Expressions as text that knows when it needs parentheses."""

from __future__ import annotations

import ast
from enum import IntEnum, auto
from typing import NamedTuple

import libcst as cst

from torchlint.fixing.rewrite import Replacement
from torchlint.semantic.facts import Facts


class Precedence(IntEnum):
    BARE = auto()
    """A tuple, a generator, `:=` or `yield`, which is not even an argument without parentheses."""
    CONDITIONAL = auto()
    BOOLEAN = auto()
    COMPARISON = auto()
    BIT_OR = auto()
    BIT_XOR = auto()
    BIT_AND = auto()
    SHIFT = auto()
    SUM = auto()
    PRODUCT = auto()
    UNARY = auto()
    POWER = auto()
    ATOM = auto()


SYMBOLS: dict[type, str] = {
    cst.Add: "+",
    cst.Subtract: "-",
    cst.Multiply: "*",
    cst.Divide: "/",
    cst.FloorDivide: "//",
    cst.Modulo: "%",
    cst.Power: "**",
    cst.MatrixMultiply: "@",
    cst.BitAnd: "&",
    cst.BitOr: "|",
    cst.BitXor: "^",
    cst.LeftShift: "<<",
    cst.RightShift: ">>",
    cst.Equal: "==",
    cst.NotEqual: "!=",
    cst.LessThan: "<",
    cst.LessThanEqual: "<=",
    cst.GreaterThan: ">",
    cst.GreaterThanEqual: ">=",
    cst.AddAssign: "+",
    cst.SubtractAssign: "-",
    cst.MultiplyAssign: "*",
    cst.DivideAssign: "/",
}
_OF_SYMBOL = {
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), Precedence.COMPARISON),
    "|": Precedence.BIT_OR,
    "^": Precedence.BIT_XOR,
    "&": Precedence.BIT_AND,
    "**": Precedence.POWER,
    **dict.fromkeys(("<<", ">>"), Precedence.SHIFT),
    **dict.fromkeys("+-", Precedence.SUM),
    **dict.fromkeys(("*", "/", "//", "%", "@"), Precedence.PRODUCT),
}
_OF_NODE: dict[type, Precedence] = {
    **dict.fromkeys((cst.Tuple, cst.GeneratorExp, cst.NamedExpr, cst.Yield), Precedence.BARE),
    **dict.fromkeys((cst.IfExp, cst.Lambda), Precedence.CONDITIONAL),
    cst.BooleanOperation: Precedence.BOOLEAN,
    cst.Comparison: Precedence.COMPARISON,
    cst.Await: Precedence.POWER,
}
_TAKE_ANYTHING = (cst.Assign, cst.AugAssign, cst.AnnAssign, cst.Return, cst.Expr, cst.Element, cst.Index, cst.If)


class Text(NamedTuple):
    code: str
    precedence: Precedence = Precedence.ATOM

    def __str__(self) -> str:
        """The code as it is written in an argument, or on the right side of an assignment."""
        return self.at(Precedence.CONDITIONAL)

    def at(self, needed: int) -> str:
        return self.code if self.precedence >= needed else f"({self.code})"

    def then(self, trailer: str) -> Text:
        """The expression with an attribute, a method call or a subscript after it."""
        return Text(self.at(Precedence.ATOM) + trailer) if trailer else self


def binary(left: Text, symbol: str, right: Text) -> Text:
    own = _OF_SYMBOL[symbol]
    if own is Precedence.POWER:
        return Text(f"{left.at(Precedence.ATOM)} ** {right.at(Precedence.UNARY)}", own)
    return Text(f"{left.at(own + (own is Precedence.COMPARISON))} {symbol} {right.at(own + 1)}", own)


def unary(symbol: str, operand: Text) -> Text:
    return Text(symbol + operand.at(Precedence.UNARY), Precedence.UNARY)


def called(function: str, *arguments: object) -> Text:
    """A call. Arguments that are None or empty are left out."""
    return Text(f"{function}({', '.join(str(given) for given in arguments if given not in (None, ''))})")


def written(facts: Facts, node: cst.BaseExpression) -> Text:
    """The node's own code, fit to stand anywhere."""
    precedence, code = _precedence(node), facts.source.code(node)
    if node.lpar and (precedence is Precedence.BARE or "\n" in code):
        start, end = facts.source.positions.outer_span(node)
        return Text(facts.source.text[start:end])
    return Text(f"({code})") if "\n" in code and not _stands_alone(code) else Text(code, precedence)


def replace(facts: Facts, node: cst.BaseExpression, text: Text) -> Replacement:
    needed = Precedence.BARE if node.lpar else _needed(facts.tree.parent(node))
    return Replacement(facts.source.positions.span(node), text.at(needed))


def string(facts: Facts, near: cst.CSTNode, content: str) -> str:
    """A string literal. Before Python 3.12, one inside an f-string needs another quote."""
    quote = "'" if any(around.end == '"' for around in facts.tree.around(near, cst.FormattedString)) else '"'
    return f"{quote}{content}{quote}"


def quoted(facts: Facts, node: cst.CSTNode, otherwise: str) -> str:
    """The node's code for a message, if it is short."""
    code = facts.source.code(node)
    return f"`{code}`" if len(code) <= 30 and "\n" not in code else otherwise


def _precedence(node: cst.CSTNode) -> Precedence:
    if type(node) is cst.BinaryOperation:
        return _OF_SYMBOL[SYMBOLS[type(node.operator)]]
    if type(node) is cst.UnaryOperation:
        return Precedence.BOOLEAN if type(node.operator) is cst.Not else Precedence.UNARY
    return _OF_NODE.get(type(node), Precedence.ATOM)


def _needed(parent: cst.CSTNode | None) -> int:
    if isinstance(parent, _TAKE_ANYTHING) or (type(parent) is cst.Arg and not parent.star):
        return Precedence.CONDITIONAL
    if isinstance(parent, (cst.BinaryOperation, cst.UnaryOperation, cst.BooleanOperation, cst.Comparison, cst.IfExp)):
        return _precedence(parent) + 1
    return Precedence.ATOM


def _stands_alone(code: str) -> bool:
    """Whether code of several lines holds together without the brackets that were around it."""
    try:
        ast.parse(code, mode="eval")
    except SyntaxError:
        return False
    return True
