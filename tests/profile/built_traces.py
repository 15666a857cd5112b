"""Builds GPU traces by playing a program on a model of a CPU and one CUDA stream, and runs the real command on them."""

import json
from contextlib import contextmanager

from torchlint.output.terminal import cells

LAUNCH = 5
_CATEGORIES = {
    "today": {
        "op": "cpu_op",
        "call": "cuda_runtime",
        "kernel": "kernel",
        "copy": "gpu_memcpy",
        "mark": "user_annotation",
    },
    "2021": {"op": "Operator", "call": "Runtime", "kernel": "Kernel", "copy": "Memcpy", "mark": "Operator"},
}
UP, DOWN = "Memcpy HtoD (Pageable -> Device)", "Memcpy DtoH (Device -> Pinned)"


class Machine:
    """`cpu` and `gpu` are the times at which each is next free."""

    def __init__(self, era="today", vendor="cuda", stacks=True):
        self.era, self.vendor, self.stacks = era, vendor, stacks
        self.cpu = self.gpu = 0
        self.thread = 7
        self.events, self._lines, self._correlation = [], [], 0
        self._base = 1_623_212_760_000_000 if era == "2021" else 2_204_338_330_514.444

    def add(self, kind, name, start, end, thread=None, **args):
        category = _CATEGORIES[self.era].get(kind, kind)
        thread = self.thread if thread is None else thread
        thread = str(thread) if self.era == "2021" else thread
        event = {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": thread, "args": args}
        self.events.append(event | {"ts": self._base + start, "dur": end - start})

    def work(self, time):
        self.cpu += time

    @contextmanager
    def span(self, kind, name):
        start = self.cpu
        has_stack = self.era == "2021" and self.stacks and self._lines
        args = {"Call stack": ";".join(reversed(self._lines))} if has_stack else {}
        self.work(1)
        yield
        self.work(1)
        if kind != "python_function" or (self.stacks and self.era != "2021"):
            self.add(kind, name, start, self.cpu, **args)

    @contextmanager
    def frame(self, filename, number, function):
        self._lines.append(f"{filename}({number}): {function}")
        with self.span("python_function", self._lines[-1]):
            yield
        self._lines.pop()

    def method(self, name):
        return self.span("python_function", f"<built-in method {name} of Tensor object at 0x{len(self.events):x}>")

    def step(self, number):
        return self.span("mark", f"ProfilerStep#{number}")

    def load(self, time, kind="_SingleProcess"):
        with self.span("mark", f"enumerate(DataLoader)#{kind}DataLoaderIter.__next__"):
            self.work(time)

    def call(self, name, until=0):
        start, self._correlation = self.cpu, self._correlation + 1
        self.cpu = max(self.cpu + LAUNCH, until)
        self.add("call", name.replace("cuda", self.vendor), start, self.cpu, correlation=self._correlation)

    def _queue(self, kind, name, time, delay=0):
        start = max(self.gpu, self.cpu + LAUNCH) + delay
        self.gpu = start + time
        self.add(kind, name, start, self.gpu, "stream 7", correlation=self._correlation + 1)

    def kernel(self, time, op="aten::mul", delay=0, blocks=False):
        with self.span("op", op):
            self._queue("kernel", "void kernel<4>", time, delay)
            self.call("cudaLaunchKernel", self.gpu + 1 if blocks else 0)

    def copy(self, label, time=2, blocks=True):
        is_rocm = self.vendor == "hip" and blocks
        self._queue("copy", "Memcpy DtoD (Device -> Device)" if is_rocm and label == DOWN else label, time)
        if is_rocm:
            self.call("cudaMemcpyWithStream", self.gpu)
        else:
            self.call("cudaMemcpyAsync", self.gpu if blocks and "Pageable" in label else 0)
            if blocks:
                self.call("cudaStreamSynchronize", self.gpu)

    def read(self):
        with self.span("op", "aten::item"), self.span("op", "aten::_local_scalar_dense"):
            self.copy(DOWN)

    def item(self):
        with self.method("item"):
            self.read()

    def to(self, label, time=2, blocks=True, method="to"):
        with self.method(method), self.span("op", "aten::to"), self.span("op", "aten::copy_"):
            self.copy(label, time, blocks)

    def synchronize(self):
        with self.frame("torch/cuda/__init__.py", 975, "synchronize"):
            self.call("cudaDeviceSynchronize", self.gpu)

    def text(self, **more):
        """With the profiler's closing sync, and in no order."""
        with self.frame("torch/autograd/profiler.py", 363, "__exit__"):
            self.synchronize()
        return json.dumps({"schemaVersion": 1, "traceEvents": self.events[1::2] + self.events[::2], **more}, indent=1)


TRAIN = """\
import torch


def train(model, loader, optimizer):
    total = 0.0
    for batch in loader:
        loss = model(batch.to("cuda")).sum()
        loss.backward()
        optimizer.step()
        total += loss.item()
    return total
"""


def training(machine, kernel=1000, loader=0, after_read=0, steps=4):
    """Plays TRAIN. In 2021 a frame has the line that runs, and today its `def`."""

    def at(row):
        return machine.frame("train.py", row if machine.era == "2021" else 4, "train")

    for number in range(steps):
        with machine.step(number):
            with at(6):
                machine.load(loader)
            with at(7):
                machine.to(UP)
                for _ in range(4):
                    machine.kernel(kernel)
            with at(10):
                machine.item()
                machine.work(after_read)
    return machine


def profile(project, trace, *arguments):
    """The JSON report on a machine's trace."""
    project.write({"trace.json": trace.text() if isinstance(trace, Machine) else trace})
    done = project.run("profile", "trace.json", *arguments, "--output-format", "json")
    assert done.returncode == 0, done.err
    return json.loads(done.out)


def shown(project, *arguments):
    """The report for people, with its lines joined."""
    done = project.run("profile", *arguments)
    assert done.returncode == 0 and max(map(cells, done.out.splitlines())) <= 100, done.out + done.err
    return " ".join(done.out.split())


def waits(report):
    return sorted((line["row"] or 0, line["cause"], line["count"]) for line in report["lines"])
