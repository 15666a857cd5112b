"""From evidence to a verdict. A cost that was seen stands; an absent one counts only if it could have been seen."""

from __future__ import annotations

from collections.abc import Iterable

from torchlint.confirm.claims import Claim
from torchlint.confirm.results import Confirmation
from torchlint.evidence.counts import Counts, Probe
from torchlint.evidence.criteria import Evidence, Verdict
from torchlint.knowledge.ops import Cause
from torchlint.wording import plural

NOT_A_COST = Confirmation(Verdict.INCONCLUSIVE, "This rule claims no cost that a run could show.")


def probes_for(claims: Iterable[Claim]) -> tuple[Probe, ...]:
    return tuple(sorted({probe for claim in claims for probe in claim.criterion.probes}))


def judge(claim: Claim, evidence: Evidence, device: str, doubt: str = "", unfit: str = "") -> Confirmation:
    """`doubt` is a clause that says why the run may have missed something, and `unfit` why it can refute nothing."""
    hits = evidence.visits.hits
    if claim.scripted and not evidence.touched_tensors:
        doubt = doubt or "TorchScript runs this function, and has no lines to trace"
    if not hits and not evidence.touched_tensors:
        if doubt:
            return Confirmation(Verdict.INCONCLUSIVE, f"It was not seen to run, but {doubt}.")
        return Confirmation(Verdict.NOT_REACHED, "It never ran.")

    verdict, reason, counts = claim.criterion.rule(evidence)
    if verdict is Verdict.REFUTED:
        doubt = doubt or unfit or _doubt_of_absence(claim, evidence, counts, device)
    elif verdict is Verdict.CONFIRMED:
        unreported = device == "cuda" and expected_of_cuda(counts) and not counts.cuda_syncs
        doubt = "CUDA itself reported no sync here" if unreported else ""
    sentence = f"In {plural(hits, 'run')}, {reason}" if hits else f"When it ran, {reason}"
    if doubt:
        return Confirmation(Verdict.INCONCLUSIVE, f"{sentence}, but {doubt}.", hits, counts)
    return Confirmation(verdict, f"{sentence}.", hits, counts)


def expected_of_cuda(counts: Counts) -> int:
    """The syncs that `set_sync_debug_mode` should report. It misses explicit ones, and waits inside a library."""
    return sum(counts.causes[cause.value] for cause in (Cause.READ, Cause.DOWNLOAD, Cause.UPLOAD))


def _doubt_of_absence(claim: Claim, evidence: Evidence, counts: Counts, device: str) -> str:
    if device == "cuda" and counts.cuda_syncs and not counts.syncs:
        return f"CUDA itself reported {plural(counts.cuda_syncs, 'sync')} here"
    if evidence.inclusive.strays or evidence.around.strays:
        return "the simulation may have lost track of one, which came from TorchScript or other compiled code"
    if evidence.inclusive != Counts() or evidence.around.host_reads:
        return ""
    if claim.optional:
        return "its statement can run without this part"
    if not saw_device(evidence.everywhere):
        return "the tracer saw no GPU op at all"
    return ""


def saw_device(counts: Counts) -> bool:
    return bool(counts.ops or counts.bytes or counts.syncs)
