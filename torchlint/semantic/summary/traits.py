"""The `Traits` that each function and class shows in its own body."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

import libcst as cst

from torchlint.knowledge import layers, names, ops
from torchlint.project.summary import Cooling, Traits
from torchlint.queries import query
from torchlint.semantic.bindings.sources import assigned, sources
from torchlint.semantic.bindings.uses import Access, access_of
from torchlint.semantic.bindings.variables import home, owner
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Class, Scope
from torchlint.syntax.nodes import last_name, names_in
from torchlint.values import UNKNOWN, Kind, Place

_OWNED_BY_A_PROCESS = frozenset(
    {"open", "File", "ZipFile", "VideoCapture", "connect", "mmap", "Lock", "RLock", "iter", "cycle"}
    | {"default_rng", "RandomState", "Random", "Generator"}
)
"""What these make cannot be pickled, or is a position or a random state that each worker would repeat."""
_DEVICE = Place.DEVICE
_WORD = re.compile(r"super\(\w+,|\w+")
_NO_DISTRIBUTIONS = (".Distribution", "Transform", "Constraint")


def function_traits(facts: Facts, bound: Iterable[str]) -> Mapping[Scope, int]:
    """`bound` are the variables of the module that belong to one process."""
    found: dict[Scope, int] = defaultdict(int)
    values = facts.tables.values
    for call in facts.tables.calls.values():
        scope, name = call.site.scope, call.name
        if traits := _traits_of_name(name):
            found[scope] |= traits
        if call.runs_model:
            found[scope] |= Traits.INFERS
        may_be_on_gpu = name in ops.MOVES or values.get(id(call.node), UNKNOWN).place is _DEVICE
        if may_be_on_gpu and is_on_gpu(facts, call.node):
            found[scope] |= Traits.USES_GPU
        if scope.name == "__init__" and not found[scope] & Traits.MAKES_STATE and _makes_state(facts, call):
            found[scope] |= Traits.MAKES_STATE
        if "validate_args" in call.keywords and facts.value(call.keywords["validate_args"]).const is False:
            found[scope] |= Traits.SKIPS_VALIDATION
        for argument in call.node.args if name == "__init__" else ():
            found[scope] |= _traits_of_stored(facts, argument.value, scope)
    for node in facts.tree.of(cst.Attribute):
        is_own = type(node.value) is cst.Name and node.value.value == "self"
        if is_own and (access := access_of(facts, node)[0]) is not Access.READ:
            scope = facts.site(node).scope
            found[_method_around(scope)] |= _traits_of_edit(facts, node, access, scope)
    for scope in facts.tables.definitions.functions.values():
        if scope.owner is None and _is_unmentioned(facts, scope.node):
            found[scope] |= Traits.IS_UNMENTIONED
    wanted, module = set(bound), facts.tables.definitions.module
    for read in facts.tree.of(cst.Name) if wanted else ():
        if read.value in wanted and home(facts, scope := owner(facts, read), read.value) is module:
            found[_method_around(scope)] |= Traits.NEEDS_ITS_PROCESS
            found[scope] |= Traits.NEEDS_ITS_PROCESS
    return found


def class_traits(facts: Facts, cls: Class) -> int:
    bases = (name for name in cls.base_names if name.startswith("torch.distributions."))
    is_distribution = any(not name.endswith(_NO_DISTRIBUTIONS) for name in bases)
    found = Traits.IS_DISTRIBUTION * is_distribution | Traits.ITERATES * ("IterableDataset" in cls.lineage())
    found |= Traits.IS_UNMENTIONED * _is_unmentioned(facts, cls.node)
    found |= Traits.HAS_INSTALLED_BASE * any(name in names.INSTALLED_BASES for name in cls.base_names)
    return found | Traits.IS_MODULE * cls.is_module | Traits.HAS_CACHE * (cls in facts.tables.resets)


def _is_unmentioned(facts: Facts, node: cst.CSTNode) -> bool:
    if not isinstance(node, (cst.FunctionDef, cst.ClassDef)) or facts.tree.parent(node) is not facts.tree.module:
        return False
    return not node.decorators and not facts.options.hot and node.name.value in _mentioned_once(facts)


@query()
def _mentioned_once(facts: Facts) -> set[str]:
    """`super(Name, self)` is no mention. Where the file looks up its own definitions by name, any may be used."""
    if "globals()" in facts.code or "__name__]" in facts.code:
        return set()
    return {word for word, count in Counter(_WORD.findall(facts.code)).items() if count == 1}


@lru_cache(maxsize=4096)
def _traits_of_name(name: str) -> int:
    found = Traits.DECODES * (name.lower() in names.DECODING) | Traits.SPLITS_WORK * (name == "get_worker_info")
    return found | Traits.INFERS * (name in names.MODEL_RUNS and name.partition("_")[0] not in names.VERBS)


def _method_around(scope: Scope) -> Scope:
    """The outermost function around an inner one, or the nearest method."""
    while scope.owner is None and scope.parent is not None and scope.parent.parent is not None:
        scope = scope.parent
    return scope


def _traits_of_edit(facts: Facts, attribute: cst.Attribute, access: Access, scope: Scope) -> int:
    if scope.name in names.CONSTRUCTORS:
        value = assigned(facts, attribute)
        return 0 if value is None else _traits_of_stored(facts, value, scope)
    # To open a file on first use is not to keep state: each worker opens its own.
    is_lazy = access is Access.BIND and facts.site(attribute).cooling is Cooling.INTERVAL
    return Traits.EDITS_SELF | Traits.KEEPS_STATE * (not is_lazy)


def _traits_of_stored(facts: Facts, value: cst.BaseExpression, constructor: Scope) -> int:
    """What its callers pass is judged where they do."""
    makers = _makers_of_unpicklables(facts)
    return traits_of_kept(facts, value) if constructor.node in makers or None in makers else 0


@query()
def _makers_of_unpicklables(facts: Facts) -> set[cst.FunctionDef | None]:
    """The functions that hold a handle, a generator or a lambda. None stands for the module's own code."""
    handles = (call.node for call in facts.calls_named(_OWNED_BY_A_PROCESS))
    made: list[cst.CSTNode] = [*handles, *facts.tree.of(cst.GeneratorExp), *facts.tree.of(cst.Lambda)]
    return {facts.tree.enclosing(node, cst.FunctionDef) for node in made}


def traits_of_kept(facts: Facts, node: cst.BaseExpression) -> int:
    """What it means for an object to keep the value of this expression."""
    values = [node] if type(node) is cst.Call else sources(facts, node)
    is_bound = any(type(value) is cst.GeneratorExp or _is_handle(facts, value) for value in values)
    has_lambda = any(_is_kept_lambda(facts, part) for value in values for part in _lambdas_under(facts, value))
    return Traits.KEEPS_HANDLE * is_bound | Traits.KEEPS_LAMBDA * has_lambda


def _lambdas_under(facts: Facts, node: cst.CSTNode) -> list[cst.Lambda]:
    return [part for part in facts.tree.under(node) if type(part) is cst.Lambda]


def _is_kept_lambda(facts: Facts, node: cst.Lambda) -> bool:
    parent = facts.tree.parent(node)
    return not (type(parent) is cst.Arg and last_name(parent.keyword) == "key")


def _is_handle(facts: Facts, node: cst.CSTNode | None) -> bool:
    call = facts.call(node)
    return call is not None and call.name in _OWNED_BY_A_PROCESS


def needs_its_process(facts: Facts, targets: list[cst.Name]) -> bool:
    """Whether a variable of the module is a handle, or is set only in a script, which a spawned worker does not run."""
    if not targets or facts.value(targets[0]).kind in (Kind.CLASS, Kind.FUNCTION):
        return False
    is_handle = any(_is_handle(facts, assigned(facts, each)) for each in targets)
    return is_handle or all(is_under_guard(facts, each) for each in targets)


def is_under_guard(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether it stands under `if __name__ == "__main__":`."""
    return any(
        child is branch.body and "__name__" in names_in(branch.test) for branch, child in facts.tree.climb(node, cst.If)
    )


def is_on_gpu(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether the node is a tensor on a GPU, the name of a GPU, or a move that may go to one."""
    value = facts.value(node)
    if value.place is Place.DEVICE and (value.tensor_like or value.kind in (Kind.DEVICE, Kind.STRING)):
        return True
    asked = facts.conversion(node)
    return asked is not None and asked.uploads and facts.value(asked.like).place is not Place.HOST


def _makes_state(facts: Facts, call: Call) -> bool:
    return call.name in ("Parameter", "register_buffer") or is_library_module_with_state(facts, call)


def is_library_module_with_state(facts: Facts, call: Call) -> bool:
    """Whether the call makes a layer with weights, a transform with tables, or a pretrained model."""
    if not call.qualified or facts.value(call.keywords.get("elementwise_affine")).const is False:
        return False
    if call.name.islower():
        is_module = facts.value(call.node).kind is Kind.MODULE
        return is_module and not call.qualified.startswith(("torch.", "builtins.", "copy."))
    is_layer = call.qualified.startswith("torch.nn.") and call.name.startswith(layers.WITH_STATE)
    return is_layer or call.qualified in names.TRANSFORM_MODULES
