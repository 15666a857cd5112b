"""How many findings each rule has, the most first."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from torchlint.driver.report import FileReport
from torchlint.fixing.applying.passes import is_fixable
from torchlint.output.terminal import BOLD, View

FORMATS = ("full", "concise", "json")


def render(reports: Sequence[FileReport], view: View, as_json: bool) -> Iterator[str]:
    findings = [finding for report in reports for finding in report.findings]
    counts = Counter((finding.code, finding.name) for finding in findings)
    fixable = Counter(finding.code for finding in findings if is_fixable(finding, view.unsafe))
    rows = sorted(((code, name, count) for (code, name), count in counts.items()), key=lambda row: (-row[2], row[0]))
    if as_json:
        items = [
            {
                "code": code,
                "name": name,
                "count": count,
                "fixable": fixable[code] == count,
                "fixable_count": fixable[code],
            }
            for code, name, count in rows
        ]
        yield json.dumps(items, indent=2)
        return
    for code, name, count in rows:
        note = f" ({fixable[code]} fixable)" if fixable[code] else ""
        yield f"{count:{len(str(rows[0][2]))}}  {view.paint(code, BOLD)}  {name}{note}"
