"""On a machine with a GPU, runs the CUDA tests, measures each rule's example, and checks the gain of a profile.

    python -m benchmarks.gpu

It needs torch, NumPy and pytest, and no installed torchlint. Each result is written to the file as it comes, and each
stage is cut off at its share of eight minutes. `--device simulated` runs anywhere, and gives no times.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import BinaryIO

from torchlint import catalogue
from torchlint.confirm import process
from torchlint.confirm.child.protocol import TracePlan
from torchlint.confirm.costs import costs
from torchlint.confirm.tracing import trace_command
from torchlint.errors import UsageError
from torchlint.evidence.counts import Counts
from torchlint.profile.building import trace_of
from torchlint.profile.recording import recorded
from torchlint.profile.timeline import Timeline, timeline_of
from torchlint.profile.waits import Wait, WaitCause, find_waits

ROOT = Path(__file__).resolve().parent.parent
RUN_EXAMPLES = [sys.executable, str(ROOT / "benchmarks" / "programs" / "rule_example.py")]
# The project's conftest and plugins need the development tools.
RUN_TESTS = [sys.executable, "-m", "pytest", "--noconftest", "-q", "--tb=line", "-rf", "tests/confirm/test_on_cuda.py"]
SECTIONS = ("Example", "Use instead")
READING_LOOP = ROOT / "benchmarks" / "programs" / "reading_loop.py"
COUNT_SECONDS, TEST_SECONDS, TIME_SECONDS = 100, 130, 130
RUN_SECONDS = 30
"""For each of the four runs of the reading loop."""
RECORDED_STEPS = 20
MOST_ERROR = 0.3
"""Of the predicted gain, as a share of the measured one."""


def write_examples(folder: Path) -> dict[str, list[Path]]:
    """For each rule whose page has them, the files of its example before and after."""
    examples = {}
    for code, rule in catalogue.rules().items():
        blocks = [re.search(rf"## {title}\n.*?```python\n(.*?)```", rule.page(), re.DOTALL) for title in SECTIONS]
        texts = [block[1] for block in blocks if block and "def example(" in block[1]]
        if len(texts) == len(SECTIONS):
            examples[code] = [folder / f"{code}_{stage}.py" for stage in ("before", "after")]
            for path, text in zip(examples[code], texts, strict=True):
                path.write_text(text, encoding="utf-8")
    return examples


def write_counts(examples: dict[str, list[Path]], device: str, results: BinaryIO) -> bool:
    names = tuple(str(path) for paths in examples.values() for path in paths)
    run = trace_command([*RUN_EXAMPLES, *names], TracePlan(device, os.getpid(), names), COUNT_SECONDS)
    totals = dict.fromkeys(names, Counts())
    for frames, counts in run.trace.sites:
        if frames:
            totals[frames[0].filename] += counts
    results.write(f"## Counts on the {run.trace.device} device\n\n| Rule | Before | After |\n|---|---|---|\n".encode())
    for code, paths in examples.items():
        results.write(f"| {code} | {' | '.join(costs(totals[str(path)]) for path in paths)} |\n".encode())
    return write_ending(run.ending, results)


def record(*flags: str) -> tuple[Timeline, list[Wait]]:
    command = [sys.executable, str(READING_LOOP), *flags]
    with recorded(command, [READING_LOOP], 10, RECORDED_STEPS, RUN_SECONDS) as run:
        trace = trace_of(json.loads(run.traces[0].read_bytes())["traceEvents"])
    waits = find_waits(trace)
    return timeline_of(trace, waits), waits


def step_time(*flags: str) -> float:
    command = [sys.executable, str(READING_LOOP), *flags]
    return float(subprocess.run(command, stdout=subprocess.PIPE, timeout=RUN_SECONDS, check=True).stdout)


def write_gain(device: str, results: BinaryIO) -> bool:
    """Holds the gain that a profile predicts for removing a read against that of removing it."""
    results.write(b"\n## The gain of a fix, in microseconds a step\n\n")
    try:
        (before, waits), (after, waits_after) = record(), record("--fixed")
        plain = step_time() - step_time("--fixed")
    except (UsageError, subprocess.SubprocessError) as error:
        results.write(f"This stage failed: {error}\n".encode())
        return False
    if not before.length:
        results.write(b"Both programs were recorded, and the traces have no GPU times.\n")
        return device != "cuda"
    reads = [number for number, wait in enumerate(waits) if wait.cause is WaitCause.READ]
    left = sum(wait.cause is WaitCause.READ for wait in waits_after)
    predicted, measured = before.gains.of(reads) / RECORDED_STEPS, (before.length - after.length) / RECORDED_STEPS
    holds = len(reads) == RECORDED_STEPS and not left and abs(predicted - measured) <= MOST_ERROR * measured
    results.write(
        f"| Reads before and after | Predicted | Measured in the traces | Measured with no profiler | Holds |\n"
        f"|---|---|---|---|---|\n| {len(reads)}, {left} | {predicted:,.0f} | {measured:,.0f} | {plain:,.0f} | "
        f"{'yes' if holds else 'no'} |\n".encode()
    )
    return holds


def write_output(title: str, command: list[str], seconds: float, results: BinaryIO) -> bool:
    results.write(f"\n## {title}\n\n".encode())
    with process.started(command, os.environ | {"PYTHONUNBUFFERED": "1"}, folder=ROOT, output=results) as child:
        return write_ending(process.wait(child, seconds), results)


def write_ending(ending: process.Ending, results: BinaryIO) -> bool:
    if ending.fault:
        results.write(f"\nThis stage {ending.fault}.\n".encode())
    return not ending.fault


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=("cuda", "simulated"), default="cuda")
    parser.add_argument("--output", type=Path, default=Path("gpu-results.md"), help="default: %(default)s")
    options = parser.parse_args()
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (str(ROOT), os.environ.get("PYTHONPATH"))))

    with tempfile.TemporaryDirectory() as folder, options.output.open("wb", buffering=0) as results:
        examples = write_examples(Path(folder).resolve())
        try:
            passed = [write_counts(examples, options.device, results)]
        except UsageError as error:
            sys.exit(str(error))
        passed.append(write_gain(options.device, results))
        if options.device == "cuda":
            timed = [*RUN_EXAMPLES, "--time", "cuda", *(str(path) for paths in examples.values() for path in paths)]
            passed.append(write_output("Tests", RUN_TESTS, TEST_SECONDS, results))
            passed.append(write_output("Times", timed, TIME_SECONDS, results))
    print(options.output.read_text(encoding="utf-8", errors="replace"))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
