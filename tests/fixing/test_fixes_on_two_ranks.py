"""A fix of distributed code gives each of two real ranks what it had, with fewer reductions."""

import json
import os
import subprocess
import sys

import pytest
import torch
from equivalence import fixed

RANKS = 2
ACCUMULATES = """\
import torch
from torch import nn


def train(rank):
    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(nn.Linear(5, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    torch.manual_seed(rank)
    for epoch in range(2):
        for i, x in enumerate(torch.randn(7, 4, 5)):
            loss = model(x).square().mean()
            loss.backward()
            if (i + 1) % 3 == 0:
                optimizer.step()
                optimizer.zero_grad()
    return model.module.weight.tolist()
"""
RUNNER = """
import json, sys, torch
import torch.distributed as dist

rank, store, results = int(sys.argv[1]), sys.argv[2], []
dist.init_process_group("gloo", store=dist.FileStore(store, 2), rank=rank, world_size=2)
for source in sys.argv[3:]:
    exec(source, program := {})
    with torch.profiler.profile() as profile:
        result = program["train"](rank)
    results.append((result, sum(event.name == "c10d::allreduce_" for event in profile.events())))
dist.destroy_process_group()
print(json.dumps(results))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The name of the loopback interface")
def test_each_rank_keeps_its_result(tmp_path):
    arguments = [str(tmp_path / "store"), ACCUMULATES, fixed(ACCUMULATES, select=["TL801"])]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    ranks = [
        subprocess.Popen([sys.executable, "-c", RUNNER, str(rank), *arguments], stdout=subprocess.PIPE, env=environment)
        for rank in range(RANKS)
    ]
    try:
        outputs = [rank.communicate(timeout=300)[0] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    for (before, old), (after, new) in map(json.loads, outputs):
        torch.testing.assert_close(after, before, rtol=1e-5, atol=1e-6)
        assert 0 < new < old
