"""`torchlint check`: lint, and fix."""

from __future__ import annotations

import signal
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from torchlint.cli import reporting
from torchlint.cli.completion import complete_rule
from torchlint.cli.progress import ProgressBar
from torchlint.cli.streams import tell, write_bytes
from torchlint.driver.baseline import Baseline, Baselines, open_baseline
from torchlint.driver.cache import FOLDER_NAME, FOLDER_VARIABLE, Cache, cache_folder
from torchlint.driver.report import FileReport
from torchlint.driver.runner import Mode, Runner
from torchlint.errors import UsageError
from torchlint.files.discovery import absolute, find_files, is_force_excluded, is_trace_name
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
_SEVERITY = click.Choice([severity.value for severity in Severity], case_sensitive=False)
_CLASHES = {
    "--write-baseline": ("--diff", "--add-ignore", "--changed-since", "--staged"),
    "--add-ignore": ("--fix", "--diff", "--staged", "stdin"),
    "--staged": ("--fix", "--diff", "stdin"),
    "--changed-since": ("stdin",),
}


class _Check(click.Command):
    """The reason of `--add-ignore` follows an `=`. click would take the path after it for one."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        return super().parse_args(ctx, [word + "=" * (word == "--add-ignore") for word in args[:end]] + args[end:])


class _WithReason(click.Option):
    def get_help_record(self, ctx: click.Context) -> tuple[str, str]:
        return f"{self.opts[0]}[=REASON]", self.help or ""


@click.command(cls=_Check, short_help="Lint files and folders. This is the default command.")
@click.argument("paths", nargs=-1, type=_PATH, metavar="[PATH]...")
@click.option("--fix/--no-fix", default=None, help="Apply the safe fixes.")
@click.option("--unsafe-fixes/--no-unsafe-fixes", default=None, help="Let --fix and --diff use unsafe fixes too.")
@click.option("--diff", is_flag=True, help="Print the fixes as a diff and write nothing.")
@click.option("--unfixable", **_RULES, help="Report these rules, but never fix them.")
@click.option("--add-ignore", cls=_WithReason, help="Write a suppression comment for each finding.")
@click.option("--changed-since", metavar="REVISION", help="Report and fix only what this git revision did not have.")
@click.option("--staged", is_flag=True, help="Report only what the staged changes add, as a commit hook should.")
@click.option("--select", **_RULES, help="Run only these rules: codes, prefixes or names, with commas.")
@click.option("--extend-select", **_RULES, help="Run these rules as well.")
@click.option("--ignore", **_RULES, help="Do not run these rules.")
@click.option("--min-severity", type=_SEVERITY, help="The least to report.")
@click.option("--fail-on", type=_SEVERITY, help="The least that makes the exit status 1. Default: info.")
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
@click.option("-v", "--verbose", is_flag=True, help="Show the code and the advice for info too.")
@click.option("-q", "--quiet", is_flag=True, help="Print no closing count.")
def check(
    paths: tuple[str, ...],
    diff: bool,
    add_ignore: str | None,
    changed_since: str | None,
    staged: bool,
    config: tuple[str, ...],
    isolated: bool,
    stdin_filename: str | None,
    no_baseline: bool,
    write_baseline: str | None,
    verbose: bool,
    quiet: bool,
    **flags: object,
) -> None:
    """Lint Python files and notebooks, and the folders that hold them. The default PATH is the working directory.

    The exit status is 0 with nothing to report, 1 with findings, and 2 for an error.
    """
    reads_stdin = _STDIN in paths or stdin_filename is not None
    if reads_stdin and set(paths) - {_STDIN}:
        raise UsageError("stdin cannot be linted together with other paths.")
    _refuse_clashes(
        {
            "stdin": reads_stdin,
            "--fix": bool(flags["fix"]),
            "--diff": diff,
            "--add-ignore": add_ignore is not None,
            "--changed-since": changed_since is not None,
            "--staged": staged,
            "--write-baseline": bool(write_baseline),
        }
    )
    if add_ignore and not add_ignore.isprintable():
        raise UsageError("--add-ignore: the reason must be plain text on one line.")
    resolver = resolver_for(flags | ({"fix": False} if staged or add_ignore is not None else {}), config, isolated)
    settings = resolver.for_folder(resolver.cwd)
    if settings.statistics and settings.output_format not in statistics.FORMATS:
        raise UsageError(f"--statistics needs one of the formats {', '.join(statistics.FORMATS)}.")

    runner = Runner(resolver, _mode(settings, diff), settings.unsafe_fixes, settings.jobs, tell=tell)
    target = (
        open_baseline(absolute(write_baseline, resolver.cwd), resolver, may_be_missing=True) if write_baseline else None
    )
    baselines = None if no_baseline or target else Baselines(resolver)
    if baselines:
        runner.recorded = baselines.recorded
    if reads_stdin:
        reports = _run_on_stdin(runner, stdin_filename)
    else:
        revision = "HEAD" if staged and changed_since is None else changed_since
        reports = _run_on_files(runner, paths or (".",), settings, baselines, revision, staged)

    has_failed = False
    if target:
        _record(target, reports, quiet)
    elif add_ignore is not None:
        has_failed = _add_ignores(reports, add_ignore.strip(), resolver.cwd, quiet)
    elif diff:
        reporting.show_diff(reports, resolver.cwd, quiet)
        has_failed = reporting.diff_fails(reports)
    else:
        # With --fix, stdout holds the fixed text of stdin.
        stream = sys.stderr if reads_stdin and runner.mode is Mode.FIX else sys.stdout
        reporting.show_findings(reports, resolver.cwd, settings, stream, verbose)
        if not quiet:
            # Text on stdin says nothing of the records of the saved file.
            judged = None if reads_stdin else baselines
            reporting.show_counts(reports, resolver.cwd, settings, judged, staged or changed_since is not None)
        has_failed = any(f.severity.level >= settings.fail_on.level for report in reports for f in report.findings)
    if reporting.show_problems(reports, resolver.cwd, "fixed" if add_ignore is None else "changed"):
        sys.exit(2)
    sys.exit(int(has_failed and not settings.exit_zero))


def _refuse_clashes(is_given: dict[str, bool]) -> None:
    for flag, others in _CLASHES.items():
        for other in others:
            if is_given[flag] and is_given[other]:
                raise UsageError(f"{flag} cannot be used with {other}.")


def _mode(settings: Settings, diff: bool) -> Mode:
    if diff:
        return Mode.DIFF
    return Mode.FIX if settings.fix else Mode.CHECK


def _run_on_files(
    runner: Runner,
    paths: Sequence[str],
    settings: Settings,
    baselines: Baselines | None,
    revision: str | None,
    staged: bool,
) -> list[FileReport]:
    resolver = runner.resolver
    for name in paths:
        if is_trace_name(name):
            raise UsageError(f"{name} is not Python. If it is a profiler's trace: torchlint profile {name}")
    files = find_files(paths, resolver)
    if revision is not None:
        from torchlint.driver.changes.checking import check_changes, reach_of

        named = [absolute(path, resolver.cwd) for path in paths]
        reach = reach_of([path for path in named if not is_force_excluded(path, resolver)], resolver)
        files = files if reach == named else find_files(reach, resolver)
    # Bad settings and damaged baselines stop the run before it has changed a file.
    for file_settings in (settings, *map(resolver.for_file, files)):
        if baselines:
            baselines.of(file_settings)
    # An orderly exit stops the workers, and removes a file's draft.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    if folder := cache_folder(settings):
        runner.cache = Cache(folder)
    with ProgressBar() as progress:
        if revision is not None and reach:
            return check_changes(runner, reach, files, revision, staged, progress.show)
        return runner.run(files, progress.show)


def _run_on_stdin(runner: Runner, filename: str | None) -> list[FileReport]:
    if sys.stdin is None:
        raise UsageError("stdin is closed.")
    path = absolute(filename or _STDIN, runner.resolver.cwd)
    versions = [sys.stdin.buffer.read()]

    def keep(path: Path, data: bytes, expected: bytes) -> None:
        versions.append(data)

    skipped = is_force_excluded(path, runner.resolver)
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


def _add_ignores(reports: list[FileReport], reason: str, cwd: Path, quiet: bool) -> bool:
    """True if a file could not be written."""
    from torchlint.driver.adding_ignores import add_ignores

    counts = [add_ignores(report, reason) for report in reports]
    reporting.tell_findings(reports, cwd)
    if not quiet:
        tell(f"Suppressed {plural(sum(counts), 'finding')} in {plural(sum(map(bool, counts)), 'file')}.")
    return any(report.warning for report in reports)
