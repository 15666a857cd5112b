"""Whether a wait can be taken away. The answer is yes only where no copy is left that may count on it.

Two kinds of copy count on a later wait: a non-blocking download, and a non-blocking upload of pinned memory that is
edited afterwards. So may work on another stream.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

import libcst as cst

from torchlint.knowledge import names
from torchlint.knowledge.switches import Switch
from torchlint.project import questions
from torchlint.project.summary import Gist
from torchlint.queries import query
from torchlint.semantic.bindings.sources import attribute_values
from torchlint.semantic.bindings.variables import owner
from torchlint.semantic.effects.copies import calls
from torchlint.semantic.effects.copies.buffers import Buffer, buffer_of, is_unseen, pinned_buffers
from torchlint.semantic.effects.copies.graph import generators, with_callees, with_callers, with_siblings
from torchlint.semantic.effects.syncs import is_synchronize
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import ask, has_switch, has_switch_elsewhere, number, only_does
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.values import Kind, Place

_STREAM_CALLS = frozenset({"stream", "Stream", "set_stream"})


def may_guard_copy(facts: Facts, sync: cst.CSTNode) -> bool:
    """Whether a copy in flight may count on this sync, so that to remove, defer or thin it out could cause a race.

    `sync` is any node that waits: `synchronize()`, `.item()`, a blocking move, a test. The answer is True for every
    node of a function that can run while such a copy is in flight. A copy that another file leaves in flight counts on
    a `synchronize()` here, and on any other sync if that file has no wait of its own.
    """
    call = facts.call(sync)
    scope = owner(facts, sync)
    is_deliberate = call is not None and (is_synchronize(facts, call) or only_does(facts, call, Gist.WAITS))
    if is_deliberate and (_is_started_elsewhere(facts, scope) or has_switch_elsewhere(facts, Switch.USES_STREAMS)):
        return True
    if is_deliberate and _reads_unseen_result(facts, scope):
        return True
    return (
        has_switch_elsewhere(facts, Switch.NEVER_WAITS) and _is_started_elsewhere(facts, scope)
    ) or scope in _exposed(facts)


def _is_started_elsewhere(facts: Facts, scope: Scope) -> bool:
    return ask(facts, questions.may_await_download, number(facts, scope)) or (
        has_switch_elsewhere(facts, Switch.PINS_BUFFERS) and has_switch(facts, Switch.COPIES_ASYNC)
    )


def can_be_non_blocking(facts: Facts, upload: Call) -> bool:
    """Whether `non_blocking=True` on this blocking upload is shown to cause no race.

    `upload` is a call of `to`, `cuda` or `copy_`, or one that builds a tensor on the GPU from Python data and would be
    split into a build and a move. It must not be a download, its source must not be pinned memory that may be edited
    later, and no other copy may count on the wait that it makes today.
    """
    copy = calls.transfer(facts, upload)
    if upload.name == "cpu" or (copy is not None and (calls.may_download(facts, copy) or _may_go_astray(facts, copy))):
        return False
    # MPS does not copy pageable memory before it returns, so the source may be freed under the copy.
    if upload.name != "cuda" and re.search(r"""["'.]mps\b""", facts.code):
        return False
    if copy is not None and may_be_refilled(facts, copy.source):
        return False
    return not _is_started_elsewhere(facts, owner(facts, upload.node)) and not may_guard_copy(facts, upload.node)


def _may_go_astray(facts: Facts, copy: calls.Transfer) -> bool:
    """Whether it follows another tensor, which may be on the CPU, and may itself be on the GPU."""
    asked = facts.conversion(copy.call.node)
    is_open = asked is not None and asked.place is not Place.DEVICE
    return is_open and facts.value(copy.source).place is not Place.HOST


def may_be_refilled(facts: Facts, source: cst.BaseExpression) -> bool:
    """Whether what is uploaded here may be pinned memory that is edited afterwards."""
    buffer = buffer_of(facts, source)
    origins = (buffer, *(buffer_of(facts, pin.receiver) for pin in buffer.pins if pin.receiver is not None))
    if any(each.is_batch or each.is_drawn or each.is_foreign for each in origins) and hands_out_reused_memory(facts):
        return True
    is_foreign = buffer.is_foreign or (buffer.is_attribute and _is_set_elsewhere(facts, source))
    if buffer.pins and (buffer.is_handed_out or buffer.is_attribute):
        return True
    if (is_foreign or buffer.is_attribute or buffer.is_batch) and has_switch_elsewhere(facts, Switch.PINS_BUFFERS):
        return True
    if any(pin.receiver is not None and _is_pinned_again(facts, buffer, pin.receiver) for pin in buffer.pins):
        return True
    may_be_pinned = bool(buffer.pins) or buffer.is_batch or is_foreign
    return may_be_pinned and any(_may_follow(facts, buffer, source, edit) for edit in buffer.edits)


@query()
def hands_out_reused_memory(facts: Facts) -> bool:
    """Whether the file gives away pinned memory that it keeps and may edit, as a `collate_fn` with one buffer does.

    It may come back as a batch of any loader or iterator. Pinning that batch makes no copy of it.
    """
    return any(
        (buffer.is_left_to_edit or (buffer.is_passed_on and buffer.edits)) and _is_long_lived(facts, buffer)
        for buffer in pinned_buffers(facts)
    )


def _is_long_lived(facts: Facts, buffer: Buffer) -> bool:
    """False if each call, or each pass of a loop, pins memory of its own and then fills it."""
    scopes = {pin.site.scope for pin in buffer.pins}
    if _outlives_call(buffer) or any(owner(facts, edit) not in scopes for edit in buffer.edits):
        return True
    if buffer.is_left_to_edit and any(pin.site.loop is None for pin in buffer.pins):
        return True
    repeated: list[cst.CSTNode] = [loop.node for edit in buffer.edits for loop in facts.site(edit).loops()]
    repeated += (outer for edit in buffer.edits for outer in facts.tree.around(edit, cst.Lambda))
    return any(not facts.tree.contains(outer, pin.node) for outer in repeated for pin in buffer.pins)


def _is_set_elsewhere(facts: Facts, node: cst.BaseExpression) -> bool:
    stored = attribute_values(facts)
    return any(
        type(part) is cst.Attribute and part.attr.value not in stored and type(facts.tree.parent(part)) is not cst.Call
        for each in (node, *buffer_of(facts, node).edits)
        for part in facts.tree.under(each)
    )


def _is_pinned_again(facts: Facts, buffer: Buffer, receiver: cst.BaseExpression) -> bool:
    """`pin_memory()` makes no copy of what is pinned already."""
    before = buffer_of(facts, receiver)
    return before is not buffer and bool(before.pins and before.edits)


def _may_follow(facts: Facts, buffer: Buffer, upload: cst.CSTNode, edit: cst.CSTNode) -> bool:
    """False if the edit comes first, and each pass has memory of its own."""
    tree = facts.tree
    if len(buffer.scopes) > 1 or _outlives_call(buffer) or buffer.is_foreign or tree.order(edit) >= tree.order(upload):
        return True
    loops = (loop.node for loop in facts.site(upload).loops() if tree.contains(loop.node, edit))
    return any(not tree.contains(loop, made) for loop in loops for made in buffer.bindings)


def _outlives_call(buffer: Buffer) -> bool:
    return buffer.is_attribute or buffer.is_captured


@query()
def unsettled(facts: Facts) -> list[tuple[Call, Buffer]]:
    """The file's copies that need a later wait, each with its CPU memory."""
    found = []
    for copy in calls.non_blocking(facts):
        if calls.may_download(facts, copy):
            is_in_place = facts.value(copy.source).kind is Kind.MODULE
            buffer = buffer_of(facts, copy.into or copy.call.node)
            found.append((copy.call, Buffer(is_attribute=True) if is_in_place else buffer))
        if may_be_refilled(facts, copy.source):
            found.append((copy.call, buffer_of(facts, copy.source)))
    return found


def _started_unseen(facts: Facts) -> Iterator[tuple[Call, Buffer]]:
    """The calls after which other code or another stream may be at work."""
    # Asked last, since a file that asks it needs a second check in a project that has such copies.
    is_async = partial(has_switch_elsewhere, facts, Switch.COPIES_ASYNC)
    for buffer in pinned_buffers(facts):
        if buffer.is_handed_out or ((buffer.edits or buffer.is_attribute) and is_async()):
            yield buffer.pins[0], buffer
    for call in facts.tables.calls.values():
        if call.name in _STREAM_CALLS or calls.may_hold(facts, call.keywords.get("async_op")):
            yield call, Buffer(is_attribute=True)
        elif any(_is_cpu(facts, given.value) for given in call.node.args) and is_unseen(facts, call) and is_async():
            yield call, buffer_of(facts, call.node)


def _is_cpu(facts: Facts, node: cst.BaseExpression) -> bool:
    value = facts.value(node)
    return value.place is Place.HOST and value.kind in (Kind.DEVICE, Kind.STRING)


def _reads_unseen_result(facts: Facts, scope: Scope) -> bool:
    """Whether the function takes for a CPU tensor what unseen code has made of a GPU tensor."""
    for call in facts.calls_in(scope):
        arguments = (facts.value(argument.value) for argument in call.node.args)
        if any(value.tensor_like and value.place is not Place.HOST for value in arguments) and is_unseen(facts, call):
            readers = (each.receiver for each in facts.calls_in(scope) if each.name == "numpy" and each.receiver)
            result = buffer_of(facts, call.node)
            if any(buffer_of(facts, read) is result and not _is_moved(facts, read) for read in readers):
                return True
    return False


def _is_moved(facts: Facts, node: cst.BaseExpression) -> bool:
    return any((asked := facts.conversion(part)) and asked.downloads for part in facts.tree.under(node))


@query()
def _exposed(facts: Facts) -> set[Scope]:
    """The functions that can run while something of this file is in flight."""
    started = [*unsettled(facts), *_started_unseen(facts)]
    if not started:
        return set()
    holders: set[Scope] = set()
    for call, buffer in started:
        scopes = {call.site.scope, *buffer.scopes}
        if _outlives_call(buffer) or buffer.is_handed_out or not generators(facts).isdisjoint(scopes):
            scopes = with_callers(facts, (each for scope in scopes for each in with_siblings(scope)))
            if any(_is_called_implicitly(facts, scope) for scope in scopes):
                return {facts.tables.definitions.module, *facts.tables.definitions.functions.values()}
        holders |= scopes
    return with_callees(facts, holders)


def _is_called_implicitly(facts: Facts, scope: Scope) -> bool:
    """Whether any code may run it without naming it."""
    is_special = scope.name.endswith("__") and scope.name not in names.CONSTRUCTORS
    return (is_special or scope.name == "forward" or scope.is_property) and not facts.callers(scope)
