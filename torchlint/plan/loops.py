"""Finds the Python loop that repeats a line's ops, where a run has shown many of them."""

from __future__ import annotations

import libcst as cst

from torchlint.knowledge import ops
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.sites import Loop
from torchlint.semantic.summary.evidence import is_backward

MANY_OPS = 16
"""From so many ops of one line, in a step or in a call, a loop is worth naming."""
_KNOWN_METHODS = ops.METHODS | {"append", "extend", "items", "keys", "values", "get"}


def rows_of(facts: Facts, node: cst.CSTNode) -> range:
    positions = facts.source.positions
    start, end = positions.span(node)
    return range(positions.location(start).row, positions.location(end).row + 1)


def loop_of_ops(facts: Facts, row: int) -> int | None:
    """The first row of the outermost loop around a row that only runs ops. One over steps or layers does more."""
    around = (loop for loop in facts.tables.loops.values() if row in rows_of(facts, loop.node))
    plain = (loop for loop in around if not any(map(_is_more_than_an_op, _calls(facts, loop))))
    return min((facts.row(loop.node) for loop in plain), default=None)


def _calls(facts: Facts, loop: Loop) -> list[Call]:
    return [*facts.calls_in(loop), *(call for inner in facts.loops_in(loop) for call in _calls(facts, inner))]


def _is_more_than_an_op(call: Call) -> bool:
    is_known = call.op or call.qualified.startswith(("builtins.", "math.", "numpy.")) or call.name in _KNOWN_METHODS
    return call.runs_model or is_backward(call) or not is_known
