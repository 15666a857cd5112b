"""Whether a tensor's device is shown to have float64. Apple's GPUs lack it, and so may others."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.proofs.ancestry import ancestry
from torchlint.knowledge.switches import Switch
from torchlint.queries import query
from torchlint.semantic.bindings.sources import sources
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import has_switch
from torchlint.values import Kind


def has_float64(facts: Facts, tensor: cst.BaseExpression) -> bool:
    """Whether it comes from something that the file sends to CUDA, and from nothing that is sent anywhere else."""
    return _places(facts, tensor) - {"cpu"} == {"cuda"} and not has_switch(facts, Switch.OTHER_BACKEND)


def _places(facts: Facts, tensor: cst.BaseExpression) -> frozenset[str]:
    return frozenset(name for part in ancestry(facts, tensor) for name in _sent_to(facts, part))


def _sent_to(facts: Facts, node: cst.CSTNode) -> frozenset[str]:
    call = facts.call(node)
    if call is None:
        return frozenset()
    if call.name in ("cuda", "cpu") and call.receiver is not None:
        return frozenset({call.name})
    device = call.keywords.get("device")
    if device is None and call.name == "to" and call.args:
        asked = facts.conversion(node)
        device = call.args[0] if asked is None or asked.opaque else asked.device
    return frozenset() if device is None else _backends(facts, device)


@query(frozenset())
def _backends(facts: Facts, device: cst.BaseExpression) -> frozenset[str]:
    """The names that the device may have, with an empty one for any that the file does not spell."""
    return frozenset(name for source in sources(facts, device) for name in _spelled(facts, source))


def _spelled(facts: Facts, node: cst.BaseExpression) -> frozenset[str]:
    call = facts.call(node)
    if call is not None and call.qualified == "torch.device" and call.args:
        return _backends(facts, call.args[0])
    if type(node) is cst.Attribute and node.attr.value == "device" and facts.value(node.value).kind is Kind.TENSOR:
        return _places(facts, node.value) or frozenset({""})
    text = node.raw_value if type(node) is cst.SimpleString else ""
    if type(node) is cst.FormattedString and node.parts and type(node.parts[0]) is cst.FormattedStringText:
        text = node.parts[0].value
    return frozenset({text.partition(":")[0]})
