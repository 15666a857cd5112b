"""The newest torch that a project allows, and what a fix may write that an older torch lacks."""

from __future__ import annotations

import re

Version = tuple[int, int]

LAST_OF_TORCH_1: Version = (1, 13)
SINCE: dict[str, Version] = {
    **dict.fromkeys(("amax", "amin", "persistent"), (1, 7)),
    **dict.fromkeys(
        ("inv_ex", "cholesky_ex", "_foreach_add_", "_foreach_mul", "_foreach_mul_", "_foreach_div_"), (1, 9)
    ),
    "where": (1, 12),  # With a Python number beside a tensor of any dtype.
    "solve_ex": (1, 13),
    **dict.fromkeys(("_foreach_clamp_min_", "_foreach_clamp_max_", "_foreach_lerp_", "_foreach_norm"), (2, 1)),
    "scaled_dot_product_attention": (2, 1),  # With `scale=`.
}
"""For each name, a release that has it as the fixes use it."""

_BOUND = re.compile(
    r"""(?<![\w-])(?:py)?torch\s*(?:=\s*(?:\{\s*version\s*=\s*)?["'])?\s*(?:>=?\s*[\d.]+\s*,\s*)?"""
    r"""(?P<how>[=~<]?=|[<^~]|(?<=["']))\s*(?P<major>\d)(?:\.(?P<minor>\d+))?(?:\.(?P<patch>\d+))?"""
)


def newest_allowed(requirements: str) -> Version | None:
    """The lowest ceiling that a list for pip, Poetry or conda sets."""
    return min(filter(None, map(_ceiling, _BOUND.finditer(requirements))), default=None)


def _ceiling(bound: re.Match[str]) -> Version | None:
    how, major, minor = bound["how"], int(bound["major"]), int(bound["minor"] or 0)
    if how == "<" and not int(bound["patch"] or 0):
        if minor:
            return major, minor - 1
        major -= 1
    elif bound["minor"] and how != "^" and (how != "~=" or bound["patch"]):
        return major, minor
    return LAST_OF_TORCH_1 if major <= 1 else None  # Any release of that major version will do.


def lacking(name: str) -> str:
    """Its entry among a file's surroundings."""
    return f"lacks {name}"
