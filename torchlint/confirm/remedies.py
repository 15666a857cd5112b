"""Why a traced sync happened and what takes it away, from the op, the library frames and the code of its line."""

from __future__ import annotations

import linecache
import re
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import libcst as cst

from torchlint.confirm.child.protocol import ANOMALY_CHECK, LibraryFrame, TracedWait
from torchlint.confirm.expressions import ask_at
from torchlint.confirm.frames import short_name
from torchlint.evidence.counts import Counts
from torchlint.knowledge import advice, ops
from torchlint.knowledge.advice import ANOMALY_OFF
from torchlint.knowledge.ops import Cause
from torchlint.plan.model import ChangeKind
from torchlint.semantic.effects import remedies
from torchlint.semantic.effects.copies.guards import can_be_non_blocking
from torchlint.semantic.effects.syncs import TESTS, is_stop_test
from torchlint.semantic.effects.transfers import content_of, data_of
from torchlint.semantic.facts import Facts


class Remedy(NamedTuple):
    advice: str
    """A sentence without its full stop."""
    removes: bool = True
    """False where the sync may well have to stay."""

    @property
    def kind(self) -> ChangeKind:
        return ChangeKind.MODE if self.advice == ANOMALY_OFF else ChangeKind.SYNC

    @property
    def only_passes_flag(self) -> bool:
        """Whether all that it asks for is `non_blocking=True`."""
        return self.advice in (advice.NON_BLOCKING, _NON_BLOCKING_IF_SAFE)


# Frames that only hand a call on.
_PLUMBING = re.compile(
    r"torch/(_\w+|overrides|utils/_\w+|autograd/\w+|_dynamo/\w+|nested/_internal/ops|nn/modules/(module|container))\.py"
    r"|torch/(cuda/(__init__|streams)|accelerator/__init__)\.py"
    r"|(contextlib|copy|threading|runpy)\.py|<"
)
# The Python halves of torch's own ops.
_OP_FILES = ("torch/functional.py", "torch/nn/functional.py", "torch/nn/modules/loss.py")
_PROGRESS_BAR = "Leave out `prog_bar=True` in each `self.log`"
PUT_OFF = {advice.NO_PROGRESS_BAR + ending: _PROGRESS_BAR for ending in ("", advice.WAIT_FIRST)}
"""By a finding's advice, the remedy of the syncs that its call leaves for a library to make later."""
_MOVE_WEIGHTS = "Weights have to be copied once: move or load the module before the steps, and leave it on the GPU"
_IN_LIBRARY = "The library syncs: look in the frame that is named for an option, or call it less often"
_NON_BLOCKING_IF_SAFE = advice.NON_BLOCKING + advice.IF_SAFE
_UPLOAD_FIRST = "Keep its CPU operand on the GPU, or upload that first with `.to(device, non_blocking=True)`"
_MAY_STAY = {advice.STOP_LATER, advice.DECIDE, advice.COPY_LESS, advice.NO_OTHER_FORM, _MOVE_WEIGHTS, _IN_LIBRARY}
# By the library frames, innermost first, each as a line `file:function:code`. The first that matches holds.
_IN_LIBRARIES = {
    r"torch/distributions/distribution\.py:(__init__|_validate_sample)": (
        "Make the distribution with `validate_args=False`, or call `Distribution.set_default_validate_args(False)`"
    ),
    r"torch/distributions/normal\.py:sample": advice.RSAMPLE,
    r"torch/distributions/multivariate_normal\.py:__init__": advice.SCALE_TRIL,
    r"torch/amp/grad_scaler\.py:_maybe_opt_step": advice.FUSE_OPTIMIZER,
    r"torch/amp/grad_scaler\.py:get_scale": "If the scale is only logged, call `get_scale` every n steps",
    r"(torch/serialization|safetensors/torch)\.py:_?save": "Save less often",
    r"torch/optim/lr_scheduler\.py:step": advice.PLATEAU,
    r"torch/optim/swa_utils\.py:update_parameters": advice.OWN_AVERAGE,
    r"torch/optim/optimizer\.py:_get_value": "Keep the `step` tensors of the optimizer's state on the CPU",
    r"torch/nn/modules/batchnorm\.py:forward:.*num_batches_tracked": advice.MOMENTUM,
    r".*:_detect_is_causal_mask:(?s:.*):memory = self\.encoder": advice.IS_CAUSAL["src_is_causal"],
    r".*:_detect_is_causal_mask:.*\n.*:tgt_is_causal =": advice.IS_CAUSAL["tgt_is_causal"],
    r"torch/nn/modules/transformer\.py:_detect_is_causal_mask": advice.IS_CAUSAL["is_causal"],
    r"torch/nn/utils/clip_grad\.py:": advice.NO_NORM_TEST,
    r"torch/nn/utils/rnn\.py:pa(ck|d)_.*sorted": advice.SORT_BATCHES,
    r"torch/distributed/distributed_c10d\.py:\w+_object": advice.SEND_TENSOR,
    r"torch/nn/modules/_functions\.py:forward": (
        "Use `BatchNorm` in place of `SyncBatchNorm`, if the statistics of one rank's batch will do"
    ),
    r"torch/distributed/fsdp/_runtime_utils\.py:_unshard": "Pass `limit_all_gathers=False`, if memory allows",
    r"torch/distributed/distributed_c10d\.py:barrier": advice.NO_BARRIER,
    r"(torch/utils/tensorboard|tensorboardX|wandb|mlflow)/|logging/__init__\.py:": advice.LOG_RARELY,
    r"torchmetrics/functional/classification/\w+\.py:\w+_validation": advice.UNCHECKED_METRIC,
    r"(lightning/pytorch|pytorch_lightning)/core/module\.py:__to_tensor": advice.LOG_TENSOR,
    r"(lightning/pytorch|pytorch_lightning)/.*/logger_connector\.py:log_metrics": "Raise `log_every_n_steps`",
    r"(lightning/pytorch|pytorch_lightning)/.*/result\.py:metrics": _PROGRESS_BAR,
    r"transformers/trainer\.py:.*logging_nan_inf_filter": (
        "Set `logging_nan_inf_filter=False`, which lets a loss of NaN show in the log"
    ),
    r"transformers/trainer\.py:_maybe_log_save_evaluate:.*item\(": "Raise `logging_steps`",
    r"accelerate/data_loader\.py:__iter__|transformers/trainer\.py:_prepare_input": (
        "Set `non_blocking=True` in Accelerate's `DataLoaderConfiguration`, or in a Trainer's `accelerator_config`"
    ),
    r"torch/nn/modules/module\.py:(_apply|_load_from_state_dict)": _MOVE_WEIGHTS,
}
_TRUTHS = TESTS | {"__bool__", "__contains__"}
_SUBSCRIPTS = ("__getitem__", "__setitem__")
_TAKE_FLAG = ("to", "cuda", "copy_", "_foreach_copy_")
# For where the code of the line tells no more.
_READS = {
    **dict.fromkeys(_TRUTHS, advice.DECIDE),
    **dict.fromkeys(("__repr__", "__format__"), advice.FORMAT_LATER),
    **dict.fromkeys(("__index__", *_SUBSCRIPTS, *ops.TAKES_SIZES, *ops.FACTORIES), advice.PLAIN_SIZES),
    **dict.fromkeys(ops.TAKES_VALUE, advice.PASS_NUMBER),
    **advice.FOR_VALUE,
    **dict.fromkeys(ops.FROM_DATA, advice.STACK),
}
_UPLOADS = {
    "__getitem__": advice.INDEX_ON_DEVICE,
    "__setitem__": "Have the index and the stored value on the GPU. A Python number can go in by `fill_`",
    **dict.fromkeys(_TAKE_FLAG, _NON_BLOCKING_IF_SAFE),
    **dict.fromkeys(ops.UPLOADS_OPERANDS, advice.SCALAR_ON_DEVICE),
    **dict.fromkeys((*ops.FROM_DATA, "new_tensor", "new"), advice.NUMBER_OR_MOVE),
}


def _code(frame: LibraryFrame) -> str:
    """With the next row, since a truth test is charged to the `if (` above it."""
    if frame.row < 0:
        # It is a profiler's, and its file may be anything on this machine.
        return ""
    return " ".join(linecache.getline(frame.filename, frame.row + below).strip() for below in (0, 1))


def library_frame(wait: TracedWait) -> LibraryFrame | None:
    """The innermost frame that has a say in the sync."""
    frames = [frame for frame in wait.via if not _PLUMBING.match(short_name(frame))]
    return min(frames, key=lambda frame: short_name(frame) in _OP_FILES, default=None)


def cause_of(wait: TracedWait) -> str:
    """The cause of a sync, in a few words."""
    return f"{wait.cause} in backward" if wait.is_backward else wait.cause


def remedy_for(wait: TracedWait, counts: Counts, flagged: str = "") -> Remedy:
    """`counts` are those of its line, and `flagged` is the advice of a confirmed finding there."""
    if counts.guards:
        return Remedy(
            "Leave it: without this sync, a copy or another stream would race with a use of its memory", False
        )
    if wait.op == ANOMALY_CHECK:
        return Remedy(ANOMALY_OFF)
    # The run has shown that no copy counts on it.
    return library_remedy(wait) or (_remedy(flagged.removesuffix(advice.WAIT_FIRST)) if flagged else op_remedy(wait))


def _remedy(advice: str) -> Remedy:
    return Remedy(advice, advice not in _MAY_STAY)


def known_remedy(frames: Iterable[LibraryFrame]) -> Remedy | None:
    """For a sync that is known by the library frames around it, which are given innermost first."""
    text = "\n".join(f"{short_name(frame)}:{frame.function}:{_code(frame)}" for frame in frames)
    known = (sentence for start, sentence in _IN_LIBRARIES.items() if re.search(f"^(?:{start})", text, re.MULTILINE))
    return next(map(_remedy, known), None)


def library_remedy(wait: TracedWait) -> Remedy | None:
    """None for a sync that the project's line makes itself."""
    frame = library_frame(wait)
    is_own = frame is None or short_name(frame) in _OP_FILES or wait.is_backward
    return known_remedy(wait.via) or (None if is_own else _remedy(_IN_LIBRARY))


def op_remedy(wait: TracedWait) -> Remedy:
    if wait.is_backward:
        op = wait.op.partition("Backward")[0]
        return Remedy(f"The backward pass of `{op}` syncs: use another op for it, if one gives the same result", False)
    if Cause(wait.cause) is Cause.EXPLICIT:
        return Remedy("Remove the sync only if no clock, other stream or non-blocking copy counts on it", False)
    return _remedy(ask_at(wait.at, partial(advice_from_code, wait)) or _from_op(wait))


def advice_from_code(wait: TracedWait, facts: Facts, node: cst.BaseExpression) -> str | None:
    cause, call = Cause(wait.cause), facts.call(node)
    if wait.op in _SUBSCRIPTS and type(node) is cst.Subscript:
        return remedies.for_index(facts, node) or (
            remedies.for_selection(facts, node) if cause is Cause.SHAPE else None
        )
    if wait.op in _TRUTHS or (cause is Cause.DOWNLOAD and is_stop_test(facts, node)):
        return remedies.for_test(facts, node)
    if cause is Cause.READ and wait.op in ("item", "tolist", "__float__", "__int__"):
        return remedies.for_read(facts, node)
    if cause is Cause.DOWNLOAD:
        return advice.COLLECT_TENSORS if remedies.is_collected(facts, node) else None
    if cause is not Cause.UPLOAD or call is None:
        return None
    maker = call if data_of(call) is not None else facts.call(facts.value(call.receiver).origin)
    if maker is not None and (data := content_of(facts, maker)) is not None:
        return remedies.for_data(facts, data, node)
    return advice.NON_BLOCKING if call.name in _TAKE_FLAG and can_be_non_blocking(facts, call) else None


def _from_op(wait: TracedWait) -> str:
    op = wait.op.replace("linalg_", "linalg.")
    match Cause(wait.cause):
        case Cause.DOWNLOAD:
            return advice.COPY_LESS
        case Cause.UPLOAD:
            return _UPLOADS.get(op, _UPLOAD_FIRST + advice.IF_SAFE)
        case _ if op in ops.BACKWARD_WAITS:
            return advice.ADD_LOGARITHMS
        case _ if op in ops.CHECKS_STD:
            return advice.OWN_NOISE
        case _ if op in advice.FOR_CHECK:
            return advice.FOR_CHECK[op]
        case _ if op in advice.FOR_SHAPE:
            return advice.FOR_SHAPE[op]
        case cause if cause is Cause.CHECK or ops.WAITS.get(op) is Cause.CHECK or op in ops.UNSEEN_WAITS:
            return advice.NO_OTHER_FORM
        case Cause.SHAPE:
            return advice.KEEP_SHAPE
    return _READS.get(op, advice.KEEP_ON_DEVICE)
