"""Models that are loaded again for each use."""

from __future__ import annotations

import libcst as cst

from torchlint.knowledge import dtypes, names, ops
from torchlint.queries import query
from torchlint.semantic.bindings.chains import value_of
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.bindings.flow import is_unconditional
from torchlint.semantic.bindings.sources import argument_for
from torchlint.semantic.bindings.uses import Access, access_of, uses
from torchlint.semantic.bindings.variables import home, is_private, owner, readers
from torchlint.semantic.effects.changes import inputs, is_set_once
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.summary.evidence import is_optimizer
from torchlint.syntax.nodes import last_name, path, words

LOADERS = names.Names("""
    *.from_pretrained torch.load torch.jit.load torch.hub.load transformers.pipeline timm.create_model
    sentence_transformers.SentenceTransformer sentence_transformers.CrossEncoder whisper.load_model ultralytics.YOLO
    !*Config.from_pretrained
""")
LOADING_CALLS = frozenset(pattern.rpartition(".")[2] for pattern in LOADERS.patterns)
_RUNS = names.Names("""
    forward encode* decode* batch_* embed* tokenize convert_* apply_chat_template post_process* detect* items keys get
""")
"""With `MODEL_RUNS`, the calls that leave a model, a tokenizer or a checkpoint as it is."""
_SET_UP = frozenset({*ops.MOVES, *dtypes.CAST_METHODS, "cpu", "eval"})
_SETTINGS = ("args", "cfg", "config", "settings")


def loads_same_model(facts: Facts, call: Call) -> bool:
    """Whether it loads weights or a tokenizer from a place that does not change, and nothing keeps or changes them."""
    given = [each.value for each in call.node.args]
    if not given or call.unpacks_args or not _is_fixed(facts, given[0]):
        return False
    if call.qualified == "torch.load" and not _is_weights(facts, call):
        return False
    return not _may_change(facts, call.node, False)


@query(False)
def _may_change(facts: Facts, node: cst.BaseExpression, is_part: bool) -> bool:
    """False only if each use is seen to leave it as it is. What is changed may be loaded again to start afresh.

    A part, such as `model.config.labels`, is mostly plain data, and may be handed back.
    """
    parent = facts.tree.parent(node)
    if type(parent) is cst.Assign:
        return any(_may_change_through(facts, each.target, is_part) for each in parent.targets)
    if type(parent) is cst.Arg:
        return _may_be_changed_by(facts, node, is_part)
    if type(parent) is cst.Attribute and (method := consuming_call(facts, node)) is not None:
        if method.name in _SET_UP:
            return not _is_set_up(facts, method) or _may_change(facts, method.node, is_part)
        return not (_only_runs(method) or (method.op and not ops.is_in_place(method.name)))
    if isinstance(parent, (cst.Attribute, cst.Subscript)):
        return access_of(facts, parent)[0] is not Access.READ or _may_change(facts, parent, True)
    if isinstance(parent, (cst.For, cst.CompFor)):
        return _may_change_through(facts, parent.target, True)
    return not is_part and type(parent) not in (cst.Call, cst.Expr, cst.Del, cst.Comparison)


def _may_change_through(facts: Facts, target: cst.BaseExpression, is_part: bool) -> bool:
    if type(target) is not cst.Name or not is_private(facts, owner(facts, target), target.value):
        return True
    reads = readers(facts, target)
    return any(type(facts.tree.parent(it)) is cst.AugAssign or _may_change(facts, it, is_part) for it in reads)


def _may_be_changed_by(facts: Facts, given: cst.BaseExpression, is_part: bool) -> bool:
    call = facts.call(facts.tree.enclosing(given, cst.Call))
    if call is None:
        return True
    if call.name == "load_state_dict":
        return "assign" in call.keywords or call.receiver is None or is_optimizer(facts, call.receiver)
    if call.callees:
        takers = [it for to in call.callees for it in to.parameters() if argument_for(call, to, it) is given]
        return not takers or any(_may_change_through(facts, it.name, is_part) for it in takers)
    is_read = call.op or call.runs_model or call.qualified.startswith("builtins.")
    is_read = is_read and call.name != "setattr" and access_of(facts, given)[0] is Access.READ
    return not (_only_runs(call) or (is_part and is_read) or call.qualified == "transformers.pipeline")


def _only_runs(call: Call) -> bool:
    return call.name in names.MODEL_RUNS or call.name in _RUNS


def _is_set_up(facts: Facts, call: Call) -> bool:
    """Whether a move, a cast or `eval()` is the same for each use, and comes before the first."""
    given = (each.value for each in call.node.args)
    if not all(_is_fixed(facts, it) or names.has_word(words(last_name(it)), names.DEVICE_WORDS) for it in given):
        return False
    if type(call.receiver) is not cst.Name:
        return facts.call(call.receiver) is not None
    earlier = uses(facts, call.site.scope, call.receiver.value, 0, facts.tree.order(call.receiver) - 1)
    takers = (consuming_call(facts, use.node) for use in earlier if use.access is not Access.BIND)
    return is_unconditional(facts, call.node) and all(it is not None and it.name in _SET_UP for it in takers)


def _is_weights(facts: Facts, load: Call) -> bool:
    """A step may also load data, or the weights that it saved itself."""
    calls = facts.calls_in(load.site.scope)
    is_model = any(call.name in ("load_state_dict", "eval") for call in calls) or consuming_call(facts, load.node)
    return bool(is_model) and not facts.calls_named(["save"])


def _is_fixed(facts: Facts, node: cst.BaseExpression) -> bool:
    parts = inputs(facts, node)
    return parts is not None and all(_is_fixed_part(facts, part) for part in parts)


def _is_fixed_part(facts: Facts, part: cst.BaseExpression) -> bool:
    if type(part) is cst.Attribute:
        root, *held = (path(part.value) or "").split(".")
        # Settings that are a parameter may come with the request.
        is_given = any(each.name.value == root for each in owner(facts, part).parameters())
        is_setting = any(word in _SETTINGS for name in (root, *held) for word in words(name))
        return is_set_once(facts, part) or (is_setting and (root == "self" or not is_given))
    if (given := value_of(facts, part)) is not None:
        return _is_fixed(facts, given)
    name = path(part) or ""
    holder = home(facts, owner(facts, part), name)
    if holder is None or holder.parent is not None:
        return False
    changes = [use for use in uses(facts, holder, name) if use.access is Access.BIND]
    return (
        len(changes) == 1
        and facts.site(changes[0].node).loop is None
        and type(facts.tree.parent(changes[0].node)) is not cst.For
    )
