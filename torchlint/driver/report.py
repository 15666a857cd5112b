"""What a run learnt about one file."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from torchlint.driver.jobs import Job
from torchlint.files.code import Code
from torchlint.findings import Finding
from torchlint.fixing.applying.diff import ChangedText

NO_CODE = Code((), is_notebook=False)


@dataclass(slots=True)
class FileReport:
    path: Path
    """Absolute."""
    findings: list[Finding] = field(default_factory=list)
    """Those to report."""
    code: Code = NO_CODE
    """The text that the findings point into. It has no cells if it could not be read."""
    analysed: list[Finding] = field(default_factory=list)
    """All findings, with those that a filter hides or a record excuses."""
    fixed: Counter[str] = field(default_factory=Counter)
    """How many findings of each rule were fixed, or would be under `--diff`."""
    proposed: list[ChangedText] = field(default_factory=list)
    """What `--diff` shows."""
    job: Job | None = None
    """What proposed that. With it, `confirm --fix` applies only some of the fixes."""
    warning: str = ""
    """Why the fixes could not be written."""
    fault: str = ""
    """A fault of torchlint's own in this file."""
    faulty_project: Path | None = None
    """The project's root, if the fault is that of the whole project."""
