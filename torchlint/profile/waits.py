"""Finds the CUDA and HIP calls in which the CPU waited for the GPU, and why it did."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from operator import attrgetter

from torchlint.profile.events import Event, EventKind, GpuWork, Trace

_SYNC = re.compile(r"(cuda|hip|cu)(Stream|Device|Event|Ctx|Thread)Synchronize")
_UP, _DOWN = re.compile("HtoD|HostToDevice"), re.compile("DtoH|DeviceToHost")
_DOWNLOADING = frozenset({"cpu", "tolist", "numpy"})
_PROFILER = re.compile(r"torch[/\\](autograd[/\\])?profiler[/\\.]")
READ_OP = "aten::_local_scalar_dense"


class WaitCause(str, Enum):
    READ = "read"
    """Of a number. An op that has to learn its result's shape, or an error code, makes one too."""
    UPLOAD = "upload"
    DOWNLOAD = "download"
    EXPLICIT = "explicit"
    IN_OP = "inside an op"
    """As when cuDNN times its algorithms."""
    PAGEABLE = "pageable download"
    """No sync call follows it, but CUDA can copy in the background only into pinned memory."""
    FREE = "free"


@dataclass(frozen=True, slots=True)
class Wait:
    call: Event
    start: float
    end: float
    cause: WaitCause
    copy: GpuWork | None = None
    lands_download: bool = False
    """Whether a non-blocking download was in flight, whose target may be read after this wait."""
    holds_up: bool = True
    """False in a thread that launches no kernel."""

    @property
    def length(self) -> float:
        return self.end - self.start

    @property
    def stood(self) -> float:
        """How much sooner the CPU would have gone on without it. Its own copy has to be made anyway."""
        own = self.copy.end - self.copy.start if self.copy else 0
        return max(self.length - own, 0) if self.holds_up else 0


def find_waits(trace: Trace) -> list[Wait]:
    """In order of time."""
    work = {each.correlation: each for each in trace.work if each.correlation is not None}
    threads = [[event for event in thread if _is_api_call(event)] for thread in trace.threads]
    waits = sorted((wait for calls in threads for wait in _of_thread(calls, work)), key=attrgetter("start"))
    last_launch = max((call.start for calls in threads for call in calls if call.detail in work), default=0)
    return [wait for wait in waits if not _is_profilers_own(wait, last_launch, trace.has_frames)]


def _is_api_call(event: Event) -> bool:
    """The runtime's own calls of the driver are left out."""
    return event.kind is EventKind.CALL and (event.parent is None or event.parent.kind is not EventKind.CALL)


def _of_thread(calls: list[Event], work: dict[object, GpuWork]) -> Iterator[Wait]:
    holds_up = any(call.detail in work and not work[call.detail].copy for call in calls)
    # Most calls only ask for an attribute or record an event.
    calls = [call for call in calls if call.detail in work or re.search("Memcpy|Synchronize|Free$", call.name)]
    in_flight, index, queued_until = False, 0, 0.0
    while index < len(calls):
        call, last, copy = calls[index], calls[index], work.get(calls[index].detail)
        index += 1
        queued_until = max(queued_until, copy.end) if copy else queued_until
        cause: WaitCause | None = None
        if _SYNC.match(call.name):
            cause = WaitCause.IN_OP if any(op.startswith("aten::") for op in call.ops()) else WaitCause.EXPLICIT
        elif call.name.endswith("Free"):
            # It is a sync for as long as work is queued. The rest, which can be seconds at start-up, is its own.
            if queued_until > call.start:
                yield Wait(call, call.start, min(call.end, queued_until), WaitCause.FREE, holds_up=holds_up)
        elif "Memcpy" in call.name or (copy and copy.copy):
            label = copy.copy if copy else ""
            following = calls[index] if index < len(calls) else None
            if following and "StreamSynchronize" in following.name and _are_one_copy(call, following, label):
                last, index, cause = following, index + 1, _cause_of_copy(call, label)
            elif _blocks(call, label):
                cause = _cause_of_copy(call, label)
            elif _DOWN.search(label):
                cause = WaitCause.PAGEABLE if "Pageable" in label else None
                in_flight = in_flight or cause is None
        if cause is not None:
            yield Wait(call, call.start, last.end, cause, copy, in_flight, holds_up)
            in_flight = False


def _are_one_copy(copy: Event, sync: Event, label: str) -> bool:
    """A blocking copy is a pair in one op. In a trace with no ops, the label is all there is to go by."""
    if copy.parent is not sync.parent:
        return False
    is_on_device = "DtoD" in label and copy.name.startswith("cu")
    return not is_on_device and bool(copy.ops() or _UP.search(label) or _DOWN.search(label))


def _blocks(call: Event, label: str) -> bool:
    """ROCm labels a copy to pinned memory DtoD. A trimmed trace may lack the sync of a read."""
    if "WithStream" in call.name or READ_OP in call.ops():
        return True
    return "Memcpy" in call.name and "Async" not in call.name and bool(_UP.search(label) or _DOWN.search(label))


def _cause_of_copy(call: Event, label: str) -> WaitCause:
    if _UP.search(label):
        return WaitCause.UPLOAD
    ops = [op for op in call.ops() if op.startswith("aten::")]
    if ops and ops[-1] != "aten::copy_":
        return WaitCause.READ
    if _DOWN.search(label) or any(e.kind is EventKind.BUILTIN and e.name in _DOWNLOADING for e in call.outwards()):
        return WaitCause.DOWNLOAD
    return WaitCause.UPLOAD


def _is_profilers_own(wait: Wait, last_launch: float, has_frames: bool) -> bool:
    """The profiler waits for the GPU as it stops. Without frames, that is a device sync after the last launch."""
    if "DeviceSynchronize" not in wait.call.name:
        return False
    if has_frames and wait.call.parent is not None:
        return any(event.kind is EventKind.FRAME and _PROFILER.search(event.name) for event in wait.call.outwards())
    return wait.start >= last_launch
