import json

import nbformat
import pytest
from harness import Project, notebook

from torchlint.files.code import Code, Unreadable
from torchlint.files.notebook import Notebook

SMELL, MENDED = "x.max(dim=1)[1]", "x.argmax(dim=1)"
RAN = {
    "cell_type": "code",
    "execution_count": 7,
    "metadata": {"source": ["not", "this"], "scale": 1e-07},
    "outputs": [{"name": "stdout", "output_type": "stream", "text": ['"source": ["x.max(1)[1]"] é\n']}],
    "source": ["%%time\n", "# größe 🔥 </b>\n", f'y = {SMELL}  # "é"\n', "y"],
}
PROSE = {"cell_type": "markdown", "metadata": {}, "source": ["# It's x.max(1)[1]"]}
JUPYTER = notebook(PROSE, "import torch\nx = torch.randn(3, 4)", RAN)


def with_text_sources():
    document = json.loads(JUPYTER)
    for cell in document["cells"]:
        cell["source"] = "".join(cell["source"])
    return document


LAYOUTS = {
    "jupyter": JUPYTER,
    "colab": json.dumps(json.loads(JUPYTER) | {"metadata": {"colab": {}}}, indent=2, ensure_ascii=False),
    "escaped": json.dumps(json.loads(JUPYTER), indent="\t").replace("</", "\\u003c\\/"),
    "windows": "\ufeff" + JUPYTER.replace("\n", "\r\n"),
    "kaggle": json.dumps(with_text_sources(), separators=(",", ":"), ensure_ascii=False).replace("</", "\\u003c/"),
}


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("notebooks").resolve())
    items = project.write({f"{name}.ipynb": text for name, text in LAYOUTS.items()}).items()
    assert project.run("--fix").returncode == 0
    return project, items


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_finding_names_its_cell_and_the_fix_changes_nothing_else(outcome, layout):
    project, items = outcome
    (item,) = (item for item in items if item["filename"] == f"{layout}.ipynb")
    assert (item["cell"], item["location"]) == (3, {"row": 3, "column": 5})
    saved = project.text(f"{layout}.ipynb")
    assert saved == LAYOUTS[layout].replace(SMELL, MENDED)
    nbformat.validate(nbformat.reads(saved.removeprefix("\ufeff"), as_version=4))


def test_the_text_formats_and_the_diff_name_the_cell(project):
    project.write({"a.ipynb": JUPYTER})
    assert project.run().out.startswith("a.ipynb:cell 3:3:5: TL401") and f"3 | y = {SMELL}" in project.run("-v").out
    assert project.run("--diff").out.startswith("--- a.ipynb:cell 3\n")
    assert project.run("--fix", "--stdin-filename", "b.ipynb", "-", stdin=JUPYTER).out == JUPYTER.replace(SMELL, MENDED)


def test_new_lines_take_the_layout_of_the_file():
    saved = Notebook(notebook("a", "b\nc").encode()).with_code(Code.notebook(["z\na\né", "c"]))
    assert saved.decode() == notebook("z\na\né", "c")


@pytest.mark.parametrize(
    "text",
    [
        notebook("x <- 1", metadata={"kernelspec": {"language": "R", "name": "ir"}}),
        notebook("x <- 1", metadata={"kernelspec": {"name": "ir", "display_name": "R"}}),
        notebook("x = 1", metadata={"language_info": {"name": "julia"}}),
        notebook(RAN | {"metadata": {"vscode": {"languageId": "sql"}}}),
        notebook("SELECT 1", metadata={"application/vnd.databricks.v1+notebook": {"language": "sql"}}),
        "",
    ],
    ids=["r", "colab-r", "julia", "vscode-cell", "databricks", "empty"],
)
def test_other_languages_are_skipped(text):
    document = Notebook(text.encode())
    assert document.code.size == 0
    assert document.with_code(document.code) == text.encode()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (JUPYTER[:200], "not valid JSON"),
        ("[" * 200_000, "nested too deeply"),
        ("[]", "not a notebook"),
        ('{"worksheets": [], "nbformat": 3}', "older than nbformat 4"),
        ('{"cells": [1]}', "Cell 1"),
        (notebook(RAN | {"source": [1]}), "source of cell 1"),
    ],
    ids=["cut", "deep", "list", "version-3", "cell", "source"],
)
def test_a_damaged_notebook_is_refused_with_the_cause(text, words):
    with pytest.raises(Unreadable, match=words):
        Notebook(text.encode())
