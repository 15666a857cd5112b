"""What a file puts into attributes and containers."""

from __future__ import annotations

from collections import defaultdict

import libcst as cst

from torchlint.knowledge import containers
from torchlint.project.objects import is_literal
from torchlint.project.summary import Store
from torchlint.project.terms import NOTHING
from torchlint.semantic.bindings.sources import assigned
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.scopes import Class
from torchlint.semantic.summary.terms import Terms, is_settled, literal_text
from torchlint.syntax.nodes import only_index
from torchlint.values import UNKNOWN, Kind, likely, shared

_MAY_HOLD = (Kind.UNKNOWN, Kind.SEQUENCE, Kind.MAPPING, Kind.MODULE, Kind.IMPORT, Kind.INSTANCE)
_REGISTERS_STATE = ("register_buffer", "register_parameter", "add_module", "register_module")


class Stores:
    def __init__(self, facts: Facts, terms: Terms) -> None:
        self._facts, self._terms = facts, terms
        self.attributes: dict[Class, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        """Those of the file's own classes."""
        self.fields: dict[Class, dict[str, int]] = defaultdict(dict)
        self.others: dict[Store, None] = {}
        for holder in facts.tree.of(cst.AssignTarget, cst.AnnAssign, cst.AugAssign):
            whole = holder.target  # type: ignore[attr-defined]
            for target in [part.value for part in whole.elements] if type(whole) is cst.Tuple else [whole]:
                self._assignment(holder, target)
        for call in facts.tables.calls.values():
            name = literal_text(call.args[call.name == "setattr"]) if len(call.args) > 1 else None
            if call.qualified == "builtins.setattr" and len(call.args) == 3:
                self._attribute(call.args[0], name or "", terms.of(call.args[2]))
            elif call.name == "register_modules" and call.receiver is not None:  # A pipeline's, in diffusers.
                for keyword, given in call.keywords.items():
                    self._attribute(call.receiver, keyword, terms.of(given))
            elif call.name in _REGISTERS_STATE and name and call.receiver is not None:
                state = facts.value(call.receiver).const
                slot = state.attributes[name].value if type(state) is Class else None
                self._attribute(call.receiver, name, terms.of(call.args[1]) if slot is None else terms.of_value(slot))
            elif (call.name in containers.ADDS or call.name.startswith("register")) and call.node.args:
                owner = call.node.func.value if type(call.node.func) is cst.Attribute else None
                if owner is not None and not call.callees and facts.value(owner).kind in _MAY_HOLD:
                    added = terms.of(call.node.args[-1].value)
                    self._item(owner, terms.item(added) if call.name in ("extend", "update") and call.args else added)

    def attribute(self, cls: Class, name: str) -> int:
        """The inference has followed what is added to a container of data, and how."""
        known = cls.attributes[name].value
        if known is not None and known.kind in (Kind.SEQUENCE, Kind.MAPPING) and is_settled(known):
            return self._terms.of_value(shared(known))
        self._terms.keep_for_code(term := self._terms.any_of(self.attributes[cls][name]))
        return term

    def _assignment(self, holder: cst.CSTNode, target: cst.BaseExpression) -> None:
        facts, terms = self._facts, self._terms
        if type(target) is cst.Subscript:
            if facts.value(target.value).kind in _MAY_HOLD:
                self._item(
                    target.value, terms.of_target(target, facts.site(holder).scope), literal_text(only_index(target))
                )
        elif type(target) is cst.Attribute:
            # `self.t = None` only holds the place of what comes later.
            if facts.value(target).kind is not Kind.NONE:
                self._attribute(target.value, target.attr.value, terms.of_target(target, facts.site(holder).scope))
        elif type(target) is cst.Name and facts.tables.definitions.classes:
            around = next(facts.tree.around(holder, cst.ClassDef, cst.FunctionDef), None)
            if cls := facts.tables.definitions.classes.get(id(around)):
                if type(holder) is cst.AnnAssign:
                    declared = terms.of_annotation(holder.annotation.annotation)
                    known = cls.attributes[target.value].declared or UNKNOWN
                    self.fields[cls][target.value] = terms.of_value(known) if declared == NOTHING else declared
                if (value := assigned(facts, target)) is not None and facts.value(value).kind is not Kind.NONE:
                    # A literal there is for subclasses and users to replace, so it fixes no flag.
                    known = facts.value(value)
                    term = terms.of_value(likely(known)) if is_literal(known) else terms.of(value)
                    self.attributes[cls][target.value].append(term)

    def _attribute(self, owner: cst.BaseExpression, name: str, value: int) -> None:
        cls = self._facts.value(owner).const
        if type(cls) is Class and name:
            self.attributes[cls][name].append(value)
        if name and (type(cls) is not Class or self._facts.site(owner).scope.owner is not cls):
            self.others[Store(self._terms.of(owner), name, value)] = None

    def _item(self, container: cst.BaseExpression, value: int, key: str | None = None) -> None:
        if value != NOTHING and self._terms.is_open(owner := self._terms.of(container)):
            if value in self._terms.code:
                self._terms.keep_for_code(owner)
            self.others[Store(owner, key or "", value, is_item=True)] = None
