import torch
from torch import nn

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def unsafe_total():
    net, total = nn.Linear(3, 1).to(DEVICE), 0
    for _ in range(20):
        loss = net(torch.randn(3, device=DEVICE)).square().sum()
        loss.backward()
        total += loss * 2
    return total.item()


def unsafe_total_in_float64():
    net, total = nn.Linear(3, 1).to(DEVICE).double(), 0
    for _ in range(20):
        loss = net(torch.randn(3, device=DEVICE).double()).square().sum()
        loss.backward()
        total = total + loss
    return total.detach()


def unsafe_list():
    net, losses = nn.Linear(3, 1).to(DEVICE).bfloat16(), []
    for _ in range(20):
        loss = net(torch.randn(3, device=DEVICE).bfloat16()).square().sum()
        loss.backward()
        losses.append(loss)
    return torch.stack(losses).detach()


def quiet_backpropagated_by_the_caller():
    net = nn.Linear(3, 1).to(DEVICE)

    def run():
        total = 0
        for _ in range(20):
            output = net(torch.randn(3, device=DEVICE))
            output.sum().backward(retain_graph=True)
            penalty = output.square().sum()
            total += penalty
        return total

    run().backward()
    return net.weight.grad


def quiet_backpropagated_by_another_method():
    class Agent(nn.Module):
        def __init__(self):
            super().__init__()
            self.net, self.saved = nn.Linear(3, 1), []

        def training_step(self, state):
            self.saved.append(self.net(state).sum())

        def finish(self):
            torch.stack(self.saved).sum().backward()

    agent = Agent()
    agent.training_step(torch.ones(3))
    agent.finish()
    return agent.net.weight.grad


def quiet_backpropagated_by_a_helper():
    def update(objective):
        objective.backward()

    weight, losses = torch.ones(2, device=DEVICE, requires_grad=True), []
    for step in range(20):
        loss = (weight * step).sum()
        loss.backward(retain_graph=True)
        losses.append(loss)
    update(torch.stack(losses).max())
    return weight.grad


def keep_total_that_is_returned():
    net, total = nn.Linear(3, 1).to(DEVICE), 0
    for _ in range(20):
        loss = net(torch.randn(3, device=DEVICE)).square().sum()
        loss.backward(retain_graph=True)
        total += loss
    return total / 20


def keep_list_that_unseen_code_gets():
    def train(finish):
        net, losses = nn.Linear(3, 1).to(DEVICE), []
        for _ in range(20):
            loss = net(torch.randn(3, device=DEVICE)).square().sum()
            loss.backward(retain_graph=True)
            losses.append(loss)
        finish(torch.stack(losses).max())
        return net.weight.grad

    return [run(torch.Tensor.backward) for run in {train}]


def keep_list_of_the_caller():
    def train(losses):
        net = nn.Linear(3, 1).to(DEVICE)
        for _ in range(20):
            loss = net(torch.randn(3, device=DEVICE)).square().sum()
            loss.backward(retain_graph=True)
            losses.append(loss)

    kept = []
    return [run(kept) for run in {train}], kept
