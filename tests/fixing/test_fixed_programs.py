"""The programs of programs/, before and after their fixes, on the CPU."""

import pytest
from equivalence import CLOSE, EXACT, assert_equivalent, fixed
from fix_programs import programs
from process_groups import keep_process_groups

from torchlint import lint_source

keep_process_groups()


@pytest.mark.parametrize("program", programs("safe_"), ids=str)
def test_a_safe_fix_changes_no_outcome(program):
    changed = fixed(program.source, unsafe=False, select=[program.rule])
    assert changed != program.source
    assert_equivalent(program.source, changed, program.name, EXACT)


@pytest.mark.parametrize("program", programs("unsafe_"), ids=str)
def test_an_unsafe_fix_names_its_assumptions_and_keeps_the_outcome(program):
    assert fixed(program.source, unsafe=False, select=[program.rule]) == program.source
    fixes = [finding.fix for finding in lint_source(program.source, select=[program.rule]) if finding.fix]
    assert fixes
    changed = fixed(program.source, select=[program.rule])
    assert_equivalent(program.source, changed, program.name, CLOSE, without=program.without)


@pytest.mark.parametrize("program", programs("keep_", "quiet_"), ids=str)
def test_a_visible_hazard_gets_no_fix(program):
    findings = lint_source(program.source, select=[program.rule])
    assert findings or program.name.startswith("quiet_")
    assert fixed(program.source, select=[program.rule]) == program.source


@pytest.mark.parametrize("program", programs("safe_", "unsafe_", "keep_", "quiet_"), ids=str)
def test_all_fixes_together_keep_the_outcome_and_bring_no_other_smell(program):
    changed = fixed(program.source)
    assert_equivalent(program.source, changed, program.name, CLOSE, without=program.without)
    before, after = ({finding.code for finding in lint_source(text)} for text in (program.source, changed))
    assert after <= before
