"""An index from the host is made on the device instead, or is uploaded once for all of its uses."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.calls import add_arguments
from torchlint.fixing.editing.imports import spell
from torchlint.fixing.editing.lines import insert_after, insert_before
from torchlint.fixing.editing.text import called, quoted, replace, written
from torchlint.fixing.proofs.edits import is_edited
from torchlint.fixing.proofs.kinds import is_likely_tensor, is_tensor
from torchlint.fixing.proofs.numbers import is_count
from torchlint.fixing.proofs.tensors import may_be_on_host
from torchlint.fixing.recipes.device_index import downloaded, keep_index
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge import ops
from torchlint.knowledge.captures import Capture
from torchlint.knowledge.switches import Switch
from torchlint.queries import query
from torchlint.semantic.bindings.consumers import consuming_call, is_contained
from torchlint.semantic.bindings.flow import branch_of
from torchlint.semantic.bindings.sources import assigned, definition, may_be_none, sole_binding, sources
from torchlint.semantic.bindings.uses import Access, uses
from torchlint.semantic.bindings.variables import is_bound_before, owner, readers
from torchlint.semantic.effects.indexing import Index, index_wait
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import has_switch
from torchlint.syntax.nodes import descendants, indices, last_name, path, small_statements
from torchlint.values import Kind

# A trace would keep the device that it saw, where an index on the host serves any.
_SURVIVES = Capture.COMPILE | Capture.SCRIPT
_MAKE_POSITIONS = ("arange", "permutation", "randint", "choice", "argsort", "flatnonzero")
_KEYWORDS = {"dtype", "low", "high", "size"}
_RESHAPES = ("unsqueeze", "view", "reshape", "long", "repeat", "expand", "expand_as")


def place_index(facts: Facts, node: cst.Subscript) -> Rewrite | None:
    wait = index_wait(facts, node)
    if wait is None or wait.kind in (Index.SCALAR, Index.STORED_NUMBER):
        return None
    if wait.kind is Index.HOST_TENSOR and has_switch(facts, Switch.MAKES_ON_DEVICE):
        return None  # It may be there already.
    name = _shaped(facts, wait.node)
    if downloaded(facts, made := definition(facts, wait.node)) is not None:
        return keep_index(facts, made)
    target = sole_binding(facts, name)
    if target is not None:
        return _place_variable(facts, target, wait.kind)
    like = _like(facts, node)
    return None if like is None else _count_on_device(facts, name, like, [node])


def _shaped(facts: Facts, node: cst.BaseExpression) -> cst.BaseExpression:
    """What the index is a view of."""
    call = facts.call(node)
    if call is not None and call.op in _RESHAPES and call.receiver is not None:
        return _shaped(facts, call.receiver)
    is_view = type(node) is cst.Subscript and all(path(index) == "None" for index in indices(node))
    return _shaped(facts, node.value) if type(node) is cst.Subscript and is_view else node


def _like(facts: Facts, node: cst.BaseExpression) -> cst.BaseExpression | None:
    """A variable or an attribute that is on the same device as the node."""
    call = facts.call(node)
    if type(node) is cst.Subscript:
        return _like(facts, node.value)
    if call is not None:
        stays = call.op and call.op not in (*ops.MOVES, "type", "type_as")
        return _like(facts, call.subject) if stays and call.subject is not None else None
    value = facts.value(node)
    return node if path(node) and value.tensor_like and value.rank != 0 and is_likely_tensor(facts, node) else None


def _count_on_device(
    facts: Facts, made: cst.BaseExpression, like: cst.BaseExpression, indexed: list[cst.Subscript]
) -> Rewrite | None:
    """For `range`, and for `arange`, `randperm` and `randint` of torch."""
    call, torch, device = facts.call(made), spell(facts, made, "torch"), f"device={written(facts, like)}.device"
    if call is None or torch is None or call.unpacks_args or call.unpacks_keywords or call.keywords.keys() - _KEYWORDS:
        return None
    assumed = [] if is_tensor(facts, like) else [f"{quoted(facts, like, 'what is indexed')} is a tensor"]
    if any(path(_like(facts, each)) != path(like) for each in indexed):
        assumed.append("the tensors that it indexes are on one device")
    edits = add_arguments(facts, call.node, [device])
    if call.qualified == "builtins.range":
        edits += (*torch.imports, Replacement(facts.source.positions.span(call.node.func), f"{torch.name}.arange"))
        if len(call.args) > 1 or not is_count(facts, call.args[0]):
            assumed.append("the range does not end before it starts")
    elif call.op in ("randperm", "randint"):
        assumed.append("other random numbers will do")
    elif call.op != "arange":
        return None
    return rewrite("Create the index on the GPU", edits, assumed, "device", survives=_SURVIVES, drops_upload=True)


@query()
def _place_variable(facts: Facts, target: cst.Name, kind: Index) -> Rewrite | None:
    reads = readers(facts, target)
    indexed = [_indexed_by(facts, read) for read in reads if not _is_measured(facts, read)]
    subscripts = list(filter(None, indexed))
    if len(subscripts) < len(indexed) or not is_contained(facts, target):
        return None
    if any(sole_binding(facts, read) is not target for read in reads) or not all(
        _is_on_device(facts, s) for s in subscripts
    ):
        return None
    statement, given = facts.tree.statement(target), assigned(facts, target)
    first = small_statements(statement.body)[0] if type(statement) is cst.For else statement
    like = next(filter(None, (_known_at(facts, subscript, first) for subscript in subscripts)), None)
    if like is None or (given is not None and len(getattr(statement, "targets", ())) > 1):
        return None
    counted = given and _count_on_device(facts, _shaped(facts, given), like, subscripts)
    is_repeated = len(subscripts) > 1 or facts.site(subscripts[0]).loop is not facts.site(first).loop
    torch = spell(facts, target, "torch")
    if counted or not is_repeated or torch is None:
        return counted or None
    if type(statement) is cst.AnnAssign and kind is not Index.HOST_TENSOR:
        return None  # The annotation would be untrue.
    # An edit of the array, under another name, would no longer show in the index.
    if is_edited(facts, reads[0], facts.tree.last(given or target) + 1, facts.tree.order(reads[-1])):
        return None
    if kind is Index.ARRAY and not _holds_positions(facts, reads[0]):
        return None
    data, device = written(facts, given or target), f"{written(facts, like)}.device"
    dtype = None if kind in (Index.ARRAY, Index.HOST_TENSOR) else f"dtype={torch.name}.long"
    moved = (
        data.then(f".to({device})")
        if kind is Index.HOST_TENSOR
        else called(f"{torch.name}.as_tensor", data, dtype, f"device={device}")
    )
    if given is not None:
        edit: Replacement | None = replace(facts, given, moved)
    else:
        edit = (insert_before if first is not statement else insert_after)(facts, first, [f"{target.value} = {moved}"])
    assumed = ["the tensors that it indexes are on one device"]
    return edit and rewrite("Upload the index once", [*torch.imports, edit], assumed, drops_upload=True)


@query(True)
def _holds_positions(facts: Facts, array: cst.BaseExpression) -> bool:
    """False if it may be a tuple of arrays, or of a dtype that torch takes as an index only from NumPy."""
    return all(_makes_positions(facts, source) for source in sources(facts, array))


def _makes_positions(facts: Facts, node: cst.BaseExpression) -> bool:
    call, parent = facts.call(node), facts.tree.parent(node)
    if type(parent) is cst.For and parent.target is node:
        return _holds_positions(facts, parent.iter)
    if type(node) is cst.Subscript:
        return last_name(node.value) in ("where", "nonzero") or _holds_positions(facts, node.value)
    if call is None or not (call.qualified.startswith("numpy.") or call.name == "astype"):
        return facts.value(node).kind is not Kind.SEQUENCE
    dtype = call.args[0] if call.name == "astype" and call.args else call.keywords.get("dtype")
    if dtype is not None:
        return last_name(dtype) in ("int", "int64", "int32")
    if call.name in ("split", "array_split") and call.args:
        return _holds_positions(facts, call.args[0])
    return call.name in _MAKE_POSITIONS


def _is_measured(facts: Facts, read: cst.Name) -> bool:
    taker = consuming_call(facts, read)
    return taker is not None and taker.qualified == "builtins.len"


def _indexed_by(facts: Facts, read: cst.Name) -> cst.Subscript | None:
    index = facts.tree.enclosing(read, cst.Index)
    is_whole = index is not None and _shaped(facts, index.value) is read
    return facts.tree.enclosing(index, cst.Subscript) if index is not None and is_whole else None


def _is_on_device(facts: Facts, subscript: cst.Subscript) -> bool:
    """Whether it indexes a tensor that the file does not leave on the host, which a device's index would not serve."""
    wait = index_wait(facts, subscript)
    return wait is not None and not may_be_on_host(facts, subscript.value)


def _known_at(facts: Facts, subscript: cst.Subscript, statement: cst.CSTNode) -> cst.BaseExpression | None:
    """A tensor on the subscript's device that is certainly there, and the same, where the statement starts."""
    like = _like(facts, subscript)
    names = [part for part in descendants(like) if type(part) is cst.Name] if like is not None else []
    if like is None or not all(is_bound_before(facts, name, statement) for name in names):
        return None
    is_attribute = path(like) != names[0].value
    if may_be_none(facts, like) or (is_attribute and branch_of(facts, subscript) is not branch_of(facts, statement)):
        return None
    start, end = facts.tree.order(statement), facts.tree.order(subscript)
    found = uses(facts, owner(facts, like), path(like) or "", start, end)
    return None if any(use.access is Access.BIND for use in found) else like
