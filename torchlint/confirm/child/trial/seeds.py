"""Gives each run the same random numbers, until the program sets seeds of its own."""

from __future__ import annotations

import itertools
import os
import random
import sys
import zlib
from typing import Any

from ..patching import after_import


def process_name() -> str:
    """The same in each run, and another for each rank and each worker."""
    processes = sys.modules.get("multiprocessing.process")
    return f"{processes.current_process().name if processes else 'MainProcess'} {os.environ.get('RANK', '')}"


def seed() -> int:
    """Ranks that drew the same numbers would hide a fix that stops them from sharing their gradients."""
    return zlib.crc32(process_name().encode())


def seed_python_and_numpy() -> None:
    random.seed(seed())
    after_import("numpy.random", _seed_numpy)
    if hasattr(os, "register_at_fork"):
        # `random` takes a new seed from the system in a fork.
        forks: list[None] = []
        os.register_at_fork(
            before=lambda: forks.append(None), after_in_child=lambda: random.seed(f"{seed()} {len(forks)}")
        )


def _seed_numpy(module: Any) -> None:
    module.seed(seed())
    # Where `default_rng()` gets its entropy, as in a Gymnasium environment.
    turns = itertools.count()
    module.bit_generator.randbits = lambda bits: random.Random(f"{seed()} {next(turns)}").getrandbits(bits)
