import re
from pathlib import Path

import pytest
from harness import HOT, REPOSITORY, SMELLY

from torchlint import catalogue
from torchlint.errors import UsageError
from torchlint.settings import Resolver, Settings
from torchlint.settings.globs import Globs
from torchlint.settings.keys import KEYS
from torchlint.settings.layers import Layer
from torchlint.settings.options import Options


def settings_of(project, name="a.py"):
    return Resolver(project.root).for_file(project.root / name)


def test_each_file_takes_the_nearest_settings(project):
    project.configure('select = ["TL401"]')
    project.write(
        {
            "inner/pyproject.toml": '[tool.torchlint]\nselect = ["TL101"]',
            "silent/pyproject.toml": '[tool.ruff]\nselect = ["E"]',
            **{f"{folder}/a.py": HOT + SMELLY for folder in (".", "inner/deep", "silent")},
        }
    )
    expected = ["a.py:14 TL401", "inner/deep/a.py:8 TL101", "silent/a.py:14 TL401"]
    assert project.found() == project.found("..", cwd="inner") == expected


def test_flags_win_over_files_and_isolated_reads_none(project):
    project.configure('ignore = ["TL401"]').write({"a.py": HOT + SMELLY, "ci/strict.toml": 'ignore = ["TL101"]'})
    assert project.found() == ["a.py:8 TL101"]
    assert project.found("--select", "TL401") == project.found("--config", "ci/strict.toml") == ["a.py:14 TL401"]
    assert project.found("--config", 'cold = ["train"]') == []
    assert len(project.found("--isolated")) == 2


def test_the_keys_of_a_run_work_as_their_flags_do(project):
    project.write({"a.py": HOT + SMELLY})
    done = project.configure('fix = true\nexit-zero = true\noutput-format = "concise"\ncache-dir = "kept"').run()
    assert (done.returncode, len(done.out.splitlines())) == (0, 1)
    assert "argmax" in project.text("a.py") and (project.root / "kept").is_dir()
    project.write({"a.py": SMELLY}).run("--no-fix")
    assert project.text("a.py") == SMELLY


def test_torchlint_toml_wins_over_a_pyproject_beside_it(project):
    project.configure('hot = ["a"]').write({"pyproject.toml": '[tool.torchlint]\nhot = ["b"]'})
    assert settings_of(project).options.hot == ("a",)


def test_the_analysis_gets_its_options(project):
    project.configure('hot = ["Agent.act"]\ncold = ["log_*"]\nsync-functions = ["wait"]')
    assert settings_of(project).options == Options(("Agent.act",), ("log_*",), ("wait",))


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8-sig", "\n"), ("utf-8", "\r\n"), ("utf-8", "\r"), ("utf-16", "\r\n")]
)
def test_settings_are_read_however_they_were_saved(project, encoding, end):
    project.write({"sub/pyproject.toml": f'[tool.torchlint]{end}select = ["tl401"]{end}'.encode(encoding)})
    assert settings_of(project, "sub/a.py").codes == {"TL001", "TL401"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("min_severity = 'error'", "min_severity: there is no such setting. Did you mean `min-severity`?"),
        ("min-severity = 'warn'", "found 'warn'. Did you mean `warning`?"),
        ("select = 'TL101'", 'expected a list of strings, such as ["TL101"]'),
        ("select = ['E501']", "`E501` is not a rule"),
        ("per-file-ignores = { 'a.py' = ['element-loops'] }", "Did you mean `element-loop`?"),
        ("per-file-ignores = ['a.py']", "expected a table"),
        ("fix = 'yes'", "expected true or false"),
        ("jobs = true", "expected a whole number"),
        ("baseline = 3", "expected a path"),
        ("\nselect = [", "not valid TOML"),
        (b"hot = ['\xe9']", "not UTF-8"),
    ],
)
def test_a_bad_setting_is_named_with_its_file(project, text, words):
    with pytest.raises(UsageError, match=rf"torchlint\.toml: .*{re.escape(words)}"):
        settings_of(project.write({"torchlint.toml": text}))


def test_bad_settings_anywhere_stop_the_run_before_it_fixes_a_file(project):
    done = project.write({"a.py": SMELLY, "z/torchlint.toml": "selct = []", "z/b.py": "import torch\n"}).run("--fix")
    assert (done.returncode, project.text("a.py")) == (2, SMELLY)


def test_a_broken_pyproject_that_is_not_about_torchlint_is_passed_over(project):
    project.configure('hot = ["a"]').write({"template/pyproject.toml": "name = {{ project }}"})
    assert settings_of(project, "template/a.py").options.hot == ("a",)


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ([{}], set(catalogue.rules())),
        ([{"select": ["TL401"], "ignore": ["TL4"]}], {"TL001", "TL401"}),
        (
            [{"select": ["TL4"], "ignore": ["TL401", "TL0"]}],
            {"TL402", "TL403", "TL404", "TL405", "TL406", "TL407", "TL408"},
        ),
        ([{"select": ["TL401"], "ignore": ["unused-indices"]}], {"TL001"}),
        ([{"ignore": ["ALL"]}, {"extend-select": ["TL6"]}], {"TL601", "TL602"}),
        ([{"select": ["TL6"], "ignore": ["TL401"]}, {"select": ["TL401"]}], {"TL001", "TL401"}),
    ],
)
def test_the_more_exact_selector_and_the_higher_layer_win(layers, expected):
    settings = Settings()
    for table in layers:
        settings = Layer.checked(table, Path.cwd(), "").over(settings)
    assert settings.codes == expected


def test_per_file_ignores_take_names_paths_and_negations(project):
    project.configure('[per-file-ignores]\n"test_*.py" = ["TL101"]\n"!src/**" = ["TL4"]')
    names = ("src/a.py", "src/deep/test_a.py", "tools/a.py")
    off = [set(catalogue.rules()) - settings_of(project).codes_for(name) for name in names]
    assert off == [set(), {"TL101"}, {"TL401", "TL402", "TL403", "TL404", "TL405", "TL406", "TL407", "TL408"}]


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("vendor", "src/vendor/deep/a.py", "vendored/a.py"),
        ("vendor/", "vendor/a.py", "a.py"),
        ("./vendor", "vendor/a.py", "src/vendor/a.py"),
        ("src/old", "src/old/a.py", "lib/src/old/a.py"),
        ("src/*.py", "src/deep/a.py", "lib/a.py"),
        ("**/gen/*.py", "gen/a.py", "regen/a.py"),
        ("src/**/a.py", "src/a.py", "src/ba.py"),
        ("*_pb2.py", "src/a_pb2.py", "src/a.py"),
        ("{docs,tools}/*", "tools/a.py", "src/a.py"),
        ("../project/old", "old/a.py", "new/a.py"),
        ("project", "project/a.py", "a.py"),
    ],
)
def test_patterns(project, pattern, inside, outside):
    globs = Globs((pattern,), project.root)
    assert globs.covers(project.root / inside) and not globs.covers(project.root / outside)


def test_every_key_is_documented():
    page = (REPOSITORY / "docs" / "settings.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `([a-z-]+)` \|", page, re.MULTILINE)) == set(KEYS)
