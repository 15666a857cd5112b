import textwrap

import libcst as cst
import pytest
from hypothesis import given
from hypothesis import strategies as st

import torchlint
from torchlint.semantic.answers import Answers
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat
from torchlint.syntax.parsing import parse

READ = "print(torch.ones(1).cuda().item())"


def heats(code, filename="", **settings):
    """Why each `READ` that is reported is hot."""
    source = "import torch\n" + textwrap.dedent(code).replace("READ", READ)
    return [finding.heat for finding in torchlint.lint_source(source, filename, select=["TL101"], **settings)]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("for _ in range(3): READ", "It runs on every iteration of the loop around it"),
        ("for x in xs: READ", "It runs on every iteration of the loop around it"),
        ("for x in loader_of(data): READ; x.backward()", "It runs on every step of the loop around it"),
        (
            "def main():\n for x in loader: pass\n for _ in range(5): READ",
            "It runs on every iteration of the loop around it",
        ),
        ("class A:\n def forward(self): READ", "`A.forward` runs on every step"),
        ("class A(torch.optim.Optimizer):\n def step(self): READ", "`A.step` runs on every step"),
        (
            "def a(): READ\ndef b(): a()\ndef training_step(): b()",
            "`a` is called from `training_step`, which runs on every step",
        ),
        ("def a(): READ\ndef fit(loader):\n for x in loader: a()", "`a` is called on every step of a loop in `fit`"),
        ("def a(): READ\ndef forward(): checkpoint(a)", "`a` is called from `forward`, which runs on every step"),
        ("def hook(*a): READ\nnet.register_forward_hook(hook)", "`hook` runs on every step"),
        (
            "def build_mask(): READ\ndef forward(c):\n if c: build_mask()",
            "`build_mask` is called from `forward`, which runs on every step",
        ),
        ("for i in xs:\n if i % 9 == 0:\n  for x in val_loader: READ", "It runs on every step of the loop around it"),
        (
            "class A:\n def forward(self): self.f()\n def f(self): ...\nclass B(A):\n def f(self): READ",
            "`B.f` is called from `A.forward`, which runs on every step",
        ),
    ],
)
def test_hot(code, reason):
    assert heats(code) == [reason]


@pytest.mark.parametrize(
    "code",
    [
        "READ",
        "def helper(): READ",
        "def a(): a(); b(); READ\ndef b(): a()",
        "for name in ('a', 'b'): READ",
        "for epoch in range(n): train(); READ",
        "for _ in range(n):\n for x in loader: x.backward()\n READ",
        "def one(loader):\n for x in loader: pass\nwhile True: one(data); READ",
        "for i in xs:\n if i % 9: continue\n READ",
        "for i in xs:\n due = i % 9 == 0\n if due and c: READ",
        "for i in xs:\n if i % 9 == 0:\n  for k in names: READ",
        "for i in xs:\n if c: READ; break",
        "for i in xs:\n if c: READ; raise E",
        "for i in xs:\n try: f()\n except E: READ",
        "for i in xs:\n if self.verbose: READ",
        "class A:\n def __init__(self):\n  for x in xs: READ",
        "class A:\n def forward(self):\n  if self.cache is None: self.cache = 1; READ",
        "import functools\n@functools.cache\ndef a(): READ\ndef forward(): a()",
        "def save_checkpoint(): READ\nfor x in loader:\n if c: save_checkpoint()",
        "def eval_loss(loader):\n for x in loader: pass\n READ",
        "def step_of(i: int, steps):\n if i == len(steps) - 1: READ\nfor x in loader: step_of(n, s)",
        "def forward(self, n):\n if n in self.cache: return self.cache[n]\n READ",
        "def forward():\n try: return f()\n except MemoryError: pass\n READ",
        "def test_it():\n for x in loader: READ",
    ],
)
def test_not_hot(code):
    assert heats(code) == []


@pytest.mark.parametrize(
    ("filename", "count"),
    [
        ("train.py", 1),
        ("tests/helpers.py", 0),
        ("test_a.py", 0),
        ("convert_a_to_b.py", 0),
        ("export.py", 0),
        ("debug_utils.py", 0),
    ],
)
def test_a_files_name_can_cool_it(filename, count):
    assert len(heats("def test_model(net):\n pass\ndef run():\n for x in xs: READ", filename)) == count


def test_settings_name_hot_and_cold_functions():
    code = "class A:\n def route(self): READ\n def forward(self):\n  for x in loader: READ"
    assert heats(code, hot=["A.ro*"], cold=["forward"]) == ["`A.route` runs on every step"]


def test_a_projects_own_sync_function_counts_as_synchronize():
    imports = "import time, torch\nfrom util import settle\n"
    timed = imports + "x = torch.ones(9).cuda()\nx @ x\nt = time.time()\nsettle()\nprint(time.time() - t)"
    looped = imports + "for x in loader:\n    settle()\n"
    for settings, in_timed, in_looped in [({}, [], []), ({"sync_functions": ["settle"]}, ["TL601"], ["TL105"])]:
        assert [found.code for found in torchlint.lint_source(timed, ignore=["TL3"], **settings)] == in_timed
        assert [found.code for found in torchlint.lint_source(looped, **settings)] == in_looped


@pytest.mark.parametrize(
    ("code", "reasons"),
    [
        (
            "def a(): b(); READ\ndef b(): a(); READ\ndef forward(): b()",
            [f"`{name}` is called from `forward`, which runs on every step" for name in "ab"],
        ),
        ("def a():\n a()\n for x in xs: READ", ["It runs on every iteration of the loop around it"]),
        ("def a(): b()\ndef b():\n a()\n for x in xs: READ", ["It runs on every iteration of the loop around it"]),
        ("def a():\n a()\n for x in xs: READ\nclass A:\n def __init__(self): a()", []),
        (
            "def a(): READ\ndef b(): a()\ndef forward(): b()\ndef training_step(): a()",
            ["`a` is called from `training_step`, which runs on every step"],
        ),
    ],
)
def test_recursion_and_several_callers(code, reasons):
    assert heats(code) == reasons


def test_a_finding_does_not_depend_on_the_other_rules():
    source = textwrap.dedent("""
        import torch
        def first(x: torch.Tensor):
            return second(x) if x.all() else x
        def second(x: torch.Tensor):
            return first(x) * x.mean().item()
        def training_step(x):
            return first(x)
    """)
    alone = [found for code in ("TL103", "TL101") for found in torchlint.lint_source(source, select=[code])]
    assert [found.code for found in alone] == ["TL103", "TL101"]
    assert torchlint.lint_source(source) == alone


NAMES = ["forward", "__init__", "load_all", "_helper", "_other", "run", "work"]
PLACES = ["{}", "for x in xs: {}", "for x in loader: {}", "while c: {}", "if i % 9 == 0: {}", "for x in (1, 2): {}"]
STATEMENTS = st.builds(
    str.format, st.sampled_from(PLACES), st.sampled_from([*map("{}(x)".format, NAMES), "x.backward()", "model(x)"])
)


@given(st.lists(st.lists(STATEMENTS, max_size=3), min_size=len(NAMES), max_size=len(NAMES)), st.randoms())
def test_heat_is_the_same_in_whatever_order_it_is_asked_for(bodies, random):
    lines = (f"def {name}(x):\n " + "\n ".join([*body, "pass"]) for name, body in zip(NAMES, bodies, strict=True))
    facts = Facts(parse("import torch\n" + "\n".join(lines)))
    nodes = facts.tree.of(cst.Call, cst.Pass)
    in_order = {node: heat(facts, node) for node in nodes}
    facts.answers = Answers()
    assert {node: heat(facts, node) for node in random.sample(nodes, len(nodes))} == in_order
