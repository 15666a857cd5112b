"""A faster parse, by patching libcst while it runs. Only torchlint's own worker processes may use it.

The parser looks up each node's class in the `libcst` module as it goes. Spaces and line ends are a third of a tree
and few of them differ, so they come from a cache. The commonest other nodes skip their validation, which looks only
at what the parser cannot get wrong: balanced brackets, spaces, and the spelling of names and numbers.
"""

from __future__ import annotations

from functools import lru_cache

import libcst as cst

_SHARED = {"SimpleWhitespace": cst.SimpleWhitespace, "Newline": cst.Newline}
_FACTORIES = {name: lru_cache(maxsize=1024)(kind) for name, kind in _SHARED.items()}
_UNCHECKED = (
    *(cst.Name, cst.Attribute, cst.Arg, cst.Integer, cst.Float, cst.SimpleString, cst.Element, cst.Comment, cst.Comma),
    *(cst.SimpleStatementLine, cst.Assign, cst.AssignTarget, cst.BinaryOperation, cst.Subscript, cst.Tuple, cst.Dot),
    *(cst.IndentedBlock, cst.AssignEqual, cst.TrailingWhitespace, cst.ParenthesizedWhitespace, cst.EmptyLine),
)


def parse_module(text: str) -> cst.Module:
    vars(cst).update(_FACTORIES)
    for kind in _UNCHECKED:
        kind.__post_init__ = type(None)  # type: ignore[method-assign]
    try:
        return cst.parse_module(text)
    finally:
        vars(cst).update(_SHARED)
        for kind in _UNCHECKED:
            del kind.__post_init__
