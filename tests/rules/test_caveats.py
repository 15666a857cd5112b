"""Advice that would change a result in some code says so there, and only there."""

import pytest

from torchlint import lint_source

ACCUMULATING = """\
import torch

def train(net, loader, optimizer):
    model = torch.nn.parallel.DistributedDataParallel(net)
    for i, x in enumerate(loader):
        loss = model(x.cuda()).sum()
        {}
        if (i + 1) % 4 == 0:
            optimizer.step()
"""
EVALUATING = """\
import torch

class Net(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.encoder = torch.nn.TransformerEncoder(layer, 2)

    def forward(self, x, padding):
        return self.encoder(x{}).mean(1)

def evaluate(model, loader):
    model.eval()
    right = 0
    for x, padding, y in loader:
        right += (model(x.cuda(), padding).argmax(1) == y).sum()
    return right
"""


@pytest.mark.parametrize(
    ("code", "source", "plain", "risky", "words"),
    [
        ("TL801", ACCUMULATING, "loss.backward()", "if len(x) > 1: loss.backward()", "never skip its backward pass"),
        ("TL502", EVALUATING, "", ", src_key_padding_mask=padding", "set_fastpath_enabled(False)"),
    ],
    ids=["a skipped backward pass", "padding"],
)
def test_the_caveat_takes_the_place_of_the_fix(code, source, plain, risky, words):
    (usual,), (warned,) = (lint_source(source.format(part), select=[code]) for part in (plain, risky))
    assert words not in usual.advice and words in warned.advice and warned.fix is None
    assert usual.fix is not None
