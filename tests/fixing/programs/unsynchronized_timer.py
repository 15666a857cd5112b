import time

import torch
from torch import nn

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def unsafe_benchmark_without_a_device():
    net, frame = nn.Linear(3, 3).to(DEVICE), torch.ones(3, device=DEVICE)
    start = time.perf_counter()
    result = net(frame)
    return result, time.perf_counter() - start >= 0


def unsafe_benchmark_with_both_readings():
    frame, laps = torch.ones(3, 3, device=DEVICE), []
    for _ in range(20):
        frame = frame / 3
        start = time.time()
        frame = frame @ frame
        end = time.time()
        laps.append(end - start >= 0)
    return laps
