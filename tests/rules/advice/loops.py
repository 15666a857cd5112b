"""TL201 to TL204."""

import torch
from pairs import after, before
from torch import Tensor, nn


@before("TL201", "Use whole-tensor ops", "ops")
def each_sample(x: Tensor, ids: Tensor):
    result = x.new_zeros(len(x))
    for i in range(len(x)):
        result[i] = x[i].dot(torch.eye(4, device=x.device)[ids[i]])
    return result


@after
def broadcast(x: Tensor, ids: Tensor):
    return (x * torch.eye(4, device=x.device)[ids]).sum(1)


@after
def masked(x: Tensor, ids: Tensor):
    return x.masked_fill(ids[:, None] != torch.arange(4, device=x.device), 0).sum(1)


@after
def gathered(x: Tensor, ids: Tensor):
    return x.gather(1, ids[:, None])


@after
def einsum(x: Tensor, ids: Tensor):
    return torch.einsum("ij,ij->i", x, torch.eye(4, device=x.device)[ids])


@before("TL201", "call `.tolist()` or `.cpu()` once before the loop")
def each_row_read(x: Tensor):
    return [x[i].sum().item() for i in range(len(x))]


@after
def rows_summed(x: Tensor):
    return x.sum(1).tolist()


@after
def rows_copied_first(x: Tensor):
    rows = x.cpu()
    return [rows[i].sum().item() for i in range(len(rows))]


@before("TL201", "Call `.tolist()` once before the loop and use that list")
def each_element_read(v: Tensor):
    values = []
    for i in range(len(v)):
        values.append(round(v[i].item()))
    return values


@after
def rounded_at_once(v: Tensor):
    return v.round()


@after
def listed_first(v: Tensor):
    return [round(value) for value in v.tolist()]


@after
def copied_first(v: Tensor):
    return [round(value.item()) for value in v.cpu()]


@before("TL202", "`.sum(0)`", "ops")
def builtin_sum(x: Tensor):
    return sum(x)


@after
def tensor_sum(x: Tensor):
    return x.sum(0)


@before("TL202", "`.max()`")
def builtin_max(x: Tensor):
    return max(x.sum(1))


@after
def tensor_max(x: Tensor):
    return x.sum(1).max()


@before("TL202", "`.min()`")
def builtin_min(x: Tensor):
    return min(x.sum(1))


@after
def tensor_min(x: Tensor):
    return x.sum(1).min()


@before("TL202", "`.any()`")
def builtin_any(v: Tensor):
    return any(v > 1)


@after
def tensor_any(v: Tensor):
    return (v > 1).any()


@before("TL202", "`.all()`")
def builtin_all(v: Tensor):
    return all(v < 1)


@after
def tensor_all(v: Tensor):
    return (v < 1).all()


@before("TL202", "`.sort(0).values`")
def builtin_sorted(x: Tensor):
    return sorted(x.sum(1, keepdim=True))


@after
def tensor_sort(x: Tensor):
    return x.sum(1, keepdim=True).sort(0).values


@before("TL202", "have `key` work on Python numbers")
def builtin_with_key(v: Tensor):
    return max(v, key=abs)


@after
def listed_for_key(v: Tensor):
    return max(v.tolist(), key=abs)


@before("TL203", "Collect the parts in a list", "regrown_bytes")
def grown(net: nn.Module, batches: list[Tensor]):
    outputs = batches[0].new_zeros(0, 4)
    for batch in batches:
        outputs = torch.cat([outputs, net(batch)])
    return outputs


@after
def joined_once(net: nn.Module, batches: list[Tensor]):
    return torch.cat([net(batch) for batch in batches])


@before("TL201", "Number all rows at once", "ops")
def each_item_numbered(x: Tensor):
    counts = [1, 2, 3] * 8
    return torch.cat([torch.full((count,), i, device=x.device) for i, count in enumerate(counts)])


@after
def all_numbered(x: Tensor):
    counts = [1, 2, 3] * 8
    on_gpu = torch.tensor(counts).to(x.device, non_blocking=True)
    return torch.repeat_interleave(on_gpu, output_size=sum(counts))


@before("TL201", "Join the items first", "ops")
def each_item_scaled(x: Tensor):
    samples = [x] * 24
    return torch.cat([sample * 2 for sample in samples])


@after
def joined_first(x: Tensor):
    samples = [x] * 24
    return torch.cat(samples) * 2


@before("TL204", "`torch._foreach_norm`", "ops")
def each_norm(net: nn.Module):
    with torch.no_grad():
        return torch.stack([parameter.norm() for parameter in net.parameters()])


@after
def all_norms(net: nn.Module):
    with torch.no_grad():
        return torch.stack(torch._foreach_norm(list(net.parameters())))


@before("TL204", "`torch._foreach_norm`", "ops")
def each_norm_as_penalty(net: nn.Module):
    return torch.stack([parameter.norm() for parameter in net.parameters()]).sum()


@after
def all_norms_as_penalty(net: nn.Module):
    return torch.stack(torch._foreach_norm(list(net.parameters()))).sum()


@before("TL204", "`_foreach_lerp_` to average floats", "ops")
def each_averaged(net: nn.Module):
    with torch.no_grad():
        for average, parameter in zip(net[0].parameters(), net[2].parameters(), strict=True):
            average.lerp_(parameter, 0.1)
    return list(net.parameters())


@after
def all_averaged(net: nn.Module):
    with torch.no_grad():
        torch._foreach_lerp_(list(net[0].parameters()), list(net[2].parameters()), 0.1)
    return list(net.parameters())
