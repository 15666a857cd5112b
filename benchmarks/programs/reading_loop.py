"""Trains with a read on every step, or with `--fixed` without it. It prints the microseconds that a step takes.

The CPU prepares each batch for about as long as the GPU trains on it. The read keeps the two from overlapping.
"""

from __future__ import annotations

import sys
import time

import torch

WARM_UP, STEPS = 10, 40
PREPARING_SECONDS = 0.004


def main() -> None:
    on_gpu, is_fixed = torch.cuda.is_available(), "--fixed" in sys.argv
    device, size = ("cuda", 4096) if on_gpu else ("cpu", 8)
    layer = torch.nn.Linear(size, size, device=device)
    optimizer = torch.optim.SGD(layer.parameters(), 1e-3)
    batch, total = torch.randn(size, size, device=device), 0.0
    for step in range(WARM_UP + STEPS):
        if step == WARM_UP:
            float(total)
            start = time.perf_counter()
        ready = time.perf_counter() + PREPARING_SECONDS
        while time.perf_counter() < ready:
            sum(range(2000))
        optimizer.zero_grad()
        loss = layer(batch).square().mean()
        loss.backward()
        optimizer.step()
        total += loss.detach() if is_fixed else loss.item()
    float(total)
    print((time.perf_counter() - start) / STEPS * 1e6)


if __name__ == "__main__":
    main()
