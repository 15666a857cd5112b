import pytest
from editing import FIX_ALL, cell_uri, notebook_cell, span, summary
from lsprotocol import types

pytestmark = pytest.mark.asyncio(loop_scope="module")

SET_UP = "%pip install torch\r\nimport torch\r\nscores = torch.randn(4, 10)"
SMELL = "%%time\r\n!echo don't (\r\nbest = '🔥', scores.max(dim=1)[1]"
MENDED = SMELL.replace("max(dim=1)[1]", "argmax(dim=1)")


@pytest.fixture
def path(project):
    return project.root / "my notes.ipynb"


def structure(start, delete_count, cells=(), **documents):
    array = types.NotebookCellArrayChange(start, delete_count, list(cells))
    return types.NotebookDocumentCellChangeStructure(array, **documents)


async def test_facts_flow_across_the_python_cells(editor, path):
    cells = editor.open_notebook(path, SET_UP, ("markdown", "# A ("), ("sql", "SELECT ("), "def (", SMELL)
    assert await editor.diagnostics(cells[0]) == []
    assert summary(await editor.diagnostics(cells[3])) == ["0 TL001"]
    [found] = await editor.diagnostics(cells[4])
    assert editor.covered(cells[4], found.range) == "scores.max(dim=1)"
    assert editor.published[cells[1]].empty() and editor.published[cells[2]].empty()
    assert "# TL401: unused-indices" in (await editor.hover(cells[4], 2, 20)).contents.value
    assert await editor.hover(cells[0], 2, 20) is None


async def test_an_edit_to_one_cell_changes_the_diagnostics_of_another(editor, path):
    first, second = editor.open_notebook(path, SET_UP, SMELL)
    assert summary(await editor.diagnostics(second)) == ["2 TL401"]
    editor.change_cell(path, first, "import numpy; scores = numpy.ones((4, 10))", span(2, 0, 2, 99))
    assert await editor.diagnostics(second) == []


async def test_cells_are_added_moved_and_removed(editor, path):
    mend, smell = editor.open_notebook(path, "scores = None", SMELL)
    await editor.diagnostics(smell)
    item = editor.item(cell_uri(path, "new"), SET_UP)
    editor.change_notebook(path, structure=structure(1, 0, [notebook_cell(item)], did_open=[item]))
    assert summary(await editor.diagnostics(smell)) == ["2 TL401"]

    moved = [notebook_cell(item), types.NotebookCell(types.NotebookCellKind.Code, mend)]
    editor.change_notebook(path, structure=structure(0, 2, moved))
    assert await editor.diagnostics(smell) == []
    editor.change_notebook(path, data=[types.NotebookCell(types.NotebookCellKind.Markup, mend)])
    assert summary(await editor.diagnostics(smell)) == ["2 TL401"]

    del editor.texts[smell]
    editor.change_notebook(path, structure=structure(2, 1, did_close=[types.TextDocumentIdentifier(smell)]))
    assert await editor.diagnostics(smell) == []


async def test_saving_lints_again_and_closing_clears(editor, project, path):
    cells = editor.open_notebook(path, SET_UP, SMELL)
    await editor.diagnostics(cells[1])
    name = types.NotebookDocumentIdentifier(path.as_uri())
    project.configure('exclude = ["*.ipynb"]')
    editor.client.notebook_document_did_save(types.DidSaveNotebookDocumentParams(name))
    assert await editor.diagnostics(cells[1]) == []

    del editor.texts[cells[1]]
    closed = list(map(types.TextDocumentIdentifier, cells))
    editor.client.notebook_document_did_close(types.DidCloseNotebookDocumentParams(name, closed))
    assert await editor.diagnostics(cells[1]) == []


async def test_quick_fixes_edit_the_cell(editor, path):
    first, second = editor.open_notebook(path, SET_UP, SMELL)
    fix, ignore = await editor.actions(second, span(2, 0), only=["quickfix"])
    assert editor.applied(fix) == {second: MENDED}
    assert editor.applied(ignore) == {second: SMELL + "  # torchlint: ignore[TL401]"}
    assert await editor.actions(first, span(2, 0), only=["quickfix"]) == []


@pytest.mark.parametrize("kind", [FIX_ALL, f"notebook.{FIX_ALL}"])
async def test_fix_all_covers_the_notebook_from_any_cell(editor, path, kind):
    assert editor.server.notebook_document_sync.notebook_selector[0].cells is None
    cells = editor.open_notebook(path, ("markdown", "# Title"), SET_UP, SMELL, SMELL)
    [action] = await editor.actions(cells[0], span(0, 0), only=[kind])
    assert action.kind == kind
    assert editor.applied(action) == {cells[2]: MENDED, cells[3]: MENDED}


async def test_a_cell_that_is_sent_alone_may_hold_magics(editor, path):
    text = SET_UP + "\r\nbest = scores.max(dim=1)[1]"
    assert summary(await editor.open(cell_uri(path, 0), text)) == ["3 TL401"]
