"""Follows the autograd graphs that watched rows record or keep, to see whether a backward pass ever uses them."""

from __future__ import annotations

from types import FrameType
from typing import Any

import torch

from ...evidence.counts import Visits
from .lines import LineCounter
from .operators import tensors_in
from .protocol import Watch
from .recorder import Recorder


class Graphs:
    def __init__(self, recorder: Recorder, lines: LineCounter) -> None:
        self._recorder, self._lines = recorder, lines
        lines.on_keep = self._kept

    def recorded(self, result: Any) -> None:
        if not torch.is_grad_enabled():
            return
        for tensor in tensors_in(result):
            if tensor.grad_fn is not None:
                for frame in self._recorder.call_path().frames:
                    for watch, visits in self._lines.at(frame.filename, frame.row):
                        if watch.graphs:
                            _follow(tensor.grad_fn, visits)

    def _kept(self, watch: Watch, visits: Visits, frame: FrameType) -> None:
        name, *attributes = watch.kept.split(".")
        value = frame.f_locals.get(name, frame.f_globals.get(name))
        for attribute in attributes:
            # Not `getattr`: a property could run the program's code.
            value = getattr(value, "__dict__", {}).get(attribute)
        with torch._C.DisableTorchFunction():
            for tensor in tensors_in(value):
                if tensor.grad_fn is not None:
                    _follow(tensor.grad_fn, visits)


def _follow(node: torch.autograd.graph.Node, visits: Visits) -> None:
    hit = visits.hits

    def reached(_: object) -> None:
        visits.backwards += 1
        visits.late_backwards += visits.hits > hit

    visits.graphs += 1
    node.register_prehook(reached)
