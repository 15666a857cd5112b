"""On a machine with a GPU, runs the CUDA tests and measures each rule's example before and after its fix.

    python -m benchmarks.gpu

It needs torch, NumPy and pytest, and no installed torchlint. With `--device simulated` it runs anywhere, and gives the
counts without the tests and the times.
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

from torchlint import catalogue
from torchlint.confirm.child.protocol import Plan
from torchlint.confirm.formats.full import costs
from torchlint.confirm.tracing import trace_command
from torchlint.errors import UsageError
from torchlint.evidence.counts import Counts

ROOT = Path(__file__).resolve().parent.parent
RUN_EXAMPLES = [sys.executable, str(ROOT / "benchmarks" / "programs" / "rule_example.py")]
SECTIONS = ("Example", "Use instead")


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


def count(paths: list[Path], device: str) -> dict[Path, Counts]:
    names = tuple(map(str, paths))
    run = trace_command([*RUN_EXAMPLES, *names], Plan(device, os.getpid(), names), timeout=1800)
    if run.ending.fault:
        sys.exit(f"The examples' process {run.ending.fault}.")
    totals = dict.fromkeys(paths, Counts())
    for frames, counts in run.trace.sites:
        if frames:
            totals[Path(frames[0].filename)] += counts
    return totals


def times(paths: list[Path]) -> list[str]:
    done = subprocess.run([*RUN_EXAMPLES, "--time", *map(str, paths)], stdout=subprocess.PIPE, text=True, check=True)
    return [
        f"{median * 1e3:.2f} ± {spread * 1e3:.2f} ms" for median, spread in json.loads(done.stdout.splitlines()[-1])
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=("cuda", "simulated"), default="cuda")
    device = parser.parse_args().device
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (str(ROOT), os.environ.get("PYTHONPATH"))))

    with tempfile.TemporaryDirectory() as folder:
        examples = write_examples(Path(folder).resolve())
        try:
            totals = count([path for paths in examples.values() for path in paths], device)
        except UsageError as error:
            sys.exit(str(error))
        columns = ["Rule", "Before", "After", *(("Time before", "Time after") if device == "cuda" else ())]
        print(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
        for code, paths in examples.items():
            cells = [code, *(costs(totals[path]) for path in paths), *(times(paths) if device == "cuda" else ())]
            print(f"| {' | '.join(cells)} |", flush=True)
    if device != "cuda":
        return 0
    # The project's conftest needs the development tools.
    tests = ["--noconftest", "-m", "cuda", "tests/confirm/test_on_cuda.py"]
    return subprocess.run([sys.executable, "-m", "pytest", *tests], cwd=ROOT).returncode


if __name__ == "__main__":
    sys.exit(main())
