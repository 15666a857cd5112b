"""The interpreter's own verdict on some text. It is much faster than libcst, and stricter. Nothing is run."""

from __future__ import annotations

import ast
import warnings


def compiles(text: str, *, syntax_only: bool = False) -> bool:
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | (ast.PyCF_ONLY_AST if syntax_only else 0)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(text, "<torchlint>", "exec", flags, dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
