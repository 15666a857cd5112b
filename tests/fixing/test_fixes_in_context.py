"""What surrounds a line decides its fix: the rest of the project, a string, a notebook, a training loop."""

import json
from textwrap import indent

import pytest
import torch
from equivalence import HEADER, fixed, load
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
    assert fix.applicability.value == "unsafe" and fix.assumptions[-1].endswith(" gets here")


@pytest.mark.parametrize(
    ("other", "cast"), [("", "double"), ("device = 'mps'", "float"), ("torch.xpu.is_available()", "float")]
)
def test_a_total_is_float32_where_any_file_names_a_device_that_may_lack_float64(other, cast):
    fix = fix_beside(TOTAL.format("total += loss.item()"), other)
    assert f"total = total + loss.detach().{cast}()" in [edit.content for edit in fix.edits]


@pytest.mark.parametrize(
    ("setup", "batch", "cast"),
    [
        ("device = torch.device('cuda' if torch.cuda.is_available() else 'cpu')", "x.to(device)", "double"),
        ("device = f'cuda:{rank}'", "x.to(device=device)", "double"),
        ("model = Net().cuda()", "x", "double"),
        ("device = torch.accelerator.current_accelerator()", "x.to(device)", "float"),
        ("device = torch.device(args.device)", "x.to(device)", "float"),
        ("device = args.device or 'cuda'", "x.to(device)", "float"),
        ("device = 'cuda' if torch.cuda.is_available() else best_device()", "x.to(device)", "float"),
        ("model, loader = Accelerator().prepare(Net(), batches)", "x", "float"),
        ("model = Net().to(args.device); scale = torch.ones(1, device='cuda')", "x * scale", "float"),
    ],
)
def test_a_total_is_float64_only_where_the_device_is_shown_to_be_cuda(setup, batch, cast):
    source = TOTAL.format("total += loss.item()").replace("x.cuda()", batch).replace("\n\n", f"\n{setup}\n")
    assert f"loss.detach().{cast}()" in fixed(source, select=["TL101"])


def test_a_total_of_a_function_whose_caller_picks_the_device_is_float32():
    body = indent(TOTAL.format("total += loss.item()").replace("cuda()", "to(device)"), "    ")
    assert "loss.detach().float()" in fixed(f"def train(model, loader, device='cuda'):\n{body}", select=["TL101"])


def test_a_read_that_a_download_counts_on_stays():
    step = "copy = loss.detach().to('cpu', non_blocking={})\n    total += loss.item()\n    losses.append(copy.numpy())"
    guarded, plain = (
        TOTAL.format(step.format(flag)).replace("loss.detach().to", "x.cuda().to") for flag in (True, False)
    )
    assert fixed(guarded, select=["TL101"]) == guarded
    assert fixed(plain, select=["TL101"]) != plain


@pytest.mark.parametrize("field", ['f"{torch.zeros(2).cuda()=}"', '''f"{f'{torch.zeros(2).cuda()}'}"'''])
def test_a_field_that_cannot_change_costs_the_file_no_other_fix(field):
    source = f"import torch\n\ndef forward():\n    return {field}, torch.ones(2).cuda()\n"
    assert fixed(source, unsafe=False) == source.replace("ones(2).cuda()", 'ones(2, device="cuda")')


def test_a_cell_that_is_interrupted_has_its_total_and_its_list(project):
    total, listed = TOTAL.format("total += loss.item()"), TOTAL.format("losses.append(loss.item())")
    project.write({"total.ipynb": notebook(total), "list.ipynb": notebook(listed)}).run("--fix", "--unsafe-fixes")
    with_total, with_list = (json.loads(project.text(name))["cells"][0] for name in ("total.ipynb", "list.ipynb"))
    assert "    total = total + loss.detach().double()\ntotal = float(total)" in "".join(with_total["source"])
    assert "losses.append(loss.item())" in "".join(with_list["source"])
    assert "losses.append(loss.item())" not in fixed(listed)


def test_a_clock_in_a_training_loop_gets_no_sync():
    body = "start = time.time()\n    loss = model(x.cuda()).sum()\n    loss.backward()\n    print(time.time() - start)"
    [finding] = lint_source(f"import time, torch\nfor x in loader:\n    {body}\n", select=["TL601"])
    assert finding.fix is None


def test_an_index_is_left_where_another_file_makes_all_tensors_on_the_device():
    source = LISTS.replace("x / len([v.item() for v in x.detach().flatten()])", "x[torch.arange(3)]")
    assert fix_beside(source, "") is not None
    assert fix_beside(source, "torch.set_default_tensor_type('torch.cuda.FloatTensor')") is None


def test_two_draws_from_a_row_stay_two():
    source = f"""{HEADER}
def forward(x: torch.Tensor):
    shares, pairs = x.view(-1, 4).softmax(1), []
    for i in range(len(shares)):
        first = torch.multinomial(shares[i], 1).item()
        second = torch.multinomial(shares[i], 1).item()
        pairs.append((first, second))
    return pairs
"""
    changed = fixed(source)
    torch.manual_seed(0)
    assert ".item()" not in changed
    assert any(first != second for first, second in load(changed, "forward")(torch.zeros(40, 4)))


ACCUMULATES = """
def run_epoch(model, optimizer, loader):
    for i, x in enumerate(loader):
        model(x.cuda()).sum().backward()
        if (i + 1) % 4 == 0:
            optimizer.step()

def main(net, optimizer, loader):
    run_epoch(torch.nn.parallel.DistributedDataParallel(net), optimizer, loader)
    {}
"""
RESUMES = """
def main(model, path, device):
    saved = torch.load(path, map_location=device)
    model.load_state_dict(saved["model"])
    {}
"""
PERMUTES = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)
        self.order = torch.randperm(4)

    def forward(self, x):
        return self.layer(x)[:, self.order.to(x.device)]

{}
"""


@pytest.mark.parametrize(
    ("code", "source", "harmless", "harmful"),
    [
        ("TL801", ACCUMULATES, "optimizer.zero_grad()", "if len(loader) % 4: optimizer.step()"),
        ("TL307", RESUMES, "", "return [each.clone() for each in saved['prototypes']]"),
        ("TL304", PERMUTES, "Net().float()", "Net().type(torch.cuda.FloatTensor)"),
    ],
    ids=["the caller steps on what is left", "a loop over saved tensors", "a cast of every buffer"],
)
def test_code_elsewhere_in_the_file_takes_the_fix_away(code, source, harmless, harmful):
    def has_fix(line):
        return any(finding.fix for finding in lint_source(HEADER + source.format(line), select=[code]))

    assert has_fix(harmless) and not has_fix(harmful)
