"""Chooses the values by which a changed statement is compared, and finds their places before and after the fix.

The original is marked once, for all fixes. A fixed version gets those of the marks that still mean the same in it.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from torchlint.confirm.child.trial.exchange import Mark
from torchlint.confirm.fixing.moves import Source, Stretch
from torchlint.confirm.fixing.versions import Candidate, Key, Version
from torchlint.confirm.syntax import COMPREHENSIONS, FUNCTIONS, LOOPS, blocks, dotted, extent, header, last_name
from torchlint.knowledge import ops

_SCOPES = (*FUNCTIONS, ast.ClassDef)
_GROWS = frozenset({"append", "extend"})


class Observed(NamedTuple):
    """What a stream of values is."""

    filename: str
    row: int
    what: str
    fixes: frozenset[Key] = frozenset()
    """Those that change its statement."""
    flagged: frozenset[Key] = frozenset()
    """Of those, the ones whose findings are in it."""


class _Statement(NamedTuple):
    node: ast.stmt
    around: tuple[ast.stmt, ...]
    """Outermost first."""
    whole: Stretch
    header: Stretch
    following: ast.stmt | None

    @property
    def control(self) -> list[type]:
        """What decides how often it runs. A fix may add a `with`."""
        return [type(each) for each in self.around if not isinstance(each, ast.With)]


def of_original(original: Version, fixes: Iterable[Candidate]) -> dict[Mark, Observed]:
    return {mark: observed for _, mark, observed in _wanted(original, list(fixes))}


def of_version(version: Version) -> dict[Mark, Observed]:
    found = {}
    for old, mark, observed in _wanted(version.file.original, version.fixes):
        group = _counterparts(version, old)
        if group and (moved := _moved(mark, old.node, group)):
            found[moved] = observed
    return found


def regions(original: Version, fix: Candidate) -> list[Stretch]:
    """The fix's edits and its finding, each with the whole of the statements that it meets, but not their bodies."""
    return [*fix.stretches, *(each.header for each in _statements(original.source) if _meets(each, fix.stretches))]


def _meets(statement: _Statement, stretches: Iterable[Stretch]) -> bool:
    return not isinstance(statement.node, _SCOPES) and any(map(statement.header.meets, stretches))


@cache
def _statements(source: Source) -> list[_Statement]:
    def walk(outer: ast.AST, around: tuple[ast.stmt, ...]) -> Iterator[_Statement]:
        for block in blocks(outer):
            for node, following in zip(block, [*block[1:], None], strict=True):
                yield _Statement(node, around, source.stretch(extent(node)), source.stretch(header(node)), following)
                yield from walk(node, (*around, node))

    return list(walk(source.syntax.module, ()))


def _wanted(original: Version, fixes: Iterable[Candidate]) -> Iterator[tuple[_Statement, Mark, Observed]]:
    statements, path = _statements(original.source), str(original.file.path)
    by_node = {each.node: each for each in statements}
    found: dict[Mark, tuple[_Statement, Observed]] = {}

    def add(at: _Statement, fix: Candidate, what: str, name: str = "", part: tuple[str | int, ...] = ()) -> None:
        row, column = at.node.lineno, at.node.col_offset
        mark = Mark(row, column, f"{path}:{row}:{column} {what}", name, part)
        _, old = found.get(mark, (at, Observed(path, row, what)))
        flagged = old.flagged | {fix.key} if at.header.meets(fix.flagged) else old.flagged
        found[mark] = at, old._replace(fixes=old.fixes | {fix.key}, flagged=flagged)

    for fix in fixes:
        changed = [each for each in statements if _meets(each, fix.stretches)]
        for statement in changed:
            node, shrunk = statement.node, _may_shrink(statement, changed)
            names = [name for name in _lasting(original.source, statement) if name not in shrunk]
            for what, part in _parts(node):
                add(statement, fix, what, part=part)
            # What is appended is compared as an argument, and the whole list after the loop.
            for name in () if _appends(node) else names:
                add(statement, fix, f"`{name}`" + " after the loop" * isinstance(node, LOOPS), name)
            # A total or a join may be settled only after a loop around it.
            for outer in statement.around[::-1]:
                if isinstance(outer, _SCOPES):
                    break
                if isinstance(outer, LOOPS):
                    for name in filter(names.__contains__, _lasting(original.source, by_node[outer])):
                        add(by_node[outer], fix, f"`{name}` after the loop", name)
    return ((statement, mark, observed) for mark, (statement, observed) in found.items())


def _may_shrink(statement: _Statement, changed: list[_Statement]) -> set[str]:
    """Its variables of which the fix's later statements take a part. The fix may compute only that, as `topk` does."""
    if not isinstance(statement.node, ast.Assign):
        return set()
    later = (node for each in changed if each.whole.start >= statement.whole.end for node in ast.walk(each.node))
    bound = {node.id for target in statement.node.targets for node in ast.walk(target) if isinstance(node, ast.Name)}
    return bound & {dotted(node.value) for node in later if isinstance(node, ast.Subscript)}


def _parts(node: ast.stmt) -> Iterator[tuple[str, tuple[str | int, ...]]]:
    """The values that a statement hands on without a name, each in words and as `Mark.part`."""
    value = getattr(node, "value", None)
    if isinstance(node, (ast.If, ast.While)):
        yield "the branch", ()
    elif isinstance(node, ast.Return) and value:
        yield "the result", ("value",)
    elif _stores_element(node):
        yield "the stored value", ("value",)
    elif isinstance(node, ast.Expr) and isinstance(value, ast.Yield) and value.value:
        yield "the yielded value", ("value", "value")
    elif isinstance(node, ast.Expr) and isinstance(value, ast.Call):
        for index, argument in enumerate(value.args):
            if not isinstance(argument, (ast.Starred, ast.Constant)):
                yield f"argument {index + 1} of `{last_name(value)}`", ("value", "args", index)
        for index, keyword in enumerate(value.keywords):
            if not isinstance(keyword.value, ast.Constant):
                yield f"`{keyword.arg or '**'}=` of `{last_name(value)}`", ("value", "keywords", index, "value")


def _stores_element(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Subscript)


def _appends(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and last_name(node.value) in _GROWS


def _frame(node: ast.stmt) -> object:
    """What two statements must share for their parts to correspond."""
    value = getattr(node, "value", None)
    if isinstance(node, ast.Assign):
        return [ast.dump(target) for target in node.targets]
    if isinstance(node, ast.Expr) and isinstance(value, ast.Call):
        starred = [isinstance(argument, ast.Starred) for argument in value.args]
        return ast.dump(value.func), starred, [keyword.arg for keyword in value.keywords]
    if isinstance(node, ast.Expr):
        return type(value)
    return type(node), value is None


def _lasting(source: Source, statement: _Statement) -> list[str]:
    """The names of what a statement binds or edits, without the temporaries of a compound one."""
    node = statement.node
    names = list(dict.fromkeys(_written(node)))
    scope = next((each for each in statement.around[::-1] if isinstance(each, _SCOPES)), source.syntax.module)
    if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple):
        # A fix may stop computing the part of a result that nothing reads.
        read = {each.id for each, reads in _mentions(scope) if reads}
        return [name for name in names if name.partition(".")[0] in read]
    if not blocks(node):
        return names
    inside = list(_mentions(node))
    later = [each for each in _mentions(scope) if each[0].lineno > (node.end_lineno or 0)]

    def is_read_first(name: str, mentions: list[tuple[ast.Name, bool]]) -> bool:
        return next((reads for each, reads in mentions if each.id == name.partition(".")[0]), False)

    lasting = [name for name in names if is_read_first(name, inside) or is_read_first(name, later)]
    if isinstance(node, ast.For):
        # What is edited through the loop's variables, as a model's parameters are, is found in what it goes over.
        variables = {each.id for each in ast.walk(node.target) if isinstance(each, ast.Name)}
        lasting = [name for name in lasting if name.partition(".")[0] not in variables]
        if any(name.partition(".")[0] in variables for inner in node.body for name in _written(inner)):
            lasting += _operands(node.iter)
    return list(dict.fromkeys(lasting))


def _written(statement: ast.stmt) -> Iterator[str]:
    for node in _in_order(statement):
        if isinstance(getattr(node, "ctx", None), ast.Store) and (name := _base(node)):
            yield name
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            method = node.func.attr
            is_edit = method in _GROWS or (method.endswith("_") and not method.startswith("_"))
            if is_edit and (name := _base(node.func.value)):
                yield name


def _base(node: ast.AST) -> str:
    """`self.x` for `self.x[i].data`."""
    while isinstance(node, (ast.Subscript, ast.Attribute)) and (not dotted(node) or last_name(node) == "data"):
        node = node.value
    return dotted(node)


def _operands(node: ast.AST) -> Iterator[str]:
    """`a` and `b.c` in `zip(a, b.c.parameters())`."""
    if name := dotted(node):
        yield name
    elif isinstance(node, ast.Call):
        for operand in (*([node.func.value] if isinstance(node.func, ast.Attribute) else ()), *node.args):
            yield from _operands(operand)


def _in_order(node: ast.AST) -> Iterator[ast.AST]:
    """Roughly as Python evaluates them, and without what has variables of its own."""
    yield node
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, (ast.Assign, ast.AnnAssign, ast.For)):
        first = getattr(node, "iter", None) or getattr(node, "value", None)
        children.sort(key=lambda child: child is not first)
    for child in children:
        if not isinstance(child, _SCOPES) and not (isinstance(node, ast.comprehension) and child is node.target):
            yield from _in_order(child)


def _mentions(outer: ast.AST) -> Iterator[tuple[ast.Name, bool]]:
    """Each use of one of its variables, and whether it is read there."""
    updated, inner = set(), set()
    for node in _in_order(outer):
        if isinstance(node, ast.AugAssign):
            updated.add(node.target)
        elif isinstance(node, COMPREHENSIONS):
            own = {dotted(each) for clause in node.generators for each in ast.walk(clause.target)}
            inner |= {each for each in ast.walk(node) if dotted(each) in own}
        elif isinstance(node, ast.Name) and node not in inner:
            yield node, isinstance(node.ctx, ast.Load) or node in updated


def _counterparts(version: Version, old: _Statement) -> list[_Statement]:
    """The statements that have taken its place, and run as often. The one that ends last comes last."""
    original, moves = version.file.original.source, version.moves
    now = moves.stretch(old.whole)

    def start_of(node: ast.stmt) -> int:
        return moves.character(original.stretch(extent(node)).start)[0]

    # One edit may have replaced it together with its loop, or with the statement after it.
    if any(start_of(outer) >= now.start for outer in old.around):
        return []
    if old.following and start_of(old.following) < now.end:
        return []
    statements = [each for each in _statements(version.source) if each.control == old.control]
    group = [each for each in statements if now.start <= each.whole.start and each.whole.end <= now.end]
    group.sort(key=lambda each: (each.whole.end, -each.whole.start))
    back, by_node = moves.reversed(), {each.node: each for each in statements}
    # Lines that a fix adds after a loop finish the loop's work.
    while group and blocks(old.node) and group[-1].following:
        following = by_node[group[-1].following]
        origin = back.stretch(following.whole)
        if original.text[origin.start : origin.end].strip():
            break
        group.append(following)
    return group


def _moved(mark: Mark, old: ast.stmt, group: list[_Statement]) -> Mark | None:
    nodes = [each.node for each in group]
    alike = [node for node in nodes if _frame(node) == _frame(old)]
    if any(map(_is_uninitialised, nodes)):
        return None
    if not mark.name:
        return mark._replace(row=alike[0].lineno, column=alike[0].col_offset) if len(alike) == 1 else None
    # The rest of a buffer that is filled bit by bit may be uninitialised.
    if _stores_element(old) and len(alike) == 1:
        return None
    is_mentioned = any(dotted(each) == mark.name for node in nodes for each in ast.walk(node))
    return mark._replace(row=nodes[-1].lineno, column=nodes[-1].col_offset) if is_mentioned else None


def _is_uninitialised(node: ast.stmt) -> bool:
    calls = {last_name(each) for each in ast.walk(node) if isinstance(each, ast.Call)}
    is_allocated = any("empty" in name and name in ops.NO_KERNEL for name in calls)
    return is_allocated and not blocks(node) and not any(name.endswith("_") for name in calls)
