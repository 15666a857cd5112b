"""How many of the places in places.csv torchlint flags, in each project as it stood before its maintainers' fix.

    python benchmarks/recall.py FOLDER [--set NAME]

FOLDER holds a git clone of each repository, as OWNER/NAME or OWNER+NAME/repo. Nothing in them is run. The places
of the held-out set are never listed.
"""

from __future__ import annotations

import argparse
import ast
import csv
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

PLACES = Path(__file__).with_name("places.csv")
# An element loop's finding stands for the reads inside it.
WITHIN_LOOP = {"TL101", "TL102", "TL103", "TL201"}

HELD_OUT = "held-out"

Place = dict[str, str]


class Finding(NamedTuple):
    code: str
    row: int
    is_warning: bool
    """Or an error."""


def restore_parent(clones: Path, repository: str, commit: str, folder: Path) -> None:
    """Writes the code and configs of the commit's parent, and leaves the clone as it is."""
    choices = (clones / repository, clones / repository.replace("/", "+") / "repo")
    clone = next(filter(Path.is_dir, choices), None)
    if clone is None:
        sys.exit(f"{clones} holds no clone of {repository}.")
    git = ["git", "-C", str(clone), f"--work-tree={folder}", "-c", "core.symlinks=false"]
    environment = os.environ | {"GIT_INDEX_FILE": str(folder / "index")}
    subprocess.run([*git, "read-tree", f"{commit}^"], env=environment, check=True)
    names = subprocess.check_output([*git, "ls-files", "-z", "*.py", "*.yaml", "*.yml"], env=environment)
    # A partial clone may lack a large file, which costs only that file.
    subprocess.run([*git, "checkout-index", "-z", "--stdin"], input=names, env=environment, capture_output=True)
    (folder / "torchlint.toml").touch()


def flagged(folder: Path, paths: set[str]) -> dict[str, set[Finding]]:
    command = [sys.executable, "-m", "torchlint", "check", "--no-cache", "--output-format=json", *sorted(paths)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        sys.exit(f"Linting {', '.join(paths)} failed:\n{done.stderr}")
    found = defaultdict(set)
    for item in json.loads(done.stdout):
        finding = Finding(item["code"], item["location"]["row"], item["severity"] != "info")
        found[Path(item["filename"]).relative_to(folder).as_posix()].add(finding)
    return found


def is_found(place: Place, findings: set[Finding], file: Path) -> bool:
    codes, first, last = set(place["codes"].split()), int(place["first"]), int(place["last"])
    if any(code in codes and first <= row <= last for code, row, _ in findings):
        return True
    kinds = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
    try:
        loops = [node for node in ast.walk(ast.parse(file.read_bytes())) if isinstance(node, kinds)]
    except SyntaxError:  # The file is written for a newer Python.
        return False
    around = (loop for loop in loops if loop.lineno <= first <= (loop.end_lineno or 0))
    element_loops = {row for code, row, _ in findings if code == "TL201"}
    return bool(codes & WITHIN_LOOP) and any(loop.lineno in element_loops for loop in around)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clones", type=Path, metavar="FOLDER")
    parser.add_argument("--set", help="only this set of places")
    options = parser.parse_args()
    commits: dict[tuple[str, str], list[Place]] = defaultdict(list)
    with PLACES.open(encoding="utf-8", newline="") as file:
        for place in csv.DictReader(line for line in file if not line.startswith("#")):
            if options.set in (None, place["set"]):
                commits[place["repository"], place["commit"]].append(place)
    totals, found, warned = Counter[str](), Counter[str](), Counter[str]()
    for (repository, commit), places in commits.items():
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch).resolve()
            restore_parent(options.clones.resolve(), repository, commit, folder)
            findings = flagged(folder, {place["path"] for place in places})
            for place in places:
                name, path = place["set"], place["path"]
                is_flagged = is_found(place, findings[path], folder / path)
                totals[name] += 1
                found[name] += is_flagged
                warned[name] += is_found(place, {each for each in findings[path] if each.is_warning}, folder / path)
                if not is_flagged and name != HELD_OUT:
                    print(f"missed {repository} {commit[:9]} {path}:{place['first']} {place['kind']}", flush=True)
    for name, total in totals.items():
        shares = (f"{count} ({count / total:.0%})" for count in (found[name], warned[name]))
        print("{}: of {} places, {} are found and {} get a warning or an error".format(name, total, *shares))


if __name__ == "__main__":
    main()
