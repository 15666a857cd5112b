"""`torchlint profile`: read or record a profiler's trace, and name the lines that cost time."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import click

from torchlint.cli.progress import ProgressBar
from torchlint.cli.running import WithCommand, project_roots, timeout_option
from torchlint.cli.streams import tell, write_lines
from torchlint.errors import UsageError
from torchlint.files.discovery import SUFFIXES, TRACE_SUFFIXES, absolute, find_files, is_trace_name
from torchlint.output.terminal import View, wants_colour
from torchlint.settings import Resolver
from torchlint.settings.flags import resolver_for

_PATH = click.Path(readable=False)
_WARM_UP, _STEPS = 3, 5


@click.command(cls=WithCommand, short_help="Read or record a profiler's trace, and name the lines that cost time.")
@click.argument("paths", nargs=-1, type=_PATH, metavar="TRACE... [PATH]... | [PATH]... -- COMMAND...")
@click.option("--op", metavar="NAME", help="List the lines that lead to this op, such as aten::to.")
@click.option(
    "--output-format",
    type=click.Choice(("full", "json", "html", "markdown"), case_sensitive=False),
    default="full",
    help="Default: full.",
)
@click.option("--save", type=_PATH, metavar="FILE", help="Keep the recorded trace, as .json or .json.gz.")
@click.option("--warm-up", type=click.IntRange(0), metavar="N", help=f"Skip so many steps. Default: {_WARM_UP}.")
@click.option("--steps", type=click.IntRange(1), metavar="N", help=f"Record so many steps. Default: {_STEPS}.")
@timeout_option
@click.option("--config", multiple=True, type=_PATH, metavar="FILE|KEY=VALUE", help="A settings file, or one setting.")
@click.option("--isolated", is_flag=True, help="Read no settings file.")
def profile(
    paths: tuple[str, ...],
    command: list[str],
    op: str | None,
    output_format: str,
    save: str | None,
    warm_up: int | None,
    steps: int | None,
    timeout: float,
    config: tuple[str, ...],
    isolated: bool,
) -> None:
    """Say why the GPU is idle, and which lines to change.

    A TRACE is a .json or .json.gz file of torch.profiler, and the first may be a folder of them. Several are compared
    as ranks. PATHs hold the source, by default the working directory. With a COMMAND, such as `python train.py`, this
    records a few steps of the unmodified program and then ends it; the program's output goes to stderr.

    The exit status is 0, or 2 for bad input or a program that failed.
    """
    from torchlint.confirm.process import signals_as_interrupts
    from torchlint.profile import recording
    from torchlint.profile.reading import trace_files

    resolver = resolver_for({}, config, isolated)
    if not command:
        if not paths:
            raise click.UsageError("Name a trace, or a program to record: `torchlint profile -- python train.py`.")
        if (save, warm_up, steps) != (None, None, None):
            raise click.UsageError("--save, --warm-up and --steps need a program: add `-- python train.py`.")
        if paths[0].endswith(SUFFIXES):
            raise UsageError(f"{paths[0]} is no trace. To record one: torchlint profile -- python {paths[0]}")
        files = find_files([path for path in paths[1:] if not is_trace_name(path)] or ["."], resolver)
        named = (*trace_files(Path(paths[0])), *map(Path, filter(is_trace_name, paths[1:])))
        sys.exit(0 if _report(list(dict.fromkeys(named)), files, resolver, op, output_format) else 2)

    if trace := next(filter(is_trace_name, paths), None):
        raise click.UsageError(f"Name either a trace, as {trace}, or a program. --save keeps what is recorded.")
    files, target = find_files(paths or ["."], resolver), _target(save, resolver.cwd)
    if target is not None:
        recording.check_target(target)
    roots, warm_up = project_roots(paths, resolver), _WARM_UP if warm_up is None else warm_up
    with signals_as_interrupts(), recording.recorded(command, roots, warm_up, steps or _STEPS, timeout) as run:
        traces = run.traces
        if target is not None:
            traces = recording.save(traces, target)
            tell(f"Saved {', '.join(map(View(resolver.cwd).name, traces))}.")
        is_read = _report(traces, files, resolver, op, output_format)
    if run.fault:
        raise UsageError(f"the program {run.fault}. The report is of what had been recorded.")
    sys.exit(0 if is_read else 2)


def _target(save: str | None, cwd: Path) -> Path | None:
    """Checked before the run, which may be long. The suffix keeps a slip such as `--save train.py` from doing harm."""
    if save is None:
        return None
    target = absolute(save, cwd)
    if not target.name.endswith(TRACE_SUFFIXES) or target.is_dir() or not target.parent.is_dir():
        raise UsageError(f"--save needs a .json or .json.gz file in a folder that exists, and not {save}.")
    return target


def _report(traces: Sequence[Path], files: list[Path], resolver: Resolver, op: str | None, output_format: str) -> bool:
    """False if a trace could not be read."""
    from torchlint.profile.ranks import report_on_idlest
    from torchlint.profile.sources import Sources

    problems: list[UsageError] = []
    with ProgressBar(of_bytes=True) as progress:
        report = report_on_idlest(traces, Sources(files, resolver), op, progress.show, problems.append)
    if report is not None:
        view = View(resolver.cwd, wants_colour(sys.stdout))
        write_lines(import_module(f"torchlint.profile.formats.{output_format}").render(report, view))
    for problem in problems:
        tell(f"error: {problem}")
    return not problems
