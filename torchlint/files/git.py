"""Running git, and what it says of a folder. Only commands that read are run, and none that applies a filter."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from torchlint.errors import cause
from torchlint.settings.resolver import marked_root

# A repository's settings can name programs: a file monitor, and the transport by which a partial clone fetches.
_NO_MONITOR = ("-c", "core.fsmonitor=")
_NO_TRANSPORT = {"GIT_ALLOW_PROTOCOL": ""}
_LIST_IGNORED = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
# git has no limit on what it searches, and a home folder can be a repository.
_PATIENCE_SECONDS = 10


class GitError(Exception):
    """git is missing, or has failed. The message is its own, and empty if it only said no."""


def repository_root(folder: Path) -> Path | None:
    """The top of the checkout, worktree or submodule that holds the folder. It needs no git."""
    return marked_root(folder, [".git"])


def git(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    variables: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> bytes:
    """The output of a command in the repository that holds the folder. Raises `GitError`."""
    import shutil
    import subprocess

    # A relative path would be a program of the project's.
    if not os.path.isabs(program := shutil.which("git") or ""):
        raise GitError("git is not on PATH")
    # A hook inherits variables that name its own repository, which need not be this one.
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith("GIT_CONFIG")}
    ceiling = {"GIT_CEILING_DIRECTORIES": str((repository_root(folder) or folder).parent)}
    try:
        done = subprocess.run(
            [program, "-C", str(folder), *_NO_MONITOR, *arguments],
            env={**inherited, **_NO_TRANSPORT, **ceiling, **(variables or {})},
            input=stdin,
            capture_output=True,
            timeout=timeout,
        )
    except OSError as error:
        raise GitError(f"git cannot be run: {cause(error)}") from None
    except subprocess.TimeoutExpired:
        raise GitError("git took too long") from None
    if done.returncode:
        raise GitError(" ".join(done.stderr.decode(errors="replace").split()).removeprefix("fatal: ").rstrip("."))
    return done.stdout


def ignored_paths(folder: Path) -> frozenset[Path] | None:
    """The files and folders that git ignores under this one. None if git cannot tell, or ignores the folder itself."""
    if repository_root(folder) is None:
        return None
    try:
        names = os.fsdecode(git(folder, *_LIST_IGNORED, timeout=_PATIENCE_SECONDS)).split("\0")[:-1]
    except GitError:
        return None
    return None if names == ["./"] else frozenset(folder / name for name in names)
