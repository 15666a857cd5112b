"""What is inferred for an expression, and that whatever is called certain holds on real torch."""

import textwrap

import libcst as cst
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from torchlint.knowledge import dtypes
from torchlint.semantic.facts import Facts
from torchlint.syntax.parsing import parse
from torchlint.values import Grad, Kind

IMPORTS = "import numpy as np\nimport torch\nfrom torch import Tensor, nn\nfrom typing import *\n"


def probed(code):
    """The value of the argument of `probe(...)`."""
    facts = Facts(parse(IMPORTS + textwrap.dedent(code)))
    calls = (facts.call(node) for node in facts.tree.nodes if isinstance(node, cst.Call))
    return facts.value(next(call for call in calls if call and call.name == "probe").args[0])


def described(value):
    parts = [value.kind.name, value.place.name, value.dtype, value.rank, value.proven and "proven"]
    return " ".join(str(part).lower() for part in parts if part not in (None, "UNKNOWN") and part is not False)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("probe(torch.zeros(2, 3))", "tensor host default 2 proven"),
        ("from torch import ones as o\nprobe(o(2, device='cuda', dtype=torch.long))", "tensor device int64 1 proven"),
        ("def f(torch): probe(torch.zeros(2))", ""),
        ("def f(x: Optional[Tensor]): probe(x)", "tensor proven"),
        ("def f(x: 'dict[str, list[torch.Tensor]]'): probe(x['a'][0])", "tensor"),
        ("def f(x: Tensor | np.ndarray): probe(x)", ""),
        ("def f(tensor): probe(tensor.sum())", ""),
        ("def f(x):\n probe(x)\n x.unsqueeze(0)", "tensor"),
        ("def f(x):\n if isinstance(x, Tensor): x = x.item()\n probe(x)", ""),
        ("def f(x):\n if not torch.is_tensor(x): return\n probe(x)", "tensor proven"),
        ("def f(x: Tensor):\n if isinstance(x, (Tensor, float)): probe(x)", "tensor"),
        ("def g(c) -> Optional[int]:\n if c: return 3\n return None\ndef f(c): probe(g(c))", "number int"),
        ("def g(*sizes): probe(torch.zeros(sizes))\ndef f(): g(2, 3)", "tensor host default proven"),
        ("def f():\n d = {'a': torch.ones(2), 'b': 1}\n edit(d)\n probe(d['a'])", "tensor host floating"),
        ("class A:\n x: Tensor\n def g(self): self.x = torch.ones(2)\ndef f(a: A): probe(a.x)", "tensor host floating"),
        ("def f(x: Tensor):\n b, n = x.shape\n probe(x[0])", "tensor 1 proven"),
        ("def f(c):\n x = torch.ones(2).int()\n if c: x = x.long()\n probe(x)", "tensor host integral 1 proven"),
        ("def f(c):\n x = torch.ones(2).int()\n while c:\n  probe(x)\n  x = x[None] / 2", "tensor host proven"),
        (
            "def f(c):\n x = torch.ones(2)\n for _ in c:\n  x = x[None]\n  if c: break\n  x = x[0]\n probe(x)",
            "tensor host default proven",
        ),
        ("x = torch.ones(2)\ntry:\n x = x.int()\n g()\nexcept E:\n probe(x)", "tensor host 1 proven"),
        ("def f(x):\n xs = []\n xs.append(x.cuda() > 0)\n probe(xs[0])", "tensor device mask"),
        ("def made(): return torch.ones(2, device='cuda')\ndef f(): probe(made())", "tensor device default 1 proven"),
        ("def g(x): probe(x)\ndef f(): g(torch.ones(2).cuda())", "tensor device floating"),
        ("x = torch.ones(1).int()\ndef g():\n global x\n x = x.float()\ndef f(): probe(x)", "tensor host"),
        (
            "class A:\n kind = torch.half\n def f(self): probe(torch.ones(1).to(self.kind))",
            "tensor host floating 1 proven",
        ),
        ("def g(x) -> Tensor:\n if x: return x.cuda()\n return x, 1\ndef f(x): probe(g(x)[1] + 1)", "maybe device"),
        ("torch.set_default_device('cuda')\nprobe(torch.ones(2))", "tensor device default 1 proven"),
        ("def f(tokenizer, text): probe(tokenizer(text).input_ids.unsqueeze(0))", "tensor host"),
        (
            "class A(nn.Module):\n def f(self): probe(self.w)\n"
            " def __init__(self): self.register_buffer('w', torch.ones(2))",
            "tensor floating proven",
        ),
        (
            "class A:\n def __init__(self, d):\n  self.w = torch.ones(2).to(device=d)\n  self.w = self.w.cpu()\n"
            " def f(self): probe(self.w)",
            "tensor host floating",
        ),
    ],
)
def test_inferred(code, expected):
    assert described(probed(code)) == expected


STARTS = [
    f"torch.ones(2, 3, dtype=torch.{dtype}{grad})"
    for dtype in ("float32", "float64", "bfloat16", "int64", "int32", "uint8", "bool")
    for grad in (("", ", requires_grad=True") if "float" in dtype else ("",))
] + ["torch.arange(3)", "torch.tensor(2)", "torch.tensor([[1, 2.5]])", "torch.full((3,), True)", "torch.tensor([])"]
STEPS = [
    *("x + y", "x * 2", "x * 2.5", "x / y", "x // 2", "x ** 2", "x > y", "x & y", "~x", "-x", "x @ y.t()", "x - True"),
    *("x[0]", "x[None]", "x[..., 0]", "x[:, :1]", "x[x > 0]", "x[True]", "x[y]", "x[[0]]", "x.T", "x.data"),
    *("x.sum()", "x.sum(0)", "x.sum(0, True)", "x.sum(dim=(0, 1))", "x.mean(-1, keepdim=True)", "x.std(False)"),
    *("x.max()", "x.max(0)[0]", "x.max(0).indices", "x.max(y)", "x.argmax(0)", "x.any()", "x.norm(2)", "x.cumsum(0)"),
    *("x.float()", "x.long()", "x.to(y)", "x.to(y.dtype)", "x.type_as(y)", "x.view(torch.int32)", "x.view(-1)"),
    *("x.unsqueeze(0)", "x.squeeze()", "x.flatten()", "x.exp()", "x.softmax(0)", "x.detach()", "x.clamp(min=0.5)"),
    *("torch.cat([x, y])", "torch.stack([x, y])", "torch.where(x > 0, x, y)", "torch.zeros_like(x)", "x.new_ones(2)"),
    *("x.sort()[1]", "x.nonzero()", "x.clone().unsqueeze_(0)", "x.clone().add_(y)", "torch.as_tensor(x)"),
]


@given(st.sampled_from(STARTS), st.sampled_from(STARTS), st.lists(st.sampled_from(STEPS), min_size=1, max_size=6))
def test_certain_facts_hold_on_real_torch(first, second, steps):
    code, variables = f"x = {first}\ny = {second}\n", {"torch": torch}
    exec(code, variables)
    for step in steps:
        try:
            variables["x"] = real = eval(step, variables)
        except (RuntimeError, TypeError, IndexError):
            continue
        code += f"x = {step}\n"
        check(probed(f"{code}probe(x)"), real)


@pytest.mark.parametrize("step", STEPS)
def test_certain_facts_hold_after_one_step_from_every_start(step):
    for first, second in zip(STARTS * 2, STARTS + STARTS[::-1], strict=True):
        try:
            real = eval(step, {"torch": torch, "x": eval(first), "y": eval(second)})
        except (RuntimeError, TypeError, IndexError):
            continue
        check(probed(f"x = {first}\ny = {second}\nprobe({step})"), real)


def check(value, real):
    assert value.kind is Kind.TENSOR
    assert value.rank in (None, real.dim())
    assert value.dtype not in dtypes.EXACT or getattr(torch, value.dtype) == real.dtype
    assert value.dtype != dtypes.DEFAULT or real.dtype == torch.float32
    assert value.grad is not Grad.NO or not real.requires_grad
