"""Lines whose cost on CUDA is known. Each comment gives counts that the tracer must find for its line."""

import copy
import io
import threading

import numpy as np
import torch
from torch import nn
from torch.nn import functional


def scalar_reads(x, index):
    one = x[0]
    one.item()  # syncs=1 ops=0
    float(one)  # syncs=1
    bool(one)  # syncs=1
    range(index[0])  # syncs=1
    x[: index[0]]  # syncs=1
    x[index[0]]  # syncs=1
    assert 1.0 in x  # syncs=1
    x.tolist()  # syncs=1 bytes=16 ops=0
    f"{one:.2f}"  # syncs=1
    max(x)  # syncs=3
    sum(x)  # syncs=0 ops=4
    torch.equal(x, x)  # syncs=1
    torch.allclose(x, x)  # syncs=1
    torch.tensor([[one, one], [one, one]])  # syncs=4 elements=4
    torch.FloatTensor([one, one])  # syncs=2 elements=2
    torch.ones(()).item()  # syncs=0 host_reads=1


def printing(x, index):
    repr(x)  # syncs=1 ops=0
    f"{x}"  # syncs=1


def transfers(x, index):
    host = torch.ones(4)  # ops=0 host_ops=1
    host.cuda()  # syncs=1 bytes=16 ops=0
    host.to("cuda", non_blocking=True)  # syncs=0 bytes=16 repeated_uploads=1
    host.add_(1)
    host.to(0)  # syncs=1 repeated_uploads=0
    host.to(x)  # syncs=1
    host.type_as(x)  # syncs=1
    host.to("cuda", torch.float16)  # syncs=1 bytes=8 casts=0
    x.cuda()  # syncs=0 bytes=0
    x.cpu()  # syncs=1 bytes=16
    x.to("cpu", non_blocking=True)  # syncs=0 bytes=16
    x.cpu().numpy()  # syncs=1 mixed=0
    x.numpy(force=True)  # syncs=1 mixed=0
    x.clone().copy_(host)  # syncs=1 bytes=16
    host.cpu()  # syncs=0
    pinned = host.pin_memory()
    pinned.cuda()  # syncs=1 blocking_pinned_uploads=1


def downloads_in_flight(x, index):
    early = x.to("cpu", non_blocking=True)  # races=0
    early.shape, early[:2], torch.empty_like(early), early.cpu()  # races=0
    early.sum()  # races=1
    early[0].item()  # races=1
    early.view(2, 2).tolist()  # races=1
    repr(early)  # races=1
    early.double()  # races=1
    early[0] = 1  # races=1
    x * early[0]  # races=1
    torch.save(early, io.BytesIO())  # races=1
    copy.deepcopy(early)  # races=1
    np.array(early)  # races=1
    early.numpy().sum()  # races=2
    early.to("cuda", non_blocking=True)  # races=0
    x.sum().item()  # guards=2
    early.sum()  # races=0


def uploads_in_flight(x, index):
    pageable, pinned = torch.ones(4), torch.ones(2, 4, pin_memory=True)
    pageable.to("cuda", non_blocking=True)
    pageable.zero_()  # races=0
    x.clone().copy_(pinned[0], non_blocking=True)
    pinned.sum()  # races=0
    pinned[1].zero_()  # races=0
    pinned[0, 1] = 2  # races=1
    pinned.copy_(pageable)  # races=1
    torch.add(pageable, 1, out=pinned[0])  # races=1
    pinned[0].copy_(x, non_blocking=True)  # races=0
    (batch,) = next(iter(torch.utils.data.DataLoader([(pageable,)], pin_memory=True)))
    batch.cuda(non_blocking=True)
    batch += 1  # races=1


def copies_and_numpy(x, index):
    pinned = torch.ones(2, 4).pin_memory()
    array = pinned.numpy()
    pinned[0].cuda(non_blocking=True)  # races=0
    array.sum(), array[0, 0], array[0].tolist()  # races=0
    array[1] = 0  # races=0
    array[0] = 0  # races=1
    array += 1  # races=1
    np.copyto(array[0], 3)  # races=1
    pinned[1].cuda(non_blocking=True)  # races=1
    np.asarray(array)[1] = 7
    torch.cuda.synchronize()  # guards=2
    array[0] = 1  # races=0
    later = x.to("cpu", non_blocking=True).numpy()  # races=0
    torch.cuda.synchronize()  # guards=1
    later.sum()  # races=0
    early = x.to("cpu", non_blocking=True).numpy()  # races=1
    np.mean(early)  # races=1
    torch.cuda.synchronize()
    unseen = np.asarray(pinned)
    pinned.cuda()  # guards=1
    unseen[0] = 2


def waits_that_end_a_flight(x, index):
    side, before, after = torch.cuda.Stream(), torch.cuda.Event(), torch.cuda.Event()
    before.record()
    host = x.to("cpu", non_blocking=True)
    after.record()
    before.synchronize()  # guards=0
    side.synchronize()  # guards=0
    with torch.cuda.stream(side):
        x.sum().item()  # guards=0
        host.cuda(non_blocking=True)  # races=1
        side.wait_event(after)
        host.cuda(non_blocking=True)  # races=0
    host.sum()  # races=1
    side.synchronize()  # guards=1
    host.sum()  # races=0
    host = x.to("cpu", non_blocking=True)
    after.record()
    while not after.query():
        pass
    host.sum()  # races=0


def uploads_on_a_side_stream(x, index):
    side, main, pinned = torch.cuda.Stream(), torch.cuda.current_stream(), torch.ones(4).pin_memory()
    halves = torch.empty(2, 4, device="cuda")
    with torch.cuda.stream(side):
        batch = pinned.to("cuda", non_blocking=True)
        scaled = batch.double() / 2  # races=0
        halves[0].copy_(torch.ones(4), non_blocking=True)
        done = side.record_event()
        late = pinned.cuda(non_blocking=True)
    batch.shape, batch[:2], torch.zeros_like(batch), batch.record_stream(main)  # races=0
    batch + 1  # races=1
    scaled.sum()  # races=1
    batch.tolist()  # races=1
    batch[0].item()  # races=1
    batch.cpu()  # races=1
    halves[1].zero_()  # races=0
    halves.zero_()  # races=1
    main.wait_event(done)
    batch + scaled  # races=0
    late + 1  # races=1
    main.wait_stream(side)
    torch.cuda.synchronize()  # guards=0
    late + 1  # races=0
    torch.save(late + 1, io.BytesIO())  # races=0


def syncs_between_streams(x, index):
    side, pinned = torch.cuda.Stream(), torch.ones(4).pin_memory()
    with torch.cuda.stream(side):
        batch = pinned.to("cuda", non_blocking=True)
    side.synchronize()  # guards=1
    batch + 1  # races=0
    torch.cuda.synchronize()  # guards=1
    with torch.cuda.stream(side):
        batch.copy_(pinned, non_blocking=True)  # races=0
        made = torch.ones(4, device="cuda") * 2
    torch.cuda.synchronize()  # guards=1
    made + 1  # races=0
    with torch.cuda.stream(side):
        blocking = pinned.cuda()  # guards=1
    kept = blocking + 1  # races=0
    torch.cuda.synchronize()  # guards=0
    kept + 1


def syncs_that_guard(x, index):
    refilled, kept = torch.ones(4).pin_memory(), torch.ones(4).pin_memory()
    for _ in range(3):
        refilled.add_(1)  # races=0
        refilled.cuda()  # guards=2
        kept.cuda()  # guards=0
        torch.cuda.synchronize()  # guards=0
    host = x.to("cpu", non_blocking=True)
    x.sum().item()  # guards=0
    torch.cuda.current_stream().synchronize()  # guards=1
    torch.cuda.synchronize()  # guards=0
    host.sum()
    kept.cuda(non_blocking=True)
    torch.cuda.synchronize()  # guards=0
    kept.sum()
    x.cpu().sum()  # guards=0


def constructors(x, index):
    torch.tensor(1.0, device="cuda")  # syncs=1 bytes=4
    torch.full((), 1.0, device="cuda")  # syncs=0 ops=1
    torch.empty(3, device="cuda")  # syncs=0 ops=0
    torch.tensor([(1, 2), (3, 4)], device=x.device)  # syncs=1 elements=4
    torch.as_tensor(np.ones(3), device="cuda")  # syncs=1 bytes=24 elements=0
    torch.as_tensor(x, device="cuda")  # syncs=0
    x.new_tensor([1.0, 2.0])  # syncs=1
    x.new([1.0, 2.0]).add(x[:2])  # syncs=1 mixed=0
    x.new_zeros(3)  # syncs=0 ops=1
    torch.zeros_like(x, device="cpu")  # syncs=0
    torch.cuda.FloatTensor([1.0, 2.0])  # syncs=1 elements=2
    torch.FloatTensor(np.ones(3))  # elements=0
    with torch.device("cuda"):
        torch.ones(3)  # ops=1
        torch.tensor([1, 2])  # syncs=1


def indexing(x, index):
    x, mask = x.clone(), x > 0
    x[mask]  # syncs=1
    x[mask] = 0.0  # syncs=0
    x[mask] = x[0].clone()  # syncs=1
    x[index]  # syncs=0
    x[[0, 1]]  # syncs=1
    x[torch.tensor([0, 1])]  # syncs=1 mixed=0
    x[3] = 1.0  # syncs=1
    x[index] = 1.0  # syncs=1
    x[1:3] = 1.0  # syncs=0 mixed=0
    x.masked_fill(mask, 1.0)  # syncs=0
    x.masked_fill(mask, x[0])  # syncs=1


def indices_from_python_and_numpy(x, index):
    x, mask = x.view(2, 2).clone(), np.array([True, False])
    x[mask]  # syncs=2 uploads=1
    x[[True, False]]  # syncs=2
    x[:, mask]  # syncs=2
    x[mask, [1]]  # syncs=3
    x[mask] = 0.0  # syncs=1
    x[0, [True, False]] = x[1, :1].clone()  # syncs=2
    x[mask] += 1  # syncs=4
    x[np.arange(2)]  # syncs=1 bytes=16
    x[np.array(1)]  # syncs=2
    x[np.int64(1)]  # syncs=0
    x[torch.from_numpy(mask)]  # syncs=0
    x.cpu()[mask]  # syncs=1
    picked = x.requires_grad_()[[1, 0]]
    picked.sum().backward()  # syncs=0


def operands_on_the_host(x, index):
    mask, zero, buffer = x > 0, torch.tensor(0.0), torch.ones(4).pin_memory()
    torch.where(mask, x, zero)  # syncs=1 mixed=0
    torch.where(mask, zero, other=zero.double())  # syncs=2
    x.where(torch.tensor(True), x)  # syncs=1
    torch.where(mask, x, x[0])  # syncs=0
    torch.where(mask, 1.0, 0.0)  # syncs=0
    x * zero, x.masked_fill(mask, zero), x.clone().fill_(zero)  # syncs=0
    x.clone().bernoulli_(zero)  # syncs=1
    clamped = x.clone().requires_grad_().clamp(0, 2).sum().cpu()
    clamped.backward()  # syncs=1
    torch._foreach_copy_([x.clone(), x.clone()], [buffer, buffer])  # syncs=2 bytes=32
    torch._foreach_copy_([buffer], [x], non_blocking=True)  # syncs=0 races=0
    buffer.sum()  # races=1


def dynamic_shapes(x, index):
    x.nonzero()  # syncs=1
    torch.where(x > 0)  # syncs=1
    torch.where(x > 0, x, 0)  # syncs=0 mixed=0
    x.masked_select(x > 0)  # syncs=1
    x.repeat_interleave(2)  # syncs=0
    x[:2].repeat_interleave(index, output_size=3)  # syncs=0
    functional.one_hot(index, 3).add(index[:, None])  # syncs=0 mixed=0
    functional.one_hot(index)  # syncs=1


def syncs_inside_kernels(x, index):
    index.unique()  # syncs=1
    index.bincount()  # syncs=1
    x[:2].repeat_interleave(index)  # syncs=1
    square = torch.eye(2, device="cuda")
    torch.linalg.inv(square)  # syncs=1
    torch.linalg.inv_ex(square)  # syncs=0
    torch.linalg.eigh(square)  # syncs=1
    torch.normal(x, x)  # syncs=1
    torch.normal(x, 1.0)  # syncs=0


def arguments_that_may_stay_on_the_host(x, index):
    scores, lengths = x.view(2, 1, 2).log_softmax(-1), torch.tensor([2])
    functional.ctc_loss(scores, index[None, :1], lengths, lengths - 1)  # mixed=0
    functional.ctc_loss(scores, torch.tensor([[1]]), lengths, lengths - 1)  # mixed=0
    torch.tensor_split(x, lengths)  # syncs=0 mixed=0
    x.clone().bernoulli_(torch.zeros(4))  # mixed=0
    nn.GRU(2, 2, device="cuda")(nn.utils.rnn.pack_padded_sequence(scores, lengths))  # mixed=0


def explicit_syncs(x, index):
    torch.cuda.synchronize()  # syncs=1
    torch.accelerator.synchronize()  # syncs=1
    torch.cuda.current_stream().synchronize()  # syncs=1
    torch.cuda.current_stream().record_event().synchronize()  # syncs=1
    torch.cuda.empty_cache()  # syncs=0 cleanups=1


def casts(x, index):
    x.float()  # casts=0 noop_casts=1
    x.double()  # casts=1 ops=1 repeated_casts=0
    x.double()  # casts=1 repeated_casts=1
    x[:2].double()  # repeated_casts=0
    x.mul_(1)
    x.double()  # repeated_casts=0
    x.half().long()  # casts=2 chained_casts=1
    x.half().exp().float()  # casts=2 chained_casts=0
    index.float().sum()  # fusable_casts=1


def casts_of_autocast(x, index):
    net = nn.Linear(4, 4).cuda()
    for _ in range(2):
        with torch.autocast("cuda"):
            y = net(x)  # casts=6
            with torch.autocast("cuda"):
                net(y)  # casts=0
            net(y)  # casts=0
            y.softmax(0), y.sum()  # casts=0
            y.exp()  # casts=2
            torch.ones(2, 2) @ torch.ones(2, 2)  # host_ops=6
    with torch.autocast("cuda", cache_enabled=False):
        net(net(y))  # casts=4


def saved_on_the_host(x, index):
    weight = x.clone().requires_grad_()
    with torch.autograd.graph.save_on_cpu():
        y = weight.sin()  # syncs=1 bytes=16
    y.sum().backward()  # syncs=1 bytes=16 mixed=0
    with torch.autograd.graph.save_on_cpu(pin_memory=True):
        y = weight.sin()  # syncs=0 bytes=16
    y.sum().backward()  # syncs=0 bytes=16 races=0 mixed=0


def unread_results(x, index):
    rows = x.view(2, 2)
    rows.max(1)[0].sum()  # pairs=1 values_read=1 indices_read=0
    rows.max(1)[1].tolist()  # pairs=1 values_read=0 indices_read=1
    rows.amax(1)  # pairs=0
    x.sort()[0][:2].sum()  # sorts=1 sorts_read_whole=0
    x.sort()[0].sum()  # sorts=1 sorts_read_whole=1
    grown = x
    for _ in range(3):
        grown = torch.cat([grown, x])  # regrown=2 regrown_bytes=80
        torch.cat([x, x])  # regrown=0


def under_inference_mode(x, index):
    with torch.inference_mode():
        y = functional.linear(x[None], x[None])  # ops=1
        y.item()  # syncs=1
        y.double()  # casts=1
        y.to("cpu")  # syncs=1 bytes=4


def inside_backward(x, index):
    class Peek(torch.autograd.Function):
        @staticmethod
        def forward(ctx, value):
            return value * 2

        @staticmethod
        def backward(ctx, gradient):
            gradient.tolist()  # syncs=1
            return gradient * torch.full((4,), 2.0, device=gradient.device)  # ops=2 mixed=0

    weight = x.clone().requires_grad_()
    Peek.apply(weight).sum().backward()  # syncs=0 mixed=0
    weight[1:][weight[1:] > 0].sum().backward()  # syncs=2 mixed=0
    on_host = torch.ones(4, requires_grad=True)
    on_host.cuda().sum().backward()  # syncs=2 bytes=32


def inside_torch(x, index):
    net = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout()).cuda()
    adam, scaler = torch.optim.Adam(net.parameters()), torch.amp.GradScaler()
    loss = net(x.expand(2, 4)).sum()  # syncs=0 mixed=0
    scaler.scale(loss).backward()  # syncs=0 mixed=0
    nn.utils.clip_grad_norm_(net.parameters(), 1.0)  # syncs=0 bytes=0 mixed=0
    adam.step()  # syncs=0 bytes=0 mixed=0
    scaler.step(adam)  # syncs=1 mixed=0
    scaler.update()  # syncs=0 mixed=0
    copy.deepcopy(net)  # syncs=0 bytes=0
    attention = nn.MultiheadAttention(4, 2, add_zero_attn=True, device="cuda")
    tokens = x.expand(3, 4)
    attention(tokens, tokens, tokens)  # syncs=0 mixed=0
    torch.distributions.Normal(x, x)  # syncs=2
    torch.distributions.Normal(x, x, validate_args=False)  # syncs=0


def saving(x, index):
    file = io.BytesIO()
    torch.save(x, file)  # syncs=1 bytes=16
    file.seek(0)
    torch.load(file)  # syncs=1 bytes=16
    torch.save([x + 1, x + 2], io.BytesIO())  # syncs=2 drains=1


def in_a_thread(x, index):
    def work():
        x.sum().item()  # syncs=1 ops=1

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


if __name__ == "__main__":
    for scenario in [each for each in list(globals().values()) if getattr(each, "__module__", "") == __name__]:
        scenario(torch.ones(4, device="cuda"), torch.tensor([1, 2], device="cuda"))
