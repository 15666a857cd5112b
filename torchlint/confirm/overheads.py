"""What a step costs besides its syncs: loops of small ops, loading in the main process, and debug modes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from torchlint.confirm import weights
from torchlint.confirm.child.protocol import ProjectFrame, Trace
from torchlint.confirm.claims import Claim
from torchlint.confirm.expressions import ask_of
from torchlint.confirm.ledger import Ledger
from torchlint.confirm.step_costs import CodeLine, StepCosts
from torchlint.evidence.counts import Counts, Probe
from torchlint.findings import Finding
from torchlint.knowledge.advice import ANOMALY_OFF, MOVE_FOR_WORKERS, SET_WORKERS
from torchlint.plan import advice
from torchlint.plan.loops import MANY_OPS, loop_of_ops
from torchlint.plan.model import ChangeKind
from torchlint.rules.debug_mode import BLOCKS_LAUNCHES, CHECKS_ANOMALIES

PROBES = (Probe.LOADERS, Probe.DEBUG_MODES)
Placer = Callable[[ProjectFrame | None], CodeLine]


class Overhead(NamedTuple):
    kind: ChangeKind
    advice: str
    place: CodeLine | None
    amount: float
    """In a step, or in the whole run if no step was measured."""
    noun: str
    weight: float
    finding: Finding | None = None


def overheads(
    trace: Trace, ledger: Ledger, step_costs: StepCosts, confirmed: Mapping[Finding, Claim], place: Placer
) -> list[Overhead]:
    return [
        *_loops(trace, ledger, step_costs, confirmed, place),
        *_loaders(ledger, step_costs, confirmed, place),
        *_modes(ledger.total, step_costs, confirmed),
    ]


def _loops(
    trace: Trace, ledger: Ledger, step_costs: StepCosts, confirmed: Mapping[Finding, Claim], place: Placer
) -> Iterator[Overhead]:
    """The ops under a flagged loop, with those of the functions that it calls, and those of other loops of ops."""
    flagged: dict[tuple[str, int], Finding] = {}
    loops = (each for each in confirmed if confirmed[each].criterion.spans_loop)
    # The outermost loop is written last.
    for finding in sorted(loops, key=lambda each: confirmed[each].span.start, reverse=True):
        start, end = confirmed[finding].span
        flagged |= {(confirmed[finding].watch.filename, row): finding for row in range(start.row, end.row + 1)}
    ops: dict[tuple[CodeLine, Finding | None], float] = defaultdict(float)
    for frames, counts in trace.sites:
        if not frames or not counts.ops:
            continue
        at, amount = frames[0], float(counts.ops)
        if step_costs.is_measured:
            # Steps are counted by line. Each path to the line is given its share of that.
            work = step_costs.work.get(place(at))
            amount *= work.ops / ledger.lines[at.filename, at.row].ops if work else 0
        found = next(filter(None, (flagged.get((frame.filename, frame.row)) for frame in reversed(frames))), None)
        if found is not None:
            ops[CodeLine(found.filename, found.location.row), found] += amount
        elif amount >= MANY_OPS and (row := ask_of(at.filename, partial(loop_of_ops, row=at.row))):
            ops[place(at._replace(row=row)), None] += amount
    for (line, found), amount in ops.items():
        if amount >= 1:
            sentence = found.advice if found else advice.BATCH_LOOP
            yield Overhead(ChangeKind.LAUNCH, sentence, line, amount, "op", amount * weights.OP, found)


def _loaders(
    ledger: Ledger, step_costs: StepCosts, confirmed: Mapping[Finding, Claim], place: Placer
) -> Iterator[Overhead]:
    steps = step_costs.steps * max(step_costs.processes, 1) if step_costs.is_measured else 1
    flagged = {each: claim for each, claim in confirmed.items() if Probe.LOADERS in claim.criterion.probes}
    for (filename, row), counts in ledger.lines.items() if ledger.total.uploads else ():
        if not counts.batches:
            continue
        line = place(ProjectFrame(filename, row, row, None, None))
        finding = next((each for each, claim in flagged.items() if _is_on(claim, filename, row)), None)
        if counts.inline_samples:
            finding = finding if finding and finding.advice.startswith((SET_WORKERS, MOVE_FOR_WORKERS)) else None
            # The first batch of a run may read files only because it imports.
            decodes = finding is not None or 2 * counts.samples_from_files > counts.inline_samples
            sentence = advice.ADD_WORKERS if decodes else advice.BATCH_OR_WORKERS
            amount, noun = counts.inline_samples / steps, "sample"
            weight = amount * (weights.SAMPLE_FROM_FILE if decodes else weights.OP)
        elif counts.unpinned_batches and not counts.inline_batches:
            sentence, amount, noun = advice.PIN_MEMORY, counts.unpinned_batches / steps, "unpinned batch"
            weight = amount * weights.SYNC
        else:
            continue
        yield Overhead(ChangeKind.LOADER, finding.advice if finding else sentence, line, amount, noun, weight, finding)


def _is_on(claim: Claim, filename: str, row: int) -> bool:
    return claim.watch.filename == filename and claim.watch.first_row <= row <= claim.watch.last_row


def _modes(total: Counts, step_costs: StepCosts, confirmed: Mapping[Finding, Claim]) -> Iterator[Overhead]:
    ops = step_costs.means["ops"] if step_costs.means else total.ops
    findings = [each for each, claim in confirmed.items() if Probe.DEBUG_MODES in claim.criterion.probes]
    modes = (
        (advice.BLOCKING_OFF, total.blocked_ops, BLOCKS_LAUNCHES),
        (ANOMALY_OFF, total.checked_ops, CHECKS_ANOMALIES),
    )
    for sentence, count, summary in modes:
        if count:
            finding = next((each for each in findings if each.summary == summary), None)
            line = CodeLine(finding.filename, finding.location.row) if finding else None
            amount = ops * count / total.ops
            yield Overhead(ChangeKind.MODE, sentence, line, amount, "slowed op", amount * weights.BLOCKED_OP, finding)
