"""Shell completion of rule codes and names."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from torchlint import catalogue

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


def complete_rule(ctx: click.Context, parameter: click.Parameter, incomplete: str) -> list[CompletionItem]:
    """Completes the last rule of a list with commas."""
    from click.shell_completion import CompletionItem

    before, comma, word = incomplete.rpartition(",")
    rules = catalogue.rules().values()
    codes = [(rule.code, rule.name) for rule in rules if rule.code.startswith(word.upper())]
    names = [(rule.name, rule.code) for rule in rules if word and rule.name.startswith(word.lower())]
    return [CompletionItem(before + comma + value, help=other) for value, other in codes + names]
