"""What a loader's dataset and `collate_fn` can bear: pinning, other processes, and workers that outlast an epoch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import reduce
from operator import and_, or_

import libcst as cst

from torchlint.knowledge.switches import Switch
from torchlint.project import questions
from torchlint.project.summary import Traits
from torchlint.queries import query
from torchlint.semantic.bindings.sources import sources
from torchlint.semantic.bindings.uses import Access, access_of, is_changed
from torchlint.semantic.bindings.variables import owner
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import ask, class_made, has_switch, has_switch_elsewhere, number
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Class, Scope
from torchlint.semantic.summary.terms import is_library
from torchlint.semantic.summary.traits import is_on_gpu, is_under_guard, traits_of_kept
from torchlint.syntax.nodes import path
from torchlint.values import Kind

_FORBIDS_WORKERS = Traits.KEEPS_HANDLE | Traits.KEEPS_STATE | Traits.NEEDS_ITS_PROCESS


class Pipeline:
    """The code and the objects that each worker would get a copy of."""

    def __init__(self, facts: Facts, roots: Iterable[cst.BaseExpression | None]) -> None:
        self.facts = facts
        self.given: list[cst.CSTNode] = []
        """The nodes of the expressions that make the objects."""
        self.classes: dict[Class, None] = {}
        self.functions: dict[Scope, None] = {}
        waiting, seen = list(filter(None, roots)), set()
        while waiting:
            node = waiting.pop()
            if id(node) not in seen:
                seen.add(id(node))
                waiting += self._follow(node)
        values = map(facts.value, self.given)
        self._imported = {value.text for value in values if value.kind is Kind.IMPORT and not is_library(value.text)}
        self._traits = reduce(or_, self._traits_of_parts(), 0)

    def _follow(self, root: cst.BaseExpression) -> Iterator[cst.BaseExpression]:
        for node in self.facts.tree.under(root):
            self.given.append(node)
            value = self.facts.value(node)
            if value.kind is Kind.CLASS and isinstance(value.const, Class):
                self.classes |= dict.fromkeys((value.const, *value.const.ancestors))
            elif value.kind is Kind.FUNCTION and isinstance(value.const, tuple):
                is_called = type(self.facts.tree.parent(node)) is cst.Call
                self.functions |= {} if is_called else dict.fromkeys(value.const)
                returns = (each for scope in value.const for each in self.facts.tree.under(scope.node) if is_called)
                yield from (each.value for each in returns if type(each) is cst.Return and each.value)
            elif isinstance(node, (cst.Name, cst.Attribute)) and value.kind is not Kind.IMPORT:
                yield from (source for source in sources(self.facts, node) if source is not node)

    def _traits_of_parts(self) -> Iterator[int]:
        facts = self.facts
        yield from (ask(facts, questions.traits_when_loading, number(facts, cls)) for cls in self.classes)
        yield from (ask(facts, questions.traits_when_loading_by, number(facts, scope)) for scope in self.functions)
        for node in self.given:
            call, value = facts.call(node), facts.value(node)
            if value.text in self._imported:
                yield self._traits_of_import(node, value.text)
            elif call is not None and class_made(facts, call) is not None:
                yield from (traits_of_kept(facts, each.value) & Traits.KEEPS_HANDLE for each in call.node.args)

    def _traits_of_import(self, node: cst.CSTNode, dotted: str) -> int:
        """A function that is called here only makes a part, and does not run for each sample."""
        call = self.facts.call(self.facts.tree.parent(node))
        found = ask(self.facts, questions.traits_when_loading, dotted)
        return found & Traits.USES_GPU if call is not None and call.name.islower() else found

    def may_use_gpu(self) -> bool:
        """Such batches cannot be pinned, and a forked worker cannot use CUDA."""
        facts = self.facts
        if self._traits & Traits.USES_GPU or any(is_on_gpu(facts, node) for node in self.given):
            return True
        return has_switch(facts, Switch.MAKES_ON_DEVICE) or (
            self._has_unseen_part() and has_switch_elsewhere(facts, Switch.LOADS_ON_GPU)
        )

    def _has_unseen_part(self) -> bool:
        return not (self.classes or self._imported) or any(not name.startswith("torch") for name in self._imported)

    def can_have_workers(self) -> bool:
        """Whether several processes, each with a copy, would give the samples that one gives."""
        is_unsplit = self._traits & Traits.ITERATES and not self._traits & Traits.SPLITS_WORK
        return not (is_unsplit or self._traits & _FORBIDS_WORKERS)

    def can_be_pickled(self) -> bool:
        """Whether a spawned worker can import each of its classes and functions by name."""
        facts = self.facts
        definitions = [*(cls.node for cls in self.classes), *(f.node for f in self.functions if f.owner is None)]
        is_local = (facts.tree.enclosing(node, cst.FunctionDef) or is_under_guard(facts, node) for node in definitions)
        has_lambda = self._traits & Traits.KEEPS_LAMBDA or any(type(node) is cst.Lambda for node in self.given)
        return not (has_lambda or any(is_local) or (definitions and facts.source.cells))

    def may_change(self) -> bool:
        """Whether it may be changed between epochs, which a worker that lives on would miss."""
        if self._traits & Traits.EDITS_SELF:
            return True
        variables = {path(node) for node in self.given if _may_be_dataset(self.facts, node)} - {None}
        edits = (node for node in self.facts.tree.of(cst.Attribute) if path(node.value) in variables)
        is_edited = any(self.facts.site(node).loop and _may_edit(self.facts, node) for node in edits)
        return is_edited or has_switch(self.facts, Switch.EDITS_DATASETS)


def _may_be_dataset(facts: Facts, node: cst.CSTNode) -> bool:
    return facts.value(node).kind is Kind.DATASET or (type(node) is cst.Name and bool(dataset_traits(facts, node)))


def dataset_traits(facts: Facts, dataset: cst.BaseExpression | None, depth: int = 4) -> int:
    """The `Traits` that hold of every class of the project which the dataset is seen to be made from."""
    if isinstance(cls := facts.value(dataset).const, Class):
        return ask(facts, questions.traits_when_loading, number(facts, cls))
    found = []
    for call in map(facts.call, sources(facts, dataset) if dataset is not None and depth else ()):
        if call is not None and (made := class_made(facts, call)) is not None:
            found.append(ask(facts, questions.traits_when_loading, made))
        elif call is not None and call.callees:
            returns = (each for scope in call.callees for each in facts.tree.under(scope.node))
            found += [dataset_traits(facts, each.value, depth - 1) for each in returns if type(each) is cst.Return]
        else:
            return 0
    return reduce(and_, found) if found else 0


def _may_edit(facts: Facts, attribute: cst.Attribute) -> bool:
    parent = facts.tree.parent(attribute)
    is_for_effect = type(parent) is cst.Call and type(facts.tree.parent(parent)) is cst.Expr
    return is_for_effect or access_of(facts, attribute)[0] is not Access.READ


def may_run_on_import(facts: Facts, node: cst.CSTNode) -> bool:
    """False if only `if __name__ == "__main__":` is seen to lead to the node, or it is in a notebook."""
    return not (facts.source.cells or is_under_guard(facts, node)) and _may_be_imported(facts, owner(facts, node))


@query(False)
def _may_be_imported(facts: Facts, scope: Scope) -> bool:
    callers = facts.callers(scope)
    if not callers or ask(facts, questions.is_used_elsewhere, number(facts, scope)):
        return True
    return any(may_run_on_import(facts, call.node) for call in callers)


def is_same_each_epoch(facts: Facts, loader: Call, pipeline: Pipeline) -> bool:
    """Whether a loader that its loop makes anew would be the same one every time."""
    tree, loop = facts.tree, loader.site.loop
    assert loop is not None
    inside = [node for node in pipeline.given if tree.contains(loop.node, node)]
    for call in filter(None, map(facts.call, inside)):
        runs = [inner for callee in call.callees for inner in facts.calls_in(callee)]
        is_seen = call.callees or call.qualified.startswith(("torch", "builtins."))
        is_seen = is_seen or facts.value(call.node.func).kind is Kind.CLASS
        if not is_seen or any("rand" in f"{each.qualified} {each.name}" for each in (call, *runs)):
            return False
    paths = {path(node) for node in tree.under(loader.node) if type(node) in (cst.Name, cst.Attribute)}
    span = tree.order(loop.node), tree.last(loop.node)
    return not any(is_changed(facts, loader.site.scope, name, *span) for name in paths if name)
