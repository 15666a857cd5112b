"""A safe fix rests only on what the whole project shows. What is in doubt makes it unsafe, and a hazard ends it."""

import pytest
from in_project import lint_project

from torchlint.files.limits import MAX_SIZE

NET = """\
import numpy as np
import torch

SCALE = 2.0

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.rand(4, device="cuda")

    def forward(self, x: torch.Tensor, device: torch.device):
        {}
"""
PROVED = "return [v.item() for v in x.detach().flatten()]"
DECLARED = "return [v.item() for v in x]"
STORED = "return [v.item() for v in self.table]"
LIKE = "return torch.zeros(3).to(x.device)"
MOVED = "return torch.zeros(3).to(device)"
CUDA = "return torch.zeros(3).cuda()"
CONSTANT = "return torch.tensor(SCALE, device=x.device)"
EXPANDED = "return torch.arange(3).expand(2, 3).to(x.device)"
TYPED = "return torch.zeros(3).type_as(x)"
NUMBER = "return torch.tensor(2.0, device=x.device)"
MEASURED = "w = torch.arange(4)\n        n = len(w)\n        return w.to(x.device), n"
ARRAYS = "return torch.FloatTensor([np.ones(3) for _ in range(9)])"
NO_GRAD = "with torch.no_grad():\n            self.prepare()\n            return torch.max(x, 1)[0]"


def safety(line, others):
    files = {name: f"import torch\nfrom net import Net\n{code}\n" for name, code in others.items()}
    [finding] = lint_project({"net.py": NET.format(line), **files}, ["net.py"])["net.py"]
    return finding.fix and finding.fix.applicability.value


@pytest.mark.parametrize(
    ("line", "other", "expected"),
    [
        (DECLARED, "", "unsafe"),
        (STORED, "class Other(Net): table = []", "unsafe"),
        (PROVED, "", "safe"),
        (PROVED, "torch.jit.script(MODELS['net']())", None),
        (PROVED, "getattr(torch.jit, 'script')(Net())", "unsafe"),
        (PROVED, "torch.jit.script(Net()", "unsafe"),
        (PROVED, "from torch.distributed.fsdp import fully_shard", "unsafe"),
        (LIKE, "torch.jit.script(Net())", "safe"),
        (LIKE, "host = y.to('cpu', non_blocking=True)\nNet()(y, 'cuda')\nprint(host)", "unsafe"),
        (LIKE, "host = y.to('cpu', non_blocking=True)\ntorch.cuda.synchronize()\nprint(host)", "safe"),
        (LIKE, "from torch.ao.quantization.quantize_fx import prepare_fx", "unsafe"),
        (MEASURED, "torch.fx.symbolic_trace(Net())", None),
        (NUMBER, "torch.jit.script(Net())", "unsafe"),
        (NUMBER, "net = torch.compile(Net(), fullgraph=True) if fast else Net()", None),
        (NUMBER.replace("2.0", "2.0, requires_grad=True"), "torch.jit.script(Net())", None),
        (MOVED, "Net().forward(torch.ones(1), 'cuda')", "safe"),
        (MOVED, "net = Net()\nnet(torch.ones(1), torch.float16)", None),
        (CUDA, "torch.load = print", "safe"),
        (CUDA, "def f(a: torch.Tensor = None, b=g(torch.ones, zeros=1)): use: torch.zeros = 1", "safe"),
        (CUDA, "if not torch.cuda.is_available(): torch.Tensor.cuda = print", None),
        (CUDA, "torch.nn.Module.cuda = torch.Tensor.cuda = print", None),
        (CUDA, "torch.Tensor.cuda, kept = print, 1", None),
        (ARRAYS, "Net()(x, 'cuda').resize_(9)", "unsafe"),
        (LIKE, "torch.zeros = lambda *size: torch.ones(size)", None),
        (CUDA, "torch.Tensor.cuda = lambda self: self", None),
        (CUDA, "setattr(torch.Tensor, 'cuda', lambda self: self)", None),
        (CUDA, "for name in NAMES: setattr(torch.Tensor, name, print)", "unsafe"),
        (CUDA, "with mock.patch('torch.Tensor.cuda', print): pass", None),
        (CUDA, "for cls in (torch.Tensor, torch.nn.Module):\n    cls.cuda = print", None),
        (CONSTANT, "import net\nvars(net).update(given)", "unsafe"),
        (EXPANDED, "Net()(x, 'cuda')[0] += 1", "unsafe"),
        (TYPED, "class Image(torch.Tensor): pass", "unsafe"),
        (NO_GRAD, "", "safe"),
        (NO_GRAD, "class Other(Net):\n    def prepare(self):\n        torch.set_grad_enabled(True)", "unsafe"),
        (NO_GRAD, "with torch.set_grad_enabled(True): pass", "safe"),
    ],
)
def test_another_file_decides(line, other, expected):
    assert safety(line, {}) == "safe"
    assert safety(line, {"other.py": other}) == expected


def test_a_caller_that_contradicts_an_annotation_takes_the_fix_away():
    helper = "import torch\ndef done(flags: torch.Tensor):\n    return all(flags)\n"
    caller = "import torch\nfrom helper import done\nfor x in loader:\n    done({})\n"
    for given, has_fix in (("x.cuda() > 0", True), ("[True, False]", False)):
        [finding] = lint_project({"helper.py": helper, "train.py": caller.format(given)})["helper.py"]
        assert (finding.fix is not None) == has_fix


def test_code_that_is_not_seen_may_ask_for_a_gradient():
    line = "y = torch.rand(2, 2, device=device)\n        {}\n        return y.max(1)[0]"
    assert safety(line.format("print(y.shape)"), {}) == "safe"
    assert safety(line.format("found = self.watch([y])"), {}) == "unsafe"
    assert safety(line.format("found = fill(y, x)"), {}) == "unsafe"


def test_a_graph_that_the_file_makes_in_a_way_that_is_not_followed_counts():
    source = NET.format(PROVED) + "scripted = getattr(torch.jit, 'script')(Net())\n"
    [finding] = lint_project({"net.py": source})["net.py"]
    assert finding.fix.applicability.value == "unsafe"


def test_an_upload_stays_where_a_download_counts_on_its_sync():
    line = "host = x.to('cpu', non_blocking=True)\n        pad = torch.zeros(3).to(x.device)\n        return host + 1"
    assert not any(finding.fix for finding in lint_project({"net.py": NET.format(line)})["net.py"])


def test_a_fix_that_is_unsafe_anyway_names_the_projects_hazards_too():
    files = {"net.py": NET.format(DECLARED), "other.py": "import torch\ngetattr(torch.jit, 'script')(model)\n"}
    [finding] = lint_project(files, ["net.py"])["net.py"]
    assert "is a tensor" in finding.fix.description and "not scripted" in finding.fix.description


def test_a_test_that_has_sparse_tensors_counts():
    assert safety(PROVED, {"tests/test_net.py": "Net()(torch.eye(3).to_sparse())"}) == "unsafe"


LETS_OUT = "import torch\ndef adjacency(n):\n    return torch.eye(n).to_sparse()\n"
IN_FUNCTION = "import torch\ndef spread(x):\n    edges = torch.eye(3).to_sparse().coalesce()\n    {}\n"
BOTH = {"train.py": "import graph, net"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"graph.py": LETS_OUT, "train.py": "import net", "plot.py": "import graph"}, "safe"),
        ({"graph.py": LETS_OUT, **BOTH}, "unsafe"),
        ({"lib/graph.py": LETS_OUT, "data.py": "from graph import *", "train.py": "import data, net"}, "unsafe"),
        ({"graph.py": LETS_OUT, "train.py": "import net, importlib"}, "unsafe"),
        ({"graph.py": LETS_OUT + "torch.load(path)(adjacency(3))"}, "unsafe"),
        ({"graph.py": LETS_OUT + "torch.save(adjacency(3), path)", "train.py": "import net"}, "safe"),
        ({"graph.py": LETS_OUT + "torch.save(adjacency(3), p)", "train.py": "import net\ntorch.load(p)"}, "unsafe"),
        ({"tests/conftest.py": LETS_OUT, "tests/test_net.py": "import net"}, "unsafe"),
        ({"graph.py": IN_FUNCTION.format("return torch.sparse.mm(edges, x)"), **BOTH}, "safe"),
        ({"graph.py": IN_FUNCTION.format("return edges.t().to_dense()"), **BOTH}, "safe"),
        ({"graph.py": IN_FUNCTION.format("return torch.sparse.mm(edges, edges)"), **BOTH}, "unsafe"),
        ({"graph.py": IN_FUNCTION.format("return edges * 2"), **BOTH}, "unsafe"),
        ({"graph.py": IN_FUNCTION.format("x.edges = edges"), **BOTH}, "unsafe"),
        ({"graph.py": IN_FUNCTION.format("return lambda: edges"), **BOTH}, "unsafe"),
        ({"graph.py": IN_FUNCTION.format("return edges.to_dense(), x.is_sparse"), **BOTH}, "unsafe"),
        ({"data.py": "import numpy as np\nrows = np.array([], dtype=object)", "train.py": "import data, net"}, "safe"),
    ],
)
def test_an_unusual_tensor_counts_only_where_it_can_get_to(files, expected):
    [finding] = lint_project({"net.py": NET.format(PROVED), **files}, ["net.py"])["net.py"]
    assert finding.fix.applicability.value == expected


def safety_by_command(project, folder="."):
    found = project.items(f"{folder}/net.py")
    return [finding["fix"] and finding["fix"]["applicability"] for finding in found]


THREE = NET.format("\n        ".join(line.replace("return", "x.rest =") for line in (PROVED, CUDA, LIKE)))
SCRIPTS = "import torch\nfrom net import Net\ntorch.jit.script(Net())\n"


@pytest.mark.parametrize(
    "unread",
    [
        {"large.py": SCRIPTS + "#" * MAX_SIZE},
        {"export.ipynb": "{"},
        {"tools/pyproject.toml": "[tool.torchlint]\nselect = 1", "tools/export.py": SCRIPTS},
        {f"many/m{number}.py": "" for number in range(10_000)},
    ],
    ids=["too large", "damaged", "under bad settings", "too many"],
)
def test_beside_unread_code_only_a_rewrite_that_is_always_right_stays_safe(project, unread):
    assert safety_by_command(project.write({"net.py": THREE, "other.py": ""})) == ["safe"] * 3
    assert safety_by_command(project.write(unread)) == ["unsafe", "unsafe", "safe"]


def test_the_repository_around_a_project_is_unread_code(project):
    project.write({"lib/pyproject.toml": "[tool.torchlint]", "lib/net.py": THREE, "export.py": SCRIPTS})
    assert safety_by_command(project, "lib") == ["unsafe", "unsafe", "safe"]


def test_a_script_with_only_a_shebang_is_read(project):
    project.write({"net.py": THREE, "bin/export": f"#!/usr/bin/env python3\n{SCRIPTS}", "bin/run": "#!/bin/sh\nfi (\n"})
    assert safety_by_command(project) == [None, "safe", "safe"]
    assert "bin/run" not in project.run().out


def test_folders_without_code_do_not_count_against_a_project(project):
    project.write({"net.py": THREE, "export.py": SCRIPTS})
    for number in range(20_001):
        (project.root / "images" / str(number)).mkdir(parents=True)
    assert safety_by_command(project) == [None, "safe", "safe"]


def test_a_fix_that_another_one_uncovers_is_held_against_the_project_too(project):
    line = "return torch.tensor(0.5).float().float().to(x.device)"
    project.write({"net.py": NET.format(line), "export.py": SCRIPTS.replace("script(Net())", "trace(Net(), ())")})
    project.run("--fix")
    assert ".float().float()" not in project.text("net.py") and "torch.full" not in project.text("net.py")


ATTENTION = """\
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.attn_drop = nn.Dropout(0.1)

    def forward(self, x, rotate):
        q, k, v = x.view(2, 4, 3, 8, -1).unbind(2)
        q, k = rotate(q, k)
        weights = self.attn_drop((q @ k.transpose(2, 3)).softmax(-1))
        return weights @ v
"""


@pytest.mark.parametrize(
    ("other", "has_fix"),
    [
        ("net.head.register_forward_hook(print)", True),
        ("net.attn_drop = torch.nn.Identity()", False),
        ("[it.register_forward_hook(keep) for name, it in net.named_modules() if 'attn_drop' in name]", False),
        ("torch.autograd.grad(net(x, turn).sum(), x, create_graph=True)", False),
        ("torch.onnx.export(net, x, path)", False),
    ],
)
def test_another_file_may_need_attention_written_out(other, has_fix):
    files = {"net.py": ATTENTION, "other.py": f"import torch\nfrom net import Net\nnet = Net()\n{other}\n"}
    [finding] = lint_project(files, ["net.py"])["net.py"]
    assert (finding.fix is not None) == has_fix


@pytest.mark.parametrize(("use", "expected"), [("torch.distributed.all_reduce(n)", "unsafe"), ("pass", None)])
def test_a_number_that_other_ranks_change_is_no_constant_of_a_graph(use, expected):
    line = f"n = torch.tensor([2.0], device=x.device)\n        {use}\n        x.count = n"
    assert safety(line, {"export.py": "torch.onnx.export(Net(), x, path)"}) == expected


def test_a_distribution_of_another_file_is_not_given_a_flag_that_it_may_not_take():
    laws = """\
import torch

class Choice(torch.distributions.Categorical):
    def __init__(self, logits):
        super().__init__(logits=logits)
"""
    net = "from laws import Choice\n" + NET.format("return Choice(x).sample()")
    [finding] = lint_project({"net.py": net, "laws.py": laws}, ["net.py"])["net.py"]
    assert (finding.code, finding.fix) == ("TL106", None)


def test_one_statement_that_uploads_two_lists_has_one_finding_whose_fix_mends_both():
    [finding] = lint_project({"net.py": NET.format("return x[:, [0, 1]] + x[:, [2, 3]]")}, ["net.py"])["net.py"]
    assert [edit.content for edit in finding.fix.edits] == [":2", "2:4"]


ATTENDS = """\
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = torch.nn.MultiheadAttention(4, 2)

    def forward(self, x):
        attended, _ = self.attention(x, x, x)
        return attended
"""
FACTORS = NET.format("return torch.linalg.cholesky(x)")
AVERAGES = """\
import torch

def train(loader, model: torch.nn.Module, average: torch.nn.Module):
    for x in loader:
        model(x.cuda()).sum().backward()
        for old, new in zip(average.parameters(), model.parameters()):
            old.data = old.data * 0.99 + new.data * 0.01
"""


@pytest.mark.parametrize(
    ("source", "harmless", "harmful"),
    [
        (ATTENDS, "layer.register_full_backward_hook(show)", "layer.register_forward_hook(show)"),
        (FACTORS, "try: run()\nexcept OSError: pass", "try: run()\nexcept (OSError, RuntimeError): retry()"),
        (AVERAGES, "old.data = new.data.clone()", "old.data = twins[name].data"),
    ],
    ids=["a hook reads the weights", "a caller tries again", "two models share their memory"],
)
def test_another_file_takes_an_unsafe_fix_away(source, harmless, harmful):
    for other, has_fix in ((harmless, True), (harmful, False)):
        [finding] = lint_project({"net.py": source, "other.py": f"import net\n{other}\n"}, ["net.py"])["net.py"]
        assert (finding.fix is not None) == has_fix
