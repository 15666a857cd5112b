"""Choices that one line makes for a whole program, so that they count in whichever of its files they stand."""

from __future__ import annotations

import re
from enum import Enum
from functools import cache

from torchlint.knowledge.patches import replaced_in, replacing

_ARGUMENTS = r"(?:[^][()]|[\[(](?:[^][()]|[\[(](?:[^][()]|[\[(][^][()]*[])])*[])])*[])])*?"
"""The start of a call's arguments, up to any place outside inner brackets."""
_A_GPU = r"(?i:\s*(?:device\s*=\s*)?(?:f?.cuda|(?![\w.]*(?:cpu|host|offload))[\w.]*(?:dev|gpu|cuda|rank)\w*\s*,))"
_BATCH_FIRST = rf"{_ARGUMENTS}batch_first\s*=(?!\s*False)"
_FLAG = r"(?:non_blocking\s*=(?!\s*False)|,\s*(?:True|[\w.]*(?:block|async)\w*)\s*[,)])"


class Switch(str, Enum):
    """The value is the pattern that shows it. Every file is searched, so each branch should start literally."""

    COMPILES = r"compile\b(?<!\bre\.compile)"
    CAPTURES_SCALARS = r"capture_scalar_outputs\W+True"
    CAPTURES_SHAPES = r"capture_dynamic_output_shape_ops\W+True"
    ALLOWS_LOGGING = r"_logg(?:ing_functions|er_methods)\b"
    SKIPS_VALIDATION = r"set_default_validate_args\((?!True)"
    FUSES_OPTIMIZER = r"used(?:(?<=\bfused)[\"']?\s*[=:\]](?!\s*False)|Adam|SGD|LAMB)"
    SPARES_REDUCTIONS = r"_sync\b(?:(?<=\bno_sync)|(?<=_backward_grad_sync))"
    USES_JIT = r"jit\b(?:(?<=torch\.jit)|(?<=import jit))|to_torchscript"
    EXPORTS = (
        r"export(?:(?<=onnx\.export)|(?<=torch\.export)|(?<=import export)|(?<=dynamo_export))|to_onnx|FakeTensorMode"
    )
    USES_FX = r"fx\b(?:(?<=torch\.fx)|(?<=_fx)|(?<=import fx))|create_feature_extractor"
    QUANTISES_BY_FX = r"quantize_fx|prepare_fx|prepare_qat_fx"
    NEEDS_TORCH_1 = r"torch\._six"
    OTHER_BACKEND = r"""["'.](?:mps|xpu|npu)\b"""
    """One that may lack float64, and has no `torch.cuda`."""
    MAKES_ON_DEVICE = r"set_default_tensor_type\(\W*torch\.cuda"
    SETS_DEFAULT_DEVICE = r"set_default_(?:device|tensor_type)|with torch\.device\("
    SETS_DEFAULT_DTYPE = r"set_default_(?:dtype|tensor_type)"
    LEAVES_GRAD_ON = (
        r"set_grad_enabled\((?!False|.*\):|.*\n\s*(?:def |@))|_grad(?:_enabled)?\(.*\)(?:\.__enter__|:\s+yield)"
    )
    RESIZES = r"resize_\(|resize_as_\(|out=(?<=[(\s,]out=)"
    SPARSE_TENSORS = r"sparse(?:(?<=to_sparse)|(?<=torch\.sparse)|(?<=is_sparse)|_\w+_tensor)"
    QUANTISED_TENSORS = r"uant(?:ize_per_|Stub|(?<=is_quant)ized|(?<=torch\.ao\.quant)|(?<=torch\.quant)ization)"
    TENSOR_SUBCLASSES = r"Tensor\):(?:(?<=\(Tensor\):)|(?<=\(torch\.Tensor\):))|__torch_dispatch__|as_subclass"
    SHARDED_TENSORS = r"fully_shard|DTensor|parallelize_module|distributed\._?tensor|fsdp|FSDP"
    TRANSFORMED_TENSORS = r"vmap\b|jacfwd|jvp\b|forward_ad\b|torch\.func\b|functorch"
    """The wrappers of `vmap`, and the duals of forward-mode differentiation, which `no_grad` does not stop."""
    MASKED_ARRAYS = r"np\.ma\b|numpy\.ma\b|import ma\b|masked=True|netCDF4"
    WRAPPED_TENSORS = r"_tensor\((?:(?<=nested_tensor\()|(?<=masked_tensor\()|(?<=distribute_tensor\())|to_mkldnn"
    OBJECT_ARRAYS = r"object(?:(?<=dtype=object)|(?<=astype\(object)|(?<=np\.object)|(?<=dtype=.object))"
    COPIES_ASYNC = rf"non_blocking\b(?!\s*=\s*False)|\.(?:to|cuda|copy_)\({_ARGUMENTS}{_FLAG}"
    DOWNLOADS_ASYNC = (
        rf"\.copy_\((?<!init\.copy_\(){_ARGUMENTS},(?!\s*(?:\)|(?:non_blocking\s*=\s*)?False))"
        rf"|_copy_\({_ARGUMENTS}{_FLAG}|\.to\((?!{_A_GPU}){_ARGUMENTS}{_FLAG}"
        rf"""|non_blocking["']|dict\({_ARGUMENTS}non_blocking|def \w+\({_ARGUMENTS}.cpu["'](?s:.{{,600}}?){_FLAG}"""
    )
    """A non-blocking copy that is not seen to go to a GPU."""
    PINS_BUFFERS = (
        r"\A(?=(?s:.*)pin_memory)(?s:.*?)(?:pin_memory\((?!\)\s*\.(?:to|cuda)\()|HostRegister"
        rf"|(?:empty|zeros|ones|full|tensor|rand|arange)\w*\({_ARGUMENTS}pin_memory\s*=(?!\s*False))"
    )
    """Other than a loader's batches, and than what is pinned only to be uploaded."""
    NEVER_WAITS = (
        r"\A(?=(?s:.*)non_blocking)(?!(?s:.*)(?:synchronize|[Ss]tream|\.wait\w*\(|\.query\())"
        rf"""(?s:.*?)(?:\.to\({_ARGUMENTS}["']cpu["']\)?\s*{_ARGUMENTS}{_FLAG}|pin_memory\s*=\s*True(?s:.*)\.copy_\()"""
    )
    """It starts a copy that needs a wait, and has none. So it counts on a sync that other code happens to make."""
    LOADS_ON_GPU = (
        r"(?:Dataset[\w\[\]]*\)|ollat\w*(?:\([^\n]*)?):(?:\n+[ \t]|[^\n])*?"
        r"(?:\.cuda\(|\.to\([^()]*(?:dev|cuda)|device\s*=(?!\s*.cpu))"
    )
    """In the body of a dataset or of a collator."""
    EDITS_DATASETS = (
        r"(?:ataset|_set|_ds)\.(?:[\w.]+\s*[-+*]?=(?!=)|(?:set|reset|shuffle|update|resample|close|next)\w*\()"
    )
    USES_STREAMS = r"Stream\((?<=[.\s=]Stream\()"
    AUTOCASTS = r"autocast|mixed_precision|precision\W+(?:b?f?p?16)|[bf][fp]16\s*=\s*True"
    DIFFERENTIATES_TWICE = r"create_graph\s*=\s*True|hessian\(|jvp\(|jacfwd\("
    DIFFERENTIATES_IN_CLASS = r"def forward\((?:\n+[ \t]|[^\n])*?(?:autograd\.grad\(|[ (]grad\(|\.backward\()"
    HOOKS_ATTENTION = r"\A(?=(?s:.*)register_forward)(?s:.*)(?i:att(?:n|ention)\w*\.?drop|softmax|nn\.Dropout\))"
    HOOKS_FORWARD = r"register_(?:module_)?forward"
    BUILDS_FAST_ATTENTION = (
        r"nn\.Transformer(?:Encoder)?\b|from torch\.nn[\w.]* import (?:\([^)]*|.*)\bTransformer(?:Encoder)?\b"
        rf"|MultiheadAttention\({_BATCH_FIRST}|Transformer\w+Layer\({_BATCH_FIRST}"
    )
    """A layer of torch's that takes a fast path in `eval()` mode, if no graph is recorded."""
    MASKS_ATTENTION = (
        r"key_padding_mask|src_mask|tgt_mask|attn_mask|enc(?:oder)?\((?:(?:[^(),=]+,){2}[^(),=]+\)|[^()]*\bmask\s*=)"
    )
    """By name, or as an encoder's third argument."""
    SHARES_WEIGHTS = r"\.data\s*=\s*(?:\([^()]*\)|\[[^][]*\]|[\w.])*?\.data\b(?![ \t]*[-+*/.\[@])"
    CATCHES_TORCH_ERRORS = r"except\b[^:]*?(?:RuntimeError|LinAlgError)"
    OWN_MOVES = r"def (?:to|cuda)\((?![^)]*(?:non_blocking|\*\*))"
    """A method of that name that would refuse `non_blocking=`."""
    HANDLES_BUFFERS = (
        r"""buffers\b|AveragedModel|DistributedDataParallel|ccelerate\b|ightning\b|deepspeed|Trainer\b|["']meta["']"""
        r"|to_empty|init_empty_weights|from_pretrained|\.type\((?!\s*(?:\)|[\w.]+\.dtype|torch\.\S*(?i:long|int|bool)))"
    )
    """Code that averages or casts a model's buffers, sends them on every forward pass, or makes them with no data."""
    TUNES_REDUCTIONS = r"static_graph|register_comm_hook|apex\.parallel"
    IMPORTS_BY_NAME = (
        r"importlib|__import__|exec\(|eval\((?<![.\w]eval\()|runpy|pydoc|pkgutil|hydra|instantiate|entry_points"
        r"|hub\.load|trust_remote_code|fromfile|import imp\b"
    )
    UNPICKLES = r"load(?<!json\.load)(?<!yaml\.load)(?!er)|Unpickler|from_pretrained|recv|_object"
    PICKLES = r"save|dump(?<!json\.dump)(?<!yaml\.dump)|Pickler|send|_object"


UNUSUAL = {
    Switch.SPARSE_TENSORS: "sparse tensor",
    Switch.QUANTISED_TENSORS: "quantised tensor",
    Switch.SHARDED_TENSORS: "sharded tensor",
    Switch.TENSOR_SUBCLASSES: "subclass of `Tensor`",
    Switch.WRAPPED_TENSORS: "nested or wrapped tensor",
    Switch.TRANSFORMED_TENSORS: "tensor of `torch.func`",
    Switch.MASKED_ARRAYS: "masked array",
    Switch.OBJECT_ARRAYS: "array of objects",
}
"""The tensors and arrays that lack some ops, each with its name in a message."""

_TOKEN = re.compile(r"\\.|\[\^?.(?:\\.|[^]])*\]|.", re.DOTALL)


def switches_in(code: str) -> tuple[str, ...]:
    """The names of the switches that the code sets. `code` has no comments."""
    found = [switch.name for switch in Switch if any(each.search(code) for each in _branches(switch))]
    return (*found, *map(replacing, sorted(replaced_in(code))))


@cache
def _branches(switch: Switch) -> list[re.Pattern[str]]:
    """The outermost alternatives of a switch's pattern. To search for each in turn is faster than for all at once."""
    found, depth = [""], 0
    for token in _TOKEN.findall(switch.value):
        depth += (token == "(") - (token == ")")
        if token == "|" and not depth:
            found.append("")
        else:
            found[-1] += token
    return list(map(re.compile, found))
