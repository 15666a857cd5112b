"""Python code that waits out of sight: in torch's modules and utilities, in loggers and in metrics."""

from __future__ import annotations

from collections.abc import Callable

import libcst as cst

from torchlint.findings import Severity
from torchlint.knowledge import dtypes, layers, names
from torchlint.knowledge.advice import (
    FUSE_OPTIMIZER,
    IS_CAUSAL,
    LOG_RARELY,
    LOG_TENSOR,
    MOMENTUM,
    NO_NORM_TEST,
    NO_PROGRESS_BAR,
    OWN_AVERAGE,
    PLATEAU,
    SORT_BATCHES,
    UNCHECKED_METRIC,
)
from torchlint.knowledge.kernels import KERNELS, LENGTH_KEYWORDS, LENGTH_POSITIONS
from torchlint.knowledge.switches import Switch
from torchlint.rules.hidden_sync.waits import Wait, is_error_caught
from torchlint.semantic.bindings.chains import makers
from torchlint.semantic.bindings.sources import definition
from torchlint.semantic.effects.places import on_device
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import has_switch
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.placement import place_of_device
from torchlint.semantic.model.scopes import Class
from torchlint.syntax.nodes import last_name, path, words
from torchlint.values import Kind, Place, Role

_LOGGED = Wait("to read the tensor that it is given", LOG_RARELY)
_PASS_LENGTH = "Work it out once for the batch, outside the layers and on the CPU if you can, and pass a Python `int`"
_LIST_SIZES = "Read the sizes with one `.tolist()`, after stacking them if there are several tensors"
_NO_SCALER = "Remove the scaler: bfloat16 has the range of float32. A step whose gradients overflow is then not skipped"
_NO_NAN_TEST = (
    'Make the metric with `nan_strategy="disable"`, if your torchmetrics has that. A NaN then reaches the result'
)
_OWN_MEAN = "Add up `value.detach() * weight` and the weights yourself, and divide when the mean is shown"
_AGGREGATORS = ("MeanMetric", "SumMetric", "MaxMetric", "MinMetric", "CatMetric", "RunningMean", "RunningSum")
# Each mask that a layer compares with the causal one, and the flag that spares that, by keyword and by position.
_TESTED_MASKS = {
    "TransformerEncoder": [(("mask", 1), ("is_causal", 3))],
    "TransformerDecoder": [(("tgt_mask", 2), ("tgt_is_causal", 6))],
    "Transformer": [(("src_mask", 2), ("src_is_causal", 8)), (("tgt_mask", 3), ("tgt_is_causal", 9))],
}


def library_wait(facts: Facts, call: Call) -> Wait | None:
    found = _BY_NAME[call.name](facts, call) if call.name in _BY_NAME else None
    found = found or _takes_length(facts, call)
    if found is None and (call.runs_model or call.name == "update") and not call.callees:
        return _of_module(facts, call)
    return found or (
        _checks_labels(facts, call, call) if call.qualified.startswith("torchmetrics.functional.") else None
    )


def _takes_length(facts: Facts, call: Call) -> Wait | None:
    if call.name not in LENGTH_POSITIONS and (LENGTH_KEYWORDS.isdisjoint(call.keywords) or call.name not in KERNELS):
        return None
    given = [value for keyword, value in call.keywords.items() if keyword in LENGTH_KEYWORDS]
    # Other builds of these kernels have the tensors of offsets in those positions.
    placed = (call.args[at] for at in LENGTH_POSITIONS.get(call.name, ()) if at < len(call.args))
    given += (each for each in placed if facts.value(each).rank == 0 or "max" in words(last_name(each)))
    if not any(on_device(facts, each) for each in given):
        return None
    return Wait("when the attention kernel reads this tensor as its longest length", _PASS_LENGTH)


def _size(facts: Facts, call: Call) -> Wait | None:
    waits = call.qualified == "torch.Size" and bool(call.args) and on_device(facts, call.args[0])
    return Wait("to read each element of the tensor", _LIST_SIZES) if waits else None


def _is_set(facts: Facts, call: Call, keyword: str, value: bool) -> bool:
    return facts.value(call.keywords.get(keyword)).const is value


def _holds_tensor(facts: Facts, node: cst.BaseExpression | None) -> bool:
    shown = node and definition(facts, node)
    if (made := facts.call(shown)) is not None and made.qualified == "builtins.dict":
        return any(on_device(facts, value) for value in made.keywords.values())
    if type(shown) is cst.Dict:
        return any(_holds_tensor(facts, part.value) for part in shown.elements if type(part.value) is not cst.Dict)
    return on_device(facts, node) or facts.value(node).role is Role.OUTPUT


def _scalar(facts: Facts, call: Call) -> Wait | None:
    given = call.args[1] if len(call.args) > 1 else call.keywords.get("scalar_value", call.keywords.get("value"))
    return _LOGGED if not call.callees and _holds_tensor(facts, given) else None


def _log(facts: Facts, call: Call) -> Wait | None:
    if call.qualified == "wandb.log":
        return _LOGGED if call.args and _holds_tensor(facts, call.args[0]) else None
    owner = facts.value(call.receiver).const
    if not isinstance(owner, Class) or "LightningModule" not in owner.lineage() or call.callees:
        return None
    if facts.value(call.argument(2, "value")).kind is Kind.NUMBER and last_name(call.argument(2, "value")) != "item":
        return Wait("to upload a Python number", LOG_TENSOR, Severity.INFO)
    if _is_set(facts, call, "prog_bar", True) and not _is_set(facts, call, "on_step", False):
        is_each_step = call.site.scope.name == "training_step" or _is_set(facts, call, "on_step", True)
        why = "when the progress bar shows the value"
        return Wait(why, NO_PROGRESS_BAR, Severity.INFO) if is_each_step else None
    return None


def _step(facts: Facts, call: Call) -> Wait | None:
    made = makers(facts, call.receiver) if call.args else []
    if any(maker.name == "ReduceLROnPlateau" for maker in made) and on_device(facts, call.args[0]):
        return Wait("to read the metric", PLATEAU)
    scalers = [maker for maker in made if maker.name == "GradScaler"]
    is_named = not made and len(call.args) == 1 and last_name(call.receiver).endswith("scaler") and not call.callees
    if not (scalers or is_named) or any(_is_set(facts, scaler, "enabled", False) for scaler in scalers):
        return None
    optimizers = [maker for maker in makers(facts, call.args[0]) if maker.qualified.startswith("torch.optim.")]
    if optimizers and not any(maker.unpacks_keywords for maker in optimizers):
        if any("fused" in maker.keywords and not _is_set(facts, maker, "fused", False) for maker in optimizers):
            return None
    elif has_switch(facts, Switch.FUSES_OPTIMIZER):
        return None
    why = "to look for gradients that overflowed"
    if _only_casts_to_bfloat16(facts, call, scalers):
        return Wait(why, _NO_SCALER)
    if all(maker.name in layers.FUSED_OPTIMIZERS for maker in optimizers):
        return Wait(why, FUSE_OPTIMIZER)
    return Wait(why, "Train in bfloat16, with no scaler", Severity.INFO)


def _only_casts_to_bfloat16(facts: Facts, step: Call, scalers: list[Call]) -> bool:
    """Whether each `autocast` of the function asks for it, and no flag of the scaler's own can turn that off."""
    casts = [call for call in facts.calls_in(step.site.scope) if call.name == "autocast"]
    flags = {path(cast.keywords.get("enabled")) for cast in casts} | {"True"}
    is_on = all("enabled" not in it.keywords or path(it.keywords["enabled"]) in flags - {None} for it in scalers)
    return bool(casts) and is_on and all(facts.value(cast.keywords.get("dtype")).dtype == "bfloat16" for cast in casts)


def _pack(facts: Facts, call: Call) -> Wait | None:
    waits = _is_set(facts, call, "enforce_sorted", False)
    return (
        Wait(
            "to upload the order of the lengths",
            SORT_BATCHES,
            Severity.INFO,
        )
        if waits
        else None
    )


def _clip(facts: Facts, call: Call) -> Wait | None:
    waits = _is_set(facts, call, "error_if_nonfinite", True) and not is_error_caught(facts, call.node)
    return Wait("to test the norm", NO_NORM_TEST, Severity.INFO) if waits else None


def _average(facts: Facts, call: Call) -> Wait | None:
    """A counter on the device is read twice. One on the host is uploaded: with `avg_fn`, once for each tensor."""
    for maker in makers(facts, call.receiver):
        device = maker.argument(1, "device") if maker.name == "AveragedModel" else None
        if device is not None and facts.value(device).kind is not Kind.NONE:
            is_on_host = place_of_device(device, facts.value(device)) is Place.HOST
            return None if is_on_host else Wait("to test its counter", OWN_AVERAGE)
        if maker.name == "AveragedModel" and maker.argument(2, "avg_fn") is not None:
            return Wait("to upload its counter for each parameter", OWN_AVERAGE)
    return None


def _suppress(facts: Facts, call: Call) -> Wait | None:
    waits = call.qualified.startswith("torchvision.") and on_device(facts, call.subject)
    advice = "For several images or classes, call `batched_nms` once, with each box's group as `idxs`"
    return Wait("to count the boxes that it keeps", advice, Severity.INFO) if waits else None


def _of_module(facts: Facts, call: Call) -> Wait | None:
    held = call.receiver if call.name == "update" else call.node.func
    layer = facts.value(held).text
    if layer in _TESTED_MASKS and not call.unpacks_keywords:
        given = dict(enumerate(call.args)) | call.keywords
        for mask, flag in _TESTED_MASKS[layer]:
            is_masked = any(name in given and facts.value(given[name]).kind is not Kind.NONE for name in mask)
            if is_masked and not any(name in given for name in flag):
                return Wait("to test whether the mask is causal", IS_CAUSAL[flag[0]])
    elif layer.startswith("BatchNorm") and "momentum" in facts.source.text:
        made = makers(facts, held)
        if made and all(facts.value(maker.keywords.get("momentum")).kind is Kind.NONE for maker in made):
            return Wait("to read its counter, as it has `momentum=None`", MOMENTUM, Severity.INFO)
    elif "torchmetrics" in facts.tables.imported:
        made = [maker for maker in makers(facts, held) if maker.qualified.startswith("torchmetrics.")]
        return (_looks_for_nan(facts, made[0], call) or _checks_labels(facts, made[0], call)) if made else None
    return None


def _looks_for_nan(facts: Facts, metric: Call, use: Call) -> Wait | None:
    if metric.name not in _AGGREGATORS or metric.unpacks_keywords:
        return None
    strategy = metric.argument(metric.name.startswith("Running"), "nan_strategy")
    may_be_off = strategy is not None and facts.value(strategy).const in ("disable", None)
    if may_be_off or not _holds_tensor(facts, use.args[0] if use.args else use.keywords.get("value")):
        return None
    # Without the test, `MeanMetric` ignores its weights.
    is_weighted = len(use.args) > 1 or "weight" in use.keywords
    return Wait("to look for NaN", _OWN_MEAN if is_weighted else _NO_NAN_TEST)


def _checks_labels(facts: Facts, metric: Call, use: Call) -> Wait | None:
    """Of several classes it checks the labels only if the predictions are labels too."""
    name = metric.name.lower().replace("_", "")
    if name not in names.LABEL_METRICS or metric.unpacks_keywords or not use.args:
        return None
    is_binary = name.startswith(("binary", "multilabel")) or facts.value(metric.keywords.get("task")).const in (
        "binary",
        "multilabel",
    )
    is_checked = is_binary or dtypes.loosen(facts.value(use.args[0]).dtype) == dtypes.INTEGRAL
    if is_checked and ("validate_args" not in metric.keywords or _is_set(facts, metric, "validate_args", True)):
        return Wait("to check its labels", UNCHECKED_METRIC)
    return None


_BY_NAME: dict[str, Callable[[Facts, Call], Wait | None]] = {
    **dict.fromkeys(("add_scalar", "add_scalars", "add_histogram", "log_metric"), _scalar),
    **dict.fromkeys(("pack_padded_sequence", "pack_sequence"), _pack),
    "log": _log,
    "step": _step,
    "clip_grad_norm_": _clip,
    "update_parameters": _average,
    "nms": _suppress,
    "Size": _size,
}
