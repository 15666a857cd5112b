"""The attributes and module variables that a file only reads: it neither edits their memory nor lets it get away.

Every file is searched, so each use is judged by what stands around it. A use that is not known to be harmless is not.
"""

from __future__ import annotations

import libcst as cst

from torchlint.knowledge import dtypes, ops
from torchlint.semantic.bindings.sources import assigned
from torchlint.semantic.bindings.variables import owner
from torchlint.semantic.effects.copies import calls
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.summary.calls import may_run_project
from torchlint.syntax.nodes import last_name, path
from torchlint.values import Kind

LENDERS = frozenset({"numpy", "__array__", "data_ptr", "storage", "untyped_storage", "share_memory_", "__dlpack__"})
"""The methods that let other code than torch's write to a tensor's memory."""
_READ_BY = (cst.Comparison, cst.ComparisonTarget, cst.Index, cst.If, cst.FormattedStringExpression)
_READERS = ("builtins.len", "builtins.isinstance", "builtins.print", "builtins.float", "builtins.int")
_SHARE = ops.MAY_SHARE | ops.MAY_SHARE_ANY | set(dtypes.CAST_METHODS)


def only_read_names(facts: Facts) -> set[str]:
    tree, read = facts.tree, set[str]()
    touched = {facts.value(call.argument(1)).text for call in facts.calls_named(["getattr", "setattr", "delattr"])}
    touched |= ops.METADATA

    def judge(name: str, node: cst.BaseExpression) -> None:
        (read if _is_read(facts, node) or _is_set_up(facts, node) else touched).add(name)

    for attribute in tree.of(cst.Attribute):
        if attribute.attr.value not in touched:
            judge(attribute.attr.value, attribute)
    aliases = tree.of(cst.ImportAlias)
    touched.update(last_name(alias.name) for alias in aliases if alias.asname)
    variables = {*facts.tables.definitions.module.variables, *(last_name(alias.name) for alias in aliases)}
    if any(type(statement.names) is cst.ImportStar for statement in tree.of(cst.ImportFrom)):
        variables |= read  # It may bring in a variable that has an attribute's name.
    for name in tree.of(cst.Name):
        if name.value in variables and name.value not in touched and _is_variable(facts, name):
            judge(name.value, name)
    return read - touched


def _is_variable(facts: Facts, name: cst.Name) -> bool:
    """Whether it may be a variable of the module or an import, and is no attribute, keyword or parameter's name."""
    parent = facts.tree.parent(name)
    if getattr(parent, "attr", None) is name or getattr(parent, "keyword", None) is name:
        return False
    return type(parent) is not cst.Param or parent.name is not name


def _is_read(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether the expression around the node takes only its numbers, or a view whose numbers are taken."""
    parent = facts.tree.parent(node)
    match parent:
        case cst.Subscript():
            return _is_read(facts, parent)
        case cst.Attribute():
            if parent.attr.value in ops.METADATA - LENDERS:
                return True
            call = facts.call(facts.tree.parent(parent))
            if call is not None and call.node.func is parent:
                return call.name in ops.METHODS and not call.callees and _only_reads(facts, call)
            return parent.attr.value in calls.VIEW_ATTRIBUTES and _is_read(facts, parent)
        case cst.Arg():
            call = facts.call(facts.tree.parent(parent))
            return call is not None and (call.qualified in _READERS or (bool(call.op) and _only_reads(facts, call)))
        case cst.Element():
            group = facts.tree.parent(parent)
            return group is not None and type(facts.tree.parent(group)) is cst.Arg and _is_read(facts, group)
        case cst.BinaryOperation():
            return facts.value(parent).kind is not Kind.SEQUENCE
        case cst.UnaryOperation():
            return type(parent.operator) is not cst.Plus
        case cst.AugAssign():
            return parent.value is node and facts.value(parent.target).kind is not Kind.SEQUENCE
        case cst.ImportAlias():
            return True
    return type(parent) in _READ_BY


def _only_reads(facts: Facts, call: Call) -> bool:
    if call.name in LENDERS or ops.is_in_place(call.name) or "out" in call.keywords or "inplace" in call.keywords:
        return False
    if type(facts.tree.parent(call.node)) is cst.Expr:
        return False  # It is there for its effect, as an array's `sort` is.
    is_new = call.name not in _SHARE and call.name not in ops.MOVES
    return is_new or _is_upload(facts, call) or _is_read(facts, call.node)


def _is_upload(facts: Facts, call: Call) -> bool:
    """Also where the receiver is an import, which the file by itself does not take for a tensor."""
    if (asked := facts.conversion(call.node)) is not None:
        return asked.uploads
    device = call.keywords.get("device") or next(iter(call.args), None)
    return call.name == "cuda" or (call.name == "to" and device is not None and not calls.may_be_cpu(facts, device))


def _is_set_up(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether the node is given new memory, or its first numbers, by the code that makes its module or its object."""
    tree, target = facts.tree, node
    while type(parent := tree.parent(target)) is cst.Subscript:
        target = parent
    if type(parent) not in (cst.AssignTarget, cst.AnnAssign) or (value := assigned(facts, target)) is None:
        return False
    scope = owner(facts, node)
    if type(node) is cst.Attribute:
        is_maker = scope.name == "__init__" and path(node.value) == "self"
    else:
        is_own = target is node or not _may_be_in_use(facts, node)
        is_maker = scope.parent is None and facts.site(node).loop is None and is_own
    return is_maker and (target is not node or _is_new_memory(facts, value))


def _may_be_in_use(facts: Facts, variable: cst.BaseExpression) -> bool:
    """Whether a module's variable is another file's, or code that reads it may have run before this point."""
    earlier = facts.calls_in(facts.tables.definitions.module)
    return facts.value(variable).kind is not Kind.TENSOR or any(
        facts.tree.order(call.node) < facts.tree.order(variable) and may_run_project(facts, call) for call in earlier
    )


def _is_new_memory(facts: Facts, node: cst.BaseExpression) -> bool:
    if type(node) is cst.Subscript:
        return _is_new_memory(facts, node.value)
    if isinstance(node, (cst.List, cst.Tuple)):
        return all(
            facts.value(part.value).kind is Kind.NUMBER or _is_new_memory(facts, part.value) for part in node.elements
        )
    if (call := facts.call(node)) is None:
        return type(node) is cst.BinaryOperation and facts.value(node).kind in (Kind.TENSOR, Kind.ARRAY)
    if calls.pins(facts, call) or call.name in LENDERS or call.name in calls.BORROWERS or "out" in call.keywords:
        return False
    if (operand := calls.shared_operand(call)) is not None:
        return _is_new_memory(facts, operand)
    return (bool(call.op) and call.name not in _SHARE) or (
        call.qualified.startswith("numpy.") and "mmap_mode" not in call.keywords
    )
