"""Runs each function in a process of its own. A comment gives a line's phase, and its syncs a step or in the run."""

import io
import os

import torch
from torch import nn
from torch.distributions import Categorical


def of_the_first_optimizer():
    class Twice(torch.optim.SGD):
        def step(self):
            super().step()

    net = nn.Linear(2, 2).cuda()  # SET_UP 2
    torch.optim.SGD(net.parameters())
    first, second = Twice(net.parameters()), torch.optim.Adam(net.parameters())
    for step in range(9):
        if step % 4 == 0:
            for _ in range(6):
                net(net.bias).cpu()  # EVERY_STEP 1.5
            torch.save([net.weight + each for each in range(40)], io.BytesIO())  # OCCASIONAL 10
        for _ in range(2):
            logits = net(net.bias)
            policy = Categorical(logits=logits)  # EVERY_STEP 2
            loss = policy.log_prob(logits.argmax())  # EVERY_STEP 2
            loss = loss + logits[logits > -9].sum()  # EVERY_STEP 2
            loss.backward()  # EVERY_STEP 2
        first.step()
        second.step()
    first = torch.optim.SGD(net.parameters())
    loss.item()  # SET_UP 1
    first.step()
    second.step()
    loss.item()  # SET_UP 1


def of_backward_passes():
    net = nn.Linear(2, 1, device="cuda")
    for _ in range(4):
        loss = net(net.weight) + net(net.weight)
        loss.backward()
        loss.item()  # EVERY_STEP 1


def of_outermost_calls_on_the_device():
    transform, net = nn.ReLU(), nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1)).cuda()  # SET_UP 4
    for _ in range(5):
        batch = transform(torch.ones(2)).cuda()  # EVERY_STEP 1
        net(batch)


def of_no_kind():
    torch.ones(2, device="cuda").tolist()  # SET_UP 1


if __name__ == "__main__":
    torch.optim.SGD([torch.ones(1)])  # Its imports, once for all.
    for scenario in (of_the_first_optimizer, of_backward_passes, of_outermost_calls_on_the_device, of_no_kind):
        if not os.fork():
            scenario()
            os._exit(0)
        os.wait()
