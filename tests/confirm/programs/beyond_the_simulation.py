"""Each commented line needs a real GPU, and its comment is the name that the tracer gives it."""

import importlib
import sys
from contextlib import suppress

import torch
import torch._dynamo
import torch.distributed as dist
from torch.utils import cpp_extension

sys.path.insert(0, sys.argv[1])
sys.modules.pop("cmath", None)
cmath, triton = map(importlib.import_module, ("cmath", "triton.runtime.jit"))

x, net = torch.ones(2, device="cuda"), torch.nn.Linear(2, 2).cuda()


@torch.library.custom_op("mine::double", mutates_args=(), device_types="cuda")
def double(value: torch.Tensor) -> torch.Tensor:
    return value * 2


torch.cuda.make_graphed_callables(net, (x,))(x)  # CUDA graphs
hasattr(x, "__cuda_array_interface__")  # code that takes GPU memory from torch, such as CuPy or Numba
hasattr(x.cpu(), "__cuda_array_interface__")
assert cmath.sqrt(4) == 2
with suppress(NotImplementedError):
    torch.cuda.CUDAGraph()  # CUDA graphs
with suppress(NotImplementedError):
    torch.nn.parallel.replicate(net, [0])  # copies between GPUs
with suppress(NotImplementedError):
    torch.cuda.MemPool()  # torch.cuda.MemPool
with suppress(NotImplementedError):
    triton.KernelInterface()[(1,)](x)  # Triton kernels
with suppress(NotImplementedError):
    cmath.sqrt(x[0])  # the CUDA extension cmath
with suppress(NotImplementedError):
    cpp_extension.load("fused", ["fused.cu"], build_directory=sys.argv[1])  # the CUDA extension fused
with suppress(NotImplementedError):
    double(x)  # the CUDA kernel mine::double
with suppress(NotImplementedError):
    double(x.cpu())
with suppress(RuntimeError):
    torch.ones(2, device="mps")  # the mps device
with suppress(RuntimeError):
    x @ x[:1]

dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
dist.all_reduce(x.cpu())
dist.all_reduce(x, group=dist.new_group(backend="nccl"))
dist.all_reduce(x)  # gloo's copies of GPU tensors
torch.nn.parallel.DistributedDataParallel(net)  # gloo's copies of GPU tensors


def script(body):
    return torch.jit.CompilationUnit(f"def run(x):\n    return {body}\n").run


script("x.cpu()")(x)  # copies between GPU and CPU inside TorchScript
script("x.to('cpu')")(x)  # copies between GPU and CPU inside TorchScript
script("torch.jit.annotate(List[float], x.tolist())")(x)  # copies between GPU and CPU inside TorchScript
script("x.cpu()")(x.cpu())
script("x.to(x.device).to(x.dtype)")(x)
torch.jit.trace(lambda x: x.to(x.device) * 2, x)(x)
with suppress(RuntimeError):
    script("x.to('cuda')")(x.cpu())  # copies between GPU and CPU inside TorchScript
