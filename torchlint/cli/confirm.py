"""`torchlint confirm`: lint, then run the flagged code."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any

import click

from torchlint.cli import reporting
from torchlint.cli.completion import complete_rule
from torchlint.cli.progress import ProgressBar
from torchlint.cli.running import WithCommand, a_number, project_roots, timeout_option
from torchlint.cli.streams import tell, write_lines
from torchlint.driver.baseline import Baselines
from torchlint.driver.runner import Mode, Runner
from torchlint.files.discovery import find_files
from torchlint.findings import Severity
from torchlint.output.terminal import View, wants_colour
from torchlint.settings.flags import resolver_for

_PATH = click.Path(readable=False)
_RULES: dict[str, Any] = {"multiple": True, "metavar": "RULES", "shell_complete": complete_rule}


@click.command(cls=WithCommand, short_help="Run the code, and show what a step costs and what to change.")
@click.argument("paths", nargs=-1, type=_PATH, metavar="[PATH]... [-- COMMAND...]")
@click.option(
    "--device",
    type=click.Choice(("auto", "cuda", "simulated"), case_sensitive=False),
    default="auto",
    help="Default: auto, which is CUDA where there is one.",
)
@timeout_option
@click.option("--steps", type=click.IntRange(1), metavar="N", help="End the program after this many steps.")
@click.option(
    "--max-syncs",
    type=click.FloatRange(0, 1e18),
    callback=a_number,
    metavar="N",
    help="Exit with 0 if a step has at most this many syncs on average, whatever the findings.",
)
@click.option("--compare", type=_PATH, metavar="FILE", help="Show the change against an earlier JSON report.")
@click.option("--fix", is_flag=True, help="Try all fixes in several runs, and write those that keep the results.")
@click.option("--diff", is_flag=True, help="As --fix, but print the fixes as a diff and write nothing.")
@click.option("--new-random-stream", is_flag=True, help="Let --fix write fixes that draw other numbers on a GPU.")
@click.option("--no-baseline", is_flag=True, help="Let --fix try the findings that the baseline records, too.")
@click.option(
    "--output-format",
    type=click.Choice(("full", "json", "markdown"), case_sensitive=False),
    default="full",
    help="Default: full.",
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
    steps: int | None,
    max_syncs: float | None,
    compare: str | None,
    fix: bool,
    diff: bool,
    new_random_stream: bool,
    no_baseline: bool,
    output_format: str,
    config: tuple[str, ...],
    isolated: bool,
    **flags: object,
) -> None:
    """Lint, then run the flagged code on CUDA or on a simulated device.

    With a COMMAND, such as `python train.py` or `pytest`, this traces the unmodified program, and says what one step
    costs and what to change first; the program's output goes to stderr. Without one, it runs each flagged statement
    alone, on made-up inputs, before and after its fix.

    The exit status is 0 if every finding was refuted, 1 if one stands, a copy races or the program failed, and 2 for
    an error. With --max-syncs, the budget decides in place of the findings. With --fix it is 1 if the program failed
    or its runs could not be compared, and with --diff also if there is a diff.
    """
    from torchlint.confirm.comparing import compared, read_report
    from torchlint.confirm.process import signals_as_interrupts

    if not command and (steps, max_syncs, compare) != (None, None, None):
        raise click.UsageError("--steps, --max-syncs and --compare need a program: add `-- python train.py`.")
    fixes = fix or diff
    if fixes and not command:
        raise click.UsageError("--fix and --diff need a program: add `-- python train.py`.")
    if fixes and ((max_syncs, compare) != (None, None) or output_format not in ("full", "json")):
        raise click.UsageError("--fix and --diff take no --max-syncs or --compare, and report in full or as JSON.")
    if new_random_stream and not fixes:
        raise click.UsageError("--new-random-stream needs --fix or --diff.")
    earlier = None if compare is None else read_report(compare)
    resolver = resolver_for(flags, config, isolated)
    settings = resolver.for_folder(resolver.cwd)
    runner = Runner(resolver, Mode.DIFF if fixes else Mode.CHECK, fixes, settings.jobs, tell=tell)
    if fixes and not no_baseline:
        runner.recorded = Baselines(resolver).recorded
    with ProgressBar() as progress:
        reports = runner.run(find_files(paths or ["."], resolver), progress.show)
    if reporting.show_problems(reports, resolver.cwd):
        sys.exit(2)

    roots = project_roots(paths, resolver)
    with signals_as_interrupts():
        if fixes:
            from torchlint.cli.confirm_fix import show_or_write
            from torchlint.confirm.fixing.proving import Request, prove_fixes

            request = Request(command, roots, device, timeout, steps, new_random_stream)
            outcome = prove_fixes(reports, request, View(resolver.cwd), tell)
            if any(runner.recorded(report.path) for report in reports):
                outcome.notes.append("Findings that the baseline records are left out. --no-baseline tries them too.")
            sys.exit(show_or_write(outcome, resolver.cwd, diff, as_json=output_format == "json"))
        if command:
            from torchlint.confirm.program import confirm_by_tracing

            results = confirm_by_tracing(reports, command, roots, device, timeout, steps)
        else:
            from torchlint.confirm.snippets import confirm_by_snippets

            results = confirm_by_snippets(reports, resolver, device, timeout)
    results.budget = max_syncs
    results.comparison = earlier and compared(earlier, results.step_costs)

    view = View(resolver.cwd, wants_colour(sys.stdout))
    write_lines(import_module(f"torchlint.confirm.formats.{output_format}").render(results, reports, view))
    sys.exit(0 if results.passes else 1)
