"""The collectives of tensors in `torch.distributed`."""

from typing import NamedTuple


class Signature(NamedTuple):
    sent: int
    """The position of the tensor that this rank gives."""
    keyword: str
    async_op: int


TENSOR_COLLECTIVES = {
    "all_reduce": Signature(0, "tensor", 3),
    "broadcast": Signature(0, "tensor", 3),
    "reduce": Signature(0, "tensor", 4),
    "all_gather": Signature(1, "tensor", 3),
    "all_gather_into_tensor": Signature(1, "input_tensor", 3),
}
