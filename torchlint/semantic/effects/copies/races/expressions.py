"""Walks expressions and assignment targets, and gives the objects that each may be."""

from __future__ import annotations

from collections.abc import Callable, Hashable

import libcst as cst

from torchlint.semantic.bindings.sources import attribute_values, plain_elements
from torchlint.semantic.bindings.variables import owner
from torchlint.semantic.effects.copies import calls
from torchlint.semantic.effects.copies.races import operations
from torchlint.semantic.effects.copies.races.frames import branch, call_function, loop, repeat, variable
from torchlint.semantic.effects.copies.races.memory import (
    Key,
    Memory,
    Objects,
    Ring,
    Thing,
    Walk,
    either,
    is_memory,
    key_of,
    narrowed,
    new,
)
from torchlint.semantic.effects.syncs import may_wait
from torchlint.syntax.nodes import last_name, path, shape_key
from torchlint.syntax.tree import children
from torchlint.values import Kind

_GATHERS = (Kind.TENSOR, Kind.ARRAY, Kind.SEQUENCE)
_IDENTITY = (cst.Is, cst.IsNot)


def evaluate(walk: Walk, node: cst.CSTNode | None) -> Objects:
    walk.step()
    facts = walk.facts
    match node:
        case cst.Name(value="True" | "False") | cst.Integer() | cst.SimpleString():
            return new(Thing(key=facts.value(node).const))
        case None | cst.Lambda() | cst.Name(value="None"):
            return new()
        case cst.Name():
            return walk.state.slots.setdefault(variable(walk, node), _unknown(node))
        case cst.Attribute():
            return _attribute(walk, node)
        case cst.Subscript():
            return _subscript(walk, node, evaluate(walk, node.value))
        case cst.Call():
            call = facts.call(node)
            if call is None:
                walk.wait()
                return new()
            parts = (call.receiver or node.func, *(argument.value for argument in node.args))
            return operations.run_call(walk, call, {id(part): evaluate(walk, part) for part in parts})
        case cst.Tuple() | cst.List() | cst.Set():
            parts = tuple(element.value for element in node.elements)
            return walk.container(list(enumerate(evaluate(walk, part) for part in parts)))
        case cst.Dict():
            keys = [key_of(evaluate(walk, getattr(element, "key", None))) for element in node.elements]
            return walk.container(
                zip(keys, [evaluate(walk, each.value) for each in node.elements], strict=True), is_mapping=True
            )
        case cst.ListComp() | cst.SetComp() | cst.GeneratorExp() | cst.DictComp():
            made: list[Objects] = []
            element = node.value if isinstance(node, cst.DictComp) else node.elt
            _comprehend(walk, node.for_in, lambda: made.append(evaluate(walk, element)))
            return walk.container([(Key.ITEMS, either(made))], is_mapping=type(node) is cst.DictComp)
        case cst.IfExp():
            arms: list[Objects] = []
            then, otherwise = (lambda arm=arm: arms.append(evaluate(walk, arm)) for arm in (node.body, node.orelse))
            branch(walk, node.test, truth(walk, node.test), then, otherwise)
            return either(arms)
        case cst.NamedExpr():
            assign(walk, node.target, objects := evaluate(walk, node.value), node.value)
            return objects
        case cst.Yield():
            walk.consumers[owner(facts, node)](evaluate(walk, node.value))
            return new()
        case cst.BooleanOperation() | cst.UnaryOperation(operator=cst.Not()):
            return new(Thing(key=truth(walk, node)))
        case cst.Comparison():
            return _compare(walk, node)
        case cst.BinaryOperation() | cst.UnaryOperation():
            return _compute(walk, node)
        case cst.FormattedStringExpression():
            operations.read_into_python(walk, node.expression, [(node.expression, evaluate(walk, node.expression))])
        case _:
            for child in children(node):
                evaluate(walk, child)
            if type(node) is cst.Await:
                walk.wait()
    return new()


def _unknown(node: cst.BaseExpression) -> Objects:
    """The walk is that of a machine with a GPU."""
    return new(Thing(key=True if last_name(node) in ("use_cuda", "use_gpu") else None))


def _attribute(walk: Walk, node: cst.Attribute) -> Objects:
    holder, name = evaluate(walk, node.value), node.attr.value
    if is_memory(holder):
        return holder if name in calls.VIEW_ATTRIBUTES else new(Thing(key="cpu" if name == "device" else None))
    stores, found = attribute_values(walk.facts).get(name, []), []
    for thing, *_ in holder:
        if thing.cls is not None and (method := thing.cls.method(name)) and method.is_property:
            return call_function(walk, method, [holder], {})
        if (thing, name) not in walk.state.slots:
            walk.state.slots[thing, name] = (
                new(Thing(Memory.PINNED)) if _all_pin(walk, thing, stores) else _unknown(node)
            )
        found.append(walk.state.slots[thing, name])
    objects = either(found)
    # A method that the walk has not run may have set another value.
    return new() if len(stores) > 1 and isinstance(key_of(objects), (bool, str)) else objects


def _all_pin(walk: Walk, holder: Thing, stores: list[cst.BaseExpression]) -> bool:
    """Whether an attribute is a pinned buffer, whichever method has set it up."""
    made = [walk.facts.call(store) for store in stores if last_name(store) != "None"]
    pin = (
        call and (call.name == "pin_memory" or last_name(call.keywords.get("pin_memory")) == "True") for call in made
    )
    return holder.cls is not None and bool(made) and all(pin)


def _keys(walk: Walk, node: cst.Subscript) -> list[Hashable]:
    keys: list[Hashable] = []
    for element in node.slice:
        index = element.slice
        if type(index) is cst.Slice:
            lower, *_ = (key_of(evaluate(walk, bound)) for bound in (index.lower, index.upper, index.step))
            if index.lower is not None and lower != 0:
                keys.append(("from", lower))
            else:
                keys.append(Key.WHOLE if index.upper is None and index.step is None else Key.START)
        elif type(index) is cst.Index:
            objects = evaluate(walk, index.value)
            is_whole = type(index.value) is cst.Ellipsis or last_name(index.value) == "None"
            keys.append(Key.WHOLE if is_whole else key_of(objects))
            if walk.is_on_cpu(node.value, ()) or walk.facts.value(node.value).kind is Kind.SEQUENCE:
                walk.touch(node, objects)
            elif is_memory(objects):
                walk.wait()  # It may be uploaded.
    while keys and keys[-1] is Key.WHOLE:
        keys.pop()
    return keys


def _subscript(walk: Walk, node: cst.Subscript, base: Objects) -> Objects:
    keys = _keys(walk, node)
    if not is_memory(base):
        if may_wait(walk.facts, node):
            walk.wait()
        return _item(walk, base, keys[0]) if len(keys) == 1 else base if not keys else new()
    indices = [element.slice for element in node.slice]
    gathers = any(type(index) is cst.Index and walk.facts.value(index.value).kind in _GATHERS for index in indices)
    if gathers and not _is_target(walk, node):
        walk.touch(node, base)
        return new(Thing(Memory.PAGEABLE))
    has_gaps = any(type(index) is cst.Slice or key is Key.WHOLE for index, key in zip(indices, keys[:-1], strict=False))
    has_gaps |= any(type(index) is cst.Slice and index.step is not None for index in indices)
    is_copy = has_gaps and not _is_target(walk, node)
    return tuple(part._replace(may_be_copy=part.may_be_copy or is_copy) for part in narrowed(base, *keys))


def _is_target(walk: Walk, node: cst.Subscript) -> bool:
    parent = walk.facts.tree.parent(node)
    return getattr(parent, "target", None) is node


def _item(walk: Walk, containers: Objects, key: Hashable) -> Objects:
    found = []
    for part in containers:
        known = walk.state.slots.get((part.thing, ("item", key)))
        if known is None and part.thing.is_uniform:
            known = narrowed(walk.items((part,)), key)
        found.append(narrowed(known, *part.path) if known else new())
    return either(found)


def _compute(walk: Walk, node: cst.BinaryOperation | cst.UnaryOperation) -> Objects:
    operands = [(part, evaluate(walk, part)) for part in children(node)]
    every = either(objects for _, objects in operands)
    if any(part.thing.is_container for part in every) and walk.facts.value(operands[0][0]).kind is not Kind.STRING:
        return walk.container([(Key.ITEMS, walk.items(every))])
    if walk.facts.value(operands[0][0]).kind is Kind.STRING:
        operations.read_into_python(walk, node, operands[1:])
    elif is_memory(every):
        return operations.compute_on_cpu(walk, node, operands)
    elif type(node.operator) is cst.Modulo:
        return new(Thing(key=Ring(shape_key(node))))
    literal = walk.facts.value(node).const if type(node) is cst.UnaryOperation else None
    spelled = (type(node.operator), *(key_of(objects) for _, objects in operands))
    return new(Thing(key=spelled if literal is None else literal))


def _compare(walk: Walk, node: cst.Comparison) -> Objects:
    sides = [node.left, *(target.comparator for target in node.comparisons)]
    operands = [(side, evaluate(walk, side)) for side in sides]
    operator, left = type(node.comparisons[0].operator), operands[0][1]
    if operator in _IDENTITY:
        is_there = last_name(sides[1]) == "None" and all(is_memory((part,)) for part in left)
        return new(Thing(key=operator is cst.IsNot if is_there else None))
    if any(is_memory(objects) for _, objects in operands):
        return operations.compute_on_cpu(walk, node, operands)
    spelled = (path(node.left) or "").removeprefix("self.").removeprefix("args.")
    is_of_tensor = spelled.endswith((".device", ".device.type"))
    if operator is cst.Equal and key_of(operands[1][1]) == "cuda" and key_of(left) != "cpu" and not is_of_tensor:
        return new(Thing(key=True))
    return new()


def truth(walk: Walk, test: cst.BaseExpression) -> bool | None:
    """Runs a test, and gives its outcome if that is known."""
    if type(test) is cst.UnaryOperation and type(test.operator) is cst.Not:
        inner = truth(walk, test.expression)
        return None if inner is None else not inner
    if type(test) is cst.BooleanOperation:
        deciding = type(test.operator) is cst.Or
        if (left := truth(walk, test.left)) is deciding:
            return deciding
        right = truth(walk, test.right)
        return right if right is deciding or left is not None else None
    objects = evaluate(walk, test)
    sides: list[cst.BaseExpression] = [test]
    if type(test) is cst.Comparison and type(test.comparisons[0].operator) not in _IDENTITY:
        sides += (test.left, test.comparisons[0].comparator)
    if is_memory(objects):
        walk.touch(test, objects)
    elif any(walk.facts.value(side).tensor_like and not walk.is_on_cpu(side, ()) for side in sides):
        walk.wait()
    return key if isinstance(key := key_of(objects), bool) else None


def assign(walk: Walk, target: cst.BaseExpression, objects: Objects, value: cst.BaseExpression | None) -> None:
    """`value` is the expression that gave the objects, where there is one."""
    match target:
        case cst.Name():
            walk.state.slots[variable(walk, target)] = objects
        case cst.Attribute():
            for thing, *_ in evaluate(walk, target.value):
                walk.state.slots[thing, target.attr.value] = objects
        case cst.Subscript():
            base = evaluate(walk, target.value)
            is_tensor = walk.facts.value(target.value).kind in (Kind.TENSOR, Kind.ARRAY)
            if is_memory(base) or is_tensor:
                operations.overwrite(walk, target, (target.value, _subscript(walk, target, base)), (value, objects))
            else:
                keys = _keys(walk, target)
                for part in base:
                    part.thing.is_uniform = False
                    part.thing.is_mapping |= not part.thing.is_container
                walk.put(base, keys[0] if keys else Key.WHOLE, objects)
        case cst.Tuple() | cst.List():
            parts, values = plain_elements(target), plain_elements(value) or []
            for at, element in enumerate(target.elements):
                item = narrowed(objects, at) if is_memory(objects) else _item(walk, objects, at)
                assign(walk, element.value, item if parts else new(), values[at] if at < len(values) else None)


def iterate(walk: Walk, target: cst.BaseExpression, iterable: cst.BaseExpression, body: Callable[[], None]) -> None:
    source, turns = _iterator(walk, evaluate(walk, iterable)), []
    call = walk.facts.call(iterable)

    def run(objects: Objects) -> None:
        assign(walk, target, objects, None)
        body()

    def take_next() -> None:
        turns.append(turn := Thing())
        run(operations.next_of(walk, source, turn))

    if len(source) == 1 and (generator := source[0].thing.generator) is not None:
        loop(walk, lambda one_pass: generator(lambda objects: one_pass(lambda: run(objects))))
        return
    repeat(walk, take_next)
    operations.next_of(walk, source, Thing())  # The call that ends the loop may wait too.
    # A loop over all indices or items has left a copy in flight for each.
    is_count = call is not None and call.qualified == "builtins.range" and len(call.args) == 1
    if is_count or is_memory(source) or walk.items(source) or source[0].thing.columns:
        for flight in walk.state.flights:
            keys = flight.part.path
            flight.part = flight.part._replace(path=tuple(Key.WHOLE if key in turns else key for key in keys))


def _iterator(walk: Walk, objects: Objects) -> Objects:
    method = objects[0].thing.cls.method("__iter__") if len(objects) == 1 and objects[0].thing.cls else None
    return objects if method is None else call_function(walk, method, [objects], {})


def _comprehend(walk: Walk, clause: cst.CompFor, make: Callable[[], None]) -> None:
    def body() -> None:
        for condition in clause.ifs:
            truth(walk, condition.test)
        if clause.inner_for_in is None:
            make()
        else:
            _comprehend(walk, clause.inner_for_in, make)

    iterate(walk, clause.target, clause.iter, body)
