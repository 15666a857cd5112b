"""Findings that a test states for itself, so that a verdict is tested whether or not a rule would report the line.

A comment `# TL101 confirmed: loss.item()` puts a finding on that text, and says what verdict it must get.
"""

import re

from torchlint.driver.report import FileReport
from torchlint.files.code import Code
from torchlint.findings import Finding, Location, Severity

_MARK = re.compile(r"  # (TL\d+) ([\w-]+): (.+)$")


def marks(text):
    """The code, the verdict, the start and the end of each mark."""
    for row, line in enumerate(text.splitlines(), 1):
        if mark := _MARK.search(line):
            start = line.index(mark[3]) + 1
            yield mark[1], mark[2], Location(row, start), Location(row, start + len(mark[3]))


def report_for(path):
    text = path.read_text(encoding="utf-8")
    findings = [
        Finding(code, "marked", Severity.WARNING, "Marked", start, end, filename=str(path))
        for code, _, start, end in marks(text)
    ]
    return FileReport(path, findings, Code.script(text))
