"""What a torch function or a tensor's method returns, given its arguments."""

from __future__ import annotations

import libcst as cst

from torchlint import values
from torchlint.knowledge import dtypes, ops
from torchlint.knowledge.ops import Returns
from torchlint.semantic.inference.frame import Frame
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.placement import combined_place, conversion, dtype_of, place_of_device
from torchlint.syntax.nodes import int_literal
from torchlint.values import UNKNOWN, Grad, Kind, Place, Role, Value, fixed_sequence, sequence

_NO_GRAD_DTYPES = dtypes.INTEGERS | {"bool"}
_SHAPED = frozenset({"view", "reshape", "expand", "repeat"})
_RANK_CHANGE = {"unsqueeze": 1, "select": -1, "one_hot": 1}


def derive(frame: Frame, operands: list[Value], dtype: str | None, rank: int | None, proven: bool) -> Value:
    """A tensor computed from the operands."""
    place = combined_place(operands)
    grad, origin, made_here = Grad.NO, None, place is Place.HOST
    for operand in operands:
        if operand.grad is Grad.LIKELY:
            grad = Grad.LIKELY
        elif grad is Grad.NO and operand.grad is not Grad.NO and operand.kind not in _NO_GRAD_KINDS:
            grad = Grad.UNKNOWN
        if operand.tensor_like or operand.kind is Kind.ARRAY:
            origin = origin or operand.origin
            made_here = made_here and operand.origin is not None
    if frame.no_grad or dtype in _NO_GRAD_DTYPES:
        grad = Grad.NO
    return Value(Kind.TENSOR, place, dtype, rank, grad, proven, None, None, origin if made_here else None)


_NO_GRAD_KINDS = (Kind.NUMBER, Kind.STRING, Kind.NONE, Kind.DTYPE, Kind.DEVICE, Kind.ARRAY)


def broadcast_rank(operands: list[Value]) -> int | None:
    rank = 0
    for operand in operands:
        if operand.rank is not None:
            rank = max(rank, operand.rank)
        elif operand.kind is not Kind.NUMBER:
            return None
    return rank


def op_result(frame: Frame, call: Call) -> Value:
    """The result of `call.op`, once its arguments have values."""
    op = call.op
    if op in ops.FACTORIES or op in ops.FROM_DATA or op in dtypes.LEGACY_TYPES:
        return _created(frame, call)
    subject = frame.values.get(id(call.subject), UNKNOWN)
    if op in ops.MOVES or op in dtypes.CAST_METHODS:
        return _converted(frame, call, subject)
    if op in ops.LIKE_FACTORIES or op in ops.NEW_FACTORIES:
        return _created_like(frame, call, subject)
    if op == "from_numpy":
        return Value(Kind.TENSOR, Place.HOST, grad=Grad.NO, proven=True)
    if op == "numpy":
        return values.ARRAY._replace(proven=subject.proven)
    if op == "tolist":
        listed = sequence(values.NUMBER if subject.rank == 1 else values.ON_HOST, proven=bool(subject.rank))
        return values.NUMBER if subject.rank == 0 else listed._replace(const=values.LIST, place=Place.HOST)
    if op == "size":
        return values.EXTENT if call.args or call.keywords else shape_of(subject)
    if op == "stride":
        return values.INT if call.args or call.keywords else sequence(values.INT)
    if ops.is_in_place(op) and op not in ops.RESULTS:
        return edited(frame, call, subject)
    returns = ops.RESULTS.get(op, Returns.TENSOR)
    if returns is Returns.NONE or returns is Returns.OTHER:
        return values.NONE if returns is Returns.NONE else UNKNOWN
    if returns is Returns.NUMBER:
        return values.EXTENT if op in ("numel", "nelement") else values.NUMBER
    return _computed(frame, call, subject, returns)


def shape_of(tensor: Value) -> Value:
    return sequence(values.EXTENT, Role.SHAPE, proven=tensor.proven)


def edited(frame: Frame, call: Call, subject: Value) -> Value:
    """The tensor after an in-place method."""
    op = call.op
    if op == "requires_grad_":
        flag = call.argument(1, "requires_grad")
        off = flag is not None and frame.values[id(flag)].const is False
        return subject._replace(grad=Grad.NO if off else Grad.LIKELY)
    grad = derive(frame, _operand_values(frame, call), subject.dtype, None, False).grad
    return subject._replace(
        grad=Grad.NO if op == "detach_" else subject.grad if frame.no_grad else grad,
        rank=None if op in ops.RESHAPES else subject.rank,
        origin=subject.origin if op in ops.FILLS else None,
    )


def _operand_values(frame: Frame, call: Call) -> list[Value]:
    """The values of the arguments, with a list of tensors standing as its element."""
    found = [frame.values[id(node)] for node in (*call.operands, *call.keywords.values())]
    found = [(value.item or UNKNOWN) if value.kind is Kind.SEQUENCE else value for value in found]
    return [*found, UNKNOWN] if call.unpacks_keywords else found


def _computed(frame: Frame, call: Call, subject: Value, returns: Returns) -> Value:
    op, operands = call.op, _operand_values(frame, call)
    proven = subject.proven or call.receiver is None
    if op in ("max", "min") and _compares_tensors(frame, call):
        return derive(frame, operands, None, broadcast_rank(operands), proven)
    tensor = derive(frame, operands, _dtype(frame, call, subject, returns), _rank(frame, call, operands), proven)
    if operands and all(operand.kind in (Kind.NUMBER, Kind.STRING) for operand in operands):
        tensor = tensor._replace(place=Place.HOST)  # `torch.div(length, 2)`
    if op in ops.VIEWS or returns is Returns.SAME:
        # Sizes and indices say nothing of the place.
        place = subject.place if subject.place is not Place.UNKNOWN or op in ops.VIEWS else tensor.place
        tensor = tensor._replace(place=place, origin=subject.origin if place is Place.HOST else None)
        if op == "detach":
            tensor = tensor._replace(grad=Grad.NO, role=subject.role)
        elif op == "pin_memory":
            tensor = tensor._replace(place=Place.HOST, role=Role.PINNED, origin=None)
        elif op in ops.VIEWS:  # A view of a tensor that needs grad needs it too, even under no_grad.
            tensor = tensor._replace(grad=subject.grad, role=subject.role)
    index = tensor._replace(dtype="int64", grad=Grad.NO, origin=None)
    if returns is Returns.PAIR:
        whole = op in ops.REDUCTIONS and len(call.operands) < 2 and not {"dim", "axis"} & call.keywords.keys()
        return tensor if whole else fixed_sequence((tensor, index))
    if (op == "where" and len(call.operands) == 1 and not call.keywords) or "as_tuple" in call.keywords:
        return sequence(index._replace(rank=1), proven=False)
    if op.startswith("unique") and any(keyword.startswith("return_") for keyword in call.keywords):
        return _distinct(frame, call, tensor, index)
    if "return_indices" in call.keywords or op.endswith("_with_indices"):
        return Value(Kind.MAYBE, tensor.place)
    return sequence(tensor._replace(origin=None)) if returns is Returns.TENSORS else tensor


def _distinct(frame: Frame, call: Call, tensor: Value, index: Value) -> Value:
    """What `unique` gives when it is asked for more than the values: the inverse, the counts, or both."""
    extras = {"return_inverse": index, "return_counts": index._replace(rank=1)}
    asked = [name for name in extras if name in call.keywords]
    is_sure = all(frame.values[id(call.keywords[name])].const is True for name in asked)
    if not is_sure or len(call.operands) > 1 or call.unpacks_args or call.unpacks_keywords:
        return sequence(values.likely(tensor))
    return fixed_sequence((tensor, *(extras[name] for name in asked)))


def _compares_tensors(frame: Frame, call: Call) -> bool:
    """Whether `max` or `min` has a second tensor where it might have had a dimension."""
    if "other" in call.keywords:
        return True
    return len(call.operands) == 2 and not call.keywords and frame.values[id(call.operands[1])].kind is not Kind.NUMBER


def _dtype(frame: Frame, call: Call, subject: Value, returns: Returns) -> str | None:
    op, dtype = call.op, subject.dtype
    if "dtype" in call.keywords:
        return dtype_of(frame.values[id(call.keywords["dtype"])])
    if "out" in call.keywords or "out_int32" in call.keywords or call.unpacks_keywords:
        return None
    if returns is Returns.BOOL:
        # `any` and `all` of a uint8 tensor give uint8.
        return dtypes.MASK if op in ("any", "all") and dtype != "bool" else "bool"
    if returns is Returns.INDEX:
        return "int64"
    if op == "view" and len(call.args) == 1 and frame.values[id(call.args[0])].kind not in _SIZES:
        return None
    if returns is Returns.SAME or returns is Returns.PAIR or (returns is Returns.TENSORS and op in ops.VIEWS):
        return dtype
    if returns is Returns.FLOAT:
        return dtype if dtype in ("float32", "float64") and len(call.operands) < 3 else dtypes.FLOATING
    if op in ("sum", "cumsum") and dtype in _NO_GRAD_DTYPES:
        return "int64" if len(call.operands) < 3 else None
    if op in ("sum", "mean") and dtype in ("float32", "float64"):
        return dtype
    if op in ops.JOINS and subject.item is not None:
        return subject.item.dtype if subject.proven and subject.item.proven else dtypes.loosen(subject.item.dtype)
    if op.startswith("bitwise_") and dtypes.is_mask(dtype):
        return dtypes.MASK
    return dtypes.FLOATING if dtypes.is_floating(dtype) else None


_SIZES = (Kind.NUMBER, Kind.SEQUENCE)


def _rank(frame: Frame, call: Call, operands: list[Value]) -> int | None:
    op = call.op
    rank = operands[0].rank if operands else None
    if call.unpacks_args or call.unpacks_keywords or not call.operands:
        return None
    if op in ops.KEEPS_RANK:
        return rank
    if op in ops.POINTWISE:
        return broadcast_rank(operands)
    if op in ops.REDUCTIONS:
        return _reduced_rank(frame, call, rank)
    if op in _SHAPED:
        return size_rank(frame, call.operands[1:])
    if op in ("ravel", "masked_select") or (op == "flatten" and len(operands) == 1):
        return 1
    if op in ("nonzero", "argwhere"):
        return 2
    if op in _RANK_CHANGE and rank is not None:
        return max(rank + _RANK_CHANGE[op], 0)
    if op in ("matmul", "mm") and [operand.rank for operand in operands] == [2, 2]:
        return 2
    return None


def _reduced_rank(frame: Frame, call: Call, rank: int | None) -> int | None:
    position = 2 if call.op.endswith("norm") else 1
    dim, keep = call.argument(position, "dim", "axis"), call.argument(position + 1, "keepdim", "keepdims")
    if keep is not None and frame.values[id(keep)].const is not False:
        return rank if frame.values[id(keep)].const is True and not call.op.startswith(("std", "var")) else None
    if dim is None:
        return 0
    return rank - 1 if rank and int_literal(dim) is not None else None


def size_rank(frame: Frame, sizes: list[cst.BaseExpression]) -> int | None:
    """The rank of a tensor whose shape these arguments give."""
    if len(sizes) != 1:
        return len(sizes) or None
    size = frame.values[id(sizes[0])]
    if size.kind is Kind.NUMBER and size.proven:
        return 1
    if size.kind is not Kind.SEQUENCE or (size.const == values.LIST and (size.item or UNKNOWN).tensor_like):
        return None
    return len(size.items) if size.items is not None and size.proven else None


def _converted(frame: Frame, call: Call, subject: Value) -> Value:
    asked = conversion(call, frame.values)
    if asked is None:
        return values.STRING if call.op == "type" else subject
    if subject.kind is Kind.UNKNOWN:
        subject = subject._replace(kind=Kind.MAYBE)
    if asked.casts and call.op not in ("half", "to", "double", "bfloat16", "type"):
        subject = subject._replace(kind=Kind.TENSOR)
    dtype = asked.dtype if asked.casts else None if asked.opaque else subject.dtype
    place = asked.place if asked.moves else Place.UNKNOWN if asked.opaque else subject.place
    grad = Grad.NO if dtype in _NO_GRAD_DTYPES else subject.grad
    stays = place is Place.HOST and subject.place is Place.HOST
    role = subject.role if stays or not asked.moves or subject.role is Role.OUTPUT else None
    origin = subject.origin if stays else None
    return Value(subject.kind, place, dtype, subject.rank, grad, subject.proven, role, subject.const, origin)


def _with_options(frame: Frame, call: Call, made: Value) -> Value:
    """A new tensor, given the keywords that all factories take."""
    keywords = call.keywords
    if call.unpacks_keywords or "out" in keywords:
        made = made._replace(place=Place.UNKNOWN, dtype=None, grad=Grad.UNKNOWN, origin=None)
    if "device" in keywords:
        device = keywords["device"]
        made = made._replace(place=place_of_device(device, frame.values[id(device)]), origin=None)
    if "dtype" in keywords:
        made = made._replace(dtype=dtype_of(frame.values[id(keywords["dtype"])]))
    if "requires_grad" in keywords and frame.values[id(keywords["requires_grad"])].const is not False:
        made = made._replace(grad=Grad.LIKELY)
    if "pin_memory" in keywords:
        made = made._replace(place=Place.HOST, role=Role.PINNED, origin=None)
    return made


def _created(frame: Frame, call: Call) -> Value:
    op = call.op
    first = frame.values[id(call.args[0])] if call.args else UNKNOWN
    legacy = op in dtypes.LEGACY_TYPES
    on_device = call.qualified.startswith("torch.cuda.") if legacy else call.site.default_device
    place, dtype, rank = Place.DEVICE if on_device else Place.HOST, None, None
    grad = Grad.NO
    if op in ops.FROM_DATA or op == "normal":
        sources = [value for value in _operand_values(frame, call) if value.tensor_like]
        if first.tensor_like or (op == "normal" and sources):
            place = combined_place(sources)
        elif op in ("as_tensor", "asarray") and first.kind is Kind.UNKNOWN:
            place = first.place
        if op != "tensor" and (sources or first.kind is Kind.UNKNOWN):
            grad = Grad.UNKNOWN
        if op != "normal":
            dtype, rank = _data_type(first)
    elif legacy:
        dtype = dtypes.LEGACY_TYPES[op]
        if first.kind is Kind.SEQUENCE and first.role is not Role.SHAPE:
            rank = _data_type(first)[1]
        elif first.kind is Kind.NUMBER and not call.unpacks_args:
            rank = len(call.args)
        elif first.kind is not Kind.ARRAY:
            grad = Grad.UNKNOWN
    else:
        dtype, rank = _factory_dtype(frame, call), None if call.unpacks_args else _factory_rank(frame, call)
    origin = call.node if place is Place.HOST and not first.tensor_like else None
    if op in ops.FACTORIES and op != "normal" and place is Place.HOST:
        origin = call.node
    return _with_options(frame, call, Value(Kind.TENSOR, place, dtype, rank, grad, True, None, call.node, origin))


def _data_type(data: Value) -> tuple[str | None, int | None]:
    """The dtype and rank that `torch.tensor` gives to nested Python data."""
    depth, proven = 0, data.proven
    while data.kind is Kind.SEQUENCE and data.item is not None:
        # An empty list is floating whatever it might have held.
        proven = proven and data.item.proven and bool(data.items)
        data, depth = data.item, depth + 1
    if data.kind is not Kind.NUMBER:
        return (dtypes.loosen(data.dtype) if data.kind is Kind.TENSOR else None), None
    dtype = _NUMBER_DTYPES.get(data.dtype)
    return (dtype if proven else dtypes.loosen(dtype)), (depth if data.proven else None)


_NUMBER_DTYPES: dict[str | None, str] = {dtypes.INT: "int64", dtypes.FLOAT: dtypes.DEFAULT, "bool": "bool"}


def _factory_dtype(frame: Frame, call: Call) -> str | None:
    if ops.RESULTS[call.op] is Returns.INDEX:
        return "int64"
    if call.op == "full":
        fill = frame.values.get(id(call.argument(1, "fill_value")), UNKNOWN)
        return _NUMBER_DTYPES.get(fill.dtype) if fill.kind is Kind.NUMBER and fill.proven else None
    if call.op == "arange":
        nodes = [*call.args, *(call.keywords[name] for name in ("start", "end", "step") if name in call.keywords)]
        bounds = [frame.values[id(node)] for node in nodes]
        if all(bound.dtype == dtypes.INT for bound in bounds):
            return "int64" if all(bound.proven for bound in bounds) else dtypes.INTEGRAL
        return dtypes.FLOATING if any(bound.dtype == dtypes.FLOAT for bound in bounds) else None
    return dtypes.DEFAULT


def _factory_rank(frame: Frame, call: Call) -> int | None:
    if "size" in call.keywords:
        return size_rank(frame, [call.keywords["size"]])
    if call.op in ops.SIZED_FACTORIES:
        return size_rank(frame, call.args)
    if call.op in ("full", "randint"):
        return size_rank(frame, call.args[:1] if call.op == "full" else call.args[-1:])
    if call.op == "scalar_tensor":
        return 0
    return 2 if call.op == "eye" or call.op.endswith("_indices") else 1


def _created_like(frame: Frame, call: Call, subject: Value) -> Value:
    op, rank = call.op, None
    if op in ops.LIKE_FACTORIES:
        rank = subject.rank
    elif op in ops.TAKES_SIZES and not call.unpacks_args:
        rank = size_rank(frame, call.args[:1] if op == "new_full" else call.args)
    proven = subject.proven or call.receiver is None
    made = Value(Kind.TENSOR, subject.place, subject.dtype, rank, Grad.NO, proven, None, call.node)
    return _with_options(frame, call, made)
