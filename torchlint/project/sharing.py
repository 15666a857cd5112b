"""Which attributes and variables of a file the other files can get hold of, and which of them they may edit."""

from __future__ import annotations

from collections import Counter

from torchlint.knowledge.names import is_in_suite
from torchlint.project.ids import ClassId
from torchlint.project.linker import Linker
from torchlint.project.modules import Taken, module_of, starred, users
from torchlint.project.program import descendants, ranks
from torchlint.project.terms import NOTHING, Imported
from torchlint.queries import query


@query()
def reached_elsewhere(linker: Linker, file: str) -> frozenset[str]:
    """Attributes go by their name alone, but those of `self` count only in a base or a subclass. Tests do not count."""
    modules = linker.modules
    if file not in modules.outlines:
        return frozenset(linker.given.reached)
    outline, variables = modules.outlines[file], linker.summaries[file].variables
    own = set() if is_in_suite(file) else set(outline.reached.split())
    attributes = set(outline.attributes.split())
    found = {name for name in attributes.union(variables) if modules.reachers[name] > (name in own)}
    for other in _relatives(linker, file):
        found |= attributes.intersection(modules.outlines[other].attributes.split())
    for name in variables:
        importers = (each for taken in (name, "*") for each in modules.importers.get(Taken(module_of(file), taken), ()))
        found.update(name for importer in importers if not is_in_suite(importer.file))
    return frozenset(found)


@query()
def touched_elsewhere(linker: Linker, file: str) -> frozenset[str]:
    """Those that some other file does more with than to read them."""
    modules = linker.modules
    if file not in modules.outlines:
        return frozenset(linker.given.touched)
    reached, own = reached_elsewhere(linker, file), _touched_through_objects(linker, file)
    found = {name for name in reached if _touchers(linker)[name] > (name in own)}
    for other in _relatives(linker, file):
        found |= reached.intersection(modules.outlines[other].attributes.split()) - _only_read(linker, other)
    variables = reached.intersection(linker.summaries[file].variables) - found
    return frozenset(found | {name for name in variables if _is_touched_by_users(linker, file, name, file)})


def is_constant(linker: Linker, file: str, dotted: str) -> bool:
    """Whether an import is a module, or a variable with memory of its own that all other files only read."""
    taken, found = linker.modules.deepest(dotted, file), origins(linker, file, dotted)
    if taken is None or not taken.name:
        return taken is not None
    return (
        bool(found)
        and dotted.endswith(f".{taken.name}")
        and all(
            name in _only_read(linker, home)
            and _touchers(linker)[name] <= (name in _touched_through_objects(linker, file))
            and not _is_touched_by_users(linker, home, name, file)
            for home, name in found
        )
    )


def _is_touched_by_users(linker: Linker, home: str, name: str, apart_from: str) -> bool:
    others = (other for other in users(linker.modules, home, name) if other != apart_from and not is_in_suite(other))
    return any(name not in _only_read(linker, other) for other in others)


@query()
def _only_read(linker: Linker, file: str) -> frozenset[str]:
    return frozenset(linker.summaries[file].only_read.split() if file in linker.summaries else ())


def _touched_through_objects(linker: Linker, file: str) -> set[str]:
    """The attributes that the file takes of other things than `self`, and may edit or hand out."""
    reached = set() if is_in_suite(file) else set(linker.modules.outlines[file].reached.split())
    return reached.difference(linker.summaries[file].only_read.split() if file in linker.summaries else ())


@query()
def _touchers(linker: Linker) -> Counter[str]:
    return Counter(name for file in linker.modules.outlines for name in _touched_through_objects(linker, file))


def origins(linker: Linker, file: str, dotted: str) -> frozenset[tuple[str, str]]:
    """The files that define the variable which a file imports by this name, each with the name that it has there."""
    module, name = linker.modules.deepest(dotted, file) or ("", "")
    return _origins(linker, linker.modules.files.get(module, ""), name) if name else frozenset()


@query(frozenset())
def _origins(linker: Linker, file: str, name: str) -> frozenset[tuple[str, str]]:
    if (summary := linker.sources.get(file)) is None:
        return frozenset()
    if (number := summary.variables.get(name)) is None:
        return frozenset().union(*(_origins(linker, other, name) for other in starred(linker.modules, file)))
    term = None if number == NOTHING else summary.terms[number]
    return origins(linker, file, term.dotted) if type(term) is Imported else frozenset({(file, name)})


def _relatives(linker: Linker, file: str) -> set[str]:
    """The other files that hold a base or a subclass of one of its classes."""
    own = [ClassId(file, number) for number in range(len(linker.summaries[file].classes))]
    family = {*own, *(heir for cls in own for heir in descendants(linker, cls))}
    # The lineage of a class is part of those of its subclasses.
    lowest = (cls for cls in family if cls not in linker.subclasses or cls.file == file)
    return {relative.file for relative in family.union(*(ranks(linker, cls) for cls in lowest))} - {file}
