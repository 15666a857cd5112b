"""What a term may be, across files; and from that, what each call runs and what calls each function.

Callers give parameters their values, and the values of receivers give callers. Rather than solve the two together,
each `depth` takes its parameters from the callers that the one below found. Depth 0 knows no parameter.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from torchlint.knowledge import names, ops
from torchlint.project.context import Fact
from torchlint.project.linker import Linker, Ref, contents
from torchlint.project.modules import exports, join, namesakes, starred, users
from torchlint.project.summary import NOTHING, Call, FunctionKind
from torchlint.queries import query

Atom = tuple[Any, ...]
"""One thing that a term may be:

module MODULE, foreign DOTTED           of the project; imported from outside it
alien                                   an instance of a class from outside it
function, class, instance, super        each with a file and a number
parameter FILE FUNCTION NAME            whatever a caller that is not seen may pass
fact FILE TERM, container FILE TERM     what such a term says
"""
Atoms = frozenset[Atom]

CALLS = 1
"""The depth at which calls are resolved. Values are taken from the next."""
UNKNOWN: Atoms = frozenset({("unknown",)})

_NONE: Atoms = frozenset()
_ALIEN: Atoms = frozenset({("alien",)})
_TOO_MANY: Atoms = frozenset({("unknown",), ("too many",)})
_MOST_ATOMS = 24
_MOST_FILES = 20
"""In how many files a method's name may stand and still be looked for in all, and a parameter's values be sought."""
_NOT_THE_PROJECTS = frozenset(ops.METHODS.union(*map(dir, (list, dict, set, str, bytes))))


class Caller(NamedTuple):
    file: str
    call: int
    is_handed: bool = False
    """Whether the function is only an argument of the call."""


def _union(parts: Iterable[Atoms]) -> Atoms:
    found = _NONE.union(*parts)
    return _TOO_MANY if len(found) > _MOST_ATOMS or found >= _TOO_MANY else found


@query(_NONE)
def evaluate(linker: Linker, file: str, term: int, depth: int) -> Atoms:
    if term == NOTHING:
        return UNKNOWN
    kind, *parts = linker.summary(file).terms[term]
    if kind in ("fact", "container"):
        return frozenset({(kind, file, term)})
    if kind in ("function", "class", "self", "super"):
        return frozenset({("instance" if kind == "self" else kind, file, parts[0])})
    if kind == "import":
        return _imported(linker, file, parts[0])
    if kind == "global":
        own = linker.summary(file).variables.get(parts[0])
        return _variable(linker, file, parts[0]) or UNKNOWN if own is None else evaluate(linker, file, own, 0)
    if kind == "parameter":
        return parameter(linker, (file, parts[0]), parts[1], depth)
    if kind == "result":
        return result(linker, file, parts[0], depth)
    if kind == "any":
        return _union(evaluate(linker, file, part, depth) for part in parts)
    atoms = evaluate(linker, file, parts[0], depth)
    if atoms == _TOO_MANY:
        return atoms
    if kind == "instance":
        return frozenset(("instance", *atom[1:]) for atom in atoms if atom[0] == "class")
    if kind == "object":
        return frozenset(atom for atom in atoms if atom[0] in ("instance", "parameter", "unknown"))
    if kind == "item":
        return _union(_item(linker, atom, parts[1], depth) for atom in atoms)
    return _union(attribute(linker, atom, parts[1], depth) for atom in atoms)


def fact_of(linker: Linker, atom: Atom) -> Fact:
    return Fact(*linker.summary(atom[1]).terms[atom[2]][1:])


def _imported(linker: Linker, file: str, dotted: str) -> Atoms:
    if (start := linker.modules.locate(dotted, file)) is None:
        return frozenset({("foreign", dotted)})
    atoms: Atoms = frozenset({("module", start[0])})
    for name in start[1]:
        atoms = _union(attribute(linker, atom, name, 0) for atom in atoms)
    return atoms


@query(_NONE)
def _variable(linker: Linker, file: str, name: str) -> Atoms:
    modules = linker.modules
    if file in modules.outlines and name not in exports(modules, file):
        return _NONE
    if (term := linker.summary(file).variables.get(name)) is not None:
        return evaluate(linker, file, term, 0)
    return (
        _union(_variable(linker, other, name) for other in starred(modules, file))
        if file in modules.outlines
        else _NONE
    )


def _item(linker: Linker, atom: Atom, position: int | None, depth: int) -> Atoms:
    if atom[0] != "container":
        return _TOO_MANY if atom[0] == "too many" else UNKNOWN
    _, _, item, items = linker.summary(atom[1]).terms[atom[2]]
    return evaluate(linker, atom[1], items[position] if position is not None and position < len(items) else item, depth)


def attribute(linker: Linker, atom: Atom, name: str, depth: int) -> Atoms:
    kind = atom[0]
    if kind == "module":
        file, inner = linker.modules.files.get(atom[1]), join(atom[1], name)
        found = _NONE if file is None else _variable(linker, file, name)
        return found | {("module", inner)} if linker.modules.exists(inner) else found
    if kind == "foreign":
        return frozenset({atom})
    if kind not in ("class", "instance", "super"):
        return _TOO_MANY if kind == "too many" else UNKNOWN
    stored = []
    for file, number in lineage(linker, atom[1:])[kind == "super" :]:
        cls = linker.summary(file).classes[number]
        if (method := cls.methods.get(name)) is not None:
            function = linker.function((file, method))
            is_read = function.is_property
            return (
                evaluate(linker, file, function.result, depth) if is_read else frozenset({("function", file, method)})
            )
        if name in cls.attributes:
            stored.append(evaluate(linker, file, cls.attributes[name], depth))
    return _union(stored) if stored else UNKNOWN


@query()
def lineage(linker: Linker, cls: Ref) -> list[Ref]:
    """The class, and then its bases in the project, the nearer first."""
    found = [cls]
    for current in found:
        found += (base for base in _bases(linker, current) if base not in found)
    return found


def _bases(linker: Linker, cls: Ref) -> Iterator[Ref]:
    file, number = cls
    for term in linker.summary(file).classes[number].bases:
        # Only a plain name is followed, so that a lineage never depends on itself.
        if term != NOTHING and linker.summary(file).terms[term][0] in ("import", "class", "global"):
            yield from sorted(atom[1:] for atom in evaluate(linker, file, term, 0) if atom[0] == "class")


def method_of(linker: Linker, atom: Atom, *choices: str) -> Iterator[Ref]:
    """The first of these methods that a class or an instance has."""
    for name in choices:
        for file, number in lineage(linker, atom[1:]):
            if (method := linker.summary(file).classes[number].methods.get(name)) is not None:
                yield file, method
                return


@query(_NONE)
def parameter(linker: Linker, function: Ref, name: str, depth: int) -> Atoms:
    file, number = function
    record = linker.function(function)
    annotation = record.parameters[name][1]
    parts = [frozenset({("parameter", file, number, name)})]
    parts += [] if annotation == NOTHING else [evaluate(linker, file, annotation, 0)]
    if depth and record.nature != FunctionKind.HOOK:
        parts += (atoms for _, atoms in passed(linker, function, name, depth))
    return _union(parts)


def passed(linker: Linker, function: Ref, name: str, depth: int) -> Iterator[tuple[Caller, Atoms]]:
    """What is called all over a project is given all sorts of things, so those callers are not read."""
    is_widely_used = len({other for other, _ in _places(linker, function)}) > _MOST_FILES
    for caller in () if is_widely_used else callers(linker, function, depth - 1):
        term = _argument(linker, linker.summary(caller.file).calls[caller.call], function, name)
        if term is not None and not caller.is_handed:
            yield caller, evaluate(linker, caller.file, term, depth)


def passed_to_hook(linker: Linker, hook: Ref, name: str) -> Iterator[tuple[Caller, Atoms]]:
    """The same for a method such as `forward`. Its heat needs no caller, so `callers` looks in no other file."""
    record = linker.function(hook)
    owner = linker.summary(hook[0]).classes[record.owner].name
    for file in sorted({file for file, _ in users(linker.modules, hook[0], owner)}):
        index = contents(linker, file)
        for call in sorted({*index.of_objects, *index.named.get(record.name, ())}):
            term = _argument(linker, linker.summary(file).calls[call], hook, name)
            if term is not None and hook in callees(linker, file, call, CALLS):
                yield Caller(file, call), evaluate(linker, file, term, CALLS)


def _argument(linker: Linker, call: Call, function: Ref, name: str) -> int | None:
    given = {**dict(zip(linker.function(function).positional, call.args, strict=False)), **call.keywords}
    return given.get(name, given.get("*"))


@query(_NONE)
def result(linker: Linker, file: str, number: int, depth: int) -> Atoms:
    call = linker.summary(file).calls[number]
    atoms = evaluate(linker, file, call.target, depth)
    parts = [frozenset({("instance", *atom[1:])}) for atom in atoms if atom[0] == "class"]
    is_class = call.name[:1].isupper() or call.name in names.PASS_THROUGH
    others = (atom for atom in atoms if atom[0] not in _CALLABLE)
    parts += (
        [_TOO_MANY] if atoms == _TOO_MANY else (_ALIEN if a[0] == "foreign" and is_class else UNKNOWN for a in others)
    )
    for callee in callees(linker, file, number, depth):
        record = linker.function(callee)
        for atom in evaluate(linker, callee[0], record.result, 0) if record.name != "__init__" else ():
            # A function that returns its parameter gives what this call passes, whatever other calls do.
            term = _argument(linker, call, callee, atom[3]) if atom[:3] == ("parameter", *callee) else None
            parts.append(frozenset({atom}) if term is None else evaluate(linker, file, term, depth))
    return _union(parts)


_CALLABLE = ("function", "class", "instance", "module")


@query(())
def callees(linker: Linker, file: str, number: int, depth: int) -> tuple[Ref, ...]:
    summary = linker.summary(file)
    call = summary.calls[number]
    found = {(file, function) for function in call.local}
    if call.target == NOTHING:
        return tuple(sorted(found))
    for atom in evaluate(linker, file, call.target, depth):
        if atom[0] == "function":
            found.add(atom[1:])
        elif atom[0] == "class":
            found.update(method_of(linker, atom, "__init__"))
        elif atom[0] == "instance":
            found.update(method_of(linker, atom, "__call__", "forward"))
    term = summary.terms[call.target]
    if term[0] == "attribute" and not call.local and (not found or linker.modules.method_counts[call.name] == 1):
        guesses = _guesses(linker, call)
        if guesses and any(
            atom[0] in ("unknown", "parameter", "instance") for atom in evaluate(linker, file, term[1], depth)
        ):
            classes = (
                (home, cls) for home, name in guesses for cls in linker.summary(home).classes if name in ("", cls.name)
            )
            found.update((home, cls.methods[call.name]) for home, cls in classes if call.name in cls.methods)
    return tuple(sorted(found))


def certainly_runs(linker: Linker, caller: Caller, function: Ref) -> bool:
    """Not if it is one of several, an override, a guess by its name, or only handed over."""
    call = linker.summary(caller.file).calls[caller.call]
    if caller.is_handed or callees(linker, caller.file, caller.call, CALLS) != (function,):
        return False
    return bool(call.local) or any(atom[0] in _CALLABLE for atom in evaluate(linker, caller.file, call.target, CALLS))


def _guesses(linker: Linker, call: Call) -> list[tuple[str, str]]:
    """The files whose classes may answer a call on an unknown object, by its method's name or else by its own."""
    variable = call.spelled.rpartition(".")[0].rpartition(".")[2]
    by_method = [(home, "") for home in _homes(linker, call.name)]
    return by_method or (namesakes(linker.modules, variable, call.name) if variable.isidentifier() else [])


def _homes(linker: Linker, name: str) -> list[str]:
    """The files of the few classes that have a method of this name, unless other libraries' objects have one too."""
    is_common = name in _NOT_THE_PROJECTS or name in names.LIBRARY_METHODS
    return [] if is_common else linker.modules.definers(name)


@query()
def _places(linker: Linker, function: Ref) -> list[tuple[str, str]]:
    """The files in which to look for a function's calls, each with the name that a call would have."""
    file, record, modules = function[0], linker.function(function), linker.modules
    if file not in modules.outlines or record.nature == FunctionKind.HOOK:
        return [(file, record.name)]
    if record.owner == NOTHING:
        return users(modules, file, record.name)
    of_class = users(modules, file, linker.summary(file).classes[record.owner].name)
    if record.name == "__init__":
        return sorted({*of_class, *((other, record.name) for other, _ in of_class)})
    files = {other for other, _ in (*of_class, *lineage(linker, (file, record.owner)))}
    if record.name != "__call__":
        anywhere = modules.mentions.get(record.name, [])
        files = {other for other in files if modules.has_attribute(other, record.name)}
        files.update(anywhere if len(anywhere) <= _MOST_FILES or _homes(linker, record.name) else ())
    return [(other, record.name) for other in sorted(files | {file})]


@query(())
def callers(linker: Linker, function: Ref, depth: int) -> tuple[Caller, ...]:
    """Tests call anything, so those in other files do not count."""
    file, record = function[0], linker.function(function)
    found = {Caller(file, call) for call in contents(linker, file).local.get(function[1], ())}
    stands_for = {function, *_overridden(linker, function)}
    for other, name in _places(linker, function):
        functions = linker.summary(other).functions
        if not functions or (other != file and functions[0].nature == FunctionKind.NEVER):
            continue
        index = contents(linker, other)
        for call in index.of_objects if record.name == "__call__" else index.named.get(name, ()):
            runs = callees(linker, other, call, depth)
            if function in runs or (
                not stands_for.isdisjoint(runs) and _may_answer(linker, function, other, call, depth)
            ):
                found.add(Caller(other, call))
        for call, term in index.handing.get(name, ()):
            if ("function", *function) in evaluate(linker, other, term, 0):
                found.add(Caller(other, call, is_handed=True))
                found.update(_called_back(linker, function, other, call) if depth else ())
    return tuple(sorted(found))


def _called_back(linker: Linker, function: Ref, file: str, call: int) -> Iterator[Caller]:
    """The calls of a function that was handed to another, in that one's file."""
    for taker in {taker for taker, _ in callees(linker, file, call, 0)}:
        for inner in contents(linker, taker).of_objects:
            if function in callees(linker, taker, inner, CALLS):
                yield Caller(taker, inner)


def _overridden(linker: Linker, function: Ref) -> Iterator[Ref]:
    record = linker.function(function)
    if record.owner != NOTHING and record.name != "__init__":
        for base in lineage(linker, (function[0], record.owner))[1:]:
            yield from method_of(linker, ("class", *base), record.name)


def _may_answer(linker: Linker, override: Ref, file: str, call: int, depth: int) -> bool:
    """Whether the call's receiver may be of the override's class: it is a base's `self`, or was not made here."""
    summary = linker.summary(file)
    kind, receiver, *_ = summary.terms[summary.calls[call].target]
    if kind != "attribute" or receiver == NOTHING:
        return True
    if summary.terms[receiver][0] == "self":
        return (file, summary.terms[receiver][1]) in lineage(linker, (override[0], linker.function(override).owner))
    return any(atom[0] in ("parameter", "unknown") for atom in evaluate(linker, file, receiver, depth))
