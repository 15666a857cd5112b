"""torch's own profiler names only functions. Its trace of a CPU run gets a GPU's calls under each read."""

import json
import subprocess
import sys

import pytest
from built_traces import profile, shown
from harness import Project

PROGRAM = """\
import functools, warnings
import torch


def traced(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments)

    return wrapper


def one_method(x):
    y = x * 2
    return y.sum().item()  # pinned


def two_methods(x, loss):
    first = loss.item()  # pinned
    second = x.mean().item()  # pinned
    return first + second


def truth(x, flag, limit):
    if flag:
        x = x + 1
    if limit is not None and limit > 3:
        x = x + 2
    if torch.all(x == 1):  # pinned
        return None
    return x


def comparison(x, flag):
    if flag:
        x = x + 1
    while x.max() > 100:  # pinned
        x = x / 2


@traced
def converted(x, text):
    count = int(len(text))
    return count + float(x.sum())  # pinned


def formatted(x, name):
    print(f"{len(name)}")
    total = x.sum()
    return f"{total:.1f}"  # pinned


def in_comprehension(xs):
    values = [each.sum().item() for each in xs]  # pinned
    return values


def unclear(one, other):
    first = one.item()  # candidate
    second = other.item()  # candidate
    return first + second


def after_a_call(done):
    if warnings.simplefilter("default"):  # maybe
        return 0
    elif done:  # maybe
        return 1


def indexed(x, end, table):
    head = x[:end]  # maybe
    return head, x[table[0]]  # maybe


def member(x, value):
    return value in x  # pinned


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.distributions.Normal(x, 1.0).mean  # pinned


class Other(torch.nn.Module):
    def forward(self, x):
        return x.sum().item()  # pinned


x, one, nets = torch.ones(3), torch.ones(()), (Net(), Other())
with torch.profiler.profile(with_stack=True) as profiler:
    one_method(x), two_methods(x, one), truth(x, True, 5), comparison(x, True), converted(x, "ab")
    formatted(x, "ab"), in_comprehension([x, x]), unclear(one, one), [net(x) for net in nets]
    after_a_call(one), indexed(x, one.long(), x.long()), member(x, 1)
profiler.export_chrome_trace("cpu.json")
"""


def rows(mark):
    return {row for row, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith(f"# {mark}")}


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("pinning") / "project").write({"program.py": PROGRAM})
    subprocess.run([sys.executable, "program.py"], cwd=project.root, check=True, capture_output=True)
    trace = json.loads(project.text("cpu.json"))
    reads = [event for event in trace["traceEvents"] if event.get("name") == "aten::_local_scalar_dense"]
    for number, read in enumerate(reads):
        third = read["dur"] / 3
        call = read | {"cat": "cuda_runtime", "dur": third / 2, "args": {"correlation": number}}
        trace["traceEvents"] += [
            call | {"name": "cudaMemcpyAsync", "ts": read["ts"] + third},
            call | {"name": "cudaStreamSynchronize", "ts": read["ts"] + 2 * third, "args": {}},
            call | {"name": "Memcpy DtoH (Device -> Pinned)", "cat": "gpu_memcpy", "tid": 0},
        ]
    return project, profile(project, json.dumps(trace))


def test_each_kind_of_read_is_pinned_to_its_line(traced):
    _, report = traced
    assert {line["row"] for line in report["lines"] if line["row"]} == rows("pinned")


def test_lines_that_nothing_tells_apart_are_candidates(traced):
    project, report = traced
    unsure = {line["function"]: line for line in report["lines"] if not line["row"]}
    line = unsure.pop("unclear")
    assert (line["count"], set(line["candidates"])) == (2, rows("candidate"))
    assert {row for line in unsure.values() for row in line["candidates"]} == rows("maybe")
    assert "first = one.item()" in shown(project, "trace.json", "--op", "aten::item").partition("(unclear at")[2]


def test_a_read_in_a_library_gets_the_remedy_for_that_library(traced):
    _, report = traced
    (line,) = (line for line in report["lines"] if "validate_args" in line["advice"])
    assert "Normal" in PROGRAM.splitlines()[line["row"] - 1]
