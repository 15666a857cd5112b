"""The list of rules, read from the names of their pages so that it costs no import of libcst."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from pathlib import Path

UNREADABLE = "TL001"
UNUSED_SUPPRESSION = "TL002"


@dataclass(frozen=True, slots=True)
class RuleInfo:
    code: str
    name: str
    path: Path

    def page(self) -> str:
        """The rule's Markdown page."""
        return self.path.read_text(encoding="utf-8")

    def summary(self) -> str:
        """The page's first paragraph, on one line."""
        return " ".join(self.page().split("\n\n")[1].split())


@cache
def rules() -> dict[str, RuleInfo]:
    """Every rule by its code, in order."""
    package = Path(__file__).parent
    # A wheel holds the pages inside the package; a checkout holds them beside it.
    folder = package / "pages" if (package / "pages").is_dir() else package.parent / "rules"
    infos = (RuleInfo(path.stem[:5], path.stem[6:], path) for path in sorted(folder.glob("TL*.md")))
    return {info.code: info for info in infos}
