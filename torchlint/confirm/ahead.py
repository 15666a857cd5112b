"""Reads the code that a program still had before it when the limit on steps ended it.

The measured steps stand for the whole run only if that code has run already, or can be seen to add little.
"""

from __future__ import annotations

import ast
import linecache
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

from torchlint.confirm import branches, light_code, stages
from torchlint.confirm.child.protocol import Progress, TracedWait
from torchlint.confirm.lifting.hints import Knowledge
from torchlint.confirm.step_costs import CodeLine
from torchlint.confirm.syntax import COMPREHENSIONS, FUNCTIONS, LOOPS, Syntax, blocks, dotted, header, last_name
from torchlint.knowledge import names
from torchlint.settings.options import Options
from torchlint.values import Kind

_DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
_PLAIN = (Kind.NUMBER, Kind.STRING, Kind.NONE)
_KEEP_WHAT_THEY_MAKE = ("_call_impl", "step", "scale")
"""What torch makes in the first call of a model, an optimizer or a scaler, it does not make again."""


class _Code(NamedTuple):
    filename: str
    statement: ast.stmt


class Ahead:
    """Build it, and use it, on the large stack."""

    def __init__(self, processes: Sequence[Progress], linted: Collection[str]) -> None:
        """The analysis is asked only about the files that were `linted`, which are within its limits."""
        self._linted = linted
        self._knowledge: dict[str, Knowledge] = {}
        self._ran: Counter[CodeLine] = Counter()
        for name, rows in (item for each in processes for item in each.ran.items()):
            self._ran |= Counter({CodeLine(name, row): runs for row, runs in rows})
        self._drivers = [CodeLine(*frame) for each in processes for frame in each.drivers]
        self._modules: dict[str, ast.Module] = {}
        recent = {CodeLine(name, row) for each in processes for name, rows in each.recent.items() for row in rows}
        self._recurring = {code for place in recent if (code := self._function_at(place))}
        """The functions that the steps call, and the loops that the program was in."""
        self._following: list[_Code] = []
        self._nest: set[ast.AST] = set()
        """The loops that the program was in."""
        self._outer_loops: list[_Code] = []
        """Those among them that lie around another."""
        for stack in (stack for each in processes for stack in each.stacks):
            self._add_stack([CodeLine(*frame) for frame in stack])

    def library_loop(self) -> CodeLine | None:
        """A loop of a library that takes the steps. What else it does in time, such as to validate, cannot be read."""
        return next((at for at in self._drivers if any(isinstance(each, LOOPS) for each in self._around(at))), None)

    def unseen(self, steps: int) -> dict[CodeLine, float]:
        """The statements that have not run, with the most syncs a step that each may add."""
        scans = [self._scan(name, blocks(statement)[0], 1 / steps) for name, statement in self._recurring]
        scans += [self._scan(name, [statement], 0) for name, statement in self._following]
        found: dict[CodeLine, float] = {}
        for place, syncs in (each for scan in scans for each in scan):
            if syncs > found.get(place, 0):
                found[place] = syncs
        return found

    def later_stages(self) -> Iterator[CodeLine]:
        """The loops around the steps whose later passes may cost more than those that have run."""
        recurring = {node: code.filename for code in self._recurring for node in ast.walk(code.statement)}
        roots = [code.statement for code in self._recurring]
        for filename, statement in self._outer_loops:
            place = CodeLine(filename, statement.lineno)
            # The first row of a longer header runs once more, at the start.
            begun = self._ran[place] - (header(statement).end.row > place.row) if blocks(statement) else 1
            for loop in stages.loops_of(statement):
                growing = (each for each in stages.growing_loops(loop, roots) if each not in self._nest)
                if stages.has_other_passes(loop, self._module(filename), begun) or any(
                    self._most_syncs(recurring[each], _body(each), 1) for each in growing
                ):
                    yield place

    def may_be_called(self, unreached: Iterable[CodeLine]) -> Iterator[CodeLine]:
        """Those in a function that has not run, and that the steps hold as a value, as they do a later criterion."""
        modules = [self._module(filename) for filename in {place.filename for place in self._ran}]
        live = [code.statement for code in self._recurring]
        direct = {last_name(node) for each in live for node in ast.walk(each) if isinstance(node, ast.Call)}
        used = stages.names_used(live, modules) - direct
        for place in unreached:
            function = self._function_at(place)
            if function and self._name_of(function) in used and not self._was_entered(function):
                yield place

    def _name_of(self, function: _Code) -> str:
        """A class stands for the method by which its instances are called."""
        name = getattr(function.statement, "name", "")
        classes = (node for node in ast.walk(self._module(function.filename)) if isinstance(node, ast.ClassDef))
        owner = next((each.name for each in classes if function.statement in each.body), name)
        return owner if name in ("forward", "__call__") else name

    def may_come_round(self, wait: TracedWait, is_loop: bool) -> bool:
        """For a sync of the set-up: whether it is in code that recurs, and fills no cache, as no loop is taken to."""
        places = (CodeLine(frame.filename, frame.row) for frame in wait.path)
        around = [_Code(place.filename, each) for place in places for each in self._around(place)]
        is_kept = any(frame.function in _KEEP_WHAT_THEY_MAKE for frame in wait.via)
        is_once = is_kept or any(branches.runs_once(code.statement) for code in around)
        return (is_loop or not is_once) and not self._recurring.isdisjoint(around)

    def _add_stack(self, stack: list[CodeLine]) -> None:
        is_in_loop, first = False, None
        nest = [_Code(place.filename, each) for place in stack for each in self._around(place) if _is_loop(each)]
        self._nest |= {code.statement for code in nest}
        self._outer_loops += list(dict.fromkeys(nest))[:-1]
        for place in stack:
            around, function = self._around(place), self._function_at(place)
            loops = {_Code(place.filename, each) for each in around if _is_loop(each)}
            if not is_in_loop:
                first = function
            # The function that holds the outermost loop has run lately, but was not called again.
            if function and function != first:
                self._recurring.add(function)
            elif function and loops:
                self._recurring.discard(function)
            self._recurring |= {code for code in loops if isinstance(code.statement, LOOPS)}
            is_in_loop = is_in_loop or bool(loops)
            outers: list[ast.AST] = [*around] if function else [self._module(place.filename), *around]
            self._following += [_Code(place.filename, each) for pair in pairwise(outers) for each in _after(*pair)]

    def _scan(self, filename: str, block: Iterable[ast.stmt], pace: float) -> Iterator[tuple[CodeLine, float]]:
        """`pace` is the most runs a step of a statement that has not run yet, or 0 if it runs once at most."""
        for statement in block:
            code, place = _Code(filename, statement), CodeLine(filename, statement.lineno)
            if isinstance(statement, _DEFINITIONS):
                continue
            if not self._has_run(code):
                yield place, self._most_syncs(filename, [statement], pace)
                continue
            # A statement can run without some of its calls.
            skipped = [each for each in _own_calls(statement) if self._was_never_called(each)]
            yield place, self._most_syncs(filename, skipped, pace)
            for inner in blocks(statement):
                is_taken = any(self._has_run(_Code(filename, each)) for each in inner)
                own = pace if is_taken else self._pace_of_branch(code, inner, pace)
                if own is not None:
                    yield from self._scan(filename, inner, own)

    def _pace_of_branch(self, code: _Code, block: list[ast.stmt], pace: float) -> float | None:
        """How often a block that was never entered may run. None if it will not, or only for an error."""
        owner, last = code.statement, block[-1]
        if isinstance(last, ast.Raise) or any(block is each.body for each in getattr(owner, "handlers", ())):
            return None
        place = CodeLine(code.filename, owner.lineno)
        if not isinstance(owner, (ast.If, *LOOPS)):
            return pace
        test = owner.test if isinstance(owner, (ast.If, ast.While)) else owner.iter
        if branches.tests_options(test, self._changing_at(place)):
            return None
        if not isinstance(owner, ast.If):
            return pace and math.inf if block is owner.body else pace
        is_exit = isinstance(last, ast.Expr) and last_name(last.value) == "exit"
        is_last_return = isinstance(last, ast.Return) and self._function_at(place) not in self._recurring
        if is_exit or is_last_return or isinstance(last, ast.Break):
            return 0
        is_periodic = any(isinstance(node, ast.Mod) for node in ast.walk(owner.test))
        return pace if is_periodic or not pace else 1

    def _changing_at(self, place: CodeLine) -> set[str]:
        around = (each for each in self._around(place) if _Code(place.filename, each) in self._recurring)
        return branches.variables(around) | self._shared_state

    @cached_property
    def _shared_state(self) -> set[str]:
        return branches.shared_state(code.statement for code in self._recurring)

    def _most_syncs(self, filename: str, code: Sequence[ast.AST], pace: float) -> float:
        syncs = 0.0
        for name, node in self._with_callees(filename, code):
            is_plain = partial(self._is_plain, name)
            if light_code.repeats_work(node, is_plain, is_recurring=pace > 0):
                return math.inf
            if not self._callees(node):
                syncs += light_code.most_syncs(node, is_plain)
        return pace * syncs if pace and syncs else 0

    def _is_plain(self, filename: str, value: ast.expr) -> bool:
        if isinstance(value, (ast.BinOp, ast.BoolOp, ast.Compare, ast.UnaryOp, ast.Constant)):
            operands = (each for each in ast.iter_child_nodes(value) if isinstance(each, ast.expr))
            return all(self._is_plain(filename, each) for each in operands)
        if filename in self._linted and filename not in self._knowledge:
            text = _text(filename)
            self._knowledge[filename] = Knowledge(text, Syntax(text), Options(), filename)
        return filename in self._knowledge and self._knowledge[filename].value(value).kind in _PLAIN

    def _with_callees(self, filename: str, code: Sequence[ast.AST]) -> list[tuple[str, ast.AST]]:
        """Its nodes, and those of the project's functions that it names, each with its file."""
        found, seen = [(filename, node) for each in code for node in _running(each)], set()
        for _, node in found:
            for callee in self._callees(node):
                if callee not in seen:
                    seen.add(callee)
                    body = blocks(callee.statement)[0]
                    found += [(callee.filename, inner) for each in body for inner in _running(each)]
        return found

    def _callees(self, node: ast.AST) -> list[_Code]:
        """The functions of the node's name. One that is only named may be called by a thread or a library."""
        is_named = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
        return self._functions.get(last_name(node), []) if is_named or isinstance(node, ast.Call) else []

    def _was_never_called(self, call: ast.Call) -> bool:
        callees = self._callees(call) if dotted(call.func).rpartition(".")[0] in ("", "self") else []
        return bool(callees) and not any(map(self._was_entered, callees))

    def _was_entered(self, function: _Code) -> bool:
        return any(self._has_run(_Code(function.filename, each)) for each in blocks(function.statement)[0])

    @cached_property
    def _functions(self) -> dict[str, list[_Code]]:
        """The functions of the files that have been imported, by name. A class stands for its constructor."""
        found: dict[str, list[_Code]] = defaultdict(list)
        for filename in {place.filename for place in self._ran}:
            for node in ast.walk(self._module(filename)):
                if isinstance(node, FUNCTIONS):
                    found[node.name].append(_Code(filename, node))
                elif isinstance(node, ast.ClassDef):
                    own = (each for each in node.body if isinstance(each, FUNCTIONS))
                    found[node.name] += [_Code(filename, each) for each in own if each.name in names.CONSTRUCTORS]
        return found

    def _has_run(self, code: _Code) -> bool:
        return any(CodeLine(code.filename, row) in self._ran for row in _rows(code.statement))

    def _function_at(self, place: CodeLine) -> _Code | None:
        outermost = self._around(place)[:1]
        return next((_Code(place.filename, each) for each in outermost if isinstance(each, FUNCTIONS)), None)

    def _around(self, place: CodeLine) -> list[ast.stmt]:
        """The statements that hold a row, from its function inwards."""
        found: list[ast.stmt] = []
        outer: ast.AST = self._module(place.filename)
        while inner := [each for block in blocks(outer) for each in block if place.row in _rows(each)]:
            outer = inner[0]
            if isinstance(outer, FUNCTIONS) and place.row < outer.body[0].lineno:
                break
            found = [outer] if isinstance(outer, FUNCTIONS) else [*found, inner[0]]
        return found

    def _module(self, filename: str) -> ast.Module:
        if filename not in self._modules:
            self._modules[filename] = Syntax(_text(filename)).module
        return self._modules[filename]


def _text(filename: str) -> str:
    return "".join(linecache.getlines(filename))


def _rows(statement: ast.stmt) -> range:
    return range(statement.lineno, (statement.end_lineno or 0) + 1)


def _is_loop(statement: ast.stmt) -> bool:
    is_comprehension = not blocks(statement) and any(isinstance(node, COMPREHENSIONS) for node in ast.walk(statement))
    return is_comprehension or isinstance(statement, LOOPS)


def _body(loop: ast.AST) -> Sequence[ast.AST]:
    return blocks(loop)[0] if blocks(loop) else [getattr(loop, "elt", None) or getattr(loop, "value", loop)]


def _after(outer: ast.AST, inner: ast.AST) -> list[ast.stmt]:
    """The statements of `outer` that may follow one of its own."""
    own = next(block for block in blocks(outer) if inner in block)
    endings = [] if isinstance(outer, ast.If) else [getattr(outer, name, []) for name in ("orelse", "finalbody")]
    later = [each for each in own if each.lineno > getattr(inner, "lineno", 0)]
    return later + [each for block in endings if block is not own for each in block]


def _running(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes under this one that run with it, which leaves out definitions and the handling of errors."""
    if not isinstance(node, (*_DEFINITIONS, ast.Raise, ast.ExceptHandler)):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _running(child)


def _own_calls(statement: ast.stmt) -> Iterator[ast.Call]:
    last = header(statement).end.row
    return (node for node in _running(statement) if isinstance(node, ast.Call) and node.lineno <= last)
