"""Lints the pinned releases, and shows the findings that the working tree gains and loses against a revision.

python benchmarks/ecosystem.py [--against REVISION] [PACKAGE]...
"""

from __future__ import annotations

import argparse
import io
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from corpus import CACHE, RELEASES, add_corpus_option, package_folder

REPOSITORY = Path(__file__).resolve().parent.parent


class Found(NamedTuple):
    package: str
    file: str
    line: int
    column: int
    code: str
    message: str

    @property
    def identity(self) -> tuple[object, ...]:
        """A reworded message is the same finding."""
        return self[:-1]

    def __str__(self) -> str:
        return f"{self.package}/{self.file}:{self.line}:{self.column}: {self.code} {self.message}"


def lint(package: str, corpus: Path, checkout: Path = REPOSITORY) -> list[Found]:
    """The default findings of the torchlint in `checkout`."""
    folder = package_folder(package, corpus)
    cache = CACHE / "findings" / ("tree" if checkout == REPOSITORY else "revision") / package
    command = [sys.executable, "-m", "torchlint", "check", "--isolated", "--output-format", "json"]
    done = subprocess.run(
        [*command, "--cache-dir", str(cache), folder.name],
        cwd=folder.parent,
        env=os.environ | {"PYTHONPATH": str(checkout)},
        capture_output=True,
        check=False,
    )
    if done.returncode not in (0, 1):
        sys.exit(f"Linting {package} failed:\n{done.stderr.decode()}")
    return sorted(
        Found(
            package,
            (folder.parent / item["filename"]).relative_to(folder).as_posix(),
            item["location"]["row"],
            item["location"]["column"],
            item["code"],
            item["message"],
        )
        for item in json.loads(done.stdout)
    )


def _export(revision: str, folder: Path) -> None:
    done = subprocess.run(
        ["git", "archive", "--format=zip", revision], cwd=REPOSITORY, capture_output=True, check=False
    )
    if done.returncode:
        sys.exit(done.stderr.decode())
    zipfile.ZipFile(io.BytesIO(done.stdout)).extractall(folder)


def _summary(package: str, corpus: Path, findings: list[Found]) -> str:
    lines = sum(path.read_bytes().count(b"\n") for path in package_folder(package, corpus).rglob("*.py"))
    counts = ", ".join(f"{code} {count}" for code, count in sorted(Counter(found.code for found in findings).items()))
    density = 1000 * len(findings) / lines
    return f"{package}: {len(findings)} findings in {lines:,} lines, {density:.1f} in 1,000 ({counts})"


def _show_changes(before: list[Found], after: list[Found]) -> None:
    old, new = {found.identity for found in before}, {found.identity for found in after}
    for sign, findings, others in (("-", before, new), ("+", after, old)):
        for found in findings:
            if found.identity not in others:
                print(sign, found)
    print(f"{len(new - old)} gained, {len(old - new)} lost")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", help=f"of {', '.join(RELEASES)} (default: all)")
    parser.add_argument("--against", metavar="REVISION", help="a git revision to compare with")
    add_corpus_option(parser)
    options = parser.parse_args()
    if unknown := set(options.packages) - set(RELEASES):
        parser.error(f"no pinned release of {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as scratch:
        if options.against:
            _export(options.against, Path(scratch))
        for package in options.packages or RELEASES:
            findings = lint(package, options.corpus)
            print(_summary(package, options.corpus, findings), flush=True)
            if options.against:
                _show_changes(lint(package, options.corpus, Path(scratch)), findings)


if __name__ == "__main__":
    main()
