import numpy as np
import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def unsafe_scaled_on_the_host():
    found = []
    for _ in range(20):
        frame = np.arange(12, dtype=np.uint8).reshape(3, 4)
        found.append((torch.from_numpy(frame).float() / 255).permute(1, 0).to(DEVICE))
    return found


def unsafe_cast_by_the_upload():
    found = []
    for _ in range(20):
        frame = np.arange(12, dtype=np.uint8)
        found.append(torch.from_numpy(frame).to(DEVICE, torch.float32))
        found.append(torch.tensor(frame, dtype=torch.float32, device=DEVICE))
    return found


def keep_floats_that_the_host_keeps():
    found = []
    for _ in range(20):
        frame = torch.from_numpy(np.arange(12, dtype=np.uint8)).float()
        found.append(frame.to(DEVICE))
    return found, frame
