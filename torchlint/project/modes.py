"""What a function's callers have set up, such as autograd or `eval()`, and what they do with it."""

from __future__ import annotations

from torchlint.knowledge.names import is_in_suite
from torchlint.project.heat import spot_heat
from torchlint.project.ids import ClassId, FunctionId, LoopId
from torchlint.project.linker import Linker, calls_in
from torchlint.project.loops import call_effects, loop_effects
from torchlint.project.modules import users
from torchlint.project.objects import Route, class_of
from torchlint.project.program import lineage, method_of
from torchlint.project.summary import Effects, FunctionKind, GradMode, Traits
from torchlint.project.terms import NOTHING, Known
from torchlint.queries import query
from torchlint.values import Kind


@query(False)
def is_called_without_grad(linker: Linker, function: FunctionId) -> bool:
    """Whether some caller has autograd off."""
    record = linker.function(function)
    if record.is_evaluation_hook and record.owner != NOTHING:
        return True
    return any(
        is_called_without_grad(linker, linker.holder(edge.call))
        if mode is GradMode.INHERITED
        else mode is not GradMode.ON
        for edge in linker.graph.edges_to(function)
        for mode in [linker.call(edge.call).grad_mode]
    )


def is_called_in_eval(linker: Linker, function: FunctionId) -> bool:
    edges = linker.graph.edges_to(function)
    return bool(edges) and all(linker.call(edge.call).follows_eval for edge in edges)


def flags_passed_on(linker: Linker, function: FunctionId) -> tuple[str, ...]:
    """The parameters for which a hot caller passes `True`, and as `self.name` those of its class's constructor."""
    found, owner = _passed_true(linker, function, True), linker.function(function).owner
    maker = None if owner == NOTHING else method_of(linker, ClassId(function.file, owner), "__init__")
    return (*found, *(f"self.{name}" for name in (_passed_true(linker, maker, False) if maker else ())))


@query()
def _passed_true(linker: Linker, function: FunctionId, must_be_hot: bool) -> tuple[str, ...]:
    found = set()
    for edge in linker.graph.edges_to(function):
        call, terms = linker.call(edge.call), linker.summaries[edge.call.file].terms
        positional = linker.function(function).positional[edge.offset :] if edge.offset >= 0 else ()
        given = (*zip(positional, call.args, strict=False), *call.keywords.items())
        on = [name for name, at in given if at != NOTHING and type(it := terms[at]) is Known and it.value.const is True]
        is_usual = on and edge.route is Route.CALLED and not call.is_optional
        if is_usual and (not must_be_hot or spot_heat(linker, edge.call.file, call.spot).is_hot):
            found.update(on)
    return tuple(sorted(found))


def is_used_elsewhere(linker: Linker, function: FunctionId) -> bool:
    """Whether another file, other than a test, calls it or imports it or its class."""
    edges = linker.graph.edges_to(function)
    return bool(_importers(linker, function)) or any(edge.call.file != function.file for edge in edges)


def is_result_used_elsewhere(linker: Linker, function: FunctionId) -> bool:
    """Unless each such file is seen to call it, and drops what it returns."""
    edges = [edge for edge in linker.graph.edges_to(function) if edge.call.file != function.file]
    return not _importers(linker, function) <= {edge.call.file for edge in edges} or any(
        edge.is_handed or linker.call(edge.call).is_used for edge in edges
    )


def _importers(linker: Linker, function: FunctionId) -> frozenset[str]:
    record = linker.function(function)
    name = record.name if record.owner == NOTHING else linker.cls(ClassId(function.file, record.owner)).name
    return _users_outside_tests(linker, function.file, name)


@query()
def _users_outside_tests(linker: Linker, file: str, name: str) -> frozenset[str]:
    return frozenset(other for other in users(linker.modules, file, name) if not is_in_suite(other))


def ends_queued_work(linker: Linker, function: FunctionId) -> bool:
    """Whether it is the `__exit__` of a `with` that leaves work queued on the device."""
    return linker.function(function).name == "__exit__" and function in _exits_of_queued_work(linker)


@query()
def _exits_of_queued_work(linker: Linker) -> set[FunctionId | None]:
    timed = ((file, term) for file, summary in linker.sources.items() for term in summary.timed)
    managers = (value for each in timed for value in linker.values.term(*each) if value.kind is Kind.INSTANCE)
    return {method_of(linker, cls, "__exit__") for cls in map(class_of, managers) if cls}


def called_in_steps(linker: Linker, file: str) -> tuple[str, ...]:
    """The methods that another file's training loop calls on every pass, if the file has a cache to empty."""
    classes = linker.summaries[file].classes
    if not any(cls.traits & Traits.HAS_CACHE for cls in classes):
        return ()
    methods = ((name, FunctionId(file, at)) for cls in classes for name, at in cls.methods.items())
    plain = ((name, method) for name, method in methods if linker.function(method).kind is not FunctionKind.HOOK)
    return tuple(sorted({name for name, method in plain if _is_called_in_steps(linker, method)}))


def _is_called_in_steps(linker: Linker, method: FunctionId) -> bool:
    edges = (edge for edge in linker.graph.edges_to(method) if edge.call.file != method.file and not edge.is_handed)
    return any(
        call.is_unconditional
        and call.spot.loop != NOTHING
        and loop_effects(linker, LoopId(file, call.spot.loop)) & Effects.TRAINS
        for file, call in ((edge.call.file, linker.call(edge.call)) for edge in edges)
    )


def given_losses(linker: Linker, function: FunctionId) -> tuple[str, ...]:
    """The parameters for which a caller passes a loss that it backpropagates itself."""
    parameters, edges = linker.function(function).positional, linker.graph.edges_to(function)
    positions = {at + edge.offset for edge in edges for at in linker.call(edge.call).losses}
    return tuple(name for at, name in enumerate(parameters) if at in positions)


def is_data_parallel(linker: Linker, function: FunctionId) -> bool:
    """Whether it takes a gradient, and it, its class or a caller wraps a model in `DistributedDataParallel`."""
    trains = any(call_effects(linker, call) & Effects.TRAINS for call in calls_in(linker, function))
    return trains and _is_wrapped_around(linker, function)


@query(False)
def _is_wrapped_around(linker: Linker, function: FunctionId) -> bool:
    owner = linker.function(function).owner
    classes = () if owner == NOTHING else lineage(linker, ClassId(function.file, owner))
    methods = (FunctionId(cls.file, method) for cls in classes for method in linker.cls(cls).methods.values())
    return any(_wraps(linker, each) for each in (function, *methods)) or any(
        _is_wrapped_around(linker, linker.holder(edge.call)) for edge in linker.graph.edges_to(function)
    )


@query(False)
def _wraps(linker: Linker, function: FunctionId) -> bool:
    """Whether it wraps a model itself, or by a helper that does not train."""
    return any(
        linker.call(call).effects & Effects.WRAPS
        or (not call_effects(linker, call) and any(_wraps(linker, callee) for callee in linker.callees(call)))
        for call in calls_in(linker, function)
    )
