"""Advice to keep a copy or to drop a graph is not given where other code may edit the tensor or need the graph."""

import textwrap

import pytest
from in_project import lint_project

HEAD = "import threading\nimport numpy as np\nimport torch\nfrom torch import nn\n"
STEP = (
    "def fit(net, loader, env):\n{}\n    for rows in loader:\n        {}\n        net(slab.cuda()).sum().backward()\n"
)
LOSS = """
class Loss(nn.Module):
    def __init__(self, given=None):
        super().__init__()
        {}
    def forward(self, h: torch.Tensor):
        return (h * self.weights.to(h.device)).sum()
"""
ONES = LOSS.format("self.weights = torch.ones(8)")


def codes(code, text, **others):
    files = {"a.py": HEAD + text, **{f"{name}.py": HEAD + other for name, other in others.items()}}
    return [finding.message for finding in lint_project(files)["a.py"] if finding.code == code]


def step(before, each):
    return STEP.format(textwrap.indent(before, "    "), each)


@pytest.mark.parametrize(
    ("before", "each"),
    [
        ("slab = torch.zeros(4); view = slab.numpy()", "view[...] = rows"),
        ("slab = torch.zeros(4); view = np.asarray(slab)", "np.add(rows, 1, view)"),
        ("slab = torch.zeros(4)", "n = env.readinto(slab.numpy())"),
        ("frame = np.zeros(4); slab = torch.from_numpy(frame)", "np.add(rows, 1, frame)"),
        ("frame = np.zeros(4); slab = torch.as_tensor(frame)\ndef go(): frame[:] += 1", "go()"),
        ("slab = torch.from_numpy(env.frame)", "env.step(1)"),
        ("slab = torch.from_numpy(env.frame())", "env.step(1)"),
        ("raw = bytearray(16); slab = torch.frombuffer(raw, dtype=torch.float32)", "n = env.read(raw)"),
        ("slab = torch.zeros(4); env.attach(slab)", "env.step(1)"),
        ("slab = torch.zeros(4); env.attach(into=[slab])", "env.step(1)"),
        ("slab = torch.zeros(4)", "done = env.fill(slab)"),
        ("slab = torch.zeros(4); top = slab[:2]", "top.copy_(rows)"),
        ("slab = torch.zeros(4); parts = [slab]", "parts[0].add_(1)"),
        ("slab = torch.zeros(4)\ndef go(): slab.add_(1)", "go()"),
        ("slab = torch.zeros(4)\ndef go(t): return t.add_(1).sum()", "n = go(slab)"),
        ("slab = torch.zeros(4)\ndef go():\n nonlocal slab\n slab = torch.rand(4)", "go()"),
        ("slab = torch.zeros(4)\ndef go(t): t.add_(1)\nthreading.Thread(target=go, args=(slab,)).start()", "pass"),
        ("slab = torch.empty(4, pin_memory=True)", "pass"),
        ("from sensors import frame, poll\nslab = torch.as_tensor(frame())", "poll()"),
        ("from sensors import FRAME, poll\nslab = torch.from_numpy(FRAME)", "poll()"),
        ("slab = torch.zeros(4).share_memory_()", "pass"),
        ("slab = torch.zeros(4)", "work = torch.distributed.irecv(slab)"),
    ],
)
def test_a_buffer_that_is_refilled_is_not_said_to_be_unchanged(before, each):
    assert not codes("TL304", step(before, each))


@pytest.mark.parametrize(
    "before",
    [
        "slab = torch.zeros(4)",
        "slab = torch.zeros(4); slab[0] = 1; print(slab)",
        "slab = torch.from_numpy(np.eye(4))",
        "frame = np.zeros(4); frame[0] = 1; slab = torch.from_numpy(frame).float()",
    ],
)
def test_a_tensor_that_is_only_edited_before_the_loop_is_reported(before):
    assert codes("TL304", step(before, "pass"))


@pytest.mark.parametrize("is_apart", [False, True])
@pytest.mark.parametrize(
    "edit",
    [
        "crit.weights *= 0.5",
        "crit.weights[0] = 0",
        "crit.weights = torch.rand(8)",
        "w = crit.weights; w.zero_()",
        "nn.init.uniform_(crit.weights)",
        "crit.weights.numpy()[0] = 0",
        "getattr(crit, 'weights').mul_(2)",
        "def anneal(it): it.weights.data.mul_(0.5)",
        "class Annealed(Loss):\n def anneal(self): self.weights.mul_(0.5)",
    ],
)
def test_a_table_that_is_edited_from_outside_is_not_cached(edit, is_apart):
    use = f"crit = Loss()\nfor x in loader: crit(x.cuda()).backward()\n{edit}\n"
    assert not (codes("TL304", ONES, b=f"from a import Loss\n{use}") if is_apart else codes("TL304", ONES + use))


def test_a_table_that_its_maker_keeps_is_not_cached():
    text = LOSS.format("self.weights = given")
    assert not codes("TL304", text, b="from a import Loss\nw = torch.ones(8)\ncrit = Loss(w)\nw[0] = 0")
    assert not codes("TL304", text + "w = torch.ones(8)\ncrit = Loss(w)\nfor x in loader:\n crit(x)\n w[0] = 0")


def test_a_table_that_a_method_hands_out_is_not_cached():
    assert not codes("TL304", ONES + "    def table(self): return self.weights", b="crit.table().zero_()")


def test_a_global_that_another_file_edits_is_not_cached():
    text = "W = torch.ones(8)\nW[0] = 2\ndef forward(h: torch.Tensor): return h * W.to(h.device)"
    assert codes("TL304", text, b="from a import forward")
    assert codes("TL304", text, b="from a import W\nprint(W * 2)")
    assert not codes("TL304", text, b="from a import W\nW[0] = 0")
    assert not codes("TL304", text, b="import a\na.W.zero_()")


@pytest.mark.parametrize(
    "read",
    [
        "y = x * crit.weights[:4].view(2, 2)",
        "n = len(crit.weights) + crit.weights.shape[0]",
        "kept = crit.weights.to(device)",
        "y = torch.cat([crit.weights, x])",
        "y = crit.weights.sum()",
        "def go():\n weights = crit.weights.cuda()\n return weights",
        "class Other(Loss):\n def __init__(self): self.weights = torch.rand(8)",
    ],
)
def test_a_table_that_other_files_only_read_is_reported(read):
    assert codes("TL304", ONES, b=f"from a import Loss\ncrit = Loss()\n{read}\n")


@pytest.mark.parametrize(
    "edit",
    [
        "crit.weights.to('cpu').zero_()",
        "crit.weights.to(torch.float32)[0] = 1",
        "crit.weights.float().T.add_(1)",
        "torch.add(x, 1, out=crit.weights)",
        "torch.flatten(crit.weights).zero_()",
        "torch.broadcast_tensors(x, crit.weights)[1].zero_()",
        "torch._foreach_mul_([crit.weights], 2)",
        "torch.distributed.broadcast(crit.weights, 0)",
        "nn.functional.relu(crit.weights, inplace=True)",
        "for part in crit.weights.split(2): part.zero_()",
        "for part in crit.weights: part.zero_()",
        "crit.weights.sort()",
        "n = refill(crit.weights)",
        "def table(): return crit.weights",
        "class Other(Loss):\n def __init__(self, given): self.weights = given",
    ],
)
def test_one_edit_among_the_reads_of_another_file_counts(edit):
    assert not codes("TL304", ONES, b=f"from a import Loss\ncrit = Loss()\ny = x * crit.weights\n{edit}\n")


@pytest.mark.parametrize(
    ("taken", "name"), [("from b import W", "W"), ("from b import W as V", "V"), ("import b", "b.W")]
)
@pytest.mark.parametrize(
    ("home", "other", "is_reported"),
    [
        ("W = torch.ones(8)", "", True),
        ("W = torch.from_numpy(np.eye(8)).float()\nW[0] = 2", "", True),
        ("W = torch.ones(8)", "from b import W\ndef go(h): return h + W.to(h.device)", True),
        ("W = torch.ones(8)\ndef decay(): W.mul_(0.5)", "", False),
        ("W = torch.ones(8)\ndef swap():\n global W\n W = torch.rand(8)", "", False),
        ("W = torch.ones(8)\ndef table(): return W", "", False),
        ("W = torch.ones(8)\nTOP = W[:2]", "", False),
        ("ALL = torch.ones(9)\nW = ALL[:8]\ndef decay(): ALL.mul_(0.5)", "", False),
        ("RAW = np.ones(8)\nW = torch.from_numpy(RAW)", "", False),
        ("W = torch.ones(8, pin_memory=True)", "", False),
        ("W = torch.ones(8).share_memory_()", "", False),
        ("W = torch.ones(8)", "from b import W\nW[0] = 0", False),
        ("W = torch.ones(8)", "from b import W as U\nU.zero_()", False),
        ("W = torch.ones(8)", "from b import *\nW.zero_()\nprint(it.W)", False),
        ("W = torch.ones(8)", "def go():\n from b import W\n W.zero_()", False),
        ("W = torch.ones(8)", "import b\nb.W = torch.rand(8)", False),
        ("W = torch.ones(8)", "from d import W\nW.zero_()", False),
    ],
)
def test_an_imported_table_is_reported_only_if_no_file_may_edit_it(taken, name, home, other, is_reported):
    text = f"{taken}\ndef forward(h: torch.Tensor): return h * {name}.to(h.device)"
    assert bool(codes("TL304", text, b=home, c=other, d="from b import W")) is is_reported


@pytest.mark.parametrize(
    "text",
    [
        ONES,
        LOSS.format("t = torch.zeros(8); t[::2] = 1; self.weights = t[None]; self.weights[0, 1] = 2"),
        LOSS.format("t = np.zeros(8); t[::2] = 1; self.weights = torch.from_numpy(t)"),
        "def make():\n t = torch.zeros(8)\n t[0] = 1\n return t\n" + LOSS.format("self.weights = make()"),
    ],
)
def test_a_table_that_is_only_edited_while_it_is_made_is_reported(text):
    stranger = "from a import Loss\nclass Other:\n def go(self): self.weights = Loss()"
    assert codes("TL304", text, b=stranger)


@pytest.mark.parametrize(
    ("use", "needs_clone"),
    [("return h + {}", False), ("return {}.masked_fill_(h > 0, 0)", True), ("return {}", True), ("pad({}, h)", True)],
)
def test_a_cached_mask_is_cloned_where_it_may_be_edited(use, needs_clone):
    [message] = codes("TL404", "def forward(h: torch.Tensor):\n " + use.format("torch.ones(8, 8).triu(1)"))
    assert ("clone()" in message) == needs_clone


SCORE = "def score(model, loader, sink):\n model.eval()\n for x in loader:\n  out = model(x.cuda())\n  {}\n"
METHOD = "class Scorer:\n def score(self, model, x):\n  model.eval()\n  self.out = model(x.cuda())\n"


@pytest.mark.parametrize(
    ("text", "other"),
    [
        (SCORE.format("return out.mean()"), "from a import score\nscore(m, d, s).backward()"),
        (SCORE.format("yield {'loss': out}, 1"), "import a\ndef go(): return a.score(m, d, s)"),
        (SCORE.format("sink.append(out)"), "from a import score\nscore(m, d, s)\nsum(s).backward()"),
        (SCORE.format("return out") + "def outer(*given): return score(*given) * 2", "from a import outer"),
        ("KEPT = []\n" + SCORE.format("KEPT.append(out)"), "from a import KEPT\nsum(KEPT).backward()"),
        ("OUT = None\ndef f(net, x):\n global OUT\n net.eval()\n OUT = net(x.cuda())", "import a\na.OUT.backward()"),
        (METHOD, "from a import Scorer\nit = Scorer()\nit.score(m, x)\nit.out.backward()"),
        (METHOD + " def last(self): return self.out", "from a import Scorer"),
    ],
)
def test_no_grad_is_not_advised_for_a_graph_that_another_file_gets(text, other):
    assert codes("TL502", text)
    assert not codes("TL502", text, b=other)


@pytest.mark.parametrize("end", ["return out.argmax(1)", "return out.sum().item()", "sink.append(out.detach())"])
def test_no_grad_is_advised_where_no_graph_leaves(end):
    assert codes("TL502", SCORE.format(end), b="from a import score\nscore(m, d, s)\nloss.backward()")


KEEP = """
class Learner:
    def fit(self, model, loader):
        kept = []
        for x in loader:
            loss = model(x.cuda()).sum()
            extra = model(x.cuda()).mean()
            loss.backward({})
            {}
        return kept
"""


@pytest.mark.parametrize(
    ("flags", "line", "is_reported"),
    [
        ("", "kept.append(extra)", False),
        ("", "self.held.append(extra)", False),
        ("retain_graph=True", "kept.append(loss)", False),
        ("", "kept.append(loss)", True),
        ("", "self.held.append(loss * 2)", True),
        ("", "self.unread.append(extra)", True),
    ],
)
def test_detach_is_not_advised_for_a_live_graph_that_another_file_gets(flags, line, is_reported):
    text, other = (
        KEEP.format(flags, line),
        "from a import Learner\nit = Learner()\nsum(it.fit(m, d) + it.held).backward()",
    )
    assert codes("TL501", text)
    assert bool(codes("TL501", text, b=other)) == is_reported
