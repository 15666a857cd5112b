"""A CUDA device on the CPU. Tensors stay ordinary CPU tensors; a note on their storage says which side they are on."""

from __future__ import annotations

import importlib

import torch

from ..meter import Meter
from . import autocast, cuda_api, foreign, legacy, libraries, ranks, rivals, storages, sync_norm
from .placement import SimulatedDevice
from .unsimulated import Unsimulated


def simulate(meter: Meter) -> SimulatedDevice:
    """Make this process believe that it has one CUDA device."""
    if torch.__version__ < "2.7":
        # Its import, which every optimizer sets off, checks the classes of `torch.cuda`.
        importlib.import_module("torch._dynamo")
    cuda_api.install()
    rivals.install()
    autocast.install()
    legacy.install()
    libraries.install()
    unsimulated = Unsimulated(meter.counts)
    unsimulated.install()
    foreign.install(unsimulated)
    ranks.install(meter, unsimulated)
    sync_norm.install()
    storages.install(meter)
    return SimulatedDevice(meter, unsimulated)
