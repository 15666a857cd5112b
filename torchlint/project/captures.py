"""The functions that may end up in a graph. Where `regions` needs certainty, this forbids fixes, so doubt counts."""

from __future__ import annotations

from collections import defaultdict

from torchlint.knowledge.captures import Capture
from torchlint.project.ids import ClassId, FunctionId
from torchlint.project.linker import Linker
from torchlint.project.objects import Callee, Values, class_of
from torchlint.project.program import lineage
from torchlint.project.regions import entry_points, functions_among, with_parts
from torchlint.project.summary import Captured
from torchlint.project.terms import NOTHING
from torchlint.queries import query
from torchlint.values import Kind

_ANY_MODULE = FunctionId("", NOTHING)


@query(0)
def captured(linker: Linker, function: FunctionId) -> int:
    """A `Capture`."""
    record, entries = linker.function(function), _entries(linker)
    if not entries or not function.number or record.name == "__init__":
        return 0
    how = entries.get(function, 0)
    if record.name == "forward" and record.owner != NOTHING:
        how |= entries.get(_ANY_MODULE, 0)
    for edge in linker.graph.edges_to(function):
        how |= captured(linker, linker.holder(edge.call))
    return how


@query()
def _entries(linker: Linker) -> dict[FunctionId, int]:
    """Tests count too: what they script must stay scriptable."""
    found: dict[FunctionId, int] = defaultdict(int)
    for file, summary in linker.summaries.items():
        compiled = (Captured(use.target, int(Capture.COMPILE)) for use in summary.compilers)
        for target, how in (*summary.captures, *compiled):
            for function in _functions(linker, linker.values.term(file, target)):
                found[function] |= how
    return found


@query()
def _functions(linker: Linker, values: Values) -> set[FunctionId]:
    """A model that is not seen whole may hold any module of the project."""
    classes = with_parts(linker, filter(None, map(class_of, values)))
    is_seen = values and all(type(value.const) in (Callee, ClassId) for value in values)
    is_open = not is_seen or any(_holds_unseen(linker, owner) for cls in classes for owner in lineage(linker, cls))
    return functions_among(values) | entry_points(linker, classes) | ({_ANY_MODULE} if is_open else set())


@query()
def _holds_unseen(linker: Linker, cls: ClassId) -> bool:
    held = (linker.values.term(cls.file, term) for term in linker.cls(cls).attributes.values())
    return any(not values or any(value.kind in (Kind.UNKNOWN, Kind.MAYBE) for value in values) for values in held)
