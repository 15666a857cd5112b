"""TL305: `pin_memory=True` on a loader, and `non_blocking=True` on the move of a pinned batch.

The first makes the loader's moves findings, so the next pass gives them the second.
"""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.calls import add_arguments
from torchlint.fixing.editing.text import quoted
from torchlint.fixing.proofs.surroundings import is_seen_anywhere
from torchlint.fixing.rewrite import Rewrite, rewrite
from torchlint.knowledge.captures import Capture
from torchlint.knowledge.switches import Switch
from torchlint.rules.slow_loader import loaders
from torchlint.semantic.bindings.chains import takers
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.values import Kind

# Sparse tensors and those that are made on the GPU cannot be pinned, and MPS pins nothing.
_AGAINST_PINNING = (Switch.SPARSE_TENSORS, Switch.SETS_DEFAULT_DEVICE, Switch.OTHER_BACKEND)


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    call = facts.call(node)
    if call is None or call.unpacks_args or call.unpacks_keywords:
        return None
    return _pin(facts, call) if call.name == "DataLoader" else _move(facts, call)


def _pin(facts: Facts, loader: Call) -> Rewrite | None:
    """With no workers, the main process would do the pinning, and gain nothing."""
    options = loaders.options(facts, loader) or {}
    if "pin_memory" in options or not loaders.has_workers(facts, options) or not loaders.should_pin(facts, loader):
        return None
    if any(is_seen_anywhere(facts, switch) for switch in _AGAINST_PINNING):
        return None
    if "collate_fn" in options and facts.calls_named(["expand", "expand_as", "broadcast_to"]):
        return None  # Nor can a tensor whose elements share their memory.
    edits = add_arguments(facts, loader.node, ["pin_memory=True"])
    assumed = ["no other file edits a batch on the CPU after a non-blocking upload"]
    return rewrite("Pin its batches", edits, assumed, survives=Capture.ANY)


def _move(facts: Facts, move: Call) -> Rewrite | None:
    batch, takes = move.receiver, 1 if move.name == "cuda" else 2
    if batch is None or move.name not in ("to", "cuda") or len(move.args) > takes or "non_blocking" in move.keywords:
        return None
    if move.name == "to" and is_seen_anywhere(facts, Switch.OTHER_BACKEND):
        return None
    assumed = ["no other file edits the batch on the CPU"]
    if facts.value(batch).kind is not Kind.TENSOR:
        if is_seen_anywhere(facts, Switch.OWN_MOVES) or _is_mapping(facts, move.node):
            return None  # A class's own `to` need not take the keyword.
        assumed.append(f"{quoted(facts, batch, 'it')} is a tensor")
    edits = add_arguments(facts, move.node, ["non_blocking=True"])
    return rewrite("Move it without waiting", edits, assumed, "loader", survives=Capture.ANY, drops_upload=True)


def _is_mapping(facts: Facts, moved: cst.Call) -> bool:
    users = (facts.tree.parent(read) for read in takers(facts, moved) if read is not None)
    return any(type(user) is cst.Arg and user.star == "**" for user in users)
