"""TL106, in libraries that the dev extra does not install."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("site-packages")))

import torch
from pairs import after, before
from tensorboardX import SummaryWriter
from torch import Tensor
from torchvision.ops import batched_nms, nms

sys.path.pop(0)


@before("TL106", "Log every n steps")
def logged(y: Tensor, step: int):
    SummaryWriter().add_scalar("loss", y.sum(), step)


@after
def logged_seldom(y: Tensor, step: int):
    if step % 100 == 0:
        SummaryWriter().add_scalar("loss", y.sum(), step)


@before("TL106", "call `batched_nms` once, with each box's group as `idxs`")
def each_suppressed(batches: list[Tensor], v: Tensor):
    images = [boxes.sign() for boxes in batches]
    return torch.cat([v[nms(boxes, v, 0.5)] for boxes in images])


@after
def all_suppressed(batches: list[Tensor], v: Tensor):
    groups, scores = torch.arange(len(batches), device=v.device).repeat_interleave(len(v)), v.repeat(len(batches))
    return scores[batched_nms(torch.cat(batches).sign(), scores, groups, 0.5)]
