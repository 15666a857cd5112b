"""CUDA's autocast, for the tensors that the simulated device holds.

torch keeps the state of a region as it always does. Its dispatch key is switched on for CPU tensors too, and its
kernels, which would pass those by, are replaced with these. So ops inside other ops and in TorchScript are cast too.
"""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet, _ExcludeDispatchKeyGuard

from ..operators import tensors_in
from ..patching import Wrapper, after, around
from .sides import holds


class Policy(Enum):
    LOWER = auto()
    FLOAT32 = auto()
    SET_DTYPE = auto()
    """The op is asked for float32, unless the program has named a dtype."""
    PROMOTE = auto()
    RECURRENT = auto()
    """CUDA gives these to cuDNN, whose autocast is to float16 in any region."""
    BANNED = auto()


# As in torch's ATen/autocast_mode.h, which a test holds them against.
_OPS = {
    Policy.LOWER: """
        _convolution _convolution.deprecated _scaled_dot_product_flash_attention _thnn_fused_gru_cell
        _thnn_fused_lstm_cell addbmm addmm addmv addr baddbmm bmm chain_matmul conv1d conv2d conv3d conv_tbc
        conv_transpose1d conv_transpose2d.input conv_transpose3d.input convolution einsum gru_cell linalg_multi_dot
        linalg_vecdot linear lstm_cell matmul mm mv prelu rnn_relu_cell rnn_tanh_cell scaled_dot_product_attention
    """,
    Policy.FLOAT32: """
        _upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_nearest_exact1d _upsample_nearest_exact2d
        _upsample_nearest_exact3d acos asin binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss
        cosine_similarity dist erfinv exp expm1 frobenius_norm.dim group_norm hinge_embedding_loss huber_loss kl_div
        l1_loss layer_norm log log10 log1p log2 logsumexp margin_ranking_loss mse_loss multi_margin_loss
        multilabel_margin_loss native_layer_norm nll_loss nll_loss2d nuclear_norm nuclear_norm.dim pdist
        poisson_nll_loss pow.Scalar pow.Tensor_Scalar pow.Tensor_Tensor reciprocal renorm rms_norm rsqrt sinh
        smooth_l1_loss soft_margin_loss softplus tan triplet_margin_loss upsample_bicubic2d upsample_bilinear2d
        upsample_linear1d upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_trilinear3d
    """,
    Policy.SET_DTYPE: """
        cumprod cumsum linalg_matrix_norm linalg_matrix_norm.str_ord linalg_vector_norm log_softmax.int norm.Scalar
        norm.ScalarOpt_dim prod prod.dim_int softmax.int sum sum.dim_IntList
    """,
    Policy.PROMOTE: "addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot vdot",
    Policy.RECURRENT: """
        gru.data gru.input lstm.data lstm.input rnn_relu.data rnn_relu.input rnn_tanh.data rnn_tanh.input
    """,
    Policy.BANNED: "binary_cross_entropy",
}
POLICIES = {name: policy for policy, names in _OPS.items() for name in names.split()}

_KEY = DispatchKey.AutocastCUDA
_ON_DEVICE, _ON_HOST = DispatchKeySet(_KEY), DispatchKeySet(DispatchKey.AutocastCPU)
_KERNELS = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]


class _Weights(threading.local):
    def __init__(self) -> None:
        self.casts: dict[tuple[int, torch.dtype, bool], tuple[Tensor, Tensor]] = {}
        """Until the outermost region ends. Each is kept with its source, whose id must not be used again."""


_WEIGHTS = _Weights()


def install() -> None:
    with warnings.catch_warnings():
        # torch warns of a kernel that is replaced.
        warnings.simplefilter("ignore")
        for name, policy in POLICIES.items():
            # An older torch casts fewer ops.
            if policy is Policy.RECURRENT or torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}", _KEY):
                _KERNELS.impl(name, _kernel(name, policy), _KEY.name)  # type: ignore[no-untyped-call]

    @around(torch, "set_autocast_enabled")
    def switch(original: Wrapper, /, *args: Any, **kwargs: Any) -> None:
        original(*args, **kwargs)
        # Outside a region the key is excluded, which outweighs this.
        torch._C._dispatch_tls_set_dispatch_key_included(_KEY, True)

    after(torch, "clear_autocast_cache", lambda: _WEIGHTS.casts.clear())


def apart_from_the_cpus(run: Callable[[], Any], args: Sequence[Any]) -> Any:
    """Run a call within a region of the CPU's autocast, which leaves device tensors alone."""
    if not any(map(holds, tensors_in(args))):
        return run()
    with _ExcludeDispatchKeyGuard(_ON_HOST):
        return run()


def _kernel(name: str, policy: Policy) -> Callable[..., Any]:
    packet, _, overload = name.partition(".")

    def kernel(*args: Any, **kwargs: Any) -> Any:
        op = getattr(getattr(torch.ops.aten, packet), overload or "default")
        with _ExcludeDispatchKeyGuard(_ON_DEVICE):
            if policy is Policy.SET_DTYPE:
                return _with_dtype(op, args, kwargs) if _is_eligible(args[0]) else op(*args, **kwargs)
            if eligible := list(filter(_is_eligible, tensors_in([*args, *kwargs.values()]))):
                dtype = _dtype(policy, eligible)
                args, kwargs = _cast(args, dtype), {key: _cast(value, dtype) for key, value in kwargs.items()}
            return op(*args, **kwargs)

    return kernel


def _is_eligible(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and tensor.dtype is not torch.float64 and holds(tensor)


def _dtype(policy: Policy, eligible: list[Tensor]) -> torch.dtype:
    lower = torch.get_autocast_dtype("cuda")
    match policy:
        case Policy.BANNED:
            raise RuntimeError(
                "binary_cross_entropy and BCELoss are unsafe to autocast, and CUDA rejects them here too. "
                "Use binary_cross_entropy_with_logits or BCEWithLogitsLoss."
            )
        case Policy.RECURRENT:
            return torch.float16 if torch.backends.cudnn.enabled else lower
        case Policy.LOWER:
            return lower
        case Policy.PROMOTE if all(tensor.dtype is lower for tensor in eligible):
            return lower
    return torch.float32


def _with_dtype(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    parameters = op._schema.arguments
    given = {each.name: each.default_value for each in parameters if each.has_default_value()}
    given |= dict(zip((each.name for each in parameters), args, strict=False)) | kwargs
    if "dtype" not in given:
        # `norm` has another overload for it.
        op = op.overloadpacket
    return op(given.pop("self"), **given | {"dtype": given.get("dtype") or torch.float32})


def _cast(value: Any, dtype: torch.dtype) -> Any:
    if isinstance(value, (list, tuple)):
        return [_cast(each, dtype) for each in value]
    if not isinstance(value, Tensor) or value.dtype is dtype or not _is_eligible(value):
        return value
    is_weight = value.dtype is torch.float32 and value.requires_grad and value.is_leaf and not value._is_view()
    if not (is_weight and torch.is_autocast_cache_enabled()):
        return value.to(dtype)
    key = id(value), dtype, torch.is_grad_enabled()
    if key not in _WEIGHTS.casts:
        _WEIGHTS.casts[key] = value, value.to(dtype)
    return _WEIGHTS.casts[key][1]
