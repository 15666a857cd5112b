"""Which functions may leave a download in flight for the code of other files to wait for."""

from __future__ import annotations

import libcst as cst

from torchlint.semantic.bindings.variables import owner
from torchlint.semantic.effects.copies import calls
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.summary.calls import may_run_project

_EXITS = (cst.Return, cst.Yield, cst.Await, cst.Break, cst.Continue, cst.Raise)
_RUN_LATER = (cst.Lambda, cst.GeneratorExp)


def unawaited_downloads(facts: Facts) -> list[Scope] | None:
    """None if the file shows no such copy, or passes `non_blocking` around in a dict, so that it may be anywhere."""
    copies = [it.call for it in calls.non_blocking(facts) if it.into is not None or calls.may_download(facts, it)]
    if not copies or "non_blocking'" in facts.code or 'non_blocking"' in facts.code:
        return None
    if any("non_blocking" in call.keywords for call in facts.calls_named(["dict", "partial"])):
        return None
    return [owner(facts, call.node) for call in copies if not _is_awaited(facts, call.node)]


def _is_awaited(facts: Facts, copy: cst.Call) -> bool:
    """Whether its function always waits for the whole device, before any other code of the project can run."""
    tree = facts.tree
    inner: cst.CSTNode = copy
    for outer in tree.ancestors(copy):
        if isinstance(outer, (cst.FunctionDef, *_RUN_LATER)):
            break
        if isinstance(outer, (cst.IndentedBlock, cst.Module)):
            lines = (line for line in outer.body if type(line) is cst.SimpleStatementLine)
            waits = (each for line in lines for each in line.body if _waits_for_device(facts, each))
            if wait := next((each for each in waits if tree.order(each) > tree.last(copy)), None):
                between = tree.nodes[tree.order(inner) : tree.order(wait)]
                return not any(_lets_others_run(facts, node, copy, inner) for node in between)
        inner = outer
    return False


def _waits_for_device(facts: Facts, statement: cst.CSTNode) -> bool:
    call = facts.call(statement.value) if type(statement) is cst.Expr else None
    return (
        call is not None and call.name == "synchronize" and call.qualified.startswith("torch.") and not call.node.args
    )


def _lets_others_run(facts: Facts, node: cst.CSTNode, copy: cst.Call, statement: cst.CSTNode) -> bool:
    if isinstance(node, (*_EXITS, cst.With)):
        return True
    if (call := facts.call(node)) is None or not may_run_project(facts, call):
        return False
    is_repeated = any(facts.tree.contains(statement, loop.node) for loop in facts.site(copy).loops())
    return is_repeated or (node is not copy and facts.tree.last(node) > facts.tree.last(copy))
