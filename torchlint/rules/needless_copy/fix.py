"""TL405: `expand` in place of `repeat`."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.text import called, replace, written
from torchlint.fixing.proofs.ancestry import ancestry
from torchlint.fixing.proofs.edits import is_edited, is_edited_afterwards
from torchlint.fixing.proofs.kinds import is_likely_tensor
from torchlint.fixing.proofs.sizes import rank
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge import dtypes
from torchlint.knowledge.captures import Capture
from torchlint.semantic.bindings.chains import takers
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.bindings.sources import plain_elements
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import int_literal
from torchlint.syntax.positions import Span
from torchlint.wording import plural


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    call = facts.call(node)
    if call is None or call.subject is None or not is_likely_tensor(facts, tensor := call.subject):
        return None
    reads = list(filter(None, takers(facts, node)))
    if any((taker := consuming_call(facts, read)) and taker.op in dtypes.CAST_METHODS for read in reads):
        return None  # The cast would make the copies after all.
    # Autograd may save the view, where it saved a copy.
    if is_edited_afterwards(facts, tensor, node) or any(_is_added_to_itself(facts, tensor, read) for read in reads):
        return None
    views = (each.receiver for each in facts.calls_in(call.site.scope) if each.name in ("view", "view_as"))
    if any(view is not None and node in ancestry(facts, view) for view in views):
        return None  # A result takes the order of its first dense operand, which would be another.
    counts = call.operands[1:]
    counts = plain_elements(counts[0]) or counts if len(counts) == 1 else counts
    known = rank(facts, tensor)
    added = 0 if known is None else len(counts) - known
    if added < 0:
        return None
    sizes = [
        "-1" if at >= added and int_literal(count) == 1 else written(facts, count) for at, count in enumerate(counts)
    ]
    assumed = ["other code neither edits the tensor nor takes a `view` of a result"]
    assumed += [f"it has {plural(len(counts), 'dimension')}"] if known is None else []
    if call.receiver is None:
        edit = replace(facts, call.node, written(facts, tensor).then(called(".expand", *sizes).code))
    else:  # A chain of methods keeps its lines.
        span = facts.source.positions.span
        edit = Replacement(
            Span(span(call.node.func).end - len(call.name), span(node).end), called("expand", *sizes).code
        )
    return rewrite("Use `expand`", [edit], assumed, survives=Capture.ANY, on=[tensor])


def _is_added_to_itself(facts: Facts, tensor: cst.BaseExpression, read: cst.CSTNode) -> bool:
    """An op in place refuses an operand that overlaps its target."""
    statement = facts.tree.statement(read)
    return is_edited(facts, tensor, facts.tree.order(statement), facts.tree.last(statement))
