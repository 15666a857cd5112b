"""One page with no scripts and no requests: a step's timeline, the plan with its source lines, and the tables."""

from __future__ import annotations

import html
from collections.abc import Iterable, Iterator
from pathlib import Path

from torchlint.output.terminal import View, printable
from torchlint.plan import text
from torchlint.plan.model import Change, Line, Plan
from torchlint.profile.events import Span
from torchlint.profile.formats.tables import Table, tables
from torchlint.profile.report import BUSY, Report
from torchlint.profile.timeline import Idle
from torchlint.wording import duration, percent

_COLUMNS = 900
"""Each shows the shares of its slice of the time, so the page has one size whatever the number of kernels."""
_HEIGHT = 48
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = {BUSY: "#009e73", "loader": "#e69f00", "sync": "#d55e00", "launch": "#56b4e9", "other": "#999999"}
_STYLE = """
:root { color-scheme: light dark }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.45rem; line-height: 1.25 } h2 { font-size: 1.05rem; margin: 1.8rem 0 .5rem }
code, pre { font: 13px/1.5 ui-monospace, monospace; overflow-wrap: anywhere }
pre { background: #8882; margin: .2rem 0; padding: .3rem .6rem; white-space: pre-wrap }
svg { display: block; width: 100%; background: #8882 } .bar { height: 1.4rem } .lane { height: 3rem }
.key { display: flex; flex-wrap: wrap; gap: .2rem 1.4rem; margin: .4rem 0 }
.key i { display: inline-block; width: .8em; height: .8em; margin-right: .35em }
.axis { display: flex; justify-content: space-between } small, .axis, .quiet { opacity: .75 }
li { margin: .7rem 0 } li div { margin: .25rem 0 } small { display: block }
table { border-collapse: collapse } td, th { padding: .15rem .9rem .15rem 0; text-align: left; vertical-align: top }
td { overflow-wrap: anywhere } .number { text-align: right; white-space: nowrap }
"""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def render(report: Report, view: View) -> Iterator[str]:
    plan, name = report.plan, _text(Path(report.filename).name)
    colours = "".join(f".{label} {{ fill: {colour}; background: {colour} }}\n" for label, colour in _COLOURS.items())
    yield '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">'
    yield f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
    yield '<meta name="viewport" content="width=device-width">\n<link rel="icon" href="data:,">'
    yield f"<title>{name}: torchlint profile</title>\n<style>{_STYLE}{colours}</style>"
    yield f'<p class="quiet">{name}</p>\n<h1>{_prose(plan.answer)}</h1>\n<p>{_prose(plan.basis)}</p>'
    if report.has_gpu:
        yield from (*_bar(plan), *_timeline(report))
    if plan.changes:
        yield from ("<h2>What to change</h2>\n<ol>", *(_change(change, view) for change in plan.changes), "</ol>")
    yield from (f"<p><b>Note:</b> {_prose(note)}</p>" for note in report.notes)
    for table in tables(report, view):
        yield from _table(table)


def _text(raw: str) -> str:
    """In ASCII, so that the page is right whatever the encoding of stdout."""
    return html.escape(printable(raw)).encode("ascii", "xmlcharrefreplace").decode()


def _prose(sentence: str) -> str:
    parts = _text(sentence).split("`")
    return "".join(f"<code>{part}</code>" if index % 2 else part for index, part in enumerate(parts))


def _bar(plan: Plan) -> Iterator[str]:
    yield '<svg class="bar" viewBox="0 0 1 1" preserveAspectRatio="none" role="img" aria-label="Where the time goes">'
    left = 0.0
    for share in plan.shares:
        yield f'<rect class="{share.label}" x="{left:.4f}" width="{share.fraction:.4f}" height="1"/>'
        left += share.fraction
    keys = (
        f'<span><i class="{each.label}"></i>{each.label} {percent(each.fraction)} ({_text(each.amount)})</span>'
        for each in plan.shares
    )
    yield f'</svg>\n<div class="key">{"".join(keys)}</div>'


def _timeline(report: Report) -> Iterator[str]:
    timeline = report.timeline
    first, last = timeline.span
    steps = [Span(max(start, first), min(end, last)) for start, end in report.steps if start < last and end > first]
    steps = sorted((step for step in steps if step.end > step.start), key=lambda step: step.end - step.start)
    shown = steps[len(steps) // 2] if steps else timeline.span
    yield f"<h2>{'A step of median length' if len(steps) > 1 else 'The timeline'}</h2>"
    idle = {
        cause.value: _shares(((each.start, each.end) for each in timeline.stretches if each.cause is cause), shown)
        for cause in Idle
    }
    busy = [1.0 - sum(column) for column in zip(*idle.values(), strict=True)]
    yield from _lane("The GPU: busy, or idle by cause", {BUSY: busy} | idle)
    waits = ((wait.start, wait.end) for wait in report.waits if wait.holds_up)
    waiting = {Idle.SYNC.value: _shares(waits, shown), Idle.LOADER.value: _shares(report.loads, shown)}
    yield from _lane("The CPU: waiting in a sync, or for the loader", waiting)
    yield f'<div class="axis"><span>0</span><span>{_text(duration(shown.end - shown.start))}</span></div>'


def _shares(spans: Iterable[tuple[float, float]], shown: Span) -> list[float]:
    """How much of each column the spans fill."""
    shares, scale = [0.0] * _COLUMNS, _COLUMNS / (shown.end - shown.start)
    for start, end in spans:
        left, right = max((start - shown.start) * scale, 0), min((end - shown.start) * scale, _COLUMNS)
        for column in range(int(left), min(int(right) + 1, _COLUMNS)) if left < right else ():
            shares[column] += min(right, column + 1) - max(left, column)
    return shares


def _lane(title: str, layers: dict[str, list[float]]) -> Iterator[str]:
    yield f'<small>{title}</small>\n<svg class="lane" viewBox="0 0 {_COLUMNS} {_HEIGHT}" preserveAspectRatio="none"'
    yield f' shape-rendering="crispEdges" role="img" aria-label="{title}">'
    floors = [0.0] * _COLUMNS
    for label, shares in layers.items():
        boxes = []
        for column, share in enumerate(shares):
            if share * _HEIGHT >= 0.05:
                boxes.append(f"M{column} {(1 - floors[column]) * _HEIGHT:.1f}h1v-{share * _HEIGHT:.1f}h-1z")
                floors[column] += share
        yield f'<path class="{label}" d="{"".join(boxes)}"><title>{label}</title></path>'
    yield "</svg>"


def _change(change: Change, view: View) -> str:
    lines = "".join(_line(line, view) for line in change.lines)
    return f"<li><b>{_prose(change.advice)}</b> ({_text(change.saving)}).{lines}</li>"


def _line(line: Line, view: View) -> str:
    cost = ", ".join(filter(None, (line.amount, line.cause)))
    where = f"<code>{_text(text.name_of(line.place, view))}</code>: {_text(cost)}"
    code = f"<pre>{_text(line.place.code)}</pre>" if line.place.code else ""
    return f"<div>{where}{code}{_notes(text.details(line))}</div>"


def _notes(notes: Iterable[str]) -> str:
    return "".join(f"<small>{_prose(note)}</small>" for note in notes)


def _table(table: Table) -> Iterator[str]:
    styles = [' class="number"' * (side == ">") for side in f"{table.alignments}<"]
    header = "".join(f"<th{style}>{_text(cell)}</th>" for style, cell in zip(styles, table.header, strict=True))
    yield f"<h2>{_prose(table.title)}</h2>\n<table>\n<tr>{header}</tr>"
    for row in table.rows:
        cells = list(map(_text, row.cells))
        cells[-2] += _notes(row.notes)
        yield f"<tr>{''.join(f'<td{style}>{cell}</td>' for style, cell in zip(styles, cells, strict=True))}</tr>"
    yield "</table>"
