"""Code that can be generated at any size, to show whether the time grows faster than the code."""

from __future__ import annotations

from typing import NamedTuple

_HEAD = """\
import time

import torch


def forward(x: torch.Tensor, w: torch.Tensor, loader):
    y = torch.randn(8, 8, device="cuda")
    z = y.max(dim=0)[1]
"""


class Shape(NamedTuple):
    name: str
    size: int
    sections: tuple[str, ...]
    """One that holds `{n}` is repeated."""
    grows_fixes: bool = True

    def generate(self, count: int) -> str:
        return _HEAD + "".join(
            section.format(n=n) for section in self.sections for n in range(count if "{n}" in section else 1)
        )


SHAPES = (
    Shape(
        "branches in a function",
        3000,
        ("    if x.shape[0] > {n}:\n        a{n} = x @ w + y\n        y = a{n}.relu()\n",),
        grows_fixes=False,
    ),
    Shape(
        "functions in a file",
        3000,
        ("def step{n}(x):\n    for i in range(3):\n        x = forward(x, x, [])\n    return x.max(1)[0]\n",),
        grows_fixes=False,
    ),
    Shape("fixes in a function", 3000, ("    a{n} = y.max(dim=1)[1]\n",)),
    Shape(
        "fixed totals in a loop",
        1000,
        ("    total{n} = 0\n", "    for batch in loader:\n", "        total{n} += (y * {n}).sum().item()\n"),
    ),
    Shape("fixed casts in a sum", 1000, ("    return w", " + x.float() * {n}", "\n")),
    Shape(
        "fixed laps of a timer",
        1000,
        (
            'def benchmark():\n    y = torch.eye(8, device="cuda")\n    start = time.time()\n',
            "    y = y @ y\n    lap{n} = time.time() - start\n",
        ),
    ),
)


class DeepShape(NamedTuple):
    """Definitions of which each uses the one before. Only the first syncs, and only a loop after the last is hot."""

    name: str
    size: int
    first: str
    further: str
    loop: str

    def parts(self, count: int) -> list[str]:
        rest = [*[self.further] * (count - 1), self.loop]
        return [self.first, *(part.format(n=n, before=n - 1) for n, part in enumerate(rest, 1))]

    def as_one_file(self, count: int) -> dict[str, str]:
        return {"deep.py": "\n".join(["import torch", *self.parts(count)])}

    def as_many_files(self, count: int) -> dict[str, str]:
        imports = ["", *(f"from file{n} import Part{n}\n" for n in range(count))]
        return {f"file{n}.py": f"import torch\n{imports[n]}{part}" for n, part in enumerate(self.parts(count))}


LAYOUTS = {"in one file": DeepShape.as_one_file, "a file for each": DeepShape.as_many_files}
DEEP_SHAPES = (
    DeepShape(
        "a call chain",
        1000,
        "def Part0(x):\n    print(x.sum().item())\n    return x\n",
        "def Part{n}(x):\n    return Part{before}(x * 2).relu()\n",
        "for batch in loader:\n    Part{before}(model(batch.cuda())).sum().backward()\n",
    ),
    DeepShape(
        "a class hierarchy",
        1000,
        """\
class Part0(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(8))

    def scaled(self, x):
        return x * self.scale

    def run(self, x):
        print(x.sum().item())
        return x
""",
        """\
class Part{n}(Part{before}):
    def __init__(self):
        super().__init__()
        self.layer{n} = torch.nn.Linear(8, 8)

    def run(self, x):
        return super().run(self.scaled(self.layer{n}(x)) + self.scale)
""",
        "model = Part{before}().cuda()\nfor batch in loader:\n    model.run(batch.cuda()).sum().backward()\n",
    ),
)
