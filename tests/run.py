"""Runs ruff, mypy and the tests in .venv, which it creates and fills first. Arguments go to pytest."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin") / "python"


def run(*arguments):
    print("$ python -m", *arguments, flush=True)
    return subprocess.run([PYTHON, "-m", *arguments], cwd=ROOT, check=False).returncode


def main():
    if not PYTHON.parent.is_dir():
        venv.create(ROOT / ".venv", with_pip=True, symlinks=os.name != "nt")
    if run("pip", "install", "--quiet", "--editable", ".[dev]"):
        return 1
    checks = [
        ("ruff", "check"),
        ("ruff", "format", "--check"),
        ("mypy",),
        ("pytest", "-q", "-n", "auto", *sys.argv[1:]),
    ]
    return 1 if sum(bool(run(*check)) for check in checks) else 0


if __name__ == "__main__":
    sys.exit(main())
