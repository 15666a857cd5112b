"""Text to a syntax tree that knows its positions."""

from __future__ import annotations

import libcst as cst

from torchlint.source.positions import Positions
from torchlint.source.tree import Tree


class Source:
    """A parsed file. In `text` every line ends in a line feed, which moves no row and no column."""

    def __init__(self, text: str, module: cst.Module) -> None:
        self.text = text
        self.tree = Tree(module)
        self.positions = Positions(text, self.tree)

    def code(self, node: cst.CSTNode) -> str:
        """The node as it is written, without its own parentheses."""
        start, end = self.positions.span(node)
        return self.text[start:end]


def parse(text: str) -> Source:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return Source(text, cst.parse_module(text))
