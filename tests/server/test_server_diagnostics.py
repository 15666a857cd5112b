import json

import pytest
from editing import capabilities, running, span, summary
from harness import BROKEN, CLEAN, HOT, SMELLY, UNSAFE
from lsprotocol import converters, types

pytestmark = pytest.mark.asyncio(loop_scope="module")

WITH_EMOJI = SMELLY.replace("return scores", 'return "é🔥", scores').replace("\n", "\r\n")


async def test_diagnostics_follow_open_change_save_and_close(editor, project, uri):
    project.write({"my models/a net.py": CLEAN})
    assert summary(await editor.open(uri, SMELLY)) == ["5 TL401"]
    editor.change(uri, "\n\n", span(0, 0))
    assert summary(await editor.diagnostics(uri)) == ["7 TL401"]
    editor.change(uri, HOT)
    assert summary(await editor.diagnostics(uri)) == ["7 TL101"]
    assert summary(await editor.save(uri)) == ["7 TL101"]
    editor.close(uri)
    assert await editor.diagnostics(uri) == []


async def test_an_edit_in_one_definition_changes_the_findings_in_another(editor, project, uri):
    text = (
        "import torch\n\n\ndef first():\n    pass\n\n\ndef peak(x):\n    return x.max(1)[0]\n\n\n"
        "# x.max(1)[0]\n\ndef use():\n    return peak(torch.ones(2, 2)), torch.ones(2, 2).max(1)[1]\n"
    )
    project.write({"my models/a net.py": CLEAN})
    assert summary(await editor.open(uri, text)) == ["8 TL401", "14 TL401"]
    editor.change(uri, text.replace("    pass\n", "    pass\n    pass\n"))
    assert summary(await editor.diagnostics(uri)) == ["9 TL401", "15 TL401"]
    editor.change(uri, text.replace("peak(x)", "peak(x) x"))
    assert summary(await editor.diagnostics(uri)) == ["7 TL001"]
    editor.change(uri, text.replace("peak(torch.ones(2, 2))", "peak(torch.ones(2, 2).numpy())"))
    assert summary(await editor.diagnostics(uri)) == ["14 TL401"]


async def test_diagnostics_are_those_of_the_lsp_format(editor, project, uri):
    text = WITH_EMOJI + HOT + "x = 1  # torchlint: ignore[TL101]\n"
    printed = json.loads(project.write({"my models/a net.py": text}).run("--output-format", "lsp").out)
    published = converters.get_converter().unstructure(await editor.open(uri, text))
    pages = [diagnostic.pop("codeDescription")["href"] for diagnostic in published]
    assert {"uri": uri, "diagnostics": published} == printed
    assert [page.rpartition("/")[2][:5] for page in pages] == ["TL401", "TL101", "TL002"]


@pytest.mark.parametrize(
    ("offered", "chosen", "character"),
    [(None, "utf-16", 18), (["utf-8", "utf-16"], "utf-8", 21), (["utf-7", "utf-32"], "utf-32", 17)],
)
async def test_positions_count_in_the_negotiated_encoding(project, uri, offered, chosen, character):
    async with running(project.root, capabilities(offered)) as editor:
        assert editor.server.position_encoding == chosen
        [found] = await editor.open(uri, WITH_EMOJI)
        assert found.range.start == types.Position(5, character)
        assert editor.covered(uri, found.range) == "scores.max(dim=1)"
        assert await editor.hover(uri, 5, character - 1) is None
        assert (await editor.hover(uri, 5, character)).range == found.range
        editor.change(uri, "scores.argmax(dim=1)", found.range)
        assert await editor.diagnostics(uri) == []


@pytest.mark.parametrize("start", ["\f\n", "# a\u2028b\x85c\x1cd\n", "\ufeff\n", "\r"])
async def test_only_the_protocols_line_ends_end_a_line(editor, uri, start):
    [found] = await editor.open(uri, start + SMELLY)
    assert editor.covered(uri, found.range) == "scores.max(dim=1)"
    editor.change(uri, "scores.argmax(dim=1)", found.range)
    assert await editor.diagnostics(uri) == []


async def test_a_byte_order_mark_counts_in_the_first_line(editor, uri):
    [found] = await editor.open(uri, "\ufeffimport torch; y = torch.randn(2, 3).max(dim=1)[1]")
    assert editor.covered(uri, found.range) == "torch.randn(2, 3).max(dim=1)"


async def test_a_half_typed_file_has_one_diagnostic_and_no_message(editor, project, uri):
    assert summary(await editor.open(uri, BROKEN + SMELLY + HOT)) == ["2 TL001"]
    assert await editor.actions(uri, span(2, 0)) == []
    editor.change(uri, "")
    for length, character in enumerate(SMELLY):
        line, column = SMELLY.count("\n", 0, length), length - SMELLY.rfind("\n", 0, length) - 1
        editor.change(uri, character, span(line, column))
        if length % 10 == 0:
            assert len(await editor.diagnostics(uri)) <= 1
    assert summary(await editor.diagnostics(uri)) == ["5 TL401"]
    assert editor.messages(project.root) == []


async def test_a_buffer_that_is_no_file_takes_the_workspaces_settings(project):
    async with running(project.configure('ignore = ["TL101"]').root) as editor:
        assert summary(await editor.open("untitled:Untitled-1", SMELLY + HOT)) == ["5 TL401"]


async def test_other_languages_and_unopened_files_are_passed_over(editor, project, uri):
    other = (project.root / "notes.md").as_uri()
    editor.client.text_document_did_open(types.DidOpenTextDocumentParams(editor.item(other, BROKEN, "markdown")))
    editor.change(uri, SMELLY)
    assert await editor.hover(other, 2, 0) is None
    assert await editor.actions(uri, span(5, 12)) == []
    assert editor.published[other].empty() and editor.published[uri].empty()


async def test_hover_shows_the_page_of_a_finding_or_of_a_suppressed_rule(editor, project, uri):
    await editor.open(uri, SMELLY + "x = 1  # 🔥 # torchlint: ignore[TL101, full-sort]\ny = 'TL101'\n")
    shown = await editor.hover(uri, 5, 20)
    assert shown.contents.kind == "markdown" and shown.contents.value.endswith(project.run("explain", "TL401").out)
    assert (await editor.hover(uri, 6, 33)).contents.value.startswith("# TL101")
    assert editor.covered(uri, (await editor.hover(uri, 6, 42)).range) == "full-sort"
    assert await editor.hover(uri, 4, 8) is None
    assert await editor.hover(uri, 7, 7) is None
    assert await editor.hover(uri, 99, 99) is None


async def test_hover_lists_what_an_unsafe_fix_assumes(editor, uri):
    await editor.open(uri, UNSAFE)
    shown = (await editor.hover(uri, 5, 20)).contents.value
    assert shown.startswith("**Unsafe fix:** Use `amax`. It assumes that:\n\n- tied elements may share the gradient\n")
