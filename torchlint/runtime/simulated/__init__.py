"""A CUDA device on the CPU. Tensors stay ordinary CPU tensors; a note on their storage says which side they are on."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import cuda_api, legacy, libraries, storages
from .placement import SimulatedDevice

if TYPE_CHECKING:
    from ..tracer import Tracer


def simulate(tracer: Tracer) -> SimulatedDevice:
    """Make this process believe that it has one CUDA device."""
    cuda_api.install()
    legacy.install()
    libraries.install()
    storages.install(tracer)
    return SimulatedDevice(tracer)
