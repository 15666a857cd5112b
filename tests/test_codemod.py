"""`FixCommand`, driven by libcst's own runner."""

import subprocess
import sys

import libcst as cst
import pytest
from harness import BROKEN, CLEAN, FIXED, REPOSITORY, SMELLY, UNSAFE
from libcst.codemod import CodemodContext

from torchlint.codemod import FixCommand


def codemod(project, *arguments, stdin=None):
    command = [sys.executable, "-m", "libcst.tool", "codemod", "-x", "torchlint.codemod.FixCommand", *arguments]
    return subprocess.run(command, cwd=project.root, input=stdin, capture_output=True, text=True, timeout=120)


def test_it_writes_what_the_fix_flag_writes(project):
    programs = {path.name: path.read_bytes() for path in REPOSITORY.glob("tests/fixtures/cases/*.py")}
    programs |= {
        "windows.py": b"\xef\xbb\xbf" + SMELLY.replace("\n", "\r\n").encode(),
        "latin.py": f"# coding: latin-1\n{SMELLY}# caf\xe9\n".encode("latin-1"),
        "form_feed.py": f"{SMELLY}\ftry: pass\nexcept OSError : pass\n".encode(),
        "clean_form_feed.py": f"{CLEAN}\ftry: pass\nexcept OSError : pass\n".encode(),
    }
    project.write({f"{folder}/{name}": data for folder in "ab" for name, data in programs.items()})
    project.run("--fix", "--unsafe-fixes", "a")
    assert codemod(project, "b", "--unsafe-fixes").returncode == 0
    by_flag, by_codemod = ({name: (project.root / folder / name).read_bytes() for name in programs} for folder in "ab")
    assert by_codemod == by_flag
    assert by_flag["clean_form_feed.py"] == programs["clean_form_feed.py"]
    assert all(by_flag[name] != programs[name] for name in ("windows.py", "latin.py", "form_feed.py"))


def test_only_safe_fixes_by_default_and_a_broken_file_stops_no_other(project):
    done = codemod(project.write({"a.py": SMELLY, "b.py": UNSAFE, "c.py": BROKEN}), ".")
    assert done.returncode == 1 and "c.py" in done.stderr
    assert [project.text(name) for name in ("a.py", "b.py", "c.py")] == [FIXED, UNSAFE, BROKEN]


@pytest.mark.parametrize(("codes", "expected"), [("TL1,TL2", SMELLY), ("TL101,TL4", FIXED)])
def test_select(project, codes, expected):
    assert codemod(project.write({"a.py": SMELLY}), "a.py", "--select", codes).returncode == 0
    assert project.text("a.py") == expected


def test_an_unknown_rule_is_named_and_nothing_is_changed(project):
    done = codemod(project.write({"a.py": SMELLY}), "a.py", "--select", "TL999")
    assert done.returncode != 0 and "TL999" in done.stderr and project.text("a.py") == SMELLY


def test_settings_suppressions_and_the_baseline_hold(project):
    project.write({"old.py": SMELLY}).run("--write-baseline", "baseline.json")
    kept = {"old.py": SMELLY, "vendor/a.py": SMELLY, "ignored.py": SMELLY, "noqa.py": SMELLY[:-1] + "  # noqa: TL401\n"}
    project.write(kept | {"new.py": UNSAFE}).configure("""
        baseline = "baseline.json"
        unsafe-fixes = true
        extend-exclude = ["vendor"]
        per-file-ignores = { "ignored.py" = ["TL401"] }
    """)
    assert codemod(project, ".").returncode == 0
    assert {name: project.text(name) for name in kept} == kept and "amax" in project.text("new.py")


def test_stdin(project):
    assert codemod(project, "-", stdin=SMELLY).stdout == FIXED + "\n"


def test_a_tree_that_another_codemod_changed_is_fixed_and_not_the_file(project, monkeypatch):
    monkeypatch.chdir(project.write({"a.py": CLEAN}).root)
    assert FixCommand(CodemodContext(filename="a.py")).transform_module(cst.parse_module(SMELLY)).code == FIXED


def test_an_unfixable_rule_is_left(project):
    assert codemod(project.configure('unfixable = ["TL401"]').write({"a.py": SMELLY}), "a.py").returncode == 0
    assert project.text("a.py") == SMELLY
