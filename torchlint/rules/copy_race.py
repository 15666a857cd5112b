"""TL107: CPU memory that is used while a non-blocking copy is in flight."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.criteria import CONFIRMED, REFUTED, Criterion, Evidence, Ruling
from torchlint.findings import Severity
from torchlint.rules import Rule
from torchlint.semantic.effects.copies.races import races
from torchlint.wording import plural

_OR_WAIT = ". Or, if there is a GPU, record an event after the copy and call its `synchronize()` before this line"


class CopyRace(Rule):
    once_per_statement = True

    def visit_Module(self, node: cst.Module) -> None:
        for race in races(self.facts):
            copy = self.quote(race.copy.node, f"a non-blocking `{race.copy.name}`")
            if (scope := race.copy.site.scope) is not self.facts.site(race.node).scope and scope.name:
                copy += f" in `{scope.title}`"
            if race.is_download:
                summary = f"This uses CPU memory that {copy} may not have filled yet"
                advice = "Make that download blocking"
            else:
                summary = f"This edits pinned memory that {copy} may still be uploading"
                advice = "Make that upload blocking"
            advice += _OR_WAIT
            self.report(race.node, Severity.ERROR, summary, advice)


def _judge(evidence: Evidence) -> Ruling:
    counts = evidence.inclusive + evidence.around
    if counts.races:
        return Ruling(CONFIRMED, f"it used memory with a copy in flight {plural(counts.races, 'time')}", counts)
    return Ruling(REFUTED, "no copy was in flight when it ran", counts)


CRITERION = Criterion(_judge, needs="the copy that comes before it", lowers=("races",))
