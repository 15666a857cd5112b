"""TL202: a Python builtin that walks a device tensor."""

from __future__ import annotations

from torchlint.analysis.calls import Call
from torchlint.analysis.heat import Level, heat, on_device
from torchlint.findings import Severity
from torchlint.rule import Rule

_METHODS = {"sum": ".sum(0)", "max": ".max()", "min": ".min()", "any": ".any()", "all": ".all()", "sorted": ".sort()"}


class BuiltinReduce(Rule):
    calls = frozenset(_METHODS)

    def check_call(self, call: Call) -> None:
        if not call.qualified.startswith("builtins.") or call.unpacks_args or not call.args:
            return
        if (len(call.args) > 1 and call.name != "sum") or not on_device(self.facts, call.args[0]):
            return
        hot = heat(self.facts, call.node)
        if hot.level is not Level.NEVER:
            cost = "launches an op" if call.name == "sum" else "waits for the device"
            summary = f"Builtin `{call.name}` {cost} for each element of {self.quote(call.args[0])}"
            severity = Severity.INFO if hot.is_cold else Severity.ERROR
            self.report(call.node, severity, summary, f"Use the tensor's `{_METHODS[call.name]}`", hot)
