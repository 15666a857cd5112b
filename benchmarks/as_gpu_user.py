"""Runs a library's tests, or its doctests, as a user with a GPU would. static_against_trace.py traces this program.

The tests are written for the CPU. Here each tensor that a test makes with no `device=`, and each module that a test
gets from a call, is moved to the GPU. The library's own code is left as it is, so what it makes with no device stays
on the CPU. `torch.set_default_device` would move that too, and hide the uploads.
"""

from __future__ import annotations

import argparse
import ast
import builtins
import contextlib
import doctest
import functools
import importlib
import io
import json
import os
import random
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from fnmatch import fnmatchcase
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

_NETWORK_EVENTS = frozenset({"socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"})
_MOVED = "_moved_by_the_user"
MOST_CALLS = 10_000
"""A test is cut short after so many calls of torch. A limit in seconds would give other labels on each machine."""


class _CutShort(BaseException):
    """No `except Exception` in a library may catch this."""


class _Budget(TorchFunctionMode):
    def __init__(self) -> None:
        self.calls = 0

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        self.calls += 1
        if self.calls > MOST_CALLS:
            raise _CutShort
        return func(*args, **kwargs or {})


class _PlaceResults(ast.NodeTransformer):
    """Turns `f(x)` into `module_on_gpu(factory_on_gpu(f)(x))`. The call still runs in the test's own frame."""

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        node.func = ast.Call(ast.Name(factory_on_gpu.__name__, ast.Load()), [node.func], [])
        return ast.copy_location(ast.Call(ast.Name(module_on_gpu.__name__, ast.Load()), [node], []), node)


def factory_on_gpu(callee: Any) -> Any:
    """Wraps a function of `torch`, so that a tensor which it makes from no tensor and no device is on the GPU."""
    is_function = type(callee) is type(torch.rand) and getattr(torch, callee.__name__, None) is callee
    is_type = isinstance(callee, type) and callee.__module__ == "torch" and callee.__name__.endswith("Tensor")
    if not (is_function or is_type):
        return callee

    def make(*args: Any, **kwargs: Any) -> Any:
        result = callee(*args, **kwargs)
        is_placed = kwargs.get("device") is not None or any(map(torch.is_tensor, (*args, *kwargs.values())))
        if is_placed or not isinstance(result, torch.Tensor) or result.is_cuda:
            return result
        return result.detach().cuda().requires_grad_(result.requires_grad)

    return make


def module_on_gpu(result: Any) -> Any:
    if isinstance(result, torch.nn.Module) and not vars(result).get(_MOVED):
        vars(result)[_MOVED] = True
        result.cuda()
    return result


def _compile_test(source: str | bytes, filename: str) -> CodeType:
    tree = ast.fix_missing_locations(_PlaceResults().visit(ast.parse(source)))
    code: CodeType = compile(tree, filename, "exec", dont_inherit=True)
    return code


def _rewrite_imports(folder: Path, test_code: str) -> None:
    original: Callable[..., CodeType] = SourceFileLoader.source_to_code

    @functools.wraps(original)
    def source_to_code(loader: SourceFileLoader, data: bytes, path: str, *args: Any, **kwargs: Any) -> CodeType:
        if Path(path).is_relative_to(folder) and re.search(test_code, Path(path).relative_to(folder).as_posix()):
            return _compile_test(data, path)
        return original(loader, data, path, *args, **kwargs)

    SourceFileLoader.source_to_code = source_to_code  # type: ignore[method-assign,assignment]
    # Cached bytecode would not be rewritten.
    sys.dont_write_bytecode = True


def _refuse_network(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _NETWORK_EVENTS:
        raise PermissionError("The benchmark's tests may not use the network.")


def _seed() -> None:
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


class _Plugin:
    def __init__(self, every: int, outcomes: Counter[str]) -> None:
        self._every, self._outcomes = every, outcomes

    def pytest_runtest_setup(self) -> None:
        self._budget, self._outcome = _Budget(), "passed"

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = items[:: self._every]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._outcomes["failed"] += report.failed

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        _seed()
        with self._budget:
            return (yield)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Each subtest and each phase has a report of its own."""
        if not report.passed:
            self._outcome = report.outcome
        if report.when == "teardown":
            self._outcomes["cut short" if self._budget.calls > MOST_CALLS else self._outcome] += 1


def _run_tests(tests: Path, every: int, outcomes: Counter[str]) -> None:
    """The library's own settings for pytest are not read."""
    options = [
        "-q",
        "--tb=line",
        "-rN",
        "--assert=plain",
        "--disable-warnings",
        "--continue-on-collection-errors",
    ]
    isolation = ["-c", os.devnull, "--rootdir", str(tests), "--noconftest", "-p", "no:cacheprovider"]
    pytest.main([*options, *isolation, "--import-mode=importlib", str(tests)], [_Plugin(every, outcomes)])


def _doctests(package: Path, left_out: str) -> Iterator[doctest.DocTest]:
    """Those that a module's `__doctest_skip__` names need a package that is not installed."""
    for path in sorted(package.rglob("*.py")):
        name = ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__")
        if re.search(left_out, name) or b">>>" not in path.read_bytes():
            continue
        module = importlib.import_module(name)
        skipped = [f"{name}.{pattern}".rstrip(".") for pattern in getattr(module, "__doctest_skip__", ())]
        for test in doctest.DocTestFinder().find(module):
            is_skipped = re.search(left_out, test.name) or any(fnmatchcase(test.name, each) for each in skipped)
            if test.examples and not is_skipped:
                yield test


def _run_doctests(package: Path, left_out: str, every: int, outcomes: Counter[str]) -> None:
    """What an example prints is not compared, since a GPU tensor prints otherwise."""
    for test in list(_doctests(package, left_out))[::every]:
        _seed()
        try:
            with _Budget(), contextlib.redirect_stdout(io.StringIO()):
                for example in test.examples:
                    if not example.options.get(doctest.SKIP) and example.exc_msg is None:
                        exec(_compile_test(example.source, str(package.parent / "tests" / test.name)), test.globs)
            outcomes["passed"] += 1
        except _CutShort:
            outcomes["cut short"] += 1
        except Exception as error:
            outcomes["failed"] += 1
            print(f"FAILED {test.name}: {error!r}"[:200])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the library's package")
    parser.add_argument("tests", help="the folder in it that has the tests, or the doctests")
    parser.add_argument("report", type=Path, help="gets the tests' outcomes, as JSON")
    parser.add_argument("--test-code", required=True, metavar="REGEX", help="matches the paths of the tests' files")
    parser.add_argument("--doctests-except", metavar="REGEX", help="run the doctests whose names this does not match")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="run only every Nth test")
    parser.add_argument("--path", action="append", default=[], help="a folder with a package that the tests need")
    parser.add_argument("--stub", action="append", default=[], help="a package that is imported, but never used")
    options = parser.parse_args()

    sys.addaudithook(_refuse_network)
    sys.path[:1] = [str(options.folder), *options.path]
    sys.modules.update({name: Mock() for name in options.stub})
    vars(builtins).update({helper.__name__: helper for helper in (factory_on_gpu, module_on_gpu)})
    _rewrite_imports(options.folder, options.test_code)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    outcomes: Counter[str] = Counter()
    if options.doctests_except:
        _run_doctests(options.folder / options.tests, options.doctests_except, options.every, outcomes)
    else:
        _run_tests(options.folder / options.tests, options.every, outcomes)
    options.report.write_text(json.dumps(outcomes), encoding="utf-8")


if __name__ == "__main__":
    main()
