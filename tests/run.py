"""Runs ruff, mypy, import-linter and the tests in .venv, which it creates and fills first. Arguments go to pytest."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SCRIPTS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")


def run(command, *arguments):
    print("$", command, *arguments, flush=True)
    return subprocess.run([SCRIPTS / command, *arguments], cwd=ROOT, check=False).returncode


def main():
    if not SCRIPTS.is_dir():
        venv.create(ROOT / ".venv", with_pip=True, symlinks=os.name != "nt")
    if run("python", "-m", "pip", "install", "--quiet", "--editable", ".[dev]"):
        return 1
    checks = [
        # pip compiles no editable install. Under PYTHONDONTWRITEBYTECODE, each command that a test starts would.
        ("python", "-m", "compileall", "-q", "torchlint"),
        ("ruff", "check"),
        ("ruff", "format", "--check"),
        ("mypy",),
        ("lint-imports", "--no-cache", "--no-logo"),
        ("pytest", "-q", "-n", "auto", *sys.argv[1:]),
    ]
    return 1 if sum(bool(run(*check)) for check in checks) else 0


if __name__ == "__main__":
    sys.exit(main())
