"""Times `torchlint profile` on a built trace of 300 MB, against `json.load` of the same file.

python benchmarks/trace_speed.py [--megabytes 300] [--rounds 3]

It exits 1 if the command takes more than 500 MB, or more than twice the CPU time by the median of the pairs.
"""

from __future__ import annotations

import argparse
import itertools
import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stopwatch import measure

MOST_MEGABYTES, MOST_RATIO = 500, 2
LAYERS, FRAMES = 50, 12
"""With these, there are about as many events of each kind and in a megabyte as in real traces with stacks."""


def events() -> Iterator[dict[str, Any]]:
    numbers = itertools.count()

    def event(category: str, name: str, start: float, length: float, **args: Any) -> dict[str, Any]:
        thread = 7 if category in ("kernel", "gpu_memcpy") else 21587
        times = {"ts": 2204338330514.444 + start, "dur": length + 0.125}
        return {"ph": "X", "cat": category, "name": name, "pid": 21587, "tid": thread, **times, "args": args}

    def frame(name: str, start: float, length: float) -> dict[str, Any]:
        number = next(numbers)
        ids = {"Python parent id": number - 1, "Python id": number, "Ev Idx": number}
        return event("python_function", name, start, length, **ids)

    def op(name: str, start: float, length: float) -> dict[str, Any]:
        shapes = {"Input Dims": [[8, 512, 1024], [1024]], "Input type": ["float"] * 2, "Concrete Inputs": ["", ""]}
        return event("cpu_op", name, start, length, **{"External id": next(numbers), "Ev Idx": 0}, **shapes)

    for step in itertools.count():
        began = step * (LAYERS + 1) * 100
        yield event("user_annotation", f"ProfilerStep#{step}", began, (LAYERS + 1) * 100 - 1)
        for layer in range(LAYERS + 1):
            at, number = began + layer * 100, next(numbers)
            yield frame(f"model/blocks.py({10 + layer % 20}): forward", at, 90)
            for depth in range(1, FRAMES):
                yield frame(f"torch/nn/modules/module.py({1700 + depth}): _call_impl", at + depth, 90 - 2 * depth)
            is_read = layer == LAYERS
            method = "item" if is_read else "linear"
            yield frame(f"<built-in method {method} of Tensor object at 0x{number:012x}>", at + 20, 50)
            names = ("item", "_local_scalar_dense") if is_read else ("linear", "matmul", "addmm", "mm", "empty")
            yield from (op(f"aten::{name}", at + 21 + depth, 48 - 2 * depth) for depth, name in enumerate(names))
            calls = ("cudaMemcpyAsync", "cudaStreamSynchronize") if is_read else ("cudaLaunchKernel", "cudaGetDevice")
            yield event("cuda_runtime", calls[0], at + 30, 5, correlation=number, cbid=211)
            yield event("cuda_runtime", calls[1], at + 40, 9, correlation=-number, cbid=200)
            work = ("gpu_memcpy", "Memcpy DtoH (Device -> Pinned)") if is_read else ("kernel", "void gemm<float>" * 9)
            yield event(*work, at + 36, 40, correlation=number, stream=7, grid=[128, 1, 1], block=[256, 1, 1])
            for phase in "sf":
                yield {"ph": phase, "id": number, "pid": 0, "tid": 7, "ts": at + 0.5, "cat": "ac2g", "name": "ac2g"}


def write_trace(path: Path, megabytes: float) -> int:
    with path.open("w", encoding="utf-8") as file:
        written = count = 0
        for count, event in enumerate(events(), 1):
            written += file.write((",\n  " if count > 1 else '{"traceEvents": [\n  ') + json.dumps(event))
            if written > megabytes * 1e6:
                break
        file.write("\n]}")
    return count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=float, default=300)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    load = [sys.executable, "-c", "import json; json.load(open('trace.json'))"]
    profile = [sys.executable, "-m", "torchlint", "profile", "trace.json"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        count = write_trace(folder / "trace.json", options.megabytes)
        pairs = [(measure(load, folder), measure(profile, folder)) for _ in range(options.rounds)]
    print(f"{options.megabytes:g} MB, {count:,} events")
    for title, costs in zip(("json.load", "torchlint profile"), zip(*pairs, strict=True), strict=True):
        seconds, megabytes = statistics.median(cost.cpu for cost in costs), max(cost.megabytes for cost in costs)
        print(f"{title}: {seconds:.1f} CPU seconds, {megabytes:,.0f} MB")
    ratio = statistics.median(ours.cpu / theirs.cpu for theirs, ours in pairs)
    print(f"{ratio:.2f} times the CPU time")
    return int(ratio > MOST_RATIO or megabytes > MOST_MEGABYTES)


if __name__ == "__main__":
    sys.exit(main())
