import json
import os
import re
import shutil
import sys
from dataclasses import replace

import pytest
from confirm_command import ROOT, report, run, write
from marked_findings import marks, report_for

from torchlint.confirm.snippets import confirm_by_snippets
from torchlint.findings import Applicability, Edit, Fix, Location
from torchlint.settings import Resolver

STARRED = ("TL101", "TL201", "TL301", "TL401", "TL402")
MARKED = """
    import os
    import shutil
    from pathlib import Path

    import numpy as np
    import torch

    Path("{folder}/imported").touch()

    def needs_shapes(x: torch.Tensor, weight: torch.Tensor, index):
        return torch.conv2d(x, weight).flatten().gather(0, index).sum().item()  # TL101 confirmed: .item()

    def in_a_header(x: torch.Tensor, flag):
        while not flag and x.sum() > 0:  # TL103 confirmed: x.sum() > 0
            x = x + 1

    def in_an_assertion(x: torch.Tensor):
        assert (x < 0).all(), "négatif"  # TL103 confirmed: (x < 0).all()

    class Model(torch.nn.Module):
        async def stream(self, batches):
            async for batch in batches:
                with self.lock:
                    try:
                        yield (await self.net(batch["x"])).mean().item()  # TL101 confirmed: .item()
                    finally:
                        self.close()

        def forward(self, x):
            for layer in self.layers:
                x = layer(x, self.table.to(x.device))  # TL304 confirmed: self.table.to(x.device)
            return x

        def update(self, scores: torch.Tensor):
            self.seen = torch.cat([self.seen, scores])  # TL203 confirmed: torch.cat([self.seen, scores])

        def moves_its_argument(self, x):
            return x.cuda()  # TL304 inconclusive: x.cuda()

    def logs_a_gradient(log, weight: torch.Tensor):
        log.info("norm %s", weight.grad.norm())  # TL101 confirmed: weight.grad.norm()

    def has_side_effects(x: torch.Tensor, log):
        for i in range(len(x)):  # TL201 confirmed: for i in range(len(x))
            x[i] = x[i] * 2
            open("{folder}/opened", "w")
            os.remove("{folder}/precious")
            shutil.rmtree("{folder}")
            torch.save(x, "{folder}/saved")
            np.save("{folder}/array", np.ones(1))
            np.ones(1).tofile("{folder}/raw")
            list(map(os.mkdir, ["{folder}/made"]))
            log.write(x[i])

    def on_the_host():
        x = torch.ones(3)
        return x.sum().item()  # TL101 refuted: x.sum().item()

    def both_halves_are_read(x: torch.Tensor):
        values, indices = x.max(1)  # TL401 inconclusive: x.max(1)
        return values + indices

    def edited_between_casts(x: torch.Tensor, other):
        first = x.double()
        other.update(x.add_(1))
        return first + x.double()  # TL402 inconclusive: x.double()

    def a_guess_is_not_a_no_op(x: torch.Tensor):
        return x.float().exp()  # TL402 inconclusive: x.float()

    def never_runs(x: torch.Tensor):
        return x.no_such_method().item()  # TL101 inconclusive: .item()

    def never_ends(x: torch.Tensor):
        while True:  # TL201 inconclusive: while True
            pass

    def too_large(x: torch.Tensor):
        return torch.ones(2**31).cuda()  # TL303 inconclusive: torch.ones(2**31).cuda()

    def needs_the_program(net, x):
        return net(x)  # TL502 inconclusive: net(x)
"""
FIXED = """
    import torch

    def same(x: torch.Tensor):
        return x.max(dim=1)[0]  # TL401 confirmed: x.max(dim=1)[0]

    def other_values(x: torch.Tensor):
        best = x.max(dim=1)[0]  # TL401 confirmed: x.max(dim=1)[0]
        print(best)

    def other_shape(x: torch.Tensor, log):
        log(x.max(dim=1)[0])  # TL401 confirmed: x.max(dim=1)[0]

    def raises(x: torch.Tensor):
        return x.max(dim=1)[0]  # TL401 confirmed: x.max(dim=1)[0]

    def edits_its_input(x: torch.Tensor):
        for i in range(len(x)):  # TL201 confirmed: for i in range(len(x))
            x[i] += 1

    def accumulates(net, batches):
        total = 0.0
        for batch in batches:
            loss = net(batch)
            loss.backward()
            total += loss.item()  # TL101 confirmed: loss.item()
            total += net.penalty()
        return total / len(batches)

    def arrays(rows: list):
        return torch.tensor(rows, device="cuda")  # TL301 confirmed: torch.tensor(rows, device="cuda")

    def uninitialised():
        return torch.empty(64).cuda()  # TL303 confirmed: torch.empty(64).cuda()

    def zeros_are_not():
        return torch.zeros(64).cuda()  # TL303 confirmed: torch.zeros(64).cuda()
"""


def confirm(file_report, folder, timeout=300):
    return confirm_by_snippets([file_report], Resolver(folder, [], None, True), "simulated", timeout)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marked")
    (folder / "precious").touch()
    write(folder / "marked.py", MARKED.replace("{folder}", folder.as_posix()))
    return folder


def by_function(results, path):
    lines = path.read_text(encoding="utf-8").splitlines()
    return {
        re.findall(r"def (\w+)", "\n".join(lines[: finding.location.row]))[-1]: confirmation
        for finding, confirmation in results.findings
    }


@pytest.fixture(scope="module")
def marked(folder):
    return by_function(confirm(report_for(folder / "marked.py"), folder), folder / "marked.py")


def test_each_marked_statement_gets_its_verdict(marked):
    expected = dict(zip(marked, (verdict for _, verdict, _, _ in marks(MARKED)), strict=True))
    if sys.platform != "linux":
        del expected["too_large"]
    wrong = {name: marked[name] for name, verdict in expected.items() if marked[name].verdict.value != verdict}
    assert not wrong


def test_the_module_is_not_imported_and_nothing_with_a_side_effect_runs(marked, folder):
    assert marked["has_side_effects"].hits == 1
    assert sorted(path.name for path in folder.iterdir()) == ["marked.py", "precious"]


@pytest.mark.parametrize(
    ("function", "words"),
    [
        ("needs_shapes", "`index` is int64[4] on the GPU"),
        ("forward", "`self.table` is float32[4, 4] on the CPU"),
        ("never_runs", "AttributeError"),
        ("never_ends", "it took over 3 s"),
        pytest.param("too_large", "alloc", marks=pytest.mark.skipif(sys.platform != "linux", reason="no limit")),
        ("needs_the_program", "Trace the program"),
    ],
)
def test_the_reason_gives_the_assumption_or_the_cause(marked, function, words):
    assert words in marked[function].reason


@pytest.fixture(scope="module")
def fixes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fixed")
    found = report_for(write(folder / "fixed.py", FIXED))

    def over(finding, content):
        return Edit(content, finding.location, finding.end_location)

    def before_row(row, content):
        return Edit(content, Location(row, 1), Location(row, 1))

    same, values, shape, raises, loop, total, arrays, empty, zeros = found.findings
    edits = [
        [over(same, "x.amax(dim=1)")],
        [over(values, "x.amin(dim=1)")],
        [over(shape, "x.amax(dim=1, keepdim=True)")],
        [over(raises, "x.amax(dim=9)")],
        [Edit("x += 2\n", loop.location, Location(loop.location.row + 2, 1))],
        [over(total, "loss.detach()"), before_row(total.location.row + 2, "    total = float(total)\n")],
        [before_row(1, "import numpy as np\n"), over(arrays, 'torch.tensor(np.array(rows), device="cuda")')],
        [over(empty, 'torch.empty(64, device="cuda")')],
        [over(zeros, 'torch.empty(64, device="cuda")')],
    ]
    found.findings = [
        replace(finding, fix=Fix(Applicability.UNSAFE, "", tuple(own)))
        for finding, own in zip(found.findings, edits, strict=True)
    ]
    return {name: each.fix for name, each in by_function(confirm(found, folder), folder / "fixed.py").items()}


def test_a_right_fix_agrees_and_a_wrong_one_does_not(fixes):
    right = {"same", "accumulates", "arrays", "uninitialised"}
    assert {name: check.agrees for name, check in fixes.items()} == {name: name in right for name in fixes}
    assert "IndexError" in fixes["raises"].reason and "`best`" in fixes["other_values"].reason


def test_a_fix_is_counted_before_and_after_and_not_timed_on_the_simulated_device(fixes):
    assert (fixes["accumulates"].before.syncs, fixes["accumulates"].after.syncs) == (3, 1)
    assert (fixes["edits_its_input"].before.ops, fixes["edits_its_input"].after.ops) == (8, 1)
    assert (fixes["arrays"].before.elements, fixes["arrays"].after.elements) == (16, 0)
    assert not any(check.timings for check in fixes.values())


def test_a_snippet_that_kills_its_process_costs_only_itself(tmp_path, monkeypatch):
    crash = """
        import sys
        def crash(event, args):
            if event == "exec" and "fatal" in getattr(args[0], "co_names", ()) and "marked" in args[0].co_filename:
                import os
                os.kill(os.getpid(), 9)
        sys.addaudithook(crash)
    """
    source = """
        def first(fatal):
            return fatal.item()  # TL101 inconclusive: fatal.item()
        def second(x):
            return x.item()  # TL101 confirmed: x.item()
    """
    monkeypatch.setenv("PYTHONPATH", str(write(tmp_path / "hook" / "sitecustomize.py", crash).parent), os.pathsep)
    (_, first), (_, second) = confirm(report_for(write(tmp_path / "marked.py", source)), tmp_path).findings
    assert (first.verdict.value, second.verdict.value) == ("inconclusive", "confirmed")
    assert "killed by signal 9" in first.reason


def test_cuda_gets_only_what_ran_in_rehearsal_and_a_lost_context_costs_one_snippet(tmp_path, monkeypatch):
    """A GPU is pretended, whose context ends when it runs a snippet that names `fatal`."""
    pretend = """
        import sys
        if "-m" in sys.orig_argv:
            import torch
            from torchlint.confirm.child import cuda, tracer
            from torchlint.confirm.child.snippets import runner
            torch.cuda.device_count = lambda: 1
            ran = set()
            def note(event, args):
                if event == "exec" and "marked" in getattr(args[0], "co_filename", ""):
                    ran.update(args[0].co_names)
                    print(*args[0].co_names, file=log, flush=True)
            def synchronize():
                if "fatal" in ran:
                    raise RuntimeError("CUDA error: device-side assert triggered")
            def start(counts):
                global log
                device, log = tracer.simulate(counts.__self__), open(LOG, "a")
                torch.cuda.synchronize = synchronize
                sys.addaudithook(note)
                return device
            tracer.CheckedCuda = start
    """.replace("LOG", repr(str(tmp_path / "on_cuda")))
    source = """
        import torch
        def first(fatal):
            return fatal.cumsum(0).nonzero()  # TL104 inconclusive: .nonzero()
        def never():
            return torch.ones(2, device="cuda")[torch.tensor([99])].nonzero()  # TL104 inconclusive: .nonzero()
        def last(later):
            return later.nonzero()  # TL104 confirmed: later.nonzero()
    """
    monkeypatch.setenv("PYTHONPATH", str(write(tmp_path / "hook" / "sitecustomize.py", pretend).parent), os.pathsep)
    found = report_for(write(tmp_path / "marked.py", source))
    results = confirm_by_snippets([found], Resolver(tmp_path, [], None, True), "cuda", 300)
    first, never, last = (confirmation for _, confirmation in results.findings)
    assert (results.device, last.verdict.value) == ("cuda", "confirmed")
    assert "device-side assert" in first.reason and "did not run" in never.reason
    on_cuda = (tmp_path / "on_cuda").read_text().splitlines()
    assert [("fatal" in names, "later" in names) for names in on_cuda] == [(True, False), (False, True)]


def test_the_time_limit_gives_inconclusive(tmp_path):
    slow = "(x + sum(range(10**10))).item()"
    path = write(tmp_path / "marked.py", f"def f(x):\n    return {slow}  # TL101 inconclusive: {slow}\n")
    ((_, confirmation),) = confirm(report_for(path), tmp_path, timeout=0.01).findings
    assert confirmation.verdict.value == "inconclusive" and "time limit of 0.01 s" in confirmation.reason


def test_the_starred_findings_of_the_cases_are_confirmed_and_their_fixes_agree(tmp_path):
    shutil.copytree(ROOT / "tests" / "fixtures" / "cases", tmp_path / "cases")
    document, _ = report("cases", cwd=tmp_path)
    starred = [finding["confirmation"] for finding in document["findings"] if finding["code"] in STARRED]
    confirmed = [each for each in starred if each["verdict"] == "confirmed"]
    assert len(starred) >= 20 and len(confirmed) >= 0.85 * len(starred)
    assert all(each["hits"] and "Assumed:" in each["reason"] for each in confirmed)
    assert not [each for each in starred if each["fix"] and each["fix"]["agrees"] is False]


def test_a_notebook_and_an_unreadable_file(tmp_path):
    sources = [
        "%matplotlib inline\nimport torch",
        "x = torch.ones(3, device='cuda')",
        "for _ in range(1000):\n    x = x * 2\n    print(x.sum().item())",
    ]
    cells = [{"cell_type": "code", "metadata": {}, "outputs": [], "source": source} for source in sources]
    write(tmp_path / "slow.ipynb", json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}))
    write(tmp_path / "broken.py", "import torch\ndef (:\n")
    shown = run("--device", "simulated", cwd=tmp_path).stdout
    assert re.search(r"slow.ipynb:cell 3:3:11: TL101.*= confirmed on assumed inputs: In 3 runs", shown, re.DOTALL)
    tally = "(counts, not GPU times). 2 findings: 1 confirmed on assumed inputs, 1 inconclusive."
    assert " ".join(shown.split()).endswith(tally)
