import numpy as np
import torch
from torch import nn

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def safe_scalars(x: torch.Tensor):
    def forward(scores):
        where = scores.device
        return (
            torch.tensor(2, device=where),
            torch.tensor(True, device=where),
            torch.tensor(-0.0, device=where),
            torch.as_tensor(1 / 3, dtype=scores.dtype, device=where),
            torch.tensor(float("-inf"), dtype=scores.dtype, device=where),
            torch.tensor([1e9], device=where),
            torch.tensor([0.0, 0.0], device=where),
        )

    return forward(x)


def safe_new_tensor(x: torch.Tensor):
    def forward(scores):
        return scores * scores.new_tensor(0.1) + scores.new_tensor([1])

    return forward(x)


def safe_with_grad():
    def forward():
        return torch.tensor(0.5, device=DEVICE, requires_grad=True)

    return forward()


def unsafe_computed(x: torch.Tensor):
    def forward(scores, heads: int):
        return scores * torch.tensor(heads**-0.5, device=scores.device)

    return forward(x, 4)


def keep_out_of_range():
    def forward():
        return torch.tensor(1e40, device=DEVICE), torch.tensor([-1e9], dtype=torch.float16, device=DEVICE)

    return forward()


def keep_list_of_different_numbers():
    def forward():
        return torch.tensor([0.25, 0.75], device=DEVICE)

    return forward()


def quiet_numpy_scalar():
    def forward(scale):
        return torch.tensor(np.float64(0.5), device=DEVICE), torch.tensor(scale, device=DEVICE)

    return forward(0.5), forward(np.sqrt(2))


def safe_dtype_that_may_be_none(x: torch.Tensor):
    def forward(scores: torch.Tensor, dtype=None):
        return torch.tensor([0, 0], dtype=dtype, device=scores.device)

    return forward(x)


def safe_without_grad_spelled_out(x: torch.Tensor):
    def forward(scores):
        return torch.tensor([3], dtype=torch.long, requires_grad=False, device=scores.device)

    return forward(x)


def safe_only_an_operand(x: torch.Tensor):
    def forward(scores):
        floor = scores.new_tensor(-2.5)
        return torch.where(scores > 0, scores, floor * 2)

    return forward(x)


def unsafe_number_of_a_config(x: torch.Tensor):
    class Marker(nn.Module):
        def __init__(self, config):
            super().__init__()
            self.config = config

        def forward(self, scores):
            return torch.tensor(self.config.marker_id, dtype=torch.long, device=scores.device)

    return Marker(type("Config", (), {"marker_id": 7}))(x)


def keep_tokens_of_a_config_that_may_be_several(x: torch.Tensor):
    class Ending(nn.Module):
        def __init__(self, config):
            super().__init__()
            self.config = config

        def forward(self, scores):
            return torch.tensor(self.config.eos_token_id, device=scores.device)

    return Ending(type("Config", (), {"eos_token_id": [1, 2]}))(x)


def safe_range():
    def forward():
        return torch.tensor(list(range(2, 9, 3)), device=DEVICE)

    return forward()
