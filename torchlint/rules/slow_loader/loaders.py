"""A `DataLoader`'s options, its dataset, and the loops that it feeds."""

from __future__ import annotations

import libcst as cst

from torchlint.project import questions
from torchlint.project.summary import Traits
from torchlint.queries import query
from torchlint.rules.slow_loader.datasets import dataset_traits
from torchlint.semantic.bindings.consumers import consuming_call, later_reads
from torchlint.semantic.bindings.uses import Access, uses
from torchlint.semantic.bindings.variables import reach
from torchlint.semantic.effects.copies.buffers import buffer_of
from torchlint.semantic.effects.copies.calls import may_hold, non_blocking, transfer
from torchlint.semantic.effects.copies.guards import can_be_non_blocking, hands_out_reused_memory, may_be_refilled
from torchlint.semantic.effects.transfers import is_upload
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import ask, loader_use, number
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import only_index
from torchlint.values import Kind, Place

Keywords = dict[str, cst.BaseExpression]

_POSITIONS = ("dataset", "batch_size", "shuffle", "sampler", "batch_sampler", "num_workers", "collate_fn", "pin_memory")
_MAX_INDIRECTION = 3
_MAX_USES = 100


def options(facts: Facts, call: Call) -> Keywords | None:
    """The call's arguments by name, those in `**kwargs` too. None if some cannot be seen."""
    if call.unpacks_args:
        return None
    found = dict(zip(_POSITIONS, call.args, strict=False)) | call.keywords
    for argument in call.node.args:
        if argument.star == "**":
            more = _entries(facts, argument.value, _MAX_INDIRECTION)
            if more is None:
                return None
            found |= more
    return found


def _entries(facts: Facts, node: cst.BaseExpression, depth: int) -> Keywords | None:
    """What a dict may hold, on any path, if it is written out in this function."""
    call = facts.call(node)
    if type(node) is cst.Dict:
        keyed = [part for part in node.elements if type(part) is cst.DictElement]
        entries = {key: part.value for part in keyed if isinstance(key := facts.value(part.key).const, str)}
        return entries if len(entries) == len(node.elements) else None
    if call is not None:
        written = call.qualified == "builtins.dict" and not call.args and not call.unpacks_keywords
        return dict(call.keywords) if written else None
    if type(node) is cst.IfExp:
        body, orelse = _entries(facts, node.body, depth), _entries(facts, node.orelse, depth)
        return None if body is None or orelse is None else orelse | body
    return _variable_entries(facts, node, depth - 1) if type(node) is cst.Name and depth else None


def _variable_entries(facts: Facts, name: cst.Name, depth: int) -> Keywords | None:
    found: Keywords | None = None
    start = min(map(facts.tree.order, reach(facts, name).targets), default=0)
    earlier = uses(facts, facts.site(name).scope, name.value, start, facts.tree.order(name))
    if len(earlier) > _MAX_USES:
        return None
    for use in earlier:
        if use.access is Access.READ:
            continue
        statement, parent = facts.tree.statement(use.node), facts.tree.parent(use.node)
        call = facts.call(statement.value) if type(statement) is cst.Expr else None
        more = None
        if type(statement) is cst.Assign and type(parent) is cst.AssignTarget:
            more = _entries(facts, statement.value, depth)
        elif type(statement) is cst.Assign and type(parent) is cst.Subscript:
            key = facts.value(only_index(parent)).const
            more = {key: statement.value} if isinstance(key, str) else None
        elif call is not None and call.name == "update" and call.receiver is use.node:
            more = _entries(facts, call.args[0], depth) if call.args else dict(call.keywords)
        if more is None:
            return None
        found = (found or {}) | more
    return found


def is_off(facts: Facts, option: cst.BaseExpression | None) -> bool:
    """Whether the option comes from configs, and each of them makes it 0 or false."""
    return option is not None and set(facts.tables.constants.configured(option)) == {0}


def has_workers(facts: Facts, given: Keywords) -> bool:
    workers = given.get("num_workers")
    return workers is not None and facts.value(workers).const != 0 and not is_off(facts, workers)


def should_pin(facts: Facts, loader: Call) -> bool:
    """Whether its batches go to a GPU from pageable memory, and could be pinned with no harm."""
    given = options(facts, loader) or {}
    pins = given.get("pin_memory")
    is_pageable = pins is None or facts.value(pins).const is False or is_off(facts, pins)
    if not (is_pageable and loader_use(facts, loader).feeds_device):
        return False
    if edits_batches_in_flight(facts) or hands_out_reused_memory(facts):
        return False
    return "collate_fn" not in given or not ask(facts, questions.collates_unpinnable, number(facts, loader.site.scope))


def is_in_memory(facts: Facts, dataset: cst.BaseExpression | None) -> bool:
    """Whether the dataset only indexes what it already holds."""
    value, traits = facts.value(dataset), dataset_traits(facts, dataset)
    if traits & Traits.IS_INDEXED:
        return not traits & Traits.DECODES
    is_tensors = value.text.endswith(".TensorDataset")
    return is_tensors or value.place is Place.DEVICE or value.kind in (Kind.TENSOR, Kind.ARRAY, Kind.SEQUENCE)


def decodes(facts: Facts, dataset: cst.BaseExpression | None) -> bool:
    """Whether the dataset is seen to read or transform each sample."""
    value = facts.value(dataset)
    is_known = value.kind is Kind.DATASET and value.text.startswith(("torchvision.datasets.", "torchaudio.datasets."))
    return is_known or bool(dataset_traits(facts, dataset) & Traits.DECODES)


@query()
def edits_batches_in_flight(facts: Facts) -> bool:
    """Whether the file may edit a batch after a non-blocking upload, which is safe only while batches are pageable."""
    sources = (copy.source for copy in non_blocking(facts))
    return any(
        (buffer := buffer_of(facts, each)).is_batch and buffer.edits and may_be_refilled(facts, each)
        for each in sources
    )


@query()
def can_move_without_waiting(facts: Facts) -> bool:
    """Whether the file has blocking uploads of batches, and each can be made non-blocking."""
    copies = (transfer(facts, call) for call in facts.calls_named(["to", "cuda"]) if is_upload(facts, call))
    moves = [
        copy for copy in copies if copy and not may_hold(facts, copy.flag) and buffer_of(facts, copy.source).is_batch
    ]
    return bool(moves) and all(can_be_non_blocking(facts, copy.call) for copy in moves)


def gives_one_batch(facts: Facts, loader: Call) -> bool:
    """Whether all that reads the loader is `next(iter(loader))`, outside any loop."""
    iterators = [read and consuming_call(facts, read) for read in later_reads(facts, loader.node)]
    takers = [call and call.name == "iter" and consuming_call(facts, call.node) for call in iterators]
    return bool(takers) and all(call and call.name == "next" and call.site.loop is None for call in takers)
