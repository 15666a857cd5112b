"""Comments that silence findings, and TL002 for those that silence none."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from torchlint import catalogue
from torchlint.files.code import location_of
from torchlint.files.lexing import literals, logical_lines
from torchlint.findings import Finding, Location, Severity
from torchlint.settings.selection import codes_of, unknown_rule

_MENTION = re.compile(r"torchlint|noqa", re.IGNORECASE)
_OWN_MENTION = re.compile(r"#[ \t]*(?:torchlint[ \t]*:|noqa[^\n#]*TL)", re.IGNORECASE)
_DIRECTIVE = re.compile(
    r"""\#[ \t]*(?:
        torchlint[ \t]*:[ \t]*(?P<verb>[\w-]*)(?:[ \t]*\[(?P<rules>[^]]*)\]|(?P<stray>[ \t]*[(\[=:]|[ \t]+TL\d))?
        |noqa\b(?P<codes>[ \t]*:(?:[ \t,]*[A-Z]+[0-9]+\b)*)?
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_WORD = re.compile(r"[^\s,:]+")
_WHOLE_FILE = 0


@dataclass(slots=True)
class _Directive:
    location: Location
    end_location: Location
    rows: range
    selectors: dict[str, frozenset[str]]
    """Each rule as it is written, with the codes that it stands for."""
    fault: str = ""
    is_judged: bool = True
    """False for a bare `# noqa`, which may be there for another tool, and for `ignore-file` without rules."""
    used: set[str] = field(default_factory=set)


def apply_suppressions(text: str, findings: list[Finding], codes: frozenset[str]) -> list[Finding]:
    """The findings in this text that no comment silences, with TL002's. `codes` are the rules that ran."""
    if not (_MENTION if findings else _OWN_MENTION).search(text):
        return findings
    directives = list(_directives(text))
    by_row: dict[int, list[_Directive]] = defaultdict(list)
    for directive in directives:
        for row in directive.rows:
            by_row[row].append(directive)

    def survives(finding: Finding) -> bool:
        silenced = False
        for directive in (*by_row[_WHOLE_FILE], *by_row[finding.location.row]):
            for selector, covered in directive.selectors.items():
                if not covered.isdisjoint((finding.code, *finding.stands_for)):
                    directive.used.add(selector)
                    silenced = True
        return not silenced

    kept = list(filter(survives, findings))
    if catalogue.UNUSED_SUPPRESSION in codes:
        unused = (finding for directive in directives if (finding := _unused(directive, codes)))
        kept += filter(survives, unused)
    return kept


def _directives(text: str) -> Iterator[_Directive]:
    for first, line in logical_lines(text):
        if not _MENTION.search(line):
            continue
        statement = range(first, first + line.count("\n", 0, -1) + 1)
        for start, end in literals(line):
            if line[start] != "#":
                continue
            for match in _DIRECTIVE.finditer(line, start, end):
                down, column = location_of(line, match.start())
                location = Location(first + down - 1, column)
                if directive := _read(match, location, statement):
                    yield directive


def _read(match: re.Match[str], location: Location, statement: range) -> _Directive | None:
    end = Location(location.row, location.column + len(match[0]))
    if match["verb"] is None:
        if match["codes"] is None:
            return _Directive(location, end, range(end.row, end.row + 1), _blanket(), is_judged=False)
        # Other tools' codes can start with TL too, so those that are no rule of ours are left alone.
        ours = {word: codes_of(word) for word in _WORD.findall(match["codes"]) if codes_of(word)}
        return _Directive(location, end, statement, ours) if ours else None
    verb, words = match["verb"].lower(), _WORD.findall(match["rules"] or "")
    if verb not in ("ignore", "ignore-file") or match["stray"] or (match["rules"] is not None and not words):
        return _Directive(location, end, range(0), {}, fault="The comment is not a suppression that torchlint can read")
    rows = statement if verb == "ignore" else range(_WHOLE_FILE, _WHOLE_FILE + 1)
    if words:
        return _Directive(location, end, rows, {word: codes_of(word) for word in words})
    if verb == "ignore":
        return _Directive(location, end, rows, _blanket())
    return _Directive(location, end, rows, {"ALL": codes_of("ALL")}, is_judged=False)


def _blanket() -> dict[str, frozenset[str]]:
    """Without TL002, or a blanket comment would silence the report that it is unused."""
    return {"any rule": codes_of("ALL") - {catalogue.UNREADABLE, catalogue.UNUSED_SUPPRESSION}}


def _unused(directive: _Directive, codes: frozenset[str]) -> Finding | None:
    unknown = [selector for selector, covered in directive.selectors.items() if not covered]
    # Nothing is known about a rule that did not run, so a selector is judged only if all of its rules did.
    idle = [
        selector
        for selector, covered in directive.selectors.items()
        if selector not in directive.used and covered <= codes and covered != {catalogue.UNUSED_SUPPRESSION}
    ]
    if directive.fault:
        summary, advice = directive.fault, "Write `# torchlint: ignore[CODE]` or `# torchlint: ignore-file`"
    elif unknown:
        summary, _, advice = unknown_rule(unknown[0]).removesuffix(".").rpartition(". ")
    elif idle and directive.is_judged:
        summary = f"There is no finding of {' or '.join(idle)} here to suppress"
        advice = "Remove it from the comment, or move the comment into the statement that is reported"
    else:
        return None
    rule = catalogue.rules()[catalogue.UNUSED_SUPPRESSION]
    return Finding(
        rule.code, rule.name, Severity.WARNING, summary, directive.location, directive.end_location, advice=advice
    )
