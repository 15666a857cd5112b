"""Output layers and language models of whose logits one position is kept, or none."""

from __future__ import annotations

from enum import Enum, auto

import libcst as cst

from torchlint.knowledge import names
from torchlint.queries import query
from torchlint.rules.unused_work.readers import final_reads
from torchlint.semantic.bindings.chains import makers
from torchlint.semantic.bindings.sources import sources
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.syntax.nodes import descendants, int_literal, last_name, only_index
from torchlint.syntax.tree import children
from torchlint.values import Kind

_LANGUAGE_MODELS = names.Names("*ForCausalLM *LMHeadModel *ForImageTextToText *VLForConditionalGeneration")
_FOR_EACH_POSITION = ("Linear", "LayerNorm", "RMSNorm", "Dropout", "GELU", "ReLU", "SiLU", "Tanh")
_OTHER_FIELDS = ("hidden_states", "past_key_values", "attentions")
_CHANGE_THE_HEAD = ("labels", "logits_to_keep", "num_logits_to_keep")


class Position(Enum):
    SHOWN = auto()
    LIKELY = auto()
    """`x[:, -1]` picks a position only if `x` has more than two dimensions."""


class Kept(Enum):
    NONE = "nothing reads them"
    LAST = "only the last is kept"


def is_head(facts: Facts, call: Call) -> bool:
    """Whether it runs a linear layer, or a stack with one, that works on each position by itself."""
    layer = facts.value(call.node.func)
    if call.op or len(call.node.args) != 1:
        return call.op == "linear"
    if layer.text == "Sequential":
        parts = [last_name(part) for maker in makers(facts, call.node.func) for part in maker.args]
        return "Linear" in parts and all(part in _FOR_EACH_POSITION for part in parts)
    return layer.text == "Linear" if layer.const is not None else call.name == "lm_head"


def kept_position(facts: Facts, call: Call) -> Position | None:
    reads = (final_reads(facts, call.node) or []) if call.site.scope in _scopes_that_pick(facts) else []
    found = {_position(facts, read) for read in reads}
    if len(found) != 1 or (picked := found.pop()) is None:
        return None
    index, is_shown = picked
    rank = facts.value(call.args[0]).rank if call.args else None
    if is_shown or (rank or 0) > 2:
        return Position.SHOWN
    return Position.LIKELY if rank is None and index == -1 else None


@query()
def _scopes_that_pick(facts: Facts) -> set[Scope]:
    """It spares all other functions a search for the readers of each layer."""
    return {facts.site(node).scope for node in facts.tree.of(cst.Subscript) if _position(facts, node.value)}


def _position(facts: Facts, read: cst.CSTNode) -> tuple[int, bool] | None:
    """The position that `x[:, -1, :]`, `x[0, -1]` or their like picks, and whether a dimension follows."""
    subscript = facts.tree.parent(read)
    if type(subscript) is not cst.Subscript or subscript.value is not read or len(subscript.slice) not in (2, 3):
        return None
    first, second, *rest = (part.slice for part in subscript.slice)
    index, is_open = _index(second), type(first) is cst.Index and type(first.value) is cst.Ellipsis
    if index not in (0, -1) or not all(map(_is_whole, rest)) or (is_open and not rest):
        return None
    return (index, bool(rest)) if index is not None and (_is_whole(first) or _index(first) == 0) else None


def _is_whole(part: cst.BaseSlice) -> bool:
    return not children(part) or (type(part) is cst.Index and type(part.value) is cst.Ellipsis)


def _index(part: cst.BaseSlice) -> int | None:
    """The one position that `i` or `-1:` picks."""
    if type(part) is cst.Slice:
        return -1 if int_literal(part.lower) == -1 and len(children(part)) == 1 else None
    return int_literal(getattr(part, "value", None))


def _keeps_last(facts: Facts, read: cst.CSTNode) -> bool:
    picked = _position(facts, read)
    return picked is not None and picked[0] == -1


def logits_kept(facts: Facts, call: Call) -> Kept | None:
    """How much of the logits in the call's result is read, if it is less than all."""
    may_be_one = call.runs_model and "transformers" in facts.tables.imported
    if not may_be_one or any(name in call.keywords for name in _CHANGE_THE_HEAD):
        return None
    fields = [(_field(facts, read), facts.tree.parent(read)) for read in final_reads(facts, call.node) or ()]
    if not fields or any(name not in ("logits", *_OTHER_FIELDS) for name, _ in fields):
        return None
    logits = [final_reads(facts, node) for name, node in fields if name == "logits" and node is not None]
    # With a cache, the input is mostly one position long.
    is_cached = "past_key_values" in call.keywords or any(name == "past_key_values" for name, _ in fields)
    if is_cached and (call.site.loop is not None or "past_key_values" in call.keywords):
        return None
    if not logits:
        return Kept.NONE
    return Kept.LAST if all(reads and all(_keeps_last(facts, read) for read in reads) for reads in logits) else None


def _field(facts: Facts, read: cst.CSTNode) -> str:
    parent = facts.tree.parent(read)
    if type(parent) is cst.Subscript:
        return facts.value(only_index(parent)).text
    return parent.attr.value if type(parent) is cst.Attribute else ""


def is_language_model(facts: Facts, model: cst.BaseExpression) -> bool:
    """Whether all that it may be is loaded as, or declared to be, one of transformers' models that predict tokens."""
    given = [source for source in sources(facts, model) if type(source) is not cst.Attribute]
    given = [source for source in given if facts.value(source).kind is not Kind.NONE]
    classes = [_class_of(facts, source) for source in given]
    return bool(classes) and all(
        name.startswith("transformers.") and name.rpartition(".")[2] in _LANGUAGE_MODELS for name in classes
    )


def _class_of(facts: Facts, source: cst.BaseExpression) -> str:
    parameter, call = facts.tree.parent(source), facts.call(source)
    if type(parameter) is cst.Param and parameter.annotation is not None:
        declared = (last_name(part) for part in descendants(parameter.annotation.annotation))
        return next((f"transformers.{name}" for name in declared if name in _LANGUAGE_MODELS), "")
    while call is not None and (inner := facts.call(call.receiver)) is not None:
        call = inner
    if call is None:
        return ""
    return call.qualified.rpartition(".")[0] if call.name.lstrip("_").startswith("from_") else call.qualified
