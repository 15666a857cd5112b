"""Runs the `example` of each file that it is given: once, or with `--time` in turn on CUDA, printing the timings."""

import json
import runpy
import sys
from functools import partial

import torch

from torchlint.confirm.child import timing


def main(arguments: list[str]) -> None:
    paths = [argument for argument in arguments if argument != "--time"]
    examples = [partial(runpy.run_path(path)["example"], torch.device("cuda")) for path in paths]
    if "--time" in arguments:
        print(json.dumps(timing.compare([partial(_reset_after, each) for each in examples], torch.cuda.synchronize)))
    else:
        for example in examples:
            _reset_after(example)


def _reset_after(example: "partial[object]") -> None:
    """One example leaves anomaly detection on, which would slow the variant that runs next."""
    example()
    torch.set_anomaly_enabled(False)


if __name__ == "__main__":
    main(sys.argv[1:])
