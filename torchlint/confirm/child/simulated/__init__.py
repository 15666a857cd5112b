"""A CUDA device on the CPU. Tensors stay ordinary CPU tensors; a note on their storage says which side they are on."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

import torch

from . import autocast, cuda_api, foreign, legacy, libraries, ranks, rivals, storages, sync_norm
from .placement import SimulatedDevice
from .unsimulated import Unsimulated

if TYPE_CHECKING:
    from ..tracer import Tracer


def simulate(tracer: Tracer) -> SimulatedDevice:
    """Make this process believe that it has one CUDA device."""
    if torch.__version__ < "2.7":
        # Its import, which every optimizer sets off, checks the classes of `torch.cuda`.
        importlib.import_module("torch._dynamo")
    cuda_api.install()
    rivals.install()
    autocast.install()
    legacy.install()
    libraries.install()
    unsimulated = Unsimulated(tracer.counts)
    unsimulated.install()
    foreign.install(unsimulated)
    ranks.install(tracer, unsimulated)
    sync_norm.install()
    storages.install(tracer)
    return SimulatedDevice(tracer, unsimulated)
