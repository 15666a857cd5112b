"""Edits to whole statements. Each gives None where the statement shares its line, as in `if a: b` or `a; b`."""

from __future__ import annotations

import re
from collections.abc import Sequence

import libcst as cst

from torchlint.fixing.rewrite import Replacement
from torchlint.knowledge.dtypes import CAST_METHODS
from torchlint.knowledge.ops import MOVES
from torchlint.queries import query
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import last_name, path
from torchlint.syntax.positions import Span

_REMOVABLE = frozenset({*MOVES, *CAST_METHODS, "stack", "item", "tolist", "numpy"})


def indentation(facts: Facts, offset: int) -> str | None:
    """What stands before the offset on its line, if that is only indentation."""
    text = facts.source.text
    before = text[text.rfind("\n", 0, offset) + 1 : offset]
    return None if before.strip(" \t") else before


def indented(facts: Facts, header: str, body: Sequence[str]) -> list[str]:
    return [header, *(facts.tree.module.default_indent + line for line in body)]


def insert_before(facts: Facts, statement: cst.CSTNode, lines: Sequence[str]) -> Replacement | None:
    indent = _own_indent(facts, statement)
    if indent is None:
        return None
    start = facts.source.positions.span(statement).start
    return Replacement(Span(start, start), "".join(f"{line}\n{indent}" for line in lines))


def insert_after(facts: Facts, statement: cst.CSTNode, lines: Sequence[str]) -> Replacement | None:
    """After the comments that end its block, too."""
    indent = _own_indent(facts, statement)
    if indent is None:
        return None
    end = _line_end(facts, facts.source.positions.span(statement).end)
    if footer := re.compile(rf"(\s*\n{indent}[ \t]+#.*)+").match(facts.source.text, end):
        end = footer.end()
    return Replacement(Span(end, end), "".join(f"\n{indent}{line}" for line in lines))


def replace_statement(facts: Facts, statement: cst.CSTNode, lines: Sequence[str]) -> Replacement | None:
    """The comments inside the statement go above the new lines."""
    indent, positions, text = _own_indent(facts, statement), facts.source.positions, facts.source.text
    if indent is None:
        return None
    span = positions.span(statement)
    comments = [text[start:end] for start, end in positions.comments(statement, span)]
    return Replacement(span, f"\n{indent}".join([*comments, *lines]))


def put_under(facts: Facts, first: cst.CSTNode, last: cst.CSTNode, header: Sequence[str]) -> Replacement | None:
    """Makes a stretch of statements the body of the header's last line. None if a string might be indented too."""
    indent, positions = _own_indent(facts, first), facts.source.positions
    if indent is None or _own_indent(facts, last) is None:
        return None
    span = Span(positions.span(first).start, positions.span(last).end)
    code, step = facts.source.text[span.start : span.end], facts.tree.module.default_indent
    if "\n" in code and any(mark in code for mark in ('"""', "'''", "\\\n")):
        return None
    body = (step + line if line.strip() else line for line in (indent + code).split("\n"))
    return Replacement(span, "\n".join([f"\n{indent}".join(header), *body]))


def remove(facts: Facts, statement: cst.CSTNode) -> Replacement | None:
    """Removes a small statement's line, unless that, with the removals of other fixes, could empty its block."""
    indent, line = _own_indent(facts, statement), facts.tree.parent(statement)
    block = line and facts.tree.parent(line)
    if indent is None or not isinstance(block, (cst.IndentedBlock, cst.Module)):
        return None
    if all(other is line for other in _lasting(facts, block)):
        return None
    start, end = facts.source.positions.span(statement)
    return Replacement(Span(start - len(indent), min(_line_end(facts, end) + 1, len(facts.source.text))), "")


@query()
def _lasting(facts: Facts, block: cst.IndentedBlock | cst.Module) -> list[cst.CSTNode]:
    return [line for line in block.body if not _may_be_removed(line)]


def _may_be_removed(line: cst.CSTNode) -> bool:
    """Fixes remove only the assignment of a conversion, a read, a stack, a list, or a slice of the variable itself."""
    statement = line.body[0] if type(line) is cst.SimpleStatementLine else None
    if type(statement) is not cst.Assign:
        return False
    value = statement.value
    if type(value) is cst.Subscript:
        return path(value.value) == path(statement.targets[0].target)
    is_list = cst.List in (type(value), type(getattr(value, "left", None)), type(getattr(value, "right", None)))
    return is_list or (type(value) is cst.Call and last_name(value) in _REMOVABLE)


def _own_indent(facts: Facts, statement: cst.CSTNode) -> str | None:
    parent = facts.tree.parent(statement)
    if isinstance(statement, cst.BaseSmallStatement):
        if type(parent) is not cst.SimpleStatementLine or len(parent.body) > 1:
            return None
    elif type(parent) is cst.If or isinstance(statement, (cst.FunctionDef, cst.ClassDef, cst.Module)):
        return None  # An `elif`, or a header that runs at another time than its body.
    return indentation(facts, facts.source.positions.span(statement).start)


def _line_end(facts: Facts, offset: int) -> int:
    end = facts.source.text.find("\n", offset)
    return len(facts.source.text) if end < 0 else end
