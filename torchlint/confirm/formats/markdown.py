"""For a pull request or a job's summary: the answer, the change against an earlier run, the plan and the findings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from torchlint.confirm.comparing import Comparison
from torchlint.confirm.formats import by_step, full
from torchlint.confirm.plan import plan_of
from torchlint.confirm.results import ConfirmResults
from torchlint.confirm.step_costs import StepCosts
from torchlint.driver.report import FileReport
from torchlint.evidence.criteria import Verdict
from torchlint.output import markup
from torchlint.output.markdown import flagged_line
from torchlint.output.terminal import View, place_of
from torchlint.plan import markdown
from torchlint.wording import mean, size

_MOST_FINDINGS = 100


def render(results: ConfirmResults, reports: Sequence[FileReport], view: View) -> Iterator[str]:
    view = view.from_root()
    if not results.from_snippets:
        plan = plan_of(results)
        yield from markdown.answer(plan)
        if results.budget is not None:
            outcome, why, steps = by_step.budget_outcome(results, results.budget)
            yield from (f"**{outcome}** {markup.prose(why)}", "")
            yield from (*(f"- {markup.prose(step)}" for step in steps), "") if steps else ()
        for lead, rest in by_step.alarms(results, view):
            yield from (f"**{lead}**{markup.prose(rest)}", "")
        if results.comparison:
            yield from _comparison(results.comparison, results.step_costs, view)
        yield from markdown.what_to_change(plan, view)
    yield from markdown.notes(note for note in results.notes if note not in results.open_gaps)
    yield from (markup.prose(full.tally(results)), "")
    if table := list(_findings(results, reports, view)):
        yield from table if results.from_snippets else markup.folded("The findings that ran", table)


def _comparison(earlier: Comparison, step_costs: StepCosts, view: View) -> Iterator[str]:
    yield from (f"#### Against {markup.code(earlier.name)}", "")
    before, after = earlier.means, step_costs.means
    if before is None or after is None:
        rows = [
            ("Syncs in the whole run, since one of the two measured no step", *_trend(earlier.syncs, step_costs.total))
        ]
    else:
        rows = [(f"{name.title()} a step", *_trend(before[name], after[name])) for name in ("syncs", "ops", "casts")]
        rows.append(("Moved a step", *_trend(before["bytes"], after["bytes"], is_size=True)))
    yield from markup.table(("Cost", "Before", "After", "Change"), rows, "<>>>")
    lines = [
        (markup.code(by_step.name_of(line.place, view)), markup.code(line.code), *_trend(line.before, line.after))
        for line in earlier.lines
    ]
    if lines:
        yield from markup.table(("Line", "Code", "Syncs a step before", "After", "Change"), lines, "<<>>>")


def _trend(before: float, after: float, is_size: bool = False) -> tuple[str, str, str]:
    old, new, change = (size(round(n)) if is_size else mean(n, 2) for n in (before, after, abs(after - before)))
    return old, new, "0" if old == new else f"{'-' if after < before else '+'}{change}"


def _findings(results: ConfirmResults, reports: Sequence[FileReport], view: View) -> Iterator[str]:
    by_name = {str(report.path): report for report in reports}
    ran = [pair for pair in results.findings if pair[1].verdict is not Verdict.NOT_REACHED]
    ran.sort(key=lambda pair: (pair[1].verdict is not Verdict.CONFIRMED, -pair[0].severity.level))
    rows = [
        (
            markup.code(place_of(view.name(Path(finding.filename)), finding)),
            f"{finding.code} {finding.severity.value}",
            flagged_line(finding, by_name[finding.filename]),
            "<br>".join(map(markup.prose, full.verdict_lines(confirmation, results, view))),
        )
        for finding, confirmation in ran[:_MOST_FINDINGS]
    ]
    if rows:
        yield from markup.table(("Where", "Rule", "Code", "Verdict"), rows)
    if len(ran) > len(rows):
        yield from (f"These are {len(rows)} of {len(ran):,}. The JSON has all.", "")
