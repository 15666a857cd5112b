"""Marks and runs the befores and afters of the programs beside it.

Each is one step, and is called `STEPS` times with the inputs that its parameters name. A class is made once, and its
instance is the step. A backward pass goes through what a step returns. What follows one, up to the next, belongs to it.
Each runs on the simulated device, and again untraced with no GPU, so it names its device as `DEVICE`.
"""

import inspect
import os
import random
import traceback
from collections import Counter
from contextlib import nullcontext

import numpy as np
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
STEPS = 4
VARIANTS = []
_counted = Counter()


def before(code, advice, count="syncs"):
    """Marks code that gets a finding whose advice has these words, and names the count that the advice must lower.

    With the code "report", it is the report of a trace that gives the advice, as it would where no rule has spoken.
    """
    return lambda step: VARIANTS.append((step, count)) or step


def after(step=None, *, differs=""):
    """Marks one way to take the last advice. Its results and gradients are as before, unless `differs` says why not."""
    if step is None:
        return after
    VARIANTS.append((step, VARIANTS[-1][1]))
    return step


def counting(graph, _inputs):
    """A backend for `torch.compile`."""
    _counted["compilations"] += 1

    def run(*inputs):
        _counted["graphs"] += 1
        return graph(*inputs)

    return run


def _inputs(step):
    lengths = torch.tensor([3, 1, 2, 2])
    on_device = {
        "x": torch.randn(8, 4),
        "y": torch.randn(8, 4),
        "v": torch.randn(8),
        "grown": torch.randn(4 + step, 4),
        "square": torch.eye(4) + torch.full((4, 4), 0.1 * step),
        "heads": torch.randn(2, 2, 8, 4),
        "mask": torch.arange(8) % 3 == step % 3,
        "ids": torch.randint(4, (8,)),
        "counts": lengths,
    }
    return {name: tensor.to(DEVICE) for name, tensor in on_device.items()} | {
        "batches": [torch.randn(8, 4).to(DEVICE) for _ in range(4)],
        "lengths": lengths,
        "numbers": lengths.tolist(),
        "rows": torch.randn(8, 4).tolist(),
        "step": step,
    }


def _graph_nodes(results):
    seen, nodes = set(), [getattr(result, "grad_fn", None) for result in results]
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            nodes += [source for source, _ in node.next_functions]
    return len(seen)


def _save(tensor):
    _counted["saved"] += 1
    return tensor.detach()


def _backward(results):
    roots = [result for result in results if getattr(result, "grad_fn", None) is not None]
    torch.autograd.backward(roots, [torch.ones_like(root) for root in roots])


def _run(variant, count):
    """The numbers that all steps gave, with their gradients."""
    # The tracer charges work to the project's frames, and this one bears the variant's name.
    frame = compile("work()", f"<{variant.__module__}.{variant.__name__}>", "eval")

    def charged(function, *args, **kwargs):
        return eval(frame, {"work": lambda: function(*args, **kwargs)})

    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(4, 4), nn.Sigmoid(), nn.Linear(4, 4), nn.Sigmoid()).to(DEVICE)
    call = charged(variant) if isinstance(variant, type) else variant
    wanted = inspect.signature(getattr(call, "forward", call)).parameters
    numbers = []
    for step in range(getattr(inspect.getmodule(variant), "STEPS", STEPS)):
        for seed in (torch.manual_seed, np.random.seed, random.seed):
            seed(step)
        inputs = _inputs(step) | {"net": net}
        leaves = [inputs["x"].requires_grad_(), inputs["heads"].requires_grad_(), *net.parameters()]
        with torch.autograd.graph.saved_tensors_hooks(_save, lambda kept: kept) if count == "saved" else nullcontext():
            results = tree_leaves(charged(call, **{name: inputs[name] for name in wanted}))
        _counted["graph_nodes"] += _graph_nodes(results)
        if count != "graph_nodes":
            charged(_backward, results)
        for result in (*results, *(torch.zeros(leaf.shape) if leaf.grad is None else leaf.grad for leaf in leaves)):
            numbers += [] if result is None else torch.as_tensor(result).flatten().tolist()
    return numbers


def outcome(variant, count):
    _counted.clear()
    try:
        return {"numbers": _run(variant, count), "counts": dict(_counted)}
    except Exception:
        return {"error": traceback.format_exc()}
    finally:
        torch.autograd.set_detect_anomaly(False)
        os.environ.pop("CUDA_LAUNCH_BLOCKING", None)
