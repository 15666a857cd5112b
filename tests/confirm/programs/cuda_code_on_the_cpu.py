"""Drives the code that is meant for real CUDA, with the CPU as its device and another C++ warning as its sync."""

import marshal
import warnings

import torch

from torchlint.confirm.child import cuda
from torchlint.confirm.child.lines import LineCounter
from torchlint.confirm.child.protocol import Watch
from torchlint.confirm.child.recorder import Recorder
from torchlint.confirm.child.snippets import runner
from torchlint.confirm.child.snippets.job import Lifting, Snippet, Variant
from torchlint.confirm.child.tracer import Tracer


def cross_check():
    recorder = Recorder([__file__])
    tracer = Tracer("cuda", recorder, LineCounter(()), ())
    tracer.device._kind = "cpu"
    x, mask = torch.ones(2), torch.ones(2, dtype=torch.uint8)
    with tracer.tracing():
        for action in ("default", "ignore", "error"):
            with warnings.catch_warnings(record=True) as shown:
                warnings.simplefilter(action)
                for _ in range(5):
                    x[mask]
            assert not shown
    ((_, counts),) = recorder.snapshot()
    assert (counts.syncs, counts.cuda_syncs, counts.ops) == (15, 15, 15), counts


def timing_of_a_fix():
    modes = []
    torch.cuda.set_sync_debug_mode, torch.cuda.synchronize = modes.append, lambda: None

    def variant(text):
        return Variant(marshal.dumps(compile(f"raise __return__({text})", __file__, "exec")), {"torch": "torch"})

    lifting = Lifting(variant("sum(torch.ones(9))"), variant("torch.ones(9).sum()"), {})
    outcome = runner.Runner("cuda", Recorder(()), ()).run(Snippet((lifting,), Watch(__file__, 1, 1)))
    assert outcome.fix.agrees and len(outcome.fix.timings) == 2, outcome
    assert modes == ["default", "warn"]


if __name__ == "__main__":
    cuda._SYNC_WARNING = "indexing with dtype torch.uint8"
    cross_check()
    timing_of_a_fix()
