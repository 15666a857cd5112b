"""Whether a comment would go on describing code that a rewrite takes away."""

from __future__ import annotations

import re

import libcst as cst

from torchlint.fixing.rewrite import Rewrite
from torchlint.semantic.facts import Facts
from torchlint.syntax.positions import Span

_DESCRIBED_BY = {
    r"\bfor\b": r"\bloop|\biterat|one (by one|at a time)|vectori[sz]",
    r"\bif\b": r"\bskip|\bguard|\bonly (if|when)\b",
    r"\.item\(": r"\bitem\b|\bsync|\bpython (number|float|int|scalar)",
    r"\.tolist\(": r"\btolist\b|\b(a|to|python) list\b|\blists\b",
    r"\.cpu\(": r"\bcpu\b|\bhost\b",
    r"\.numpy\(": r"\bnumpy\b",
    r"\b(arg)?sort\(": r"\bsort",
}
"""For each piece of code, the words of a comment that is untrue without it."""
_CODE = re.compile(r"#\s*[\w.\[\], ]+(\(.*\)|[-+*/]?= ).*")


def outdates_comment(facts: Facts, node: cst.CSTNode, made: Rewrite) -> bool:
    """The comments on the changed lines count, and those right above them. Code that is commented out does not."""
    text = facts.source.text
    for span, new in made.replacements:
        old = text[span.start : span.end]
        gone = [words for code, words in _DESCRIBED_BY.items() if re.search(code, old) and not re.search(code, new)]
        comments = (comment for comment in _comments_at(facts, node, span) if not _CODE.fullmatch(comment))
        if gone and any(re.search("|".join(gone), comment, re.IGNORECASE) for comment in comments):
            return True
    return False


def _comments_at(facts: Facts, node: cst.CSTNode, span: Span) -> list[str]:
    text = facts.source.text
    start, end = text.rfind("\n", 0, span.start) + 1, text.find("\n", max(span.start, span.end - 1))
    lines = Span(start, len(text) if end < 0 else end)
    found = [text[first:last] for first, last in facts.source.positions.comments(node, lines)]
    while start and (above := text[text.rfind("\n", 0, start - 1) + 1 : start - 1]).lstrip().startswith("#"):
        found.append(above.strip())
        start -= len(above) + 1
    return found
