"""Traces the programs whose comments say what each line must cost."""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from torchlint.confirm.child.protocol import TracePlan
from torchlint.confirm.tracing import trace_command
from torchlint.evidence.counts import Counts

PROGRAMS = Path(__file__).resolve().parent / "programs"
COSTS, BEHAVIOURS = PROGRAMS / "costs.py", PROGRAMS / "behaviours.py"
CHECKS = re.findall(r"^def (check_\w+)", BEHAVIOURS.read_text(), re.MULTILINE)


def expected_costs():
    """The row, the function and the counts of each commented line."""
    function = ""
    for row, line in enumerate(COSTS.read_text().splitlines(), 1):
        if match := re.match(r"def (\w+)", line):
            function = match[1]
        if counts := re.findall(r"(\w+)=(\d+)", line.partition("  # ")[2]):
            yield row, function, {name: int(count) for name, count in counts}


def traced(program, device, *args):
    run = trace_command([sys.executable, str(program), *args], TracePlan(device, os.getpid(), (str(program),)), 300)
    assert (run.ending.fault, run.trace.device) == ("", device)
    return run


def rows_that_warn(text, *warning):
    """Those of its `forward`, with no tracer."""
    command = [sys.executable, PROGRAMS / "untraced_waits.py", text, *warning]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=300).stdout)


def measured_costs(device):
    rows = defaultdict(Counts)
    for frames, counts in traced(COSTS, device).trace.sites:
        if frames:
            rows[frames[0].row] += counts
    return rows


def failed_checks(device, folder):
    traced(BEHAVIOURS, device, str(folder / "outcomes.json"))
    return json.loads((folder / "outcomes.json").read_text())
