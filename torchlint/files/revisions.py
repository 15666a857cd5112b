"""Which commits a revision stands for, and the files of a commit or of the index. Each raises `GitError`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from torchlint.files.git import GitError, git

LINK, SUBMODULE = "120000", "160000"
_FETCH_ALL = (
    "Run `git remote set-branches origin '*' && git fetch --unshallow`, or set `fetch-depth: 0` in GitHub Actions"
)
_BATCH_BYTES = 32 << 20


class TrackedFile(NamedTuple):
    name: str
    """From the top of the repository, with forward slashes."""
    mode: str
    object: str


def commits_of(top: Path, revision: str) -> list[str]:
    """`A...B` is where those two parted. `HEAD` is no commit before the first one, and each parent during a merge."""
    if revision == "HEAD":
        return [*filter(None, [_commit(top, "HEAD")]), *_being_merged(top)]
    left, dots, right = revision.partition("...")
    if not dots:
        return [_known_commit(top, revision)]
    ends = [_known_commit(top, name or "HEAD") for name in (left, right)]
    with suppress(GitError):
        return git(top, "merge-base", "--all", *ends).decode().split()
    raise _missing(top, f"`{left or 'HEAD'}` and `{right or 'HEAD'}` have no commit in common", "")


def files_of(top: Path, commit: str) -> list[TrackedFile]:
    if _commit(top, commit) is None:
        raise _missing(top, f"{top} lacks the commit {commit[:12]}", "Run `git fetch` there")
    rows = _rows(git(top, "ls-tree", "-r", "-z", "--full-tree", commit))
    return [TrackedFile(name, mode, found) for (mode, _, found), name in rows]


def staged_files(top: Path) -> list[TrackedFile]:
    """`git commit -a` and `git commit FILE` give their hooks an index of their own, beside the usual one."""
    index = top / os.environ.get("GIT_INDEX_FILE", "")
    is_ours = os.path.realpath(index.parent) == os.path.realpath(_git_folder(top))
    rows = _rows(git(top, "ls-files", "--stage", "-z", variables={"GIT_INDEX_FILE": str(index)} if is_ours else {}))
    if conflicted := next((name for (_, _, stage), name in rows if stage != "0"), None):
        raise GitError(f"{conflicted} has a conflict. Resolve it, and stage the file")
    return [TrackedFile(name, mode, found) for (mode, found, _), name in rows]


def sizes_of(top: Path, files: Sequence[TrackedFile]) -> list[int]:
    hint = "A partial clone holds only what it has checked out: clone without `--filter`"
    try:
        answers = git(top, "cat-file", "--batch-check=%(objectsize)", stdin=_request(files)).splitlines()
    except GitError as error:
        raise GitError(f"{error}. {hint}") from None
    if lacking := next((file for file, answer in zip(files, answers, strict=True) if not answer.isdigit()), None):
        raise GitError(f"the repository lacks that version of {lacking.name}. {hint}")
    return list(map(int, answers))


def contents_of(top: Path, sizes: dict[TrackedFile, int]) -> Iterator[tuple[TrackedFile, bytes]]:
    """As git stores them, with no filter applied. They are read in batches, which bounds the memory."""
    batches: list[list[TrackedFile]] = []
    total = _BATCH_BYTES
    for file, size in sizes.items():
        if total >= _BATCH_BYTES:
            batches.append([])
            total = 0
        batches[-1].append(file)
        total += size
    for batch in batches:
        output, end = git(top, "cat-file", "--batch", stdin=_request(batch)), -1
        for file in batch:
            start = output.index(b"\n", end + 1) + 1
            end = start + sizes[file]
            yield file, output[start:end]


def _request(files: Sequence[TrackedFile]) -> bytes:
    return "".join(f"{file.object}\n" for file in files).encode()


def _rows(listing: bytes) -> list[tuple[list[str], str]]:
    rows = (row.partition("\t") for row in os.fsdecode(listing).split("\0")[:-1])
    return [(fields.split(), name) for fields, _, name in rows]


def _git_folder(top: Path) -> Path:
    return Path(os.fsdecode(git(top, "rev-parse", "--absolute-git-dir").removesuffix(b"\n")))


def _being_merged(top: Path) -> list[str]:
    """A merge with no conflict runs its hook before it writes that file, and names the commits in variables."""
    with suppress(OSError):
        return (_git_folder(top) / "MERGE_HEAD").read_text(encoding="ascii").split()
    named = (name.removeprefix("GITHEAD_") for name in os.environ if name.startswith("GITHEAD_"))
    return [commit for name in named if (commit := _commit(top, name))]


def _commit(top: Path, revision: str) -> str | None:
    """None if there is no such commit."""
    if "\n" in revision or "\r" in revision:
        return None
    # On stdin, a name that begins with a dash is no option.
    answer = git(top, "cat-file", "--batch-check", stdin=os.fsencode(revision) + b"^{commit}\n").split()
    return answer[0].decode() if len(answer) == 3 and answer[1] == b"commit" and answer[2].isdigit() else None


def _known_commit(top: Path, revision: str) -> str:
    try:
        if commit := _commit(top, revision):
            return commit
    except GitError:
        _git_folder(top)  # If the repository itself is at fault, this says so.
    start, dots, end = revision.partition("..")
    if dots and "/" not in (start[-1:], end[:1]) and not end.startswith("."):
        meant = f"{start or 'HEAD'}...{'' if end == 'HEAD' else end}"
        raise GitError(f"`{revision}` is a range of commits. To compare with where the branch began, write `{meant}`")
    raise _missing(top, f"git knows no commit `{revision}`", "Check its name, or fetch it")


def _missing(top: Path, problem: str, remedy: str) -> GitError:
    if git(top, "rev-parse", "--is-shallow-repository").strip() == b"true":
        return GitError(f"{problem}. This is a shallow clone. {_FETCH_ALL}")
    return GitError(". ".join(filter(None, (problem, remedy))))
