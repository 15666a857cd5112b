"""TL204: `torch._foreach_*`, for a loop that blends each parameter with its twin or with its gradient."""

from __future__ import annotations

from itertools import combinations, product

import libcst as cst

from torchlint.fixing.editing.imports import is_builtin, spell
from torchlint.fixing.editing.lines import indented, replace_statement
from torchlint.fixing.editing.names import fresh_name
from torchlint.fixing.editing.text import called, written
from torchlint.fixing.proofs.memory import Root, roots
from torchlint.fixing.rewrite import Rewrite, rewrite
from torchlint.knowledge import layers
from torchlint.knowledge.captures import Capture
from torchlint.project.summary import GradMode
from torchlint.rules.parameter_loop.blends import ONE, Blend, blend_of
from torchlint.semantic.bindings.sources import plain_elements, sources
from torchlint.semantic.bindings.variables import is_live_after
from torchlint.semantic.facts import Facts
from torchlint.semantic.summary.evidence import is_backward
from torchlint.syntax.nodes import last_name, path, shape_key, small_statements
from torchlint.values import Kind


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    torch, loop = spell(facts, node, "torch"), facts.loop(node)
    if type(node) is not cst.For or node.orelse is not None or torch is None or loop is None:
        return None
    listings = _listings(facts, node)
    if listings is None or any(is_live_after(facts, node, name) for name in listings):
        return None
    body, test = _guarded(node, list(listings))
    blend = blend_of(facts, body, set(listings))
    if blend is None or not is_builtin(facts, node, "list", "float") or _share_layer(facts, *listings.values()):
        return None
    rebinds = any(type(statement) is cst.Assign for statement in small_statements(body))
    if rebinds and _is_old_value_needed(facts, node, listings[blend.target.partition(".")[0]]):
        return None
    sides = [(part, *part.partition(".")[::2]) for part in (blend.target, blend.source)]
    wanted = [_list_name(listings[variable], field) for _, variable, field in sides]
    wanted += ["pairs" if len(listings) > 1 else "params", "scaled"]
    names = [fresh_name(facts, node, name, (node, at)) for at, name in enumerate(wanted)]
    if None in names:
        return None
    targets, others, listed, scaled = filter(None, names)
    # The loop's own iterable is kept: `zip` stops at the shorter model, and an op on lists takes no empty one.
    variables, iterable = facts.source.code(node.target), written(facts, node.iter)
    header = f"[{variables} for {variables} in {iterable}{test}]" if test else f"list({iterable})"
    lines = [
        f"{name} = [{part} for {variables} in {listed}]"
        for name, (part, _, _) in zip((targets, others), sides, strict=True)
    ]
    lines += _calls(f"{torch.name}._foreach_", targets, others, scaled, blend)
    edit = replace_statement(facts, node, indented(facts, f"if {listed} := {header}:", lines))
    assumed = ["results may round differently", "the parameters are floats"]
    assumed += ["there is room for another copy of them"] * _needs_copies(blend)
    assumed += ["a parameter that both models hold is at the same place in each"] * (len(listings) > 1)
    assumed += ["nothing else holds their old values"] * rebinds
    return edit and rewrite("Use `torch._foreach_*`", [*torch.imports, edit], assumed, survives=Capture.COMPILE)


def _list_name(model: cst.BaseExpression, field: str) -> str:
    return f"{last_name(model).strip('_')}_{'grads' if field.startswith('grad') else 'params'}".removeprefix("self_")


def _guarded(loop: cst.For, variables: list[str]) -> tuple[cst.BaseSuite, str]:
    """The body, without an `if p.grad is not None:` around all of it, and that test as a comprehension's."""
    first, *others = small_statements(loop.body)
    test = f"{variables[0]}.grad is not None"
    if type(first) is not cst.If or first.orelse is not None or others or len(variables) > 1:
        return loop.body, ""
    is_guard = shape_key(first.test) == shape_key(cst.parse_expression(test))
    return (first.body, f" if {test}") if is_guard else (loop.body, "")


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
    stores = (node for node in tree.of(cst.Assign) if last_name(node.targets[0].target) == "data")
    if any(type(node.value) is cst.Attribute and last_name(node.value) == "data" for node in stores):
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


def _listings(facts: Facts, loop: cst.For) -> dict[str, cst.BaseExpression] | None:
    """Each variable of the loop, with the model over whose `parameters()` it runs. Buffers may be integers."""
    zipped, targets = facts.call(loop.iter), plain_elements(loop.target)
    is_zip = zipped is not None and zipped.qualified == "builtins.zip" and not zipped.unpacks_args
    given = zipped.args if zipped is not None and is_zip else [loop.iter]
    names = [path(target) for target in targets or [loop.target]]
    calls = (call for each in given if (call := facts.call(each)) and call.name == "parameters" and not call.node.args)
    models = [call.receiver for call in calls if call.receiver is not None and path(call.receiver)]
    if None in names or not len(names) == len(given) == len(models):
        return None
    return {name: model for name, model in zip(names, models, strict=True) if name}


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
