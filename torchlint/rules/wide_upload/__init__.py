"""TL306: bytes that are widened to floats before an upload, or narrowed from floats after a download."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.criteria import (
    CONFIRMED,
    INCONCLUSIVE,
    Criterion,
    Evidence,
    Ruling,
    absent,
)
from torchlint.findings import Severity
from torchlint.knowledge import dtypes, names, ops
from torchlint.rules import Rule
from torchlint.rules.wide_upload.downloads import download_behind
from torchlint.semantic.bindings.chains import chain
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.bindings.uses import uses
from torchlint.semantic.bindings.variables import readers
from torchlint.semantic.effects.transfers import uploaded
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import last_name, only_index, path, words
from torchlint.syntax.tree import children
from torchlint.values import Place
from torchlint.wording import plural

_WIDE = frozenset({"float32", "float64", dtypes.DEFAULT})


class WideUpload(Rule):
    calls = frozenset({*ops.MOVES, *ops.FROM_DATA, *dtypes.LEGACY_TYPES, "astype", "byte", "uint8"})

    def check_call(self, call: Call) -> None:
        facts = self.facts
        if call.qualified == "numpy.uint8" or _cast(facts, call.node) == "uint8":
            self._check_download(call)
        sent = uploaded(facts, call)
        if sent is None:
            return
        steps, asked = list(chain(facts, sent)), facts.conversion(call.node)
        # A copy that does not block converts on the device.
        in_one = _widens(facts, call.node) and not (asked and asked.non_blocking)
        is_narrowed = _narrows(facts, steps[0]) and not (in_one and _cast(facts, steps[0]) == "uint8")
        if is_narrowed or any(facts.value(step).place is Place.DEVICE for step in steps):
            return
        if facts.value(call.node).place is not Place.DEVICE and all(
            facts.value(s).place is not Place.HOST for s in steps
        ):
            return  # It may only line up two devices.
        widened = next((at for at, step in enumerate(steps) if _widens(facts, step)), -1 if in_one else None)
        if widened is None or any(_shrinks(facts, step) for step in steps[: max(widened, 0)]):
            return
        is_scaled = any(_scales_bytes(facts, step) for step in steps) or _is_scaled(facts, call.node)
        if (is_scaled or _are_bytes(facts, steps[widened + 1 :])) and (hot := heat(facts, call.node)).is_hot:
            how = "as it uploads them" if widened < 0 else "before they are uploaded"
            summary = f"Bytes are widened to floats on the CPU {how}, so at least four times as much is sent"
            self.report(call.node, Severity.WARNING, summary, "Upload the bytes, and cast and scale on the GPU", hot)

    def _check_download(self, narrowing: Call) -> None:
        download = download_behind(self.facts, narrowing)
        if download is not None and (hot := heat(self.facts, download.node)).is_hot:
            summary = "Floats are copied to the CPU and only then narrowed to bytes, so several times as much is sent"
            advice = "Scale, clamp and cast to `torch.uint8` on the GPU, and copy the bytes"
            # Beside what made it, one image takes no time to copy.
            named = (word for step in chain(self.facts, download.node) for word in words(last_name(step)))
            severity = (
                Severity.WARNING if any(word in ("video", "videos", "frames") for word in named) else Severity.INFO
            )
            self.report(download.node, severity, summary, advice, hot)


def _cast(facts: Facts, node: cst.CSTNode) -> str | None:
    """The dtype that a call of torch's or of NumPy's asks for."""
    if (call := facts.call(node)) is None:
        return None
    if (asked := facts.conversion(node)) is not None:
        return asked.dtype
    named = call.args[0] if call.name == "astype" and call.args else call.keywords.get("dtype")
    spelled = last_name(named) or facts.value(named).text
    return dtypes.ATTRIBUTES.get(spelled) or dtypes.LEGACY_TYPES.get(call.op)


def _widens(facts: Facts, node: cst.CSTNode) -> bool:
    return _cast(facts, node) in _WIDE or (type(node) is not cst.Call and _scales_bytes(facts, node))


def _narrows(facts: Facts, node: cst.CSTNode) -> bool:
    return _cast(facts, node) in ("uint8", "bool", *dtypes.HALVES)


def _shrinks(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether it may make fewer floats of the floats, which can be less to send than the bytes."""
    if type(node) is cst.Subscript:
        return any(type(part.slice) is cst.Slice and bool(children(part.slice)) for part in node.slice)
    call = facts.call(node)
    return call is not None and (call.name in ops.REDUCTIONS or call.name in ops.PRODUCTS or "pool" in call.name)


def _scales_bytes(facts: Facts, node: cst.CSTNode | None) -> bool:
    """Whether it divides by 255 or by half of that, as only bytes are."""
    call = facts.call(node)
    if type(node) is cst.BinaryOperation:
        divides, multiplies, number = type(node.operator) is cst.Divide, type(node.operator) is cst.Multiply, node.right
    elif type(node) is cst.AugAssign:
        divides, multiplies, number = type(node.operator) is cst.DivideAssign, False, node.value
    elif call is not None and call.args:
        divides, multiplies, number = call.name in ("div", "div_"), call.name in ("mul", "mul_"), call.args[-1]
    else:
        return False
    if multiplies and type(number) is cst.BinaryOperation:
        return _scales_bytes(facts, number)
    return divides and facts.value(number).const in (255, 127.5)


def _is_scaled(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether a reader of it, or of a view of it, divides by 255."""
    statement = facts.tree.parent(node)
    target = statement.targets[0].target if type(statement) is cst.Assign else None
    for read in (*(readers(facts, target) if type(target) is cst.Name else [node]), *_entry_reads(facts, node)):
        while (taker := consuming_call(facts, read)) is not None and taker.op in ops.VIEWS:
            read = taker.node
        if _scales_bytes(facts, taker.node if taker else facts.tree.parent(read)):
            return True
    return False


def _entry_reads(facts: Facts, node: cst.CSTNode) -> list[cst.CSTNode]:
    """The later reads of the entries of a dict or a list that the node fills, by a comprehension or under one key."""
    parent, statement = facts.tree.parent(node), facts.tree.statement(node)
    if type(statement) is not cst.Assign or statement.value not in (node, parent):
        return []
    target = statement.targets[0].target
    is_one = type(target) is cst.Subscript and parent is statement
    if not is_one and type(parent) not in (cst.DictComp, cst.ListComp):
        return []
    holder = target.value if type(target) is cst.Subscript else target
    later = uses(facts, facts.site(node).scope, path(holder) or "", facts.tree.last(statement) + 1)
    entries = (entry for use in later if type(entry := facts.tree.parent(use.node)) is cst.Subscript)
    # A key that is a loop's variable stands for all keys.
    is_any = type(target) is not cst.Subscript or type(only_index(target)) is cst.Name
    return [entry for entry in entries if is_any or last_name(entry) == last_name(target)]


def _are_bytes(facts: Facts, steps: list[cst.BaseExpression]) -> bool:
    for step in steps:
        dtype = _cast(facts, step) or facts.value(step).dtype
        if dtype in dtypes.EXACT or type(step) is cst.BinaryOperation:
            return dtype == "uint8"
        if type(step) is cst.Call and last_name(step) in names.BYTE_READERS:
            return True
    return False


def _judge(evidence: Evidence) -> Ruling:
    if evidence.inside.float_downloads:
        return Ruling(
            CONFIRMED, f"it downloaded floats {plural(evidence.inside.float_downloads, 'time')}", evidence.inside
        )
    counts = evidence.near(lambda counts: counts.uploads)
    if counts.widened_uploads:
        return Ruling(CONFIRMED, f"it uploaded widened bytes {plural(counts.widened_uploads, 'time')}", counts)
    if counts.float_uploads:
        return Ruling(INCONCLUSIVE, "it uploaded floats that torch had not widened, though NumPy may have", counts)
    return absent(counts, "it uploaded no floats")


CRITERION = Criterion(_judge, needs="the dtype of the data", lowers=("bytes",))
