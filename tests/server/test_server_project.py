"""The server reads a document in its project, with the editor's texts in place of the saved ones."""

import pytest
from editing import FIX_ALL, running, span, summary
from harness import SMELLY

pytestmark = pytest.mark.asyncio(loop_scope="module")

HELPER = "import torch\n\n\ndef report(loss):\n    print(loss.item())\n"
TRAIN = "from helper import report\n\nfor x in loader:\n    report(model(x.cuda()).sum())\n"


def uris(project):
    return [(project.root / name).as_uri() for name in ("helper.py", "train.py")]


async def test_it_gives_what_the_command_gives_with_the_path(editor, project):
    [item] = project.write({"helper.py": HELPER, "train.py": TRAIN}).items()
    helper, train = uris(project)
    assert await editor.open(helper, HELPER) == []
    [diagnostic] = await editor.diagnostics(helper)
    assert diagnostic.message == item["message"]
    places = [related.location for related in diagnostic.related_information]
    assert [(place.uri, place.range.start.line) for place in places] == [(train, 2), (train, 3)]


async def test_an_open_file_is_checked_again_as_another_is_edited_and_closed(editor, project):
    helper, train = uris(project.write({"helper.py": HELPER, "train.py": ""}))
    assert await editor.open(helper, HELPER) == []
    await editor.open(train, TRAIN)
    assert summary(await editor.diagnostics(helper)) == ["4 TL101"]
    editor.change(train, TRAIN.replace("for x in", "if x in"))
    assert await editor.diagnostics(helper) == []
    editor.change(train, TRAIN)
    assert summary(await editor.diagnostics(helper)) == ["4 TL101"]
    editor.close(train)
    assert await editor.diagnostics(helper) == []


async def test_a_change_on_the_disk_is_followed(editor, project):
    helper, _ = uris(project.write({"helper.py": HELPER}))
    assert await editor.open(helper, HELPER) == []
    editor.file_changed(project.write({"train.py": TRAIN}).root / "train.py")
    assert summary(await editor.diagnostics(helper)) == ["4 TL101"]
    assert "**/*.py" in editor.watched


async def test_a_file_that_was_never_saved_calls_into_the_project(editor, project):
    helper, train = uris(project.write({"helper.py": HELPER}))
    assert await editor.open(helper, HELPER) == []
    await editor.open(train, TRAIN)
    assert summary(await editor.diagnostics(helper)) == ["4 TL101"]


async def test_a_change_to_a_config_is_followed(editor, project):
    text = "for i, x in enumerate(loader):\n    if i % cfg.log_every == 0:\n        print(x.cuda().sum().item())\n"
    _, train = uris(project.write({"train.py": text, "run.yaml": "log_every: 100"}))
    await editor.open(train, text)
    assert await editor.settled(train) == []
    editor.file_changed(project.write({"run.yaml": "log_every: 1"}).root / "run.yaml")
    assert summary(await editor.diagnostics(train)) == ["2 TL101"]
    (project.root / "run.yaml").unlink()
    editor.file_changed(project.root / "run.yaml")
    assert await editor.diagnostics(train) == []
    assert {"**/*.yaml", "**/*.yml"} <= set(editor.watched)


async def test_an_edit_keeps_what_other_files_show_while_the_definitions_are_the_same(editor, project):
    helper, _ = uris(project.write({"helper.py": HELPER, "train.py": TRAIN}))
    await editor.open(helper, HELPER)
    assert summary(await editor.diagnostics(helper)) == ["4 TL101"]
    editor.change(helper, "\n" + HELPER)
    assert summary(await editor.diagnostics(helper)) == ["5 TL101"]
    editor.change(helper, HELPER + "(")
    assert [found.code for found in await editor.settled(helper)] == ["TL001"]
    editor.change(helper, HELPER)
    assert summary(await editor.diagnostics(helper)) == ["4 TL101"]
    # The new function has the number that the hot one had.
    editor.change(helper, HELPER.replace("def report", "def other(loss):\n    print(loss.item())\ndef report"))
    assert await editor.diagnostics(helper) == []
    assert summary(await editor.diagnostics(helper)) == ["6 TL101"]


async def test_only_a_change_to_a_summary_links_again(project):
    helper, train = uris(project.write({"helper.py": HELPER, "train.py": TRAIN}))
    links = project.count_links()
    async with running(project.root, env=project.environment) as editor:
        await editor.open(helper, HELPER)
        await editor.diagnostics(helper)
        await editor.open(train, TRAIN)
        editor.change(helper, HELPER + "    # A comment.\n")
        assert summary(await editor.diagnostics(helper)) == ["4 TL101"]
        await editor.actions(helper, span(0, 0))
        assert editor.published[helper].empty() and links() == 1
        editor.change(train, TRAIN.replace("for x in", "if x in"))
        assert await editor.diagnostics(helper) == []
        await editor.settled(train)
        assert links() == 2


async def test_a_fix_is_not_offered_as_safe_once_another_file_forbids_it(editor, project):
    text = "import torch\n\nx = torch.zeros(3).cuda()\n"
    helper, train = uris(project.write({"helper.py": text, "train.py": ""}))
    await editor.open(helper, text)
    assert await editor.actions(helper, span(0, 0), only=[FIX_ALL])
    await editor.open(train, "import torch\ntorch.Tensor.cuda = lambda self: self\n")
    assert await editor.actions(helper, span(0, 0), only=[FIX_ALL]) == []
    assert not any(action.is_preferred for action in await editor.actions(helper, span(2, 0)))


async def test_a_fault_in_the_graph_is_told_once_and_leaves_each_files_own_findings(project):
    helper, train = uris(project.write({"helper.py": SMELLY, "train.py": TRAIN}))
    links = project.count_links("raise KeyError('lost')")
    async with running(project.root, env=project.environment) as editor:
        await editor.open(helper, SMELLY)
        await editor.open(train, TRAIN)
        assert (await editor.settled(train), summary(await editor.settled(helper))) == ([], ["5 TL401"])
        assert await editor.actions(helper, span(0, 0), only=[FIX_ALL]) == []
        assert (len(editor.messages("call graph")), links()) == (1, 1)
