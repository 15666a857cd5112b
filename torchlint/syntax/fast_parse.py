"""A faster parse, by patching libcst while it runs. Only torchlint's own worker processes may use it.

The parser looks up each node's class in the `libcst` module as it goes. Spaces and punctuation are most of a tree
and few of them differ, so they come from a cache. The commonest other nodes skip their validation, which looks only
at what the parser cannot get wrong: balanced brackets, spaces, and the spelling of names and numbers. They are also
thawed, since a frozen dataclass is three times slower to fill.
"""

from __future__ import annotations

from dataclasses import field, fields, make_dataclass
from functools import cache, lru_cache
from typing import Any

import libcst as cst

_SHARED = {
    kind.__name__: kind
    for kind in (cst.SimpleWhitespace, cst.Newline, cst.TrailingWhitespace, cst.Comma, cst.Dot, cst.AssignEqual)
}
_FACTORIES = {name: lru_cache(maxsize=1024)(kind) for name, kind in _SHARED.items()}
_UNCHECKED = (
    *_SHARED.values(),
    *(cst.Name, cst.Attribute, cst.Arg, cst.Integer, cst.Float, cst.SimpleString, cst.Element, cst.Comment, cst.Expr),
    *(cst.SimpleStatementLine, cst.Assign, cst.AssignTarget, cst.BinaryOperation, cst.Subscript, cst.Tuple),
    *(cst.IndentedBlock, cst.ParenthesizedWhitespace, cst.EmptyLine, cst.LeftParen, cst.RightParen, cst.Call),
    *(cst.Param, cst.Annotation, cst.SubscriptElement, cst.Index, cst.LeftSquareBracket, cst.RightSquareBracket),
)


@cache
def _thawed(kind: Any) -> dict[str, object]:
    parts = [(f.name, f.type, field(default=f.default, default_factory=f.default_factory)) for f in fields(kind)]
    plain = make_dataclass(kind.__name__, parts, repr=False, eq=False)
    return {name: getattr(plain, name) for name in ("__init__", "__setattr__", "__delattr__", "__hash__")}


def parse_module(text: str) -> cst.Module:
    frozen = [(kind, name, getattr(kind, name)) for kind in _UNCHECKED for name in _thawed(kind)]
    vars(cst).update(_FACTORIES)
    for kind, name, _ in frozen:
        setattr(kind, name, _thawed(kind)[name])
    try:
        return cst.parse_module(text)
    finally:
        vars(cst).update(_SHARED)
        for kind, name, method in frozen:
            setattr(kind, name, method)
