"""A rule's page, shown over its finding or over its code in a comment, and what the finding's fix assumes."""

from __future__ import annotations

import re

from lsprotocol import types

from torchlint import catalogue
from torchlint.findings import Finding, Fix, Location
from torchlint.server.text import Buffer

_WORD = re.compile(r"[\w-]+")
_SUPPRESSION = re.compile(r"#[ \t]*(?:torchlint|noqa)[ \t]*:", re.IGNORECASE)


def hover(
    text: Buffer, findings: list[Finding], position: types.Position, kind: types.MarkupKind
) -> types.Hover | None:
    here = text.location(position)
    spans = _named_rules(text, here.row) + [(found.location, found.end_location, found.code) for found in findings]
    under = [(start, end, code) for start, end, code in spans if start <= here < end]
    if not under:
        return None
    # Findings nest, so the one that starts last is the innermost.
    under.sort(key=lambda span: span[0], reverse=True)
    fixes = (each.fix for each in findings if each.fix and each.location <= here < each.end_location)
    pages = [_assumed(fix) for fix in fixes if fix.assumptions]
    pages += (catalogue.rules()[code].page() for code in dict.fromkeys(code for _, _, code in under))
    return types.Hover(types.MarkupContent(kind, "\n---\n\n".join(pages)), text.range(*under[0][:2]))


def _assumed(fix: Fix) -> str:
    """A menu has room only for a fix's title."""
    return f"**Unsafe fix:** {fix.message}. It assumes that:\n\n" + "".join(f"- {each}\n" for each in fix.assumptions)


def _named_rules(text: Buffer, row: int) -> list[tuple[Location, Location, str]]:
    line = text.line(row)
    if not (comment := _SUPPRESSION.search(line)):
        return []
    codes = {word.lower(): code for code, rule in catalogue.rules().items() for word in (code, rule.name)}
    return [
        (Location(row, word.start() + 1), Location(row, word.end() + 1), code)
        for word in _WORD.finditer(line, comment.end())
        if (code := codes.get(word[0].lower()))
    ]
