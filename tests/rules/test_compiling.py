"""What TL701 and TL702 say of compiled code, held against what the installed Dynamo does with the same code."""

import textwrap

import pytest
import torch
from in_project import files_in, lint_project
from torch._dynamo.exc import TorchDynamoException
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from torchlint import lint_source
from torchlint.driver.baseline import new_findings
from torchlint.files.code import Code
from torchlint.lint.fingerprints import fingerprints

pytestmark = pytest.mark.filterwarnings("ignore")

CAPTURES = ("capture_scalar_outputs", "capture_dynamic_output_shape_ops")
FUNCTION = """\
import copy, gc, logging, math, random, time, warnings
import numpy as np
import torch
import torch.nn.functional as F
logger, learnt = logging.getLogger("compiled"), torch.ones(4, requires_grad=True)
{settings}
@torch.compile(backend=backend, fullgraph={fullgraph})
def f(x: torch.Tensor, ids: torch.Tensor, given: torch.Tensor):
    x = x.sin() + 2
{body}
    return x.cos()
"""

# These break the graph unless the option of that position in CAPTURES, or `fullgraph=True`, is set.
SCALARS = [
    "x = x * x.sum().item()",
    "x = x * float(x.sum())",
    "x = x * int(ids.sum())",
    "x = x * bool(ids.any())",
    "x = x * ids.tolist()[0]",
    "x = x + x[: ids.max()].sum()",
    "x = x + torch.ones(ids.max(), device=x.device).sum()",
]
SHAPES = [
    "x = x + x[x > 2].sum()",
    "x = x + ids.nonzero().sum()",
    "x = x + ids.argwhere().sum()",
    "x = x + torch.where(ids > 0)[0].sum()",
    "x = x + x.masked_select(x > 2).sum()",
    "x = x + ids.unique().sum()",
    "x = x + ids.unique_consecutive().sum()",
    "x = x + ids.bincount().sum()",
    "x = x + x.repeat_interleave(ids).sum()",
]
BREAKS = [
    "print('here')",
    "logger.debug('here')",
    "logging.info('here')",
    "warnings.warn('here')",
    "time.time()",
    "time.perf_counter()",
    "time.monotonic()",
    "time.sleep(0)",
    "gc.collect(0)",
    "torch.manual_seed(0)",
    "if random.random() < 2: x = -x",
    "if np.random.rand() < 2: x = -x",
    "x = x * np.random.rand()",
    "time.process_time()",
    "(x * learnt).sum().backward()",
    "given.requires_grad_()",
    "x = copy.deepcopy(x)",
    "x = x * any(x > 0)",
    "x = x * all(x > 0)",
    "x = x * sorted(x)[0]",
    "x = x * x.float().tolist()[0]",
    "x = x * torch.equal(x, x + 1)",
    "x = x * torch.allclose(x, x + 1)",
    "x = x * x.sum().is_nonzero()",
    "x = x + F.one_hot(ids).sum()",
    "x = torch.distributions.Normal(x, 1.0, validate_args=True).mean",
    "x = x * len(range(ids.max()))",
    "x = x * math.sqrt(x.sum())",
    "x = x * [1, 2, 3, 4][ids.max()]",
    "x = x * x[x.argmax()]",
    "if x.sum() > 0: x = -x",
    "if x.sum().item() > 0: x = -x",
    "v = x.sum().item()\nif v > 0: x = -x",
    "if not x.any(): x = -x",
    "if x.dim() == 1 and x.any(): x = -x",
    "x = -x if x.any() else x",
    "while x.sum() < 0: x = -x",
    "assert x.min() > 0, f'in {x.shape}'",
]
WHOLE = [
    "x = x * math.sqrt(x.shape[0]) * float(len(x)) * int(x.size(0))",
    "x = x + x[: x.shape[0] // 2].sum() + x[ids] + x[[0, 2]].sum()",
    "x = torch.from_numpy(x.cpu().numpy() * 2)",
    "x[x > 2] = 0",
    "x = torch.where(x.sum() > 0, x, -x)",
    "x = x + x.index_select(0, x.argmax())",
    "x = x + F.one_hot(ids, 4).sum() + x.repeat_interleave(2).sum()",
    "x = x + x.repeat_interleave(ids, output_size=6).sum()",
    "x = x + torch.nonzero_static(ids, size=2).sum()",
    "x = x + max(x.sum(), x.mean()) + sum(x)",
    "x = x + torch.linalg.inv(x.diag()).sum()",
    "x = torch.distributions.Normal(x, 1.0).log_prob(x)",
    "given.detach().requires_grad_()",
    "given.requires_grad_(False)",
    "x = x * torch.tensor(2.0) * len(sorted(x.shape)) * copy.deepcopy([2])[0]",
    "assert x.min() > 0",
    "assert x.min() > 0, 'not positive'",
    "assert x.dim() == 1, f'in {x.shape}'",
    "if x.dim() == 1 and given is not None: x = -x",
    "torch.cuda.empty_cache()",
    "if not torch.compiler.is_compiling(): print('here')",
    "if torch.compiler.is_compiling(): x = -x\nelse: print('here')",
    "torch.compiler.is_compiling() or print('here')",
    "if torch.compiler.is_compiling(): return x\nprint('here')",
]


@pytest.fixture(autouse=True)
def _leave_torch_as_it_was(monkeypatch):
    """A process's first `torch.compile` switches the validation of distributions off for good."""
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", False)
    with torch._dynamo.config.patch(dict.fromkeys(CAPTURES, False)):
        yield
    torch._dynamo.reset()


def graphs(source, run):
    """The graphs that Dynamo makes while `run` uses the program's variables."""
    made = []

    def backend(graph, inputs):
        made.append(graph)
        return graph.forward

    torch._dynamo.reset()
    namespace = {"backend": backend, "__name__": "compiled"}
    exec(source, namespace)
    run(namespace)
    return made


def function(body, fullgraph=False, capture=None):
    settings = f"torch._dynamo.config.{capture} = True" if capture else ""
    return FUNCTION.format(body=textwrap.indent(body, "    "), fullgraph=fullgraph, settings=settings)


def call(namespace):
    namespace["f"](torch.rand(4), torch.tensor([0, 1, 2, 3]), torch.ones(4))


def ops(graph):
    return {node.target for node in graph.graph.nodes}


def is_whole(source):
    try:
        made = graphs(source, call)
    except GuardOnDataDependentSymNode:  # A captured number that Python needs after all.
        return False
    except TorchDynamoException:
        assert "fullgraph=True" in source
        return False
    return len(made) == 1 and "sin" in ops(made[0]) and ("cos" in ops(made[0]) or "return x\n" in source)


def claims(source, code="TL701"):
    return [finding.summary for finding in lint_source(source, select=[code, "TL001"])]


@pytest.mark.parametrize("body", SCALARS + SHAPES + BREAKS + WHOLE)
def test_a_break_is_reported_where_dynamo_splits_the_graph(body):
    source = function(body)
    assert (is_whole(source), len(claims(source))) == ((True, 0) if body in WHOLE else (False, 1))


@pytest.mark.parametrize("body", SCALARS + SHAPES + BREAKS)
def test_fullgraph_refuses_what_it_is_said_to(body):
    source = function(body, fullgraph=True)
    refusals = ["is refused" in claim for claim in claims(source)]
    assert (is_whole(source), refusals) == ((False, [True]) if body in BREAKS else (True, []))


@pytest.mark.parametrize(
    ("body", "capture"),
    [
        *((body, CAPTURES[0]) for body in SCALARS + SHAPES[:1]),
        *((body, CAPTURES[1]) for body in SHAPES + SCALARS[:1]),
        *((body, CAPTURES[0]) for body in BREAKS if any(word in body for word in ("item", "tolist", "max()", "math"))),
        ("x = x + F.one_hot(ids).sum()", CAPTURES[1]),
    ],
)
def test_an_option_allows_what_it_is_said_to(body, capture):
    source = function(body, capture=capture)
    assert is_whole(source) == (not claims(source))


@pytest.mark.parametrize("header", ["for _ in range(2):", "n = 2\nwhile n:\n    n -= 1"])
@pytest.mark.parametrize("body", [SCALARS[0], SHAPES[0], "print('here')", "if x.sum() > 0: x = -x"])
def test_a_break_in_a_loop_leaves_the_whole_function_uncompiled(header, body):
    source = function(f"{header}\n    {body}")
    [claim] = claims(source)
    assert "leaves this whole function uncompiled" in claim and graphs(source, call) == []


@pytest.mark.parametrize("body", ["print('here')", "x = x * sum([x.sum().item() for _ in range(2)])"])
def test_a_break_outside_a_loop_statement_leaves_the_rest_compiled(body):
    source = function(body)
    [claim] = claims(source)
    assert "uncompiled" not in claim and {"sin", "cos"} <= set().union(*map(ops, graphs(source, call)))


MODULE = """\
import torch
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.n, self.rate, self.kept = 0, 1.0, []
        self.register_buffer("seen", torch.zeros(()))
        self.weight = torch.nn.Parameter(torch.ones(3))
    def forward(self, x: torch.Tensor):
{body}
        return x.cos()
net = torch.compile(Net(), backend=backend, dynamic={dynamic})
"""
CALLS = 5


@pytest.mark.parametrize(
    ("body", "growing", "dynamic", "recompiles"),
    [
        ("self.n += 1", None, None, True),
        ("self.n -= 1", None, None, True),
        ("self.n = self.n + 1", None, None, True),
        ("self.n += 1", None, True, True),
        ("self.kept.append(x)", None, None, True),
        ("self.kept.append(x)", None, True, True),
        ("for _ in range(x.shape[0]): x = x / 2", 0, None, True),
        ("for _ in range(1, len(x)): x = x / 2", 0, None, True),
        ("for row in x: x = x + row", 0, None, True),
        ("n = x.size(1)\nfor _ in range(n): x = x / 2", 1, True, True),
        ("self.seen += 1", None, None, False),
        ("self.rate += 0.5", None, None, False),
        ("self.n = 0\nself.n += 1", None, None, False),
        ("self.kept = []\nself.kept.append(x)", None, None, False),
        ("self.kept.append(x)\nx = self.kept.pop()", None, None, False),
        ("kept = []\nkept.append(x)", None, None, False),
        ("if not torch.compiler.is_compiling(): self.n += 1", None, None, False),
        ("for _ in range(x.shape[1]): x = x / 2", 0, None, False),
        ("for _ in range(3): x = x / 2", 0, True, False),
        ("for weight in self.weight: x = x * weight", 0, None, False),
    ],
)
def test_a_recompile_is_reported_where_each_call_compiles(body, growing, dynamic, recompiles):
    def run(namespace):
        for number in range(CALLS):
            namespace["net"](torch.ones([7 + number if dim == growing else 4 for dim in range(2)]))

    source = MODULE.format(body=textwrap.indent(body, " " * 8), dynamic=dynamic)
    assert len(graphs(source, run)) in ((CALLS,) if recompiles else (1, 2))
    assert len(claims(source, "TL702")) == recompiles


def test_dynamo_gives_up_when_it_is_said_to():
    source = MODULE.format(body="        self.n += 1", dynamic=None)
    made = graphs(source, lambda namespace: [namespace["net"](torch.ones(2)) for _ in range(12)])
    assert claims(source, "TL702")[0].endswith(f"gives up after {len(made)}")


NET = "class Net(torch.nn.Module):\n def forward(self, x): print(x.shape)"
REGIONS = {
    "a decorator": "@torch.compile\ndef f(x): print(1)  # TL701\ndef g(x): print(1)",
    "a decorator with options": "@torch.compile(mode='max-autotune')\ndef f(x): print(1)  # TL701",
    "a function that is handed over": "def f(x): print(1)  # TL701\nfast = torch.compile(f)",
    "an alias": "from torch import compile as jit\ndef f(x): print(1)  # TL701\nfast = jit(f)",
    "a module": f"{NET}  # TL701\n def show(self): print(1)\nnet = torch.compile(Net().cuda())",
    "the method": f"{NET}  # TL701\nnet = Net()\nnet.compile()",
    "a module that is not compiled": f"{NET}\nimport re\nnet, pattern = Net(), re.compile('a')",
    "disable=True": f"{NET}\nnet = torch.compile(Net(), disable=True)",
    "a submodule": f"{NET}  # TL701\nclass Outer(torch.nn.Module):\n def __init__(self):\n  print(1)\n"
    "  self.parts = torch.nn.Sequential(*[Net() for _ in range(2)])\n"
    " def forward(self, x): return self.parts(x)\nnet = torch.compile(Outer())",
    "a disabled helper": "@torch.compile\ndef f(x): g(x)\n@torch.compiler.disable\ndef g(x): print(1); h(x)\n"
    "def h(x): print(1)",
    "a helper disabled by a call": "def g(x): print(1)\ng = torch.compiler.disable(g)\n@torch.compile\ndef f(x): g(x)",
    "a helper for eager runs": "def g(x): print(1)\n@torch.compile\ndef f(x):\n"
    " if not torch.compiler.is_compiling(): g(x)",
    "an error path": "@torch.compile\ndef f(x):\n if x.dim() > 2:\n  print(x.shape)\n  raise ValueError",
    "a helper in another file": "from b import g\n@torch.compile\ndef f(x): g(x)\n"
    "#: b.py\ndef g(x): print(1)  # TL701\ndef h(x): print(1)",
    "a module in another file": f"{NET}  # TL701\n#: b.py\nimport torch, a\nnet = torch.compile(a.Net())",
    "a submodule in a third file": f"{NET}  # TL701\n#: b.py\nimport torch, a\nclass Outer(torch.nn.Module):\n"
    " def __init__(self): self.net = a.Net()\n def forward(self, x): return self.net(x)\n"
    "#: c.py\nimport b\nnet = b.Outer()\nnet.compile()",
    "an option in another file": "@torch.compile\ndef f(x: torch.Tensor):\n x.sum().item()\n x.nonzero()  # TL701\n"
    "#: b.py\nimport torch\ntorch._dynamo.config.capture_scalar_outputs = True",
}


@pytest.mark.parametrize("text", REGIONS.values(), ids=REGIONS)
def test_what_compile_reaches(text):
    files = files_in(f"#: a.py\nimport torch\n{text}\n")
    for name, findings in lint_project(files, select=("TL701", "TL001")).items():
        marked = [(row, "TL701") for row, line in enumerate(files[name].splitlines(), 1) if line.endswith("# TL701")]
        assert [(finding.location.row, finding.code) for finding in findings] == marked


ALWAYS = "@torch.compile\ndef a_step(x): return work(x)"
SOMETIMES = {
    "under a flag": "def a_step(x): return work(x)\nif args.compile: a_step = torch.compile(a_step)",
    "disabled by a flag": "@torch.compile(disable=args.eager)\ndef a_step(x): return work(x)",
    "with an eager caller": f"{ALWAYS}\ndef b_step(x): return work(x)",
}
NEVER = "def a_step(x): return work(x)"


def program(body, callers=ALWAYS):
    return f"import gc, torch\ndef work(x: torch.Tensor):\n    {body}\n{callers}\n"


def codes(source, **settings):
    return [finding.code for finding in lint_source(source, **settings)]


@pytest.mark.parametrize(
    ("code", "body"),
    [
        ("TL401", "return x.max(1)[0]"),
        ("TL402", "return (x + 1).float().half()"),
        ("TL106", "return torch.distributions.Normal(x, 1.0)"),
        ("TL106", "return torch.distributions.Normal(x, x, validate_args=False).sample()"),
    ],
)
def test_what_the_compiler_removes_is_dropped_only_where_it_always_runs(code, body):
    assert codes(program(body)) == []
    for callers in (*SOMETIMES.values(), NEVER):
        assert codes(program(body, callers)) == [code], callers


@pytest.mark.parametrize(
    ("code", "body"),
    [
        ("TL101", "return x.sum().item()"),
        ("TL101", "print(x.sum())"),
        ("TL103", "if x.sum() > 0: return x"),
        ("TL101", "if x.sum().item() > 0: return x"),
        ("TL104", "return x[x > 0].sum()"),
        ("TL105", "gc.collect()"),
        ("TL106", "return x[x.argmax()]"),
        ("TL202", "return any(x > 0)"),
    ],
)
def test_one_cause_has_one_finding(code, body):
    assert codes(program(body)) == ["TL701"]
    assert codes(program(body), ignore=["TL701"]) == codes(program(body, NEVER)) == [code]
    for callers in SOMETIMES.values():
        [finding] = lint_source(program(body, callers))
        assert finding.code == code and "It also breaks the graph" in finding.summary


def test_a_wait_that_breaks_nothing_keeps_its_finding():
    assert codes(program("return x.sum().item()", ALWAYS.replace("compile", "compile(fullgraph=True)"))) == ["TL101"]


def test_a_loop_over_elements_says_that_it_recompiles():
    [finding] = lint_source(program("for i in range(len(x)): x[i] = x[i] * 2"))
    assert finding.code == "TL201" and "compiles it again for each new size" in finding.summary


@pytest.mark.parametrize(("excused", "left"), [("TL101", []), ("TL701", []), ("TL104", ["TL701"])])
def test_a_comment_for_the_replaced_finding_excuses_the_break(excused, left):
    found = codes(program(f"return x.sum().item()  # noqa: {excused}"))
    assert [code for code in found if code != "TL002"] == left and (left or found == [])


@pytest.mark.parametrize("body", ["return x.sum().item()", "if x.sum().item() > 0: return x", "print(x.sum())"])
def test_a_baseline_of_the_replaced_finding_excuses_the_break(body):
    before, after = program(body, NEVER), program(f"{body}\n    print('new')")
    recorded = fingerprints(Code.script(before), lint_source(before))
    assert [entry.code for entry in recorded] == ["TL101"] and codes(after) == ["TL701", "TL701"]
    assert [finding.location.row for finding in new_findings(recorded, Code.script(after), lint_source(after))] == [4]


def test_a_break_in_the_test_of_a_while_only_splits_the_graph():
    source = "import torch\n@torch.compile(backend=backend)\n"
    source += "def f(x: torch.Tensor):\n x = x.exp()\n while x.sum() < 0: x = -x\n"
    graphs = []
    namespace = {"backend": lambda graph, _: graphs.append(graph) or graph}
    torch._dynamo.reset()
    exec(source, namespace)
    namespace["f"](torch.ones(2))
    [finding] = lint_source(source)
    assert graphs and "whole function" not in finding.summary
