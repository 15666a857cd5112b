"""The summaries of a project's files, with the class hierarchy and the indexes that follow from them alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from torchlint.knowledge import names
from torchlint.project.ids import CallId, ClassId, FunctionId, LoopId
from torchlint.project.modules import Modules, join, starred
from torchlint.project.objects import MOST_GUESSES
from torchlint.project.summary import CallRecord, ClassRecord, Function, FunctionKind, LoopRecord, Summary
from torchlint.project.terms import NOTHING, Defined, Imported, OneOf, Variable
from torchlint.queries import QueryCache, query
from torchlint.values import Kind

Definition = tuple[str, int] | str
"""A file and a term in it, or the path of a module."""


class Program:
    """Tests call anything and fake anything, so they tell other files nothing, and no index holds them."""

    def __init__(self, modules: Modules, summaries: Mapping[str, Summary], outsiders: Collection[str] = ()) -> None:
        """`outsiders` are checked in the project and are no part of it, as an excluded file that is named."""
        self.modules, self.summaries, self.answers = modules, summaries, QueryCache()
        self.sources = {
            file: summary
            for file, summary in summaries.items()
            if not summary.is_test and not names.is_in_suite(file) and file not in outsiders
        }
        """Without the tests and the outsiders."""

    def function(self, function: FunctionId) -> Function:
        return self.summaries[function.file].functions[function.number]

    def cls(self, cls: ClassId) -> ClassRecord:
        return self.summaries[cls.file].classes[cls.number]

    def call(self, call: CallId) -> CallRecord:
        return self.summaries[call.file].calls[call.number]

    def loop(self, loop: LoopId) -> LoopRecord:
        return self.summaries[loop.file].loops[loop.number]

    def classes(self) -> Iterator[ClassId]:
        return (ClassId(file, at) for file, summary in self.sources.items() for at in range(len(summary.classes)))

    @cached_property
    def definers(self) -> dict[str, dict[ClassId, None]]:
        """For each name of a method, the classes that define one."""
        return self._classes_by(lambda cls: cls.methods)

    @cached_property
    def holders(self) -> dict[str, dict[ClassId, None]]:
        """For each name of an attribute, the classes that set or declare one."""
        return self._classes_by(lambda cls: (*cls.attributes, *cls.fields))

    def _classes_by(self, names_of: Callable[[ClassRecord], Iterable[str]]) -> dict[str, dict[ClassId, None]]:
        found: dict[str, dict[ClassId, None]] = defaultdict(dict)
        for cls in self.classes():
            for name in names_of(self.cls(cls)):
                found[name][cls] = None
        return dict(found)

    @cached_property
    def mixed(self) -> set[ClassId]:
        """The classes with several bases in the project."""
        return {cls for cls in self.classes() if len(bases(self, cls)) > 1}

    @cached_property
    def properties(self) -> set[str]:
        return {each.name for summary in self.summaries.values() for each in summary.functions if each.is_property}

    @cached_property
    def stored_names(self) -> set[str]:
        """The attributes that some file assigns from outside their class."""
        return {store.name for summary in self.sources.values() for store in summary.stores if not store.is_item}

    @cached_property
    def subclasses(self) -> dict[ClassId, list[ClassId]]:
        """The direct ones."""
        found = defaultdict(list)
        for cls in self.classes():
            for base in bases(self, cls):
                found[base].append(cls)
        return dict(found)


def definitions(program: Program, module: str, name: str) -> frozenset[Definition]:
    """What `module.name` stands for: a variable of that module or of one that it takes with a star, or a submodule."""
    file, inner = program.modules.files.get(module, ""), join(module, name)
    found = variable(program, file, name) if file in program.sources else frozenset()
    return found | {inner} if program.modules.exists(inner) else found


def variable(program: Program, file: str, name: str) -> frozenset[Definition]:
    homes = [file] if name in program.summaries[file].variables else _starred_names(program, file).get(name, ())
    return frozenset((home, program.summaries[home].variables[name]) for home in homes)


@query()
def _starred_names(program: Program, file: str) -> dict[str, list[str]]:
    """The names that a file gets by `import *`, at any remove, with the files that have them."""
    found: dict[str, list[str]] = {}
    files, seen = [file], {file}
    for current in files:
        for other in starred(program.modules, current):
            if other in program.sources and other not in seen:
                seen.add(other)
                files.append(other)
                for name in program.summaries[other].variables:
                    found.setdefault(name, []).append(other)
    return found


@query(frozenset())
def _named(program: Program, definition: Definition) -> frozenset[ClassId | str]:
    """The classes and modules that something is by plain names alone, so that the hierarchy needs no call graph."""
    if isinstance(definition, str):
        return frozenset({definition})
    file, number = definition
    found: frozenset[Definition] = frozenset()
    match None if number == NOTHING else program.summaries[file].terms[number]:
        case Defined(Kind.CLASS, cls):
            return frozenset({ClassId(file, cls)})
        case OneOf(choices):
            found = frozenset((file, choice) for choice in choices)
        case Variable(name):
            found = variable(program, file, name)
        case Imported(dotted) if start := program.modules.locate(dotted, file):
            found = frozenset({start.module})
            for name in start.names:
                modules = (each for part in found for each in _named(program, part) if isinstance(each, str))
                found = frozenset().union(*(definitions(program, module, name) for module in modules))
    return frozenset().union(*(_named(program, each) for each in found))


def named_classes(program: Program, file: str, term: int) -> list[ClassId]:
    return sorted(each for each in _named(program, (file, term)) if isinstance(each, ClassId))


@query()
def bases(program: Program, cls: ClassId) -> Sequence[ClassId]:
    return [base for term in program.cls(cls).bases for base in named_classes(program, cls.file, term)]


def lineage(program: Program, cls: ClassId) -> Iterator[ClassId]:
    """The class and its bases in the project, in the order in which Python looks for an attribute."""
    return reversed(ranks(program, cls))


@query()
def ranks(program: Program, cls: ClassId) -> dict[ClassId, int]:
    """The lineage from its far end, each class with its place. Each class builds on that of its one base."""
    direct = bases(program, cls)
    if len(direct) == 1 and not _has_cycle(program, cls):
        above = ranks(program, direct[0])
        return {**above, cls: len(above)}
    return {each: rank for rank, each in enumerate(reversed(_merged(program, cls)))}


@query(True)
def _has_cycle(program: Program, cls: ClassId) -> bool:
    """Whether its single bases lead in a circle, as they seem to where a class takes the name of its base."""
    direct = bases(program, cls)
    return len(direct) == 1 and _has_cycle(program, direct[0])


def in_lineage(program: Program, cls: ClassId, classes: Collection[ClassId]) -> Iterable[ClassId]:
    """The classes of an index that are in its lineage, in order. No index holds a test's, so that gets all."""
    rank = ranks(program, cls)
    if cls.file not in program.sources:
        return reversed(rank)
    if len(classes) >= len(rank):
        return filter(classes.__contains__, reversed(rank))
    return sorted(filter(rank.__contains__, classes), key=rank.__getitem__, reverse=True)


def _merged(program: Program, cls: ClassId) -> list[ClassId]:
    """The lineage of a class with several bases: depth first, with a shared base after all that derive from it."""
    finished: list[ClassId] = []
    seen = set()

    def visit(current: ClassId) -> None:
        seen.add(current)
        for base in reversed(bases(program, current)):
            if base not in seen:
                visit(base)
        finished.append(current)

    visit(cls)
    return finished[::-1]


@query()
def descendants(program: Program, cls: ClassId) -> dict[ClassId, None]:
    direct = program.subclasses.get(cls, ())
    if len(direct) == 1 and direct[0] not in ranks(program, cls):
        return {direct[0]: None} | descendants(program, direct[0])
    waiting, found = [cls], dict[ClassId, None]()
    for current in waiting:
        new = [each for each in program.subclasses.get(current, ()) if each not in found and each != cls]
        waiting += new
        found.update(dict.fromkeys(new))
    return found


def heirs_among(program: Program, cls: ClassId, classes: Collection[ClassId]) -> list[ClassId]:
    """Those of the classes that derive from it."""
    heirs = descendants(program, cls)
    fewer, more = (heirs, classes) if len(heirs) < len(classes) else (classes, heirs)
    return [each for each in fewer if each in more]


def method_of(program: Program, cls: ClassId, *choices: str) -> FunctionId | None:
    """The first of these methods that the class has or inherits."""
    for name in choices:
        for owner in in_lineage(program, cls, program.definers.get(name, ())):
            if (method := program.cls(owner).methods.get(name)) is not None:
                return FunctionId(owner.file, method)
    return None


@query()
def overrides(program: Program, cls: ClassId, name: str) -> Sequence[FunctionId]:
    """The methods of this name that the subclasses have, of their own or from a mixin.

    Among very many, hooks are left out. They are hot without a caller, and such a call shows nothing of their values.
    """
    if name not in program.definers:
        return ()
    having = (*heirs_among(program, cls, program.definers[name]), *heirs_among(program, cls, program.mixed))
    found = sorted({method for heir in having if (method := method_of(program, heir, name))})
    return (
        found
        if len(found) <= MOST_GUESSES
        else [it for it in found if program.function(it).kind is not FunctionKind.HOOK]
    )
