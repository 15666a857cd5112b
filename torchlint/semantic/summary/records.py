"""A file's summary, with the number that each scope, loop and call has in it.

A large project's summaries are all in memory at once, so they share equal parts and hold tuples.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from sys import intern

import libcst as cst

from torchlint.knowledge import names
from torchlint.project import summary
from torchlint.project.summary import Cooling, FunctionKind, Input, Spot, Summary
from torchlint.project.terms import NOTHING, Defined
from torchlint.queries import query
from torchlint.semantic.bindings.flow import runs_on_every_pass
from torchlint.semantic.bindings.sources import assigned
from torchlint.semantic.bindings.variables import owner
from torchlint.semantic.facts import Facts
from torchlint.semantic.inference.cross_file import starred_parameters
from torchlint.semantic.inference.objects import CONTAINER_BASES, instance_of
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Class, Scope
from torchlint.semantic.model.sites import Loop, Site
from torchlint.semantic.summary import compiling, cuda_graphs, evidence, traits
from torchlint.semantic.summary.calls import Calls, binds, handed, implied_calls, may_run_project, setter_name
from torchlint.semantic.summary.conditions import Conditions
from torchlint.semantic.summary.function_kinds import function_kind
from torchlint.semantic.summary.gists import function_gists
from torchlint.semantic.summary.options import is_optional
from torchlint.semantic.summary.probes import probes
from torchlint.semantic.summary.rows import Rows
from torchlint.semantic.summary.stores import Stores
from torchlint.semantic.summary.terms import Terms, is_library, portable
from torchlint.semantic.summary.units import unit_of
from torchlint.syntax.nodes import last_name
from torchlint.values import UNKNOWN, Kind, Place, Role, Value

_STARRED = {"*": Input(Value(Kind.SEQUENCE)), "**": Input(Value(Kind.MAPPING))}


@query()
def records(facts: Facts) -> Records:
    return Records(facts)


class Records:
    def __init__(self, facts: Facts) -> None:
        self._facts, self._rows, tables, tree = facts, Rows(facts.source), facts.tables, facts.tree
        scopes, lambdas = [tables.definitions.module, *tables.definitions.functions.values()], tree.of(cst.Lambda)
        classes = list(tables.definitions.classes.values())
        loops = [(node, loop) for node in tree.of(cst.For, cst.While, cst.CompFor) if (loop := facts.loop(node))]
        loaders = [call for call in facts.calls_named(["DataLoader"]) if call.qualified.startswith("torch.")]
        running = {call for call in tables.calls.values() if may_run_project(facts, call) or binds(facts, call)}
        calls = [call for call in tables.calls.values() if call in running or handed(facts, call)]
        self.numbers: dict[object, int] = {
            thing: number
            for things in ([*scopes, *lambdas], classes, [it for _, it in loops], [it.node for it in loaders], calls)
            for number, thing in enumerate(things)
        }
        numbers = self.numbers
        self._tree, self._has_lambdas = tree, bool(lambdas)
        self._spots: dict[Spot, Spot] = {}
        self._terms = terms = Terms(facts, numbers, lambda call: numbers[call] if call in running else NOTHING)
        self._conditions, self._stores = Conditions(facts, terms, numbers), Stores(facts, terms)
        self._exits: dict[Scope, list[cst.Return | cst.Yield]] = defaultdict(list)
        for node in tree.of(cst.Return, cst.Yield):
            self._exits[owner(facts, node)].append(node)  # type: ignore[arg-type]
        variables = ((name, terms.targets.get((scopes[0], name), [])) for name in scopes[0].variables)
        bound = [name for name, targets in variables if traits.needs_its_process(facts, targets)]
        self._traits = traits.function_traits(facts, bound)
        entered = ((block, terms.of(item.item)) for block in tree.of(cst.With) for item in block.items)
        self.entered = [(block, term) for block, term in entered if terms.is_open(term)]
        """The `with` blocks whose context manager may be the project's, each with its term."""
        self._setters: dict[Class | None, dict[str, Scope]] = defaultdict(dict)
        for scope in scopes:
            if "setter" in scope.decorators:
                self._setters[scope.owner][setter_name(scope.name)] = scope
        self.summary = Summary(
            [*map(self._function, scopes), *map(self._lambda, lambdas)],
            [self._loop(*pair) for pair in loops],
            list(self._calls(calls)),
            list(map(self._class, classes)),
            terms.listed,
            self._conditions.listed,
            list(self._stores.others),
            [
                self._compiler(*use)
                for use in compiling.compiled(facts)
                if not facts.is_in_test(facts.site(use[1]).scope)
            ],
            [summary.Captured(self._target(target), int(how)) for target, how in compiling.captured(facts)],
            list(map(self._recording, cuda_graphs.captures(facts))),
            list(dict.fromkeys(() if facts.context.heats else self._probes())),
            self._variables(scopes[0]),
            _imports(facts),
            [numbers[call.site.scope] for call in loaders],
            facts.source.cells,
            bound,
        )
        del self._facts, self._setters, self._terms, self._rows, self._exits, self._stores, self._traits

    def spot(self, site: Site, node: cst.CSTNode | None = None) -> Spot:
        condition = in_lambda = NOTHING
        if node is not None:
            condition = self._conditions.at(self._tree.order(node))
            if self._has_lambdas:
                in_lambda = self.numbers.get(self._tree.enclosing(node, cst.Lambda), NOTHING)
        spot = Spot(self.numbers[site.scope], self.numbers.get(site.loop, NOTHING), site.cooling, condition, in_lambda)
        return self._spots.setdefault(spot, spot)

    def _calls(self, written: list[Call]) -> Iterator[summary.CallRecord]:
        """Those that have numbers come first."""
        facts, maker = self._facts, Calls(self._facts, self._terms, self._rows)
        yield from (maker.written(call, self.spot(call.site, call.node)) for call in written)
        others = (call for call in facts.tables.calls.values() if call not in self.numbers)
        effects = ((self.spot(call.site), found) for call in others if (found := evidence.effects(facts, call)))
        yield from (summary.CallRecord(spot, found) for spot, found in dict.fromkeys(effects))
        seen = set()
        for use in implied_calls(facts):
            site = facts.site(use.node)
            is_set_up = site.loop is None and (site.scope.name == "__init__" or site.scope.parent is None)
            if not is_set_up and (target := maker.target_of(use)) != NOTHING:
                spot = self.spot(site, use.node)
                if (spot, target) not in seen:
                    seen.add((spot, target))
                    yield maker.implied(use, target, spot)
        for decorator in facts.tree.of(cst.Decorator):
            node, definitions = facts.tree.parent(decorator), facts.tables.definitions
            kind = Kind.FUNCTION if type(node) is cst.FunctionDef else Kind.CLASS
            decorated = Defined(
                kind, self.numbers[definitions.functions.get(id(node)) or definitions.classes[id(node)]]
            )
            if call := maker.decorating(decorator.decorator, decorated, self.spot(facts.site(decorator))):
                yield call

    def _probes(self) -> Iterator[summary.Probe]:
        facts, terms = self._facts, self._terms
        for node in probes(facts):
            if terms.is_open(term := terms.of_probe(node)):
                site = facts.site(node)
                if site.cooling is not Cooling.ASIDE:
                    known, is_index = portable(facts.value(node)), type(facts.tree.parent(node)) is cst.Index
                    yield summary.Probe(self.numbers[site.scope], term, known._replace(const=None), is_index)

    def _function(self, scope: Scope) -> summary.Function:
        facts, skipped = self._facts, scope.binds_first
        inputs = {intern(part.name.value): self._input(part) for part in scope.parameters()[skipped:]}
        return summary.Function(
            scope.name,
            scope.title,
            1 if scope.parent is None else self._rows.of(scope.node),
            function_kind(facts, scope),
            inputs | {stars: _STARRED[stars] for stars in starred_parameters(scope.node)},
            tuple(intern(part.name.value) for part in scope.positional()[skipped:]),
            self._result(scope),
            self.numbers.get(scope.owner, NOTHING),
            skipped and "builtins.classmethod" not in scope.decorators,
            scope.is_private,
            scope.is_property,
            scope.name in names.EVALUATION_HOOKS,
            compiling.is_opaque(facts, scope),
            self._traits.get(scope, 0),
            tuple(function_gists(facts).get(scope, ())),
        )

    def _input(self, parameter: cst.Param) -> Input:
        known, terms = portable(self._facts.value(parameter.name))._replace(const=None), self._terms
        annotation = NOTHING if parameter.annotation is None else terms.of_annotation(parameter.annotation.annotation)
        return Input(
            UNKNOWN if known.kind in (Kind.NONE, Kind.IMPORT) else known, annotation, terms.of(parameter.default)
        )

    def _result(self, scope: Scope) -> int:
        terms, exits, known = self._terms, self._exits[scope], scope.result.value or UNKNOWN
        yielded = [node.value for node in exits if type(node) is cst.Yield]
        if yielded:
            items = (terms.item(terms.of(it.item)) if isinstance(it, cst.From) else terms.of(it) for it in yielded)
            return terms.container(Kind.SEQUENCE, list(items))
        if known.role in (Role.SELDOM, Role.MADE):
            return terms.of_value(known)
        returned = terms.any_of(terms.of(node.value) for node in exits if type(node) is cst.Return and node.value)
        declared = getattr(scope.node, "returns", None)
        if declared is None:
            return returned
        instance = terms.of_annotation(declared.annotation)
        known = known._replace(place=Place.UNKNOWN) if terms.borrows_places(scope) and known.tensor_like else known
        return (
            terms.described(returned, known) if instance == NOTHING else terms.any_of({returned, instance} - {NOTHING})
        )

    def _lambda(self, node: cst.Lambda) -> summary.Function:
        holder = self._facts.tree.parent(node)
        name = last_name(holder.targets[0].target) if type(holder) is cst.Assign else ""
        is_test = self._facts.is_in_test(self._facts.site(node).scope)
        inputs = {intern(part.name.value): Input(UNKNOWN) for part in node.params.params}
        kind = FunctionKind.NEVER if is_test else FunctionKind.PLAIN
        return summary.Function(
            "", name or "lambda", 1, kind, inputs, tuple(inputs), self._terms.of(node.body), is_private=True
        )

    def _loop(self, node: cst.CSTNode, loop: Loop) -> summary.LoopRecord:
        facts, iterable = self._facts, loop.iterable
        while (
            (call := facts.call(iterable))
            and call.args
            and (call.name == "enumerate" or call.name in names.PASS_THROUGH)
        ):
            iterable = call.args[0]
        may_be_loader = (
            facts.value(iterable).kind in (Kind.UNKNOWN, Kind.LOADER) or facts.value(iterable).role is Role.RESULT
        )
        is_left_early = evidence.is_left_early(facts, loop)
        return summary.LoopRecord(
            self.spot(loop.site, node),
            self._rows.of(node),
            runs_on_every_pass(facts, loop.node),
            is_optional(facts, loop.node),
            type(node) is cst.While,
            type(node) is cst.CompFor,
            not is_left_early and evidence.names_loader(facts, loop),
            evidence.counts_epochs(loop),
            is_left_early or evidence.is_short(facts, loop),
            self._terms.of(iterable) if may_be_loader and not is_left_early else NOTHING,
            unit_of(facts, loop),
            evidence.counts_steps(facts, loop),
            evidence.starts_up(facts, loop),
        )

    def _target(self, target: cst.BaseExpression | Scope) -> int:
        terms = self._terms
        return (
            terms.add(Defined(Kind.FUNCTION, self.numbers[target])) if isinstance(target, Scope) else terms.of(target)
        )

    def _compiler(self, target: cst.BaseExpression | Scope, node: cst.CSTNode, call: Call | None) -> summary.Compiler:
        facts, options = self._facts, call.keywords if call else {}
        return summary.Compiler(
            self._target(target),
            self._rows.of(node),
            compiling.is_certain(facts, target, node, call),
            facts.value(options.get("fullgraph")).const is True,
            facts.value(options.get("dynamic")).const is True,
        )

    def _recording(self, capture: cuda_graphs.GraphCapture) -> summary.Recording:
        calls = [self.numbers[call] for call in cuda_graphs.calls_of(self._facts, capture) if call in self.numbers]
        return summary.Recording(self._rows.of(capture.start.node), calls, list(map(self._terms.of, capture.targets)))

    def _class(self, cls: Class) -> summary.ClassRecord:
        bases = (base.value.value if type(base.value) is cst.Subscript else base.value for base in cls.node.bases)
        return summary.ClassRecord(
            cls.name,
            _instance(cls),
            [self._terms.of(base) for base in bases],
            {name: self.numbers[method] for name, method in (cls.methods | self._setters[cls]).items()},
            {name: self._stores.attribute(cls, name) for name in self._stores.attributes[cls]},
            self._stores.fields[cls],
            any(name.endswith("Protocol") for name in cls.base_names),
            traits.class_traits(self._facts, cls),
        )

    def _variables(self, module: Scope) -> dict[str, int]:
        facts, terms, found = self._facts, self._terms, {}
        for name, slot in module.variables.items():
            targets = terms.targets.get((module, name), ())
            choices = [terms.of_target(target, module) for target in targets]
            named = [value for value in slot.sources.values() if value.kind in (Kind.IMPORT, Kind.FUNCTION, Kind.CLASS)]
            if name in facts.tables.definitions.rebound:
                scopes = facts.tables.definitions.functions.values()
                choices += (terms.of_target(each, it) for it in scopes for each in terms.targets.get((it, name), ()))
            if any(_may_make_registry(facts.call(assigned(facts, target))) for target in targets):
                choices.append(terms.container(Kind.UNKNOWN, ()))
            if targets or not any(is_library(value.text) for value in named):
                is_defined = len(slot.sources) > len(targets)
                found[name] = terms.any_of([*choices, *(map(terms.of_value, named) if is_defined else ())])
                terms.keep_for_code(found[name])
        return found


def _instance(cls: Class) -> Value:
    kind = next((CONTAINER_BASES[name] for name in cls.lineage() if name in CONTAINER_BASES), None)
    return portable(instance_of(cls)) if kind is None else Value(kind)


def _may_make_registry(call: Call | None) -> bool:
    return call is not None and call.name[:1].isupper() and not is_library(call.qualified)


def _imports(facts: Facts) -> list[str]:
    """Without those that are only called or only lead to another, which are functions, classes and modules."""
    values, found = facts.tables.values, set()
    called = {id(call.node.func) for call in facts.tables.calls.values() if call.name[:1].islower()}
    for key, value in values.items():
        if value.kind is Kind.IMPORT and key not in called:
            found.add(value.text)
    return sorted(dotted for dotted in found if not is_library(dotted))
