"""TL301: arrays and tuples through NumPy, tensors to `stack`, `[c] * n` to a factory.

The constructor stays as it is around `np.array(...)`, so that its dtype, its device and the default device do too.
"""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.calls import add_arguments, wrap
from torchlint.fixing.editing.imports import spell
from torchlint.fixing.editing.text import called, replace, written
from torchlint.fixing.proofs.ancestry import alternatives, ancestry
from torchlint.fixing.proofs.callers import may_error_be_caught
from torchlint.fixing.proofs.contents import (
    has_one_dtype,
    holds_tensors,
    is_plain_array,
    may_be_empty_array,
    named_dtypes,
    number_type,
)
from torchlint.fixing.proofs.edits import is_edited
from torchlint.fixing.proofs.kinds import is_likely_tensor
from torchlint.fixing.proofs.loops import members
from torchlint.fixing.proofs.memory import stored_in
from torchlint.fixing.proofs.numbers import constant
from torchlint.fixing.proofs.surroundings import is_seen_anywhere, may_be_anywhere
from torchlint.fixing.proofs.tensors import may_be_on_host, visible_dtypes, visible_ranks
from torchlint.fixing.recipes.destinations import dtype_code
from torchlint.fixing.recipes.filling import sets_dtype, to_factory
from torchlint.fixing.rewrite import Rewrite, rewrite
from torchlint.knowledge import dtypes
from torchlint.knowledge.ops import Cause
from torchlint.knowledge.switches import Switch
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.bindings.flow import runs_on_every_pass
from torchlint.semantic.bindings.sources import plain_elements, sources
from torchlint.semantic.effects.changes import is_set_once
from torchlint.semantic.effects.syncs import mask_index, op_wait
from torchlint.semantic.effects.transfers import Content, data_of, is_upload, slow_content
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import path
from torchlint.values import LIST, Kind, Role, element

_INFERRED = {dtypes.FLOAT: dtypes.DEFAULT, dtypes.INT: "int64", "bool": "bool"}


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    call = facts.call(node)
    data = data_of(call) if call else None
    if call is None or data is None:
        return None
    content = slow_content(facts, call)
    if content is Content.REPEATED:
        return to_factory(facts, call)
    if call.unpacks_keywords or len(call.args) > 1:
        return None
    if content is Content.TENSORS:
        return _stack(facts, call, data)
    if _may_hold_tensors(facts, data) or not _is_sequence(facts, call, data) or _is_small(facts, data):
        return None
    return _arrays(facts, call, data) if content is Content.ARRAYS else _numbers(facts, call, data)


def _may_hold_tensors(facts: Facts, data: cst.BaseExpression) -> bool:
    listed = members(facts, data).nodes
    parts = (
        part for member in listed for each in alternatives(facts, member) for part in plain_elements(each) or [each]
    )
    return any(holds_tensors(facts.value(node)) for node in (data, *parts))


def _is_small(facts: Facts, data: cst.BaseExpression) -> bool:
    """For a few numbers that are written out, the way through NumPy is the slower one."""
    given = [source for source in sources(facts, data) if not path(source)]
    is_written_out = (
        bool(given)
        and all(plain_elements(it) or _goes_over_setting(facts, it) for it in given)
        and not stored_in(facts, data)
    )
    return is_written_out and element(facts.value(data)).kind is not Kind.ARRAY


def _goes_over_setting(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether it has a short row for each of the few items that a constructor has stored, such as anchors."""
    if type(node) is not cst.ListComp or node.for_in.inner_for_in is not None or not plain_elements(node.elt):
        return False
    whole = node.for_in.iter
    while type(whole) is cst.Subscript:
        whole = whole.value
    return type(whole) is cst.Attribute and is_set_once(facts, whole)


def _is_sequence(facts: Facts, call: Call, data: cst.BaseExpression) -> bool:
    """NumPy would wrap a generator or a set in one object, and cannot read a tensor on a device."""
    found = sources(facts, data)
    if any(type(node) in (cst.GeneratorExp, cst.Set, cst.SetComp) or facts.value(node).tensor_like for node in found):
        return False
    # `as_tensor` of a parameter is how a function accepts tensors too.
    parameters = [parent for node in found if type(parent := facts.tree.parent(node)) is cst.Param]
    return call.op not in ("as_tensor", "asarray") or all(parameter.annotation for parameter in parameters)


def _arrays(facts: Facts, call: Call, data: cst.BaseExpression) -> Rewrite | None:
    listed = members(facts, data)
    if any(facts.value(member).tensor_like or may_be_empty_array(facts, member) for member in listed.nodes):
        return None
    is_proved = listed.is_all and all(is_plain_array(facts, member) for member in listed.nodes)
    assumed = [] if is_proved else ["every element is a plain array of numbers, and none is empty"]
    if not sets_dtype(facts, call):
        # NumPy makes float64 of an empty list, of Python's floats, and of float32 beside int64. torch makes float32.
        kinds = {facts.value(member).kind for member in listed.nodes}
        spellings = {names for member in listed.nodes for names in named_dtypes(facts, member)}
        if kinds & {Kind.NUMBER, Kind.SEQUENCE} or len(spellings) > 1 or not _is_always_such(facts, data):
            return None
        if not listed.is_filled:
            if _may_be_empty(facts, data):
                return None
            assumed.append("the list is not empty")
    # NumPy joins int64 and floats in float64, which does not hold every integer.
    is_floating = sets_dtype(facts, call) and dtypes.is_floating(facts.value(call.node).dtype)
    if not is_floating and not (is_proved and len(listed.nodes) == 1 and has_one_dtype(facts, listed.nodes[0])):
        assumed.append("the arrays have one dtype")
    if may_error_be_caught(facts, call.node):
        assumed.append("no handler reads the text of the error for ragged rows")
    return _through_numpy(facts, call, data, None, assumed)


def _is_always_such(facts: Facts, data: cst.BaseExpression) -> bool:
    """Whether the list is built here or declared, and not edited, so that its facts hold on every path."""
    if is_edited(facts, data, 0, facts.tree.order(data)):
        return False
    for source in sources(facts, data):
        parent = facts.tree.parent(source)
        if facts.value(source).kind is not Kind.SEQUENCE or (type(parent) is cst.Param and parent.annotation is None):
            return False
    return True


def _may_be_empty(facts: Facts, data: cst.BaseExpression) -> bool:
    """Whether the file shows the list empty, filtered, or filled by a loop of no iterations."""
    listed = members(facts, data)
    for source in sources(facts, data):
        is_from_caller = facts.site(source).scope is not facts.site(data).scope
        if type(source) is cst.List and not source.elements and (is_from_caller or not listed.nodes):
            return True
        if type(source) is cst.ListComp and (source.for_in.ifs or _is_selection(facts, source.for_in.iter)):
            return True
    ranges = [facts.call(loop.iterable) for member in listed.nodes for loop in facts.site(member).loops()]
    stops = [call.args[0] for call in ranges if call is not None and call.name == "range" and len(call.args) == 1]
    return any(constant(facts, source) == 0 for stop in stops for source in sources(facts, stop))


def _is_selection(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether its length depends on the data, as that of `x[mask]` does."""
    parts = list(ancestry(facts, node))
    is_masked = any(type(part) is cst.Subscript and mask_index(facts, part) for part in parts)
    return is_masked or any(op_wait(facts, call) is Cause.SHAPE for call in filter(None, map(facts.call, parts)))


def _numbers(facts: Facts, call: Call, data: cst.BaseExpression) -> Rewrite | None:
    assumed = ["the list holds only numbers"]
    if sets_dtype(facts, call):
        return _through_numpy(facts, call, data, None, assumed)
    dtype = _INFERRED.get(number_type(facts, data) or "")
    if dtype is None or "dtype" in call.keywords or not _is_always_such(facts, data):
        return None
    if dtype != dtypes.DEFAULT and not members(facts, data).is_filled:
        if _may_be_empty(facts, data):
            return None
        assumed.append("it is not empty")
    if dtype == dtypes.DEFAULT and not is_seen_anywhere(facts, Switch.SETS_DEFAULT_DTYPE):
        dtype, assumed = "float32", [*assumed, "the default dtype is float32"]
    return _through_numpy(facts, call, data, dtype, assumed)


def _through_numpy(
    facts: Facts, call: Call, data: cst.BaseExpression, dtype: str | None, assumed: list[str]
) -> Rewrite | None:
    numpy, torch = spell(facts, call.node, "numpy"), spell(facts, call.node, "torch")
    if numpy is None or torch is None:
        return None
    if call.op not in ("tensor", "new_tensor") and may_be_anywhere(facts, Switch.RESIZES):
        assumed = [*assumed, "the result is not resized, since it may share the array's memory"]
    edits = [*numpy.imports, *wrap(facts, data, f"{numpy.name}.array")]
    if dtype is not None:
        edits += (*torch.imports, *add_arguments(facts, call.node, [f"dtype={dtype_code(dtype, torch.name)}"]))
    return rewrite("Convert it with NumPy first", edits, assumed, on=[data])


def _has_several_dtypes(facts: Facts, tensors: list[cst.BaseExpression]) -> bool:
    found = {dtype for tensor in tensors for dtype in visible_dtypes(facts, tensor)}
    return len(found & dtypes.EXACT) > 1 or len(set(map(dtypes.loosen, found))) > 1


def _stack(facts: Facts, call: Call, data: cst.BaseExpression) -> Rewrite | None:
    """`torch.tensor` reads one number from each tensor, so its result has one dimension, no graph and its own place."""
    torch, value, listed = spell(facts, call.node, "torch"), facts.value(data), members(facts, data)
    if torch is None or call.op not in ("tensor", "as_tensor") or not call.keywords.keys() <= {"device", "dtype"}:
        return None
    if not (value.const == LIST or value.role is Role.COLUMN) or not all(
        is_likely_tensor(facts, m) for m in listed.nodes
    ):
        return None
    ranks = {rank for member in listed.nodes for rank in visible_ranks(facts, member)}
    # `torch.tensor` makes the default float of an int beside a half, where `stack` would round the int.
    if _has_several_dtypes(facts, listed.nodes):
        return None
    if len(ranks) > 1 or any(may_be_on_host(facts, member) for member in listed.nodes):
        return None
    if not _is_always_such(facts, data) or type(facts.tree.parent(call.node)) is cst.IfExp:
        return None  # Under a test, this may be how the code already deals with an empty list.
    if any(_is_only_declared(facts, member) for member in listed.nodes) or _may_be_left_empty(facts, data):
        return None
    options = _conversion(facts, call)
    stacked = called(f"{torch.name}.stack", written(facts, data)).then(".detach()")
    stacked = stacked.then("" if element(value).rank == 0 else ".flatten()")
    after = consuming_call(facts, call.node)
    if "device" not in call.keywords and not (after is not None and is_upload(facts, after)):
        if call.site.default_device or heat(facts, call.node).is_hot:
            return None  # The copy to the host that it would need is a finding of its own.
        stacked = stacked.then(".cpu()")
    stacked = stacked.then(f".to({', '.join(options)})" if options else "")
    assumed = ["the elements are tensors of one shape and dtype, on one device"]
    assumed += ["the list is not empty"] * (not listed.is_filled)
    return rewrite("Use `torch.stack`", [*torch.imports, replace(facts, call.node, stacked)], assumed, on=[data])


def _is_only_declared(facts: Facts, member: cst.BaseExpression) -> bool:
    """Whether it is taken out of an object or a list, of which an annotation may say tensors and mean numbers."""
    taken = (each for each in sources(facts, member) if isinstance(each, (cst.Attribute, cst.Subscript)))
    return any(not facts.value(each.value).tensor_like for each in taken)


def _may_be_left_empty(facts: Facts, data: cst.BaseExpression) -> bool:
    """`stack` raises for an empty list."""
    listed = members(facts, data)
    is_each_added = all(
        type(facts.tree.parent(it)) is cst.ListComp or runs_on_every_pass(facts, it) for it in listed.nodes
    )
    return not listed.is_filled and (_may_be_empty(facts, data) or not is_each_added)


def _conversion(facts: Facts, call: Call) -> list[str]:
    """The arguments of `.to()` that stand for the constructor's."""
    given = call.keywords.items()
    holders = [path(it.value) if type(it) is cst.Attribute and it.attr.value == name else None for name, it in given]
    if len(holders) == 2 and holders[0] is not None and holders[0] == holders[1]:
        holder = call.keywords["dtype"]
        if type(holder) is cst.Attribute and facts.value(holder.value).tensor_like:
            return [holders[0]]
    return [f"{name}={written(facts, value)}" for name, value in given]
