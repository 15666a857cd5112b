"""benchmarks/static_against_trace.py, on a library whose syncs are known."""

import importlib
from pathlib import Path

from torchlint.evidence.criteria import Verdict

LIBRARY = """\
import torch


def total(x: torch.Tensor):
    return x.sum().item()


def hidden(x):
    return getattr(x, "".join(["non", "zero"]))()


def counted(n):
    return torch.arange(n).sum().item()


def mislabelled(x: torch.Tensor):
    return x.item()


def untested(x: torch.Tensor):
    return x.tolist()


def apply(function, x):
    return function(x)
"""
TESTS = """\
import numpy as np
import torch

import tiny


def test_all():
    tiny.total(torch.ones(3))
    tiny.hidden(torch.Tensor([1, 0]))
    tiny.counted(3)
    tiny.mislabelled(np.ones(1))
    tiny.apply(lambda x: x.sum().item(), torch.ones(3))
    assert torch.nn.Linear(1, 1).weight.is_cuda


def test_endless():
    while True:
        torch.is_floating_point(torch.empty(1, device="cpu"))
"""


def test_only_the_tensors_of_tests_are_on_the_device(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    benchmark = importlib.import_module("static_against_trace")
    monkeypatch.setattr(benchmark, "CACHE", tmp_path / "cache")
    monkeypatch.setattr(benchmark.os, "environ", benchmark.os.environ.copy())
    folder = tmp_path.resolve() / "release"
    for name, text in {"tiny/__init__.py": LIBRARY, "tests/test_tiny.py": TESTS}.items():
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_text(text)
    library = benchmark.Library(benchmark.Release("tiny", "1"), "tests")

    recording = benchmark.recording_of(library, folder, tmp_path, again=False)
    findings = benchmark.lint(library, folder, benchmark.REPOSITORY)
    score = benchmark.score(recording, findings, benchmark.own_files(library, folder))

    assert +score.outcomes == {"passed": 1, "cut short": 1}
    assert [line.row for line in score.found] == [5]
    assert [line.row for line in score.missed] == [9]
    rows = {verdict: [line.row for line in lines] for verdict, lines in score.judged.items()}
    assert rows == {Verdict.CONFIRMED: [5], Verdict.REFUTED: [17], Verdict.NOT_REACHED: [21]}
