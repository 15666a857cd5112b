"""`torchlint confirm --fix`, through the installed command.

The wrong fixes here are real ones whose assumptions the program breaks out of the linter's sight, by `unseen`.
"""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time

import pytest
from confirm_command import CONFIRM, JSON, run, write

PYTHON = ("--", sys.executable)
TRAIN = (*PYTHON, "train.py")
HEADER = """
import sys
import torch

device = "cuda" if torch.cuda.is_available() else "cpu"

def unseen(name):
    return sys._getframe(1).f_locals[name[::-1]]

"""
MODEL = """
model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1)).to(device)
optimizer = torch.optim.Adam(model.parameters(), 0.01)
"""
LOOP = """
total = 0.0
for _ in range(6):
    optimizer.zero_grad()
    loss = model(torch.randn(5, 4, device=device)).square().mean()
    loss.backward()
    optimizer.step()
    total += loss.item()
print(total)
"""
READ = "total += loss.item()"


def fix(folder, *args, status=0):
    done = run(".", "--fix", *JSON, *args, cwd=folder)
    assert done.returncode == status, done.stderr + done.stdout
    return json.loads(done.stdout)


def fixed_blindly(script):
    before = script.read_bytes()
    subprocess.run([*CONFIRM[:3], "--fix", "--unsafe-fixes", "--isolated", "--no-cache"], cwd=script.parent)
    after = script.read_bytes()
    script.write_bytes(before)
    return after


def trials(document):
    return [(each["code"], each["trial"]["status"]) for each in document["findings"]]


def reason(document, status):
    [found] = {each["trial"]["reason"] for each in document["findings"] if each["trial"]["status"] == status}
    return found


def test_a_fix_is_written_with_its_gain_and_the_files_own_bytes(tmp_path):
    script = write(tmp_path / "train.py", HEADER, MODEL, LOOP)
    script.write_bytes(b"\xef\xbb\xbf# caf\xc3\xa9\r\n" + script.read_bytes().replace(b"\n", b"\r\n"))
    script.chmod(0o751)
    before = script.read_bytes()
    expected = fixed_blindly(script)

    done = run(".", "--fix", "--device", "simulated", *TRAIN, cwd=tmp_path)

    assert done.returncode == 0, done.stderr
    assert "will run several times" in done.stderr.splitlines()[0]
    assert done.stdout.endswith("1 fix written: 1 sync a step to 0.\n")
    assert "Ran 3 times" in done.stdout
    assert max(map(len, (done.stdout + done.stderr).splitlines())) <= 100
    assert script.read_bytes() == expected != before
    assert (script.stat().st_mode & 0o777, os.listdir(tmp_path)) == (
        0o751 if os.name == "posix" else 0o666,
        ["train.py"],
    )


def test_a_diff_writes_nothing_and_steps_end_each_run(tmp_path):
    script = write(tmp_path / "train.py", HEADER, MODEL, LOOP.replace("range(6)", "range(10**9)"))
    before = script.read_text()
    done = run(".", "--diff", "--steps", "5", "--device", "simulated", *TRAIN, cwd=tmp_path)
    assert (done.returncode, script.read_text()) == (1, before)
    assert done.stdout.startswith("--- train.py\n") and f"-    {READ}\n" in done.stdout
    assert "1 fix to write: 1 sync a step to 0." in done.stderr


def test_each_fix_gets_its_own_reason_and_only_the_right_ones_are_written(tmp_path):
    script = write(
        tmp_path / "train.py",
        HEADER,
        MODEL,
        """
        def unused(loader):
            right = 0
            for x, y in loader:
                right += (model(x).argmax(1) == y).sum().item()
            return right

        total = 0.0
        kept = []
        for step in range(6):
            optimizer.zero_grad()
            x = torch.randn(5, 4).to(device)
            x = x + torch.ones(5, 4).to(device)
            loss = model(x).square().mean()
            kept.append(loss)
            # Once what is kept is detached, the loss is the same but its gradient is not.
            loss = loss + unseen("tpek")[-1]
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(total)
        """,
    )
    document = fix(tmp_path, *TRAIN)
    assert sorted(trials(document)) == [
        ("TL101", "kept"),
        ("TL101", "not-reached"),
        ("TL303", "kept"),
        ("TL303", "moves-random-stream"),
        ("TL501", "differs"),
    ]
    assert "the gradients at step 1" in reason(document, "differs")
    text = script.read_text()
    assert READ not in text and "torch.ones(5, 4, device=device)" in text
    assert all(old in text for old in ("torch.randn(5, 4).to(device)", "kept.append(loss)", ".sum().item()"))
    assert (document["before"]["syncs_per_step"], document["after"]["syncs_per_step"]) == (3, 1)
    assert document["before"]["loss"] == document["after"]["loss"]

    assert ("TL303", "kept") in trials(fix(tmp_path, "--new-random-stream", "--select", "TL303", *TRAIN))
    assert "torch.randn(5, 4, device=device)" in script.read_text()


def test_one_wrong_fix_among_many_is_found_in_few_runs(tmp_path):
    right = "    x = x + torch.ones(5, 4).to(device)\n"
    wrong = '    part = model(x).mean()\n    kept.append(part)\n    x = x + unseen("tpek")[-1]\n'
    loop = LOOP.replace("torch.randn(5, 4, device=device)", "x")
    lines = "    x = torch.randn(5, 4, device=device)\n" + right * 5 + wrong + right * 9
    write(tmp_path / "train.py", HEADER, MODEL, "kept = []\n", loop.replace("    loss =", lines + "    loss ="))
    document = fix(tmp_path, *TRAIN)
    assert [each for each in trials(document) if each[1] != "kept"] == [("TL501", "differs")]
    assert len(document["findings"]) == 16
    # Two as it is, one with all, four to bisect, and one with the rest.
    assert document["runs"] <= 8


def test_a_program_with_no_model_is_compared_by_its_changed_lines(tmp_path):
    script = write(
        tmp_path / "train.py",
        HEADER,
        """
        def scale(a: torch.Tensor, b: torch.Tensor):
            out = torch.zeros(6, device=device)
            for i in range(6):
                out[i] = a[i] * b[i] + 1
            return out

        def largest(values: torch.Tensor):
            return max(values)

        for step in range(4):
            values = torch.rand(7, device=device)
            scale(values[:6], values[1:])
            # Python's `max` passes over this NaN, and a tensor's does not.
            values[3] = [0, 0, float("n" + "an"), 0][step]
            largest(unseen("seulav"))
        """,
    )
    document = fix(tmp_path, "--select", "TL201,TL202", *TRAIN)
    assert trials(document) == [("TL201", "kept"), ("TL202", "differs")]
    assert "the result at train.py:16, in pass 3" in reason(document, "differs")
    assert document["compared"] == ["the values of changed lines"]
    assert "for i in" not in script.read_text() and "max(values)" in script.read_text()


def test_a_fix_that_makes_the_program_fail_is_named(tmp_path):
    script = write(
        tmp_path / "train.py",
        HEADER,
        MODEL,
        LOOP.replace(READ, f'{READ}\n    assert type(unseen("latot")) is float, "no float"').replace(
            "randn(5, 4, device=device)", "ones(5, 4).to(device)"
        ),
    )
    document = fix(tmp_path, *TRAIN)
    assert trials(document) == [("TL303", "kept"), ("TL101", "fails")]
    assert "AssertionError: no float" in reason(document, "fails")
    assert READ in script.read_text()


def test_a_fix_that_changes_only_what_is_printed_is_not_written(tmp_path):
    script = write(tmp_path / "train.py", HEADER, MODEL, LOOP.replace(READ, f'{READ}\n    print([unseen("latot")])'))
    document = fix(tmp_path, *TRAIN)
    assert trials(document) == [("TL101", "differs")]
    assert "a printed line" in reason(document, "differs")
    assert READ in script.read_text()
    assert "other results" in document["notes"][0]


def test_a_fix_that_moves_its_syncs_to_another_line_is_not_written(tmp_path):
    script = write(tmp_path / "train.py", HEADER, MODEL, LOOP.replace(READ, f'{READ}\n    float(unseen("latot"))'))
    assert trials(fix(tmp_path, *TRAIN)) == [("TL101", "no-gain")]
    assert READ in script.read_text()


TWO_CONSTANTS = "total += (loss + torch.ones(()).to(device) * torch.zeros(()).to(device)).item()"


@pytest.mark.parametrize("no_columns", ["", "1"])
def test_a_fix_does_not_get_the_gain_of_another_on_its_line(tmp_path, monkeypatch, no_columns):
    if no_columns:
        monkeypatch.setenv("PYTHONNODEBUGRANGES", no_columns)
    loop = LOOP.replace(READ, f'{TWO_CONSTANTS}\n    float(unseen("latot"))')
    script = write(tmp_path / "train.py", HEADER, MODEL, loop)
    assert set(trials(fix(tmp_path, *TRAIN))) == {("TL101", "no-gain"), ("TL303", "kept")}
    assert "device=device) * torch.zeros((), device=device)).item()" in script.read_text()


@pytest.mark.parametrize("no_columns", ["", "1"])
def test_fixes_on_one_line_each_claim_their_own_gain(tmp_path, monkeypatch, no_columns):
    if no_columns:
        monkeypatch.setenv("PYTHONNODEBUGRANGES", no_columns)
    body = """
        data = torch.utils.data.TensorDataset(torch.randn(6, 4), torch.randn(6, 1))
        for x, y in torch.utils.data.DataLoader(data, pin_memory=True):
            x, y = x.to(device), y.to(device)
            (model(x) - y).sum().backward()
            optimizer.step()
    """
    write(tmp_path / "train.py", HEADER, MODEL, body)
    document = fix(tmp_path, "--select", "TL305", *TRAIN)
    costs = [each["trial"]["cost"] for each in document["findings"]]
    assert sorted(cost["before"] - cost["after"] for cost in costs) == [6, 6]
    assert document["before"]["syncs"] - document["after"]["syncs"] == 12
    assert (document["runs"] == 3) == (sys.version_info >= (3, 11) and not no_columns)


def test_findings_that_the_baseline_records_are_fixed_only_with_no_baseline(tmp_path):
    script = write(tmp_path / "train.py", HEADER, MODEL, LOOP)
    subprocess.run([*CONFIRM[:3], "--write-baseline", "known.json", "--isolated", "--no-cache"], cwd=tmp_path)
    arguments = ("--config", 'baseline="known.json"', *TRAIN)
    done = run("--fix", *arguments, cwd=tmp_path)
    assert "was not run" in done.stdout and "--no-baseline tries them" in done.stdout and READ in script.read_text()

    new = "torch.full((5, 4), _ / 2).to(device)"
    script.write_text(script.read_text().replace("torch.randn(5, 4, device=device)", new))
    assert trials(fix(tmp_path, *arguments)) == [("TL303", "kept")] and READ in script.read_text()
    assert trials(fix(tmp_path, "--no-baseline", *arguments)) == [("TL101", "kept")] and READ not in script.read_text()


def test_a_fix_that_makes_a_race_is_not_written(tmp_path):
    copies = """
        box = getattr(loss.detach(), "".join("to"))("cpu", **{"".join(("non_", "blocking")): True})
        total += loss.item()
        float(unseen("xob"))"""
    loop = LOOP.replace(f"\n    {READ}", textwrap.indent(textwrap.dedent(copies), "    "))
    script = write(tmp_path / "train.py", HEADER, MODEL, loop)
    assert ("TL101", "races") in trials(fix(tmp_path, *TRAIN))
    assert READ in script.read_text()


def test_gains_other_than_syncs_count(tmp_path):
    loop = """
    kept = []
    for _ in range(6):
        optimizer.zero_grad()
        scores = model(torch.randn(5, 4, device=device))
        loss = scores.square().mean()
        best = scores.detach().sort(dim=0, descending=True)[0][:2]
        loss.backward()
        optimizer.step()
        kept.append(loss)
    print(len(kept), best.tolist())
    """
    write(tmp_path / "train.py", HEADER, MODEL, loop)
    document = fix(tmp_path, *TRAIN)
    assert trials(document) == [("TL403", "kept"), ("TL501", "kept")]
    assert [each["trial"]["cost"] for each in document["findings"]] == [
        {"name": "sorts", "before": 6, "after": 0},
        {"name": "graphs", "before": 6, "after": 0},
    ]


@pytest.mark.parametrize(("error", "status"), [(0, "kept"), (1e-3, "differs")])
def test_rounding_may_grow_in_training_but_a_small_error_is_found(tmp_path, error, status):
    # The layer before the norm has a bias whose gradient is only rounding error, which Adam scales up.
    program = f"""
    layers = torch.nn.Linear(4, 32), torch.nn.BatchNorm1d(32), torch.nn.Tanh(), torch.nn.Linear(32, 1)
    model = torch.nn.Sequential(*layers).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(20):
        optimizer.zero_grad()
        x = torch.randn(50, 4, device=device)
        errors = (model(x)[:, 0] - x[:, 0].sin()).square()
        loss = sum(errors) / 50
        is_fixed = "sum(err" + "ors)" not in "".join(inspect.getsourcelines(sys.modules[__name__])[0])
        (loss * (1 + {error} * is_fixed)).backward()
        optimizer.step()
    """
    write(tmp_path / "train.py", "import inspect\n", HEADER, program)
    document = fix(tmp_path, *TRAIN)
    assert trials(document) == [("TL202", status)]
    if status == "kept":
        assert document["exact"] is False


UNSURE = {
    "does not repeat itself": "torch.seed()\n",
    "NaN": "model[0].bias.data.fill_(torch.nan)\n",
    "checkpoint": """
        if os.path.exists("last.pt"):
            model.load_state_dict(torch.load("last.pt"))
        atexit.register(lambda: torch.save(model.state_dict(), "last.pt"))
        """,
}


@pytest.mark.parametrize("why", UNSURE)
def test_only_safe_fixes_are_written_if_the_runs_cannot_be_compared(tmp_path, why):
    loop = LOOP.replace("    loss.backward()", "    (loss + torch.zeros(1).to(loss.device)).backward()")
    script = write(tmp_path / "train.py", "import atexit\nimport os\n", HEADER, MODEL, UNSURE[why], loop)
    document = fix(tmp_path, "--select", "TL101,TL303", *TRAIN, status=1)
    assert trials(document) == [("TL303", "kept"), ("TL101", "not-compared")]
    assert why in document["notes"][0]
    assert READ in script.read_text()


def test_runs_are_seeded_alike_and_read_the_same_input(tmp_path):
    drawn = """
    import random
    import numpy as np
    scale = random.random() + np.random.rand() + np.random.default_rng().random() + hash("a") % 7 + float(input())
    model[0].weight.data.mul_(scale)
    """
    write(tmp_path / "train.py", HEADER, MODEL, drawn, LOOP)
    with write(tmp_path / "given", "2.5\n").open() as given:
        done = subprocess.run([*CONFIRM, "--fix", *JSON, *TRAIN], cwd=tmp_path, stdin=given, capture_output=True)
    document = json.loads(done.stdout)
    assert (trials(document), document["runs"]) == ([("TL101", "kept")], 3)


@pytest.mark.parametrize("launch", [["pkg/train.py"], ["-m", "pkg.train"]], ids=["script", "module"])
def test_fixed_text_runs_in_modules_and_spawned_workers_and_leaves_no_bytecode(tmp_path, launch):
    helper = "def ones(x: torch.Tensor):\n    return torch.ones(3).to(x.device)\n"
    write(tmp_path / "helper.py", "import torch\n", helper)
    main = """
    def work(rank):
    {}
    if __name__ == "__main__":
        assert (__spec__ is None) == (sys.path[0] == os.path.dirname(__file__)) and sys.argv[1:] == ["flag"]
        torch.multiprocessing.spawn(work)
    """
    body = MODEL + LOOP.replace("    loss.backward()", "    (loss * helper.ones(loss)).sum().backward()")
    text = textwrap.dedent(main).format(textwrap.indent(body, "    "))
    write(tmp_path / "pkg/train.py", "import os\nimport helper\n", HEADER, text)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    environment["PYTHONPATH"] = str(tmp_path)
    subprocess.run([sys.executable, "-m", "compileall", "-q", "helper.py"], cwd=tmp_path, check=True)
    cached = {path: path.read_bytes() for path in tmp_path.rglob("*.pyc")}

    done = run("--diff", *JSON, *PYTHON, *launch, "flag", cwd=tmp_path, env=environment)

    assert trials(json.loads(done.stdout)) == [("TL303", "kept"), ("TL101", "kept")], done.stderr
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.pyc")} == cached


def test_a_fix_that_another_uncovers_is_tried_too(tmp_path):
    loop = LOOP.replace("total = 0.0", "total = 0.0\nparts = torch.zeros(0, 1, device=device)").replace(
        "    loss.backward()",
        "    parts = torch.cat([parts, torch.zeros(2, 1).to(device) + loss.detach()])\n    loss.backward()",
    )
    script = write(tmp_path / "train.py", HEADER, MODEL, loop, "print(parts.tolist())\n")
    expected = fixed_blindly(script)
    assert sorted(trials(fix(tmp_path, *TRAIN))) == [("TL101", "kept"), ("TL203", "kept"), ("TL303", "kept")]
    assert script.read_bytes() == expected


def test_a_failure_or_a_timeout_changes_no_file(tmp_path):
    script = write(tmp_path / "train.py", HEADER, MODEL, LOOP, "raise KeyError('no such key')\n")
    before = script.read_text()
    done = run("--fix", *TRAIN, cwd=tmp_path)
    assert (done.returncode, script.read_text()) == (1, before)
    assert "no such key" in done.stderr and "exited with status 1. No file was changed." in done.stdout

    assert "time limit" in fix(tmp_path, "--timeout", "0.2", *TRAIN, status=1)["fault"]
    assert script.read_text() == before


IN_LAST_RUN = """
with open("runs", "a") as runs:
    runs.write("x")
if open("runs").read() == "xxx":
    {}
"""


@pytest.mark.skipif(os.name != "posix", reason="it sends a signal")
def test_ctrl_c_changes_no_file(tmp_path):
    script = write(tmp_path / "train.py", HEADER, MODEL, LOOP, IN_LAST_RUN.format("__import__('time').sleep(600)"))
    before, runs = script.read_text(), write(tmp_path / "runs", "")
    with subprocess.Popen(
        [*CONFIRM, "--fix", *TRAIN],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while runs.read_text() != "xxx" and process.poll() is None:
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert "was interrupted. No file was changed." in process.stdout.read()
    assert (process.returncode, script.read_text()) == (1, before)


@pytest.mark.parametrize(
    "meddling", ["open('train.py', 'a').write('# mine')", "__import__('os').chmod('train.py', 0o444)"]
)
def test_no_file_is_written_if_one_was_edited_meanwhile_or_is_read_only(tmp_path, meddling):
    helper = write(
        tmp_path / "helper.py", "import torch\ndef ones(x: torch.Tensor):\n    return torch.ones(1).to(x.device)\n"
    )
    loop = LOOP.replace("loss.backward()", "(loss * helper.ones(loss)).backward()")
    script = write(tmp_path / "train.py", "import helper\n", HEADER, MODEL, loop, IN_LAST_RUN.format(meddling))
    before = helper.read_text()
    done = run("--fix", *TRAIN, cwd=tmp_path)
    assert done.returncode == 2 and "no file was fixed, because of train.py" in done.stderr
    assert "Run 3: with 2 fixes" in done.stderr
    assert helper.read_text() == before and READ in script.read_text()


def test_nothing_runs_for_a_notebook_or_without_a_fix(tmp_path):
    write(tmp_path / "train.py", "open('ran', 'w')\n")
    assert "was not run" in run("--fix", *TRAIN, cwd=tmp_path).stdout
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "source": HEADER + MODEL + LOOP}
    notebook = write(tmp_path / "a.ipynb", json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4}))
    before = notebook.read_text()
    assert "notebook" in reason(fix(tmp_path, *TRAIN), "not-reached")
    assert notebook.read_text() == before and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--fix"], "--fix and --diff need a program"),
        (["--fix", "--max-syncs", "1", *TRAIN], "take no --max-syncs"),
        (["--new-random-stream", *TRAIN], "--new-random-stream needs --fix"),
    ],
)
def test_bad_usage_is_named_and_nothing_runs(tmp_path, flags, words):
    write(tmp_path / "train.py", "open('ran', 'w')\n", HEADER, MODEL, LOOP)
    done = run(*flags, cwd=tmp_path)
    assert (done.returncode, done.stdout, os.listdir(tmp_path)) == (2, "", ["train.py"]) and words in done.stderr
