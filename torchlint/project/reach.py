"""Which files the unusual tensors of another file can reach: those that may run in one process with it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from torchlint.knowledge.switches import UNUSUAL, Switch
from torchlint.project.linker import Linker
from torchlint.project.modules import Modules, dirname, join, module_of, surroundings
from torchlint.queries import query

Links = Mapping[str, set[str]]


@query()
def hazards(linker: Linker, file: str) -> frozenset[str]:
    """The file's `surroundings`, without the kinds of tensor that are shown not to get to it."""
    found = surroundings(linker.modules, file)
    return found - {kind.name for kind in UNUSUAL if kind.name in found and file not in _reached(linker, kind)}


@query()
def _reached(linker: Linker, kind: Switch) -> set[str]:
    modules = linker.modules
    makers = modules.all_switches[kind.name]
    if kind is Switch.SPARSE_TENSORS:
        makers = [it for it in makers if it not in linker.summaries or not linker.summaries[it].keeps_sparse_tensors]
    if not makers:
        return set()
    near = _running_with(modules, makers)
    by_name, reading, writing = (
        set(modules.all_switches.get(switch.name, ()))
        for switch in (Switch.IMPORTS_BY_NAME, Switch.UNPICKLES, Switch.PICKLES)
    )
    by_name |= {file for file in modules.outlines if not file.endswith(".py")}  # A notebook's `%run`.
    if near & (by_name | reading):  # A pickle imports the classes that it names.
        return set(modules.outlines)
    return near | _running_with(modules, by_name | (reading if near & writing else set()))


def _running_with(modules: Modules, files: Iterable[str]) -> set[str]:
    """All that is imported by whatever imports one of them."""
    imports, importers = _links(modules)
    return _closure(imports, _closure(importers, files))


def _closure(links: Links, start: Iterable[str]) -> set[str]:
    found = set(start)
    waiting = list(found)
    while waiting:
        new = links.get(waiting.pop(), set()) - found
        found |= new
        waiting += new
    return found


@query()
def _links(modules: Modules) -> tuple[Links, Links]:
    """What each file may import, and the reverse. `sys.path` may change, so a name means each file that has it."""
    named = defaultdict(set)
    for file in modules.outlines:
        named[module_of(file).rpartition("/")[2] or modules.root_name].add(file)
    imports, importers = defaultdict(set), defaultdict(set)
    for file, outline in modules.outlines.items():
        found = {other for dotted, _ in outline.imports for name in dotted.split(".") for other in named.get(name, ())}
        folder = file
        while folder:
            folder = dirname(folder)
            found |= {join(folder, "__init__.py"), join(folder, "conftest.py")} & modules.outlines.keys()
        imports[file] = found
        for other in found:
            importers[other].add(file)
    return imports, importers
