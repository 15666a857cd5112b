"""The findings that a project has accepted for now, so that only new ones are reported."""

from __future__ import annotations

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from torchlint import catalogue
from torchlint.errors import UsageError, cause
from torchlint.files.code import Code
from torchlint.files.writing import replace_file
from torchlint.findings import Finding
from torchlint.lint.fingerprints import Fingerprint, fingerprints
from torchlint.settings import Settings
from torchlint.settings.resolver import Resolver, marked_root

if TYPE_CHECKING:
    from torchlint.driver.report import FileReport

_VERSION = 1
_KEYS = ("path", *Fingerprint._fields)


class Baseline:
    """Paths in the file are relative to `root`."""

    def __init__(self, path: Path, root: Path) -> None:
        self.path, self._root = path, root
        self._entries: dict[str, list[Fingerprint]] = defaultdict(list)

    def load(self) -> None:
        """Raises `UsageError` for a file that is missing or damaged."""
        try:
            document = json.loads(self.path.read_bytes())
        except FileNotFoundError:
            raise UsageError(f"{self.path}: there is no such baseline. `--write-baseline` writes one.") from None
        except OSError as error:
            raise UsageError(f"{self.path}: the baseline cannot be read: {cause(error)}.") from None
        except (ValueError, RecursionError) as error:
            raise self._damaged(f"it is not valid JSON ({error})") from None
        if not isinstance(document, dict) or "version" not in document:
            raise self._damaged("it has no version")
        if document["version"] != _VERSION:
            raise self._damaged(f"its version is {document['version']!r}, and this torchlint reads {_VERSION}")
        if not isinstance(document.get("findings"), list):
            raise self._damaged("it has no list of findings")
        for number, entry in enumerate(document["findings"], 1):
            if not isinstance(entry, dict) or not all(isinstance(entry.get(key), str) for key in _KEYS):
                raise self._damaged(f"finding {number} lacks one of {', '.join(_KEYS)}")
            self._entries[entry["path"]].append(Fingerprint(*(entry[key] for key in Fingerprint._fields)))

    def recorded(self, file: Path) -> tuple[Fingerprint, ...]:
        return tuple(self._entries.get(self._name(file), ()))

    def count_of_gone_files(self) -> int:
        """The number of records whose files no longer exist."""
        return sum(len(prints) for name, prints in self._entries.items() if not os.path.lexists(self._root / name))

    def record(self, file: Path, code: Code, findings: Iterable[Finding]) -> None:
        """Put these in place of what was recorded for the file."""
        self._entries[self._name(file)] = fingerprints(code, findings)

    def save(self) -> int:
        """Write one finding a line, so that version control can merge them, and return their number."""
        rows = sorted(
            (name, *fingerprint)
            for name, prints in self._entries.items()
            if os.path.lexists(self._root / name)
            for fingerprint in prints
        )
        lines = ",".join("\n    " + json.dumps(dict(zip(_KEYS, row, strict=True))) for row in rows)
        try:
            replace_file(self.path, f'{{\n  "version": {_VERSION},\n  "findings": [{lines}\n  ]\n}}\n'.encode())
        except OSError as error:
            raise UsageError(f"{self.path}: the baseline cannot be written: {cause(error)}.") from None
        return len(rows)

    def _name(self, file: Path) -> str:
        try:
            return Path(os.path.relpath(file, self._root)).as_posix()
        except ValueError:  # Another drive, on Windows.
            return file.as_posix()

    def _damaged(self, reason: str) -> UsageError:
        return UsageError(f"{self.path}: the baseline is damaged: {reason}. Mend it, or delete it and write it again.")


def open_baseline(path: Path, resolver: Resolver, *, may_be_missing: bool = False) -> Baseline:
    """Its paths start at the project that holds it or, if it is kept outside of any, at the working directory's."""
    baseline = Baseline(path, marked_root(path.parent) or resolver.for_folder(resolver.cwd).root)
    # An empty file, as `mktemp` makes, holds nothing that writing would lose.
    if not may_be_missing or (os.path.exists(path) and os.path.getsize(path)):
        baseline.load()
    return baseline


def new_findings(recorded: Sequence[Fingerprint], code: Code, findings: list[Finding]) -> list[Finding]:
    return _match(recorded, code, findings)[0] if recorded and findings else findings


def _match(
    recorded: Sequence[Fingerprint], code: Code, findings: list[Finding]
) -> tuple[list[Finding], Counter[Fingerprint]]:
    """The findings and the records that are left over.

    Each record excuses one finding: in its own function if it can, else anywhere, as after a renaming.
    """
    unused = Counter(recorded)
    unmatched = [pair for pair in zip(findings, fingerprints(code, findings), strict=True) if not _use(unused, *pair)]
    anywhere = Counter(fingerprint._replace(scope="") for fingerprint in unused.elements())
    new = [finding for finding, fingerprint in unmatched if not _use(anywhere, finding, fingerprint._replace(scope=""))]
    return new, anywhere


def _use(unused: Counter[Fingerprint], finding: Finding, fingerprint: Fingerprint) -> bool:
    for code in (finding.code, *finding.stands_for):
        if unused[key := fingerprint._replace(code=code)] > 0:
            unused[key] -= 1
            return True
    return False


class Baselines:
    """Each project in a run may name its own baseline, and each is read once. A damaged one raises `UsageError`."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._opened: dict[Path, Baseline] = {}

    def of(self, settings: Settings) -> Baseline | None:
        if (path := settings.baseline) and path not in self._opened:
            self._opened[path] = open_baseline(path, self._resolver)
        return self._opened[path] if path else None

    def recorded(self, file: Path) -> tuple[Fingerprint, ...]:
        baseline = self.of(self._resolver.for_file(file))
        return baseline.recorded(file) if baseline else ()

    def stale(self, reports: Iterable[FileReport]) -> Counter[Path]:
        """For each baseline, how many of its records excuse nothing, as far as these reports can tell."""
        counts = Counter({path: baseline.count_of_gone_files() for path, baseline in self._opened.items()})
        for report in reports:
            settings = self._resolver.for_file(report.path)
            is_judged = not report.fault and all(found.code != catalogue.UNREADABLE for found in report.analysed)
            if settings.baseline and is_judged and (recorded := self.recorded(report.path)):
                if self._resolver.flags_change_analysis(report.path):
                    continue
                # A rule that is off has had no chance to find its records. One that no longer exists never will.
                off = catalogue.rules().keys() - settings.codes_for(str(report.path))
                unused = _match(recorded, report.code, report.analysed)[1]
                counts[settings.baseline] += sum(count for record, count in unused.items() if record.code not in off)
        return +counts
