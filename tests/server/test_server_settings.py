import pytest
from editing import FIX_ALL, span, summary
from harness import FIXED, HOT, SMELLY
from lsprotocol import types

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.mark.parametrize(
    "settings",
    ['ignore = ["TL101"]', 'cold = ["train"]', 'per-file-ignores = { "my models/*" = ["TL1"] }'],
)
async def test_the_projects_settings_hold(editor, project, uri, settings):
    project.configure(settings)
    assert summary(await editor.open(uri, SMELLY + HOT)) == ["5 TL401"]


async def test_an_excluded_file_has_no_diagnostics_and_no_fixes(editor, project, uri):
    project.configure('exclude = ["my models"]')
    assert await editor.open(uri, SMELLY) == []
    assert await editor.actions(uri, span(5, 12)) == []


async def test_libraries_are_not_linted(editor, project, tmp_path):
    assert await editor.open((project.root / ".venv" / "net.py").as_uri(), SMELLY) == []
    assert await editor.open((tmp_path / "site-packages" / "timm" / "net.py").as_uri(), SMELLY) == []


async def test_a_watched_settings_file_is_read_again(editor, project, uri):
    assert summary(await editor.open(uri, SMELLY)) == ["5 TL401"]
    assert {"**/pyproject.toml", "**/torchlint.toml", "**/.torchlint.toml"} <= set(editor.watched)
    project.write({"my models/pyproject.toml": '[tool.torchlint]\nexclude = ["a net.py"]\n'})
    editor.file_changed(project.root / "my models/pyproject.toml")
    assert await editor.diagnostics(uri) == []
    (project.root / "my models/pyproject.toml").unlink()
    editor.client.workspace_did_change_configuration(types.DidChangeConfigurationParams({}))
    assert summary(await editor.diagnostics(uri)) == ["5 TL401"]


async def test_settings_are_current_without_a_watcher(editor, project, uri):
    assert summary(await editor.open(uri, SMELLY)) == ["5 TL401"]
    project.configure('ignore = ["TL401"]')
    assert await editor.save(uri) == []
    saved = types.TextDocumentIdentifier((project.configure("").root / "torchlint.toml").as_uri())
    editor.client.text_document_did_save(types.DidSaveTextDocumentParams(saved))
    assert summary(await editor.diagnostics(uri)) == ["5 TL401"]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [('ignor = ["TL401"]', "Did you mean `ignore`?"), ('baseline = "none.json"', "there is no such baseline")],
)
async def test_bad_settings_are_told_once_and_stop_fix_all(editor, project, uri, settings, complaint):
    project.configure(settings)
    assert summary(await editor.open(uri, SMELLY)) == ["5 TL401"]
    assert summary(await editor.save(uri)) == ["5 TL401"]
    [message] = editor.messages(project.root)
    assert complaint in message
    assert await editor.actions(uri, span(0, 0), only=[FIX_ALL]) == []


async def test_the_baselines_findings_are_neither_shown_nor_fixed(editor, project, uri):
    new = SMELLY.replace("predict", "guess")
    project.configure('baseline = "known.json"').write({"my models/a net.py": SMELLY})
    project.run("--write-baseline", "known.json")
    assert summary(await editor.open(uri, SMELLY + new)) == ["11 TL401"]
    [action] = await editor.actions(uri, span(0, 0), only=[FIX_ALL])
    assert editor.applied(action) == {uri: SMELLY + FIXED.replace("predict", "guess")}

    assert "**/known.json" in editor.watched
    project.write({"my models/a net.py": SMELLY + new}).run("--write-baseline", "known.json")
    editor.file_changed(project.root / "known.json")
    assert await editor.diagnostics(uri) == []


async def test_an_unfixable_rule_can_only_be_ignored(editor, project, uri):
    project.configure('unfixable = ["TL401"]')
    assert summary(await editor.open(uri, SMELLY)) == ["5 TL401"]
    actions = await editor.actions(uri, span(5, 12), only=["quickfix", FIX_ALL])
    assert [action.title.split()[0] for action in actions] == ["Ignore"]


async def test_min_severity_holds(editor, project, uri):
    project.configure('min-severity = "warning"')
    assert summary(await editor.open(uri, SMELLY + HOT)) == ["13 TL101"]
