"""TL801: the forward and the backward pass go under `no_sync()`, unless the optimizer steps after them."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.imports import is_builtin, spell
from torchlint.fixing.editing.lines import put_under
from torchlint.fixing.editing.names import fresh_name
from torchlint.fixing.editing.text import Precedence, string, written
from torchlint.fixing.proofs.edits import is_steady
from torchlint.fixing.proofs.effects import acts_between, holds, is_pure
from torchlint.fixing.proofs.surroundings import is_seen_anywhere
from torchlint.fixing.rewrite import Rewrite, rewrite
from torchlint.knowledge.switches import Switch
from torchlint.project.summary import Effects
from torchlint.queries import query
from torchlint.rules.missing_no_sync import may_be_skipped
from torchlint.semantic.bindings.sources import attribute_values, sources
from torchlint.semantic.bindings.uses import is_changed
from torchlint.semantic.bindings.variables import is_bound_before
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import call_does
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.summary.evidence import is_backward, is_optimizer, is_optimizer_step
from torchlint.syntax.nodes import descendants, last_name, path

_MOST_LINES = 20
_READS_GRADIENTS = ("grad", "parameters", "named_parameters", "unscale_")


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    backward = facts.call(node)
    loop = backward.site.loop if backward is not None and backward.op == "backward" else None
    if backward is None or loop is None or type(loop.node) is not cst.For:
        return None
    if is_seen_anywhere(facts, Switch.SPARES_REDUCTIONS) or is_seen_anywhere(facts, Switch.TUNES_REDUCTIONS):
        return None
    if may_be_skipped(facts, backward) or _does_caller_step(facts, backward.site.scope):
        return None  # The step would then use gradients that no pass has reduced.
    run, lines = _forward(facts, backward), list(loop.node.body.body)
    branch = _stepping_branch(facts, backward, lines)
    if run is None or branch is None or (model := path(run.node.func)) is None:
        return None
    first, last = (next(it for it in lines if facts.tree.contains(it, each.node)) for each in (run, backward))
    if not _is_known_at(facts, branch.test, first) or not _is_known_at(facts, run.node.func, first):
        return None
    if _may_read_gradients(facts, loop.node, branch, model) or holds(facts, loop.node, cst.Yield, cst.Await):
        return None
    library, flag = spell(facts, node, "contextlib"), fresh_name(facts, node, "skip_sync", branch)
    if library is None or flag is None or not is_builtin(facts, node, "hasattr"):
        return None
    steps, plain = written(facts, branch.test), f"{library.name}.nullcontext()"
    if all(last_name(each) == "DistributedDataParallel" for each in sources(facts, run.node.func)):
        header = [f"with {plain} if {steps.at(Precedence.BOOLEAN)} else {model}.no_sync():"]
    else:
        header = [
            f"{flag} = hasattr({model}, {string(facts, node, 'no_sync')}) and {_negated(facts, branch.test)}",
            f"with {model}.no_sync() if {flag} else {plain}:",
        ]
    edit = put_under(facts, _statement(first), _statement(last), header)
    if edit is None or edit.text.count("\n") > _MOST_LINES:
        return None
    assumed = ["only the loop's own step uses the gradients", "they may round differently"]
    assumed.append("after the loop, each rank may keep its own buffers for one more pass")
    return rewrite("Reduce gradients only before a step", [*library.imports, edit], assumed)


@query(False)
def _does_caller_step(facts: Facts, scope: Scope) -> bool:
    """Whether a caller in the file steps by other means, and so may use up the gradients that are left."""
    calls = facts.callers(scope)
    others = (other for call in calls for other in facts.calls_in(call.site.scope) if other not in calls)
    return any(_steps(facts, other) for other in others) or any(_does_caller_step(facts, it.site.scope) for it in calls)


def _steps(facts: Facts, call: Call) -> bool:
    return is_optimizer_step(facts, call) or call_does(facts, call, Effects.UPDATES)


def _statement(line: cst.CSTNode) -> cst.CSTNode:
    return line.body[0] if type(line) is cst.SimpleStatementLine else line


def _forward(facts: Facts, backward: Call) -> Call | None:
    """The first run, in the loop, of the one model that the file wraps in DDP, or else of the only model."""
    loop = backward.site.loop
    runs = [call for call in facts.calls_in(loop) if call.runs_model] if loop else []
    wrapped = {
        path(statement.targets[0].target)
        for call in facts.calls_named(["DistributedDataParallel"])
        if type(statement := facts.tree.statement(call.node)) is cst.Assign
    }
    runs = [run for run in runs if path(run.node.func) in wrapped or not wrapped]
    is_one = len({path(run.node.func) for run in runs}) == 1
    is_before = all(facts.tree.order(run.node) < facts.tree.last(backward.node) for run in runs)
    return min(runs, key=lambda run: facts.tree.order(run.node)) if is_one and is_before else None


def _stepping_branch(facts: Facts, backward: Call, lines: list[cst.CSTNode]) -> cst.If | None:
    """The `if` in the loop's body that holds every step of the function, so that none uses up what is left over."""
    calls, tree = facts.calls_in(backward.site.scope), facts.tree
    if any(is_backward(call) and call is not backward for call in calls):
        return None
    steps = [call for call in calls if _steps(facts, call)]
    later = (line for line in lines if type(line) is cst.If and tree.order(line) > tree.last(backward.node))
    return next((it for it in later if steps and all(tree.contains(it.body, step.node) for step in steps)), None)


def _is_known_at(facts: Facts, node: cst.BaseExpression, line: cst.CSTNode) -> bool:
    """Whether the expression, evaluated before the line, gives what it gives where it stands."""
    start, end, parts = facts.tree.order(line), facts.tree.order(node), list(descendants(node))
    if not is_pure(facts, node) or not is_steady(facts, node, start, end):
        return False
    names = [it for it in parts if type(it) is cst.Name and getattr(facts.tree.parent(it), "attr", None) is not it]
    if any(
        is_changed(facts, facts.site(node).scope, name.value, start, end) and name.value != "self" for name in names
    ):
        return False
    # A call on the way may count the steps.
    counters = (it for it in parts if type(it) is cst.Attribute and _may_count(facts, it))
    if any(counters) and acts_between(facts, node, start, end):
        return False
    return all(is_bound_before(facts, name, line) or not facts.value(name).proven for name in names)


def _may_count(facts: Facts, attribute: cst.Attribute) -> bool:
    """False for the right side of `%`, which is a setting, unless the file stores to it more than once."""
    around = facts.tree.climb(attribute, cst.BinaryOperation)
    is_period = any(type(it.operator) is cst.Modulo and child is it.right for it, child in around)
    return not is_period or len(attribute_values(facts).get(attribute.attr.value, ())) > 1


def _may_read_gradients(facts: Facts, loop: cst.For, branch: cst.If, model: str) -> bool:
    """Outside the branch, and after the loop, they would now be one rank's own."""
    tree = facts.tree
    inside = [part for part in tree.under(loop.body) if not tree.contains(branch.body, part)]
    if any(type(part) is cst.Arg and (path(part.value) == model or is_optimizer(facts, part.value)) for part in inside):
        return True
    helpers = (callee for part in inside if (call := facts.call(part)) for callee in call.callees)
    parts = [*inside, *(part for helper in helpers for part in tree.under(helper.node))]
    named = {last_name(part) for part in parts if type(part) is cst.Attribute}
    later = tree.nodes[tree.last(loop) + 1 : tree.last(facts.site(loop).scope.node) + 1]
    is_read_later = any(last_name(part) == "grad" or "clip_grad" in last_name(part) for part in later)
    is_grouped = "param_groups" in named and "params" in facts.source.code(loop)
    return is_read_later or is_grouped or not named.isdisjoint(_READS_GRADIENTS)


def _negated(facts: Facts, test: cst.BaseExpression) -> str:
    if type(test) is cst.Comparison and [type(each.operator) for each in test.comparisons] == [cst.Equal]:
        sides = (written(facts, it).at(Precedence.BIT_OR) for it in (test.left, test.comparisons[0].comparator))
        return " != ".join(sides)
    return f"not {written(facts, test).at(Precedence.ATOM)}"
