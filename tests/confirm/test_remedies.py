"""The report's advice fits the line, also where no rule has spoken."""

import re
import sys

import pytest
from known_programs import traced

from torchlint.confirm import remedies
from torchlint.confirm.ledger import Ledger

PROGRAM = """
import queue, torch
from torch import nn

net = nn.Linear(4, 4).cuda()  # move or load the module
net.load_state_dict(nn.Linear(4, 4).state_dict())  # move or load the module
staging, streamer, kept = torch.zeros(4).pin_memory(), queue.Queue(), []


def is_finished(tokens):
    return bool((tokens > 900).all())  # ends the loop


def generate(x):
    while x.sum() < 100:  # ends the loop
        x = x + 30
        streamer.put(x.cpu())  # uses it at once
        kept.append(x.cpu())  # Collect a `.clone()`
        done = (x > 1000).any().item()  # ends the loop
        if done or is_finished(x):
            break
        é = x / 2 if x.any() else x  # `torch.where`
        x = é * torch.tensor(2.0).cuda()  # `torch.full`
        x = x + torch.tensor(range(4), device="cuda")  # `torch.arange`


def refill():
    for _ in range(2):
        staging.add_(1)
        staging.cuda()  # Leave it


def read_early(x):
    copy = x.to("cpu", non_blocking=True)
    x.sum().item()  # Leave it
    return copy.sum()


generate(torch.ones(4, device="cuda"))
refill()
read_early(torch.ones(4, device="cuda"))
with torch.autograd.set_detect_anomaly(True):
    net(torch.ones(4, device="cuda")).sum().backward()  # anomaly detection
"""


@pytest.mark.skipif(sys.version_info < (3, 11), reason="an expression is found by its columns")
def test_each_sync_gets_the_advice_in_its_comment(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM, encoding="utf-8")
    run = traced(tmp_path / "program.py", "simulated")
    lines, (process,) = Ledger(run.trace).lines, run.processes
    given = {
        (wait.at.row, remedies.remedy_for(wait, lines[wait.at.filename, wait.at.row]).advice) for wait in process.waits
    }
    wanted = {row: found[1] for row, line in enumerate(PROGRAM.splitlines(), 1) if (found := re.search("# (.*)", line))}
    assert {row for row, _ in given} == wanted.keys()
    assert [(row, advice) for row, advice in given if wanted[row] not in advice] == []
