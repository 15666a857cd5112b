import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def safe_values_without_grad(x: torch.Tensor):
    with torch.no_grad():
        return torch.max(x, dim=1, keepdim=True)[0], x.min(-1).values, x.max(1, True)[-2]


def safe_values_of_detached(x: torch.Tensor):
    low, _ = x.detach().min(dim=1)
    return low


def safe_values_detached_afterwards(x: torch.Tensor):
    return x - x.max(dim=1, keepdim=True)[0].detach()


def safe_values_of_a_mask(x: torch.Tensor):
    return (x > 0).max(1)[0]


def safe_values_that_never_had_grad():
    scores = torch.randn(4, 3, device=DEVICE)
    best = (scores * 2).max(0)[0]
    best.mul_(2)
    return best


def safe_under_a_decorator():
    @torch.inference_mode()
    def peak(scores):
        return scores.max(dim=-1).values

    return peak(torch.randn(4, 3, device=DEVICE, requires_grad=True))


def safe_indices(x: torch.Tensor):
    _, chosen = torch.max(x.float(), 1)
    return chosen, x.float().min(dim=1, keepdim=True).indices


def safe_indices_of_a_layer():
    net = nn.Linear(3, 4).to(DEVICE)
    return net(torch.randn(5, 3, device=DEVICE)).max(1)[1]


def safe_imported_by_name():
    from torch import max as largest

    return largest(torch.randn(4, 3, device=DEVICE), 1)[0]


def unsafe_values_with_grad(x: torch.Tensor):
    """Not for: ties, nan."""
    return x.max(1)[0]


def unsafe_indices_of_unknown_dtype(x: torch.Tensor):
    return x.max(1)[1]


def unsafe_grad_through_a_view():
    weight = torch.randn(3, device=DEVICE, requires_grad=True)
    table = torch.zeros(2, 3, device=DEVICE)
    row = table[0]
    row += weight
    return table.max(1)[0]


def unsafe_input_edited_before(x: torch.Tensor):
    """Not for: ties, nan."""
    y = x * 2
    y[:, 0] = -100.0
    return y.max(1)[0]


def keep_result_edited(x: torch.Tensor):
    best = torch.max(x * 2, dim=1)[0]
    best.mul_(0.9)
    return best


def keep_result_added_to(x: torch.Tensor):
    best, _ = x.max(1)
    best += 1
    return best


def keep_result_edited_through_a_view(x: torch.Tensor):
    best = x.max(1).values
    column = best.unsqueeze(1)
    column[:1] = 0
    return best


def keep_result_edited_in_a_chain(x: torch.Tensor):
    return x.max(1)[0].clamp_(min=0)


def keep_result_edited_in_a_list(x: torch.Tensor):
    peaks = []
    peaks.append(x.max(1)[0])
    for peak in peaks:
        peak /= 2
    return peaks


def keep_input_edited(x: torch.Tensor):
    y = x * 2
    best = y.max(1)[0]
    y.zero_()
    return best


def keep_input_edited_by_the_next_iteration(x: torch.Tensor):
    y, total = x * 2, 0
    for _ in range(3):
        y.add_(1)
        total = total + y.max(1)[0]
    return total


def keep_result_edited_by_a_helper(x: torch.Tensor):
    def halve(tensor):
        return tensor.div_(2)

    return halve(x.max(1)[0])


def keep_result_edited_by_the_caller(x: torch.Tensor):
    def peak(scores):
        return scores.max(dim=1)[0]

    best = peak(x)
    best -= 1
    return best


def keep_result_edited_by_a_layer(x: torch.Tensor):
    squash = nn.ReLU(inplace=True)
    return squash(x.max(1)[0])


def keep_result_edited_by_a_function(x: torch.Tensor):
    return F.relu(x.max(1)[0], inplace=True)


def keep_grad_switched_on_again(x: torch.Tensor):
    with torch.no_grad(), torch.enable_grad():
        return x.max(1)[0].mul_(2)


def quiet_indices_of_a_mask_from_one_caller(x: torch.Tensor):
    def first(flags):
        return flags.max(1)[1]

    return first(x.float()), first(x > 0)


def quiet_indices_of_a_mask_on_one_path(x: torch.Tensor):
    flags = x.float() if len(x) > 99 else x > 0
    return flags.max(1)[1]


def quiet_second_tensor_named_like_a_dimension(x: torch.Tensor):
    def floor(scores, dim):
        return torch.max(scores, dim)[0]

    return floor(x, torch.tensor(1))


def quiet_array_or_tensor():
    def peak(scores):
        return float(scores.max(1)[0].sum())

    return peak(torch.randn(3, 4, device=DEVICE)), peak(np.ones((3, 4)))


def keep_indices_of_what_is_made_of_masks(x: torch.Tensor):
    return torch.where(x > 0, x > 1, x < -1).max(1)[1], F.pad(x > 0, (1, 1)).max(1)[1]


def quiet_indices_read_by_a_lambdas_default(x: torch.Tensor):
    best, where = x.detach().max(1)
    return best, (lambda where=where: where)()


def quiet_indices_read_by_the_default_of_their_namesake(x: torch.Tensor):
    best, where = x.detach().max(1)

    def where(found=where):
        return found

    return best, where()


def quiet_indices_kept_by_a_suppressed_error(x: torch.Tensor):
    import contextlib

    best, where = x.detach().max(1)
    with contextlib.suppress(ZeroDivisionError):
        where = 1 / 0
    return best, where


def quiet_indices_read_by_an_earlier_generator(x: torch.Tensor):
    where = 0
    later = enumerate(where for _ in range(1))
    best, where = x.detach().max(1)
    return best, list(later)


def safe_indices_replaced_before_they_are_read(x: torch.Tensor):
    best, where = x.detach().max(1)
    with torch.no_grad():
        where = 0
    return best, where


def keep_values_that_a_step_trains_through(x: torch.Tensor):
    def forward(points: torch.Tensor):
        return torch.nn.Softplus()(points).max(dim=1)[0]

    return forward(x)


def keep_max_after_grad_is_switched_on_again(x: torch.Tensor):
    def resume():
        torch.set_grad_enabled(True)

    with torch.no_grad():
        resume()
        return x.max(1)[0]


def quiet_max_of_a_labelled_array():
    class Table:
        def max(self, dim):
            return [dim]

    def peak(table, name):
        with torch.no_grad():
            return table.max(dim=name)[0]

    return [peak(table, name) for table, name in {Table(): "time"}.items()]


def quiet_max_under_forward_mode():
    def shifted(x):
        with torch.no_grad():
            return torch.max(x, dim=0)[0]

    return torch.func.jacfwd(shifted)(torch.ones(3, device=DEVICE))
