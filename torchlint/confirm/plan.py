"""The plan for a traced program: its syncs and other overheads, ranked by their weights."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from torchlint.confirm import weights
from torchlint.confirm.child.protocol import Clock
from torchlint.confirm.frames import short_name
from torchlint.confirm.overheads import Overhead
from torchlint.confirm.remedies import Remedy
from torchlint.confirm.results import ConfirmResults
from torchlint.confirm.step_costs import OUTSIDE, CodeLine, Phase, StepCosts, SyncSource
from torchlint.plan.model import Change, ChangeKind, CodePlace, Line, Plan, Share, ranked
from torchlint.plan.text import numbered
from torchlint.wording import counted, mean

_ENDS = {
    Clock.OPTIMIZER: "the optimizer's step",
    Clock.BACKWARD: "a backward pass",
    Clock.MODULE: "a call of `{}`",
    Clock.WEIGHTLESS: "a call of `{}`",
}
_LEADS = ("This change removes", "These two changes remove", "These three changes remove")
_SYNC, _OP = "sync", "op"


def place_of(line: CodeLine | None) -> CodePlace:
    if line is None or line == OUTSIDE:
        return CodePlace(function="no project line")
    return CodePlace(line.filename, line.row, code=line.code)


def line_of(source: SyncSource) -> Line:
    via = source.via
    notes = (f"in {short_name(via)}:{via.row} ({via.function})",) if via else ()
    return Line(place_of(source.place), _in_words({_SYNC: source.syncs}), source.cause, notes)


def changes_of(sources: Iterable[SyncSource], overheads: Iterable[Overhead] = ()) -> dict[Change, dict[str, float]]:
    """One change for each remedy, best first, with how many of each thing it removes."""
    groups: dict[Remedy, list[tuple[Overhead, Line]]] = defaultdict(list)
    for each in overheads:
        line = Line(place_of(each.place), _in_words({each.noun: each.amount}), "", (), each.finding)
        groups[Remedy(each.advice)].append((each, line))
    for source in sources:
        remedy, syncs = source.remedy, source.syncs
        cost = Overhead(remedy.kind, remedy.advice, source.place, syncs, _SYNC, syncs * weights.SYNC)
        groups[remedy].append((cost, line_of(source)))
    found = {}
    for remedy, group in groups.items():
        group.sort(key=lambda part: -part[0].weight)
        amounts: dict[str, float] = defaultdict(float)
        for cost, _ in group:
            amounts[cost.noun] += cost.amount
        lines = tuple(line for cost, line in group if cost.place is not None)
        weight = sum(cost.weight for cost, _ in group)
        found[Change(group[0][0].kind, remedy.advice, weight, _in_words(amounts), lines, remedy.removes)] = amounts
    return {change: found[change] for change in ranked(found)}


def plan_of(results: ConfirmResults) -> Plan:
    step_costs = results.step_costs
    phase = Phase.EVERY_STEP if step_costs.is_measured else Phase.SET_UP
    changes = changes_of((each for each in step_costs.sources if each.phase is phase), results.overheads)
    ops = step_costs.means["ops"] if step_costs.means else sum(counts.ops for counts in results.lines.values())
    whole = {_SYNC: step_costs.syncs if step_costs.is_measured else step_costs.total, _OP: ops}
    answer = f"{_in_words(whole)} {'a step' if step_costs.is_measured else 'in the whole run'}."
    first = numbered(list(changes))
    removed = {noun: sum(changes[change][noun] for change in first) for noun in whole}
    if any(removed.values()):
        answer += f" {_LEADS[len(first) - 1]} up to {_in_words({noun: n for noun, n in removed.items() if n})}."
    basis = _basis(step_costs)
    shares = tuple(_shares(whole, results.overheads)) if changes else ()
    if shares:
        basis += f" Shares and order go by weights from real traces: a sync counts as {weights.SYNC // weights.OP} ops."
    return Plan(answer, basis, shares, tuple(changes))


def _in_words(amounts: Mapping[str, float]) -> str:
    return " and ".join(counted(mean(amount), noun) for noun, amount in amounts.items())


def _shares(whole: Mapping[str, float], overheads: list[Overhead]) -> Iterator[Share]:
    parts = {
        ChangeKind.SYNC: (whole[_SYNC] * weights.SYNC, {_SYNC: whole[_SYNC]}),
        ChangeKind.LAUNCH: (whole[_OP] * weights.OP, {_OP: whole[_OP]}),
    }
    for each in overheads:
        if each.kind in (ChangeKind.LOADER, ChangeKind.MODE):
            weight, amounts = parts.get(each.kind, (0, {}))
            parts[each.kind] = weight + each.weight, amounts | {each.noun: amounts.get(each.noun, 0) + each.amount}
    total = sum(weight for weight, _ in parts.values())
    return (Share(kind.value, weight / total, _in_words(amounts)) for kind, (weight, amounts) in parts.items() if total)


def _basis(step_costs: StepCosts) -> str:
    if not step_costs.steps:
        return "No step was measured: no optimizer stepped, no backward pass ran, and no model ran on the GPU."
    ends = f"A step ends at {_ENDS[step_costs.clock].format(step_costs.keeper)}"
    if step_costs.calls > 1:
        ends = f"A step is a round of the layers, with {mean(step_costs.calls)} calls of `{step_costs.keeper}`"
    if not step_costs.is_measured:
        return f"No step was measured. {ends}, and the only one holds the set-up."
    kind = "processes" if step_costs.phases == step_costs.processes else "phases"
    among = f", in the busiest of {step_costs.phases} {kind}" if step_costs.phases > 1 else ""
    occasional = sum(source.per_step for source in step_costs.sources if source.phase is Phase.OCCASIONAL)
    apart = f" Occasional work, listed above, is {mean(occasional)} of its syncs." if occasional else ""
    return f"{ends}. The mean is of steps 2 to {step_costs.steps:,}{among}.{apart}"
