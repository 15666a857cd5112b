# ruff: noqa: RUF005, SIM

import torch
import torch.nn.functional as F
from torch import nn

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def safe_same_cast_twice(x: torch.Tensor):
    return x.float().float(), x.to(torch.float64).double(), (x + 1).long().to(dtype=torch.int64)


def safe_cast_of_indices(x: torch.Tensor):
    return [x.argmax(1).long() + step for step in range(20)]


def safe_cast_to_its_own_dtype(x: torch.Tensor):
    return [x.to(x.dtype) * step for step in range(20)]


def safe_statement_that_does_nothing(x: torch.Tensor):
    total = 0
    for step in range(20):
        y = (x * step).float()
        y = y.float()
        total = total + y
    return total


def safe_chain_from_a_mask(x: torch.Tensor):
    return (x > 0).float().long(), (x > 0).long().float()


def unsafe_chain(x: torch.Tensor):
    """Not for: nan, float64."""
    return x.float().long()


def unsafe_repeated(x: torch.Tensor):
    def forward(values, present):
        total = (values * present.float()).sum(-1)
        if present.float().sum() > 0:
            total = total + present.float().mean(-1)
        return total / present.float().sum(-1)

    return forward(x, x > 0)


def unsafe_repeated_with_a_name_taken(x: torch.Tensor):
    def forward(values):
        values_double = 2 * values
        return values.double().exp().sum() * values.double().mean() + values_double

    return forward(x / 8)


def unsafe_repeated_that_has_a_name(x: torch.Tensor):
    def forward(values):
        wide = values.double()
        return wide.exp() + values.double()

    return forward(x / 8)


def unsafe_repeated_with_two_results_returned(x: torch.Tensor):
    def forward(mask):
        held = mask.float()
        return held.sum(), mask.float(), mask.float()

    count, first, second = forward(x > 0)
    return count, first is second


def unsafe_repeated_in_one_expression(x: torch.Tensor):
    def forward(values, mask):
        return (values * mask.to(values.dtype)).sum(1) / mask.to(values.dtype).sum(1).clamp(min=1)

    return forward(x, x > 0)


def unsafe_invariant(x: torch.Tensor):
    state = torch.zeros(5, dtype=torch.float64, device=DEVICE)
    for _ in range(len(x)):
        gain = x.double()
        state = torch.tanh(state + gain.mean(0))
    return state


def unsafe_invariant_in_a_comprehension(x: torch.Tensor):
    return [x.double() * step for step in range(20)]


def unsafe_folded_into_softmax(x: torch.Tensor):
    def forward(scores: torch.Tensor):
        return F.softmax(scores.float(), dim=-1)

    return forward(x)


def unsafe_folded_into_sum(x: torch.Tensor):
    def forward(scores: torch.Tensor):
        return scores.float().sum(-1)

    return forward(x)


def keep_first_result_edited(x: torch.Tensor):
    def forward(mask):
        weights = mask.float()
        weights.mul_(3)
        return weights + mask.float()

    return forward(x > 0)


def keep_second_result_edited(x: torch.Tensor):
    def forward(mask):
        weights = mask.float()
        others = mask.float()
        others += 1
        return weights * others

    return forward(x > 0)


def keep_both_results_returned(x: torch.Tensor):
    def forward(mask):
        return mask.float(), mask.float()

    first, second = forward(x > 0)
    return first.data_ptr() == second.data_ptr() and len(x) > 0


def keep_source_edited_through_a_view():
    def forward(counts):
        head = counts[:2]
        before = counts.float() * 2
        head.add_(5)
        return before + counts.float()

    return forward(torch.arange(4, device=DEVICE))


def quiet_source_edited_by_a_helper():
    def forward(counts):
        def bump():
            counts.add_(1)
            return 1

        before = counts.float() * 2
        return before + bump() + counts.float()

    return forward(torch.arange(4, device=DEVICE))


def keep_invariant_edited_in_the_loop():
    counts, total = torch.arange(4, device=DEVICE), 0
    for step in range(20):
        scratch = counts.float()
        scratch += step
        total = total + scratch
    return total


def keep_invariant_collected():
    counts, rows = torch.arange(4, device=DEVICE), []
    for _ in range(20):
        rows.append(counts.float())
    rows[0][0] = 9.0
    return rows


def quiet_invariant_that_is_none_when_the_loop_is_empty():
    def forward(steps, mask: torch.Tensor | None = None):
        total = 0
        for _ in range(steps):
            total = total + mask.float()
        return total

    return forward(0)


def quiet_invariant_that_an_optimizer_steps():
    def fit(weight, optimizer):
        for _ in range(20):
            optimizer.zero_grad()
            weight.double().square().sum().backward()
            optimizer.step()
        return weight.detach()

    weight = torch.ones(3, device=DEVICE, requires_grad=True)
    return fit(weight.detach(), torch.optim.SGD([weight], 0.1)) if len(weight) > 3 else weight


def keep_chain_that_copies():
    x = torch.ones(3, dtype=torch.float32, device=DEVICE)
    y = x.double().float()
    y += 1
    return x, y


def quiet_dtype_changed_through_an_alias():
    x = torch.ones(3, dtype=torch.float32, device=DEVICE)
    same = x
    same.data = same.data.double()
    return [x.float() + step for step in range(3)]


def quiet_parameter_cast_by_its_module():
    layer = nn.Linear(2, 2)
    layer.weight = weight = nn.Parameter(torch.ones(2, 2, dtype=torch.float32, device=DEVICE))
    rows = []
    for _ in range(20):
        layer.double()
        rows += weight.float().flatten().tolist()[:1] + [weight.float().dtype]
        layer.load_state_dict(layer.state_dict())
    return rows


def quiet_casts_that_round(x: torch.Tensor):
    return x.half().float(), x.long().float(), x.bool().float(), x.bfloat16().double()


def quiet_chain_across_an_integer():
    x = torch.tensor([0.99999999999], dtype=torch.float64, device=DEVICE)
    return x.float().long()


def quiet_running_statistics():
    norm, seen = torch.nn.BatchNorm1d(2).to(DEVICE), []
    mean = norm.running_mean
    for _ in range(20):
        norm(torch.arange(8.0, device=DEVICE).view(4, 2))
        seen.append(mean.double().sum())
    return seen


def keep_cast_after_a_dtype_that_is_a_setting(x: torch.Tensor):
    compute_dtype = torch.float32
    return [(x + step).to(compute_dtype).sum().float() for step in range(2)]


def quiet_long_of_a_list_that_a_helper_fills():
    def fill(sizes):
        sizes.append(2.5)

    sizes = [1, 2]
    fill(sizes)
    return [torch.tensor(sizes, device=DEVICE).long() for _ in range(2)]
