"""What a call of a small helper amounts to, so that a smell is found though a call splits it."""

from __future__ import annotations

from torchlint.project.ids import CallId
from torchlint.project.linker import Linker
from torchlint.project.objects import Edge
from torchlint.project.summary import Gist


def gists(linker: Linker, call_id: CallId) -> frozenset[tuple[int, int | str]]:
    """Each `Gist` that holds of all that the call may run, with the position or keyword of its argument, if any."""
    if linker.given.heats:
        call = linker.call(call_id)
        return linker.given.gists.get((call.spot.function, call.spelled), frozenset())
    found = [_of_edge(linker, edge) for edge in linker.graph.edges_from(call_id) if not edge.is_handed]
    return frozenset.intersection(*found) if found else frozenset()


def _of_edge(linker: Linker, edge: Edge) -> frozenset[tuple[int, int | str]]:
    function = linker.function(edge.function)
    found: set[tuple[int, int | str]] = set()
    for gist, parameter in function.gists:
        found.add((gist, parameter))
        if parameter in function.positional:
            found.add((gist, function.positional.index(parameter) - edge.offset))
        if gist == Gist.FREES and len(linker.graph.edges_to(edge.function)) > 1:
            found.add((Gist.FREES_FOR_MANY, ""))
    return frozenset(found)


def gists_by_spelling(linker: Linker, file: str) -> dict[tuple[int, str], frozenset[tuple[int, int | str]]]:
    """For a file's context."""
    calls = enumerate(linker.summaries[file].calls)
    found = ((call, gists(linker, CallId(file, number))) for number, call in calls if call.spelled)
    return {(call.spot.function, call.spelled): each for call, each in found if each}
