"""TL301: a tensor built from a Python sequence of tuples, lists, arrays or tensors."""

from __future__ import annotations

from torchlint.analysis import dtypes
from torchlint.analysis.calls import Call
from torchlint.analysis.heat import Level, heat
from torchlint.analysis.torch_table import FROM_DATA
from torchlint.analysis.transfers import Content, slow_content
from torchlint.findings import Severity
from torchlint.rule import Rule

_THROUGH_NUMPY = "Convert it with `np.array` first, and keep the dtype with `dtype=`"
_MESSAGES = {
    Content.ARRAYS: ("a list of arrays", "Join them with `np.array` or `np.stack` first"),
    Content.TENSORS: ("a list of tensors", "Use `torch.stack`"),
    Content.ROWS: ("a list of tuples or lists", _THROUGH_NUMPY),
    Content.COLUMN: ("a column of `zip(*rows)`", _THROUGH_NUMPY),
    Content.REPEATED: ("`[c] * n`", "Use `torch.full`, `zeros` or `ones` with `device=`"),
}


class TensorFromSequence(Rule):
    calls = frozenset({*FROM_DATA, *dtypes.LEGACY_TYPES, "new_tensor"})

    def check_call(self, call: Call) -> None:
        content = slow_content(self.facts, call)
        if content is None:
            return
        hot = heat(self.facts, call.node)
        if hot.level is not Level.NEVER:
            what, advice = _MESSAGES[content]
            summary = f"`{call.name}` reads {what} one element at a time"
            self.report(call.node, Severity.ERROR if hot.is_hot else Severity.INFO, summary, advice, hot)
