"""A replay buffer, and a toy environment that fills it."""

import random
from collections import deque

import numpy as np
import torch

FEATURES = 32
ACTIONS = 6


class ReplayBuffer:
    def __init__(self, capacity: int) -> None:
        self.transitions = deque(maxlen=capacity)

    def add(self, state, action, reward, next_state) -> None:
        self.transitions.append((np.asarray(state), action, reward, np.asarray(next_state)))

    def sample(self, batch_size: int, device: torch.device):
        states, actions, rewards, next_states = zip(*random.sample(self.transitions, batch_size), strict=True)
        states = torch.tensor(states, dtype=torch.float32, device=device)
        next_states = torch.tensor(next_states, dtype=torch.float32, device=device)
        actions = torch.from_numpy(np.array(actions, dtype=np.int64)).to(device, non_blocking=True)
        rewards = torch.from_numpy(np.array(rewards, dtype=np.float32)).to(device, non_blocking=True)
        return states, actions, rewards, next_states


def play_at_random(steps: int, seed: int) -> ReplayBuffer:
    """An action pays the feature with its number, so the best one can be learned."""
    rng = np.random.default_rng(seed)
    buffer = ReplayBuffer(steps)
    state = rng.standard_normal(FEATURES, dtype=np.float32)
    for _ in range(steps):
        action = int(rng.integers(ACTIONS))
        next_state = rng.standard_normal(FEATURES, dtype=np.float32)
        buffer.add(state, action, float(state[action]), next_state)
        state = next_state
    return buffer
