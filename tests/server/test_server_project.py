"""The server reads a document in its project, with the editor's texts in place of the saved ones."""

import asyncio

import pytest
from editing import summary

pytestmark = pytest.mark.asyncio(loop_scope="module")

HELPER = "import torch\n\n\ndef report(loss):\n    print(loss.item())\n"
TRAIN = "from helper import report\n\nfor x in loader:\n    report(model(x.cuda()).sum())\n"


def uris(project):
    return [(project.root / name).as_uri() for name in ("helper.py", "train.py")]


async def test_it_gives_what_the_command_gives_with_the_path(editor, project):
    [item] = project.write({"helper.py": HELPER, "train.py": TRAIN}).items()
    helper, train = uris(project)
    [diagnostic] = await editor.open(helper, HELPER)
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


async def test_a_change_on_the_disk_during_a_review_is_followed(editor, project):
    chain = {f"m{n}.py": f"import m{n + 1}\ndef f(x): m{n + 1}.f(x)" for n in range(300)}
    files = {"helper.py": HELPER, "m300.py": "from helper import report as f", **chain}
    helper, _ = uris(project.write(files | {"train.py": "import m0\nfor x in loader: m0.f(x.cuda())"}))
    opening = asyncio.create_task(editor.open(helper, HELPER))
    await asyncio.sleep(0.3)
    editor.file_changed(project.write({"m299.py": ""}).root / "m299.py")
    assert await opening == [] or await editor.diagnostics(helper) == []


async def test_a_file_that_was_never_saved_calls_into_the_project(editor, project):
    helper, train = uris(project.write({"helper.py": HELPER}))
    assert await editor.open(helper, HELPER) == []
    await editor.open(train, TRAIN)
    assert summary(await editor.diagnostics(helper)) == ["4 TL101"]


async def test_a_change_to_a_config_is_followed(editor, project):
    text = "for i, x in enumerate(loader):\n    if i % cfg.log_every == 0:\n        print(x.cuda().sum().item())\n"
    _, train = uris(project.write({"train.py": text, "run.yaml": "log_every: 100"}))
    assert await editor.open(train, text) == []
    editor.file_changed(project.write({"run.yaml": "log_every: 1"}).root / "run.yaml")
    assert summary(await editor.diagnostics(train)) == ["2 TL101"]
    (project.root / "run.yaml").unlink()
    editor.file_changed(project.root / "run.yaml")
    assert await editor.diagnostics(train) == []
    assert {"**/*.yaml", "**/*.yml"} <= set(editor.watched)
