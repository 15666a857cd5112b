"""Every summary reaches its project by way of JSON."""

import json

import pytest
from harness import REPOSITORY

from torchlint.files.code import Code
from torchlint.lint.linter import review
from torchlint.project.context import ALONE
from torchlint.project.summary import Summary
from torchlint.project.terms import Known
from torchlint.settings import Settings

TEXTS = {
    "constants": "import torch\ndef f(a=(1, 2), b=(), c=[], d=1, e=True, g=1.0):\n    return h(a, b, c, d, e, g)\n",
    "conditions": (REPOSITORY / "tests/fixtures/cases/clean_metadata_conditions.py").read_text(encoding="utf-8"),
}


def summary_of(text):
    return review(Code.script(text), Settings(), "a.py", ALONE, summarises=True).summary


def stored(summary):
    return Summary.from_json(json.loads(json.dumps(summary)))


def values_in(summary):
    inputs = [given.known for function in summary.functions for given in function.inputs.values()]
    return inputs + [term.value for term in summary.terms if type(term) is Known]


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_it_comes_back_the_same_with_values_that_can_go_in_sets(text):
    summary = summary_of(text)
    assert json.dumps(stored(summary)) == json.dumps(summary)
    assert set(values_in(stored(summary))) == set(values_in(summary)) != set()


def test_equal_parts_of_two_summaries_are_shared():
    one, other = (stored(summary_of(TEXTS["conditions"])) for _ in range(2))
    assert all(first is second for first, second in zip(values_in(one), values_in(other), strict=True))
