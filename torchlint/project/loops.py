"""Tells the loops that make steps from those that make epochs, and from all others."""

from __future__ import annotations

from enum import Enum, auto

from torchlint.project.linker import Linker, contents
from torchlint.project.objects import CALLS, callees, evaluate, fact_of
from torchlint.project.summary import NOTHING, Effects
from torchlint.queries import query

_HANDED_UP = Effects.TRAINS | Effects.UPDATES | Effects.RUNS_SAME_MODEL | Effects.WAITS
_LOOPS = Effects.HOLDS_STEP_LOOP | Effects.HOLDS_BATCH_LOOP


class Pace(Enum):
    STEP = auto()
    """Each iteration takes a batch, trains, or runs a model."""
    EPOCH = auto()
    """Each iteration holds a whole step loop."""
    SHORT = auto()
    OTHER = auto()


@query(0)
def each_pass_does(linker: Linker, file: str, function: int, loop: int) -> int:
    """What is done on every pass through a loop's body or a function. Of inner loops, only that they are there."""
    index, does = contents(linker, file), 0
    for call in index.direct.get((function, loop), ()):
        does |= call_does(linker, file, call)
    for inner in index.loops.get((function, loop), ()):
        does |= each_pass_does(linker, file, function, inner) & _LOOPS
        does |= _LOOPS if takes_batches(linker, file, inner) else Effects.HOLDS_STEP_LOOP * _drives(linker, file, inner)
    return int(does)


def call_does(linker: Linker, file: str, number: int) -> int:
    call = linker.summary(file).calls[number]
    does = call.does | linker.given.does.get((call.spot.function, call.spelled), 0)
    if call.does & Effects.RUNS_MODEL and not call.local:
        return does
    handed = (atom for _, term in call.handed for atom in evaluate(linker, file, term, 0))
    for other, function in (*callees(linker, file, number, CALLS), *(a[1:] for a in handed if a[0] == "function")):
        inner = each_pass_does(linker, other, function, NOTHING)
        does |= inner & (Effects.TRAINS if call.does & Effects.RUNS_MODEL else _HANDED_UP | _LOOPS)
    return does


def _does(linker: Linker, file: str, loop: int) -> int:
    return each_pass_does(linker, file, linker.summary(file).loops[loop].spot.function, loop)


def loaders_of(linker: Linker, file: str, loop: int) -> list[tuple[str, str]]:
    """For each loader that a loop may read, the file that makes it and its number there, if that is known."""
    term = linker.summary(file).loops[loop].iterable
    atoms = evaluate(linker, file, term, CALLS + 1) if term != NOTHING else ()
    facts = ((atom[1], fact_of(linker, atom)) for atom in atoms if atom[0] == "fact")
    return [(maker, fact.text) for maker, fact in facts if fact.kind == "LOADER"]


def reads_loader(linker: Linker, file: str, loop: int) -> bool:
    """Other files are asked only of a loop that itself uploads, runs a model or trains."""
    summary = linker.summary(file)
    if summary.loops[loop].reads_loader:
        return True
    calls = contents(linker, file).direct.get((summary.loops[loop].spot.function, loop), ())
    return any(summary.calls[call].does for call in calls) and bool(loaders_of(linker, file, loop))


def takes_batches(linker: Linker, file: str, loop: int) -> bool:
    return bool(_does(linker, file, loop) & Effects.TRAINS) or reads_loader(linker, file, loop)


def _drives(linker: Linker, file: str, loop: int) -> bool:
    record = linker.summary(file).loops[loop]
    drives = _does(linker, file, loop) & (Effects.RUNS_SAME_MODEL | Effects.STEPS)
    return bool(drives) and not record.counts_epochs and not record.is_short


@query()
def pace(linker: Linker, file: str, loop: int) -> Pace:
    record, does = linker.summary(file).loops[loop], _does(linker, file, loop)
    if reads_loader(linker, file, loop):
        return Pace.STEP
    if does & Effects.HOLDS_BATCH_LOOP:
        return Pace.STEP if does & Effects.TRAINS and not record.counts_epochs else Pace.EPOCH
    if does & Effects.TRAINS or _drives(linker, file, loop):
        return Pace.STEP
    if record.counts_epochs:
        return Pace.EPOCH
    if record.is_short:
        return Pace.SHORT
    return Pace.EPOCH if does & Effects.HOLDS_STEP_LOOP and record.form != "while" else Pace.OTHER
