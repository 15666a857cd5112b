"""One object: the device, the findings with their verdicts, and what each line cost."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from torchlint.confirm.results import Confirmation, FixCheck, Results
from torchlint.driver.report import FileReport
from torchlint.evidence.counts import Counts
from torchlint.output.json import json_item
from torchlint.output.terminal import View


def render(results: Results, reports: Sequence[FileReport], view: View) -> Iterator[str]:
    device = results.device
    document = {
        "device": device,
        "mode": "snippets" if results.from_snippets else "program",
        "notes": results.notes,
        "findings": [
            json_item(finding) | {"confirmation": _confirmation(confirmation, device)}
            for finding, confirmation in results.findings
        ],
        "lines": [
            {"filename": filename, "row": row, **_counts(counts, device)}
            for filename, row, counts in results.costly_lines()
        ],
    }
    yield json.dumps(document, indent=2)


def _confirmation(confirmation: Confirmation, device: str) -> dict[str, Any]:
    return {
        "verdict": confirmation.verdict.value,
        "reason": confirmation.reason,
        "hits": confirmation.hits,
        **_counts(confirmation.counts, device),
        "fix": confirmation.fix and _fix(confirmation.fix, device),
    }


def _fix(check: FixCheck, device: str) -> dict[str, Any]:
    variants = {"before": _counts(check.before, device), "after": _counts(check.after, device)}
    for variant, timing in zip(variants.values(), check.timings, strict=False):
        variant.update(seconds=timing.median, spread=timing.spread)
    return {"agrees": check.agrees, "reason": check.reason, **variants}


def _counts(counts: Counts, device: str) -> dict[str, Any]:
    found = {name: getattr(counts, name) for name in ("syncs", "drains", "ops", "casts", "bytes", "elements")}
    return found | {"causes": dict(counts.causes)} | ({"cuda_syncs": counts.cuda_syncs} if device == "cuda" else {})
