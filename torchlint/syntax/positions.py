"""Where nodes stand in the text. The only user of libcst's private code generator.

`PositionProvider` costs several parses. This generates only the function that holds a node, and finds its tokens
in the real text, so the answer is right even where libcst would print the whitespace differently.
"""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import libcst as cst
from libcst._nodes.internal import CodegenState

from torchlint.findings import Location
from torchlint.syntax.tree import Tree

_DEFINITION = re.compile(r"def[ \t]+(\w+)")


class Span(NamedTuple):
    """Offsets into the text: from `start` up to `end`."""

    start: int
    end: int


class _Recorder(CodegenState):
    """Notes which tokens each node generates, as indices into `starts` and `ends`."""

    def __init__(self, text: str, offset: int) -> None:
        super().__init__(default_indent="", default_newline="\n")
        self.text, self.offset = text, offset
        self.starts: list[int] = []
        self.ends: list[int] = []
        self.comments: list[Span] = []
        self.whole: dict[int, tuple[int, int]] = {}
        self.syntactic: dict[int, tuple[int, int]] = {}
        self._opened: list[int] = []
        self._recording: list[tuple[cst.CSTNode, int, cst.CSTNode | None, cst.CSTNode | None]] = []

    def add_indent_tokens(self) -> None:
        pass

    def pop_trailing_newline(self) -> None:
        pass

    def add_token(self, value: str) -> None:
        if value and not value.isspace():
            token = value.strip()
            start = self.text.index(token, self.offset)
            self.offset = start + len(token)
            self.starts.append(start)
            self.ends.append(self.offset)
            if token[0] == "#":
                self.comments.append(Span(start, self.offset))

    def before_codegen(self, node: cst.CSTNode) -> None:
        self._opened.append(len(self.starts))

    def after_codegen(self, node: cst.CSTNode) -> None:
        self.whole[id(node)] = self._opened.pop(), len(self.starts)

    def record_syntactic_position(
        self, node: cst.CSTNode, *, start_node: cst.CSTNode | None = None, end_node: cst.CSTNode | None = None
    ) -> Any:
        self._recording.append((node, len(self.starts), start_node, end_node))
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        node, first, start_node, end_node = self._recording.pop()
        if error[0] is None:
            self.syntactic[id(node)] = (
                first if start_node is None else self.tokens_of(start_node)[0],
                len(self.starts) if end_node is None else self.tokens_of(end_node)[1],
            )

    def tokens_of(self, node: cst.CSTNode) -> tuple[int, int]:
        return self.syntactic.get(id(node)) or self.whole[id(node)]

    def span(self, tokens: tuple[int, int]) -> Span:
        first, stop = tokens
        if first == stop:
            end = self.ends[first - 1] if first else 0
            return Span(end, end)
        return Span(self.starts[first], self.ends[stop - 1])


class Positions:
    """Positions in `text`, whose lines end in a line feed, of the nodes of its tree."""

    def __init__(self, text: str, tree: Tree) -> None:
        self._text, self._tree = text, tree
        self._recorders: dict[int, _Recorder] = {}

    def span(self, node: cst.CSTNode) -> Span:
        """The node without its own parentheses, leading lines or trailing comment."""
        recorder = self._recorder(node)
        return recorder.span(recorder.tokens_of(node))

    def outer_span(self, node: cst.BaseExpression) -> Span:
        """An expression with its parentheses."""
        recorder = self._recorder(node)
        return recorder.span(recorder.whole[id(node)])

    def location(self, offset: int) -> Location:
        row = bisect_right(self._line_starts, offset)
        return Location(row, offset - self._line_starts[row - 1] + 1)

    def offset(self, location: Location) -> int:
        return self._line_starts[location.row - 1] + location.column - 1

    def row(self, node: cst.CSTNode) -> int:
        return self.location(self.span(node).start).row

    def comments(self, node: cst.CSTNode, span: Span) -> list[Span]:
        """The comments that start within `span`, which lies in the same outermost function as `node`."""
        found = self._recorder(node).comments
        return found[bisect_left(found, (span.start,)) : bisect_left(found, (span.end,))]

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self._text.split("\n")[:-1])]

    @cached_property
    def _anchors(self) -> dict[int, int]:
        """The offset of each function's name, for the names that no string or comment also defines."""
        offsets: dict[str, list[int]] = defaultdict(list)
        for match in _DEFINITION.finditer(self._text):
            offsets[match[1]].append(match.start(1))
        functions: dict[str, list[int]] = defaultdict(list)
        for node in self._tree.of(cst.FunctionDef):
            if node.whitespace_after_def.value.strip(" \t"):
                return {}
            functions[node.name.value].append(id(node))
        return {
            key: offset
            for name, keys in functions.items()
            if len(keys) == len(offsets[name])
            for key, offset in zip(keys, offsets[name], strict=True)
        }

    def _recorder(self, node: cst.CSTNode) -> _Recorder:
        function = None
        for outer, child in self._tree.climb(self._tree.statement(node), cst.FunctionDef):
            if child is outer.body and id(outer) in self._anchors:
                function = outer
        key = id(function)
        if key not in self._recorders:
            parts: list[cst.CSTNode | None] = [self._tree.module]
            if function is not None:
                parts = [function.name, function.type_parameters, function.whitespace_before_params, function.params]
            recorder = _Recorder(self._text, self._anchors.get(key, 0))
            for part in filter(None, parts):
                part._codegen(recorder)
            if function is not None:
                recorder.add_token(")")
                if function.returns is not None:
                    function.returns._codegen(recorder, default_indicator="->")
                function.body._codegen(recorder)
            self._recorders[key] = recorder
        return self._recorders[key]
