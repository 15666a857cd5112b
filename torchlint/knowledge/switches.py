"""Choices that one line makes for a whole program, so that they count in whichever of its files they stand."""

from __future__ import annotations

import re
from enum import Enum

_ARGUMENTS = r"(?:[^()]|\((?:[^()]|\([^()]*\))*\))*?"
"""The start of a call's arguments, up to any place outside inner brackets."""
_A_GPU = r"(?i:\s*(?:device\s*=\s*)?(?:f?.cuda|(?![\w.]*(?:cpu|host|offload))[\w.]*(?:dev|gpu|cuda|rank)\w*\s*,))"
_FLAG = r"(?:non_blocking\s*=(?!\s*False)|,\s*(?:True|[\w.]*(?:block|async)\w*)\s*[,)])"


class Switch(str, Enum):
    """The value is the pattern that shows it. Every file is searched, which is quickest for a literal start."""

    COMPILES = r"compile\b(?<!\bre\.compile)"
    CAPTURES_SCALARS = r"capture_scalar_outputs\W+True"
    CAPTURES_SHAPES = r"capture_dynamic_output_shape_ops\W+True"
    ALLOWS_LOGGING = r"_logg(?:ing_functions|er_methods)\b"
    SKIPS_VALIDATION = r"set_default_validate_args\((?!True)"
    FUSES_OPTIMIZER = r"used(?:(?<=\bfused)[\"']?\s*[=:\]](?!\s*False)|Adam|SGD|LAMB)"
    SPARES_REDUCTIONS = r"_sync\b(?:(?<=\bno_sync)|(?<=_backward_grad_sync))"
    USES_JIT = r"jit\b(?:(?<=torch\.jit)|(?<=import jit))|to_torchscript"
    EXPORTS = r"export(?:(?<=onnx\.export)|(?<=torch\.export)|(?<=import export)|(?<=dynamo_export))|to_onnx"
    USES_FX = r"fx\b(?:(?<=torch\.fx)|(?<=_fx)|(?<=import fx))|create_feature_extractor"
    OTHER_BACKEND = r"""["'.](?:mps|xpu|npu)\b"""
    """One that may lack float64, and has no `torch.cuda`."""
    MAKES_ON_DEVICE = r"set_default_tensor_type\(\W*torch\.cuda"
    SETS_DEFAULT_DEVICE = r"set_default_(?:device|tensor_type)|with torch\.device\("
    SETS_DEFAULT_DTYPE = r"set_default_(?:dtype|tensor_type)"
    LEAVES_GRAD_ON = r"\n[ \t]*[\w.]*set_grad_enabled\((?!False)|_grad(?:_enabled)?\(.*\)(?:\.__enter__|:\s+yield)"
    SPARSE_TENSORS = r"sparse(?:(?<=to_sparse)|(?<=torch\.sparse)|(?<=is_sparse)|_\w+_tensor)"
    QUANTISED_TENSORS = r"uant(?:ize_per_|Stub|(?<=is_quant)ized|(?<=torch\.ao\.quant)|(?<=torch\.quant)ization)"
    TENSOR_SUBCLASSES = r"Tensor\):(?:(?<=\(Tensor\):)|(?<=\(torch\.Tensor\):))|__torch_dispatch__|as_subclass"
    SHARDED_TENSORS = r"fully_shard|DTensor|parallelize_module|distributed\._?tensor|[fF][sS][dD][pP]"
    TRANSFORMED_TENSORS = r"vmap\b|jacfwd|jvp\b|forward_ad\b|torch\.func\b|functorch"
    """The wrappers of `vmap`, and the duals of forward-mode differentiation, which `no_grad` does not stop."""
    MASKED_ARRAYS = r"ma\b(?:(?<=np\.ma)|(?<=numpy\.ma)|(?<=import ma))|masked=True|netCDF4"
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
    LOADS_ON_GPU = (
        r"(?:Dataset[\w\[\]]*\)|ollat\w*(?:\([^\n]*)?):(?:\n+[ \t]|[^\n])*?"
        r"(?:\.cuda\(|\.to\([^()]*(?:dev|cuda)|device\s*=(?!\s*.cpu))"
    )
    """In the body of a dataset or of a collator."""
    EDITS_DATASETS = (
        r"(?:ataset|_set|_ds)\.(?:[\w.]+\s*[-+*]?=(?!=)|(?:set|reset|shuffle|update|resample|close|next)\w*\()"
    )
    USES_STREAMS = r"Stream\((?<=[.\s=]Stream\()"


_ASSIGNMENT = re.compile(r"\n[ \t]*([\w.]+(?:[ \t]*,[ \t]*[\w.]+)*)[ \t]*=(?!=)")
_ALIAS = re.compile(r"for (\w+) in [^\n]*\bTensor\b|\n[ \t]*(\w+) = [\w.]*\bTensor\n")
_PATCH = r"""(?:setattr|patch|patch\.object)\(\s*(?:["']torch[\w.]*\.(?=\w+["'])|[\w.]*\b(?:%s)\s*,\s*)"""
_PATCHED_NAME = r"""(?:["']?(\w+)["'])?"""
ANY_NAME = "*"


def replacing(name: str) -> str:
    """The switch of a file that replaces torch's function or tensor method of this name, or of `ANY_NAME`."""
    return f"replaces {name}"


def switches_in(code: str) -> tuple[str, ...]:
    """Their names. `code` has no comments."""
    found = [switch.name for switch in Switch if re.search(switch.value, code)]
    return (*found, *map(replacing, sorted(_replaced(code))))


def _replaced(code: str) -> set[str]:
    owners = "|".join(sorted({"torch", "Tensor", *map("".join, _ALIAS.findall(code))}))
    assigned = re.findall(rf"\b(?:{owners})\.(\w+)(?![\w.])", " ".join(_ASSIGNMENT.findall("\n" + code)))
    return {*assigned, *(name or ANY_NAME for name in re.findall(_PATCH % owners + _PATCHED_NAME, code))}
