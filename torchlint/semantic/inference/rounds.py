"""Analyses every function of a file, and again while what they tell each other changes."""

from __future__ import annotations

import libcst as cst

from torchlint import values
from torchlint.project.context import Context
from torchlint.project.summary import GradMode
from torchlint.semantic.inference.annotations import annotated
from torchlint.semantic.inference.cross_file import fill_slots
from torchlint.semantic.inference.frame import Frame, Reading, Tables
from torchlint.semantic.inference.objects import instance_of
from torchlint.semantic.inference.parameters import parameter_value, variadic_value
from torchlint.semantic.inference.statements import run_block
from torchlint.semantic.model import conventions
from torchlint.semantic.model.constants import Constants
from torchlint.semantic.model.scopes import Definitions, JoinedSlots, Scope, Slot
from torchlint.settings.options import Options
from torchlint.syntax.nodes import last_name
from torchlint.syntax.parsing import Source
from torchlint.values import UNKNOWN, Kind, Place, Role, Value

_MAX_ROUNDS = 4
_MAX_CALL_DEPTH = 24


def infer(source: Source, options: Options, context: Context) -> Tables:
    return _Inference(source, options, context).run()


class _Inference:
    def __init__(self, source: Source, options: Options, context: Context) -> None:
        self._definitions = Definitions(source.tree)
        outside = fill_slots(source.tree, self._definitions, context)
        constants = Constants(source.tree, options.config_values)
        self._tables = Tables(
            source.tree, self._definitions, constants, options, outside, self._request, _sets_default_device(source)
        )
        self._seen: dict[Scope, dict[Slot | JoinedSlots, Reading]] = {}
        self._hinted: set[Scope] = set()
        self._running: set[Scope] = set()

    def run(self) -> Tables:
        self._analyse(self._definitions.module)
        # Callers, which mostly stand last, go first, so that helpers know their arguments on their first pass.
        last_first = reversed(self._definitions.functions.values())
        for scope in sorted(last_first, key=_turn):
            self._request(scope)
        for _ in range(_MAX_ROUNDS):
            stale = False
            for scope in list(self._seen):
                if scope in self._hinted or any(_is_news(seen, slot.value) for slot, seen in self._seen[scope].items()):
                    self._analyse(scope)
                    stale = True
            if not stale:
                break
        self._tables.request = lambda scope: None  # All are analysed, and the bound method would make a cycle.
        return self._tables

    def _request(self, scope: Scope) -> None:
        if scope in self._seen or scope in self._running or len(self._running) > _MAX_CALL_DEPTH:
            return
        if scope.parent is not None:
            self._request(scope.parent)
        # An inner function needs its parent's variables, so it waits until the parent has been read to its end.
        if scope.parent in self._seen and scope not in self._seen:
            self._analyse(scope)

    def _analyse(self, scope: Scope) -> None:
        self._running.add(scope)
        frame = Frame(self._tables, scope)
        if isinstance(scope.node, cst.Module):
            run_block(frame, scope.node.body, frame.site)
        else:
            _run_function(frame, scope.node)
        self._running.remove(scope)
        self._seen[scope] = frame.seen
        (self._hinted.add if frame.hinted else self._hinted.discard)(scope)


def _is_news(reading: Reading, now: Value | None) -> bool:
    """Whether a slot's change is worth another pass. Having known nothing of mere text or options loses nothing."""
    seen, view = reading
    if now == seen or (seen is None and _is_plain_data(now)):
        return False
    return view is None or view(now) != view(seen)


def _is_plain_data(value: Value | None) -> bool:
    if value is None or value.kind in (Kind.STRING, Kind.NONE):
        return True
    if value.kind is Kind.MAPPING:
        return _is_plain_data(value.item) or (value.item is not None and value.item.kind is Kind.NUMBER)
    return value.kind is Kind.UNKNOWN and value.place is Place.UNKNOWN and value.role is not Role.SELDOM


def _turn(scope: Scope) -> int:
    if scope.name in ("main", "__init__"):
        return 0
    if scope.name in ("forward", "__call__"):
        return 1
    return 4 if scope.is_private else 2 if scope.owner else 3


def _run_function(frame: Frame, node: cst.FunctionDef) -> None:
    scope = frame.scope
    per_step = conventions.runs_per_step(scope) or conventions.is_set_hot(scope, frame.tables.options)
    if node.returns is not None:
        scope.result.declare(annotated(node.returns.annotation, frame.lookup))
    in_function = scope.owner is not None and scope.owner.is_autograd_function
    for position, parameter in enumerate(scope.parameters()):
        if position == 0 and scope.owner is not None and scope.binds_first:
            is_class = "builtins.classmethod" in scope.decorators
            value = Value(Kind.CLASS, const=scope.owner) if is_class else instance_of(scope.owner)
        elif position == 0 and in_function:
            value = UNKNOWN
        else:
            value = parameter_value(frame, parameter, per_step)
        frame.values[id(parameter.name)] = frame.bind(parameter.name.value, value, parameter)
    if isinstance(rest := node.params.star_arg, cst.Param):
        frame.bind(rest.name.value, variadic_value(frame, rest, values.sequence), rest)
    if (keywords := node.params.star_kwarg) is not None:
        frame.bind(keywords.name.value, variadic_value(frame, keywords, values.mapping), keywords)
    mode = GradMode.OFF if in_function and scope.name == "forward" else scope.grad_mode or GradMode.INHERITED
    run_block(frame, node.body.body, frame.site._replace(grad_mode=mode))


def _sets_default_device(source: Source) -> bool:
    """Whether the file makes a device the default one, anywhere."""
    if "set_default_" not in source.text:
        return False
    for node in source.tree.of(cst.Call):
        if node.args:
            name = last_name(node)
            if name == "set_default_device" and source.code(node.args[0].value).strip("'\"") not in _NO_DEVICE:
                return True
            if name == "set_default_tensor_type" and "cuda" in source.code(node.args[0].value):
                return True
    return False


_NO_DEVICE = ("cpu", "meta", "None")
