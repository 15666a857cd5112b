"""The ways in which torch turns Python into a graph. Each accepts less than eager code does."""

from __future__ import annotations

from enum import IntFlag

from torchlint.knowledge.names import Names
from torchlint.knowledge.switches import Switch


class Capture(IntFlag):
    NONE = 0
    COMPILE = 1
    SCRIPT = 2
    TRACE = 4
    """Running it once and recording the ops: `jit.trace`, ONNX, `torch.export` and FX."""
    ANY = COMPILE | SCRIPT | TRACE


SHOWN_BY = {
    Switch.COMPILES: Capture.COMPILE,
    Switch.USES_JIT: Capture.SCRIPT | Capture.TRACE,
    Switch.EXPORTS: Capture.TRACE | Capture.COMPILE,
    Switch.USES_FX: Capture.TRACE,
}
"""What a file with that switch may do to any function."""
_CAPTURERS = {
    Capture.SCRIPT: Names("torch.jit.script* torch.jit.export"),
    Capture.TRACE: Names("torch.jit.trace* torch.*.symbolic_trace torch.*_fx *.create_feature_extractor"),
    Capture.TRACE | Capture.COMPILE: Names("torch.onnx.*export torch.export.export*"),
}
OF_METHODS = {"to_torchscript": Capture.SCRIPT | Capture.TRACE, "to_onnx": Capture.TRACE | Capture.COMPILE}
"""Lightning's, which capture their receiver."""


def capture_by(qualified: str) -> Capture:
    """What the function or decorator does to its first argument. `torch.compile` has a summary of its own."""
    return next((how for how, names in _CAPTURERS.items() if qualified in names), Capture.NONE)
