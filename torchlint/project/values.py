"""What other files show of a file's parameters, of the results of its calls, and of what its classes inherit."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from torchlint.knowledge import ops
from torchlint.project.context import Fact, Facts
from torchlint.project.heat import function_heat, spot_heat
from torchlint.project.linker import Linker, Ref
from torchlint.project.loops import each_pass_does
from torchlint.project.objects import (
    CALLS,
    Atom,
    Caller,
    attribute,
    callees,
    evaluate,
    fact_of,
    lineage,
    passed,
    passed_to_hook,
    result,
)
from torchlint.project.summary import NOTHING, FunctionKind

_UNKNOWN = Fact()
_VAGUE = ("UNKNOWN", "MAYBE")
_DATA = ("TENSOR", "ARRAY", "LOADER")
_MOST_NESTING = 2
_MISFITS = {
    "TENSOR": {"SEQUENCE", "MAPPING", "ARRAY", "NUMBER", "INSTANCE"},
    "DEVICE": {"DTYPE", "TENSOR"},
}


def arguments(linker: Linker, file: str, number: int) -> Facts:
    record, found = linker.function((file, number)), {}
    if record.nature in (FunctionKind.HOOK, FunctionKind.NEVER):
        return {}
    for name, (kind, annotation) in record.parameters.items():
        if kind not in (*_VAGUE, "TENSOR", "SEQUENCE", "MAPPING", "LOADER"):
            continue
        by_caller = {
            caller: _facts(linker, atoms, _MOST_NESTING) or (_UNKNOWN,)
            for caller, atoms in passed(linker, (file, number), name, CALLS + 1)
            if caller.file != file or any(atom[0] == "fact" and atom[1] != file for atom in atoms)
        }
        given = list(by_caller.values())
        if any(_is_news(facts, kind) for facts in given) and len(set(given)) > 1:
            # A finding is about the hot calls, whatever the others pass.
            given = [facts for caller, facts in by_caller.items() if _is_hot(linker, caller)] or given
        given += [] if annotation == NOTHING else [_facts(linker, evaluate(linker, file, annotation, 0), 1)]
        facts = tuple(sorted({fact for facts in given for fact in facts}))
        if _is_news(facts, "TENSOR" if _sets_up(linker, (file, number)) else kind):
            found[name] = facts
    return found


def misdeclared(linker: Linker, function: Ref) -> tuple[str, ...]:
    """The parameters for a tensor or a device to which another file passes something else."""
    record, found = linker.function(function), []
    for name, (kind, _) in record.parameters.items():
        if kind not in _MISFITS:
            continue
        # No safe fix believes that a hook is given a tensor, so that is not worth reading the users of its class.
        is_searched = kind == "DEVICE" and record.nature == FunctionKind.HOOK and record.owner != NOTHING
        calls = passed_to_hook(linker, function, name) if is_searched else passed(linker, function, name, CALLS + 1)
        facts = (fact for caller, atoms in calls if caller.file != function[0] for fact in _facts(linker, atoms, 1))
        found += [name] * any(fact.kind in _MISFITS[kind] for fact in facts)
    return tuple(found)


def _sets_up(linker: Linker, function: Ref) -> bool:
    """There, that a value is a tensor is not worth a second check of the file. That it is none still is."""
    nature = linker.function(function).nature
    if nature not in (FunctionKind.SET_UP, FunctionKind.COMPUTES):
        return nature == FunctionKind.ONCE
    return function_heat(linker, function).is_cold and not each_pass_does(linker, *function, NOTHING)


def _is_hot(linker: Linker, caller: Caller) -> bool:
    return spot_heat(linker, caller.file, linker.summary(caller.file).calls[caller.call].spot).is_hot


def results(linker: Linker, file: str) -> dict[int, Facts]:
    found: dict[tuple[int, str], set[Fact]] = {}
    known: dict[tuple[int, str], str] = {}
    summary = linker.summary(file)
    for number, call in enumerate(summary.calls):
        nature = summary.functions[call.spot.function].nature
        runs = callees(linker, file, number, CALLS) if call.gives and nature != FunctionKind.NEVER else ()
        # What a module gives is taken for a model's result as it is.
        if not runs or any(linker.function(callee).name == "forward" for callee in runs):
            continue
        atoms = result(linker, file, number, CALLS)
        if any(other != file for other, _ in runs):
            key = call.spot.function, call.spelled
            found.setdefault(key, set()).update(_facts(linker, atoms, _MOST_NESTING) or (_UNKNOWN,))
            known[key] = "TENSOR" if _sets_up(linker, (file, call.spot.function)) else call.gives
    news: dict[int, dict[str, tuple[Fact, ...]]] = {}
    for (function, spelled), facts in found.items():
        # Of calls that are spelled alike, only what holds of all can be told.
        if len({fact.kind for fact in facts} - {"UNKNOWN"}) <= 1 and _is_news(facts, known[function, spelled]):
            news.setdefault(function, {})[spelled] = tuple(sorted(facts))
    return dict(news)


def inherited(linker: Linker, file: str, number: int) -> Facts:
    found: dict[str, tuple[Fact, ...]] = {}
    for other, base in lineage(linker, (file, number)):
        for name in linker.summary(other).classes[base].attributes if other != file else ():
            if linker.modules.has_attribute(file, name):
                facts = _facts(linker, attribute(linker, ("instance", other, base), name, 0), 1)
                found |= {name: facts} if any(map(_holds_data, facts)) else {}
    return found


def _is_news(facts: Collection[Fact], known: str) -> bool:
    """Whether they could change a finding, in a file that takes the value for the `known` kind."""
    if not facts:
        return False
    if known == "LOADER":  # Only its name says so.
        return all(
            fact.role == "PINNED" or fact.kind == "SEQUENCE" for fact in facts if fact.kind not in _VAGUE
        ) and any(map(_holds_data, facts))
    if all(fact.place == "HOST" and fact.kind != "STRING" for fact in facts) or any(map(_is_special, facts)):
        return True
    if known == "MAYBE":
        return all(fact.kind == "NUMBER" for fact in facts)
    return known != "TENSOR" and any(
        _holds_data(fact) or fact.kind in ("MAYBE", "DEVICE") or _is_op(fact) for fact in facts
    )


def _is_special(fact: Fact) -> bool:
    """Whether it is more than a tensor, which a file can mostly tell by its use."""
    if fact.is_mask or fact.kind in ("ARRAY", "LOADER") or fact.role == "SELDOM":
        return True
    return any(_is_special(inner) or inner.place == "HOST" for inner in fact.item if inner.kind != "STRING")


def _is_op(fact: Fact) -> bool:
    return fact.kind == "IMPORT" and fact.text.removeprefix("torch.") in ops.FUNCTIONS


def _holds_data(fact: Fact) -> bool:
    return fact.kind in _DATA or bool(fact.fields) or any(map(_holds_data, fact.item))


def _facts(linker: Linker, atoms: Iterable[Atom], nesting: int) -> tuple[Fact, ...]:
    found = {fact for atom in atoms if (fact := _fact(linker, atom, nesting)) is not None}
    # That it may be a tensor is what a file says for want of anything better.
    if any(fact.kind not in _VAGUE for fact in found):
        found = {fact for fact in found if fact.kind != "MAYBE" or fact.role != "RESULT"}
    return tuple(sorted(found))


def _fact(linker: Linker, atom: Atom, nesting: int) -> Fact | None:
    if atom[0] == "fact":
        return fact_of(linker, atom)
    if atom[0] == "container" and nesting:
        _, kind, item, items = linker.summary(atom[1]).terms[atom[2]]
        inner = [_facts(linker, evaluate(linker, atom[1], term, 0), nesting - 1) for term in (item, *items)]
        return Fact(kind, item=inner[0], items=tuple(inner[1:]))
    if atom[0] == "instance" and nesting:
        classes = [linker.summary(file).classes[number] for file, number in lineage(linker, atom[1:])]
        if any(cls.is_module for cls in classes):
            return Fact("MODULE")
        names = sorted({name for cls in classes for name in cls.attributes})
        fields = ((name, _facts(linker, attribute(linker, atom, name, 0), 0)) for name in names)
        return Fact("INSTANCE", fields=tuple(field for field in fields if any(map(_holds_data, field[1]))))
    return None if atom[0] == "parameter" else _UNKNOWN
