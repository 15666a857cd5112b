"""A loop that does one thing to each parameter or gradient: it scales it, clamps it, or takes its norm."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.fixing.editing.imports import is_builtin, spell
from torchlint.fixing.editing.lines import indented, replace_statement
from torchlint.fixing.editing.names import fresh_name
from torchlint.fixing.editing.text import Precedence, Text, called, replace, written
from torchlint.fixing.proofs.ancestry import alternatives
from torchlint.fixing.proofs.effects import is_pure
from torchlint.fixing.proofs.tensors import exact_rank
from torchlint.fixing.rewrite import Rewrite, rewrite
from torchlint.knowledge.captures import Capture
from torchlint.rules.parameter_loop.listings import guarded_body, released
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.bindings.sources import plain_elements, single_use
from torchlint.semantic.bindings.variables import is_live_after
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import descendants, names_in, path, shape_key
from torchlint.values import Kind, Place

_UPDATES = {cst.MultiplyAssign: "mul_", cst.DivideAssign: "div_"}
_LIST_FORMS = {"mul_": ["mul_"], "div_": ["div_"], "clamp_": ["clamp_min_", "clamp_max_"]}
"""For each method, the op on lists that takes each of its arguments."""
_ON_ONE_DEVICE = "the tensors are floats of 32 or 64 bits, on one device"
_ROUNDING = "results may round differently"


class _Norm(NamedTuple):
    """`tensor.norm(order)`, and what is then done to that number."""

    tensor: cst.BaseExpression
    order: list[Text]
    steps: str
    """The same for a vector of norms, as a chain of methods."""
    is_read: bool


def fix_loop(facts: Facts, loop: cst.For) -> Rewrite | None:
    *keys, variable = [path(each) or "" for each in plain_elements(loop.target) or [loop.target]]
    torch = spell(facts, loop, "torch")
    if torch is None or not all(
        name.isidentifier() and not is_live_after(facts, loop, name) for name in (*keys, variable)
    ):
        return None
    body, test = guarded_body(facts, loop)
    if not all(names_in(statement).isdisjoint(keys) for statement in body):
        return None
    update, norm = _update(facts, body, variable), _added_norm(facts, body, variable)
    tensor = update[0] if update else norm.tensor if norm else None
    # A penalty on the parameters themselves needs a gradient, which only a recent `_foreach_norm` has.
    if tensor is None or (norm is not None and path(tensor) == variable):
        return None
    has_gradients = ".grad" in facts.source.code(tensor)
    name = fresh_name(facts, loop, "grads" if has_gradients else "params", "a list of tensors")
    if name is None:
        return None
    assumed = [_ROUNDING]
    if update is not None:
        lines = [called(f"{torch.name}._foreach_{op}", name, given).code for op, given in update[1]]
        assumed.append("the tensors are floats, and none is listed twice")
    elif norm is not None:
        total = _norms(torch.name, name, norm).then(".sum()" + ".item()" * norm.is_read)
        lines = [f"{written(facts, getattr(body[-1], 'target', tensor))} += {total}"]
        assumed.append(_ON_ONE_DEVICE)
    clause = f"for {facts.source.code(loop.target)} in {written(facts, loop.iter).at(Precedence.BOOLEAN)}{test}"
    listed = f"[{written(facts, tensor)} {clause}]"
    if listed == f"[{variable} for {variable} in {written(facts, loop.iter)}]" and is_builtin(facts, loop, "list"):
        listed = called("list", written(facts, loop.iter)).code
    lines = [
        f"{name} = {listed}",
        *indented(facts, f"if {name}:", lines),
        *released(facts, loop, [name] * has_gradients),
    ]
    edit = replace_statement(facts, loop, lines)
    return edit and rewrite(
        "Use `torch._foreach_*`", [*torch.imports, edit], assumed, survives=Capture.COMPILE, on=[tensor]
    )


def fix_comprehension(facts: Facts, node: cst.ListComp | cst.GeneratorExp) -> Rewrite | None:
    """For norms that are stacked or added up."""
    taker, torch, variable = consuming_call(facts, node), spell(facts, node, "torch"), path(node.for_in.target)
    if taker is None or torch is None or variable is None or len(taker.node.args) > 1 or node.for_in.inner_for_in:
        return None
    norm, is_sum = _norm(facts, node.elt, variable), taker.qualified == "builtins.sum"
    if norm is None or not (is_sum or (taker.op == "stack" and not norm.is_read)):
        return None
    tests = "".join(f" if {written(facts, each.test).at(Precedence.BOOLEAN)}" for each in node.for_in.ifs)
    clause = f"for {variable} in {written(facts, node.for_in.iter).at(Precedence.BOOLEAN)}{tests}"
    norms = _norms(torch.name, f"[{written(facts, norm.tensor)} {clause}]", norm)
    edit = replace(facts, taker.node, norms.then(".sum()" * is_sum + ".item()" * norm.is_read))
    assumed = [_ROUNDING, _ON_ONE_DEVICE, *["there is at least one"] * is_sum]
    return rewrite(
        "Use `torch._foreach_norm`", [*torch.imports, edit], assumed, survives=Capture.COMPILE, on=[norm.tensor]
    )


def _norms(torch: str, tensors: str, norm: _Norm) -> Text:
    return called(f"{torch}.stack", called(f"{torch}._foreach_norm", tensors, *norm.order)).then(norm.steps)


def _update(
    facts: Facts, body: list[cst.CSTNode], variable: str
) -> tuple[cst.BaseExpression, list[tuple[str, Text]]] | None:
    """The tensor that the body edits in place, and the ops on lists that do the same."""
    statement = body[0]
    tensor: cst.BaseExpression
    call = facts.call(statement.value) if type(statement) is cst.Expr else None
    if type(statement) is cst.AugAssign and type(statement.operator) in _UPDATES:
        tensor, method, given = statement.target, _UPDATES[type(statement.operator)], [statement.value]
    elif call is not None and call.receiver is not None and not (call.keywords or call.unpacks_args):
        tensor, method, given = call.receiver, call.name, call.args
    else:
        return None
    forms = _LIST_FORMS.get(method, [])
    if len(body) > 1 or not forms or len(forms) != len(given) or not _is_own_tensor(facts, tensor, variable):
        return None
    numbers = [_scalar(facts, each, variable, may_be_tensor=len(forms) == 1) for each in given]
    return None if None in numbers else (tensor, list(zip(forms, filter(None, numbers), strict=True)))


def _added_norm(facts: Facts, body: list[cst.CSTNode], variable: str) -> _Norm | None:
    """For `total += p.grad.norm() ** 2`, where the line before may give the norm a name."""
    last = body[-1]
    if len(body) > 2 or type(last) is not cst.AugAssign or type(last.operator) is not cst.AddAssign:
        return None
    if variable in names_in(last.target) or not is_pure(facts, last.target):
        return None
    named = (part for part in facts.tree.under(last.value) if type(part) is cst.Name)
    if len(body) == 2 and not any(single_use(facts, part) is body[0] for part in named):
        return None
    if any(
        shape_key(part) == shape_key(last.target) for each in (*body[:-1], last.value) for part in descendants(each)
    ):
        return None
    return _norm(facts, last.value, variable)


def _norm(facts: Facts, node: cst.BaseExpression, variable: str) -> _Norm | None:
    holder, call = single_use(facts, node), facts.call(node)
    if holder is not None:
        return _norm(facts, holder.value, variable)
    if type(node) is cst.BinaryOperation and type(node.operator) is cst.Power:
        return _then(_norm(facts, node.left, variable), "pow", _number(facts, node.right, variable))
    if call is None or call.subject is None or call.unpacks_args or call.unpacks_keywords:
        return None
    if call.name == "norm":
        return _plain_norm(facts, call, variable)
    inner = _norm(facts, call.subject, variable) if call.receiver is not None and not call.keywords else None
    if inner is not None and call.name == "item":
        return inner._replace(is_read=True)
    if call.name == "pow" and len(call.args) == 1:
        return _then(inner, "pow", _number(facts, call.args[0], variable))
    is_moved = call.name == "to" and len(call.args) == 1 and variable not in names_in(call.args[0])
    return _then(inner, "to", written(facts, call.args[0])) if is_moved and path(call.args[0]) else None


def _then(norm: _Norm | None, method: str, argument: Text | None) -> _Norm | None:
    return None if norm is None or argument is None else norm._replace(steps=f"{norm.steps}.{method}({argument})")


def _plain_norm(facts: Facts, call: Call, variable: str) -> _Norm | None:
    """`torch.linalg.norm` is left, since it takes a matrix's order in another sense."""
    order, tensor = call.argument(1, "p"), call.operands[0] if call.operands else None
    is_torchs = call.receiver is not None or call.qualified == "torch.norm"
    if tensor is None or not is_torchs or len(call.operands) + len(call.keywords) != 1 + (order is not None):
        return None
    if order is not None and _number(facts, order, variable) is None:
        return None
    given = [] if order is None else [written(facts, order)]
    return _Norm(tensor, given, "", False) if _is_own_tensor(facts, tensor, variable) else None


def _is_own_tensor(facts: Facts, node: cst.BaseExpression, variable: str) -> bool:
    """Whether it is the loop's variable or its gradient, perhaps by way of `.data` and `.detach()`."""
    call = facts.call(node)
    if call is not None:
        return call.name == "detach" and call.receiver is not None and _is_own_tensor(facts, call.receiver, variable)
    if type(node) is cst.Attribute:
        return node.attr.value in ("data", "grad") and _is_own_tensor(facts, node.value, variable)
    return path(node) == variable


def _is_constant(facts: Facts, node: cst.BaseExpression, variable: str) -> bool:
    """Whether it may be a number, which is the same for every tensor."""
    kinds = {facts.value(each).kind for each in (node, *alternatives(facts, node))}
    return variable not in names_in(node) and is_pure(facts, node) and not kinds & {Kind.STRING, Kind.NONE}


def _number(facts: Facts, node: cst.BaseExpression, variable: str) -> Text | None:
    return written(facts, node) if _is_constant(facts, node, variable) and not facts.value(node).tensor_like else None


def _scalar(facts: Facts, node: cst.BaseExpression, variable: str, may_be_tensor: bool) -> Text | None:
    """An operand as an op on lists takes it: a Python number or, for some, a 0-dim tensor."""
    value = facts.value(node)
    if not _is_constant(facts, node, variable):
        return None
    if value.kind is Kind.TENSOR or value.place is Place.DEVICE:
        return written(facts, node) if may_be_tensor and exact_rank(facts, node) == 0 else None
    if value.kind is Kind.NUMBER:
        return written(facts, node)
    return called("float", written(facts, node)) if is_builtin(facts, node, "float") else None
