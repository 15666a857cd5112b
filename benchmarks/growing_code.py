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
