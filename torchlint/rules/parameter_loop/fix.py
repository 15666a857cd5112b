"""TL204: `torch._foreach_*`, for a loop that blends each parameter with its twin or with its gradient."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.imports import is_builtin, spell
from torchlint.fixing.editing.lines import replace_statement
from torchlint.fixing.editing.names import fresh_name
from torchlint.fixing.editing.text import called, written
from torchlint.fixing.rewrite import Rewrite, rewrite
from torchlint.knowledge.captures import Capture
from torchlint.rules.parameter_loop.blends import ONE, Blend, blend_of
from torchlint.semantic.bindings.sources import plain_elements
from torchlint.semantic.bindings.variables import is_live_after
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import path

_ASSUMED = ("results may round differently", "the models have parameters, as many and of the same shapes and dtypes")


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    torch, loop = spell(facts, node, "torch"), facts.loop(node)
    if type(node) is not cst.For or node.orelse is not None or torch is None or loop is None:
        return None
    listings = _listings(facts, node)
    if listings is None or any(is_live_after(facts, node, name) for name in listings):
        return None
    blend = blend_of(facts, node, set(listings))
    if blend is None or not is_builtin(facts, node, "list"):
        return None
    lines, lists = [], []
    for part in (blend.target, blend.source):
        variable, _, field = part.partition(".")
        wanted = (
            f"{variable}_grads" if field.startswith("grad") else f"{variable}{'_list' if variable[-1] == 's' else 's'}"
        )
        name = fresh_name(facts, node, wanted, (node, part))
        if name is None:
            return None
        listing = written(facts, listings[variable])
        lines.append(f"{name} = {f'[{part} for {variable} in {listing}]' if field else called('list', listing)}")
        lists.append(name)
    edit = replace_statement(facts, node, [*lines, *_calls(f"{torch.name}._foreach_", *lists, blend=blend)])
    return edit and rewrite("Use `torch._foreach_*`", [*torch.imports, edit], _ASSUMED, survives=Capture.COMPILE)


def _listings(facts: Facts, loop: cst.For) -> dict[str, cst.BaseExpression] | None:
    """Each variable of the loop, with the call of `parameters()` that it runs over. Buffers may be integers."""
    zipped, targets = facts.call(loop.iter), plain_elements(loop.target)
    is_zip = zipped is not None and zipped.qualified == "builtins.zip" and not zipped.unpacks_args
    given = zipped.args if zipped is not None and is_zip else [loop.iter]
    names = [path(target) for target in targets or [loop.target]]
    calls = [facts.call(each) for each in given]
    if len(names) != len(given) or not all(
        call and call.name == "parameters" and path(call.receiver) for call in calls
    ):
        return None
    return {name: each for name, each in zip(names, given, strict=True) if name}


def _calls(prefix: str, *lists: str, blend: Blend) -> list[str]:
    own, other = blend.own, blend.other
    if blend.is_average:
        return [called(f"{prefix}lerp_", *lists, other).code]
    scaled = [] if own == ONE else [called(f"{prefix}mul_", lists[0], own).code]
    return [*scaled, called(f"{prefix}add_", *lists, None if other == ONE else f"alpha={other}").code]
