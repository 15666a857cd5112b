"""`python run.py OUTCOMES PROGRAM...` runs each before and after, and writes what they gave as JSON."""

import importlib
import json
import sys
from pathlib import Path

import pairs
from torch.distributions import Distribution

if __name__ == "__main__":
    file, *programs = sys.argv[1:]
    outcomes = {}
    for program in programs:
        pairs.VARIANTS.clear()
        Distribution.set_default_validate_args(True)  # `torch.compile` turns it off for the whole process.
        importlib.import_module(program)
        for variant, count in pairs.VARIANTS:
            outcomes[f"{program}.{variant.__name__}"] = pairs.outcome(variant, count)
    Path(file).write_text(json.dumps(outcomes))
