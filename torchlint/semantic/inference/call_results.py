"""Resolves a call, learns from its arguments, and gives its result."""

from __future__ import annotations

import libcst as cst

from torchlint import values
from torchlint.knowledge import dtypes, layers, names, ops
from torchlint.semantic.inference.arguments import fill_fields, pass_arguments, record
from torchlint.semantic.inference.frame import Frame
from torchlint.semantic.inference.objects import field, holds_object, instance_of
from torchlint.semantic.inference.python_results import (
    array_result,
    builtin_result,
    container_result,
    draws_array,
    library_result,
    update,
)
from torchlint.semantic.inference.tensor_results import op_result
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.placement import combined_place, conversion, place_of_device
from torchlint.semantic.model.scopes import Class, Scope
from torchlint.syntax.nodes import int_literal, last_name, only_index, path, words
from torchlint.values import UNKNOWN, Grad, Kind, Place, Role, Value, fixed_sequence, likely, sequence

_MASK = Value(Kind.TENSOR, dtype=dtypes.MASK)
_FUNCTIONS = ops.FUNCTIONS | dtypes.LEGACY_TYPES.keys()
_UNBOUND = ops.METHODS - ops.MOVES - dtypes.CAST_METHODS.keys()
_TAKES_ANYTHING = ops.TAKES_ANYTHING | dtypes.LEGACY_TYPES.keys()
_MODULE_ONLY = frozenset({"eval", "train", "parameters", "named_parameters", "named_modules", "named_buffers"})
_KEEPS_MODULE = ops.MOVES | {"eval", "train", "float", "half", "double", "bfloat16", "requires_grad_", "apply"}
_NAMED_TUPLE = "collections.namedtuple"
_SAMPLES = frozenset({"sample", "rsample", "log_prob", "entropy", "cdf", "icdf"})


def call_result(frame: Frame, call: Call, callee: Value) -> Value:
    """The result of the call. Fills in `op`, `callees` and `runs_model`."""
    if call.qualified:
        return _imported(frame, call)
    if callee.kind is Kind.FUNCTION and isinstance(callee.const, tuple):
        call.runs_model = call.name == "forward" and path(call.receiver) == "self"
        is_inherited = last_name(call.receiver) == "super"  # No override stands in for it.
        return _local(frame, call, callee.const[:1] if is_inherited else callee.const)
    if callee.kind is Kind.CLASS and isinstance(callee.const, Class):
        if (init := callee.const.method("__init__")) is not None:
            _local(frame, call, (init,))
        else:
            fill_fields(frame, call, callee.const)
        return instance_of(callee.const)
    if callee.const == _NAMED_TUPLE and callee.keys is not None:
        return record(frame, call, callee.keys, Kind.SEQUENCE)
    if callee.kind is Kind.MODULE or (callee.kind is Kind.INSTANCE and isinstance(callee.const, Class)):
        return _object_call(frame, call, callee)
    if call.receiver is not None and (result := _method(frame, call, call.receiver)) is not None:
        return result
    if call.receiver is None and call.name in names.PASS_THROUGH and call.args:  # It came with a star.
        return frame.values[id(call.args[0])]
    result = _opaque(frame, call)
    if not _is_model(frame, call, callee, result):
        return result
    output = _model_output(frame, call, callee, Kind.MAYBE)
    # Any callable may be given tensors: a metric that returns a float, too.
    is_named = names.has_word(words(call.name), names.MODEL_WORDS) or "loss" in call.name or call.name == "forward"
    return output if is_named or callee.tensor_like else output._replace(role=Role.RESULT)


def _is_model(frame: Frame, call: Call, callee: Value, result: Value) -> bool:
    """An object that is called with tensors is a model or a loss. A method may be anything."""
    named = words(call.name)
    if call.name == "forward":
        return True
    if _is_named_for_host(frame, call) or result.kind is Kind.LOADER:
        return False
    if call.node.args and all(value.kind is Kind.STRING for value in _arguments(frame, call)):
        return False
    cls = frame.values.get(id(call.receiver), UNKNOWN).const
    is_object = call.receiver is None or (isinstance(cls, Class) and holds_object(cls, call.name))
    if is_object and (result.tensor_like or callee.tensor_like):
        return True
    is_named = bool(named) and named[-1] in names.MODEL_WORDS and named[0] not in names.VERBS
    return (
        is_named
        and bool(call.node.args)
        and (
            "torch" in frame.tables.imported
            or result.tensor_like
            or any(v.tensor_like for v in _arguments(frame, call))
        )
    )


def _is_named_for_host(frame: Frame, call: Call) -> bool:
    """A tokenizer of text gives tensors on the host. One that is given a tensor is a model of images or sound."""
    named = words(call.name)
    if "tokenizer" in named:
        return not any(it.kind is Kind.TENSOR or it.place is Place.DEVICE for it in _arguments(frame, call))
    return names.has_word(named, names.HOST_WORDS)


def _arguments(frame: Frame, call: Call) -> list[Value]:
    found = []
    for argument in call.node.args:
        value = frame.values[id(argument.value)]
        found.append(value.item if value.item is not None and value.item.tensor_like else value)
    return found


def _runs_model_on_batch(call: Call, arguments: list[Value]) -> bool:
    """Whether a function gets a loader's batch and a model, to whose device it will move the batch."""
    return any(value.role is Role.BATCH for value in arguments) and any(
        value.place is not Place.HOST
        and (value.kind is Kind.MODULE or names.has_word(words(last_name(argument.value))[-1:], names.MODEL_WORDS))
        for argument, value in zip(call.node.args, arguments, strict=True)
    )


def _opaque(frame: Frame, call: Call) -> Value:
    """The result of code that cannot be seen: what is made of tensors may be a tensor, in the same place."""
    arguments = _arguments(frame, call)
    named = words(call.name)
    if named and named[-1] in ("loader", "dataloader"):
        return values.LOADER
    if call.name == "step" and names.has_word(words(last_name(call.receiver)), names.ENVIRONMENT_WORDS):
        return UNKNOWN
    has_tensors = False
    for value in arguments:
        if value.kind is Kind.DEVICE and value.place is not Place.HOST:
            return Value(Kind.MAYBE)
        has_tensors = has_tensors or value.tensor_like
    device = call.keywords.get("device")
    if device is not None and place_of_device(device, frame.values[id(device)]) is not Place.HOST:
        return Value(Kind.MAYBE)
    if _is_named_for_host(frame, call):
        return values.ON_HOST
    place = combined_place(arguments)
    if place is Place.HOST:
        return UNKNOWN if _runs_model_on_batch(call, arguments) else values.ON_HOST
    if has_tensors:
        grad = Grad.LIKELY if not frame.no_grad and any(v.grad is Grad.LIKELY for v in arguments) else Grad.UNKNOWN
        return Value(Kind.MAYBE, place, grad=grad, role=Role.RESULT)
    return UNKNOWN


def _model_output(frame: Frame, call: Call, model: Value, kind: Kind) -> Value:
    call.runs_model = True
    arguments = _arguments(frame, call)
    place = Place.DEVICE if model.place is Place.DEVICE else combined_place(arguments)
    if place is Place.HOST and not all(value.proven for value in arguments if value.place is Place.HOST):
        place = Place.UNKNOWN  # A wrapper may move a batch by itself.
    if model.kind is Kind.MODULE and model.place is Place.HOST and place is not Place.DEVICE:
        place = Place.HOST
    return Value(kind, place, grad=Grad.UNKNOWN if frame.no_grad else Grad.LIKELY, role=Role.OUTPUT)


def _object_call(frame: Frame, call: Call, callee: Value) -> Value:
    is_on_host = callee.kind is Kind.MODULE and callee.place is Place.HOST
    if isinstance(callee.const, Class):
        for argument in call.args if is_on_host else ():
            _teach_host(frame, argument)
        method = callee.const.method("__call__") or callee.const.method("forward")
        result = _local(frame, call, (method,)) if method is not None else _opaque(frame, call)
        if callee.kind is not Kind.MODULE:
            return result
        output = _model_output(frame, call, callee, Kind.TENSOR if result.kind is Kind.TENSOR else Kind.MAYBE)
        if result.tensor_like and result.place is not Place.UNKNOWN:
            output = output._replace(place=result.place)
        return output if result.tensor_like or result.kind is Kind.UNKNOWN else result
    layer = callee.const if isinstance(callee.const, str) else "Module"
    if layer in layers.OPAQUE or layer in layers.GIVE_TUPLES:
        return _model_output(frame, call, callee, Kind.TENSOR if layer == "Sequential" else Kind.MAYBE)
    if call.args and not call.unpacks_args:
        frame.teach(call.args[0], values.TENSOR)
        if is_on_host:
            _teach_host(frame, call.args[0])
    return _model_output(frame, call, callee, Kind.TENSOR)._replace(proven=callee.proven and "Pool" not in layer)


def _teach_host(frame: Frame, node: cst.BaseExpression) -> None:
    """Learns that a tensor is on the host, and so is the one that it was cut or computed from without a move."""
    while frame.values[id(node)].kind is Kind.TENSOR:
        frame.teach(node, Value(Kind.TENSOR, Place.HOST))
        call = frame.tables.calls.get(id(node))
        if type(node) is cst.Subscript:
            node = node.value
        elif call and call.receiver and call.op and call.op not in ops.MOVES and "device" not in call.keywords:
            node = call.receiver
        else:
            return


def _local(frame: Frame, call: Call, callees: tuple[Scope, ...]) -> Value:
    """Hands the arguments to functions of this file, and takes their result."""
    call.callees = callees
    receiver = frame.values.get(id(call.receiver), UNKNOWN)
    result = None
    for callee in callees:
        unbound = receiver.kind is Kind.CLASS and "builtins.classmethod" not in callee.decorators
        is_applied = call.name == "apply" and callee.name == "forward"
        pass_arguments(frame, call, callee, skips_first=(callee.binds_first and not unbound) or is_applied)
        frame.tables.request(callee)
        value = frame.read(callee.result) or UNKNOWN
        result = value if result is None else values.join(result, value)
    if result is None or result.kind is Kind.UNKNOWN:
        return (
            result
            if result is not None and (result.place is Place.HOST or result.role is Role.SELDOM)
            else _opaque(frame, call)
        )
    if result.role is Role.CLOCK:
        return result._replace(origin=call.node)
    if result.tensor_like and result.place is Place.UNKNOWN and call.receiver is None:
        result = result._replace(place=combined_place(_arguments(frame, call)))
    # A subclass or a decorator may stand in for the code that is seen.
    plain = all(callee.owner is None and not callee.decorators for callee in callees)
    return result._replace(origin=None) if plain else likely(result)


def _imported(frame: Frame, call: Call) -> Value:
    qualified = call.qualified
    if qualified.startswith("builtins."):
        if call.name == "super" and frame.scope.owner is not None:
            return _super(frame.scope.owner)
        if call.name in ("getattr", "setattr") and len(call.args) > 1:
            return _named_attribute(frame, call)
        return builtin_result(frame, call)
    if qualified == "types.SimpleNamespace":
        return record(frame, call, (), Kind.INSTANCE)
    if qualified == _NAMED_TUPLE and len(call.args) == 2:
        return _named_tuple_class(frame.values[id(call.args[1])])
    result = _torch(frame, call) if qualified.startswith("torch.") else library_result(frame, call)
    if result is not None:
        return result
    if call.name == "DataLoader":
        return values.LOADER
    if call.name.endswith("Dataset") or ".datasets." in qualified:
        return Value(Kind.DATASET, const=qualified)
    if call.name in ("from_pretrained", "from_config") and qualified.split(".")[-2] in names.PRETRAINED_MODELS:
        return values.MODULE
    if qualified.startswith("torchvision.models.") or qualified == "timm.create_model":
        return values.MODULE
    return UNKNOWN if call.name[:1].isupper() else _opaque(frame, call)


def _named_attribute(frame: Frame, call: Call) -> Value:
    """`getattr` and `setattr`, where the name is a literal."""
    holder, name, *rest = (frame.values[id(node)] for node in call.args)
    if not name.text:
        return UNKNOWN
    if call.name == "setattr":
        if rest and isinstance(holder.const, Class):
            holder.const.attributes[name.text].put(call.node, likely(rest[0]))
        return values.NONE
    found = frame.env.values.get(f"{path(call.args[0])}.{name.text}")
    if found is None or found.kind is Kind.NONE:
        found = field(frame, holder, name.text)
    return UNKNOWN if found is None else likely(values.join(found, rest[0]) if rest else found)


def _named_tuple_class(given: Value) -> Value:
    """The class that `namedtuple` makes. Its `keys` are the names of the fields."""
    fields = [item.text for item in given.items] if given.items else given.text.replace(",", " ").split()
    made = values.keyed(dict.fromkeys(fields, UNKNOWN), Kind.INSTANCE)
    return made._replace(const=_NAMED_TUPLE) if made.keys and all(fields) else UNKNOWN


def _super(cls: Class) -> Value:
    if cls.ancestors:
        return Value(Kind.INSTANCE, const=cls.ancestors[0])
    return values.MODULE if cls.is_module else UNKNOWN


def _torch(frame: Frame, call: Call) -> Value | None:
    module, _, name = call.qualified.rpartition(".")
    functional = module == "torch.nn.functional"
    op = name if functional or module in ("torch.cuda", "torch.Tensor") else call.qualified.removeprefix("torch.")
    known = _UNBOUND if module == "torch.Tensor" else dtypes.LEGACY_TYPES if module == "torch.cuda" else _FUNCTIONS
    if (functional and name[:1] != "_") or op in known:
        call.op = op
        if op not in _TAKES_ANYTHING and call.args and not call.unpacks_args:
            frame.teach(call.args[0], _MASK if op == "where" and len(call.args) == 3 else values.TENSOR)
        return op_result(frame, call)
    first = frame.values[id(call.args[0])] if call.args else UNKNOWN
    if call.qualified == "torch.device":
        place = place_of_device(call.args[0], first) if call.args else Place.UNKNOWN
        return Value(Kind.DEVICE, place, proven=True, const=first.text or None)
    if name in ("current_device", "current_accelerator"):
        return Value(Kind.DEVICE, Place.DEVICE, proven=True)
    if name in ("Event", "Stream", "current_stream", "default_stream"):
        return Value(Kind.QUEUE)
    if name in ("Parameter", "Buffer", "Variable"):
        tensor = first if first.kind is Kind.TENSOR else Value(Kind.TENSOR, first.place)
        if name == "Variable":
            return tensor._replace(grad=Grad.UNKNOWN)
        grad = Grad.LIKELY if name == "Parameter" else Grad.UNKNOWN
        return tensor._replace(role=Role.STATE, grad=grad, proven=True, origin=None)
    if name in ("ParameterList", "ParameterDict"):
        return sequence(values.STATE, proven=False)
    if module.startswith("torch.nn") and name[:1].isupper() and not module.startswith("torch.nn.utils"):
        held = first.item if name == "ModuleList" and first.kind is Kind.SEQUENCE else None
        return Value(Kind.MODULE, _place_of_layer(frame, call), proven=True, const=name, item=held and likely(held))
    if call.qualified in ("torch.compile", "torch.jit.script", "torch.jit.trace"):
        return first
    if module.startswith("torch.optim") and "lr_scheduler" not in module:
        return Value(Kind.OPTIMIZER)
    if module.startswith("torch.distributions") and name[:1].isupper() and not name.endswith("Transform"):
        return _distribution(frame, call)
    if name == "DataLoader":
        return _loader(frame, call)
    if name == "BatchSampler":
        return sequence(sequence(values.INT, proven=False)._replace(const=values.LIST), proven=False)
    if name == "TensorDataset":
        return Value(Kind.DATASET, combined_place(_arguments(frame, call)), const=call.qualified)
    if name in ("Subset", "random_split"):
        return first if name == "Subset" else sequence(first)
    if call.qualified == "torch.load":
        where = call.keywords.get("map_location")
        on_host = where is None or place_of_device(where, frame.values[id(where)]) is Place.HOST
        return values.ON_HOST if on_host else Value(Kind.MAYBE)
    if call.qualified == "torch.Size":
        return sequence(values.INT, Role.SHAPE)
    if name.startswith(("is_", "get_")) or module in ("torch.cuda", "torch.distributed") or name in ("finfo", "iinfo"):
        return values.BOOL if name.startswith("is_") else UNKNOWN
    return None


def _distribution(frame: Frame, call: Call) -> Value:
    given = _arguments(frame, call)
    place = combined_place(given) if any(value.tensor_like for value in given) else Place.HOST
    # A wrapper may leave the check to what it wraps, and a flag among the arguments may be `validate_args`.
    may_skip = call.name == "Independent" or any(it.kind is Kind.NUMBER and it.dtype == "bool" for it in given)
    may_skip = may_skip or "validate_args" in call.keywords or call.unpacks_keywords
    role = Role.VALIDATES if frame.scope.name == "__init__" and not may_skip else None
    return Value(Kind.DISTRIBUTION, place, role=role, const=call.name)


def _place_of_layer(frame: Frame, call: Call) -> Place:
    """The host, for a layer that is asked to be there or is made of such layers. Any other is moved with its model."""
    if (node := call.keywords.get("device")) is not None:
        device = frame.values[id(node)]
        # An attribute keeps the place of a device, but not its name.
        is_cpu = device.text == "cpu" or (type(node) is cst.Attribute and device.place is Place.HOST)
        return Place.HOST if is_cpu and device.kind in (Kind.STRING, Kind.DEVICE) else Place.UNKNOWN
    parts = (frame.values[id(node)] for node in call.args if call.name == "Sequential")
    return Place.HOST if any(part.place is Place.HOST for part in parts) else Place.UNKNOWN


def _loader(frame: Frame, call: Call) -> Value:
    dataset = frame.values.get(id(call.argument(0, "dataset")), UNKNOWN)
    pinned = frame.values.get(id(call.keywords.get("pin_memory")), UNKNOWN).const is True
    place = Place.DEVICE if dataset.place is Place.DEVICE else Place.HOST
    return Value(Kind.LOADER, place, proven=True, role=Role.PINNED if pinned else None, const=call.node)


def _method(frame: Frame, call: Call, node: cst.BaseExpression) -> Value | None:
    receiver, name = frame.values[id(node)], call.name
    kind = receiver.kind
    if kind is Kind.SEQUENCE or kind is Kind.MAPPING:
        if receiver.proven or name not in ops.METHODS or name in ops.COMMON:
            return container_result(frame, call, receiver)
        # A container that is only likely, and is used as a tensor, was annotated wrongly.
        receiver = frame.values[id(node)] = Value(Kind.MAYBE, (receiver.item or UNKNOWN).place)
        kind = Kind.MAYBE
    if kind is Kind.UNKNOWN or kind is Kind.MAYBE:
        if name in _MODULE_ONLY and not call.args and "torch" in frame.tables.imported:
            receiver = frame.teach(node, values.MODULE)
        elif _is_tensor_method(call, receiver):
            receiver = frame.teach(node, values.TENSOR)
        elif name in ops.MOVES or name in dtypes.CAST_METHODS or name in ("item", "tolist", "numpy"):
            return _unsure_method(frame, call, node, receiver)
        kind = receiver.kind
    if kind is Kind.TENSOR and (name in ops.METHODS or ops.is_in_place(name)):
        return _tensor_method(frame, call, node)
    if kind is Kind.MODULE:
        return _module_method(frame, call, node, receiver)
    if kind is Kind.ARRAY:
        return array_result(call)
    if kind is Kind.STRING:
        return sequence(values.STRING) if "split" in name else values.STRING if name in _STRING_METHODS else UNKNOWN
    if kind is Kind.DISTRIBUTION and name in _SAMPLES:
        return Value(Kind.TENSOR, receiver.place)
    if kind is Kind.CLASS and name == "apply" and isinstance(receiver.const, Class):
        forward = receiver.const.method("forward")
        return likely(_local(frame, call, (forward,))) if forward else None
    if kind is Kind.MAYBE and name in ("items", "values", "get", "pop"):
        return container_result(frame, call, values.mapping(values.element(receiver))) if name != "pop" else receiver
    if name in names.PASS_THROUGH and call.args:
        return frame.values[id(call.args[0])]
    if name == "prepare":  # Accelerate returns its arguments, set up for the device.
        prepared = [_prepared(value) for value in _arguments(frame, call)]
        if any(value.kind in (Kind.MODULE, Kind.LOADER) for value in prepared):
            return prepared[0] if len(prepared) == 1 else fixed_sequence(prepared)
    if name == "index" and kind is Kind.UNKNOWN and len(call.args) == 1:
        return likely(values.INT)
    if receiver.place is Place.HOST:
        return values.ARRAY if kind is Kind.UNKNOWN and (name == "astype" or draws_array(call)) else values.ON_HOST
    return Value(Kind.MAYBE, receiver.place, role=Role.RESULT) if kind is Kind.TENSOR else None


def _prepared(value: Value) -> Value:
    if value.kind is Kind.MODULE and value.place is Place.HOST:
        return value._replace(place=Place.UNKNOWN)
    return Value(value.kind) if value.kind is Kind.LOADER else value


_STRING_METHODS = frozenset({"format", "join", "strip", "lower", "upper", "replace"})


def _is_tensor_method(call: Call, receiver: Value) -> bool:
    """Whether calling this method shows that the receiver is a tensor."""
    name = call.name
    if name == "backward":
        return not call.args  # `accelerator.backward(loss)` is not called on the loss.
    if name in ops.TAKES_NOTHING and call.args:
        return False
    if name in ops.TENSOR_ONLY:
        return name != "float" or receiver.role is not None
    if name in ("size", "expand"):
        return bool(call.args) or receiver.kind is Kind.MAYBE
    if name not in ops.METHODS or name in ops.MOVES or name in dtypes.CAST_METHODS:
        return False
    if "dim" in call.keywords or "keepdim" in call.keywords or (name == "view" and len(call.args) > 1):
        return True
    if name == "view" and call.args and int_literal(call.args[0]) is not None:
        return True  # NumPy's takes a dtype.
    return receiver.kind is Kind.MAYBE and name not in ops.COMMON


def _unsure_method(frame: Frame, call: Call, node: cst.BaseExpression, receiver: Value) -> Value | None:
    """A method that tensors share with modules, batches or arrays, on something that may be any of them."""
    call.op = call.name
    asked = conversion(call, frame.values)
    if asked is not None and receiver.kind is Kind.UNKNOWN and asked.opaque and "torch" not in frame.tables.imported:
        call.op = ""
        return None
    if asked is not None and asked.uploads and receiver.kind is Kind.UNKNOWN and path(node):
        frame.teach(node, Value(Kind.MAYBE))
    return op_result(frame, call)


def _tensor_method(frame: Frame, call: Call, node: cst.BaseExpression) -> Value:
    name = call.op = call.name
    if name == "backward":
        frame.teach(node, Value(Kind.TENSOR, grad=Grad.LIKELY))
    elif name == "numpy" and not call.keywords:
        frame.teach(node, Value(Kind.TENSOR, Place.HOST))
    elif name == "numel" and type(node) is cst.Subscript and (index := only_index(node)) is not None:
        # Only of what a mask selects is the count not known beforehand.
        if frame.values[id(index)].tensor_like:
            frame.teach(index, _MASK)
    elif name in ops.TAKES_MASK and call.args:
        frame.teach(call.args[0], _MASK)
    result = op_result(frame, call)
    if ops.is_in_place(name):
        update(frame, node, result)
    return result


def _module_method(frame: Frame, call: Call, node: cst.BaseExpression, module: Value) -> Value | None:
    name = call.name
    if name in _KEEPS_MODULE:
        if name in ("to", "cuda", "cpu"):
            call.op = name
            asked = conversion(call, frame.values)
            call.op = ""
            if asked is not None and asked.moves:
                is_meta = frame.values.get(id(asked.device), UNKNOWN).text == "meta"
                was_on_host, module = module.place is Place.HOST, module._replace(place=asked.place)
                module = module._replace(place=Place.UNKNOWN) if is_meta else module
                if type(node) is cst.Name and node.value in frame.env.values:
                    frame.env.learn(node.value, module)
                elif was_on_host:
                    update(frame, node, module)
        return module
    state = values.STATE._replace(place=module.place)
    if name in ("parameters", "buffers"):
        return sequence(state, proven=False)
    if name in ("named_parameters", "named_buffers"):
        return sequence(fixed_sequence((values.STRING, state)), proven=False)
    if name == "state_dict":
        return values.mapping(state)
    if name in ("modules", "children", "values"):
        return sequence(values.MODULE)
    if name in ("named_modules", "named_children", "items"):
        return sequence(fixed_sequence((values.STRING, values.MODULE)))
    if name in ("register_buffer", "register_parameter") and isinstance(module.const, Class) and call.args:
        attribute, given = frame.values[id(call.args[0])].const, frame.values.get(id(call.argument(2, "tensor")))
        if isinstance(attribute, str):
            tensor = given if given is not None and given.kind is Kind.TENSOR else values.TENSOR
            module.const.attributes[attribute].put(call.node, tensor._replace(role=Role.STATE))
        return values.NONE
    if name in ("forward", "generate") or (last_name(node) != "self" and name in ("encode", "decode")):
        return _model_output(frame, call, module, Kind.MAYBE)
    return None
