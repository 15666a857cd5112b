"""How the loops of a project use a `DataLoader`, wherever it is made."""

from __future__ import annotations

from torchlint.project.context import LoaderUse
from torchlint.project.ids import FunctionId, LoaderId, LoopId
from torchlint.project.linker import Linker
from torchlint.project.loops import Pace, body_of, loop_effects, pace, readers
from torchlint.project.summary import Effects, Spot
from torchlint.project.terms import NOTHING
from torchlint.queries import query


def loader_use(linker: Linker, loader: LoaderId) -> LoaderUse:
    if loader.number < len(linker.given.loaders):
        return linker.given.loaders[loader.number]
    loops = readers(linker).get(loader, [])
    calls = (linker.call(call) for loop in loops for call in body_of(linker, loop).calls)
    return LoaderUse(
        feeds_device=any(call.effects & Effects.UPLOADS for call in calls),
        is_read_every_epoch=any(_is_in_epoch(linker, loop.file, linker.loop(loop).spot) for loop in loops),
        is_looped_over=bool(loops),
        trains=any(loop_effects(linker, loop) & Effects.TRAINS for loop in loops),
    )


@query(False)
def _is_in_epoch(linker: Linker, file: str, spot: Spot) -> bool:
    if spot.loop != NOTHING:
        loop = LoopId(file, spot.loop)
        return pace(linker, loop) is Pace.EPOCH or _is_in_epoch(linker, file, linker.loop(loop).spot)
    edges = linker.graph.edges_to(FunctionId(file, spot.function))
    return any(_is_in_epoch(linker, edge.call.file, linker.call(edge.call).spot) for edge in edges)
