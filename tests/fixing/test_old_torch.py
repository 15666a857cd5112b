"""No fix needs what the project's own torch or Python lacks."""

import ast

import pytest

from torchlint import fix_source

SOURCE = """\
import torch


def train(net, loader, optimizer):
    for batch in loader:
        net(batch.cuda()).sum().backward()
        norms = torch.stack([torch.norm(p.grad.detach(), 2.0) for p in net.parameters()])
        optimizer.step()


class Attention(torch.nn.Module):
    def forward(self, x):
        q = x.view(2, 4, 8, 16)
        weights = (q @ q.transpose(-2, -1) * 0.25).softmax(dim=-1)
        return weights @ q
"""


@pytest.mark.parametrize(
    ("name", "text", "is_old"),
    [
        ("requirements.txt", "numpy\ntorch==1.13.1\n", True),
        ("requirements/base.txt", "torch>=1.8,<2\n", True),
        ("conda_environment.yaml", "dependencies:\n  - pytorch=1.12.1\n", True),
        ("pyproject.toml", '[project]\ndependencies = ["torch ~= 2.0.1"]\n', True),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorch = "^1.13.1"\n', True),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorch = { version = "2.0.1", source = "cuda" }\n', True),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorch = "^2.0"\n', False),
        ("setup.py", "setup(install_requires=['torch<2.1'])\n", True),
        ("compat.py", "from torch._six import inf\n", True),
        ("requirements.txt", "torch>=1.8\ngpytorch==1.11\npytorch-lightning==1.9\nvit-pytorch==1.2\n", False),
        ("requirements.txt", "torch==2.10.0\ntorch<2.9\n", False),
    ],
)
def test_a_pin_withholds_the_fixes_that_need_a_newer_torch(project, name, text, is_old):
    def fixed():
        return {item["code"]: item["fix"] is not None for item in project.items()}

    assert project.write({"net.py": SOURCE}) and fixed() == {"TL204": True, "TL406": True}
    assert project.write({name: text}) and fixed() == {"TL204": not is_old, "TL406": not is_old}


@pytest.mark.parametrize(("pin", "has_fix"), [("==1.4.0", False), ("<1.7", False), ("==1.7.1", True), ("~=1.5", True)])
def test_a_safe_fix_is_held_against_the_pin_too(project, pin, has_fix):
    source = "import torch\n\n\ndef best(count):\n    return torch.randn(count, 10).max(dim=1)[0]\n"
    [item] = project.write({"net.py": source, "requirements.txt": f"torch{pin}\n"}).items()
    assert (item["fix"] is not None) == has_fix


def test_a_fix_of_a_loop_over_parameters_parses_in_python_3_6():
    source = "import torch\n\n\ndef forward(model, kept):\n"
    source += "    for old, new in zip(kept.parameters(), model.parameters()):\n"
    source += "        old.data.mul_(0.99).add_(new.data, alpha=0.01)\n"
    fixed = fix_source(source, unsafe_fixes=True)
    assert "_foreach_" in fixed and ast.parse(fixed, feature_version=(3, 6))
