"""How the loops of a project use a `DataLoader`, wherever it is made."""

from __future__ import annotations

from torchlint.project.context import LoaderUse
from torchlint.project.ids import ClassId, FunctionId, LoaderId, LoopId
from torchlint.project.linker import Linker, calls_in
from torchlint.project.loops import Pace, body_of, loop_effects, pace, readers
from torchlint.project.program import bases, lineage, method_of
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


def collates_unpinnable(linker: Linker, function: FunctionId) -> bool:
    """Whether it makes a loader whose `collate_fn` gives objects that the loader cannot pin.

    A loader pins tensors, what mappings and sequences hold, and whatever has a `pin_memory` method.
    """
    if function.number not in linker.summaries[function.file].loaders:
        return False
    calls = (call for call in calls_in(linker, function) if linker.call(call).name == "DataLoader")
    handed = (edge.function for call in calls for edge in linker.graph.edges_from(call) if edge.is_handed)
    results = (value for each in handed for value in linker.values.term(each.file, linker.function(each).result))
    return any(type(value.const) is ClassId and _is_unpinnable(linker, value.const) for value in results)


def _is_unpinnable(linker: Linker, cls: ClassId) -> bool:
    """Not if it has a base from a library, which may be a container or know how to pin itself."""
    is_all_seen = all(len(bases(linker, each)) == len(linker.cls(each).bases) for each in lineage(linker, cls))
    return is_all_seen and method_of(linker, cls, "pin_memory") is None
