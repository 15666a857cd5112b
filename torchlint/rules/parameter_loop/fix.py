"""TL204: `torch._foreach_*`, above all for a loop that blends each parameter with its twin or its gradient."""

from __future__ import annotations

from itertools import combinations, product

import libcst as cst

from torchlint.fixing.editing.imports import is_builtin, spell
from torchlint.fixing.editing.lines import indented, replace_statement
from torchlint.fixing.editing.names import fresh_name
from torchlint.fixing.editing.text import Precedence, called, written
from torchlint.fixing.proofs.memory import Root, roots
from torchlint.fixing.proofs.surroundings import is_seen_anywhere
from torchlint.fixing.rewrite import Rewrite, rewrite
from torchlint.knowledge import layers
from torchlint.knowledge.captures import Capture
from torchlint.knowledge.switches import Switch
from torchlint.project.summary import GradMode
from torchlint.rules.parameter_loop.blends import ONE, Blend, blend_of
from torchlint.rules.parameter_loop.listings import guarded_body, listings_of, released
from torchlint.rules.parameter_loop.single_list import fix_comprehension, fix_loop
from torchlint.semantic.bindings.sources import sources
from torchlint.semantic.bindings.variables import is_live_after
from torchlint.semantic.facts import Facts
from torchlint.semantic.summary.evidence import is_backward
from torchlint.syntax.nodes import last_name, names_in, path
from torchlint.values import Kind


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    if isinstance(node, (cst.ListComp, cst.GeneratorExp)):
        return fix_comprehension(facts, node)
    if type(node) is not cst.For or node.orelse is not None:
        return None
    return _blend(facts, node) or fix_loop(facts, node)


def _blend(facts: Facts, node: cst.For) -> Rewrite | None:
    torch, listings = spell(facts, node, "torch"), listings_of(facts, node)
    names_bound = names_in(node.target)
    if torch is None or listings is None or any(is_live_after(facts, node, name) for name in names_bound):
        return None
    body, test = guarded_body(facts, node)
    blend = blend_of(facts, body, set(listings), names_bound)
    if blend is None or not is_builtin(facts, node, "list", "float") or _share_layer(facts, *listings.values()):
        return None
    rebinds = any(type(statement) is cst.Assign for statement in body)
    if rebinds and _is_old_value_needed(facts, node, listings[blend.target.partition(".")[0]]):
        return None
    sides = [(part, *part.partition(".")[::2]) for part in (blend.target, blend.source)]
    wanted = [_list_name(listings[variable], field) for _, variable, field in sides]
    is_taken = wanted[0] == wanted[1] or not names_in(facts.site(node).scope.node).isdisjoint(wanted)
    wanted = ["targets", "sources"] if is_taken else wanted
    wanted += ["pairs" if len(names_bound) > 1 else "params" if names_bound & {*listings} else "names", "scaled"]
    names = [fresh_name(facts, node, name, (node, at)) for at, name in enumerate(wanted)]
    if None in names:
        return None
    targets, others, listed, scaled = filter(None, names)
    # The loop's own iterable is kept: `zip` stops at the shorter model, and an op on lists takes no empty one.
    variables, iterable = facts.source.code(node.target), written(facts, node.iter).at(Precedence.BOOLEAN)
    element = variables if type(node.target) is cst.Name else f"({variables})"
    header = f"[{element} for {variables} in {iterable}{test}]" if test else f"list({iterable})"
    lines = [
        f"{name} = [{part} for {variables} in {listed}]"
        for name, (part, _, _) in zip((targets, others), sides, strict=True)
    ]
    lines += _calls(f"{torch.name}._foreach_", targets, others, scaled, blend)
    lines += released(facts, node, [others] * (".grad" in blend.source) + [scaled] * _needs_copies(blend))
    edit = replace_statement(facts, node, [f"{listed} = {header}", *indented(facts, f"if {listed}:", lines)])
    assumed = ["results may round differently", "the parameters are floats"]
    assumed += ["there is room for another copy of them"] * _needs_copies(blend)
    assumed += ["a parameter that both models hold is at the same place in each"] * (len(listings) > 1)
    assumed += ["nothing else holds their old values"] * rebinds
    assumed += ["both models have one dtype"] * (rebinds and len(listings) > 1)
    return edit and rewrite("Use `torch._foreach_*`", [*torch.imports, edit], assumed, survives=Capture.COMPILE)


def _list_name(model: cst.BaseExpression, field: str) -> str:
    owner = last_name(model).strip("_").removesuffix("_params")
    return f"{owner}_{'grads' if field.startswith('grad') else 'params'}".removeprefix("self_")


def _share_layer(facts: Facts, *models: cst.BaseExpression) -> bool:
    """Then the order of the parameters may matter, and an op on lists has none."""
    made = [[each for each in sources(facts, model) if type(each) is cst.Call] for model in models]
    pairs = (pair for ours, theirs in combinations(made, 2) for pair in product(ours, theirs) if pair[0] is not pair[1])
    return any(_may_have_weights(facts, root) for a, b in pairs for root in roots(facts, a) & roots(facts, b))


def _may_have_weights(facts: Facts, root: Root) -> bool:
    layer = None if isinstance(root, str) else facts.value(root)
    if layer is None or layer.kind is not Kind.MODULE:
        return False
    return not layer.text or layer.text in layers.OPAQUE or layer.text.startswith(layers.WITH_STATE)


def _is_old_value_needed(facts: Facts, loop: cst.For, model: cst.BaseExpression) -> bool:
    """`p.data = ...` leaves the old tensor as it was, for a twin, a kept `state_dict` or a backward pass to come."""
    tree = facts.tree
    if is_seen_anywhere(facts, Switch.SHARES_WEIGHTS):
        return True
    for call in facts.calls_named(("state_dict",)):
        is_kept = (
            type(tree.parent(call.node)) is cst.Assign or last_name(tree.enclosing(call.node, cst.Call)) == "append"
        )
        if is_kept and last_name(call.receiver) == last_name(model):
            return True
    earlier = [call for call in facts.calls_in(facts.site(loop).scope) if tree.order(call.node) < tree.order(loop)]
    done = max((tree.last(call.node) for call in earlier if is_backward(call)), default=0)
    runs = (call for call in earlier if path(call.node.func) == path(model) and tree.order(call.node) > done)
    return any(call.site.grad_mode is not GradMode.OFF for call in runs)


def _calls(prefix: str, targets: str, sources: str, scaled: str, blend: Blend) -> list[str]:
    own, other = (each if blend.has_numbers else called("float", each) for each in (blend.own, blend.other))
    if blend.is_lerp:
        return [called(f"{prefix}lerp_", targets, sources, other).code]
    scaling = [] if blend.own == ONE else [called(f"{prefix}mul_", targets, own).code]
    if _needs_copies(blend):
        return [f"{scaled} = {called(f'{prefix}mul', sources, other)}", *scaling, f"{prefix}add_({targets}, {scaled})"]
    return [*scaling, called(f"{prefix}add_", targets, sources, None if blend.other == ONE else f"alpha={other}").code]


def _needs_copies(blend: Blend) -> bool:
    """Whether the loop read each source before it scaled the target, which may be the same tensor."""
    return blend.own != ONE and not (blend.is_lerp or blend.is_scaled_first or ".grad" in blend.source)
