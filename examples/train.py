"""Deep Q-learning on synthetic transitions. It works, and it is slow on purpose: try `torchlint examples/`."""

import argparse
import copy
import random

import torch
from model import QNetwork, td_targets
from replay import ACTIONS, FEATURES, play_at_random
from torch import nn


def train_epoch(net, frozen, buffer, optimizer, steps, device):
    total_loss = 0.0
    for _ in range(steps):
        states, actions, rewards, next_states = buffer.sample(64, device)
        with torch.no_grad():
            targets = td_targets(rewards, frozen(next_states), discount=0.5)
        values = net(states).gather(1, actions.unsqueeze(1)).squeeze(1)
        loss = nn.functional.smooth_l1_loss(values, targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total_loss += loss.item()
    return total_loss / steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--steps", type=int, default=20, help="steps in an epoch")
    args = parser.parse_args()

    random.seed(0)
    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    buffer = play_at_random(2000, seed=0)
    net = QNetwork(FEATURES, ACTIONS).to(device)
    optimizer = torch.optim.Adam(net.parameters(), lr=3e-3)
    for epoch in range(args.epochs):
        loss = train_epoch(net, copy.deepcopy(net), buffer, optimizer, args.steps, device)
        print(f"epoch {epoch}: loss {loss:.6f}")


if __name__ == "__main__":
    main()
