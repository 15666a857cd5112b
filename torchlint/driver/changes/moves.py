"""The evidence that code has gone from one function to another. The same flagged text in both is none."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from torchlint.driver.changes.sightings import Place, Sighting
from torchlint.files.code import Code
from torchlint.lint.fingerprints import Outline

CodeAt = Callable[[Path], Code | None]
"""It gives None where there is no such file."""

_ALIKE = 0.6
"""The share of their text that two versions of some code have in common."""
# In characters without style. Less than this is often typed twice, as `total += loss.item() * len(batch)` is.
_RARE_STATEMENT, _RARE_BLOCK = 40, 120
_RUN_THROUGH_CLASS = ("__init__", "__call__", "forward")


@dataclass(slots=True)
class _Body:
    statements: Counter[str] = field(default_factory=Counter)
    """Its own, without those of the functions in it."""
    words: Counter[str] = field(default_factory=Counter)
    """Of those statements."""
    all_words: Counter[str] = field(default_factory=Counter)
    """With those of the functions in it."""


class _Version:
    def __init__(self, code_at: CodeAt) -> None:
        self.code_at = cache(code_at)
        self.bodies = cache(self._bodies)

    def has(self, place: Place) -> bool:
        return place.scope in self.bodies(place.path)

    def body(self, place: Place) -> _Body:
        return self.bodies(place.path).get(place.scope) or _Body()

    def _bodies(self, path: Path) -> dict[str, _Body]:
        if (code := self.code_at(path)) is None:
            return {}
        bodies = defaultdict(_Body, {"": _Body()})
        for cell in code.cells:
            for scope, statement, words in Outline(cell).statements():
                bodies[scope].statements[statement] += 1
                bodies[scope].words.update(words)
                parts = scope.split(".") if scope else []
                for depth in range(len(parts) + 1):
                    bodies[".".join(parts[:depth])].all_words.update(words)
        return dict(bodies)


class _Side:
    """One of two versions, by what the other lacks."""

    def __init__(self, version: _Version, other: _Version, paths: Iterable[Path]) -> None:
        self.version, self._other, self._paths = version, other, paths
        self.extra = cache(self._extra)

    def _extra(self, place: Place) -> Counter[str]:
        """The statements that only this version has there."""
        return self.version.body(place).statements - self._other.body(place).statements

    @cached_property
    def own_places(self) -> list[Place]:
        changed = (path for path in self._paths if self.version.code_at(path) != self._other.code_at(path))
        places = (Place(path, scope) for path in changed for scope in self.version.bodies(path))
        return [place for place in places if not self._other.has(place)]

    def names_used_by(self, places: list[Place]) -> set[str]:
        """Also by way of the functions that only this version has."""
        names: set[str] = set()
        unseen = self.own_places
        while places:
            for place in places:
                # A method calls the layers that its constructor made.
                constructor = place._replace(scope=f"{_parent(place).scope}.__init__")
                names.update(self.version.body(place).words, self.version.body(constructor).words)
            places = [place for place in unseen if _name(place) in names]
            unseen = [place for place in unseen if _name(place) not in names]
        return names


class Moves:
    """Its questions take a finding of the earlier version, and one of the later."""

    def __init__(self, before: CodeAt, now: CodeAt, paths: Iterable[Path]) -> None:
        self._before, self._now, paths = _Version(before), _Version(now), list(paths)
        self._lost, self._gained = _Side(self._before, self._now, paths), _Side(self._now, self._before, paths)
        self._became = cache(self._has_become)
        self._used_now, self._used_before = cache(self._names_now), cache(self._names_then)

    def has_left(self, old: Sighting) -> bool:
        """A statement that is still there, though cold or silenced, has not moved."""
        return not self._now.has(old.place) or old.statement in self._lost.extra(old.place)

    def is_same_function(self, old: Sighting, new: Sighting) -> bool:
        """Whatever its name and its file are now."""
        return old.place == new.place or self._became(old.place, new.place)

    def followed_a_call(self, old: Sighting, new: Sighting) -> bool:
        """As when a helper is extracted, or is inlined."""
        return self._has_arrived(new) and (
            _name(new.place) in self._used_now(old.place) or _name(old.place) in self._used_before(new.place)
        )

    def moved_whole(self, old: Sighting, new: Sighting) -> bool:
        """For one statement: it is too long to recur by chance, or so is all that moved, or little else changed."""
        if not self._has_arrived(new):
            return False
        lost, gained = self._lost.extra(old.place), self._gained.extra(new.place)
        moved = _size(lost & gained)
        is_rare = len(new.statement) >= _RARE_STATEMENT or moved >= _RARE_BLOCK
        return is_rare or 2 * moved >= _ALIKE * (_size(lost) + _size(gained))

    def _has_arrived(self, new: Sighting) -> bool:
        return new.statement in self._gained.extra(new.place)

    def _has_become(self, old: Place, new: Place) -> bool:
        """The one is gone, the other is new, and they are alike or have one name in classes or files that are."""
        if self._now.has(old) or self._before.has(new):
            return False
        if _are_alike(self._before.body(old).all_words, self._now.body(new).all_words):
            return True
        is_namesake = bool(old.scope) and old.scope.rpartition(".")[2] == new.scope.rpartition(".")[2]
        return is_namesake and self._became(_parent(old), _parent(new))

    def _names_now(self, old: Place) -> set[str]:
        heirs = [new for new in self._gained.own_places if self._became(old, new)]
        return self._gained.names_used_by([old, *heirs])

    def _names_then(self, new: Place) -> set[str]:
        forebears = [old for old in self._lost.own_places if self._became(old, new)]
        return self._lost.names_used_by([new, *forebears])


def _are_alike(words: Counter[str], others: Counter[str]) -> bool:
    sizes = words.total(), others.total()
    least = _ALIKE * sum(sizes) / 2
    return min(sizes) >= least and sum(min(words[word], others[word]) for word in words.keys() & others) >= least


def _parent(place: Place) -> Place:
    return place._replace(scope=place.scope.rpartition(".")[0])


def _name(place: Place) -> str:
    """The one by which other code uses it."""
    outer, _, name = place.scope.rpartition(".")
    return outer.rpartition(".")[2] if outer and name in _RUN_THROUGH_CLASS else name


def _size(statements: Counter[str]) -> int:
    return sum(map(len, statements.elements()))
