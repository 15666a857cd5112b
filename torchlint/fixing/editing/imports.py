"""How a module is spelled at some place in a file, and the import to add if it has no name there yet."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.fixing.rewrite import Replacement
from torchlint.queries import query
from torchlint.semantic.bindings.flow import precedes
from torchlint.semantic.bindings.uses import uses
from torchlint.semantic.bindings.variables import bindings, home, owner
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.scopes import Scope
from torchlint.syntax.nodes import last_name, path
from torchlint.syntax.positions import Span

_USUAL_NAMES = {"numpy": ("np", "numpy"), "torch": ("torch",), "contextlib": ("contextlib",)}


class Spelling(NamedTuple):
    name: str
    imports: tuple[Replacement, ...] = ()


def spell(facts: Facts, node: cst.CSTNode, module: str) -> Spelling | None:
    """None if every usual name of the module means something else here."""
    scope = owner(facts, node)
    for name, alias in _aliases(facts, module):
        found = home(facts, scope, name)
        is_visible = found is owner(facts, alias) and _is_only_imported(facts, found, name)
        if is_visible and _has_run(facts, alias, node, optional=module == "torch"):
            return Spelling(name)
    for name in _USUAL_NAMES[module]:
        if home(facts, scope, name) is None and not _is_read_unbound(facts, name):
            statement = f"import {module}" if name == module else f"import {module} as {name}"
            return Spelling(name, (_added_import(facts, module, statement),))
    return None


def spell_functional(facts: Facts, node: cst.CSTNode) -> Spelling | None:
    """`torch.nn.functional`, by the shortest way that the file's imports give."""
    module, scope = facts.tables.definitions.module, owner(facts, node)
    for dotted, rest in (("torch.nn.functional", ""), ("torch.nn", ".functional")):
        for statement in _imports(facts):
            prefix = f"{path(statement.module)}." if type(statement) is cst.ImportFrom and statement.module else ""
            for alias in () if isinstance(statement.names, cst.ImportStar) else statement.names:
                name = alias.evaluated_alias or alias.evaluated_name
                is_own = name.isidentifier() and home(facts, scope, name) is module
                is_meant = prefix + alias.evaluated_name == dotted and len(bindings(facts, module, name)) == 1
                if is_own and is_meant and _has_run(facts, alias, node, optional=True):
                    return Spelling(name + rest)
    torch = spell(facts, node, "torch")
    return torch and torch._replace(name=f"{torch.name}.nn.functional")


def is_builtin(facts: Facts, node: cst.CSTNode, *names: str) -> bool:
    """Whether these names mean the builtins here. `from torch import *` brings its own `min`, `max` and `sum`."""
    scope = owner(facts, node)
    return not _imports_everything(facts) and all(home(facts, scope, name) is None for name in names)


@query()
def _imports(facts: Facts) -> list[cst.Import | cst.ImportFrom]:
    return sorted([*facts.tree.of(cst.Import), *facts.tree.of(cst.ImportFrom)], key=facts.tree.order)


@query()
def _imports_everything(facts: Facts) -> bool:
    return any(type(statement.names) is cst.ImportStar for statement in _imports(facts))


@query()
def _aliases(facts: Facts, module: str) -> list[tuple[str, cst.ImportAlias]]:
    found = []
    for alias in (alias for statement in _imports(facts) if type(statement) is cst.Import for alias in statement.names):
        imported = path(alias.name) or ""
        if alias.asname is None and imported.partition(".")[0] == module:
            found.append((module, alias))
        elif alias.asname is not None and imported == module:
            found.append((last_name(alias.asname.name), alias))
    return found


@query()
def _is_only_imported(facts: Facts, scope: Scope, name: str) -> bool:
    modules = {_package(facts, target) for target in bindings(facts, scope, name)}
    return len(modules) == 1 and None not in modules


def _package(facts: Facts, target: cst.Name) -> str | None:
    """The package that an `import` statement binds to this name."""
    alias = facts.tree.enclosing(target, cst.ImportAlias) if type(facts.tree.statement(target)) is cst.Import else None
    return (path(alias.name) or "").partition(".")[0] if alias else None


def _has_run(facts: Facts, alias: cst.ImportAlias, node: cst.CSTNode, optional: bool) -> bool:
    """With `optional`, a guarded import counts: where code holds tensors, `if is_torch_available():` held."""
    tree, scope = facts.tree, owner(facts, alias)
    guard = tree.enclosing(alias, cst.If)
    if guard is not None and last_name(guard.test) == "TYPE_CHECKING":
        return False
    if optional and scope.parent is None:
        return tree.order(alias) < tree.order(node) or owner(facts, node) is not scope
    return precedes(facts, alias, node)


def _is_read_unbound(facts: Facts, name: str) -> bool:
    """Whether the name may come from a star import, which a new import would override."""
    return _imports_everything(facts) and name != "torch" and bool(uses(facts, facts.tables.definitions.module, name))


@query()
def _added_import(facts: Facts, module: str, statement: str) -> Replacement:
    """Among the imports at the top, where isort would put it: before the first package that sorts after it."""
    lines = list(_opening_imports(facts))
    for line in lines:
        first = line.body[0]
        imported = path(first.names[0].name) if type(first) is cst.Import else path(getattr(first, "module", None))
        package = (imported or "").partition(".")[0]
        is_standard = package in sys.stdlib_module_names
        is_later = package != "__future__" and (type(first) is cst.ImportFrom or package > module)
        if (is_later or not is_standard) if module in sys.stdlib_module_names else (is_later and not is_standard):
            return _at_line_start(facts, facts.source.positions.span(first).start, statement)
    if lines:
        end = facts.source.positions.span(lines[-1].body[-1]).end
        return _at_line_start(facts, facts.source.text.index("\n", end) + 1, statement)
    opening = next(line for line in facts.tree.module.body if not _is_docstring(line))
    start = (getattr(opening, "decorators", None) or [opening])[0]
    return _at_line_start(facts, facts.source.positions.span(start).start, statement)


def _opening_imports(facts: Facts) -> Iterator[cst.SimpleStatementLine]:
    """The first run of imports. Settings such as `os.environ[...] = ...` may interrupt it, and calls end it."""
    for line in facts.tree.module.body:
        if type(line) is not cst.SimpleStatementLine:
            return
        if all(isinstance(statement, (cst.Import, cst.ImportFrom)) for statement in line.body):
            yield line
        elif any(call.op for node in facts.tree.under(line) if (call := facts.call(node))):
            return


def _is_docstring(line: cst.CSTNode) -> bool:
    first = line.body[0] if type(line) is cst.SimpleStatementLine else None
    return type(first) is cst.Expr and isinstance(first.value, cst.BaseString)


def _at_line_start(facts: Facts, offset: int, statement: str) -> Replacement:
    start = facts.source.text.rfind("\n", 0, offset) + 1
    return Replacement(Span(start, start), f"{statement}\n")
