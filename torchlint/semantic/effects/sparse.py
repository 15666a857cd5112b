"""Whether the sparse tensors that a file makes stay in the functions that make them."""

from __future__ import annotations

import re

import libcst as cst

from torchlint.knowledge import dtypes, ops
from torchlint.knowledge.switches import Switch
from torchlint.queries import query
from torchlint.semantic.bindings.consumers import consuming_call, later_reads
from torchlint.semantic.facts import Facts

_MAKER = re.compile(r"to_sparse\w*|sparse_\w+_tensor")
_PRODUCTS = ("mm", "matmul", "spmm")
_KEEP = frozenset({"coalesce", "t", "transpose", "detach", "clone", *ops.MOVES, *dtypes.CAST_METHODS})
_END = ("to_dense", "values", "indices", "_values", "_indices", "_nnz")


@query()
def keeps_sparse_tensors(facts: Facts) -> bool:
    """Whether each is only made dense, taken apart or multiplied by a dense one. False if the file makes none."""
    if "sparse" not in facts.code:
        return False
    calls = facts.tables.calls.values()
    makers = [call for call in calls if _MAKER.fullmatch(call.name)]
    products = [call for call in calls if call.qualified == "torch.sparse.mm"]
    is_all = len(makers) + len(products) == len(re.findall(Switch.SPARSE_TENSORS.value, facts.code))
    return bool(makers) and is_all and all(_stays(facts, maker.node) for maker in makers)


def _stays(facts: Facts, node: cst.CSTNode | None) -> bool:
    """Only a first operand stays, so no product has two sparse ones, which would make it sparse too."""
    if node is None:
        return False
    if type(parent := facts.tree.parent(node)) is cst.Assign:
        is_local = len(parent.targets) == 1 and type(parent.targets[0].target) is cst.Name
        if not is_local or facts.site(node).scope.parent is None or facts.site(node).loop is not None:
            return False
        return all(_stays(facts, read) for read in later_reads(facts, node))
    call = consuming_call(facts, node)
    if call is None or not (call.receiver is node or call.qualified.startswith("torch.")):
        return False
    if call.name in _PRODUCTS:
        return "out" not in call.keywords
    return call.name in _END or (call.name in _KEEP and _stays(facts, call.node))
