import pytest
from known_programs import CHECKS, expected_costs, failed_checks, measured_costs


@pytest.fixture(scope="module")
def costs():
    return measured_costs("simulated")


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    return failed_checks("simulated", tmp_path_factory.mktemp("behaviours"))


@pytest.mark.parametrize(
    ("row", "expected"), [pytest.param(row, counts, id=f"{name}:{row}") for row, name, counts in expected_costs()]
)
def test_a_line_costs_what_it_would_on_cuda(costs, row, expected):
    assert {name: getattr(costs[row], name) for name in expected} == expected


def test_ordinary_code_needs_no_real_gpu(costs):
    assert [row for row, counts in costs.items() if counts.unsimulated] == []


@pytest.mark.parametrize("check", CHECKS)
def test_it_behaves_as_cuda_does(failures, check):
    assert failures[check] is None, failures[check]
