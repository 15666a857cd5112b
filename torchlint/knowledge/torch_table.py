"""What torch's functions and tensor methods return. A test holds every table against the installed torch.

A name stands for `torch.<name>`, `Tensor.<name>` and `torch.nn.functional.<name>` alike, where they exist.
"""

from __future__ import annotations

from enum import Enum, auto


class Returns(Enum):
    SAME = auto()
    """A tensor of its input's dtype, under autocast too."""
    FLOAT = auto()
    """A floating tensor, which is float32 or float64 if its input is."""
    BOOL = auto()
    INDEX = auto()
    """An int64 tensor."""
    TENSOR = auto()
    """A tensor of a dtype that is not tracked."""
    PAIR = auto()
    """Values and their indices."""
    TENSORS = auto()
    NUMBER = auto()


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SAME_SHAPE = _names("""
    clone contiguous detach flip fliplr flipud roll neg negative sign relu tril triu masked_fill masked_scatter
    index_fill pin_memory nan_to_num bitwise_not floor ceil round trunc transpose swapaxes swapdims permute movedim
    moveaxis t narrow index_select
""")
_SAME = _names("""
    view view_as reshape reshape_as squeeze unsqueeze flatten unflatten ravel expand expand_as broadcast_to repeat
    repeat_interleave tile select gather take take_along_dim masked_select diag diagonal diag_embed as_strided amax amin
    rot90
""")
_FLOAT_SAME_SHAPE = _names("""
    exp exp2 expm1 log log2 log10 log1p sqrt rsqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh sigmoid
    erf erfc erfinv reciprocal softmax log_softmax deg2rad rad2deg logit lgamma digamma sinc
""")
_BOOL_POINTWISE = _names("""
    eq ne lt le gt ge greater greater_equal less less_equal not_equal isnan isinf isfinite isneginf isposinf isclose
    logical_and logical_or logical_not logical_xor signbit
""")
_POINTWISE = _names("""
    add sub subtract mul multiply div divide true_divide floor_divide fmod remainder pow square abs absolute clamp clip
    clamp_min clamp_max maximum minimum fmax fmin lerp addcmul addcdiv atan2 hypot bitwise_and bitwise_or bitwise_xor
    xlogy logaddexp copysign where frac angle conj cumsum cumprod logcumsumexp bernoulli
""")
REDUCTIONS = _names("""
    sum nansum mean nanmean prod std var norm logsumexp amax amin argmax argmin any all count_nonzero max min median
""")
"""They give a 0-dim tensor when no dimension is named."""
PRODUCTS = _names("""
    matmul mm bmm mv dot vdot inner outer addmm addmv baddbmm addbmm einsum tensordot kron cross cdist
""")
LAYERS = _names("""
    linear bilinear conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d embedding
    scaled_dot_product_attention
""")
"""Functions that do the work of a layer."""
JOINS = _names("cat concat concatenate stack hstack vstack dstack column_stack")
_OTHER_TENSOR = _names("""
    sum nansum mean nanmean prod std var norm logsumexp trace det logdet inverse pinverse cholesky cholesky_solve
    matrix_power matrix_exp quantile diff dist histc bincount index_add index_copy index_put scatter scatter_add
    scatter_reduce unfold view_as_real view_as_complex polar complex block_diag cartesian_prod combinations stft istft
    poisson to_dense to_sparse msort cov corrcoef renorm trapezoid cosine_similarity
    linalg.norm linalg.vector_norm linalg.matrix_norm linalg.inv linalg.pinv linalg.solve linalg.solve_triangular
    linalg.cholesky linalg.det linalg.matrix_rank linalg.eigvals linalg.eigvalsh linalg.svdvals linalg.cross
    fft.fft fft.ifft fft.rfft fft.irfft fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn fft.ifftn fft.fftshift
    fft.ifftshift nn.utils.rnn.pad_sequence nn.utils.clip_grad_norm_ nn.utils.parameters_to_vector
""")

RESULTS: dict[str, Returns] = {
    **dict.fromkeys(_OTHER_TENSOR | _POINTWISE | PRODUCTS | LAYERS | JOINS, Returns.TENSOR),
    **dict.fromkeys(_SAME | _SAME_SHAPE, Returns.SAME),
    **dict.fromkeys(_FLOAT_SAME_SHAPE, Returns.FLOAT),
    **dict.fromkeys(_BOOL_POINTWISE | {"isin", "any", "all"}, Returns.BOOL),
    **dict.fromkeys(
        _names("argmax argmin argsort nonzero argwhere count_nonzero multinomial searchsorted bucketize one_hot"),
        Returns.INDEX,
    ),
    **dict.fromkeys(_names("max min median sort topk kthvalue mode cummax cummin"), Returns.PAIR),
    **dict.fromkeys(
        _names("""
            split split_with_sizes chunk unbind tensor_split hsplit vsplit meshgrid broadcast_tensors aminmax std_mean
            var_mean svd qr slogdet linalg.svd linalg.qr linalg.eig linalg.eigh linalg.slogdet linalg.lstsq
            linalg.lu_factor linalg.inv_ex linalg.cholesky_ex linalg.solve_ex autograd.grad
        """),
        Returns.TENSORS,
    ),
    **dict.fromkeys(("unique", "unique_consecutive"), Returns.TENSOR),
    **dict.fromkeys(
        _names("""
            item numel nelement dim ndimension element_size data_ptr get_device is_floating_point is_complex
            is_contiguous is_pinned equal allclose is_nonzero
        """),
        Returns.NUMBER,
    ),
}
KEEPS_RANK = _SAME_SHAPE | _FLOAT_SAME_SHAPE
BROADCASTS = _POINTWISE | _BOOL_POINTWISE
"""The result's rank is the highest of the operands' ranks."""
VIEWS = _names("""
    view view_as reshape reshape_as squeeze unsqueeze flatten unflatten ravel expand expand_as broadcast_to select
    diagonal as_strided transpose swapaxes swapdims permute movedim moveaxis t narrow contiguous detach unfold
    split chunk unbind tensor_split
""")
"""The result may share its input's memory."""

SIZED_FACTORIES = _names("zeros ones empty rand randn")
"""Every positional argument is a size."""
RANDOM_FACTORIES = _names("rand randn randint randperm normal")
FACTORIES = (
    SIZED_FACTORIES
    | RANDOM_FACTORIES
    | _names("""
        full eye arange linspace logspace tril_indices triu_indices hann_window hamming_window blackman_window
        bartlett_window
    """)
)
INDEX_FACTORIES = _names("randint randperm tril_indices triu_indices")
LIKE_FACTORIES = _names("zeros_like ones_like empty_like full_like rand_like randn_like randint_like")
NEW_FACTORIES = _names("new_zeros new_ones new_empty new_full new_tensor new")
FROM_DATA = _names("tensor as_tensor asarray")
FILLS = _names("zero_ fill_ normal_ uniform_ bernoulli_ random_ exponential_ fill_diagonal_ triu_ tril_")
"""In-place methods that finish what a factory began."""
MOVES = _names("to cuda cpu type type_as")

TENSOR_ONLY = _names("""
    backward detach unsqueeze permute contiguous expand_as view_as reshape_as type_as numel nelement dim masked_fill
    masked_fill_ masked_select masked_scatter clamp clamp_ clamp_min clamp_max long float bool int byte new_zeros
    new_ones new_empty new_full new_tensor index_select repeat_interleave topk softmax log_softmax sigmoid unbind
    scatter_ scatter_add_ index_add_ mul_ add_ sub_ div_ copy_ zero_ fill_ unsqueeze_ squeeze_ addcmul_ addcdiv_ lerp_
    is_floating_point pin_memory unflatten amax amin bmm logsumexp
""")
"""Methods whose use is evidence of a tensor: ndarrays and Python's own types lack them."""
COMMON_NAMES = _names("split sort add log select take sub mode new where unique t sign diff type stride")
"""Tensor methods that strings, lists, sets, loggers and tables have too, so that their use is evidence of nothing."""

TUPLE_LAYERS = _names("LSTM GRU RNN LSTMCell MultiheadAttention AdaptiveLogSoftmaxWithLoss")
OPAQUE_LAYERS = _names("Module ModuleList ModuleDict Sequential Identity DataParallel DistributedDataParallel")
"""Modules whose result depends on what they hold."""
FUNCTIONAL_TUPLES = _names("multi_head_attention_forward")


class Cause(str, Enum):
    """Why the host waited for the device."""

    READ = "read"
    DOWNLOAD = "download"
    UPLOAD = "upload"
    SHAPE = "dynamic shape"
    CHECK = "error check"
    EXPLICIT = "explicit"
