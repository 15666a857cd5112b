"""How the loops of a project use a `DataLoader`, wherever it is made."""

from __future__ import annotations

from torchlint.project.context import LoaderUse
from torchlint.project.linker import Linker, Ref, contents
from torchlint.project.loops import Pace, each_pass_does, loaders_of, pace
from torchlint.project.objects import CALLS, callees, callers
from torchlint.project.summary import NOTHING, Effects, Spot
from torchlint.queries import query

_MOST_CALLS = 3


def loader_use(linker: Linker, file: str, number: int) -> LoaderUse:
    if number in linker.given.loaders:
        return linker.given.loaders[number]
    feeds = every_epoch = is_read = trains = False
    for other in _files_near(linker, (file, linker.summary(file).loaders[number])):
        summary = linker.summary(other)
        for index, loop in enumerate(summary.loops):
            if (file, str(number)) in loaders_of(linker, other, index):
                calls = contents(linker, other).direct.get((loop.spot.function, index), ())
                feeds |= any(summary.calls[call].does & Effects.UPLOADS for call in calls)
                every_epoch |= _is_in_epoch(linker, other, loop.spot, _MOST_CALLS)
                trains |= bool(each_pass_does(linker, other, loop.spot.function, index) & Effects.TRAINS)
                is_read = True
    return LoaderUse(feeds, every_epoch, is_read, trains)


@query()
def _files_near(linker: Linker, maker: Ref) -> list[str]:
    """Those of the functions that lead to the one that makes a loader, and of the functions that they call."""
    functions = {maker}
    for _ in range(_MOST_CALLS):
        found = [caller for function in functions if function[1] for caller in callers(linker, function, CALLS)]
        functions |= {(file, linker.summary(file).calls[call].spot.function) for file, call, _ in found}
    files = {file for file, _ in functions}
    for file in sorted(files):
        for number, call in enumerate(linker.summary(file).calls):
            if (file, call.spot.function) in functions:
                files.update(other for other, _ in callees(linker, file, number, CALLS))
    return sorted(files)


def _is_in_epoch(linker: Linker, file: str, spot: Spot, calls: int) -> bool:
    if spot.loop != NOTHING:
        outer = linker.summary(file).loops[spot.loop].spot
        return pace(linker, file, spot.loop) is Pace.EPOCH or _is_in_epoch(linker, file, outer, calls)
    found = callers(linker, (file, spot.function), CALLS) if calls and spot.function else ()
    return any(
        _is_in_epoch(linker, other, linker.summary(other).calls[call].spot, calls - 1) for other, call, _ in found
    )
