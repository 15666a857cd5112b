"""The functions that code outside the project calls: a trainer's hooks, a server's handlers, a library's interface."""

from __future__ import annotations

from torchlint.knowledge import names
from torchlint.project.ids import ClassId, FunctionId
from torchlint.project.linker import Linker, calls_in
from torchlint.project.loops import function_effects
from torchlint.project.modules import Modules, dirname, module_of, users
from torchlint.project.program import lineage
from torchlint.project.summary import ClassRecord, Effects, FunctionKind, Traits
from torchlint.project.terms import NOTHING
from torchlint.queries import query
from torchlint.values import Kind, Value


def is_inherited_hook(linker: Linker, function: FunctionId) -> bool:
    record = linker.function(function)
    if record.owner == NOTHING or record.name not in names.INHERITED_HOOKS:
        return False
    classes = lineage(linker, ClassId(function.file, record.owner))
    return any(linker.cls(cls).traits & Traits.HAS_INSTALLED_BASE for cls in classes)


def serves_model(linker: Linker, function: FunctionId) -> bool:
    """Whether it handles requests for a model's results. One that loads, frees or trains a model is seldom asked."""
    record = linker.function(function)
    is_handler = record.kind is FunctionKind.HANDLER or (
        record.kind is not FunctionKind.SET_UP
        and any(
            edge.is_handed and linker.call(edge.call).effects & Effects.REGISTERS_HANDLER
            for edge in linker.graph.edges_to(function)
        )
    )
    if not is_handler or function_effects(linker, function) & Effects.HOLDS_BATCH_LOOP:
        return False
    is_named = record.kind is FunctionKind.HANDLER and record.owner != NOTHING and record.name in names.REQUEST_PARTS
    return is_named or _infers(linker, function)


@query(False)
def _infers(linker: Linker, function: FunctionId) -> bool:
    record = linker.function(function)
    if record.kind in (FunctionKind.SET_UP, FunctionKind.CONSTRUCTOR, FunctionKind.CACHED):
        return False
    edges = (edge for call in calls_in(linker, function) for edge in linker.graph.edges_from(call))
    return bool(record.traits & Traits.INFERS) or any(_infers(linker, edge.function) for edge in edges)


def is_offered(linker: Linker, function: FunctionId) -> bool:
    """Whether a library offers it to its users, who pass it tensors.

    Two of three signs make it so: the project is packaged, no script stands at its root, and an `__init__.py` imports
    the function or its class.
    """
    record, modules, file = linker.function(function), linker.modules, function.file
    if record.is_private or record.kind is not FunctionKind.PLAIN or not modules.is_package(dirname(file)):
        return False
    name = record.name if record.owner == NOTHING else linker.cls(ClassId(file, record.owner)).name
    if name.startswith("_") or not any(_holds_tensors(given.known) for given in record.inputs.values()):
        return False
    signs = modules.is_packaged + (not modules.has_scripts)
    return signs == 2 or (signs == 1 and any(map(_is_front, (file, *users(modules, file, name)))))


def is_unused(linker: Linker, function: FunctionId) -> bool:
    """Whether an application has no use for it or for its class, or a package has none for a private function.

    Code may be looked up by a name that is computed. So its module must be one that is imported, and only in parts.
    """
    record, modules, file = linker.function(function), linker.modules, function.file
    whole = record if record.owner == NOTHING else linker.cls(ClassId(file, record.owner))
    if not whole.traits & Traits.IS_UNMENTIONED or linker.graph.edges_to(function):
        return False
    if whole is record and record.is_private and record.kind is FunctionKind.PLAIN and modules.is_packaged:
        return not users(modules, file, record.name)
    if not modules.is_application or not any(modules.folders):
        return False
    maker = whole.methods.get("__init__") if isinstance(whole, ClassRecord) else None
    if maker is not None and linker.graph.edges_to(FunctionId(file, maker)):
        return False
    return module_of(file) in _imported_in_parts(modules) and not users(modules, file, whole.name)


@query()
def _imported_in_parts(modules: Modules) -> set[str]:
    wholly = {taken.module for taken in modules.importers if taken.name in ("", "*")}
    return {taken.module for taken in modules.importers} - wholly


def _holds_tensors(value: Value) -> bool:
    return value.kind is Kind.TENSOR or (value.item is not None and value.item.kind is Kind.TENSOR)


def _is_front(file: str) -> bool:
    return file.rpartition("/")[2] == "__init__.py"
