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
        ("total = x.cpu().sum()", "TL102", ["Reduce on the GPU"]),
        ("x = x.cpu().exp().cuda()", "TL102", ["goes back to the GPU"]),
        # `torch.where` only where both sides compute tensors.
        ("if x.any(): return x / 2\nreturn x", "TL103", ["`torch.where`"]),
        ("self.rates.append(x.sum() / mask.sum() if mask.sum() > 0 else 0.0)", "TL103", ["`torch.where`"]),
        ("if x.any(): return None\nreturn x", "TL103", ["has to know this"]),
        ("if x.any(): x = x[:, :4]", "TL103", ["has to know this"]),
        ("if x.any(): x = self.net(x)", "TL103", ["has to know this"]),
        ("if x.any(): self.streamer.end()", "TL103", ["has to know this"]),
        ("if 3 in x: print('found')", "TL103", ["has to know this"]),
        ("if x.sum().item() > 0: print('found')", "TL101", ["has to know this"]),
        ("if x.any(): raise ValueError", "TL103", ["debug flag"]),
        # What a read or a copy is for.
        ("print(x.argmax().item(), end=' ', flush=True)", "TL101", ["Collect"]),
        ("print(f'{x.argmax()} ', end='')", "TL101", ["Collect"]),
        ("print(f'\\r{x.sum().item()}', end='')", "TL101", ["Format it only"]),
        ("print(f'{x.sum().item():.2f}')", "TL101", ["Format it only"]),
        ("n = mask.sum().item()\nreturn x[:n]", "TL101", ["Keep sizes"]),
        ("n = mask.diff().max().item()\nreturn attend(x, n)", "TL101", ["have the caller"]),
        ("n = self.net(x).max().item()\nreturn attend(x, n)", "TL101", ["detached tensor"]),
        ("self.seen.append(x.cpu().numpy())", "TL102", ["Collect a `.clone()`"]),
        ("self.streamer.put(x.argmax().cpu())", "TL102", ["uses it at once"]),
        ("image = to_image(x.exp().cpu())\nself.seen.append(image)", "TL102", ["uses it at once"]),
        ("yield x.cpu()", "TL102", ["uses it at once"]),
        # Masks.
        ("return x[x > 0].mean()", "TL104", ["a value that the reduction ignores"]),
        ("return x[x > 0].std()", "TL104", ["Keep the full shape, if"]),
        ("x[x > 0] = 2 * x[x > 0]", "TL104", ["Compute every element", "Keep the full shape, if"]),
        ("x[x > 0] = mask.sum()", "TL104", ["Compute every element"]),
        ("x[x > 0] = mask.exp()", "TL104", ["`masked_scatter_`"]),
        ("x[x > 0] += mask.exp()", "TL104", ["find the indices once"]),
        ("return mask.nonzero()[:, 0].unique()", "TL104", ["`nonzero_static`", "fixed shape"]),
        ("return x[np.isin(self.kinds, [1, 2])]", "TL106", ["found on the CPU"]),
        ("keep = np.zeros(4, bool)\nreturn x[:, ~keep]", "TL106", ["found on the CPU"]),
        ("return x[np.array(self.flags).astype(bool)]", "TL106", ["found on the CPU"]),
        ("return x[[True] * 2 + [False]]", "TL106", ["found on the CPU"]),
        ("return x[np.array([0, 1])]", "TL106", ["Make the index on the GPU"]),
        ("zero = torch.zeros(())\nreturn x.where(x > 0, other=zero)", "TL106", ["in the dtype that it has"]),
        ("return torch.where(torch.ones(2) > 0, torch.ones(2), torch.tensor(0.0))", "TL106", []),
        ("try: return torch.linalg.cholesky(x)\nexcept RuntimeError: return x", "TL106", []),
        # One tensor serves every step only if nothing edits or keeps it.
        ("return x * torch.tensor([1, 2], device=x.device)[None]", "TL302", ["`@functools.cache`"]),
        ("return torch.tensor([1, 2], device=x.device)", "TL302", ["`.to(device, non_blocking=True)`"]),
        ("t = torch.tensor([1, 2], device=x.device)\nt[0].add_(x)", "TL302", ["`.to(device, non_blocking=True)`"]),
        ("fill(torch.tensor([1, 2], device=x.device))", "TL302", ["`.to(device, non_blocking=True)`"]),
        ("return torch.tensor([x.sum(), x.mean()], device=x.device)", "TL302", ["`torch.stack"]),
        ("return torch.tensor(list(range(len(x))), device=x.device)", "TL302", ["`torch.arange`"]),
        ("return torch.tensor([1, len(x)], device='mps')", "TL302", ["only on CUDA"]),
        # A sync that a copy counts on.
        ("copy = x.to('cpu', non_blocking=True)\nn = mask.sum().item()\nreturn copy * n", "TL101", []),
        ("x = x.to(self.target, non_blocking=True)\nreturn x * mask.sum().item()", "TL101", ["a wait of its own"]),
    ],
)
def test_the_advice_fits(body, code, cures):
    header = "import numpy as np, torch\ndef forward(self, x: torch.Tensor, mask: torch.Tensor):\n"
    findings = torchlint.lint_source(header + textwrap.indent(textwrap.dedent(body), "    "), select=[code])
    assert len(findings) == len(cures)
    assert all(cure in finding.advice for cure, finding in zip(cures, findings, strict=True))


@pytest.mark.parametrize(
    ("made", "other_use", "is_buffer"),
    [
        ("torch.arange(8)", "len(self.table)", True),
        ("torch.ones(8, 8, dtype=torch.bool)", "None", True),
        ("torch.arange(8)", "self.table.tolist()", False),
        ("torch.arange(8) / 3", "None", False),
        ("torch.ones(8, dtype=torch.complex64)", "None", False),
        ("torch.view_as_complex(torch.ones(8, 2))", "None", False),
    ],
)
def test_a_table_becomes_a_buffer_only_if_no_cast_or_move_of_the_module_can_harm(made, other_use, is_buffer):
    source = f"""
        import torch
        class Net(torch.nn.Module):
            def __init__(self): self.table = {made}
            def other(self): return {other_use}
            def forward(self, x): return x * self.table.to(x.device)
    """
    [finding] = torchlint.lint_source(textwrap.dedent(source), select=["TL304"])
    assert ("register_buffer" in finding.advice, "functools.cache" in finding.advice) == (is_buffer, not is_buffer)


def test_a_timer_waits_for_the_backend_that_the_file_names():
    source = "import time, torch\nx = torch.ones(9, 9, device='mps')\nt = time.time()\nx @ x\nprint(time.time() - t)\n"
    [finding] = torchlint.lint_source(source, select=["TL601"])
    assert "if torch.accelerator.is_available(): torch.accelerator.synchronize()" in finding.advice
