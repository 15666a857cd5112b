"""What each fix gained, from the counts of its own lines in two runs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from torchlint import rules
from torchlint.confirm.child.protocol import ProjectFrame
from torchlint.confirm.fixing import marking
from torchlint.confirm.fixing.moves import Source, Stretch
from torchlint.confirm.fixing.runs import Trial
from torchlint.confirm.fixing.versions import Candidate, Key, Variant
from torchlint.confirm.syntax import Extent, Point
from torchlint.evidence.counts import Counts

Row = tuple[str, int]
"""With the real path of its file."""
_GRAPHS = "graphs"
# A fix for one of these adds a sync on purpose.
_WORTH_A_SYNC = frozenset({"early_clock_reads", "races"})


class Cost(NamedTuple):
    """One count of the whole run, without a fix and with it."""

    name: str
    before: int
    after: int

    @property
    def gain(self) -> int:
        return self.before - self.after


def owners(variant: Variant, is_fixed: bool) -> dict[Row, list[Candidate]]:
    """The fixes that each row belongs to, in the original or in the variant."""
    found = defaultdict(list)
    for version in variant.versions:
        original = version.file.original
        for fix in version.fixes:
            stretches = marking.regions(original, fix)
            source = version.source if is_fixed else original.source
            moved = map(version.moves.stretch, stretches) if is_fixed else stretches
            for row in {row for stretch in moved for row in source.rows(stretch)}:
                found[version.file.real_path, row].append(fix)
    return dict(found)


class Gains:
    """Work goes to the innermost frame that is on some fix's lines, so no fix gets the gain of one that it calls."""

    def __init__(self, original: Trial, fixed: Trial) -> None:
        self._original, self._fixed = original, fixed
        self._before = _charged(original, owners(fixed.variant, is_fixed=False))
        self._after = _charged(fixed, owners(fixed.variant, is_fixed=True))

    def of(self, fix: Candidate) -> Cost:
        """The count that decides, on its own lines."""
        return _deciding(fix, self._count(self._original, fix.key), self._count(self._fixed, fix.key))

    def may_lie_elsewhere(self, fix: Candidate) -> bool:
        """Whether what changed on other lines could turn its gain into none, or none into a gain."""
        cost, before, after = self.of(fix), self._count(self._original, None), self._count(self._fixed, None)
        names = [cost.name] if cost.gain else rules.criterion(fix.key.code).lowers
        return any((cost.gain > 0) != (cost.gain + before[name] - after[name] > 0) for name in names)

    def moves_random_stream(self, fix: Candidate) -> bool:
        """Whether it would draw other numbers on a GPU. The simulated device has only the CPU's generator."""
        before, after = self._before[fix.key], self._after[fix.key]
        if "softmaxes" in rules.criterion(fix.key.code).lowers:
            # A fused kernel draws its dropout in its own way.
            return before.draws > 0
        file = next(each.file for each in self._fixed.variant.versions if each.file.path == fix.key.path)
        drew_on_host = any(
            frames[0].filename == file.real_path and _is_edited(frames[0], file.original.source, fix.edited)
            for frames, counts in self._original.run.trace.sites
            if counts.host_draws and frames
        )
        return drew_on_host and after.draws * before.host_draws > before.draws * after.host_draws

    def _count(self, trial: Trial, key: Key | None) -> Counter[str]:
        counts = (self._before if trial is self._original else self._after)[key]
        return _named(counts, trial, key)


def in_whole(fix: Candidate, without: Trial, fixed: Trial) -> Cost:
    """The count that decides, from two runs that differ by this fix alone."""
    before, after = (_named(trial.ledger.total, trial, fix.key) for trial in (without, fixed))
    return _deciding(fix, before, after)


def _deciding(fix: Candidate, before: Counter[str], after: Counter[str]) -> Cost:
    names = rules.criterion(fix.key.code).lowers
    if after["syncs"] > before["syncs"] and _WORTH_A_SYNC.isdisjoint(names):
        names = ("syncs",)
    costs = [Cost(name, before[name], after[name]) for name in names]
    return next((cost for cost in costs if cost.gain), max(costs, key=lambda cost: cost.before > 0))


def _named(counts: Counts, trial: Trial, key: Key | None) -> Counter[str]:
    found = Counter({name: count for name, count in counts.to_json().items() if isinstance(count, int)})
    found.update({"syncs": counts.syncs, _GRAPHS: trial.visits[key].graphs if key in trial.visits else 0})
    return found


def _charged(trial: Trial, owned: dict[Row, list[Candidate]]) -> dict[Key | None, Counts]:
    """What no fix's lines did is under None."""
    found: dict[Key | None, Counts] = defaultdict(Counts)
    for frames, counts in trial.run.trace.sites:
        fixes = next(filter(None, (owned.get((frame.filename, frame.row)) for frame in frames)), [])
        keys: list[Key | None] = [fix.key for fix in fixes]
        for key in keys or [None]:
            found[key] += counts
    return found


def _is_edited(frame: ProjectFrame, source: Source, edits: Iterable[Stretch]) -> bool:
    """Whether an edit meets the instruction's expression or, on Python 3.10, its rows."""
    end = Point(frame.end_row, 1 << 31 if frame.end_column is None else frame.end_column)
    return any(map(source.stretch(Extent(Point(frame.row, frame.column or 0), end)).meets, edits))
