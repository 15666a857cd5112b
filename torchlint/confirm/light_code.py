"""Bounds the syncs of code that has not run, from its text. What is not known to be light has no bound."""

from __future__ import annotations

import ast
import math

from torchlint.confirm.syntax import COMPREHENSIONS, LOOPS, dotted, last_name
from torchlint.knowledge import names, ops

_FREE = names.Names("""
    len range enumerate zip isinstance hasattr getattr setattr list tuple dict set open close flush join append extend
    pop clear items keys values get update strip split makedirs mkdir exists Path time perf_counter monotonic sleep
    step zero_grad set_epoch get_last_lr get_lr state_dict *parameters *buffers *modules no_grad inference_mode seed
    manual_seed empty_cache collect
""")
_READS = names.Names("""
    print format str repr float int bool round min max item tolist numpy cpu cuda to tensor as_tensor synchronize
    barrier write debug info warn warning error log add_scalar set_description set_postfix
""")
"""At most one sync for each argument, or for the receiver."""
_COPIES = names.Names("detach clone contiguous half bfloat16 save* dump*")
_RUNNERS = names.OrPrivate("fit learn train_* sample* rollout* collect_* run*")


def most_syncs(node: ast.AST) -> float:
    """Those of the node itself, without its children."""
    if isinstance(node, (ast.If, ast.IfExp, ast.Assert, ast.FormattedValue)):
        return 1
    if not isinstance(node, ast.Call):
        return 0
    name = last_name(node)
    if name in _READS:
        given = [*node.args, *(each.value for each in node.keywords)]
        return (
            sum(not isinstance(each, (ast.Constant, ast.JoinedStr)) for each in given)
            if given and name not in ops.MOVES
            else 1
        )
    if name in ops.WAITS:
        return 1
    return 0 if name in _FREE or name in ops.FUNCTIONS or name in ops.METHODS or _sets_mode(node) else math.inf


def repeats_work(node: ast.AST, is_recurring: bool) -> bool:
    """Whether it is a loop that may use the device, or a call that stands for one.

    After the last step, a loop may copy or print what is there, as saving a model does.
    """
    if isinstance(node, ast.Call):
        name = last_name(node)
        is_runner = name in names.INFERRING or name in _RUNNERS or name in names.BACKWARDS or name == "train"
        return is_runner and not _sets_mode(node)
    if not isinstance(node, (*LOOPS, *COMPREHENSIONS)):
        return False
    if is_recurring:
        return any(map(most_syncs, ast.walk(node)))
    called = (last_name(each) for each in ast.walk(node) if isinstance(each, ast.Call))
    computes = any(isinstance(each, ast.MatMult) for each in ast.walk(node))
    return computes or not all(
        name != "step" and (name in _FREE or name in _READS or name in _COPIES) for name in called
    )


def _sets_mode(call: ast.Call) -> bool:
    """`model.train()`, unlike `train(model)` and `trainer.train()`."""
    owner, _, name = dotted(call.func).rpartition(".")
    is_plain = all(isinstance(each, ast.Constant) and isinstance(each.value, bool) for each in call.args)
    return name in ("train", "eval") and bool(owner) and is_plain and not call.keywords and "train" not in owner.lower()
