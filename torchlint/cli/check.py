"""`torchlint check`: lint, and fix."""

from __future__ import annotations

import os
import signal
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from torchlint.cli import reporting
from torchlint.cli.completion import complete_rule
from torchlint.cli.progress import ProgressBar
from torchlint.cli.streams import tell, write_bytes
from torchlint.driver.baseline import Baseline, baselines, open_baseline
from torchlint.driver.cache import FOLDER_NAME, FOLDER_VARIABLE, Cache, cache_folder
from torchlint.driver.report import FileReport
from torchlint.driver.runner import Mode, Runner
from torchlint.errors import UsageError
from torchlint.files.discovery import TRACE_SUFFIXES, absolute, find_files, is_excluded
from torchlint.findings import Severity
from torchlint.output import statistics
from torchlint.settings import Settings
from torchlint.settings.flags import resolver_for
from torchlint.settings.model import OUTPUT_FORMATS
from torchlint.wording import plural

_STDIN = "-"
# Whether a path exists or can be read is for the run to report, in its own words.
_PATH = click.Path(readable=False, allow_dash=True)
_RULES: dict[str, Any] = {"multiple": True, "metavar": "RULES", "shell_complete": complete_rule}
_PATTERNS: dict[str, Any] = {"multiple": True, "metavar": "PATTERNS"}
# None stands for a flag that was not given, which leaves the choice to the settings.
_SWITCH: dict[str, Any] = {"is_flag": True, "default": None}


@click.command(short_help="Lint files and folders. This is the default command.")
@click.argument("paths", nargs=-1, type=_PATH, metavar="[PATH]...")
@click.option("--fix/--no-fix", default=None, help="Apply the safe fixes.")
@click.option("--unsafe-fixes/--no-unsafe-fixes", default=None, help="Let --fix and --diff use unsafe fixes too.")
@click.option("--diff", is_flag=True, help="Print the fixes as a diff and write nothing.")
@click.option("--select", **_RULES, help="Run only these rules: codes, prefixes or names, with commas.")
@click.option("--extend-select", **_RULES, help="Run these rules as well.")
@click.option("--ignore", **_RULES, help="Do not run these rules.")
@click.option(
    "--min-severity", type=click.Choice([s.value for s in Severity], case_sensitive=False), help="The least to report."
)
@click.option("--exclude", **_PATTERNS, help="Skip these paths, in place of those in the settings.")
@click.option("--extend-exclude", **_PATTERNS, help="Skip these paths as well.")
@click.option("--force-exclude/--no-force-exclude", default=None, help="Skip excluded paths even if they are named.")
@click.option("--config", multiple=True, type=_PATH, metavar="FILE|KEY=VALUE", help="A settings file, or one setting.")
@click.option("--isolated", is_flag=True, help="Read no settings file.")
@click.option("--no-project", **_SWITCH, help="Read each file alone, and not in its project.")
@click.option("--stdin-filename", type=_PATH, help="The name of the file on stdin, which PATH `-` reads.")
@click.option("--output-format", type=click.Choice(OUTPUT_FORMATS, case_sensitive=False), help="Default: full.")
@click.option("--statistics", **_SWITCH, help="Count each rule's findings instead of listing them.")
@click.option("--baseline", type=_PATH, metavar="FILE", help="Report and fix only what this baseline does not hold.")
@click.option("--no-baseline", is_flag=True, help="Disregard the baseline in the settings.")
@click.option("--write-baseline", type=_PATH, metavar="FILE", help="Record the present findings in this file.")
@click.option("-e", "--exit-zero", **_SWITCH, help="Exit with 0 even if there are findings.")
@click.option("-j", "--jobs", type=int, metavar="N", help="The most worker processes. Default: one a core.")
@click.option("-n", "--no-cache", **_SWITCH, help="Neither read nor write the cache.")
@click.option("--cache-dir", type=_PATH, envvar=FOLDER_VARIABLE, help=f"Default: {FOLDER_NAME} in the project.")
@click.option("-q", "--quiet", is_flag=True, help="Print no closing count.")
def check(
    paths: tuple[str, ...],
    diff: bool,
    config: tuple[str, ...],
    isolated: bool,
    stdin_filename: str | None,
    no_baseline: bool,
    write_baseline: str | None,
    quiet: bool,
    **flags: object,
) -> None:
    """Lint Python files and notebooks, and the folders that hold them. The default PATH is the working directory.

    The exit status is 0 with nothing to report, 1 with findings, and 2 for an error.
    """
    resolver = resolver_for(flags, config, isolated)
    settings = resolver.for_folder(resolver.cwd)
    if settings.statistics and settings.output_format not in statistics.FORMATS:
        raise UsageError(f"--statistics needs one of the formats {', '.join(statistics.FORMATS)}.")
    if write_baseline and diff:
        raise UsageError("--write-baseline cannot be used with --diff, which writes nothing.")
    reads_stdin = _STDIN in paths or stdin_filename is not None
    if reads_stdin and set(paths) - {_STDIN}:
        raise UsageError("stdin cannot be linted together with other paths.")

    runner = Runner(resolver, _mode(settings, diff), settings.unsafe_fixes, settings.jobs, tell=tell)
    target = (
        open_baseline(absolute(write_baseline, resolver.cwd), resolver, may_be_missing=True) if write_baseline else None
    )
    if not no_baseline and not target:
        runner.baseline_for = baselines(resolver)
    reports = _run_on_stdin(runner, stdin_filename) if reads_stdin else _run_on_files(runner, paths, settings)

    if target:
        _record(target, reports, quiet)
    elif diff:
        reporting.show_diff(reports, resolver.cwd, quiet)
    else:
        # With --fix, stdout holds the fixed text of stdin.
        stream = sys.stderr if reads_stdin and runner.mode is Mode.FIX else sys.stdout
        reporting.show_findings(reports, resolver.cwd, settings, stream, quiet)
    if reporting.show_problems(reports, resolver.cwd):
        sys.exit(2)
    sys.exit(0 if target or settings.exit_zero or not reporting.has_failed(reports, diff) else 1)


def _mode(settings: Settings, diff: bool) -> Mode:
    if diff:
        return Mode.DIFF
    return Mode.FIX if settings.fix else Mode.CHECK


def _run_on_files(runner: Runner, paths: tuple[str, ...], settings: Settings) -> list[FileReport]:
    for name in paths:
        if name.lower().endswith(TRACE_SUFFIXES) and not os.path.isdir(name):
            raise UsageError(f"{name} is not Python. If it is a profiler's trace: torchlint profile {name}")
    files = find_files(paths or ["."], runner.resolver)
    # Bad settings and damaged baselines stop the run before it has changed a file.
    for file_settings in (settings, *map(runner.resolver.for_file, files)):
        runner.baseline_for(file_settings)
    # An orderly exit stops the workers, and removes a file's draft.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    if folder := cache_folder(settings):
        runner.cache = Cache(folder)
    with ProgressBar() as progress:
        return runner.run(files, progress.show)


def _run_on_stdin(runner: Runner, filename: str | None) -> list[FileReport]:
    if sys.stdin is None:
        raise UsageError("stdin is closed.")
    path = absolute(filename or _STDIN, runner.resolver.cwd)
    versions = [sys.stdin.buffer.read()]

    def keep(path: Path, data: bytes, expected: bytes) -> None:
        versions.append(data)

    skipped = runner.resolver.for_file(path).force_exclude and is_excluded(path, runner.resolver)
    reports = replace(runner, read=lambda path: versions[-1], write=keep).run([] if skipped else [path])
    # An editor replaces its buffer with stdout, so the text comes back even where nothing was fixed.
    if runner.mode is Mode.FIX:
        write_bytes(versions[-1])
    if filename is None:
        for report in reports:
            report.findings = [replace(finding, filename=_STDIN) for finding in report.findings]
    return reports


def _record(baseline: Baseline, reports: list[FileReport], quiet: bool) -> None:
    for report in reports:
        if not report.fault:
            baseline.record(report.path, report.code, report.findings)
    count = baseline.save()
    if not quiet:
        tell(f"Recorded {plural(count, 'finding')} in {baseline.path}.")
