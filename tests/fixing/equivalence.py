"""Runs a program before and after its fixes, on real torch, and compares all that a caller can see."""

import inspect
import random
import warnings

import numpy as np
import torch

from torchlint import fix_source

HEADER = """\
import copy
import io
import math
import random
import time

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


"""
EXACT, CLOSE = 0.0, 1e-5
ROUNDING = {torch.float16: 4e-3, torch.bfloat16: 3e-2}
# `torch.manual_seed` formats the whole stack for each kind of device that is not in use.
_seed_torch = torch.manual_seed if torch.cuda.is_available() else torch.default_generator.manual_seed


def _random(rows=6):
    return torch.randn(rows, 5) * 3


def _with_nan():
    x = _random()
    x[1, 2], x[3, 0] = torch.nan, torch.inf
    return x


# What a program with a parameter is run on.
INPUTS = {
    "random": _random,
    "ties": lambda: _random().sign(),
    "nan": _with_nan,
    "empty": lambda: _random(0),
    "float16": lambda: _random().half(),
    "bfloat16": lambda: _random().bfloat16(),
    "float64": lambda: _random().double(),
}


def fixed(source, unsafe=True, **settings):
    return fix_source(source, unsafe_fixes=unsafe, **settings)


def load(source, name):
    namespace = {"__name__": "program"}
    exec(compile(source, "<program>", "exec"), namespace)
    return namespace[name]


def outcome(function, make_input=None):
    """The result, the gradient of the input, and the state of the random stream afterwards."""
    random.seed(0)
    np.random.seed(0)
    _seed_torch(0)
    inputs = [make_input()] if make_input else []
    for x in inputs:
        x.requires_grad_(x.numel() > 0)  # A loop over nothing records no graph, and an op on nothing does.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = function(*inputs)
    attached = [leaf for leaf in _tensors(result) if leaf.requires_grad]
    if inputs and attached:
        sum((leaf.double() * torch.rand(leaf.shape)).sum() for leaf in attached).backward()
    return result, [x.grad for x in inputs], torch.rand(2)


def _tensors(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [tensor for part in value for tensor in _tensors(part)]
    return [value] if isinstance(value, torch.Tensor) else []


def assert_same(before, after, tolerance):
    assert type(after) is type(before)
    if isinstance(before, dict):
        assert_same(list(before.items()), list(after.items()), tolerance)
    elif isinstance(before, (list, tuple)):
        assert len(after) == len(before)
        for old, new in zip(before, after, strict=True):
            assert_same(old, new, tolerance)
    elif isinstance(before, (torch.Tensor, np.ndarray, float)):
        assert getattr(after, "requires_grad", None) == getattr(before, "requires_grad", None)
        unit = ROUNDING.get(getattr(before, "dtype", None), 0) if tolerance else 0
        relative, absolute = max(tolerance, unit), max(tolerance, 8 * unit)
        torch.testing.assert_close(after, before, rtol=relative, atol=absolute, equal_nan=True)
    else:
        assert after == before


def assert_equivalent(source, changed, name, tolerance, without=()):
    """Compares the function `name` of both programs, on every input that the original accepts."""
    original, rewritten = load(source, name), load(changed, name)
    if not inspect.signature(original).parameters:
        assert_same(outcome(original), outcome(rewritten), tolerance)
        return
    for label, make_input in INPUTS.items():
        try:
            before = outcome(original, make_input)
        except (RuntimeError, ValueError, IndexError, ZeroDivisionError):
            assert label != "random"
            continue
        if label not in without:
            try:
                assert_same(before, outcome(rewritten, make_input), tolerance)
            except Exception as error:
                raise AssertionError(f"This differs on {label!r}:\n{changed.removeprefix(HEADER)}") from error
