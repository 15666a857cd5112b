"""What multiplies a cost within one step, and the words for it."""

from __future__ import annotations

from torchlint.project import questions
from torchlint.project.multipliers import Multiplier
from torchlint.project.summary import Unit
from torchlint.project.terms import NOTHING
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import Heat, place_of
from torchlint.semantic.heat.project import ask


def multiplier(facts: Facts, found: Heat) -> Multiplier | None:
    """The loop for whose every layer, sample, token or parameter the code runs, in its function or in a caller."""
    return None if found.is_cold else ask(facts, questions.multiplier, found.spot)


def unit_at(facts: Facts, found: Heat) -> Unit | None:
    times = multiplier(facts, found)
    return times and times.unit


def with_multiplier(facts: Facts, found: Heat, why: str) -> str:
    """Adds the multiplier to the sentence that says why the code is hot."""
    times = multiplier(facts, found)
    if times is None or not why:
        return why
    # A loop that only counts may stand around another caller than the one that the message has named.
    is_own = not times.hop.file and found.spot.loop != NOTHING
    if times.unit is Unit.PASS and not is_own:
        return why
    place = place_of(facts, times.hop)
    each = f"pass of the loop at {place}" if times.unit is Unit.PASS else f"{times.unit.name.lower()} ({place})"
    return f"{why}. The cost repeats for each {each}"
