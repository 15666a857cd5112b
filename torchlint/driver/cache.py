"""Findings from earlier runs. An entry is used only if all that could change them is the same.

Each source file has one entry: a seal, then JSON. The seal is a hash of the key and that JSON, so an entry that is
stale, damaged or half-written is a miss. No failure to read or write is an error.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from torchlint import catalogue
from torchlint.files.code import Code
from torchlint.findings import Applicability, Edit, Finding, Fix, Location, Severity
from torchlint.settings import Settings

FOLDER_NAME = ".torchlint_cache"
_MARKERS = {".gitignore": "*\n", "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n"}


class Cache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._is_prepared = False

    def load(self, filename: str, code: Code, settings: Settings) -> list[Finding] | None:
        try:
            seal, _, body = self._entry(filename).read_bytes().partition(b"\n")
            if seal == _seal(filename, code, settings, body):
                return [_finding(filename, *row) for row in json.loads(body)]
        except (OSError, ValueError, TypeError):
            pass
        return None

    def store(self, filename: str, code: Code, settings: Settings, findings: list[Finding]) -> None:
        body = json.dumps([_row(finding) for finding in findings], separators=(",", ":")).encode()
        entry = self._entry(filename)
        with contextlib.suppress(OSError):
            self._prepare()
            # Made anew, so that a link left in its place leads no write elsewhere.
            entry.unlink(missing_ok=True)
            with entry.open("xb") as stream:
                stream.write(_seal(filename, code, settings, body) + b"\n" + body)

    def _entry(self, filename: str) -> Path:
        return self._folder / hashlib.blake2b(os.fsencode(filename), digest_size=16).hexdigest()

    def _prepare(self) -> None:
        if self._is_prepared:
            return
        self._is_prepared = True
        self._folder.mkdir(parents=True, exist_ok=True)
        # A folder that holds other things must not be hidden from git and from backups.
        if not any(self._folder.iterdir()):
            for name, text in _MARKERS.items():
                (self._folder / name).write_text(text, encoding="ascii")


def _seal(filename: str, code: Code, settings: Settings, body: bytes) -> bytes:
    key = (filename, settings.relative(filename), sorted(settings.codes_for(filename)), settings.min_severity.value)
    seal = hashlib.blake2b(_build(), digest_size=20)
    seal.update(ascii((key, settings.options, code.is_notebook, [len(cell) for cell in code.cells])).encode())
    for cell in code.cells:
        seal.update(cell.encode(errors="surrogatepass"))
    seal.update(body)
    return seal.hexdigest().encode()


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


def _row(finding: Finding) -> list[Any]:
    fix = finding.fix and [
        finding.fix.applicability,
        finding.fix.message,
        [[edit.content, edit.location, edit.end_location, edit.cell] for edit in finding.fix.edits],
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
    ]


def _finding(
    filename: str, code: str, name: str, severity: str, words: list[str], start: Any, end: Any, cell: Any, fix: Any
) -> Finding:
    summary, heat, advice = words
    span = Location(*start), Location(*end)
    return Finding(code, name, Severity(severity), summary, *span, heat, advice, fix and _fix(*fix), filename, cell)


def _fix(applicability: str, message: str, rows: Any) -> Fix:
    edits = (Edit(content, Location(*start), Location(*end), cell) for content, start, end, cell in rows)
    return Fix(Applicability(applicability), message, tuple(edits))
