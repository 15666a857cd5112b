"""The `Traits` of a class with all its bases, and of the code that a loader runs for each sample."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import reduce
from operator import or_

from torchlint.knowledge import names
from torchlint.project.ids import CallId, ClassId, FunctionId
from torchlint.project.linker import Linker, calls_in
from torchlint.project.objects import Callee, Edge, Route
from torchlint.project.program import bases, lineage, method_of, named_classes
from torchlint.project.sharing import origins
from torchlint.project.summary import Manner, Traits
from torchlint.queries import query

_FETCHES = ("__getitem__", "__getitems__", "__iter__", "__next__", "__call__")
_OF_ANY_METHOD = Traits.USES_GPU | Traits.SPLITS_WORK | Traits.KEEPS_HANDLE | Traits.KEEPS_LAMBDA
_OF_FETCHING = Traits.USES_GPU | Traits.SPLITS_WORK | Traits.KEEPS_STATE | Traits.NEEDS_ITS_PROCESS


def _union(traits: Iterable[int]) -> int:
    return reduce(or_, traits, 0)


def _methods(linker: Linker, cls: ClassId) -> Iterator[FunctionId]:
    """Its own and those of its bases, also where they are overridden."""
    return (FunctionId(owner.file, at) for owner in lineage(linker, cls) for at in linker.cls(owner).methods.values())


def definitions_of(linker: Linker, file: str, name: int | str) -> list[ClassId | FunctionId]:
    """The class of the file that has this number, or the classes and functions that a dotted name imports."""
    if isinstance(name, int):
        return [ClassId(file, name)]
    found = [value.const for value in linker.values.imported(file, name)]
    return [*(it for it in found if type(it) is ClassId), *(it.function for it in found if type(it) is Callee)]


@query()
def when_made(linker: Linker, cls: ClassId) -> int:
    """`IS_DISTRIBUTION`, `SKIPS_VALIDATION` and `MAKES_STATE`, which tell what it costs to make an instance."""
    found = Traits.MAKES_STATE * _makes_state(linker, cls)
    if _inherited(linker, cls) & Traits.IS_DISTRIBUTION:
        methods = _union(linker.function(method).traits for method in _methods(linker, cls))
        found |= Traits.IS_DISTRIBUTION | methods & Traits.SKIPS_VALIDATION
    return found


@query(0)
def _inherited(linker: Linker, cls: ClassId) -> int:
    return linker.cls(cls).traits | _union(_inherited(linker, base) for base in bases(linker, cls))


@query(False)
def _makes_state(linker: Linker, cls: ClassId) -> bool:
    """Whether it is a module whose constructors make weights or tables, or another such module."""
    constructor = method_of(linker, cls, "__init__") if _inherited(linker, cls) & Traits.IS_MODULE else None
    return constructor is not None and _constructs_state(linker, constructor)


@query(False)
def _constructs_state(linker: Linker, constructor: FunctionId) -> bool:
    return bool(linker.function(constructor).traits & Traits.MAKES_STATE) or any(
        _gives_state(linker, call) for call in calls_in(linker, constructor)
    )


def _gives_state(linker: Linker, call_id: CallId) -> bool:
    call = linker.call(call_id)
    if call.name == "__init__":
        return any(_constructs_state(linker, base) for base in linker.callees(call_id))
    is_plain = call.manner is Manner.CALLS and "elementwise_affine" not in call.keywords
    return is_plain and any(_makes_state(linker, made) for made in named_classes(linker, call_id.file, call.target))


@query()
def when_loading(linker: Linker, part: ClassId | FunctionId) -> int:
    """What a dataset, a transform or a `collate_fn` does, with all that it runs for each sample.

    `EDITS_SELF` says that some other method changes the object, which its user may call between epochs.
    """
    if type(part) is FunctionId:
        return _reached_from(linker, part) & _OF_FETCHING
    assert type(part) is ClassId
    methods = list(_methods(linker, part))
    fetches = [method for method in methods if linker.function(method).name in _FETCHES]
    constructors = (method for method in methods if linker.function(method).name in names.CONSTRUCTORS)
    found = _union(linker.function(method).traits for method in methods) & _OF_ANY_METHOD
    found |= _union(_reached_from(linker, method) for method in constructors) & _OF_ANY_METHOD
    found |= _union(_reached_from(linker, method) for method in fetches) & _OF_FETCHING
    others = _not_run_by(linker, set(methods), fetches)
    found |= Traits.EDITS_SELF * any(_is_setter(linker, method) for method in others)
    found |= Traits.ITERATES * any(_is_iterable_style(linker, each) for each in lineage(linker, part))
    found |= Traits.IS_INDEXED * (method_of(linker, part, "__getitem__") is not None)
    fetch = method_of(linker, part, "__getitem__", "__iter__")
    return found | Traits.DECODES * (fetch is not None and _decodes(linker, fetch))


def _edges_from(linker: Linker, function: FunctionId) -> Iterator[Edge]:
    return (edge for call in calls_in(linker, function) for edge in linker.graph.edges_from(call))


@query(0)
def _reached_from(linker: Linker, function: FunctionId) -> int:
    """The traits of the function and of all that it may run."""
    own = linker.function(function).traits | Traits.NEEDS_ITS_PROCESS * _imports_handle(linker, function.file)
    return own | _union(_reached_from(linker, edge.function) for edge in _edges_from(linker, function))


def _not_run_by(linker: Linker, methods: set[FunctionId], start: list[FunctionId]) -> set[FunctionId]:
    """The methods of a class that these do not lead to, by way of its own."""
    others, waiting = methods.difference(start), list(start)
    while waiting:
        run = others.intersection(edge.function for edge in _edges_from(linker, waiting.pop()))
        others -= run
        waiting += run
    return others


@query()
def _imports_handle(linker: Linker, file: str) -> bool:
    """Which of the file's functions read it is not recorded, so it counts for all."""
    return any(is_handle(linker, file, dotted) for dotted in linker.summaries[file].imports)


def is_handle(linker: Linker, file: str, dotted: str) -> bool:
    """Whether an imported variable belongs to one process."""
    return any(name in linker.summaries[other].bound_variables for other, name in origins(linker, file, dotted))


def _is_setter(linker: Linker, method: FunctionId) -> bool:
    if not linker.function(method).traits & Traits.EDITS_SELF:
        return False
    callers = [linker.function(linker.holder(edge.call)).name for edge in linker.graph.edges_to(method)]
    return not callers or any(name not in names.CONSTRUCTORS for name in callers)


def _is_iterable_style(linker: Linker, cls: ClassId) -> bool:
    is_declared = bool(_inherited(linker, cls) & Traits.ITERATES)
    return method_of(linker, cls, "__iter__") is not None and (is_declared or not method_of(linker, cls, "__getitem__"))


@query(False)
def _decodes(linker: Linker, function: FunctionId) -> bool:
    edges = _edges_from(linker, function)
    return bool(linker.function(function).traits & Traits.DECODES) or any(
        _decodes(linker, edge.function) for edge in edges if edge.route is not Route.GUESSED
    )
