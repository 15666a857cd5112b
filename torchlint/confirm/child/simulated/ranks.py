"""Process groups that say NCCL and run on gloo, and DDP over them."""

from __future__ import annotations

import inspect
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.nn.parallel.distributed import _find_tensors

from ....knowledge.ops import Cause
from ..device import Running, TorchCall
from ..meter import Meter
from ..patching import Wrapper, around
from .sides import CPU, choose, holds, holds_any
from .unsimulated import Unsimulated

_NCCL = "nccl"
_COLLECTIVES = (
    "allreduce",
    "allgather",
    "_allgather_base",
    "alltoall_base",
    "broadcast",
    "gather",
    "reduce",
    "scatter",
)


def install(meter: Meter, unsimulated: Unsimulated) -> None:
    if dist.is_available():
        _groups_on_gloo(dist.distributed_c10d)
        _hide_gloo(meter.running)
        _bucket_on_the_device(meter.running)
        _wait_for_unused_parameters(meter)
        _name_gloo_on_the_device(unsimulated)


def _groups_on_gloo(c10d: Any) -> None:
    c10d.default_pg_nccl_timeout = c10d.default_pg_timeout
    dist.is_nccl_available = lambda: True

    def initialise(original: Wrapper, /, *args: Any, device_id: object = None, **kwargs: Any) -> Any:
        choose(device_id)
        return original(*args, **kwargs)

    for module in (dist, c10d):
        around(module, "init_process_group")(initialise)

    @around(c10d, "_new_process_group_helper")
    def create(original: Wrapper, /, *args: Any, **kwargs: Any) -> Any:
        bound = inspect.signature(original).bind(*args, **kwargs)
        asked = bound.arguments["backend"]
        if _NCCL not in asked and asked != dist.Backend.UNDEFINED:
            return original(*args, **kwargs)
        for name in {"backend_options", "pg_options", "device_id"} & bound.arguments.keys():
            bound.arguments[name] = None
        bound.arguments["backend"] = dist.Backend.GLOO
        group, store = original(*bound.args, **bound.kwargs)
        if group in c10d._world.pg_map:
            c10d._world.pg_map[group] = _NCCL if asked == dist.Backend.UNDEFINED else asked, store
        return group, store

    if hasattr(c10d, "_get_object_coll_device"):

        @around(c10d, "_get_object_coll_device")
        def carrier(original: Wrapper, group: Any = None) -> Any:
            """NCCL sends objects by way of the device, and the host waits for each copy."""
            return "cuda" if dist.get_backend(group) == _NCCL else original(group)


def _hide_gloo(running: Running) -> None:
    """gloo finishes some collectives with copies from scratch memory, which would look like uploads."""

    def unseen(original: Wrapper, /, *args: Any, **kwargs: Any) -> Any:
        call = TorchCall(unseen, (), {})
        call.muted = True
        with running.under(call):
            return original(*args, **kwargs)

    around(dist.Work, "wait")(unseen)

    @around(dist.ProcessGroup, "barrier")
    def barrier(original: Wrapper, group: Any, /, *args: Any, **kwargs: Any) -> Any:
        if "opts" in kwargs:
            kwargs["opts"].device, kwargs["opts"].device_ids = CPU, []
        return unseen(original, group, *args, **kwargs)


def _name_gloo_on_the_device(unsimulated: Unsimulated) -> None:
    """A group that asks for gloo sends GPU tensors by way of the CPU, with waits that are not counted here."""

    def note(group: Any, tensors: Any) -> None:
        if holds_any(tensors) and dist.get_backend(group) == dist.Backend.GLOO:
            unsimulated.note("gloo's copies of GPU tensors")

    def send(original: Wrapper, group: Any, /, *args: Any, **kwargs: Any) -> Any:
        note(group, args)
        return original(group, *args, **kwargs)

    for name in _COLLECTIVES:
        around(dist.ProcessGroup, name)(send)

    @around(DistributedDataParallel, "__init__")
    def wrap(original: Wrapper, model: DistributedDataParallel, /, *args: Any, **kwargs: Any) -> None:
        original(model, *args, **kwargs)
        note(model.process_group, list(model.parameters()))


def _bucket_on_the_device(running: Running) -> None:
    """DDP's C++ allocates beside the parameters, when it is made and again in its second forward pass."""

    def allocate(original: Wrapper, model: DistributedDataParallel, /, *args: Any, **kwargs: Any) -> Any:
        def is_bucket(tensor: torch.Tensor) -> bool:
            """Its integers, which say what was used, are read on the host."""
            return (tensor.is_floating_point() or tensor.is_complex()) and any(map(holds, model.module.parameters()))

        call = TorchCall(original, (), {})
        call.side_of = is_bucket
        with running.under(call):
            return original(model, *args, **kwargs)

    for name in ("__init__", "_pre_forward", "_post_forward"):
        around(DistributedDataParallel, name)(allocate)


def _wait_for_unused_parameters(meter: Meter) -> None:
    """A rank that left a parameter out downloads which ones the others used. It is charged to the forward pass."""

    @around(DistributedDataParallel, "_post_forward")
    def search(original: Wrapper, model: DistributedDataParallel, output: Any) -> Any:
        reduces = torch.is_grad_enabled() and model.require_backward_grad_sync
        if reduces and model.find_unused_parameters and not model.static_graph:
            used = _leaves_of(list(_find_tensors(output)))  # type: ignore[no-untyped-call]
            if any(each.requires_grad and holds(each) and id(each) not in used for each in model.parameters()):
                meter.sync(meter.counts(), Cause.DOWNLOAD)
        return original(model, output)


def _leaves_of(outputs: list[torch.Tensor]) -> set[int]:
    """The ids of the tensors that a backward pass from them would reach."""
    nodes = [each.grad_fn for each in outputs if each.grad_fn is not None]
    seen = set(nodes)
    for node in nodes:
        fresh = {earlier for earlier, _ in node.next_functions if earlier is not None} - seen
        seen |= fresh
        nodes += fresh
    return {id(getattr(node, "variable", None)) for node in nodes}
