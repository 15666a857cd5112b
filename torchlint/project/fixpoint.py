"""Sets that depend on each other and only grow, worked out on demand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from heapq import heappop, heappush
from itertools import count
from typing import Any, TypeVar

Subject = TypeVar("Subject", bound=Hashable)
Member = TypeVar("Member")
_EMPTY: frozenset[Any] = frozenset()
_MEMBERS_PER_READ = 4
"""To put this many members into a set takes about as long as to read another set."""


class _Node:
    """A set that may still grow."""

    __slots__ = ("is_stale", "members", "readers", "sets", "subject", "work")

    def __init__(self, sets: Sets[Any, Any], subject: Hashable) -> None:
        self.sets, self.subject, self.members = sets, subject, _EMPTY
        self.is_stale = False
        self.readers: list[_Node] | None = None
        self.work = 0
        """What it has cost so far. That is 0 until it reads something that may grow."""


class Sets(dict[Subject, frozenset[Member]]):
    """`sets[subject]` is the set `compute(subject)`. The dict itself holds those that are whole."""

    __slots__ = ("compute", "fixpoint", "growing")

    def __init__(self, fixpoint: Fixpoint, compute: Callable[[Subject], frozenset[Member]]) -> None:
        self.fixpoint, self.compute = fixpoint, compute
        self.growing: dict[Subject, _Node] = {}
        fixpoint.all_sets.append(self)

    def __missing__(self, subject: Subject) -> frozenset[Member]:
        fixpoint, node = self.fixpoint, self.growing.get(subject)
        reader = fixpoint.reader
        if node is None:
            node = fixpoint.reader = self.growing[subject] = _Node(self, subject)
            members = self.compute(subject)
            fixpoint.reader = reader
            if len(members) < 3:  # Most sets are small, and few of those differ.
                members = fixpoint.shared.setdefault(members, members)
            if not node.work:
                del self.growing[subject]
                self[subject] = members
                return members
            fixpoint.open.append(node)
            fixpoint.grow(node, members)
        if reader is not None:
            reader.work += 1
            if node.readers is None:
                node.readers = [reader]
            elif node.readers[-1] is not reader:
                node.readers.append(reader)
        elif fixpoint.is_final:
            fixpoint.settle()
        return node.members


class Fixpoint:
    """A set starts empty, and is worked out again whenever one that it read has grown.

    A set that is worked out from larger ones must come out no smaller. Then the order of the work does not change the
    result. Those that have cost least go first, so that a set with thousands of sources waits for them to settle.
    """

    def __init__(self, is_final: bool) -> None:
        self.is_final = is_final
        """Whether nothing outside will change, so that a set is whole once its cycle has settled."""
        self.all_sets: list[Sets[Any, Any]] = []
        self.shared: dict[frozenset[Any], frozenset[Any]] = {}
        self.open: list[_Node] = []
        self.reader: _Node | None = None
        """The set that is being worked out."""
        self._watchers: dict[Hashable, list[_Node]] = defaultdict(list)
        self._stale: list[tuple[int, int, _Node]] = []
        self._turns = count()

    def watch(self, table: Hashable) -> None:
        """Notes that the set which is being worked out reads something outside, of which `touch` will tell."""
        if self.reader is not None:
            self.reader.work += 1
            self._watchers[table].append(self.reader)

    def touch(self, table: Hashable) -> None:
        if table in self._watchers:
            self._spoil(self._watchers.pop(table))

    def settle(self) -> None:
        while self._stale:
            node = self.reader = heappop(self._stale)[-1]
            node.is_stale = False
            self.grow(node, node.sets.compute(node.subject))
        self.reader = None
        while self.is_final and self.open:
            node = self.open.pop()
            del node.sets.growing[node.subject]
            node.sets[node.subject], node.readers = node.members, None

    def release(self) -> None:
        """Breaks the cycles between the sets, which a paused garbage collector would not free."""
        for node in self.open:
            node.readers = None
        for sets in self.all_sets:
            sets.clear()
            sets.growing.clear()
            del sets.compute
        for table in (self.open, self.all_sets, self.shared, self._watchers):
            table.clear()

    def grow(self, node: _Node, members: frozenset[Any]) -> None:
        node.work += len(members) // _MEMBERS_PER_READ
        if members is not node.members and not members <= node.members:
            node.members = members if node.members <= members else node.members | members
            if node.readers:
                self._spoil(node.readers)
                node.readers = None

    def _spoil(self, readers: list[_Node]) -> None:
        for reader in readers:
            if not reader.is_stale:
                reader.is_stale = True
                heappush(self._stale, (reader.work, next(self._turns), reader))
