"""As much of the CUDA-only code as a CPU can run."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from confirm_command import ROOT
from known_programs import PROGRAMS, rows_that_warn
from waiting_lines import PROGRAM

from torchlint import rules
from torchlint.confirm.child import timing
from torchlint.confirm.child.protocol import Watch
from torchlint.confirm.claims import Claim
from torchlint.confirm.formats import full
from torchlint.confirm.formats import json as json_format
from torchlint.confirm.results import Confirmation, ConfirmResults, FixCheck
from torchlint.confirm.syntax import Extent, Point
from torchlint.confirm.verdicts import judge
from torchlint.driver.report import FileReport
from torchlint.evidence.counts import Counts, Visits
from torchlint.evidence.criteria import Evidence, Verdict
from torchlint.files.code import Code
from torchlint.findings import Finding, Location, Severity
from torchlint.output.terminal import View


def test_the_cross_check_and_the_timing_run():
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, PROGRAMS / "cuda_code_on_the_cpu.py"], env=environment, check=True)


def test_the_table_can_be_checked_without_the_tracer():
    """Every line of it runs, and the one that warns is found."""
    text = (
        PROGRAM.replace('"cuda"', '"cpu"')
        .replace(".cuda()", "")
        .replace("forward()\n", "    x[index.byte()]\nforward()\n")
    )
    assert rows_that_warn(text, "indexing with dtype torch.uint8") == [text.count("\n") - 1]


@pytest.mark.parametrize(
    ("traced", "reported", "verdict"),
    [(1, 1, "confirmed"), (1, 3, "confirmed"), (1, 0, "inconclusive"), (0, 1, "inconclusive"), (0, 0, "refuted")],
)
def test_a_verdict_that_cuda_disputes_is_inconclusive(traced, reported, verdict):
    counts = Counts(Counter(read=traced), cuda_syncs=reported, ops=1)
    claim = Claim(rules.criterion("TL101"), Extent(Point(1, 0), Point(1, 9)), Watch("train.py", 1, 1))
    evidence = Evidence(Visits(hits=1), counts, Counts(), counts, counts, counts)
    assert judge(claim, evidence, "cuda").verdict.value == verdict


def test_timing_warms_up_alternates_and_syncs_only_around_whole_rounds():
    log, now, queued = [], [0.0], [0.0]

    def variant(name, seconds):
        def run():
            queued[0] += seconds if name in log else 1000
            log.append(name)

        return run

    def synchronize():
        log.append("|")
        now[0], queued[0] = now[0] + queued[0], 0

    timings = timing.compare([variant("a", 2), variant("b", 1)], synchronize, rounds=2, calls=3, clock=lambda: now[0])
    assert "".join(log) == "ab" + "|aaa||bbb|" * 2
    assert timings == [(2, 0), (1, 0)]


def test_both_formats_show_the_times():
    finding = Finding("TL101", "scalar-read", Severity.INFO, "Read", Location(1, 1), Location(1, 2), filename="a.py")
    timings = timing.Timing(30e-6, 2e-6), timing.Timing(10e-6, 1e-6)
    check = FixCheck(True, "The results agree.", Counts(ops=3), Counts(ops=1), timings)
    results = ConfirmResults("cuda", [(finding, Confirmation(Verdict.CONFIRMED, "It ran.", fix=check))], {}, True)
    arguments = results, [FileReport(Path("a.py"), [finding], Code.script("x"))], View(Path.cwd())
    assert "Before: 3 ops in 30 ± 2 µs. After: 1 op in 10 ± 1 µs." in "\n".join(full.render(*arguments))
    fix = json.loads("".join(json_format.render(*arguments)))["findings"][0]["confirmation"]["fix"]
    assert (fix["before"]["seconds"], fix["after"]["seconds"]) == (30e-6, 10e-6)


def test_the_gpu_tests_need_only_torch_and_pytest():
    script = "import sys, known_programs, benchmarks.gpu; assert not {'click', 'libcst', 'pathspec'} & set(sys.modules)"
    subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, env=os.environ | {"PYTHONPATH": str(PROGRAMS.parent)}, check=True
    )
