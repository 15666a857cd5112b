"""Where a file asks for `torch.compile` or another graph, and what it keeps from it."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.knowledge import names
from torchlint.knowledge.captures import OF_METHODS, Capture, capture_by
from torchlint.queries import query
from torchlint.semantic.bindings.sources import definition
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.syntax.nodes import last_name, names_in, path, small_statements


def compiled(facts: Facts) -> Iterator[tuple[cst.BaseExpression | Scope, cst.CSTNode, Call | None]]:
    """What is compiled, the node that asks for it, and the call with the options."""
    for target, node, options in _uses(facts) if "compile" in facts.source.text else ():
        if options is None or facts.value(options.keywords.get("disable")).const is not True:
            yield target, node, options


def _uses(facts: Facts) -> Iterator[tuple[cst.BaseExpression | Scope, cst.CSTNode, Call | None]]:
    for call in facts.calls_named(["compile"]):
        options = facts.call(call.node.func) or call  # `torch.compile(mode=...)(f)`
        is_method = not call.qualified and not call.args and not call.callees
        target = call.subject or call.keywords.get("model")
        if target is not None and (is_method or options.qualified == "torch.compile"):
            yield from ((part, call.node, options) for part in _layers(facts, target))
    for decorator in facts.tree.of(cst.Decorator):
        given, function = facts.call(decorator.decorator), facts.tree.parent(decorator)
        named = decorator.decorator if given is None else given.subject if given.name == "partial" else given.node.func
        if facts.value(named).const == "torch.compile" and type(function) is cst.FunctionDef:
            yield facts.scope(function), function, given


def captured(facts: Facts) -> Iterator[tuple[cst.BaseExpression | Scope, Capture]]:
    """What is scripted, traced or exported."""
    if not any(word in facts.source.text for word in ("jit", "onnx", "export", "fx", "script", "_extractor")):
        return
    for call in facts.tables.calls.values():
        how = capture_by(call.qualified) if call.qualified else OF_METHODS.get(call.name)
        target = call.receiver or (call.node.args[0].value if call.node.args else None)
        if how and target is not None:
            yield from ((part, how) for part in _layers(facts, target))
    for scope in facts.tables.definitions.functions.values():
        yield from ((scope, how) for how in map(capture_by, scope.decorators) if how)


def _layers(facts: Facts, model: cst.BaseExpression) -> list[cst.BaseExpression]:
    made = facts.call(definition(facts, model))
    return made.args if made is not None and made.name == "Sequential" else [model]


def is_certain(facts: Facts, target: cst.BaseExpression | Scope, node: cst.CSTNode, options: Call | None) -> bool:
    """Whether no flag stands before it, and the file does not also run the same thing uncompiled."""
    if (
        options is not None
        and "disable" in options.keywords
        and facts.value(options.keywords["disable"]).const is not False
    ):
        return False
    callers = [call.node for call in facts.callers(facts.site(node).scope)]
    if _is_in_branch(facts, node) or (callers and all(_is_in_branch(facts, call) for call in callers)):
        return False
    return isinstance(target, Scope) or not _has_twin(facts, target, node)


def _has_twin(facts: Facts, target: cst.BaseExpression, node: cst.CSTNode) -> bool:
    """Whether the original is still called by its own name, or its class is made twice."""
    statement = facts.tree.statement(node)
    is_renamed = type(statement) is cst.Assign and path(statement.targets[0].target) != path(target)
    if (
        is_renamed
        and path(target)
        and any(path(call.node.func) == path(target) for call in facts.calls_named([last_name(target)]))
    ):
        return True
    made = facts.call(definition(facts, target))
    return made is not None and len(facts.calls_named([made.name])) > 1


def _is_in_branch(facts: Facts, node: cst.CSTNode) -> bool:
    tree, scope = facts.tree, facts.site(node).scope
    around = (outer for outer in tree.ancestors(node) if isinstance(outer, (cst.If, cst.IfExp, cst.Try, cst.Match)))
    if any("__name__" not in names_in(getattr(outer, "test", None)) for outer in around):
        return True
    return any(tree.last(exit) < tree.order(node) and facts.site(exit).scope is scope for exit in tree.of(cst.Return))


def is_opaque(facts: Facts, scope: Scope) -> bool:
    return any(name in names.UNCOMPILED for name in scope.decorators) or scope in _disabled(facts)


@query()
def _disabled(facts: Facts) -> set[Scope]:
    calls = (call for call in facts.calls_named(["disable", "allow_in_graph"]) if call.qualified in names.UNCOMPILED)
    return {scope for call in calls for scope in call.handed}


def is_eager(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether a test such as `is_compiling()` keeps the node out of the graph."""
    return any(first <= facts.tree.order(node) <= last for first, last in _eager_spans(facts))


@query()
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


@query()
def _under_compile(facts: Facts, test: cst.BaseExpression) -> bool | None:
    """How the test comes out while it is compiled, if that is known."""
    if type(test) is cst.UnaryOperation:
        inner = _under_compile(facts, test.expression)
        return None if inner is None else not inner
    if type(test) is cst.BooleanOperation:
        decisive = type(test.operator) is cst.Or
        return decisive if decisive in (_under_compile(facts, test.left), _under_compile(facts, test.right)) else None
    return True if last_name(test).endswith("compiling") else None
