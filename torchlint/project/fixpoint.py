"""Sets that depend on each other and only grow, worked out on demand."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Member = TypeVar("Member")
_EMPTY: frozenset[Any] = frozenset()


class _Node:
    """A set that may still grow."""

    __slots__ = ("compute", "is_open", "is_stale", "members", "readers", "subject")

    def __init__(self, compute: Callable[[Any], frozenset[Any]], subject: Hashable) -> None:
        self.compute, self.subject, self.members = compute, subject, _EMPTY
        self.is_open = self.is_stale = False
        self.readers: list[_Node] = []


class Fixpoint:
    """A set starts empty, and is worked out again whenever one that it read has grown.

    A set that is worked out from larger ones must come out no smaller. Then the order of the work does not matter.
    """

    def __init__(self, is_final: bool) -> None:
        """If it `is_final`, nothing outside will change, so that a set is whole once its cycle has settled."""
        self._is_final = is_final
        self._sets: dict[Hashable, dict[Hashable, _Node | frozenset[Any]]] = defaultdict(dict)
        self._watchers: dict[Hashable, list[_Node]] = defaultdict(list)
        self._stale: deque[_Node] = deque()
        self._open: list[_Node] = []
        self._reader: _Node | None = None

    def get(self, compute: Callable[[Any], frozenset[Member]], subject: Hashable) -> frozenset[Member]:
        """The set `compute(subject)`."""
        sets = self._sets[compute]
        node = sets.get(subject)
        if type(node) is frozenset:
            return node
        reader = self._reader
        if not isinstance(node, _Node):
            node = self._reader = sets[subject] = _Node(compute, subject)
            members = compute(subject)
            self._reader = reader
            if not node.is_open:
                sets[subject] = members
                return members
            self._open.append(node)
            self._grow(node, members)
        if reader is not None:
            reader.is_open = True
            if not node.readers or node.readers[-1] is not reader:
                node.readers.append(reader)
        elif self._is_final:
            self.settle()
        return node.members

    def watch(self, table: Hashable) -> None:
        """Notes that the set which is being worked out reads something outside, of which `touch` will tell."""
        if self._reader is not None:
            self._reader.is_open = True
            self._watchers[table].append(self._reader)

    def touch(self, table: Hashable) -> None:
        self._spoil(self._watchers.pop(table, []))

    def settle(self) -> None:
        while self._stale:
            node = self._reader = self._stale.popleft()
            node.is_stale = False
            self._grow(node, node.compute(node.subject))
        self._reader = None
        while self._is_final and self._open:
            node = self._open.pop()
            self._sets[node.compute][node.subject] = node.members
            node.readers.clear()

    def release(self) -> None:
        """Breaks the cycles between the sets, which a paused garbage collector would not free."""
        for node in self._open:
            node.readers.clear()
        self._open.clear()
        self._sets.clear()
        self._watchers.clear()

    def _grow(self, node: _Node, members: frozenset[Any]) -> None:
        if not members <= node.members:
            node.members = members if node.members <= members else node.members | members
            if node.readers:
                self._spoil(node.readers)
                node.readers = []

    def _spoil(self, readers: list[_Node]) -> None:
        for reader in readers:
            if not reader.is_stale:
                reader.is_stale = True
                self._stale.append(reader)
