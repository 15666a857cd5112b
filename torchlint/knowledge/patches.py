"""The functions and tensor methods of torch that a file replaces, found in its text."""

from __future__ import annotations

import re

_ALIASES = (r"for (\w+) in [^\n]*\bTensor\b", r"\n[ \t]*(\w+) = [\w.]*\bTensor\n")
_OTHER_TARGETS = r"(?:[ \t]*,[ \t]*\w+\.[\w.]+|[ \t]*,[ \t]*\w+(?=[ \t]*,|[ \t]+=))*[ \t]*=(?!=)"
_ANNOTATION = re.compile(r"(?!\s*(?:if|elif|else|try|except|with|for)\b).*\w[ \t]*:[\w.| \t]*")
"""What stands before a type in `x: torch.Tensor = ...`."""
_PATCHERS = ("setattr", r"patch(?:\.object)?")
_PATCHED = r"""\(\s*(?:["']torch[\w.]*\.(?=\w+["'])|[\w.]*\b(?:%s)\s*,\s*)(?:["']?(\w+)["'])?"""
ANY_NAME = "*"


def replacing(name: str) -> str:
    """The switch of a file that replaces torch's function or tensor method of this name, or of `ANY_NAME`."""
    return f"replaces {name}"


def replaced_in(code: str) -> set[str]:
    """The names that the code replaces, with `ANY_NAME` for one that is computed. `code` has no comments."""
    aliases = _ALIASES if "Tensor\n" in code else _ALIASES[:1]
    owners = {"torch", "Tensor", *(name for each in aliases for name in re.findall(each, code))}
    names: set[str] = set()
    for owner in owners:
        for found in re.finditer(rf"{owner}\.(?<!\w{owner}\.)(?:cuda\.)?(\w+)(?={_OTHER_TARGETS})", code):
            is_type = _ANNOTATION.fullmatch(code, code.rfind("\n", 0, found.start()) + 1, found.start())
            names.update(() if is_type else [found[1]])
    patched = (name for each in _PATCHERS for name in re.findall(each + _PATCHED % "|".join(sorted(owners)), code))
    return names | {name or ANY_NAME for name in patched}
