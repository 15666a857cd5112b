"""Where a fix cannot rule out a rare input that it would get wrong, it says so."""

import pytest
import torch
from equivalence import HEADER, fixed, load

from torchlint import lint_source

NET = HEADER + "class Net(nn.Module):\n    def forward(self, x: torch.Tensor, y: torch.Tensor, level: float = 1.0):\n"
AVERAGE = """\
def train(loader, model: nn.Module, average: nn.Module):
    for x in loader:
        model(x.to(DEVICE)).sum().backward()
        for old, new in zip(average.parameters(), model.parameters()):
            old.data = old.data * 0.99 + new.data * 0.01
"""


def forward(*lines):
    return NET + "".join(f"        {line}\n" for line in lines)


@pytest.mark.parametrize(
    ("source", "assumption"),
    [
        (forward("known = y > 0", "return F.l1_loss(x[known], y[known])"), "`x` has the shape of the mask"),
        (forward("x[x > 1] -= 2", "return x"), "`x` is no expanded view"),
        (forward("x[1, 1] = level", "return x"), "`level` is a number"),
        (
            forward("return x[:, [0, 1]] + 1"),
            "the tensor is not permuted, or no other code takes a `view` of the result",
        ),
        (
            forward("m = y > 0", "with torch.no_grad():", "    if m.any(): x[m] += y[m]", "return x"),
            "`x` is no expanded view",
        ),
        (HEADER + AVERAGE, "both models have one dtype"),
        (
            forward("return torch.linalg.cholesky(x)"),
            "no run counts on the error for a matrix that is not positive definite",
        ),
        (
            forward("v = x.flatten().exp()", "for i in range(len(v)):", "    if v[i] > 9: v[i] = 9", "return v"),
            "autograd allows the store even if the test never holds",
        ),
        (
            forward(
                "v, w = x.flatten(), torch.zeros_like(x).flatten()",
                "for i in range(len(v)):",
                "    if v[i] > 9: w[i] = v[i].tanh()",
                "return w",
            ),
            "the elements that the test leaves out are not NaN",
        ),
    ],
    ids=["broadcast", "expanded", "number", "permuted", "guarded", "promotion", "cholesky", "store", "NaN"],
)
def test_it_is_stated(source, assumption):
    assert any(assumption in finding.fix.assumptions for finding in lint_source(source) if finding.fix)


def test_labels_of_any_width_can_be_scattered():
    source = forward("codes = torch.zeros_like(x)", "for i in range(len(y)):", "    codes[i, y[i]] = 1", "return codes")
    changed, given = fixed(source), (torch.ones(2, 3), torch.tensor([2, 0], dtype=torch.int16))
    assert "scatter_" in changed
    assert torch.equal(load(changed, "Net")()(*given), load(source, "Net")()(*given))
