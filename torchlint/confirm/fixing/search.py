"""Finds the fixes that keep a program's results and lower its costs, in few runs.

Whatever is left out on the way, the text that comes out at the end has been run as a whole.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from torchlint.confirm.claims import claim_for
from torchlint.confirm.fixing import gains, marking
from torchlint.confirm.fixing.agreement import RESULTS
from torchlint.confirm.fixing.baseline import Baseline
from torchlint.confirm.fixing.describing import change, describe, named
from torchlint.confirm.fixing.gains import Gains
from torchlint.confirm.fixing.outcome import Judgement, Status
from torchlint.confirm.fixing.runs import PRINTED, Program, Trial
from torchlint.confirm.fixing.versions import Candidate, File, Key, Variant
from torchlint.output.terminal import View
from torchlint.wording import plural

_MOVES_STREAM = "On a GPU it draws other random numbers from the same seed."
_HAZARDS = {
    "races": (Status.RACES, "With it, code uses the memory of a non-blocking copy that may still be running."),
    "mixed": (Status.FAILS, "With it, CUDA would reject a tensor that is on the wrong device."),
}


class _Harm(NamedTuple):
    judgement: Judgement
    suspects: Collection[Key] = ()
    """The fixes at the place where it showed."""


class Search:
    def __init__(
        self, files: Sequence[File], program: Program, baseline: Baseline, allows_new_stream: bool, view: View
    ) -> None:
        self._files, self._program, self._baseline, self._view = files, program, baseline, view
        self._allows_new_stream = allows_new_stream
        self._trials: dict[frozenset[Key], Trial] = {}
        self._harmless: set[frozenset[Key]] = set()
        self.judged: dict[Key, tuple[Candidate, Judgement]] = {}

    def run(self) -> Trial | None:
        """The run of the fixes that are kept, if any is."""
        if not self._screened(unsafe_too=False).fixes:
            return None
        self._baseline.check_repeats()
        self._trials[self._baseline.trial.variant.keys] = self._baseline.trial
        while (variant := self._screened(unsafe_too=True)).fixes:
            trial = self._try(variant, "with")
            verdicts = self._verdicts(trial)
            rejected = {fix: each for fix, each in verdicts.items() if each.status is not Status.KEPT}
            self.judged |= {fix.key: (fix, each) for fix, each in (rejected or verdicts).items()}
            if not rejected:
                return trial
        return None

    def _screened(self, unsafe_too: bool) -> Variant:
        """All fixes that nothing has ruled out. Leaving one out may bring another to light."""
        baseline = self._baseline
        fixes = [fix for file in self._files for fix in file.offered]
        while True:
            count = len(self.judged)
            for fix in fixes:
                judgement = baseline.idle(fix) or (baseline.uncheckable(fix) if unsafe_too else None)
                if judgement:
                    self.judged.setdefault(fix.key, (fix, judgement))
            variant = Variant.of(self._files, lambda key: key not in self.judged)
            if len(self.judged) == count and fixes == variant.fixes:
                return variant
            fixes = variant.fixes

    def _verdicts(self, trial: Trial) -> dict[Candidate, Judgement]:
        """For all of its fixes, or else for some that cannot be kept."""
        fixes, gained = trial.variant.fixes, Gains(self._baseline.trial, trial)
        movers = list(filter(gained.moves_random_stream, fixes))
        if movers and trial.run.trace.device == "cuda":
            reason = f"{_MOVES_STREAM} Only --device simulated can compare its results."
            return dict.fromkeys(movers, Judgement(Status.MOVES_RANDOM_STREAM, reason))
        if harm := self._harm(trial):
            return dict([self._culprit(trial, harm)])
        verdicts: dict[Candidate, Judgement] = {}
        rejected: set[Key] = set()
        for fix in dict.fromkeys([*movers, *reversed(fixes)]):
            # Of two fixes that remove the same cost, neither gains until the other is gone.
            if rejected.isdisjoint(gained.neighbours(fix)):
                verdicts[fix] = self._verdict(fix, trial, gained, fix in movers)
                if verdicts[fix].status is not Status.KEPT:
                    rejected.add(fix.key)
        return {fix: verdicts[fix] for fix in fixes if fix in verdicts}

    def _verdict(self, fix: Candidate, trial: Trial, gained: Gains, moves_stream: bool) -> Judgement:
        cost = gained.of(fix)
        if gained.may_lie_elsewhere(fix):
            without = self._try(self._without(fix, trial.variant), f"to count without {self._name(fix)}, with")
            cost = cost if without.fault else gains.in_whole(fix, without, trial)
        if cost.gain <= 0:
            return Judgement(Status.NO_GAIN, f"Its cost did not fall. In the run, {change(cost)}.", cost)
        if not fix.is_safe and not self._is_compared(fix, trial):
            return Judgement(Status.NOT_COMPARED, "It is unsafe, and the run left no value to compare.", cost)
        if moves_stream and not self._allows_new_stream:
            reason = f"{_MOVES_STREAM} All else agrees, so --new-random-stream writes it."
            return Judgement(Status.MOVES_RANDOM_STREAM, reason, cost)
        remarks = (_MOVES_STREAM * moves_stream, self._unreached(fix, trial))
        return Judgement(Status.KEPT, " ".join(filter(None, remarks)), cost)

    def _unreached(self, fix: Candidate, trial: Trial) -> str:
        """A sentence on what the fix changes, besides its own line, that the run did not get to."""
        seen = {record.stream for records in trial.values.values() for record in records}
        missed = {each.row: each for name, each in trial.observed.items() if fix.key in each.fixes and name not in seen}
        if not missed:
            return ""
        more = f", or {plural(len(missed) - 1, 'other place')} that it changes" * (len(missed) > 1)
        return f"The run did not get to {named(missed[min(missed)], self._view)}{more}."

    def _is_compared(self, fix: Candidate, trial: Trial) -> bool:
        own = {stream for stream, observed in trial.observed.items() if fix.key in observed.fixes}
        printed = {record.stream for record in trial.values[PRINTED] if "#" in record.stream}
        return bool((own | RESULTS | printed) & self._baseline.streams(trial) & self._baseline.reference.streams)

    def _harm(self, trial: Trial) -> _Harm | None:
        if harm := self._find_harm(trial):
            self._program.spoilt.add(trial.number)
        else:
            self._harmless.add(trial.variant.keys)
        return harm

    def _find_harm(self, trial: Trial) -> _Harm | None:
        owners, original = gains.owners(trial.variant, is_fixed=True), self._baseline.trial

        def at(rows: Sequence[tuple[str, int]]) -> list[Key]:
            return [fix.key for fix in next(filter(None, map(owners.get, rows)), [])]

        if trial.fault:
            said = f": {trial.exception.rstrip('.')}" if trial.exception else ""
            return _Harm(Judgement(Status.FAILS, f"With it, the program {trial.fault}{said}."), at(trial.traceback))
        for count, (status, reason) in _HAZARDS.items():
            if getattr(trial.ledger.total, count) > getattr(original.ledger.total, count):
                rows = [row for row, counts in trial.ledger.lines.items() if getattr(counts, count)]
                return _Harm(Judgement(status, reason), at(rows))
        differences, _ = self._baseline.reference.differences(trial.values, self._baseline.streams(trial))
        if differences:
            first = differences[0]
            reason = f"It changed {describe(first, trial.observed, self._view)}."
            reason += " Rounding alone moves this program as far, so try fewer --steps." * first.is_chaotic
            observed = trial.observed.get(first.stream)
            return _Harm(Judgement(Status.DIFFERS, reason), observed.fixes if observed else ())
        return None

    def _culprit(self, trial: Trial, harm: _Harm) -> tuple[Candidate, Judgement]:
        """The fix at the place where the harm showed, if it does harm alone. Otherwise it bisects."""
        fixes = trial.variant.fixes
        suspects = [fix for fix in fixes if fix.key in harm.suspects]
        if len(suspects) == 1 and (own := self._harm_alone(suspects[0])):
            return suspects[0], own.judgement
        keys = [fix.key for fix in fixes]
        good = max(count for count in range(len(keys)) if not count or frozenset(keys[:count]) in self._harmless)
        bad = len(keys)
        while bad - good > 1:
            middle = (good + bad) // 2
            if found := self._harm(self._try(self._only(set(keys[:middle])), "to find the fix that does harm, with")):
                bad, harm = middle, found
            else:
                good = middle
        return fixes[bad - 1], harm.judgement

    def _harm_alone(self, fix: Candidate) -> _Harm | None:
        """None also for a fix that needs another before it."""
        alone = self._only({fix.key})
        return self._harm(self._try(alone, f"to check {self._name(fix)} alone, with")) if alone.fixes else None

    def _only(self, keys: Collection[Key]) -> Variant:
        return Variant.of(self._files, keys.__contains__)

    def _without(self, fix: Candidate, variant: Variant) -> Variant:
        """The other fixes. One that lies in text which this fix rewrites has another key without it."""
        keys = variant.keys - {fix.key}
        uncovered = [each for each in variant.fixes if each.key.is_uncovered and each.key in keys]

        def is_wanted(key: Key) -> bool:
            alike = (each.flagged for each in uncovered if (each.key.path, each.key.code) == (key.path, key.code))
            is_new = key != fix.key and key not in self.judged
            return key in keys or (is_new and any(start <= key.offset < end for start, end in alike))

        return Variant.of(self._files, is_wanted)

    def _try(self, variant: Variant, purpose: str) -> Trial:
        if variant.keys not in self._trials:
            marks = [marking.of_version(version) for version in variant.versions]
            claims = {
                fix.key: claim_for(version.finding(fix), version.file.real_path, version.source.syntax)
                for version in variant.versions
                for fix in version.fixes
            }
            purpose = f"{purpose} {plural(len(variant.fixes), 'fix')}"
            self._trials[variant.keys] = self._program.run(purpose, variant, marks, claims)
        return self._trials[variant.keys]

    def _name(self, fix: Candidate) -> str:
        return f"{self._view.name(fix.key.path)}:{fix.finding.location.row}"
