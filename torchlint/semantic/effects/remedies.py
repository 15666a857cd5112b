"""The advice that fits one sync, from the code around it. Rules and the report of a trace both ask.

A rewrite is named only where the code shows that it applies. Anything else gets the advice that holds everywhere.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import libcst as cst

from torchlint.findings import Severity
from torchlint.knowledge import advice, dtypes, names, ops
from torchlint.knowledge.captures import Capture
from torchlint.knowledge.switches import Switch
from torchlint.project.context import Level
from torchlint.project.loops import Pace
from torchlint.project.summary import Unit
from torchlint.queries import query
from torchlint.semantic.bindings.chains import value_of
from torchlint.semantic.bindings.consumers import consuming_call, later_reads
from torchlint.semantic.bindings.sources import definition, plain_elements, sole_binding
from torchlint.semantic.effects.changes import is_invariant
from torchlint.semantic.effects.copies.graph import with_siblings
from torchlint.semantic.effects.copies.guards import may_be_refilled, unsettled
from torchlint.semantic.effects.fates import FORMATTERS, End, ends, is_recorder
from torchlint.semantic.effects.indexing import Index, foreign_mask, index_wait
from torchlint.semantic.effects.masks import MANY_SELECTIONS, guards_selection, selections_like, selects_from_sample
from torchlint.semantic.effects.places import on_device
from torchlint.semantic.effects.syncs import is_stop_test, is_synchronize, mask_index, stores_number
from torchlint.semantic.effects.transfers import is_constant, is_only_read
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import Heat, heat, is_in_training
from torchlint.semantic.heat.multipliers import unit_at
from torchlint.semantic.heat.project import captures_of, own_switches, pace
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import descendants, last_name, names_in, only_index, path, shape_key, small_statements
from torchlint.syntax.tree import children
from torchlint.values import Kind, Place, Role

_Branch = cst.If | cst.While | cst.Assert | cst.IfExp | cst.CompIf
_ELEMENTWISE = ops.POINTWISE | {*dtypes.CAST_METHODS, "to", "type_as", "detach", "clone"}
_COMPUTES = (
    _ELEMENTWISE
    | ops.REDUCTIONS
    | ops.PRODUCTS
    | ops.METADATA
    | ((ops.FACTORIES | ops.LIKE_FACTORIES | ops.NEW_FACTORIES | ops.FROM_DATA) - ops.RANDOM)
    | {"item"}
)
_IGNORE_A_VALUE = frozenset({"sum", "mean", "prod", "max", "min", "amax", "amin", "any", "all", "logsumexp"})
_TAKE_NUMBERS = ops.TAKES_SIZES | {"range", "split", "chunk", "pad", "interpolate"}
_READS = ("item", "tolist", "cpu", "detach", "int", "float", "bool")
_COUNTING = ("range", "enumerate", "trange")
_MOST_READS = 8


def for_read(facts: Facts, node: cst.CSTNode) -> str:
    """The advice for an expression that gives a tensor's value to Python."""
    if last_name(node) == "tolist" and ends(facts, node) == {End.INDEX}:
        return advice.AS_INDEX
    tree = facts.tree
    subscript = tree.enclosing(node, cst.Subscript) if type(tree.parent(node)) is cst.Index else None
    if subscript is not None and facts.value(subscript.value).kind is Kind.TENSOR:
        return for_scalar_index(facts, subscript)
    if branch_on(facts, node) is not None or is_stop_test(facts, node):
        return for_test(facts, node)
    if gives_size(facts, node) or _is_picked_by_loop(facts, node):
        return for_size(facts, node)
    if _is_added_up(tree.statement(node)):
        return advice.ADD_UP
    if is_collected(facts, node):
        return advice.COLLECT_NUMBERS
    if is_only_formatted(facts, node):
        return for_text(facts, node)
    is_logged = any(call and is_recorder(facts, call) for call in map(facts.call, tree.around(node, cst.Call)))
    if ends(facts, node) == {End.REPORTED} and (is_logged or _is_statistic(facts, node)):
        return advice.LOG_LATER
    if last_name(node) != "tolist" and ends(facts, node) - {End.REPORTED} == {End.OPERAND}:
        return advice.AS_OPERAND
    if repeated := _if_repeated(facts, node):
        return repeated
    if ends(facts, node) - {End.REPORTED} == {End.KEPT} and _is_statistic(facts, node):
        return advice.HAND_ON
    return advice.PASS_IN if _is_callers_to_give(facts, node) else advice.KEEP_ON_DEVICE


def _is_statistic(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether it is one float of a training step. Python more often needs an integer, or a result of inference."""
    dtype = dtypes.loosen(facts.value(_tensor_read(facts, node)).dtype)
    is_cast = "int" in (last_name(node), last_name(facts.tree.enclosing(node, cst.Call)))
    is_float = last_name(node) != "tolist" and not is_cast and dtype not in (dtypes.INTEGRAL, dtypes.MASK)
    return is_float and is_in_training(facts, heat(facts, node))


def for_size(facts: Facts, node: cst.CSTNode) -> str:
    """The advice for a tensor's value that becomes a size or a position."""
    return _if_repeated(facts, node) or advice.PLAIN_SIZES


def _if_repeated(facts: Facts, node: cst.CSTNode) -> str | None:
    """The advice for a value that Python needs, but not by one read for each layer, sample or pass."""
    if _is_picked_by_loop(facts, node):
        return advice.LIST_FIRST
    if End.OUTSIDE in ends(facts, node):
        return None
    unit, loop = unit_at(facts, heat(facts, node)), facts.site(node).loop
    if loop is None:
        # Layers get the same arguments. A loop over tokens or samples passes new ones each time.
        return advice.READ_ONCE if unit is Unit.LAYER and _is_from_arguments(facts, node) else None
    if pace(facts, loop) is not Pace.SHORT and _is_same_on_each_pass(facts, _tensor_read(facts, node), loop):
        return advice.READ_ONCE
    return advice.READ_TOGETHER if unit is Unit.PARAMETER else None


def _is_same_on_each_pass(facts: Facts, node: cst.CSTNode, loop: Loop) -> bool:
    """Whether it is computed from variables that the loop neither changes nor trains."""
    if (call := facts.call(node)) is not None and call.op in _COMPUTES and not ops.is_in_place(call.op):
        return bool(call.operands) and all(_is_same_on_each_pass(facts, each, loop) for each in call.operands)
    return is_invariant(facts, node, loop)


def _tensor_read(facts: Facts, node: cst.CSTNode) -> cst.CSTNode:
    """`x` of `x.item()`, of `int(x)` and of `x > 0`."""
    if type(node) is cst.Comparison and not facts.value(node.comparisons[0].comparator).tensor_like:
        return _tensor_read(facts, node.left)
    call = facts.call(node)
    return _tensor_read(facts, call.subject) if call and call.name in _READS and call.subject else node


def _is_picked_by_loop(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether it reads `values[i]`, for the loop's own `i`, from a tensor that the loop leaves as it is."""
    tensor, loop = _tensor_read(facts, node), facts.site(node).loop
    if loop is None or type(tensor) is not cst.Subscript or facts.value(tensor.value).kind is Kind.SEQUENCE:
        return False
    is_counted = path(only_index(tensor)) in names_in(loop.target) and last_name(loop.iterable) in _COUNTING
    return is_counted and facts.value(tensor.value).tensor_like and is_invariant(facts, tensor.value, loop)


def for_text(facts: Facts, node: cst.CSTNode) -> str:
    """The advice for a value that is only formatted. Where each print continues the line, none can be left out."""
    uses = filter(None, variable_reads(facts, node) or [node])
    calls = filter(None, (facts.call(outer) for use in uses for outer in facts.tree.around(use, cst.Call)))
    is_streamed = any(
        call.qualified == "builtins.print"
        and "end" in call.keywords
        and not any(_ends_line(part) for part in facts.tree.under(call.node))
        for call in calls
    )
    return advice.COLLECT_NUMBERS if is_streamed else advice.FORMAT_LATER


def for_scalar_index(facts: Facts, node: cst.Subscript) -> str:
    return advice.SELECT if _store_into(facts, node) is None else advice.STORE


def for_index(facts: Facts, node: cst.Subscript) -> str | None:
    """For a subscript that is seen to sync by something else than a mask on the GPU."""
    if (mask := foreign_mask(facts, node)) is not None:
        return _if_safe(facts, advice.MASK_ON_DEVICE, mask) if stores_number(facts, node) else advice.MASK_ON_HOST
    if (wait := index_wait(facts, node)) is None:
        return None
    if wait.kind is Index.SCALAR:
        return for_scalar_index(facts, node)
    if wait.kind is Index.STORED_NUMBER:
        return advice.FILL
    return _if_safe(facts, advice.LIST_ON_DEVICE if wait.kind is Index.LIST else advice.INDEX_ON_DEVICE, wait.node)


def _if_safe(facts: Facts, sentence: str, source: cst.BaseExpression) -> str:
    """Adds a caveat to advice to upload without blocking, if the source may be refilled or the device may be MPS."""
    is_shared = facts.value(source).kind in (Kind.TENSOR, Kind.ARRAY) and may_be_refilled(facts, source)
    return sentence + advice.IF_SAFE if is_shared or Switch.OTHER_BACKEND.name in own_switches(facts) else sentence


def is_sync_needed(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether its function plainly starts a copy that needs a later wait, and neither it nor its class has one."""
    scope = facts.site(node).scope
    plain = (copy for copy, buffer in unsettled(facts) if buffer.pins or facts.value(copy.node).place is Place.HOST)
    starters = (call for copy in plain for call in (copy, *facts.callers(copy.site.scope)))
    is_exposed = any(call.site.scope is scope for call in starters)
    calls = (call for each in with_siblings(scope) for call in facts.calls_in(each))
    return is_exposed and not any(is_synchronize(facts, call) for call in calls)


def variable_reads(facts: Facts, node: cst.CSTNode) -> Sequence[cst.CSTNode | None]:
    """The first reads of the variable to which the node's statement assigns. None stands for any use."""
    statement = facts.tree.statement(node)
    return later_reads(facts, statement.value)[:_MOST_READS] if type(statement) is cst.Assign else []


def gives_size(facts: Facts, node: cst.CSTNode) -> bool:
    return any(
        type(outer) is cst.Slice or last_name(outer) in _TAKE_NUMBERS
        for use in filter(None, (node, *variable_reads(facts, node)))
        for outer in facts.tree.around(use, cst.Call, cst.Slice)
    )


@query(False)
def is_collected(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether all that becomes of the value, after torch's own ops, is a place in a list or a dict."""
    for outer in facts.tree.ancestors(node):
        call = facts.call(outer)
        if type(outer) is cst.ListComp:
            return facts.tree.contains(outer.elt, node)
        if call is not None and not call.op:
            return call.name in ("append", "extend") and not call.callees
        if type(outer) is cst.Assign:
            target = outer.targets[0].target
            if type(target) is cst.Subscript:
                return facts.value(target.value).kind in (Kind.SEQUENCE, Kind.MAPPING)
            reads = variable_reads(facts, node) if type(target) is cst.Name else []
            return bool(reads) and all(read is not None and is_collected(facts, read) for read in reads)
    return False


def _is_added_up(statement: cst.CSTNode) -> bool:
    if type(statement) is cst.Assign and type(value := statement.value) is cst.BinaryOperation:
        return type(value.operator) is cst.Add and shape_key(value.left) == shape_key(statement.targets[0].target)
    return type(statement) is cst.AugAssign and type(statement.operator) is cst.AddAssign


def _ends_line(node: cst.CSTNode) -> bool:
    text = node.value if isinstance(node, (cst.SimpleString, cst.FormattedStringText)) else ""
    return r"\r" in text or r"\n" in text


def is_only_formatted(facts: Facts, node: cst.CSTNode) -> bool:
    return all(_is_formatted(facts, use) for use in variable_reads(facts, node) or [node])


def _is_formatted(facts: Facts, node: cst.CSTNode | None) -> bool:
    around = facts.tree.around(node, cst.FormattedString, cst.Call, cst.BinaryOperation) if node is not None else ()
    return any(
        facts.value(outer.left).kind is Kind.STRING
        if type(outer) is cst.BinaryOperation
        else type(outer) is cst.FormattedString or last_name(outer) in FORMATTERS
        for outer in around
    )


def _is_callers_to_give(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether code other than torch's works with the value, which comes from the function's arguments alone."""
    if facts.site(node).loop is not None or not _is_from_arguments(facts, node):
        return False
    around = (
        call
        for use in filter(None, (node, *variable_reads(facts, node)))
        for call in map(facts.call, facts.tree.around(use, cst.Call))
    )
    return last_name(node) == "tolist" or any(
        call is not None and not call.op and type(facts.tree.parent(call.node)) is not cst.Expr for call in around
    )


@query(False)
def _is_from_arguments(facts: Facts, node: cst.CSTNode) -> bool:
    call = facts.call(node)
    if call is not None:
        is_plain = (call.op and call.op not in ops.RANDOM) or call.qualified.startswith("builtins.")
        return bool(is_plain) and all(_is_from_arguments(facts, operand) for operand in call.operands)
    if facts.value(node).kind not in (Kind.TENSOR, Kind.MAYBE, Kind.SEQUENCE):
        return True
    if type(node) is not cst.Name:
        return type(node) is not cst.Attribute and all(_is_from_arguments(facts, part) for part in _operands(node))
    given, target = value_of(facts, node), sole_binding(facts, node)
    if given is not None:
        return _is_from_arguments(facts, given)
    return target is not None and type(facts.tree.parent(target)) is cst.Param


def _operands(node: cst.CSTNode) -> list[cst.CSTNode]:
    if type(node) is cst.Comparison:
        return [node.left, *(each.comparator for each in node.comparisons)]
    return children(node)


def for_test(facts: Facts, node: cst.CSTNode) -> str:
    """The advice for a tensor's value that decides what Python does next."""
    branch = branch_on(facts, node)
    if type(branch) is cst.Assert or (type(branch) is cst.If and _is_check(branch)):
        return advice.CHECK_LATER
    if is_stop_test(facts, node) or (branch is not None and _ends_loop(facts, branch)):
        return advice.STOP_LATER
    if branch is not None and _only_chooses(facts, branch):
        return advice.CHOOSE_SIDE
    if isinstance(branch, (cst.If, cst.IfExp)) and guards_selection(facts, branch):
        return advice.DROP_GUARD
    return _if_repeated(facts, node) or advice.DECIDE


def branch_on(facts: Facts, node: cst.CSTNode) -> _Branch | None:
    """The branch whose test holds the node, or else the first that tests the variable which it goes into."""
    for use in filter(None, (node, *variable_reads(facts, node))):
        for outer, child in facts.tree.climb(use, cst.If, cst.While, cst.Assert, cst.IfExp, cst.CompIf):
            if isinstance(outer, _Branch) and child is outer.test:
                return outer
    return None


def _arms(branch: cst.If) -> list[list[cst.CSTNode]]:
    rest = branch.orelse
    others = [] if rest is None else _arms(rest) if type(rest) is cst.If else [small_statements(rest.body)]
    return [small_statements(branch.body), *others]


def _is_check(branch: cst.If) -> bool:
    arms = _arms(branch)
    complains = all(type(each) is cst.Expr and last_name(each.value) in names.COMPLAINTS for each in arms[0])
    return len(arms) == 1 and (type(arms[0][-1]) is cst.Raise or complains)


def _ends_loop(facts: Facts, branch: _Branch) -> bool:
    if type(branch) is not cst.If:
        return type(branch) is cst.While
    return facts.site(branch).loop is not None and any(
        type(arm[-1]) in (cst.Break, cst.Return) for arm in _arms(branch)
    )


def _only_chooses(facts: Facts, branch: _Branch) -> bool:
    """Whether each side only computes tensors, by ops that keep no state and cut nothing to another length."""
    results: dict[str | None, list[cst.BaseExpression]] = {}
    if type(branch) is cst.IfExp:
        results[""] = [branch.body, branch.orelse]
    elif type(branch) is cst.If:
        arms = _arms(branch)
        if len(arms) == 1 and type(arms[0][-1]) is cst.Return:
            block = facts.tree.parent(branch)
            beside = small_statements(block) if isinstance(block, cst.BaseSuite) else []
            arms.append([each for each in beside if facts.tree.order(each) > facts.tree.last(branch)])
        for statement in (each for arm in arms for each in arm):
            if type(statement) is cst.Assign:
                results.setdefault(path(statement.targets[0].target), []).append(statement.value)
            elif type(statement) is cst.AugAssign:
                results.setdefault(path(statement.target), []).extend((statement.target, statement.value))
            elif type(statement) is cst.Return and statement.value is not None:
                results.setdefault("", []).append(statement.value)
            else:
                return False
    return bool(results) and all(
        name is not None
        and all(_is_computed(facts, value) for value in values)
        and any(facts.value(part).tensor_like for value in values for part in descendants(value))
        for name, values in results.items()
    )


def _is_computed(facts: Facts, node: cst.BaseExpression) -> bool:
    value = facts.value(node)
    return (value.tensor_like or value.kind is Kind.NUMBER) and all(
        call.op in _COMPUTES and not ops.is_in_place(call.op)
        if (call := facts.call(part))
        else not (type(part) is cst.Subscript and facts.value(part).tensor_like)
        for part in descendants(node)
    )


def for_selection(facts: Facts, node: cst.CSTNode) -> str:
    """The advice for `x[mask]`, read or stored into, and for `masked_select`."""
    store = _store_into(facts, node)
    if store is None and (is_only_reduced(facts, node, _IGNORE_A_VALUE) or _is_in_reduction(facts, node)):
        return advice.REDUCE_WHOLE
    if store is None and selects_from_sample(facts, node) and is_in_training(facts, heat(facts, node)):
        return advice.SELECT_BATCH
    if type(node) is not cst.Subscript:
        return advice.KEEP_SHAPE
    if store is not None and _is_for_any_element(facts, store.value, node):
        return advice.CHOOSE
    if len(selections_like(facts, node)) >= MANY_SELECTIONS:
        return advice.FIND_ONCE
    return advice.SCATTER if type(store) is cst.Assign else advice.KEEP_SHAPE


def _is_in_reduction(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether a loss or a reduction takes it, after nothing but work on each element."""
    for call in map(facts.call, facts.tree.around(node, cst.Call)):
        if call is not None and (call.name in _IGNORE_A_VALUE or call.name.lower() in names.LOSSES):
            # A target that is not selected too has the small shape already.
            is_selected = all(_has_selection(facts, each) for each in call.args[:2] if call.name not in _IGNORE_A_VALUE)
            return is_selected and call.qualified not in ("builtins.max", "builtins.min")
        if call is None or call.runs_model or (call.op not in _ELEMENTWISE | ops.REDUCTIONS):
            return False
    return False


def _has_selection(facts: Facts, node: cst.BaseExpression) -> bool:
    parts = descendants(definition(facts, node))
    return any(
        mask_index(facts, part) is not None if type(part) is cst.Subscript else last_name(part) == "masked_select"
        for part in parts
    )


def is_only_reduced(facts: Facts, node: cst.CSTNode, by: frozenset[str] = ops.REDUCTIONS) -> bool:
    """Whether nothing but reductions reads the result, so that its shape matters to no one."""
    consumers = [None if reader is None else consuming_call(facts, reader) for reader in later_reads(facts, node)]
    return bool(consumers) and all(call is not None and call.name in by for call in consumers)


def _store_into(facts: Facts, node: cst.CSTNode) -> cst.Assign | cst.AugAssign | None:
    parent, statement = facts.tree.parent(node), facts.tree.statement(node)
    is_target = isinstance(parent, (cst.AssignTarget, cst.AugAssign)) and parent.target is node
    return statement if is_target and isinstance(statement, (cst.Assign, cst.AugAssign)) else None


def _is_for_any_element(facts: Facts, node: cst.BaseExpression, selection: cst.Subscript) -> bool:
    """Whether it is one value or row for all, or is worked out element by element from the same selection."""
    node = definition(facts, node)
    value, call = facts.value(node), facts.call(node)
    if value.kind in (Kind.NUMBER, Kind.DTYPE, Kind.DEVICE) or value.rank == 0 or value.role is Role.STATE:
        return True
    if type(node) is cst.Subscript:
        return len(node.slice) == len(selection.slice) and all(
            map(partial(_selects_alike, facts), node.slice, selection.slice)
        )
    if call is not None:
        parts = call.operands if call.op in _ELEMENTWISE else []
    elif type(node) is cst.BinaryOperation and type(node.operator) is not cst.MatrixMultiply:
        parts = [node.left, node.right]
    else:
        parts = [node.expression] if type(node) is cst.UnaryOperation else []
    return bool(parts) and all(_is_for_any_element(facts, part, selection) for part in parts)


def _selects_alike(facts: Facts, first: cst.SubscriptElement, second: cst.SubscriptElement) -> bool:
    """Whether two parts of subscripts are the same, or each picks one position."""
    are_numbers = (
        type(it) is cst.Index and facts.value(it.value).kind is Kind.NUMBER for it in (first.slice, second.slice)
    )
    return shape_key(first.slice) == shape_key(second.slice) or all(are_numbers)


def for_data(facts: Facts, data: cst.BaseExpression, uploaded: cst.BaseExpression) -> str:
    """The advice for Python data that a constructor takes. `uploaded` is the expression that gives it on the GPU."""
    value, loop = facts.value(data), facts.site(uploaded).loop
    if any(on_device(facts, part) for part in plain_elements(definition(facts, data)) or ()):
        return advice.STACK
    if is_one_number(facts, data):
        return advice.FILL_NUMBER
    if _is_range(facts, data):
        return advice.COUNT_UP
    if not is_constant(facts, data):
        return _if_safe(facts, advice.BUILD_AND_MOVE, data)
    can_be_kept = heat(facts, uploaded).level >= Level.UNKNOWN and is_only_read(facts, uploaded)
    is_listed = value.kind is Kind.SEQUENCE or type(data) is cst.ListComp
    if can_be_kept and loop is not None and pace(facts, loop) is Pace.STEP and is_invariant(facts, data, loop):
        return advice.MAKE_BEFORE_LOOP
    if can_be_kept and is_listed and Capture.SCRIPT not in captures_of(facts, uploaded):
        return advice.CACHE_CONSTANT
    is_several = is_listed or value.kind is Kind.ARRAY
    return _if_safe(facts, advice.BUILD_AND_MOVE if is_several else advice.NUMBER_OR_MOVE, data)


def severity_of_data(facts: Facts, data: cst.BaseExpression, hot: Heat) -> Severity:
    """Data that is new on each step has to go up. That is worth a warning only in each layer or for each parameter."""
    is_needless = is_one_number(facts, data) or _is_range(facts, data) or is_constant(facts, data)
    is_multiplied = unit_at(facts, hot) in (Unit.LAYER, Unit.PARAMETER)
    is_small = not is_in_training(facts, hot) and facts.site(data).loop is None and _uploads_arguments(facts, data)
    return Severity.WARNING if is_multiplied or (is_needless and not is_small) else Severity.INFO


def _uploads_arguments(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether the node's function moves what it is given to the GPU, and so syncs there anyway."""
    calls = facts.calls_in(facts.site(node).scope)
    moved = (
        call.receiver
        for call in calls
        if (asked := facts.conversion(call.node)) and asked.uploads and not asked.non_blocking
    )
    return any(type(facts.tree.parent(sole_binding(facts, each) or each)) is cst.Param for each in moved if each)


def is_one_number(facts: Facts, data: cst.BaseExpression) -> bool:
    value = facts.value(data)
    return (value.items[0] if value.items is not None and len(value.items) == 1 else value).kind is Kind.NUMBER


def _is_range(facts: Facts, data: cst.BaseExpression) -> bool:
    """Whether it is a `range`, perhaps as a list or inside lists of one."""
    parts = plain_elements(data) or []
    if type(data) is cst.ListComp and data.for_in.inner_for_in is None and not data.for_in.ifs:
        parts = [data.for_in.iter] if shape_key(data.elt) == shape_key(data.for_in.target) else []
    if (call := facts.call(data)) is not None and call.qualified in ("builtins.list", "builtins.tuple"):
        parts = call.args
    is_own = call is not None and call.qualified == "builtins.range"
    return is_own or (len(parts) == 1 and _is_range(facts, parts[0]))
