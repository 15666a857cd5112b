"""`--changed-since` and `--staged`, in real repositories."""

import os
import re
import shutil
import subprocess
from textwrap import dedent, indent

import pytest
from harness import BROKEN, COMMAND, FIXED, HOT, SMELLY, Project, linux_only, notebook

HELPER = """\
import torch


def peek(loss):
    return loss.item()
"""
QUIET = """\
import torch

import helper


def train(model, loader):
    for batch in loader:
        loss = model(batch.cuda()).sum()
        loss.backward()
"""
CALLING = QUIET + "        helper.peek(loss)\n"
EVERY_N = QUIET.replace("model, loader", "model, loader, cfg").replace(
    "batch in loader", "i, batch in enumerate(loader)"
)
EVERY_N += "        if i % cfg.log_every == 0:\n            print(loss.item())\n"
NEW = ("--changed-since", "HEAD")


class Repository(Project):
    def __init__(self, root):
        super().__init__(root)
        self.environment = {key: value for key, value in self.environment.items() if not key.startswith("GIT_")}
        self.environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        self.git("init", "--initial-branch", "main")

    def git(self, *arguments, cwd=".", check=True):
        settings = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always")
        command = ["git", *settings, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.root / cwd, env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stderr
        return done

    def stage(self, files):
        self.write(files).git("add", "--all")
        return self

    def commit(self, files):
        self.stage(files).git("commit", "--message", "Change")
        return self

    def hook(self, name):
        self.write({f".git/hooks/{name}": f"#!/bin/sh\nexec '{COMMAND}' --staged\n"})
        (self.root / ".git/hooks" / name).chmod(0o755)

    def contents(self):
        files = (path for path in self.root.rglob("*") if path.is_file() and ".torchlint_cache" not in path.parts)
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path.resolve() / "project")


def test_a_new_call_is_blamed_for_the_helper_and_nothing_old_is_reported(repository, tmp_path):
    repository.commit({"train.py": QUIET, "helper.py": HELPER, "old.py": HOT + SMELLY, "broken.py": BROKEN})
    done = repository.run(*NEW)
    assert (done.returncode, done.out, done.err) == (0, "", "No new findings in 4 files.\n")
    before = repository.write({"train.py": CALLING}).contents()
    (tmp_path / "scratch").mkdir()
    assert repository.found(*NEW, env={"TMPDIR": str(tmp_path / "scratch")}) == ["helper.py:5 TL101"]
    assert repository.found(*NEW, "train.py") == repository.found(*NEW, "--no-cache") == ["helper.py:5 TL101"]
    assert repository.contents() == before and not list((tmp_path / "scratch").iterdir())
    assert repository.commit({}).found("--changed-since", "HEAD~") == ["helper.py:5 TL101"]


@pytest.mark.parametrize(
    "files",
    [
        {"a.py": "\n\n" + HOT.replace("(loss.item())", "(\n            loss.item(),\n        )")},
        {"a.py": HOT.replace("train", "fit")},
        {"a.py": HOT.replace("loss", "total")},
        {"a.py": HOT.replace("print(", "print('loss', ")},
        {"deep/b.py": HOT},
        {"a.py": "", "b.py": HOT.replace("train", "fit")},
        {"n.ipynb": notebook("", HOT)},
    ],
    ids=["layout", "function", "variable", "statement", "file", "moved and renamed", "notebook"],
)
def test_what_was_moved_or_renamed_is_old(repository, files):
    (repository.commit({"a.py": HOT}).root / "a.py").unlink()
    assert len(repository.write(files).found()) == 1 and not repository.found(*NEW)


TUNE = QUIET.replace("import helper\n", "").replace("train", "tune").replace("sum", "mean")
DISTIL = """\
import torch


def distil(student, teacher, data, opt):
    for x, y in data:
        loss = (student(x.cuda()) - teacher(x.cuda())).square().mean()
        loss.backward()
        opt.step()
        print(loss.item())
"""
SILENT = HOT.replace("        print(loss.item())\n", "")
EXTRACTED = HOT.replace("print(loss.item())", "show(loss)")
LONG = "history['training loss of the epoch'].append(loss.item())"
METHOD = """\
import torch


class Trainer:
    def describe(self, name, width):
        return name.title().center(width) + str(self.epochs) + str(self.rate) + str(self.decay) + str(self.seed)

    def fit(self, model, loader):
        for batch in loader:
            loss = model(batch.cuda()).sum()
            loss.backward()
            print(loss.item())
"""


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (HOT + TUNE, {"a.py": SILENT + TUNE + "        if loss.item() > 3:\n            break\n"}),
        (HOT, {"b.py": DISTIL}),
        (HOT, {"a.py": DISTIL}),
        (HOT, {"b.py": DISTIL.replace("distil", "train")}),
        (HOT, {"a.py": SILENT + DISTIL}),
        (HOT + TUNE, {"a.py": TUNE + "        print(loss.item())\n"}),
    ],
    ids=["another statement", "file", "function", "namesake", "line for function", "function for line"],
)
def test_removing_a_finding_excuses_no_unrelated_one_with_its_text(repository, before, after):
    (repository.commit({"a.py": before}).root / "a.py").unlink()
    assert len(found := repository.write(after).found(*NEW)) == 1 and found == repository.found()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (HOT, EXTRACTED + "def show(loss):\n    print(loss.item())\n"),
        (HOT, EXTRACTED + "def show(value):\n    text = f'{value.item():.3f}'\n    print(text)\n"),
        (HOT, EXTRACTED + "def show(loss):\n    print(read(loss))\ndef read(loss):\n    return loss.item()\n"),
        (HOT, EXTRACTED.replace("train", "fit") + "def show(loss):\n    return loss.item()\n"),
        (EXTRACTED + "def show(value):\n    return value.item()\n", HOT),
        (HOT + TUNE, SILENT + TUNE + "        print(loss.item())\n"),
        (HOT.replace("print(loss.item())", LONG), DISTIL.replace("print(loss.item())", LONG)),
        (HOT, HOT.replace("train", "fit").replace("print(", "log('loss', ")),
        (
            METHOD,
            METHOD.split("    def fit")[0].replace("Trainer", "Coach")
            + indent(DISTIL[14:], "    ").replace("distil(", "fit(self, "),
        ),
        ("import torch\n" + dedent(HOT.split("):\n")[1]), HOT),
    ],
    ids=[
        "helper",
        "parameter",
        "two helpers",
        "and renamed",
        "inlined",
        "line",
        "long line",
        "edited",
        "class",
        "script",
    ],
)
def test_what_was_extracted_inlined_or_moved_to_another_function_is_old(repository, before, after):
    assert len(repository.commit({"a.py": before}).found()) == len(repository.write({"a.py": after}).found()) == 1
    assert not repository.found(*NEW)


def test_a_respelled_number_is_old(repository):
    text = HOT.replace("loss.item()", "(loss * 1. + 0. + .5).item()")
    repository.commit({"a.py": text}).write({"a.py": text.replace("1. + 0. + .5", "1.0 + 0.0 + 0.5")})
    assert repository.found() and not repository.found(*NEW)


def test_a_copy_is_new_and_the_original_is_not(repository):
    repository.commit({"b.py": HOT, "n.ipynb": notebook(HOT)})
    second = HOT.replace("        print", "        print(0, loss.item())\n        loss = loss * 2\n        print")
    repository.write({"a.py": HOT, "b.py": second, "n.ipynb": notebook(SMELLY, HOT)})
    assert repository.found(*NEW) == ["a.py:8 TL101", "b.py:8 TL101", "n.ipynb:6 TL401"]


def test_code_that_only_fell_silent_excuses_no_twin(repository):
    repository.commit({"train.py": CALLING, "helper.py": HELPER, "other.py": HELPER})
    assert repository.write({"train.py": CALLING.replace("helper", "other")}).found(*NEW) == ["other.py:5 TL101"]


def test_a_named_folder_limits_the_report_and_code_may_move_into_it(repository):
    repository.commit({"tools/a.py": HOT, "src/b.py": ""})
    repository.write({"tools/a.py": SMELLY, "src/b.py": HOT})
    assert not repository.found(*NEW, "src") and repository.found(*NEW) == ["tools/a.py:6 TL401"]


def test_a_finding_is_new_if_its_severity_rose(repository):
    looped = "import torch\n\n\ndef peek(xs: list[torch.Tensor]):\n    for x in xs:\n        print(x.cuda().item())\n"
    repository.commit({"train.py": QUIET, "helper.py": looped})
    (before,) = repository.items("--select", "TL101")
    (after,) = repository.write({"train.py": CALLING.replace("(loss)", "([loss])")}).items(*NEW, "--select", "TL101")
    assert before["severity"] == "info" != after["severity"] and before["location"] == after["location"]
    assert not repository.commit({}).write({"train.py": QUIET}).found(*NEW)


def test_the_revision_keeps_its_configs_and_hot_functions_but_takes_the_present_choice_of_rules(repository):
    typed = HELPER.replace("loss)", "loss: torch.Tensor)")
    files = {"train.py": EVERY_N, "conf.yaml": "log_every: 100\n", "helper.py": typed, "a.py": SMELLY, "x/b.py": HOT}
    repository.configure('ignore = ["TL4"]\nexclude = ["x"]').commit(files)
    assert not repository.configure("").found(*NEW)
    repository.configure('hot = ["peek"]').write({"conf.yaml": "log_every: 1\n"})
    assert repository.found(*NEW) == ["helper.py:5 TL101", "train.py:11 TL101"]
    assert not repository.configure("no TOML").commit({}).configure('hot = ["peek"]').found(*NEW)


def test_a_project_in_a_subfolder_of_a_worktree_may_be_renamed(repository):
    files = {"train.py": QUIET, "helper.py": HELPER, "old.py": HOT, "torchlint.toml": 'ignore = ["TL4"]'}
    repository.commit({f"lib/{name}": text for name, text in files.items()})
    repository.git("worktree", "add", "../tree")
    repository.root = repository.root.parent / "tree"
    repository.git("mv", "lib", "core")
    repository.stage({"core/train.py": CALLING})
    assert repository.found(*NEW, cwd="core") == repository.found("--staged", cwd="core") == ["core/helper.py:5 TL101"]


def test_all_is_new_before_the_first_commit(repository):
    repository.stage({"a.py": HOT})
    assert repository.found(*NEW) == repository.found("--staged") == ["a.py:8 TL101"]


def test_three_dots_compare_with_where_the_branch_began(repository):
    repository.commit({"a.py": SMELLY}).git("branch", "feature")
    repository.commit({"a.py": FIXED}).git("switch", "feature")
    repository.commit({"b.py": HOT})
    assert repository.found("--changed-since", "main") == ["a.py:6 TL401", "b.py:8 TL101"]
    assert repository.found("--changed-since", "main...") == ["b.py:8 TL101"]


@linux_only
@pytest.mark.parametrize("flags", [(), ("--no-commit",)])
def test_a_merge_is_blamed_only_for_what_neither_parent_had(repository, flags):
    repository.commit({"helper.py": "import torch\n", "train.py": QUIET}).git("branch", "feature")
    repository.commit({"a.py": HOT, "helper.py": HELPER}).git("switch", "feature")
    repository.commit({"b.py": SMELLY, "train.py": CALLING}).hook("pre-merge-commit")
    shown = repository.git("merge", "--no-edit", *flags, "main", check=False).stderr
    assert flags or ("helper.py:5" in shown and "1 new finding " in shown)
    assert repository.found("--staged") == ["helper.py:5 TL101"]


def test_staged_reads_the_index_and_not_the_work_tree(repository):
    repository.commit({"train.py": QUIET, "helper.py": HELPER}).stage({"train.py": CALLING})
    before = repository.write({"train.py": QUIET, "helper.py": "\n" + HELPER, "untracked.py": HOT}).contents()
    done = repository.configure("fix = true").run("--staged")
    assert done.returncode == 1 and done.out.startswith("helper.py:5:12: TL101") and "return loss.item()" in done.out
    assert "/index/" not in repository.run("--staged", "--output-format", "sarif").out
    settings = repository.root / "torchlint.toml"
    assert repository.contents() | {settings: None} == before | {settings: None}


@linux_only
@pytest.mark.parametrize("how", ["--all", "a.py"])
def test_a_hook_sees_the_index_that_git_made_for_the_commit(repository, how):
    repository.commit({"a.py": ""}).write({"a.py": HOT}).hook("pre-commit")
    done = repository.git("commit", "--message", "Smell", how, check=False)
    assert done.returncode == 1 and "a.py:8:15: TL101" in done.stderr


def test_a_submodule_is_read_at_its_recorded_commit(repository):
    library = Repository(repository.root.parent / "library").commit({"a.py": HOT})
    repository.git("submodule", "add", library.root, "library")
    assert not repository.commit({}).found(*NEW)
    repository.write({"library/b.py": SMELLY}).git("add", "b.py", cwd="library")
    repository.git("commit", "--message", "Smell", cwd="library")
    assert repository.found(*NEW) == ["library/b.py:6 TL401"] and not repository.found("--staged")
    assert repository.stage({}).found("--staged") == ["library/b.py:6 TL401"]


@linux_only
def test_links_and_scripts_are_found_in_the_revision(repository, tmp_path):
    (tmp_path / "far.py").write_text(SMELLY)
    repository.write({"run": "#!/usr/bin/env python\n" + HOT, "a.py": HOT})
    for name, target in {"near.py": "a.py", "far.py": "../far.py", "none.py": "gone.py"}.items():
        (repository.root / name).symlink_to(target)
    assert len(repository.commit({}).found()) == 4 and not repository.found(*NEW) and not repository.found("--staged")


def test_only_new_findings_are_fixed_or_suppressed_and_a_baseline_still_excuses(repository):
    more = SMELLY.replace("predict", "guess").replace("scores", "logits")
    repository.commit({"a.py": SMELLY}).write({"accepted.py": SMELLY}).run("--write-baseline", "b.json", "accepted.py")
    repository.configure('baseline = "b.json"').write({"a.py": SMELLY + more}).stage({})
    assert repository.found(*NEW) == repository.found("--staged") == ["a.py:12 TL401"]
    assert repository.run(*NEW, "--diff").out.count("argmax") == 1
    assert repository.run(*NEW, "--fix").returncode == 0
    assert repository.text("a.py") == SMELLY + more.replace("max(dim=1)[1]", "argmax(dim=1)")
    repository.write({"a.py": SMELLY + more}).run(*NEW, "--add-ignore")
    assert repository.text("a.py") == SMELLY + more[:-1] + "  # torchlint: ignore[TL401]\n"
    assert repository.text("accepted.py") == SMELLY


TWINS = """\
import torch


def predict(count):
    scores = torch.randn(count, 10)
{}    old = 1 + scores.max(dim=1)[1]
    return old
"""


@pytest.mark.parametrize(
    "added",
    [
        "    new = 2 * scores.max(dim=1)[1]\n",
        "    if count:\n        old = 1 + scores.max(dim=1)[1]\n        print(old)\n",
        "    new = (scores + torch.randn(3, count, 10).max(dim=0)[1]).max(dim=1)[1] + scores.max(dim=1)[1]\n",
    ],
    ids=["same code", "same statement", "several passes"],
)
def test_a_new_finding_above_its_old_twin_is_the_one_that_is_fixed_or_suppressed(repository, added):
    repository.commit({"a.py": TWINS.format("")}).write({"a.py": TWINS.format(added)})
    fixed = TWINS.format(re.sub(r"max(\(dim=.\))\[1\]", r"argmax\1", added))
    assert "\n-    old" not in repository.run(*NEW, "--diff").out
    assert repository.run(*NEW, "--fix", "--unsafe-fixes").returncode == 0 and repository.text("a.py") == fixed
    assert not repository.found(*NEW)
    repository.write({"a.py": TWINS.format(added)}).run(*NEW, "--add-ignore")
    assert repository.text("a.py") == TWINS.format(added.replace("[1]\n", "[1]  # torchlint: ignore[TL401]\n"))


@pytest.mark.parametrize("flags", [(), NEW])
def test_with_a_baseline_the_twin_that_is_reported_is_the_one_that_is_changed(repository, flags):
    repository.commit({"a.py": ""}).write({"a.py": TWINS.format("")}).run("--write-baseline", "b.json")
    text = TWINS.format("    new = 2 * scores.max(dim=1)[1]\n")
    (item,) = repository.configure('baseline = "b.json"').write({"a.py": text}).items(*flags)
    for action in ("--fix", "--add-ignore"):
        assert repository.write({"a.py": text}).run(*flags, action).returncode == 0
        lines = enumerate(zip(text.splitlines(), repository.text("a.py").splitlines(), strict=True), 1)
        assert [row for row, (old, new) in lines if old != new] == [item["location"]["row"]]
        assert not repository.found(*flags)


def test_the_record_of_an_old_finding_does_not_excuse_its_new_twin(repository):
    repository.configure('baseline = "b.json"').commit({"a.py": TWINS.format("")}).run("--write-baseline", "b.json")
    repository.stage({"a.py": TWINS.format("    new = 2 * scores.max(dim=1)[1]\n")})
    assert repository.found(*NEW) == repository.found("--staged") == ["a.py:6 TL401"]
    assert repository.run(*NEW, "--fix").returncode == 0
    assert repository.text("a.py") == TWINS.format("    new = 2 * scores.argmax(dim=1)\n")


@pytest.mark.parametrize("name", ["a.pyw", "train.v2", ".startup"])
def test_a_named_file_is_compared_whatever_its_suffix(repository, name):
    assert not repository.commit({name: HOT}).found(*NEW, name)
    (repository.root / name).unlink()
    repository.stage({f"new{name}": HOT + SMELLY})
    assert repository.found(*NEW, f"new{name}") == repository.found("--staged", f"new{name}") == [f"new{name}:14 TL401"]


@linux_only
def test_links_are_followed_in_the_revision_whatever_their_names_and_targets(repository):
    repository.write({"v1.0/a.py": HOT, "code.txt": SMELLY})
    for name, target in {"cur.d": "v1.0", "b.py": "code.now", "code.now": "code.txt"}.items():
        (repository.root / name).symlink_to(target)
    repository.commit({})
    for name in ("cur.d", "cur.d/a.py", "b.py"):
        assert repository.found(name) and not repository.found(*NEW, name) and not repository.found("--staged", name)


@pytest.mark.parametrize("settings", ["", 'ignore = ["TL001"]'])
def test_mending_a_syntax_error_makes_no_old_line_new(repository, settings):
    repository.configure(settings).commit({"a.py": "x = (\n" + HOT, "n.ipynb": notebook(HOT + "def ("), "b.py": BROKEN})
    done = repository.stage({"a.py": HOT + SMELLY, "n.ipynb": notebook("", HOT), "b.py": BROKEN + "\n"}).run(*NEW)
    assert repository.found(*NEW) == repository.found("--staged") == ["a.py:14 TL401"]
    assert re.findall(r"warning: in \w+, (\S+) could not be parsed", done.err) == ["a.py", "n.ipynb"]


def test_absolute_patterns_hold_in_the_index_and_the_revision(repository):
    root = repository.root.as_posix()
    repository.configure(f'exclude = ["{root}/x"]\nper-file-ignores = {{ "{root}/y/*" = ["TL101"] }}')
    repository.commit({"x/a.py": SMELLY}).stage({"x/b.py": HOT, "y/b.py": HOT, "z/b.py": HOT, "a.py": SMELLY})
    flags = ("--extend-exclude", f"{root}/z")
    assert repository.found(*flags) == repository.found("--staged", *flags) == ["a.py:6 TL401"]


@pytest.mark.parametrize("name", ["requirements-dev.txt", "requirements/base.txt", "setup.cfg"])
def test_the_index_keeps_the_version_of_torch_that_the_project_pins(repository, name):
    text = """\
import torch


class Attention(torch.nn.Module):
    def forward(self, x):
        q = x.view(2, 4, 8, 16)
        return (q @ q.transpose(-2, -1) * 0.25).softmax(dim=-1) @ q
"""
    unpinned = repository.stage({"a.py": text}).items()
    assert repository.stage({name: "torch==1.12.1\n"}).items("--staged") == repository.items() != unpinned


def test_filters_make_no_old_finding_new(repository):
    repository.commit({"a.py": SMELLY + HOT}).write({"b.py": SMELLY})
    assert repository.found(*NEW, "--unfixable", "ALL") == repository.found(*NEW, "--select", "TL4") == ["b.py:6 TL401"]


def test_the_two_revisions_share_the_cache(repository):
    repository.commit({"train.py": QUIET, "helper.py": HELPER, "old.py": HOT})
    analysed = repository.log_analyses()
    repository.run()
    assert analysed() and not repository.found(*NEW) and not repository.found("--staged") and not analysed()
    assert repository.stage({"train.py": CALLING}).found("--staged") and "old.py" not in analysed()
    assert repository.found(*NEW) and repository.found() and not analysed()
    assert not repository.commit({}).found("--staged") and not analysed()


@linux_only
def test_no_program_that_the_repository_names_is_run(repository):
    repository.commit({"a.py": HOT, ".gitattributes": "*.py filter=x diff=x\n"}).stage({"b.py": SMELLY})
    program = repository.write({"spy.sh": '#!/bin/sh\n: > "$0.ran"\n'}).root / "spy.sh"
    program.chmod(0o755)
    for key in ("core.fsmonitor", "core.pager", "filter.x.smudge", "filter.x.clean", "diff.x.textconv"):
        repository.git("config", key, program)
    assert repository.found(*NEW) == repository.found("--staged") == ["b.py:6 TL401"]
    assert not program.with_suffix(".sh.ran").exists()


def test_errors_name_their_cause(repository):
    def error(*arguments, **options):
        done = repository.run(*arguments, **options)
        assert (done.returncode, done.out) == (2, ""), done.err
        return done.err

    repository.commit({"a.py": HOT}).commit({"a.py": SMELLY})
    for revision in ("nowhere", "--all", "HEAD:a.py", "HEAD@{9}", "", "main...nowhere"):
        assert "git knows no commit" in error(f"--changed-since={revision}")
    for revision, meant in {"main..HEAD": "main...", "main..": "main...", "HEAD~..main": "HEAD~...main"}.items():
        assert f"write `{meant}`" in error("--changed-since", revision)
    assert "git is not on PATH" in error(*NEW, env={"PATH": ""})
    for clash in (("--staged", "--fix"), (*NEW, "-"), (*NEW, "--write-baseline", "b.json")):
        assert "cannot be used with" in error(*clash)

    repository.git("config", "uploadpack.allowFilter", "true")
    for name, flag in {"shallow": "--depth=1", "partial": "--filter=blob:none"}.items():
        repository.git("clone", flag, repository.root.as_uri(), f"../{name}")
        assert f"{name} clone" in error("--changed-since", "HEAD~", cwd=f"../{name}")
    repository.git("branch", "feature")
    repository.git("clone", "--depth=1", "--branch=feature", repository.root.as_uri(), "../one")
    remedy = error("--changed-since", "origin/main...", cwd="../one").partition("Run `")[2].partition("`")[0]
    for command in remedy.split(" && "):
        repository.git("-C", "../one", *command.replace("'", "").split()[1:])
    assert repository.run("--changed-since", "origin/main...", cwd="../one").returncode == 0
    shutil.rmtree(repository.root / ".git")
    assert "is not in a git repository" in error(*NEW)
