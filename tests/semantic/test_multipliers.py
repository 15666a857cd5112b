"""A finding says what repeats its cost within one step."""

import re

import pytest
from in_project import files_in, lint_project

import torchlint

READ = "torch.ones(1).cuda().item()"
BLOCK = "class Block(torch.nn.Module):\n def __init__(self): pass\n def forward(self): READ\n"


def repeats(finding):
    found = re.search("The cost repeats for each (.*)", finding.heat)
    return found and found[1]


def only_finding(code):
    [finding] = torchlint.lint_source("import torch\n" + code.replace("READ", READ), select=["TL101"])
    return finding


@pytest.mark.parametrize(
    ("iterable", "unit"),
    [
        *((each, "parameter") for each in ("net.named_parameters()", "group['params']", "zip(a, self.params)")),
        *((each, "layer") for each in ("self.layers", "enumerate(self.up_blocks)", "range(self.num_experts)")),
        *((each, "sample") for each in ("range(batch_size)", "range(bs)", "range(bsz)", "samples", "self.requests")),
        *((each, "sample") for each in ("run_reqs.values()", "range(x.shape[0])", "range(1, x.size(0))")),
        *((each, "token") for each in ("tokens", "range(seqLen)", "range(len(tokens))")),
        *((each, "pass") for each in ("range(n)", "range(100)", "range(0, seq_len, 512)")),
        *((each, None) for each in ("range(3)", "losses.items()", "range(len(names))", "(a, b)")),
    ],
)
def test_a_loop_names_its_unit(iterable, unit):
    found = repeats(only_finding(f"def forward(self, x):\n for _ in {iterable}: READ"))
    assert (found and found.split()[0]) == unit


@pytest.mark.parametrize(
    ("code", "each"),
    [
        ("def forward(): READ", None),
        ("for x in loader: READ", None),
        ("for _ in range(n):\n READ\n loss.backward()", None),
        ("def f(): READ\ndef forward(self):\n for _ in self.layers: f()", "layer (line 4)"),
        ("def f(): READ; f()\ndef forward(self):\n for _ in self.layers: f()", "layer (line 4)"),
        ("def forward(self):\n for _ in self.layers:\n  for _ in range(n): READ", "layer (line 3)"),
        ("def forward(self):\n for _ in self.layers:\n  for _ in tokens: READ", "token (line 4)"),
        ("def f(): READ\ndef forward(): f()\ndef __init__(self):\n for _ in self.layers: f()", None),
        (BLOCK + "class Net:\n def __init__(self): self.all = [Block() for _ in range(n)]", "layer (line 6)"),
        (BLOCK + "class Net:\n def __init__(self): self.one = Block()", None),
        (BLOCK + "for seed in range(n): Block()", None),
    ],
)
def test_what_multiplies_a_cost(code, each):
    assert repeats(only_finding(code)) == each


def test_a_part_of_a_layer_is_repeated_with_it_from_another_file():
    files = files_in(f"""
        #: gate.py
        import torch
        class Gate(torch.nn.Module):
            def __init__(self): super().__init__()
            def forward(self): {READ}
        #: net.py
        from torch import nn
        from gate import Gate
        class Block(nn.Module):
            def __init__(self): self.gate = Gate()
        class Net(nn.Module):
            def __init__(self, depth): self.body = nn.Sequential(*[Block() for _ in range(depth)])
    """)
    [finding] = lint_project(files, ["gate.py"], select=("TL101",))["gate.py"]
    assert repeats(finding) == "layer (net.py:6)"
