import textwrap
from types import SimpleNamespace

import libcst as cst
import pytest
from hypothesis import given
from hypothesis import strategies as st

import torchlint
from torchlint.queries import QueryCache, query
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
        ("for i in range(n):\n model(i); READ\n if i > 500: break", "It runs on every step of the loop around it"),
        ("for x in loader_of(data): READ; x.backward()", "It runs on every step of the loop around it"),
        (
            "def main():\n for x in loader: pass\n for _ in range(5): READ",
            "It runs on every iteration of the loop around it",
        ),
        ("for x in loader:\n if c: READ", "It can run on every step of the loop around it"),
        (
            "class A:\n def forward(self):\n  if c: READ",
            "It can run on every step, in `A.forward`, wherever that is used",
        ),
        (
            "for x in loader:\n if args.stats: READ",
            "It can run on every step of the loop around it, but only if an option or a mode asks for it",
        ),
        (
            "def a(): READ\ndef b(): a()\ndef c(): b()\ndef d(): c()\ndef forward(): d()",
            "It can run on every step of `forward`, by way of line 6 > ... > line 3",
        ),
        ("for x in loader:\n if c: continue\n READ", "It can run on every step of the loop around it"),
        (
            "def a(c):\n if c: return\n READ\ndef forward(): a()",
            "It can run on every step of `forward`, by way of line 5",
        ),
        (
            "def preprocess(): READ\ndef forward(): preprocess()",
            "It can run on every step of `forward`, by way of line 3",
        ),
        (
            "N = 1\nfor i, x in enumerate(loader):\n if i % N == 0: READ",
            "It can run on every step of the loop around it",
        ),
        (
            "def fit(loader, every=1):\n for x in loader:\n  if n % every == 0: READ",
            "It can run on every step of the loop around it",
        ),
        (
            "p.add_argument('--log-every', default=1)\nfor x in loader:\n if n % args.log_every == 0: READ",
            "It can run on every step of the loop around it",
        ),
        (
            "class A:\n def __init__(self, n): self.n = n\n def forward(self):\n  if self.n % 2 == 0: READ",
            "It can run on every step, in `A.forward`, wherever that is used",
        ),
        (
            "for x in loader:\n t = x.get()\n if t is None: t = 1; READ",
            "It can run on every step of the loop around it",
        ),
        ("for x in loader:\n if READ: break", "It runs on every step of the loop around it"),
        ("class A:\n def forward(self): READ", "`A.forward` runs on every step, wherever it is used"),
        ("class A(torch.optim.Optimizer):\n def step(self): READ", "`A.step` runs on every step, wherever it is used"),
        (
            "def a(): READ\ndef b(): a()\ndef training_step(): b()",
            "It can run on every step of `training_step`, by way of line 4 > line 3",
        ),
        (
            "def a(): READ\ndef fit(loader):\n for x in loader: a()",
            "It runs on every step of the loop at line 4, by way of line 4",
        ),
        ("def a(): READ\ndef forward(): checkpoint(a)", "It can run on every step of `forward`, by way of line 3"),
        ("def hook(*a): READ\nnet.register_forward_hook(hook)", "`hook` runs on every step, wherever it is used"),
        (
            "def build_mask(): READ\ndef forward(c):\n if c: build_mask()",
            "It can run on every step of `forward`, by way of line 4",
        ),
        ("for i in xs:\n if i % 9 == 0:\n  for x in val_loader: READ", "It runs on every step of the loop around it"),
        (
            "class A:\n def forward(self): self.f()\n def f(self): ...\nclass B(A):\n def f(self): READ",
            "It can run on every step of `A.forward`, by way of line 3",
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
        "N = 2000\nfor x in loader:\n if n % N == 0: READ",
        "accum = 2000\nfor x in loader:\n if n % accum == 0: READ",
        "class A:\n def __init__(self): self.n = 0\n def forward(self):\n  if self.n % 2 == 0: READ",
        "t = None\nfor x in loader:\n if c and t is None: t = 1; READ",
        "while c:\n if READ: break",
        "for x in loader: READ; break",
        "for x in loader:\n y = x.cuda()\n if cfg.use_gpu: y = y.cpu()\n y.item()",
        "def due(i, n) -> bool:\n return i != 0 and i % n == 0\nfor x in loader:\n if due(a, b): READ",
        "for i, x in enumerate(loader):\n READ\n if i >= 5: break",
        "class Tool:\n def __call__(self, x: torch.Tensor): READ",
        "for x in loader:\n if False: READ",
        "seen = False\nfor x in loader:\n if not seen: READ; seen = True",
        "def my_loss(): READ\nclass A:\n def __init__(self): my_loss()",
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
        ("export.py", 1),
        ("debugging.py", 0),
        ("visualization/a.py", 0),
    ],
)
def test_a_files_name_can_cool_it(filename, count):
    assert len(heats("def test_model(net):\n pass\ndef run():\n for x in xs: READ", filename)) == count


def test_settings_name_hot_and_cold_functions():
    code = "class A:\n def route(self): READ\n def forward(self):\n  for x in loader: READ"
    assert heats(code, hot=["A.ro*"], cold=["forward"]) == ["`A.route` runs on every step, wherever it is used"]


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
            [f"It can run on every step of `forward`, by way of {way}" for way in ("line 4 > line 3", "line 4")],
        ),
        ("def a():\n a()\n for x in xs: READ", ["It runs on every iteration of the loop around it"]),
        ("def a(): b()\ndef b():\n a()\n for x in xs: READ", ["It runs on every iteration of the loop around it"]),
        ("def a():\n a()\n for x in xs: READ\nclass A:\n def __init__(self): a()", []),
        (
            "def a(): READ\ndef b(): a()\ndef forward(): b()\ndef training_step(): a()",
            ["It can run on every step of `training_step`, by way of line 5"],
        ),
    ],
)
def test_recursion_and_several_callers(code, reasons):
    assert heats(code) == reasons


def test_a_lambda_that_leads_back_to_its_function_is_hot_by_what_calls_it():
    code = """
        def each(visit):
            for x in loader: visit(model(x))
        def prune():
            each(lambda y: shrink(y))
        def shrink(y):
            prune(); READ
    """
    (reason,) = heats(code)
    assert "every step of the loop at line 4" in reason


def test_a_step_is_not_cooled_by_a_caller_that_it_heats():
    code = """
        def train_step(x: torch.Tensor, visit=None):
            visit(x); READ
        def main(x: torch.Tensor):
            train_step(x, lambda y: main(y))
    """
    assert len(heats(code)) == 1


def test_a_question_with_no_fixed_point_ends_at_its_highest_answer():
    @query(0, rank=int)
    def opposite(holder):
        return 1 - opposite(holder)

    assert opposite(SimpleNamespace(answers=QueryCache())) == 1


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
    facts.answers = QueryCache()
    assert {node: heat(facts, node) for node in random.sample(nodes, len(nodes))} == in_order


@pytest.mark.parametrize(
    ("code", "severity"),
    [
        ("for x in loader: READ", "warning"),
        ("for x in xs: READ", "info"),
        ("for x in loader:\n if args.stats: READ", "info"),
        ("for x in loader:\n if args.stats: pass\n else: READ", "warning"),
        ("def __init__(stats=True): pass\nfor x in loader:\n if self.stats: READ", "warning"),
        ("def fit(loader, stats=False):\n for x in loader:\n  if stats: READ", "info"),
        ("if args.fit:\n for x in loader: READ", "warning"),
        ("def f(): READ\ndef forward():\n if c and self.wide: f()", "info"),
        ("def f(): READ\ndef forward():\n if self.wide: f()\n f()", "warning"),
        ("def forward(xs):\n if self.wide:\n  for x in xs: READ", "info"),
        ("def my_step(x):\n x.backward()\n return x.item()", "info"),
        ("def f(): READ\nfor x in loader: f(); x.backward()", "warning"),
        ("def f(): READ\nfor x in loader: f()", "warning"),
        ("def f(): READ\nfor x in loader: f()\nfor x in loader: f(); x.backward()", "warning"),
        ("for x in loader: kept.append(x.cuda().cpu())", "info"),
        ("for x in loader: kept.append(x.cuda().cpu()); opt.step()", "warning"),
        ("for x in loader: log(x.cuda().cpu()); opt.step()", "warning"),
        ("for x in loader: y = match(x.cuda().cpu()); opt.step()", "info"),
        ("for x in loader: y = table[x.cuda().cpu()]; opt.step()", "info"),
        ("def forward(x): return x.cpu()", "info"),
        ("with torch.no_grad():\n for x in loader: n = x.cuda().item()", "info"),
        ("with torch.no_grad():\n for x in loader: n += x.cuda().item()", "warning"),
        ("with torch.no_grad():\n for x in loader: meter.update(x.cuda().item())", "warning"),
        ("def forward(x): return torch.tensor([0] * len(x), device=x.device)", "info"),
        ("for x in torch.utils.data.DataLoader(d): x.cuda().backward()", "warning"),
        ("for x in torch.utils.data.DataLoader(d): x.cuda()", "info"),
        ("for x in torch.utils.data.DataLoader(d, pin_memory=True): x.cuda().backward()", "warning"),
        ("for x in torch.utils.data.DataLoader(d, pin_memory=True): x.cuda()", "info"),
        ("def forward(x): return x.cpu().sin().cuda()", "warning"),
        ("def forward(x, first=False):\n if first is True: READ", "info"),
        ("def forward(self):\n if self.training: pass\n else: READ", "warning"),
        ("def forward(self):\n if not self.training: READ", "warning"),
        ("def forward():\n if not self.wide: pass\n else: READ", "info"),
        ("def forward():\n if self.wide is False: READ", "warning"),
        ("def forward(self):\n if self.training: READ\n else: pass", "warning"),
        ("for x in loader:\n n = READ\n if n > 9: raise E", "info"),
        ("def forward(x: torch.Tensor): return x.sort().values[:, :2]", "warning"),
        ("def validation_step(self, x: torch.Tensor): return x.sort().values[:, :2]", "info"),
        ("def forward(x): return x[x > 0].mean()", "warning"),
        ("def forward(x): return x[x > 0]", "info"),
        ("def forward(x):\n n = x.sum().item()\n return x.view(n, -1)", "info"),
        ("def forward(x):\n n = x.sum().item()\n return x / n", "warning"),
        ("def f(x): return x.item() if torch.is_tensor(x) else x\ndef forward(x): f(x.cuda())", "warning"),
        ("for x in loader:\n if x.cuda().sum() > 9: raise E", "info"),
        ("for x in loader: assert x.cuda().all()", "info"),
        ("for x in loader:\n if x.cuda().isnan().any(): x = None", "info"),
        ("for x in loader:\n if x.cuda().any(): x = None", "info"),
        ("for x in loader:\n if x.cuda().any(): x = x * 2", "warning"),
        ("def forward(xs: list):\n if len(xs) == 0: READ", "info"),
        ("def forward(x):\n if x.shape[0] == 1: READ", "warning"),
        ("def forward(x: torch.Tensor): return max(x)", "warning"),
        ("def forward(x: torch.Tensor): return max(x.cuda())", "error"),
        ("def helper(x: torch.Tensor): return max(x)", "warning"),
        ("def helper(x: torch.Tensor): return max(x)\nhelper(it)", "info"),
        ("for x in loader: kept = torch.cat([kept, x.cuda()])", "error"),
        ("def forward(xs, kept):\n for x in xs: kept = torch.cat([kept, x])", "info"),
    ],
)
def test_severity_says_what_a_finding_is_worth(code, severity):
    [finding] = torchlint.lint_source("import torch\n" + code.replace("READ", READ), ignore=["TL303"])
    assert finding.severity == severity


@pytest.mark.parametrize("extra", ["import numpy", "# set_default_validate_args, set_default_dtype and cuda"])
def test_an_import_of_numpy_or_a_comment_changes_nothing(extra):
    source = "import torch\ndef forward(x):\n torch.distributions.Normal(x, 1)\n torch.ones(1).float()\n it.item()\n"
    assert len(torchlint.lint_source(source)) == 3
    assert torchlint.lint_source(source + extra) == torchlint.lint_source(source)


def test_a_function_that_set_up_launches_is_not_taken_to_work_on_the_host():
    assert heats("def setup(): launch(main)\ndef main():\n for x in loader: it.sum(dim=0).item()") != []
