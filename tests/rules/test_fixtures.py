"""Fixtures read as programs. `# expect: CODE` marks a line that must be reported, with `|` between alternatives.

In a case, `!CODE` forbids that finding, `quiet` any above `info`, and `none` all. `CODE+` asks for more than `info`.
"""

import ast
import re
from pathlib import Path

import pytest

import torchlint
from torchlint import catalogue
from torchlint.findings import Severity

FIXTURES = Path(__file__).parent.parent / "fixtures"
OF_RULES = sorted((FIXTURES / "rules").glob("*.py"))
CASES = sorted((FIXTURES / "cases").glob("*.py"))
MARKER = re.compile(r"  # expect: (\S+)$", re.MULTILINE)


def expectations(text):
    return {row: found[1] for row, line in enumerate(text.splitlines(), 1) if (found := MARKER.search(line))}


def lint(path, **settings):
    return torchlint.lint_source(MARKER.sub("", path.read_text()), path.name, **settings)


def test_every_rule_has_a_fixture():
    names = {rule.name.replace("-", "_") for code, rule in catalogue.rules().items() if not code.startswith("TL0")}
    assert {path.stem for path in OF_RULES} == names


@pytest.mark.parametrize("path", OF_RULES, ids=lambda path: path.stem)
def test_a_rules_fixture_gives_exactly_the_marked_findings(path):
    found = [(finding.location.row, finding.code) for finding in lint(path)]
    assert found == list(expectations(path.read_text()).items())


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_a_reported_case_is_found_and_its_traps_are_not(path):
    everything = lint(path)
    if path.name.startswith("clean_"):
        assert everything == []
    for row, expected in expectations(path.read_text()).items():
        here = [finding for finding in everything if finding.location.row == row]
        if expected == "none":
            assert here == [], row
        elif expected == "quiet":
            assert all(finding.severity is Severity.INFO for finding in here), row
        elif expected.startswith("!"):
            assert expected[1:] not in [finding.code for finding in here], row
        elif expected.endswith("+"):
            assert any(it.code in expected[:-1].split("|") and it.severity is not Severity.INFO for it in here), row
        else:
            # Alone, a rule also reports what an element loop's finding would stand for.
            assert row in [finding.location.row for finding in lint(path, select=expected.split("|"))], row


@pytest.mark.parametrize("unsafe", [False, True], ids=["safe", "unsafe"])
@pytest.mark.parametrize("path", OF_RULES + CASES, ids=lambda path: path.stem)
def test_fixing_parses_converges_and_keeps_comments(path, unsafe):
    text = path.read_text()
    fixed = torchlint.fix_source(text, path.name, unsafe_fixes=unsafe)
    ast.parse(fixed)
    assert torchlint.fix_source(fixed, path.name, unsafe_fixes=unsafe) == fixed
    assert fixed.count("# ") == text.count("# ")
    assert len(torchlint.lint_source(fixed, path.name)) <= len(torchlint.lint_source(text, path.name))
