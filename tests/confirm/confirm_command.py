"""Runs the real command."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CONFIRM = [sys.executable, "-m", "torchlint", "confirm", "--isolated"]
JSON = ["--device", "simulated", "--output-format", "json"]


def run(*args, cwd, env=None):
    return subprocess.run([*CONFIRM, *map(str, args)], cwd=cwd, env=env, capture_output=True, text=True)


def report(*args, cwd, env=None):
    """The JSON report, and the finished process."""
    done = run(*JSON, *args, cwd=cwd, env=env)
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout), done


def verdicts(document):
    return {finding["location"]["row"]: finding["confirmation"]["verdict"] for finding in document["findings"]}


def write(path, *parts):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(textwrap.dedent(part).lstrip("\n") for part in parts), encoding="utf-8")
    return path
