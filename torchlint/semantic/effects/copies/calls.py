"""The calls that copy between devices, pin memory, share it or write to it."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.knowledge import dtypes, names, ops
from torchlint.queries import query
from torchlint.semantic.bindings.sources import attribute_values, given, sources
from torchlint.semantic.bindings.variables import reach
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import descendants, last_name, words
from torchlint.values import Kind, Place

VIEW_ATTRIBUTES = frozenset({"data", "T", "mT", "real", "imag"})
BORROWERS = frozenset({"frombuffer", "from_dlpack", "from_file", "memmap", "ndarray", "as_array"})
"""The functions that make a tensor or an array in memory that something else owns."""
_FLAG_POSITIONS = {"to": 2, "cuda": 1, "type": 1, "copy_": 1, "_foreach_copy_": 2}
_KEEP_ELEMENTS = ops.RESHAPES | {"requires_grad_", "detach_", "share_memory_"}
_ARRAY_EDITS = frozenset({"fill", "itemset"})
_EDIT_ARGUMENT = frozenset({"copyto", "putmask", "fill_diagonal", "shuffle", "readinto", "recv_into"})
_HOST_WORDS = frozenset({"cpu", "host", "offload"})


class Transfer(NamedTuple):
    """A call of `to`, `cuda` or `copy_`, or of unseen code that is given `non_blocking`."""

    call: Call
    source: cst.BaseExpression
    into: cst.BaseExpression | None
    """The tensor that `copy_` fills."""
    device: cst.BaseExpression | None
    """What says where the result goes: a device, or a tensor that is there."""
    flag: cst.BaseExpression | None
    """The argument for `non_blocking`, or the `**options` that may hold it."""


def transfer(facts: Facts, call: Call) -> Transfer | None:
    is_known = call.name in _FLAG_POSITIONS and (call.receiver is not None or call.qualified.startswith("torch."))
    if call.callees or not (is_known or "non_blocking" in call.keywords) or not call.operands:
        return None
    flag = call.keywords.get("non_blocking")
    if not is_known:
        places = (each for each in call.args[1:] if _is_device(facts, each))
        source = call.args[0] if call.args else call.operands[0]
        return Transfer(call, source, None, call.keywords.get("device") or next(places, None), flag)
    first, *rest = call.operands
    position = _FLAG_POSITIONS[call.name] - (call.name == "_foreach_copy_")
    if call.name == "to" and len(rest) == 2 and _is_truth(facts, rest[1]):
        position = 1  # `to(other, True)`
    unpacked = (each.value for each in call.node.args if each.star == "**" and "non_blocking" in facts.code)
    flag = flag or (rest[position] if position < len(rest) else next(unpacked, None))
    if call.name.endswith("copy_"):
        filler = call.argument(1, "src", "other")
        return None if filler is None else Transfer(call, filler, first, None, flag)
    asked = facts.conversion(call.node)
    if asked is not None and not (asked.moves or asked.opaque):
        return None
    return Transfer(call, first, None, call.argument(1, "device", "other"), flag)


def _is_device(facts: Facts, node: cst.BaseExpression) -> bool:
    is_typed = facts.value(node).kind in (Kind.DEVICE, Kind.STRING)
    return is_typed or names.has_word(words(last_name(node)), names.DEVICE_WORDS)


def _is_truth(facts: Facts, node: cst.BaseExpression) -> bool:
    value = facts.value(node)
    is_named = not {"blocking", "async"}.isdisjoint(words(last_name(node)))
    return is_named or (value.kind is Kind.NUMBER and value.dtype == "bool")


def may_hold(facts: Facts, flag: cst.BaseExpression | None) -> bool:
    """Whether an argument may be true."""
    return flag is not None and not all(last_name(source) == "False" for source in sources(facts, flag))


def asks_for_gpu(node: cst.CSTNode) -> bool:
    """Whether a test is about there being a GPU."""
    named = (getattr(part, "raw_value", "") or last_name(part) for part in descendants(node))
    return any(name.lower() in names.ON_GPU or name == "is_available" for name in named)


@query()
def non_blocking(facts: Facts) -> list[Transfer]:
    """The file's transfers that may not wait."""
    calls = facts.tables.calls.values() if "non_blocking" in facts.source.text else facts.calls_named(_FLAG_POSITIONS)
    return [found for call in calls if (found := transfer(facts, call)) and may_hold(facts, found.flag)]


def may_download(facts: Facts, copy: Transfer) -> bool:
    if facts.value(copy.source).place is Place.HOST or copy.call.name == "cuda":
        return False
    if copy.into is not None:
        return facts.value(copy.into).place is not Place.DEVICE
    return copy.device is None or may_be_cpu(facts, copy.device)


@query(False)
def may_be_cpu(facts: Facts, device: cst.BaseExpression) -> bool:
    """Whether a device argument may be the CPU on a machine that has a GPU."""
    value, named, call = facts.value(device), words(last_name(device)), facts.call(device)
    if type(device) is cst.IfExp:
        arms = (may_be_cpu(facts, device.body), may_be_cpu(facts, device.orelse))
        return all(arms) if asks_for_gpu(device.test) else any(arms)
    if call is not None and call.qualified == "torch.device" and call.args:
        return may_be_cpu(facts, call.args[0])
    if value.place is Place.HOST or not _HOST_WORDS.isdisjoint(named):
        return True
    values = attribute_values(facts).get(device.attr.value, []) if type(device) is cst.Attribute else []
    if type(device) is cst.Name:
        values = [each for target in reach(facts, device).targets for each in given(facts, target)[0]]
    if any(may_be_cpu(facts, each) and not _is_fallback(facts, each) for each in values):
        return True
    is_named = names.has_word(named, names.DEVICE_WORDS)
    return not (is_named or value.place is Place.DEVICE or value.kind is Kind.NUMBER)


def _is_fallback(facts: Facts, device: cst.BaseExpression) -> bool:
    return any(asks_for_gpu(branch.test) for branch in facts.tree.around(device, cst.If))


def pins(facts: Facts, call: Call) -> bool:
    """Whether the call may give a tensor in pinned memory, other than by a download."""
    if call.name == "pin_memory":
        return True
    return facts.value(call.node).kind is not Kind.LOADER and may_hold(facts, call.keywords.get("pin_memory"))


def shared_operand(call: Call) -> cst.BaseExpression | None:
    """The operand whose memory the result may share, if it stays on the CPU."""
    is_library = call.qualified.startswith(("torch.", "numpy.")) or (call.receiver is not None and not call.callees)
    shares = call.name in ops.MAY_SHARE or call.name in dtypes.CAST_METHODS or call.name == "ascontiguousarray"
    return call.subject if is_library and shares and call.name != "pin_memory" else None


def written_operand(call: Call) -> cst.BaseExpression | None:
    """The tensor or array whose elements the call overwrites."""
    if call.callees:
        return None
    if "out" in call.keywords:
        return call.keywords["out"]
    if call.name in _EDIT_ARGUMENT:
        return call.args[0] if call.args else None
    is_edit = (ops.is_in_place(call.name) and call.name not in _KEEP_ELEMENTS) or call.name in _ARRAY_EDITS
    return call.subject if is_edit or last_name(call.keywords.get("inplace")) == "True" else None
