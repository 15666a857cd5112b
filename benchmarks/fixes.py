"""Fixes copies of the pinned releases, and checks that nothing broke.

    python benchmarks/fixes.py

Every changed file must compile, and ruff must find no new undefined name in it. Then tiny models of the transformers
architectures whose files changed run forward and backward, seeded: `--fix` must leave every output and gradient
identical, and `--unsafe-fixes` close. It needs torch, ruff and the dependencies of transformers.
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

MODES = {"--unsafe-fixes": ["--unsafe-fixes"], "--fix": []}
LEAST_ARCHITECTURES = 20
TINY_MODELS = Path(__file__).with_name("tiny_models.py")


def fixed_copy(original: Path, folder: Path, flags: list[str], only: list[Path] | None) -> Path:
    copy = Path(shutil.copytree(original, folder / original.name, ignore=shutil.ignore_patterns("__pycache__")))
    command = [sys.executable, "-m", "torchlint", "check", "--isolated", "--no-cache", "--fix", *flags]
    command += ["--exit-zero", "--output-format", "concise", *(str(copy.name / file) for file in only or [Path()])]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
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


def model_faults(original: Path, copies: dict[str, Path], changed: dict[str, list[Path]], scratch: Path) -> list[str]:
    """Runs the architectures in each copy of transformers, and compares them with the original."""
    modeling = {
        mode: sorted({file.parent.name for file in files if file.name == f"modeling_{file.parent.name}.py"})
        for mode, files in changed.items()
    }
    reference = scratch / "reference"
    _tiny_models("record", original, reference, sorted({name for names in modeling.values() for name in names}))
    faults = []
    for mode, copy in copies.items():
        tolerance = "exact" if mode == "--fix" else "close"
        rows = _tiny_models(tolerance, copy, reference, modeling[mode], "--original", str(original))
        reached = [row for row in rows if row["changed_lines_run"]]
        wrong = [row for row in rows if row["fault"]]
        print(
            f"{mode}: {len(modeling[mode])} architectures changed, {len(rows)} ran, {len(reached)} ran a changed line, "
            f"{len(rows) - len(wrong)} {'identical' if tolerance == 'exact' else 'close'}"
        )
        print(f"  ran a changed line: {' '.join(str(row['name']) for row in reached)}", flush=True)
        faults += [f"{row['name']} after {mode}: {row['fault']}" for row in wrong]
        if len(rows) < LEAST_ARCHITECTURES:
            faults.append(f"only {len(rows)} architectures ran after {mode}")
    return faults


def _tiny_models(action: str, package: Path, reference: Path, names: list[str], *more: str) -> list[dict[str, object]]:
    command = [sys.executable, "-B", str(TINY_MODELS), action, str(package), str(reference), *names, *more]
    return [json.loads(line) for line in subprocess.check_output(command, text=True).splitlines() if line[:1] == "{"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("releases", nargs="*", metavar="RELEASE", help=f"some of {', '.join(RELEASES)} (default: all)")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the fixed copies in this new folder")
    add_corpus_option(parser)
    args = parser.parse_args()
    if unknown := set(args.releases) - RELEASES.keys():
        parser.error(f"no such release: {', '.join(sorted(unknown))}")
    faults = []
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (args.keep or Path(temporary)).resolve()
        for name in args.releases or RELEASES:
            original, copies = package_folder(name, args.corpus), {}
            changed: dict[str, list[Path]] = {}
            for mode, flags in MODES.items():
                # The unsafe run applies the safe fixes too, so only the files that it changed can have one.
                copies[mode] = fixed_copy(original, scratch / mode.strip("-"), flags, changed.get("--unsafe-fixes"))
                changed[mode] = changed_files(original, copies[mode])
                found = static_faults(original, copies[mode], changed[mode])
                print(f"{name} {mode}: {len(changed[mode])} files changed, {len(found)} faults", flush=True)
                faults += found
            if name == "transformers":
                faults += model_faults(original, copies, changed, scratch)
    print(*faults, f"{len(faults)} faults", sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
