"""`--add-ignore`: writing a suppression comment for each finding of a run."""

from __future__ import annotations

from torchlint.driver.report import FileReport
from torchlint.errors import cause
from torchlint.files.code import Unreadable
from torchlint.files.documents import decode_document, read_file
from torchlint.files.writing import ChangedMeanwhile, replace_file
from torchlint.lint.ignoring import can_be_ignored, with_ignores


def add_ignores(report: FileReport, reason: str) -> int:
    """Takes the findings that it suppresses out of the report, and returns their number. A failure is its warning."""
    findings = list(filter(can_be_ignored, report.findings))
    if not findings or report.fault:
        return 0
    try:
        data = read_file(report.path)
        document = decode_document(report.path, data)
        if document.code != report.code:
            raise ChangedMeanwhile
        replace_file(report.path, document.with_code(with_ignores(report.code, findings, reason)), data)
    except OSError as error:
        report.warning = cause(error)
    except Unreadable:
        report.warning = cause(ChangedMeanwhile())
    except UnicodeError:
        report.warning = "its encoding cannot hold the reason"
    else:
        report.findings = [finding for finding in report.findings if not can_be_ignored(finding)]
        return len(findings)
    return 0
