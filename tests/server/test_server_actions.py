import pytest
from editing import FIX_ALL, running, span, summary
from harness import FIXED, HOT, SMELLY, UNSAFE
from lsprotocol import types

from torchlint import fix_source

pytestmark = pytest.mark.asyncio(loop_scope="module")

# Its fix adds an import, and so lines.
TUPLES = """\
import torch


def upload(rows):
    states, rewards = zip(*rows)
    return torch.tensor(rewards, dtype=torch.float32, device="cuda")
"""
IGNORE = "  # torchlint: ignore[TL401]"


def with_emoji(text):
    return text.replace("return ", 'return "🔥", ').replace("\n", "\r\n")


async def test_a_safe_fix_is_preferred(editor, uri):
    [found] = await editor.open(uri, with_emoji(SMELLY))
    fix, ignore = await editor.actions(uri, span(5, 0), only=["quickfix"])
    assert (fix.kind, fix.is_preferred, list(fix.diagnostics)) == ("quickfix", True, [found])
    assert "unsafe" not in fix.title and not ignore.is_preferred
    assert editor.applied(fix) == {uri: with_emoji(FIXED)}


@pytest.mark.parametrize("text", [UNSAFE, TUPLES])
async def test_an_unsafe_fix_is_marked_and_is_the_commands(editor, uri, text):
    text = with_emoji(text)
    [found] = await editor.open(uri, text)
    fix, _ = await editor.actions(uri, found.range)
    assert "(unsafe)" in fix.title and not fix.is_preferred
    assert editor.applied(fix) == {uri: fix_source(text, unsafe_fixes=True)}


async def test_only_the_selected_lines_have_quick_fixes(editor, uri):
    await editor.open(uri, SMELLY + HOT)
    assert await editor.actions(uri, span(4, 0, 5, 0), only=["quickfix"]) == []
    everything = await editor.actions(uri, span(0, 0, 99, 0), only=["quickfix"])
    assert [action.diagnostics[0].code for action in everything] == ["TL401", "TL401", "TL101"]


@pytest.mark.parametrize("kind", [FIX_ALL, "source.fixAll", "source"])
async def test_fix_all_applies_only_safe_fixes_whatever_the_settings(editor, project, uri, kind):
    project.configure("unsafe-fixes = true")
    await editor.open(uri, with_emoji(SMELLY + UNSAFE + SMELLY).rstrip())
    [action] = await editor.actions(uri, span(0, 0), only=[kind])
    assert action.kind == FIX_ALL
    assert editor.applied(action) == {uri: with_emoji(FIXED + UNSAFE + FIXED).rstrip()}


async def test_fix_all_is_offered_only_on_request(editor, uri):
    await editor.open(uri, SMELLY)
    assert [action.kind for action in await editor.actions(uri, span(0, 0))] == [FIX_ALL]
    assert await editor.actions(uri, span(0, 0), trigger_kind=types.CodeActionTriggerKind.Automatic) == []
    assert await editor.actions(uri, span(5, 12), only=["source.fixAll.ruff", "source.fix", "refactor"]) == []


async def test_actions_are_for_the_newest_text(editor, uri):
    await editor.open(uri, HOT)
    editor.change(uri, SMELLY)
    editor.change(uri, "\n", span(0, 0))
    [action] = await editor.actions(uri, span(0, 0), only=[FIX_ALL])
    assert editor.applied(action) == {uri: "\n" + FIXED}


async def test_an_editor_without_capabilities_gets_plain_edits(project, uri):
    async with running(project.root, types.ClientCapabilities()) as editor:
        await editor.open(uri, SMELLY)
        fix, _, fix_all = await editor.actions(uri, span(5, 12))
        assert fix.edit.document_changes is None
        assert editor.applied(fix) == editor.applied(fix_all) == {uri: FIXED}
        assert editor.watched == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("y = '🔥', x.max(dim=1)[1]  \r\n", f"y = '🔥', x.max(dim=1)[1]{IGNORE}\r\n"),
        ("y = x.max(dim=1)[1]", f"y = x.max(dim=1)[1]{IGNORE}"),
        ("y = x.max(dim=1)[1]  # why \\\n", f"y = x.max(dim=1)[1]  # why \\{IGNORE}\n"),
        ("y = (\n    x.max(dim=1)[1],\n)\n", f"y = (\n    x.max(dim=1)[1],{IGNORE}\n)\n"),
        ("y = x.max(dim=1)[1] + \\\n    1\n", f"y = x.max(dim=1)[1] + \\\n    1{IGNORE}\n"),
        ("y = x.max(dim=1)[1], '''a\nb'''\n", f"y = x.max(dim=1)[1], '''a\nb'''{IGNORE}\n"),
        ("for y in x.max(dim=1)[1].shape:\n    pass\n", f"for y in x.max(dim=1)[1].shape:{IGNORE}\n    pass\n"),
        (
            "y = (  # torchlint: ignore[TL403] why\n    x.max(dim=1)[1], x[0].sort()[0][:2]\n)\n",
            "y = (  # torchlint: ignore[TL403, TL401] why\n    x.max(dim=1)[1], x[0].sort()[0][:2]\n)\n",
        ),
        (
            "y = x.max(dim=1)[1], '# torchlint: ignore[TL101]'\n",
            f"y = x.max(dim=1)[1], '# torchlint: ignore[TL101]'{IGNORE}\n",
        ),
    ],
)
async def test_ignore_here_silences_the_finding_and_keeps_the_code(editor, uri, before, after):
    start = "import torch\nx = torch.randn(2, 3, device='cuda')\n"
    [found] = [found for found in await editor.open(uri, start + before) if found.code == "TL401"]
    ignore = (await editor.actions(uri, found.range, only=["quickfix"]))[-1]
    assert editor.applied(ignore) == {uri: start + after}
    editor.change(uri, start + after)
    assert await editor.diagnostics(uri) == []


async def test_an_unused_suppression_is_not_answered_with_another(editor, uri):
    assert summary(await editor.open(uri, f"x = 1{IGNORE}\n")) == ["0 TL002"]
    assert await editor.actions(uri, span(0, 10)) == []
