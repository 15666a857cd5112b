"""One read-only walk of a syntax tree, which skips whitespace and punctuation and needs no recursion."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import TypeVar, cast

import libcst as cst

Node = TypeVar("Node", bound=cst.CSTNode)

# Fields that hold no code: layout, punctuation, operators and flags.
_SKIPPED = frozenset(
    {
        *("lpar", "rpar", "lbracket", "rbracket", "lbrace", "rbrace", "comma", "semicolon", "colon", "equal", "dot"),
        *("first_colon", "second_colon", "operator", "star", "indicator", "asynchronous", "relative", "posonly_ind"),
        *("header", "footer", "leading_lines", "lines_after_decorators", "trailing_whitespace", "trailing_comma"),
        *("indent", "encoding", "default_indent", "default_newline", "has_trailing_newline", "conversion"),
        *("start", "end", "separator"),
    }
)
_STATEMENTS = (cst.BaseSmallStatement, cst.BaseCompoundStatement, cst.Module)
# Names that are labels, not variables: `a.attr` and `f(keyword=...)`.
_LABELS = {cst.Attribute: "attr", cst.Arg: "keyword"}
# Where libcst declares fields in another order than the source has them.
_SOURCE_ORDER: dict[type[cst.CSTNode], tuple[str, ...]] = {
    cst.FunctionDef: ("decorators", "name", "type_parameters", "params", "returns", "body"),
    cst.ClassDef: ("decorators", "name", "type_parameters", "bases", "keywords", "body"),
    cst.Parameters: ("posonly_params", "params", "star_arg", "kwonly_params", "star_kwarg"),
    cst.IfExp: ("body", "test", "orelse"),
    cst.ExceptHandler: ("type", "name", "body"),
    cst.ExceptStarHandler: ("type", "name", "body"),
    cst.MatchCase: ("pattern", "guard", "body"),
}


class _ChildFields(dict[type, tuple[str, ...]]):
    """For each node type, the fields that can hold code, last first."""

    def __missing__(self, kind: type) -> tuple[str, ...]:
        names: tuple[str, ...] = ()
        if kind in _SOURCE_ORDER:
            names = _SOURCE_ORDER[kind]
        elif issubclass(kind, cst.CSTNode):
            names = tuple(
                field.name
                for field in dataclasses.fields(kind)
                if field.type not in (str, "str")
                and field.name not in _SKIPPED
                and "whitespace" not in field.name
                and field.name != _LABELS.get(kind)
            )
        self[kind] = names[::-1]
        return self[kind]


_FIELDS = _ChildFields()


def is_indexed(kind: type[cst.CSTNode]) -> bool:
    """Whether a tree certainly holds every node of this kind. It leaves out the names that are labels."""
    whole = (cst.BaseExpression, cst.BaseSmallStatement, cst.BaseStatement, cst.BaseFormattedStringContent)
    return kind is not cst.Name and issubclass(kind, (*whole, cst.AssignTarget, cst.Arg, cst.CompFor, cst.CompIf))


def children(node: cst.CSTNode) -> list[cst.CSTNode]:
    """The nodes directly under this one that hold code, in source order."""
    found: list[cst.CSTNode] = []
    for name in reversed(_FIELDS[type(node)]):
        child = getattr(node, name)
        if type(child) in (tuple, list):
            found += child
        elif child is not None and child is not cst.MaybeSentinel.DEFAULT:
            found.append(child)
    return found


class Tree:
    """A module's nodes in source order, and each node's parent.

    Nodes are keyed by `id`, because libcst hashes them in Python, which is several times slower.
    """

    def __init__(self, module: cst.Module) -> None:
        self.module = module
        self.nodes: list[cst.CSTNode] = []
        self._by_kind: defaultdict[type, list[int]] = defaultdict(list)
        self._parents: list[cst.CSTNode | None] = []
        self._order: dict[int, int] = {}
        self._statements: dict[int, cst.CSTNode] = {}
        self._last: dict[int, int] = {}
        self._exits: defaultdict[tuple[type, ...], dict[int, int]] = defaultdict(dict)
        fields, visit, note_parent, absent = _FIELDS, self.nodes.append, self._parents.append, cst.MaybeSentinel.DEFAULT
        stack: list[cst.CSTNode] = [module]
        above: list[cst.CSTNode | None] = [None]
        by_kind, orders, order = self._by_kind, self._order, 0
        while stack:
            node = stack.pop()
            kind = type(node)
            visit(node)
            note_parent(above.pop())
            by_kind[kind].append(order)
            orders[id(node)] = order
            order += 1
            for name in fields[kind]:
                child = getattr(node, name)
                if not child or child is absent:
                    continue
                if type(child) is tuple or type(child) is list:
                    stack += child[::-1]
                    above += [node] * len(child)
                else:
                    stack.append(child)
                    above.append(node)

    def orders(self, *kinds: type[cst.CSTNode]) -> list[int]:
        """The indices in `nodes` of the nodes of exactly these types."""
        return sorted(chain.from_iterable(self._by_kind.get(kind, ()) for kind in kinds))

    def of(self, *kinds: type[Node]) -> list[Node]:
        """The nodes of exactly these types, in source order."""
        return cast(list[Node], list(map(self.nodes.__getitem__, self.orders(*kinds))))

    def parent(self, node: cst.CSTNode) -> cst.CSTNode | None:
        return self._parents[self._order.get(id(node), 0)]

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        """The nodes around this one, innermost first."""
        while (parent := self.parent(node)) is not None:
            yield (node := parent)

    def climb(self, node: cst.CSTNode, *kinds: type[Node]) -> Iterator[tuple[Node, cst.CSTNode]]:
        """The ancestors of exactly these types, innermost first, each with its child on the way to the node.

        The way is remembered, so that the terms of a long sum, or the arms of an `elif` chain, do not each walk it.
        """
        parents, orders, exits = self._parents, self._order, self._exits[kinds]
        order = orders.get(id(node), 0)
        while True:
            climbed = []
            while order not in exits and (parent := parents[order]) and type(parent) not in kinds:
                climbed.append(order)
                order = orders[id(parent)]
            order = exits.get(order, order)
            for below in climbed:
                exits[below] = order
            if (parent := parents[order]) is None:
                return
            yield cast(Node, parent), self.nodes[order]
            order = orders[id(parent)]

    def around(self, node: cst.CSTNode, *kinds: type[Node]) -> Iterator[Node]:
        """The ancestors of exactly these types, innermost first."""
        return (outer for outer, _ in self.climb(node, *kinds))

    def enclosing(self, node: cst.CSTNode, kind: type[Node]) -> Node | None:
        return next(self.around(node, kind), None)

    def statement(self, node: cst.CSTNode) -> cst.CSTNode:
        """The small or compound statement that is the node, or holds it most closely."""
        climbed = []
        while id(node) not in self._statements and not isinstance(node, _STATEMENTS):
            climbed.append(id(node))
            node = self._parents[self._order[id(node)]] or self.module
        statement = self._statements.get(id(node), node)
        self._statements.update(dict.fromkeys(climbed, statement))
        return statement

    def order(self, node: cst.CSTNode) -> int:
        """The node's index in `nodes`."""
        return self._order[id(node)]

    def last(self, node: cst.CSTNode) -> int:
        """The index in `nodes` of the last node under this one."""
        path = []
        while id(node) not in self._last and (below := children(node)):
            path.append(id(node))
            node = below[-1]
        last = self._last.get(id(node)) or self.order(node)
        self._last.update(dict.fromkeys(path, last))
        return last

    def under(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        """The node and all that is under it, in source order."""
        return self.nodes[self.order(node) : self.last(node) + 1]

    def contains(self, outer: cst.CSTNode, inner: cst.CSTNode) -> bool:
        return self.order(outer) <= self.order(inner) <= self.last(outer)
