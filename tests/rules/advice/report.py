"""What the report of a trace says of a sync that no finding speaks for."""

import io

import numpy as np
import torch
from pairs import DEVICE, after, before
from torch import Tensor, distributions, nn


@before("report", "run it only every n steps")
def stopped_at_once(y: Tensor):
    for _ in range(100):
        y = (y - 1).relu()
        if (y == 0).all():
            break
    return y


@after
def stopped_late(y: Tensor):
    for step in range(1, 101):
        y = (y - 1).relu()
        if step % 4 == 0 and (y == 0).all():
            break
    return y


@before("report", "copy the values of n steps together")
def streamed(batches: list[Tensor]):
    streamer = Streamer()
    for batch in batches:
        streamer.put(batch.argmax(0).cpu())
    return streamer.tokens


class Streamer:
    def __init__(self):
        self.tokens = []

    def put(self, tokens):
        self.tokens += tokens.tolist()


@after
def streamed_in_twos(batches: list[Tensor]):
    streamer, waiting = Streamer(), []
    for batch in batches:
        waiting.append(batch.argmax(0))
        if len(waiting) == 2:
            streamer.put(torch.cat(waiting).cpu())
            waiting.clear()
    return streamer.tokens


@before("report", "move or load the module before the steps")
class MovedEachStep:
    def __init__(self):
        self.layer = nn.Linear(4, 4)

    def __call__(self, y: Tensor):
        result = self.layer.to(DEVICE)(y)
        self.layer.cpu()
        return result


@after
class MovedOnce:
    def __init__(self):
        self.layer = nn.Linear(4, 4).to(DEVICE)

    def __call__(self, y: Tensor):
        return self.layer(y)


@before("report", "Pass `non_blocking=True`")
def array_moved(rows):
    return torch.from_numpy(np.array(rows)).to(DEVICE)


@after
def array_sent(rows):
    return torch.from_numpy(np.array(rows)).to(DEVICE, non_blocking=True)


@before("report", "upload that first")
def moved_like(y: Tensor, lengths):
    return y * lengths.type_as(y)


@after
def sent_first(y: Tensor, lengths):
    return y * lengths.to(DEVICE, non_blocking=True).type_as(y)


@before("report", "Have the index and the stored value on the GPU")
def host_value_stored(y: Tensor, lengths):
    y[0] = lengths
    return y


@after
def device_value_stored(y: Tensor, lengths):
    y[0] = lengths.to(DEVICE, non_blocking=True)
    return y


@before("report", "Switch anomaly detection off")
def anomalies_from_config(net: nn.Module, x: Tensor):
    with torch.autograd.set_detect_anomaly({"on": True}["on"]):
        net(x).sum().backward()


@after
def no_anomalies(net: nn.Module, x: Tensor):
    with torch.autograd.set_detect_anomaly({"on": False}["on"]):
        net(x).sum().backward()


@before("report", "use another op for it")
def gradient_syncs(x: Tensor, y: Tensor):
    y.masked_scatter(y > 0, x).sum().backward()


@after
def gradient_runs_on(x: Tensor, y: Tensor):
    positions = ((y > 0).flatten().cumsum(0) - 1).clamp(min=0)
    torch.where(y > 0, x.flatten()[positions].view_as(y), y).sum().backward()


@before("report", "Remove the sync only if")
def waited(y: Tensor):
    if y.is_cuda:
        torch.cuda.current_stream().synchronize()
    return y


@after
def not_waited(y: Tensor):
    return y


@before("report", "Make the distribution with `validate_args=False`")
def validated(y: Tensor):
    return distributions.Exponential(y.exp()).entropy()


@after
def not_validated(y: Tensor):
    return distributions.Exponential(y.exp(), validate_args=False).entropy()


@before("report", "call `get_scale` every n steps")
def scale_logged(y: Tensor):
    scaler = torch.amp.GradScaler(DEVICE)
    scaler.scale(y)
    print(scaler.get_scale())


@after
def scale_logged_seldom(y: Tensor, step: int):
    scaler = torch.amp.GradScaler(DEVICE)
    scaler.scale(y)
    if step % 100 == 0:
        print(scaler.get_scale())


@before("report", "Save less often")
def saved(net: nn.Module):
    torch.save(net.state_dict(), io.BytesIO())


@after
def saved_seldom(net: nn.Module, step: int):
    if step % 100 == 0:
        torch.save(net.state_dict(), io.BytesIO())


@before("report", "Keep the `step` tensors")
def state_moved(net: nn.Module, y: Tensor):
    return resumed(net, y, DEVICE)


def resumed(net, y, step_device):
    optimizer = torch.optim.Adam(net.parameters(), foreach=False)
    for parameter in net.parameters():
        moments = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
        optimizer.state[parameter] = {"step": torch.zeros((), device=step_device), **moments}
    net(y).sum().backward()
    optimizer.step()
    return list(net.parameters())


@after
def steps_left(net: nn.Module, y: Tensor):
    return resumed(net, y, "cpu")


@before("report", "look in the frame that is named for an option, or call it less often")
def library_called(y: Tensor):
    torch.testing.assert_close(y, y)


@after
def library_called_seldom(y: Tensor, step: int):
    if step % 100 == 0:
        torch.testing.assert_close(y, y)
