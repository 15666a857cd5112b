"""What each fix gained, from the counts of its own code in two runs."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from torchlint import rules
from torchlint.confirm.child.protocol import ProjectFrame
from torchlint.confirm.fixing import marking
from torchlint.confirm.fixing.moves import Source, Stretch
from torchlint.confirm.fixing.runs import Trial
from torchlint.confirm.fixing.versions import Candidate, Key, Variant, Version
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


class _Charges:
    """The counts of one run, by fix.

    Work goes to the innermost frame that is on some fix's lines, so no fix gets the gain of one that it calls. Among
    the fixes of one line, it goes to the innermost one around the instruction.
    """

    def __init__(self, trial: Trial, variant: Variant, is_fixed: bool) -> None:
        self.trial, self.owners = trial, owners(variant, is_fixed)
        self.own: dict[Key | None, Counts] = defaultdict(Counts)
        """What no fix's lines did is under None."""
        self.shared: dict[Key | None, Counts] = defaultdict(Counts)
        """What may as well be another fix's."""
        self.on_lines: dict[Key | None, Counts] = defaultdict(Counts)
        """All that its lines did, whichever fix that went to."""
        versions = {version.file.real_path: version for version in variant.versions}
        for frames, counts in trial.run.trace.sites:
            frame = next((each for each in frames if (each.filename, each.row) in self.owners), None)
            if frame is None:
                self.own[None] += counts
                continue
            fixes = self.owners[frame.filename, frame.row]
            closest = _closest(frame, fixes, versions[frame.filename], is_fixed)
            for fix in closest:
                (self.own if len(closest) == 1 else self.shared)[fix.key] += counts
            for fix in fixes:
                self.on_lines[fix.key] += counts

    def named(self, key: Key | None) -> Counter[str]:
        return _named(self.own[key], self.trial, key)


class Gains:
    def __init__(self, original: Trial, fixed: Trial) -> None:
        self._before = _Charges(original, fixed.variant, is_fixed=False)
        self._after = _Charges(fixed, fixed.variant, is_fixed=True)

    def of(self, fix: Candidate) -> Cost:
        """The count that decides, in its own code."""
        return _deciding(fix, self._before.named(fix.key), self._after.named(fix.key))

    def neighbours(self, fix: Candidate) -> set[Key]:
        """The other fixes on its lines."""
        rows = (*self._before.owners.values(), *self._after.owners.values())
        return {key for fixes in rows if fix.key in (keys := [each.key for each in fixes]) for key in keys} - {fix.key}

    def may_lie_elsewhere(self, fix: Candidate) -> bool:
        """Whether some of what changed outside its own code may be its doing, and matter."""
        cost, lowers = self.of(fix), rules.criterion(fix.key.code).lowers
        shared = _fall(self._before.shared[fix.key], self._after.shared[fix.key])
        if any(shared[name] for name in (*lowers, "syncs")):
            return True
        on_lines = _fall(self._before.on_lines[fix.key], self._after.on_lines[fix.key])
        if cost.gain <= 0 and self.neighbours(fix) and any(on_lines[name] > 0 for name in lowers):
            return True
        elsewhere = _fall(self._before.own[None], self._after.own[None])
        names = [cost.name] if cost.gain else lowers
        return any((cost.gain > 0) != (cost.gain + elsewhere[name] > 0) for name in names)

    def moves_random_stream(self, fix: Candidate) -> bool:
        """Whether it would draw other numbers on a GPU. The simulated device has only the CPU's generator."""
        before, after = self._before.on_lines[fix.key], self._after.on_lines[fix.key]
        if "softmaxes" in rules.criterion(fix.key.code).lowers:
            # A fused kernel draws its dropout in its own way.
            return before.draws > 0
        file = next(each.file for each in self._after.trial.variant.versions if each.file.path == fix.key.path)
        drew_on_host = any(
            frames[0].filename == file.real_path and _is_edited(frames[0], file.original.source, fix.edited)
            for frames, counts in self._before.trial.run.trace.sites
            if counts.host_draws and frames
        )
        return drew_on_host and after.draws * before.host_draws > before.draws * after.host_draws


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


def _numbers(counts: Counts) -> Counter[str]:
    found = Counter({name: count for name, count in counts.to_json().items() if isinstance(count, int)})
    found["syncs"] += counts.syncs
    return found


def _named(counts: Counts, trial: Trial, key: Key | None) -> Counter[str]:
    found = _numbers(counts)
    found[_GRAPHS] += trial.visits[key].graphs if key in trial.visits else 0
    return found


def _fall(before: Counts, after: Counts) -> Counter[str]:
    found = _numbers(before)
    found.subtract(_numbers(after))
    return found


def _closest(frame: ProjectFrame, fixes: Sequence[Candidate], version: Version, is_fixed: bool) -> Sequence[Candidate]:
    """Those with the shortest code that holds the instruction. All, if none does or the frame has no columns."""
    if len(fixes) == 1 or frame.column is None:
        return fixes
    at = _stretch(frame, version.source if is_fixed else version.file.original.source)

    def length(fix: Candidate) -> float:
        stretches = map(version.moves.stretch, fix.stretches) if is_fixed else fix.stretches
        return min((end - start for start, end in stretches if start <= at.start and at.end <= end), default=math.inf)

    least = min(map(length, fixes))
    return [fix for fix in fixes if length(fix) == least or (length(fix) < math.inf and _is_blurred(fix, fixes))]


def _is_blurred(fix: Candidate, neighbours: Iterable[Candidate]) -> bool:
    """Whether another fix rewrites where its code starts or ends, so that it is known only to lie in that rewrite."""
    edits = (edit for other in neighbours if other is not fix for edit in other.edited)
    return fix.key.is_uncovered or any(start < offset < end for start, end in edits for offset in fix.flagged)


def _is_edited(frame: ProjectFrame, source: Source, edits: Iterable[Stretch]) -> bool:
    return any(map(_stretch(frame, source).meets, edits))


def _stretch(frame: ProjectFrame, source: Source) -> Stretch:
    """The instruction's expression or, on Python 3.10, its rows."""
    end = Point(frame.end_row, 1 << 31 if frame.end_column is None else frame.end_column)
    return source.stretch(Extent(Point(frame.row, frame.column or 0), end))
