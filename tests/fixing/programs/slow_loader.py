import torch
from torch import nn

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def unsafe_pinned_batches():
    data = torch.utils.data.TensorDataset(torch.randn(8, 5), torch.randn(8, 1))
    net = nn.Linear(5, 1).to(DEVICE)
    for x, y in torch.utils.data.DataLoader(data, batch_size=4, pin_memory=True):
        x, y = x.to(DEVICE), y.to(DEVICE, torch.float32)
        (net(x) - y).sum().backward()
    return net.weight.grad


def unsafe_pageable_batches():
    net = nn.Linear(5, 1).to(DEVICE)

    def train(data):
        for x in torch.utils.data.DataLoader(data, batch_size=4, num_workers=1):
            net(x.to(DEVICE)).sum().backward()

    train.__call__(list(torch.randn(8, 5)))
    return net.weight.grad


def keep_pinning_in_the_main_process():
    net = nn.Linear(5, 1).to(DEVICE)

    def train(data):
        for x in torch.utils.data.DataLoader(data, batch_size=4):
            net(x.to(DEVICE)).sum().backward()

    train.__call__(list(torch.randn(8, 5)))
    return net.weight.grad


def keep_batch_with_its_own_move():
    class Padded:
        def __init__(self, rows):
            self.rows = torch.stack(rows)

        def to(self, device):
            return self.rows.to(device)

    net = nn.Linear(5, 1).to(DEVICE)
    for x in torch.utils.data.DataLoader(list(torch.randn(8, 5)), 4, collate_fn=Padded, pin_memory=True):
        net(x.to(DEVICE)).sum().backward()
    return net.weight.grad


def quiet_batch_that_is_edited_after_its_move():
    data = torch.utils.data.TensorDataset(torch.randn(8, 5))
    net = nn.Linear(5, 1).to(DEVICE)
    for (x,) in torch.utils.data.DataLoader(data, batch_size=4, pin_memory=True):
        net(x.to(DEVICE)).sum().backward()
        x.zero_()
    return net.weight.grad
