"""Tells a loop over the stages of a run, whose passes may differ, from one that repeats the same steps."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence

from torchlint.confirm import branches
from torchlint.confirm.child.protocol import FEWEST_LAPS
from torchlint.confirm.syntax import COMPREHENSIONS, FUNCTIONS, blocks, last_name

ForClause = ast.For | ast.AsyncFor | ast.comprehension
_COUNTERS = ("range", "trange", "count", "repeat")
_WRAPPERS = ("enumerate", "tqdm", "track", "reversed", "sorted", "list", "iter", "zip")
_VIEWS = ("items", "values", "keys")


def loops_of(statement: ast.stmt) -> list[ForClause]:
    """The statement if it is a `for`, or else the clauses of its comprehensions."""
    if blocks(statement):
        return [statement] if isinstance(statement, (ast.For, ast.AsyncFor)) else []
    return [each for node in ast.walk(statement) if isinstance(node, COMPREHENSIONS) for each in node.generators]


def has_other_passes(loop: ForClause, module: ast.Module, begun: int) -> bool:
    """Whether items are left that those so far do not stand for. What goes round unlisted is taken for data."""
    match _source(loop.iter, module):
        case ast.Call() as call if last_name(call) in _COUNTERS:
            return False
        case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items) | ast.Dict(values=items):
            if items and not any(isinstance(each, ast.Starred) for each in items):
                return begun < len(items)
    return begun < FEWEST_LAPS and last_name(loop.target) != "epoch"


def growing_loops(loop: ForClause, code: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The loops in `code` whose length follows the variables of `loop`, as that of `range(epoch)` does."""
    nodes = [node for each in code for node in ast.walk(each)]
    functions = {node.name: node for node in nodes if isinstance(node, FUNCTIONS)}
    changing, known = branches.variables([loop.target]), 0

    def changes(value: ast.AST) -> bool:
        return not changing.isdisjoint(_names(value))

    while known < len(changing):
        known = len(changing)
        for node in nodes:
            if isinstance(node, ast.Assign) and changes(node.value):
                changing |= branches.variables(node.targets)
            elif isinstance(node, ast.Call) and (callee := functions.get(last_name(node))):
                changing.update(_parameters_given(node, callee.args, changes))
    for node in nodes:
        for inner in getattr(node, "generators", [node]):
            match getattr(inner, "iter", None):
                case ast.Call(args=[length]) as call if last_name(call) in _COUNTERS and changes(length):
                    yield node


def names_used(code: Iterable[ast.AST], modules: Sequence[ast.Module]) -> set[str]:
    """Those that it reads, and those from which the project builds their values."""
    values: dict[str, set[str]] = {}
    for target, value in (each for module in modules for each in _assignments(module)):
        values.setdefault(target, set()).update(_choices(value))
    used = {name for each in code for name in _names(each)}
    return used.union(*(values.get(name, ()) for name in used))


def _assignments(module: ast.Module) -> Iterator[tuple[str, ast.expr]]:
    """Each assignment in the module, as the name that its target ends in and its value."""
    for node in ast.walk(module):
        match node:
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
                yield from zip(map(last_name, targets), values, strict=False)
            case ast.Assign(targets=targets, value=value):
                yield from ((last_name(each), value) for each in targets)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                yield last_name(target), value


def _choices(value: ast.expr) -> set[str]:
    """The functions and classes that a container holds."""
    match value:
        case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Dict(values=items):
            return {name for each in items for name in (last_name(each), *_choices(each))}
    return set()


def _names(code: ast.AST) -> set[str]:
    return {last_name(node) for node in ast.walk(code) if isinstance(getattr(node, "ctx", None), ast.Load)} - {""}


def _parameters_given(call: ast.Call, signature: ast.arguments, test: Callable[[ast.AST], bool]) -> Iterator[str]:
    names = [each.arg for each in (*signature.posonlyargs, *signature.args) if each.arg not in ("self", "cls")]
    given = [*zip(names, call.args, strict=False), *((each.arg, each.value) for each in call.keywords)]
    return (name for name, value in given if name and test(value))


def _source(items: ast.expr, module: ast.Module, is_looked_up: bool = False) -> ast.expr:
    """Looks through wrappers, and through a name that the file assigns once."""
    match items:
        case ast.Call(func=ast.Attribute(value=inner, attr=name), args=[]) if name in _VIEWS:
            return _source(inner, module, is_looked_up)
        case ast.Call(args=[_, *_]) if last_name(items) in _WRAPPERS:
            parts = items.args if last_name(items) == "zip" else items.args[:1]
            sources = [_source(each, module, is_looked_up) for each in parts]
            return next((each for each in sources if last_name(each) not in _COUNTERS), sources[0])
        case ast.Name(id=name) | ast.Attribute(attr=name) if not is_looked_up:
            values = [value for target, value in _assignments(module) if target == name]
            return _source(values[0], module, is_looked_up=True) if len(values) == 1 else items
    return items
