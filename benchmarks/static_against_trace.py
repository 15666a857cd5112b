"""Holds the sync findings against what public libraries really do: `python benchmarks/static_against_trace.py`.

Each library's tests run on the simulated device, and its package is linted with `hot = ["*"]`. The status is 1 if, over
the libraries that are not held out, under 90% of the lines that sync have a finding, or over 3% of the findings that
ran are refuted. docs/accuracy.md defines both figures. The first run installs and traces the libraries, and later runs
only lint them. It needs the `dev` extra.
"""

from __future__ import annotations

import argparse
import ast
import hashlib
import json
import linecache
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from corpus import CACHE, Release, add_corpus_option, release_folder

from torchlint.confirm import syntax
from torchlint.confirm.child.protocol import Trace, TracePlan, Watch
from torchlint.confirm.claims import Claim, claim_for
from torchlint.confirm.ledger import Ledger
from torchlint.confirm.syntax import Syntax
from torchlint.confirm.tracing import trace_command
from torchlint.confirm.verdicts import judge
from torchlint.evidence.counts import Visits
from torchlint.evidence.criteria import Verdict
from torchlint.findings import Finding, Location, Severity

REPOSITORY = Path(__file__).resolve().parent.parent
RUNNER = REPOSITORY / "benchmarks" / "as_gpu_user.py"
LEAST_FOUND, MOST_REFUTED = 0.9, 0.03
SYNC_RULES = "TL101,TL102,TL103,TL104,TL105,TL106,TL201,TL202,TL301,TL302,TL303,TL304"
"""The rules that report a sync or a blocking upload, or a loop or a call that is made of them."""
TEST_CODE = r"(^|/)tests?/|_test\.py$"
"""Matches the files of tests, which are not the library's code even where they stand in its package."""
TIMEOUT_SECONDS = 1800


@dataclass(frozen=True)
class Library:
    release: Release
    tests: str
    """The folder that has the tests, or the doctests."""
    options: tuple[str, ...] = ()
    """For the runner."""
    needs: tuple[Release, ...] = ()
    is_held_out: bool = False
    """Whether its misses and refutations must stay unread, so that its figures say what to expect on other code."""


LIBRARIES = (
    Library(
        Release("torchmetrics", "1.9.0"),
        "torchmetrics",
        # Plots, and the metrics that download a model or data.
        ("--doctests-except", r"\.plot$|\.multimodal|[._](bert|infolm|rouge|nisqa|dnsmos|arniqa|lpip|dists)"),
    ),
    Library(Release("normflows", "1.7.3", from_source=True), "normflows"),
    Library(
        Release("nflows", "0.14", from_source=True),
        "tests",
        ("--stub", "matplotlib"),
        (Release("torchtestcase", "2018.2", from_source=True),),
    ),
    Library(
        Release("linear_operator", "0.6.1", from_source=True),
        "test",
        ("--every", "20"),
        (Release("scipy", "1.15.3"),),
        is_held_out=True,
    ),
)


class Recording(NamedTuple):
    """A run of a library's tests. It counts the runs of every statement, so any findings can be judged by it."""

    trace: Trace
    visits: dict[tuple[str, int, int], Visits]
    """By the file, and the first and the last row."""
    outcomes: dict[str, int]


class Line(NamedTuple):
    filename: str
    row: int
    detail: str


@dataclass
class Score:
    found: list[Line] = field(default_factory=list)
    missed: list[Line] = field(default_factory=list)
    judged: dict[Verdict, list[Line]] = field(default_factory=lambda: defaultdict(list))
    outcomes: Counter[str] = field(default_factory=Counter)

    @property
    def syncing(self) -> int:
        return len(self.found) + len(self.missed)

    @property
    def refuted(self) -> int:
        return len(self.judged[Verdict.REFUTED])

    @property
    def decided(self) -> int:
        return self.refuted + len(self.judged[Verdict.CONFIRMED])

    def add(self, other: Score) -> None:
        self.found += other.found
        self.missed += other.missed
        self.outcomes += other.outcomes
        for verdict, lines in other.judged.items():
            self.judged[verdict] += lines


def own_files(library: Library, folder: Path) -> list[Path]:
    paths = sorted((folder / library.release.package).rglob("*.py"))
    return [path for path in paths if not re.search(TEST_CODE, path.relative_to(folder).as_posix())]


def _watches(path: Path) -> Iterator[tuple[str, int, int]]:
    """Every range of rows that a finding could ask to have counted: a statement, its header, or a whole loop."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.stmt):
            yield str(path), node.lineno, syntax.header(node).end.row
        if isinstance(node, syntax.LOOPS):
            yield str(path), node.lineno, syntax.extent(node).end.row


def _trace(library: Library, folder: Path, corpus: Path) -> str:
    rows = sorted({each for path in own_files(library, folder) for each in _watches(path)})
    needs = [f"--path={release_folder(release, corpus)}" for release in library.needs]
    os.environ.update(PYTHONHASHSEED="0", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", HF_HUB_OFFLINE="1")
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        arguments = [*map(str, (folder, library.tests, report)), f"--test-code={TEST_CODE}"]
        # The tests are under the root too, so a sync in a test's callback is not charged to the line that called it.
        plan = TracePlan("simulated", os.getpid(), (str(folder),), tuple(Watch(*each) for each in rows))
        run = trace_command([sys.executable, str(RUNNER), *arguments, *library.options, *needs], plan, TIMEOUT_SECONDS)
        if run.ending.fault:
            sys.exit(f"The tests of {library.release.name} {run.ending.fault}.")
        visits = [(*each, seen.hits, seen.laps) for each, seen in zip(rows, run.trace.visits, strict=True)]
        return json.dumps([run.trace.to_json(), visits, json.loads(report.read_bytes())])


def recording_of(library: Library, folder: Path, corpus: Path, again: bool) -> Recording:
    inputs = repr((library, folder, TEST_CODE, version("torch"), sys.version))
    kept = CACHE / "traces" / f"{library.release.name}-{hashlib.sha256(inputs.encode()).hexdigest()[:12]}.json"
    if again or not kept.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        draft = kept.with_suffix(f".{os.getpid()}")
        draft.write_text(_trace(library, folder, corpus), encoding="utf-8")
        draft.replace(kept)
    trace, visits, outcomes = json.loads(kept.read_bytes())
    by_rows = {(name, first, last): Visits(hits, laps) for name, first, last, hits, laps in visits}
    return Recording(Trace.from_json(trace), by_rows, outcomes)


def lint(library: Library, folder: Path, checkout: Path) -> list[Finding]:
    """The sync findings of the torchlint in `checkout`, of every severity."""
    settings = ["--isolated", "--config", 'hot = ["*"]', "--select", SYNC_RULES, "--jobs", "1", "--no-cache"]
    done = subprocess.run(
        [sys.executable, "-m", "torchlint", "check", *settings, "--output-format", "json", library.release.package],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(checkout), "PYTHONSAFEPATH": "1"},
        capture_output=True,
        check=False,
    )
    if done.returncode not in (0, 1) or not done.stdout:
        sys.exit(f"Linting {library.release.name} failed:\n{done.stderr.decode()}")
    return [
        Finding(
            item["code"],
            item["name"],
            Severity(item["severity"]),
            item["message"],
            Location(**item["location"]),
            Location(**item["end_location"]),
            filename=str(folder / item["filename"]),
        )
        for item in json.loads(done.stdout)
    ]


def score(recording: Recording, findings: list[Finding], files: list[Path]) -> Score:
    result, ledger, own = Score(outcomes=Counter(recording.outcomes)), Ledger(recording.trace), set(map(str, files))
    sources = {name: Syntax(Path(name).read_text(encoding="utf-8")) for name in own & {f.filename for f in findings}}
    claims: list[Claim] = []
    for finding in (finding for finding in findings if finding.filename in own):
        claim = claim_for(finding, finding.filename, sources[finding.filename])
        visits = recording.visits[finding.filename, claim.watch.first_row, claim.watch.last_row]
        confirmation = judge(claim, ledger.evidence(claim, visits), "simulated")
        detail = f"{finding.code} {finding.summary.partition('. ')[0]}. {confirmation.reason}"
        result.judged[confirmation.verdict].append(Line(finding.filename, finding.location.row, detail))
        claims.append(claim)
    flagged = {
        (each.watch.filename, row) for each in claims for row in range(each.span.start.row, each.span.end.row + 1)
    }
    for (filename, row), counts in sorted(ledger.lines.items()):
        if counts.syncs and filename in own:
            causes = ", ".join(f"{cause} {times}" for cause, times in counts.causes.most_common())
            (result.found if (filename, row) in flagged else result.missed).append(Line(filename, row, causes))
    return result


def _share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / whole:.1%})" if whole else "0 of 0"


def _row(name: str, result: Score) -> str:
    tests = ", ".join(str(result.outcomes[outcome]) for outcome in ("passed", "cut short", "failed"))
    found, refuted = _share(len(result.found), result.syncing), _share(result.refuted, result.decided)
    return f"| {name} | {tests} | {found} | {refuted} | {len(result.judged[Verdict.INCONCLUSIVE])} |"


def _show(label: str, lines: list[Line], corpus: Path) -> None:
    for filename, row, detail in lines:
        name = Path(*Path(filename).relative_to(corpus.resolve()).parts[1:])
        print(f"{label} {name}:{row}  {linecache.getline(filename, row).strip()}\n    {detail}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    names = [library.release.name for library in LIBRARIES]
    parser.add_argument("libraries", nargs="*", metavar="LIBRARY", help=f"of {', '.join(names)} (default: all)")
    parser.add_argument("--list", action="store_true", help="list the misses and refutations, but not the held-out")
    parser.add_argument("--trace", action="store_true", help="trace again, after a change to the tracer or ops.txt")
    parser.add_argument("--checkout", type=Path, default=REPOSITORY, help="lint with the torchlint in this folder")
    add_corpus_option(parser)
    options = parser.parse_args()
    if unknown := set(options.libraries) - set(names):
        parser.error(f"unknown library: {', '.join(sorted(unknown))}")

    pooled, rows, held_out = Score(), [], []
    for library in LIBRARIES:
        release = library.release
        if release.name not in (options.libraries or names):
            continue
        folder = release_folder(release, options.corpus)
        recording = recording_of(library, folder, options.corpus, options.trace)
        result = score(recording, lint(library, folder, options.checkout.resolve()), own_files(library, folder))
        if library.is_held_out:
            held_out.append(_row(f"Held out: {release.name} {release.version}", result))
        else:
            rows.append(_row(f"{release.name} {release.version}", result))
            pooled.add(result)
    if options.list:
        _show("missed", pooled.missed, options.corpus)
        _show("refuted", pooled.judged[Verdict.REFUTED], options.corpus)
    print("| Library | Tests passed, cut short, failed | Syncing lines found | Findings refuted | Inconclusive |")
    print("|---|---|---|---|---|", *rows, _row("Pooled", pooled), *held_out, sep="\n")
    targets = {
        f"at least {LEAST_FOUND:.0%} found": len(pooled.found) >= LEAST_FOUND * pooled.syncing,
        f"at most {MOST_REFUTED:.0%} refuted": pooled.refuted <= MOST_REFUTED * pooled.decided,
    }
    for target, is_met in targets.items() if rows else ():
        print(f"{'Met' if is_met else 'Missed'}: {target}")
    sys.exit(0 if all(targets.values()) else 1)


if __name__ == "__main__":
    main()
