import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def unsafe_first_few(x: torch.Tensor):
    """Not for: ties."""
    flat = x.flatten()
    return flat.sort(descending=True)[0][:3], torch.sort(flat).values[:100]


def unsafe_along_a_dimension(x: torch.Tensor):
    """Not for: ties, bfloat16."""
    return x.argsort(dim=1, descending=True)[:, :2], torch.argsort(-x)[..., :2], x.sort(0)[0][:2]


def unsafe_last_few(x: torch.Tensor):
    """Not for: ties."""
    return x.sort(dim=-1).values[..., -2:]


def unsafe_through_variables(x: torch.Tensor):
    """Not for: ties, bfloat16."""
    count = 3
    values, order = x.sort(dim=1, descending=True)
    values = values[:, :count]
    return values, order[:, :count]


def quiet_rows_of_a_matrix(x: torch.Tensor):
    return x.sort()[0][:2]


def keep_negative_count():
    x, count = torch.randn(9, device=DEVICE), -2
    return x.sort()[0][:count]


def keep_last_none():
    x, count = torch.randn(9, device=DEVICE), 0
    return x.sort()[0][-count:]


def keep_length_of_the_whole():
    order = torch.randn(9, device=DEVICE).argsort()
    return order[:2], len(order)


def keep_positions_among_ties():
    return torch.randint(3, (50,), device=DEVICE).argsort()[:9]


def keep_mask():
    return (torch.randn(9, device=DEVICE) > 0).sort()[0][:2]


def keep_comment_on_the_sorted_order(x: torch.Tensor):
    values, _ = x.sort(1)  # smallest first
    return values[:, -2:]


def keep_values_and_indices_of_two_sorts():
    x = torch.randn(9, device=DEVICE)
    return x.argsort()[-2:], x.sort()[0][-2:]
