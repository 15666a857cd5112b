"""The pinned releases that the benchmarks read. They are installed into a cache, and never committed.

`python benchmarks/corpus.py` installs those of `RELEASES`, which are only linted, and prints where they are.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "torchlint-benchmarks"
DEFAULT_FOLDER = CACHE / "corpus"


@dataclass(frozen=True)
class Release:
    name: str
    version: str
    from_source: bool = False
    """Whether to unpack its source distribution, which holds its tests, and not its wheel."""

    @property
    def package(self) -> str:
        return self.name.replace("-", "_")


RELEASES = {
    release.name: release
    for release in (
        Release("timm", "1.0.31"),
        Release("stable-baselines3", "2.9.2"),
        Release("ultralytics", "8.4.190"),
        Release("diffusers", "0.42.1"),
        Release("transformers", "5.23.0"),
    )
}


def add_corpus_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--corpus",
        type=Path,
        default=DEFAULT_FOLDER,
        metavar="FOLDER",
        help="holds one sub-folder for each release; those that are missing are installed (default: %(default)s)",
    )


def package_folder(name: str, corpus: Path = DEFAULT_FOLDER) -> Path:
    """The folder of the package of one of `RELEASES`."""
    return release_folder(RELEASES[name], corpus) / RELEASES[name].package


def release_folder(release: Release, corpus: Path = DEFAULT_FOLDER) -> Path:
    """The folder that holds a release's package. A missing release is installed, without its dependencies."""
    target = corpus.resolve() / release.name
    if not target.exists():
        _install(release, target)
    records = [*target.glob("PKG-INFO"), *target.glob("*.dist-info/METADATA")]
    if not any(f"Version: {release.version}" in record.read_text(encoding="utf-8").splitlines() for record in records):
        sys.exit(f"{target} does not hold {release.name} {release.version}. Delete it, or name another --corpus.")
    return target


def _install(release: Release, target: Path) -> None:
    def pip(command: str, *options: str) -> None:
        pinned = f"{release.name}=={release.version}"
        subprocess.run([sys.executable, "-m", "pip", command, "--quiet", "--no-deps", *options, pinned], check=True)

    target.parent.mkdir(parents=True, exist_ok=True)
    # Moved into place when it is whole, so that an interrupted install is not taken for a release.
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        draft = Path(scratch) / release.name
        if release.from_source:
            pip("download", f"--no-binary={release.name}", "--dest", scratch)
            with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
                archive.extractall(draft, filter="data")
            (draft,) = draft.iterdir()
        else:
            pip("install", "--no-compile", "--only-binary=:all:", "--target", str(draft))
        draft.rename(target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_corpus_option(parser)
    corpus = parser.parse_args().corpus
    for name in RELEASES:
        print(package_folder(name, corpus))


if __name__ == "__main__":
    main()
