"""What a traced process needs: a torch that is new enough, a device, and a parent to report to."""

from __future__ import annotations

import os
import sys

OLDEST_TORCH = (2, 5)


class Unsupported(Exception):
    """The message says what to do."""


def missing_torch() -> str:
    return (
        f"{sys.executable} cannot import torch. Install torch there, "
        "or name an interpreter that has it: torchlint confirm PATH -- /path/to/python train.py"
    )


def choose_device(wanted: str) -> str:
    """The device to trace on, which is `cuda` or `simulated`."""
    import torch

    if tuple(int(part) for part in torch.__version__.split(".")[:2]) < OLDEST_TORCH:
        oldest = ".".join(map(str, OLDEST_TORCH))
        raise Unsupported(
            f"{sys.executable} has torch {torch.__version__}. Tracing needs {oldest} or newer: upgrade it"
        )
    # `is_available` would start the driver, after which a forked process cannot use it and
    # CUDA_VISIBLE_DEVICES is no longer read. `device_count` asks NVML.
    if wanted != "simulated" and torch.cuda.device_count() > 0:
        return "cuda"
    if wanted == "cuda":
        raise Unsupported(f"torch {torch.__version__} finds no CUDA device. Use --device simulated to run on the CPU")
    return "simulated"


def is_alive(process: int) -> bool:
    if os.name != "posix":
        return True
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
