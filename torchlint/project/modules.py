"""Which file an import means, and which files could use a name.

A file is named by its path from the project's root, and a module by that path without `.py` or `/__init__.py`.
"""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from torchlint.knowledge.names import TOOL_FILES, is_in_suite
from torchlint.knowledge.switches import Switch
from torchlint.knowledge.versions import LAST_OF_TORCH_1, SINCE, Version, lacking
from torchlint.project.outline import Outline
from torchlint.queries import QueryCache, query

LIBRARIES = frozenset({*sys.stdlib_module_names, "torch", "numpy"})
"""They are never taken for a module of the project."""
OTHER_CODE, UNREAD_CODE = "other code", "unread code"


class Start(NamedTuple):
    """The module in which an import starts, and the names that follow."""

    module: str
    names: list[str]


class Taken(NamedTuple):
    """The last module that an import names, and what it takes from that: a name, a star or nothing."""

    module: str
    name: str


class Importer(NamedTuple):
    file: str
    alias: str


# posixpath's own take most of the time that linking a large project needs.
def dirname(path: str) -> str:
    return path.rpartition("/")[0]


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def module_of(file: str) -> str:
    return dirname(file) if file.rpartition("/")[2] == "__init__.py" else file.removesuffix(".py")


class Modules:
    def __init__(
        self,
        outlines: Mapping[str, Outline],
        root_name: str = "",
        is_whole: bool = True,
        is_packaged: bool = False,
        newest_torch: Version | None = None,
    ) -> None:
        self.outlines, self.root_name, self.answers = outlines, root_name, QueryCache()
        self.is_whole = is_whole
        """False if the project has code that could not be read."""
        self.is_packaged = is_packaged
        """Whether it says how it is to be installed."""
        self.newest_torch = newest_torch
        # A package wins over a module of its name, as it does in Python.
        scripts = sorted((file for file in outlines if file.endswith(".py")), key=len)
        self.files = {module_of(file): file for file in scripts}
        self.folders = {folder for file in scripts for folder in _folders_above(file)}

    @property
    def traits(self) -> tuple[object, ...]:
        """What it knows besides its files."""
        return self.is_whole, self.is_packaged, self.newest_torch

    def exists(self, module: str) -> bool:
        return module in self.files or module in self.folders

    def is_package(self, folder: str) -> bool:
        return join(folder, "__init__.py") in self.outlines

    @cached_property
    def has_scripts(self) -> bool:
        """Whether a program stands at the root."""
        at_root = (file.removesuffix(".py") for file in self.files.values() if "/" not in file)
        return not self.is_package("") and any(name not in TOOL_FILES for name in at_root)

    @property
    def is_application(self) -> bool:
        """Whether its layout suggests that it is only run, so that its code has no callers but those in sight."""
        return self.has_scripts and not self.is_packaged

    def locate(self, dotted: str, importer: str) -> Start | None:
        first, *names = dotted.lstrip(".").split(".")
        if not dotted.startswith("."):
            module = _top_module(self, first, dirname(importer))
            return None if module is None else Start(module, names)
        above = importer.rsplit("/", dots := len(dotted) - len(dotted.lstrip(".")))
        return None if len(above) < dots else Start(above[0] if len(above) > dots else "", [first, *names])

    def deepest(self, dotted: str, importer: str) -> Taken | None:
        if (found := self.locate(dotted, importer)) is None:
            return None
        module, names = found
        for name in names:
            if not self.exists(inner := join(module, name)):
                return Taken(module, name)
            module = inner
        return Taken(module, "")

    @cached_property
    def importers(self) -> dict[Taken, list[Importer]]:
        """The files that import each thing, with the name that it gets there."""
        found = defaultdict(list)
        for file, outline in self.outlines.items():
            for dotted, alias in outline.imports:
                if (target := self.deepest(dotted, file)) is not None:
                    found[target].append(Importer(file, alias))
        return dict(found)

    @cached_property
    def patched(self) -> dict[str, set[str]]:
        """For each module, the names in it that other files assign to."""
        found = defaultdict(set)
        for file, outline in self.outlines.items():
            for module, name in filter(None, (self.deepest(dotted, file) for dotted in outline.stores)):
                found[module].add(name)
        return dict(found)

    @cached_property
    def _programs(self) -> dict[str, Outline]:
        """Without the folders of tests, whose fakes have the methods of what they stand for."""
        return {file: outline for file, outline in self.outlines.items() if not is_in_suite(file)}

    @cached_property
    def switches(self) -> dict[str, list[str]]:
        """For the name of each `Switch`, the files that have it, outside the folders of tests."""
        found = {name: [file for file in files if file in self._programs] for name, files in self.all_switches.items()}
        return {name: files for name, files in found.items() if files}

    @cached_property
    def all_switches(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for file, outline in self.outlines.items():
            for name in outline.switches:
                found[name].append(file)
        return dict(found)

    @cached_property
    def reachers(self) -> Counter[str]:
        """For each name of an attribute, how many files take it of other things than `self`."""
        return Counter(" ".join(outline.reached for outline in self._programs.values()).split())

    def has_attribute(self, file: str, name: str) -> bool:
        return file in self.outlines and f" {name} " in f" {self.outlines[file].attributes} "


@query()
def surroundings(modules: Modules, file: str) -> frozenset[str]:
    """What a fix in the file must reckon with: the switches of other files, tests too, and the two kinds of code."""
    found = {name for name, files in modules.all_switches.items() if files != [file]}
    ceilings = modules.newest_torch, LAST_OF_TORCH_1 if Switch.NEEDS_TORCH_1.name in modules.all_switches else None
    found.update(lacking(name) for name, since in SINCE.items() if any(each and each < since for each in ceilings))
    if not modules.is_whole:
        found |= {OTHER_CODE, UNREAD_CODE}
    if any(other != file for other in modules.outlines):
        found.add(OTHER_CODE)
    return frozenset(found)


def _folders_above(file: str) -> Iterator[str]:
    while file:
        yield (file := dirname(file))


@query()
def _top_module(modules: Modules, name: str, folder: str) -> str | None:
    """As from a script in the folder, or in one above it. A namespace package is the last resort, as in Python."""
    if name in LIBRARIES:
        return None
    above = list(_folders_above(join(folder, name)))
    outside = [start for start in above if not modules.is_package(start)]
    near = [join(start, layout + name) for start in outside for layout in ("", "src/")]
    choices = [
        *(module for module in near if module in modules.files),
        *[""] * (name == modules.root_name and modules.is_package("")),
        *(module for module in near if module in modules.folders),
        *_top_packages(modules).get(name, ()),
        *(join(start, name) for start in above[:1] if join(start, name) in modules.files),
    ]
    return choices[0] if choices else None


@query()
def _top_packages(modules: Modules) -> dict[str, list[str]]:
    """The packages that are in no other, wherever they stand, if nothing else has their name."""
    found = defaultdict(list)
    for folder in modules.folders:
        if folder and modules.is_package(folder) and not modules.is_package(dirname(folder)):
            found[folder.rpartition("/")[2]].append(folder)
    return {name: folders for name, folders in found.items() if len(folders) == 1}


@query()
def starred(modules: Modules, file: str) -> list[str]:
    """The files from which it imports everything."""
    imports = modules.outlines[file].imports if file in modules.outlines else ()
    stars = (modules.deepest(dotted, file) for dotted, alias in imports if alias == "*")
    return [modules.files[module] for module, _ in filter(None, stars) if module in modules.files]


@query()
def users(modules: Modules, file: str, name: str) -> frozenset[str]:
    """The other files that could use a top-level name of a file, also through those that hand it on."""
    found: set[str] = set()
    waiting = [Taken(module_of(file), name)]
    seen = set(waiting)
    for module, name in waiting:
        by_name = list(modules.importers.get(Taken(module, name), ()))
        by_name += (Importer(other.file, name) for other in modules.importers.get(Taken(module, "*"), ()))
        if module.rpartition("/")[2] == name:  # `from .train import train`, and then `from package import train`.
            by_name += modules.importers.get(Taken(module, ""), ())
        found.update(other.file for other in by_name)
        handed_on = {Taken(module_of(other.file), other.alias) for other in by_name} - seen
        waiting += handed_on
        seen |= handed_on
        for package in (module, *_folders_above(module)):
            whole = modules.importers.get(Taken(package, ""), ())
            found.update(other.file for other in whole if modules.has_attribute(other.file, name))
    return frozenset(found - {file})
