"""Checks the static rules against what programs really do: `python benchmarks/static_against_trace.py`.

It traces each program on the simulated device, and lists the findings that the run refuted and the lines that sync on
every step with no finding. With `--libraries`, the files of transformers and Lightning are linted and charged too.
"""

from __future__ import annotations

import argparse
import ast
import importlib.util
import json
import linecache
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
# The programs run as copies, because code in a folder of tests gets no findings.
_COPIES = tempfile.TemporaryDirectory()
TESTED = Path(shutil.copytree(ROOT / "tests" / "confirm" / "programs", Path(_COPIES.name, "programs")))
TRANSFORMERS_PARTS = ("trainer.py", "masking_utils.py", "modeling_utils.py", "generation", "loss", "models/gpt2")


class Program(NamedTuple):
    script: Path
    steps: int
    """The laps of its shortest step loop. A line that waits for queued work this often does so on every step."""
    linted: tuple[Path, ...] = ()
    libraries: tuple[str, ...] = ()
    """The parts of installed packages that it runs."""


PROGRAMS = (
    Program(ROOT / "examples" / "train.py", 60, (ROOT / "examples",)),
    Program(TESTED / "traced_program.py", 5),
    Program(
        TESTED / "tiny_transformers.py",
        12,
        libraries=tuple(f"transformers/{part}" for part in TRANSFORMERS_PARTS),
    ),
    Program(TESTED / "tiny_lightning.py", 12, libraries=("lightning/pytorch",)),
)


def installed(part: str) -> Path:
    package, _, rest = part.partition("/")
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        sys.exit(f"{package} is not installed: pip install -e '.[dev]'")
    return Path(spec.origin).parent / rest


def confirm(program: Program, paths: list[Path]) -> dict[str, Any]:
    flags = ["--isolated", "--device", "simulated", "--output-format", "json"]
    command = [sys.executable, "-m", "torchlint", "confirm", *flags, *map(str, paths)]
    done = subprocess.run([*command, "--", sys.executable, program.script], cwd=ROOT, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        sys.exit(done.stderr)
    report: dict[str, Any] = json.loads(done.stdout)
    return report


def flagged_rows(finding: dict[str, Any]) -> range:
    """An element loop stands for all that is in it."""
    first, last = finding["location"]["row"], finding["end_location"]["row"]
    if finding["code"] == "TL201":
        nodes = ast.walk(ast.parse(Path(finding["filename"]).read_bytes()))
        ends = (
            node.end_lineno or 0 for node in nodes if isinstance(node, (ast.For, ast.While)) and node.lineno == first
        )
        last = max(last, *ends, 0)
    return range(first, last + 1)


def show(label: str, filename: str, row: int, detail: str) -> None:
    name = filename.rpartition("site-packages/")[2].removeprefix(f"{ROOT}/").removeprefix(f"{TESTED}/")
    print(f"  {label} {name}:{row}  {linecache.getline(filename, row).strip()}\n      {detail}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--libraries", action="store_true", help="also check the libraries' own code")
    with_libraries = parser.parse_args().libraries
    totals: Counter[str] = Counter()
    for program in PROGRAMS:
        paths = [*(program.linted or (program.script,)), *map(installed, program.libraries if with_libraries else ())]
        report = confirm(program, paths)
        print(program.script.name, *report["notes"])
        flagged = {(finding["filename"], row) for finding in report["findings"] for row in flagged_rows(finding)}
        for finding in report["findings"]:
            confirmation = finding["confirmation"]
            totals[confirmation["verdict"]] += 1
            if confirmation["verdict"] == "refuted":
                detail = f"{finding['code']}: {confirmation['reason']}"
                show("refuted", finding["filename"], finding["location"]["row"], detail)
        for line in report["lines"]:
            is_linted = any(Path(line["filename"]).is_relative_to(path) for path in paths)
            if is_linted and line["drains"] >= program.steps and (line["filename"], line["row"]) not in flagged:
                totals["unflagged per-step sync lines"] += 1
                show("unflagged", line["filename"], line["row"], f"syncs: {line['causes']}")
    print(", ".join(f"{count} {what}" for what, count in totals.most_common()))


if __name__ == "__main__":
    main()
