"""The one door through which rules, codemods and `confirm` reach the analysis."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property
from typing import Any

import libcst as cst

from torchlint.files.lexing import without_prose
from torchlint.project.context import ALONE, Context
from torchlint.queries import QueryCache
from torchlint.semantic.inference.rounds import infer
from torchlint.semantic.model import conventions
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.placement import Conversion, conversion
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.model.sites import Loop, Site
from torchlint.settings.function_patterns import module_of
from torchlint.settings.options import Options
from torchlint.syntax.parsing import Source
from torchlint.values import UNKNOWN, Value


class Facts:
    """Values, calls and surroundings of one file's nodes.

    All that is derived from them, such as heat, is a function of another module that takes the facts first.
    Those run only for the few nodes that a rule asks about.
    """

    def __init__(
        self, source: Source, options: Options | None = None, filename: str = "", context: Context = ALONE
    ) -> None:
        self.source, self.tree, self.filename, self.context = source, source.tree, filename, context
        self.options = replace(options or Options(), module=module_of(filename))
        self.tables = infer(source, self.options, context)
        self.answers = QueryCache()
        self.asked: dict[tuple[str, tuple[Any, ...]], object] = {}
        """The questions that other files might answer differently, with the answers that they got."""
        self.on_release: list[Callable[[], None]] = []

    def release(self) -> None:
        """Ends their use, so that the tree is freed at once and not by a collection, which costs far more."""
        for release in self.on_release:
            release()
        self.answers = QueryCache()
        self.tables.definitions.release()

    def value(self, node: cst.CSTNode | None) -> Value:
        """What an expression holds where it stands. For an assignment's target, what it is given."""
        return self.tables.values.get(id(node), UNKNOWN)

    def call(self, node: cst.CSTNode | None) -> Call | None:
        return self.tables.calls.get(id(node))

    def conversion(self, node: cst.CSTNode | None) -> Conversion | None:
        """What the node asks for, if it is a cast or a move of what may be a tensor."""
        call = self.call(node)
        return conversion(call, self.tables.values) if call is not None and call.op else None

    def loop(self, node: cst.CSTNode) -> Loop | None:
        """The loop of a `For`, `While` or `CompFor` node."""
        return self.tables.loops.get(id(node))

    def site(self, node: cst.CSTNode) -> Site:
        sites = self.tables.sites
        current: cst.CSTNode | None = node
        climbed = []
        while current is not None and id(current) not in sites:
            climbed.append(id(current))
            current = self.tree.parent(current)
        site = Site(self.tables.definitions.module) if current is None else sites[id(current)]
        sites.update(dict.fromkeys(climbed, site))
        return site

    def scope(self, node: cst.FunctionDef | cst.Module) -> Scope:
        return self.tables.definitions.functions.get(id(node), self.tables.definitions.module)

    def row(self, node: cst.CSTNode) -> int:
        return self.source.positions.row(node)

    @property
    def uses_torch(self) -> bool:
        return not self.tables.imported.isdisjoint(("torch", "lightning", "pytorch_lightning"))

    @cached_property
    def is_test_file(self) -> bool:
        has_tests = any(map(self._may_be_test, self.tables.definitions.functions.values()))
        return conventions.is_test_file(self.filename, has_tests)

    def is_in_test(self, scope: Scope | None) -> bool:
        while scope is not None and scope.parent is not None:
            if (conventions.is_test(scope) and not self._is_passed_arguments(scope)) or self._is_stray_test(scope):
                return True
            scope = scope.parent
        return self.is_test_file

    def _may_be_test(self, scope: Scope) -> bool:
        owner = scope.owner
        is_in_program = owner is not None and (owner.is_module or owner.method("__init__") is not None)
        is_collected = scope.name.startswith("test_") and (not is_in_program or conventions.is_test(scope))
        return is_collected and not self._is_passed_arguments(scope)

    def _is_passed_arguments(self, scope: Scope) -> bool:
        """pytest fills a test's parameters. A function to which other code passes arguments is part of a program."""
        others = (call for call in self.callers(scope) if not conventions.is_test(call.site.scope))
        return len(scope.parameters()) > scope.binds_first and any(others)

    def _is_stray_test(self, scope: Scope) -> bool:
        """Whether it is a `test_x()`, in whichever file. One that is called and asserts nothing is a program."""
        if scope.owner is not None or not scope.name.startswith("test_") or scope.parameters():
            return False
        asserts = any(type(node) is cst.Assert for node in self.tree.under(scope.node))
        return (asserts or not self.callers(scope)) and not conventions.is_set_hot(scope, self.options)

    @cached_property
    def code(self) -> str:
        """The text without comments and docstrings, which no finding may depend on."""
        return without_prose(self.source.text)

    def calls_in(self, where: Scope | Loop) -> list[Call]:
        """The calls of a function, those in its loops too; or of a loop's body, without those in inner loops."""
        return self._calls.get(where, [])

    def calls_named(self, names: Collection[str]) -> list[Call]:
        """The calls with one of these last names, in the order of evaluation."""
        return [call for _, call in sorted(found for name in names for found in self._named.get(name, ()))]

    def loops_in(self, where: Scope | Loop) -> list[Loop]:
        """The outermost loops of a function or of a loop's body."""
        return self._loops.get(where, [])

    def callers(self, scope: Scope) -> list[Call]:
        return self._callers.get(scope, [])

    @cached_property
    def _calls(self) -> dict[Scope | Loop, list[Call]]:
        found: dict[Scope | Loop, list[Call]] = {}
        for call in self.tables.calls.values():
            found.setdefault(call.site.scope, []).append(call)
            if call.site.loop is not None:
                found.setdefault(call.site.loop, []).append(call)
        return found

    @cached_property
    def _named(self) -> dict[str, list[tuple[int, Call]]]:
        found: dict[str, list[tuple[int, Call]]] = {}
        for order, call in enumerate(self.tables.calls.values()):
            found.setdefault(call.name, []).append((order, call))
        return found

    @cached_property
    def _loops(self) -> dict[Scope | Loop, list[Loop]]:
        found: dict[Scope | Loop, list[Loop]] = {}
        for loop in self.tables.loops.values():
            found.setdefault(loop.site.loop or loop.site.scope, []).append(loop)
        return found

    @cached_property
    def _callers(self) -> dict[Scope, list[Call]]:
        found: dict[Scope, list[Call]] = {}
        for call in self.tables.calls.values():
            for callee in call.callees:
                found.setdefault(callee, []).append(call)
        return found
