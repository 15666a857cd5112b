"""The same smell has different cures in different surroundings."""

import textwrap

import pytest

import torchlint

EXPERTS = """
    for expert in (mask.sum(1) > 0).nonzero():
        if expert == 8:
            continue
        tokens = torch.where(mask[expert])
        x[tokens] = torch.nn.functional.linear(x[tokens], self.weights[expert])
"""


@pytest.mark.parametrize(
    ("body", "code", "cures"),
    [
        (EXPERTS, "TL103", ["`.tolist()` once before the loop"]),
        (EXPERTS, "TL104", ["`nonzero_static`", "Group once before the loop"]),
        ("for t in self.times:\n x = self.net(x, t.expand(2))\n if t > 5: x = -x", "TL103", ["once before the loop"]),
        ("assert x.all()", "TL103", ["debug flag"]),
        ("x = x + 1 if x.any() else x", "TL103", ["`torch.where`"]),
        ("self.total += x.sum().item()", "TL101", ["Add up detached tensors"]),
        ("x = x[: mask.sum()]", "TL101", ["Keep sizes and positions as Python numbers"]),
        ("total = x.cpu().sum()", "TL102", ["Reduce on the device"]),
        ("x = x.cpu().exp().cuda()", "TL102", ["goes back to the device"]),
    ],
)
def test_the_advice_fits(body, code, cures):
    header = "import torch\ndef forward(self, x: torch.Tensor, mask: torch.Tensor):\n"
    findings = torchlint.lint_source(header + textwrap.indent(textwrap.dedent(body), "    "), select=[code])
    assert len(findings) == len(cures)
    assert all(cure in finding.advice for cure, finding in zip(cures, findings, strict=True))
