"""TL303: a tensor created on the host only to be moved."""

from __future__ import annotations

from torchlint.analysis import dtypes
from torchlint.analysis.calls import Call
from torchlint.analysis.heat import Level, heat
from torchlint.analysis.torch_table import MOVES
from torchlint.analysis.transfers import data_of, host_factory, repeated_upload, slow_content
from torchlint.findings import Severity
from torchlint.rule import Rule


class CreateThenMove(Rule):
    calls = MOVES

    def check_call(self, call: Call) -> None:
        facts = self.facts
        factory = host_factory(facts, call)
        if factory is None or slow_content(facts, factory) is not None:
            return
        hot = heat(facts, call.node)
        if hot.level is Level.NEVER or (hot.is_hot and repeated_upload(facts, call) is not None):
            return
        maker = "tensor" if factory.op in dtypes.LEGACY_TYPES else factory.name
        if data_of(factory) is None:
            summary = f"`{factory.name}` fills a tensor on the host, which is then uploaded"
        else:
            summary = f"`{factory.name}` builds a tensor on the host, which a second call then moves"
        advice = f"Pass `device=` to `torch.{maker}`" if maker == factory.name else "Use a factory that takes `device=`"
        self.report(call.node, Severity.WARNING if hot.is_hot else Severity.INFO, summary, advice, hot)
