"""Streams the events of a Chrome trace from its file, or says why the file is none."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import ijson

from torchlint.errors import UsageError, cause
from torchlint.files.discovery import is_trace_name
from torchlint.profile.building import NoTrace, trace_of
from torchlint.profile.events import Trace
from torchlint.wording import size

MAX_BYTES = 2 * 10**9
"""Of the JSON text, also where it is packed."""
HOW_TO_RECORD = "Record one with `torchlint profile -- python train.py`, or torch.profiler's `export_chrome_trace`"

_GZIP = b"\x1f\x8b"
_MOST_NESTING = 2000
"""ijson needs memory for the square of the depth."""
_TOO_MANY_DIGITS = b"0" * 2000
"""ijson crashes on an integer that Python will not parse: one of over 4,300 digits, which two chunks may share."""
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_HUGE_NUMBER = "is not valid: a number in it is too large to read"
# By how a file starts, what it is instead. The first that matches holds.
_OTHER_FILES = {
    # marshal's codes for a dict, and for the tuple that is its first key.
    rb"[\xfb{][\xa9)]\x03": "is a cProfile file, which has no timeline of the GPU",
    rb"(?s)[^{].*(Self CPU|ncalls)": "is a table of totals, which has no timeline of the GPU",
    rb"\xff\xfe|\xfe\xff": "is UTF-16 text, and the profiler writes its traces in UTF-8",
    rb"$": "is empty",
    rb"[^\[{]": "is not a trace in JSON",
}
_NO_BACKSLASH = "Replace the backslashes in its paths with `/`, or record it again with a newer torch"

OnBytes = Callable[[int, int], None]
"""Is told how many bytes have been read, and of how many."""


class BadTrace(UsageError):
    def __init__(self, path: Path, predicate: str, advice: str = HOW_TO_RECORD) -> None:
        super().__init__(f"{path} {predicate}. {advice}.")


def trace_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(each for each in path.iterdir() if is_trace_name(each) and each.is_file())
    if not found:
        raise BadTrace(path, "holds no .json or .json.gz file")
    return found


def read_trace(path: Path, on_bytes: OnBytes) -> Trace:
    """Raises `BadTrace`."""
    with _opened(path, on_bytes) as text:
        # Not `use_float`, under which an integer of more than 63 bits is an error.
        return trace_of(ijson.items(text, "traceEvents.item"))


def rank_of(path: Path) -> int | None:
    """The rank that wrote a trace. Kineto names it ahead of the events, so this seldom reads far."""
    with _opened(path, lambda done, total: None) as text:
        rank = next(ijson.items(text, "distributedInfo.rank"), None)
    return rank if type(rank) is int else None


def is_trace(path: Path) -> bool:
    """Whether it gets as far as a trace's events, which need not be whole."""
    try:
        with _opened(path, lambda done, total: None) as text:
            return ("traceEvents", "start_array", None) in ijson.parse(text)
    except BadTrace:
        return False


class _Text:
    """The file as valid UTF-8, which Kineto does not always write."""

    def __init__(self, path: Path, stream: IO[bytes], total: int, on_bytes: OnBytes) -> None:
        self._path, self._stream, self._total, self._on_bytes = path, stream, total, on_bytes
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")

    def read(self, count: int) -> bytes:
        chunk = self._stream.read(count)
        self._on_bytes(self._stream.tell(), self._total)
        if chunk.count(b"[") + chunk.count(b"{") - chunk.count(b"]") - chunk.count(b"}") > _MOST_NESTING:
            raise BadTrace(self._path, "is nested too deeply to be a trace")
        if _TOO_MANY_DIGITS in chunk.translate(_DIGITS_AS_ZEROS):
            raise BadTrace(self._path, _HUGE_NUMBER)
        return self._decoder.decode(chunk, final=count > 0 and not chunk).encode()


@contextmanager
def _opened(path: Path, on_bytes: OnBytes) -> Iterator[_Text]:
    try:
        with path.open("rb") as file:
            is_packed = file.peek(len(_GZIP)).startswith(_GZIP)
            stream: Any = gzip.GzipFile(fileobj=file) if is_packed else file
            # A gzip file's own figure of its size wraps at 4 GB, so it is unpacked once to be measured.
            total = stream.seek(MAX_BYTES + 1) if is_packed else stream.seek(0, io.SEEK_END)
            if total > MAX_BYTES:
                predicate = f"is larger than the limit of {size(MAX_BYTES)}{' when unpacked' * is_packed}"
                raise BadTrace(path, predicate, "Record fewer steps: five are enough")
            stream.seek(0)
            _check_start(path, stream.read(4096))
            stream.seek(0)
            yield _Text(path, stream, total, on_bytes)
    except NoTrace as error:
        raise BadTrace(path, str(error)) from None
    except (EOFError, ijson.JSONError) as error:
        raise _invalid(path, error) from None
    except (gzip.BadGzipFile, zlib.error):
        raise BadTrace(path, "is a damaged gzip file", "Copy it again, or record a new one") from None
    except io.UnsupportedOperation:
        raise BadTrace(path, "is a pipe, and a trace is read twice", "Save it to a file") from None
    except UnicodeError:
        raise BadTrace(path, "is not valid JSON: a string has half of a surrogate pair") from None
    except ArithmeticError:
        raise BadTrace(path, _HUGE_NUMBER) from None
    except OSError as error:
        raise BadTrace(path, f"cannot be read: {cause(error)}") from None


def _check_start(path: Path, head: bytes) -> None:
    head = head.removeprefix(codecs.BOM_UTF8).lstrip()
    for start, predicate in _OTHER_FILES.items():
        if re.match(start, head):
            raise BadTrace(path, predicate)


def _invalid(path: Path, error: Exception) -> BadTrace:
    detail = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
    if isinstance(error, EOFError) or "premature EOF" in detail or "Incomplete" in detail:
        return BadTrace(path, "is cut short", "Record it again, and let the program finish writing it")
    if "'\\'" in detail:
        return BadTrace(path, "is not valid JSON: a backslash, as of a Windows path, is not escaped", _NO_BACKSLASH)
    return BadTrace(path, f"is not valid JSON: {detail.splitlines()[0].partition('error: ')[2].rstrip('.') or detail}")
