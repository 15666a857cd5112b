import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def safe_truth(x: torch.Tensor):
    return any(x[:, 0] > 0), all(x[:, :1]), 1 if any(x.flatten()) else 0


def unsafe_sum_of_rows(x: torch.Tensor):
    """Not for: empty."""
    return sum(x), sum(x[:, 0], 2.0), sum(x > 0), 2 * sum(x + 1)


def unsafe_sum_of_narrow_integers():
    return sum(torch.full((4, 2), 100, dtype=torch.uint8, device=DEVICE))


def unsafe_extremes(x: torch.Tensor):
    """Not for: ties, nan."""
    return max(x[:, 0]), min(x[:, :1]), max(x.flatten())


def unsafe_sorted(x: torch.Tensor):
    """Not for: ties, nan."""
    return sorted(x[:, 0]), sorted(x[:, :1], reverse=True)


def keep_sum_of_a_selection(x: torch.Tensor):
    return sum(x[x > 99])


def keep_sum_of_nothing():
    return sum(torch.zeros(0, 3, device=DEVICE))


def keep_with_a_key(x: torch.Tensor):
    return max(x[:, 0], key=abs), min(x[:, 0], default=0)


def keep_view_that_is_edited():
    x = torch.arange(4, device=DEVICE)
    max(x).zero_()
    return x


def keep_nan_in_sight():
    x = torch.tensor([1.0, float("nan"), 3.0], device=DEVICE)
    return max(x)
