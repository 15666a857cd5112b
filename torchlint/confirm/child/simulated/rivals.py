"""Hides the machine's other accelerators. Lightning, transformers and Accelerate would pick MPS ahead of CUDA."""

from __future__ import annotations

import torch

from ..patching import Wrapper, answer, around

_ABSENT: dict[str, object] = {"is_available": False, "device_count": 0}


def install() -> None:
    for name in ("mps", "xpu", "mtia", "hpu", torch._C._get_privateuse1_backend_name()):
        answer(getattr(torch, name, None), _ABSENT)
    answer(torch.backends.mps, _ABSENT)

    @around(torch, "_register_device_module")
    def register(original: Wrapper, device_type: str, module: object) -> None:
        """A plug-in, such as that for NPUs, adds its module when it is imported."""
        original(device_type, module)
        answer(module, _ABSENT)
