"""The cheap test that spares a file the full parse where no rule could fire in it."""

from __future__ import annotations

import re

from torchlint.files.lexing import without_prose
from torchlint.knowledge import names
from torchlint.knowledge.ops import TENSOR_ONLY

# A file that never imports torch can still hold tensors: it gets them from a framework, shows them by their use, or
# takes them as the unannotated parameters of a function that runs on every step.
_WORDS = (
    *("tensor", "cuda", "device", "grad", "forward", "loader", "lightning", "transformers", "timm", "pretrained"),
    *("param_groups", "anomaly", "optimizer", "state_dict", "wait_for_everyone"),
)
_METHODS = TENSOR_ONLY | {"to", "cpu", "half", "double", "bfloat16", "type", "view", "expand", "weight", "bias"}
_ATTRIBUTE = r"\.[\s\\]*(\w+)"
_TORCH_STYLE = r"dim\s*=|\.[\s\\]*size\s*\(|\b(?:nn|F)[\s\\]*\."
_FUNCTION = r"def[\s\\]+(\w+)((?s:.*?))(?:\)\s*(?:->|:)|\Z)"
_STEP_METHODS = ("step", "update", "__call__")
_SUPPRESSION = r"noqa[^\n]*tl"


def has_signs(text: str) -> bool:
    """False for a text that shows no sign of a tensor, and has no suppression that could be unused.

    It goes by default settings: a project's `hot` and `sync-functions` can make any function matter. Nor does
    it look for syntax errors.
    """
    lower = text.lower()
    if "torch" in lower or re.search(_SUPPRESSION, lower):
        return True
    code = without_prose(text)
    lower = code.lower()
    return (
        any(word in lower for word in _WORDS)
        or not _METHODS.isdisjoint(re.findall(_ATTRIBUTE, code))
        or re.search(_TORCH_STYLE, code) is not None
        or any(_may_take_tensor(*function) for function in re.findall(_FUNCTION, code))
    )


def _may_take_tensor(name: str, signature: str) -> bool:
    if name not in _STEP_METHODS and not names.is_step_name(name):
        return False
    parameters = signature.partition("(")[2]
    return any(":" not in part and part.strip() not in ("", "self", "*", "/") for part in parameters.split(","))
