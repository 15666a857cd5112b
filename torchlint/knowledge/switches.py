"""Choices that one line makes for a whole program, so that they count in whichever of its files they stand."""

from __future__ import annotations

import re
from enum import Enum


class Switch(str, Enum):
    """The value is the pattern that shows it."""

    COMPILES = r"compile\b(?<!\bre\.compile)"
    CAPTURES_SCALARS = r"capture_scalar_outputs\W+True"
    CAPTURES_SHAPES = r"capture_dynamic_output_shape_ops\W+True"
    ALLOWS_LOGGING = r"_logg(?:ing_functions|er_methods)\b"
    SKIPS_VALIDATION = r"set_default_validate_args\((?!True)"
    FUSES_OPTIMIZER = r"used(?:(?<=\bfused)[\"']?\s*[=:\]](?!\s*False)|Adam|SGD|LAMB)"
    SPARES_REDUCTIONS = r"_sync\b(?:(?<=\bno_sync)|(?<=_backward_grad_sync))"


def switches_in(code: str) -> tuple[str, ...]:
    """Their names. `code` has no comments."""
    return tuple(switch.name for switch in Switch if re.search(switch.value, code))
