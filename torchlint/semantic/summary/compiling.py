"""Where a file asks for `torch.compile`, and what it keeps from it."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.answers import remembered
from torchlint.knowledge import names
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.syntax.nodes import last_name, names_in, small_statements


def compiled(facts: Facts) -> Iterator[tuple[cst.BaseExpression | Scope, cst.CSTNode, Call | None]]:
    """What is compiled, the node that asks for it, and the call with the options."""
    for call in facts.calls_named(["compile"]):
        is_method = not call.qualified and not call.args and not call.callees
        target = call.subject if is_method or call.qualified == "torch.compile" else None
        if target is not None and facts.value(call.keywords.get("disable")).const is not True:
            yield target, call.node, call
    for scope in facts.tables.definitions.functions.values():
        if "torch.compile" in scope.decorators and type(scope.node) is cst.FunctionDef:
            options = facts.call(scope.node.decorators[scope.decorators.index("torch.compile")].decorator)
            if options is None or facts.value(options.keywords.get("disable")).const is not True:
                yield scope, scope.node, options


def hangs_on_flag(facts: Facts, node: cst.CSTNode, options: Call | None) -> bool:
    if options is not None and "disable" in options.keywords:
        return facts.value(options.keywords["disable"]).const is not False
    callers = [call.node for call in facts.callers(facts.site(node).scope)]
    return _is_in_branch(facts, node) or (bool(callers) and all(_is_in_branch(facts, call) for call in callers))


def _is_in_branch(facts: Facts, node: cst.CSTNode) -> bool:
    around = (outer for outer in facts.tree.ancestors(node) if isinstance(outer, (cst.If, cst.IfExp, cst.Try)))
    return any("__name__" not in names_in(getattr(outer, "test", None)) for outer in around)


def is_opaque(facts: Facts, scope: Scope) -> bool:
    return any(name in names.UNCOMPILED for name in scope.decorators) or scope in _disabled(facts)


@remembered()
def _disabled(facts: Facts) -> set[Scope]:
    calls = (call for call in facts.calls_named(["disable", "allow_in_graph"]) if call.qualified in names.UNCOMPILED)
    return {scope for call in calls for scope in call.handed}


def is_eager(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether a test such as `is_compiling()` keeps the node out of the graph."""
    return any(first <= facts.tree.order(node) <= last for first, last in _eager_spans(facts))


@remembered()
def _eager_spans(facts: Facts) -> list[tuple[int, int]]:
    tree, spans = facts.tree, []
    tests: list[cst.If | cst.IfExp | cst.BooleanOperation] = []
    if "compiling" in facts.source.text:
        tests += (*tree.of(cst.If), *tree.of(cst.IfExp), *tree.of(cst.BooleanOperation))
    for test in tests:
        if isinstance(test, cst.BooleanOperation):
            eager: cst.CSTNode | None = (
                test.right if _under_compile(facts, test.left) is (type(test.operator) is cst.Or) else None
            )
        elif (outcome := _under_compile(facts, test.test)) is None:
            continue
        else:
            eager = test.orelse if outcome else test.body
            if outcome and isinstance(test, cst.If) and type(small_statements(test.body)[-1]) is cst.Return:
                spans.append((tree.last(test.body) + 1, tree.last(tree.parent(test) or test)))
        spans += [(tree.order(eager), tree.last(eager))] if eager is not None else []
    return spans


@remembered()
def _under_compile(facts: Facts, test: cst.BaseExpression) -> bool | None:
    """How the test comes out while it is compiled, if that is known."""
    if type(test) is cst.UnaryOperation:
        inner = _under_compile(facts, test.expression)
        return None if inner is None else not inner
    if type(test) is cst.BooleanOperation:
        decisive = type(test.operator) is cst.Or
        return decisive if decisive in (_under_compile(facts, test.left), _under_compile(facts, test.right)) else None
    return True if last_name(test).endswith("compiling") else None
