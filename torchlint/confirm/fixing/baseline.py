"""What the program does as it is: which lines run and cost, and which of its values it repeats."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from torchlint.confirm.child.trial.exchange import Result
from torchlint.confirm.claims import claim_for
from torchlint.confirm.fixing import marking
from torchlint.confirm.fixing.agreement import RESULTS, Reference, is_void
from torchlint.confirm.fixing.describing import describe
from torchlint.confirm.fixing.outcome import Judgement, Status
from torchlint.confirm.fixing.runs import PRINTED, Program, Trial, Values
from torchlint.confirm.fixing.versions import Candidate, File, Variant
from torchlint.confirm.verdicts import judge, saw_device
from torchlint.evidence.criteria import Verdict
from torchlint.output.terminal import View


class ProgramFailed(Exception):
    def __init__(self, why: str, errors: str = "") -> None:
        super().__init__(why)
        self.errors = errors


class Baseline:
    def __init__(self, files: Sequence[File], fixes: Sequence[Candidate], program: Program, view: View) -> None:
        """Runs the program once. `fixes` are all that may be tried. Raises `ProgramFailed`."""
        self._program, self._view = program, view
        self._variant = Variant(tuple(file.original for file in files))
        own: dict[Path, list[Candidate]] = {file.path: [] for file in files}
        for fix in fixes:
            own[fix.key.path].append(fix)
        self._marks = [marking.of_original(file.original, own[file.path]) for file in files]
        self._claims = {
            each.key: claim_for(each.finding, file.real_path, file.original.source.syntax)
            for file in files
            for fix in own[file.path]
            for each in (fix, *fix.twins)
        }
        self._as_found = {each.finding for file in files for fix in file.offered for each in (fix, *fix.twins)}
        self.trial = self._run("the program as it is")
        self.reference = Reference(self.trial.values, self._shaken)
        self.unsteady: set[str] = set()
        """The streams that the program does not repeat, such as those of a clock."""
        self.doubt = ""
        """Why no unsafe fix can be borne out."""
        if not self.trial.run.trace.device:
            raise ProgramFailed("No Python process that imports torch was traced. `torchlint confirm` says more.")

    def check_repeats(self) -> None:
        """A first run may differ from the rest, as when it fills a cache. So the program gets a third."""
        for purpose in ("again, to see whether it repeats itself", "again, since the first two runs differ"):
            earlier, self.trial = self.reference, self._run(purpose)
            self.reference = Reference(self.trial.values, self._shaken)
            differences, _ = earlier.differences(self.trial.values, earlier.streams | self.reference.streams)
            self.unsteady = {each.stream for each in differences}
            if not self.unsteady & RESULTS:
                break
        if first := next((each for each in differences if each.stream in RESULTS), None):
            self.doubt = (
                f"The program does not repeat itself, so no unsafe fix can be checked. A second run changed "
                f"{describe(first, self.trial.observed, self._view)}. Look for a seed from the clock or the system, "
                "for threads, or for a checkpoint that one run writes and the next resumes from."
            )
        elif any(is_void(last) for stream in (Result.LOSS, Result.OUTPUT) for last in self.reference.last(stream)):
            self.doubt = (
                "The program ends with a loss or an output that is NaN or infinite, so no unsafe fix can be checked: "
                "any two such runs agree."
            )

    def streams(self, trial: Trial) -> set[str]:
        """Those by which a run with fixes is compared."""
        printed = {record.stream for record in self.trial.values[PRINTED]}
        marked = trial.observed.keys() & self.trial.observed.keys()
        return set() if self.doubt else (printed | marked | RESULTS) - self.unsteady

    def idle(self, fix: Candidate) -> Judgement | None:
        """Why the first run alone rules a fix out."""
        found = [self._idle(each) for each in (fix, *fix.twins)]
        return found[0] if all(found) else None

    def _idle(self, fix: Candidate) -> Judgement | None:
        if (claim := self._claims.get(fix.key)) is None:
            return None
        evidence = self.trial.ledger.evidence(claim, self.trial.visits[fix.key])
        found = judge(claim, evidence, self.trial.run.trace.device)
        if not evidence.visits.hits and not evidence.touched_tensors:
            reason = "Python did not run it, though TorchScript may have." if claim.scripted else "It did not run."
            return Judgement(Status.NOT_REACHED, reason)
        # The criterion is made for the code that was flagged, and not for what stood there some passes before.
        if found.verdict is Verdict.REFUTED and fix.finding in self._as_found:
            return Judgement(Status.NO_GAIN, f"There was nothing to gain. {found.reason}")
        return None

    def uncheckable(self, fix: Candidate) -> Judgement | None:
        """Why no run could show that an unsafe fix keeps the results."""
        if fix.is_safe:
            return None
        if self.doubt:
            return Judgement(Status.NOT_COMPARED, "It is unsafe, and the runs could not be compared.")
        for stream, observed in self.trial.observed.items():
            if fix.key in observed.flagged and stream in self.unsteady:
                reason = f"The program does not repeat itself here: {observed.what} differs from run to run."
                return Judgement(Status.NOT_COMPARED, reason)
            if fix.key in observed.flagged and any(map(is_void, self.reference.last(stream))):
                return Judgement(Status.NOT_COMPARED, f"With no fix, {observed.what} is NaN or infinite already.")
        return None

    @property
    def used_device(self) -> bool:
        return saw_device(self.trial.ledger.total)

    def _shaken(self, noise: float) -> Values:
        purpose = "the program as it is, with its parameters off by rounding, to see how far that grows"
        return self._program.run(purpose, self._variant, self._marks, self._claims, noise).values

    def _run(self, purpose: str) -> Trial:
        trial = self._program.run(purpose, self._variant, self._marks, self._claims)
        if trial.fault:
            again = " It had ended well before: one run may leave files that stop the next." * (self._program.runs > 1)
            raise ProgramFailed(f"With no fix, the program {trial.fault}.{again}", trial.errors)
        return trial
