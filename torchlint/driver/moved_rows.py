"""Carries contexts over to files that have been fixed, so that their project need not be linked again.

A context names the loops and calls of other files by their rows, which fixes move. All else in it stays as it was.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from torchlint.project.context import ALONE, Context, Hop, Region
from torchlint.project.heat import hop_at
from torchlint.project.linker import Linker
from torchlint.project.summary import Summary


def moved_contexts(contexts: Mapping[str, Context], before: Linker, after: Linker) -> dict[str, Context] | None:
    """None if a fix has added or removed a definition, or if a place that some context names cannot be found again."""
    moves: dict[str, dict[Hop, set[Hop | None]]] = {}
    if before.summaries.keys() != after.summaries.keys():
        return None
    for file, old in before.summaries.items():
        if (new := after.summaries[file]) != old:
            if _definitions(old) != _definitions(new):
                return None
            moves[file] = _moves(_places(before, file), _places(after, file))

    def moved(hop: Hop, own_file: str) -> Hop:
        if (file := hop.file or own_file) not in moves:
            return hop
        found = moves[file][hop._replace(file=file)]
        if len(found) != 1 or (place := next(iter(found))) is None:
            raise LookupError(hop)
        return place._replace(file=hop.file)

    def carried(context: Context) -> Context:
        file = context.file
        heats = [heat._replace(path=tuple(moved(hop, file) for hop in heat.path)) for heat in context.heats]
        answers = {
            question: [each._replace(hop=moved(each.hop, file)) if type(each) is Region else each for each in given]
            for question, given in context.answers.items()
        }
        return context._replace(heats=heats, answers=answers)

    try:
        return {file: context if context is ALONE else carried(context) for file, context in contexts.items()}
    except LookupError:
        return None


def _definitions(summary: Summary) -> object:
    """All that a context knows by its number."""
    return [each.name for each in summary.functions], [each.name for each in summary.classes], summary.loaders


def _places(linker: Linker, file: str) -> dict[object, list[Hop]]:
    """Each place that a context could name, in the order of the code, under a key that holds no row."""
    summary, found = linker.summaries[file], defaultdict[object, list[Hop]](list)
    for number, function in enumerate(summary.functions):
        found["function", number].append(hop_at(linker, file, number, function.row))
    for loop in summary.loops:
        key = "loop", loop.spot.function, loop.is_comprehension
        found[key].append(hop_at(linker, file, loop.spot.function, loop.row))
    for call in summary.calls:
        found["call", call.spot.function, call.spelled].append(hop_at(linker, file, call.spot.function, call.row))
    for use in summary.compilers:
        found["compiler"].append(hop_at(linker, file, 0, use.row))
    return found


def _moves(before: Mapping[object, list[Hop]], after: Mapping[object, list[Hop]]) -> dict[Hop, set[Hop | None]]:
    """For each row, where its places are now. None stands for one that cannot be told from others like it."""
    found = defaultdict[Hop, set[Hop | None]](set)
    for key, old in before.items():
        new = after.get(key, [])
        for number, hop in enumerate(old if new else ()):
            found[hop].add(new[number] if len(new) == len(old) else None)
    return found
