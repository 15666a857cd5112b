"""Measure torchlint against the parser, against other linters and against itself, and print a Markdown table.

Run it with the Python that has torchlint, on a quiet machine with two cores or more. The exit status is 1 if a target
is missed. The corpus and the other linters are installed into a cache on the first run.
"""

from __future__ import annotations

import argparse
import compileall
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from itertools import product
from pathlib import Path

from corpus import CACHE, add_corpus_option, package_folder
from growing_code import DEEP_SHAPES, LAYOUTS, SHAPES
from server_latency import edit_everywhere, edit_one_place, seconds_after_an_edit
from stopwatch import Command, Cost, compare

import torchlint
from torchlint.driver.checker import Checker
from torchlint.driver.jobs import Job, Outcome, perform
from torchlint.driver.projects import Project
from torchlint.files.code import Code
from torchlint.settings import Resolver

PEERS = {"flake8": "torchfix==0.7.0", "torch-preflight": "torch-preflight==0.5.0", "hotpath": "hotpath-ai==0.1.0"}
TORCHLINT = Path(sysconfig.get_path("scripts")) / "torchlint"
SMALL_FILE = Path(__file__).resolve().parent.parent / "examples" / "model.py"
# Of all the models, the one that the most other files import.
MODEL_FILE = Path("models", "llama", "modeling_llama.py")
# With the garbage collector off, which is the parser at its fastest.
PARSE_ALONE = """
import gc, pathlib, sys, libcst
gc.disable()
for path in pathlib.Path(sys.argv[1]).rglob("*.py"):
    libcst.parse_module(path.read_text(encoding="utf-8"))
"""


@dataclass(frozen=True)
class Row:
    work: str
    figures: str
    value: float
    unit: str = "x"
    at_most: float | None = None
    at_least: float | None = None

    @property
    def holds(self) -> bool:
        return (self.at_least or 0) <= self.value <= (self.at_most or float("inf"))

    def __str__(self) -> str:
        bound = self.at_most or self.at_least
        target = f"at {'most' if self.at_most else 'least'} {bound:g}{self.unit}" if bound else "none"
        verdict = ("yes" if self.holds else "NO") if bound else ""
        return f"| {self.work} | {self.figures} | {self.value:.2f}{self.unit} | {target} | {verdict} |"


def ratio(work: str, over: float, under: float, at_most: float | None = None, at_least: float | None = None) -> Row:
    return Row(work, f"{over:.3f} s / {under:.3f} s", over / under, at_most=at_most, at_least=at_least)


@dataclass
class Bench:
    corpus: Path
    peers: Path
    scratch: Path
    rounds: int

    def package(self, name: str) -> Path:
        return package_folder(name, self.corpus)

    def peer(self, command: str) -> Path:
        """Each has its own environment, because TorchFix pins an old libcst that would slow the others."""
        scripts = self.peers.resolve() / command / "bin"
        if not (scripts / command).exists():
            subprocess.run([sys.executable, "-m", "venv", scripts.parent], check=True)
            subprocess.run([scripts / "python", "-m", "pip", "install", "--quiet", PEERS[command]], check=True)
        return scripts / command

    def compare(self, *commands: Command, rounds: int | None = None) -> list[Cost]:
        return compare(commands, self.scratch, rounds or self.rounds)

    @cached_property
    def timm(self) -> list[Cost]:
        """Cold with one job, the parser alone, and hotpath."""
        timm = self.package("timm")
        return self.compare(
            cold(timm), [sys.executable, "-c", PARSE_ALONE, timm], [self.peer("hotpath"), "analyze", timm]
        )


def cold(path: Path, jobs: int = 1) -> Command:
    return [TORCHLINT, "--isolated", "--output-format=concise", "--no-cache", f"--jobs={jobs}", path]


def parser_floor(bench: Bench) -> Iterator[Row]:
    ours, parser, hotpath = bench.timm
    yield ratio("timm, cold, one job, CPU: torchlint / libcst's parser", ours.cpu, parser.cpu, at_most=2.5)
    yield ratio("timm, cold, one job, CPU: torchlint / hotpath", ours.cpu, hotpath.cpu)


def other_linters(bench: Bench) -> Iterator[Row]:
    package = bench.package("stable-baselines3")
    ours, torchfix, preflight = bench.compare(
        cold(package),
        [bench.peer("flake8"), "--isolated", "--select=TOR", "--jobs=1", package],
        [bench.peer("torch-preflight"), "check", "--jobs=1", package],
    )
    yield ratio("stable-baselines3, cold, one job, CPU: TorchFix / torchlint", torchfix.cpu, ours.cpu, at_least=5)
    yield ratio("The same: torch-preflight / torchlint", preflight.cpu, ours.cpu, at_least=12)


def cached(bench: Bench) -> Iterator[Row]:
    timm = bench.package("timm")
    command: Command = [TORCHLINT, "--isolated", "--output-format=concise", "--cache-dir=cache", timm]
    (first,) = bench.compare(command, rounds=1)
    ours, hotpath = bench.compare(command, [bench.peer("hotpath"), "analyze", timm])
    if ours.output != first.output:
        sys.exit("The cache changed the output.")
    yield ratio("timm, cached, wall: hotpath / torchlint", hotpath.wall, ours.wall, at_least=10)


def start_up(bench: Bench) -> Iterator[Row]:
    (bench.scratch / "lone" / ".git").mkdir(parents=True)
    lone = Path(shutil.copy(SMALL_FILE, bench.scratch / "lone"))
    ours, imports = bench.compare(cold(lone), [sys.executable, "-c", "import libcst, click"], rounds=5 * bench.rounds)
    yield ratio("One small file, cold, wall: torchlint / `import libcst, click`", ours.wall, imports.wall, at_most=1.5)


def two_jobs(bench: Bench) -> Iterator[Row]:
    one, two = bench.compare(cold(bench.package("timm")), cold(bench.package("timm"), jobs=2))
    if one.output != two.output:
        sys.exit("Two jobs gave other output than one.")
    yield ratio("timm, cold, wall, identical output: one job / two jobs", one.wall, two.wall, at_least=1.7)


def server(bench: Bench) -> Iterator[Row]:
    path = min(sorted(bench.package("timm").rglob("*.py")), key=lambda path: abs(count_lines(path) - 2000))
    work = f"The server, from an edit in {count_lines(path):,} lines to the diagnostics / their parse"
    yield ratio(work, *seconds_after_an_edit(path, edit_one_place, 3 * bench.rounds), at_most=2)
    work = "The same, for an edit that touches every top-level definition"
    yield ratio(work, *seconds_after_an_edit(path, edit_everywhere, 3 * bench.rounds))


def large_project(bench: Bench) -> Iterator[Row]:
    # timm runs on both sides of the long run, so that a slow spell of the machine cannot flatter the ratio.
    timm = cold(bench.package("timm"))
    before, ours, after = bench.compare(timm, cold(bench.package("transformers")), timm, rounds=1)
    lines = {name: sum(map(count_lines, bench.package(name).rglob("*.py"))) for name in ("transformers", "timm")}
    large, small = 1e5 * ours.cpu / lines["transformers"], 1e5 * min(before.cpu, after.cpu) / lines["timm"]
    yield ratio(
        f"CPU for 100,000 lines: transformers ({lines['transformers']:,} lines) / timm", large, small, at_most=1.3
    )
    yield Row("transformers, the largest process", f"{ours.wall:.1f} s in all", ours.megabytes, " MB", at_most=600)
    [one] = bench.compare(cold(bench.package("transformers") / MODEL_FILE))
    yield ratio("One model file in transformers, cold, CPU / all of it", one.cpu, ours.cpu)


def after_an_edit(bench: Bench) -> Iterator[Row]:
    path = Path(shutil.copytree(bench.package("transformers"), bench.scratch / "edited" / "transformers")) / MODEL_FILE
    (path.parents[3] / ".git").mkdir()
    command: Command = [TORCHLINT, "--isolated", "--output-format=concise", "--cache-dir=cache", path]
    bench.compare(command, rounds=1)
    runs = []
    for number in range(2 * bench.rounds):
        path.write_text(f"{path.read_text(encoding='utf-8')}EDIT_{number} = 0\n", encoding="utf-8")
        runs.append([cost.wall for cost in bench.compare(command, [*cold(path), "--no-project"], rounds=1)])
    cached, alone = map(min, zip(*runs, strict=True))
    yield ratio("That file, cached, after an edit to it, wall / that file alone", cached, alone, at_most=4)


def growth(bench: Bench) -> Iterator[Row]:
    """In this process, because the time to start one would hide the growth."""
    for shape in SHAPES:
        texts = [shape.generate(count) for count in (shape.size, shape.size // 10)]
        fixes = sum(finding.fix is not None for finding in torchlint.lint_source(texts[1]))
        if shape.grows_fixes and fixes < shape.size // 10:
            sys.exit(f"Some of the {shape.name} have no fix.")
        runs = [[seconds_to_fix(text) for text in texts] for _ in range(2 * bench.rounds)]
        large, small = map(min, zip(*runs, strict=True))
        yield ratio(f"Fixing, CPU: {shape.size:,} {shape.name} / {shape.size // 10:,}", large, small, at_most=12)


def seconds_to_fix(text: str) -> float:
    start = time.process_time()
    torchlint.fix_source(text, unsafe_fixes=True)
    return time.process_time() - start


def depth(bench: Bench) -> Iterator[Row]:
    """In this process too. The finding at the far end shows that the whole depth was followed."""
    for shape, (layout, write) in product(DEEP_SHAPES, LAYOUTS.items()):
        roots = []
        for count in (shape.size, shape.size // 10):
            roots.append(root := Path(tempfile.mkdtemp(dir=bench.scratch)).resolve())
            for name, text in {"pyproject.toml": "", **write(shape, count)}.items():
                (root / name).write_text(text, encoding="utf-8")
        runs = [[seconds_to_check(root) for root in roots] for _ in range(bench.rounds)]
        large, small = map(min, zip(*runs, strict=True))
        work = f"Checking, CPU: {shape.name} {shape.size:,} deep / {shape.size // 10:,}, {layout}"
        yield ratio(work, large, small, at_most=12)


def seconds_to_check(root: Path) -> float:
    resolver, paths = Resolver(root, isolated=True), sorted(root.glob("*.py"))
    jobs = [Job(str(path), Code.script(path.read_text(encoding="utf-8")), resolver.for_file(path)) for path in paths]
    checker = Checker(lambda jobs: ((job, perform(job)) for job in jobs))
    start = time.process_time()
    results = [result for _, result in Project(root).check(jobs, resolver, checker, {})]
    seconds = time.process_time() - start
    if [found.code for result in results if isinstance(result, Outcome) for found in result.findings] != ["TL101"]:
        sys.exit(f"A project of {len(paths)} deep files does not have its one finding.")
    return seconds


def count_lines(path: Path) -> int:
    return path.read_bytes().count(b"\n")


MEASURES: dict[str, Callable[[Bench], Iterator[Row]]] = {
    measure.__name__.replace("_", "-"): measure
    for measure in (
        parser_floor,
        other_linters,
        cached,
        start_up,
        two_jobs,
        server,
        large_project,
        after_an_edit,
        growth,
        depth,
    )
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_corpus_option(parser)
    parser.add_argument("--peers", type=Path, default=CACHE / "peers", metavar="FOLDER", help="holds the other linters")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each command, of which the fastest counts")
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES), help="take only these measures")
    arguments = parser.parse_args()

    # pip compiles what it installs, but not a checkout.
    compileall.compile_dir(Path(torchlint.__file__).parent, quiet=1)
    print(
        f"Python {platform.python_version()}, libcst {version('libcst')}, {os.cpu_count()} {platform.machine()} cores\n"
    )
    print("| Work | Measured | Result | Target | Holds |\n|---|---|---|---|---|")
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.corpus, arguments.peers, Path(scratch), arguments.rounds)
        for name in arguments.only:
            for row in MEASURES[name](bench):
                print(row, flush=True)
                rows.append(row)
    return not all(row.holds for row in rows)


if __name__ == "__main__":
    sys.exit(main())
