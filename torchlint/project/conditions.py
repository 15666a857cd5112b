"""Which branches the project closes: by a flag that every caller or the constructor fixes, or by an interval."""

from __future__ import annotations

from torchlint.project.context import Level
from torchlint.project.linker import Linker
from torchlint.project.objects import is_literal
from torchlint.project.summary import Condition
from torchlint.project.terms import NOTHING
from torchlint.queries import query
from torchlint.values import Role, Value


@query()
def most_heat(linker: Linker, file: str, number: int) -> Level:
    """The most that code under a condition can have, with those around that condition."""
    if number == NOTHING:
        return Level.STEP
    condition = linker.summaries[file].conditions[number]
    return min(most_heat(linker, file, condition.outer), lets_through(linker, file, condition))


def lets_through(linker: Linker, file: str, condition: Condition) -> Level:
    if linker.given.heats:
        return linker.given.coolings.get((condition.function, condition.spelled), Level.STEP)
    values = linker.values.term(file, condition.term)
    open_values = [value for value in values if _outcome(condition, value) is not (not condition.outcome)]
    if values and not open_values:
        return Level.NEVER
    is_interval = condition.outcome and not condition.literals and all(it.role is Role.SELDOM for it in open_values)
    return Level.SELDOM if values and is_interval else Level.STEP


def _outcome(condition: Condition, value: Value) -> bool | None:
    """How the test comes out for the value, if that is a literal."""
    if not is_literal(value):
        return None
    return value.const in condition.literals if condition.literals else bool(value.const)
