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


@before("TL101", "have the caller work it out once")
def listed(x: Tensor, counts: Tensor):
    return x * max(counts.tolist())


@after
def listed_by_caller(x: Tensor, numbers: list[int]):
    return x * max(numbers)


@before("TL101", "Add up detached tensors")
def items_added(net: nn.Module, batches: list[Tensor]):
    total = 0.0
    for batch in batches:
        total += (net(batch).sum() * 3000).half().item()
    return total


@after
class TensorsAdded:
    def __call__(self, net: nn.Module, batches: list[Tensor]):
        total = 0.0
        for batch in batches:
            total += (net(batch).sum() * 3000).half().detach().float()
        return total.item()


@before("TL101", "Collect `.detach().clone()` of each")
def items_collected(batches: list[Tensor]):
    total, totals = batches[0].new_zeros(()), []
    for batch in batches:
        total += batch.sum()
        totals.append(total.item())
    return totals


@after
class ReadOnce:
    def __call__(self, batches: list[Tensor]):
        total, totals = batches[0].new_zeros(()), []
        for batch in batches:
            total += batch.sum()
            totals.append(total.detach().clone())
        return torch.stack(totals).tolist()


@before("TL101", "keep it as a detached tensor")
def item_as_weight(net: nn.Module, x: Tensor):
    return x * min(net(x).mean().item(), 1.0)


@after
def tensor_as_weight(net: nn.Module, x: Tensor):
    return x * net(x).mean().detach().clamp(max=1.0)


@before("TL101", "Store with `index_copy_`")
def item_as_position(y: Tensor, v: Tensor):
    y[v.argmax().item()] = y.mean(0)
    return y


@after
def copied_to_position(y: Tensor, v: Tensor):
    return y.index_copy_(0, v.argmax()[None], y.mean(0)[None])


@before("TL101", "read all the recorded values together")
def items_logged(batches: list[Tensor]):
    logs = []
    for batch in batches:
        logs.append({"mean": round(batch.mean().item(), 6)})
    return [each["mean"] for each in logs]


@after
class LoggedTogether:
    def __call__(self, batches: list[Tensor]):
        logs = []
        for batch in batches:
            logs.append({"mean": batch.mean().detach().clone()})
        return torch.stack([each["mean"] for each in logs]).tolist()


@before("TL101", "Hand on `.detach().clone()` of the tensor")
def item_returned(x: Tensor):
    return x.std().item()


@after
def tensor_returned(x: Tensor):
    return x.std().detach().clone()


@before("TL101", "Leave the read out")
def item_as_operand(x: Tensor, mask: Tensor):
    count = mask.sum().item()
    return x / count


@after
def tensor_as_operand(x: Tensor, mask: Tensor):
    return x / mask.sum().detach().to(x.dtype)


@before("TL101", "index with the tensor itself")
def list_as_index(x: Tensor, ids: Tensor):
    chosen = ids.tolist()
    return x[chosen]


@after
def tensor_as_index(x: Tensor, ids: Tensor):
    return x[ids]


@before("TL101", "once before the loop, and index that list")
def lengths_read_one_by_one(net: nn.Module, x: Tensor, counts: Tensor):
    for i in range(len(counts)):
        x = net(x).roll(counts[i].item(), 0)
    return x


@after
class LengthsListed:
    def __call__(self, net: nn.Module, x: Tensor, counts: Tensor):
        shifts = counts.tolist()
        for i in range(len(counts)):
            x = net(x).roll(shifts[i], 0)
        return x


@before("TL101", "Read it once, outside the layers")
def shift_read_in_each_layer(net: nn.Module, x: Tensor, counts: Tensor):
    most = counts.max()
    for layer in net:
        x = layer(x).roll(most.item(), 0)
    return x


@after
class ShiftReadOnce:
    def __call__(self, net: nn.Module, x: Tensor, counts: Tensor):
        most = counts.max().item()
        for layer in net:
            x = layer(x).roll(most, 0)
        return x


@before("TL103", "Work it out for all passes first")
def each_parameter_tested(net: nn.Module):
    found = []
    for name, parameter in net.named_parameters():
        if parameter.sum() > 0:
            found.append(len(name))
    return found


@after
def parameters_tested_together(net: nn.Module):
    values = [parameter.sum() > 0 for parameter in net.parameters()]
    pairs = zip(net.named_parameters(), torch.stack(values).tolist(), strict=True)
    return [len(name) for (name, _), is_positive in pairs if is_positive]


@before("TL103", "Drop the test")
def mean_guarded(v: Tensor, step: int):
    mask = v > step
    return v[mask].mean() if mask.any() else 0.0


@after
def mean_unguarded(v: Tensor, step: int):
    mask = v > step
    return torch.where(mask, v, 0).sum() / mask.sum().clamp(min=1)


@before("TL104", "Find the positions once")
def mask_used_thrice(x: Tensor, y: Tensor, v: Tensor):
    mask = v > 0
    return x[mask], y[mask, 1], v[mask]


@after
class PositionsFoundOnce:
    def __call__(self, x: Tensor, y: Tensor, v: Tensor):
        index = (v > 0).nonzero(as_tuple=True)
        return x[index], y[(*index, 1)], v[index]


@before("TL104", "Select for the whole batch")
def selected_sample_by_sample(x: Tensor, y: Tensor):
    masks, kept = y > 0, []
    for i in range(x.shape[0]):
        kept.append(x[i][masks[i]])
    return kept


@after
class SelectedAtOnce:
    def __call__(self, x: Tensor, y: Tensor):
        masks = y > 0
        return x[masks].split(masks.flatten(1).sum(1).tolist())


@before("TL102", "Make the buffer on the GPU")
def padded_on_host(x: Tensor):
    wide = torch.zeros(8, 6)
    wide[:, :4] = x
    return wide.to(x.device)


@after
def padded_on_device(x: Tensor):
    wide = torch.zeros(8, 6, device=x.device)
    wide[:, :4] = x
    return wide


@before("TL102", "read all the recorded values together")
def copies_logged(batches: list[Tensor]):
    logs = []
    for batch in batches:
        entry = {"mean": batch.mean().cpu()}
        logs += entry.values()
    return logs


@after
class CopiesLoggedTogether:
    def __call__(self, batches: list[Tensor]):
        values = [batch.mean().detach().clone() for batch in batches]
        return torch.stack(values).tolist()


@before("TL102", "so compute it there")
def round_trip(x: Tensor):
    return x.cpu().exp().to(DEVICE)


@after
def computed_there(x: Tensor):
    return x.exp()


@before("TL102", "Reduce on the GPU")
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


@before("TL102", "Collect a `.clone()` in its place")
def each_copied(batches: list[Tensor]):
    state, states = batches[0].exp(), []
    for batch in batches:
        state = state + batch
        states.append(state.cpu())
    return states


@after
class CopiedOnce:
    def __call__(self, batches: list[Tensor]):
        state, states = batches[0].exp(), []
        for batch in batches:
            state = state + batch
            states.append(state.clone())
        return torch.stack(states).cpu()


@before("TL102", "do that work on the GPU")
def worked_on_by_host(y: Tensor):
    return y.cpu().exp()


@after
def worked_on_by_device(y: Tensor):
    return y.exp()


@before("TL103", "Use `torch.minimum` for two tensors")
def builtin_min(x: Tensor, y: Tensor):
    return min(x.sum(), y.sum())


@after
def clamped_above(x: Tensor, y: Tensor):
    return x.sum().clamp(max=y.sum())


@after
def torch_minimum(x: Tensor, y: Tensor):
    return torch.minimum(x.sum(), y.sum())


@before("TL103", "`clamp` for a tensor and a number")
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
        x = net(x) * t.exp()
        if t > 0:
            x = -x
    return x


@after
def branch_on_number(net: nn.Module, x: Tensor, v: Tensor):
    for t, number in zip(v, v.tolist(), strict=True):
        x = net(x) * t.exp()
        if number > 0:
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


@before("TL103", "Keep the unused side finite")
def branched(x: Tensor, step: int):
    count = (x > step).sum()
    return x.sum() / count if count > 0 else x.sum() * 0


@after
def branch_as_where(x: Tensor, step: int):
    count = (x > step).sum()
    return torch.where(count > 0, x.sum() / count.clamp(min=1), x.sum() * 0)


@before("TL103", "decide from values that the CPU has")
def skipped(net: nn.Module, x: Tensor, counts: Tensor):
    if counts.sum() > 0:
        net(x).sum().backward()


@after
def skipped_by_host(net: nn.Module, x: Tensor, numbers: list[int]):
    if sum(numbers) > 0:
        net(x).sum().backward()


@before("TL103", "run it only every n steps")
def trained_until_done(net: nn.Module, batches: list[Tensor]):
    for batch in batches:
        loss = net(batch).sum()
        loss.backward()
        if loss < 0:
            break


@after
def tested_seldom(net: nn.Module, batches: list[Tensor]):
    for step, batch in enumerate(batches, 1):
        loss = net(batch).sum()
        loss.backward()
        if step % 4 == 0 and loss < 0:
            break


@before("TL104", "on a mask of the same rank, give the other elements")
def mask_averaged(square: Tensor, counts: Tensor):
    return square.cumsum(0)[counts > 1].mean()


@after
def averaged_whole(square: Tensor, counts: Tensor):
    keep = (counts > 1)[:, None].expand_as(square)
    return torch.where(keep, square.cumsum(0), 0).sum() / keep.sum()


@before("TL104", "if the code after it can pass over the other elements")
def masked(x: Tensor):
    keep = torch.arange(8, device=x.device) % 2 == 0
    return torch.einsum("ij->j", x[keep].exp())


@after
def mask_as_where(x: Tensor):
    keep = torch.arange(8, device=x.device) % 2 == 0
    return torch.where(keep[:, None], x.exp(), 0).sum(0)


@after
class IndicesFoundOnce(nn.Module):
    def __init__(self):
        super().__init__()
        self.kept = (torch.arange(8, device=DEVICE) % 2 == 0).nonzero()[:, 0]

    def forward(self, x: Tensor):
        return x[self.kept].exp().sum(0)


@before("TL104", "Compute every element")
def stored_by_mask(x: Tensor, y: Tensor):
    result = x.clone()
    result[y > 0] += 1
    return result


@after
def chosen(x: Tensor, y: Tensor):
    return torch.where(y > 0, x + 1, x)


@before("TL104", "Keep the unused elements finite")
def roots_stored(x: Tensor, y: Tensor):
    result = y.clone()
    result[x > 0] = x[x > 0].sqrt()
    return result


@after
def roots_chosen(x: Tensor, y: Tensor):
    return torch.where(x > 0, torch.where(x > 0, x, 1).sqrt(), y)


@before("TL104", "store it with `masked_scatter_`")
def selection_stored(y: Tensor, square: Tensor):
    y[torch.arange(8, device=y.device) % 2 == 0] = 1 - square
    return y


@after
def selection_scattered(y: Tensor, square: Tensor):
    return y.masked_scatter_((torch.arange(8, device=y.device) % 2 == 0)[:, None], 1 - square)


@before("TL104", "`nonzero` gives sorted, distinct positions")
def positions_made_distinct(mask: Tensor):
    return mask.nonzero().squeeze(-1).unique()


@after
class PositionsAsGiven:
    def __call__(self, mask: Tensor):
        return mask.nonzero().squeeze(-1)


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


@before("TL104", "as `num_classes=`")
def one_hot(counts: Tensor):
    return F.one_hot(counts)


@after
def one_hot_sized(counts: Tensor):
    return F.one_hot(counts, num_classes=4)


@before("TL104", "as `output_size=`")
def interleaved(x: Tensor, counts: Tensor):
    return x.repeat_interleave(counts, dim=1)


@after
def interleaved_sized(x: Tensor, counts: Tensor):
    return x.repeat_interleave(counts, dim=1, output_size=8)


@before("TL102", "This tensor type also means the CPU")
def cast_to_tensor_type(x: Tensor):
    return (x > 0).type(torch.FloatTensor)


@after
def cast_to_dtype(x: Tensor):
    return (x > 0).type(torch.float32)
