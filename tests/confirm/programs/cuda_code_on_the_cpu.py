"""Drives the code that is meant for real CUDA, with the CPU as its device and any C++ warning as its sync."""

import marshal
import warnings
from functools import partial

import torch

from torchlint.confirm import program
from torchlint.confirm.child import cuda
from torchlint.confirm.child.lines import LineCounter
from torchlint.confirm.child.protocol import Clock, Watch
from torchlint.confirm.child.recorder import Recorder
from torchlint.confirm.child.snippets import runner
from torchlint.confirm.child.snippets.job import Lifting, Snippet, Variant
from torchlint.confirm.child.steps import Keeper
from torchlint.confirm.child.tracer import Tracer
from torchlint.confirm.results import ConfirmResults
from torchlint.confirm.step_costs import CodeLine, step_costs_of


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
    return tracer


def budget(tracer):
    """The tracer knows that the mask waits, and only a warning says that the resize does."""
    recorder, x, mask = tracer.meter.recorder, torch.ones(2), torch.ones(2, dtype=torch.uint8)
    recorder.reset([__file__])
    with tracer.tracing():
        for _ in range(4):
            x[mask]
            torch.neg(x, out=torch.empty(1))
            recorder.steps.end(Clock.BACKWARD, Keeper())
    ((_, read), (_, resize)) = recorder.snapshot()
    assert (read.syncs, read.cuda_syncs, resize.syncs, resize.cuda_syncs) == (4, 4, 0, 4), (read, resize)
    step_costs = step_costs_of(
        [recorder.steps.snapshot()], lambda at: CodeLine(*at[:2]), partial(program._remedy, {}, {})
    )
    found = [(source.place.code, source.cause, source.per_step) for source in step_costs.sources]
    assert found == [("x[mask]", "dynamic shape", 1), ("torch.neg(x, out=torch.empty(1))", "reported by CUDA", 1)], (
        found
    )
    assert [ConfirmResults("cuda", [], {}, step_costs=step_costs, budget=most).passes for most in (1, 2)] == [
        False,
        True,
    ]


def timing_of_a_fix():
    modes = []
    torch.cuda.set_sync_debug_mode, torch.cuda.synchronize = modes.append, lambda: None

    def variant(text):
        return Variant(marshal.dumps(compile(f"raise __return__({text})", __file__, "exec")), {"torch": "torch"})

    lifting = Lifting(variant("sum(torch.ones(9))"), variant("torch.ones(9).sum()"), {})
    outcome = runner.SnippetRunner("cuda", Recorder(()), ()).run(Snippet((lifting,), Watch(__file__, 1, 1)))
    assert outcome.fix.agrees and len(outcome.fix.timings) == 2, outcome
    assert modes == ["default", "warn"]


if __name__ == "__main__":
    cuda._SYNC_WARNING = ""
    budget(cross_check())
    timing_of_a_fix()
