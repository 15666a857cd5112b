"""Counts a program's recurring syncs on the simulated device, before and after `--fix --unsafe-fixes`.

    python benchmarks/fixed_syncs.py FOLDER -- COMMAND...

COMMAND runs in two copies of FOLDER, one of them fixed. The end of each run's output shows whether it still trains.
"""

from __future__ import annotations

import argparse
import json
import linecache
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

TORCHLINT = [sys.executable, "-m", "torchlint"]
RECURRING = 10
"""A line that syncs less often in the whole run counts as set-up."""


def recurring_syncs(folder: Path, command: list[str], shown: int) -> int:
    flags = ["--isolated", "--device", "simulated", "--output-format", "json"]
    done = subprocess.run(
        [*TORCHLINT, "confirm", *flags, ".", "--", *command], cwd=folder, capture_output=True, text=True, check=False
    )
    if done.returncode not in (0, 1):
        sys.exit(done.stderr)
    report = json.loads(done.stdout)
    lines = [line for line in report["lines"] if line["syncs"] >= RECURRING]
    print(f"{folder.name}:", *report["notes"])
    for line in lines:
        place = f"{Path(line['filename']).relative_to(folder)}:{line['row']}"
        print(f"  {line['syncs']:6} {place}  {linecache.getline(line['filename'], line['row']).strip()}")
    print(*(f"       | {row}" for row in done.stderr.splitlines()[-shown:]), sep="\n")
    return sum(line["syncs"] for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shown", type=int, default=3, help="lines of the program's output (default: %(default)s)")
    parser.add_argument("folder", type=Path)
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        copies = [shutil.copytree(options.folder, Path(scratch).resolve() / name) for name in ("before", "after")]
        flags = ["--isolated", "--no-cache", "--fix", "--unsafe-fixes", "--exit-zero"]
        subprocess.run([*TORCHLINT, "check", *flags], cwd=copies[1], stdout=subprocess.DEVNULL, check=True)
        before, after = (recurring_syncs(Path(copy), options.command, options.shown) for copy in copies)
    print(f"{before:,} recurring syncs before, {after:,} after")


if __name__ == "__main__":
    main()
