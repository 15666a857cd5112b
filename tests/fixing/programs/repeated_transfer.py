import numpy as np
import torch
from torch import nn

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def unsafe_weights_of_a_training_loop():
    net, weights = nn.Linear(3, 2).to(DEVICE), torch.tensor([0.3, 0.7])
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    for _ in range(20):
        (net(torch.ones(3, device=DEVICE)) * weights.to(DEVICE)).sum().backward()
        optimizer.step()
    return net.weight.detach()


def unsafe_with_its_own_name(x: torch.Tensor):
    table, total = torch.from_numpy(np.arange(5.0)), 0
    for row in x.split(1)[: len(x)]:
        moved = table.to(DEVICE)
        total = total + row * moved
    return total


def keep_result_edited():
    table, total = torch.from_numpy(np.arange(5.0)), 0
    for _ in range(20):
        moved = table.to(DEVICE, torch.float32)
        total = total + moved.mul_(2)
    return total


def quiet_source_edited_through_its_array():
    array = np.arange(5.0)
    table, total = torch.from_numpy(array), 0
    for step in range(20):
        array[0] = step
        total = total + table.to(DEVICE, torch.float32)
    return total


def keep_device_of_each_batch(x: torch.Tensor):
    table, total = torch.from_numpy(np.arange(5.0)), 0
    for row in x.split(1):
        total = total + row * table.to(row.device)
    return total


def unsafe_indices_in_an_attribute():
    class Shuffle(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(5, 5)
            self.order = torch.arange(5).flip(0)

        def forward(self, x):
            return self.layer(x[:, self.order.to(x.device)])

    net, x = Shuffle().to(DEVICE), torch.randn(3, 5, device=DEVICE)
    return [net(x) for _ in range(9)], list(net.state_dict())


def keep_floats_that_a_cast_of_the_module_would_round():
    class Shuffle(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(5, 5)
            self.order = torch.linspace(0, 1, 5)

        def forward(self, x):
            return self.layer(x * self.order.to(x.device))

    net, x = Shuffle().to(DEVICE), torch.randn(3, 5, device=DEVICE)
    return [net(x) for _ in range(9)], list(net.state_dict())


def keep_module_whose_buffers_are_averaged():
    class Shuffle(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(5, 5)
            self.order = torch.arange(5).flip(0)

        def forward(self, x):
            return self.layer(x[:, self.order.to(x.device)])

    net, x = Shuffle().to(DEVICE), torch.randn(3, 5, device=DEVICE)
    for each in net.buffers():
        each.mul_(0.5)
    return [net(x) for _ in range(9)], list(net.state_dict())


def keep_attribute_that_the_class_has_too():
    class Net(nn.Module):
        order = None

        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(5, 5)
            self.order = torch.arange(5).flip(0)

        def forward(self, x):
            return self.layer(x[:, self.order.to(x.device)])

    return Net().to(DEVICE)(torch.ones(2, 5, device=DEVICE))
