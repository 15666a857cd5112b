import io

import torch
from torch import nn

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def unsafe_model_and_optimizer():
    net, file = nn.Linear(5, 3).to(DEVICE), io.BytesIO()
    optimizer = torch.optim.Adam(net.parameters())
    net(torch.ones(5, device=DEVICE)).sum().backward()
    optimizer.step()
    torch.save({"model": net.state_dict(), "optimizer": optimizer.state_dict(), "epoch": 3}, file)
    file.seek(0)
    saved = torch.load(file, map_location=DEVICE)
    net.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    optimizer.step()
    return net.weight, saved["epoch"]


def keep_settings_that_may_hold_a_tensor():
    net, file = nn.Linear(5, 3).to(DEVICE), io.BytesIO()
    torch.save(dict(model=net.state_dict(), config=dict(shift=net.bias.detach())), file)  # noqa: C408
    file.seek(0)
    saved = torch.load(file, map_location=DEVICE)
    net.load_state_dict(saved["model"])
    return saved["config"]
