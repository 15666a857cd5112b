"""Puts a process on trial: other texts in place, seeds set, values recorded."""

from __future__ import annotations

import builtins
import os

from . import overlay, seeds
from .exchange import TEXTS_FILE, load_texts
from .journal import Journal
from .marks import RECORDER


class Trial:
    def __init__(self, folder: str, noise: float) -> None:
        self._journal, self._noise = Journal(folder), noise
        with open(os.path.join(folder, TEXTS_FILE), encoding="utf-8") as file:
            overlay.install(load_texts(file.read()))
        setattr(builtins, RECORDER, self._journal.record)
        seeds.seed_python_and_numpy()

    def observe_torch(self, device: str) -> None:
        from .observing import observe

        observe(self._journal, device, self._noise)
