import json
import subprocess
import sys

import pytest
from harness import BROKEN, CLEAN, FIXED, HOT, SMELLY, UNSAFE, linux_only

from torchlint import __version__, catalogue


def test_a_clean_project_exits_with_0_and_keeps_stdout_empty(project):
    done = project.write({"a.py": CLEAN}).run()
    assert (done.returncode, done.out, done.err) == (0, "", "No findings in 1 file.\n")


def test_findings_exit_with_1_unless_exit_zero_is_given(project):
    project.write({"a.py": SMELLY})
    named, implied, lenient = project.run("check", "."), project.run("a.py"), project.run("--exit-zero")
    assert (named.returncode, implied.returncode, lenient.returncode) == (1, 1, 0)
    assert named.out == implied.out == lenient.out != ""


def test_the_package_runs_as_a_module():
    shown = subprocess.check_output([sys.executable, "-m", "torchlint", "--version"], text=True)
    assert shown == f"torchlint {__version__}\n"


def test_running_as_a_module_runs_no_module_of_the_project(project):
    project.write({f"{name}.py": "raise SystemExit(9)\n" for name in ("typing", "random", "click", "libcst")})
    project.write({"a.py": SMELLY})
    done = subprocess.run([sys.executable, "-m", "torchlint"], cwd=project.root, capture_output=True, text=True)
    assert done.returncode == 1 and "TL401" in done.stdout


def test_help_lists_the_commands_and_the_flags_of_check(project):
    shown = project.run("--help").out
    assert all(word in shown for word in ("check", "confirm", "explain", "server", "--unsafe-fixes"))


def test_a_file_that_does_not_parse_is_a_finding_and_the_run_goes_on(project):
    project.write({"a.py": BROKEN, "b.py": SMELLY, "no_tensors.py": "x = 1\nprint 'x'\n"})
    broken, unrelated = project.items("--fix", "--select", "TL401")
    assert (broken["code"], broken["location"]) == ("TL001", {"row": 3, "column": 12})
    assert broken["message"].startswith("Syntax error: Expected a parameter")
    assert (unrelated["filename"], unrelated["location"]["row"]) == ("no_tensors.py", 2)
    assert (project.text("a.py"), project.text("b.py")) == (BROKEN, FIXED)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["trian.py"], "trian.py: No such file or directory. Did you mean `train.py`?"),
        (["--select", "scalar-reed"], "`scalar-reed` is not a rule. Did you mean `scalar-read`?"),
        (["--ignore", "TL4011"], "Did you mean `TL401`?"),
        (["explain", "unused-indexes"], "Did you mean `unused-indices`?"),
        (["--jobs", "-1"], "--jobs: expected a whole number"),
        (["--fixx"], "--fix"),
        (["explian", "TL101"], "Did you mean `explain`?"),
        (["--config", "absent.toml"], "absent.toml: No such file"),
        (["--statistics", "--output-format", "sarif"], "--statistics needs"),
        (["-", "train.py"], "stdin cannot"),
    ],
)
def test_bad_usage_exits_with_2_and_names_the_cause(project, arguments, words):
    done = project.write({"train.py": SMELLY}).run(*arguments)
    assert (done.returncode, done.out) == (2, "")
    assert words in done.err


def test_rules_are_selected_by_code_prefix_or_name_in_any_case(project):
    project.write({"a.py": HOT, "b.py": SMELLY})
    assert project.found("--select", "tl1") == ["a.py:8 TL101"]
    assert project.found("--select", "TL101", "--extend-select", "unused-indices") == ["a.py:8 TL101", "b.py:6 TL401"]
    assert project.found("--select", "TL1,TL4", "--ignore", "Scalar-Read") == ["b.py:6 TL401"]


def test_stdin_takes_the_settings_of_the_name_that_it_is_given(project):
    project.configure('per-file-ignores = { "old/*" = ["TL401"] }')
    assert project.found("--stdin-filename", "new/a.py", "-", stdin=SMELLY) == ["new/a.py:6 TL401"]
    assert project.found("--stdin-filename", "old/a.py", "-", stdin=SMELLY) == []
    assert json.loads(project.run("--output-format", "json", "-", stdin=SMELLY).out)[0]["filename"] == "-"


@pytest.mark.parametrize(
    ("given", "name", "expected", "status"),
    [
        (SMELLY, "a.py", FIXED, 0),
        (UNSAFE, "a.py", UNSAFE, 1),
        (BROKEN, "a.py", BROKEN, 1),
        (SMELLY, "old.py", SMELLY, 0),
    ],
    ids=["fixed", "unfixed", "broken", "excluded"],
)
def test_fixing_stdin_always_gives_the_whole_text_back(project, given, name, expected, status):
    project.configure('exclude = ["old.py"]').write({name: "# on disk\n"})
    done = project.run("--fix", "--force-exclude", "--stdin-filename", name, "-", stdin=given)
    assert (done.out, done.returncode) == (expected, status)
    assert project.text(name) == "# on disk\n"


def test_explain_shows_a_page_by_code_or_name_and_lists_every_rule(project):
    page = catalogue.rules()["TL401"].page()
    assert project.run("explain", "tl401").out == project.run("explain", "unused-indices").out == page
    listed = [line.split()[:2] for line in project.run("explain").out.splitlines()]
    assert listed == [[rule.code, rule.name] for rule in catalogue.rules().values()]


@linux_only
def test_explain_renders_the_page_on_a_terminal(project):
    shown = project.run_on_terminal("explain", "TL401")
    assert "unused-indices" in shown and "# TL401" not in shown


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ex", ["plain,explain"]),
        ("--uns", ["plain,--unsafe-fixes"]),
        ("src/tr", ["file,src/tr"]),
        ("explain scal", ["plain,scalar-read"]),
        ("--select TL101,TL60", ["plain,TL101,TL601", "plain,TL101,TL602"]),
        ("check --output-format gi", ["plain,github", "plain,gitlab"]),
    ],
)
def test_the_shell_completes(project, line, expected):
    request = {"COMP_WORDS": f"torchlint {line}", "COMP_CWORD": str(len(line.split()))}
    assert project.run(env={"_TORCHLINT_COMPLETE": "bash_complete", **request}).out.split() == expected


@linux_only
def test_a_long_run_shows_progress_on_a_terminal_only(project):
    project.write({f"m{number}.py": CLEAN for number in range(3)})
    project.sabotage("import itertools, time; clock = itertools.count(step=5); time.monotonic = lambda: next(clock)")
    assert "Checking" in project.run_on_terminal("--no-cache", "--no-project")
    shown = project.run_on_terminal("--no-cache", "m0.py")
    assert "Reading" in shown and "2/3" in shown and "Linking" in shown
    assert project.run("--no-cache").err == "No findings in 3 files.\n"
