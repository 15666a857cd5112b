"""Text to a syntax tree that knows its positions."""

from __future__ import annotations

import gc
import re
from collections.abc import Callable

import libcst as cst

from torchlint.files.code import Unreadable, location_of, with_line_feeds
from torchlint.files.compiling import compiles
from torchlint.findings import Location
from torchlint.syntax import fast_parse
from torchlint.syntax.pieces import PieceParser
from torchlint.syntax.positions import Positions
from torchlint.syntax.tree import Tree

_COMPLAINT = re.compile(r"(?:(?:parser|tokenizer) error: )?(.*?)\.?(?: at byte range (\d+)\.\.\d+)?", re.DOTALL)

_parse_module: Callable[[str], cst.Module] = cst.parse_module
_kept: dict[str, Source | None] = {}


class Source:
    """A parsed file. In `text` every line ends in a line feed, which moves no row and no column."""

    def __init__(self, text: str, module: cst.Module) -> None:
        self.text = text
        self.tree = Tree(module)
        self.cells: list[tuple[int, int]] = []
        """For each cell of a notebook, the row before its first, and its number."""
        self.positions = Positions(text, self.tree)

    def code(self, node: cst.CSTNode) -> str:
        """The node as it is written, without its own parentheses."""
        start, end = self.positions.span(node)
        return self.text[start:end]


def expect_edits() -> None:
    """From now on this process keeps each text's tree, to parse only what the next text changes."""
    global _parse_module
    _parse_module = PieceParser()


def hurry() -> None:
    """From now on this process patches libcst while it parses. No other thread may be using that."""
    global _parse_module
    _parse_module = fast_parse.parse_module


def keep(text: str) -> None:
    """From now on this process parses this text only once."""
    _kept.setdefault(with_line_feeds(text), None)


def parse(text: str) -> Source:
    """Raises `Unreadable`. Text from a user must pass `check_limits` first, and be parsed on the large stack."""
    text = with_line_feeds(text)
    source = _kept.get(text) or _parse(text)
    if text in _kept:
        _kept[text] = source
        gc.freeze()  # Or the next collection would go through the whole tree.
    return source


def _parse(text: str) -> Source:
    try:
        module = _parse_module(text)
    except cst.ParserSyntaxError as error:
        raise _syntax_error(text, error) from None
    except UnicodeEncodeError as error:
        raise Unreadable("The text holds half of a surrogate pair", location_of(text, error.start)) from None
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # A panic in libcst's Rust code is no `Exception`.
        raise Unreadable(f"The parser failed: {str(error) or type(error).__name__}") from None
    return Source(text, module)


def _syntax_error(text: str, error: cst.ParserSyntaxError) -> Unreadable:
    complaint = _COMPLAINT.fullmatch(error.message)
    reason, byte = complaint.groups() if complaint else (error.message, None)
    if byte is None:
        where = Location(max(error.raw_line, 1), error.raw_column + 1)
    else:
        # libcst's own line is where the faulty range ends, which can be the next one.
        offset = len(text.encode()[: int(byte)].decode(errors="ignore"))
        where = location_of(text, min(offset, len(text.rstrip())))
    if compiles(text):
        return Unreadable(f"This is valid Python, but libcst, torchlint's parser, cannot read it: {reason}", where)
    return Unreadable(f"Syntax error: {reason}", where)
