"""Every summary reaches its project packed."""

import os
import pickle

import pytest
from harness import REPOSITORY

from torchlint.files.code import Code
from torchlint.lint.linter import review
from torchlint.project.context import ALONE
from torchlint.project.packing import pack, unpack
from torchlint.project.terms import Known
from torchlint.settings import Settings

TEXTS = {
    "constants": "import torch\ndef f(a=(1, 2), b=(), c=[], d=1, e=True, g=1.0):\n    return h(a, b, c, d, e, g)\n",
    "conditions": (REPOSITORY / "tests/fixtures/cases/clean_metadata_conditions.py").read_text(encoding="utf-8"),
    "training": (REPOSITORY / "examples/train.py").read_text(encoding="utf-8"),
}


def reviewed(text):
    return review(Code.script(text), Settings(), "a.py", ALONE, summarises=True)


def values_in(summary):
    inputs = [given.known for function in summary.functions for given in function.inputs.values()]
    return inputs + [term.value for term in summary.terms if type(term) is Known]


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_it_comes_back_the_same_with_values_that_can_go_in_sets(text):
    _, asked, summary, _ = reviewed(text)
    assert repr(unpack(pack((summary, asked)))) == repr((summary, asked))
    assert set(values_in(unpack(pack(summary)))) == set(values_in(summary)) != set()


def test_equal_parts_of_two_summaries_are_shared():
    one, other = (unpack(pack(reviewed(TEXTS["conditions"]).summary)) for _ in range(2))
    assert all(first is second for first, second in zip(values_in(one), values_in(other), strict=True))


@pytest.mark.parametrize(
    ("module", "name"),
    [
        (os.mkdir.__module__, "mkdir"),
        ("torchlint.project.packing", "import_module"),
        ("torchlint.project.packing", "io.open"),
        ("torchlint.project.linker", "Linker"),
    ],
)
def test_a_forged_cache_can_run_nothing(tmp_path, module, name):
    with pytest.raises(pickle.UnpicklingError, match="no part of a summary"):
        unpack(f"c{module}\n{name}\n(V{(tmp_path / 'made').as_posix()}\ntR.".encode())
    assert not (tmp_path / "made").exists()
