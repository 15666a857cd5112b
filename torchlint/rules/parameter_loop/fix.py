"""TL204: `torch._foreach_*`, for a loop that blends each parameter with its twin or with its gradient."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.imports import is_builtin, spell
from torchlint.fixing.editing.lines import indented, replace_statement
from torchlint.fixing.editing.names import fresh_name
from torchlint.fixing.editing.text import called, written
from torchlint.fixing.proofs.ancestry import alternatives, ancestry
from torchlint.fixing.proofs.mentions import Topic, mentions
from torchlint.fixing.rewrite import Rewrite, rewrite
from torchlint.knowledge.captures import Capture
from torchlint.rules.parameter_loop.blends import ONE, Blend, blend_of
from torchlint.semantic.bindings.sources import plain_elements
from torchlint.semantic.bindings.variables import is_live_after
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.scopes import GradMode
from torchlint.semantic.summary.steps import is_backward
from torchlint.syntax.nodes import last_name, path, shape_key, small_statements

_ASSUMED = ("results may round differently", "the models have parameters, as many and of the same shapes and dtypes")


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    torch, loop = spell(facts, node, "torch"), facts.loop(node)
    if type(node) is not cst.For or node.orelse is not None or torch is None or loop is None:
        return None
    listings = _listings(facts, node)
    if listings is None or any(is_live_after(facts, node, name) for name in listings):
        return None
    body, test = _guarded(node, list(listings))
    blend = blend_of(facts, body, set(listings))
    if blend is None or not is_builtin(facts, node, "list") or any(_may_differ(facts, m) for m in listings.values()):
        return None
    rebinds = any(type(statement) is cst.Assign for statement in small_statements(body))
    if rebinds and _is_old_value_needed(facts, node, listings[blend.target.partition(".")[0]]):
        return None
    lines, lists = [], []
    for part in (blend.target, blend.source):
        variable, _, field = part.partition(".")
        model = listings[variable]
        wanted = f"{last_name(model).strip('_')}_{'grads' if field.startswith('grad') else 'params'}"
        name = fresh_name(facts, node, wanted.removeprefix("self_"), (node, part))
        if name is None:
            return None
        listing = written(facts, model).then(".parameters()")
        listed = f"[{part} for {variable} in {listing}{test}]" if field or test else f"list({listing})"
        lines.append(f"{name} = {listed}")
        lists.append(name)
    calls = _calls(f"{torch.name}._foreach_", *lists, blend=blend, may_lerp=not mentions(facts, Topic.OTHER_FLOATS))
    lines += indented(facts, f"if {lists[0]}:", calls) if test else calls
    edit = replace_statement(facts, node, lines)
    assumed = [*_ASSUMED, *["nothing else holds their old values"] * rebinds]
    return edit and rewrite("Use `torch._foreach_*`", [*torch.imports, edit], assumed, survives=Capture.COMPILE)


def _guarded(loop: cst.For, variables: list[str]) -> tuple[cst.BaseSuite, str]:
    """The body, without an `if p.grad is not None:` around all of it, and that test as a comprehension's."""
    first, *others = small_statements(loop.body)
    test = f"{variables[0]}.grad is not None"
    if type(first) is not cst.If or first.orelse is not None or others or len(variables) > 1:
        return loop.body, ""
    is_guard = shape_key(first.test) == shape_key(cst.parse_expression(test))
    return (first.body, f" if {test}") if is_guard else (loop.body, "")


def _may_differ(facts: Facts, model: cst.BaseExpression) -> bool:
    """`zip` takes a model that has no parameters, or only the first of another's, where an op on lists raises."""
    is_cut = any(type(part) is cst.Slice for part in ancestry(facts, model))
    return is_cut or any(last_name(source) == "Identity" for source in alternatives(facts, model))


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


def _calls(prefix: str, *lists: str, blend: Blend, may_lerp: bool) -> list[str]:
    """`lerp` takes tensors of one dtype only."""
    own, other = blend.own, blend.other
    if blend.is_average and may_lerp:
        return [called(f"{prefix}lerp_", *lists, other).code]
    scaled = [] if own == ONE else [called(f"{prefix}mul_", lists[0], own).code]
    return [*scaled, called(f"{prefix}add_", *lists, None if other == ONE else f"alpha={other}").code]
