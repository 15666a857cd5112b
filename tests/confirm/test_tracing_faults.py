"""Most of these programs never import torch: a fault does not need it, and they start a hundred times faster."""

import json
import os
import signal
import subprocess
import sys
import time
import venv

import pytest
import torch
from confirm_command import CONFIRM, JSON, report, run, verdicts, write
from marked_findings import report_for

from torchlint.confirm.program import confirm_by_tracing

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses signals")

UNREACHED = """
    import os, signal, subprocess, sys, time

    def train(steps):
        import torch
        weight = torch.ones(2, device="cuda")
        for _ in range(steps):
            weight = weight * 2
            print(weight.sum().item())
"""
ROW = 8
PYTHON = [sys.executable, "train.py"]
# Two descendants that ignore Ctrl-C, one of them out of reach of the program's process group.
DESCENDANTS = """
    stubborn = "import signal, time; signal.signal(signal.SIGINT, signal.SIG_IGN); time.sleep(150)"
    children = [subprocess.Popen([sys.executable, "-c", stubborn], start_new_session=new) for new in (False, True)]
    with open("starting", "w") as file:
        print(os.getpid(), *(child.pid for child in children), file=file)
    os.rename("starting", "started")
"""


def wait_until(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(process):
    state = subprocess.run(["ps", "-o", "stat=", "-p", process], capture_output=True, text=True).stdout.strip()
    return not state or state.startswith("Z")


def assert_none_is_left(folder):
    wait_until(lambda: all(map(is_gone, (folder / "started").read_text().split())))


def start(folder):
    command = [*CONFIRM, *JSON, "--", *PYTHON]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    wait_until((folder / "started").exists)
    return process


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("raise ValueError('no data')", "exited with status 1"),
        ("os._exit(3)", "exited with status 3"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "killed by signal 9"),
        ("sys.settrace(None)", "took over the line tracer"),
    ],
)
def test_a_fault_makes_an_unreached_line_inconclusive(tmp_path, ending, cause):
    write(tmp_path / "train.py", UNREACHED, ending)
    document, done = report("--", *PYTHON, cwd=tmp_path)
    assert (verdicts(document), done.returncode) == ({ROW: "inconclusive"}, 1)
    assert cause in document["findings"][0]["confirmation"]["reason"]


def test_a_killed_worker_casts_doubt_only_on_the_lines_that_it_ran(tmp_path):
    source = """
        import os
        if os.fork():
            os.wait()
            abs(1)  # TL105 inconclusive: abs(1)
        else:
            abs(2)  # TL105 inconclusive: abs(2)
            os.kill(os.getpid(), 9)
            abs(3)  # TL105 not-reached: abs(3)
    """
    path = write(tmp_path / "train.py", source)
    results = confirm_by_tracing([report_for(path)], [sys.executable, str(path)], [], "simulated", 100)
    parents, workers, unreached = (confirmation for _, confirmation in results.findings)
    assert "was killed" in workers.reason and "was killed" not in parents.reason
    assert (workers.verdict.value, unreached.verdict.value) == ("inconclusive", "not-reached")


def test_without_a_fault_it_is_not_reached_and_no_process_is_left(tmp_path):
    write(tmp_path / "train.py", UNREACHED)
    document, _ = report("--", *PYTHON, cwd=tmp_path)
    assert verdicts(document) == {ROW: "not-reached"}
    assert "never imported torch" in document["notes"][0]
    write(tmp_path / "train.py", UNREACHED, DESCENDANTS)
    report("--", *PYTHON, cwd=tmp_path)
    assert_none_is_left(tmp_path)


def test_the_time_limit_ends_a_program_that_ignores_it(tmp_path):
    write(tmp_path / "train.py", UNREACHED, "signal.signal(signal.SIGINT, signal.SIG_IGN)\ntime.sleep(150)\n")
    document, _ = report("--timeout", "0.5", "--", *PYTHON, cwd=tmp_path)
    assert verdicts(document) == {ROW: "inconclusive"}
    assert "time limit of 0.5 s" in document["notes"][0]


def test_ctrl_c_still_reports_what_ran(tmp_path):
    write(tmp_path / "train.py", UNREACHED, "train(4)\n", DESCENDANTS, "time.sleep(150)\n")
    process = start(tmp_path)
    process.send_signal(signal.SIGINT)
    document = json.loads(process.communicate()[0])
    confirmation = document["findings"][0]["confirmation"]
    assert (confirmation["verdict"], confirmation["syncs"]) == ("confirmed", 4)
    assert "was interrupted" in document["notes"][0]
    assert_none_is_left(tmp_path)


def test_the_program_does_not_outlive_torchlint(tmp_path):
    write(tmp_path / "train.py", UNREACHED, DESCENDANTS, "time.sleep(150)\n")
    process = start(tmp_path)
    process.kill()
    process.communicate()
    assert_none_is_left(tmp_path)


def test_an_isolated_interpreter_cannot_be_traced(tmp_path):
    write(tmp_path / "train.py", UNREACHED)
    document, _ = report("--", sys.executable, "-I", "train.py", cwd=tmp_path)
    assert verdicts(document) == {ROW: "inconclusive"}
    assert "never started" in document["notes"][0]


def refused(*args, cwd, env=None):
    done = run(*args, cwd=cwd, env=env)
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    return done.stderr.splitlines()[-1]


def test_bad_usage(tmp_path):
    write(tmp_path / "train.py", UNREACHED)
    assert "cannot run no-such-program" in refused("--", "no-such-program", cwd=tmp_path)
    assert "must be followed by a command" in refused("--", cwd=tmp_path)
    assert "missing.py" in refused("missing.py", cwd=tmp_path)
    assert "--timeout" in refused("--timeout", "0", cwd=tmp_path)
    assert "--timeout" in refused("--timeout", "nan", cwd=tmp_path)


def test_a_missing_torch_says_what_to_do(tmp_path):
    write(tmp_path / "train.py", UNREACHED, "train(1)\n")
    venv.create(tmp_path / "env", symlinks=True)
    assert "cannot import torch. Install" in refused("train.py", "--", "env/bin/python", "train.py", cwd=tmp_path)
    write(tmp_path / "broken" / "torch.py", "raise ImportError\n")
    environment = os.environ | {"PYTHONPATH": "broken"}
    assert "cannot import torch. Install" in refused("train.py", cwd=tmp_path, env=environment)


@pytest.mark.parametrize("command", [[], ["--", *PYTHON]], ids=["snippets", "program"])
def test_an_old_torch_says_what_to_do(tmp_path, command):
    write(tmp_path / "train.py", UNREACHED, "train(1)\n")
    write(tmp_path / "old" / "torch.py", "__version__ = '1.13.1+cu117'\n")
    message = refused("train.py", *command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": "old"})
    assert "has torch 1.13.1+cu117" in message and "upgrade" in message


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
@pytest.mark.parametrize("command", [[], ["--", *PYTHON]], ids=["snippets", "program"])
def test_cuda_without_a_device_says_what_to_do(tmp_path, command):
    write(tmp_path / "train.py", UNREACHED, "train(1)\n")
    assert "Use --device simulated" in refused("--device", "cuda", *command, cwd=tmp_path)


def test_the_parent_imports_no_torch():
    modules = "torchlint.cli.confirm, torchlint.confirm.program, torchlint.confirm.snippets"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'torch' not in sys.modules"], check=True)
