"""For each rule, the cost that a run must show. Every criterion is given code that ran, and every one can fail."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from torchlint.confirm.evidence import Evidence
from torchlint.confirm.results import Verdict
from torchlint.confirm.wording import size
from torchlint.output.terminal import plural
from torchlint.runtime.protocol import Cause, Counts, Probe

CONFIRMED, REFUTED, INCONCLUSIVE = Verdict.CONFIRMED, Verdict.REFUTED, Verdict.INCONCLUSIVE
_ON_HOST = "its tensors were on the host"


class Ruling(NamedTuple):
    verdict: Verdict
    reason: str
    """A clause that can follow "In 20 runs,"."""
    counts: Counts


class Criterion(NamedTuple):
    rule: Callable[[Evidence], Ruling]
    probes: tuple[Probe, ...] = ()
    needs: str = ""
    """What only the whole program can show, if a snippet cannot decide."""


def _absent(counts: Counts, otherwise: str) -> Ruling:
    on_host = (counts.host_ops or counts.host_reads) and not (counts.ops or counts.syncs or counts.bytes)
    return Ruling(REFUTED, _ON_HOST if on_host else otherwise, counts)


def _syncs_from(*causes: Cause) -> Callable[[Evidence], Ruling]:
    def waits(counts: Counts) -> int:
        return sum(counts.causes[cause.value] for cause in causes)

    def rule(evidence: Evidence) -> Ruling:
        counts = evidence.near(waits)
        if waits(counts):
            return Ruling(CONFIRMED, f"the host waited for the device {plural(waits(counts), 'time')}", counts)
        return _absent(counts, "it did not wait for the device")

    return rule


def _explicit_sync(evidence: Evidence) -> Ruling:
    counts = evidence.inclusive
    if calls := counts.causes[Cause.EXPLICIT.value] + counts.cleanups:
        return Ruling(CONFIRMED, f"it synchronized or freed memory {plural(calls, 'time')}", counts)
    return Ruling(REFUTED, "it neither synchronized nor freed memory", counts)


def _element_loop(evidence: Evidence) -> Ruling:
    counts, visits = evidence.inclusive, evidence.visits
    if not (counts.ops or counts.syncs):
        return _absent(counts, "it did no device work") if visits.laps else Ruling(INCONCLUSIVE, "it was empty", counts)
    if visits.laps <= visits.hits:
        return Ruling(INCONCLUSIVE, "it went round no more than once a run", counts)
    if counts.ops + counts.syncs <= visits.hits:
        return Ruling(REFUTED, "its device work did not grow with its iterations", counts)
    work = f"{plural(counts.ops, 'op')} and {plural(counts.syncs, 'sync')}"
    return Ruling(CONFIRMED, f"{plural(visits.laps, 'iteration')} cost {work}", counts)


def _builtin_reduce(evidence: Evidence) -> Ruling:
    counts = evidence.near(lambda counts: counts.ops + counts.syncs)
    if counts.ops + counts.syncs:
        work = f"{plural(counts.ops, 'op')} and {plural(counts.syncs, 'sync')}"
        if counts.ops + counts.syncs <= evidence.visits.hits:
            return Ruling(INCONCLUSIVE, "it visited no more than one element a run", counts)
        return Ruling(CONFIRMED, f"going through the elements cost {work}", counts)
    return _absent(counts, "it did no device work")


def _cat_in_loop(evidence: Evidence) -> Ruling:
    counts = evidence.near(lambda counts: counts.regrown)
    if counts.regrown:
        return Ruling(CONFIRMED, f"it copied {size(counts.regrown_bytes)} that it had already joined", counts)
    return _needs_repeats(evidence, Ruling(REFUTED, "it never joined its own earlier result", counts))


def _tensor_from_sequence(evidence: Evidence) -> Ruling:
    counts = evidence.near(lambda counts: counts.elements)
    if counts.elements:
        return Ruling(CONFIRMED, f"it took {plural(counts.elements, 'element')} one by one from Python", counts)
    return Ruling(REFUTED, "it was given no Python sequence", counts)


def _upload(evidence: Evidence) -> Ruling:
    counts = evidence.near(lambda counts: counts.uploads)
    if counts.uploads:
        return Ruling(CONFIRMED, f"it made {plural(counts.uploads, 'upload')}", counts)
    return _absent(counts, "it uploaded nothing")


def _repeated_transfer(evidence: Evidence) -> Ruling:
    counts = evidence.near(lambda counts: counts.uploads)
    if counts.repeated_uploads:
        return Ruling(CONFIRMED, f"it uploaded unchanged data again {plural(counts.repeated_uploads, 'time')}", counts)
    if counts.uploads:
        return _needs_repeats(evidence, Ruling(REFUTED, "each upload was of new data", counts))
    return _absent(counts, "the tensor was already on the device")


def _slow_loader(evidence: Evidence) -> Ruling:
    counts = evidence.inclusive + evidence.around
    batches = f"of {counts.batches:,} batches were"
    faults = {
        f"{counts.inline_batches:,} {batches} loaded in the main process": counts.inline_batches,
        f"{counts.unpinned_batches:,} {batches} not pinned": counts.unpinned_batches,
        f"the workers were restarted {plural(counts.worker_restarts, 'time')}": counts.worker_restarts,
        f"{plural(counts.blocking_pinned_uploads, 'upload')} of pinned memory blocked": counts.blocking_pinned_uploads,
    }
    if (counts.batches or counts.uploads) and not evidence.everywhere.uploads:
        return Ruling(REFUTED, "nothing was uploaded to the device", counts)
    if any(faults.values()):
        return Ruling(CONFIRMED, " and ".join(fault for fault, count in faults.items() if count), counts)
    if counts.batches:
        return Ruling(REFUTED, "its batches came pinned, from workers that were started once", counts)
    if counts.uploads or counts.noop_casts or counts.host_reads:
        return Ruling(REFUTED, "no upload of pinned memory blocked", counts)
    return Ruling(INCONCLUSIVE, "no batch was drawn from it", counts)


def _unused_indices(evidence: Evidence) -> Ruling:
    counts = evidence.near(lambda counts: counts.pairs)
    if not counts.pairs:
        return _absent(counts, "it computed no pair of values and indices")
    half, read = min(("indices", counts.indices_read), ("values", counts.values_read), key=lambda each: each[1])
    if read:
        return Ruling(REFUTED, "the program read both the values and the indices", counts)
    return Ruling(CONFIRMED, f"{plural(counts.pairs, 'reduction')} computed {half} that the program never read", counts)


def _redundant_cast(evidence: Evidence) -> Ruling:
    counts = evidence.near(lambda counts: counts.casts + counts.noop_casts)
    wasted = {
        "repeated an earlier one of the same unchanged value": counts.repeated_casts,
        "copied what the cast before had just copied": counts.chained_casts,
        "fed an op that takes `dtype=`": counts.fusable_casts,
        "changed nothing, at the cost of a call but no copy": counts.noop_casts,
    }
    for what, count in wasted.items():
        if count:
            return Ruling(CONFIRMED, f"{plural(count, 'cast')} {what}", counts)
    if counts.casts:
        return _needs_repeats(evidence, Ruling(REFUTED, "each cast was of a new value, and changed its dtype", counts))
    return _absent(counts, "it cast nothing")


def _full_sort(evidence: Evidence) -> Ruling:
    counts = evidence.near(lambda counts: counts.sorts)
    if cut := counts.sorts - counts.sorts_read_whole:
        return Ruling(CONFIRMED, f"only a part was read of {plural(cut, 'sorted tensor')}", counts)
    return _absent(counts, "all that it sorted was read" if counts.sorts else "it sorted nothing")


def _retained_graph(evidence: Evidence) -> Ruling:
    counts, visits = evidence.inclusive, evidence.visits
    if not visits.graphs:
        return Ruling(REFUTED, "it kept no autograd graph", counts)
    if visits.late_backwards:
        return Ruling(REFUTED, "a later backward pass used what it kept", counts)
    return _needs_repeats(evidence, Ruling(CONFIRMED, "it kept autograd graphs that no later backward used", counts))


def _missing_no_grad(evidence: Evidence) -> Ruling:
    counts, visits = evidence.inclusive, evidence.visits
    if not visits.graphs:
        return Ruling(REFUTED, "autograd recorded nothing", counts)
    if visits.backwards:
        return Ruling(REFUTED, "a backward pass used its graph", counts)
    return Ruling(CONFIRMED, f"autograd recorded {plural(visits.graphs, 'call')} that no backward pass used", counts)


def _debug_mode(evidence: Evidence) -> Ruling:
    if ops := evidence.everywhere.debug_ops:
        return Ruling(CONFIRMED, f"it left {plural(ops, 'op')} to run in a debug mode", evidence.inclusive)
    return Ruling(REFUTED, "no op ran in a debug mode", evidence.inclusive)


def _unsynchronized_timer(evidence: Evidence) -> Ruling:
    early, readings = evidence.clocks.early_clock_reads, evidence.clocks.clock_reads
    if early:
        return Ruling(CONFIRMED, f"{early:,} of {readings:,} clock readings had device work queued", evidence.inclusive)
    if readings:
        return Ruling(REFUTED, "the device was idle at every clock reading", evidence.inclusive)
    return Ruling(INCONCLUSIVE, "it read no clock of the `time` module, and no other is traced", evidence.inclusive)


def _host_only_profile(evidence: Evidence) -> Ruling:
    if ops := evidence.everywhere.unprofiled_ops:
        return Ruling(CONFIRMED, f"the profiler was blind to {plural(ops, 'device op')}", evidence.inclusive)
    return Ruling(REFUTED, "no device op ran under a host-only profiler", evidence.inclusive)


def _needs_repeats(evidence: Evidence, ruling: Ruling) -> Ruling:
    if evidence.visits.hits > 1:
        return ruling
    return Ruling(INCONCLUSIVE, "it could not show a cost that comes from running again", ruling.counts)


CRITERIA = {
    "TL101": Criterion(_syncs_from(Cause.READ, Cause.DOWNLOAD)),
    "TL102": Criterion(_syncs_from(Cause.DOWNLOAD)),
    "TL103": Criterion(_syncs_from(Cause.READ, Cause.DOWNLOAD)),
    "TL104": Criterion(_syncs_from(Cause.SHAPE)),
    "TL105": Criterion(_explicit_sync, (Probe.COLLECTIONS,)),
    "TL106": Criterion(_syncs_from(*Cause)),
    "TL201": Criterion(_element_loop),
    "TL202": Criterion(_builtin_reduce),
    "TL203": Criterion(_cat_in_loop),
    "TL301": Criterion(_tensor_from_sequence),
    "TL302": Criterion(_upload),
    "TL303": Criterion(_upload),
    "TL304": Criterion(_repeated_transfer),
    "TL305": Criterion(_slow_loader, (Probe.LOADERS,), needs="how the loader is used"),
    "TL401": Criterion(_unused_indices),
    "TL402": Criterion(_redundant_cast),
    "TL403": Criterion(_full_sort),
    "TL501": Criterion(_retained_graph, (Probe.GRAPHS,)),
    "TL502": Criterion(_missing_no_grad, (Probe.GRAPHS,), needs="whether the callers leave autograd on"),
    "TL503": Criterion(_debug_mode, (Probe.DEBUG_MODES,), needs="what runs in the debug mode"),
    "TL601": Criterion(_unsynchronized_timer, (Probe.CLOCKS,), needs="what is queued when the clock is read"),
    "TL602": Criterion(_host_only_profile, (Probe.PROFILER,), needs="what runs under the profiler"),
}
