"""Splits what a process does into phases and steps. Both are learnt on the way, and later events may revise them.

A step ends when its *keeper* acts: an optimizer, a model, or any backward pass. Each new keeper opens a phase. If an
earlier one acts again, all that came between was part of its step, as a generator's update is in a GAN.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from .call_paths import CallPath
from .intervals import Interval, joined
from .load import Load
from .protocol import FEWEST_LAPS, Clock, Rhythm, Steps, Tally, Timeline, TracedWait, Work
from .rounds import MOST_CALLS, calls_a_round

_MOST_IN_A_ROUND = 10
"""How often an optimizer may step before a second step of the first shows it to be a critic's."""


class Keeper(NamedTuple):
    number: int = 0
    name: str = ""


class Method(NamedTuple):
    """A method of a model, other than `forward`, that calls one of its layers."""

    filename: str
    rows: range

    def holds(self, wait: TracedWait) -> bool:
        return any(frame.filename == self.filename and frame.row in self.rows for frame in wait.path)


class _Phase:
    def __init__(self, keeper: Keeper, first: Interval, began: int) -> None:
        self.keeper, self.began, self.count = keeper, began, 1
        self.set_up, self.measured = first, Interval()
        self.rhythms: dict[TracedWait, Rhythm] = {}
        self.sizes: set[int] = set()
        """How many syncs its measured steps have had."""
        self.on_host = 0
        self._layers: dict[object, Rhythm] = {}
        self._was_taken_over = False

    def add(self, step: Interval, takes_over: bool) -> None:
        self.on_host += step.is_on_host()
        # A new optimizer comes with a set-up of its own. From the second on, that is recurring work.
        if takes_over and not self._was_taken_over:
            self._was_taken_over = True
            self.set_up.extend(step)
            return
        self.measured.extend(step)
        self.sizes.add(sum(tally.syncs for tally in step.waits.values()))
        for wait, tally in step.waits.items():
            self.rhythms[wait] = self.rhythms.get(wait, Rhythm()).then(self.count, tally.syncs)
        for layer in step.layers:
            self._layers[layer] = self._layers.get(layer, Rhythm()).then(self.count, 0)
        self.count += 1

    def calls(self, method: Method | None) -> float:
        """How often its keeper, a module, is called in a step."""
        outside = [rhythm for wait, rhythm in self.rhythms.items() if method and not method.holds(wait)]
        return calls_a_round(self._layers.values(), outside, self.count, not method and 0 not in self.sizes)


def _intervals(phases: list[_Phase]) -> Iterator[Interval]:
    return (interval for phase in phases for interval in (phase.set_up, phase.measured))


class StepCounter:
    def __init__(self) -> None:
        self.clock = Clock.NONE
        self.ends = 0
        """How often any keeper has acted."""
        self.launches = self.products = 0
        """The device's ops so far, and those among them that apply a model's weights."""
        self.load = Load()
        self.methods: dict[Keeper, Method] = {}
        self.touched: set[CallPath] = set()
        """The sites whose counts may have changed since a step last ended."""
        self.on_first_wait: Callable[[], None] = lambda: None
        self._lock = threading.RLock()
        self._phases: list[_Phase] = []
        self._rounds: Counter[Keeper] = Counter()
        """The most steps that a keeper has taken within one step of another."""
        self._open = Interval()
        self._settled: dict[CallPath, Work] = {}
        self._last: TracedWait | None = None
        self._products_at: dict[TracedWait, int] = {}

    @property
    def began(self) -> int:
        """`ends`, as it was when the first step of the running phase ended."""
        with self._lock:
            return next((phase.began for phase in reversed(self._phases) if self._is_own(phase)), self.ends)

    def waited(self, wait: TracedWait, drained: bool) -> None:
        with self._lock:
            is_first, is_lap = not self._products_at, self.products > self._products_at.get(wait, 0)
            self._open.add_wait(wait, Tally(1, drained or wait != self._last, is_lap, self.launches, self.launches))
            self._last, self._products_at[wait] = wait, self.products
        if is_first:
            self.on_first_wait()

    def applied(self, layer: object) -> None:
        """Weights were applied outside any model's call."""
        with self._lock:
            self._open.layers.add(layer)

    def called_on_host(self) -> None:
        with self._lock:
            self._open.host_calls += 1

    def end(self, clock: Clock, keeper: Keeper, takes_over: bool = False) -> None:
        """End a step. The clock is this counter's, or outranks it."""
        with self._lock:
            step, phases = self._close(), self._phases
            self.ends += 1
            if clock is not self.clock:
                self.clock, self._phases = clock, [_Phase(keeper, joined([*_intervals(phases), step]), self.ends)]
                return
            index = next((index for index, phase in enumerate(phases) if phase.keeper == keeper), None)
            if index is None:
                phases.append(_Phase(keeper, step, self.ends))
                return
            if inner := phases[index + 1 :]:
                self._rounds |= Counter({phase.keeper: phase.count for phase in inner})
                step = joined([*_intervals(inner), step])
                del phases[index + 1 :]
            phases[index].add(step, takes_over)

    def has_had(self, most: int) -> bool:
        """Whether the phase of the last keeper has so many steps, and is no part of another's step."""
        with self._lock:
            if not self._phases or self._phases[-1].count < most:
                return False
            last = self._phases[-1]
            calls = self._calls(last)
            may_be_in_round = calls == 1 and last.keeper in self.methods and 0 in last.sizes
            if last.count < (MOST_CALLS if may_be_in_round else most * calls):
                return False
            may_be_critic = self.clock is Clock.OPTIMIZER and last.count <= _MOST_IN_A_ROUND
            return len(self._phases) == 1 or (self._is_own(last) and not may_be_critic)

    def snapshot(self) -> list[Steps]:
        """The steps so far of each phase. There is at least one phase."""
        with self._lock:
            own = [phase for phase in self._phases if self._is_own(phase)]
            own = [phase for phase in own if self._is_loop(phase)] or own or self._phases[:1]
            # What lies before, between and after them.
            between = [Interval()]
            for phase in self._phases:
                between[-1].extend(phase.set_up)
                if phase in own:
                    between.append(Interval())
                else:
                    between[-1].extend(phase.measured)
            between[-1].extend(self._open.reconciled())
            if not own:
                return [Steps(waits=[(wait, Timeline(before=tally)) for wait, tally in between[0].waits.items()])]
            found, before = [], between[0].waits
            for index, phase in enumerate(own):
                following = own[index + 1].rhythms if index + 1 < len(own) else {}
                after = between[index + 1].waits
                theirs = {
                    wait: after.pop(wait) for wait in list(after) if wait in following and wait not in phase.rhythms
                }
                steps, host_calls = self._steps(phase, before, after), between[index + 1].host_calls
                # A later model that stays on the host ends no steps, but would on the device.
                is_phase = self.clock <= Clock.MODULE and host_calls >= FEWEST_LAPS
                found.append(replace(steps, on_host=steps.on_host + host_calls) if is_phase else steps)
                before = theirs
            return found

    def _steps(self, phase: _Phase, before: dict[TracedWait, Tally], after: dict[TracedWait, Tally]) -> Steps:
        measured = phase.measured.waits
        tallies = {
            wait: [part.get(wait, Tally()) for part in (before, measured, after)] for wait in before | measured | after
        }
        waits = [(wait, Timeline._make((*parts, phase.rhythms.get(wait, Rhythm())))) for wait, parts in tallies.items()]
        work = list(phase.measured.work.items())
        steps = Steps(self.clock, phase.count, work, waits, phase.keeper.name, is_steady=len(phase.sizes) == 1)
        return replace(steps, calls=self._calls(phase), on_host=phase.on_host)

    def _calls(self, phase: _Phase) -> float:
        return phase.calls(self.methods.get(phase.keeper)) if self.clock <= Clock.MODULE else 1

    def _is_loop(self, phase: _Phase) -> bool:
        """Two calls of a model may be two pieces of set-up, unless the same sync comes with each."""
        if phase.count >= FEWEST_LAPS or self.clock is Clock.OPTIMIZER:
            return True
        following = [each.set_up for each in self._phases[self._phases.index(phase) + 1 :]]
        return any(wait in each.waits for each in (phase.set_up, [*following, self._open][0]) for wait in phase.rhythms)

    def _is_own(self, phase: _Phase) -> bool:
        """Whether it is more than what follows the last step of another."""
        return phase.count > max(self._rounds[phase.keeper], 1)

    def _close(self) -> Interval:
        step, self._open, self._last = self._open.reconciled(), Interval(), None
        step.load = self.load.take()
        while self.touched:
            path = self.touched.pop()
            now, before = Work(path.counts.ops, path.counts.casts, path.counts.bytes), self._settled.get(path, Work())
            if now != before:
                self._settled[path] = now
                step.add_work(path.frames[0] if path.frames else None, now.plus(before, -1))
        return step
