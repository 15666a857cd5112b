"""What a program can count on from CUDA. Runs each check, and writes the failures to the file that it is given."""

import copy
import gc
import io
import json
import pickle
import sys
import threading
import traceback
import types
from unittest import mock

import numpy as np
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset, default_collate

CUDA = torch.device("cuda", 0)


def check_a_product_of_something_that_only_acts_as_a_tensor():
    class Lazy:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return cls()

    assert isinstance(torch.prod(Lazy()), Lazy)


def check_queries():
    assert torch.cuda.is_available() and torch.accelerator.is_available()
    assert torch.accelerator.current_accelerator().type == "cuda"
    assert torch.cuda.current_device() == 0 and torch.device(0) == CUDA
    assert torch.cuda.get_device_properties(0).total_memory > 0 and torch.cuda.get_device_name()
    assert torch.cuda.max_memory_allocated() >= 0 and torch.get_device_module() is torch.cuda
    with torch.cuda.device(0), torch.cuda.nvtx.range("step"):
        x = torch.ones(2, device=0)
    assert (x.device, x.is_cuda, x.is_cpu, x.get_device()) == (CUDA, True, False, 0)
    assert repr(x) == "tensor([1., 1.], device='cuda:0')"
    assert repr(x[0].double()) == "tensor(1., device='cuda:0', dtype=torch.float64)"


def check_a_move_copies():
    host = torch.ones(2)
    moved = host.cuda()
    moved += 1
    back = moved.cpu()
    back += 1
    assert (host.tolist(), moved.tolist(), back.tolist()) == ([1, 1], [2, 2], [3, 3])
    assert (host.is_cuda, moved.is_cuda, back.is_cuda) == (False, True, False)
    assert moved.cuda() is moved and moved.to(CUDA, copy=True) is not moved
    array = host.numpy()
    torch.as_tensor(array, device="cuda").zero_()
    assert array[0] == 1


def check_views_and_modules_keep_their_side():
    net = nn.Linear(2, 2)
    assert net.to(0).weight.is_cuda and net.weight.data[0].is_cuda and net.weight.T.detach().is_cuda
    assert not net.cpu().weight.is_cuda
    assert net.to(torch.ones(1, device="cuda", dtype=torch.half)).weight.type() == "torch.cuda.HalfTensor"
    assert nn.Linear(2, 2, device="meta").to_empty(device="cuda").weight.is_cuda


def check_sides_outlast_garbage_collection():
    kept = torch.ones(2, device="cuda")
    cycle = [kept.untyped_storage()]
    cycle.append(cycle)
    del cycle
    gc.collect()
    # Enough tensors for the memory of some to be used again.
    for _ in range(5000):
        assert torch.empty(1, device="cuda").is_cuda and not torch.empty(1).is_cuda
    assert kept.is_cuda


def check_freed_memory_is_used_again():
    if sys.platform == "linux":
        import resource

        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for _ in range(50):
            torch.ones(5_000_000, device="cuda").add(1)
        kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
        assert kilobytes < 1_000_000, "of the 2 GB that were allocated in turn, over half stayed"


def check_a_gradient_is_on_its_leafs_side():
    host, device = torch.ones(2, requires_grad=True), torch.ones(2, device="cuda", requires_grad=True)
    (host.to("cuda", torch.double) * device).sum().cpu().backward()
    assert not host.grad.is_cuda and host.grad.dtype == torch.float32 and device.grad.is_cuda
    assert torch.tensor([1.0], device="cuda", requires_grad=True).is_leaf


def check_default_device():
    torch.set_default_device("cuda")
    try:
        assert torch.get_default_device() == CUDA
        assert torch.zeros(1).is_cuda and torch.tensor([1]).is_cuda and nn.Linear(1, 1).weight.is_cuda
        assert not torch.zeros(1, device="cpu").is_cuda
        with torch.device("meta"):
            assert torch.zeros(1).is_meta
    finally:
        torch.set_default_device(None)
    assert not torch.zeros(1).is_cuda


def check_legacy_types():
    x = torch.cuda.FloatTensor(2, 3).zero_()
    assert x.shape == (2, 3) and isinstance(x, torch.cuda.FloatTensor) and not isinstance(x, torch.cuda.LongTensor)
    assert torch.ones(1).type(torch.cuda.LongTensor).type() == "torch.cuda.LongTensor"
    assert not x.type(torch.FloatTensor).is_cuda and torch.ones(1).type(x.type()).is_cuda
    assert x.new(2).is_cuda and x.new([1, 2]).is_cuda
    torch.set_default_tensor_type("torch.cuda.DoubleTensor")
    try:
        assert torch.ones(1).type() == "torch.cuda.DoubleTensor"
    finally:
        torch.set_default_tensor_type(torch.FloatTensor)
    assert torch.ones(1).type() == "torch.FloatTensor"


def check_copies_keep_their_side():
    both = [torch.ones(2, device="cuda"), torch.ones(2)]

    def reloaded(**options):
        file = io.BytesIO()
        torch.save(both, file)
        file.seek(0)
        return [each.is_cuda for each in torch.load(file, **options)]

    assert reloaded() == [True, False]
    assert reloaded(map_location="cpu") == [False, False]
    assert reloaded(map_location=CUDA) == reloaded(map_location=lambda storage, _: storage.cuda()) == [True, True]
    for copies in (copy.deepcopy(both), pickle.loads(pickle.dumps(both))):
        assert [each.is_cuda for each in copies] == [True, False]
        assert copies[0].tolist() == [1, 1]


def check_autocast_and_scaler():
    net, x = nn.Linear(2, 2).cuda(), torch.ones(2, 2, device="cuda")
    optimizer, scaler = torch.optim.AdamW(net.parameters(), fused=True), torch.amp.GradScaler(init_scale=4.0)
    with torch.autocast("cuda"):
        assert torch.is_autocast_enabled("cuda") and net(x).dtype == torch.half
        with torch.autocast("cuda", enabled=False):
            assert net(x).dtype == torch.float
        loss = net(x).float().sum()
    assert net(x).dtype == torch.float and torch.get_autocast_dtype("cpu") == torch.bfloat16
    before = net.weight.clone()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    assert scaler.is_enabled() and not torch.equal(before, net.weight)


def check_autocast_against_torchs_own_examples():
    # The real module needs packages that only torch's own tests have.
    harness = types.SimpleNamespace(TEST_WITH_ROCM=False, TestCase=object)
    with mock.patch.dict(sys.modules, {"torch.testing._internal.common_utils": harness}):
        from torch.testing._internal.autocast_test_lists import AutocastTestLists
    lists, functions = AutocastTestLists(CUDA), torch._C._nn
    groups = [
        *((torch, lists.torch_fp16), (functions, lists.nn_fp16), (torch._C._linalg, lists.linalg_fp16)),
        *((torch.Tensor, lists.methods_fp16), (torch, lists.torch_fp32), (functions, lists.nn_fp32)),
        *((torch.Tensor, lists.methods_fp32), (torch, lists.torch_need_autocast_promote)),
    ]
    for number, (owner, cases) in enumerate(groups):
        for name, *args in cases:
            options = args.pop() if isinstance(args[-1], dict) else {}
            # Its example of einsum has the wrong shapes.
            if not name.startswith(("cudnn_", "einsum")):
                with torch.autocast("cuda"):
                    result = getattr(owner, name)(*args[0], **options)
                first = result[0] if isinstance(result, tuple) else result
                assert first.is_cuda and first.dtype == (torch.half if number < 4 else torch.float), name


def check_autocast_keeps_to_its_side():
    host, device = torch.ones(2, 2), torch.ones(2, 2, device="cuda")
    for side, dtypes in (("cuda", (torch.float, torch.bfloat16)), ("cpu", (torch.bfloat16, torch.float))):
        with torch.autocast(side, torch.bfloat16):
            assert ((host @ host).dtype, (device @ device).dtype) == dtypes
            assert [torch.is_autocast_enabled(each) for each in ("cuda", "cpu")] == [side == "cuda", side == "cpu"]
    with torch.autocast("cuda"):
        assert host.half().sum().dtype == torch.half and (device.double() @ device.double()).dtype == torch.double
        assert device.half().sum(dtype=torch.half).dtype == torch.half and device.long().sum().dtype == torch.long
        assert (
            torch.ops.aten.norm(device.half()).dtype == torch.ops.aten.norm(device.half(), 2, [0]).dtype == torch.float
        )
        assert torch.addcmul(*[device.half()] * 3).dtype == torch.half
        assert nn.functional.binary_cross_entropy(host, host) == 0
        try:
            nn.BCELoss()(device, device)
        except RuntimeError as error:
            assert "unsafe to autocast" in str(error)
        else:
            raise AssertionError("BCELoss ran")


def check_layers_under_autocast():
    x = torch.ones(3, 2, 4, device="cuda")
    packed = nn.utils.rnn.pack_padded_sequence(x, [3, 2])
    video = nn.Sequential(nn.Conv3d(3, 2, 1), nn.BatchNorm3d(2), nn.AvgPool3d(2)).cuda()
    with torch.autocast("cuda"):
        halves = [kind(4, 4, 2).cuda()(given)[0].data for kind in (nn.LSTM, nn.GRU, nn.RNN) for given in (x, packed)]
        halves += [nn.LSTM(4, 4).cuda()(x)[0], nn.LSTMCell(4, 4).cuda()(x[0])[0], nn.GRUCell(4, 4).cuda()(x[0])]
        halves += [nn.MultiheadAttention(4, 2).cuda()(x, x, x)[0], video(torch.ones(2, 3, 2, 2, 2, device="cuda"))]
        assert {each.dtype for each in halves} == {torch.half}
        loss = nn.functional.cross_entropy(halves[0][0], torch.tensor([0, 1], device="cuda"))
        assert loss.dtype == nn.TransformerEncoderLayer(4, 2, 4).cuda()(x).dtype == torch.float
        total = sum(each.sum() for each in halves)
    total.backward()
    assert video[0].weight.grad.dtype == torch.float and video[0].weight.grad.is_cuda


def check_autocast_in_custom_functions_checkpoints_and_threads():
    net, x, seen = nn.Linear(2, 2).cuda(), torch.ones(2, 2, device="cuda", requires_grad=True), []

    def product(cast_inputs):
        class Product(torch.autograd.Function):
            @staticmethod
            @torch.amp.custom_fwd(device_type="cuda", cast_inputs=cast_inputs)
            def forward(ctx, value):
                return value @ value

            @staticmethod
            @torch.amp.custom_bwd(device_type="cuda")
            def backward(ctx, gradient):
                seen.append((gradient.float() @ gradient.float()).dtype)
                return gradient

        return Product.apply

    def block(value):
        seen.append((found := net(value)).dtype)
        return found.sin()

    for run, dtype in (
        (product(None), torch.bfloat16),
        (product(torch.float), torch.float),
        (lambda value: checkpoint(block, value, use_reentrant=True), torch.bfloat16),
        (lambda value: checkpoint(block, value, use_reentrant=False), torch.bfloat16),
    ):
        seen.clear()
        with torch.autocast("cuda", torch.bfloat16):
            out = run(net(x))
        out.sum().backward()
        assert {out.dtype, *seen} == {dtype} and seen
    seen.clear()
    with torch.autocast("cuda"):
        for work in (block, torch.autocast("cuda", torch.bfloat16)(block)):
            thread = threading.Thread(target=work, args=(x,))
            thread.start()
            thread.join()
        with torch.inference_mode():
            block(x)
    assert seen == [torch.float, torch.bfloat16, torch.half]


def check_versions():
    assert int(torch.version.cuda.split(".")[0]) >= 11 and torch.backends.cuda.is_built()
    assert torch.backends.cudnn.is_available() and torch.backends.cudnn.version() >= 8000
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        assert torch.backends.cudnn.benchmark
    torch.compiler.cudagraph_mark_step_begin()


def check_memory_statistics():
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before, size = torch.cuda.memory_allocated(), 1 << 24
    x, host = torch.empty(size, dtype=torch.uint8, device="cuda"), torch.empty(size)
    assert torch.cuda.memory_allocated() == torch.cuda.memory_stats()["allocated_bytes.all.current"] == before + size
    assert torch.accelerator.memory_allocated() == before + size <= torch.cuda.memory_reserved(CUDA)
    free, total = torch.cuda.mem_get_info()
    assert 0 < free < total == torch.cuda.get_device_properties(0).total_memory
    x.clone()
    del x, host
    assert (torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()) == (before, before + 2 * size)
    torch.cuda.reset_peak_memory_stats(0)
    assert torch.cuda.max_memory_allocated() == before
    assert "Allocated memory" in torch.cuda.memory_summary() and "num_ooms" in torch.cuda.memory_stats()


def check_saved_tensors_on_the_host():
    x, seen = torch.full((2,), 3.0, device="cuda", requires_grad=True), []
    for pin_memory in (False, True):
        with torch.autograd.graph.save_on_cpu(pin_memory=pin_memory):
            y = x * x
        (gradient,) = torch.autograd.grad(y.sum(), x)
        assert gradient.is_cuda and gradient.tolist() == [6, 6]
    with torch.autograd.graph.saved_tensors_hooks(
        lambda saved: seen.append(saved.device) or saved, lambda saved: saved
    ):
        x.sin()
    assert seen == [CUDA]


def check_an_array_of_pinned_memory_is_like_any_other():
    pinned = torch.arange(6.0).view(2, 3).pin_memory()
    array, plain = pinned.numpy(), np.arange(6, dtype=np.float32).reshape(2, 3)
    for use in (
        *(repr, str, pickle.dumps, np.sum, np.transpose, list, copy.deepcopy, torch.from_numpy, torch.tensor),
        *(lambda a: a @ a.T, lambda a: a[a > 1], lambda a: a.mean(0), lambda a: np.concatenate([a, a], axis=1)),
        *(lambda a: a.astype(int), lambda a: np.add(a, 1, out=a.copy()), lambda a: default_collate([a, a])),
        *(lambda a: a.max(), lambda a: a[0, 1], lambda a: a.std(), lambda a: np.linalg.norm(a), lambda a: a.cumsum()),
        *(lambda a: divmod(a, 2), lambda a: np.where(a > 1, a, 0), lambda a: plain[a.astype(int)[0] % 2]),
    ):
        assert repr(use(array)) == repr(use(plain))
    array[0] += 1
    assert pinned[0].tolist() == [1, 2, 3]


def check_checkpointing():
    net, x = nn.Sequential(nn.Linear(2, 2), nn.Dropout(), nn.Tanh()).cuda(), torch.ones(2, device="cuda")

    def block(x):
        return net(x) + torch.ones(2, device=x.device)

    for reentrant in (False, True):
        checkpoint(block, x.requires_grad_(), use_reentrant=reentrant).sum().backward()
        assert net[0].weight.grad.is_cuda


def check_loader_workers_and_pinning():
    for workers in (0, 1):
        loader = DataLoader(TensorDataset(torch.arange(4.0)), batch_size=2, num_workers=workers, pin_memory=True)
        batches = [batch for (batch,) in loader]
        assert all(batch.is_pinned() and not batch.is_cuda for batch in batches)
        assert torch.cat(batches).tolist() == [0, 1, 2, 3]
    assert torch.empty(2, pin_memory=True).is_pinned() and not torch.empty(2).is_pinned()


def check_streams_and_events():
    start, end, side = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True), torch.cuda.Stream()
    start.record()
    with torch.cuda.stream(side):
        x = torch.ones(2).to("cuda", non_blocking=True)
    torch.cuda.current_stream().wait_stream(side)
    x.record_stream(torch.cuda.current_stream())
    end.record()
    end.synchronize()
    assert start.elapsed_time(end) > 0


def check_generators():
    def draw():
        generator = torch.Generator(device="cuda").manual_seed(1)
        assert generator.device.type == "cuda" and isinstance(generator, torch.Generator)
        return torch.randn(2, generator=generator, device="cuda")

    assert torch.equal(draw(), draw())
    assert isinstance(torch.default_generator, torch.Generator)
    with torch.random.fork_rng():
        torch.cuda.manual_seed_all(0)
        torch.cuda.set_rng_state(torch.cuda.get_rng_state())


def check_recurrent_layers():
    packed = nn.utils.rnn.pack_padded_sequence(torch.ones(3, 2, 4, device="cuda"), [3, 2], enforce_sorted=False)
    out, _ = nn.LSTM(4, 4).cuda()(packed)
    padded, lengths = nn.utils.rnn.pad_packed_sequence(out)
    assert padded.is_cuda and not lengths.is_cuda


def check_data_parallel():
    net = nn.DataParallel(nn.Linear(2, 2).cuda())
    assert net(torch.ones(3, 2)).is_cuda


def check_sparse_gradients_and_transforms():
    table = nn.Embedding(4, 2, sparse=True).cuda()
    table(torch.tensor([1], device="cuda")).sum().backward()
    assert table.weight.grad.is_cuda
    torch.optim.SparseAdam(table.parameters()).step()
    slopes = torch.vmap(torch.func.grad(lambda x: (x * torch.ones((), device=x.device)).sin()))
    assert slopes(torch.zeros(2, device="cuda")).is_cuda


def check_compile_and_script():
    x = torch.ones(2, device="cuda")
    assert torch.compile(nn.Linear(2, 2).cuda(), fullgraph=True)(x).is_cuda
    assert torch.jit.script(nn.Linear(2, 2).cuda())(x).is_cuda
    assert torch.jit.trace(lambda x: (x * 2 + 0.5) / 2, x)(x).tolist() == [1.25, 1.25]
    assert torch.fx.symbolic_trace(lambda x: x + torch.ones(2).to(x.device))(x).is_cuda


def check_a_script_that_names_the_device():
    unit = torch.jit.CompilationUnit("def make():\n    return torch.ones(2, device='cuda')\n")
    assert unit.make().is_cuda


def check_loaded_scripts_and_exports():
    net, x, file = nn.Linear(2, 2).cuda(), torch.ones(2, device="cuda"), io.BytesIO()
    torch.jit.save(torch.jit.script(net), file)
    for side in ("cuda", "cpu"):
        assert torch.jit.load(io.BytesIO(file.getvalue()), side).weight.device.type == side
    assert torch.export.export(net, (x,)).module()(x).is_cuda


def check_lazy_modules():
    net = nn.Sequential(nn.LazyLinear(3), nn.LazyBatchNorm1d()).to("cuda")
    assert net(torch.ones(2, 2, device="cuda")).is_cuda and all(each.is_cuda for each in net.state_dict().values())


def check_dlpack():
    for x in (torch.ones(2, device="cuda"), torch.ones(2)):
        assert torch.from_dlpack(x).device == torch.from_dlpack(torch.to_dlpack(x)).device == x.device


def check_attention_kernels():
    query = torch.ones(1, 1, 8, 8, device="cuda", requires_grad=True)
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        assert not torch.backends.cuda.math_sdp_enabled()
        nn.functional.scaled_dot_product_attention(query, query, query).sum().backward()
    assert query.grad.is_cuda and torch.backends.cuda.math_sdp_enabled()


def check_nested_tensors():
    for layout in (torch.strided, torch.jagged):
        parts = [torch.ones(2, 4), torch.ones(3, 4)]
        assert not torch.nested.nested_tensor(parts, layout=layout).is_cuda
        rows = torch.nested.nested_tensor(parts, layout=layout, device="cuda", requires_grad=True)
        out = nn.Linear(4, 4).cuda()(rows).relu()
        assert all(each.is_cuda for each in (out, out.values(), *out.unbind())) and not out.cpu().is_cuda
        torch.nested.to_padded_tensor(out, 0.0).sum().backward()
        assert rows.grad.is_cuda


def check_the_kernels_of_sync_batch_norm():
    x, dy = torch.randn(2, 6, 3, 2, device="cuda")
    plain, counts = nn.BatchNorm1d(3, device="cuda"), torch.tensor([4, 8], device="cuda")
    weight, bias, running = nn.init.normal_(plain.weight), plain.bias, copy.deepcopy(plain)
    expected = plain(x.requires_grad_())
    expected.backward(dy)
    with torch.no_grad():
        shares = [torch.batch_norm_stats(part, plain.eps) for part in x.split([2, 4])]
        means, invstds = map(torch.stack, zip(*shares, strict=True))
        kept = running.running_mean, running.running_var
        stats = torch.batch_norm_gather_stats_with_counts(x, means, invstds, *kept, 0.1, plain.eps, counts.float())
        *sums, dweight, dbias = torch.batch_norm_backward_reduce(dy, x, *stats, weight, True, True, True)
        dx = torch.batch_norm_backward_elemt(dy, x, *stats, weight, *sums, counts.int())
        found = torch.batch_norm_elemt(x, weight, bias, *stats, plain.eps), dx, dweight, dbias, *kept
    wanted = expected, x.grad, weight.grad, bias.grad, plain.running_mean, plain.running_var
    torch.testing.assert_close(found, wanted, rtol=1e-3, atol=1e-3)


def check_backward_stays_in_the_thread_whose_lines_are_counted():
    x, seen = torch.ones(2, device="cuda", requires_grad=True), []
    x.register_hook(lambda _: seen.append((threading.get_ident(), torch.autograd.is_multithreading_enabled())))
    x.sum().backward()
    assert seen == [(threading.get_ident(), False)]


def check_profilers():
    torch.cuda.check_error(torch.cuda.cudart().cudaProfilerStart())
    with torch.autograd.profiler.emit_nvtx():
        torch.backends.cuda.cufft_plan_cache.clear()
    torch.cuda.cudart().cudaProfilerStop()
    with torch.profiler.profile() as trace:
        torch.ones(2, device="cuda").sum()
    assert "aten::sum" in trace.key_averages().table()
    with torch.autograd.profiler.profile(use_device="cuda") as trace:
        torch.ones(2, device="cuda").sum()
    assert "aten::sum" in trace.key_averages().table()


if __name__ == "__main__":
    outcomes = {}
    for name, check in list(globals().items()):
        if name.startswith("check_"):
            try:
                outcomes[name] = check()
            except Exception:
                outcomes[name] = traceback.format_exc()
    with open(sys.argv[1], "w") as file:
        json.dump(outcomes, file)
