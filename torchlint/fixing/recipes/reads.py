"""A read of one number from a tensor, and what a recipe that keeps it on the device must know of it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import libcst as cst

from torchlint.fixing.editing.lines import remove
from torchlint.fixing.editing.text import Text, written
from torchlint.fixing.proofs.autograd import needs_no_grad
from torchlint.fixing.proofs.edits import is_steady
from torchlint.fixing.proofs.kinds import is_likely_tensor, is_tensor
from torchlint.fixing.proofs.number_types import FLOAT, INT, Types, gives_float, number_types
from torchlint.fixing.proofs.tensors import exact_rank, may_be_on_host, visible_dtypes
from torchlint.fixing.rewrite import Replacement
from torchlint.queries import query
from torchlint.semantic.bindings.flow import is_unconditional
from torchlint.semantic.bindings.sources import single_use
from torchlint.semantic.bindings.variables import readers
from torchlint.semantic.effects.syncs import is_tensor_test, scalar_reads
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import descendants, path
from torchlint.values import Role


class NumberRead(NamedTuple):
    call: Call
    """`.item()`, `float()` or `int()`."""
    tensor: cst.BaseExpression
    """What is read, from before any `.detach()`, `.data` and `.cpu()`."""
    holder: cst.Assign | None
    """The line before its use, if that only gives it a name."""


def read_of(facts: Facts, node: cst.CSTNode) -> NumberRead | None:
    holder = single_use(facts, node) if type(node) is cst.Name else None
    if holder is not None:
        start = facts.tree.last(holder) + 1
        is_next = facts.tree.nodes[start] is facts.tree.parent(statement := facts.tree.statement(node))
        if not is_next or not is_steady(facts, holder.value, start, facts.tree.last(statement) - 1):
            return None
        node = holder.value
    call = facts.call(node)
    if call is None or len(call.operands) != 1 or call.keywords or call.unpacks_args:
        return None
    if call.qualified not in ("builtins.float", "builtins.int") and (call.name != "item" or call.args):
        return None
    tensor = _before_copies(facts, call.operands[0])
    if not is_likely_tensor(facts, tensor) or may_be_on_host(facts, tensor):
        return None
    if any(dtype and dtype.startswith("complex") for dtype in visible_dtypes(facts, tensor)):
        return None
    # `float()` of a parameter is how code takes numbers too.
    is_doubtful = call.name != "item" and facts.value(tensor).role is Role.INPUT and not is_tensor(facts, tensor)
    return None if is_doubtful else NumberRead(call, tensor, holder)


def _before_copies(facts: Facts, node: cst.BaseExpression) -> cst.BaseExpression:
    while True:
        step = facts.call(node)
        if step is not None and step.name in ("detach", "cpu") and step.receiver is not None and not step.node.args:
            node = step.receiver
        elif type(node) is cst.Attribute and node.attr.value == "data" and facts.value(node.value).tensor_like:
            node = node.value
        else:
            return node


def user_of(facts: Facts, read: Call) -> cst.CSTNode:
    """The statement that uses the read: its own, or the next after `name = read`."""
    statement = facts.tree.statement(read.node)
    target = statement.targets[0].target if type(statement) is cst.Assign and statement.value is read.node else None
    found = readers(facts, target) if type(target) is cst.Name else []
    return facts.tree.statement(found[0]) if len(found) == 1 and read_of(facts, found[0]) else statement


def removals(facts: Facts, reads: Iterable[NumberRead]) -> list[Replacement] | None:
    found = [remove(facts, read.holder) for read in reads if read.holder is not None]
    return None if None in found else list(filter(None, found))


def detached(facts: Facts, read: NumberRead) -> Text:
    is_plain = needs_no_grad(facts, read.tensor) or gives_float(number_types(facts, read.tensor)) is False
    return written(facts, read.tensor).then("" if is_plain else ".detach()")


def squeezed(facts: Facts, read: NumberRead, text: Text) -> Text:
    """`.item()` takes one element in any number of dimensions."""
    return text.then("" if exact_rank(facts, read.tensor) == 0 else ".squeeze()")


def read_types(facts: Facts, read: NumberRead) -> Types:
    return {"float": FLOAT, "int": INT}.get(read.call.name) or number_types(facts, read.tensor)


def rivals(facts: Facts, read: NumberRead) -> list[cst.CSTNode]:
    """The statements that read a number on every pass of the same loop, or read this very tensor."""
    loop = read.call.site.loop
    names = {path(part) for part in descendants(read.tensor) if facts.value(part).tensor_like} - {None}
    names = names if path(read.tensor) else set()
    found = _reads_of_pass(facts, loop) if loop is not None else {}
    return [statement for name in (None, *names) for statement in found.get(name, ())]


@query()
def _reads_of_pass(facts: Facts, loop: Loop) -> dict[str | None, list[cst.CSTNode]]:
    """The statements that read each tensor, and under None those that read any on every pass."""
    found: dict[str | None, list[cst.CSTNode]] = {}
    for node in facts.tree.under(loop.node):
        if type(node) is cst.If and _tests_tensor(facts, node, loop):
            found.setdefault(None, []).append(node)
        if type(node) in (cst.Call, cst.FormattedStringExpression, cst.BinaryOperation):
            site, call = facts.site(node), facts.call(node)
            if site.loop is not loop or site.cooling is not None:
                continue
            tensors = [read.tensor for read in scalar_reads(facts, node)]
            names: list[str | None] = [None] if tensors and is_unconditional(facts, node) else []
            tensors += [call.receiver] if call is not None and call.receiver and call.name in ("item", "cpu") else []
            names += filter(None, (path(_before_copies(facts, tensor)) for tensor in tensors))
            for name in names:
                found.setdefault(name, []).append(_reader(facts, node))
    return found


def _tests_tensor(facts: Facts, branch: cst.If, loop: Loop) -> bool:
    """Whether it branches on a tensor on every pass, which waits as a read does."""
    test = branch.test
    while isinstance(test, (cst.BooleanOperation, cst.UnaryOperation)):
        test = test.left if isinstance(test, cst.BooleanOperation) else test.expression
    return facts.site(test).loop is loop and is_unconditional(facts, test) and is_tensor_test(facts, test)


def _reader(facts: Facts, node: cst.CSTNode) -> cst.CSTNode:
    """The statement that uses what the node reads, or what a later step of the same expression does."""
    statement = facts.tree.statement(node)
    last = facts.call(statement.value) if type(statement) is cst.Assign else None
    return statement if last is None else user_of(facts, last)


@query()
def is_timed(facts: Facts, loop: Loop) -> bool:
    """A clock that each pass reads may rely on the read to wait for the device."""
    clocks = (call for call in facts.calls_in(loop) if facts.value(call.node).role is Role.CLOCK)
    return any(call.site.cooling is None for call in clocks) or any(
        is_timed(facts, inner) for inner in facts.loops_in(loop)
    )
