"""Runs the user's command with a recorder in each of its Python processes, and collects their traces."""

from __future__ import annotations

import gzip
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from torchlint.confirm.child.marks import PROBLEM_SUFFIX, RECORDING_SUFFIX, REQUEST_FILE, Request
from torchlint.confirm.child.protocol import Stage
from torchlint.confirm.run_folder import run_folder
from torchlint.confirm.supervision import supervised
from torchlint.errors import UsageError, cause
from torchlint.profile.reading import is_trace
from torchlint.wording import plural


class Recorded(NamedTuple):
    traces: list[Path]
    fault: str
    """How the program failed or was stopped, as a predicate."""


@contextmanager
def recorded(
    command: Sequence[str], roots: Iterable[Path], warm_up: int, steps: int, timeout: float
) -> Iterator[Recorded]:
    """The traces last as long as the block. Raises `UsageError` if there is none."""
    request = Request(os.getpid(), [os.path.realpath(root) for root in roots], warm_up, steps)
    with run_folder() as name:
        folder = Path(name)
        (folder / REQUEST_FILE).write_text(json.dumps(request), encoding="utf-8")
        with supervised(command, name, timeout, has_step_limit=True) as (ending, _):
            fault = ending.fault
        for problem in folder.glob(f"*{PROBLEM_SUFFIX}"):
            raise UsageError(f"{problem.read_text(encoding='utf-8')}.")
        traces = sorted(folder.glob(f"*{RECORDING_SUFFIX}"))
        if not traces:
            raise UsageError(_why_none(fault, warm_up))
        # A rank that loses its peers fails, and its launcher with it.
        was_ended = any(any(folder.glob(f"*.{stage.value}")) for stage in (Stage.STOPPED, Stage.PARKED))
        yield Recorded(traces, "" if was_ended else fault)


def _why_none(fault: str, warm_up: int) -> str:
    if fault:
        return (
            f"nothing was recorded: the program {fault}. If it needs a GPU and there is none, `torchlint confirm` "
            "simulates one."
        )
    if not warm_up:
        return "nothing was recorded: no Python process imported torch, or one ran with -I, -E or -S."
    return (
        f"nothing was recorded: the program ended within its warm-up of {plural(warm_up, 'step')}. A step ends at an "
        "optimizer's step, a backward pass or a model's call. `--warm-up 0` records from the start."
    )


def check_target(target: Path) -> None:
    """Raises `UsageError` if `save` could overwrite a file that is no trace, for any number of processes."""
    stem, dot, suffix = target.name.partition(".")
    numbered = re.compile(rf"{re.escape(stem)}-(0|[1-9]\d*){re.escape(dot + suffix)}")
    for path in (target, *sorted(each for each in target.parent.glob("*-*") if numbered.fullmatch(each.name))):
        if path.exists() and not (path.is_file() and (not path.stat().st_size or is_trace(path))):
            raise UsageError(f"--save could overwrite {path}, which is no trace. Choose another name.")


def save(traces: Sequence[Path], target: Path) -> list[Path]:
    """Several traces, one for each process, get a number before the suffix."""
    # The program may have written a file of that name.
    check_target(target)
    stem, dot, suffix = target.name.partition(".")
    names = [target.with_name(f"{stem}-{number}{dot}{suffix}") for number in range(len(traces))]
    targets = names if len(traces) > 1 else [target]
    for trace, path in zip(traces, targets, strict=True):
        try:
            with trace.open("rb") as source, (gzip.open if path.suffix == ".gz" else open)(path, "wb") as copy:
                shutil.copyfileobj(source, copy)
        except OSError as error:
            raise UsageError(f"{path} cannot be written: {cause(error)}.") from None
    return targets
