"""Choosing rules by code, prefix or name."""

from __future__ import annotations

from collections.abc import Iterable

from torchlint import catalogue
from torchlint.errors import UsageError, suggestion

_FULL_CODE = len(catalogue.UNREADABLE)


def codes_of(selector: str) -> frozenset[str]:
    """The codes that a code, a prefix, a name or `ALL` stands for, in any case. Empty if it is none of these."""
    word = selector.strip().lower().replace("_", "-")
    prefix = "TL" if word == "all" else word.upper()
    return frozenset(
        code
        for code, rule in catalogue.rules().items()
        if rule.name == word or (prefix.startswith("TL") and code.startswith(prefix))
    )


def unknown_rule(selector: str) -> str:
    """The sentences that refuse a selector."""
    spellings = [spelling for rule in catalogue.rules().values() for spelling in (rule.code, rule.name)]
    return f"`{selector}` is not a rule." + (suggestion(selector, spellings) or " `torchlint explain` lists them.")


def known_codes(selectors: Iterable[str]) -> frozenset[str]:
    codes: frozenset[str] = frozenset()
    for selector in selectors:
        if not codes_of(selector):
            raise UsageError(unknown_rule(selector))
        codes |= codes_of(selector)
    return codes


def choose(codes: frozenset[str], select: Iterable[str], ignore: Iterable[str]) -> frozenset[str]:
    """`codes` with some rules added and others taken away. The more exact selector wins, and `ignore` wins a tie."""
    steps = sorted((_exactness(word), off, word) for off, words in enumerate((select, ignore)) for word in words)
    for _, off, word in steps:
        codes = codes - codes_of(word) if off else codes | codes_of(word)
    return codes


def _exactness(selector: str) -> int:
    word = selector.strip().upper()
    if word == "ALL":
        return 0
    return len(word) if word.startswith("TL") else _FULL_CODE
