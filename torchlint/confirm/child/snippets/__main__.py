"""The snippet process. It writes each outcome as it comes, so that a crash costs only the snippet that caused it."""

from __future__ import annotations

import faulthandler
import os
import pickle
import sys
import warnings
from pathlib import Path

from .. import host_probes
from ..recorder import Recorder
from ..support import Unsupported, choose_device, is_alive, missing_torch
from .job import DEVICE_FILE, JOB_FILE, OUTCOME_SUFFIX, REFUSAL_FILE, SnippetJob, SnippetOutcome
from .limits import limit_memory

_HANG_SECONDS = 120


def main(folder: Path) -> None:
    job: SnippetJob = pickle.loads((folder / JOB_FILE).read_bytes())
    try:
        device = choose_device(job.device)
    except (ImportError, Unsupported) as error:
        refusal = str(error) if isinstance(error, Unsupported) else missing_torch()
        (folder / REFUSAL_FILE).write_text(refusal, encoding="utf-8")
        return

    import torch

    from .runner import SnippetRunner

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    recorder = Recorder(())
    host_probes.install(recorder, job.probes)
    runner = SnippetRunner(device if job.is_rehearsed else "simulated", recorder, job.probes)
    torch.cuda.init()  # type: ignore[no-untyped-call]
    limit_memory()
    (folder / DEVICE_FILE).write_text(device)
    for number, snippet in job.snippets.items():
        if not is_alive(job.parent):
            return
        # For a hang inside torch, which no Python signal handler can end.
        faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True)
        outcome, lost = runner.run(snippet), runner.lost_device()
        partial = folder / str(number)
        partial.write_bytes(pickle.dumps(SnippetOutcome(failure=lost) if lost else outcome))
        os.replace(partial, partial.with_suffix(OUTCOME_SUFFIX))
        if lost:
            # The parent starts another process for the rest. Tearing this context down could only fail again.
            os._exit(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
