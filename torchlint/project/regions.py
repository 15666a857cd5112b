"""The functions that `torch.compile` reaches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from torchlint.project.context import Region
from torchlint.project.heat import hop_at
from torchlint.project.ids import ClassId, FunctionId
from torchlint.project.linker import Linker, calls_in
from torchlint.project.objects import MOST_GUESSES, Callee, Edge, Values, class_of
from torchlint.project.program import lineage, method_of
from torchlint.project.summary import Cooling, FunctionKind, Manner
from torchlint.queries import query
from torchlint.values import Kind


@query()
def region(linker: Linker, function: FunctionId) -> Region | None:
    record = linker.function(function)
    if not function.number or record.is_opaque or record.kind is FunctionKind.NEVER or not _entries(linker):
        return None
    ways: list[Region | None] = list(_entries(linker).get(function, ()))
    if not ways and record.name != "__init__":
        ways = [_way(linker, edge) for edge in linker.graph.edges_to(function) if _counts(linker, edge)]
    first = min(filter(None, ways), default=None)
    return first and first._replace(is_always=all(way and way.is_always for way in ways))


def _counts(linker: Linker, edge: Edge) -> bool:
    return linker.call(edge.call).spot.cooling is not Cooling.ASIDE and linker.holder(edge.call) != edge.function


def _way(linker: Linker, edge: Edge) -> Region | None:
    """An override or a guess is not followed: most of a base's subclasses are never compiled. Nor is a rare call."""
    call = linker.call(edge.call)
    is_sure = edge.is_handed or linker.certainly_runs(edge)
    is_taken = not (call.is_eager or call.is_optional or call.spot.cooling)
    found = region(linker, linker.holder(edge.call)) if is_sure and is_taken else None
    return found and found._replace(is_in_branch=found.is_in_branch or not call.is_unconditional)


@query()
def _entries(linker: Linker) -> dict[FunctionId, list[Region]]:
    """The functions that are compiled by name, and the `forward` of each module in a compiled one."""
    found = defaultdict(list)
    for file, summary in linker.sources.items():
        for use in summary.compilers:
            values = linker.values.term(file, use.target)
            models = [cls for cls in instances(values) if method_of(linker, cls, "compile") is None]
            # Of the models that a registry may give, most are never chosen.
            models = models if len(models) <= MOST_GUESSES else []
            is_certain = use.is_certain and len(models) <= 1
            for function in {*functions_among(values), *entry_points(linker, with_parts(linker, models))}:
                found[function].append(
                    Region(hop_at(linker, file, 0, use.row), is_certain, use.fullgraph, use.is_dynamic)
                )
    return dict(found)


def functions_among(values: Values) -> set[FunctionId]:
    return {value.const.function for value in values if type(value.const) is Callee}


def instances(values: Values) -> set[ClassId]:
    return {cls for value in values if value.kind is Kind.INSTANCE and (cls := class_of(value))}


def entry_points(linker: Linker, modules: Iterable[ClassId]) -> set[FunctionId]:
    return {method for cls in modules if (method := method_of(linker, cls, "__call__", "forward"))}


def with_parts(linker: Linker, modules: Iterable[ClassId]) -> set[ClassId]:
    """The classes, with those of the modules that they hold at any depth."""
    found = set(modules)
    waiting = list(found)
    for cls in waiting:
        for owner in lineage(linker, cls):
            new = _own_parts(linker, owner) - found
            waiting += new
            found |= new
    return found


@query()
def _own_parts(linker: Linker, cls: ClassId) -> frozenset[ClassId]:
    """The classes of the modules that its constructor makes or is given."""
    record = linker.cls(cls)
    found = {part for term in record.attributes.values() for part in instances(linker.values.term(cls.file, term))}
    if "__init__" in record.methods:
        found |= _made(linker, FunctionId(cls.file, record.methods["__init__"]))
    return frozenset(part for part in found if method_of(linker, part, "forward"))


@query(frozenset())
def _made(linker: Linker, function: FunctionId) -> frozenset[ClassId]:
    """The classes that a function makes instances of, itself or by helpers other than constructors."""
    found: set[ClassId] = set()
    for call in calls_in(linker, function):
        if linker.call(call).manner is Manner.CALLS:
            targets = linker.values.term(call.file, linker.call(call).target)
            found.update(cls for value in targets if value.kind is Kind.CLASS and (cls := class_of(value)))
            helpers = (edge.function for edge in linker.graph.edges_from(call) if linker.certainly_runs(edge))
            found.update(*(_made(linker, each) for each in helpers if linker.function(each).name != "__init__"))
    return frozenset(found)
