"""For people: each finding with its verdict, then the lines that cost most."""

from __future__ import annotations

import linecache
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchlint.confirm.results import Confirmation, FixCheck, Results
from torchlint.driver.report import FileReport
from torchlint.evidence.counts import Counts
from torchlint.evidence.criteria import Verdict
from torchlint.files.code import LINE_END
from torchlint.output.full import render_finding
from torchlint.output.terminal import BLUE, BOLD, CYAN, GREEN, RED, YELLOW, View, printable
from torchlint.wording import plural, size

_COLOURS = {Verdict.CONFIRMED: RED, Verdict.REFUTED: GREEN, Verdict.NOT_REACHED: CYAN, Verdict.INCONCLUSIVE: YELLOW}
_TOP = 5
"""How many lines each kind of cost adds to the table."""
_CODE_COLUMNS = 60
_DEVICES = {"cuda": "CUDA", "simulated": "a simulated CUDA device (counts, not GPU times)"}


def render(results: Results, reports: Sequence[FileReport], view: View) -> Iterator[str]:
    cells = {str(report.path): [LINE_END.split(cell) for cell in report.code.cells] or [[]] for report in reports}
    for finding, confirmation in results.findings:
        lines = cells[finding.filename][(finding.cell or 1) - 1]
        yield from render_finding(view.name(Path(finding.filename)), finding, lines, view)
        margin = " " * (len(str(finding.end_location.row)) + 1)
        yield from (f"{margin} {view.paint('=', BLUE)} {line}" for line in _confirmation(confirmation, view))
        yield ""
    if not results.from_snippets and results.costly_lines():
        yield from _table(results, view)
        yield ""
    for note in results.notes:
        yield f"{view.paint('note:', YELLOW)} {printable(note)}"
    verdicts = Counter(confirmation.verdict for _, confirmation in results.findings)
    tally = ", ".join(f"{verdicts[verdict]:,} {verdict.value}" for verdict in Verdict if verdicts[verdict])
    ran = "Ran snippets" if results.from_snippets else "Traced"
    yield f"{ran} on {_DEVICES[results.device]}. {plural(len(results.findings), 'finding')}{tally and ': '}{tally}."


def _confirmation(confirmation: Confirmation, view: View) -> Iterator[str]:
    verdict = view.paint(confirmation.verdict.value + ":", _COLOURS[confirmation.verdict])
    yield f"{verdict} {printable(confirmation.reason)}"
    if confirmation.verdict is Verdict.CONFIRMED:
        yield f"{view.paint('cost:', BOLD)} {costs(confirmation.counts)}."
    if confirmation.fix:
        yield f"{view.paint('with the fix:', BOLD)} {printable(_fix(confirmation.fix))}"


def _fix(check: FixCheck) -> str:
    times = [f" in {timing.median * 1e6:,.0f} ± {timing.spread * 1e6:,.0f} µs" for timing in check.timings] or ["", ""]
    return f"{check.reason} Before: {costs(check.before)}{times[0]}. After: {costs(check.after)}{times[1]}."


def _table(results: Results, view: View) -> Iterator[str]:
    codes: dict[tuple[str, int], set[str]] = defaultdict(set)
    for finding, _ in results.findings:
        for row in range(finding.location.row, finding.end_location.row + 1):
            codes[finding.filename, row].add(finding.code)
    rows = [("syncs", "casts", "moved", "ops", "line", "flagged", "code")]
    for filename, row, counts in _costliest(results.costly_lines()):
        code = printable(linecache.getline(filename, row).strip())
        rows.append(
            (
                *(f"{counts.syncs:,}", f"{counts.casts:,}", size(counts.bytes), f"{counts.ops:,}"),
                printable(f"{view.name(Path(filename))}:{row}"),
                " ".join(sorted(codes[filename, row])) or "-",
                code if len(code) <= _CODE_COLUMNS else code[: _CODE_COLUMNS - 3] + "...",
            )
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield view.paint("The lines that sync, cast, copy or launch most:", BOLD)
    for cells in rows:
        padded = (f"{cell:{align}{width}}" for cell, align, width in zip(cells, ">>>><<<", widths, strict=True))
        yield "  " + "  ".join(padded).rstrip()


def _costliest(lines: list[tuple[str, int, Counts]]) -> list[tuple[str, int, Counts]]:
    """The top of each ranking, in the order of `lines`."""
    chosen: set[int] = set()
    for cost in ("syncs", "casts", "bytes", "ops"):
        amounts = Counter({index: getattr(counts, cost) for index, (_, _, counts) in enumerate(lines)})
        chosen.update(index for index, amount in amounts.most_common(_TOP) if amount)
    return [lines[index] for index in sorted(chosen)]


def costs(counts: Counts) -> str:
    """As in `20 syncs, 40 ops, 1.2 kB moved`, leaving out what is zero."""
    counted = {"sync": counts.syncs, "op": counts.ops, "cast": counts.casts, "Python element": counts.elements}
    parts = [plural(count, noun) for noun, count in counted.items() if count]
    if counts.bytes:
        parts.append(f"{size(counts.bytes)} moved")
    return ", ".join(parts) or "no device work"
