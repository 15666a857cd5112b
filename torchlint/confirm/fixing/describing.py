"""Differences and costs in words."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Mapping
from pathlib import Path

from torchlint.confirm.child.trial.exchange import Record, Result, Sketch
from torchlint.confirm.fixing.agreement import Difference
from torchlint.confirm.fixing.gains import Cost
from torchlint.confirm.fixing.marking import Observed
from torchlint.confirm.fixing.runs import PRINTED
from torchlint.output.terminal import View

_TURNS = {
    Result.LOSS.value: "backward pass",
    Result.OUTPUT.value: "call",
    Result.GRADIENTS.value: "step",
    Result.PARAMETERS.value: "step",
}
_COSTS = {
    "broadcast_copies": "copies by `repeat`",
    "bytes": "bytes moved",
    "early_clock_reads": "clock readings with work queued",
    "elements": "elements taken from Python",
    "graphs": "autograd graphs",
    "noop_casts": "casts that change nothing",
    "pairs": "reductions to both values and indices",
    "rebuilds": "constants made again",
    "reductions": "reductions of gradients",
    "regrown_bytes": "bytes joined again",
    "softmaxes": "stored attention matrices",
}
_LONGEST_TEXT = 60


def describe(difference: Difference, observed: Mapping[str, Observed], view: View) -> str:
    """An object for "changed", as in "the loss at backward pass 3, from 0.52 to 0.61"."""
    stream, turn = difference.stream, difference.turn
    if difference.process == PRINTED:
        what = "a printed line"
    elif stream in _TURNS:
        what = f"{stream} at {_TURNS[stream]} {turn:,}"
    else:
        what = named(observed[stream], view)
        what += f", in pass {turn:,}" * (turn > 1 and observed[stream].what != "the branch")
    before, after = difference.before, difference.after
    if before is None or after is None:
        shown = f" ({_shown(before or after)})" if difference.process == PRINTED else ""
        return f"{what}{shown}, which {'no longer came' if after is None else 'had not come before'}"
    if _shown(before) and _shown(after) and _shown(before) != _shown(after):
        return f"{what}, from {_shown(before)} to {_shown(after)}"
    if difference.size == math.inf:
        return f"{what}, in its shape, its type or where it is NaN"
    return f"{what}, by about {100 * difference.size:.2g}%" if difference.size < 0.99 else f"{what}, wholly"


def named(observed: Observed, view: View) -> str:
    return f"{observed.what} at {view.name(Path(observed.filename))}:{observed.row}"


def _shown(record: Record | None) -> str:
    """A number or a text. Nothing for more."""
    match record.parts if record else None:
        case [str(text)]:
            return f'"{textwrap.shorten(text, _LONGEST_TEXT, placeholder=" ...")}"'
        case [Sketch(numbers=[number])]:
            return f"{number:.7g}"
    return ""


def cost_name(cost: Cost) -> str:
    return _COSTS.get(cost.name, cost.name.replace("_", " "))


def change(cost: Cost) -> str:
    """As in "syncs: 20 to 1"."""
    counts = f"{cost.before:,} to {cost.after:,}" if cost.gain else f"{cost.before:,} with it and without"
    return f"{cost_name(cost)}: {counts}"
