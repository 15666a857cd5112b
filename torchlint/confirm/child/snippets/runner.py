"""Runs a snippet under the tracer, and then its fix on the same inputs."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import torch

from ....evidence.counts import Probe
from .. import timing
from ..cuda import unchecked
from ..lines import LineCounter
from ..protocol import Trace
from ..recorder import Recorder
from ..tracer import Tracer
from .blanks import FilledMemory
from .comparison import compare
from .harness import Harness
from .inputs import Inputs
from .job import FixOutcome, Lifting, Rehearsal, Snippet, SnippetOutcome, Variant
from .limits import TooSlow, limited_time
from .search import Choices, search

_LONGEST_ERROR = 160
_ATTEMPTS, _ATTEMPTS_WITH_A_FALLBACK = 300, 40


@dataclass(frozen=True, slots=True)
class _Attempt:
    harness: Harness
    trace: Trace
    error: str
    progress: int

    @property
    def options(self) -> dict[str, int]:
        return {path: len(guesses) for path, guesses in self.harness.inputs.options.items()}


class SnippetRunner:
    def __init__(self, device: str, recorder: Recorder, probes: Collection[Probe]) -> None:
        self._is_real = device == "cuda"
        self._recorder, self._lines = recorder, LineCounter(())
        self._tracer = Tracer(device, recorder, self._lines, probes)

    def run(self, snippet: Snippet) -> SnippetOutcome:
        if snippet.rehearsal is not None:
            return self._perform(snippet, snippet.rehearsal)
        failure = ""
        for number, lifting in enumerate(snippet.liftings):
            budget = _ATTEMPTS if lifting is snippet.liftings[-1] else _ATTEMPTS_WITH_A_FALLBACK
            choices, before = search(partial(self._attempt, snippet, lifting, lifting.original), budget)
            if not before.error:
                after = self._attempt(snippet, lifting, lifting.fixed, choices) if lifting.fixed else None
                return self._outcome(before, after, Rehearsal(number, choices, after.error if after else ""))
            failure = before.error
        return SnippetOutcome(failure=failure)

    def _perform(self, snippet: Snippet, rehearsal: Rehearsal) -> SnippetOutcome:
        lifting = snippet.liftings[rehearsal.lifting]
        before = self._attempt(snippet, lifting, lifting.original, rehearsal.choices)
        if before.error:
            return SnippetOutcome(failure=before.error)
        if rehearsal.failed_fix:
            return self._outcome(before, replace(before, trace=Trace(), error=rehearsal.failed_fix), rehearsal)
        after = self._attempt(snippet, lifting, lifting.fixed, rehearsal.choices) if lifting.fixed else None
        return self._outcome(before, after, rehearsal)

    def _outcome(self, before: _Attempt, after: _Attempt | None, rehearsal: Rehearsal) -> SnippetOutcome:
        fix = self._check(before, after) if after else None
        return SnippetOutcome(before.trace, "", before.harness.inputs.assumptions(), fix, rehearsal)

    def lost_device(self) -> str:
        """The error after which CUDA runs nothing more in this process, if there was one."""
        try:
            with self._recorder.aside():
                torch.cuda.synchronize()
        except RuntimeError as error:
            return _describe(error)
        return ""

    def _attempt(self, snippet: Snippet, lifting: Lifting, variant: Variant, choices: Choices) -> _Attempt:
        recorder, device = self._recorder, torch.device("cuda", 0)
        inputs = Inputs(lifting.hints, choices, device, self._untraced)
        harness = Harness(snippet, variant, inputs, device, self._untraced)
        recorder.reset([snippet.watch.filename])
        self._lines.reset([snippet.watch])
        error, progress = "", 0
        try:
            with limited_time(), FilledMemory(), self._tracer.tracing(), self._lines.counting():  # type: ignore[no-untyped-call]
                harness.run()
        except (Exception, TooSlow) as raised:
            error, progress = _describe(raised), _progress(raised, harness)
        # A copy, because notes on the inputs still point at these counts.
        trace = copy.deepcopy(Trace(recorder.snapshot(), [visits for _, visits in self._lines.watched]))
        if not error and any(counts.mixed for _, counts in trace.sites):
            error, progress = "CUDA would reject a tensor for being on the wrong side", len(harness.code.co_code)
        return _Attempt(harness, trace, error, progress)

    @contextmanager
    def _untraced(self) -> Iterator[None]:
        with self._recorder.aside(), self._lines.counting(False):
            yield

    def _check(self, before: _Attempt, after: _Attempt) -> FixOutcome:
        if after.error:
            return FixOutcome(after.trace, False, f"It failed on the same inputs: {after.error}.")
        agrees, reason = compare(before.harness.seen, after.harness.seen)
        if not self._is_real:
            return FixOutcome(after.trace, agrees, reason)
        try:
            with unchecked():
                timings = timing.compare([before.harness.replay, after.harness.replay], torch.cuda.synchronize)
        except Exception:
            # Code that edits its inputs need not bear a second run on them.
            timings = []
        return FixOutcome(after.trace, agrees, reason, tuple(timings))


def _describe(error: BaseException) -> str:
    text = str(error).partition("\n")[0][:_LONGEST_ERROR].rstrip(".")
    return text if isinstance(error, TooSlow) else f"{type(error).__name__}: {text}".removesuffix(": ")


def _progress(error: BaseException, harness: Harness) -> int:
    """The offset of the snippet's instruction that raised."""
    traceback = error.__traceback__
    while traceback is not None and traceback.tb_frame.f_code is not harness.code:
        traceback = traceback.tb_next
    return traceback.tb_lasti if traceback else 0
