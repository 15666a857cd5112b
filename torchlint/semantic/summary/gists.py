"""Finds the helpers that do only one thing, in all or with one of their parameters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import libcst as cst

from torchlint.knowledge import dtypes, names, ops
from torchlint.project.summary import Gist
from torchlint.queries import query
from torchlint.semantic.bindings.uses import Access, reads_only_metadata, uses
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.summary.collectives import wrappers
from torchlint.semantic.summary.evidence import is_of_device
from torchlint.syntax.nodes import descendants, int_literal, last_name, path
from torchlint.values import Role

FREE_OPS = (
    ops.VIEWS | ops.METADATA | {*dtypes.CAST_METHODS, *ops.MOVES, *ops.LIKE_FACTORIES, "item", "clone", "sum", "square"}
)
"""They do not keep work on each of many tensors from being done on lists of them."""
ARITHMETIC = (cst.Add, cst.Subtract, cst.Multiply, cst.Divide, cst.Power)
_LONGEST_HELPER = 400
"""In nodes."""


@query()
def function_gists(facts: Facts) -> dict[Scope, list[tuple[int, str]]]:
    """Each `Gist` comes with the name of its parameter, or with an empty one."""
    found: dict[Scope, list[tuple[int, str]]] = defaultdict(list)
    for scope in facts.tables.definitions.functions.values():
        is_small = facts.tree.last(scope.node) - facts.tree.order(scope.node) <= _LONGEST_HELPER
        if is_small and not facts.loops_in(scope):
            found[scope] += [*_of_device_work(facts, scope), *_of_arithmetic(facts, scope)]
    for scope, name in wrappers(facts):
        found[scope].append((int(Gist.SENDS), name))
    for scope, name in dict.fromkeys(_cut_variables(facts)):
        if any(parameter.name.value == name for parameter in scope.parameters()):
            reads = [use for use in uses(facts, scope, name) if type(facts.tree.parent(use.node)) is not cst.Param]
            cuts = {
                cut_of(facts, use.node) if use.access is Access.READ else None
                for use in reads
                if not reads_only_metadata(facts, use.node)
            }
            if len(cuts) == 1 and (cut := cuts.pop()) is not None:
                found[scope].append((int(cut), name))
    return found


def _frees_memory(facts: Facts, call: Call) -> bool:
    return call.qualified == "gc.collect" or (call.name == "empty_cache" and is_of_device(facts, call))


def _of_device_work(facts: Facts, scope: Scope) -> Iterator[tuple[int, str]]:
    calls = facts.calls_in(scope)
    if not any(call.name in ("synchronize", "empty_cache", "collect") for call in calls):
        return
    if any(type(node) in (cst.Yield, cst.Lambda) for node in facts.tree.under(scope.node)):
        return
    waits = [call for call in calls if call.name == "synchronize" and is_of_device(facts, call)]
    frees = [call for call in calls if _frees_memory(facts, call)]
    others = [call for call in calls if call not in waits and call not in frees]
    if all(call.name in names.DEVICE_QUERIES and facts.value(call.node).role is not Role.CLOCK for call in others):
        usual = (call for call in frees or waits if not call.site.cooling and not is_conditional(facts, call.node))
        if any(usual):
            yield int(Gist.FREES if frees else Gist.WAITS), ""


def is_conditional(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether it stands under a condition other than that there is a GPU."""
    site = facts.site(node)
    for outer in facts.tree.ancestors(node):
        if outer is (site.loop.node if site.loop else site.scope.node):
            break
        if type(outer) is cst.If:
            named = " ".join(last_name(part) or facts.value(part).text for part in descendants(outer.test))
            if "cuda" not in named and "is_available" not in named:
                return True
    return False


def _of_arithmetic(facts: Facts, scope: Scope) -> Iterator[tuple[int, str]]:
    calls, given = facts.calls_in(scope), {each.name.value for each in scope.parameters()[scope.binds_first :]}
    if not given or not all(map(_is_elementwise, calls)):
        return
    operands = [operand for call in calls if _has_list_form(call) for operand in call.operands]
    for node in facts.tree.under(scope.node):
        if type(node) is cst.AugAssign:
            operands += (node.target, node.value)
        elif type(node) is cst.BinaryOperation and type(node.operator) in ARITHMETIC:
            operands += (node.left, node.right)
        elif type(node) is cst.BinaryOperation:
            return
    computed = {(path(each) or "").removesuffix(".data").removesuffix(".grad") for each in operands}
    yield from ((int(Gist.COMPUTES), name) for name in sorted(given & computed))


def _has_list_form(call: Call) -> bool:
    """Sets have an `add` too, so a name alone counts only if it is that of an op in place."""
    return "dim" not in call.keywords and (call.op or call.name * ops.is_in_place(call.name)) in ops.FOREACH


def _is_elementwise(call: Call) -> bool:
    is_plain = call.qualified.startswith(("builtins.", "math.")) or call.qualified == "torch.no_grad"
    return is_plain or call.name in FREE_OPS or call.name in ops.FOREACH


def _cut_variables(facts: Facts) -> Iterator[tuple[Scope, str]]:
    for node in facts.tree.of(cst.Subscript):
        if type(node.value) is cst.Name and cut_of(facts, node.value) is not None:
            yield facts.site(node).scope, node.value.value


def cut_of(facts: Facts, node: cst.CSTNode) -> Gist | None:
    """The dimension of which only the first few are taken, if that is done to the node."""
    cut = facts.tree.parent(node)
    if type(cut) is not cst.Subscript or cut.value is not node or len(cut.slice) > 2:
        return None
    last = cut.slice[-1].slice
    if type(last) is not cst.Slice or last.step or last.upper is None or type(last.upper) is cst.UnaryOperation:
        return None
    if last.lower is not None and int_literal(last.lower) != 0:
        return None
    if len(cut.slice) == 1:
        return Gist.CUTS_FIRST
    first = cut.slice[0].slice
    if type(first) is cst.Slice:
        return None if first.lower or first.upper or first.step else Gist.CUTS_SECOND
    return Gist.CUTS_LAST if type(first) is cst.Index and type(first.value) is cst.Ellipsis else None
