"""The end of the report on a traced program. What matters most comes last, where a terminal leaves it in view."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchlint.confirm.child.protocol import Clock, Work
from torchlint.confirm.comparing import Comparison
from torchlint.confirm.frames import short_name
from torchlint.confirm.profile import OUTSIDE, Change, CodeLine, Phase, Profile, SyncSource
from torchlint.confirm.results import ConfirmResults
from torchlint.evidence.criteria import Verdict
from torchlint.findings import Severity
from torchlint.output.terminal import BOLD, GREEN, RED, View, printable
from torchlint.wording import mean, plural, size

_ENDS = {
    Clock.OPTIMIZER: "the optimizer's step",
    Clock.BACKWARD: "a backward pass",
    Clock.MODULE: "a call of `{}`",
    Clock.WEIGHTLESS: "a call of `{}`",
}
_APART = {
    Phase.ELSEWHERE: "In the steps of other processes or phases (syncs a step):",
    Phase.OCCASIONAL: "Occasional work, which the mean includes (syncs a step):",
}
_LEADS = ("this change removes", "these two changes remove", "these three changes remove")
_TOP = 3
"""How many lines each kind of work adds to its table."""
_BAR = 10
_WIDTH = 120
_LEAST_CODE = 40


def background(results: ConfirmResults, view: View) -> Iterator[str]:
    """What is no sync of every step."""
    profile = results.profile
    set_up = [source for source in profile.sources if source.phase is Phase.SET_UP]
    if set_up and profile.is_measured:
        yield view.paint("Set-up, and what follows the last step (syncs in the whole run):", BOLD)
        yield from (*_Rows(set_up, view).of(set_up), "")
    for phase, title in _APART.items():
        if changes := profile.changes(phase):
            yield view.paint(title, BOLD)
            yield from (*_groups(changes, [], view), "")
    yield from _work(results, view)
    if results.comparison and results.comparison.lines:
        yield view.paint(f"The lines whose syncs a step differ from {printable(results.comparison.name)}:", BOLD)
        rows = [
            (mean(line.before), "->", mean(line.after), _name(line.place, view), line.code)
            for line in results.comparison.lines
        ]
        yield from (*_aligned(rows, ">>><"), "")


def answer(results: ConfirmResults, view: View) -> Iterator[str]:
    profile = results.profile
    changes = profile.changes(Phase.EVERY_STEP if profile.is_measured else Phase.SET_UP)
    first = [change for change in changes if change.remedy.removes][: len(_LEADS)]
    gain = f"; {_LEADS[len(first) - 1]} {mean(sum(change.syncs for change in first))}" if first else ""
    yield view.paint(f"{_cost(profile)}{gain}.", BOLD)
    yield _basis(profile)
    whole = profile.syncs if profile.is_measured else profile.total
    for lines in (list(_groups(changes, first, view, whole)), list(_ending(results, first, view))):
        yield from ("", *lines) if lines else ()


def _groups(changes: list[Change], first: list[Change], view: View, whole: float = 0) -> Iterator[str]:
    rows = _Rows([source for change in changes for source in change.sources], view, whole)
    for change in changes:
        mark = f"{first.index(change) + 1}." if change in first else "-"
        text = f"{change.remedy.advice} ({_syncs(change.syncs)})."
        for line in textwrap.wrap(text, _WIDTH, initial_indent=f"{mark:3}", subsequent_indent="   "):
            yield view.paint(line, BOLD) if change in first else line
        yield from rows.of(change.sources)


def _ending(results: ConfirmResults, first: list[Change], view: View) -> Iterator[str]:
    profile = results.profile
    unplanned = [
        f"{finding.code} at {_name(CodeLine(finding.filename, finding.location.row), view)}"
        for finding, confirmation in results.findings
        if confirmation.verdict is Verdict.CONFIRMED
        and (
            finding.severity is Severity.ERROR
            or (finding.severity is Severity.WARNING and not confirmation.counts.syncs)
        )
    ]
    raced = [_name(CodeLine(*place), view) for place, counts in sorted(results.lines.items()) if counts.races]
    if raced:
        yield f"{view.paint('Races', RED)}, which give wrong data on a GPU: {', '.join(raced)}."
    if unplanned:
        listed = ", ".join(dict.fromkeys(unplanned))
        yield f"{view.paint('Confirmed findings', RED)} that may cost more than their syncs show: {listed}."
    if first:
        change = first[0]
        places = dict.fromkeys(source.place for source in change.sources)
        more = f" and {plural(len(places) - 1, 'more line')}" if len(places) > 1 else ""
        where = f"{_name(change.sources[0].place, view)}{more}, {mean(change.syncs)} of {_cost(profile)}"
        yield f"{view.paint('Start at', BOLD)} {where}: {change.remedy.advice}."
    if results.comparison:
        name = printable(results.comparison.name)
        yield f"{view.paint('Against', BOLD)} {name}: {_change(results.comparison, profile)}."
    if results.budget is not None:
        yield from _budget(results, results.budget, view)


def _budget(results: ConfirmResults, budget: float, view: View) -> Iterator[str]:
    profile = results.profile
    outcome = view.paint("Budget met:", GREEN) if results.passes else view.paint("Budget not met:", RED)
    why = f"{_syncs(profile.syncs, 3)} a step" if profile.is_measured else "no step was measured"
    if results.fault:
        why = f"the program {printable(results.fault)}"
    elif results.open_gaps and profile.is_measured and profile.syncs <= budget:
        why = f"{why} is not shown to be the whole cost"
    yield f"{outcome} {why}, with --max-syncs {budget:g}."
    for text in results.open_gaps:
        yield from textwrap.wrap(printable(text), _WIDTH, initial_indent="-  ", subsequent_indent="   ")
    if not profile.is_measured and not results.fault and not results.open_gaps:
        yield "-  Let the program take two steps or more: of an optimizer, of `backward()`, or of one `nn.Module`."


def _cost(profile: Profile) -> str:
    if profile.is_measured:
        return f"{_syncs(profile.syncs)} a step"
    return f"{_syncs(profile.total)} in the whole run"


def _basis(profile: Profile) -> str:
    if not profile.steps:
        return "No step was measured: no optimizer stepped, no backward pass ran, and no model ran on the device."
    ends = f"A step ends at {_ENDS[profile.clock].format(printable(profile.keeper))}"
    if profile.calls > 1:
        ends = f"A step is a round of the layers, with {mean(profile.calls)} calls of `{printable(profile.keeper)}`"
    if not profile.is_measured:
        return f"No step was measured. {ends}, and the only one holds the set-up."
    kind = "processes" if profile.phases == profile.processes else "phases"
    among = f", in the busiest of {profile.phases} {kind}" if profile.phases > 1 else ""
    occasional = sum(source.per_step for source in profile.sources if source.phase is Phase.OCCASIONAL)
    apart = f" Occasional work, listed above, is {mean(occasional)} of it." if occasional else ""
    return f"{ends}. The mean is of steps 2 to {profile.steps:,}{among}.{apart}"


def _change(earlier: Comparison, profile: Profile) -> str:
    before, after = earlier.means, profile.means
    if before is None or after is None:
        return f"{earlier.syncs:,} -> {_syncs(profile.total)} in the whole run, since one of the two measured no step"
    gain = after["syncs"] - before["syncs"]
    work = [f"{mean(before[name])} -> {mean(after[name])} {name}" for name in ("ops", "casts")]
    moved = f"{size(round(before['bytes']))} -> {size(round(after['bytes']))} moved"
    syncs = f"{mean(before['syncs'], 2)} -> {_syncs(after['syncs'], 2)} a step"
    syncs += f" ({'-' if gain < 0 else '+'}{mean(abs(gain), 2)})"
    return ", ".join((syncs, *work, moved))


def _work(results: ConfirmResults, view: View) -> Iterator[str]:
    profile = results.profile
    whole = {CodeLine(*place): Work(each.ops, each.casts, each.bytes) for place, each in results.lines.items()}
    work = {place: each for place, each in (profile.work if profile.is_measured else whole).items() if any(each)}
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
        rows.append((mean(ops), mean(casts), size(round(moved)), _name(place, view), flagged, place.code))
    span = "a step" if profile.is_measured else "the whole run"
    yield view.paint(f"Most ops, casts and copies in {span} ({len(chosen)} of {plural(len(work), 'line')}):", BOLD)
    yield from (*_aligned(rows, ">>><<"), "")


class _Rows:
    """A row for each source, aligned across groups. A library's frame goes under the row."""

    def __init__(self, sources: Sequence[SyncSource], view: View, whole: float = 0) -> None:
        """With `whole`, each row has a bar for its share of that."""
        cells = [
            (mean(each.syncs), _bar(each.syncs, whole), _name(each.place, view), each.cause, each.place.code)
            for each in sources
        ]
        self._lines = dict(zip(sources, _aligned(cells, "><<<"), strict=True))
        self._indent = " " * (max((len(cell[0]) for cell in cells), default=0) + 7 + (_BAR + 2) * bool(whole))

    def of(self, sources: Sequence[SyncSource]) -> Iterator[str]:
        for source in sources:
            yield self._lines[source]
            if via := source.via:
                yield printable(f"{self._indent}in {short_name(via)}:{via.row} ({via.function})")


def _bar(part: float, whole: float) -> str:
    return ("#" * max(round(part / whole * _BAR), 1)).ljust(_BAR, ".") if whole else ""


def _aligned(rows: Sequence[Sequence[str]], alignments: str) -> Iterator[str]:
    """The last cell is code, and is shortened to fit."""
    widths = [max((len(row[column]) for row in rows), default=0) for column in range(len(alignments))]
    for *cells, code in rows:
        padded = (
            f"{cell:{align}{width}}" for cell, align, width in zip(cells, alignments, widths, strict=True) if width
        )
        start, code = "   " + "  ".join(padded) + "  ", printable(code)
        room = max(_WIDTH - len(start), _LEAST_CODE)
        yield (start + (code if len(code) <= room else code[: room - 3] + "...")).rstrip()


def _name(place: CodeLine, view: View) -> str:
    return "(no project line)" if place == OUTSIDE else printable(f"{view.name(Path(place.filename))}:{place.row}")


def _syncs(count: float, places: int = 1) -> str:
    text = mean(count, places)
    return f"{text} sync" + "s" * (text != "1")
