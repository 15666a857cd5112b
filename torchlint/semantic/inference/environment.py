"""The variables of one function at one point, with a journal so that a branch costs only what it changes."""

from __future__ import annotations

from typing import NamedTuple

from torchlint.values import Value, join, join_all


class Branch(NamedTuple):
    values: dict[str, Value]
    assigned: set[str]
    """The rest of `values` was only learnt: by `isinstance`, or from a use."""


NO_CHANGE = Branch({}, set())


class Environment:
    def __init__(self) -> None:
        self.values: dict[str, Value] = {}
        self.history: list[tuple[str, Value]] = []
        """Every assignment so far, on any path: what a `break` or an exception may have left behind."""
        self._journal: list[tuple[str, Value | None, bool]] = []

    def assign(self, name: str, value: Value) -> None:
        self._journal.append((name, self.values.get(name), True))
        self.history.append((name, value))
        self.values[name] = value

    def learn(self, name: str, value: Value) -> None:
        self._journal.append((name, self.values.get(name), False))
        self.values[name] = value

    def mark(self) -> int:
        return len(self._journal)

    def rewind(self, mark: int) -> Branch:
        """Undoes all since `mark`, and returns it."""
        journal, values = self._journal, self.values
        if len(journal) == mark:
            return NO_CHANGE
        branch = Branch({}, set())
        while len(journal) > mark:
            name, before, assigned = journal.pop()
            branch.values.setdefault(name, values[name])
            if assigned:
                branch.assigned.add(name)
            if before is None:
                del values[name]
            else:
                values[name] = before
        return branch

    def merge(self, branches: list[Branch]) -> None:
        """Goes on from the end of any one of these branches."""
        if len(branches) == 1:
            for name, value in branches[0].values.items():
                self._set(name, value, name in branches[0].assigned)
            return
        ends: dict[str, list[Value]] = {name: [] for branch in branches for name in branch.assigned}
        if not ends:
            return
        for branch in branches:
            for name, value in branch.values.items():
                if name in ends:
                    ends[name].append(value)
        for name, options in ends.items():
            if len(options) < len(branches):
                before = self.values.get(name)
                if before is not None:
                    options.append(before)
                elif "." in name:
                    continue  # On the other path the attribute is whatever its class says.
            self._set(name, join_all(options) or options[0], True)

    def since(self, start: int) -> Branch:
        """A branch that stopped anywhere after `history[start]`."""
        values: dict[str, Value] = {}
        for name, value in self.history[start:]:
            values[name] = join(values[name], value) if name in values else value
        return Branch(values, set(values))

    def _set(self, name: str, value: Value, assigned: bool) -> None:
        self._journal.append((name, self.values.get(name), assigned))
        self.values[name] = value
