"""Makes Python run other text in place of some files. It neither reads nor writes their cached bytecode."""

from __future__ import annotations

import linecache
import os
import runpy
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from ..patching import Wrapper, around
from .exchange import Text
from .marks import compile_marked


def install(texts: dict[str, Text]) -> None:
    def text_of(path: Any) -> Text | None:
        return texts.get(os.path.realpath(path)) if isinstance(path, (str, os.PathLike)) else None

    # Imports, `-m` and `spec_from_file_location`.
    @around(SourceFileLoader, "get_code")
    def get_code(original: Wrapper, loader: SourceFileLoader, fullname: str) -> Any:
        text = text_of(loader.path)
        return compile_marked(text, loader.path) if text else original(loader, fullname)

    # `run_path`, by which a spawned worker loads the main script. Before Python 3.12, the path comes back too.
    @around(runpy, "_get_code_from_file")
    def get_script(original: Wrapper, *args: Any) -> Any:
        found, text = original(*args), text_of(args[-1])
        if text is None:
            return found
        code = compile_marked(text, os.fspath(args[-1]))
        return (code, *found[1:]) if isinstance(found, tuple) else code

    # Tracebacks and `inspect.getsource`, from which TorchScript compiles.
    @around(linecache, "updatecache")
    def read_lines(original: Wrapper, filename: str, module_globals: Any = None) -> Any:
        if (text := text_of(filename)) is None:
            return original(filename, module_globals)
        lines = [f"{line}\n" for line in text.source.removesuffix("\n").split("\n")]
        linecache.cache[filename] = (len(text.source), None, lines, filename)
        return lines

    def take_script(path: str) -> _Script:
        # Only the interpreter itself asks with no Python code running.
        if sys._getframe().f_back is not None or (text := text_of(path)) is None:
            raise ImportError
        return _Script(path, text)

    sys.path_hooks.insert(0, take_script)


class _Script:
    """The main script, which the interpreter would compile past every hook.

    It first asks whether the path is a folder or an archive, and if so has `runpy` run its `__main__`. This answers as
    one, and then leaves the module and `sys.path` as a script finds them.
    """

    def __init__(self, path: str, text: Text) -> None:
        self._path, self._text = path, text

    def find_spec(self, name: str, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, origin=self._path) if name == "__main__" else None  # type: ignore[arg-type]

    def get_code(self, name: str) -> CodeType:
        return compile("exec(__loader__.enter(globals()))", "<torchlint>", "exec", dont_inherit=True)

    def enter(self, namespace: dict[str, Any]) -> CodeType:
        path = self._path
        del sys.path_importer_cache[path]
        sys.path[:1] = [] if getattr(sys.flags, "safe_path", False) else [os.path.dirname(os.path.realpath(path))]
        namespace.update(__spec__=None, __package__=None, __loader__=SourceFileLoader("__main__", path))
        return compile_marked(self._text, path)
