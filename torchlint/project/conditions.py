"""Which branches the project closes: by a flag or a type that all callers agree on, or by an interval."""

from __future__ import annotations

from torchlint.project.context import Level
from torchlint.project.ids import CallId, ClassId, FunctionId
from torchlint.project.linker import Linker
from torchlint.project.objects import is_literal
from torchlint.project.program import lineage
from torchlint.project.summary import IS_TENSOR, Condition, FunctionKind
from torchlint.project.terms import NOTHING, Attribute, Defined, Derivation, Derived, Known, OneOf, Parameter, Result
from torchlint.queries import query
from torchlint.values import Kind, Role, Value

_PLAIN_DATA = {Kind.NUMBER, Kind.STRING, Kind.ARRAY}
_SETS_UP = (FunctionKind.CONSTRUCTOR, FunctionKind.SET_UP, FunctionKind.COMPUTES)


@query()
def most_heat(linker: Linker, file: str, number: int) -> Level:
    """The most that code under a condition can have, with those around that condition."""
    if number == NOTHING:
        return Level.STEP
    condition = linker.summaries[file].conditions[number]
    return min(most_heat(linker, file, condition.outer), lets_through(linker, file, condition))


def lets_through(linker: Linker, file: str, condition: Condition) -> Level:
    if linker.given.heats:
        return linker.given.coolings.get((condition.function, condition.spelled), Level.STEP)
    if tuple(condition.literals) == IS_TENSOR:
        kinds = {value.kind for value in linker.values.term(file, condition.term)} - {Kind.NONE}
        return Level.NEVER if kinds and kinds <= _PLAIN_DATA else Level.STEP
    term = linker.summaries[file].terms[condition.term]
    is_predicate = type(term) is Result and bool(linker.callees(CallId(file, term.call)))
    if not is_predicate and not _may_be_fixed(linker, file, condition.term):
        return Level.STEP
    values = linker.values.term(file, condition.term)
    open_values = [value for value in values if _outcome(condition, value) is not (not condition.outcome)]
    if values and not open_values:
        return Level.NEVER
    if type(term) is Parameter and _only_set_up_opens(linker, FunctionId(file, term.function), term.name, condition):
        return Level.SELDOM
    is_interval = condition.outcome and not condition.literals and all(it.role is Role.SELDOM for it in open_values)
    return Level.SELDOM if values and is_interval else Level.STEP


def _only_set_up_opens(linker: Linker, function: FunctionId, name: str, condition: Condition) -> bool:
    """Whether other callers close the branch, and each that passes a flag to open it builds, converts or saves."""
    opening, edges = [], linker.graph.edges_to(function)
    default = linker.function(function).inputs[name].default if name in linker.function(function).inputs else NOTHING
    for edge in edges:
        written = linker.values.passing.written(edge, name)
        is_default = written is None and not linker.call(edge.call).keywords.keys() & {"*", "**"}
        given = linker.values.term(
            *((function.file, default) if is_default else (edge.call.file, NOTHING if written is None else written))
        )
        if any(_outcome(condition, value) is not (not condition.outcome) for value in given):
            opening.append(linker.function(linker.holder(edge.call)).kind)
    return 0 < len(opening) < len(edges) and all(kind in _SETS_UP for kind in opening)


@query(False)
def _may_be_fixed(linker: Linker, file: str, number: int) -> bool:
    """Whether only literals lead to the term, by way of parameters and attributes. Most terms fail this quickly."""
    terms = linker.summaries[file].terms
    match term := None if number == NOTHING else terms[number]:
        case Known():
            return is_literal(term.value)
        case OneOf():
            return all(_may_be_fixed(linker, file, choice) for choice in term.choices)
        case Derived(Derivation.SAME, [operand]):
            return _may_be_fixed(linker, file, operand)
        case Parameter():
            function, written = FunctionId(file, term.function), linker.values.passing.written
            edges = () if linker.function(function).kind is FunctionKind.HOOK else linker.graph.edges_to(function)
            given = ((edge.call.file, written(edge, term.name)) for edge in edges)
            return bool(edges) and all(each is None or _may_be_fixed(linker, other, each) for other, each in given)
        case Attribute() if term.owner != NOTHING and type(owner := terms[term.owner]) is Defined:
            classes = lineage(linker, ClassId(file, owner.number)) if owner.kind is Kind.INSTANCE else ()
            stored = [(cls.file, own[term.name]) for cls in classes if term.name in (own := linker.cls(cls).attributes)]
            return bool(stored) and all(_may_be_fixed(linker, *each) for each in stored)
    return False


def _outcome(condition: Condition, value: Value) -> bool | None:
    """How the test comes out for the value, if that is a literal."""
    if not is_literal(value):
        return None
    return value.const in condition.literals if condition.literals else bool(value.const)
