import torch
from torch import nn

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def unsafe_accumulation():
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    model = nn.parallel.DistributedDataParallel(nn.Linear(5, 1).to(DEVICE))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for i, x in enumerate(torch.randn(7, 4, 5, device=DEVICE)):
        loss = model(x).square().mean()
        loss.backward()
        if (i + 1) % 3 == 0:
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
    torch.distributed.destroy_process_group()
    return [each.detach() for each in model.parameters()]


def unsafe_model_that_may_not_be_wrapped():
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    model = nn.Linear(5, 1).to(DEVICE)
    if torch.distributed.is_initialized():
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for i, x in enumerate(torch.randn(7, 4, 5, device=DEVICE)):
        loss = model(x).square().mean()
        loss.backward()
        if i % 3 == 2 or i == 6:
            optimizer.step()
            optimizer.zero_grad()
    torch.distributed.destroy_process_group()
    return [each.detach() for each in model.parameters()]


def keep_clipping_of_each_micro_batch():
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    model = nn.parallel.DistributedDataParallel(nn.Linear(5, 1).to(DEVICE))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for i, x in enumerate(torch.randn(7, 4, 5, device=DEVICE)):
        loss = model(x).square().mean()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        if (i + 1) % 3 == 0:
            optimizer.step()
            optimizer.zero_grad()
    torch.distributed.destroy_process_group()
    return [each.detach() for each in model.parameters()]


def keep_step_on_what_is_left_over():
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    model = nn.parallel.DistributedDataParallel(nn.Linear(5, 1).to(DEVICE))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for i, x in enumerate(torch.randn(7, 4, 5, device=DEVICE)):
        loss = model(x).square().mean()
        loss.backward()
        if (i + 1) % 3 == 0:
            optimizer.step()
            optimizer.zero_grad()
    optimizer.step()
    torch.distributed.destroy_process_group()
    return [each.detach() for each in model.parameters()]


def keep_count_that_moves_after_the_forward_pass():
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    model = nn.parallel.DistributedDataParallel(nn.Linear(5, 1).to(DEVICE))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for i, x in enumerate(torch.randn(7, 4, 5, device=DEVICE)):
        loss = model(x).square().mean()
        loss.backward()
        i += 1
        if i % 3 == 0:
            optimizer.step()
            optimizer.zero_grad()
    torch.distributed.destroy_process_group()
    return [each.detach() for each in model.parameters()]


def keep_helper_that_reads_gradients():
    def clamp():
        model.module.weight.grad.clamp_(-1, 1)

    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    model = nn.parallel.DistributedDataParallel(nn.Linear(5, 1).to(DEVICE))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for i, x in enumerate(torch.randn(7, 4, 5, device=DEVICE)):
        loss = model(x).square().mean()
        loss.backward()
        clamp()
        if (i + 1) % 3 == 0:
            optimizer.step()
            optimizer.zero_grad()
    torch.distributed.destroy_process_group()
    return [each.detach() for each in model.parameters()]


def keep_backward_pass_under_a_test():
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    model = nn.parallel.DistributedDataParallel(nn.Linear(5, 1).to(DEVICE))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for i, x in enumerate(torch.randn(7, 4, 5, device=DEVICE)):
        loss = model(x).square().mean()
        if loss < 1:
            loss.backward()
        if (i + 1) % 3 == 0:
            optimizer.step()
            optimizer.zero_grad()
    torch.distributed.destroy_process_group()
    return [each.detach() for each in model.parameters()]


def keep_backward_pass_whose_error_is_caught():
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    model = nn.parallel.DistributedDataParallel(nn.Linear(5, 1).to(DEVICE))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for i, x in enumerate(torch.randn(7, 4, 5, device=DEVICE)):
        loss = model(x).square().mean()
        try:
            loss.backward()
        except RuntimeError as error:
            print(error)
        if (i + 1) % 3 == 0:
            optimizer.step()
            optimizer.zero_grad()
    torch.distributed.destroy_process_group()
    return [each.detach() for each in model.parameters()]
