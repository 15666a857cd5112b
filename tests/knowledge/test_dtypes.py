import itertools

import torch

from torchlint.knowledge import dtypes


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
