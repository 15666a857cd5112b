"""Each function runs once on the simulated device. `# race` marks the lines that do, and `# guard` the needed waits."""

import contextlib
import logging

import numpy as np
import torch
from torch import nn

logger = logging.getLogger(__name__)
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
NET = nn.Linear(4, 4).to(DEVICE)
OPTIMIZER = torch.optim.SGD(NET.parameters(), 0.01)
SHARED = torch.empty(2, 4, pin_memory=True)


def result():
    return torch.ones(2, 4, device=DEVICE)


def pinned():
    return torch.zeros(2, 4, pin_memory=torch.cuda.is_available())


def move(tensor, device, non_blocking=True):
    return tensor.to(device, non_blocking=non_blocking)


def train(x):
    NET(x).sum().backward()
    OPTIMIZER.step()
    OPTIMIZER.zero_grad()


def settle():
    torch.cuda.current_stream().synchronize()  # guard


def case_reads():
    host = result().to("cpu", torch.float32, True)
    print(host.shape, host.size(0), len(host), torch.zeros_like(host))
    view = host.view(-1)[:2].detach()
    total = view.sum()  # race
    print(f"{host[0, 0]}")  # race
    if host[0, 0] > 0:  # race
        total = host * 2  # race
    float(host[1, 1])  # race
    torch.empty(2, 4).copy_(host)  # race
    return total, host.tolist()  # race


def case_helper():
    move(result(), "cpu").sum()  # race
    move(result(), torch.device("cpu"), False).sum()
    move(result(), DEVICE).sum()


def case_copy_into():
    host = pinned()
    host.copy_(result(), True)
    host.zero_()  # race


def case_containers():
    hosts = []
    for _ in range(3):
        hosts.append(result().to("cpu", non_blocking=True))
    torch.cat(hosts)  # race
    named = {name: value.to("cpu", non_blocking=True) for name, value in {"loss": result()}.items()}
    named["loss"].sum()  # race
    sorted(named), bool(hosts)
    for _, value in named.items():
        value.sum()  # race
    first, second = result().to("cpu", non_blocking=True), torch.ones(2)
    second.sum()
    first.sum()  # race
    for name in named:
        print(name)


def case_index_and_log():
    position = result().argmax().to("cpu", non_blocking=True)
    logger.warning("nothing is read here")
    logger.warning("%s", position)  # race
    return ["first", "second"][position]  # race


def case_buffers_by_name():
    buffers = {"inputs": pinned(), "targets": pinned()}
    for _ in range(2):
        for name in buffers:
            buffers[name].normal_()  # race
        train(torch.cat([each.to(DEVICE, non_blocking=True) for each in buffers.values()]))


def case_rows_then_whole():
    host = pinned()
    for row in range(2):
        host[row].copy_(result()[0], non_blocking=True)
    host.sum()  # race


def case_stream_wait_is_no_wait():
    host = result().to("cpu", non_blocking=True)
    torch.cuda.current_stream().wait_stream(torch.cuda.Stream())
    host.sum()  # race


def case_read_waits_for_its_own_stream():
    side, host = torch.cuda.Stream(), pinned()
    with torch.cuda.stream(side):
        host.copy_(result(), non_blocking=True)
    result().sum().item()
    float(result().sum())
    result().cpu()
    host.tolist()  # race


def case_side_stream_is_waited_for():
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        host = result().to("cpu", non_blocking=True)
    torch.cuda.current_stream().wait_stream(side)
    result().sum().item()  # guard
    host.sum()
    with torch.cuda.stream(side):
        host = result().to("cpu", non_blocking=True)
    with torch.cuda.stream(side):
        result().sum().item()  # guard
    host.sum()
    with torch.cuda.stream(torch.cuda.current_stream()):
        host = result().to("cpu", non_blocking=True)
    result().sum().item()  # guard
    host.sum()


def case_download_in_a_hook():
    model, kept = nn.Linear(4, 4).to(DEVICE), {}

    def keep(module, inputs, output):
        kept["output"] = output.detach().to("cpu", non_blocking=True)

    model.register_forward_hook(keep)
    model(result())
    kept["output"].sum()  # race
    model(result()).sum().item()  # guard
    kept["output"].sum()


def case_waits():
    host = result().to("cpu", non_blocking=True)
    settle()
    host.sum()
    host = result().to("cpu", non_blocking=True)
    result().sum().item()  # guard
    host.sum()
    host = result().to("cpu", non_blocking=True)
    torch.ones(2).to(DEVICE)  # guard
    host.sum()
    host = result().to("cpu", non_blocking=True)
    if result().sum() > 0:  # guard
        host.sum()
    host = result().to("cpu", non_blocking=True)
    torch.tensor([1.0], device=DEVICE)  # guard
    host.sum()


def case_the_last_test_of_a_loop_waits():
    left = result()
    while left.sum() > 0:  # guard
        left = left - 1
        host = left.to("cpu", non_blocking=True)
    host.sum()


def case_array_before_the_wait():
    array = result().to("cpu", non_blocking=True).numpy()
    torch.cuda.synchronize()  # guard
    np.sum(array)


def case_uploaded_again():
    train(result().to("cpu", non_blocking=True).to(DEVICE, non_blocking=True))


def fetch_and_wait():
    try:
        return result().to("cpu", non_blocking=True)
    finally:
        torch.cuda.synchronize()  # guard


@contextlib.contextmanager
def waiting():
    yield
    torch.cuda.synchronize()  # guard


def case_waits_on_the_way_out():
    fetch_and_wait().sum()
    with waiting():
        host = result().to("cpu", non_blocking=True)
    host.sum()


def case_edits():
    staging = pinned()
    array = staging.numpy()
    train(staging.cuda(non_blocking=True))
    staging.sum()
    staging += 1  # race
    staging[0] = 1.0  # race
    torch.add(torch.ones(2, 4), 1, out=staging)  # race
    nn.init.uniform_(staging)  # race
    array[:] = 2  # race
    np.copyto(array, 3)  # race


def case_next_pass():
    staging, x = pinned(), result()
    for _ in range(3):
        staging.normal_()  # race
        train(x.copy_(staging, non_blocking=True))


def case_waits_now_and_then():
    staging = pinned()
    for step in range(4):
        staging.normal_()  # race
        train(staging.to(DEVICE, non_blocking=True))
        if step % 2 == 0:
            torch.cuda.synchronize()  # guard


def case_two_buffers_and_no_wait():
    ring = [pinned() for _ in range(2)]
    for step in range(4):
        staging = ring[step % 2]
        staging.normal_()  # race
        train(staging.to(DEVICE, non_blocking=True))


def case_two_buffers_with_events():
    ring, events = [pinned(), pinned()], [torch.cuda.Event(), torch.cuda.Event()]
    for step in range(4):
        if step > 1:
            events[step % 2].synchronize()  # guard
        ring[step % 2].normal_()
        train(ring[step % 2].to(DEVICE, non_blocking=True))
        events[step % 2].record()


def case_own_memory_for_each_pass():
    rows, buffers = pinned(), [pinned(), pinned()]
    for row in range(2):
        rows[row].normal_()
        train(rows[row].to(DEVICE, non_blocking=True))
        fresh = pinned()
        fresh.normal_()
        train(fresh.to(DEVICE, non_blocking=True))
    for staging in buffers:
        staging.normal_()
        train(staging.to(DEVICE, non_blocking=True))


def case_filled_on_the_first_pass():
    staging = pinned()
    for step in range(3):
        if step == 0:
            staging.normal_()
        train(staging.to(DEVICE, non_blocking=True))


def case_pageable():
    staging = torch.empty(2, 4)
    for _ in range(3):
        staging.normal_()
        train(staging.to(DEVICE, non_blocking=True))
        train(staging.pin_memory().to(DEVICE, non_blocking=True))


def case_blocking_upload():
    staging = pinned()
    for _ in range(3):
        staging.normal_()
        train(staging.to(DEVICE))  # guard


def case_refilled_from_the_gpu():
    staging = pinned()
    for _ in range(3):
        staging.copy_(result())
        train(staging.to(DEVICE, non_blocking=True))


def stage():
    SHARED.normal_()  # race
    return move(SHARED, DEVICE)


def case_global():
    for _ in range(3):
        train(stage())


def staged():
    staging = pinned()
    for _ in range(3):
        staging.normal_()  # race
        yield staging.to(DEVICE, non_blocking=True)


def case_generator():
    for x in staged():
        train(x)


def staged_for_a_reader():
    staging = pinned()
    for _ in range(3):
        staging.normal_()
        yield staging.to(DEVICE, non_blocking=True)


def case_generator_whose_reader_waits():
    for x in staged_for_a_reader():
        print(x.sum().item())  # guard


class Feeder:
    def __init__(self):
        self.buffer = None

    def __call__(self, batch):
        if self.buffer is None:
            self.buffer = torch.empty(2, 4, pin_memory=True)
        self.buffer.copy_(batch)  # race
        return self.buffer.to(DEVICE, non_blocking=True)


def case_object():
    feeder = Feeder()
    for _ in range(3):
        train(feeder(torch.ones(2, 4)))


class Meter:
    def start(self, value):
        self.latest = value.to("cpu", non_blocking=True)

    @property
    def mean(self):
        return self.latest.mean()  # race


def case_attribute():
    meter = Meter()
    meter.start(result())
    return meter.mean


class Slot:
    def __init__(self):
        self.memory = pinned()

    def send(self):
        self.memory.normal_()
        return self.memory.to(DEVICE, non_blocking=True)


def case_two_objects_and_a_caller_that_waits():
    inputs, targets = Slot(), Slot()
    for _ in range(3):
        train(inputs.send() + targets.send())
        torch.cuda.synchronize()  # guard


for name, case in list(globals().items()):
    if name.startswith("case_"):
        case()
        torch.cuda.synchronize()
