"""Small questions about the shape of an expression, which need no facts."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

import libcst as cst

from torchlint.syntax.tree import children

COMPREHENSIONS = (cst.ListComp, cst.SetComp, cst.DictComp, cst.GeneratorExp)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def path(node: cst.CSTNode | None) -> str | None:
    """`a` or `a.b.c` for a name or a chain of attributes on one."""
    if type(node) is cst.Name:
        return node.value
    if type(node) is cst.Attribute:
        base = path(node.value)
        return base and f"{base}.{node.attr.value}"
    return None


def last_name(node: cst.CSTNode | None) -> str:
    """The name that says most about an expression: `c` of `a.b.c`, of `a.c(...)`, of `c[0]` and of `a["c"]`."""
    if type(node) is cst.Name:
        return node.value
    if type(node) is cst.Attribute:
        return node.attr.value
    if type(node) is cst.Call:
        return last_name(node.func)
    if type(node) is cst.Subscript:
        key = only_index(node)
        return key.raw_value if type(key) is cst.SimpleString else last_name(node.value)
    return ""


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """The words of a snake_case or CamelCase name, in lower case."""
    return tuple(word.lower() for word in _WORD.findall(name))


def only_index(node: cst.Subscript) -> cst.BaseExpression | None:
    """`i` of `x[i]`; None for a slice or several indices."""
    if len(node.slice) == 1 and type(index := node.slice[0].slice) is cst.Index and index.star is None:
        return index.value
    return None


def indices(node: cst.Subscript) -> list[cst.BaseExpression]:
    """The parts of a subscript that are not slices."""
    return [part.slice.value for part in node.slice if type(part.slice) is cst.Index]


def int_literal(node: cst.CSTNode | None) -> int | None:
    if type(node) is cst.Integer:
        return int(node.value, 0) if len(node.value) < 40 else None
    if type(node) is cst.UnaryOperation and type(node.operator) is cst.Minus:
        value = int_literal(node.expression)
        return None if value is None else -value
    return None


def descendants(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """The node and all under it, in no particular order."""
    stack = [node]
    while stack:
        node = stack.pop()
        yield node
        if type(node) is not cst.Name:
            stack += children(node)


def names_in(node: cst.CSTNode | None) -> set[str]:
    return set() if node is None else {part.value for part in descendants(node) if type(part) is cst.Name}


def small_statements(suite: cst.BaseSuite) -> list[cst.CSTNode]:
    """The statements directly in a block, with lines of small statements opened up."""
    found: list[cst.CSTNode] = []
    for statement in suite.body:
        found += statement.body if type(statement) is cst.SimpleStatementLine else [statement]
    return found


def shape_key(node: cst.CSTNode) -> tuple[object, ...]:
    """Equal for two expressions that differ in layout alone."""
    key: list[object] = []
    for part in descendants(node):
        label = getattr(part, "attr", None) or getattr(part, "keyword", None) or part
        text = getattr(label, "value", None)
        key += (type(part), type(getattr(part, "operator", None)), text if type(text) is str else None)
        if type(part) is cst.Slice:
            key += (part.lower is None, part.upper is None)
    return tuple(key)


def spelling(node: cst.CSTNode) -> str:
    """A callee without its arguments and indices: `a.b().c[]`."""
    if type(node) is cst.Attribute:
        return f"{spelling(node.value)}.{node.attr.value}"
    if type(node) is cst.Call:
        return f"{spelling(node.func)}()"
    return f"{spelling(node.value)}[]" if type(node) is cst.Subscript else last_name(node)
