"""`torchlint explain`: a rule's page, the list of rules, or what a profiler's name means."""

from __future__ import annotations

import sys

import click

from torchlint import catalogue
from torchlint.cli.completion import complete_rule
from torchlint.cli.streams import write_lines
from torchlint.output.terminal import wants_colour
from torchlint.settings.selection import known_codes


@click.command()
@click.argument("rule", default="ALL", metavar="[CODE|NAME|OP]", shell_complete=complete_rule)
def explain(rule: str) -> None:
    """Show a rule's page, list the rules, or explain a name in a profile, such as aten::item."""
    from torchlint.profile.glossary import explanation

    if (lines := explanation(rule)) is not None:
        write_lines(lines)
        return
    codes = known_codes([rule])
    rules = [info for code, info in catalogue.rules().items() if code in codes]
    if len(rules) > 1:
        width = max(len(info.name) for info in rules)
        write_lines(f"{info.code}  {info.name:{width}}  {info.summary()}" for info in rules)
    elif sys.stdout.isatty() and wants_colour(sys.stdout):
        from rich.console import Console
        from rich.markdown import Markdown

        Console().print(Markdown(rules[0].page(), code_theme="ansi_dark"))
    else:
        write_lines([rules[0].page().rstrip("\n")])
