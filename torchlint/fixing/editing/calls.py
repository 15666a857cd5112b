"""Edits to a call that leave its arguments, and the comments between them, as they are."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.imports import spell
from torchlint.fixing.editing.lines import indentation, remove
from torchlint.fixing.editing.text import replace, written
from torchlint.fixing.rewrite import Replacement
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import path
from torchlint.syntax.positions import Span


def rename(facts: Facts, call: cst.Call, name: str) -> list[Replacement] | None:
    """Calls another method of the same receiver, or another function of torch."""
    func = call.func
    if type(func) is cst.Attribute:
        end = facts.source.positions.span(func).end
        return [Replacement(Span(end - len(func.attr.value), end), name)]
    torch = spell(facts, call, "torch")
    return torch and [*torch.imports, Replacement(facts.source.positions.outer_span(func), f"{torch.name}.{name}")]


def add_arguments(facts: Facts, call: cst.Call, arguments: list[str]) -> list[Replacement]:
    """Appends arguments, each on a line of its own where that is how the call is laid out."""
    positions, text = facts.source.positions, facts.source.text
    if not arguments:
        return []
    if not call.args:
        end = positions.span(call).end - 1
        return [Replacement(Span(end, end), ", ".join(arguments))]
    last = call.args[-1]
    end = positions.outer_span(last.value).end
    indent = indentation(facts, positions.span(last).start)
    if indent is not None and type(last.comma) is cst.Comma and text.startswith(",", end):
        line_end = text.find("\n", end, positions.span(call).end)
        if line_end >= 0:
            return [Replacement(Span(line_end, line_end), "".join(f"\n{indent}{given}," for given in arguments))]
    return [Replacement(Span(end, end), "".join(f", {given}" for given in arguments))]


def wrap(facts: Facts, node: cst.BaseExpression, function: str) -> list[Replacement]:
    """Makes an argument the argument of another call."""
    start, end = facts.source.positions.outer_span(node)
    return [Replacement(Span(start, start), f"{function}("), Replacement(Span(end, end), ")")]


def drop_step(facts: Facts, node: cst.BaseExpression, kept: cst.BaseExpression) -> list[Replacement]:
    """As `drop_trailer`, but where that would leave `x = x`, the statement goes."""
    return _without_idle_assignment(facts, node, kept) or drop_trailer(facts, node, kept)


def replace_step(facts: Facts, node: cst.BaseExpression, kept: cst.BaseExpression) -> list[Replacement]:
    """The edits that put `kept` in the place of `f(kept)`."""
    return _without_idle_assignment(facts, node, kept) or [replace(facts, node, written(facts, kept))]


def _without_idle_assignment(facts: Facts, node: cst.BaseExpression, kept: cst.BaseExpression) -> list[Replacement]:
    statement = facts.tree.parent(node)
    if type(statement) is not cst.Assign or type(kept) is not cst.Name:
        return []
    is_idle = [path(part.target) for part in statement.targets] == [kept.value]
    return [removal] if is_idle and (removal := remove(facts, statement)) is not None else []


def drop_trailer(facts: Facts, node: cst.BaseExpression, kept: cst.BaseExpression) -> list[Replacement]:
    """Leaves `kept` of `kept.method(...)`, `kept.attribute` or `kept[...]`, and room for edits inside it."""
    positions = facts.source.positions
    whole, inner, outer = positions.span(node), positions.span(kept), positions.outer_span(kept)
    if kept.lpar and replace(facts, node, written(facts, kept)).text == facts.source.text[inner.start : inner.end]:
        return [Replacement(Span(whole.start, inner.start), ""), Replacement(Span(inner.end, whole.end), "")]
    return [Replacement(Span(outer.end, whole.end), "")]
