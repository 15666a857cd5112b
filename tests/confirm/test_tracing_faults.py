"""Most of these programs never import torch: a fault does not need it, and they start a hundred times faster."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
import venv
from types import SimpleNamespace

import pytest
import torch
from confirm_command import CONFIRM, JSON, report, run, verdicts, write
from marked_findings import report_for

from torchlint.confirm.process import started, wait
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
IMPORTS = "import os, signal, subprocess, sys, time\n"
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


def trace(path, *command):
    return confirm_by_tracing(
        [report_for(path)], command or [sys.executable, str(path)], [path.parent], "simulated", 100
    )


def heed_signals():
    """`nohup` and a script's background job ignore these, and hand that on."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def start(folder):
    (folder / "temporary").mkdir()
    environment = os.environ | {"TMPDIR": str(folder / "temporary")}
    command = [*CONFIRM, *JSON, "--", *PYTHON]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    process = subprocess.Popen(command, cwd=folder, env=environment, preexec_fn=heed_signals, **streams)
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


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("raise ValueError('no data')", "exited with status 1"),
        ("try:\n    raise SystemExit(2)\nfinally:\n    pass", "exited with status 2"),
        ("os.kill(os.getpid(), signal.SIGSEGV)", "was killed"),
        ("import multiprocessing\nmultiprocessing.Process(target=open, args=['?']).start()", "exited with status 1"),
        ("import threading\nthreading.Thread(target=lambda: 1 / 0).start()", "lost a thread to ZeroDivisionError"),
        ("os.system(sys.executable + ' missing.py')", "(missing.py) that could not start"),
    ],
)
def test_so_does_a_fault_that_the_commands_status_hides(tmp_path, ending, cause):
    path = write(tmp_path / "train.py", "if False:\n    abs(1)  # TL105 inconclusive: abs(1)\n", IMPORTS, ending)
    results = trace(path, "sh", "-c", f"cd '{tmp_path}'; ulimit -c 0; '{sys.executable}' train.py | cat")
    ((_, confirmation),) = results.findings
    assert confirmation.verdict.value == "inconclusive"
    assert all(cause in text for text in (confirmation.reason, results.fault, results.notes[0]))


def test_what_is_no_fault(tmp_path):
    source = """
        if False:
            abs(1)  # TL105 not-reached: abs(1)
        import multiprocessing
        try:
            sys.exit(3)
        except SystemExit:
            pass
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.map(abs, [1])
        subprocess.run([sys.executable, "-c", "import no_such_extension"])
        subprocess.run(["true"], preexec_fn=os.getpid)
        if not os.fork():
            os.execvp("true", ["true"])
        os.wait()
        command = [sys.executable, os.path.dirname(__file__) + "/helper.py"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as helper:
            helper.stdout.readline()
            os.killpg(helper.pid, signal.SIGKILL)
        try:
            sys.exit()
        finally:
            try:
                os.remove("?")
            except OSError:
                pass
    """
    write(tmp_path / "helper.py", IMPORTS, "print(flush=True)\ntime.sleep(150)\n")
    results = trace(write(tmp_path / "train.py", IMPORTS, source))
    assert (results.fault, results.findings[0][1].verdict.value) == ("", "not-reached")


def test_a_worker_that_the_program_ends_casts_doubt_only_on_the_lines_that_it_ran(tmp_path):
    source = """
        reader, writer = os.pipe()
        if worker := os.fork():
            os.read(reader, 1)
            os.kill(worker, 9)
            os.wait()
            abs(1)  # TL105 inconclusive: abs(1)
        else:
            abs(2)  # TL105 inconclusive: abs(2)
            os.write(writer, b"x")
            time.sleep(150)
            abs(3)  # TL105 not-reached: abs(3)
    """
    results = trace(write(tmp_path / "train.py", IMPORTS, source))
    parents, workers, unreached = (confirmation for _, confirmation in results.findings)
    assert "was killed" in workers.reason and "was killed" not in parents.reason
    assert (workers.verdict.value, unreached.verdict.value) == ("inconclusive", "not-reached")


def test_a_first_hit_is_reported_without_saving_the_whole_trace(tmp_path):
    counting = """
        saves, replace = [], os.replace
        os.replace = lambda *paths: (saves.append(paths), replace(*paths))
    """
    lines = "abs(1)  # TL105 inconclusive: abs(1)\n" * 100
    ending = f"open({str(tmp_path / 'saves')!r}, 'w').write(str(len(saves)))\nos.kill(os.getpid(), 9)\n"
    results = trace(write(tmp_path / "train.py", IMPORTS, counting, lines, ending))
    assert [confirmation.hits for _, confirmation in results.findings] == [1] * 100
    assert int((tmp_path / "saves").read_text()) < 20


def test_a_python_launcher_cannot_shut_the_tracer_out(tmp_path):
    source = """
        if sys.argv[1:]:
            import gc, own
            gc.collect()  # TL105 confirmed: gc.collect()
        else:
            command, own = [sys.executable, __file__, "child"], {"PYTHONPATH": os.path.dirname(__file__) + "/lib"}
            subprocess.run(command, env=os.environ | own, check=True)
            subprocess.run(command, env=own, check=True)
            os.waitpid(os.posix_spawn(command[0], command, own), 0)
            os.environ.update(own)
            subprocess.run(command, check=True)
            os.execve(command[0], command, own)
    """
    write(tmp_path / "lib" / "own.py", "")
    results = trace(write(tmp_path / "train.py", IMPORTS, source))
    assert (results.fault, results.findings[0][1].verdict.value, results.findings[0][1].hits) == ("", "confirmed", 5)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_shell_that_shuts_it_out_is_named(tmp_path):
    source = "if sys.argv[1:]:\n    time.sleep(2)  # TL105 inconclusive: time.sleep(2)\n"
    start = f"'{sys.executable}' '{write(tmp_path / 'train.py', IMPORTS, source)}'"
    results = trace(tmp_path / "train.py", "sh", "-c", f"{start}; PYTHONPATH=. {start} untraced")
    assert results.findings[0][1].verdict.value == "inconclusive"
    assert results.notes[0].startswith("Not traced: `python") and "add to PYTHONPATH" in results.notes[0]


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


def test_ctrl_c_just_as_the_wait_takes_its_lock_leaves_that_free():
    lock, outer = threading.Lock(), signal.signal(signal.SIGINT, signal.default_int_handler)

    def acquire(blocking):
        child._waitpid_lock = lock
        lock.acquire()
        signal.raise_signal(signal.SIGINT)
        return True

    try:
        with started([sys.executable, "-c", "import time; time.sleep(150)"], os.environ) as child:
            child._waitpid_lock = SimpleNamespace(acquire=acquire)
            ending = wait(child, 100)
            is_held, child._waitpid_lock = lock.locked(), threading.Lock()
    finally:
        signal.signal(signal.SIGINT, outer)
    assert (ending.stopped, is_held) == ("was interrupted", False)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_gives_a_report_and_leaves_nothing(tmp_path, name):
    write(tmp_path / "train.py", UNREACHED, DESCENDANTS, "time.sleep(150)\n")
    process = start(tmp_path)
    assert list((tmp_path / "temporary").iterdir())
    process.send_signal(getattr(signal, name))
    document = json.loads(process.communicate()[0])
    assert (verdicts(document), process.returncode) == ({ROW: "inconclusive"}, 1)
    assert "was interrupted" in document["notes"][0] and not list((tmp_path / "temporary").iterdir())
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
    assert "need a program" in refused("--max-syncs", "0", cwd=tmp_path)
    assert "--steps" in refused("--steps", "0", "--", *PYTHON, cwd=tmp_path)
    assert "cannot read gone.json" in refused("--compare", "gone.json", "--", *PYTHON, cwd=tmp_path)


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
