"""Starts the tracer in every Python process of a run: `confirm` and `profile` put this folder on PYTHONPATH."""

import importlib
import importlib.machinery
import importlib.util
import os
import sys
from types import ModuleType

_HERE = os.path.dirname(os.path.abspath(__file__))
# Not `torchlint`: the program's interpreter may have no torchlint, or another version of it.
_PACKAGE = "_torchlint"


def _run_hidden_sitecustomize() -> None:
    """Python loads one sitecustomize, so the one that this file hides would be skipped."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["sitecustomize"])


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"{_PACKAGE}.confirm.child.{name}")


def _start() -> None:
    spec = importlib.machinery.ModuleSpec(_PACKAGE, None, is_package=True)
    spec.submodule_search_locations = [os.path.normpath(os.path.join(_HERE, "..", "..", ".."))]
    sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    folder = os.environ.get(_module("protocol").FOLDER_VARIABLE)
    if folder and os.path.exists(os.path.join(folder, _module("marks").REQUEST_FILE)):
        _module("profiling").RecordedProcess(folder).start()
    elif folder:
        _module("session").TracedProcess(folder).start()


try:
    _start()
finally:
    _run_hidden_sitecustomize()
