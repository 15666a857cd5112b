"""Applies all fixes to copies of pinned releases, and checks that the code still holds together.

    python benchmarks/fixes.py [RELEASE]...

Every changed file must compile, and ruff must find no new undefined name in it. Whether a fix keeps a program's results
is for `torchlint confirm --fix` to show.
"""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from corpus import RELEASES, add_corpus_option, package_folder

SMALLER = ("timm", "stable-baselines3", "ultralytics")


def fixed_copy(original: Path, folder: Path) -> Path:
    copy = Path(shutil.copytree(original, folder / original.name, ignore=shutil.ignore_patterns("__pycache__")))
    command = [sys.executable, "-m", "torchlint", "check", "--isolated", "--no-cache", "--fix", "--unsafe-fixes"]
    done = subprocess.run([*command, "--exit-zero", copy.name], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return copy


def changed_files(original: Path, copy: Path) -> list[Path]:
    files = (file.relative_to(original) for file in sorted(original.rglob("*.py")))
    return [file for file in files if (original / file).read_bytes() != (copy / file).read_bytes()]


def undefined_names(package: Path, files: list[Path]) -> Counter[tuple[str, str]]:
    if not files:
        return Counter()
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--ignore-noqa", "--exit-zero"]
    command += ["--select", "F821,F823", "--output-format", "json", *map(str, files)]
    rows = json.loads(subprocess.check_output(command, cwd=package))
    return Counter((str(Path(row["filename"]).relative_to(package)), row["message"]) for row in rows)


def static_faults(original: Path, copy: Path, files: list[Path]) -> list[str]:
    faults = []
    for file in files:
        try:
            compile((copy / file).read_bytes(), str(file), "exec")
        except SyntaxError as error:
            faults.append(f"{file}: {error}")
    gained = undefined_names(copy, files) - undefined_names(original, files)
    return faults + [f"{file}: {message}" for file, message in gained]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "releases", nargs="*", metavar="RELEASE", help=f"of {', '.join(RELEASES)} (default: the first three)"
    )
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the fixed copies in this new folder")
    add_corpus_option(parser)
    args = parser.parse_args()
    if unknown := set(args.releases) - RELEASES.keys():
        parser.error(f"no such release: {', '.join(sorted(unknown))}")
    faults = []
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (args.keep or Path(temporary)).resolve()
        for name in args.releases or SMALLER:
            original = package_folder(name, args.corpus)
            copy = fixed_copy(original, scratch)
            changed = changed_files(original, copy)
            found = static_faults(original, copy, changed)
            print(f"{name}: {len(changed)} files changed, {len(found)} faults", flush=True)
            faults += found
    print(*faults, f"{len(faults)} faults", sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
