"""TL105 and TL305 take a wait away only where no copy in flight may count on it."""

import textwrap

import pytest
from in_project import lint_project

from torchlint import lint_source

LOOP = """\
import torch
from helpers import *
from library import pull, push
{top}
def train(model, loader, optimizer, tool, flag, device):
{set_up}
    for batch in loader:
{first}
        y = model(batch.cuda(non_blocking=True))
        y.sum().backward()
        optimizer.step()
{then}
        torch.cuda.synchronize()
{last}
"""
PINNED = "buffer = torch.empty(4, pin_memory=True)"
STAGER = """
class Stager:
    def __init__(self): self.buffer = torch.empty(4).pin_memory()
    def fill(self, x): self.buffer[:] = x
    def {}(self): return self.buffer.to("cuda", non_blocking=True)
"""
FEED = """
class Feed:
    def __init__(self): self.buffer = torch.empty(4).pin_memory()
    def {}(self, *index): return self.buffer.normal_()
"""


def program(top="", **parts):
    indents = {"set_up": 4, "first": 8, "then": 8, "last": 8}
    return LOOP.format(top=top, **{name: textwrap.indent(parts.get(name, ""), " " * n) for name, n in indents.items()})


@pytest.mark.parametrize(
    "parts",
    [
        {"then": "h = y.to('cpu', non_blocking=flag)"},
        {"then": "h = y.to('cpu', y.dtype, flag)"},
        {"then": "h = y.to(tool.target, non_blocking=True)"},
        {"then": "h = y.to('cpu' if flag else 'cuda', non_blocking=True)"},
        {"then": "h = y.to('cpu', **options)", "set_up": "options = {'non_blocking': True}"},
        {"then": "tool.out.copy_(y, flag)"},
        {"then": "h = pull(y, 'cpu', non_blocking=True)"},
        {"then": "h = pull(y)", "last": "h.numpy()"},
        {"then": "h = move(y, 'cpu')", "top": "def move(t, device): return t.to(device, non_blocking=True)"},
        {"then": "h = a(y)", "top": "def a(t): return [b(t)]\ndef b(t): return t.to('cpu', non_blocking=True)"},
        {"then": "tool.keep(y)", "top": "class A:\n def keep(self, t): self.t = t.to('cpu', non_blocking=True)"},
        {"first": "tool.fill(batch); tool.send()", "top": STAGER.format("send")},
        {"first": "tool()", "top": STAGER.format("__call__")},
        {"first": "buffer.copy_(batch); buffer.cuda(None, flag)", "set_up": PINNED},
        {"first": "view[:] = 1; buffer.cuda(non_blocking=True)", "set_up": f"{PINNED}; view = buffer.numpy()"},
        {"first": "both[0].add_(1); buffer.cuda(non_blocking=True)", "set_up": f"{PINNED}; both = [buffer]"},
        {"first": "buffer.copy_(batch); x = push(buffer)", "set_up": PINNED},
        {"first": "tool.copy_(batch); tool.cuda(non_blocking=True)"},
        {"last": "batch.zero_()"},
        {"first": "next(source).cuda(non_blocking=True)", "set_up": "source = Feed()", "top": FEED.format("__next__")},
        {"first": "Feed()[0].pin_memory().cuda(non_blocking=True)", "top": FEED.format("__getitem__")},
        {"first": "with torch.cuda.stream(tool): model(batch)"},
        {"then": "torch.distributed.all_reduce(y, async_op=True)"},
    ],
    ids=str,
)
def test_a_wait_that_may_guard_a_copy_stays(parts):
    assert lint_source(program(**parts), select=["TL105"]) == []


@pytest.mark.parametrize(
    "parts",
    [
        {},
        {"then": "h = y.to('cpu', non_blocking=False)"},
        {"then": "h = y.to(device, non_blocking=True)"},
        {"then": "y = y.to(torch.float16, non_blocking=True)"},
        {"first": "buffer.cuda(non_blocking=True)", "set_up": PINNED},
        {"first": "buffer.copy_(batch); buffer.cuda(non_blocking=True)", "set_up": "buffer = torch.empty(4)"},
        {"first": f"{PINNED}; buffer.copy_(batch); buffer.cuda(non_blocking=True)"},
        {"first": "x = batch.to(device, non_blocking=True); x.div_(255)"},
        {"first": "batch['x'] = batch['x'].to(device, non_blocking=True)"},
        {"top": "def other(t):\n h = t.to('cpu', non_blocking=True)\n torch.cuda.synchronize()\n print(h)"},
        {"top": STAGER.format("send")},
    ],
    ids=str,
)
def test_a_wait_that_guards_nothing_is_reported(parts):
    assert [finding.code for finding in lint_source(program(**parts), select=["TL105"])] == ["TL105"]


@pytest.mark.parametrize(
    ("helper", "stays"),
    [
        ("def work(t): return t.to('cpu', non_blocking=True)", True),
        ("def work(t): return t.to(torch.device('cpu'), t.dtype, True)", True),
        ("def work(t, device='cpu'): return t.to(device, non_blocking=True)", True),
        ("def work(t, flag=True): return OUT.copy_(t.detach(), flag)", True),
        ("B = torch.empty((4, 2), pin_memory=True)\ndef work(t): return B.copy_(t).cuda(non_blocking=True)", True),
        ("def work(t):\n with torch.cuda.stream(torch.cuda.Stream()): return t * 2", True),
        ("def work(t): return init.copy_(OUT, t)", False),
        ("def work(t): return t.to(DEVICE, non_blocking=True)", False),
        ("def work(t): return t.pin_memory().to('cuda', non_blocking=True)", False),
        ("def work(t): return OUT.copy_(t.view(1, 2)).to('cpu')", False),
        ("def work(t): return torch.utils.data.DataLoader(t, pin_memory=True)", False),
    ],
)
def test_a_copy_in_another_file_counts(helper, stays):
    files = {"train.py": program(then="h = work(y)"), "helpers.py": f"import torch\n{helper}\n"}
    assert bool(lint_project(files, ["train.py"], select=["TL105"])["train.py"]) is not stays


PULL = "h = t.to('cpu', non_blocking=True)"
WAIT = "torch.cuda.synchronize()"


@pytest.mark.parametrize(
    ("body", "stays"),
    [
        ([PULL, WAIT, "return h"], False),
        (["for t in ts:", f" {PULL}", " kept.append(h)", WAIT], False),
        (["OUT.copy_(t, non_blocking=True)", WAIT], False),
        ([WAIT, PULL, "return h"], True),
        ([PULL, f"if ts: {WAIT}", "return h"], True),
        ([PULL, "if ts: return h", WAIT], True),
        ([PULL, "yield h", WAIT], True),
        ([PULL, "ts.callback(h)", WAIT], True),
        (["for t in ts:", " ts.callback(kept)", f" {PULL}", " kept.append(h)", WAIT], True),
        ([PULL, "torch.cuda.synchronize(1)", "return h"], True),
        ([PULL, WAIT, PULL, "return h"], True),
        (["later = lambda: t.to('cpu', non_blocking=True)", WAIT, "return later"], True),
        ([PULL, WAIT, "return dict(non_blocking=True)"], True),
    ],
    ids=str,
)
def test_a_download_that_another_file_waits_for_itself_does_not_count(body, stays):
    helper = "\n ".join(["import torch\ndef work(t, ts):\n kept = []", *body])
    files = {"train.py": program(then="h = work(y, tool)"), "helpers.py": helper}
    assert bool(lint_project(files, ["train.py"], select=["TL105"])["train.py"]) is not stays


@pytest.mark.parametrize(
    ("export", "then", "stays"),
    [
        ("from helpers import Saver\nSaver().work(x)", "", False),
        ("", "", True),
        ("from helpers import Saver\nSaver().work(x)", "tool.work(y)", True),
        ("from helpers import Saver\nfrom train import train\nSaver().work(x)\ntrain()", "", True),
        ("from helpers import Saver\ndef hook(x): return Saver().work(x)", "", True),
        ("from helpers import Saver\nclass A:\n def __next__(self): return Saver().work(x)\nA().__next__()", "", True),
    ],
)
def test_a_download_counts_only_in_the_scripts_that_may_start_it(export, then, stays):
    helper = f"import torch\nclass Saver:\n def work(self, t): return {PULL[4:]}\n"
    files = {"train.py": program(then=then), "helpers.py": helper, "export.py": export}
    assert bool(lint_project(files, ["train.py"], select=["TL105"])["train.py"]) is not stays


@pytest.mark.parametrize(
    ("parts", "is_advised"),
    [
        ({"set_up": PINNED}, True),
        ({"first": f"{PINNED}; buffer.copy_(batch)"}, True),
        ({"set_up": PINNED, "first": "buffer[:2] = batch"}, False),
        ({"set_up": PINNED, "last": "torch.add(batch, 1, out=buffer)"}, False),
        ({"set_up": PINNED, "last": "refill(buffer)", "top": "def refill(b): b += 1"}, False),
        ({"set_up": PINNED, "last": "n = push(buffer)"}, False),
        ({"set_up": f"{PINNED}; tool.buffer = buffer"}, False),
        ({"set_up": PINNED, "last": "h = y.to('cpu', non_blocking=True)"}, False),
        ({"set_up": f"{PINNED}; device = 'cuda' if flag else 'mps'"}, False),
    ],
    ids=str,
)
def test_an_upload_is_made_non_blocking_only_if_nothing_counts_on_its_wait(parts, is_advised):
    assert bool(lint_source(program(**parts, then="buffer.to(device)"), select=["TL305"])) is is_advised


BATCHES = """\
import functools, itertools, queue, torch
from torch.utils.data import DataLoader, IterableDataset, TensorDataset
from library import fill
net = torch.nn.Linear(8, 8).cuda()
optimizer = torch.optim.SGD(net.parameters(), 0.1)
{}
loader = DataLoader({}, pin_memory=True)
for batch in loader:
    net(batch.to("cuda"{})).sum().backward()
    optimizer.step()
    {}
"""
OUT = "OUT = torch.empty(4, 8, pin_memory=True)\n"
OWN = " def __init__(self): self.out = torch.empty(4, 8).pin_memory()\n"
COLLATED = "range(32), collate_fn=collate"


@pytest.mark.parametrize(
    ("producer", "arguments", "is_reused"),
    [
        (OUT + "def collate(rows): return torch.stack(rows, out=OUT)", COLLATED, True),
        (OUT + "def collate(rows):\n for i, row in enumerate(rows): OUT[i] = row\n return OUT", COLLATED, True),
        (OUT + "def collate(rows): return OUT[: len(rows)].copy_(torch.stack(rows))", COLLATED, True),
        (OUT + "def collate(rows):\n OUT.numpy()[:] = rows\n return {'x': OUT}", COLLATED, True),
        (OUT + "def collate(rows): return fill(OUT, rows)", COLLATED, True),
        (OUT + "collate = lambda rows: torch.stack(rows, out=OUT)", COLLATED, True),
        (OUT + "collate = functools.partial(torch.stack, out=OUT)", COLLATED, True),
        (OUT + "def collate(rows, out=OUT): return torch.stack(rows, out=out)", COLLATED, True),
        ("def collate(rows, out=torch.empty(4).pin_memory()): return torch.stack(rows, out=out)", COLLATED, True),
        (f"def make():\n {OUT} return lambda rows: torch.stack(rows, out=OUT)\ncollate = make()", COLLATED, True),
        (f"class C:\n{OWN} def __call__(self, r): return torch.stack(r, out=self.out)\ncollate = C()", COLLATED, True),
        (f"class D:\n{OWN} def __getitem__(self, i): return self.out.fill_(i)", "D(), batch_size=None", True),
        (
            f"class D(IterableDataset):\n def __iter__(self):\n  {OUT}  while True: yield OUT.normal_()",
            "D(), batch_size=None",
            True,
        ),
        (f"def collate(rows):\n {OUT} return torch.stack(rows, out=OUT)", COLLATED, False),
        ("def collate(rows): return torch.stack(rows).pin_memory()", COLLATED, False),
        ("OUT = torch.empty(4, 8)\ndef collate(rows): return torch.stack(rows, out=OUT)", COLLATED, False),
        (OUT + "def collate(rows): return torch.stack(rows, out=OUT).clone()", COLLATED, False),
        (OUT + "def collate(rows): return OUT[rows[0]]", COLLATED, False),
    ],
)
def test_a_batch_may_be_a_pinned_buffer_that_its_producer_refills(producer, arguments, is_reused):
    blocking = BATCHES.format(producer, arguments, "", "")
    waiting = BATCHES.format(producer, arguments, ", non_blocking=True", "torch.cuda.synchronize()")
    assert bool(lint_source(blocking, select=["TL305"])) is not is_reused
    assert bool(lint_source(waiting, select=["TL105"])) is not is_reused


@pytest.mark.parametrize(("helper", "is_reused"), [(OUT, True), ("OUT = torch.empty(4, 8)\n", False)])
def test_the_producer_may_be_in_another_file(helper, is_reused):
    files = {
        "train.py": BATCHES.format("from helpers import collate", COLLATED, "", ""),
        "helpers.py": f"import torch\n{helper}def collate(rows): return torch.stack(rows, out=OUT)\n",
    }
    assert bool(lint_project(files, ["train.py"], select=["TL305"])["train.py"]) is not is_reused


def test_a_download_is_never_made_non_blocking():
    source = program(set_up=PINNED, then="buffer.cpu(); buffer.to('cpu'); y.cpu(); buffer.copy_(y)")
    assert lint_source(source, select=["TL305"]) == []


@pytest.mark.parametrize(("caller", "is_reported"), [("", True), ("from stager import Stager\n", False)])
def test_a_caller_in_another_file_may_wait_between_two_calls(caller, is_reported):
    stager = STAGER.format("send").replace("(self): return", "(self): self.fill(1); return")
    files = {"stager.py": f"import torch\n{stager}", "train.py": f"import torch\n{caller}"}
    assert bool(lint_project(files, ["stager.py"], select=["TL107"])["stager.py"]) is is_reported
