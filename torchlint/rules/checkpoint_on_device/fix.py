"""TL307: `map_location="cpu"`."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.calls import add_arguments
from torchlint.fixing.editing.text import Text, replace, string
from torchlint.fixing.proofs.effects import is_pure
from torchlint.fixing.rewrite import Rewrite, rewrite
from torchlint.knowledge.captures import Capture
from torchlint.rules.checkpoint_on_device import doubtful_entries
from torchlint.semantic.bindings.consumers import reads_of
from torchlint.semantic.bindings.sources import assigned, sole_binding
from torchlint.semantic.facts import Facts


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    call = facts.call(node)
    if call is None or doubtful_entries(facts, call):
        return None
    where, cpu = call.argument(1, "map_location"), string(facts, node, "cpu")
    if where is not None and (_is_only_use(facts, where) or not (type(where) is cst.Lambda or is_pure(facts, where))):
        return None
    edits = [replace(facts, where, Text(cpu))] if where else add_arguments(facts, call.node, [f"map_location={cpu}"])
    assumed = ["each `load_state_dict` copies its tensors to their device"]
    return rewrite("Load it onto the CPU", edits, assumed, survives=Capture.ANY)


def _is_only_use(facts: Facts, where: cst.BaseExpression) -> bool:
    """Whether a variable would be left with no purpose."""
    target = sole_binding(facts, where)
    return target is not None and assigned(facts, target) is not None and reads_of(facts, target) == [where]
