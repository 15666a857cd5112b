"""Trains a two-layer CNN on MNIST-sized noise, and writes each step's CPU seconds and the last loss to a file."""

import json
import sys
import time
from pathlib import Path

import torch
from torch import nn

WARM_UP, STEPS = 5, 40


def main(batch_size: int, result: Path) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    features = [nn.Conv2d(1, 16, 3), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.25)]
    net = nn.Sequential(*features, nn.Flatten(), nn.Linear(32 * 12 * 12, 64), nn.ReLU(), nn.Linear(64, 10)).to(device)
    optimizer = torch.optim.Adam(net.parameters())
    images, labels = torch.randn(batch_size, 1, 28, 28), torch.randint(10, (batch_size,))
    seconds, losses = [], []
    for _ in range(WARM_UP + STEPS):
        start = time.process_time()
        loss = nn.functional.cross_entropy(net(images.to(device)), labels.to(device))
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        # A finding, so that the line tracer is on, as in a real run.
        losses.append(loss.item())
        seconds.append(time.process_time() - start)
    result.write_text(json.dumps([seconds[WARM_UP:], losses[-1]]))


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
