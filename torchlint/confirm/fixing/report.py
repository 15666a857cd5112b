"""The report of `confirm --fix`, for people and as JSON."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from torchlint.confirm.costs import DEVICE_NAMES
from torchlint.confirm.fixing.describing import change, cost_name
from torchlint.confirm.fixing.gains import Cost
from torchlint.confirm.fixing.outcome import Judgement, Outcome, Status
from torchlint.findings import Finding
from torchlint.output.json import json_item
from torchlint.output.terminal import BOLD, GREEN, RED, YELLOW, View, place_of, printable, wrapped
from torchlint.plan.text import WIDTH
from torchlint.wording import mean, plural

_MOST_PLACES = 12
# These say nothing of the fix itself, and there may be hundreds.
_GROUPED = (Status.NOT_COMPARED, Status.NOT_REACHED)


def full(outcome: Outcome, is_written: bool, view: View) -> Iterator[str]:
    if outcome.fault:
        yield from _wrapped(view, f"{outcome.fault} No file was changed.")
        return
    if not outcome.fixes:
        yield "No finding has a fix, so the program was not run."
        yield from _remarks(outcome, view)
        return
    done = "written" if is_written else "to write"
    kept = [each for each in outcome.fixes if each[1].status is Status.KEPT]
    left = [each for each in outcome.fixes if each[1].status is not Status.KEPT]
    not_done = "Not written" if is_written else "Left out"
    for title, colour, fixes in ((done.capitalize(), GREEN, kept), (not_done, RED, left)):
        if fixes:
            yield view.paint(f"{title}:", colour)
            yield from _listed(fixes, view)
            yield ""
    yield from _remarks(outcome, view)
    if outcome.runs:
        yield from _wrapped(
            view, f"Ran {plural(outcome.runs, 'time')} on {DEVICE_NAMES[outcome.device]}.{_agreement(outcome)}"
        )
    closing = f"{plural(len(kept), 'fix')} {done}{_gain(outcome)}." if kept else f"No fix {done}."
    yield from (view.paint(line, BOLD) for line in _wrapped(view, closing))


def _remarks(outcome: Outcome, view: View) -> Iterator[str]:
    for note in filter(None, (outcome.doubt, *outcome.notes)):
        first, *rest = _wrapped(view, f"note: {note}")
        yield from (view.paint("note:", YELLOW) + first.removeprefix("note:"), *rest)
    if outcome.without_fix:
        yield f"{plural(outcome.without_fix, 'finding')} can be changed only by hand: see plain `confirm`."


def _listed(fixes: Sequence[tuple[Finding, Judgement]], view: View) -> Iterator[str]:
    grouped = defaultdict(list)
    for finding, judgement in sorted(fixes, key=lambda each: list(Status).index(each[1].status)):
        place = place_of(view.name(Path(finding.filename)), finding)
        if judgement.status in _GROUPED:
            grouped[judgement.reason].append(f"{place}\N{NO-BREAK SPACE}{finding.code}")
            continue
        action = finding.fix.message if finding.fix else ""
        yield from _wrapped(view, f"{place}  {finding.code}  {action}", "  ", "      ")
        gain = f"In the run, {change(judgement.cost)}. " if judgement.cost and judgement.cost.gain > 0 else ""
        yield from _wrapped(view, gain + judgement.reason, "    ", "    ")
    for reason, places in grouped.items():
        more = f" and {len(places) - _MOST_PLACES:,} more" * (len(places) > _MOST_PLACES)
        lines = _wrapped(view, ", ".join(places[:_MOST_PLACES]) + more, "  ", "  ")
        yield from (line.replace("\N{NO-BREAK SPACE}", " ") for line in lines)
        yield from _wrapped(view, reason, "    ", "    ")


def _wrapped(view: View, text: str, first: str = "", later: str = "") -> list[str]:
    return wrapped(printable(text.strip()), min(view.width or WIDTH, WIDTH), first, later) if text else []


def _agreement(outcome: Outcome) -> str:
    if not outcome.compared:
        return ""
    *others, last = outcome.compared
    listed = f"{', '.join(others)} and {last}" if others else last
    how = "are the same" if outcome.is_exact else "agree to rounding"
    return f" {listed.capitalize()} {how}. That holds for the paths and the inputs that it took."


def _gain(outcome: Outcome) -> str:
    before, after = outcome.before, outcome.after
    if before is None or after is None:
        return ""
    if before.syncs_per_step is not None and after.syncs_per_step not in (None, before.syncs_per_step):
        old, new = mean(before.syncs_per_step, 2), mean(after.syncs_per_step or 0, 2)
        return f": {old} sync{'s' * (old != '1')} a step to {new}"
    if after.syncs != before.syncs:
        return f": {plural(before.syncs, 'sync')} in the run to {after.syncs:,}"
    costs = [each.cost for _, each in outcome.fixes if each.status is Status.KEPT and each.cost]
    fewer: dict[str, int] = defaultdict(int)
    for cost in costs:
        fewer[cost_name(cost)] += cost.gain
    return ": as many syncs, and in the run " + ", ".join(f"{gain:,} fewer {name}" for name, gain in fewer.items())


def as_json(outcome: Outcome, is_written: bool, diff: str) -> Iterator[str]:
    document = {
        "mode": "fix",
        "device": outcome.device or None,
        "runs": outcome.runs,
        "fault": outcome.fault or None,
        "notes": [note for note in (outcome.doubt, *outcome.notes) if note],
        "compared": outcome.compared,
        "exact": outcome.is_exact if outcome.compared else None,
        "before": outcome.before and outcome.before._asdict(),
        "after": outcome.after and outcome.after._asdict(),
        "written": [str(version.file.path) for version in outcome.versions if is_written],
        "diff": diff,
        "findings": [json_item(finding) | {"trial": _trial(judgement)} for finding, judgement in outcome.fixes],
    }
    yield json.dumps(document, indent=2)


def _trial(judgement: Judgement) -> dict[str, Any]:
    cost: Cost | None = judgement.cost
    return {"status": judgement.status.value, "reason": judgement.reason, "cost": cost and cost._asdict()}
