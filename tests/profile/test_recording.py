"""`torchlint profile -- COMMAND`, with real torch on the CPU."""

import gzip
import json
import os
import shutil
import sys
import textwrap

import pytest
from built_traces import shown
from harness import REPOSITORY

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork and sh")

START = """\
import itertools, os, sys
import torch

net = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU())
x = torch.ones(2, 4)
"""
OPTIMIZER = "optimizer = torch.optim.SGD(net.parameters(), 0.1)\n"


def record(project, body, *arguments, status=0):
    """The report, and how often each line's code led to `aten::cos`."""
    source = START + textwrap.dedent(body)
    arguments = ("--op", "cos", "--output-format", "json", *arguments, "--", sys.executable, "train.py")
    done = project.write({"train.py": source}).run("profile", *arguments)
    assert done.returncode == status, done.err
    report = json.loads(done.out or '{"ops": []}')
    return report, {source.splitlines()[e["row"] - 1].strip(): e["count"] for e in report["ops"]}, done


def test_the_example_is_recorded_saved_and_read_again(project):
    shutil.copytree(REPOSITORY / "examples", project.root / "examples", ignore=shutil.ignore_patterns(".*"))
    text = shown(project, "examples", "--save", "trace.json.gz", "--", sys.executable, "examples/train.py")
    assert "This trace has no GPU times. It holds 5 steps." in text
    assert "examples/model.py:23 targets[i] = rewards[i] + discount * best[i]" in text
    assert "1. Use whole-tensor ops" in text and text.count("examples/model.py:22") >= 1
    assert json.loads(gzip.decompress((project.root / "trace.json.gz").read_bytes()))["traceEvents"]
    assert shown(project, "trace.json.gz", "examples") == text
    assert shown(project, "trace.json.gz", "examples", REPOSITORY / "torchlint" / "confirm") == text
    saved = gzip.decompress((project.root / "trace.json.gz").read_bytes())
    project.write({"moved.json": saved.replace(os.fsencode(project.root / "examples"), b"/another/machine/app")})
    assert "/another/machine/app/model.py" in project.text("moved.json")
    assert shown(project, "moved.json", "examples") == text
    project.write({"examples/model.py": project.text("examples/model.py").replace("discount * best", "best")})
    assert "has changed since" not in text and "has changed since" in " ".join(shown(project, "trace.json.gz").split())


def test_save_overwrites_only_a_trace(project):
    def refusal(body):
        return record(project, body, "--warm-up", "0", "--save", "run.json", status=2)[2].err

    for name in ("run.json", "run-1.json"):
        project.write({name: '{"rate": 0.1}'})
        assert f"{name}, which is no trace" in refusal("open('ran', 'w')\n")
        assert project.text(name) == '{"rate": 0.1}' and not (project.root / "ran").exists()
        (project.root / name).unlink()
    assert "which is no trace" in refusal("open('run.json', 'w').write('{}')\n") and project.text("run.json") == "{}"
    record(project.write({"run.json": '{"traceEvents": [{"ph'}), "x.cos()\n", "--warm-up", "0", "--save", "run.json")
    assert "aten::cos" in project.text("run.json")


def test_a_cast_inside_another_op_is_charged_to_its_own_line(project):
    body = """
        keep = torch.ones(4, dtype=torch.bool)
        def forward(x):
            y = net(x)
            y = y * keep
            return y.tanh()
        while True:
            forward(x).sum().backward()
    """
    report, counts, _ = record(project, body, "--op", "aten::to", "--steps", "4")
    assert counts["y = y * keep"] == 4 and "return y.tanh()" not in counts
    assert {"aten::mul": 4} in [line["within"] for line in report["ops"]]
    assert (report["steps"], report["verdict"], report["lines"]) == (4, None, [])


def test_the_warm_up_is_skipped_and_an_endless_program_is_ended(project):
    body = """
        try:
            for step in itertools.count():
                if step < 3:
                    x.cos()
                if 3 <= step < 8:
                    x.cos().sum()
                for _ in range(2):
                    net(x).sum().backward()
                optimizer.step()
        finally:
            print("ended at", step)
    """
    report, counts, done = record(project, OPTIMIZER + textwrap.dedent(body))
    assert (report["steps"], counts) == (5, {"x.cos().sum()": 5}) and "ended at 7" in done.err


def test_training_replaces_the_rollout_before_it(project):
    body = """
        for _ in range(30):
            net(x).cos()
        while True:
            net(x).cos().sum().backward()
            optimizer.step()
    """
    assert record(project, OPTIMIZER + textwrap.dedent(body))[1] == {"net(x).cos().sum().backward()": 5}


def test_inference_steps_at_its_model_and_a_short_run_keeps_its_whole_steps(project):
    body = """
        once = torch.nn.Linear(4, 4)
        once(x)
        for _ in range(6):
            net(x.cos())
        x.cos().cos()
    """
    report, counts, _ = record(project, body)
    assert (report["steps"], counts) == (3, {"net(x.cos())": 3})


def test_a_compiled_model_is_compiled_as_often_as_without_the_recorder(project):
    body = """
        def backend(graph, inputs):
            print("compiling", flush=True)
            return graph
        class Net(torch.nn.Module):
            def forward(self, x):
                return x.sin() * 2
        fast = torch.compile(torch.nn.Sequential(net, Net()), backend=backend, fullgraph=True)
        while True:
            fast(x.cos())
    """
    report, counts, done = record(project, body)
    assert (report["steps"], counts, done.err.count("compiling\n")) == (5, {"fast(x.cos())": 5}, 1)


def test_a_program_with_no_steps_is_recorded_from_its_start_on_request(project):
    assert "`--warm-up 0` records from the start" in record(project, "x.cos()\n", status=2)[2].err
    assert record(project, "x.cos()\n", "--warm-up", "0")[1] == {"x.cos()": 1}


@pytest.mark.parametrize(("passes", "steps"), [(1, 5), (1, 1), (7, 2)])
def test_with_no_warm_up_the_first_step_is_whole_and_counts_once(project, passes, steps):
    body = f"""
        x.cos()
        while True:
            for _ in range({passes}):
                net(x.cos()).sum().backward()
            optimizer.step()
    """
    report, counts, _ = record(project, OPTIMIZER + textwrap.dedent(body), "--warm-up", "0", "--steps", str(steps))
    assert (report["steps"], counts) == (steps, {"x.cos()": 1, "net(x.cos()).sum().backward()": passes * steps})


LAYERS = """
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.cell, self.head = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)
        def forward(self, x, head=True, times=16):
            y = sum(self.cell(x) for _ in range(times))
            return self.head(y) if head else y
        def decode(self, x):
            return self.head(sum(self.cell(x) for _ in range(16)))
    model = Model()
    kept = model.forward
    while True:
        out = {}
        out.cos()
"""


@pytest.mark.parametrize(
    "call",
    [
        "model.forward(x)",
        "model.forward(x, head=False, times=250)",
        "kept(x)",
        "model.decode(x)",
        "model.head(sum(model.cell(x) for _ in range(16)))",
    ],
)
def test_a_layer_that_runs_many_times_a_step_does_not_keep_the_steps(project, call):
    report, counts, _ = record(project, LAYERS.format(call))
    assert (report["steps"], counts) == (5, {"out.cos()": 5})


def test_an_optimizer_that_is_made_for_each_step_keeps_the_steps(project):
    body = """
        made = []
        for _ in range(20):
            made.append(torch.optim.SGD(net.parameters(), 0.1))
            net(x.cos()).sum().backward()
            made[-1].step()
    """
    report, counts, _ = record(project, body)
    assert (report["steps"], list(counts.values())) == (5, [5])


def test_a_failure_is_named_and_what_was_recorded_is_reported(project):
    body = """
        for _ in range(5):
            net(x.cos())
        sys.exit(3)
    """
    _, counts, done = record(project, body, status=2)
    assert counts == {"net(x.cos())": 2} and "the program exited with status 3" in done.err
    assert "nothing was recorded: the program exited" in record(project, "sys.exit(3)\n", status=2)[2].err


def test_a_program_with_a_profiler_of_its_own_is_told_so(project):
    body = """
        with torch.profiler.profile():
            net(x)
    """
    assert "runs torch.profiler itself" in record(project, body, status=2)[2].err


def test_each_process_that_steps_has_a_row_and_loader_workers_have_none(project):
    body = """
        class Data(torch.utils.data.Dataset):
            __len__ = lambda self: 1000
            __getitem__ = lambda self, index: net(x).detach()
        os.fork()
        for batch in torch.utils.data.DataLoader(Data(), num_workers=1):
            net(batch.cos()).sum().backward()
            optimizer.step()
    """
    report, counts, _ = record(project, OPTIMIZER + textwrap.dedent(body), "--save", "run.json")
    assert [each["steps"] for each in report["ranks"]] == [5, 5] and list(counts.values()) == [5]
    assert sorted(path.name for path in project.root.glob("*.json")) == ["run-0.json", "run-1.json"]
