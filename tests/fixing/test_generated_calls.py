"""Whatever a program passes to a fixable form, and however, `--fix` leaves what it gives as it was."""

import random
from itertools import product

import pytest
import torch
from equivalence import fixed, load, outcome
from generated_calls import FORMS, ROUTES, program

SAMPLES = 40


def described(value):
    """All that tells two results apart, also of tensors that are sparse, quantised or have no data."""
    if isinstance(value, (list, tuple)):
        return [type(value).__name__, *map(described, value)]
    if not isinstance(value, torch.Tensor):
        return repr(value)
    data = None if value.is_meta else (value.dequantize() if value.is_quantized else value.to_dense()).tolist()
    return value.device, value.dtype, value.shape, value.layout, value.requires_grad, repr(data)


@pytest.mark.parametrize("form", FORMS, ids=lambda form: form.code)
def test_a_safe_fix_keeps_the_outcome_of_any_call(form):
    choices = list(product(form.values, ROUTES, (False, True)))
    plain = [(value, "a variable", False) for value in form.values]
    rewritten = 0
    for choice in plain + random.Random(form.code).sample(choices, min(SAMPLES, len(choices))):
        source = program(form, *choice)
        try:
            before = described(outcome(load(source, "program")))
        except Exception:
            continue
        changed = fixed(source, unsafe=False, hot=["step", "work"])
        if changed != source:
            rewritten += 1
            assert described(outcome(load(changed, "program"))) == before, changed
    assert rewritten
