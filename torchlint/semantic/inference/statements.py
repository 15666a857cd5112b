"""Follows the flow of a function's statements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from torchlint import values
from torchlint.knowledge import names, ops
from torchlint.project.summary import Cooling, GradMode
from torchlint.semantic.inference import guards, operators
from torchlint.semantic.inference.annotations import annotated
from torchlint.semantic.inference.environment import NO_CHANGE, Branch
from torchlint.semantic.inference.expressions import as_condition, assign, enter_loop, evaluate, evaluate_at
from torchlint.semantic.inference.frame import Frame
from torchlint.semantic.inference.narrowing import narrow, narrow_to_pattern
from torchlint.semantic.inference.objects import functions
from torchlint.semantic.inference.python_results import update
from torchlint.semantic.model.scopes import Class
from torchlint.semantic.model.sites import Loop, Site
from torchlint.syntax.nodes import descendants, last_name, path
from torchlint.values import UNKNOWN, Kind, Place, Role, Value, element

# Each level of nesting multiplies the passes over a loop, so deeper loops give up proof instead.
_MAX_REPEATED_DEPTH = 3
_NO_GRAD = ("torch.no_grad", "torch.inference_mode", "torch.autograd.no_grad", "torch.autograd.grad_mode.no_grad")


def run_block(frame: Frame, statements: Sequence[cst.CSTNode], site: Site) -> bool:
    """Runs statements in the given surroundings. Returns whether the end of the block can be reached."""
    outer, frame.site = frame.site, site
    sites, reached = frame.tables.sites, True
    frame.depth += 1
    for line in statements:
        for statement in line.body if type(line) is cst.SimpleStatementLine else (line,):
            sites[id(statement)] = frame.site
            handler = _HANDLERS.get(type(statement))
            if handler is not None and handler(frame, statement) is False:
                reached = False
    frame.site, frame.depth = outer, frame.depth - 1
    return reached


def _expression(frame: Frame, node: cst.Expr) -> None:
    evaluate(frame, node.value)


def _assign(frame: Frame, node: cst.Assign) -> None:
    source = node.value
    value = as_condition(frame, source, evaluate(frame, source))
    for target in node.targets:
        if value.role is Role.SHAPE and type(target.target) is cst.Tuple:
            _learn_rank(frame, source, target.target)
        assign(frame, target.target, value)


def _learn_rank(frame: Frame, shape: cst.BaseExpression, sizes: cst.Tuple) -> None:
    """`b, n = x.shape` raises unless `x` has two dimensions."""
    shape = shape.func if type(shape) is cst.Call else shape
    if type(shape) is cst.Attribute and type(shape.value) is cst.Name:
        tensor = frame.values[id(shape.value)]
        if tensor.kind is Kind.TENSOR and all(type(size) is cst.Element for size in sizes.elements):
            frame.env.learn(shape.value.value, tensor._replace(rank=len(sizes.elements)))


def _annotated_assign(frame: Frame, node: cst.AnnAssign) -> None:
    target, declared = node.target, values.likely(annotated(node.annotation.annotation, frame.lookup))
    value = values.NONE if node.value is None else evaluate(frame, node.value)
    owner = frame.owner if type(target) is cst.Name else None
    if type(target) is cst.Attribute and isinstance(cls := evaluate(frame, target.value).const, Class):
        owner = cls
    if owner is not None and declared.kind is not Kind.UNKNOWN:
        owner.attributes[last_name(target)].declare(declared)
        if value.kind is Kind.NONE or (frame.owner is not None and value.kind is Kind.UNKNOWN):
            frame.values[id(target)] = declared
            if node.value is not None and frame.owner is None:
                frame.env.assign(path(target) or "", values.NONE)
            return  # Other code gives it its value.
    if node.value is None:
        return
    if value.kind is declared.kind and value.item is None and declared.item is not None:
        value = value._replace(item=declared.item if declared.item.kind is not Kind.TENSOR else None)
    assign(frame, target, values.refined(value, declared))


def _augmented_assign(frame: Frame, node: cst.AugAssign) -> None:
    before, change = evaluate(frame, node.target), evaluate(frame, node.value)
    after = operators.binary(frame, node.target, type(node.operator), before, change)
    if before.kind is Kind.TENSOR and before.proven:  # In place: only the need for grad can change.
        after = before._replace(grad=before.grad if frame.no_grad else after.grad, origin=after.origin)
    assign(frame, node.target, after)
    frame.values[id(node.target)] = before


def _return(frame: Frame, node: cst.Return) -> bool:
    value = values.NONE if node.value is None else as_condition(frame, node.value, evaluate(frame, node.value))
    is_made = value.kind is Kind.TENSOR and _is_from_nothing(frame, value.origin) and not frame.scope.decorators
    frame.scope.result.put(node, value._replace(role=Role.MADE) if is_made else value)
    return False


def _is_from_nothing(frame: Frame, origin: cst.BaseExpression | None) -> bool:
    """Whether it is a factory, or a tensor of numbers that are worked out over a `range`."""
    call = frame.tables.calls.get(id(origin))
    if call is None or call.site.scope is not frame.scope:
        return False
    data = call.args[0] if call.args else None
    return call.op in ops.FACTORIES or (
        type(data) is cst.ListComp
        and frame.values[id(data.for_in.iter)].role is Role.RANGE
        and frame.values[id(data.elt)].kind is Kind.NUMBER
    )


def _raise(frame: Frame, node: cst.Raise) -> bool:
    site = frame.tables.sites[id(node)] = frame.site.cooled(Cooling.ASIDE)
    for part in (node.exc, node.cause.item if node.cause else None):
        if part is not None:
            evaluate_at(frame, part, site)
    return False


def _jump(frame: Frame, node: cst.Break | cst.Continue) -> bool:
    frame.jumps += 1
    return False


def _assert(frame: Frame, node: cst.Assert) -> None:
    evaluate(frame, node.test)
    if node.msg is not None:
        evaluate_at(frame, node.msg, frame.site.cooled(Cooling.ASIDE))
    narrow(frame, node.test, True)


def _delete(frame: Frame, node: cst.Del) -> None:
    evaluate(frame, node.target)
    if type(node.target) is cst.Subscript and frame.values[id(node.target.value)].items is not None:
        update(frame, node.target.value, frame.values[id(node.target.value)]._replace(items=None, keys=None))


def _if(frame: Frame, node: cst.If) -> bool:
    env, outer = frame.env, frame.site
    start = env.mark()
    ends: list[Branch] = []
    clause: cst.If | cst.Else | None = node
    rest = outer
    while type(clause) is cst.If:
        frame.tables.sites[id(clause)] = frame.site = rest
        evaluate(frame, clause.test)
        odds = guards.odds(frame, clause.test)
        before = env.rewind(start)
        env.merge([before])
        narrow(frame, clause.test, True)
        cooling = odds.if_true or guards.block_cooling(frame, clause.test, clause.body, outer.loop)
        reached = run_block(frame, clause.body.body, rest.cooled(cooling))
        branch = env.rewind(start)
        if reached:
            ends.append(branch)
        env.merge([before])
        narrow(frame, clause.test, False)
        is_hit = not reached and guards.returns_cached(frame, clause.test, clause.body)
        rest, clause = rest.cooled(Cooling.INTERVAL if is_hit else odds.if_false), clause.orelse
    only_rest_goes_on = not ends
    if clause is None or run_block(
        frame, clause.body.body, rest.cooled(guards.block_cooling(frame, None, clause.body, outer.loop))
    ):
        ends.append(env.rewind(start))
    else:
        env.rewind(start)
    env.merge(ends)
    if node.orelse is None and ends and last_name(node.test).lower() in names.ON_GPU:
        _keep_on_host(frame, ends[0])
    # After `if step % n: continue`, the rest of the block is under the interval.
    frame.site = rest if only_rest_goes_on else outer
    return bool(ends)


def _keep_on_host(frame: Frame, branch: Branch) -> None:
    """After `if use_gpu: x = x.cpu()`, it is on the host whichever way that went."""
    for name in branch.assigned & frame.env.values.keys():
        if branch.values[name].place is Place.HOST and frame.env.values[name].tensor_like:
            frame.env.assign(name, values.likely(frame.env.values[name])._replace(place=Place.HOST))


def _loop(frame: Frame, node: cst.For | cst.While) -> None:
    env = frame.env
    if isinstance(node, cst.For):
        item = element(evaluate(frame, node.iter))
        body = enter_loop(frame, node, Loop(node, node.target, node.iter, frame.site))
    else:
        body = enter_loop(frame, node, Loop(node, None, None, frame.site))
    passes = 3 if len(body.loops()) <= _MAX_REPEATED_DEPTH else 1
    for remaining in reversed(range(passes)):
        if not remaining:
            _forget_proofs(frame, node)
        mark, start, jumps = env.mark(), len(env.history), frame.jumps
        if isinstance(node, cst.For):
            assign(frame, node.target, item)
        else:
            evaluate_at(frame, node.test, body)
        run_block(frame, node.body.body, body)
        ends = [env.rewind(mark), NO_CHANGE]
        if frame.jumps != jumps:
            ends.append(env.since(start))
        before = {name: env.values[name] for end in ends for name in end.assigned if name in env.values}
        env.merge(ends)
        if all(env.values[name] == value for name, value in before.items()):
            break
    if node.orelse is not None:
        mark = env.mark()
        run_block(frame, node.orelse.body.body, frame.site)
        env.merge([env.rewind(mark), NO_CHANGE])


def _forget_proofs(frame: Frame, loop: cst.CSTNode) -> None:
    """Keeps only what is likely of the variables that a loop assigns, for a pass that must be its last."""
    for node in descendants(loop):
        if type(node) in (cst.AssignTarget, cst.AugAssign, cst.AnnAssign, cst.For, cst.NamedExpr):
            for name in descendants(node.target):  # type: ignore[attr-defined]
                if type(name) is cst.Name and name.value in frame.env.values:
                    frame.env.learn(name.value, values.likely(frame.env.values[name.value]))


def _with(frame: Frame, node: cst.With) -> bool:
    site = frame.site
    for item in node.items:
        value = evaluate(frame, item.item)
        if value.kind is Kind.DEVICE:
            site = site._replace(default_device=value.place is not Place.HOST)
        site = site._replace(grad_mode=grad_mode(frame, item.item) or site.grad_mode)
        if item.asname is not None:
            assign(frame, item.asname.name, value if value.kind in (Kind.LOADER, Kind.SEQUENCE) else UNKNOWN)
    return run_block(frame, node.body.body, site)


def grad_mode(frame: Frame, context: cst.BaseExpression) -> GradMode | None:
    """The grad mode that an evaluated context manager or decorator sets."""
    call = frame.tables.calls.get(id(context))
    name = call.qualified if call else frame.values[id(context)].text
    flag = call.argument(0, "mode") if call else None
    setting = True if flag is None else frame.values[id(flag)].const
    if name in _NO_GRAD:
        return GradMode.OFF if setting is True else GradMode.UNSURE
    if name.startswith("torch.") and name.endswith("set_grad_enabled"):
        return GradMode.OFF if setting is False else GradMode.ON if setting is True else GradMode.UNSURE
    if name.startswith("torch.") and name.endswith("enable_grad"):
        return GradMode.ON
    text = " ".join(last_name(node) for node in descendants(context)).lower()
    unseen = type(context) is cst.Name and not frame.values[id(context)].const
    return GradMode.UNSURE if unseen or "grad" in text or "inference" in text else None


def _try(frame: Frame, node: cst.Try | cst.TryStar) -> bool:
    env = frame.env
    mark, start = env.mark(), len(env.history)
    reached = run_block(frame, node.body.body, frame.site)
    partway = env.since(start)
    if node.orelse is not None:
        reached = run_block(frame, node.orelse.body.body, frame.site) and reached
    finished = env.rewind(mark)
    ends, finishes_early = [finished] if reached else [], not reached and node.finalbody is None
    for handler in node.handlers:
        env.merge([partway, NO_CHANGE])
        if handler.type is not None:
            evaluate(frame, handler.type)
        if handler.name is not None:
            assign(frame, handler.name.name, UNKNOWN)
        reached = run_block(frame, handler.body.body, frame.site.cooled(Cooling.ASIDE))
        branch = env.rewind(mark)
        if reached:
            ends.append(branch)
    if finishes_early:
        frame.site = frame.site.cooled(Cooling.ASIDE)  # Only an exception leads on from here.
    if node.finalbody is not None:
        env.merge([*ends, partway, NO_CHANGE])
        return run_block(frame, node.finalbody.body.body, frame.site) and bool(ends)
    env.merge(ends)
    return bool(ends)


def _match(frame: Frame, node: cst.Match) -> None:
    evaluate(frame, node.subject)
    ends = [NO_CHANGE]
    for case in node.cases:
        mark = frame.env.mark()
        for part in descendants(case.pattern):
            name = getattr(part, "rest" if type(part) is cst.MatchMapping else "name", None)
            if type(name) is cst.Name:
                assign(frame, name, UNKNOWN)
        narrow_to_pattern(frame, node.subject, case.pattern)
        if case.guard is not None:
            evaluate(frame, case.guard)
        reached = run_block(frame, case.body.body, frame.site)
        branch = frame.env.rewind(mark)
        if reached:
            ends.append(branch)
    frame.env.merge(ends)


def _import(frame: Frame, node: cst.Import) -> None:
    for alias in node.names:
        qualified = path(alias.name) or ""
        package = qualified.partition(".")[0]
        frame.tables.imported.add(package)
        name = path(alias.asname.name) if alias.asname else None
        frame.bind(name or package, operators.imported(qualified if name else package), alias)


def _import_from(frame: Frame, node: cst.ImportFrom) -> None:
    module = "." * len(node.relative) + (path(node.module) or "")
    frame.tables.imported.add(module.partition(".")[0])
    for alias in () if isinstance(node.names, cst.ImportStar) else node.names:
        name = path(alias.name) or ""
        # Projects that make torch optional re-export it from a module of their own.
        qualified = "torch" if name == "torch" else module + name if node.module is None else f"{module}.{name}"
        value = frame.tables.outside.imports.get(qualified) or operators.imported(qualified)
        frame.bind(path(alias.asname and alias.asname.name) or name, value, alias)


def _function(frame: Frame, node: cst.FunctionDef) -> None:
    scope = frame.tables.definitions.functions[id(node)]
    names, scope.grad_mode = [], None
    for decorator in node.decorators:
        value = evaluate(frame, decorator.decorator)
        call = frame.tables.calls.get(id(decorator.decorator))
        imported = call.qualified if call else value.text if value.kind is Kind.IMPORT else ""
        names.append(imported or last_name(decorator.decorator))
        scope.grad_mode = grad_mode(frame, decorator.decorator) or scope.grad_mode
    scope.decorators = tuple(names)
    for parameter in scope.parameters():
        if parameter.default is not None:
            evaluate(frame, parameter.default)
    if frame.owner is None:
        frame.bind(scope.name, functions(scope), node)


def _class(frame: Frame, node: cst.ClassDef) -> None:
    cls = frame.tables.definitions.classes[id(node)]
    for decorator in node.decorators:
        evaluate(frame, decorator.decorator)
    names: list[str] = []
    bases: list[Class] = []
    for argument in node.bases:
        base = argument.value.value if type(argument.value) is cst.Subscript else argument.value
        value = evaluate(frame, base)
        if isinstance(value.const, Class) and value.const is not cls:
            bases.append(value.const)
            names += value.const.base_names
        else:
            names.append(value.text if value.kind is Kind.IMPORT else last_name(base))
    cls.base_names = tuple(dict.fromkeys(names))
    cls.derive_from(bases)
    outer, frame.owner, mark = frame.owner, cls, frame.env.mark()
    run_block(frame, node.body.body, frame.site)
    frame.env.rewind(mark)
    frame.owner = outer
    frame.bind(cls.name, Value(Kind.CLASS, const=cls), node)


_HANDLERS: dict[type, Callable[[Frame, Any], bool | None]] = {
    cst.Expr: _expression,
    cst.Assign: _assign,
    cst.AnnAssign: _annotated_assign,
    cst.AugAssign: _augmented_assign,
    cst.Return: _return,
    cst.Raise: _raise,
    cst.Break: _jump,
    cst.Continue: _jump,
    cst.Assert: _assert,
    cst.Del: _delete,
    cst.If: _if,
    cst.For: _loop,
    cst.While: _loop,
    cst.With: _with,
    cst.Try: _try,
    cst.TryStar: _try,
    cst.Match: _match,
    cst.Import: _import,
    cst.ImportFrom: _import_from,
    cst.FunctionDef: _function,
    cst.ClassDef: _class,
}
