import textwrap

import pytest

CELLS = {
    ("", "F, torch"): "import torch\nimport torch.nn.functional as F\n",
    ("torch", "device, loader, model"): """\
device = torch.device("cuda")
model = torch.nn.Linear(4, 4).to(device)
loader = torch.utils.data.DataLoader(torch.randn(8, 4))
""",
    ("torch", "(peek,)"): "def peek(x):\n    return x.sum().item()\n",
    ("\n    F,\n    device,\n    loader,\n    model,\n    peek,\n    torch,\n", ""): """\
total = 0
for batch in loader:
    loss = F.mse_loss(model(batch.to(device)), torch.ones(1, 4).to(device))
    loss.backward()
    peek(loss)
    torch.cuda.empty_cache()
    total += loss.item()
print(total)
""",
}


def saved(cells):
    functions = (
        f"@app.cell(hide_code=True)\ndef _({taken}):\n{textwrap.indent(code, '    ')}    return {given}\n"
        for (taken, given), code in cells
    )
    return "\n\n".join(
        ["import marimo\n\napp = marimo.App()\n", *functions, 'if __name__ == "__main__":\n    app.run()\n']
    )


def flagged(project, name):
    lines = project.text(name).splitlines()
    items = project.items("--no-project", name)
    return sorted(
        (i["code"], i["severity"], lines[i["location"]["row"] - 1][i["location"]["column"] - 1 :]) for i in items
    )


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (1, 2, 3, 0)], ids=["imports first", "imports last"])
def test_it_has_the_findings_of_the_same_code_in_a_script(project, order):
    cells = list(CELLS.items())
    project.write({"script.py": "".join(CELLS.values()), "app.py": saved(cells[index] for index in order)})
    assert flagged(project, "app.py") == flagged(project, "script.py") and len(flagged(project, "app.py")) >= 4


def test_a_fix_edits_its_line_and_adds_no_statement(project):
    before = saved(CELLS.items())
    project.write({"app.py": before}).run("--fix", "--unsafe-fixes")
    after = project.text("app.py")
    assert "torch.ones(1, 4, device=device)" in after and after.count("\n") == before.count("\n")
    assert after.count("@app.cell") == 4 and "return F, torch" in after


@pytest.mark.parametrize(("order", "has_fixes"), [((1, 2, 3, 0), True), ((0, 2, 3, 1), False)])
def test_cells_that_run_in_another_order_get_no_fixes(project, order, has_fixes):
    cells = list(CELLS.items())
    items = project.write({"app.py": saved(cells[index] for index in order)}).items()
    assert "TL303" in {item["code"] for item in items} and any(item["fix"] for item in items) == has_fixes
