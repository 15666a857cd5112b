"""Which settings hold for a path: those of the nearest settings file, under the command line's."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from torchlint.errors import UsageError
from torchlint.settings.files import read_table
from torchlint.settings.layers import Layer
from torchlint.settings.model import Settings

SETTINGS_FILES = (".torchlint.toml", "torchlint.toml", "pyproject.toml")
_ROOT_MARKS = (".git", *SETTINGS_FILES)
_PROJECT_MARKS = (*_ROOT_MARKS, "setup.py")


class Resolver:
    """Reads each settings file once: make a new resolver when one changes. Bad settings raise `UsageError`.

    All paths are absolute.
    """

    def __init__(
        self,
        cwd: Path | None = None,
        overrides: Sequence[Layer] = (),
        config: Path | None = None,
        isolated: bool = False,
    ) -> None:
        self.cwd = cwd or Path.cwd()
        self._overrides = overrides
        self._searches = config is None and not isolated
        self._named = None if config is None else Layer.checked(read_table(config) or {}, self.cwd, f"{config}: ")
        if config is not None and self._named is not None and config.name in SETTINGS_FILES:
            self._named = Layer(self._named.values, config.parent)
        self._layer_in: Callable[[Path], Layer | None] = layer_in
        self._nearest: dict[Path, Layer | None] = {}
        self._by_folder: dict[Path, Settings] = {}
        self._by_root: dict[Path, Settings] = {}
        self._projects: dict[Path, Path | None] = {}

    def moved(self, move: Callable[[Path], Path], layer_of: Callable[[Path], Layer | None]) -> Resolver:
        """One for a copy of the files, with the same flags. `layer_of` gives the settings that a folder there holds."""
        anchor = move(Path(self.cwd.anchor))
        other = Resolver(move(self.cwd), [Layer(layer.values, move(layer.base), anchor) for layer in self._overrides])
        other._searches = self._searches
        other._layer_in = lambda folder: (layer := layer_of(folder)) and replace(layer, anchor=anchor)
        other._named = self._named and Layer(self._named.values, move(self._named.base), anchor)
        return other

    def flags_change_analysis(self, path: Path) -> bool:
        """Whether the file may have other findings than it has with no flags. Filters do not count."""
        try:
            return self._analysis_of(path) != self._without_flags._analysis_of(path)
        except UsageError:
            return True

    @cached_property
    def _without_flags(self) -> Resolver:
        plain = Resolver(self.cwd)
        # A file that names a baseline is where that baseline's settings are.
        if self._named and "baseline" in self._named.values:
            plain._searches, plain._named = False, self._named
        return plain

    def _analysis_of(self, path: Path) -> tuple[object, ...]:
        settings = self.for_file(path)
        return self.project_of(path), settings.root, settings.codes_for(str(path)), settings.options, settings.exclude

    def for_file(self, path: Path) -> Settings:
        return self.for_folder(path.parent)

    def for_folder(self, folder: Path) -> Settings:
        if folder not in self._by_folder:
            layer = self._nearest_layer(folder) if self._searches else None
            root = layer.base if layer else self._root_without_settings(folder)
            if root not in self._by_root:
                settings = Settings(root)
                for above in filter(None, (layer, self._named)):
                    settings = above.over(settings)
                usual = settings.codes
                for above in self._overrides:
                    settings = above.over(settings)
                self._by_root[root] = replace(settings, dropped=usual - settings.codes)
            self._by_folder[folder] = self._by_root[root]
        return self._by_folder[folder]

    def project_of(self, path: Path) -> Path | None:
        """The folder whose files a file is read with. None if it is to be read alone."""
        folder = path.parent
        if folder not in self._projects:
            layer = self._nearest_layer(folder) if self._searches else None
            root = layer.base if layer else marked_root(folder, _PROJECT_MARKS)
            if root is None and folder.is_relative_to(self.cwd):
                root = self.cwd
            # A file in a package belongs with the whole of it.
            packages = takewhile(lambda above: os.path.exists(above / "__init__.py"), (folder, *folder.parents))
            self._projects[folder] = None if self.for_folder(folder).no_project else root or [folder, *packages][-1]
        return self._projects[folder]

    def _nearest_layer(self, folder: Path) -> Layer | None:
        for candidate in (folder, *folder.parents):
            if candidate not in self._nearest:
                self._nearest[candidate] = self._layer_in(candidate)
            if self._nearest[candidate]:
                return self._nearest[candidate]
        return None

    def _root_without_settings(self, folder: Path) -> Path:
        if root := marked_root(folder):
            return root
        if folder.is_relative_to(self.cwd):
            return self.cwd
        return next((above for above in (folder, *folder.parents) if not os.path.exists(above / "__init__.py")), folder)


def marked_root(folder: Path, marks: Sequence[str] = _ROOT_MARKS) -> Path | None:
    """The nearest folder, this one included, that is a repository or holds a project file."""
    folders = (folder, *folder.parents)
    return next((above for above in folders for mark in marks if os.path.exists(os.path.join(above, mark))), None)


def layer_in(folder: Path) -> Layer | None:
    for name in SETTINGS_FILES:
        path = folder / name
        if os.path.isfile(path) and (table := read_table(path)) is not None:
            return Layer.checked(table, folder, f"{path}: ")
    return None
