"""Sets that depend on each other and only grow, worked out on demand."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Member = TypeVar("Member")
_EMPTY: frozenset[Any] = frozenset()


class _Node:
    __slots__ = ("compute", "is_stale", "members", "readers", "subject")

    def __init__(self, compute: Callable[[Any], frozenset[Any]], subject: Hashable) -> None:
        self.compute, self.subject, self.members, self.is_stale = compute, subject, _EMPTY, False
        self.readers: list[_Node] = []


class Fixpoint:
    """A set starts empty, and is worked out again whenever one that it read has grown.

    A set that is worked out from larger ones must come out no smaller. Then the order of the work does not matter.
    """

    def __init__(self, is_final: bool) -> None:
        """If it `is_final`, nothing outside will change, so that a set which has settled needs no list of readers."""
        self._is_final = is_final
        self._nodes: dict[Hashable, dict[Hashable, _Node]] = {}
        self._watchers: dict[Hashable, list[_Node]] = {}
        self._stale: deque[_Node] = deque()
        self._unsettled: list[_Node] = []
        self._reader: _Node | None = None

    def get(self, compute: Callable[[Any], frozenset[Member]], subject: Hashable) -> frozenset[Member]:
        """The set `compute(subject)`. Asked from outside, it is whole for all that has been told so far."""
        nodes, reader = self._nodes.get(compute) or self._nodes.setdefault(compute, {}), self._reader
        if (node := nodes.get(subject)) is None:
            node = self._reader = nodes[subject] = _Node(compute, subject)
            self._unsettled.append(node)
            self._grow(node, compute(subject))
            self._reader = reader
        if reader is None:
            if self._is_final:
                self.settle()
        elif node.subject is not None and (not node.readers or node.readers[-1] is not reader):
            node.readers.append(reader)
        return node.members

    def watch(self, table: Hashable) -> None:
        """Notes that the set which is being worked out reads something outside, of which `touch` will tell."""
        if self._reader is not None:
            self._watchers.setdefault(table, []).append(self._reader)

    def touch(self, table: Hashable) -> None:
        self._spoil(self._watchers.pop(table, []))

    def settle(self) -> None:
        while self._stale:
            node = self._reader = self._stale.popleft()
            node.is_stale = False
            self._grow(node, node.compute(node.subject))
        self._reader = None
        for node in self._unsettled if self._is_final else ():
            node.subject = None
            node.readers.clear()
        self._unsettled.clear()

    def release(self) -> None:
        """Breaks the cycles between the sets, which a paused garbage collector would not free."""
        for nodes in self._nodes.values():
            for node in nodes.values():
                node.readers.clear()
        self._nodes.clear()
        self._watchers.clear()

    def _grow(self, node: _Node, members: frozenset[Any]) -> None:
        if not members <= node.members:
            node.members = node.members | members if node.members else members
            if node.readers:
                self._spoil(node.readers)
                node.readers = []

    def _spoil(self, readers: list[_Node]) -> None:
        for reader in readers:
            if not reader.is_stale:
                reader.is_stale = True
                self._stale.append(reader)
