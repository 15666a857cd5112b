"""Whether two runs computed the same, to rounding.

The first values that differ must do so by no more than their dtype's rounding. Training can then make such a difference
grow. How far is measured, in a run of the original whose parameters start off by that rounding.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from torchlint.confirm.child.trial.exchange import Record, Result, Sketch
from torchlint.confirm.fixing import printed
from torchlint.confirm.fixing.runs import PRINTED, Values

RESULTS = frozenset(result.value for result in Result)
# For float64, float32, float16 and bfloat16, by epsilon. A sum of many terms rounds more than one op does, but the
# narrow dtypes add up in float32.
_TOLERANCES = {0: 1e-13, 2**-52: 1e-11, 2**-23: 2e-5, 2**-10: 4e-3, 2**-7: 2e-2}
_MARGIN = 16
"""How many times the drift of the shaken run another may drift."""
_MOST_DRIFT = 0.05
"""Losses and outputs that are further apart show nothing, however sensitive the program is."""
_SHARE_OF_MODEL = 0.1
"""A tensor of a model is measured against at least this much of the whole. Some gradients are only rounding error."""

_Place = tuple[str, str, int, int]
"""A process, a stream, a turn and a part."""


class Difference(NamedTuple):
    process: str
    stream: str
    turn: int
    before: Record | None
    after: Record | None
    size: float = math.inf
    """As a fraction of the original. It is infinite if more than the numbers differ."""
    is_chaotic: bool = False
    """Whether rounding alone moves the original too far for anything to be told."""


class _Deviation(NamedTuple):
    part: int
    size: float
    epsilon: float = 0
    digit: float = 0


@dataclass(slots=True)
class _Scan:
    differences: list[Difference] = field(default_factory=list)
    """The first of each stream."""
    rounding: float = 0
    """The epsilon of the coarsest values that were close but not equal, before any differed."""
    has_drifted: bool = False
    """Whether results of the program were among those."""


class Reference:
    """The values of the original."""

    def __init__(self, values: Values, shaken: Callable[[float], Values]) -> None:
        """`shaken` runs the original with its parameters off by a fraction."""
        self._values, self._shaken = values, shaken
        self._drifts: dict[float, dict[_Place, float]] = {}
        norms = defaultdict(list)
        for process, records in values.items():
            for record in records:
                for index, part in enumerate(record.parts):
                    if isinstance(part, Sketch):
                        norms[process, record.stream, index].append(part.norm)
        self._usual = {place: median(each) for place, each in norms.items()}
        self.streams = {record.stream for records in values.values() for record in records if record.parts}

    def differences(self, other: Values, streams: Collection[str]) -> tuple[list[Difference], bool]:
        """The first difference in each of these streams, earliest first. Also whether any values rounded otherwise."""
        plain = scan = self._scan(other, streams)
        if scan.differences and plain.rounding:
            scan = self._scan(other, streams, plain.rounding)
            size = min((each.size for each in scan.differences[:1]), default=math.inf)
            may_be_drift = size <= _MOST_DRIFT or (plain.has_drifted and size < math.inf)
            if may_be_drift and self.streams & RESULTS:
                scan = self._scan(other, streams, plain.rounding, self._drift(plain.rounding))
        return scan.differences, bool(plain.rounding)

    def last(self, stream: str) -> Iterator[Record]:
        """Of each process that has the stream."""
        for records in self._values.values():
            yield from [record for record in records if record.stream == stream][-1:]

    def _scan(
        self, other: Values, streams: Collection[str], rounding: float = 0, drift: dict[_Place, float] | None = None
    ) -> _Scan:
        scan = _Scan()
        for process in dict.fromkeys((*self._values, *other)):
            found: dict[str, Difference] = {}
            for old, new in self._pairs(process, other):
                record = old or new
                if record is None or record.stream not in streams or record.stream in found:
                    continue
                for part, size, epsilon, digit in self._deviations(process, old, new):
                    allowed = _tolerance(max(epsilon, rounding) if epsilon else 0) + (digit if rounding else 0)
                    drifted = _MARGIN * (drift or {}).get((process, record.stream, record.turn, part), 0)
                    is_chaotic = drifted > _MOST_DRIFT and record.stream in (Result.LOSS, Result.OUTPUT)
                    if size > max(allowed, _MOST_DRIFT if is_chaotic else drifted) or size == math.inf:
                        found[record.stream] = Difference(
                            process, record.stream, record.turn, old, new, size, is_chaotic
                        )
                        break
                    if size > _TOLERANCES[0] and not found:
                        scan.rounding = max(scan.rounding, epsilon)
                        scan.has_drifted |= record.stream in RESULTS
            scan.differences += found.values()
        return scan

    def _pairs(self, process: str, other: Values) -> Iterator[tuple[Record | None, Record | None]]:
        own = self._values.get(process, [])
        theirs = {(record.stream, record.turn): record for record in other.get(process, ())}
        # How far a loader's worker has read ahead when the run ends is a matter of chance.
        is_worker = process != PRINTED and "MainProcess" not in process
        may_lag = is_worker and not any(record.stream in (Result.LOSS, Result.PARAMETERS) for record in own)
        for record in own:
            if (twin := theirs.pop((record.stream, record.turn), None)) or not may_lag:
                yield record, twin
        if not may_lag:
            yield from ((None, record) for record in theirs.values())

    def _deviations(self, process: str, old: Record | None, new: Record | None) -> Iterator[_Deviation]:
        if old is not None and new is not None and not old.parts:
            return
        if old is None or new is None or len(old.parts) != len(new.parts):
            yield _Deviation(0, math.inf)
            return
        whole = math.hypot(*(part.norm for part in old.parts if isinstance(part, Sketch)))
        least = _SHARE_OF_MODEL * whole if old.stream in (Result.GRADIENTS, Result.PARAMETERS) else 0
        for index, (a, b) in enumerate(zip(old.parts, new.parts, strict=True)):
            if isinstance(a, Sketch) and isinstance(b, Sketch):
                # A mean that is nearly 0 for once has the error of its terms.
                yield _deviation(index, a, b, max(least, self._usual[process, old.stream, index]))
            elif isinstance(a, str) and isinstance(b, str) and printed.wording(a) == printed.wording(b):
                pairs = zip(printed.numbers(a), printed.numbers(b), strict=False) if a != b else ()
                yield from (_deviation(index, x, y, 0) for x, y in pairs)
            else:
                yield _Deviation(index, math.inf)

    def _drift(self, rounding: float) -> dict[_Place, float]:
        """For each place, the most that its stream had deviated by then in the shaken run."""
        if rounding not in self._drifts:
            shaken, drift = self._shaken(rounding), {}
            most: dict[tuple[str, str, int], float] = defaultdict(float)
            for process in self._values:
                for old, new in self._pairs(process, shaken):
                    for part, size, *_ in self._deviations(process, old, new) if old else ():
                        assert old is not None
                        place = process, old.stream, part
                        most[place] = max(most[place], size if size < math.inf else 0)
                        drift[process, old.stream, old.turn, part] = most[place]
            self._drifts[rounding] = drift
        return self._drifts[rounding]


def _deviation(part: int, old: Sketch, new: Sketch, least: float) -> _Deviation:
    """The original's dtype sets the tolerance, so a fix that narrows one is found out."""
    if old.form != new.form:
        return _Deviation(part, math.inf)
    distance = math.dist(old.numbers, new.numbers) if old.numbers != new.numbers else 0
    scale = max(old.norm, least) or new.norm or 1
    return _Deviation(part, distance / scale, old.epsilon, 1.001 * max(old.digit, new.digit) / scale)


def _tolerance(epsilon: float) -> float:
    return _TOLERANCES[max(known for known in _TOLERANCES if known <= epsilon)]


def is_void(record: Record) -> bool:
    """Whether it has nothing but NaN and infinity, in which any two runs would agree."""
    sketches = [part for part in record.parts if isinstance(part, Sketch)]
    return bool(sketches) and not any(part.is_finite or part.norm for part in sketches)
