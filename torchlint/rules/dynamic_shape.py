"""TL104: an op whose result's shape depends on device values, in hot code."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.calls import Call
from torchlint.analysis.heat import heat
from torchlint.analysis.syncs import dynamic_shape, mask_index
from torchlint.findings import Severity
from torchlint.rule import Rule

_KEEP_SHAPE = "Keep the full shape, and use `torch.where` or `masked_fill`"
_ADVICE = {
    **dict.fromkeys(("nonzero", "argwhere", "where", "masked_select"), _KEEP_SHAPE),
    **dict.fromkeys(("unique", "unique_consecutive", "bincount"), "Count into a fixed size with `scatter_add_`"),
    "repeat_interleave": "Pass `output_size=`",
    "one_hot": "Pass `num_classes=`",
}


class DynamicShape(Rule):
    calls = frozenset(_ADVICE)

    def check_call(self, call: Call) -> None:
        if dynamic_shape(self.facts, call):
            self._report(call.node, f"`{call.op}`", _ADVICE[call.op])

    def visit_Subscript(self, node: cst.Subscript) -> None:
        mask = mask_index(self.facts, node)
        if mask is not None:
            self._report(node, f"Indexing with the mask {self.quote(mask, 'given')}", _KEEP_SHAPE)

    def _report(self, node: cst.CSTNode, how: str, advice: str) -> None:
        hot = heat(self.facts, node)
        if hot.is_hot:
            summary = f"{how} makes Python wait for the device, to learn the result's shape"
            self.report(node, Severity.WARNING, summary, advice, hot)
