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
    states, returns, order, found = x * 2, x.sum(1), np.arange(len(x)), []
    for start in range(0, 40, 2):
        np.random.shuffle(order)
        chosen = order[start % 4 : start % 4 + 2]
        found.append(states[chosen].sum(1) - returns[chosen])
    return found


def unsafe_index_that_is_the_loops_variable(x: torch.Tensor):
    states, returns, found = x * 2, x.sum(1), []
    for chosen in np.random.randint(0, 6, (20, 3)):
        found.append(states[chosen].sum(1) - returns[chosen])
    return found


def keep_index_that_is_used_once(x: torch.Tensor):
    found = []
    for _ in range(20):
        chosen = np.random.randint(0, 6, 3)
        found.append(x[chosen])
    return found


def keep_index_of_an_array_too(x: torch.Tensor):
    weights, found = np.arange(6.0), []
    for _ in range(20):
        chosen = np.random.randint(0, 6, 3)
        found.append((x[chosen], x[chosen] * 2, weights[chosen]))
    return found


def keep_index_that_is_edited_between_its_uses(x: torch.Tensor):
    found = []
    for _ in range(20):
        order = np.arange(6)
        chosen = order[:3]
        first = x[chosen]
        order[0] = 5
        found.append(first + x[chosen])
    return found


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


def keep_validation_whose_error_is_caught():
    def forward(scale):
        try:
            return torch.distributions.Normal(scale, scale).mean
        except ValueError:
            return None

    return forward(-torch.ones(3, device=DEVICE))
