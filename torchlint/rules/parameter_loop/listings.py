"""Which models' parameters a loop goes over. Buffers may be integers, and a `state_dict` lists a tied weight twice."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.proofs.effects import is_pure
from torchlint.knowledge import containers
from torchlint.semantic.bindings.consumers import reads_of
from torchlint.semantic.bindings.sources import definition, plain_elements
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import last_name, only_index, path

_Listings = dict[str, cst.BaseExpression]


def listings_of(facts: Facts, loop: cst.For) -> _Listings | None:
    """Each parameter as the loop spells it, with its model."""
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
    call = facts.call(node)
    if call is not None and call.name in ("list", "dict", "OrderedDict") and len(call.node.args) == 1 == len(call.args):
        return _model(facts, call.args[0], method)
    is_listing = call is not None and call.name == method and not call.node.args
    return (
        call.receiver if call is not None and is_listing and call.receiver and is_pure(facts, call.receiver) else None
    )


def _adds_to(facts: Facts, container: cst.BaseExpression) -> bool:
    use = facts.tree.parent(container)
    if type(use) is cst.Subscript:
        return type(facts.tree.parent(use)) is cst.AssignTarget
    return type(use) is cst.Attribute and last_name(use) in containers.EDITS
