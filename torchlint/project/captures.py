"""The functions that may end up in a graph. Where `regions` needs certainty, this forbids fixes, so doubt counts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from torchlint.knowledge.captures import SHOWN_BY, Capture
from torchlint.project.linker import Linker, Ref
from torchlint.project.modes import calls_of
from torchlint.project.objects import CALLS, evaluate, lineage, method_of
from torchlint.project.regions import MOST_FILES, followed, parts
from torchlint.project.summary import NOTHING
from torchlint.queries import query

_ANY_MODULE = ("", NOTHING)
_UNSEEN = ("unknown", "parameter", "too many")


@query(0)
def captured(linker: Linker, function: Ref) -> int:
    """A `Capture`."""
    file, record = function[0], linker.function(function)
    entries = _entries(linker, file)
    if not entries or not function[1] or record.name == "__init__":
        return 0
    how = entries.get(function, 0)
    if record.name == "forward" and record.owner != NOTHING:
        how |= entries.get(_ANY_MODULE, 0)
    for caller, _ in calls_of(linker, function):
        how |= captured(linker, caller)
    return how


@query()
def _entries(linker: Linker, file: str) -> dict[Ref, int]:
    found: dict[Ref, int] = defaultdict(int)
    files = {file}
    for switch, how in SHOWN_BY.items():
        having = linker.modules.all_switches.get(switch.name, ())  # What its tests script must stay scriptable.
        files.update(followed(linker, file, having))
        if len(having) > MOST_FILES:
            found[_ANY_MODULE] |= int(how)
    for other in sorted(files):
        for function, ways in _entries_of(linker, other):
            found[function] |= ways
    return found


@query()
def _entries_of(linker: Linker, file: str) -> list[tuple[Ref, int]]:
    summary = linker.summary(file)
    targets = [*summary.captures, *((each.target, int(Capture.COMPILE)) for each in summary.compilers)]
    return [(function, how) for target, how in targets for function in _functions(linker, file, target)]


def _functions(linker: Linker, file: str, target: int) -> Iterator[Ref]:
    """A model that is not seen whole may hold any module of the project."""
    atoms = evaluate(linker, file, target, CALLS + 1)
    functions = sorted(atom[1:] for atom in atoms if atom[0] == "function")
    classes = sorted(atom[1:] for atom in atoms if atom[0] in ("instance", "class"))
    is_open = len(functions) + len(classes) < len(atoms) or not atoms
    yield from functions
    for cls in classes:
        classes += (part for part in parts(linker, cls) if part not in classes)
        yield from method_of(linker, ("class", *cls), "__call__", "forward")
        is_open = is_open or _holds_unseen(linker, cls)
    if is_open:
        yield _ANY_MODULE


def _holds_unseen(linker: Linker, cls: Ref) -> bool:
    return any(
        atom[0] in _UNSEEN
        for file, number in lineage(linker, cls)
        for term in linker.summary(file).classes[number].attributes.values()
        for atom in evaluate(linker, file, term, CALLS + 1)
    )
