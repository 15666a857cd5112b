"""Which findings each pattern of knowledge/names.py changes, in the Python files of some projects.

    python benchmarks/name_patterns.py PROJECT... [--enough FILES]

It prints CSV: each finding that differs without a pattern, and then each pattern that changed none. A file is linted
alone, and again only without patterns that one of its names matched. Patterns that change a finding only together
share a row.
"""

from __future__ import annotations

import argparse
import csv
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchlint import catalogue
from torchlint.files.code import Unreadable
from torchlint.files.documents import decode_document
from torchlint.knowledge import names
from torchlint.lint.engine import run_rules
from torchlint.project.context import ALONE
from torchlint.semantic.inference import expressions, guards
from torchlint.semantic.summary import traits
from torchlint.settings.options import Options
from torchlint.syntax.parsing import Source
from torchlint.syntax.program import Program
from torchlint.syntax.stack import on_large_stack

TABLES = {title: table for title, table in vars(names).items() if isinstance(table, names.Names)}
PATTERNS = [(title, pattern) for title, table in TABLES.items() for pattern in table.patterns]

Pattern = tuple[str, str]
"""The title of a table, and one of its patterns."""
Findings = dict[tuple[int, int, str], str]
"""By row, column and code, the severity and the safety of the fix."""


def lint(source: Source, filename: str, without: Sequence[Pattern] = ()) -> Findings:
    for title, table in TABLES.items():
        kept = [pattern for each, pattern in PATTERNS if each == title and (title, pattern) not in without]
        vars(table).clear()
        vars(table).update(vars(type(table)(" ".join([*kept, "-"]))))  # An empty table would match the empty name.
    guards._odds_of_flag.cache_clear()
    traits._traits_of_name.cache_clear()
    expressions._quoted.cache_clear()
    findings = run_rules(source, catalogue.rules(), Options(), filename, ALONE).findings
    return {
        (found.location.row, found.location.column, found.code): found.severity.value
        + (f" {found.fix.applicability.value}" if found.fix else "")
        for found in findings
    }


def matched() -> list[Pattern]:
    """The patterns that a name matched in the last lint."""
    alone = (((title, pattern), type(TABLES[title])(pattern.lstrip("!"))) for title, pattern in PATTERNS)
    return [pattern for pattern, table in alone if any(name in table for name in TABLES[pattern[0]]._known)]


def culprits(
    source: Source, filename: str, before: Findings, suspects: Sequence[Pattern]
) -> Iterator[tuple[Sequence[Pattern], Findings]]:
    """Halves the suspects for as long as the findings differ without them."""
    if suspects and (after := lint(source, filename, suspects)) != before:
        half = len(suspects) // 2
        parts = (suspects[:half], suspects[half:]) if half else ()
        yield from [found for part in parts for found in culprits(source, filename, before, part)] or [
            (suspects, after)
        ]


def report(projects: list[Path], enough: int) -> None:
    files = sorted((path.stat().st_size, path, project) for project in projects for path in project.rglob("*.py"))
    output, changed = csv.writer(sys.stdout, lineterminator="\n"), Counter[Pattern]()
    output.writerow(["patterns", "file", "line", "code", "with", "without"])
    for _, path, project in files:
        try:
            source = Program(decode_document(path, path.read_bytes()).code).source
        except Unreadable:
            continue
        filename = path.relative_to(project).as_posix()
        before = lint(source, filename)
        suspects = [pattern for pattern in matched() if changed[pattern] < enough]
        for patterns, after in culprits(source, filename, before, suspects):
            changed.update(patterns if len(patterns) == 1 else ())
            label = " ".join(map(":".join, patterns))
            for key in sorted({key for key, _ in before.items() ^ after.items()}):
                output.writerow([label, path, key[0], key[2], before.get(key), after.get(key)])
        sys.stdout.flush()
    output.writerows([":".join(pattern)] for pattern in PATTERNS if not changed[pattern])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("projects", nargs="+", type=Path, metavar="PROJECT")
    parser.add_argument(
        "--enough", type=int, default=4, metavar="FILES", help="stop trying a pattern that has changed so many files"
    )
    options = parser.parse_args()
    on_large_stack(lambda: report(options.projects, options.enough))


if __name__ == "__main__":
    main()
