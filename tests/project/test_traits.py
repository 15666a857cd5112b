"""What a class and its bases hold counts wherever an instance is made or used."""

import pytest
from in_project import lint_project

HEAD = "import torch\nfrom torch import nn\nfrom torch.distributions import Distribution, Normal\n"
USER = "from middle import Made\nclass Net(nn.Module):\n def forward(self, x: torch.Tensor): return {}\n"


def codes(base, body, use):
    files = {"base.py": base, "middle.py": f"from base import Base\n{body}\n", "net.py": USER.format(use)}
    return [found.code for found in lint_project({name: HEAD + text for name, text in files.items()})["net.py"]]


UNCHECKED = " def __init__(self, x): super().__init__(x, 1.0, validate_args=False)"


@pytest.mark.parametrize(
    ("base", "body", "is_reported"),
    [
        ("class Base(Normal): pass", "class Made(Base): pass", True),
        (f"class Base(Normal):\n{UNCHECKED}", "class Made(Base): pass", False),
        ("class Base(Normal): pass", f"class Made(Base):\n{UNCHECKED}", False),
        ("class Base(Distribution): pass", "class Made(Base): pass", False),
        ("class Base: pass", "class Made(Base): pass", False),
    ],
)
def test_a_distribution_validates_unless_its_lineage_says_otherwise(base, body, is_reported):
    assert codes(base, body, "Made(x)") == ["TL106"] * is_reported


WEIGHTS = "class Base(nn.Module):\n def __init__(self): self.layer = nn.Linear(2, 2)"
HOLDER = "class Made(nn.Module):\n def __init__(self): self.inner = Base()"


@pytest.mark.parametrize(
    ("base", "body", "is_reported"),
    [
        (WEIGHTS, "class Made(Base): pass", True),
        (WEIGHTS, "class Made(Base):\n def __init__(self): super().__init__()", True),
        (WEIGHTS, HOLDER, True),
        (WEIGHTS, "class Made(Base):\n def __init__(self): nn.Module.__init__(self)", False),
        (WEIGHTS.replace("nn.Linear(2, 2)", "nn.ReLU()"), HOLDER, False),
        (WEIGHTS.replace("(nn.Module)", ""), "class Made(Base): pass", False),
    ],
)
def test_a_module_has_the_state_that_its_constructors_make(base, body, is_reported):
    assert codes(base, body, "Made()(x)") == ["TL404"] * is_reported


TIMER = """\
import time
class Timer:
    def __enter__(self): self.start = time.time()
    def __exit__(self, *error): print(time.time() - self.start)
"""


@pytest.mark.parametrize(
    ("block", "is_reported"),
    [
        ("with Timer(): x @ x", True),
        ("class Lap(Timer): pass\nlap = Lap()\nwith lap: x @ x", True),
        ("with Timer(): (x @ x).cpu()", False),
        ("with Timer(): x @ x; torch.cuda.synchronize()", False),
        ("with Timer(): print(1)\nwith other(): x @ x", False),
    ],
)
def test_a_timer_is_judged_by_the_blocks_that_other_files_time(block, is_reported):
    files = {"timer.py": TIMER, "main.py": f"{HEAD}from timer import Timer\nx = torch.ones(2, 2).cuda()\n{block}\n"}
    assert [found.code for found in lint_project(files)["timer.py"]] == ["TL601"] * is_reported


CACHE = """\
class Net(nn.Module):
    def forget(self): self.found = None
    def forward(self, x: torch.Tensor):
        if self.found is None:
            self.found = x.nonzero()
        return self.found
"""


@pytest.mark.parametrize(
    ("before", "each", "is_reported"),
    [("", "net.forget()", True), ("net.forget()", "pass", False), ("", "if x is None: net.forget()", False)],
)
def test_a_cache_that_another_file_empties_on_every_step_is_filled_on_every_step(before, each, is_reported):
    loop = f"from net import Net\nnet = Net()\n{before}\nfor x in loader:\n {each}\n net(x.cuda()).sum().backward()\n"
    found = lint_project({"net.py": HEAD + CACHE, "main.py": HEAD + loop})["net.py"]
    assert [finding.code for finding in found] == ["TL104"] * is_reported
