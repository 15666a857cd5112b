"""Whether Python has a use for a value that no tensor could serve."""

from __future__ import annotations

import libcst as cst

from torchlint.knowledge import names
from torchlint.project.summary import GradMode
from torchlint.semantic.effects.fates import End, ends
from torchlint.semantic.effects.remedies import is_only_formatted, variable_reads
from torchlint.semantic.effects.syncs import Read, ReadAs, is_tensor_test
from torchlint.semantic.effects.transfers import waits_anyway
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat, is_in_training
from torchlint.semantic.heat.project import reads_loader, trains
from torchlint.semantic.heat.severity import is_check
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import last_name, names_in, only_index
from torchlint.values import Kind, Place


def is_hard_to_avoid(facts: Facts, read: Read) -> bool:
    """Whether it serves a check, the outside world or an evaluation, or is the report that a step hands back."""
    site = facts.site(read.node)
    if _is_complaint(facts, read) or _is_checked(facts, read) or End.OUTSIDE in ends(facts, read.node):
        return True
    is_handed_on = read.kind is ReadAs.LIST and ends(facts, read.node) <= {End.REPORTED, End.KEPT}
    if is_handed_on and (site.loop is None or not is_in_training(facts, heat(facts, read.node))):
        return True  # The results have to reach Python, and do so in one read.
    if read.kind is ReadAs.LIST and _lists_entry(facts, read):
        return True
    if site.loop is not None:
        is_inference = not reads_loader(facts, site.loop) and not is_in_training(facts, heat(facts, read.node))
        if is_inference and is_only_formatted(facts, read.node):
            return True  # To show its results is what such a loop is for.
        return (
            _is_result_of_batch(facts, read, site.loop)
            or _may_be_number(facts, read, site.loop)
            or waits_anyway(facts, site.loop)
        )
    if type(facts.tree.statement(read.node)) is not cst.Return:
        return False
    return trains(facts, site.scope) or not is_in_training(facts, heat(facts, read.node))


def _lists_entry(facts: Facts, read: Read) -> bool:
    """Whether inference lists one named part of its results, as in `found["scores"].tolist()`."""
    is_named = type(read.tensor) is cst.Subscript and facts.value(only_index(read.tensor)).kind is Kind.STRING
    return is_named and not is_in_training(facts, heat(facts, read.node))


def _may_be_number(facts: Facts, read: Read, loop: Loop) -> bool:
    """Whether it is one of a function's `**values`, as a logger takes them, and no caller is seen to pass a tensor."""
    rest = getattr(getattr(loop.site.scope.node, "params", None), "star_kwarg", None)
    is_keyword = rest is not None and rest.name.value in names_in(loop.iterable)
    return is_keyword and facts.value(read.tensor).place is not Place.DEVICE


def _is_result_of_batch(facts: Facts, read: Read, loop: Loop) -> bool:
    """Whether an evaluation reads it once for a batch, and does not just add it up or collect it."""
    statement = facts.tree.statement(read.node)
    is_collected = type(statement) is cst.AugAssign or any(
        last_name(call) in ("append", "update") for call in facts.tree.around(read.node, cst.Call)
    )
    is_evaluation = loop.site.grad_mode is GradMode.OFF and reads_loader(facts, loop)
    return is_evaluation and not is_collected


def _is_complaint(facts: Facts, read: Read) -> bool:
    """Whether a tensor is put in a warning, or printed once a test of one has found something and waited already."""
    if any(last_name(call) in names.COMPLAINTS for call in facts.tree.around(read.node, cst.Call)):
        return True
    branch = facts.tree.enclosing(read.node, cst.If) if read.kind is ReadAs.TEXT else None
    return branch is not None and is_tensor_test(facts, branch.test)


def _is_checked(facts: Facts, read: Read) -> bool:
    """Whether the number goes to a test that stops the run."""
    return any(use is not None and is_check(facts, use) for use in variable_reads(facts, read.node))
