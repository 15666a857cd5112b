"""The cheap test that spares a file the full parse where no rule could fire in it."""

from __future__ import annotations

import ast
import re
import warnings

# A file that never imports torch can still hold tensors: it gets them from a framework, or shows them by their use.
_WORDS = (
    *("torch", "tensor", "cuda", "device", "grad", "forward", "backward", "_step", "compute_loss", "loader"),
    *("lightning", "transformers", "diffusers", "accelerate", "timm", "module", "model", "optim", "metric"),
)
_METHODS = re.compile(
    r"""\.[\s\\]*(?:
        item|tolist|to|cpu|numpy|detach|float|double|half|bfloat16|long|int|bool|type|type_as|size|dim|numel|view
        |unsqueeze|permute|contiguous|clone|clamp|masked_\w+|new_\w+|expand|expand_as|view_as|repeat_interleave
        |topk|softmax|log_softmax|sigmoid|gather|index_select|nonzero|max|min|argmax|argmin|argsort|eval|\w*[a-z]_
    )[\s\\]*\(
    |\b(?:keep)?dim\s*=
    |(?i:noqa[^\n]*tl)""",
    re.VERBOSE,
)


def could_have_findings(text: str) -> bool:
    """False for valid Python that shows no sign of a tensor, and has no suppression that could be unused."""
    lower = text.lower()
    return any(word in lower for word in _WORDS) or bool(_METHODS.search(text)) or not compiles(text, syntax_only=True)


def compiles(text: str, *, syntax_only: bool = False) -> bool:
    """Whether this interpreter's own compiler, which is much faster than libcst, takes the text. Nothing is run."""
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | (ast.PyCF_ONLY_AST if syntax_only else 0)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(text, "<torchlint>", "exec", flags, dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
