"""What a function is for, by its name and those of its class and its file."""

from __future__ import annotations

from fnmatch import fnmatchcase
from pathlib import PurePath

from torchlint.knowledge import names
from torchlint.semantic.model.scopes import Scope
from torchlint.syntax.nodes import descendants, last_name


def matches(scope: Scope, patterns: tuple[str, ...]) -> bool:
    return bool(patterns) and any(
        fnmatchcase(scope.name, pattern) or fnmatchcase(scope.title, pattern) for pattern in patterns
    )


def runs_per_step(scope: Scope) -> bool:
    """Whether a framework calls this function on every step, or its name says that something does."""
    name, owner = scope.name, scope.owner
    if owner is not None:
        if name == "step":
            return True
        if name == "update":
            is_metric = owner.named(names.UPDATED_CLASSES) or owner.method("compute") is not None
            return is_metric or owner.name in names.AVERAGES
        if name in names.MODULE_STEPS:
            return owner.is_module
        if name == "__call__":
            return (_takes_tensors(scope) and not owner.named(names.PIPELINES)) or owner.named(names.CALLED_CLASSES)
    elif name in names.TENSOR_STEPS and _takes_tensors(scope):
        return True
    return names.is_step_name(name) or any(decorator in names.COMPILERS for decorator in scope.decorators)


def _takes_tensors(scope: Scope) -> bool:
    annotations = (parameter.annotation for parameter in scope.parameters() if parameter.annotation is not None)
    return any(last_name(node).endswith("Tensor") for annotation in annotations for node in descendants(annotation))


def is_set_up(scope: Scope) -> bool:
    """Whether the name is that of code which builds, loads, saves or reports."""
    name = scope.name
    return name in names.OTHER_SET_UP or names.follows(name, ("", *names.SET_UP_PREFIXES), names.SET_UP)


def loads_weights(scope: Scope) -> bool:
    return scope.name in names.LOADING and is_set_up(scope)


def may_compute(scope: Scope) -> bool:
    return scope.name in names.COMPUTING and not loads_weights(scope)


def runs_once(scope: Scope) -> bool:
    """Whether no caller can make it hot: a constructor, or a function whose result is cached."""
    return scope.name in names.CONSTRUCTORS or any(name in names.CACHES for name in scope.decorators)


def prepares_data(scope: Scope) -> bool:
    """Whether the function is part of an input pipeline, whose tensors are on the host."""
    owner = scope.owner
    if owner is None:
        return scope.name in names.DATA_FUNCTIONS
    return not owner.is_module and (scope.name in names.DATA_FUNCTIONS or owner.named(names.DATA_CLASSES))


def is_test(scope: Scope) -> bool:
    """Whether the function is a test wherever it stands. `test_step` and `test_epoch(model, loader)` are not."""
    if scope.owner is not None:
        is_case = any(name.endswith("TestCase") for name in scope.owner.lineage())
        return is_case or (scope.owner.name.startswith("Test") and scope.name.startswith("test"))
    marked = any(name.startswith("pytest.") for name in scope.decorators)
    return marked or (scope.name.startswith("test_") and not scope.parameters())


def is_test_file(filename: str, scopes: list[Scope]) -> bool:
    file = PurePath(filename)
    if file.stem not in names.TEST_FILES and not any(part in names.TEST_FOLDERS for part in file.parts[:-1]):
        return False
    return file.stem == "conftest" or any(scope.name.startswith("test_") for scope in scopes)


def is_data_file(filename: str) -> bool:
    file = PurePath(filename)
    return file.stem in names.DATA_FILES or file.parent.name in names.DATA_FOLDERS


def is_conversion_file(filename: str) -> bool:
    """Whether the file turns weights or a model into another format, so that its code runs once."""
    file = PurePath(filename)
    return file.stem in names.CONVERSION_FILES or file.parent.name in names.CONVERSION_FOLDERS


def is_debugging(scope: Scope, filename: str) -> bool:
    return scope.title.lower() in names.DEBUGGING or PurePath(filename).stem in names.DEBUGGING_FILES
