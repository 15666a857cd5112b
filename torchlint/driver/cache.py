"""Findings from earlier runs. An entry is used only if all that could change them is the same.

Each entry is a seal, then a line of JSON, and then any packed data. The seal is a hash of the key and the rest, so an
entry that is stale, damaged or half-written is a miss. No failure to read or write is an error.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sys
from collections.abc import Callable
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from torchlint import catalogue
from torchlint.driver.jobs import Job, Outcome
from torchlint.files.code import Code
from torchlint.findings import Applicability, Edit, Finding, Fix, Location, Related, Severity
from torchlint.project.context import ALONE
from torchlint.settings import Settings
from torchlint.settings.options import Options

FOLDER_NAME = ".torchlint_cache"
FOLDER_VARIABLE = "TORCHLINT_CACHE_DIR"
_MARKERS = {".gitignore": "*\n", "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n"}


class Cache:
    """Keys do not depend on where a project is, so a copy of it shares the entries of the files that are the same.

    There are two sets of slots, so that an earlier revision takes none from the present. Each is filled from the other.
    """

    def __init__(self, folder: Path, rename: Callable[[str], str] = str, is_past: bool = False) -> None:
        self._folder, self._rename = folder, rename
        self._own, self._other = ("past ", "") if is_past else ("", "past ")
        self._is_prepared = False

    def for_copy(self, copy: Path, original: Path, is_past: bool) -> Cache:
        return Cache(self._folder, lambda slot: slot.replace(str(copy), str(original).rstrip(os.sep)), is_past)

    def load(self, slot: str, key: bytes) -> Any:
        with contextlib.suppress(ValueError):
            return json.loads(self._read(slot, key))
        return None

    def store(self, slot: str, key: bytes, value: object) -> None:
        """It takes the place of what the slot held."""
        self._write(slot, key, _as_json(value))

    def outcome(self, job: Job, project: bytes = b"") -> Outcome | None:
        """With the digest of a `project`, it is the job's outcome in that, whatever its context was."""
        found, _, packed = self._read(*_place(job, project)).partition(b"\n")
        try:
            rows, size, ties = json.loads(found)
        except ValueError:
            return None
        findings = [_finding(job, *row) for row in rows]
        ties = ties if ties is None else frozenset(map(tuple, ties))
        return Outcome(findings, summary=packed[:size], asked=packed[size:], ties=ties)

    def remember(self, job: Job, outcome: Outcome, project: bytes = b"") -> None:
        if not outcome.fault:
            rows = [_row(job, finding) for finding in outcome.findings]
            found = _as_json([rows, len(outcome.summary), None if outcome.ties is None else sorted(outcome.ties)])
            self._write(*_place(job, project), found + b"\n" + outcome.summary + outcome.asked)

    def _read(self, slot: str, key: bytes) -> bytes:
        """It is empty for a miss."""
        if not (body := self._unsealed(self._entry(self._own + slot), key)) and (
            body := self._unsealed(self._entry(self._other + slot), key)
        ):
            self._write(slot, key, body)
        return body

    def _unsealed(self, entry: Path, key: bytes) -> bytes:
        try:
            seal, _, body = entry.read_bytes().partition(b"\n")
        except OSError:
            return b""
        return body if seal == _seal(key, body) else b""

    def _write(self, slot: str, key: bytes, body: bytes) -> None:
        entry = self._entry(self._own + slot)
        with contextlib.suppress(OSError):
            self._prepare()
            # Made anew, so that a link left in its place leads no write elsewhere.
            entry.unlink(missing_ok=True)
            with entry.open("xb") as stream:
                stream.write(_seal(key, body) + b"\n" + body)

    def _entry(self, slot: str) -> Path:
        return self._folder / hashlib.blake2b(os.fsencode(self._rename(slot)), digest_size=16).hexdigest()

    def _prepare(self) -> None:
        if self._is_prepared:
            return
        self._is_prepared = True
        self._folder.mkdir(parents=True, exist_ok=True)
        # A folder that holds other things must not be hidden from git and from backups.
        if not any(self._folder.iterdir()):
            for name, text in _MARKERS.items():
                (self._folder / name).write_text(text, encoding="ascii")


def cache_folder(settings: Settings) -> Path | None:
    """None if the settings switch the cache off."""
    return None if settings.no_cache else settings.cache_dir or settings.root / FOLDER_NAME


def _as_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).digest()


def digest_of_code(code: Code) -> bytes:
    return digest(b"%d" % code.is_notebook, *(cell.encode(errors="surrogatepass") for cell in code.cells))


def digest_of_settings(settings: Settings, filename: str) -> bytes:
    """Of what can change the file's findings."""
    choices = _digest_of_choices(settings.codes_for(filename), settings.options)
    return digest(os.fsencode(_from_root(settings, filename)), choices)


@lru_cache(maxsize=64)
def _digest_of_choices(codes: frozenset[str], options: Options) -> bytes:
    return digest(ascii((sorted(codes), options)).encode())


def _from_root(settings: Settings, filename: str) -> str:
    return filename.removeprefix(os.path.join(settings.root, ""))


def _place(job: Job, project: bytes) -> tuple[str, bytes]:
    """A file has a slot for each step of its checking, so that none takes another's."""
    step = "project" if project else "summary" if job.summarises else "alone" if job.context == ALONE else "context"
    context = project or ascii(job.context._replace(root="")).encode()
    return f"{'narrow ' * bool(job.settings.dropped)}{step} {job.filename}", digest(
        digest_of_settings(job.settings, job.filename), digest_of_code(job.code), context
    )


def _seal(key: bytes, body: bytes) -> bytes:
    return digest(_build(), key, body).hex().encode()


@cache
def _build() -> bytes:
    """A hash of torchlint's own code and rules, and of the versions of Python and libcst, which is not imported."""
    build = hashlib.blake2b(
        ascii((sys.version, [(rule.code, rule.name) for rule in catalogue.rules().values()])).encode()
    )
    libcst = find_spec("libcst")
    files = [os.path.join(os.path.dirname(libcst.origin), "_version.py")] if libcst and libcst.origin else []
    for folder, folders, names in os.walk(os.path.dirname(catalogue.__file__)):
        folders[:] = sorted(set(folders) - {"__pycache__", "pages"})
        files += (os.path.join(folder, name) for name in sorted(names))
    for name in files:
        with contextlib.suppress(OSError), open(name, "rb") as stream:
            build.update(stream.read())
    return build.digest()


def _row(job: Job, finding: Finding) -> list[Any]:
    fix = finding.fix and [
        finding.fix.applicability,
        finding.fix.message,
        [[edit.content, edit.location, edit.end_location, edit.cell] for edit in finding.fix.edits],
        finding.fix.assumptions,
    ]
    words = [finding.summary, finding.heat, finding.advice]
    return [
        finding.code,
        finding.name,
        finding.severity,
        words,
        finding.location,
        finding.end_location,
        finding.cell,
        fix,
        [hop._replace(filename=_from_root(job.settings, hop.filename)) for hop in finding.related],
        finding.is_in_training,
        finding.stands_for,
        finding.first_end,
    ]


def _finding(
    job: Job,
    code: str,
    name: str,
    severity: str,
    words: list[str],
    start: Any,
    end: Any,
    cell: Any,
    fix: Any,
    related: Any,
    is_in_training: bool,
    stands_for: list[str],
    first_end: Any,
) -> Finding:
    summary, heat, advice = words
    span = Location(*start), Location(*end)
    return Finding(
        code,
        name,
        Severity(severity),
        summary,
        *span,
        heat,
        advice,
        fix and _fix(*fix),
        job.filename,
        cell,
        tuple(Related(os.path.join(job.settings.root, path), *rest) for path, *rest in related),
        is_in_training,
        tuple(stands_for),
        first_end and tuple(first_end),
    )


def _fix(applicability: str, message: str, rows: Any, assumptions: list[str]) -> Fix:
    edits = (Edit(content, Location(*start), Location(*end), cell) for content, start, end, cell in rows)
    return Fix(Applicability(applicability), message, tuple(edits), assumptions=tuple(assumptions))
