"""`torchlint confirm`: lint, then run the flagged code."""

from __future__ import annotations

import math
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from torchlint.cli import reporting
from torchlint.cli.completion import complete_rule
from torchlint.cli.streams import tell, write_lines
from torchlint.driver.runner import Runner
from torchlint.evidence.criteria import Verdict
from torchlint.files.discovery import absolute, find_files
from torchlint.findings import Severity
from torchlint.output.terminal import View, wants_colour
from torchlint.settings.flags import resolver_for

_PATH = click.Path(readable=False)
_RULES: dict[str, Any] = {"multiple": True, "metavar": "RULES", "shell_complete": complete_rule}


class _WithCommand(click.Command):
    """Takes all that follows `--` as the command, which click would add to the paths."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.params["command"] = args[split + 1 :]
        if "--" in args and not ctx.params["command"] and not ctx.resilient_parsing:
            raise click.UsageError("`--` must be followed by a command, such as `python train.py`.", ctx)
        return super().parse_args(ctx, args[:split])


def _a_number(ctx: click.Context, parameter: click.Parameter, seconds: float) -> float:
    """NaN lies inside every range, as far as click can tell."""
    if math.isnan(seconds):
        raise click.BadParameter("nan is not a number of seconds.")
    return seconds


@click.command(cls=_WithCommand, short_help="Run the flagged code, and show what each line costs.")
@click.argument("paths", nargs=-1, type=_PATH, metavar="[PATH]... [-- COMMAND...]")
@click.option(
    "--device",
    type=click.Choice(("auto", "cuda", "simulated"), case_sensitive=False),
    default="auto",
    help="Default: auto, which is CUDA where there is one.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 1e9, min_open=True),
    default=600,
    callback=_a_number,
    metavar="S",
    help="Stop after this many seconds, and report on what has run. Default: 600.",
)
@click.option(
    "--output-format", type=click.Choice(("full", "json"), case_sensitive=False), default="full", help="Default: full."
)
@click.option("--select", **_RULES, help="Confirm only these rules: codes, prefixes or names, with commas.")
@click.option("--ignore", **_RULES, help="Leave these rules out.")
@click.option(
    "--min-severity", type=click.Choice([s.value for s in Severity], case_sensitive=False), help="The least to confirm."
)
@click.option("--config", multiple=True, type=_PATH, metavar="FILE|KEY=VALUE", help="A settings file, or one setting.")
@click.option("--isolated", is_flag=True, help="Read no settings file.")
def confirm(
    paths: tuple[str, ...],
    command: list[str],
    device: str,
    timeout: float,
    output_format: str,
    config: tuple[str, ...],
    isolated: bool,
    **flags: object,
) -> None:
    """Lint, then run the flagged code on CUDA or on a simulated device.

    With a COMMAND, such as `python train.py` or `pytest`, this traces the unmodified program; its output goes to
    stderr. Without one, it runs each flagged statement alone, on made-up inputs, before and after its fix.

    The exit status is 0 if every finding was refuted, 1 if one stands or the program failed, and 2 for an error.
    """
    resolver = resolver_for(flags, config, isolated)
    settings = resolver.for_folder(resolver.cwd)
    reports = Runner(resolver, jobs=settings.jobs, tell=tell).run(find_files(paths or ["."], resolver))
    if reporting.show_problems(reports, resolver.cwd):
        sys.exit(2)

    if command:
        from torchlint.confirm.program import confirm_by_tracing

        roots = [settings.root, *(_folder(absolute(path, resolver.cwd)) for path in paths)]
        results = confirm_by_tracing(reports, command, roots, device, timeout)
    else:
        from torchlint.confirm.snippets import confirm_by_snippets

        results = confirm_by_snippets(reports, resolver, device, timeout)

    view = View(resolver.cwd, wants_colour(sys.stdout))
    write_lines(import_module(f"torchlint.confirm.formats.{output_format}").render(results, reports, view))
    stands = any(confirmation.verdict is not Verdict.REFUTED for _, confirmation in results.findings)
    sys.exit(1 if stands or results.fault else 0)


def _folder(path: Path) -> Path:
    return path if path.is_dir() else path.parent
