"""What a loader's dataset and `collate_fn` can bear: pinning, other processes, and workers that outlast an epoch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import libcst as cst

from torchlint.knowledge import names
from torchlint.knowledge.switches import Switch
from torchlint.project import questions
from torchlint.queries import query
from torchlint.semantic.bindings.sources import assigned, sources
from torchlint.semantic.bindings.uses import Access, access_of, is_changed
from torchlint.semantic.bindings.variables import owner, reach
from torchlint.semantic.effects.transfers import is_upload
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import ask, has_switch, has_switch_elsewhere, number
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Class, Scope
from torchlint.semantic.model.sites import Cooling
from torchlint.semantic.summary.terms import is_library
from torchlint.syntax.nodes import last_name, names_in, path
from torchlint.values import Kind, Place

_FETCHES = ("__getitem__", "__getitems__", "__iter__", "__next__", "__call__")
_OWNED_BY_A_PROCESS = frozenset(
    {"open", "File", "ZipFile", "VideoCapture", "connect", "mmap", "Lock", "RLock", "iter", "cycle"}
    | {"default_rng", "RandomState", "Random", "Generator"}
)
"""What these make cannot be pickled, or is a position or a random state that each worker would repeat."""


class Pipeline:
    """The code and the objects, as far as the file shows them, that each worker would get a copy of."""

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

    def _scopes(self) -> list[Scope]:
        return [*self.functions, *(method for cls in self.classes for method in cls.methods.values())]

    def _own_attributes(self, scopes: Iterable[Scope]) -> Iterator[cst.Attribute]:
        nodes = (node for scope in scopes for node in self.facts.tree.under(scope.node))
        return (node for node in nodes if type(node) is cst.Attribute and path(node.value) == "self")

    def _kept(self) -> list[cst.CSTNode]:
        """What the objects are given, and what their constructors store."""
        constructors = (scope for scope in self._scopes() if scope.name in names.CONSTRUCTORS)
        stored = (assigned(self.facts, node) for node in self._own_attributes(constructors))
        values = [source for value in stored if value for source in sources(self.facts, value)]
        lambdas = (
            node for value in values for node in self.facts.tree.under(value) if _is_kept_lambda(self.facts, node)
        )
        return [*values, *lambdas, *(node for node in self.given if type(node) is cst.Lambda)]

    def _fetching(self) -> set[Scope]:
        """The functions that run for each sample or batch."""
        found = [scope for scope in self._scopes() if scope.name in _FETCHES or scope in self.functions]
        for scope in found:
            found += {callee for call in self.facts.calls_in(scope) for callee in call.callees}.difference(found)
        return set(found)

    def may_use_gpu(self) -> bool:
        """Such batches cannot be pinned, and a forked worker cannot use CUDA."""
        facts = self.facts
        calls = [call for scope in {*self._scopes(), *self._fetching()} for call in facts.calls_in(scope)]
        nodes = [*self.given, *(call.node for call in calls)]
        if any(_is_on_gpu(facts, node) for node in nodes) or has_switch(facts, Switch.MAKES_ON_DEVICE):
            return True
        return self._has_unseen_part() and has_switch_elsewhere(facts, Switch.LOADS_ON_GPU)

    def _has_unseen_part(self) -> bool:
        values = (self.facts.value(node) for node in self.given)
        imported = [value.text for value in values if value.kind is Kind.IMPORT and not is_library(value.text)]
        return not (self.classes or imported) or any(not name.startswith("torch") for name in imported)

    def can_have_workers(self) -> bool:
        """Whether several processes, each with a copy, would give the samples that one gives."""
        facts, fetching = self.facts, self._fetching()
        is_split = any(call.name == "get_worker_info" for scope in self._scopes() for call in facts.calls_in(scope))
        if not is_split and any(_is_iterable_style(cls) for cls in self.classes):
            return False
        if any(type(node) is cst.GeneratorExp or _is_handle(facts, node) for node in self._kept()):
            return False
        if any(self._keeps_state(node) for node in self._own_attributes(fetching)):
            return False
        reads = (node for scope in fetching for node in facts.tree.under(scope.node) if type(node) is cst.Name)
        return not any(_is_global_of_one_process(facts, read) for read in reads)

    def _keeps_state(self, attribute: cst.Attribute) -> bool:
        """To open a file on first use is not to keep state: each worker opens its own."""
        access = access_of(self.facts, attribute)[0]
        is_lazy = access is Access.BIND and self.facts.site(attribute).cooling is Cooling.INTERVAL
        return access is not Access.READ and not is_lazy

    def can_be_pickled(self) -> bool:
        """Whether a spawned worker can import each of its classes and functions by name."""
        facts = self.facts
        definitions = [*(cls.node for cls in self.classes), *(f.node for f in self.functions if f.owner is None)]
        is_local = (facts.tree.enclosing(node, cst.FunctionDef) or _is_under_guard(facts, node) for node in definitions)
        has_lambda = any(type(node) is cst.Lambda for node in self._kept())
        return not (has_lambda or any(is_local) or (definitions and facts.source.cells))

    def may_change(self) -> bool:
        """Whether it may be changed between epochs, which a worker that lives on would miss."""
        others = set(self._scopes()) - self._fetching()
        setters = (s for s in others if s.name not in names.CONSTRUCTORS and not _only_constructs(self.facts, s))
        if any(access_of(self.facts, node)[0] is not Access.READ for node in self._own_attributes(setters)):
            return True
        variables = {path(node) for node in self.given if self.facts.value(node).kind is Kind.DATASET} - {None}
        edits = (node for node in self.facts.tree.of(cst.Attribute) if path(node.value) in variables)
        is_edited = any(self.facts.site(node).loop and _may_edit(self.facts, node) for node in edits)
        return is_edited or has_switch(self.facts, Switch.EDITS_DATASETS)


def _is_kept_lambda(facts: Facts, node: cst.CSTNode) -> bool:
    parent = facts.tree.parent(node)
    return type(node) is cst.Lambda and not (type(parent) is cst.Arg and last_name(parent.keyword) == "key")


def _is_on_gpu(facts: Facts, node: cst.CSTNode) -> bool:
    call, value = facts.call(node), facts.value(node)
    is_placed = value.place is Place.DEVICE and (value.tensor_like or value.kind in (Kind.DEVICE, Kind.STRING))
    return is_placed or (call is not None and is_upload(facts, call))


def _is_iterable_style(cls: Class) -> bool:
    return cls.method("__iter__") is not None and (
        cls.method("__getitem__") is None or "IterableDataset" in cls.lineage()
    )


def _is_handle(facts: Facts, node: cst.CSTNode) -> bool:
    call = facts.call(node)
    return call is not None and call.name in _OWNED_BY_A_PROCESS


def _is_global_of_one_process(facts: Facts, read: cst.Name) -> bool:
    """Whether it is a handle, or is set only when the file runs as a script, which a spawned worker does not do."""
    targets = [each for each in reach(facts, read).targets if owner(facts, each).parent is None]
    if facts.value(read).kind in (Kind.CLASS, Kind.FUNCTION):
        return False
    is_handle = any(_is_handle(facts, assigned(facts, each) or each) for each in targets)
    return is_handle or (bool(targets) and all(_is_under_guard(facts, each) for each in targets))


def _only_constructs(facts: Facts, method: Scope) -> bool:
    callers = facts.callers(method)
    return bool(callers) and all(call.site.scope.name in names.CONSTRUCTORS for call in callers)


def _may_edit(facts: Facts, attribute: cst.Attribute) -> bool:
    parent = facts.tree.parent(attribute)
    is_for_effect = type(parent) is cst.Call and type(facts.tree.parent(parent)) is cst.Expr
    return is_for_effect or access_of(facts, attribute)[0] is not Access.READ


def _is_under_guard(facts: Facts, node: cst.CSTNode) -> bool:
    return any(
        child is branch.body and "__name__" in names_in(branch.test) for branch, child in facts.tree.climb(node, cst.If)
    )


def may_run_on_import(facts: Facts, node: cst.CSTNode) -> bool:
    """False if only `if __name__ == "__main__":` is seen to lead to the node, or it is in a notebook."""
    return not (facts.source.cells or _is_under_guard(facts, node)) and _may_be_imported(facts, owner(facts, node))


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
