"""The cheap test that spares a file the full parse where no rule could fire in it."""

from __future__ import annotations

import re

from torchlint.analysis.torch_table import TENSOR_ONLY
from torchlint.source.compiling import compiles

# A file that never imports torch can still hold tensors: it gets them from a framework, or shows them by their use.
_WORDS = (
    *("torch", "tensor", "cuda", "device", "grad", "forward", "backward", "step", "batch", "loss", "criterion"),
    *("entropy", "loader", "lightning", "transformers", "diffusers", "accelerate", "timm", "module", "model"),
    *("optim", "metric"),
)
_METHODS = TENSOR_ONLY | {"item", "tolist", "to", "cpu", "numpy", "half", "double", "bfloat16", "size", "view", "eval"}
_ATTRIBUTE = r"\.[\s\\]*(\w+)"
_DIMENSION = r"dim\s*="
_SUPPRESSION = r"noqa[^\n]*tl"


def could_have_findings(text: str) -> bool:
    """False for valid Python that shows no sign of a tensor, and has no suppression that could be unused."""
    lower = text.lower()
    return (
        any(word in lower for word in _WORDS)
        or not _METHODS.isdisjoint(re.findall(_ATTRIBUTE, text))
        or bool(re.search(_DIMENSION, text) or re.search(_SUPPRESSION, lower))
        or not compiles(text, syntax_only=True)
    )
