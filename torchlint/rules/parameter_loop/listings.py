"""Which models' parameters a loop goes over, and which of them it passes by."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.text import Precedence, written
from torchlint.fixing.proofs.effects import is_pure
from torchlint.knowledge import containers
from torchlint.semantic.bindings.consumers import reads_of
from torchlint.semantic.bindings.sources import definition, plain_elements
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import last_name, only_index, path, small_statements

_Listings = dict[str, cst.BaseExpression]


def guarded_body(facts: Facts, loop: cst.For) -> tuple[list[cst.CSTNode], str]:
    """The body, without a test around all of it that looks at no values, and that test as a comprehension's."""
    first, *others = body = small_statements(loop.body)
    if type(first) is not cst.If or first.orelse is not None or not _looks_at_no_values(facts, first.test):
        return body, ""
    test, inner = first.test, small_statements(first.body)
    if not others:
        return inner, f" if {written(facts, test).at(Precedence.BOOLEAN)}"
    if [*map(type, inner)] != [cst.Continue]:
        return body, ""
    if type(test) is cst.UnaryOperation:
        return others, f" if {written(facts, test.expression).at(Precedence.BOOLEAN)}"
    if type(test) is cst.Comparison and type(test.comparisons[0].operator) is cst.Is:
        sides = (written(facts, side).at(Precedence.BIT_OR) for side in (test.left, test.comparisons[0].comparator))
        return others, f" if {' is not '.join(sides)}"
    return others, f" if not {written(facts, test).at(Precedence.COMPARISON)}"


def _looks_at_no_values(facts: Facts, test: cst.BaseExpression) -> bool:
    """Whether it asks only for a gradient, a flag, a dtype or a name, none of which the loop's work changes."""
    if type(test) is cst.BooleanOperation:
        return _looks_at_no_values(facts, test.left) and _looks_at_no_values(facts, test.right)
    if type(test) is cst.UnaryOperation and type(test.operator) is cst.Not:
        return _looks_at_no_values(facts, test.expression)
    if type(test) is cst.Comparison and len(test.comparisons) == 1:
        is_identity = type(test.comparisons[0].operator) in (cst.Is, cst.IsNot)
        return is_pure(facts, test) and (is_identity or type(test.left) is cst.SimpleString)
    return last_name(test) in ("requires_grad", "is_floating_point")


def listings_of(facts: Facts, loop: cst.For) -> _Listings | None:
    """Each parameter as the loop spells it, with its model. A `state_dict` will not do: it lists shared ones twice."""
    return _by_position(facts, loop) or _by_name(facts, loop)


def _by_position(facts: Facts, loop: cst.For) -> _Listings | None:
    zipped, targets = facts.call(loop.iter), plain_elements(loop.target)
    is_zip = zipped is not None and zipped.qualified == "builtins.zip" and not zipped.unpacks_args
    given = zipped.args if zipped is not None and is_zip else [loop.iter]
    names = [path(target) for target in targets or [loop.target]]
    models = [model for each in given if (model := _model(facts, each, "parameters"))]
    if None in names or not len(names) == len(given) == len(models):
        return None
    return {name: model for name, model in zip(names, models, strict=True) if name}


def _by_name(facts: Facts, loop: cst.For) -> _Listings | None:
    """For `averages[name]`, where `averages` is `dict(model.named_parameters())`."""
    key, *values = plain_elements(loop.target) or [loop.target]
    call = facts.call(loop.iter)
    over = call.receiver if call is not None and call.name in ("items", "keys") and call.receiver else loop.iter
    model = _model(facts, over, "named_parameters")
    if model is None or len(values) > 1 or not all(type(each) is cst.Name for each in (key, *values)):
        return None
    found = {path(each) or "": model for each in values}
    for node in facts.tree.under(loop.body):
        if type(node) is cst.Subscript and type(node.value) is cst.Name and path(only_index(node)) == path(key):
            if (other := _model(facts, node.value, "named_parameters")) is None:
                return None
            found[facts.source.code(node)] = other
    return found


def _model(facts: Facts, node: cst.BaseExpression, method: str) -> cst.BaseExpression | None:
    """`model` of `model.parameters()`, also where a list or a dict has been made of that."""
    if type(node) is cst.Name:
        given = definition(facts, node)
        is_as_made = type(given) is not cst.Name and not any(_adds_to(facts, read) for read in reads_of(facts, node))
        return _model(facts, given, method) if is_as_made else None
    if type(node) is cst.IfExp:
        return _model(facts, node.body, method) and _model(facts, node.orelse, method)
    call = facts.call(node)
    if call is not None and call.name in ("list", "dict", "OrderedDict") and len(call.node.args) == 1 == len(call.args):
        return _model(facts, call.args[0], method)
    is_listing = call is not None and call.name == method and not call.node.args
    return call.receiver if call is not None and is_listing else None


def _adds_to(facts: Facts, container: cst.BaseExpression) -> bool:
    use = facts.tree.parent(container)
    if type(use) is cst.Subscript:
        return type(facts.tree.parent(use)) is cst.AssignTarget
    return type(use) is cst.Attribute and last_name(use) in containers.EDITS


def released(facts: Facts, loop: cst.For, lists: list[str]) -> list[str]:
    """In a training loop, these variables would keep a model's worth of memory through the next step."""
    return [f"del {', '.join(lists)}"] if lists and facts.site(loop).loop is not None else []
