"""A read of one number from a tensor, and what a recipe that keeps it on the device must know of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import libcst as cst

from torchlint.answers import remembered
from torchlint.fixing.editing.lines import remove
from torchlint.fixing.editing.text import Text, written
from torchlint.fixing.proofs.ancestry import alternatives
from torchlint.fixing.proofs.autograd import needs_no_grad
from torchlint.fixing.proofs.edits import is_steady
from torchlint.fixing.proofs.kinds import is_likely_tensor, is_tensor
from torchlint.fixing.proofs.tensors import may_be_on_host
from torchlint.fixing.rewrite import Replacement
from torchlint.knowledge import dtypes, ops
from torchlint.knowledge.ops import Returns
from torchlint.semantic.bindings.sources import single_use
from torchlint.semantic.bindings.variables import readers
from torchlint.semantic.effects.syncs import scalar_reads
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.sites import Loop
from torchlint.semantic.model.values import Grad, Kind, Role
from torchlint.semantic.summary.steps import is_backward
from torchlint.syntax.nodes import descendants, names_in, path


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
    is_plain = needs_no_grad(facts, read.tensor) or is_floating(facts, read.tensor) is False
    return written(facts, read.tensor).then("" if is_plain else ".detach()")


@remembered()
def is_floating(facts: Facts, node: cst.BaseExpression) -> bool | None:
    """Of a tensor or a number. None if the file does not show it."""
    answers = {_is_floating(facts, source) for source in alternatives(facts, node)} - {None}
    own = _is_floating(facts, node)
    return own if own is not None else answers.pop() if len(answers) == 1 else None


def _is_floating(facts: Facts, node: cst.BaseExpression) -> bool | None:
    value, call = facts.value(node), facts.call(node)
    if value.dtype is not None:
        return value.dtype == dtypes.FLOAT or dtypes.is_floating(value.dtype)
    is_loss = call is not None and call.qualified.startswith("torch.") and call.name.endswith(("_loss", "_entropy"))
    if is_loss or value.grad is Grad.LIKELY or (call is not None and call.runs_model) or is_backpropagated(facts, node):
        return True
    if type(node) is cst.Comparison:
        return False
    if type(node) is cst.UnaryOperation:
        return is_floating(facts, node.expression)
    if type(node) is cst.BinaryOperation:
        sides = [is_floating(facts, node.left), is_floating(facts, node.right)]
        return True if True in sides or type(node.operator) is cst.Divide else None if None in sides else False
    returns = ops.RESULTS.get(call.name) if call is not None else None
    if call is None or returns is None or call.subject is None or "dtype" in call.keywords:
        return None
    if returns in (Returns.FLOAT, Returns.BOOL, Returns.INDEX):
        return returns is Returns.FLOAT
    is_like_input = returns is Returns.SAME or call.name in ("sum", "max", "min")
    return is_floating(facts, call.subject) if is_like_input else None


def is_backpropagated(facts: Facts, node: cst.BaseExpression) -> bool:
    roots = (call for call in facts.calls_in(facts.site(node).scope) if is_backward(call))
    return type(node) is cst.Name and any(node.value in names_in(call.node) for call in roots)


def may_differ_in_rank(facts: Facts, reads: Iterable[NumberRead]) -> bool:
    """`.item()` takes one element in any number of dimensions, where `+=` and `stack` need the same in all."""
    found = {source for read in reads for source in alternatives(facts, read.tensor)}
    return len(found) > 1 and any(may_have_dimensions(facts, source) for source in found)


@remembered(False)
def may_have_dimensions(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether the file suggests that a tensor of one element is not 0-dim."""
    return any(_may_have_dimensions(facts, source) for source in alternatives(facts, node))


def _may_have_dimensions(facts: Facts, node: cst.BaseExpression) -> bool:
    rank, call, parent = facts.value(node).rank, facts.call(node), facts.tree.parent(node)
    if type(parent) is cst.AugAssign and parent.target is node:
        return may_have_dimensions(facts, parent.value)
    if rank is not None:
        return rank > 0
    if type(node) is cst.BinaryOperation:
        return may_have_dimensions(facts, node.left) or may_have_dimensions(facts, node.right)
    if call is not None and call.op in ops.POINTWISE:
        return any(may_have_dimensions(facts, operand) for operand in call.operands)
    if call is not None:
        return call.op in ops.REDUCTIONS and call.argument(1, "dim") is not None
    return type(node) is cst.Subscript and facts.value(node.value).kind is Kind.TENSOR


def is_read_anyway(facts: Facts, read: NumberRead, spared: Callable[[Facts, cst.CSTNode], object]) -> bool:
    """Whether each pass reads the same tensor in another statement too, which no fix would have `spared`."""
    site, own = read.call.site, facts.tree.statement(read.call.node)
    if site.loop is None or path(read.tensor) is None:
        return False
    names = {path(part) for part in descendants(read.tensor) if facts.value(part).tensor_like} - {None}
    others = (statement for name in names for statement in _reads_of_pass(facts, site.loop).get(name, ()))
    return any(statement is not own and not spared(facts, statement) for statement in others)


@remembered()
def _reads_of_pass(facts: Facts, loop: Loop) -> dict[str | None, list[cst.CSTNode]]:
    """The statements that read each tensor."""
    found: dict[str | None, list[cst.CSTNode]] = {}
    for node in facts.tree.under(loop.node):
        if type(node) in (cst.Call, cst.If, cst.FormattedStringExpression, cst.BinaryOperation):
            site, call = facts.site(node), facts.call(node)
            if site.loop is not loop or site.cooling is not None:
                continue
            tensors = [read.tensor for read in scalar_reads(facts, node)]
            tensors += [call.receiver] if call is not None and call.receiver and call.name in ("item", "cpu") else []
            statement = user_of(facts, call) if call is not None else facts.tree.statement(node)
            for tensor in tensors:
                found.setdefault(path(_before_copies(facts, tensor)), []).append(statement)
    return found


@remembered()
def is_timed(facts: Facts, loop: Loop) -> bool:
    """A clock that each pass reads may rely on the read to wait for the device."""
    clocks = (call for call in facts.calls_in(loop) if facts.value(call.node).role is Role.CLOCK)
    return any(call.site.cooling is None for call in clocks) or any(
        is_timed(facts, inner) for inner in facts.loops_in(loop)
    )
