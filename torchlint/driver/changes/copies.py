"""A commit or the index, written to a scratch folder so that it is searched and checked like any other project."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from torchlint.driver.report import FileReport
from torchlint.errors import UsageError
from torchlint.files.discovery import CONFIG_SUFFIXES, SUFFIXES
from torchlint.files.limits import MAX_SIZE
from torchlint.files.packaging import REQUIREMENTS
from torchlint.files.revisions import LINK, SUBMODULE, TrackedFile, contents_of, files_of, sizes_of
from torchlint.findings import Finding
from torchlint.settings import SETTINGS_FILES, Resolver
from torchlint.settings.layers import OPTION_KEYS, Layer
from torchlint.settings.resolver import layer_in

_LFS_POINTER = b"version https://git-lfs."


@dataclass(frozen=True, slots=True)
class Copy:
    """Its folder stands for the root of the file system, so every path has its twin there."""

    folder: Path
    top: Path
    """That of the real repository."""
    suffixes: tuple[str, ...]
    """Those of files that are code only because the user has named them."""

    def inside(self, real: Path) -> Path:
        return self.folder.joinpath(*real.parts[1:])

    def outside(self, copied: Path) -> Path:
        return self.top.anchor / copied.relative_to(self.folder) if copied.is_relative_to(self.folder) else copied

    def fill(self, top: Path, files: Sequence[TrackedFile]) -> None:
        """Writes those files of the repository at `top` that a check may read, and those of its submodules."""
        links: list[tuple[Path, str]] = []
        self._write(top, files, links)
        # Links come last, so that nothing is written through one.
        for real, target in links:
            aim = Path(os.path.normpath(real.parent / target))
            with suppress(OSError):
                self.inside(real).symlink_to(self.inside(aim) if aim.is_relative_to(self.top) else aim)

    def as_real(self, report: FileReport) -> FileReport:
        """The report of a copied file, with the names of the real ones."""

        def renamed(finding: Finding) -> Finding:
            related = tuple(hop._replace(filename=str(self.outside(Path(hop.filename)))) for hop in finding.related)
            return replace(finding, filename=str(path), related=related)

        path, project = self.outside(report.path), report.faulty_project and self.outside(report.faulty_project)
        findings, analysed = (list(map(renamed, each)) for each in (report.findings, report.analysed))
        return replace(report, path=path, findings=findings, analysed=analysed, faulty_project=project)

    def _write(self, top: Path, files: Sequence[TrackedFile], links: list[tuple[Path, str]]) -> None:
        # It marks the top of a project, and keeps git from looking further up.
        (self.inside(top) / ".git").mkdir(parents=True, exist_ok=True)
        files = [file for file in files if _is_plain_name(file.name)]
        for file in files:
            if file.mode == SUBMODULE and os.path.exists(top / file.name / ".git"):
                self._write(top / file.name, files_of(top / file.name, file.object), links)
        targets = set()
        for file, content in self._read(top, [file for file in files if file.mode == LINK]):
            links.append((top / file.name, target := os.fsdecode(content).replace("\0", "")))
            self.inside(top / file.name).parent.mkdir(parents=True, exist_ok=True)
            targets.add(PurePosixPath(target).name)
        names = {file: PurePosixPath(file.name) for file in files if file.mode not in (SUBMODULE, LINK)}
        wanted = [file for file, name in names.items() if self._may_be_read(name) or name.name in targets]
        for file, content in self._read(top, wanted):
            real = top / file.name
            self.inside(real).parent.mkdir(parents=True, exist_ok=True)
            if not content.startswith(_LFS_POINTER):
                self.inside(real).write_bytes(content)
            elif real.is_file():
                # Only Git LFS could fetch that version, so the present one stands in.
                self.inside(real).write_bytes(real.read_bytes())

    def _may_be_read(self, name: PurePosixPath) -> bool:
        is_known = name.suffix.lower() in SUFFIXES + CONFIG_SUFFIXES or name.name in (*SETTINGS_FILES, "pyvenv.cfg")
        is_code = "." not in name.name or name.name.endswith(self.suffixes)
        return is_known or is_code or any(map(name.match, REQUIREMENTS))

    def _read(self, top: Path, files: Sequence[TrackedFile]) -> Iterable[tuple[TrackedFile, bytes]]:
        if not files:
            return ()
        sized, code = zip(files, sizes_of(top, files), strict=True), SUFFIXES + self.suffixes
        return contents_of(top, {file: size for file, size in sized if size <= MAX_SIZE or file.name.endswith(code)})


def _is_plain_name(name: str) -> bool:
    """git checks out no other, but a commit can hold anything."""
    return not Path(name).anchor and {"..", ".git"}.isdisjoint(Path(name).parts)


def resolver_in(copy: Copy, real: Resolver, is_past: bool) -> Resolver:
    """The real settings, for the copy's files. A past revision keeps those of its own that describe its code."""

    def layer_of(folder: Path) -> Layer | None:
        if not folder.is_relative_to(copy.folder):
            return None
        twin, present, own = copy.outside(folder), None, None
        # Bad settings in the files that are reported have stopped the run already.
        with suppress(UsageError):
            present = layer_in(twin)
        if not is_past or not twin.is_relative_to(copy.top):
            return present and Layer(present.values, folder)
        try:
            own = layer_in(folder)
        except UsageError:
            own = present
        if not twin.exists() or not (present or own):
            return own
        choices = {key: value for key, value in (present.values if present else {}).items() if key not in OPTION_KEYS}
        options = {key: value for key, value in (own.values if own else {}).items() if key in OPTION_KEYS}
        return Layer(choices | options, folder)

    return real.moved(copy.inside, layer_of)
