"""The rules that follow a value through variables see what Python's own flow lets each read see."""

import textwrap

import pytest

from torchlint import lint_source


def messages(code, body):
    header = "import torch\ndef forward(x: torch.Tensor, c, env, xs):\n"
    return [finding.message for finding in lint_source(header + textwrap.indent(body, " "), select=[code])]


@pytest.mark.parametrize(
    ("code", "body", "count"),
    [
        ("TL401", "v, i = x.max(1)\nv = 0\nreturn v, i", 1),
        ("TL401", "v, i = x.max(1)\nif c: v = 0\nreturn v, i", 0),
        ("TL401", "v = x\nwhile v.any():\n v, i = x.max(1)\n print(i)", 0),
        ("TL401", "def peek(): return v\nv, i = x.max(1)\nreturn i, peek", 0),
        ("TL401", "v, i = x.max(1)\nreturn i, locals()", 0),
        ("TL401", "v, i = x.max(1)\nreturn [v for v in i]", 1),
        ("TL403", "for _ in xs:\n order = x.argsort()\n print(order[:3])", 1),
        ("TL403", "order = x\nfor _ in xs:\n print(order)\n order = x.argsort()\n print(order[:3])", 0),
        ("TL403", "peek = lambda: order\norder = x.argsort()\nreturn order[:3], peek", 0),
        ("TL403", "order = x.argsort()\norder[:3] = 0", 0),
        ("TL303", "a = torch.zeros(3)\nif c: a = a.cuda()\nreturn x + a", 1),
        ("TL303", "a = torch.zeros(3)\nb = a.cuda()\nif c: a = None\nreturn a, b", 0),
        ("TL303", "a = torch.zeros(3)\nb = a.cuda()\nreturn a.dtype, b", 1),
        ("TL102", "a = x.cpu()\nif c: a = None\nenv.step(a)", 0),
        ("TL102", "a = x.cpu()\na = None\nenv.step(a)", 1),
        ("TL102", "xs[c] = x.cpu()\nenv.step(c)", 1),
        ("TL102", "a = x.cpu()\nb = a.cuda()\nenv.step(b)", 1),
    ],
)
def test_a_read_sees_the_bindings_that_reach_it(code, body, count):
    assert len(messages(code, body)) == count


@pytest.mark.parametrize(
    ("after", "count"),
    [
        ("last = total\nlast = x.sum()\nlast.backward()", 1),
        ("last = total\nif c: last = x.sum()\nlast.backward()", 0),
        ("parts = []\nparts.append(total)\nsum(parts).backward()", 0),
        ("last = x.sum()\nlast.add_(total)\nlast.backward()", 0),
        ("env.loss = total\nenv.loss.backward()", 0),
        ("last = x.sum()\nenv.log(last, total)\nlast.backward()", 1),
    ],
)
def test_a_total_is_a_loss_if_it_reaches_a_backward(after, count):
    loop = "total = 0\nfor b in env.loader:\n loss = env.model(b.cuda()).sum()\n loss.backward()\n total += loss\n"
    assert len(messages("TL501", loop + after)) == count
