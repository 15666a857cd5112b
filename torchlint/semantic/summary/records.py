"""A file's summary, with the number that each scope, loop and call has in it.

A large project's summaries are all in memory at once, so they share equal parts and hold tuples.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from sys import intern

import libcst as cst

from torchlint.knowledge import names
from torchlint.project import summary
from torchlint.project.summary import NOTHING, Spot, Summary
from torchlint.queries import query
from torchlint.semantic.bindings.flow import is_unconditional, runs_on_every_pass
from torchlint.semantic.bindings.variables import owner
from torchlint.semantic.facts import Facts
from torchlint.semantic.inference.cross_file import is_guess
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Class, GradMode, Scope
from torchlint.semantic.model.sites import Loop, Site
from torchlint.semantic.summary import compiling, evidence
from torchlint.semantic.summary.function_kinds import function_kind
from torchlint.semantic.summary.options import is_optional
from torchlint.semantic.summary.rows import Rows
from torchlint.semantic.summary.terms import Terms, is_library
from torchlint.syntax.nodes import last_name, spelling
from torchlint.values import Kind, Role

_HAVE_NO_METHODS_HERE = (Kind.TENSOR, Kind.ARRAY, Kind.STRING, Kind.NUMBER, Kind.SEQUENCE, Kind.MAPPING, Kind.DEVICE)
_UNTOLD = (Kind.UNKNOWN, Kind.MAYBE, Kind.SEQUENCE, Kind.LOADER)
_MOST_GUARDS = 3
_NO_KEYWORDS: dict[str, int] = {}
_FORMS = {cst.For: "for", cst.While: "while"}


@query()
def records(facts: Facts) -> Records:
    return Records(facts)


class Records:
    def __init__(self, facts: Facts) -> None:
        self._facts, self._rows, tables = facts, Rows(facts.source), facts.tables
        scopes = [tables.definitions.module, *tables.definitions.functions.values()]
        classes = list(tables.definitions.classes.values())
        loops = [(node, loop) for node in facts.tree.of(cst.For, cst.While, cst.CompFor) if (loop := facts.loop(node))]
        loaders = [call for call in facts.calls_named(["DataLoader"]) if call.qualified.startswith("torch.")]
        calls = [call for call in tables.calls.values() if self._may_run_project(call) or self._hands(call)]
        self.numbers: dict[object, int] = {
            thing: number
            for things in (scopes, classes, [loop for _, loop in loops], [call.node for call in loaders], calls)
            for number, thing in enumerate(things)
        }
        self._spots: dict[Spot, Spot] = {}
        self._terms = Terms(facts, self.numbers, self._number_of_result)
        self._exits: dict[Scope, list[cst.BaseExpression | None]] = defaultdict(list)
        for node in facts.tree.of(cst.Return, cst.Yield):
            self._exits[owner(facts, node)].append(node.value if type(node) is cst.Return else None)
        self._stores: dict[Class, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        self._note_stores()
        others = (call for call in tables.calls.values() if call not in self.numbers)
        deeds = dict.fromkeys((self.spot(call.site), does) for call in others if (does := evidence.does(facts, call)))
        self.summary = Summary(
            list(map(self._function, scopes)),
            [self._loop(*pair) for pair in loops],
            [*map(self._call, calls), *(summary.Call(*deed) for deed in deeds)],
            list(map(self._class, classes)),
            [
                self._compiler(*use)
                for use in compiling.compiled(facts)
                if not facts.is_in_test(facts.site(use[1]).scope)
            ],
            variables=self._variables(scopes[0]),
            loaders=[self.numbers[call.site.scope] for call in loaders],
            cells=facts.source.cells,
            captures=[(self._target(target), int(how)) for target, how in compiling.captured(facts)],
        )._replace(terms=list(self._terms.listed))
        del self._facts, self._terms, self._rows, self._exits, self._stores

    def spot(self, site: Site) -> Spot:
        cooling = site.cooling.name if site.cooling else ""
        spot = Spot(self.numbers[site.scope], self.numbers.get(site.loop, NOTHING), cooling)
        return self._spots.setdefault(spot, spot)

    def _may_run_project(self, call: Call) -> bool:
        if call.qualified:
            return not is_library(call.qualified)
        if call.op or call.callees:
            return bool(call.callees)
        callee = self._facts.value(call.node.func)
        return callee.kind is not Kind.MODULE and self._facts.value(call.receiver).kind not in _HAVE_NO_METHODS_HERE

    def _hands(self, call: Call) -> list[cst.BaseExpression]:
        """The arguments that may be functions of the project."""
        if call.op or call.only_holds_arguments:
            return []
        return [
            argument.value
            for argument in call.node.args
            if (value := self._facts.value(argument.value)).kind is Kind.FUNCTION
            or (value.kind is Kind.IMPORT and not is_library(value.text))
            or call.name in names.HOOK_REGISTRARS
        ]

    def _number_of_result(self, call: Call) -> int:
        return self.numbers.get(call, NOTHING) if self._may_run_project(call) else NOTHING

    def _function(self, scope: Scope) -> summary.Function:
        facts, terms = self._facts, self._terms
        parameters = {
            intern(part.name.value): (
                facts.value(part.name).kind.name,
                NOTHING if part.annotation is None else terms.of_annotation(part.annotation.annotation, scope),
            )
            for part in scope.parameters()[scope.binds_first :]
        }
        exits = self._exits[scope]
        declared = scope.result.value
        is_told = declared is not None and (declared.kind not in _UNTOLD or declared.role is Role.SELDOM)
        return summary.Function(
            scope.name,
            scope.title,
            1 if scope.parent is None else self._rows.of(scope.node),
            self.numbers.get(scope.owner, NOTHING),
            function_kind(facts, scope).value,
            scope.is_private,
            scope.is_property,
            scope.name in names.EVALUATION_HOOKS,
            compiling.is_opaque(facts, scope),
            tuple(intern(part.name.value) for part in scope.positional()[scope.binds_first :]),
            parameters,
            terms.of_value(declared) if declared and (is_told or None in exits) else terms.any_of(map(terms.of, exits)),
        )

    def _loop(self, node: cst.CSTNode, loop: Loop) -> summary.Loop:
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
        return summary.Loop(
            self.spot(loop.site),
            self._rows.of(node),
            runs_on_every_pass(facts, loop.node),
            is_optional(facts, loop.node),
            _FORMS.get(type(node), "comprehension"),
            not is_left_early and evidence.names_loader(facts, loop),
            evidence.counts_epochs(loop),
            is_left_early or evidence.is_short(facts, loop),
            self._terms.of(iterable) if may_be_loader and not is_left_early else NOTHING,
        )

    def _call(self, call: Call) -> summary.Call:
        facts, terms = self._facts, self._terms
        runs, value = self._may_run_project(call) and not is_library(call.qualified), facts.value(call.node)
        local = tuple(self.numbers[callee] for callee in call.callees if callee not in call.handed)
        is_open = is_guess(value) and value.role is not Role.OUTPUT
        is_used = type(facts.tree.parent(call.node)) is not cst.Expr
        is_set_up = call.site.loop is None and call.site.scope.name == "__init__"  # No path leads through it.
        is_direct = not is_set_up and is_unconditional(facts, call.node)
        is_branch = not is_set_up and not is_direct
        unpacked = {"*": NOTHING} if call.unpacks_args or call.unpacks_keywords else {}
        keywords = {intern(name): terms.of(node) for name, node in call.keywords.items()} | unpacked if runs else {}
        guards = map(self._number_of_result, _guards(facts, call) if is_branch else ())
        return summary.Call(
            self.spot(call.site),
            evidence.does(facts, call),
            0 if is_set_up else self._rows.of(call.node),
            is_direct,
            is_direct and runs_on_every_pass(facts, call.node),
            is_branch and is_optional(facts, call.node),
            "" if call.site.grad_mode is GradMode.INHERITED else call.site.grad_mode.name,
            intern(call.name),
            intern(spelling(call.node.func)),
            terms.of_callee(call) if runs else NOTHING,
            local,
            tuple(map(terms.of, call.args)) if runs and not call.unpacks_args else (),
            keywords or _NO_KEYWORDS,
            tuple((_name(facts, node), terms.of(node)) for node in self._hands(call)),
            tuple(number for number in guards if number != NOTHING),
            value.kind.name if runs and is_open and is_used else "",
            not is_set_up and compiling.is_eager(facts, call.node),
            not is_set_up and evidence.follows_eval(facts, call),
            () if is_set_up else evidence.passed_losses(facts, call),
            is_used,
        )

    def _target(self, target: cst.BaseExpression | Scope) -> int:
        return (
            self._terms.add("function", self.numbers[target]) if isinstance(target, Scope) else self._terms.of(target)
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

    def _note_stores(self) -> None:
        facts = self._facts
        for holder in facts.tree.of(cst.AssignTarget, cst.AnnAssign):
            whole, cls = holder.target, None  # type: ignore[attr-defined]
            for target in [part.value for part in whole.elements] if type(whole) is cst.Tuple else [whole]:
                if type(target) is cst.Attribute:
                    cls = facts.value(target.value).const
                elif type(holder) is cst.AnnAssign:  # A field.
                    cls = facts.tables.definitions.classes.get(
                        id(next(facts.tree.around(holder, cst.ClassDef, cst.FunctionDef), None))
                    )
                if isinstance(cls, Class) and facts.value(target).kind is not Kind.NONE:
                    self._stores[cls][last_name(target)].append(self._terms.of_target(target, facts.site(holder).scope))
        for call in facts.calls_named(["append"]):
            cls = facts.value(call.receiver.value).const if type(call.receiver) is cst.Attribute else None
            if isinstance(cls, Class) and call.args:
                added = self._terms.add("container", "SEQUENCE", self._terms.of(call.args[0]), ())
                self._stores[cls][last_name(call.receiver)].append(added)

    def _class(self, cls: Class) -> summary.Class:
        bases = (base.value.value if type(base.value) is cst.Subscript else base.value for base in cls.node.bases)
        return summary.Class(
            cls.name,
            [self._terms.of(base) for base in bases],
            {name: self.numbers[method] for name, method in cls.methods.items()},
            {name: term for name, found in self._stores[cls].items() if (term := self._terms.any_of(found)) != NOTHING},
            cls.is_module,
        )

    def _variables(self, module: Scope) -> dict[str, int]:
        terms, found = self._terms, {}
        for name, slot in module.variables.items():
            assigned = [terms.of_target(target, module) for target in terms.targets.get((module, name), ())]
            named = (value for value in slot.sources.values() if value.kind in (Kind.IMPORT, Kind.FUNCTION, Kind.CLASS))
            if not any(is_library(value.text) for value in slot.sources.values() if value.kind is Kind.IMPORT):
                found[name] = terms.any_of([*assigned, *map(terms.of_value, named)])
        return found


def _guards(facts: Facts, call: Call) -> Iterator[Call]:
    """Those of the innermost few `if`s, within the call's own loop or function."""
    for branch, child in islice(facts.tree.climb(call.node, cst.If), _MOST_GUARDS):
        tests = [branch.test] if child is branch.body and facts.site(branch)[:2] == call.site[:2] else []
        for test in tests:
            if type(test) is cst.BooleanOperation and type(test.operator) is cst.And:
                tests += (test.left, test.right)
            elif (guard := facts.call(test)) is not None:
                yield guard


def _name(facts: Facts, node: cst.BaseExpression) -> str:
    """The name by which another file would know what is handed over."""
    value = facts.value(node)
    if value.kind is Kind.FUNCTION and isinstance(value.const, tuple):
        return str(value.const[0].name)
    return value.text.rpartition(".")[2] if value.kind is Kind.IMPORT else last_name(node)
