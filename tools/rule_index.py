"""Rewrites the table in docs/rules.md from the rules' pages: `python tools/rule_index.py`."""

from __future__ import annotations

import re
from pathlib import Path

from torchlint import catalogue

INDEX = Path(__file__).resolve().parent.parent / "docs" / "rules.md"


def stated_safeties(page: str) -> list[str]:
    """A page's last section names each kind of fix that the rule has, in bold."""
    text = page.rpartition("\n## ")[2].lower()
    return [safety for safety in ("safe", "unsafe") if f"**{safety}" in text]


def current(text: str) -> str:
    rows = "".join(
        f"| [{code}](../rules/{rule.path.name}) | {rule.name} | {rule.summary()} "
        f"| {', '.join(stated_safeties(rule.page())) or 'none'} |\n"
        for code, rule in catalogue.rules().items()
    )
    return re.sub(r"(?:^\| \[TL.*\n)+", lambda _: rows, text, flags=re.MULTILINE)


if __name__ == "__main__":
    INDEX.write_text(current(INDEX.read_text(encoding="utf-8")), encoding="utf-8")
