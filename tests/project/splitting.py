"""Splits a program into a project that means the same, with one file for each top-level definition.

Each function, class and assignment gets a file, and so does each run of other statements. Every file repeats the
program's imports, and imports the names that it uses from the other files. `ENTRY` runs them all in the program's
order. Where moving statements apart would change the meaning, they stay together, with all that lies between them.
"""

import ast
import symtable
from dataclasses import dataclass
from itertools import combinations, pairwise

ENTRY = "part_0.py"
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
COMPREHENSIONS = ("listcomp", "setcomp", "dictcomp", "genexpr")


@dataclass(frozen=True)
class File:
    text: str
    rows: tuple[int | None, ...]
    """The program's row for each line, or None for an import that the splitter wrote."""


@dataclass(frozen=True)
class _Piece:
    """Neighbouring top-level statements that go into one file."""

    nodes: tuple[ast.stmt, ...]
    rows: frozenset[int]
    binds: frozenset[str]
    rebinds: frozenset[str]
    """The module's variables that its functions assign to, through `global`."""
    uses: frozenset[str]
    needs: frozenset[str]
    """The names that it reads as its file is imported, and not only when a function is called."""

    def __add__(self, other):
        return _Piece(
            self.nodes + other.nodes,
            self.rows | other.rows,
            self.binds | other.binds,
            self.rebinds | other.rebinds,
            self.uses | other.uses,
            self.needs | other.needs,
        )


def split(text):
    """Returns the project's files by their names, which say nothing about the code in them."""
    lines, module = text.split("\n"), ast.parse(text)
    header, pieces, done = set(), [], 0
    for node in module.body:
        rows = range(min(done + 1, node.lineno), node.end_lineno + 1)
        done = node.end_lineno
        if isinstance(node, IMPORTS) or (node is module.body[0] and ast.get_docstring(module) is not None):
            header.update(rows)
        else:
            pieces.append(_piece(node, rows))
    pieces = _with_main_last(pieces)
    while span := next(_inseparable(pieces), None):
        first, last = span
        pieces[first : last + 1] = [sum(pieces[first + 1 : last + 1], pieces[first])]

    names = [f"part_{number}.py" for number in range(1, len(pieces) + 1)]
    if pieces and _is_script(pieces[-1]):
        names[-1] = ENTRY
    in_order = [f"import {name.removesuffix('.py')}" for name in names if name != ENTRY]
    contents = {ENTRY: in_order}
    for index, (name, piece) in enumerate(zip(names, pieces, strict=True)):
        above, below = list(in_order) if name == ENTRY else [], []
        for other, used in _imports(pieces, index).items():
            line = f"from {names[other].removesuffix('.py')} import {', '.join(sorted(used))}"
            # In a circle, each file defines its own names before it asks for the others'.
            (below if index in _reached(pieces, other) else above).append(line)
        contents[name] = [*sorted(header), *above, *sorted(piece.rows), *below]
    return {name: _file(content, lines) for name, content in contents.items()}


def _file(content, lines):
    """Each item of `content` is a row of the program or a new line."""
    text = "".join(f"{item if isinstance(item, str) else lines[item - 1]}\n" for item in content)
    return File(text, tuple(None if isinstance(item, str) else item for item in content))


def _piece(node, rows):
    binds, rebinds, uses, needs = set(), set(), set(_quoted_names(node)), set()
    top = symtable.symtable(ast.unparse(node), "<statement>", "exec")
    pending = [(top, True)]
    while pending:
        table, runs_now = pending.pop()
        for symbol in table.get_symbols():
            name = symbol.get_name()
            # A class body falls back on the module for a name that it binds itself, as in `size = size`.
            if symbol.is_referenced() and (symbol.is_global() or table.get_type() != "function"):
                (needs if runs_now else uses).add(name)
            if (symbol.is_assigned() or symbol.is_imported()) and (table is top or symbol.is_declared_global()):
                (binds if table is top else rebinds).add(name)
        for inner in table.get_children():
            pending.append((inner, runs_now and (inner.get_type() != "function" or inner.get_name() in COMPREHENSIONS)))
    return _Piece((node,), *map(frozenset, (rows, binds | rebinds, rebinds, uses | needs, needs)))


def _quoted_names(node):
    """Yields the names in annotations that are written as strings."""
    for part in ast.walk(node):
        annotation = getattr(part, "annotation", None) or getattr(part, "returns", None)
        for quoted in ast.walk(annotation) if annotation else ():
            if isinstance(quoted, ast.Constant) and isinstance(quoted.value, str):
                yield from "".join(c if c.isalnum() or c == "_" else " " for c in quoted.value).split()


def _with_main_last(pieces):
    """Moves the block under `__main__` to the end, if all that follows it only defines new names."""
    for index, piece in enumerate(pieces):
        if _tests_for_main(piece.nodes[0]):
            earlier = {name for each in pieces[: index + 1] for name in each.binds}
            later = pieces[index + 1 :]
            if not any(_has_effects(each, earlier) or each.binds & earlier for each in later):
                return [*pieces[:index], *later, piece]
    return pieces


def _inseparable(pieces):
    """Yields the first and last index of each stretch of pieces that must share a file."""
    for index, (piece, following) in enumerate(pairwise(pieces)):
        is_one_run = _is_script(piece) and _is_script(following)
        # Only the entry runs as `__main__`, and it comes last.
        if is_one_run or piece.rows & following.rows or any(map(_tests_for_main, piece.nodes)):
            yield index, index + 1
    # An import copies a binding, so it would miss a later one.
    changing = {name for piece in pieces for name in piece.rebinds}
    changing.update(name for one, other in combinations(pieces, 2) for name in one.binds & other.binds)
    for name in sorted(changing):
        users = [index for index, piece in enumerate(pieces) if name in piece.binds | piece.uses]
        if len(users) > 1:
            yield users[0], users[-1]
    defined = {name for piece in pieces for name in piece.binds}
    for index, piece in enumerate(pieces):
        for other, used in _imports(pieces, index).items():
            runs_early = other > index and (
                _is_script(pieces[other]) or any(_has_effects(between, defined) for between in pieces[index:other])
            )
            if runs_early or (used & piece.needs and index in _reached(pieces, other)):
                yield min(index, other), max(index, other)


def _is_script(piece):
    """Whether the piece holds a statement that does more than define a name."""
    return not all(isinstance(node, DEFINITIONS) or _is_variable(node) for node in piece.nodes)


def _is_variable(node):
    if not isinstance(node, ast.Assign | ast.AnnAssign):
        return False
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    return not any(isinstance(part, ast.Attribute | ast.Subscript) for each in targets for part in ast.walk(each))


def _has_effects(piece, defined):
    """Whether later code may see that the piece has run. A decorator of the program's own may fill a registry."""
    if not all(isinstance(node, DEFINITIONS) for node in piece.nodes):
        return True
    parts = (part for node in piece.nodes for decorator in node.decorator_list for part in ast.walk(decorator))
    return any(isinstance(part, ast.Name) and part.id in defined for part in parts)


def _tests_for_main(node):
    return isinstance(node, ast.If) and "'__main__'" in ast.unparse(node.test)


def _imports(pieces, index):
    """Returns the names that a piece takes from each other piece, by that piece's index."""
    wanted = pieces[index].uses - pieces[index].binds
    return {other: wanted & piece.binds for other, piece in enumerate(pieces) if wanted & piece.binds}


def _reached(pieces, index):
    """Returns the indices of all pieces that importing this one imports."""
    found, pending = set(), [index]
    while pending:
        new = _imports(pieces, pending.pop()).keys() - found
        found |= new
        pending += new
    return found
