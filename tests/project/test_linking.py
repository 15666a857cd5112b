"""What files tell each other. A line that ends in `# TLnnn` must have that finding, and no other line may have any."""

import re

import pytest
from harness import notebook
from hypothesis import given, settings
from hypothesis import strategies as st
from in_project import files_in, lint_project

READ = "torch.ones(1, device='cuda').item()"
HELPER = f"import torch\ndef f(x): {READ}  # TL101\n"
IDLE = HELPER.replace("  # TL101", "")
METHOD = f"import torch\nclass A:\n def go(self): {READ}  # TL101\nclass Other:\n def go(self): {READ}\n"
LOOP = "for x in loader:"

IMPORTS = {
    "a neighbour": {"a/util.py": HELPER, "b/util.py": IDLE, "a/run.py": f"import util\n{LOOP} util.f(x)"},
    "an alias": {"util.py": HELPER, "run.py": f"from util import f as g\n{LOOP} g(x)"},
    "a src layout": {"src/p/__init__.py": "", "src/p/u.py": HELPER, "bin/run.py": f"import p.u\n{LOOP} p.u.f(x)"},
    "a namespace package": {"p/q/u.py": HELPER, "run.py": f"from p.q import u\n{LOOP} u.f(x)"},
    "a package anywhere": {"lib/p/__init__.py": HELPER, "run.py": f"from p import f\n{LOOP} f(x)"},
    "a relative import": {"p/u.py": HELPER, "p/q/u.py": IDLE, "p/q/run.py": f"from ..u import f\n{LOOP} f(x)"},
    "from dot": {"p/u.py": IDLE, "p/q/u.py": HELPER, "p/q/run.py": f"from . import u\n{LOOP} u.f(x)"},
    "a re-export": {
        "p/__init__.py": "from .u import f as g",
        "p/u.py": HELPER,
        "r.py": f"from p import g\n{LOOP} g(x)",
    },
    "stars": {"p/__init__.py": "from .u import *", "p/u.py": HELPER, "run.py": f"from p import *\n{LOOP} f(x)"},
    "a module's namesake": {
        "p/__init__.py": "from .f import f",
        "p/f.py": HELPER,
        "r.py": f"from p import f\n{LOOP} f(x)",
    },
    "inside a function": {"u.py": HELPER, "run.py": f"def main():\n from u import (\n f,\n )\n {LOOP} f(x)"},
    "a cycle": {"u.py": "from v import *\n" + HELPER, "v.py": f"from u import *\nfrom v import g\n{LOOP} f(g(x))"},
    "the standard library": {"a/random.py": IDLE, "a/run.py": f"import random\n{LOOP} random.f(x)"},
    "a notebook": {"u.py": HELPER, "n.ipynb": notebook("from u import f", f"%time 1\n{LOOP} f(x)")},
    "a test": {"u.py": IDLE, "tests/test_u.py": f"from u import f\n{LOOP} f(x)"},
    "an interval": {"u.py": IDLE, "run.py": f"from u import f\n{LOOP}\n if n % 50 == 0: f(x)"},
    "a broken file": {
        "u.py": HELPER,
        "run.py": f"from u import f\nimport bad\n{LOOP} f(bad.g())",
        "bad.py": "def g(:  # TL001",
    },
}
OBJECTS = {
    "a variable": f"from a import A\nit = A()\n{LOOP} it.go()",
    "a main guard": f"from a import A\nif __name__ == '__main__':\n it = A()\n {LOOP} it.go()",
    "an attribute": "from a import A\nclass B:\n def __init__(self): self.it = A()\n def forward(self): self.it.go()",
    "an argument": f"from a import A\ndef fit(it):\n {LOOP} it.go()\nfit(A().to('cuda'))",
    "a constructor's argument": "from a import A\nclass B:\n def __init__(self, it): self.it = it\n"
    " def forward(self): self.it.go()\nB(it=A())",
    "an annotation": f"from a import A\ndef fit(it: 'A' | None):\n {LOOP} it.go()",
    "a factory": f"from a import A\ndef make(): return 1, A()\n_, it = make()\n{LOOP} it.go()",
    "a list": f"from a import A\ndef fit():\n parts = [A() for _ in n]\n {LOOP}\n  for it in parts: it.go()",
    "a dict": f"from a import A\nparts = {{'a': A()}}\n{LOOP} parts['a'].go()",
    "a list that grows": "from a import A\nclass B:\n def __init__(self):\n  self.all = []\n  self.all.append(A())\n"
    " def forward(self):\n  for it in self.all: it.go()",
    "a property": "from a import A\nclass B:\n @property\n def it(self): return A()\n def forward(self): self.it.go()",
    "a base": "from a import A\nclass B(A):\n def forward(self): self.go()",
    "super": "from a import A\nclass B(A):\n def go(self): super().go()\n def forward(self): self.go()",
}
TEXTS = {
    "an override": f"""
        #: base.py
        class Base:
            def go(self): pass
            def forward(self): self.go()
        #: sub.py
        import torch, base
        class Sub(base.Base):
            def go(self): {READ}  # TL101
    """,
    "a sibling's override": f"""
        #: a.py
        import torch
        class Base:
            def go(self): pass
        class One(Base):
            def go(self): {READ}
        #: b.py
        from a import Base, One
        class Two(Base):
            def forward(self): self.go()
    """,
    "a subclass that is never made": f"""
        #: a.py
        import torch
        class Base:
            def go(self): pass
        class Sub(Base):
            def go(self): {READ}
        #: run.py
        from a import Base
        it = Base()
        {LOOP} it.go()
    """,
    "batches that may have been moved": """
        #: a.py
        import torch
        def hits(logits: torch.Tensor, y: torch.Tensor): return (logits.argmax(dim=1) == y).sum().item()  # TL101
        #: run.py
        from a import hits
        def main(model, loader):
            for x, y in loader: hits(model(x), y)
    """,
    "what the hot calls pass": f"""
        #: a.py
        import torch
        def unpacked(x: torch.Tensor): return x.sum().item()  # TL101
        def on_host(x: torch.Tensor): return x.sum().item()
        #: run.py
        import torch
        from a import on_host, unpacked
        unpacked(torch.ones(1)), on_host(torch.ones(1, device="cuda"))
        {LOOP} unpacked(*x), on_host(torch.ones(1))
    """,
    "a step whose loop is not seen": f"""
        #: agent.py
        from a import report
        class Agent:
            def update(self, batch): self.learn(batch); report()
            def learn(self, batch): self.optimizer.step()
        #: a.py
        import torch
        def report(): {READ}  # TL101
    """,
    "a name that one class has": f"""
        #: a.py
        import torch
        class A:
            def advance(self): {READ}  # TL101
            def shared(self): {READ}
        class B:
            def shared(self): pass
        #: run.py
        def fit(it):
            {LOOP} it.advance(); it.shared()
    """,
    "a name of several words that a few classes have": f"""
        #: a.py
        import torch
        class A:
            def advance_clock(self): {READ}  # TL101
        #: b.py
        import torch
        class B:
            def advance_clock(self): {READ}  # TL101
        #: run.py
        def fit(it):
            {LOOP} it.advance_clock()
    """,
    "a name that too many classes have": "#: a.py\nimport torch\n"
    + "".join(f"class A{n}:\n def advance_clock(self): {READ}\n" for n in range(9))
    + f"#: run.py\ndef fit(it):\n {LOOP} it.advance_clock()",
    "a variable named after its class": f"""
        #: a.py
        import torch
        class SACAgent:
            def update(self): {READ}  # TL101
        class Schedule:
            def update(self): {READ}
        #: run.py
        def fit(agent, it):
            {LOOP} agent.update(); it.update()
    """,
    "DDP in a caller": """
        #: a.py
        def wrapped(model, loader, opt):
            for step, x in enumerate(loader):
                model(x).backward()  # TL801
                if step % 4 == 3: opt.step()
        def bare(model, loader, opt):
            for step, x in enumerate(loader):
                model(x).backward()
                if step % 4 == 3: opt.step()
        #: run.py
        import a
        from torch.nn.parallel import DistributedDataParallel
        def main(net, loader, opt): a.wrapped(DistributedDataParallel(net), loader, opt)
        def alone(net, loader, opt): a.bare(net, loader, opt)
    """,
    "eval in a caller": f"""
        #: a.py
        import torch
        def sweep(model, loader):
            {LOOP} sink.add(model(x.cuda()))  # TL502
        def guarded(model, loader):
            {LOOP} sink.add(model(x.cuda()))
        def switched_back(model, loader):
            {LOOP} sink.add(model(x.cuda()))
        #: run.py
        import a, torch
        def main(model, loader):
            model.eval()
            a.sweep(model, loader)
            with torch.no_grad(): a.guarded(model, loader)
            model.train()
            a.switched_back(model, loader)
    """,
    "a helper's result from the host": """
        #: a.py
        import torch
        def window(n): return torch.ones(n) / n
        def placed(n, device): return torch.ones(n, device=device) / n
        def read(name): return torch.load(name)
        #: run.py
        import torch, a
        def forward(x: torch.Tensor, n, name):
            x = x * a.window(n).to(x.device)  # TL303
            x = x * a.placed(n, x.device).to(x.device)
            return x * a.read(name).to(x.device)
    """,
    "a pinned loader from a factory": """
        #: a.py
        from torch.utils.data import DataLoader
        def make(data): return DataLoader(data, num_workers=2, pin_memory=True)
        #: run.py
        import torch, a
        def fit(model, data):
            for x, y in a.make(data):
                x = x.cuda()  # TL305
                model(x, y.cuda(non_blocking=True)).backward()
    """,
    "a meter that keeps a graph": f"""
        #: a.py
        class Keeping:
            def note(self, value): self.total += value  # TL501
        class Fed:
            def note(self, value): self.total += value
        #: run.py
        import torch, a
        def fit(model, loader):
            keeping, fed = a.Keeping(), a.Fed()
            {LOOP}
                loss = model(x.cuda()).sum()
                loss.backward()
                keeping.note(loss)
                fed.note(loss.detach())
    """,
    "a called object": f"""
        #: a.py
        import torch
        class A:
            def __call__(self): {READ}  # TL101
        #: run.py
        from a import A
        it = A()
        {LOOP} it()
    """,
    "a callback and a hook": f"""
        #: a.py
        import torch
        def back(): {READ}  # TL101
        def spy(grad): {READ}  # TL101
        def kept(): {READ}
        #: trainer.py
        class Trainer:
            def __init__(self, after, unused): self.after = after
            def fit(self):
                {LOOP} self.after()
        #: run.py
        from a import back, kept, spy
        from trainer import Trainer
        Trainer(back, kept)
        weight.register_post_accumulate_grad_hook(spy)
    """,
    "a loop that trains through another file": """
        #: agent.py
        def learn(x): x.backward()
        #: run.py
        import torch
        from agent import learn
        for i in range(n):
            learn(i)
            torch.cuda.empty_cache()  # TL105
    """,
    "an epoch through another file": f"""
        #: engine.py
        def one_pass():
            {LOOP} x.backward()
        #: run.py
        import torch
        from engine import one_pass
        for i in range(n):
            one_pass()
            {READ}
    """,
    "an interval that another file tests for": f"""
        #: a.py
        import torch
        def report(): {READ}
        def is_due(step, every):
            if every == 0: return False
            return step > 0 and step % every == 0
        #: run.py
        import torch
        from a import is_due, report
        {LOOP}
            if c and is_due(n, 50):
                report()
                {READ}
    """,
    "a self that is narrowed": f"""
        #: a.py
        import torch
        class A:
            def go(self):
                if isinstance(self, Mixin): self.more(self)
            def more(self, other): {READ}
        #: run.py
        import a
        a.A().go()
    """,
    "a step's name that runs once": f"""
        #: a.py
        import torch
        def final_loss(x): {READ}
        def unseen_loss(x): {READ}  # TL101
        #: run.py
        from a import final_loss
        final_loss(1)
    """,
    "arguments": f"""
        #: a.py
        def of_tensor(x): return x if x > 0 else -x  # TL103
        def hands_on(x): return of_tensor(x)
        def of_mask(x, keep): return x[keep]  # TL104
        def number_loss(x): return x if x.sum() > 0 else 0
        def of_list(xs): return [float(x) for x in xs]  # TL101
        #: run.py
        import numpy, torch, a
        {LOOP}
            t = x.cuda().sum()
            a.hands_on(t), a.of_mask(t, t > 0), a.number_loss(numpy.ones(3)), a.of_list([t, t])
    """,
    "results": """
        #: a.py
        import dataclasses, torch
        def arrays(x): return [row for row in x.cpu().numpy()]
        def pair(): return 1, torch.ones(1, device="cuda").sum()
        def same(x): return x
        @dataclasses.dataclass
        class Sample:
            reward: torch.Tensor
            count: int
        def draw(): return Sample(1, 2)
        #: run.py
        import torch
        from a import arrays, draw, pair, same
        class Net(torch.nn.Module):
            def __init__(self, x: torch.Tensor):
                self.rows = arrays(x)
            def forward(self, x: torch.Tensor):
                self.rows[0].sum().item()
                n, total = pair()
                range(n)
                range(total)  # TL101
                float(draw().reward)  # TL101
                float(draw().count)
                same(torch.ones(3)).sum().item()
    """,
    "what a base sets": """
        #: base.py
        import torch
        class Base:
            def __init__(self): self.total = torch.zeros(1, device="cuda")
        #: sub.py
        from base import Base
        class Sub(Base):
            def forward(self): return float(self.total)  # TL101
    """,
    "grad mode": """
        #: a.py
        import torch
        def rate(net, x):
            net.eval()
            return net(x.cuda())
        def rank(net, x):
            net.eval()
            return net(x.cuda())  # TL502
        #: run.py
        import torch
        from a import rank, rate
        with torch.no_grad():
            rate(net, x)
        rank(net, x)
    """,
    "a loader": """
        #: feeds.py
        from torch.utils.data import DataLoader
        def make(data): return DataLoader(data, num_workers=4, pin_memory=True)  # TL305
        def make_other(data): return DataLoader(data, num_workers=4, pin_memory=True)
        #: engine.py
        import torch
        def one_pass(feed):
            for rows in feed:
                rows.to("cuda", non_blocking=True)
                torch.cuda.empty_cache()  # TL105
        #: run.py
        import engine, feeds
        def main():
            feed, other = feeds.make(data), feeds.make_other(data)
            for epoch in range(9): engine.one_pass(feed)
    """,
    "a helper that syncs": """
        #: util.py
        import torch
        def settle(): torch.cuda.synchronize()
        #: run.py
        import time, torch
        from util import settle
        x = torch.ones(9, device="cuda")
        x @ x
        t = time.time()
        settle()
        print(time.time() - t)  # TL601
    """,
}
PROJECTS = {
    **IMPORTS,
    **{f"an object through {name}": {"a.py": METHOD, "run.py": text} for name, text in OBJECTS.items()},
    **{name: files_in(text) for name, text in TEXTS.items()},
}


def places(findings):
    return [(name, finding.location.row, finding.code) for name, found in findings.items() for finding in found]


@pytest.mark.parametrize("files", PROJECTS.values(), ids=PROJECTS)
def test_the_marked_lines_are_found_whichever_files_are_named(files):
    lines = ((name, row, line) for name, text in files.items() for row, line in enumerate(text.splitlines(), 1))
    marked = [(name, row, mark[1]) for name, row, line in lines if (mark := re.search(r"# (TL\d+)$", line))]
    together = lint_project(files)
    assert places(together) == marked
    for name in files:
        assert [found.message for found in lint_project(files, [name])[name]] == [f.message for f in together[name]]


@pytest.mark.parametrize(
    ("line", "on", "off"),
    [
        (
            "torch.distributions.Normal(x, x)",
            "torch.distributions.Distribution.set_default_validate_args(False)",
            "torch.distributions.Distribution.set_default_validate_args(True)",
        ),
        ("scaler.step(opt)", "torch.optim.Adam(weights, fused=True)", "torch.optim.Adam(weights, fused=False)"),
    ],
)
def test_a_switch_counts_in_whichever_file_it_stands(line, on, off):
    def found(other):
        step = f"import torch\ndef a_step(x: torch.Tensor, scaler, opt): {line}"
        return places(lint_project({"a.py": step, "b.py": f"import torch\n{other}"}, ["a.py"]))

    assert found(on) == []
    assert found(off) == found(f"# {on}") == [("a.py", 2, "TL106")]


def test_the_message_shows_the_path():
    files = files_in(f"""
        #: train.py
        from net import outer
        {LOOP}
            outer(
                x)
        #: net/__init__.py
        from .parts import f
        def outer(x):
            print("f(x) for x", f"{{f}}")  # f(x)
            if x:
                f(x)
        #: net/parts.py
        import torch
        def f(x): {READ}
    """)
    [finding] = lint_project(files)["net/parts.py"]
    assert (
        finding.heat == "It can run on every step of the loop at train.py:2, by way of train.py:3 > net/__init__.py:5"
    )
    assert [(place.row, place.message) for place in finding.related] == [
        (2, "It starts here, in the top level"),
        (3, "Called from the top level"),
        (5, "Called from `outer`"),
    ]


def test_a_notebooks_path_names_its_cells():
    [finding] = lint_project(IMPORTS["a notebook"])["u.py"]
    assert finding.heat.endswith("at n.ipynb:cell 2:2, by way of n.ipynb:cell 2:2")


def test_a_chain_of_hundreds_of_files_ends():
    files = {f"m{n}.py": f"import m{n + 1}\ndef f(x): return m{n + 1}.f(x)" for n in range(300)}
    files |= {"m300.py": HELPER, "run.py": f"import m0\n{LOOP} m0.f(x)"}
    [finding] = lint_project(files)["m300.py"]
    assert lint_project(files, ["m300.py"])["m300.py"][0].message == finding.message
    assert finding.heat.endswith("run.py:2 > ... > m299.py:2") and len(finding.related) == 302


def test_what_another_file_shows_makes_no_fix_safe():
    text = "import torch\ndef f(x):\n    with torch.no_grad():\n        return x.max(1)[1]\n"
    files = {"u.py": text, "run.py": f"import torch, u\n{LOOP} u.f(torch.ones(2, 2, device='cuda'))"}
    assert lint_project({"u.py": text})["u.py"] == []
    [finding] = lint_project(files)["u.py"]
    assert finding.fix is None or finding.fix.applicability == "unsafe"


@pytest.mark.parametrize("store", ["import p.u\np.u.W = [1.0]", "from p import u as v\nv.W *= k"])
def test_a_variable_that_another_file_assigns_is_no_constant(store):
    text = "import torch\nW = 1.0\ndef forward(x):\n    return x * torch.tensor(W, device='cuda')\n"
    assert lint_project({"p/u.py": text})["p/u.py"][0].fix.applicability == "safe"
    findings = lint_project({"p/u.py": text, "run.py": store})["p/u.py"]
    assert not any(finding.fix and finding.fix.applicability == "safe" for finding in findings)


@pytest.mark.parametrize(
    ("call", "verb"),
    [
        (f"{LOOP} A().go()", "runs"),
        (f"{LOOP} unseen.go()", "can run"),
        (f"def g(): A().go()\n{LOOP} apply(g)", "can run"),
        (f"{LOOP} [A().go() for k in x if k]", "can run"),
        (f"import redis\nit = redis.Redis()\n{LOOP} it.go()", None),
    ],
)
def test_only_a_certain_call_is_said_to_run(call, verb):
    files = {"a.py": f"import torch\nclass A:\n def go(self): {READ}", "run.py": f"from a import A\n{call}"}
    files["tests/test_a.py"] = "class Fake:\n def go(self): pass"
    found = [finding.heat.partition(" on ")[0] for finding in lint_project(files)["a.py"]]
    assert found == ([f"It {verb}"] if verb else [])


@pytest.mark.parametrize(
    "rest",
    [
        f"def save(every=1): pass\ndef forward(i, cfg):\n if i % cfg.every == 0: {READ}",
        f"class A:\n def __init__(self, n): self.n = n\n def forward(self):\n  if self.n % 100 == 0: {READ}",
        f"class A:\n def __init__(self, n): self.n = n\n def forward(self, k):\n  self.n, z = self.n + 1, 0\n"
        f"  if self.n % k == 0: {READ}",
    ],
)
def test_an_interval_is_not_taken_for_a_constant(rest):
    assert lint_project({"a.py": f"import torch\n{rest}"})["a.py"] == []


NAMES = ["forward", "my_loss", "load_all", "_helper", "run"]
PLACES = ["{}", "for x in xs: {}", LOOP + " {}", "if i % 9 == 0: {}", "with torch.no_grad(): {}", "x = {}"]
CALLS = [*(f"m{n}.{name}(x)" for n, name in enumerate(NAMES)), "x.backward()", "x.cuda()", "x.sum().item()"]
BODIES = st.lists(st.builds(str.format, st.sampled_from(PLACES), st.sampled_from(CALLS)), max_size=4)


@settings(max_examples=40)
@given(st.lists(BODIES, min_size=len(NAMES), max_size=len(NAMES)))
def test_findings_depend_neither_on_the_named_files_nor_on_the_other_rules(bodies):
    header = "import torch, " + ", ".join(f"m{n}" for n in range(len(NAMES)))
    files = {
        f"m{n}.py": f"{header}\ndef {name}(x):\n " + "\n ".join([*body, READ, "return x"])
        for n, (name, body) in enumerate(zip(NAMES, bodies, strict=True))
    }
    for name, findings in lint_project(files).items():
        alone = lint_project(files, [name], select=("TL101",))[name]
        assert [found.message for found in alone] == [found.message for found in findings if found.code == "TL101"]
