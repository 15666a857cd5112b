import numpy as np
import torch
from torch import nn

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def safe_rows_counted_on_the_device(x: torch.Tensor):
    picked = x.sum()
    for _ in range(20):
        picked = picked + x[torch.arange(x.size(0)), x.argmax(1)].sum()
    return picked


def safe_range_as_an_index(x: torch.Tensor):
    def forward(scores: torch.Tensor):
        return scores[range(len(scores)), scores.argmax(1)]

    return forward(x)


def unsafe_minibatch_of_shuffled_indices(x: torch.Tensor):
    def forward(states: torch.Tensor, returns: torch.Tensor):
        order, found = np.arange(len(states)), []
        for start in range(0, 4, 2):
            np.random.shuffle(order)
            chosen = order[start : start + 2]
            found.append(states[chosen].sum(1) - returns[chosen])
        return found

    return forward(x * 2, x.sum(1))


def unsafe_index_that_is_the_loops_variable(x: torch.Tensor):
    def forward(states: torch.Tensor, returns: torch.Tensor):
        found = []
        for chosen in np.array_split(np.random.permutation(len(states)), 2):
            found.append(states[chosen].sum(1) - returns[chosen])
        return found

    return forward(x * 2, x.sum(1))


def keep_index_that_is_annotated_as_a_list(x: torch.Tensor):
    def forward(states: torch.Tensor, returns: torch.Tensor):
        chosen: list[int] = sorted(set(range(0, len(states), 2)))
        return states[chosen].sum(1) - returns[chosen]

    return forward(x * 2, x.sum(1))


def keep_index_that_is_used_once(x: torch.Tensor):
    def forward(states: torch.Tensor):
        chosen = np.random.randint(0, 6, 3)
        return states[chosen]

    return forward(x)


def keep_index_of_an_array_too(x: torch.Tensor):
    def forward(states: torch.Tensor):
        weights, chosen = np.arange(6.0), np.random.randint(0, 6, 3)
        return states[chosen], states[chosen] * 2, weights[chosen]

    return forward(x)


def keep_index_that_is_edited_between_its_uses(x: torch.Tensor):
    def forward(states: torch.Tensor):
        order = np.arange(6)
        chosen = order[:3]
        first = states[chosen]
        order[0] = 5
        return first + states[chosen]

    return forward(x)


def unsafe_distribution_that_validates():
    def forward(scores):
        return torch.distributions.Categorical(logits=scores).log_prob(scores.argmax(1))

    return forward(torch.arange(12.0, device=DEVICE).view(3, 4))


def unsafe_subclass_without_the_flag():
    class Shifted(torch.distributions.Normal):
        def __init__(self, centre):
            super().__init__(centre + 1, torch.ones_like(centre))

    class Policy(nn.Module):
        def forward(self, centre):
            return Shifted(centre).log_prob(centre)

    return Policy()(torch.ones(3, device=DEVICE))


def unsafe_sample_of_a_normal():
    def forward(centre):
        return torch.distributions.Normal(centre, centre.exp(), validate_args=False).sample()

    return forward(torch.ones(3, device=DEVICE, requires_grad=True))


def quiet_validation_whose_error_is_caught():
    def forward(scale):
        try:
            return torch.distributions.Normal(scale, scale).mean
        except ValueError:
            return None

    return forward(-torch.ones(3, device=DEVICE))


def keep_validation_whose_error_a_caller_catches():
    def forward(scale):
        return torch.distributions.Normal(scale, scale).mean

    try:
        return forward(-torch.ones(3, device=DEVICE))
    except ValueError:
        return None


def keep_sample_that_a_view_needs_in_order():
    def forward(centre: torch.Tensor):
        return torch.distributions.Normal(centre.t(), centre.t().exp(), validate_args=False).sample().view(-1)

    return forward(torch.ones(3, 4, device=DEVICE))


def keep_index_that_is_a_tuple_of_arrays(x: torch.Tensor):
    def forward(states: torch.Tensor):
        chosen = np.nonzero(np.eye(3))
        return states[chosen] * states[chosen]

    return forward(x)


def keep_index_of_a_dtype_that_only_numpy_may_give(x: torch.Tensor):
    def forward(states: torch.Tensor):
        spread, narrow = np.linspace(0, 4, 3), np.arange(3, dtype=np.uint32)
        return states[spread] * states[spread], states[narrow] * states[narrow]

    return forward(x)


def quiet_single_number_from_numpy(x: torch.Tensor):
    def forward(states: torch.Tensor):
        chosen = np.random.randint(0, 6, size=None)
        return states[chosen] * states[chosen]

    return forward(x)


def keep_indexed_tensor_that_may_be_none(x: torch.Tensor):
    def forward(states: torch.Tensor | None = None):
        rows = torch.arange(3)
        if states is None:
            return None
        return states[rows]

    return forward(x), forward()


def unsafe_neighbouring_columns(x: torch.Tensor):
    def forward(t: torch.Tensor):
        return t[:, [1, 2]] * 2 + t[..., [-2, -1]], t[:, [0, 2, 4]].exp()

    return forward(x)


def unsafe_columns_that_are_edited(x: torch.Tensor):
    def forward(t: torch.Tensor):
        part = t[:, [0, 1]]
        part += 1
        return part, t * 1

    return forward(x)


def unsafe_columns_of_what_is_edited_later(x: torch.Tensor):
    def forward(t: torch.Tensor):
        own = t * 1
        squares = own[:, [0, 1]] * own[:, [2, 3]]
        own += 1
        return squares, own

    return forward(x)


def unsafe_columns_that_are_viewed(x: torch.Tensor):
    def forward(t: torch.Tensor):
        return t[:, [0, 1]].view(-1)

    return forward(x)


def unsafe_columns_in_reverse(x: torch.Tensor):
    def forward(t: torch.Tensor):
        return t[:, [2, 1, 0]], t[None, ..., [1, 0]], t[0, [4, 3]]

    return forward(x)


def unsafe_columns_in_another_order(x: torch.Tensor):
    def forward(t: torch.Tensor):
        return t[..., [1, 2, 0]]

    return forward(x)


def unsafe_one_row_by_the_counter(x: torch.Tensor):
    def forward(t: torch.Tensor):
        return [t[[i]] * 2 for i in range(3)], [t[:, [i - 1]] * 2 for i in range(2)]

    return forward(x)


def unsafe_columns_that_are_scaled(x: torch.Tensor):
    def forward(t: torch.Tensor):
        boxes = t * 1
        boxes[:, [0, 2]] *= 3
        boxes[:, [3, 4]] = 1
        return boxes

    return forward(x)


def unsafe_columns_stored_over_their_neighbours(x: torch.Tensor):
    def forward(t: torch.Tensor):
        own = t * 1
        own[:, 1:3] = own[:, [0, 1]]
        return own

    return forward(x)


def keep_long_permutation(x: torch.Tensor):
    def forward(t: torch.Tensor):
        return t[:, [0, 3, 2, 1]]

    return forward(x)


def keep_two_lists(x: torch.Tensor):
    def forward(t: torch.Tensor):
        return t[[0, 1], [1, 2]]

    return forward(x)


def keep_store_in_reverse(x: torch.Tensor):
    def forward(t: torch.Tensor):
        own = t * 1
        own[:, [1, 0]] = t[:, 3:]
        return own

    return forward(x)


def unsafe_number_in_one_element(x: torch.Tensor):
    def forward(t: torch.Tensor):
        own = t * 1
        own[0, 1] = 2.0
        return own

    return forward(x)


def unsafe_number_in_rows(x: torch.Tensor):
    def forward(t: torch.Tensor):
        own = t * 1
        rows = torch.arange(2, device=t.device) - 1
        own[rows] = 2
        return own

    return forward(x)


def unsafe_shuffled_rows(x: torch.Tensor):
    def forward(t: torch.Tensor):
        return t[torch.randperm(len(t))]

    return forward(x)


def unsafe_inverse(x: torch.Tensor):
    def forward(t: torch.Tensor):
        square = t[:5] + 20 * torch.eye(5, device=t.device)
        return torch.inverse(square), square.inverse(), torch.linalg.solve(square, t[0])

    return forward(x)


def unsafe_cholesky_factor(x: torch.Tensor):
    def forward(t: torch.Tensor):
        return torch.linalg.cholesky(t.T @ t + torch.eye(5, device=t.device))

    return forward(x)


def unsafe_index_that_was_on_the_device(x: torch.Tensor):
    def forward(t: torch.Tensor):
        rows = t.reshape(-1, 5).argmax(0)
        listed = rows.tolist()
        return t[listed], t[listed, 0]

    return forward(x)


def quiet_index_whose_tensor_is_edited(x: torch.Tensor):
    def forward(t: torch.Tensor):
        rows = t.reshape(-1, 5).argmax(0)
        listed = rows.tolist()
        rows.zero_()
        return t[listed], t[listed, 0]

    return forward(x)


def quiet_index_that_is_copied_for_a_cpu_tensor(x: torch.Tensor):
    def forward(t: torch.Tensor, table: torch.Tensor):
        return table[t.argmax(1).cpu()]

    return forward.__call__(x, torch.arange(5))


def unsafe_columns_of_a_permuted_tensor_that_are_viewed(x: torch.Tensor):
    class Net(nn.Module):
        def forward(self, x: torch.Tensor):
            return x[:, [2, 1, 0]].view(-1), (x[:, [0, 1]] + 1).view(-1)

    return Net().__call__(x.t().contiguous().t())


def unsafe_contiguous_columns_of_one_row_that_a_helper_edits():
    def centred(boxes):
        boxes -= boxes.mean()
        return boxes

    def forward(t: torch.Tensor):
        return centred(t[:, [2, 3]].contiguous()), t

    return forward(torch.arange(4.0, device=DEVICE)[None])
