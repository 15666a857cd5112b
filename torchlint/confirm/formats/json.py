"""One object: the device, the findings with their verdicts, and what each line cost."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from torchlint.confirm.comparing import Comparison
from torchlint.confirm.plan import plan_of
from torchlint.confirm.results import Confirmation, ConfirmResults, FixCheck
from torchlint.confirm.step_costs import OUTSIDE, CodeLine, Phase, SyncSource
from torchlint.driver.report import FileReport
from torchlint.evidence.counts import Counts
from torchlint.output.json import json_item
from torchlint.output.terminal import View


def render(results: ConfirmResults, reports: Sequence[FileReport], view: View) -> Iterator[str]:
    device, step_costs = results.device, results.step_costs
    sources: dict[tuple[str, int], list[SyncSource]] = defaultdict(list)
    for source in step_costs.sources:
        sources[source.place].append(source)
    document = {
        "device": device,
        "mode": "snippets" if results.from_snippets else "program",
        "notes": results.notes,
        "steps": step_costs.steps,
        "per_step": step_costs.means,
        "budget": None if results.budget is None else _budget(results),
        "findings": [
            json_item(finding) | {"confirmation": _confirmation(confirmation, device)}
            for finding, confirmation in results.findings
        ],
        "lines": [
            {"filename": filename, "row": row, "code": CodeLine(filename, row).code}
            | _counts(counts, device)
            | _in_steps(sources[filename, row], step_costs.is_measured)
            for filename, row, counts in results.costly_lines()
        ],
        "changes": [] if results.from_snippets else [change.to_json() for change in plan_of(results).changes],
        "outside": [{"syncs": each.total} | _in_steps([each], step_costs.is_measured) for each in sources[OUTSIDE]],
        "comparison": results.comparison and _comparison(results.comparison),
    }
    yield json.dumps(document, indent=2)


def _budget(results: ConfirmResults) -> dict[str, Any]:
    return {"max_syncs": results.budget, "met": results.passes, "gaps": results.open_gaps}


def _in_steps(sources: list[SyncSource], is_measured: bool) -> dict[str, Any]:
    advice = (source.remedy.advice for source in sources if source.phase is not Phase.SET_UP or not is_measured)
    frames = dict.fromkeys(source.via for source in sources if source.via)
    return {
        "syncs_per_step": sum(source.per_step for source in sources),
        "advice": " ".join(f"{sentence}." for sentence in dict.fromkeys(advice)) or None,
        "via": [
            frame._asdict() | {"syncs": sum(source.total for source in sources if source.via == frame)}
            for frame in frames
        ],
    }


def _comparison(earlier: Comparison) -> dict[str, Any]:
    lines = [
        line.place._asdict() | {"code": line.code, "before": line.before, "after": line.after} for line in earlier.lines
    ]
    return {"per_step": earlier.means, "lines": lines}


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
    found = {name: getattr(counts, name) for name in ("syncs", "drains", "ops", "casts", "bytes", "elements", "races")}
    return found | {"causes": dict(counts.causes)} | ({"cuda_syncs": counts.cuda_syncs} if device == "cuda" else {})
