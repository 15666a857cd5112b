"""TL101 to TL104."""

import torch
import torch.nn.functional as F
from pairs import DEVICE, after, before
from torch import Tensor, nn

DEBUG = False


@before("TL101", "Multiply by the tensor")
def tensor_as_factor(x: Tensor, y: Tensor):
    return torch.add(x, y, alpha=y.mean())


@after
def multiplied(x: Tensor, y: Tensor):
    return x + y * y.mean()


@before("TL101", "Keep sizes and positions as Python numbers")
def tensor_as_bound(x: Tensor, counts: Tensor):
    return x[counts[0] : counts[0] + 2].sum(0)


@after
def python_bound(x: Tensor, numbers: list[int]):
    return x[numbers[0] : numbers[0] + 2].sum(0)


@after
def bound_as_mask(x: Tensor, counts: Tensor):
    offsets = torch.arange(8, device=x.device) - counts[0]
    return (x * ((offsets >= 0) & (offsets < 2))[:, None]).sum(0)


@after
def bound_gathered(x: Tensor, counts: Tensor):
    return x.gather(0, (counts[0] + torch.arange(2, device=x.device))[:, None].expand(2, 4)).sum(0)


@before("TL101", "Select with `index_select` or `gather`")
def item_as_index(x: Tensor, v: Tensor):
    return x[v.argmax().item()]


@after
def item_selected(x: Tensor, v: Tensor):
    return x.index_select(0, v.argmax()[None])


@after
def item_gathered(x: Tensor, v: Tensor):
    return x.gather(0, v.argmax().expand(1, 4))


@before("TL101", "Format it only when the text is needed")
def formatted(x: Tensor, numbers: list[int]):
    message = f"no rows for {x.sum()}"
    if not numbers:
        raise ValueError(message)


@after
def formatted_seldom(x: Tensor, step: int):
    if step % 100 == 0:
        print(f"no rows for {x.sum()}")


@after
def formatted_on_failure(x: Tensor, numbers: list[int]):
    if not numbers:
        raise ValueError(f"no rows for {x.sum()}")


@before("TL101", "have the caller pass them from the host")
def listed(x: Tensor, counts: Tensor):
    return x.split(counts.tolist())[0].sum(0)


@after
def unlisted(x: Tensor, counts: Tensor):
    return (x * (torch.arange(8, device=x.device) < counts[0])[:, None]).sum(0)


@after
def listed_by_caller(x: Tensor, numbers: list[int]):
    return x.split(numbers)[0].sum(0)


@before("TL101", "Add up detached tensors")
def items_added(net: nn.Module, batches: list[Tensor]):
    total = 0.0
    for batch in batches:
        total += net(batch).sum().item()
    return total


@after
class TensorsAdded:
    def __call__(self, net: nn.Module, batches: list[Tensor]):
        total = 0.0
        for batch in batches:
            total += net(batch).sum().detach()
        return total.item()


@before("TL101", "read it once for many steps, or work it out on the host")
def items_collected(batches: list[Tensor]):
    return [torch.ones_like(batch).sum().item() for batch in batches]


@after
def kept_on_device(batches: list[Tensor]):
    return [torch.ones_like(batch).sum() for batch in batches]


@after
class ReadOnce:
    def __call__(self, batches: list[Tensor]):
        return torch.stack([torch.ones_like(batch).sum() for batch in batches]).tolist()


@after
def worked_out(batches: list[Tensor]):
    return [batch.numel() for batch in batches]


@before("TL102", "so compute it there")
def round_trip(x: Tensor):
    return x.cpu().exp().to(DEVICE)


@after
def computed_there(x: Tensor):
    return x.exp()


@before("TL102", "Reduce on the device")
def reduced_on_host(batches: list[Tensor]):
    total = 0
    for batch in batches:
        total += batch.cpu().sum()
    return total


@after
class ReducedOnDevice:
    def __call__(self, batches: list[Tensor]):
        total = 0
        for batch in batches:
            total += batch.sum()
        return total.cpu()


@before("TL102", "copy once at the end, or pass `non_blocking=True`")
def each_copied(batches: list[Tensor]):
    results = []
    for batch in batches:
        results.append(batch.exp().cpu())
    return results


@after
class CopiedOnce:
    def __call__(self, batches: list[Tensor]):
        return torch.stack([batch.exp() for batch in batches]).cpu()


@after
def copied_without_blocking(batches: list[Tensor]):
    results = [batch.exp().to("cpu", non_blocking=True) for batch in batches]
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return results


@before("TL103", "Use `clamp` or `torch.minimum`")
def builtin_min(x: Tensor, y: Tensor):
    return min(x.sum(), y.sum())


@after
def clamped_above(x: Tensor, y: Tensor):
    return x.sum().clamp(max=y.sum())


@after
def torch_minimum(x: Tensor, y: Tensor):
    return torch.minimum(x.sum(), y.sum())


@before("TL103", "Use `clamp` or `torch.maximum`")
def builtin_max(y: Tensor):
    return max(y.sum(), 1.0)


@after
def clamped_below(y: Tensor):
    return y.sum().clamp(min=1.0)


@after
def torch_maximum(y: Tensor):
    return torch.maximum(y.sum(), y.new_ones(()))


@before("TL103", "as a mask")
def among_few(x: Tensor, ids: Tensor):
    return x * (3 in ids)


@after
def compared_few(x: Tensor, ids: Tensor):
    return x * (ids == 3).any()


@before("TL103", "as a mask")
def among_many(x: Tensor, ids: Tensor):
    return x * (3 in ids.repeat(2))


@after
def compared_many(x: Tensor, ids: Tensor):
    return x * (ids.repeat(2) == 3).any()


@before("TL103", "Call `.tolist()` once before the loop")
def branch_on_element(net: nn.Module, x: Tensor, v: Tensor):
    for t in v:
        x = net(x)
        if t > 0:
            x = -x
    return x


@after
def branch_on_number(net: nn.Module, x: Tensor, v: Tensor):
    for t in v.tolist():
        x = net(x)
        if t > 0:
            x = -x
    return x


@before("TL103", "Check under a debug flag or every n steps")
def asserted(x: Tensor):
    assert x.isfinite().all()


@after
def asserted_in_debugging(x: Tensor):
    if DEBUG:
        assert x.isfinite().all()


@after
def asserted_seldom(x: Tensor, step: int):
    if step % 100 == 0:
        assert x.isfinite().all()


@after
def asserted_later(x: Tensor):
    torch._assert_async(x.isfinite().all())


@before("TL103", "Compute without the branch")
def branched(x: Tensor, counts: Tensor):
    return x / counts.sum() if counts.sum() > 0 else x


@after
def branch_as_where(x: Tensor, counts: Tensor):
    return x / torch.where(counts.sum() > 0, counts.sum(), 1)


@after
def branch_as_clamp(x: Tensor, counts: Tensor):
    return x / counts.sum().clamp(min=1)


@after
def branch_as_mask(x: Tensor, counts: Tensor):
    return x / (counts.sum() + (counts.sum() == 0))


@after
def branch_on_host(x: Tensor, numbers: list[int]):
    return x / sum(numbers) if sum(numbers) > 0 else x


@before("TL104", "Keep the full shape")
def masked(x: Tensor):
    keep = torch.arange(8, device=x.device) % 2 == 0
    return x[keep].sum(0)


@after
def mask_as_where(x: Tensor):
    keep = torch.arange(8, device=x.device) % 2 == 0
    return torch.where(keep[:, None], x, 0).sum(0)


@after
def mask_as_fill(x: Tensor):
    keep = torch.arange(8, device=x.device) % 2 == 0
    return x.masked_fill(~keep[:, None], 0).sum(0)


@after
class IndicesFoundOnce(nn.Module):
    def __init__(self):
        super().__init__()
        self.kept = (torch.arange(8, device=DEVICE) % 2 == 0).nonzero()[:, 0]

    def forward(self, x: Tensor):
        return x[self.kept].sum(0)


@before("TL104", "Compute every element")
def stored_by_mask(x: Tensor, y: Tensor):
    result = x.clone()
    result[y > 0] += 1
    return result


@after
def chosen(x: Tensor, y: Tensor):
    return torch.where(y > 0, x + 1, x)


@before("TL104", "Work with the mask itself, or use `nonzero_static`")
def nonzero(x: Tensor, mask: Tensor):
    return x[mask.nonzero()[:, 0]].sum(0)


@after
def mask_itself(x: Tensor, mask: Tensor):
    return (x * mask[:, None]).sum(0)


@after
def nonzero_static(x: Tensor, mask: Tensor):
    return F.pad(x, (0, 0, 0, 1))[mask.nonzero_static(size=3, fill_value=8)[:, 0]].sum(0)


@before("TL104", "Use ops of a fixed shape")
def unique(ids: Tensor):
    return ids.unique().numel()


@after
def distinct_by_count(ids: Tensor):
    return (ids.new_zeros(4).scatter_add_(0, ids, torch.ones_like(ids)) > 0).sum()


@after
def distinct_by_comparison(ids: Tensor):
    return (ids[:, None] == torch.arange(4, device=ids.device)).any(0).sum()


@after
def distinct_by_sort(ids: Tensor):
    return (ids.sort().values.diff() != 0).sum() + 1


@before("TL104", "Group once before the loop")
def each_group_found(x: Tensor, y: Tensor, ids: Tensor):
    result = torch.zeros_like(x)
    for expert in range(x.shape[1]):
        (tokens,) = torch.where(ids == expert)
        result.index_add_(0, tokens, x[tokens] * y[expert])
    return result


@after
def grouped_once(x: Tensor, y: Tensor, ids: Tensor):
    result = torch.zeros_like(x)
    sizes = ids.new_zeros(4).scatter_add_(0, ids, torch.ones_like(ids)).tolist()
    for expert, tokens in enumerate(ids.argsort().split(sizes)):
        result.index_add_(0, tokens, x[tokens] * y[expert])
    return result


@before("TL104", "Count into a fixed size")
def bincount(ids: Tensor):
    return torch.bincount(ids, minlength=4)


@after
def scattered(ids: Tensor):
    return ids.new_zeros(4).scatter_add_(0, ids, torch.ones_like(ids))


@before("TL104", "Pass `num_classes=`")
def one_hot(counts: Tensor):
    return F.one_hot(counts)


@after
def one_hot_sized(counts: Tensor):
    return F.one_hot(counts, num_classes=4)


@before("TL104", "Pass `output_size=`")
def interleaved(x: Tensor, counts: Tensor):
    return x.repeat_interleave(counts, dim=1)


@after
def interleaved_sized(x: Tensor, counts: Tensor):
    return x.repeat_interleave(counts, dim=1, output_size=8)
