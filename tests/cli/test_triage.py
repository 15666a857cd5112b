"""The flags and settings with which a team chooses what fails, what is fixed and what is accepted."""

import pytest
from harness import BROKEN, CLEAN, FIXED, HOT, REPOSITORY, SMELLY, linux_only, notebook

ELEMENTS = """\
import torch


class Net(torch.nn.Module):
    def forward(self, x):
        total = 0
        for i in range(x.shape[0]):
            total += x[i].item()
        return total
"""


def test_fail_on_sets_the_status_and_hides_nothing(project):
    project.write({"info.py": SMELLY, "warning.py": HOT, "error.py": BROKEN})
    for least, statuses in {"info": [1, 1, 1], "warning": [0, 1, 1], "error": [0, 0, 1]}.items():
        runs = [project.run("--fail-on", least, f"{name}.py") for name in ("info", "warning", "error")]
        assert [done.returncode for done in runs] == statuses and all(done.out for done in runs)
    project.configure('fail-on = "warning"')
    assert (project.run("info.py").returncode, project.run("info.py", "--fail-on", "info").returncode) == (0, 1)


def test_an_unfixable_rule_is_reported_without_its_fix(project):
    assert project.write({"a.py": SMELLY}).items()[0]["fix"]
    project.configure('unfixable = ["unused-indices"]')
    assert project.items()[0]["fix"] is None and "fixable" not in project.run().err
    assert (project.run("--diff").out, project.run("--fix", "--unsafe-fixes").returncode) == ("", 1)
    assert project.text("a.py") == SMELLY
    assert project.run("--fix", "--unfixable", "TL1,TL2").returncode == 0 and project.text("a.py") == FIXED


def test_a_run_that_fixes_under_a_filter_hides_nothing_from_the_next(project):
    project.write({"a.py": SMELLY}).run("--fix", "--min-severity", "warning")
    project.run("--fix", "--unfixable", "TL4")
    assert project.text("a.py") == SMELLY and project.items()[0]["fix"]


def test_filters_cost_no_new_analysis(project):
    analysed = project.write({"a.py": SMELLY, "b.py": HOT}).log_analyses()
    assert len(project.found()) == 2 and analysed()
    for flags in (("--min-severity", "warning"), ("--select", "TL1"), ("--ignore", "TL401", "--unfixable", "ALL")):
        assert project.found(*flags) == ["b.py:8 TL101"]
    assert len(project.found()) == 2 and not analysed()


def test_a_file_is_checked_again_only_where_a_dropped_rule_has_shaped_its_findings(project):
    unused = CLEAN + "x = 1  # torchlint: ignore[TL201]\n"
    analysed = project.write({"a.py": ELEMENTS, "b.py": HOT, "c.py": unused}).log_analyses()
    assert project.found() == ["a.py:7 TL201", "b.py:8 TL101", "c.py:4 TL002"] and analysed()
    assert project.found("--ignore", "TL201") == ["a.py:8 TL101", "b.py:8 TL101"] and analysed() == {"a.py", "c.py"}
    assert project.found("--ignore", "TL201") != project.found() and not analysed()


@pytest.mark.parametrize("select", ["TL1", "TL2,TL7", "TL002,TL3,TL4"])
def test_a_selection_from_the_cache_is_what_those_rules_find_by_themselves(project, select):
    cases = sorted(REPOSITORY.glob("tests/fixtures/rules/*.py"))
    project.write(
        {path.name: path.read_bytes() for path in cases if path.stem.startswith(("element", "graph", "sync"))}
    )
    project.run()
    chosen = project.items("--select", select)
    assert chosen and chosen == project.configure(f"select = {select.split(',')}").items("--no-cache")


def test_ignore_gets_past_a_rule_that_fails(project):
    project.sabotage("from torchlint.rules import visitor; visitor('TL401').check_call = lambda self, call: 1 / 0")
    assert project.write({"a.py": SMELLY + HOT}).run().returncode == 2
    assert project.found("--ignore", "TL401") == ["a.py:14 TL101"]


def test_add_ignore_silences_each_finding_and_changes_only_comments(project):
    both = HOT.replace("loss.item()", "loss.max(dim=0)[1].item()")
    listed = both.replace("item())", "item())  # torchlint: ignore[TL401] known")
    project.write({"a.py": both.replace("\n", "\r\n"), "b.py": listed, "n.ipynb": notebook("%time 1", SMELLY)})
    done = project.configure("fix = true").run("--add-ignore=from before")
    assert (done.returncode, done.out, done.err) == (0, "", "Suppressed 4 findings in 3 files.\n")
    assert project.text("a.py") == f"{both[:-1]}  # torchlint: ignore[TL101, TL401] from before\n".replace("\n", "\r\n")
    assert project.text("b.py") == listed.replace("TL401", "TL401, TL101")
    assert project.text("n.ipynb") == notebook("%time 1", f"{SMELLY[:-1]}  # torchlint: ignore[TL401] from before\n")
    assert not project.found()


def test_add_ignore_takes_no_path_for_a_reason_and_obeys_the_filters(project):
    project.write({"src/a.py": SMELLY + HOT, "src/broken.py": BROKEN, "b.py": HOT})
    done = project.run("--min-severity", "warning", "--add-ignore", "src")
    assert done.returncode == 0 and done.err.startswith("src/broken.py:")
    assert project.text("src/a.py") == f"{SMELLY}{HOT[:-1]}  # torchlint: ignore[TL101]\n"
    assert (project.text("b.py"), project.text("src/broken.py")) == (HOT, BROKEN)
    for flags in (["--add-ignore=a\nb"], ["--add-ignore", "--fix"], ["--add-ignore", "-"]):
        assert project.run(*flags).returncode == 2 and project.text("b.py") == HOT


@linux_only
def test_add_ignore_names_a_file_that_it_cannot_change(project):
    latin = "# coding: latin-1\n" + HOT
    (project.write({"a.py": HOT, "b.py": latin}).root / "a.py").chmod(0o444)
    done = project.run("--add-ignore=模型")
    assert done.returncode == 1 and "a.py was not changed: it is read-only" in done.err and "b.py was not" in done.err
    assert (project.text("a.py"), project.text("b.py")) == (HOT, latin)


def test_records_that_excuse_nothing_are_counted(project):
    project.write({"a.py": SMELLY, "b.py": HOT, "c.py": HOT, "d.py": SMELLY}).run("--write-baseline", "old.json")
    project.configure('baseline = "old.json"')
    for flags in ((), ("--min-severity", "error"), ("--select", "TL1"), ("a.py",)):
        assert "excuse" not in project.run(*flags).err
    assert "1 record in old.json excuses nothing any more." in project.write({"a.py": FIXED}).run().err
    (project.write({"d.py": BROKEN}).root / "b.py").unlink()
    assert "2 records in old.json excuse nothing any more." in project.run().err
    project.write({"d.py": SMELLY}).run("--write-baseline", "old.json")
    assert project.run().err == "No findings in 3 files.\n"


@pytest.mark.parametrize(
    "flags",
    [
        ("--no-project",),
        ("--isolated",),
        ("--config", "other.toml"),
        ("--config", 'cold = ["peek"]'),
        ("--extend-exclude", "train.py"),
        ("--ignore", "TL401"),
        ("--stdin-filename", "helper.py"),
    ],
    ids=" ".join,
)
def test_no_record_is_called_stale_when_a_flag_changes_the_analysis(project, flags):
    helper = "import torch\n\n\ndef peek(loss):\n    return loss.item()  # torchlint: ignore[TL401]\n"
    helper += "\n\ndef look(loss: torch.Tensor):\n    return loss.item()\n"
    train = "import helper\n" + HOT.replace("print(loss.item())", "helper.peek(loss)")
    project.configure('hot = ["look"]').write({"helper.py": helper, "train.py": train, "other.toml": ""})
    assert "Recorded 3 findings" in project.run("--write-baseline", "b.json").err
    assert "excuse" not in project.run("--baseline", "b.json", *flags).err
    project.write({"train.py": "", "ci.toml": 'hot = ["look"]\nbaseline = "b.json"\nignore = ["TL5"]'})
    for harmless in (("--baseline", "b.json", "--min-severity", "error", "--no-cache"), ("--config", "ci.toml")):
        assert "1 record in b.json excuses nothing" in project.run(*harmless).err
