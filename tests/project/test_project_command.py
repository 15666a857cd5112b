"""The project analysis through the installed command."""

import json
import os

import pytest
from harness import BROKEN, SMELLY, notebook

HELPER = "import torch\n\n\ndef report(loss):\n    print(loss.item())\n"
TRAIN = "from helper import report\n\nfor x in loader:\n    report(model(x.cuda()).sum())\n"
FILES = {"helper.py": HELPER, "train.py": TRAIN}
FOUND = ["helper.py:5 TL101"]


def test_only_named_files_are_reported_and_a_broken_one_costs_only_itself(project):
    project.write(FILES | {"bad.py": "from helper import report\n" + BROKEN, "bad.ipynb": "{", "b.py": b"\xff"})
    project.write({"sub/torchlint.toml": "nonsense = 1", "sub/a.py": TRAIN})
    assert project.found("helper.py") == FOUND and project.found("train.py") == []
    assert project.found("../helper.py", cwd=".git") == FOUND


def test_no_project_reads_each_file_alone(project):
    assert project.write(FILES).found("--no-project") == []
    assert project.configure("no-project = true").found() == []


def test_an_excluded_file_tells_the_others_nothing(project):
    project.write(FILES).configure('exclude = ["train.py"]')
    assert project.found("helper.py", "train.py") == []


def test_the_cache_follows_changes_to_other_files(project):
    path = project.write(FILES).root / "train.py"
    assert project.found("helper.py") == FOUND == project.found("helper.py")
    before = path.stat()
    path.write_text(TRAIN.replace("for x in loader:", "if  x in loader:"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.found("helper.py") == []
    project.write({"other.py": "\n" + TRAIN})
    assert project.items() == project.items("--no-cache") and "other.py:4" in project.items()[0]["message"]
    (project.root / "other.py").unlink()
    assert project.found() == []


def test_stdin_stands_in_for_its_file(project):
    project.write(FILES | {"helper.py": ""})
    assert project.found("--stdin-filename", "helper.py", stdin=HELPER) == FOUND


def test_a_baseline_excuses_a_finding_whatever_its_path(project):
    project.write(FILES).run("--write-baseline", "known.json")
    (project.root / "train.py").rename(project.root / "fit.py")
    assert project.found() == FOUND and project.found("--baseline", "known.json") == []


def test_what_is_left_after_fixing_is_what_the_next_run_finds(project):
    project.write(FILES | {"train.py": "import torch\n_, i = torch.ones(2, 2).cuda().max(\n    1\n)\n" + TRAIN})
    assert project.items("--fix", "--unsafe-fixes") == project.items("--no-cache") != []


# Its fix takes two rows away.
TALL = "import torch\ni = torch.ones(2, 2).cuda().max(1)[\n    1\n]\n"
COMPILED = "import torch\n\n\ndef report(loss):\n    return loss * loss.item()\n"


@pytest.mark.parametrize(
    "files",
    [
        {"train.py": TALL + TRAIN},
        {"train.py": "", "train.ipynb": notebook("import os\n", TALL + TRAIN)},
        {"helper.py": COMPILED, "train.py": TALL + "from helper import report\nfast = torch.compile(report)\n"},
    ],
    ids=["script", "notebook", "compiled"],
)
def test_fixing_links_once_and_moves_the_rows_in_messages(project, files):
    before = project.write(FILES | files).items("helper.py")
    links = project.count_links()
    left = project.items("--fix", "--unsafe-fixes")
    assert links() == 1
    assert left == project.items("--no-cache")
    assert before[0]["message"] != left[0]["message"] and left[0]["filename"] == "helper.py"


def test_a_fault_in_the_graph_is_told_once_and_fixes_nothing(project):
    links = project.write(FILES | {"smelly.py": SMELLY}).count_links("raise KeyError('lost')")
    done = project.run("--fix")
    [message] = [line for line in done.err.splitlines() if line.startswith("error")]
    assert "call graph raised KeyError" in message and "--no-project" in message
    assert (done.returncode, links(), project.text("smelly.py")) == (2, 1, SMELLY)


def test_sarif_and_lsp_give_the_path_as_related_locations(project):
    [result] = json.loads(project.write(FILES).run("--output-format", "sarif").out)["runs"][0]["results"]
    places = [place["physicalLocation"] for place in result["relatedLocations"]]
    assert [(p["artifactLocation"]["uri"], p["region"]["startLine"]) for p in places] == [
        ("train.py", 3),
        ("train.py", 4),
    ]
    [diagnostic] = json.loads(project.run("--output-format", "lsp").out)["diagnostics"]
    assert diagnostic["relatedInformation"][0]["location"]["uri"] == (project.root / "train.py").as_uri()


def test_the_root_is_the_nearest_marked_folder(project):
    project.write({"train.py": TRAIN.replace("helper", "inner.helper"), "inner/helper.py": HELPER})
    assert project.found("--isolated") == ["inner/helper.py:5 TL101"]
    assert project.write({"inner/setup.py": ""}).found("--isolated") == []


def test_past_the_limit_it_says_so_and_reads_files_alone(project):
    project.write(FILES | {f"many/m{number}.py": "" for number in range(10_000)})
    done = project.run("helper.py")
    assert done.returncode == 0 and "more than 10,000 Python files" in done.err
