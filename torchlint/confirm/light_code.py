"""Bounds the syncs of code that has not run, from its text. What is not known to be light has no bound."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable

from torchlint.confirm.syntax import COMPREHENSIONS, LOOPS, dotted, last_name
from torchlint.knowledge import names, ops

IsPlain = Callable[[ast.expr], bool]
"""Whether an expression is known to be no tensor and to hold none."""

_FREE = names.Names("""
    len enumerate zip isinstance hasattr getattr setattr list tuple dict set open close flush join append extend pop
    clear items keys values get strip split makedirs mkdir exists Path time perf_counter monotonic sleep zero_grad
    set_epoch get_last_lr get_lr state_dict *parameters *buffers *modules no_grad inference_mode seed manual_seed
    empty_cache collect
""")
_WAITS_ONCE = names.Names("item tolist numpy cpu cuda to tensor as_tensor synchronize barrier")
_READS_ARGUMENTS = names.Names("""
    print format str repr float int bool round min max range write debug info warn warning error log add_scalar
    set_description set_postfix update step
""")
_SAVES = names.Names("detach clone contiguous half bfloat16 save* dump*")
_RUNNERS = names.OrPrivate("fit learn train train_* sample* rollout* collect_?* run run_*")


def most_syncs(node: ast.AST, is_plain: IsPlain) -> float:
    """The most syncs that the node itself can make, without those of its children."""
    read: list[ast.expr] = []
    match node:
        case ast.If(test=value) | ast.IfExp(test=value) | ast.Assert(test=value) | ast.FormattedValue(value=value):
            read = [value]
        case ast.Subscript(slice=index) if not isinstance(index, ast.Slice):
            read = [index]
        case ast.Call() if last_name(node) in _READS_ARGUMENTS:
            read = [*node.args, *(each.value for each in node.keywords)]
        case ast.Call():
            name = last_name(node)
            if name in _WAITS_ONCE or name in ops.WAITS:
                return 1
            return 0 if name in _FREE or name in ops.FUNCTIONS or name in ops.METHODS or _sets_mode(node) else math.inf
    return sum(not isinstance(each, ast.JoinedStr) and not is_plain(each) for each in read)


def repeats_work(node: ast.AST, is_plain: IsPlain, is_recurring: bool) -> bool:
    """Whether it is a loop that may use the device, or a call that stands for one.

    After the last step, a loop may copy or print what is there, as saving a model does.
    """
    if isinstance(node, ast.Call):
        name = last_name(node)
        return (name in names.INFERRING or name in _RUNNERS or name in names.BACKWARDS) and not _sets_mode(node)
    if not isinstance(node, (*LOOPS, *COMPREHENSIONS)):
        return False
    if is_recurring:
        return any(most_syncs(each, is_plain) for each in ast.walk(node))
    return any(_computes(each, is_plain) for each in ast.walk(node))


def _computes(node: ast.AST, is_plain: IsPlain) -> bool:
    if isinstance(node, ast.Call):
        name = last_name(node)
        return name == "step" or not any(name in kind for kind in (_FREE, _WAITS_ONCE, _READS_ARGUMENTS, _SAVES))
    return isinstance(node, ast.BinOp) and not is_plain(node)


def _sets_mode(call: ast.Call) -> bool:
    """`model.train()`, unlike `train(model)` and `trainer.train()`."""
    owner, _, name = dotted(call.func).rpartition(".")
    is_flag = all(isinstance(each, ast.Constant) and isinstance(each.value, bool) for each in call.args)
    return name in ("train", "eval") and bool(owner) and is_flag and not call.keywords and "train" not in owner.lower()
