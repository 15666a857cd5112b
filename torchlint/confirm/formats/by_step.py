"""The end of the report on a traced program. What matters most comes last, where a terminal leaves it in view."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from torchlint.confirm.child.protocol import Work
from torchlint.confirm.comparing import Comparison
from torchlint.confirm.plan import changes_of, line_of, place_of, plan_of
from torchlint.confirm.results import ConfirmResults
from torchlint.confirm.step_costs import CodeLine, Phase, StepCosts
from torchlint.evidence.criteria import Verdict
from torchlint.findings import Severity
from torchlint.output.terminal import BOLD, GREEN, RED, View
from torchlint.plan import text
from torchlint.plan.model import Plan
from torchlint.wording import counted, mean, plural, size

_APART = {
    Phase.ELSEWHERE: "In the steps of other processes or phases (a step):",
    Phase.OCCASIONAL: "Occasional work, which the mean includes (a step):",
}
_TOP = 3
"""How many lines each kind of work adds to its table."""


def background(results: ConfirmResults, view: View) -> Iterator[str]:
    """What is no sync of every step."""
    step_costs = results.step_costs
    set_up = [line_of(source) for source in step_costs.sources if source.phase is Phase.SET_UP]
    if set_up and step_costs.is_measured:
        yield from text.heading("Set-up, and what follows the last step (in the whole run):", view)
        yield from (*(row for rows in text.lines_of(set_up, view) for row in rows), "")
    for phase, title in _APART.items():
        if changes := changes_of(source for source in step_costs.sources if source.phase is phase):
            yield from (*text.heading(title, view), *text.changes_of(list(changes), view), "")
    yield from _work(results, view)
    if results.comparison and results.comparison.lines:
        yield from text.heading(f"The lines whose syncs a step differ from {results.comparison.name}:", view)
        rows = [
            (mean(line.before), "->", mean(line.after), name_of(line.place, view), line.code)
            for line in results.comparison.lines
        ]
        yield from (*text.table_lines(rows, ">>><"), "")


def answer(results: ConfirmResults, view: View) -> Iterator[str]:
    plan = plan_of(results)
    yield from text.render(plan, view)
    if ending := list(_ending(results, plan, view)):
        yield from ("", *ending)


def _ending(results: ConfirmResults, plan: Plan, view: View) -> Iterator[str]:
    for lead, rest in alarms(results, view):
        yield from text.led(lead, RED, rest, view)
    yield from text.start(plan, view)
    if earlier := results.comparison:
        yield from text.led("Against", BOLD, f" {earlier.name}: {_change(earlier, results.step_costs)}.", view)
    if results.budget is not None:
        outcome, why, steps = budget_outcome(results, results.budget)
        yield from text.led(outcome, GREEN if results.passes else RED, f" {why}", view)
        yield from (line for step in steps for line in text.paragraph(step, "-  "))


def alarms(results: ConfirmResults, view: View) -> Iterator[tuple[str, str]]:
    """What the plan leaves out though it matters. Each is a sentence, split after the words that stand out."""
    planned = {each.finding for each in results.overheads}
    unplanned = [
        f"{finding.code} at {name_of(CodeLine(finding.filename, finding.location.row), view)}"
        for finding, confirmation in results.findings
        if confirmation.verdict is Verdict.CONFIRMED
        and finding not in planned
        and (
            finding.severity is Severity.ERROR
            or (finding.severity is Severity.WARNING and not confirmation.counts.syncs)
        )
    ]
    raced = [name_of(CodeLine(*place), view) for place, counts in sorted(results.lines.items()) if counts.races]
    if raced:
        yield "Races", f", which give wrong data on a GPU: {', '.join(raced)}."
    if unplanned:
        yield "Confirmed findings", f" that may cost more than the counts show: {', '.join(dict.fromkeys(unplanned))}."


def budget_outcome(results: ConfirmResults, budget: float) -> tuple[str, str, list[str]]:
    """Whether it is met, why, and what to do about it."""
    step_costs, steps = results.step_costs, results.open_gaps
    why = f"{_syncs(step_costs.syncs, 3)} a step" if step_costs.is_measured else "no step was measured"
    if results.fault:
        why = f"the program {results.fault}"
    elif steps and step_costs.is_measured and step_costs.syncs <= budget:
        why = f"{why} is not shown to be the whole cost"
    if not step_costs.is_measured and not results.fault and not steps:
        steps = ["Let the program take two steps or more: of an optimizer, of `backward()`, or of one `nn.Module`."]
    return "Budget met:" if results.passes else "Budget not met:", f"{why}, with --max-syncs {budget:g}.", steps


def _change(earlier: Comparison, step_costs: StepCosts) -> str:
    before, after = earlier.means, step_costs.means
    if before is None or after is None:
        return (
            f"{earlier.syncs:,} -> {_syncs(step_costs.total)} in the whole run, since one of the two measured no step"
        )
    gain = after["syncs"] - before["syncs"]
    work = [f"{mean(before[name])} -> {mean(after[name])} {name}" for name in ("ops", "casts")]
    moved = f"{size(round(before['bytes']))} -> {size(round(after['bytes']))} moved"
    syncs = f"{mean(before['syncs'], 2)} -> {_syncs(after['syncs'], 2)} a step"
    syncs += f" ({'-' if gain < 0 else '+'}{mean(abs(gain), 2)})"
    return ", ".join((syncs, *work, moved))


def _work(results: ConfirmResults, view: View) -> Iterator[str]:
    step_costs = results.step_costs
    whole = {CodeLine(*place): Work(each.ops, each.casts, each.bytes) for place, each in results.lines.items()}
    work = {place: each for place, each in (step_costs.work if step_costs.is_measured else whole).items() if any(each)}
    tops = (sorted(work, key=lambda place: (-work[place][kind], place))[:_TOP] for kind in range(len(Work._fields)))
    chosen = {place for kind, top in enumerate(tops) for place in top if work[place][kind]}
    if not chosen:
        return
    codes: dict[CodeLine, set[str]] = defaultdict(set)
    for finding, _ in results.findings:
        for row in range(finding.location.row, finding.end_location.row + 1):
            codes[CodeLine(finding.filename, row)].add(finding.code)
    rows = [("ops", "casts", "moved", "line", "flagged", "code")]
    for place in sorted(chosen, key=lambda place: (-work[place].ops, -work[place].bytes, place)):
        ops, casts, moved = work[place]
        flagged = " ".join(sorted(codes[place])) or "-"
        rows.append((mean(ops), mean(casts), size(round(moved)), name_of(place, view), flagged, place.code))
    span = "a step" if step_costs.is_measured else "the whole run"
    yield view.paint(f"Most ops, casts and copies in {span} ({len(chosen)} of {plural(len(work), 'line')}):", BOLD)
    yield from (*text.table_lines(rows, ">>><<"), "")


def name_of(place: CodeLine, view: View) -> str:
    return text.name_of(place_of(place), view)


def _syncs(count: float, places: int = 1) -> str:
    return counted(mean(count, places), "sync")
