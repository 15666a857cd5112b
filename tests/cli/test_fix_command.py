import os
import signal
import subprocess

import pytest
from harness import BROKEN, CLEAN, FIXED, HOT, SMELLY, UNSAFE, linux_only, obey_permissions


def drafts(project):
    return list(project.root.glob(".torchlint-*"))


def test_safe_fixes_apply_and_unsafe_ones_wait_to_be_asked_for(project):
    project.write({"a.py": SMELLY, "b.py": UNSAFE})
    assert "[*] 1 fixable with `--fix`, and 1 more with `--unsafe-fixes`." in project.run().err
    project.run("--unsafe-fixes")
    assert (project.text("a.py"), project.text("b.py")) == (SMELLY, UNSAFE)
    done = project.run("--fix")
    assert (done.returncode, project.text("a.py"), project.text("b.py")) == (1, FIXED, UNSAFE)
    assert "Fixed 1 finding in 1 file." in done.err and "a.py" not in done.out
    assert project.run("--fix", "--unsafe-fixes").returncode == 0
    assert "features.amax(dim=1)" in project.text("b.py")


def test_what_is_left_is_reported_at_its_new_place(project):
    wrapped = SMELLY.replace("max(dim=1)[1]", "max(dim=1)[\n        1\n    ]")
    assert project.write({"a.py": wrapped + HOT}).found("--fix") == ["a.py:14 TL101"]


def test_a_file_with_nothing_to_fix_is_not_written(project):
    path = project.write({"a.py": HOT}).root / "a.py"
    before = path.stat()
    project.run("--fix")
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_the_diff_writes_nothing_and_git_can_apply_it(project):
    def forms(text):
        return {
            "a b.py": text,
            "src/crlf.py": text.replace("\n", "\r\n"),
            "open.py": text.rstrip(),
            "bom.py": "\ufeff" + text[:13] + text[15:],
        }

    subprocess.run(["git", "init", "--quiet"], cwd=project.root, check=True)
    done = project.write(forms(SMELLY)).run("--diff", "--fix")
    assert (done.returncode, done.err, project.text("a b.py")) == (1, "Would fix 4 findings in 4 files.\n", SMELLY)
    subprocess.run(["git", "apply", "-p0", "--whitespace=nowarn"], input=done.stdout, cwd=project.root, check=True)
    assert {name: project.text(name) for name in forms(FIXED)} == forms(FIXED)


def test_a_diff_fails_only_for_changes_and_unreadable_files(project):
    project.write({"hot.py": HOT, "broken.py": BROKEN})
    assert project.run("--diff", "hot.py").returncode == 0
    done = project.run("--diff")
    assert (done.returncode, done.out) == (1, "") and "broken.py:3:12: TL001" in done.err


@linux_only
def test_a_fix_goes_through_a_link_and_keeps_the_mode_and_owner(project):
    target, link = project.write({"lib/real.py": SMELLY}).root / "lib/real.py", project.root / "link.py"
    link.symlink_to("lib/real.py")
    target.chmod(0o751)
    if os.geteuid() == 0:
        os.chown(target, 1234, 5678)
    os.utime(target, (0, 0))
    before = target.stat()
    project.run("--fix", "link.py")
    after = target.stat()
    assert link.is_symlink() and project.text("lib/real.py") == FIXED
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)
    assert after.st_mtime > before.st_mtime


@linux_only
def test_a_read_only_file_or_folder_is_named_and_left(project):
    project.write({"a.py": SMELLY, "b.py": SMELLY, "shut/c.py": SMELLY})
    (project.root / "a.py").chmod(0o444)
    (project.root / "shut").chmod(0o555)
    done = project.run("--fix", preexec_fn=obey_permissions)
    (project.root / "shut").chmod(0o755)
    assert done.returncode == 1 and "a.py:6:12: TL401" in done.out
    assert "a.py was not fixed: it is read-only" in done.err and "c.py was not fixed: Permission denied" in done.err
    assert [project.text(name) for name in ("a.py", "b.py", "shut/c.py")] == [SMELLY, FIXED, SMELLY]
    assert project.found("a.py") == ["a.py:6 TL401"]


@linux_only
def test_a_disk_that_fills_during_the_write_leaves_the_file_whole(project):
    import resource

    project.write({"a.py": SMELLY})
    done = project.run(
        "--fix",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40)),
        env={"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert done.returncode == 1 and "a.py was not fixed: File too large" in done.err
    assert project.text("a.py") == SMELLY and not drafts(project)
    assert project.found() == ["a.py:6 TL401"]


def test_a_file_that_changed_after_it_was_read_is_not_overwritten(project):
    project.sabotage(
        f"import os, pathlib; os.fsync = lambda descriptor: pathlib.Path('a.py').write_bytes({CLEAN.encode()!r})"
    )
    done = project.write({"a.py": SMELLY}).run("--fix")
    assert done.returncode == 1 and "a.py was not fixed: it changed after it was read" in done.err
    assert project.text("a.py") == CLEAN and not drafts(project)


@linux_only
@pytest.mark.parametrize(("name", "status"), [("SIGKILL", -9), ("SIGTERM", 128 + signal.SIGTERM), ("SIGINT", 130)])
def test_a_kill_during_a_write_leaves_each_file_old_or_new(project, name, status):
    project.sabotage(f"""
        import os, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        writes = iter([0, signal.{name}])
        os.fsync = lambda descriptor: os.kill(os.getpid(), next(writes))
    """)
    # The workers share the command's stdout, so this returns only when they have ended too.
    done = project.write(dict.fromkeys(["a.py", "b.py", "c.py"], SMELLY)).run("--fix")
    assert done.returncode == status
    assert [project.text(name) for name in ("a.py", "b.py", "c.py")] == [FIXED, SMELLY, SMELLY]
    assert name == "SIGKILL" or not drafts(project)


def test_a_fix_that_would_not_parse_is_a_fault_and_changes_nothing(project):
    project.sabotage("""
        import torchlint.findings as findings
        real = findings.Edit.__init__
        findings.Edit.__init__ = lambda self, content, *rest, **named: real(self, content + "(", *rest, **named)
    """)
    done = project.write({"a.py": SMELLY}).run("--fix", "--ignore", "TL001")
    assert done.returncode == 2 and "a.py: the fix of TL401 would leave a syntax error" in done.err
    assert project.text("a.py") == SMELLY and "TL401" in done.out
