"""Models that are loaded again for each use."""

from __future__ import annotations

import libcst as cst

from torchlint.knowledge import names
from torchlint.semantic.bindings.chains import value_of
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.bindings.uses import Access, uses
from torchlint.semantic.bindings.variables import home, is_private, owner, readers
from torchlint.semantic.effects.changes import inputs, is_set_once
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import last_name, path, words

LOADERS = names.Names("""
    *.from_pretrained torch.load torch.jit.load torch.hub.load transformers.pipeline timm.create_model
    sentence_transformers.SentenceTransformer sentence_transformers.CrossEncoder whisper.load_model ultralytics.YOLO
    !*Config.from_pretrained
""")
LOADING_CALLS = frozenset(pattern.rpartition(".")[2] for pattern in LOADERS.patterns)
_CHANGES = names.Names("*parameters train load_* add_* set_* resize_* merge_* fuse_* apply")
_TRAINING = names.Names("train* fit *tune adapt* peft lora")
_SETTINGS = ("args", "cfg", "config", "settings")


def loads_same_model(facts: Facts, call: Call) -> bool:
    """Whether it loads weights or a tokenizer from a place that does not change, and nothing keeps or changes them."""
    given = [each.value for each in call.node.args]
    if not given or call.unpacks_args or not _is_fixed(facts, given[0]):
        return False
    if call.qualified == "torch.load" and not _is_weights(facts, call):
        return False
    statement = facts.tree.statement(call.node)
    if type(statement) is cst.Assign:
        target = statement.targets[0].target
        if type(target) is not cst.Name or not is_private(facts, call.site.scope, target.value):
            return False
        return not any(_may_change(facts, read) for read in readers(facts, target))
    return True


def _may_change(facts: Facts, read: cst.Name) -> bool:
    """A model that is trained or adapted, or handed on in a loop, may be loaded again in order to start afresh."""
    parent = facts.tree.parent(read)
    if type(parent) is cst.Arg:
        taker = last_name(facts.tree.parent(parent))
        is_in_loop = facts.site(read).loop is not None
        return taker != "load_state_dict" and (is_in_loop or names.has_word(words(taker), _TRAINING))
    return type(parent) is cst.Attribute and parent.attr.value in _CHANGES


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
