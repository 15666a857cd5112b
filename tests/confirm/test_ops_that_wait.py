"""The linter and the tracer read one table, and so agree on each op that makes the host wait."""

import pytest
from known_programs import trace

from torchlint import lint_source
from torchlint.knowledge import ops

OF_A_MATRIX = """
    nonzero argwhere unique unique_consecutive inverse pinverse cholesky cholesky_inverse svd linalg.inv linalg.cholesky
    linalg.lu_factor linalg.eig linalg.eigh linalg.eigvals linalg.eigvalsh linalg.svd linalg.svdvals linalg.pinv
    linalg.matrix_rank
"""
WAITS = {name: f"torch.{name}(x)" for name in OF_A_MATRIX.split()} | {
    "item": "one.item()",
    "tolist": "x.tolist()",
    "is_nonzero": "one.is_nonzero()",
    "equal": "x.equal(x)",
    "allclose": "x.allclose(x)",
    "bincount": "index.bincount()",
    "masked_select": "x.masked_select(x > 0)",
    "where": "torch.where(x > 0)",
    "one_hot": "torch.nn.functional.one_hot(index)",
    "repeat_interleave": "index.repeat_interleave(index)",
    "linalg.solve": "torch.linalg.solve(x, x)",
    "linalg.lstsq": "torch.linalg.lstsq(x, x)",
    "normal": "torch.normal(x, x)",
    "masked_fill": "x.masked_fill(x > 0, one)",
    "masked_fill_": "x.clone().masked_fill_(x > 0, value=one)",
    "index_fill": "torch.index_fill(x, 0, index, one)",
    "index_fill_": "x.clone().index_fill_(0, index, one)",
}
DO_NOT_WAIT = [
    "torch.where(x > 0, x, x)",
    "(x > 0).nonzero_static(size=2)",
    "index.repeat_interleave(index, output_size=1)",
    "x.repeat_interleave(2)",
    "torch.normal(x, 1.0)",
    "x.masked_fill(x > 0, torch.tensor(1.0))",
    "torch.linalg.inv_ex(x)",
    "torch.linalg.cholesky_ex(x)",
    "torch.linalg.lu_factor_ex(x)",
    "torch.linalg.solve_ex(x, x)",
]
HEADER = """import torch
x = torch.eye(2, device="cuda")
one, index = x.sum(), torch.arange(2, device="cuda")
def forward():
"""
LINES = [*WAITS.values(), *DO_NOT_WAIT]
PROGRAM = HEADER + "".join(f"    {line}\n" for line in LINES) + "forward()\n"


def lines_at(rows):
    first = HEADER.count("\n") + 1
    return {line for row, line in enumerate(LINES, first) if row in rows}


def test_every_row_that_waits_is_tried():
    assert WAITS.keys() == {*ops.WAITS, *ops.TAKES_VALUE, *ops.CHECKS_STD}


def test_the_linter_reports_them():
    findings = lint_source(PROGRAM, select=["TL1"])
    assert lines_at({finding.location.row for finding in findings}) == set(WAITS.values())


@pytest.mark.parametrize("name", ops.UNCHECKED_FORMS)
def test_the_form_that_is_advised_does_not_wait(name):
    assert any(line.startswith(f"torch.{ops.UNCHECKED_FORMS[name]}(") for line in DO_NOT_WAIT)


def test_the_tracer_counts_them(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    sites = trace(tmp_path / "program.py", "simulated").sites
    assert lines_at({frames[0].row for frames, counts in sites if frames and counts.syncs}) == set(WAITS.values())
