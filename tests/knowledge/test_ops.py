"""Holds the tables of what torch returns against the installed torch, by calling every function in them."""

import functools
import itertools
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from torchlint.knowledge import dtypes
from torchlint.knowledge import torch_table as table
from torchlint.knowledge.torch_table import Returns

DTYPES = [torch.float32, torch.float64, torch.bfloat16, torch.int64, torch.int32, torch.uint8, torch.bool]
INDEX = torch.tensor([0, 1, 2])


def spellings(name):
    """The function, the method and the functional of this name, where they exist."""
    found = []
    for owner in (torch, torch.Tensor, F):
        function = functools.reduce(lambda value, part: getattr(value, part, None), name.split("."), owner)
        if callable(function):
            found.append(function)
    return [functools.partial(found[0], upper=True)] if name == "linalg.solve_triangular" else found


def argument_lists(name, dtype):
    x = (torch.eye(3) * 2 + 1).to(dtype)
    row, mask, square = x[0], x > 1, INDEX.expand(3, 3)
    if name.startswith("conv"):
        volume = x[:1, :1].reshape([1] * (2 + int(name[-2])))
        return [(volume, volume)]
    if name == "autograd.grad":
        return [((x.requires_grad_() * 2).sum(), x)] if dtype.is_floating_point else []
    if name in ("max", "min", "median", "kthvalue"):
        return [(x, 1)]
    if name == "is_nonzero" or name == "item":
        return [(row[0],)]
    if name == "where":
        return [(mask, x, x)]
    if name in ("stft", "istft"):
        signal = torch.ones(16) if name == "stft" else torch.ones(3, 5, dtype=torch.complex64)
        return [
            (signal, 4, None, None, torch.ones(4), *([True, "reflect", False, True, True] if name == "stft" else []))
        ]
    return [
        *[
            (x,),
            (x, x),
            (x, 1),
            (x, 0, 1),
            (x, x, x),
            ([x, x],),
            (row,),
            (row, row),
            (x, row),
            (x, (3, 3)),
            (x, (1, 0)),
        ],
        *[(x, 0, INDEX), (x, 0, square), (x, 0, square, x), (x, 0, square, x, "sum"), (x, 0, INDEX, x), (x, INDEX)],
        *[(x, 0, INDEX, 1), (x, mask), (x, mask, 1), (x, mask, x), (x, 0, 0, 2), (x, 0, 2, 1), (x, 0, (1, 3))],
        *[(x, (INDEX,), x), (x, (2,), (1,)), (x[None], x[None]), (x[None], x[None], x[None]), (x, x[None], x[None])],
        *[(row, x, row), ("ij->ji", x), (x, 0.5), (x, 2, 0, 1.0), (x[:, :2].contiguous(),), (x, [1, 2]), (INDEX, x)],
        *[(x, x, x[None]), (torch.ones(2, dtype=torch.complex64),)],
    ]


def results(name, dtype):
    """For each spelling, the result of the first argument list that it accepts."""
    for function in spellings(name):
        for arguments in argument_lists(name, dtype):
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    result = function(*arguments)
            except (RuntimeError, TypeError, ValueError, IndexError, AttributeError, AssertionError):
                continue
            yield arguments, result
            break


@pytest.mark.parametrize(("name", "returns"), sorted(table.RESULTS.items()))
def test_what_a_function_returns(name, returns):
    if name == "pin_memory" and not torch.cuda.is_available():
        pytest.skip("pinning needs an accelerator")
    runs = [(dtype, *run) for dtype in DTYPES for run in results(name, dtype)]
    assert runs, "no argument list fits"
    for dtype, arguments, result in runs:
        if returns is Returns.NUMBER:
            assert isinstance(result, (bool, int, float))
        elif returns is Returns.TENSORS:
            assert isinstance(result, (tuple, list))
            assert all(isinstance(part, torch.Tensor) for part in result)
        elif returns is Returns.PAIR:
            assert (result.values.dtype, result.indices.dtype) == (dtype, torch.int64)
        else:
            assert isinstance(result, torch.Tensor)
            given = arguments[0].dtype if isinstance(arguments[0], torch.Tensor) else dtype
            assert has_dtype(name, returns, given, result.dtype), (given, result.dtype)
            if name in table.KEEPS_RANK:
                assert result.dim() == arguments[0].dim()


def has_dtype(name, returns, given, result):
    if returns is Returns.SAME:
        return result == given
    if returns is Returns.FLOAT:
        return result == given if given.is_floating_point or given.is_complex else result.is_floating_point
    if returns is Returns.BOOL:
        return result == (torch.uint8 if name in ("any", "all") and given == torch.uint8 else torch.bool)
    return returns is not Returns.INDEX or result == torch.int64


@pytest.mark.parametrize("name", sorted(table.REDUCTIONS))
def test_a_reduction_of_everything_has_no_dimension(name):
    assert getattr(torch.ones(2, 3), name)(*([(0, 1)] if name == "logsumexp" else [])).dim() == 0


@pytest.mark.parametrize("name", sorted(table.FACTORIES))
def test_a_factory_has_the_dtype_that_the_analysis_assumes(name):
    given = {"full": [(3,), 1.0], "arange": [3.0], "randint": [3, (3,)], "normal": [0.0, 1.0, (3,)]}.get(name, [3])
    given = [0, 1, 3] if name.endswith("space") else [3, 3] if name.endswith("indices") else given
    made = getattr(torch, name)(*given, device="cpu")
    assert made.dtype == (torch.int64 if name in table.INDEX_FACTORIES else torch.float32)


def test_names_of_dtypes():
    for method, dtype in dtypes.CAST_METHODS.items():
        assert getattr(torch.ones(1), method)().dtype == getattr(torch, dtype)
    for attribute, dtype in dtypes.ATTRIBUTES.items():
        assert getattr(torch, attribute) == getattr(torch, dtype)
    for legacy, dtype in dtypes.LEGACY_TYPES.items():
        assert getattr(torch, legacy)(1).dtype == getattr(torch, dtype, torch.float32)


def test_lossless_casts_keep_the_extremes_of_their_source():
    names = sorted(dtypes.FLOATS | dtypes.INTEGERS)
    pairs = [pair for pair in itertools.product(names, names) if dtypes.is_lossless(*pair)]
    assert len(pairs) > len(names)
    for source, target in ((getattr(torch, a), getattr(torch, b)) for a, b in pairs):
        info = torch.finfo(source) if source.is_floating_point else torch.iinfo(source)
        fine = [info.tiny, 1 + info.eps] if source.is_floating_point else [info.max - 2]
        extremes = torch.tensor([info.min, info.max, *fine], dtype=source)
        assert extremes.to(target).tolist() == extremes.tolist()


def test_methods_that_are_evidence_of_a_tensor_belong_to_nothing_else():
    for name in table.TENSOR_ONLY:
        assert hasattr(torch.Tensor, name)
        assert not any(hasattr(other, name) for other in (np.ndarray, list, dict, set, str, float)), name


def test_the_other_names_exist():
    assert all(hasattr(torch.Tensor, name) for name in table.NEW_FACTORIES | table.FILLS | table.MOVES | table.VIEWS)
    assert all(hasattr(torch, name) for name in table.LIKE_FACTORIES | table.FROM_DATA)
    assert all(hasattr(torch.nn, name) or hasattr(torch.nn.parallel, name) for name in table.OPAQUE_LAYERS)
    assert all(hasattr(torch.nn, name) for name in table.TUPLE_LAYERS)
