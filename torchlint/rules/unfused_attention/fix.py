"""TL406: `need_weights=False`. Attention that is written out has no fix."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.calls import add_arguments
from torchlint.fixing.editing.text import Text, replace
from torchlint.fixing.rewrite import Rewrite, rewrite
from torchlint.knowledge import names
from torchlint.knowledge.captures import Capture
from torchlint.semantic.bindings.sources import attribute_values
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import last_name, path


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    call = facts.call(node)
    if call is None or facts.value(call.node.func).text != "MultiheadAttention":
        return None
    stored = attribute_values(facts).get(last_name(call.node.func), ()) if type(call.node.func) is cst.Attribute else ()
    if any(facts.value(each).text != "MultiheadAttention" and path(each) != "None" for each in stored):
        return None  # A subclass may put another layer in its place.
    if any(call.name in names.HOOK_REGISTRARS and "forward" in call.name for call in facts.tables.calls.values()):
        return None  # That is how code gets at the weights of a layer.
    if any(_differentiates_twice(facts, each) for each in facts.tables.calls.values()):
        return None  # The fused kernels have no second derivative.
    if "is_causal" in call.keywords:
        return None  # The fused kernels would take the hint, and drop the mask.
    asked = call.argument(4 + (call.receiver is not None), "need_weights")
    edits = [replace(facts, asked, Text("False"))] if asked else add_arguments(facts, call.node, ["need_weights=False"])
    assumed = ["results may round differently", "dropout may draw other numbers", "no second derivative is taken"]
    is_masked = len(call.args) > 3 or any(name.endswith("mask") for name in call.keywords)
    assumed += ["no query has all its keys masked"] * is_masked
    return rewrite("Pass `need_weights=False`", edits, assumed, survives=Capture.COMPILE | Capture.SCRIPT)


def _differentiates_twice(facts: Facts, call: Call) -> bool:
    asked = call.keywords.get("create_graph")
    return (asked is not None and facts.value(asked).const is not False) or call.qualified.endswith(("jvp", "hessian"))
