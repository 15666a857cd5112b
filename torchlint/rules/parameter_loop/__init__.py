"""TL204: elementwise work on each parameter in turn."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.criteria import (
    Criterion,
    grows_with_laps,
)
from torchlint.findings import Severity
from torchlint.knowledge import names, ops
from torchlint.project.context import Level
from torchlint.project.summary import Gist
from torchlint.queries import query
from torchlint.rules import Rule
from torchlint.semantic.bindings.chains import mentions
from torchlint.semantic.bindings.sources import definition, plain_elements
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.heat.project import only_does
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.model.sites import Loop
from torchlint.semantic.summary.gists import ARITHMETIC, FREE_OPS
from torchlint.syntax.nodes import descendants, last_name, names_in, path
from torchlint.values import Kind, Place, Role

_LISTINGS = ("parameters", "named_parameters", "state_dict")


class ParameterLoop(Rule):
    def visit_For(self, node: cst.For) -> None:
        self._check(node, node.body)

    def visit_CompFor(self, node: cst.CompFor) -> None:
        loop = self.facts.loop(node)
        if loop is not None and isinstance(loop.node, (cst.ListComp, cst.GeneratorExp)):
            self._check(node, loop.node.elt)

    def _check(self, node: cst.For | cst.CompFor, body: cst.CSTNode) -> None:
        facts, loop = self.facts, self.facts.loop(node)
        if loop is None or not _lists_parameters(facts, node):
            return
        work = [each for each in _work(facts, loop, body) if not _is_for_one(facts, each, loop)]
        if not work or mentions(facts, node, names.BATCHED_FORMS):
            return
        hot = heat(facts, loop.node)
        # A moving average is made for every step, though its caller is not seen.
        if hot.level is Level.STEP or (hot.level is Level.UNKNOWN and _averages(facts, node, work)):
            summary = "This loop launches its ops once for each of a model's tensors"
            if any(last_name(each).endswith("norm") for each in work):
                advice = "Take all the norms at once, with `torch._foreach_norm`"
            else:
                advice = "Work on lists of tensors with `torch._foreach_*`, such as `_foreach_lerp_` to average floats"
            self.report(loop.node, Severity.WARNING, summary, advice, hot)


def _lists_parameters(facts: Facts, node: cst.For | cst.CompFor) -> bool:
    if any(facts.value(part).role is Role.STATE for part in descendants(node.target)):
        return True
    if not _lists_any(facts, facts.site(node).scope):
        return False
    variables = (part for part in descendants(node.iter) if type(part) is cst.Name)
    listings = (
        facts.call(part)
        for whole in (node.iter, *(definition(facts, name) for name in variables))
        for part in descendants(whole)
    )
    return any(call is not None and call.name in _LISTINGS for call in listings)


@query()
def _lists_any(facts: Facts, scope: Scope) -> bool:
    return any(call.site.scope is scope for call in facts.calls_named(_LISTINGS))


def _work(facts: Facts, loop: Loop, body: cst.CSTNode) -> list[cst.CSTNode]:
    """The ops on each pass that have a form for lists. None of them if the loop does something else with tensors."""
    tensors, found = names_in(loop.target), []
    for node in facts.tree.under(body):
        if type(node) is cst.Assign and names_in(node.value) & tensors:
            tensors |= {name for target in node.targets if (name := path(target.target))}
        call, site = facts.call(node), facts.site(node)
        if (
            type(node) in (cst.For, cst.While, cst.Break, cst.Return)
            or type(getattr(node, "operator", None)) is cst.MatrixMultiply
        ):
            return []
        if call is not None and call.op in ops.RANDOM:
            return []  # Noise has no form for lists.
        if site.cooling is not None or not (call or type(node) in (cst.AugAssign, cst.BinaryOperation)):
            continue
        if call is None:
            if _computes(facts, node, tensors):
                found.append(node)
        elif _updates_pair(facts, call, loop):
            found.append(node)
        elif not (given := [it for it in (*call.operands, *call.keywords.values()) if _is_among(facts, it, tensors)]):
            continue
        elif _has_list_form(call, given) or any(only_does(facts, call, Gist.COMPUTES, each) for each in given):
            found.append(node)
        elif not (call.name in FREE_OPS or call.name in ("append", "add") or call.qualified.startswith("builtins.")):
            return []
    return found


def _has_list_form(call: Call, given: list[cst.BaseExpression]) -> bool:
    """`given` are its operands that are tensors of this pass. To `add` one to a set is no op."""
    is_op = bool(call.op) or ops.is_in_place(call.name) or call.receiver in given
    return is_op and (call.op or call.name) in ops.FOREACH and "dim" not in call.keywords and not call.callees


def _is_for_one(facts: Facts, node: cst.CSTNode, loop: Loop) -> bool:
    """Whether it is under `if name == "..."`."""
    tests = (
        branch.test
        for branch, child in facts.tree.climb(node, cst.If)
        if child is branch.body and facts.tree.contains(loop.node, branch)
    )
    compared = (test.comparisons[0] for test in tests if type(test) is cst.Comparison)
    return any(type(each.operator) is cst.Equal and type(each.comparator) is cst.SimpleString for each in compared)


def _updates_pair(facts: Facts, call: Call, loop: Loop) -> bool:
    """Whether it hands a tensor of one model, and its twin of another, to a function that is run for its effect."""
    pair = plain_elements(loop.target) if last_name(loop.iterable) == "zip" else None
    is_statement = type(facts.tree.parent(call.node)) is cst.Expr and not call.op and not call.qualified
    return is_statement and pair is not None and {*map(path, pair)} == {*map(path, call.args)} and len(pair) == 2


def _computes(facts: Facts, node: cst.CSTNode, tensors: set[str]) -> bool:
    if type(node) is cst.AugAssign:
        return (_is_among(facts, node.target, tensors) and type(node.target) is not cst.Name) or _is_state(
            facts, node.target
        )
    sides = (node.left, node.right) if type(node) is cst.BinaryOperation and type(node.operator) in ARITHMETIC else ()
    return any(_is_among(facts, side, tensors) for side in sides)


def _is_state(facts: Facts, node: cst.CSTNode) -> bool:
    return facts.value(node).role is Role.STATE


def _is_among(facts: Facts, node: cst.BaseExpression, tensors: set[str]) -> bool:
    """Whether it is a tensor of this pass, and not a name or a size."""
    value = facts.value(node)
    if value.tensor_like:
        return value.place is not Place.HOST and bool(names_in(node) & tensors)
    return value.kind is Kind.UNKNOWN and last_name(node) in ("data", "grad") and bool(names_in(node) & tensors)


def _averages(facts: Facts, node: cst.For | cst.CompFor, work: list[cst.CSTNode]) -> bool:
    """Whether it blends two tensors, by `lerp` or with weights `w` and `1 - w`."""
    if any(call.name in names.SAVING for call in facts.calls_in(facts.site(node).scope)):
        return False  # It merges checkpoints.
    complements = (part for part in facts.tree.under(node) if type(part) is cst.BinaryOperation)
    return any(last_name(each).startswith("lerp") for each in work) or any(
        type(part.operator) is cst.Subtract and facts.value(part.left).const == 1 for part in complements
    )


CRITERION = Criterion(grows_with_laps, spans_loop=True, lowers=("syncs", "ops"))
