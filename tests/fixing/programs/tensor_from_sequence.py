import math
import random

import numpy as np
import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def safe_arrays_with_a_dtype():
    frames = [np.random.rand(3, 4) * i for i in range(50)]
    return torch.tensor(frames, dtype=torch.float16, device=DEVICE), torch.FloatTensor(frames).to(DEVICE)


def safe_arrays_of_a_generator():
    generator = np.random.default_rng(0)
    return torch.tensor([generator.standard_normal((2, 3)) for _ in range(50)], dtype=torch.float32, device=DEVICE)


def safe_no_arrays_with_a_dtype():
    def stacked(count):
        frames = [np.ones(3) for _ in range(count)]
        return torch.tensor(frames, dtype=torch.float32, device=DEVICE)

    return stacked(0), stacked(50)


def safe_arrays_of_one_dtype():
    frames = [np.full(3, i, dtype=np.uint8) for i in range(50)]
    return torch.as_tensor(frames, device=DEVICE)


def safe_arrays_appended():
    frames = []
    for step in range(20):
        frames.append(np.arange(4.0) + step)
    return torch.tensor(frames)


def safe_repeated(x: torch.Tensor):
    return (
        torch.tensor([1.0] * len(x), device=DEVICE),
        torch.tensor([1] * 9, device=DEVICE),
        torch.tensor(9 * [True], device=DEVICE),
        torch.tensor([-100] * x.size(0), dtype=torch.long, device=DEVICE),
        torch.LongTensor([2] * 9).to(DEVICE),
        torch.Tensor([3] * 9).to(DEVICE),
    )


def safe_repeated_through_float32():
    return torch.Tensor([16777217] * 9).long().to(DEVICE), torch.Tensor([0.1] * 9).double().to(DEVICE)


def safe_repeated_a_negative_number_of_times(x: torch.Tensor):
    return torch.tensor([0.0] * (3 - len(x)), device=DEVICE), torch.tensor([0.0] * (9 - len(x)), device=DEVICE)


def unsafe_repeated_integers(x: torch.Tensor):
    """Not for: empty."""
    return torch.tensor([7] * len(x), device=DEVICE)


def unsafe_rows_of_floats():
    return torch.tensor([(i, math.sin(i), random.random()) for i in range(50)], device=DEVICE)


def unsafe_rows_of_integers():
    corners = [[r, c] for r in range(9) for c in range(9)]
    return torch.tensor(corners).to(DEVICE)


def unsafe_rows_of_integers_and_floats():
    rows = []
    for i in range(50):
        rows.append((i, i / 7))
    return torch.tensor(rows, device=DEVICE)


def unsafe_columns():
    rows = [((i * 0.5, i * 0.25), i, i % 2 == 0) for i in range(50)]
    states, actions, ends = zip(*rows)
    return (
        torch.tensor(states, device=DEVICE),
        torch.tensor(actions, device=DEVICE),
        torch.tensor(ends, dtype=torch.float32, device=DEVICE),
    )


def unsafe_tensors(x: torch.Tensor):
    """Not for: empty."""
    sums = []
    for row in x.to(DEVICE).split(1)[: len(x)]:
        sums.append(row.sum(1))
    return torch.tensor(sums, dtype=torch.float32, device=DEVICE)


def unsafe_tensors_inline():
    parts = [torch.randn(3, device=DEVICE, requires_grad=True) for _ in range(20)]
    return torch.tensor([part.mean() for part in parts], device=DEVICE)


def keep_arrays_of_two_dtypes():
    frames = [np.ones(3, dtype=np.float32), np.arange(3)]
    return torch.tensor(frames, device=DEVICE)


def keep_arrays_filtered_to_none():
    frames = [np.ones(3) for i in range(9) if i > 9]
    return torch.tensor(frames, device=DEVICE)


def keep_no_integers():
    count = 0
    return torch.tensor([1] * count, device=DEVICE)


def quiet_arrays_beside_a_list():
    frames = [np.ones(2, dtype=np.float32)]
    frames.append([0.5, 0.25])
    return torch.tensor(frames, device=DEVICE)


def quiet_rows_of_tensors():
    weight = torch.ones((), requires_grad=True)
    return torch.tensor([(weight * i, weight) for i in range(20)], dtype=torch.float32, device=DEVICE)


def quiet_rows_of_numpy_scalars():
    return torch.tensor([(np.float64(i), 0.5) for i in range(20)], device=DEVICE)


def quiet_repeated_draw():
    return torch.tensor([np.float64(0.5)] * 20, device=DEVICE)


def safe_repeated_through_a_variable(x: torch.Tensor):
    ones = [1] * len(x)
    return torch.tensor(ones, dtype=torch.float32, device=DEVICE)


def safe_column_of_arrays():
    memory = []
    for step in range(30):
        memory.append((np.ones(3) * step, step))
    states, steps = zip(*random.sample(memory, 9), strict=True)
    return torch.tensor(states, dtype=torch.float32, device=DEVICE), steps


def keep_repeated_and_then_edited():
    ones = [1.0] * 9
    same = ones
    same[0] = 5.0
    return torch.tensor(ones, device=DEVICE)


def quiet_arrays_from_one_caller_only():
    def convert(value):
        return torch.tensor(value, device=DEVICE)

    converters = [convert]
    return convert([np.ones(2) for _ in range(20)]), converters[0]([0.5, 0.25])


def keep_integers_edited_into_floats():
    rows = [[i, i] for i in range(50)]
    for row in rows:
        row[0] /= 2
    return torch.tensor(rows, device=DEVICE)


def keep_arrays_of_two_dtypes_by_other_ways():
    joined = [np.ones(3, dtype=np.float32) for _ in range(30)] + [np.arange(3)]
    cast = [np.arange(3).astype(dtype) for dtype in (np.float32, np.int64)]
    return torch.tensor(joined, device=DEVICE), torch.tensor(cast, device=DEVICE)


def keep_arrays_from_no_iterations():
    frames = []
    for _ in range(0):
        frames.append(np.ones(3))
    return torch.tensor(frames, device=DEVICE)


def safe_count_that_was_decremented():
    count, enough = 3, 9
    count -= 5
    enough -= 5
    return torch.tensor([0.0] * count, device=DEVICE), torch.tensor([0.0] * enough, device=DEVICE)


def keep_list_of_a_count_and_a_half():
    scores = []
    for x in torch.ones(3, 2049, device=DEVICE):
        scores.append(x.long().sum())
        scores.append(x.mean().half())
    return torch.tensor(scores, device=DEVICE)


def keep_mask_that_is_made_before_the_padding():
    ids = [5, 6]
    mask = [1.0] * len(ids)
    padded = ids
    while len(padded) < 4:
        padded.append(0)
    return torch.tensor(mask, device=DEVICE)


def keep_arrays_with_no_rows():
    boxes = [np.zeros((0, 4)) for _ in range(2)]
    return torch.tensor(boxes, dtype=torch.float32, device=DEVICE)


def keep_draws_that_may_be_numbers():
    def noise(size=None):
        return torch.tensor([np.random.normal(0, 0.1, size=size) for _ in range(3)], device=DEVICE)

    return noise()


def unsafe_integers_beside_padding():
    rows = [np.arange(3), np.zeros(3)]
    return torch.tensor(rows, dtype=torch.long, device=DEVICE)


def unsafe_tensors_like_their_source(x: torch.Tensor):
    """Not for: empty."""
    peaks = [row.amax() for row in x]
    return torch.tensor(peaks, dtype=x.dtype, device=x.device)


def keep_tensors_that_a_test_may_leave_out(x: torch.Tensor):
    peaks = []
    for row in x:
        if len(row) > 9:
            peaks.append(row.amax())
    return torch.tensor(peaks, device=x.device)


def keep_numbers_that_are_declared_as_tensors():
    class Beam:
        def __init__(self, tokens: list[torch.Tensor]):
            self.tokens = tokens

    def last_tokens(beams: list[Beam]):
        last = [beam.tokens[-1] for beam in beams]
        return torch.tensor(last, device=DEVICE)

    return last_tokens.__call__([Beam.__call__([3, 4])])


def keep_unknown_rows_padded_with_ints():
    def padded(groups):
        rows = []
        for group in groups:
            points = [each.copy() for each in group]
            points = points + (4 - len(points)) * [(-1, -1)]
            rows.append(points)
        return torch.tensor(rows, device=DEVICE)

    return padded.__call__([[[0.5, 1.5]], []])


def keep_a_few_rows_of_a_setting():
    class Decoder:
        def __init__(self):
            self.anchors = [(10, 13), (16, 30), (33, 23)]

        def forward(self, stride: int):
            scaled = [(width / stride, height / stride) for width, height in self.anchors]
            return torch.tensor(scaled, dtype=torch.float32, device=DEVICE)

    return Decoder().forward(8)


def keep_tensors_of_a_selection_that_may_be_empty():
    def forward(t: torch.Tensor):
        peaks = [row.amax() for row in t[t[:, 0] > 5]]
        return torch.tensor(peaks, device=t.device)

    return forward(torch.ones(2, 3, device=DEVICE))
