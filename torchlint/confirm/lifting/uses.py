"""What a snippet's own code says about its inputs: an index is an integer, and what is called is a function."""

from __future__ import annotations

import ast
from collections import defaultdict

from torchlint.confirm.child.snippets.job import INPUT, Hint, InputUse
from torchlint.confirm.syntax import dotted, last_name
from torchlint.knowledge import ops
from torchlint.knowledge.dtypes import ATTRIBUTES, CAST_METHODS

_CONSTRUCTORS = ops.FROM_DATA | {"array", "new_tensor", "from_numpy"}
_JOINS = ops.JOINS | {"pad_sequence"}
_TAKE_SIZES = (ops.TAKES_SIZES - {"full", "new_full", "topk", "narrow"}) | {"range", "chunk", "split"}
_TAKE_DIMENSIONS = frozenset({"size", "squeeze", "unsqueeze", "transpose", "permute", "flatten", "softmax", "unbind"})
_KEYWORDS = {
    "device": InputUse.DEVICE,
    "dtype": InputUse.DTYPE,
    "dim": InputUse.DIMENSION,
    "axis": InputUse.DIMENSION,
    "mask": InputUse.MASK,
}


class Uses(ast.NodeVisitor):
    def __init__(self) -> None:
        self.hints: dict[str, Hint] = defaultdict(Hint)
        self.first_reads: dict[str, ast.expr] = {}
        """Where each path is first read, which is where the analysis is asked about it."""
        self._aliases: dict[str, str] = {}

    def path(self, node: ast.AST) -> str:
        """The name under which the harness would make up this value, or nothing if it is computed."""
        match node:
            case ast.Name(name):
                return self._aliases.get(name, name)
            case ast.Subscript(ast.Tuple([_, stand_in])):
                return self.path(stand_in)
            case ast.Call(ast.Name(name), [ast.Constant(str(path))]) if name == INPUT:
                return path
            case ast.Subscript(value, ast.Constant(str(key))):
                inner, step = value, f"[{key!r}]"
            case ast.Subscript(value):
                inner, step = value, "[]"
            case ast.Attribute(value, attribute):
                inner, step = value, f".{attribute}"
            case ast.Call(function):
                inner, step = function, "()"
            case _:
                return ""
        return (outer := self.path(inner)) and outer + step

    def visit(self, node: ast.AST) -> None:
        if isinstance(node, ast.expr) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            self.first_reads.setdefault(self.path(node), node)
        super().visit(node)

    def visit_Expr(self, node: ast.Expr) -> None:
        self._use(node.value, InputUse.DROPPED)
        self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        for target in node.targets:
            self._bind(target, self.path(node.value))
            self.visit(target)
            match target, node.value:
                case ast.Tuple(parts), ast.Attribute(tensor, "shape") | ast.Call(ast.Attribute(tensor, "size"), []):
                    if not any(isinstance(part, ast.Starred) for part in parts):
                        self._hint(tensor).rank = len(parts)

    def visit_For(self, node: ast.For | ast.comprehension) -> None:
        self.visit(node.iter)
        self._iterate(node.target, node.iter)
        for statement in node.body if isinstance(node, ast.For) else node.ifs:
            self.visit(statement)

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> None:
        for clause in node.generators:
            self.visit_For(clause)
        self.visit(node.elt)

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> None:
        self.visit_ListComp(node)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        self._hint(node.value).attributes.add(node.attr)
        if node.attr == "item":
            self._use(node.value, InputUse.SCALAR)
        elif isinstance(node.value, ast.Subscript) and node.attr != "shape":
            # What has methods called on it is more often a row than an element.
            self._hint(node.value.value).uses.add(InputUse.ROWS)
        if node.attr in CAST_METHODS:
            self._hint(node.value).cast_to.add(CAST_METHODS[node.attr])
        self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> None:
        indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        match node.value, node.slice:
            case _, ast.Constant(str()):
                self._use(node.value, InputUse.KEYED)
            case ast.Attribute(tensor, "shape"), ast.Constant(int(dimension)):
                self._needs_rank(tensor, dimension + 1)
            case _:
                dimensions = [each for each in indices if getattr(each, "value", 0) not in (None, ...)]
                self._needs_rank(node.value, len(dimensions))
        for index in indices:
            if isinstance(index, ast.Slice):
                self._use(index.lower, InputUse.INDEX)
                self._use(index.upper, InputUse.SIZE)
            else:
                self._use(index, InputUse.INDEX)
        self.generic_visit(node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> None:
        if isinstance(node.op, ast.Invert):
            self._use(node.operand, InputUse.MASK)
        self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> None:
        for operand in (node.left, node.right):
            if isinstance(node.op, (ast.BitAnd, ast.BitOr)):
                self._use(operand, InputUse.MASK)
            elif isinstance(node.op, ast.MatMult):
                self._use(operand, InputUse.OPERAND)
        self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> None:
        name = last_name(node)
        self._use(node.func, InputUse.CALLED)
        for keyword in node.keywords:
            if keyword.arg in _KEYWORDS:
                self._use(keyword.value, _KEYWORDS[keyword.arg])
        for argument in node.args:
            for part in argument.elts if isinstance(argument, (ast.Tuple, ast.List)) else [argument]:
                if use := _argument_use(node, name, argument, part):
                    self._use(part, use)
        match node:
            case ast.Call(ast.Attribute(tensor, "size"), [ast.Constant(int(dimension))]):
                self._needs_rank(tensor, dimension + 1)
            case ast.Call(ast.Attribute(tensor, "to" | "type" | "type_as")):
                targets = (each for each in (*node.args, *(keyword.value for keyword in node.keywords)))
                casts = (each for each in targets if _looks_like_dtype(each) or name == "type_as")
                self._hint(tensor).cast_to.update(ATTRIBUTES.get(last_name(each), "float32") for each in casts)
        self.generic_visit(node)

    def _iterate(self, target: ast.expr, iterable: ast.expr) -> None:
        match target, iterable:
            case ast.Tuple([_, member]), ast.Call(ast.Name("enumerate"), [inner, *_]):
                self._iterate(member, inner)
            case ast.Tuple(members), ast.Call(ast.Name("zip"), inners):
                for member, inner in zip(members, inners, strict=False):
                    self._iterate(member, inner)
            case _:
                self._use(iterable, InputUse.ITERATED)
                self._bind(target, (path := self.path(iterable)) and path + "[]")

    def _bind(self, target: ast.expr, path: str) -> None:
        """What is done to a variable is done to the input that it names."""
        if isinstance(target, ast.Name):
            self._aliases[target.id] = path or target.id
        elif isinstance(target, (ast.Tuple, ast.List)):
            self.hints[path].length = len(target.elts)
            for member in target.elts:
                self._bind(member, path and path + "[]")

    def _hint(self, node: ast.AST) -> Hint:
        return self.hints[self.path(node)]

    def _needs_rank(self, node: ast.AST, rank: int) -> None:
        self._hint(node).least_rank = max(self._hint(node).least_rank, rank)

    def _use(self, node: ast.AST | None, use: InputUse) -> None:
        if node is not None:
            self._hint(node).uses.add(use)
            if use in (InputUse.DATA, InputUse.JOINED):
                self.hints[self.path(node) + "[]"].uses.add(InputUse.DATA if use is InputUse.DATA else InputUse.OPERAND)


def _argument_use(call: ast.Call, name: str, argument: ast.expr, part: ast.expr) -> InputUse | None:
    """`part` is the argument, or a member of it if it is a tuple or a list."""
    is_first = argument is call.args[0]
    if name in ("to", "type", "cuda"):
        return InputUse.DTYPE if name == "type" or _looks_like_dtype(part) else InputUse.DEVICE
    if name in _TAKE_SIZES:
        return InputUse.SIZE
    if name in _TAKE_DIMENSIONS and not (is_first and _is_function(call)):
        return InputUse.DIMENSION
    if is_first and (name in _CONSTRUCTORS or name.endswith("Tensor")):
        return InputUse.DATA if part is argument else None
    if is_first and name in _JOINS:
        return InputUse.JOINED if part is argument else InputUse.OPERAND
    if is_first and name in ops.TAKES_MASK:
        return InputUse.MASK
    if name == "next":
        return InputUse.CALLED
    if name in ("float", "int", "bool"):
        return InputUse.SCALAR
    return InputUse.OPERAND if (is_first and _is_function(call)) or name in ("type_as", "len") else None


def _is_function(call: ast.Call) -> bool:
    return dotted(call.func).partition(".")[0] in ("torch", "F", "nn")


def _looks_like_dtype(node: ast.expr) -> bool:
    """A name can only decide which guess is tried first, or which is passed over."""
    return "type" in last_name(node) or last_name(node) in ATTRIBUTES
