"""What a program printed, as values to compare."""

from __future__ import annotations

import linecache
import re
from collections import Counter

from torchlint.confirm.child.trial.exchange import Record, Sketch
from torchlint.confirm.tracing import Run

_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.(\d*))?(?:e([-+]?\d{1,2}))?(?!\d)")
# Progress bars and times of day.
_PASSING = re.compile(r"[\r\x1b]|\d:\d\d")
# A fix changes times and memory for the better, and two runs may well print the same time.
_MEASURES = re.compile(
    r"\b(?:time|timeit|datetime)\b.*\bimport\b|\bimport\b.*\b(?:time|timeit|datetime)\b"
    r"|elapsed_time|memory_(?:allocated|reserved|stats|summary)|profiler"
)
_EPSILON = 2**-23


def printed_records(output: str, run: Run) -> list[Record]:
    """Lines that differ only in their numbers are one stream. There are none if the output cannot be relied on."""
    files = {frame.filename for frames, _ in run.trace.sites for frame in frames}
    is_mixed = sum(any(counts.ops for _, counts in trace.sites) for trace in run.processes) > 1
    if is_mixed or any(_MEASURES.search(line) for name in files for line in linecache.getlines(name)):
        return []
    turns, records = Counter[str](), []
    for line in output.replace("\r\n", "\n").split("\n"):
        if line.strip() and not _PASSING.search(line):
            stream = wording(line)
            turns[stream] += 1
            records.append(Record(stream, turns[stream], [line]))
    return records


def wording(text: str) -> str:
    """The text without its numbers, and without the spaces that pad them."""
    return "".join(_NUMBER.sub("#", text).split())


def numbers(text: str) -> list[Sketch]:
    found = []
    for match in _NUMBER.finditer(text):
        value, is_whole = float(match[0]), match[1] is None and match[2] is None
        digit = 0 if is_whole else 10.0 ** (int(match[2] or 0) - len(match[1] or ""))
        found.append(Sketch("[]", [value], abs(value), 0 if is_whole else _EPSILON, digit=digit))
    return found
