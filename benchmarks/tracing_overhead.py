"""What tracing adds to a CPU training step of a small CNN: `python benchmarks/tracing_overhead.py`.

Plain and traced processes take turns. Each times its own steps in CPU seconds on one thread, so start-up and other
load are left out.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = Path(__file__).with_name("programs") / "small_cnn.py"
LIMIT = 1.5


def step_seconds(prefix: list[str], batch_size: int) -> tuple[float, float]:
    """The median step, and the last loss."""
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.json")
        done = subprocess.run(
            [*prefix, sys.executable, str(PROGRAM), str(batch_size), str(result)], capture_output=True, text=True
        )
        if not result.exists():
            sys.exit(done.stderr)
        seconds, loss = json.loads(result.read_text())
    return statistics.median(seconds), loss


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    confirm = [sys.executable, "-m", "torchlint", "confirm", "--isolated", "--device", "simulated", str(PROGRAM), "--"]
    rounds = [(step_seconds([], args.batch_size), step_seconds(confirm, args.batch_size)) for _ in range(args.rounds)]
    plain, traced = (statistics.median(seconds for seconds, _ in runs) for runs in zip(*rounds, strict=True))
    same = len({loss for runs in rounds for _, loss in runs}) == 1
    print(f"plain {plain * 1e3:.1f} ms, traced {traced * 1e3:.1f} ms a step: {traced / plain:.2f} times")
    print(f"The losses are {'identical' if same else 'different'}.")
    return 0 if same and traced / plain <= LIMIT else 1


if __name__ == "__main__":
    sys.exit(main())
