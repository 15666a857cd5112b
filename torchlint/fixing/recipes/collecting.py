"""Numbers that go into a list, or into a tensor on the device, are not read on the way."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.imports import is_builtin, spell
from torchlint.fixing.editing.lines import insert_after
from torchlint.fixing.editing.text import SYMBOLS, called, replace
from torchlint.fixing.proofs.autograd import needs_no_grad
from torchlint.fixing.proofs.memory import may_share
from torchlint.fixing.proofs.number_types import BOOL, FLOAT, INT, UNSEEN, gives_float, number_types
from torchlint.fixing.proofs.tensors import may_be_on_host
from torchlint.fixing.recipes.deferring import assumed_of, deferrable_loop, is_same_place, needs_copy
from torchlint.fixing.recipes.reads import is_timed, read_of, removals, squeezed
from torchlint.fixing.recipes.total_updates import Reads, assumed_numbers, on_device_term, reads_in, term_types, widened
from torchlint.fixing.rewrite import Rewrite, rewrite
from torchlint.semantic.bindings.sources import assigned, plain_elements, sources
from torchlint.semantic.bindings.uses import uses
from torchlint.semantic.bindings.variables import last_certain, readers
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import indices
from torchlint.values import Kind, Place


def collect_tensors(facts: Facts, statement: cst.CSTNode) -> Rewrite | None:
    """`losses.append(loss.item())` appends the tensor, and the list is read at once after the loop."""
    store, node = _appended(facts, statement)
    read, torch = None if node is None else read_of(facts, node), spell(facts, statement, "torch")
    if node is None or read is None or torch is None or type(store) is not cst.Name:
        return None
    loop = deferrable_loop(facts, store, _is_one)
    if loop is None or is_timed(facts, loop) or not _is_filled_to_be_read(facts, store, loop):
        return None
    types = INT if read.call.name == "int" else number_types(facts, read.tensor)
    if types not in (BOOL, INT, FLOAT) and not types <= FLOAT | UNSEEN:
        return None  # `stack` would give them all one dtype.
    kept = widened(facts, read, "long" if read.call.name == "int" else "")
    kept = squeezed(facts, read, kept).then(".clone()" if needs_copy(facts, read.tensor, loop) else "")
    listed = called(f"{torch.name}.stack", store.value).then(".tolist()")
    if read.call.name == "float" and types != FLOAT:
        if not is_builtin(facts, statement, "list", "map"):
            return None
        listed = called("list", called("map", "float", listed))
    after = insert_after(facts, loop.node, [f"{store.value} = {listed} if {store.value} else []"])
    dropped = removals(facts, [read])
    if after is None or dropped is None:
        return None
    edits = [*torch.imports, *dropped, replace(facts, node, kept), after]
    alike = "of one dtype, " if types & UNSEEN else ""
    assumed = [f"the values are tensors {alike}on one device", *assumed_of(facts, store)]
    return rewrite(
        "Read them all after the loop", edits, assumed, f"totals of {facts.tree.order(loop.node)}", on=[read.tensor]
    )


def _appended(facts: Facts, statement: cst.CSTNode) -> tuple[cst.BaseExpression | None, cst.BaseExpression | None]:
    """The list to which the statement adds one element, and that element."""
    call = facts.call(statement.value) if type(statement) is cst.Expr else None
    if call is not None and call.name == "append" and not call.unpacks_args:
        store, given = call.receiver, call.args
    elif type(statement) is cst.AugAssign and type(statement.operator) is cst.AddAssign:
        store, given = statement.target, plain_elements(statement.value) or []
    else:
        return None, None
    return store, given[0] if len(given) == 1 else None


def _is_one(facts: Facts, found: list[cst.BaseExpression]) -> bool:
    return len(found) == 1


def _is_filled_to_be_read(facts: Facts, store: cst.Name, loop: Loop) -> bool:
    """Whether the list is new whenever the loop starts, has no other name, and is read afterwards."""
    target = last_certain(facts, store.value, loop.node)
    made = target and assigned(facts, target)
    if target is None or type(made) is not cst.List or made.elements or facts.site(target).loop is not loop.site.loop:
        return False
    if len(readers(facts, target)) < 2:
        return False  # Nothing reads the list, so the cure is to delete it.
    statement = facts.tree.statement(target)
    between = uses(facts, loop.site.scope, store.value, facts.tree.last(statement) + 1, facts.tree.order(loop.node))
    return len(getattr(statement, "targets", ())) < 2 and not between


def store_tensor(facts: Facts, statement: cst.CSTNode) -> Rewrite | None:
    """`stats[0] += loss.item()`, where `stats` is on the device."""
    if type(statement) is cst.AugAssign and type(statement.operator) in SYMBOLS:
        store, term = statement.target, statement.value
    elif type(statement) is cst.Assign and len(statement.targets) == 1:
        store, term = statement.targets[0].target, statement.value
    else:
        return None
    whole = store.value if type(store) is cst.Subscript else store if type(statement) is cst.AugAssign else None
    value, reads = facts.value(whole), reads_in(facts, term)
    if whole is None or not reads or value.kind is not Kind.TENSOR or value.place is not Place.DEVICE:
        return None
    if not all(facts.value(source).tensor_like or is_same_place(source, whole) for source in sources(facts, whole)):
        return None
    dropped = removals(facts, reads.values())
    if dropped is None or may_be_on_host(facts, whole):
        return None
    if any(may_share(facts, whole, read.tensor) for read in reads.values()):
        return None  # An op in place refuses an operand that overlaps its target.
    if type(store) is cst.Subscript and not all(_is_plain_index(facts, index) for index in indices(store)):
        return None  # Through a tensor or a list, only a value of the same dtype can be stored.
    cast = _cast(facts, statement, whole, term, reads)
    if cast is None:
        return None
    tensors = {node: squeezed(facts, read, widened(facts, read, cast)) for node, read in reads.items()}
    edits = [*dropped, replace(facts, term, on_device_term(facts, term, tensors))]
    assumed = ["the value is on the same device", "results may round differently", *assumed_numbers(facts, term, reads)]
    return rewrite("Store the tensor itself", edits, assumed, "stores", on=[read.tensor for read in reads.values()])


def _is_plain_index(facts: Facts, index: cst.BaseExpression) -> bool:
    return type(index) is cst.Ellipsis or facts.value(index).kind in (Kind.NUMBER, Kind.NONE)


def _cast(
    facts: Facts, statement: cst.CSTNode, whole: cst.BaseExpression, term: cst.BaseExpression, reads: Reads
) -> str | None:
    """The method that makes the reads fit for arithmetic: Python's takes bools, and does not overflow as bytes do."""
    operator = type(getattr(statement, "operator", None))
    if operator in (cst.MultiplyAssign, cst.DivideAssign) and not needs_no_grad(facts, whole):
        return None  # Autograd would save the tensor, which may be edited before the backward pass.
    types = term_types(facts, term, reads)
    if term in reads and (operator is not cst.SubtractAssign or types == FLOAT):
        return ""
    if gives_float(types) is False:
        return "long"
    if types != FLOAT and number_types(facts, whole) != FLOAT:
        return None
    return "double" if facts.value(whole).dtype == "float64" else "float"
