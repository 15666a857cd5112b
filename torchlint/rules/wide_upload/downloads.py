"""Floats that are downloaded whole, and only then narrowed to bytes."""

from __future__ import annotations

import libcst as cst

from torchlint.semantic.bindings.chains import chain
from torchlint.semantic.bindings.sources import single_use
from torchlint.semantic.effects.syncs import host_copy
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import last_name

_KEEP_SIZE = {"numpy", "detach", "float", "contiguous", "permute", "transpose", "squeeze"}
_KEEP_SIZE |= {"round", "clip", "clamp", "mul", "add"}
_OF_NUMPY = ("numpy.clip", "numpy.round", "numpy.rint", "numpy.transpose")


def download_behind(facts: Facts, narrowing: Call) -> Call | None:
    """The download whose only use is to be scaled by 255 and given to this cast."""
    is_scaled, download = False, None
    steps = list(chain(facts, narrowing.subject))
    for step in steps:
        call = facts.call(step)
        is_scaled |= _scales_to_bytes(facts, step)
        if download is not None:
            continue
        if call is not None and host_copy(facts, call) is not None:
            download = call
        elif call is not None and call.qualified in _OF_NUMPY and step is steps[-1]:
            steps += chain(facts, call.subject)
        elif not (call.name.rstrip("_") in _KEEP_SIZE if call is not None else _keeps_size(facts, step)):
            return None
    return download if is_scaled else None


def _keeps_size(facts: Facts, step: cst.BaseExpression) -> bool:
    return single_use(facts, step) is not None if type(step) is cst.Name else type(step) is cst.BinaryOperation


def _scales_to_bytes(facts: Facts, step: cst.BaseExpression) -> bool:
    if type(step) is cst.BinaryOperation:
        factors = [step.left, step.right] if type(step.operator) is cst.Multiply else []
    else:
        call = facts.call(step)
        factors = call.args if call is not None and last_name(step) in ("mul", "mul_") else []
    return any(facts.value(factor).const in (255, 127.5) for factor in factors)
