"""Acts once the program has imported torch."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


class AfterTorchImport:
    """An import hook. Waiting for the program's own import lets it set up its environment first."""

    def __init__(
        self, imported: Callable[[], None], missing: Callable[[], None], resumed: Callable[[], None] = lambda: None
    ) -> None:
        """`imported` runs with no trace function, and `resumed` once that is back."""
        self._imported, self._missing, self._resumed = imported, missing, resumed
        self._searching = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "torch" or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is None or spec.loader is None:
            self._missing()
            return None
        execute = spec.loader.exec_module

        def exec_module(module: ModuleType) -> None:
            # Under a trace function, the import takes half as long again.
            tracing = sys.gettrace()
            sys.settrace(None)
            try:
                execute(module)
                sys.meta_path.remove(self)
                self._imported()
            finally:
                sys.settrace(tracing)
            self._resumed()

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec
