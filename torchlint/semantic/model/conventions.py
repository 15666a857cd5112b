"""What a function is for, by its name and those of its class and its file."""

from __future__ import annotations

from pathlib import PurePath

from torchlint.knowledge import names
from torchlint.semantic.model.scopes import Class, Scope
from torchlint.settings.function_patterns import names_function
from torchlint.settings.options import Options


def is_set_hot(scope: Scope, options: Options) -> bool:
    return any(names_function(pattern, options.module, scope.path, scope.title) for pattern in options.hot)


def is_set_cold(scope: Scope, options: Options) -> bool:
    return any(names_function(pattern, options.module, scope.path, scope.title) for pattern in options.cold)


def runs_per_step(scope: Scope) -> bool:
    """Whether a framework calls this function on every step, or its name says that something does."""
    name, owner = scope.name, scope.owner
    if owner is not None:
        if name in ("step", "_step") or (name in names.INHERITED_HOOKS and is_trainer(owner)):
            return True
        if name == "update":
            is_metric = owner.named(names.UPDATED_CLASSES) or owner.method("compute") is not None
            return is_metric or owner.name in names.AVERAGES
        if name in names.MODULE_STEPS:
            return owner.is_module
        if name == "__call__":
            return owner.named(names.CALLED_CLASSES)
    return names.is_step_name(name) or is_compiled(scope)


def is_trainer(cls: Class) -> bool:
    return any(name.endswith("Trainer") for name in cls.lineage())


def is_compiled(scope: Scope) -> bool:
    return any(decorator in names.COMPILERS for decorator in scope.decorators)


def loads_weights(scope: Scope) -> bool:
    return scope.name in names.LOADING and (scope.name in names.SET_UP or scope.name in names.COMPUTING)


def is_hook(scope: Scope) -> bool:
    """Whether it is a framework that runs a per-step function, so that its callers are not to be seen."""
    owner, name = scope.owner, scope.name
    if is_compiled(scope):
        return True
    if owner is None:
        return False
    is_optimizer = any(base.startswith("torch.optim.") for base in owner.base_names)
    return name in names.STEP_HOOKS or (name == "step" and is_optimizer)


def is_in_data_class(scope: Scope) -> bool:
    owner = scope.owner
    return owner is not None and not owner.is_module and owner.named(names.DATA_CLASSES)


def prepares_data(scope: Scope) -> bool:
    """Whether the function is part of an input pipeline, whose tensors are on the host."""
    is_named = scope.name in names.DATA_FUNCTIONS and not (scope.owner is not None and scope.owner.is_module)
    return is_named or is_in_data_class(scope)


def is_test(scope: Scope) -> bool:
    """Whether unittest or pytest would run the function as a test. pytest passes over a class with a constructor."""
    owner = scope.owner
    if owner is None:
        return any(name.startswith("pytest.") for name in scope.decorators)
    is_collected = owner.name.startswith("Test") and owner.method("__init__") is None and not owner.is_module
    return (is_collected and scope.name.startswith("test")) or any(n.endswith("TestCase") for n in owner.lineage())


def is_test_file(filename: str, has_tests: bool) -> bool:
    """A `test_x.py`, or a script in `test/`, is as often a model's evaluation, unless it has test functions."""
    file = PurePath(filename)
    is_named, is_filed = file.stem in names.TEST_FILES, any(part in names.TEST_FOLDERS for part in file.parts[:-1])
    return names.is_in_suite(filename) or (is_named and is_filed) or ((is_named or is_filed) and has_tests)


def is_data_file(filename: str) -> bool:
    return PurePath(filename).stem in names.DATA_FILES


def is_debugging(scope: Scope, filename: str) -> bool:
    file = PurePath(filename)
    return scope.title.lower() in names.DEBUGGING or any(
        n in names.DEBUGGING_FILES for n in (file.stem, file.parent.name)
    )
