import os

import pytest
from harness import SMELLY, linux_only, obey_permissions


def smelly(*names):
    return dict.fromkeys(names, SMELLY)


def test_environments_and_other_files_are_skipped(project):
    skipped = smelly("notes.txt", ".venv/a.py", "py311/lib/a.py", "conda/lib/a.py", ".ipynb_checkpoints/a.py")
    project.write(
        skipped | smelly("a.py", "env/cartpole.py") | {"py311/pyvenv.cfg": "", "conda/conda-meta/history": ""}
    )
    assert project.flagged_files() == ["a.py", "env/cartpole.py"]
    assert project.flagged_files("notes.txt", ".venv") == [".venv/a.py", "notes.txt"]


def test_excludes_are_relative_to_the_root_from_any_folder(project):
    project.configure('exclude = ["src/old"]').write(smelly("src/a.py", "src/old/a.py", "src/src/old/a.py"))
    assert project.flagged_files() == project.flagged_files(cwd="src") == ["src/a.py", "src/src/old/a.py"]
    assert project.flagged_files("--extend-exclude", "src/src,absent") == ["src/a.py"]
    assert project.flagged_files("--exclude", "src/src") == ["src/a.py", "src/old/a.py"]


def test_a_named_path_is_linted_unless_excludes_are_forced(project):
    project.configure('exclude = ["vendor"]').write(smelly("vendor/a.py", "vendor/lib/b.py", ".venv/c.py"))
    project.write({"vendor/lib/torchlint.toml": ""})
    named = [".venv/c.py", "vendor/a.py", "vendor/lib/b.py"]
    assert project.flagged_files(*named) == project.flagged_files("vendor", ".venv") == named
    assert project.run("--force-exclude", "vendor", ".venv", *named).returncode == 0


def test_the_names_of_the_root_and_the_folders_above_it_exclude_nothing(project):
    root = "dist/old/data"
    project.write({f"{root}/torchlint.toml": 'exclude = ["data", "old"]', f"{root}/.git": ""})
    project.write(smelly(f"{root}/a.py", f"{root}/old/b.py"))
    assert project.flagged_files("--force-exclude", ".", "a.py", "old/b.py", cwd=root) == [f"{root}/a.py"]


@linux_only
def test_links_loops_and_pipes(project):
    project.write(smelly("src/real.py"))
    links = {"src/loop": "..", "alias.py": "src/real.py", "dangling.py": "gone.py", "own.py": "own.py", "other": "gone"}
    for name, target in links.items():
        (project.root / name).symlink_to(target)
    os.mkfifo(project.root / "pipe.py")
    dangling, own, real = project.items(".", "src", "src/loop/src/real.py")
    assert (dangling["filename"], dangling["message"]) == (
        "dangling.py",
        "The file cannot be read: it is a link to nothing.",
    )
    assert "symbolic links" in own["message"]
    assert (real["filename"], real["code"]) == ("src/real.py", "TL401")


@linux_only
def test_an_unreadable_file_or_folder_is_a_finding(project):
    project.write(smelly("a.py", "locked.py", "shut/a.py"))
    for name in ("locked.py", "shut"):
        (project.root / name).chmod(0)
    for paths in (["."], ["a.py", "locked.py", "shut"]):
        assert [item["message"] for item in project.items(*paths, preexec_fn=obey_permissions)[1:]] == [
            "The file cannot be read: Permission denied.",
            "The folder cannot be read: Permission denied.",
        ]
    (project.root / "shut").chmod(0o700)


@pytest.mark.parametrize("pattern", ["src\\old", ".\\src\\old\\", "/src/old", "{root}/src/old"])
def test_a_pattern_may_have_backslashes_or_start_with_a_slash(project, pattern):
    project.write(smelly("src/old/a.py", "lib/src/old/a.py"))
    pattern = pattern.format(root=project.root)
    for setting in (f"exclude = ['{pattern}']", f"per-file-ignores = {{ '{pattern}' = ['TL4'] }}"):
        assert project.configure(setting).flagged_files() == ["lib/src/old/a.py"]


def test_the_settings_of_an_excluded_template_are_not_read(project):
    template = {"template/app/pyproject.toml": "{% if lint %}\n[tool.torchlint]\n{% endif %}\n"}
    project.configure('exclude = ["template"]').write(template | smelly("a.py", "template/app/b.py"))
    assert project.flagged_files("--force-exclude", "template/app/b.py", "template/app", "a.py") == ["a.py"]
    assert not project.found("--force-exclude", "--stdin-filename", "template/app/b.py", stdin=SMELLY)
    assert project.run("template/app/b.py").returncode == 2
    assert project.configure("").run("--force-exclude", "template/app/b.py").returncode == 2


def test_a_script_with_no_extension_is_found_by_its_shebang(project):
    shebangs = {
        "bin/train": "#!/usr/bin/env python3\n",
        "bin/fit": "#!/usr/bin/env -S uv run\n",
        "bin/sh": "#!/bin/sh\n",
    }
    project.write({name: line + SMELLY for name, line in shebangs.items()} | smelly("LICENSE"))
    assert project.flagged_files() == ["bin/fit", "bin/train"]
