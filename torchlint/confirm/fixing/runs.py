"""Runs the program with some version of its files, seeded, and collects what it counted and computed."""

from __future__ import annotations

import contextlib
import json
import os
import re
import stat
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchlint.confirm import caveats
from torchlint.confirm.child.protocol import TracePlan
from torchlint.confirm.child.trial.exchange import JOURNAL_SUFFIX, TEXTS_FILE, Mark, Record, Text, dump_texts
from torchlint.confirm.claims import Claim
from torchlint.confirm.fixing.marking import Observed
from torchlint.confirm.fixing.printed import printed_records
from torchlint.confirm.fixing.versions import Key, Variant
from torchlint.confirm.ledger import Ledger
from torchlint.confirm.step_costs import mean_syncs
from torchlint.confirm.supervision import Streams
from torchlint.confirm.tracing import Run, trace_command
from torchlint.evidence.counts import Visits

Values = dict[str, list[Record]]
"""What each process recorded, in order, by a name that it has in every run."""
PRINTED = "stdout"
"""The name in `Values` of what all of them printed."""
_MOST_OUTPUT = 1 << 20
_TRACEBACK_ROW = re.compile(r'File "(.+)", line (\d+)')


class Stopped(Exception):
    """A run met the time limit or Ctrl-C. The message is a predicate."""


@dataclass(frozen=True, slots=True)
class Trial:
    """One run."""

    number: int
    variant: Variant
    run: Run
    ledger: Ledger
    visits: dict[Key, Visits]
    observed: dict[str, Observed]
    """By the stream of each mark."""
    values: Values
    errors: str
    """The end of its stderr."""

    @property
    def fault(self) -> str:
        return caveats.fault(self.run)

    @property
    def syncs_per_step(self) -> float | None:
        phases = [steps for trace in self.run.processes for steps in trace.phases if steps.count > 1]
        return max(map(mean_syncs, phases), default=None)

    @property
    def traceback(self) -> list[tuple[str, int]]:
        """Real paths and rows, innermost first."""
        return [(os.path.realpath(path), int(row)) for path, row in _TRACEBACK_ROW.findall(self.errors)[::-1]]

    @property
    def exception(self) -> str:
        raised = re.findall(r"^(?:\[rank\d+\]: )?([\w.]*(?:Error|Exception)\b.*)", self.errors, re.MULTILINE)
        # torchrun ends with an error of its own.
        own = [each.strip() for each in raised if "ChildFailedError" not in each]
        return own[-1] if own and self.traceback else ""


class Program:
    def __init__(self, command: Sequence[str], plan: TracePlan, timeout: float, tell: Callable[[str], None]) -> None:
        self._command, self._plan, self._timeout, self._tell = command, plan, timeout, tell
        self._input_start = _start_of_input()
        self.runs = 0
        self.spoilt: set[int] = set()
        """The numbers of the runs whose results, and so whose files, are not the original's."""

    def run(
        self,
        purpose: str,
        variant: Variant,
        marks: Sequence[dict[Mark, Observed]],
        claims: dict[Key, Claim],
        noise: float = 0,
    ) -> Trial:
        """`marks` are those of each of the variant's versions. Raises `Stopped`, and `UsageError` as a trace does."""
        self.runs += 1
        if noise:
            self.spoilt.add(self.runs)
        self._tell(f"Run {self.runs}: {purpose}")
        # The original too, so that a file which is saved meanwhile changes no run.
        texts = {
            version.file.real_path: Text(version.source.text, tuple(own))
            for version, own in zip(variant.versions, marks, strict=True)
        }
        watches = tuple(claim.watch for claim in claims.values())
        with tempfile.TemporaryDirectory(prefix="torchlint-", ignore_cleanup_errors=True) as name:
            folder = Path(name)
            (folder / TEXTS_FILE).write_text(dump_texts(texts), encoding="utf-8")
            plan = replace(self._plan, watches=watches, trial=name, noise=noise)
            with (folder / "stdout").open("ab") as output, (folder / "stderr").open("ab") as errors:
                run = trace_command(self._command, plan, self._timeout, Streams(self._input(), output, errors))
            if run.ending.stopped:
                raise Stopped(run.ending.stopped)
            values = _journals(folder) | {PRINTED: printed_records(_end_of(folder / "stdout"), run)}
            said = _end_of(folder / "stderr") or _end_of(folder / "stdout")
        observed = {mark.stream: each for own in marks for mark, each in own.items()}
        visits = dict(zip(claims, run.trace.visits, strict=True))
        return Trial(self.runs, variant, run, Ledger(run.trace), visits, observed, values, said)

    def _input(self) -> int | None:
        """A file can be read again. What a pipe or a terminal gave would reach only one run."""
        if self._input_start is None:
            return subprocess.DEVNULL
        os.lseek(0, self._input_start, os.SEEK_SET)
        return None


def _start_of_input() -> int | None:
    try:
        return os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(os.fstat(0).st_mode) else None
    except OSError:
        return None


def _end_of(path: Path) -> str:
    with path.open("rb") as file:
        if (skipped := path.stat().st_size - _MOST_OUTPUT) > 0:
            file.seek(skipped)
            file.readline()
        return file.read().decode(errors="replace")


def _journals(folder: Path) -> Values:
    """Processes of one name, such as those of a script that runs twice, are told apart by when they began."""
    found: Values = {}
    names = Counter[str]()
    for path in sorted(folder.glob(f"*{JOURNAL_SUFFIX}")):
        # The last line of a process that was killed may be cut short.
        with path.open(encoding="utf-8") as lines, contextlib.suppress(ValueError):
            name = json.loads(lines.readline())
            names[name] += 1
            records = found[f"{name} {names[name]}"] = []
            for line in lines:
                records.append(Record.from_json(json.loads(line)))
    return found
