"""`python on_device.py SOURCES RESULTS` runs each program with its input on CUDA, and saves what it gave."""

import inspect
import json
import sys
from pathlib import Path

import torch
from equivalence import INPUTS, outcome
from torch.utils._pytree import tree_map_only


def result_of(label, name, source):
    namespace = {"__name__": "program"}
    exec(compile(source, f"<{label}>", "exec"), namespace)
    function = namespace[name]
    make_input = (lambda: INPUTS["random"]().cuda()) if inspect.signature(function).parameters else None
    try:
        result, _, _ = outcome(function, make_input)
    except Exception as error:
        return repr(error)
    return tree_map_only(torch.Tensor, lambda tensor: (tensor.device.type, tensor.shape, tensor.dtype), [result])


if __name__ == "__main__":
    sources, results = map(Path, sys.argv[1:])
    found = {label: result_of(label, *program) for label, program in json.loads(sources.read_text()).items()}
    torch.save(found, results)
