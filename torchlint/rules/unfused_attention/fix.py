"""TL406: `need_weights=False`, or `scaled_dot_product_attention` for attention that is written out."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.calls import add_arguments
from torchlint.fixing.editing.imports import spell_functional
from torchlint.fixing.editing.lines import indentation
from torchlint.fixing.editing.names import fresh_name
from torchlint.fixing.editing.text import Text, replace, written
from torchlint.fixing.proofs.edits import is_edited_afterwards
from torchlint.fixing.proofs.layout import Layout, layout_needed
from torchlint.fixing.proofs.surroundings import is_seen_elsewhere
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge import names
from torchlint.knowledge.captures import Capture
from torchlint.knowledge.switches import Switch
from torchlint.rules.unfused_attention.written_out import Reading, read
from torchlint.semantic.bindings.sources import attribute_values
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import is_reached_elsewhere
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import last_name, path
from torchlint.syntax.positions import Span

_OTHER_NUMBERS = "other rounding and other dropout draws will do"
_FIRST_DERIVATIVE = "no second derivative is taken"
_WIDTH = 100


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    call = facts.call(node)
    if call is None:
        return None
    if any(call.name in names.HOOK_REGISTRARS and "forward" in call.name for call in facts.tables.calls.values()):
        return None  # That is how code gets at the weights of a layer.
    is_twice = any(_differentiates_twice(facts, each) for each in facts.tables.calls.values())
    if is_twice or is_seen_elsewhere(facts, Switch.DIFFERENTIATES_TWICE):
        return None  # The fused kernels have no second derivative.
    if facts.value(call.node.func).text == "MultiheadAttention":
        return _without_weights(facts, call)
    reading = read(facts, call)
    return _fused(facts, reading) if reading else None


def _without_weights(facts: Facts, call: Call) -> Rewrite | None:
    stored = attribute_values(facts).get(last_name(call.node.func), ()) if type(call.node.func) is cst.Attribute else ()
    if any(facts.value(each).text != "MultiheadAttention" and path(each) != "None" for each in stored):
        return None  # A subclass may put another layer in its place.
    if is_seen_elsewhere(facts, Switch.HOOKS_FORWARD):
        return None
    if "is_causal" in call.keywords:
        return None  # The fused kernels would take the hint, and drop the mask.
    asked = call.argument(4 + (call.receiver is not None), "need_weights")
    edits = [replace(facts, asked, Text("False"))] if asked else add_arguments(facts, call.node, ["need_weights=False"])
    is_masked = len(call.args) > 3 or any(name.endswith("mask") for name in call.keywords)
    assumed = [_OTHER_NUMBERS, _FIRST_DERIVATIVE, *["no query has all its keys masked"] * is_masked]
    assumed += ["no other file replaces the layer"] * is_reached_elsewhere(facts, last_name(call.node.func))
    return rewrite("Pass `need_weights=False`", edits, assumed, survives=Capture.COMPILE | Capture.SCRIPT)


def _differentiates_twice(facts: Facts, call: Call) -> bool:
    asked = call.keywords.get("create_graph")
    return (asked is not None and facts.value(asked).const is not False) or call.qualified.endswith(("jvp", "hessian"))


def _fused(facts: Facts, reading: Reading) -> Rewrite | None:
    attention, product, positions = reading.attention, reading.product, facts.source.positions
    statement, functional = facts.tree.statement(product), spell_functional(facts, product)
    start, last = _start_of(facts, reading.lines[0]), positions.span(statement)
    indent = indentation(facts, start)
    if functional is None or indent is None or attention.value is None or attention.is_widened:
        return None
    # The kernels keep their result for the backward pass, and lay it out by position and then by head.
    layout = layout_needed(facts, product)
    if is_edited_afterwards(facts, product) or layout is Layout.SAME:
        return None
    is_hooked = bool(attention.layers) and is_seen_elsewhere(facts, Switch.HOOKS_ATTENTION)
    if is_hooked or any(is_reached_elsewhere(facts, layer) for layer in attention.layers):
        return None
    options = {"attn_mask": attention.mask, "dropout_p": attention.dropout, "scale": attention.scale or Text("1.0")}
    tensors = [str(written(facts, each)) for each in (attention.query, attention.key, attention.value)]
    keywords = [f"{name}={given}" for name, given in options.items() if given is not None]
    function, text, whole = (
        f"{functional.name}.scaled_dot_product_attention",
        facts.source.text,
        positions.outer_span(product),
    )
    if getattr(statement, "value", None) is product:
        code = _laid_out(facts, indent, f"{text[last.start : whole.start]}{function}", tensors, keywords)
    elif (name := _name_for_result(facts, statement, product)) is not None:
        code = _laid_out(facts, indent, f"{name} = {function}", tensors, keywords)
        code += f"\n{indent}{text[last.start : whole.start]}{name}{text[whole.end : last.end]}"
    else:
        return None
    edits = [*functional.imports, Replacement(Span(start, last.end), code)]
    assumed = ["torch is 2.1 or newer", _OTHER_NUMBERS, _FIRST_DERIVATIVE]
    assumed += ["no code replaces its layers"] * bool(attention.layers)
    assumed += ["the scale is a Python number"] * ("self." in str(attention.scale))
    assumed += ["no other code takes a `view` of the result"] * (layout is Layout.UNSEEN)
    on = (attention.query, attention.key, attention.value)
    return rewrite("Use `scaled_dot_product_attention`", edits, assumed, survives=Capture.COMPILE, on=on)


def _start_of(facts: Facts, line: cst.CSTNode) -> int:
    return facts.source.positions.span(line.body[0] if type(line) is cst.SimpleStatementLine else line).start


def _name_for_result(facts: Facts, statement: cst.CSTNode, product: cst.BaseExpression) -> str | None:
    """The statement's own target, unless the rest of it reads that."""
    if type(statement) is cst.Assign and type(target := statement.targets[0].target) is cst.Name:
        rest = (it for it in facts.tree.under(statement.value) if not facts.tree.contains(product, it))
        if not any(type(it) is cst.Name and it.value == target.value for it in rest):
            return target.value
    return fresh_name(facts, product, "attended", product)


def _laid_out(facts: Facts, indent: str, opening: str, tensors: list[str], keywords: list[str]) -> str:
    """As formatters wrap a call that is too long for its line."""
    arguments, inner = [*tensors, *keywords], indent + facts.tree.module.default_indent
    joined = ", ".join(arguments)
    if len(f"{indent}{opening}({joined})") <= _WIDTH:
        return f"{opening}({joined})"
    lines = [joined] if len(inner + joined) <= _WIDTH else [f"{each}," for each in arguments]
    return "".join([f"{opening}(", *(f"\n{inner}{line}" for line in lines), f"\n{indent})"])
