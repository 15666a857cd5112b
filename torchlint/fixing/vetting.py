"""The hazards that any rewrite may meet, whichever rule made it."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import reduce
from itertools import islice, takewhile
from typing import NamedTuple

import libcst as cst

from torchlint.fixing.comments import outdates_comment
from torchlint.fixing.proofs.ancestry import ancestry
from torchlint.fixing.proofs.surroundings import (
    has_unread_code,
    is_replaced,
    is_seen_elsewhere,
    is_too_new,
    may_be_replaced,
)
from torchlint.fixing.proofs.unusual import is_given, is_seen_unusual, unusual_kinds
from torchlint.fixing.rewrite import Rewrite, assume
from torchlint.knowledge.captures import SHOWN_BY, Capture
from torchlint.knowledge.switches import UNUSUAL
from torchlint.queries import query
from torchlint.semantic.bindings.variables import owner
from torchlint.semantic.effects.copies.guards import may_guard_copy
from torchlint.semantic.effects.remedies import is_sync_needed
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import captures_of, own_switches
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.summary.records import records
from torchlint.syntax.positions import Span

_WORD = re.compile(r"\w+")
_CALLED = re.compile(r"(\w+)\(")


def vetted(facts: Facts, node: cst.CSTNode, made: Rewrite) -> Rewrite | None:
    if _loses_comment(facts, node, made) or outdates_comment(facts, node, made) or _harms_string(facts, node, made):
        return None
    if made.survives != Capture.ANY and captures_of(facts, node) & ~made.survives:
        return None
    if any(is_seen_unusual(facts, tensor) for tensor in made.works_on) or _calls_replaced_code(facts, node, made):
        return None
    if any(is_too_new(facts, name) for name in sorted(_added_names(facts, made))):
        return None
    if made.drops_upload and is_sync_needed(facts, node):
        return None
    return reduce(assume, _assumed_of_project(facts, node, made), made)


def _assumed_of_project(facts: Facts, node: cst.CSTNode, made: Rewrite) -> Iterator[str]:
    """The hazards that the project has, and that are neither shown to reach the line nor shown not to."""
    if may_be_replaced(facts):
        yield "the project's patches of torch leave these calls as they are"
    if made.drops_upload and may_guard_copy(facts, node):
        yield "no non-blocking copy counts on this upload's sync"
    if _may_be_captured(facts, node, made):
        yield "this code is not scripted, traced or compiled"
    kinds = {kind for tensor in made.works_on for kind in unusual_kinds(facts, tensor)}
    if kinds:
        yield f"no {' or '.join(name for kind, name in UNUSUAL.items() if kind in kinds)} gets here"
    if has_unread_code(facts):
        may_capture = made.survives != Capture.ANY and owner(facts, node).parent is not None
        if may_capture or any(is_given(facts, tensor) for tensor in made.works_on):
            yield "code that was not read runs this eagerly, on ordinary tensors"


def _may_be_captured(facts: Facts, node: cst.CSTNode, made: Rewrite) -> bool:
    """Calls can take ways that the analysis does not follow, so that it found none to a graph is no proof."""
    harmful = [switch for switch, how in SHOWN_BY.items() if how & ~made.survives]
    summary = records(facts).summary
    is_unexplained = not (summary.captures or summary.compilers) and any(s.name in own_switches(facts) for s in harmful)
    return owner(facts, node).parent is not None and (
        is_unexplained or any(is_seen_elsewhere(facts, switch) for switch in harmful)
    )


def _calls_replaced_code(facts: Facts, node: cst.CSTNode, made: Rewrite) -> bool:
    """Whether the old or the new code rests on a part of torch that the project patches, as it may `Tensor.cuda`."""
    text = facts.source.text
    codes = [code for span, new in made.replacements for code in (text[span.start : span.end], new)]
    # What no longer goes up is made on the device, wherever its code stands.
    parts = ancestry(facts, node) if isinstance(node, cst.BaseExpression) and made.drops_upload else [node]
    calls = map(facts.call, parts)
    names = {*_CALLED.findall(" ".join(codes)), *(call.name for call in calls if call is not None and call.op)}
    return any(is_replaced(facts, name) for name in sorted(names))


def _added_names(facts: Facts, made: Rewrite) -> set[str]:
    old = (name for (start, end), _ in made.replacements for name in _WORD.findall(facts.source.text[start:end]))
    return {name for _, new in made.replacements for name in _WORD.findall(new)}.difference(old)


def _loses_comment(facts: Facts, node: cst.CSTNode, made: Rewrite) -> bool:
    positions, text = facts.source.positions, facts.source.text
    written = "\n".join(replacement.text for replacement in made.replacements)
    removed = [span for span, _ in made.replacements if "#" in text[span.start : span.end]]
    comments = [text[start:end] for span in removed for start, end in positions.comments(node, span)]
    return any(written.count(comment) < comments.count(comment) for comment in comments)


def _harms_string(facts: Facts, node: cst.CSTNode, made: Rewrite) -> bool:
    """`f"{x=}"` shows its own code. Before Python 3.12, a field cannot hold the quotes of the strings around it."""
    fields = _fields(facts, owner(facts, node))
    for (start, end), text in made.replacements:
        first = bisect_right(fields, start, key=lambda field: field.outermost.end)
        for field in takewhile(lambda field: field.outermost.start < end, islice(fields, first, None)):  # noqa: B023
            is_inside = field.span.start < start and end < field.span.end
            if is_inside and (field.shows_code or any(mark in text for mark in (field.quote, "\\", "\n"))):
                return True
    return False


class _Field(NamedTuple):
    span: Span
    outermost: Span
    """That of the outermost string around it, which puts the fields in order."""
    quote: str
    shows_code: bool


@query()
def _fields(facts: Facts, scope: Scope) -> list[_Field]:
    tree, span = facts.tree, facts.source.positions.span
    found = []
    for field in tree.of(cst.FormattedStringExpression):
        if owner(facts, field) is scope and (strings := list(tree.around(field, cst.FormattedString))):
            found.append(_Field(span(field), span(strings[-1]), strings[0].end, field.equal is not None))
    return found
