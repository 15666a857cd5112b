"""Each program, before and after its fix, on the simulated device: the cost that the rule names must fall."""

import json
import os
import sys
import tempfile
import weakref
from collections import defaultdict
from functools import cache
from pathlib import Path

import pytest
import torch
from equivalence import CLOSE, HEADER, assert_same, fixed, load, outcome
from fix_programs import programs

from torchlint.confirm.child.protocol import TracePlan
from torchlint.confirm.tracing import trace_command
from torchlint.evidence.counts import Counts, Probe

FIXED = programs("safe_", "unsafe_")
CALLS = ("ops", "syncs", "host_ops", "host_reads")
# The counts whose sum must fall.
COSTS = {
    "scalar-read": ("syncs",),
    "host-copy": ("syncs",),
    "tensor-branch": ("syncs",),
    "dynamic-shape": ("syncs",),
    "hidden-sync": ("syncs",),
    "element-loop": CALLS,
    "builtin-reduce": CALLS,
    "cat-in-loop": ("regrown",),
    "parameter-loop": CALLS,
    "tensor-from-sequence": ("elements", "uploads"),
    "constant-upload": ("uploads",),
    "create-then-move": ("uploads",),
    "repeated-transfer": ("uploads",),
    "wide-upload": ("bytes",),
    "unused-indices": ("pairs",),
    "full-sort": ("sorts",),
    "slow-loader": ("unpinned_batches", "blocking_pinned_uploads"),
    "checkpoint-on-device": ("uploads",),
    "unfused-attention": ("softmaxes",),
    "costly-algebra": ("detours",),
    "missing-no-sync": ("reductions",),
    "needless-copy": ("broadcast_copies",),
}


@cache
def traced():
    """The counts and the result of each version, by its label."""
    sources = {}
    for program in FIXED:
        sources[f"{program} before"] = program.name, program.source
        sources[f"{program} after"] = program.name, fixed(program.source, select=[program.rule])
    with tempfile.TemporaryDirectory() as folder:
        given, saved = Path(folder, "sources.json"), Path(folder, "results.pt")
        given.write_text(json.dumps(sources))
        command = [sys.executable, str(Path(__file__).with_name("on_device.py")), str(given), str(saved)]
        plan = TracePlan("simulated", os.getpid(), tuple(f"<{label}>" for label in sources), probes=tuple(Probe))
        run = trace_command(command, plan, 300)
        assert (run.ending.fault, run.trace.device) == ("", "simulated")
        results = torch.load(saved, weights_only=False)
    counts = defaultdict(Counts)
    for frames, each in run.trace.sites:
        for label in {frame.filename[1:-1] for frame in frames}:
            counts[label] += each
    return {label: (counts[label], result) for label, result in results.items()}


@pytest.mark.parametrize("program", FIXED, ids=str)
def test_the_cost_falls_and_each_tensor_stays_on_its_device(program):
    (old, before), (new, after) = (traced()[f"{program} {version}"] for version in ("before", "after"))
    assert isinstance(before, list), before
    assert (old.mixed, new.mixed) == (0, 0), "CUDA would reject this code"
    assert_same(before, after, CLOSE)
    assert new.syncs <= old.syncs or program.rule == "unsynchronized-timer"
    if names := COSTS.get(program.rule):
        assert sum(getattr(new, name) for name in names) < sum(getattr(old, name) for name in names)


@pytest.mark.parametrize("program", [each for each in FIXED if each.rule == "missing-no-grad"], ids=str)
def test_autograd_keeps_fewer_tensors(program):
    def kept(source):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda it: sizes.append(it.numel()) or it, lambda it: it):
            outcome(load(source, program.name))
        return sum(sizes)

    assert kept(fixed(program.source, select=[program.rule])) < kept(program.source)


def test_a_list_of_gradients_does_not_outlive_its_step():
    source = f"""{HEADER}
def train(model: nn.Module, loader, watch):
    for x in loader:
        model(x.to(DEVICE)).sum().backward()
        for p in model.parameters():
            p.grad.div_(4)
        watch()
"""
    changed, model, alive = fixed(source), torch.nn.Linear(3, 3), []

    def watch():
        gradient = weakref.ref(model.weight.grad)
        model.zero_grad()
        alive.append(gradient() is not None)

    load(changed, "train")(model, torch.ones(2, 2, 3), watch)
    assert "_foreach_div_" in changed and alive == [False, False]
