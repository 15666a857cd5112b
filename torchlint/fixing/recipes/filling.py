"""A tensor built from copies of one number becomes a factory, with the casts and the move that follow it."""

from __future__ import annotations

from dataclasses import dataclass, field

import libcst as cst

from torchlint.fixing.editing.imports import is_builtin, spell
from torchlint.fixing.editing.lines import remove
from torchlint.fixing.editing.text import Text, called, quoted, replace, string, written
from torchlint.fixing.proofs.ancestry import ancestry
from torchlint.fixing.proofs.edits import is_steady
from torchlint.fixing.proofs.effects import acts_between, is_pure
from torchlint.fixing.proofs.folding import is_only_operand, is_sent
from torchlint.fixing.proofs.mentions import Topic, mentions
from torchlint.fixing.proofs.numbers import Number, constant, fits, is_count, is_int, may_be_negative, may_be_zero
from torchlint.fixing.proofs.surroundings import is_whole_project, may_be_anywhere
from torchlint.fixing.proofs.tensors import is_dtype, is_one_import
from torchlint.fixing.recipes.destinations import cast_dtype, destination, dtype_code, is_never_none
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge import dtypes
from torchlint.knowledge.captures import Capture
from torchlint.knowledge.switches import Switch
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.bindings.sources import single_use, sources
from torchlint.semantic.bindings.variables import home, owner
from torchlint.semantic.effects.transfers import data_of
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import captures_of
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import descendants, last_name, path, shape_key, words
from torchlint.values import Kind

_OPTIONS = ("dtype", "device", "requires_grad")
_NUMBERS = ("id", "eps", "epsilon", "threshold", "temperature", "margin")
"""The last words in the names of settings that are one number."""


@dataclass
class _Filling:
    node: cst.Call
    """The call to replace."""
    fill: cst.BaseExpression
    length: str | None
    """None for a 0-dim tensor."""
    options: dict[str, str] = field(default_factory=dict)
    assumed: list[str] = field(default_factory=list)


def to_factory(facts: Facts, call: Call) -> Rewrite | None:
    """For `tensor(c)`, `tensor([c, c])` and `tensor([c] * n)`, their legacy forms and `new_tensor`."""
    data, torch = data_of(call), spell(facts, call.node, "torch")
    if data is None or torch is None or len(call.args) > 1 or call.unpacks_keywords:
        return None
    if not call.keywords.keys() <= {"data", *_OPTIONS}:
        return None
    data, removals = _inlined(facts, data)
    filling = (
        _repeated(facts, call, data) if facts.value(data).kind is Kind.SEQUENCE else _Filling(call.node, data, None)
    )
    if filling is None or not _is_number(facts, filling.fill):
        return None
    filling.options = {name: str(written(facts, call.keywords[name])) for name in _OPTIONS if name in call.keywords}
    if filling.options.get("requires_grad") == "False":
        del filling.options["requires_grad"]
    value = constant(facts, filling.fill) if _is_fixed(facts, filling.fill) else None
    if not _check_range(facts, call, filling, value):
        return None
    is_typed = sets_dtype(facts, call)
    if call.op in dtypes.LEGACY_TYPES and not _from_legacy(facts, call, filling, value, torch.name):
        return None
    is_typed |= _absorb(facts, call, filling, torch.name)
    # The legacy types ignore the default device.
    is_unplaced = call.op in dtypes.LEGACY_TYPES and "device" not in filling.options
    if is_unplaced and may_be_anywhere(facts, Switch.SETS_DEFAULT_DEVICE):
        return None
    if not is_typed and type(value) is not float and not _check_not_empty(facts, data, filling):
        return None
    name, arguments = _factory(facts, call, filling, value, torch.name)
    function = (Text(torch.name) if call.receiver is None else written(facts, call.receiver)).then(f".{name}")
    options = (f"{option}={filling.options[option]}" for option in _OPTIONS if option in filling.options)
    made = called(function.code, *arguments, *options)
    imports = torch.imports if f"{torch.name}." in made.code else ()
    edits = [*imports, *removals, replace(facts, filling.node, made)]
    # TorchScript's factories take no `requires_grad`. The compiler knows the value of a lone number only from `tensor`.
    survives = Capture.NONE if "requires_grad" in filling.options else Capture.SCRIPT
    survives |= Capture.NONE if filling.length in (None, "1") else Capture.COMPILE
    captures = captures_of(facts, call.node) & ~survives & (Capture.COMPILE | Capture.TRACE)
    is_lone = filling.length in (None, "1") and constant(facts, filling.fill) is not None
    if captures and ((is_lone and is_only_operand(facts, filling.node)) or is_sent(facts, filling.node)):
        survives |= captures
        filling.assumed.append("the graph may have an op in place of a constant")
    on = filter(None, [call.receiver])
    return rewrite(f"Use `{name}`", edits, filling.assumed, "factory", survives=survives, on=on, drops_upload=True)


def sets_dtype(facts: Facts, call: Call) -> bool:
    """Whether the dtype certainly does not come from the data."""
    dtype = call.keywords.get("dtype")
    return call.op in dtypes.LEGACY_TYPES or call.op == "new_tensor" or (dtype is not None and is_dtype(facts, dtype))


def _inlined(facts: Facts, data: cst.BaseExpression) -> tuple[cst.BaseExpression, list[Replacement]]:
    """The `[c] * n` of a variable that exists only to be passed here, and the removal of its assignment."""
    statement = single_use(facts, data)
    if statement is None or _operands(statement.value) is None or not is_pure(facts, statement.value):
        return data, []
    start, end = facts.tree.last(statement), facts.tree.order(data)
    # Only an assignment changes a variable. What `len(ids)` or `self.width` gives, any call may change.
    looks_inside = any(type(part) in (cst.Call, cst.Attribute, cst.Subscript) for part in descendants(statement.value))
    is_same = is_steady(facts, statement.value, start, end) and not (
        looks_inside and acts_between(facts, data, start + 1, end)
    )
    removal = remove(facts, statement) if is_same else None
    return (data, []) if removal is None else (statement.value, [removal])


def _repeated(facts: Facts, call: Call, data: cst.BaseExpression) -> _Filling | None:
    if isinstance(data, (cst.List, cst.Tuple)):
        parts = data.elements
        if any(type(part) is not cst.Element for part in parts) or len({shape_key(p.value) for p in parts}) != 1:
            return None
        is_same = len(parts) == 1 or is_pure(facts, parts[0].value)
        return _Filling(call.node, parts[0].value, str(len(parts))) if is_same else None
    operands = _operands(data)
    if operands is None or facts.value(operands[1]).tensor_like or not is_pure(facts, operands[0]):
        return None
    fill, count = operands
    filling = _Filling(call.node, fill, str(written(facts, count)))
    if is_count(facts, count):
        return filling
    # A list times a negative number is empty, where a factory raises.
    is_provable = is_int(facts, count) and constant(facts, fill) is not None
    if is_provable or may_be_negative(facts, count):
        if not is_builtin(facts, data, "max"):
            return None
        filling.length = f"max({filling.length}, 0)"
    if not is_provable:
        filling.assumed.append(f"{quoted(facts, count, 'the length')} is a count")
    return filling


def _operands(data: cst.BaseExpression) -> tuple[cst.BaseExpression, cst.BaseExpression] | None:
    """`c` and `n` of `[c] * n` or `n * [c]`."""
    if type(data) is cst.BinaryOperation and type(data.operator) is cst.Multiply:
        for listed, count in ((data.left, data.right), (data.right, data.left)):
            if isinstance(listed, (cst.List, cst.Tuple)) and [type(part) for part in listed.elements] == [cst.Element]:
                return listed.elements[0].value, count
    return None


def _literal(facts: Facts, fill: cst.BaseExpression) -> Number | None:
    """A named constant keeps its name, and the new code must stay right when its value is changed."""
    return constant(facts, fill) if isinstance(fill, cst.BaseNumber) or path(fill) in ("True", "False") else None


def _is_fixed(facts: Facts, fill: cst.BaseExpression) -> bool:
    """False if it comes from a variable of the module, and other code may set that, as settings and tests do."""
    bound = (part for part in ancestry(facts, fill) if type(part) is cst.Name and facts.value(part).kind is Kind.NUMBER)
    is_global = any(home(facts, owner(facts, name), name.value) is facts.tables.definitions.module for name in bound)
    return not is_global or (is_whole_project(facts) and not mentions(facts, Topic.ASSIGNS_BY_NAME))


def _is_number(facts: Facts, fill: cst.BaseExpression) -> bool:
    """A NumPy scalar would bring its own dtype."""
    if constant(facts, fill) is not None:
        return True
    others = [source for source in sources(facts, fill) if type(source) not in (cst.Name, cst.Attribute)]
    if facts.value(fill).kind is Kind.UNKNOWN and _is_numeric_setting(fill):
        return all(facts.value(node).kind is Kind.NUMBER for node in others)
    return all(facts.value(node).kind is Kind.NUMBER for node in (fill, *others))


def _is_numeric_setting(fill: cst.BaseExpression) -> bool:
    """A model may have a list of tokens that end a text."""
    named = words(last_name(fill))
    return type(fill) is cst.Attribute and bool(named) and named[-1] in _NUMBERS and not {"eos", "stop"} & set(named)


def _check_range(facts: Facts, call: Call, filling: _Filling, value: Number | None) -> bool:
    if value is None:
        filling.assumed.append(f"{quoted(facts, filling.fill, 'the value')} is a Python number that the dtype can hold")
        return True
    dtype = facts.value(call.node).dtype
    if dtype in dtypes.EXACT or (call.receiver is None and "dtype" not in call.keywords):
        is_default = dtype not in dtypes.EXACT and not may_be_anywhere(facts, Switch.SETS_DEFAULT_DTYPE)
        return fits(value, "float32" if is_default else dtype)
    if not fits(value, None):
        if not fits(value, "float32") or mentions(facts, Topic.FLOAT16):
            return False
        filling.assumed.append("the dtype is not float16, which cannot hold the value")
    return True


def _from_legacy(facts: Facts, call: Call, filling: _Filling, value: Number | None, torch: str) -> bool:
    if not is_one_import(facts, call.node.func):
        return False
    dtype = dtypes.LEGACY_TYPES[call.op]
    if dtype != dtypes.DEFAULT or not (type(value) is float or type(filling.fill) is cst.Integer):
        filling.options["dtype"] = dtype_code(dtype, torch)
    if call.qualified.startswith("torch.cuda."):
        filling.options.setdefault("device", string(facts, call.node, "cuda"))
    # The legacy types take a lone number for a size.
    return filling.length is not None and ("device" in filling.options or not call.site.default_device)


def _absorb(facts: Facts, call: Call, filling: _Filling, torch: str) -> bool:
    """Takes in the casts and the move that follow. Returns whether one of them set the dtype."""
    is_typed, value = False, _literal(facts, filling.fill)
    # Other numbers may be rounded on their way through the first dtype.
    survives_casts = value in (0, 1) or (value in range(128) and "dtype" not in call.keywords and call.receiver is None)
    survives_casts &= value in (0, 1) or call.op != "BoolTensor"
    while "requires_grad" not in filling.options and (after := consuming_call(facts, filling.node)) is not None:
        if after.receiver is None or not after.op:
            break
        moved = destination(facts, after)
        dtype = moved.dtype if moved is not None else cast_dtype(facts, after, torch)
        if (moved is None and dtype is None) or (moved is not None and moved.assumed):
            break
        is_placed = "device" in filling.options or call.receiver is not None
        if moved is not None and is_placed and not is_never_none(facts, after):
            break
        if dtype is not None:
            given = after.argument(2, "dtype") if moved is not None else after.argument(1, "dtype")
            if given is not None and not is_dtype(facts, given):
                break
            if not survives_casts or (value not in (0, 1) and is_typed):
                break
            filling.options["dtype"], is_typed = dtype, True
        if moved is not None:
            filling.options["device"] = moved.device
        filling.node = after.node
    return is_typed


def _check_not_empty(facts: Facts, data: cst.BaseExpression, filling: _Filling) -> bool:
    """An empty list gives floats, whatever it would have held."""
    operands = _operands(data) if filling.length is not None else None
    if operands is None or all((constant(facts, source) or 0) > 0 for source in sources(facts, operands[1])):
        return True
    filling.assumed.append("the list is not empty")
    return not may_be_zero(facts, operands[1]) and not may_be_negative(facts, operands[1])


def _factory(facts: Facts, call: Call, filling: _Filling, value: Number | None, torch: str) -> tuple[str, list[str]]:
    prefix = "" if call.receiver is None else "new_"
    is_inferred = call.receiver is None and call.op not in dtypes.LEGACY_TYPES
    if is_inferred and type(value) is bool:  # TorchScript would make it an integer.
        filling.options.setdefault("dtype", dtype_code("bool", torch))
    # Where `dtype` may be None, only `full` infers from the value as `tensor` did.
    given = call.keywords.get("dtype")
    is_open = given is not None and not sets_dtype(facts, call) and type(value) is not float
    if _literal(facts, filling.fill) in (0, 1) and not is_open:
        if is_inferred and type(value) is int:
            filling.options.setdefault("dtype", dtype_code("int64", torch))
        return prefix + ("ones" if value else "zeros"), [filling.length or "()"]
    shape = "()" if filling.length is None else f"({filling.length},)"
    is_float = call.op == "Tensor" and type(filling.fill) is cst.Integer and "dtype" not in filling.options
    return prefix + "full", [shape, f"{value}.0" if is_float else str(written(facts, filling.fill))]
