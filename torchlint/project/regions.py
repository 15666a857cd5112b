"""The functions that `torch.compile` reaches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from torchlint.knowledge.switches import Switch
from torchlint.project.context import Region
from torchlint.project.heat import hop_at
from torchlint.project.linker import Linker, Ref, contents
from torchlint.project.modules import exports, module_of
from torchlint.project.objects import CALLS, Caller, callees, callers, certainly_runs, evaluate, lineage, method_of
from torchlint.project.summary import NOTHING, FunctionKind
from torchlint.queries import query

MOST_FILES = 12
"""In how many files `compile` may stand and still be followed from all. Past that, only from a file's importers."""
_MOST_CALLS = 3


@query()
def region(linker: Linker, function: Ref) -> Region | None:
    file, record = function[0], linker.function(function)
    if not function[1] or record.is_opaque or record.nature == FunctionKind.NEVER or not _may_be_compiled(linker, file):
        return None
    ways: list[Region | None] = [
        way for other in _compiling_files(linker, file) for way in _entries(linker, other).get(function, ())
    ]
    if not ways and record.name != "__init__":
        ways = [
            _way(linker, caller, function)
            for caller in callers(linker, function, CALLS)
            if _counts(linker, caller, function)
        ]
    first = min(filter(None, ways), default=None)
    return first and first._replace(is_always=all(way and way.is_always for way in ways))


def _counts(linker: Linker, caller: Caller, function: Ref) -> bool:
    spot = linker.summary(caller.file).calls[caller.call].spot
    return spot.cooling != "ASIDE" and (caller.file, spot.function) != function


def _way(linker: Linker, caller: Caller, function: Ref) -> Region | None:
    """An override or a guess is not followed: most of a base's subclasses are never compiled. Nor is a rare call."""
    call = linker.summary(caller.file).calls[caller.call]
    is_sure = caller.is_handed or certainly_runs(linker, caller, function)
    is_taken = not (call.is_eager or call.is_optional or call.spot.cooling)
    found = region(linker, (caller.file, call.spot.function)) if is_sure and is_taken else None
    return found and found._replace(is_in_branch=found.is_in_branch or not call.is_unconditional)


def _may_be_compiled(linker: Linker, file: str) -> bool:
    return bool(linker.summary(file).compilers) or Switch.COMPILES.name in linker.modules.switches


@query()
def _compiling_files(linker: Linker, file: str) -> Sequence[str]:
    return followed(linker, file, linker.modules.switches.get(Switch.COMPILES.name, ()))


def followed(linker: Linker, file: str, others: Sequence[str]) -> list[str]:
    """The file and the others, or, if those are many, the ones that import it."""
    modules, found = linker.modules, set(others)
    if len(found) > MOST_FILES:
        module = module_of(file)
        names = ("", "*", *exports(modules, file)) if file in modules.outlines else ()
        found &= {other for name in names for other, _ in modules.importers.get((module, name), ())}
    return sorted({file, *found})


@query()
def _entries(linker: Linker, file: str) -> dict[Ref, list[Region]]:
    """The functions that a file compiles: those that it names, and the `forward` of each module in a compiled one."""
    found = defaultdict(list)
    for target, row, *options in linker.summary(file).compilers:
        atoms = evaluate(linker, file, target, CALLS + 1)
        functions = {atom[1:] for atom in atoms if atom[0] == "function"}
        classes = sorted(atom[1:] for atom in atoms if atom[0] == "instance")
        classes = [cls for cls in classes if not any(method_of(linker, ("class", *cls), "compile"))]
        for cls in classes:
            classes += (part for part in parts(linker, cls) if part not in classes)
            functions.update(method_of(linker, ("class", *cls), "__call__", "forward"))
        for function in functions:
            found[function].append(Region(hop_at(linker, file, 0, row), *options))
    return dict(found)


@query()
def parts(linker: Linker, cls: Ref) -> list[Ref]:
    """The classes of the modules that its constructor makes or is given."""
    found: set[Ref] = set()
    for file, number in lineage(linker, cls):
        record = linker.summary(file).classes[number]
        for term in record.attributes.values():
            found.update(atom[1:] for atom in evaluate(linker, file, term, CALLS + 1) if atom[0] == "instance")
        if "__init__" in record.methods:
            found.update(_made(linker, (file, record.methods["__init__"]), _MOST_CALLS))
    return sorted(part for part in found if any(method_of(linker, ("class", *part), "forward")))


def _made(linker: Linker, function: Ref, depth: int) -> Iterator[Ref]:
    file = function[0]
    for number in contents(linker, file).made_by.get(function[1], ()):
        if (target := linker.summary(file).calls[number].target) != NOTHING:
            yield from (atom[1:] for atom in evaluate(linker, file, target, CALLS) if atom[0] == "class")
            for callee in callees(linker, file, number, 0) if depth else ():
                if linker.function(callee).name != "__init__":
                    yield from _made(linker, callee, depth - 1)
