"""A Q-network, and the targets that it learns from."""

import torch
from torch import nn


class QNetwork(nn.Module):
    def __init__(self, features: int, actions: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(features, 128), nn.ReLU(), nn.Linear(128, actions))

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        visible = states.abs() < 3
        mean = (states * visible.float()).sum(-1, keepdim=True) / visible.sum(-1, keepdim=True)
        return self.layers((states - mean) * visible.float())


@torch.no_grad()
def td_targets(rewards: torch.Tensor, next_values: torch.Tensor, discount: float) -> torch.Tensor:
    best = next_values.max(dim=1)[0]
    targets = torch.zeros_like(rewards)
    for i in range(len(rewards)):
        targets[i] = rewards[i] + discount * best[i]
    return targets
