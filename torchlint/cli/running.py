"""What the commands that run a program share."""

from __future__ import annotations

import math
from collections.abc import Iterable
from pathlib import Path

import click

from torchlint.files.discovery import absolute
from torchlint.settings import Resolver


class WithCommand(click.Command):
    """Takes all that follows `--` as the command, which click would add to the paths."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.params["command"] = args[split + 1 :]
        if "--" in args and not ctx.params["command"] and not ctx.resilient_parsing:
            raise click.UsageError("`--` must be followed by a command, such as `python train.py`.", ctx)
        return super().parse_args(ctx, args[:split])


def a_number(ctx: click.Context, parameter: click.Parameter, given: float | None) -> float | None:
    """NaN lies inside every range, as far as click can tell."""
    if given is not None and math.isnan(given):
        raise click.BadParameter("nan is not a number.")
    return given


timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(0, 1e9, min_open=True),
    default=600,
    callback=a_number,
    metavar="S",
    help="Stop after this many seconds, and report on what has run. Default: 600.",
)


def project_roots(paths: Iterable[str], resolver: Resolver) -> list[Path]:
    """The folders whose code is the project's own."""
    named = (absolute(path, resolver.cwd) for path in paths)
    return [resolver.for_folder(resolver.cwd).root, *(path if path.is_dir() else path.parent for path in named)]
