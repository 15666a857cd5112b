"""What surrounds a line decides its fix: the rest of the project, a string, a notebook, a training loop."""

import json

import pytest
from equivalence import fixed
from harness import notebook
from in_project import lint_project

from torchlint import lint_source

LISTS = """\
import torch

class Net(torch.nn.Module):
    def forward(self, x: torch.Tensor):
        return x / len([v.item() for v in x.detach().flatten()])
"""
TYPED = """\
import torch

class Net(torch.nn.Module):
    def forward(self, x: torch.Tensor):
        return x + torch.zeros(3).type_as(x)
"""
TOTAL = """\
import torch

total, losses = 0.0, []
for x in loader:
    loss = model(x.cuda()).sum()
    loss.backward()
    {}
print(total, losses)
"""


def fix_beside(source, other):
    found = lint_project({"net.py": source, "other.py": f"import torch\nfrom net import Net\n{other}\n"})["net.py"]
    return next((finding.fix for finding in found if finding.fix), None)


@pytest.mark.parametrize(
    ("source", "other"),
    [
        (LISTS, "torch.jit.script(Net())"),
        (LISTS, "torch.jit.script(torch.nn.Sequential(Net()))"),
        (LISTS, "net = Net()\nnet = torch.compile(net, fullgraph=True)"),
        (LISTS, "torch.export.export(Net(), (torch.ones(3),))"),
        (LISTS, "def save(model): torch.jit.script(model).save('a')"),
        (TYPED, "torch.jit.trace(Net(), torch.ones(3))"),
        (TYPED, "torch.onnx.export(Net(), (torch.ones(3),), 'a')"),
    ],
)
def test_another_file_that_makes_a_graph_of_it_takes_the_fix_away(source, other):
    assert fix_beside(source, "").applicability.value == "safe"
    assert fix_beside(source, other) is None


@pytest.mark.parametrize(
    "other",
    [
        "Net()(torch.eye(3).to_sparse())",
        "Net()(torch.quantize_per_tensor(torch.ones(3), 0.1, 0, torch.qint8))",
        "class Tagged(torch.Tensor): pass",
        "Net()(torch.nested.nested_tensor([torch.ones(1)]))",
    ],
)
def test_unusual_tensors_in_another_file_make_the_fix_unsafe(other):
    fix = fix_beside(LISTS, other)
    assert fix.applicability.value == "unsafe" and "sparse, quantised or subclassed" in fix.message


@pytest.mark.parametrize(
    ("other", "cast"), [("", "double"), ("device = 'mps'", "float"), ("torch.xpu.is_available()", "float")]
)
def test_a_total_is_float32_where_any_file_names_a_device_that_may_lack_float64(other, cast):
    fix = fix_beside(TOTAL.format("total += loss.item()"), other)
    assert f"loss.detach().{cast}()" in [edit.content for edit in fix.edits]


@pytest.mark.parametrize("field", ['f"{torch.zeros(2).cuda()=}"', '''f"{f'{torch.zeros(2).cuda()}'}"'''])
def test_a_field_that_cannot_change_costs_the_file_no_other_fix(field):
    source = f"import torch\n\ndef forward():\n    return {field}, torch.ones(2).cuda()\n"
    assert fixed(source, unsafe=False) == source.replace("ones(2).cuda()", 'ones(2, device="cuda")')


def test_a_cell_that_is_interrupted_has_its_total_and_its_list(project):
    code = TOTAL.format("total += loss.item()\n    losses.append(x.cuda().sum().item())")
    project.write({"train.ipynb": notebook(code)}).run("--fix", "--unsafe-fixes")
    changed = "".join(json.loads(project.text("train.ipynb"))["cells"][0]["source"])
    assert "total += loss.detach().double()" in changed and "total = float(total)" in changed
    assert "losses.append(x.cuda().sum().item())" in changed
    assert "losses.append(x.cuda().sum().item())" not in fixed(code)


def test_a_clock_in_a_training_loop_gets_no_sync():
    body = "start = time.time()\n    loss = model(x.cuda()).sum()\n    loss.backward()\n    print(time.time() - start)"
    [finding] = lint_source(f"import time, torch\nfor x in loader:\n    {body}\n", select=["TL601"])
    assert finding.fix is None


def test_an_index_is_left_where_another_file_makes_all_tensors_on_the_device():
    source = LISTS.replace("x / len([v.item() for v in x.detach().flatten()])", "x[torch.arange(3)]")
    assert fix_beside(source, "") is not None
    assert fix_beside(source, "torch.set_default_tensor_type('torch.cuda.FloatTensor')") is None
