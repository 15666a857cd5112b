"""How often a sync happens in a step, on average, wherever in a round of steps the run began and ended."""

from __future__ import annotations

from torchlint.confirm.child.protocol import FEWEST_LAPS, Rhythm, Steps, Timeline


def per_step(timeline: Timeline, steps: Steps) -> float:
    """The mean of the steps after the first. For work that comes in rounds, no less than its mean over whole rounds.

    A rollout before every 32 steps has a first round in the set-up, and a validation has its last after the last step.
    """
    return _per_call(timeline, steps) * steps.calls


def _per_call(timeline: Timeline, steps: Steps) -> float:
    _, measured, after, _ = timeline
    if not measured.syncs:
        return 0
    plain, rhythm = measured.syncs / (steps.count - 1), _whole_rhythm(timeline, steps)
    is_periodic = max(rhythm.first, 2) <= rhythm.longest_pause and _goes_on(timeline, steps)
    # Where all steps cost the same, lines only take turns, as those for a prompt and for a token do.
    if is_periodic and not steps.is_steady:
        return max(plain, _over_rounds(rhythm))
    if steps.is_cut:
        # Seen once, it could come back at any time. Its round is at least as long as the wait for it, or since.
        return (
            measured.syncs / max(rhythm.first, steps.count - rhythm.first)
            if rhythm.times == 1 and not steps.is_steady
            else plain
        )
    return max(plain, (measured.syncs + after.syncs) / steps.count) if after.laps >= FEWEST_LAPS else plain


def at_the_end(timeline: Timeline, steps: Steps) -> float:
    """As `per_step`, for the last steps: work that began late counts in full, and work that is over not at all."""
    rhythm = _whole_rhythm(timeline, steps)
    if rhythm.times > 1 and not _goes_on(timeline, steps):
        return 0
    return _over_rounds(rhythm) * steps.calls if began_late(timeline, steps) else per_step(timeline, steps)


def began_late(timeline: Timeline, steps: Steps) -> bool:
    rhythm = _whole_rhythm(timeline, steps)
    recurs = rhythm.times >= FEWEST_LAPS or 0 < rhythm.longest_pause <= steps.calls
    return recurs and rhythm.first > rhythm.longest_pause and _goes_on(timeline, steps)


def _goes_on(timeline: Timeline, steps: Steps) -> bool:
    """Whether its next turn was not yet overdue when the run ended."""
    rhythm = _whole_rhythm(timeline, steps)
    return steps.count - rhythm.last <= rhythm.longest_pause


def _over_rounds(rhythm: Rhythm) -> float:
    return rhythm.later_syncs / (rhythm.last - rhythm.first)


def _whole_rhythm(timeline: Timeline, steps: Steps) -> Rhythm:
    """With the set-up, and with what followed the last step unless that was cut off."""
    before, measured, after, rhythm = timeline
    if before.syncs and measured.syncs:
        pause = max(rhythm.longest_pause, rhythm.first)
        rhythm = Rhythm(rhythm.times + 1, 0, rhythm.last, pause, before.syncs, measured.syncs)
    return rhythm.then(steps.count, after.syncs) if after.syncs and not steps.is_cut else rhythm
