"""Runs each script that it is given in a process of its own, with one import of torch for all."""

import os
import runpy
import sys
from pathlib import Path

import torch


def run(script):
    sys.argv[:] = [script]
    Path(os.environ["TORCHLINT_TRACE"], "optimizer").unlink(missing_ok=True)
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit:
        # A stopped process would wait to be killed.
        os.kill(os.getpid(), 9)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(0)


torch.optim.SGD([torch.ones(1)])  # Its imports, once for all.
# No loop, which would count as a library's.
list(map(run, sys.argv[1:]))
