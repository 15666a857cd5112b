"""The project as a user installs it, outside the checkout and without torch. These tests need a package index."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from harness import FIXED, HOT, REPOSITORY, SCRIPTS, SMELLY, notebook

from torchlint import catalogue

pytestmark = pytest.mark.installs

SHIPPED = ("torchlint", "rules", "pyproject.toml", "README.md", "LICENSE", ".gitignore", ".pre-commit-hooks.yaml")
IDENTITY = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")


def call(*command, cwd, check=True, env=None):
    # Under a git hook, these variables would point every git command at the real repository.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")} | (env or {})
    done = subprocess.run(
        command, cwd=cwd, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert done.returncode == 0 or not check, done.stdout
    return done


def commit_all(folder):
    call("git", "init", "--quiet", cwd=folder)
    call("git", "add", ".", cwd=folder)
    call("git", *IDENTITY, "commit", "--quiet", "--no-verify", "--message", "All", cwd=folder)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository with the working tree as it is, committed or not."""
    folder = tmp_path_factory.mktemp("clone")
    for name in SHIPPED:
        copy = shutil.copytree if (REPOSITORY / name).is_dir() else shutil.copy
        copy(REPOSITORY / name, folder / name)
    commit_all(folder)
    return folder


def test_a_wheel_and_a_git_url_install_a_working_command(clone, project, tmp_path):
    environment = tmp_path / "environment"
    scripts = environment / SCRIPTS.name
    call(sys.executable, "-m", "venv", "--without-pip", environment, cwd=tmp_path)
    pip = (sys.executable, "-m", "pip", "--python", environment)
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, clone, cwd=tmp_path)

    for source in (*tmp_path.glob("*.whl"), f"git+{clone.as_uri()}"):
        call(*pip, "install", "--no-compile", source, cwd=tmp_path)
        assert not list(environment.glob("**/site-packages/torch"))
        project.write({"src/a.py": SMELLY})
        done = call(scripts / "torchlint", "src/", cwd=project.root, check=False)
        assert done.returncode == 1 and "TL401" in done.stdout
        call(scripts / "torchlint", "--fix", "src/", cwd=project.root)
        assert project.text("src/a.py") == FIXED
        page = call(scripts / "torchlint", "explain", "TL401", cwd=project.root).stdout
        assert page == catalogue.rules()["TL401"].page()
        call(*pip, "uninstall", "--yes", "torchlint", cwd=tmp_path)


def test_the_changed_hook_blames_a_commit_for_what_it_adds_and_for_nothing_else(clone, project, tmp_path):
    quiet = HOT.replace("print(loss.item())", "pass").replace("import torch", "import helper")
    project.write({"train.py": quiet, "helper.py": "def peek(loss):\n    return loss.item()\n", "old.py": HOT})
    revision = call("git", "rev-parse", "HEAD", cwd=clone).stdout.strip()
    hooks = [{"id": "torchlint-changed", "args": ["--fail-on", "warning"]}]
    settings = {"repos": [{"repo": str(clone), "rev": revision, "hooks": hooks}]}
    commit_all(project.write({".pre-commit-config.yaml": json.dumps(settings)}).root)
    options = {"cwd": project.root, "env": {"PRE_COMMIT_HOME": str(tmp_path / "pre-commit")}}
    call(SCRIPTS / "pre-commit", "install", **options)

    def commit(*flags):
        return call("git", *IDENTITY, "commit", "--message", "More", *flags, check=False, **options)

    # Neither what is left unstaged nor an untracked file counts, and `info` does not fail.
    project.write({"old.py": HOT + SMELLY})
    call("git", "add", "old.py", **options)
    project.write({"train.py": quiet.replace("pass", "helper.peek(loss)"), "untracked.py": HOT})
    done = commit()
    assert done.returncode == 0 and "Passed" in done.stdout, done.stdout
    done = commit("--all")
    assert done.returncode == 1 and "helper.py:2:12: TL101" in done.stdout and "1 new finding " in done.stdout


def test_the_hooks_block_and_fix_smelly_files_and_skip_excluded_ones(clone, project, tmp_path):
    project.configure('exclude = ["vendor"]')
    project.write({"hot.py": HOT, "a.py": SMELLY, "n.ipynb": notebook(SMELLY), "vendor/old.py": SMELLY})
    commit_all(project.root)
    command = (SCRIPTS / "pre-commit", "try-repo", clone, "--all-files")
    done = call(*command, cwd=project.root, check=False, env={"PRE_COMMIT_HOME": str(tmp_path / "pre-commit")})

    _, checked, fixed = done.stdout.split("- hook id: ")
    assert done.returncode == 1 and checked.startswith("torchlint\n- exit code: 1")
    assert all(place in checked for place in ("hot.py:8:15: TL101", "a.py:6:12: TL401", "n.ipynb:cell 1:6:12: TL401"))
    assert "files were modified by this hook" in fixed and "vendor" not in checked + fixed
    assert [project.text(name) for name in ("a.py", "n.ipynb", "vendor/old.py")] == [FIXED, notebook(FIXED), SMELLY]
