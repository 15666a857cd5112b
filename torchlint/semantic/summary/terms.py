"""Describes expressions as terms: by what the file knows of them, or else by where they come from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise

import libcst as cst

from torchlint.knowledge import dtypes, names, ops
from torchlint.project.modules import LIBRARIES
from torchlint.project.terms import (
    MADE_UP,
    NOTHING,
    Attribute,
    Configuration,
    Container,
    Declared,
    Defined,
    Derivation,
    Derived,
    Imported,
    Inherited,
    Item,
    Known,
    OneOf,
    Parameter,
    Result,
    Term,
    Variable,
)
from torchlint.semantic.bindings.sources import assigned, plain_elements
from torchlint.semantic.bindings.variables import reach
from torchlint.semantic.facts import Facts
from torchlint.semantic.inference.cross_file import starred_parameters
from torchlint.semantic.model import conventions
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Class, Scope
from torchlint.syntax.nodes import indices, int_literal, last_name, only_index, path
from torchlint.values import LIST, UNKNOWN, Grad, Kind, Place, Role, Value

_OBJECTS = (Kind.MODULE, Kind.INSTANCE, Kind.DATASET, Kind.OPTIMIZER)
_NAMED = (Kind.IMPORT, Kind.FUNCTION, Kind.CLASS)
_LOCAL_ROLES = (Role.RANGE, Role.REPEATED)
_KEEP_RECEIVER = ops.MOVES | {"eval", "train", "half", "float", "bfloat16", "requires_grad_"}
_MODULE_HOLDERS = {"ModuleList": Kind.SEQUENCE, "ModuleDict": Kind.MAPPING}
_KEEP_ARGUMENT = frozenset(
    {*_MODULE_HOLDERS, "DataParallel", "DistributedDataParallel", "compile", "deepcopy", "copy", "staticmethod"}
    | {"list", "tuple", "sorted", "reversed", "dict", "OrderedDict"}
)
_NO_TENSOR = (ops.Returns.NUMBER, ops.Returns.NONE, ops.Returns.OTHER, ops.Returns.PAIR, ops.Returns.TENSORS)
_CODE = (Defined, Imported, Variable, Declared)
_MOST_FLATTENED = 8
_MOST_BINDINGS = 32


def is_library(dotted: str) -> bool:
    return dotted.partition(".")[0] in LIBRARIES


def literal_text(node: cst.CSTNode | None) -> str | None:
    return node.raw_value if type(node) is cst.SimpleString else None


def portable(value: Value) -> Value:
    """The value without proof, and without what names a part of this file."""
    kind, place, dtype, _, grad, _, role, const, _, item, items, keys = value
    if kind in _NAMED and not (kind is Kind.IMPORT and is_library(value.text)):
        return UNKNOWN
    # That a batch is on the host is a guess: a loader of another file, or a framework, may have moved it.
    place = Place.UNKNOWN if role is Role.BATCH and place is Place.HOST else place
    found = Value(
        kind,
        place,
        dtype if dtype is None or kind is Kind.NUMBER else dtypes.loosen(dtype),
        None,
        Grad.UNKNOWN if grad is Grad.NO else grad,
        False,
        None if role in _LOCAL_ROLES else role,
        const if type(const) in (str, bool, int, float) else None,
        None,
        item and portable(item),
        items and tuple(map(portable, items)),
        keys,
    )
    return found if found.const is not None else _shared(found)


@lru_cache(maxsize=4096)
def _shared(value: Value) -> Value:
    """One object for equal values, since a large project's summaries are all in memory at once."""
    return value


def is_settled(value: Value) -> bool:
    """Whether other files could add nothing to what the file knows of the value."""
    kind = value.kind
    if kind is Kind.TENSOR:
        return value.place is not Place.UNKNOWN or value.role not in (None, Role.RESULT, Role.INPUT)
    if kind is Kind.UNKNOWN or kind is Kind.MAYBE:
        return value.role in (Role.BATCH, Role.PINNED, Role.STATE, Role.SELDOM, Role.VARIED)
    if kind is Kind.SEQUENCE or kind is Kind.MAPPING:
        return value.item is not None and all(map(is_settled, value.items or (value.item,)))
    if kind in _OBJECTS:
        return type(value.const) is str and value.const not in _KEEP_ARGUMENT
    if kind is Kind.LOADER:
        return value.const is not None  # Otherwise only its name says so.
    return kind not in _NAMED or (kind is Kind.IMPORT and is_library(value.text))


def _holds_data(value: Value) -> bool:
    return value.tensor_like or any(map(_holds_data, value.items or filter(None, [value.item])))


def _may_be_flag(value: Value) -> bool:
    return value.kind is Kind.STRING or (value.dtype == "bool" and not value.tensor_like)


class Terms:
    def __init__(self, facts: Facts, numbers: dict[object, int], number_call: Callable[[Call], int]) -> None:
        """`numbers` are those of the scopes, the lambdas, the classes and the nodes that make loaders."""
        self._facts, self._numbers, self._number_call = facts, numbers, number_call
        self.listed: list[Term] = []
        self._interned: dict[Term, int] = {}
        self._of_nodes: dict[int, int] = {}
        self._of_targets: dict[int, int] = {}
        self._is_hook: dict[Scope, bool] = {}
        self._borrows: dict[Scope, bool] = {}
        self.code: set[int] = set()
        """The terms that are plainly a function, a class or an object, or hold one."""
        self._has_lambdas = bool(facts.tree.of(cst.Lambda))
        self.targets: dict[tuple[Scope, str], list[cst.Name]] = defaultdict(list)
        for holder in facts.tree.of(
            cst.AssignTarget, cst.AnnAssign, cst.For, cst.CompFor, cst.AugAssign, cst.NamedExpr
        ):
            self._note_targets(holder.target, facts.site(holder).scope)  # type: ignore[attr-defined]
        self._starred: dict[tuple[Scope, str], list[str]] = {}
        for scope in facts.tables.definitions.functions.values():
            for parameter in scope.parameters():
                self._note_targets(parameter.name, scope)
            self._starred |= {(scope, name): [stars] for stars, name in starred_parameters(scope.node).items()}
        for block in facts.tree.of(cst.With):
            for item in block.items:
                self._note_targets(item.asname and item.asname.name, facts.site(block).scope)

    def _note_targets(self, target: cst.CSTNode | None, scope: Scope) -> None:
        if type(target) is cst.Name:
            self.targets[scope, target.value].append(target)
        elif type(target) is cst.Tuple or type(target) is cst.List:
            for part in target.elements:
                self._note_targets(part.value, scope)

    def add(self, term: Term) -> int:
        number = self._interned.setdefault(term, len(self.listed))
        if number == len(self.listed):
            self.listed.append(term)
            parts = term.choices if type(term) is OneOf else term.operands if type(term) is Derived else ()
            is_code = term.may_hold_code if type(term) is Container else type(term) in _CODE
            if is_code or not self.code.isdisjoint(parts):
                self.code.add(number)
        return number

    def is_open(self, number: int) -> bool:
        """Whether the term leads anywhere."""
        return number != NOTHING and type(self.listed[number]) is not Known

    def any_of(self, terms: Iterable[int]) -> int:
        found = sorted(set(terms))
        return self.add(OneOf(tuple(found))) if len(found) > 1 else found[0] if found else NOTHING

    def container(self, kind: Kind, items: Sequence[int], keys: Sequence[int | str] = (), is_list: bool = False) -> int:
        serial = 0 if any(map(self.is_open, items)) else len(self.listed)
        return self.add(Container(kind, tuple(items), tuple(keys), is_list, not self.code.isdisjoint(items), serial))

    def keep_for_code(self, number: int) -> None:
        """Notes that the containers which the term plainly is may be filled with functions, classes or objects."""
        waiting, seen = [number], {NOTHING}
        for each in waiting:
            term = None if each in seen else self.listed[each]
            seen.add(each)
            if type(term) is Container:
                self.listed[each] = term._replace(may_hold_code=term.may_hold_code or not term.items)
            elif type(term) is OneOf:
                waiting += term.choices

    def item(self, container: int, key: int | str | None = None, is_iterated: bool = False) -> int:
        return NOTHING if container == NOTHING else self.add(Item(container, key, is_iterated))

    def of(self, node: cst.BaseExpression | None) -> int:
        if node is None:
            return NOTHING
        if (found := self._of_nodes.get(id(node))) is None:
            found = self._of_nodes[id(node)] = self._describe(node, self._facts.value(node))
        return found

    def of_argument(self, call: Call, node: cst.BaseExpression) -> int:
        """What one layer of a model hands the next is as the file takes it. To trace each would cost far more."""
        value = self._facts.value(node)
        is_plain = call.runs_model and value.kind is Kind.MAYBE and value.role in (Role.INPUT, Role.OUTPUT)
        return self.of_value(value) if is_plain and self._is_in_hook(node) else self.of(node)

    def of_flag(self, node: cst.BaseExpression) -> int:
        """By where it comes from alone, since the file's own idea of it rests only on the callers that it has."""
        return self._origin(node)

    def of_probe(self, node: cst.BaseExpression) -> int:
        """A variable is followed even if it seems settled: another caller may pass a mask, or a tensor for an array."""
        value = self._facts.value(node)
        if type(node) is cst.Name and (
            (value.kind is Kind.TENSOR and not is_settled(value)) or value.kind is Kind.ARRAY
        ):
            return self._origin(node) if value.kind is Kind.ARRAY else self.described(self._origin(node), value)
        if type(node) is cst.Name and value.kind is Kind.NUMBER and _indexes_cpu_table(self._facts, node):
            return self._origin(node)  # Whatever its annotation says, a caller may pass a tensor.
        return NOTHING if value.kind is Kind.NUMBER or value.kind is Kind.STRING else self.of(node)

    def _describe(self, node: cst.BaseExpression, value: Value) -> int:
        kind = value.kind
        if value.tensor_like and self._facts.context.heats:
            return self.of_value(value)  # In a second check, the project has had its say on tensors.
        if _may_be_flag(value) and path(node) not in (None, "True", "False"):
            origin = self._origin(node)
            return self.of_value(value) if origin == NOTHING else origin
        if value.tensor_like and value.place is not Place.UNKNOWN and self.borrows_places(self._facts.site(node).scope):
            origin = self._origin(node)
            return (
                self.described(origin, value._replace(place=Place.UNKNOWN))
                if self.is_open(origin)
                else self.of_value(value)
            )
        is_display = type(node) is cst.Dict or type(node) is cst.List  # Other files may add to it.
        if (is_settled(value) and not is_display) or (kind is Kind.TENSOR and self._is_in_hook(node)):
            return self.of_value(value)
        origin = self._origin(node)
        if origin == NOTHING or (kind is Kind.IMPORT and type(node) is cst.Attribute):
            return self.of_value(value)
        if type(value.const) is Class and kind is not Kind.CLASS:
            return self.any_of([origin, self.of_value(value)])
        if kind in _NAMED or type(self.listed[origin]) is Container:
            return origin
        return self.described(origin, value)

    def described(self, term: int, known: Value) -> int:
        """The term, with what the file knows of its value for wherever it leads to nothing better."""
        if known == UNKNOWN or known.kind in _NAMED:
            return term
        if is_settled(known):
            return self.of_value(known)
        if known.kind not in (Kind.SEQUENCE, Kind.MAPPING) or not _holds_data(known):
            return self._derived(Derivation.SAME, [term], known)
        keys: Sequence[int | str] = known.keys or range(len(known.items or ()))
        parts: Iterable[tuple[int | str | None, Value]]
        parts = zip(keys, known.items, strict=True) if known.items else [(None, known.item or UNKNOWN)]
        return self.container(
            known.kind, [self.described(self.item(term, key), part) for key, part in parts], keys, known.const == LIST
        )

    def borrows_places(self, scope: Scope) -> bool:
        """Whether the places of its tensors may rest on the callers in this file, or on a guess at a call's result."""
        if scope not in self._borrows:
            given = (self._facts.value(parameter.name) for parameter in scope.parameters())
            is_given = any(value.tensor_like and value.place is not Place.UNKNOWN for value in given)
            self._borrows[scope] = is_given or any(map(self._guesses_place, self._facts.calls_in(scope)))
        return self._borrows[scope]

    def _guesses_place(self, call: Call) -> bool:
        """Whether it is given a parameter as its `device`, or is unseen code whose result is taken to be on one."""
        if call.op:
            device = path(call.keywords.get("device"))
            return device is not None and any(device == each.name.value for each in call.site.scope.parameters())
        is_on_device = self._facts.value(call.node).place is Place.DEVICE
        return is_on_device and not call.runs_model and self._number_call(call) != NOTHING

    def _is_in_hook(self, node: cst.CSTNode) -> bool:
        """A hook's tensors are whatever the framework passes, so there is no need to ask where they come from."""
        scope = self._facts.site(node).scope
        if scope not in self._is_hook:
            self._is_hook[scope] = conventions.is_hook(scope)
        return self._is_hook[scope]

    def _derived(self, how: Derivation, operands: Iterable[int], known: Value) -> int:
        flat: dict[int, None] = {}
        for number in operands:
            term = None if number == NOTHING else self.listed[number]
            if type(term) is not Derived or how is Derivation.PLACED:
                flat |= {} if term is None else {number: None}
            elif how is Derivation.SAME:
                if term.known == portable(known):
                    return number
                flat[number] = None
            else:
                keeps_place = term.how in (Derivation.SAME, Derivation.COMPUTED) and term.known.place is Place.UNKNOWN
                is_flat = how is Derivation.COMPUTED and keeps_place and len(term.operands) < _MOST_FLATTENED
                flat |= dict.fromkeys(term.operands if is_flat else [number])
        if not any(map(self.is_open, flat)):
            return self.of_value(known)
        known = known._replace(place=Place.UNKNOWN) if how is Derivation.COMPUTED else known
        return self.add(Derived(how, tuple(flat), portable(known)))

    def of_value(self, value: Value) -> int:
        kind, const = value.kind, value.const
        if type(const) is Class:
            return self.add(Defined(kind if kind is Kind.CLASS else Kind.INSTANCE, self._numbers[const]))
        if kind is Kind.FUNCTION and isinstance(const, tuple):
            return self.any_of(self.add(Defined(kind, self._numbers[scope])) for scope in const)
        if kind is Kind.IMPORT and not is_library(value.text):
            return self.add(Imported(value.text))
        known = portable(value)
        if kind is Kind.LOADER and const in self._numbers:
            known = known._replace(const=self._numbers[const])
        elif kind is Kind.TENSOR and (maker := self._facts.call(value.origin)) and maker.op in ops.FACTORIES:
            known = known._replace(const=MADE_UP)
        return NOTHING if known == UNKNOWN else self.add(Known(known))

    def of_callee(self, call: Call) -> int:
        func = call.node.func
        return self._attribute(func.value, func.attr.value) if type(func) is cst.Attribute else self.of(func)

    def of_annotation(self, node: cst.BaseExpression) -> int:
        """An instance of a class that it names, bare or as one of several."""
        parts = [node.left, node.right] if type(node) is cst.BinaryOperation else []
        parts += indices(node) if type(node) is cst.Subscript and last_name(node.value) in ("Optional", "Union") else []
        if parts:
            return self.any_of({self.of_annotation(part) for part in parts} - {NOTHING})
        first, dot, rest = (literal_text(node) or path(node) or "").partition(".")
        slot = self._facts.tables.definitions.module.variables.get(first)
        value = slot.value if slot else None
        if value is None or value.kind not in (Kind.IMPORT, Kind.CLASS) or is_library(value.text):
            return NOTHING
        return self.add(Declared(self.add(Imported(f"{value.text}.{rest}")) if dot else self.of_value(value)))

    def _origin(self, node: cst.BaseExpression) -> int:
        facts = self._facts
        if type(node) is cst.Name:
            return self._variable(node)
        if type(node) is cst.Attribute:
            return self._attribute(node.value, node.attr.value)
        if (call := facts.call(node)) is not None:
            return self._result(call)
        match node:
            case cst.Subscript():
                if (index := only_index(node)) is None or facts.value(index).tensor_like:
                    is_slice = len(node.slice) == 1 and index is None
                    how = Derivation.SAME if is_slice else Derivation.COMPUTED
                    return self._derived(how, [self.of(node.value)], facts.value(node))
                position = int_literal(index)
                return self.item(
                    self.of(node.value), position if position is not None and position >= 0 else literal_text(index)
                )
            case cst.BinaryOperation():
                if facts.value(node).kind is Kind.SEQUENCE:
                    return self.container(Kind.SEQUENCE, [self.item(self.of(each)) for each in (node.left, node.right)])
                return self._computed([node.left, node.right], node)
            case cst.Tuple() | cst.List() | cst.Set():
                if (parts := plain_elements(node)) is not None:
                    return self.container(
                        Kind.SEQUENCE, list(map(self.of, parts)), range(len(parts)), type(node) is cst.List
                    )
                return self.container(
                    Kind.SEQUENCE, list(map(self._element, node.elements)), (), type(node) is cst.List
                )
            case cst.Dict():
                keys = [literal_text(getattr(part, "key", None)) or "" for part in node.elements]
                return self.container(Kind.MAPPING, list(map(self._element, node.elements)), keys if all(keys) else ())
            case cst.IfExp():
                return self.any_of([self.of(node.body), self.of(node.orelse)])
            case cst.BooleanOperation():
                return self.any_of([self.of(node.left), self.of(node.right)])
            case cst.ListComp() | cst.GeneratorExp() | cst.SetComp():
                return self.container(Kind.SEQUENCE, [self.of(node.elt)], (), type(node) is cst.ListComp)
            case cst.DictComp():
                return self.container(Kind.MAPPING, [self.of(node.value)])
            case cst.Comparison():
                return self._computed([node.left, node.comparisons[0].comparator], node)
            case cst.UnaryOperation() if type(node.operator) is not cst.Not:
                return self._computed([node.expression], node)
            case cst.Lambda():
                return self.add(Defined(Kind.FUNCTION, self._numbers[node]))
            case cst.NamedExpr():
                return self.of(node.value)
            case cst.Await():
                return self.of(node.expression)
        return NOTHING

    def _element(self, part: cst.BaseElement | cst.BaseDictElement) -> int:
        is_starred = type(part) in (cst.StarredElement, cst.StarredDictElement)
        return self.item(self.of(part.value)) if is_starred else self.of(part.value)

    def _computed(
        self, operands: Iterable[cst.BaseExpression], node: cst.BaseExpression, known: Value | None = None
    ) -> int:
        terms, known = [], known or self._facts.value(node)
        is_inherited = known.place is Place.UNKNOWN
        for operand in operands:
            value = self._facts.value(operand)
            is_inherited = is_inherited or (value.item or value).place is known.place
            if value.kind is Kind.SEQUENCE:
                terms.append(self.item(self.of(operand)))
            elif value.kind is Kind.UNKNOWN or value.tensor_like:
                terms.append(self.of(operand))
        return self._derived(Derivation.COMPUTED, terms if is_inherited else (), known)

    def _result(self, call: Call) -> int:
        """What the callee returns, or what the conventions of Python and of torch say that the call gives."""
        number = self._number_call(call)
        choices = [] if number == NOTHING else [self.add(Result(number))]
        self.code.update(choices if call.name[:1].isupper() or call.name == "partial" else ())
        if call.name in names.BUILDERS and call.args and (key := last_name(call.args[0])):
            choices.append(self.item(self.add(Configuration()), key))
        if len(call.callees) > len(call.handed):
            return self.any_of(choices)
        if call.op and "device" in call.keywords:
            return self._derived(Derivation.PLACED, [self.of(call.keywords["device"])], self._facts.value(call.node))
        # What looks like a module's function may be a method of one of its variables.
        func = call.node.func
        owner = func.value if type(func) is cst.Attribute and not is_library(call.qualified) else None
        usual = {self._of_method(call, owner)} if owner else set()
        usual = (usual if call.receiver else usual | {self._of_function(call)}) - {NOTHING}
        is_only = usual and (call.name in names.PASS_THROUGH or (call.receiver and call.name in _KEEP_RECEIVER))
        return self.any_of(usual if is_only else [*choices, *usual])

    def _of_method(self, call: Call, owner: cst.BaseExpression) -> int:
        name, value = call.name, self._facts.value(call.node)
        if name in _KEEP_RECEIVER:
            how = Derivation.MOVED if name in ops.MOVES and self._moves(call) else Derivation.SAME
            return self._derived(how, [self.of(owner)], value)
        if name in ("get", "pop", "setdefault") and call.args:
            return self.any_of([self.item(self.of(owner), literal_text(call.args[0])), *map(self.of, call.args[1:])])
        if name in ("values", "items") and not call.args and (item := self.item(self.of(owner))) != NOTHING:
            pair = item if name == "values" else self.container(Kind.SEQUENCE, [NOTHING, item], range(2))
            return self.container(Kind.SEQUENCE, [pair])
        if name == "__get__":
            return self.of(owner)
        if name in ops.METHODS and ops.RESULTS.get(name) not in _NO_TENSOR and call.receiver:
            is_mask = ops.RESULTS.get(name) is ops.Returns.BOOL
            return self._computed([call.receiver], call.node, value._replace(dtype=dtypes.MASK) if is_mask else value)
        return self.of(call.args[0]) if call.args and name in names.PASS_THROUGH else NOTHING

    def _moves(self, call: Call) -> bool:
        asked = self._facts.conversion(call.node)
        return asked is None or asked.moves or asked.opaque

    def _of_function(self, call: Call) -> int:
        name, args = call.name, call.args
        if call.op:
            is_made = call.op in ops.FACTORIES
            operands = [self._listed(args[0])] if call.op in ops.JOINS and args else []
            if operands:
                return self._derived(Derivation.COMPUTED, operands, self._facts.value(call.node))
            return NOTHING if is_made or ops.RESULTS.get(call.op) in _NO_TENSOR else self._computed(args, call.node)
        if name in ("dict", "OrderedDict", "defaultdict") and (not args or name == "defaultdict"):
            return self.container(Kind.MAPPING, list(map(self.of, call.keywords.values())), list(call.keywords))
        if not args:
            kind = _MODULE_HOLDERS.get(name, Kind.SEQUENCE if name in ("list", "set", "deque") else None)
            return NOTHING if kind is None else self.container(kind, (), (), name == "list")
        if name in _KEEP_ARGUMENT or name in names.PASS_THROUGH or name == "MethodType":
            return self.of(args[0])
        if name == "getattr" and len(args) > 1 and (attribute := literal_text(args[1])):
            return self.any_of([self._attribute(args[0], attribute), *map(self.of, args[2:])])
        if name in ("zip", "enumerate") and not call.unpacks_args:
            columns = list(map(self._listed, args)) if name == "zip" else [NOTHING, self._listed(args[0])]
            return self.container(Kind.SEQUENCE, [self.container(Kind.SEQUENCE, columns, range(len(columns)))])
        if name == "next":
            return self._listed(args[0])
        if call.qualified in ("builtins.sum", "builtins.max", "builtins.min") and len(args) == 1:
            return self._derived(Derivation.COMPUTED, [self._listed(args[0])], self._facts.value(call.node))
        return self._computed(args, call.node) if call.qualified == "builtins.abs" else NOTHING

    def _listed(self, iterable: cst.BaseExpression) -> int:
        return self.item(self.of(iterable), is_iterated=True)

    def _attribute(self, owner: cst.BaseExpression, name: str) -> int:
        inner = self._facts.call(owner)
        if inner is not None and inner.qualified == "builtins.super" and inner.site.scope.owner is not None:
            return self.add(Inherited(self._numbers[inner.site.scope.owner], name))
        return self.add(Attribute(self.of(owner), name))

    def _variable(self, read: cst.Name) -> int:
        facts, name = self._facts, read.value
        for function in facts.tree.around(read, cst.Lambda) if self._has_lambdas else ():
            if any(part.name.value == name for part in function.params.params):
                return self.add(Parameter(self._numbers[function], name))
            if name in starred_parameters(function).values():
                return NOTHING
        scope = home = facts.site(read).scope
        while scope.parent is not None:
            targets, stars = self.targets.get((scope, name), []), self._starred.get((scope, name), ())
            if len(targets) > 1 and scope is home:
                targets = self._reaching(read, targets)
            if targets or stars:
                choices = [self.of_target(target, scope) for target in targets[-_MOST_BINDINGS:]]
                choices += (self.add(Parameter(self._numbers[scope], key)) for key in stars)
                # A name may be that of an inner function too, until it is assigned to.
                bound = scope.variables[name].sources if name in scope.variables else {}
                choices += (self.of_value(it) for key, it in bound.items() if key in facts.tables.definitions.functions)
                is_partial = len(targets) > _MOST_BINDINGS or name in facts.tables.definitions.rebound
                return self.any_of([*choices, NOTHING] if is_partial else choices)
            scope = scope.parent
        is_fixed = facts.value(read).kind in _NAMED and (scope, name) not in self.targets
        return NOTHING if is_fixed else self.add(Variable(name))

    def _reaching(self, read: cst.Name, targets: list[cst.Name]) -> list[cst.Name]:
        """Most are reads of what the line before has assigned, which is quicker to see than `reach` is to ask."""
        tree = self._facts.tree
        line = tree.parent(tree.statement(read))
        block = getattr(tree.parent(line), "body", ()) if type(line) is cst.SimpleStatementLine else ()
        before = next((earlier for earlier, later in pairwise(block[:_MOST_BINDINGS]) if later is line), None)
        just = [each for each in targets[:_MOST_BINDINGS] if before and tree.parent(tree.statement(each)) is before]
        is_plain = len(just) == 1 and type(tree.parent(just[0])) is cst.AssignTarget
        return just if is_plain else reach(self._facts, read).targets

    def of_target(self, target: cst.BaseExpression, scope: Scope) -> int:
        if id(target) not in self._of_targets:
            self._of_targets[id(target)] = NOTHING  # For one that is assigned from itself.
            self._of_targets[id(target)] = self._given(target, scope)
        return self._of_targets[id(target)]

    def _given(self, target: cst.BaseExpression, scope: Scope) -> int:
        facts = self._facts
        parent = facts.tree.parent(target)
        if type(parent) is cst.Param:
            if parent not in scope.parameters()[scope.binds_first :]:
                return self.of_value(facts.value(target))
            return self.add(Parameter(self._numbers[scope], parent.name.value))
        value = assigned(facts, target)
        if type(parent) is cst.AnnAssign and (value is None or facts.value(value).kind is Kind.NONE):
            declared = self.of_annotation(parent.annotation.annotation)
            return self.of_value(facts.value(target)) if declared == NOTHING else declared
        if value is not None:
            return self.of(value)
        if type(parent) is cst.AugAssign:
            return (
                self._computed([parent.value], target, UNKNOWN)
                if facts.value(parent.value).kind is not Kind.NUMBER
                else NOTHING
            )
        if isinstance(parent, (cst.For, cst.CompFor)):
            return self._listed(parent.iter)
        group = parent and facts.tree.parent(parent)
        if isinstance(group, (cst.Tuple, cst.List)):
            parts = plain_elements(group)
            return self.item(self.of_target(group, scope), parts.index(target) if parts else None)
        if type(group) is cst.WithItem:
            return self.of(group.item)  # Nearly every `__enter__` returns its object.
        return NOTHING


def _indexes_cpu_table(facts: Facts, node: cst.Name) -> bool:
    is_index = type(facts.tree.parent(node)) is cst.Index
    table = facts.tree.enclosing(node, cst.Subscript) if is_index else None
    held = facts.value(table and table.value)
    return held.kind is Kind.TENSOR and held.place is not Place.DEVICE and held.role is None
