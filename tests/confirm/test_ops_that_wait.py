"""The linter and the tracer read one table, and so agree on each op that makes the host wait."""

import sys
from collections import defaultdict

import pytest
from known_programs import traced
from waiting_lines import DO_NOT_WAIT, INDICES, LIBRARIES, PROGRAM, REPORTED, UNSEEN, WAITING, WAITS, lines_at

from torchlint import lint_source
from torchlint.confirm import remedies
from torchlint.knowledge import ops


def test_every_row_that_waits_is_tried():
    assert WAITS.keys() | UNSEEN.keys() == {*ops.WAITS, *ops.TAKES_VALUE, *ops.CHECKS_STD, *ops.BACKWARD_WAITS}
    assert UNSEEN.keys() <= ops.UNSEEN_WAITS.keys()


def test_the_linter_reports_them():
    findings = lint_source(PROGRAM, select=["TL1"])
    assert lines_at({finding.location.row for finding in findings}) == REPORTED


@pytest.mark.parametrize("name", ops.UNCHECKED_FORMS)
def test_the_form_that_is_advised_does_not_wait(name):
    assert any(line.startswith(f"torch.{ops.UNCHECKED_FORMS[name]}(") for line in DO_NOT_WAIT)


def test_the_tracer_counts_them_and_gives_the_linters_advice(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    (process,) = traced(tmp_path / "program.py", "simulated").processes
    assert lines_at({frames[0].row for frames, counts in process.sites if frames and counts.syncs}) == WAITING
    advised = defaultdict(str)
    for wait in process.waits:
        advised[wait.at.row] += (remedies.library_remedy(wait) or remedies.op_remedy(wait)).advice
    differing = {
        finding.location.row
        for finding in lint_source(PROGRAM, select=["TL104", "TL106"])
        if finding.advice not in advised[finding.location.row]
    }
    # The report names the switch that covers every distribution. It finds an index by its columns, which 3.10 lacks.
    unplaced = set(INDICES) if sys.version_info < (3, 11) else set()
    assert lines_at(differing) - unplaced == {LIBRARIES[0], LIBRARIES[2]}
