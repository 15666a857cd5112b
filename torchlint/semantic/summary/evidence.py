"""What a call or a loop shows of itself, before anything that it calls is looked at."""

from __future__ import annotations

import libcst as cst

from torchlint.knowledge import names
from torchlint.project.summary import Effects
from torchlint.queries import query
from torchlint.semantic.bindings.flow import is_unconditional, runs_on_every_pass
from torchlint.semantic.bindings.sources import plain_elements
from torchlint.semantic.bindings.uses import Access, uses_under
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import descendants, int_literal, last_name, names_in, path, small_statements, words
from torchlint.values import LIST, Kind, Place, Role

SHORT = 8
"""A loop over at most this many things that are written out is no evidence of heat."""
_LONG = 1000


def is_backward(call: Call) -> bool:
    return call.name in names.BACKWARDS and not call.callees


def is_of_device(facts: Facts, call: Call) -> bool:
    """Whether it calls a function of `torch.cuda`, or of what stands in for that, such as `get_accelerator()`."""
    if call.qualified.startswith("torch.") or call.callees or type(call.node.func) is not cst.Attribute:
        return call.qualified.startswith("torch.")
    holder = call.node.func.value
    if (lookup := facts.call(holder)) is not None and lookup.qualified == "builtins.getattr" and lookup.args:
        return facts.value(lookup.args[0]).text == "torch"
    named = words(last_name(holder))
    return names.has_word(named, names.DEVICE_MODULES) and named[-1] not in ("event", "stream")


def is_optimizer(facts: Facts, node: cst.BaseExpression | None) -> bool:
    return facts.value(node).kind is Kind.OPTIMIZER or last_name(node).lower() in names.OPTIMIZERS


def is_optimizer_step(facts: Facts, call: Call) -> bool:
    return call.name == "step" and is_optimizer(facts, call.receiver)


@query()
def _layer_names(facts: Facts, loop: Loop) -> set[str]:
    """The loop's variables, and those that its body picks by them."""
    found = names_in(loop.target)
    for node in facts.tree.under(loop.node):
        picks = type(node) is cst.Assign and facts.value(node.value).kind in (Kind.MODULE, Kind.UNKNOWN)
        if type(node) is cst.Assign and picks and found & names_in(node.value):
            found |= names_in(node.targets[0])
    return found


def names_loader(facts: Facts, loop: Loop) -> bool:
    if loop in _loops_that_draw(facts):
        return True
    if loop.iterable is None or loop.target is None or facts.value(loop.iterable).const == LIST:
        return False
    # The parts of one batch are marked as a batch too.
    if _holds_batch(facts, loop.target) and not _holds_batch(facts, loop.iterable):
        return True
    return any(
        facts.value(node).kind is Kind.LOADER or last_name(node).lower() in names.LOADERS
        for node in descendants(loop.iterable)
        if last_name(facts.tree.parent(facts.tree.parent(node) or node)) != "len"
    )


@query()
def _loops_that_draw(facts: Facts) -> set[Loop]:
    """The `while` loops that take their batches with `next`."""
    draws = (
        call for call in facts.calls_named(["next"]) if call.args and facts.value(call.args[0]).kind is Kind.LOADER
    )
    whiles = (
        [loop for loop in call.site.loops() if type(loop.node) is cst.While] for call in draws if not call.site.cooling
    )
    return {loops[0] for loops in whiles if loops}


def _holds_batch(facts: Facts, node: cst.CSTNode) -> bool:
    values = map(facts.value, descendants(node))
    return any(value.tensor_like and value.role in (Role.BATCH, Role.PINNED) for value in values)


def is_left_early(facts: Facts, loop: Loop) -> bool:
    """Whether it ends after one pass or a few, as in a look at some batches."""
    if type(loop.node) is not cst.For:
        return False
    last = small_statements(loop.node.body)[-1]
    if type(last) is cst.Break and runs_on_every_pass(facts, last):
        return True
    counter = (plain_elements(loop.node.target) or [loop.node.target])[0]
    counts = last_name(loop.iterable) in ("range", "enumerate")
    return counts and any(_leaves_at_few(statement, path(counter)) for statement in loop.node.body.body)


def _leaves_at_few(statement: cst.CSTNode, counter: str | None) -> bool:
    if type(statement) is not cst.If or type(statement.test) is not cst.Comparison:
        return False
    bound = statement.test.comparisons[0]
    return (
        type(small_statements(statement.body)[-1]) is cst.Break
        and path(statement.test.left) == counter
        and type(bound.operator) in (cst.Equal, cst.GreaterThan, cst.GreaterThanEqual)
        and int_literal(bound.comparator) in range(SHORT + 1)
    )


def counts_epochs(loop: Loop) -> bool:
    header = loop.node.test if isinstance(loop.node, cst.While) else loop.target
    return header is not None and any(
        names.has_word(words(last_name(n)), names.EPOCH_WORDS) for n in descendants(header)
    )


def counts_steps(facts: Facts, loop: Loop) -> bool:
    """Whether its header names tokens or time steps, and it hands tensors to other code or advances one.

    A long count that is written out will do for the name, if what it advances is seen to be on the GPU.
    """
    header = loop.node.test if isinstance(loop.node, cst.While) else loop.iterable
    if header is None or not isinstance(loop.node, (cst.For, cst.While)):
        return False
    places = (_place_advanced(facts, statement) for statement in small_statements(loop.node.body))
    if not any(last_name(part).lower() in names.STEP_COUNTS for part in descendants(header)):
        count = header.args[0].value if type(header) is cst.Call and len(header.args) == 1 else None
        return (int_literal(count) or 0) >= _LONG and Place.DEVICE in places
    others = (call for call in facts.calls_in(loop) if not call.op and call.name not in names.BOOKKEEPING)
    return any(facts.value(call.node).tensor_like for call in others) or any(
        place in (Place.DEVICE, Place.UNKNOWN) for place in places
    )


def _place_advanced(facts: Facts, statement: cst.CSTNode) -> Place | None:
    """Where the tensor is whose next state it computes from the last, as `x = x + v * dt` and `x += v * dt` do."""
    if type(statement) is cst.AugAssign and type(statement.target) is cst.Name:
        value = facts.value(statement.target)
    elif type(statement) is cst.Assign and path(statement.targets[0].target) in names_in(statement.value):
        value = facts.value(statement.value)
    else:
        return None
    return value.place if value.kind is Kind.TENSOR else None


@query()
def graph_captures(facts: Facts) -> dict[Scope, list[Call]]:
    found: dict[Scope, list[Call]] = {}
    for call in facts.calls_named(["graph", "CUDAGraph"]):
        if call.qualified in names.GRAPH_CAPTURES:
            found.setdefault(call.site.scope, []).append(call)
    return found


def starts_up(facts: Facts, loop: Loop) -> bool:
    """Whether it is named for warming up, captures a graph on each pass, or only repeats a run before a capture."""
    scope, counted = loop.site.scope, facts.call(loop.iterable)
    count = counted.args[0] if counted and counted.name == "range" and len(counted.args) == 1 else None
    if scope.name in names.WARM_UP or last_name(count).lower() in names.WARM_UP:
        return True
    only_repeats = count is not None and (last_name(loop.target) == "_" or int_literal(count) is not None)
    return any(
        is_unconditional(facts, capture.node)
        if loop in capture.site.loops()
        else only_repeats and facts.tree.last(loop.node) < facts.tree.order(capture.node)
        for capture in graph_captures(facts).get(scope, ())
    )


def is_short(facts: Facts, loop: Loop) -> bool:
    iterable = loop.iterable
    call = facts.call(iterable)
    if call is not None and call.qualified in ("builtins.enumerate", "builtins.zip") and call.args:
        return any(_few(facts, argument) for argument in call.args)
    return iterable is not None and _few(facts, iterable)


def _few(facts: Facts, iterable: cst.BaseExpression) -> bool:
    value = facts.value(iterable)
    return value.role is Role.SHAPE or (value.items is not None and 0 < len(value.items) <= SHORT)


def effects(facts: Facts, call: Call) -> int:
    found = Effects.REGISTERS_HOOK * ("callback_on_step_end" in call.keywords)
    if call.runs_model:
        loop = call.site.loop
        if loop is None:  # A helper that calls a function which it was handed is no sign of a model.
            is_same = facts.value(call.node).role is not Role.RESULT
        else:
            is_same = _layer_names(facts, loop).isdisjoint(names_in(call.node.func))
        # An object that is called with a tensor and an optimizer is a scaler, or a step. `opt` is as often the options.
        trains = any(is_optimizer(facts, given) and last_name(given) != "opt" for given in call.args[1:])
        return int(found | Effects.RUNS_MODEL | Effects.RUNS_SAME_MODEL * is_same | Effects.TRAINS * trains)
    if call.name == "step":
        steps = bool(call.args) or names.has_word(words(last_name(call.receiver)), names.STEPPED_WORDS)
        found |= (Effects.TRAINS | Effects.UPDATES) * is_optimizer_step(facts, call) | Effects.STEPS * steps
    elif call.name == "replay" and not call.node.args and not call.callees:
        found |= Effects.RUNS_SAME_MODEL
    elif call.name == "generate" and type(call.node.func) is cst.Attribute and not call.callees:
        takes_tensors = any(facts.value(argument.value).tensor_like for argument in call.node.args)
        found |= Effects.RUNS_SAME_MODEL * takes_tensors
    elif is_backward(call):
        found |= Effects.TRAINS
    elif call.name in names.HOOK_REGISTRARS:
        found |= Effects.REGISTERS_HOOK
    elif call.name in names.HANDLER_REGISTRARS:
        found |= Effects.REGISTERS_HANDLER * (last_name(call.receiver).lower() not in names.POOLS)
    elif call.name == "DistributedDataParallel":
        found |= Effects.WRAPS
    elif call.name == "synchronize" and is_of_device(facts, call):
        found |= Effects.WAITS
    elif call.site.loop is not None and (asked := facts.conversion(call.node)) is not None and asked.uploads:
        found |= Effects.UPLOADS
    return int(found)


def follows_eval(facts: Facts, call: Call) -> bool:
    """Whether the last switch of a model's mode before it, in the same pass of the same loop, is an `eval()`."""
    switches = _mode_switches(facts).get(call.site[:2], ())
    before = [each.name for each in switches if facts.tree.last(each.node) < facts.tree.order(call.node)]
    return before[-1:] == ["eval"]


@query()
def _mode_switches(facts: Facts) -> dict[object, list[Call]]:
    found: dict[object, list[Call]] = {}
    for call in facts.calls_named(["eval", "train"]):
        if call.receiver is not None and not call.callees:
            found.setdefault(call.site[:2], []).append(call)
    return found


def passed_losses(facts: Facts, call: Call) -> tuple[int, ...]:
    losses = _losses(facts).get(call.site[:2])
    positions = tuple(at for at, given in enumerate(call.args) if path(given) in losses) if losses else ()
    loop, holder = call.site.loop, call.receiver or (call.args[0] if call.args else None)
    if positions and loop is not None and type(holder) is cst.Name:
        is_fresh = any(use.access is Access.BIND for use in uses_under(facts, loop.node, holder.value))
        return () if is_fresh else positions
    return positions


@query()
def _losses(facts: Facts) -> dict[object, set[str]]:
    """By function and loop, `loss` of `loss.backward()`, `scaler.scale(loss).backward()` and `it.backward(loss)`."""
    found: dict[object, set[str]] = {}
    for call in filter(is_backward, facts.calls_named(["backward", "manual_backward"])):
        scaled = facts.call(call.receiver)
        loss = next(iter((scaled or call).args), call.receiver)
        if type(loss) is cst.Name:
            found.setdefault(call.site[:2], set()).add(loss.value)
    return found
