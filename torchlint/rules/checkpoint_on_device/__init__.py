"""TL307: a checkpoint that is loaded onto a GPU, only to be copied into a model."""

from __future__ import annotations

from collections.abc import Iterable
from typing import cast

import libcst as cst

from torchlint.evidence.criteria import Criterion, made_uploads
from torchlint.findings import Severity
from torchlint.knowledge import containers, names, ops
from torchlint.project.context import Level
from torchlint.project.loops import Pace
from torchlint.queries import query
from torchlint.rules import Rule
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.bindings.sources import definition, plain_elements
from torchlint.semantic.bindings.uses import Access, uses
from torchlint.semantic.bindings.variables import is_private, owner, readers
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.heat.project import pace, trains
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.placement import place_of_text
from torchlint.semantic.summary.evidence import is_optimizer
from torchlint.syntax.nodes import descendants, last_name, only_index, path, shape_key, words
from torchlint.values import Kind, Place

_ADVICE = 'Pass `map_location="cpu"`: `load_state_dict` copies each tensor to the device of its parameter'
_SETS_UP_RANKS = ("init_process_group", "DistributedDataParallel", "FullyShardedDataParallel", "get_rank")
_CHOOSES_RANKS = ("rank", "master", "main", "gpu", "distributed", "ddp")
"""Words in a test that keeps a load from some ranks, or from distributed runs."""
_PLAIN_ENTRIES = names.Names("epoch* step* iter* args conf* cfg hparams version arch name lr best seen")
"""Words in the keys of what is seldom a tensor."""
_NUMBERS = names.Names("epoch step iter iteration version name lr loss acc accuracy score seen")
"""The last words in the keys of one number or text, which is as good on the CPU."""
_KEEPERS = names.Names("ema average* buffer replay memory normali* stats")
"""Words in the names of objects whose own `load_state_dict` often keeps the tensors that it is given."""

Loads = tuple[Call | cst.CSTNode, ...]
"""The calls of `load_state_dict`, and the entries that only their keys suggest to hold no tensor."""


class CheckpointOnDevice(Rule):
    calls = frozenset({"load"})

    def check_call(self, call: Call) -> None:
        facts = self.facts
        if call.qualified != "torch.load" or call.unpacks_args or call.unpacks_keywords:
            return
        if "set_extra_state" in facts.code:
            return  # A module gets that state as it was loaded.
        where = call.argument(1, "map_location")
        is_left_out = where is None or path(where) == "None"
        if not (_runs_on_every_rank(facts, call) if is_left_out else where and _names_gpu(facts, where)):
            return
        # An optimizer takes over the tensors that are on its device, so it has no second copy.
        found = _loads(facts, call.node) or ()
        models = [load for load in found if isinstance(load, Call) and _fills_model(facts, load)]
        if not models or heat(facts, call.node).level is Level.NEVER:
            return
        if is_left_out:
            summary = "With no `map_location`, every rank loads this checkpoint onto the GPU that saved it"
            # A file from elsewhere may hold CPU tensors.
            is_costly = any(saved.qualified == "torch.save" for saved in facts.calls_named(["save"]))
        else:
            is_costly = _lasts_through_training(facts, call)
            until = "for as long as training runs" if is_costly else "until it is freed"
            summary = f"This checkpoint is only copied into a model, but holds GPU memory beside it {until}"
        advice = _ADVICE
        if entries := dict.fromkeys(self.quote(it, "another entry") for it in doubtful_entries(facts, call)):
            advice += f". If {' or '.join(entries)} holds tensors, move them yourself"
        self.report(call.node, Severity.WARNING if is_costly else Severity.INFO, summary, advice)


def doubtful_entries(facts: Facts, load: Call) -> list[cst.CSTNode]:
    return [each for each in _loads(facts, load.node) or () if not isinstance(each, Call)]


def _runs_on_every_rank(facts: Facts, call: Call) -> bool:
    tests = (branch.test for branch in facts.tree.around(call.node, cst.If))
    named = (last_name(part) for test in tests for part in descendants(test))
    is_chosen = any(word in _CHOOSES_RANKS for name in named for word in words(name))
    return not is_chosen and bool(facts.calls_named(_SETS_UP_RANKS))


def _names_gpu(facts: Facts, where: cst.BaseExpression) -> bool:
    value, shown = facts.value(where), definition(facts, where)
    if value.kind in (Kind.DEVICE, Kind.STRING) and value.place is not Place.UNKNOWN:
        return value.place is Place.DEVICE
    if type(shown) is cst.Lambda:
        return last_name(shown.body) == "cuda"
    if type(shown) is cst.Dict:
        return any(_names_gpu(facts, entry.value) for entry in shown.elements)
    texts = (part for part in descendants(shown) if isinstance(part, (cst.SimpleString, cst.FormattedStringText)))
    if any(place_of_text(text.value.strip("\"'")) is Place.DEVICE for text in texts):
        return True
    named = words(last_name(where))
    return names.has_word(named, names.DEVICE_WORDS) and not names.has_word(named, names.HOST_WORDS)


def _fills_model(facts: Facts, load: Call) -> bool:
    return load.receiver is not None and not (
        is_optimizer(facts, load.receiver) or "sched" in last_name(load.receiver).lower()
    )


def _lasts_through_training(facts: Facts, call: Call) -> bool:
    """Whether a variable still holds it in a later loop of its function, which trains."""
    tree, scope, statement = facts.tree, call.site.scope, facts.tree.statement(call.node)
    target = statement.targets[0].target if type(statement) is cst.Assign else None
    if type(target) is not cst.Name or type(tree.parent(call.node)) is cst.Arg:
        return False
    if any(use.access is Access.BIND for use in uses(facts, scope, target.value, tree.last(statement) + 1)):
        return False
    later = (loop for loop in facts.loops_in(scope) if tree.order(loop.node) > tree.order(statement))
    return any(trains(facts, loop) or pace(facts, loop) is Pace.EPOCH for loop in later)


@query(())
def _loads(facts: Facts, node: cst.CSTNode) -> Loads | None:
    """The calls of `load_state_dict` that copy from the node, or from a part of it. None if it has another use."""
    parent = facts.tree.parent(node)
    if type(parent) is cst.Assign:
        return _through(facts, parent.targets[0].target) if len(parent.targets) == 1 else None
    if type(parent) is cst.Subscript and parent.value is node:
        if type(facts.tree.parent(parent)) in (cst.AssignTarget, cst.Del):
            return ()
        return _of_entry(facts, parent, only_index(parent))
    if (type(parent) is cst.IfExp and parent.test is not node) or (
        type(parent) is cst.DictComp and parent.value is node
    ):
        return _loads(facts, parent)
    if type(parent) is cst.Arg:
        return _as_argument(facts, parent)
    if type(parent) is cst.Attribute:
        return _by_method(facts, node)
    if isinstance(parent, (cst.For, cst.CompFor)):
        return () if _gives_keys(facts, parent) else None
    only_looks = (cst.Expr, cst.Del, cst.If, cst.IfExp, cst.Comparison, cst.ComparisonTarget)
    return () if type(parent) in only_looks else None


def _gives_keys(facts: Facts, loop: cst.For | cst.CompFor) -> bool:
    """Whether the loop's variable indexes what it goes over. Otherwise that may be a list of tensors."""
    parts = facts.tree.under(loop if type(loop) is cst.For else facts.tree.statement(loop))
    picks = (it for it in parts if type(it) is cst.Subscript and shape_key(it.value) == shape_key(loop.iter))
    return any(path(only_index(it)) == path(loop.target) for it in picks)


def _through(facts: Facts, target: cst.BaseExpression) -> Loads | None:
    """Follows a variable, or a dict that is filled entry by entry."""
    if type(target) is cst.Subscript and type(target.value) is cst.Name:
        scope, name = owner(facts, target.value), target.value.value
        found = uses(facts, scope, name)
        if any(type(facts.tree.parent(use.node)) is cst.Param for use in found):
            return None
        reads = [use.node for use in found if use.access is not Access.BIND]
    elif type(target) is cst.Name:
        scope, name, reads = owner(facts, target), target.value, [*readers(facts, target)]
    else:
        return None
    return _of_all(facts, reads) if is_private(facts, scope, name) else None


def _of_all(facts: Facts, reads: Iterable[cst.CSTNode]) -> Loads | None:
    loads: dict[Call | cst.CSTNode, None] = {}
    for read in reads:
        if (own := _loads(facts, read)) is None:
            return None
        loads |= dict.fromkeys(own)
    return tuple(sorted(loads, key=lambda load: facts.tree.order(load.node if isinstance(load, Call) else load)))


def _of_entry(facts: Facts, entry: cst.CSTNode, key: cst.BaseExpression | None) -> Loads | None:
    found = _loads(facts, entry)
    taker = consuming_call(facts, entry)
    is_read = type(facts.tree.parent(entry)) is cst.FormattedStringExpression or (
        taker is not None and taker.qualified in ("builtins.int", "builtins.float", "builtins.print")
    )
    if found is not None or is_read:
        return found or ()
    named = words(text := facts.value(key).text)
    if not names.has_word(named, _PLAIN_ENTRIES):
        return None
    if named[-1] in _NUMBERS:
        return ()
    return None if _is_saved_as_tensor(facts, text) or _meets_tensor(facts, entry) else (entry,)


def _is_saved_as_tensor(facts: Facts, key: str) -> bool:
    stored = (each.value for each in facts.tree.of(cst.DictElement) if facts.value(each.key).text == key)
    values = (facts.value(each) for value in stored for each in (value, *_entries_of(definition(facts, value))))
    return any(value.kind is Kind.TENSOR and value.rank != 0 for value in values)


def _entries_of(node: cst.BaseExpression) -> list[cst.BaseExpression]:
    return [each.value for each in node.elements] if isinstance(node, (cst.Dict, cst.List, cst.Tuple)) else []


@query(False)
def _meets_tensor(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether it, or a part of it, is used as a tensor is."""
    parent = facts.tree.parent(node)
    if type(parent) is cst.Assign and type(target := parent.targets[0].target) is cst.Name:
        return any(_meets_tensor(facts, read) for read in readers(facts, target))
    if type(parent) is cst.BinaryOperation:
        return any(facts.value(side).tensor_like for side in (parent.left, parent.right))
    if (method := consuming_call(facts, node)) is not None and method.receiver is node:
        is_op = method.name in ops.METHODS and method.name not in containers.EDITS and method.name != "values"
        return is_op or (method.name in ("get", "pop") and _meets_tensor(facts, method.node))
    if type(parent) is cst.Element and (listed := facts.tree.parent(parent)) is not None:
        return any(facts.value(each).tensor_like for each in _entries_of(cast(cst.BaseExpression, listed)))
    if isinstance(parent, (cst.Attribute, cst.Subscript)) and parent.value is node:
        return _meets_tensor(facts, parent)
    return facts.value(node).kind is Kind.TENSOR


def _as_argument(facts: Facts, argument: cst.Arg) -> Loads | None:
    call = facts.call(facts.tree.parent(argument))
    if call is None or call.name != "load_state_dict":
        return () if call is not None and call.qualified in ("builtins.isinstance", "builtins.len") else None
    assign, holder = call.argument(3, "assign"), facts.value(call.receiver)
    if call.callees or call.unpacks_keywords or (assign is not None and facts.value(assign).const is not False):
        return None
    is_named_keeper = names.has_word(words(last_name(call.receiver)), _KEEPERS)
    may_keep = holder.kind is Kind.INSTANCE or (holder.kind is not Kind.MODULE and is_named_keeper)
    return None if call.receiver is None or may_keep else (call,)


def _by_method(facts: Facts, node: cst.CSTNode) -> Loads | None:
    call = consuming_call(facts, node)
    if call is None or call.name == "keys":
        return () if call is not None or last_name(facts.tree.parent(node)) == "shape" else None
    if call.name in ("get", "pop") and call.args:
        return _of_entry(facts, call.node, call.args[0])
    loop = facts.tree.parent(call.node)
    if call.name == "items" and isinstance(loop, (cst.For, cst.CompFor)):
        parts = plain_elements(loop.target) or []
        if len(parts) == 2 and type(loop) is cst.CompFor:
            inside = facts.tree.under(facts.tree.parent(loop) or loop)
            return _of_all(facts, [it for it in inside if it is not parts[1] and path(it) == path(parts[1])])
        return _through(facts, parts[1]) if len(parts) == 2 else None
    return None


CRITERION = Criterion(made_uploads, needs="the checkpoint", lowers=("uploads",))
