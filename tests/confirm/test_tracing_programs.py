import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import torch
from confirm_command import ROOT, report, run, verdicts, write
from known_programs import PROGRAMS

STEP = """
    import torch

    def train(steps):
        weight = torch.ones(2, device="cuda")
        for _ in range(steps):
            weight = weight * 2
            print(weight.sum().item())
"""
FLAGGED_ROW = 7


def plain_run(program, cwd):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(
        [sys.executable, program], cwd=cwd, env=environment, capture_output=True, text=True, check=True
    )


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    folder = tmp_path_factory.mktemp("known")
    shutil.copy(PROGRAMS / "traced_program.py", folder)
    document, done = report("traced_program.py", "--", sys.executable, "traced_program.py", cwd=folder)
    assert (document["device"], document["notes"], done.returncode) == ("simulated", [], 1)
    return document


def commented(pattern):
    lines = (PROGRAMS / "traced_program.py").read_text().splitlines()
    return [(row, match[1]) for row, line in enumerate(lines, 1) if (match := re.search(pattern, line))]


@pytest.mark.parametrize(("row", "verdict"), commented(r"# verdict: ([\w-]+)"))
def test_the_known_programs_verdicts(known, row, verdict):
    assert verdicts(known).get(row) == verdict


@pytest.mark.parametrize(("row", "syncs"), commented(r"[#;] syncs: (\d+)"))
def test_the_known_programs_syncs(known, row, syncs):
    assert {line["row"]: line["syncs"] for line in known["lines"]}[row] == int(syncs)


def test_the_json_holds_what_the_interface_promises(known):
    assert all({"filename", "row", "syncs", "ops", "casts", "bytes"} <= line.keys() for line in known["lines"])
    confirmed = next(f["confirmation"] for f in known["findings"] if f["confirmation"]["verdict"] == "confirmed")
    assert (confirmed["hits"], confirmed["syncs"], confirmed["causes"]) == (20, 20, {"read": 20})


def test_the_example_trains_as_it_does_untraced_and_shows_the_five_smells():
    done = run("--device", "simulated", "examples", "--", sys.executable, "examples/train.py", cwd=ROOT)
    losses = plain_run("examples/train.py", ROOT).stdout
    assert "loss" in losses and losses in done.stderr and "epoch 0" not in done.stdout
    assert set(re.findall(r": (TL\d+) \[", done.stdout)) == {"TL101", "TL201", "TL301", "TL401", "TL402"}
    rest, _, answer = done.stdout.partition("simulated CUDA device (counts, not GPU times). 6 findings: 6 confirmed.\n")
    assert re.match(r"\n3 syncs and \S+ ops a step. These three changes remove up to 3 syncs and 192 ops.", answer)
    assert re.search(r"1. Use whole-tensor.*\n +192 ops +examples.model.py:\d+ +for i in range", answer)
    assert re.search(r"3. Add up detached.*\n.*\n +1 sync +examples.train.py:\d+ +read +total_loss \+= loss", answer)
    assert re.search(r"192 +0 +0 B +examples.model.py:\d+ .* targets\[i\] =", rest)
    assert re.search(r"replay.py:\d+: UserWarning", done.stderr), "a warning must name the program, not the tracer"


@pytest.mark.parametrize(
    ("library", "hits", "frame", "advice"),
    [
        ("transformers", 12, "transformers/trainer.py", "`logging_nan_inf_filter=False`"),
        ("lightning", 12, "lightning/pytorch/core/module.py", "Log a tensor that is on the GPU"),
    ],
)
def test_a_framework_trains_as_it_does_untraced(library, hits, frame, advice, tmp_path):
    pytest.importorskip(library)
    program = shutil.copy(PROGRAMS / f"tiny_{library}.py", tmp_path)
    document, done = report(program, "--", sys.executable, program, cwd=tmp_path)
    plain, traced = (re.findall(r"^result .*", out, re.M) for out in (plain_run(program, tmp_path).stdout, done.stderr))
    assert plain and traced == plain
    assert document["notes"] == []
    reads = [finding["confirmation"] for finding in document["findings"] if finding["code"] == "TL101"]
    assert [(each["verdict"], each["hits"], each["syncs"]) for each in reads] == [("confirmed", hits, hits)]
    assert {line["filename"] for line in document["lines"]} == {program}
    (inside,) = (line for line in document["lines"] if advice in (line["advice"] or ""))
    assert document["steps"] == hits and any(each["filename"].endswith(frame) for each in inside["via"])
    assert "refuted" not in verdicts(document).values()


def test_pytest_as_the_command(tmp_path):
    write(tmp_path / "steps.py", STEP)
    write(tmp_path / "test_steps.py", "from steps import train\n\ndef test_train():\n    train(3)\n")
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    document, done = report("steps.py", "--", sys.executable, "-m", "pytest", cwd=tmp_path, env=environment)
    assert "1 passed" in done.stderr
    assert document["findings"][0]["confirmation"]["syncs"] == 3


def test_an_interpreter_without_torchlint_and_with_an_environment_inside_the_project(tmp_path):
    venv.create(tmp_path / "env", symlinks=os.name == "posix")
    python = tmp_path / "env" / ("bin" if os.name == "posix" else "Scripts") / "python"
    packages = next((tmp_path / "env").rglob("site-packages"))
    write(packages / "borrowed.pth", str(Path(torch.__file__).parent.parent))
    write(packages / "library.py", "def peek(x):\n    return x.tolist()\n")
    write(packages / "sitecustomize.py", "CUSTOMIZED = True\n")
    main = """
        import sys, sitecustomize, library
        train(2)
        library.peek(torch.ones(1, device="cuda"))
        assert sitecustomize.CUSTOMIZED and not {"torchlint", "click", "libcst"} & set(sys.modules)
        assert sys.argv[1:] == ["--", "a b"]
    """
    write(tmp_path / "app" / "__main__.py", STEP, main)
    document, _ = report("app", "--", python, "-m", "app", "--", "a b", cwd=tmp_path)
    assert document["notes"] == []
    syncing = {(Path(line["filename"]).name, line["row"]): line["syncs"] for line in document["lines"] if line["syncs"]}
    assert syncing == {("__main__.py", FLAGGED_ROW): 2, ("__main__.py", FLAGGED_ROW + 3): 1}


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_child_processes_are_traced_and_nothing_is_counted_twice(tmp_path):
    main = """
        if __name__ == "__main__":
            import multiprocessing
            train(2)
            for method in ("fork", "spawn"):
                child = multiprocessing.get_context(method).Process(target=train, args=(3,))
                child.start()
                child.join()
    """
    write(tmp_path / "train.py", STEP, main)
    document, _ = report("--", sys.executable, "train.py", cwd=tmp_path)
    confirmation = document["findings"][0]["confirmation"]
    assert (confirmation["hits"], confirmation["syncs"]) == (8, 8)


def test_a_run_on_the_host_refutes_nothing_and_says_that_it_saw_no_device(tmp_path):
    source = """
        import sys, torch

        def train(steps, device):
            weight = torch.ones(2, device=device)
            for _ in range(steps):
                weight = weight * 2
                print(weight.sum().item())

        train(2, sys.argv[1])
    """
    write(tmp_path / "train.py", source)
    document, done = report("--", sys.executable, "train.py", "cpu", cwd=tmp_path)
    assert (verdicts(document), done.returncode) == ({FLAGGED_ROW: "inconclusive"}, 1)
    assert "never used the GPU" in document["findings"][0]["confirmation"]["reason"]
    assert "no GPU op at all" in document["notes"][0]


@pytest.mark.parametrize(
    "loop", ["[row.item() for row in x]", "list(row.item() for row in x)", "for row in x: print(row.item())"]
)
def test_a_loop_on_one_line_has_all_of_its_iterations_counted(tmp_path, loop):
    write(tmp_path / "train.py", f"import torch\ndef forward(x: torch.Tensor):\n    {loop}\n")
    write(tmp_path / "run.py", "import torch, train\nfor _ in range(5):\n    train.forward(torch.ones(2).cuda())\n")
    document, _ = report("--select", "TL201", "--", sys.executable, "run.py", cwd=tmp_path)
    (finding,) = document["findings"]
    assert "10 iterations cost 0 ops and 10 syncs" in str(finding["confirmation"])
