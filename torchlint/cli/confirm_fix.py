"""The end of `torchlint confirm --fix`: the files or their diff, and the report."""

from __future__ import annotations

import sys
from pathlib import Path

from torchlint.cli import reporting
from torchlint.cli.streams import tell, write_lines
from torchlint.confirm.fixing import report
from torchlint.confirm.fixing.outcome import Outcome
from torchlint.confirm.fixing.saving import changed_texts, save
from torchlint.output.terminal import View, columns_of, wants_colour

_LINES_OF_A_FAILURE = 30


def show_or_write(outcome: Outcome, cwd: Path, shows_diff: bool, as_json: bool) -> int:
    """Returns the exit status."""
    for line in outcome.errors.splitlines()[-_LINES_OF_A_FAILURE:]:
        tell(line.expandtabs())
    texts = changed_texts(outcome.versions, View(cwd))
    diff = reporting.diff_of(texts.items(), cwd)
    if not shows_diff:
        save(texts, View(cwd))
    if as_json:
        write_lines(report.as_json(outcome, not shows_diff, b"".join(diff).decode(errors="replace")))
    else:
        # As with `check --diff`, stdout holds only what `patch` takes.
        stream = sys.stderr if shows_diff else sys.stdout
        if shows_diff:
            reporting.write_diff(diff, cwd)
        write_lines(
            report.full(outcome, not shows_diff, View(cwd, wants_colour(stream), width=columns_of(stream))), stream
        )
    return int(bool(outcome.fault or outcome.doubt or (shows_diff and texts)))
