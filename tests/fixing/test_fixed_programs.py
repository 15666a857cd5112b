"""Each file of programs/ is named after a rule, and each of its functions says by its name what must happen.

safe_*    `--fix` rewrites it, and the outcome is identical.
unsafe_*  Only `--unsafe-fixes` rewrites it, and the outcome agrees up to rounding.
keep_*    The rule reports it, but the obvious rewrite is wrong, so there is none.
quiet_*   The obvious rewrite is wrong, and the rule may not even report it.

A function with a parameter is run on each of `INPUTS`, but for those that its docstring names after "Not for:".
"""

import ast
from pathlib import Path
from typing import NamedTuple

import pytest
from equivalence import CLOSE, EXACT, HEADER, assert_equivalent, fixed

from torchlint import lint_source


class Program(NamedTuple):
    rule: str
    name: str
    source: str
    without: tuple[str, ...]


def _programs(*prefixes):
    for path in sorted((Path(__file__).parent / "programs").glob("*.py")):
        text = path.read_text(encoding="utf-8")
        for node in ast.parse(text).body:
            if isinstance(node, ast.FunctionDef) and node.name.startswith(prefixes):
                source = f"{HEADER}{ast.get_source_segment(text, node)}\n"
                without = (ast.get_docstring(node) or "").partition("Not for:")[2].replace(",", " ").strip(". ").split()
                program = Program(path.stem.replace("_", "-"), node.name, source, tuple(without))
                yield pytest.param(program, id=f"{path.stem}-{node.name}")


@pytest.mark.parametrize("program", list(_programs("safe_")))
def test_a_safe_fix_changes_no_outcome(program):
    changed = fixed(program.source, unsafe=False, select=[program.rule])
    assert changed != program.source
    assert_equivalent(program.source, changed, program.name, EXACT)


@pytest.mark.parametrize("program", list(_programs("unsafe_")))
def test_an_unsafe_fix_names_its_assumptions_and_keeps_the_outcome(program):
    assert fixed(program.source, unsafe=False, select=[program.rule]) == program.source
    fixes = [finding.fix for finding in lint_source(program.source, select=[program.rule]) if finding.fix]
    assert fixes
    assert all(", assuming that " in fix.message for fix in fixes)
    changed = fixed(program.source, select=[program.rule])
    assert_equivalent(program.source, changed, program.name, CLOSE, without=program.without)


@pytest.mark.parametrize("program", list(_programs("keep_", "quiet_")))
def test_a_visible_hazard_gets_no_fix(program):
    findings = lint_source(program.source, select=[program.rule])
    assert findings or program.name.startswith("quiet_")
    assert fixed(program.source, select=[program.rule]) == program.source


@pytest.mark.parametrize("program", list(_programs("safe_", "unsafe_", "keep_", "quiet_")))
def test_all_fixes_together_keep_the_outcome_and_bring_no_other_smell(program):
    changed = fixed(program.source)
    assert_equivalent(program.source, changed, program.name, CLOSE, without=program.without)
    before, after = ({finding.code for finding in lint_source(text)} for text in (program.source, changed))
    assert after <= before
