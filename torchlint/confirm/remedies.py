"""Why a traced sync happened and what takes it away, from the op and the library frames alone."""

from __future__ import annotations

import linecache
import re
from typing import NamedTuple

from torchlint.confirm.child.protocol import ANOMALY_CHECK, LibraryFrame, Wait
from torchlint.confirm.frames import short_name
from torchlint.evidence.counts import Counts
from torchlint.knowledge import advice, ops
from torchlint.knowledge.ops import Cause


class Remedy(NamedTuple):
    advice: str
    """A sentence without its full stop."""
    removes: bool = True
    """False where the sync may well have to stay."""


# Frames that only hand a call on.
_PLUMBING = re.compile(
    r"torch/(_\w+|overrides|utils/_\w+|autograd/\w+|_dynamo/\w+|nested/_internal/ops|nn/modules/(module|container))\.py"
    r"|(contextlib|copy|threading|runpy)\.py|<"
)
# The Python halves of torch's own ops.
_OP_FILES = ("torch/functional.py", "torch/nn/functional.py", "torch/nn/modules/loss.py")
_PROGRESS_BAR = f"{advice.NO_PROGRESS_BAR} in each `self.log`"
PUT_OFF = {advice.NO_PROGRESS_BAR: _PROGRESS_BAR}
"""By a finding's advice, the remedy of the syncs that its call leaves for a library to make later."""
# By `file:function:code` of any library frame. The first that matches holds.
_IN_LIBRARIES = {
    r"torch/distributions/distribution\.py:(__init__|_validate_sample)": (
        "Make the distribution with `validate_args=False`, or call `Distribution.set_default_validate_args(False)`"
    ),
    r"torch/distributions/normal\.py:sample": advice.RSAMPLE,
    r"torch/distributions/multivariate_normal\.py:__init__": advice.SCALE_TRIL,
    r"torch/amp/grad_scaler\.py:_maybe_opt_step": advice.FUSE_OPTIMIZER,
    r"torch/amp/grad_scaler\.py:get_scale": "Call `get_scale` every n steps",
    r"(torch/serialization|safetensors/torch)\.py:": "Save less often",
    r"torch/optim/lr_scheduler\.py:step": advice.PLATEAU,
    r"torch/optim/swa_utils\.py:update_parameters": advice.HOST_COUNTER,
    r"torch/optim/optimizer\.py:_get_value": "Make the optimizer with `fused=True` or `capturable=True`",
    r"torch/nn/modules/batchnorm\.py:forward": advice.MOMENTUM,
    r"torch/nn/modules/transformer\.py:_detect_is_causal_mask": advice.IS_CAUSAL,
    r"torch/nn/utils/clip_grad\.py:": advice.NO_NORM_TEST,
    r"torch/nn/utils/rnn\.py:pa(ck|d)_": advice.SORT_BATCHES,
    r"torch/distributed/distributed_c10d\.py:\w+_object": advice.SEND_TENSOR,
    r"torch/nn/modules/_functions\.py:forward": "Use `BatchNorm` in place of `SyncBatchNorm`, if a rank's batch allows",
    r"torch/distributed/fsdp/_runtime_utils\.py:_unshard": "Pass `limit_all_gathers=False`, if memory allows",
    r"torch/distributed/distributed_c10d\.py:barrier": advice.NO_BARRIER,
    r"(torch/utils/tensorboard|tensorboardX|wandb|mlflow)/|logging/__init__\.py:": advice.LOG_RARELY,
    r"torchmetrics/functional/classification/\w+\.py:\w+_validation": advice.UNCHECKED_METRIC,
    r"(lightning/pytorch|pytorch_lightning)/core/module\.py:__to_tensor": advice.LOG_TENSOR,
    r"(lightning/pytorch|pytorch_lightning)/.*/logger_connector\.py:log_metrics": "Raise `log_every_n_steps`",
    r"(lightning/pytorch|pytorch_lightning)/.*/result\.py:metrics": _PROGRESS_BAR,
    r"transformers/trainer\.py:.*logging_nan_inf_filter": "Set `logging_nan_inf_filter=False`",
    r"transformers/trainer\.py:_maybe_log_save_evaluate:.*item\(": "Raise `logging_steps`",
    r"accelerate/data_loader\.py:__iter__|transformers/trainer\.py:_prepare_input": (
        "Pin the batches, and set `non_blocking=True` in Accelerate's `DataLoaderConfiguration` or `accelerator_config`"
    ),
}
_READS = {
    **dict.fromkeys(("__bool__", "is_nonzero", "__contains__", "equal", "allclose"), advice.NO_BRANCH),
    **dict.fromkeys(("__repr__", "__format__"), advice.FORMAT_LATER),
    **dict.fromkeys(("__index__", *ops.TAKES_SIZES, *ops.FACTORIES), advice.PLAIN_SIZES),
    **dict.fromkeys(("__getitem__", "__setitem__"), f"{advice.SELECT}, and keep a slice's bounds as Python numbers"),
    **{op: advice.NUMBER_OR_WHERE if op in ops.TAKES_MASK else advice.PASS_NUMBER for op in ops.TAKES_VALUE},
    **dict.fromkeys(ops.FROM_DATA, "Use `torch.stack`"),
}
_UPLOADS = {
    "__getitem__": advice.INDEX_ON_DEVICE,
    "__setitem__": f"{advice.FILL}, by an index that is there too",
    **dict.fromkeys((*ops.FROM_DATA, "new_tensor", "new"), advice.BUILD_AND_MOVE),
}


def _code(frame: LibraryFrame) -> str:
    """With the next row, since a truth test is charged to the `if (` above it."""
    return " ".join(linecache.getline(frame.filename, frame.row + below).strip() for below in (0, 1))


def library_frame(wait: Wait) -> LibraryFrame | None:
    """The innermost frame that has a say in the sync."""
    frames = [frame for frame in wait.via if not _PLUMBING.match(short_name(frame))]
    return min(frames, key=lambda frame: short_name(frame) in _OP_FILES, default=None)


def cause_of(wait: Wait) -> str:
    """In a few words."""
    return f"{wait.cause} in backward" if wait.is_backward else wait.cause


def remedy_for(wait: Wait, counts: Counts, flagged: str = "") -> Remedy:
    """`counts` are those of its line, and `flagged` is the advice of a confirmed finding there."""
    if counts.guards:
        return Remedy("Leave it: without this sync, a non-blocking copy would race with a use of its memory", False)
    if wait.op == ANOMALY_CHECK:
        return Remedy("Switch anomaly detection off: it reads every gradient, to look for NaN")
    return library_remedy(wait) or (Remedy(flagged) if flagged else op_remedy(wait))


def library_remedy(wait: Wait) -> Remedy | None:
    """None for a sync that the project's line makes itself."""
    names = [f"{short_name(frame)}:{frame.function}:{_code(frame)}" for frame in wait.via]
    for pattern, sentence in _IN_LIBRARIES.items():
        if any(re.match(pattern, name) for name in names):
            return Remedy(sentence)
    frame = library_frame(wait)
    if frame is None or short_name(frame) in _OP_FILES or wait.is_backward:
        return None
    return Remedy("The library waits: look in the frame that is named for an option, or call it less often", False)


def op_remedy(wait: Wait) -> Remedy:
    op = wait.op.replace("linalg_", "linalg.")
    if wait.is_backward:
        return Remedy(f"Use an op whose gradient does not wait, as that of `{op.partition('Backward')[0]}` does", False)
    match Cause(wait.cause):
        case Cause.EXPLICIT:
            return Remedy("Remove it only if no clock, other stream or non-blocking download counts on it", False)
        case Cause.DOWNLOAD:
            return Remedy(
                "If the host can do without it for now, keep it on the device and copy once at the end", False
            )
        case Cause.UPLOAD:
            return Remedy(_UPLOADS.get(op, advice.PIN_AND_MOVE))
        case _ if op in ops.BACKWARD_WAITS:
            return Remedy(advice.ADD_LOGARITHMS)
        case _ if op in ops.CHECKS_STD:
            return Remedy(advice.OWN_NOISE)
        case _ if op in advice.FOR_CHECK:
            return Remedy(advice.FOR_CHECK[op])
        case _ if op in advice.FOR_SHAPE:
            return Remedy(advice.FOR_SHAPE[op])
        case cause if cause is Cause.CHECK or ops.WAITS.get(op) is Cause.CHECK or op in ops.UNSEEN_WAITS:
            return Remedy(advice.NO_OTHER_FORM, False)
        case Cause.SHAPE:
            return Remedy(advice.CHOOSE if op == "__setitem__" else advice.KEEP_SHAPE)
    return Remedy(_READS.get(op, advice.KEEP_ON_DEVICE))
