import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import BROKEN, CLEAN, FIXED, HOT, REPOSITORY, SMELLY, UNSAFE, linux_only, notebook, obey_permissions

FILES = {"a.py": SMELLY + HOT, "b.py": UNSAFE, "c.py": BROKEN, "d.py": CLEAN, "n.ipynb": notebook("", SMELLY)}


def entries(project):
    return [path for path in (project.root / ".torchlint_cache").iterdir() if len(path.name) == 32]


def imported(project, *arguments):
    log = project.run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).err
    return {line.rpartition("|")[2].strip() for line in log.splitlines() if line.startswith("import time")}


def test_a_hit_gives_the_same_report_without_the_parser_or_a_worker(project):
    project.write(FILES)
    uncached = project.items("--no-cache")
    assert not (project.root / ".torchlint_cache").exists()
    cold, warm = imported(project), imported(project)
    assert "libcst" in cold and not {"torch", "rich", "pygls"} & cold
    assert "click" in warm and not {"libcst", "multiprocessing", "pickle"} & warm
    assert project.items() == uncached
    assert project.text(".torchlint_cache/.gitignore") == "*\n"


def test_other_text_of_the_same_size_and_time_is_a_miss(project):
    path = project.write({"a.py": SMELLY}).root / "a.py"
    before = path.stat()
    assert project.found()
    path.write_text(SMELLY.replace("max", "sum"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not project.found()


@pytest.mark.parametrize(
    "setting", ['ignore = ["TL101"]', 'min-severity = "error"', 'cold = ["train"]', 'per-file-ignores."a.py" = ["TL1"]']
)
def test_other_settings_are_a_miss(project, setting):
    assert project.write({"a.py": HOT}).found()
    assert not project.configure(setting).found()


def test_a_change_to_torchlint_itself_is_a_miss(project, tmp_path):
    copy = tmp_path / "copy"
    shutil.copytree(REPOSITORY / "torchlint", copy / "torchlint")
    shutil.copytree(REPOSITORY / "rules", copy / "rules")
    command = [
        sys.executable,
        "-m",
        "torchlint",
        "--exit-zero",
        "--cache-dir",
        "cache",
        project.write({"a.py": SMELLY}).root,
    ]
    assert b"TL401" in subprocess.check_output(command, cwd=copy)
    with (copy / "torchlint" / "lint" / "engine.py").open("a") as engine:
        engine.write("\nrun_rules = lambda *arguments: Review([], (), None)\n")
    assert b"TL401" not in subprocess.check_output(command, cwd=copy)


def test_a_hit_does_not_stand_in_the_way_of_a_fix(project):
    project.write({"a.py": SMELLY}).run()
    project.run("--fix")
    assert project.text("a.py") == FIXED and "libcst" not in imported(project, "--fix")


def test_a_damaged_entry_changes_no_result(project):
    expected = project.write(FILES).items()
    of_another_file = entries(project)[0].read_bytes()
    harms = [
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: data.partition(b"\n")[0] + b"\n[]",
        lambda data: data.replace(b"TL401", b"TL402"),
        lambda data: of_another_file,
    ]
    for harm in harms:
        for entry in entries(project):
            entry.write_bytes(harm(entry.read_bytes()))
        assert project.items() == expected


@linux_only
def test_a_cache_that_cannot_be_written_changes_no_result(project):
    project.write({"a.py": CLEAN}).run()
    (project.root / ".torchlint_cache").chmod(0o555)
    project.write({"a.py": SMELLY})
    assert project.found(preexec_fn=obey_permissions) == project.found("--cache-dir", "a.py") == ["a.py:6 TL401"]
    (project.root / ".torchlint_cache").chmod(0o755)


def test_runs_with_different_settings_can_share_a_cache_at_once(project):
    project.write({f"m{number:02}.py": SMELLY + HOT for number in range(20)})
    codes = ["TL101", "TL401"] * 3
    with ThreadPoolExecutor(4) as threads:
        reports = threads.map(lambda code: [item["code"] for item in project.items("--select", code)], codes)
    assert list(reports) == [[code] * 20 for code in codes]
