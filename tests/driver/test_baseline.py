import json
import shutil
import subprocess

import pytest
from harness import BROKEN, FIXED, HOT, SCRIPTS, SMELLY, notebook

from torchlint import lint_source
from torchlint.driver.baseline import new_findings
from torchlint.files.code import Code
from torchlint.lint.fingerprints import fingerprints


def new_rows(before, after):
    recorded = fingerprints(Code.script(before), lint_source(before))
    assert recorded and lint_source(after)
    return [finding.location.row for finding in new_findings(recorded, Code.script(after), lint_source(after))]


def test_only_new_findings_are_reported_from_any_folder_of_any_copy(project):
    project.write({"src/a.py": HOT + SMELLY, "old.py": BROKEN, "bytes.py": b"\xff", "n.ipynb": notebook(SMELLY)})
    assert project.run("--write-baseline", "baseline.json").returncode == 0
    project.root = shutil.move(project.root, project.root.with_name("elsewhere"))
    assert project.run("--baseline", "baseline.json").returncode == 0
    project.configure('baseline = "baseline.json"').write({"src/b.py": SMELLY, "n.ipynb": notebook("a = 1", SMELLY)})
    assert project.found() == project.found(cwd="src") == ["src/b.py:6 TL401"]
    assert len(project.found("--no-baseline")) == 6


def test_the_file_is_versioned_sorted_and_has_one_finding_a_line(project):
    project.write({"b.py": SMELLY + HOT, "a/c.py": SMELLY}).run("..", "--write-baseline", "../b.json", cwd="a")
    document = json.loads(project.text("b.json"))
    rows = [(entry["path"], entry["code"], entry["scope"]) for entry in document["findings"]]
    assert document["version"] == 1
    assert rows == [("a/c.py", "TL401", "predict"), ("b.py", "TL101", "train"), ("b.py", "TL401", "predict")]
    assert [line.count('"path"') for line in project.text("b.json").splitlines()] == [0, 0, 0, 1, 1, 1, 0, 0]


def test_writing_for_some_files_keeps_the_others_and_drops_those_that_are_gone(project):
    project.write({"a.py": SMELLY, "b.py": SMELLY, "c.py": SMELLY}).run("--write-baseline", "b.json")
    (project.root / "c.py").unlink()
    project.write({"a.py": FIXED}).run("a.py", "--write-baseline", "b.json")
    assert [entry["path"] for entry in json.loads(project.text("b.json"))["findings"]] == ["b.py"]


def test_fixing_leaves_recorded_findings_alone(project):
    project.write({"a.py": SMELLY}).run("--write-baseline", "b.json")
    project.write({"a.py": SMELLY.replace("predict", "another") + SMELLY})
    assert project.run("--baseline", "b.json", "--fix").returncode == 0
    assert project.text("a.py") == FIXED.replace("predict", "another") + SMELLY
    assert [item["fix"]["applicability"] for item in project.items()] == ["safe"]


@pytest.mark.parametrize(
    "text",
    [
        '{"version": 1, "findings": [\n<<<<<<< HEAD\n]}',
        '{"version": 2, "findings": []}',
        '{"version": 1, "findings": [{"path": "a.py"}]}',
        "[]",
    ],
)
@pytest.mark.parametrize("flag", ["--baseline", "--write-baseline"])
def test_a_damaged_baseline_exits_with_2_and_is_kept(project, flag, text):
    done = project.write({"a.py": SMELLY, "b.json": text}).run("--fix", flag, "b.json")
    assert done.returncode == 2 and "b.json: the baseline is damaged" in done.err
    assert (project.text("b.json"), project.text("a.py")) == (text, SMELLY)


def test_a_missing_baseline_exits_with_2_even_with_no_file_to_check(project):
    done = project.run("--baseline", "b.json")
    assert done.returncode == 2 and "--write-baseline" in done.err


@pytest.mark.parametrize(
    "after",
    [
        "# A comment.\n\n" + HOT.replace("print(loss.item())", "pass") + SMELLY,
        SMELLY.replace(
            "scores.max(dim=1)[1]", "(\n        scores.max(  # which\n            dim = 1,\n        )[1]\n    )"
        ),
        SMELLY.replace("    ", "\t").replace("\n", "\r\n"),
        SMELLY.replace("predict", "renamed"),
    ],
    ids=["moved", "rewrapped", "tabs-and-crlf", "renamed"],
)
def test_a_record_outlives_edits_around_it(after):
    assert new_rows(SMELLY, after) == []


def test_a_finding_spans_the_later_lines_that_it_is_told_for_and_keeps_its_record(project):
    on_one_line = HOT.replace("loss.item()", "loss.item(), batch.cuda().sum().item()")
    on_two = on_one_line.replace("item(), ", "item(),\n  ")
    assert new_rows(on_one_line, on_two) == []
    project.write({"a.py": on_two})
    (fresh,), (cached,) = project.items(), project.items()
    assert (fresh["location"]["row"], fresh["end_location"]) == (8, {"row": 9, "column": 28})
    assert cached == fresh
    project.write({"a.py": on_one_line}).run("--write-baseline", "b.json")
    project.write({"a.py": on_two})
    assert project.found("--baseline", "b.json") == project.found("--baseline", "b.json") == []


def test_a_record_outlives_a_real_formatter():
    before = "import torch\ndef f(d:dict[str,torch.Tensor]):\n  return (d['a']*.5+1.+1E+3).max( dim=1 )[0]\n"
    command = [SCRIPTS / "ruff", "format", "--isolated", "--line-length=30", "-"]
    assert new_rows(before, subprocess.check_output(command, input=before, text=True)) == []


def test_a_second_copy_and_changed_code_are_new():
    assert new_rows(SMELLY, SMELLY.replace("predict", "copy") + SMELLY) == [6]
    assert new_rows(SMELLY, SMELLY.replace("    return", "    first = scores.max(dim=1)[1]\n    return")) == [7]
    assert new_rows(SMELLY, SMELLY.replace("dim=1", "dim=0")) == [6]
