"""TL304: the same unchanged tensor uploaded again and again."""

from __future__ import annotations

from torchlint.analysis.calls import Call
from torchlint.analysis.heat import heat
from torchlint.analysis.torch_table import MOVES
from torchlint.analysis.transfers import Repeat, repeated_upload, viewed
from torchlint.findings import Severity
from torchlint.rule import Rule

_ADVICE = {
    Repeat.IN_LOOP: "Move it once, before the loop",
    Repeat.KEPT_ON_HOST: "Keep it on the device: in a module, with `register_buffer(..., persistent=False)`",
}


class RepeatedTransfer(Rule):
    calls = MOVES

    def check_call(self, call: Call) -> None:
        repeat = repeated_upload(self.facts, call)
        if repeat is None or call.receiver is None:
            return
        hot = heat(self.facts, call.node)
        if hot.is_hot:
            summary = (
                f"{self.quote(viewed(self.facts, call.receiver), 'A tensor')} does not change, but is moved each time"
            )
            self.report(call.node, Severity.WARNING, summary, _ADVICE[repeat], hot)
