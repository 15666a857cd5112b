"""TL401 to TL406."""

from functools import cache, lru_cache

import torch
import torch.nn.functional as F
from pairs import DEVICE, after, before
from torch import Tensor, nn


@before("TL401", "Use `amax`, unless a gradient flows through it", "pairs")
def max_values(x: Tensor):
    return x.max(1).values


@after
def amax(x: Tensor):
    return x.amax(1)


@before("TL401", "Use `argmin`", "pairs")
def min_indices(x: Tensor):
    return x.min(1).indices


@after
def argmin(x: Tensor):
    return x.argmin(1)


@before("TL402", "Remove it", "noop_casts")
def cast_for_nothing(x: Tensor):
    return x.argmax(1).long()


@after
def not_cast(x: Tensor):
    return x.argmax(1)


@before("TL402", "Cast straight to the last dtype", "casts")
def cast_twice(y: Tensor):
    return (y > 0).long().float()


@after
def cast_straight(y: Tensor):
    return (y > 0).float()


@before("TL402", "Cast once, and reuse the result", "casts")
def cast_again(v: Tensor, mask: Tensor):
    return (v * mask.float()).sum() / mask.float().mean()


@after
def cast_reused(v: Tensor, mask: Tensor):
    weights = mask.float()
    return (v * weights).sum() / weights.mean()


@before("TL402", "Cast once, before the loop", "casts")
def cast_in_loop(batches: list[Tensor], counts: Tensor):
    return [batch * counts.float() for batch in batches]


@after
def cast_before_loop(batches: list[Tensor], counts: Tensor):
    weights = counts.float()
    return [batch * weights for batch in batches]


@before("TL402", "if nothing edits it", "casts")
def cast_handed_on(batches: list[Tensor], counts: Tensor):
    return [(batch, counts.float()) for batch in batches]


@after
def one_cast_handed_on(batches: list[Tensor], counts: Tensor):
    weights = counts.float()
    return [(batch, weights) for batch in batches]


@before("TL402", "Store it in the dtype that it is used in", "casts")
class BufferCast(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.ones(4, dtype=torch.long, device=DEVICE))

    def forward(self, x: Tensor):
        return x * self.scale.float()


@after
class BufferStored(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.ones(4, dtype=torch.float32, device=DEVICE))

    def forward(self, x: Tensor):
        return x * self.scale


@before("TL402", "pass `dtype=torch.float32` to `sum`", "casts")
def cast_for_sum(x: Tensor):
    low = x.bfloat16()
    return low.float().sum(1)


@after
def sum_with_dtype(x: Tensor):
    low = x.bfloat16()
    return low.sum(1, dtype=torch.float32)


@before("TL402", "pass `dtype=torch.float32` to `softmax`", "casts")
def half_cast_for_softmax(x: Tensor):
    low = x.half()
    return low.float().softmax(1)


@after
def half_softmax_with_dtype(x: Tensor):
    low = x.half()
    return low.softmax(1, dtype=torch.float32)


@before("TL403", "Use `topk` with `largest=True`", "sorts")
def sorted_and_cut(x: Tensor):
    return x.sort(1, descending=True).values[:, :2]


@after
def topk(x: Tensor):
    return x.topk(2, 1, largest=True).values


@before("TL403", "Use `topk` with `largest=False`", "sorts")
def smallest_kept(x: Tensor):
    return x.sort(1).values[:, :2]


@after
def smallest_k(x: Tensor):
    return x.topk(2, 1, largest=False).values


@before("TL403", "`largest=True`, and a k no larger than the dimension. Then `flip` it", "sorts")
def last_kept(x: Tensor):
    return x.sort(1).values[:, -2:]


@after
def largest_flipped(x: Tensor):
    return x.topk(2, 1, largest=True).values.flip(1)


@before("TL403", "`largest=` for the end that is kept", "sorts")
def either_end_kept(x: Tensor, step: int):
    return x.sort(1, descending=step > 1).values[:, :2]


@after
def either_end_k(x: Tensor, step: int):
    return x.topk(2, 1, largest=step > 1).values


@before("TL404", "in the constructor if it is to be trained", "rebuilds")
def module_remade(x: Tensor):
    layer = nn.Linear(4, 4, device=x.device)
    return layer(x)


@after(differs="Its weights are drawn once")
class ModuleKept(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4, device=DEVICE)

    def forward(self, x: Tensor):
        return self.layer(x)


@after(differs="Its weights are drawn once")
def module_cached(x: Tensor):
    return layer_on(x.device)(x)


@cache
@torch.inference_mode(False)
def layer_on(device):
    return nn.Linear(4, 4, device=device)


@before("TL404", "under `@functools.lru_cache`", "rebuilds")
def mask_rebuilt(x: Tensor):
    return torch.ones(len(x), len(x), device=x.device).tril() @ x


@after
def mask_cached(x: Tensor):
    return causal_mask(len(x), x.device) @ x


@lru_cache
@torch.inference_mode(False)
def causal_mask(size, device):
    return torch.ones(size, size, device=device).tril()


@before("TL404", "Take a `clone()` each time", "rebuilds")
def mask_rebuilt_and_edited(x: Tensor):
    mask = torch.ones(len(x), len(x), device=x.device).tril().mul_(x.sum())
    return mask @ x


@after
def mask_cloned(x: Tensor):
    mask = causal_mask(len(x), x.device).clone().mul_(x.sum())
    return mask @ x


@before("TL404", "Call it once, before the loop", "rebuilds")
def state_for_each_key(net: nn.Module):
    return [net.state_dict()[name] for name, _ in net.named_parameters()]


@after
def state_once(net: nn.Module):
    state = net.state_dict()
    return [state[name] for name, _ in net.named_parameters()]


@before("TL405", "Use `expand`", "broadcast_copies")
def repeated(x: Tensor, y: Tensor):
    return x.sum(1, keepdim=True).repeat(1, 4) * y


@after
def expanded(x: Tensor, y: Tensor):
    return x.sum(1, keepdim=True).expand(-1, 4) * y


@before("TL406", "Pass `need_weights=False`", "softmaxes")
class WeightsDropped(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(4, 2, device=DEVICE)

    def forward(self, x: Tensor):
        return self.attention(x, x, x)[0]


@after
class WeightsNotAsked(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(4, 2, device=DEVICE)

    def forward(self, x: Tensor):
        return self.attention(x, x, x, need_weights=False)[0]


@before("TL406", "scaled_dot_product_attention", "softmaxes")
def written_out(heads: Tensor):
    future = heads.new_ones(8, 8).cumsum(0) < heads.new_ones(8, 8).cumsum(1)
    return (heads @ heads.mT / 3).masked_fill(future, -torch.inf).softmax(-1) @ heads


@after
def fused(heads: Tensor):
    future = heads.new_ones(8, 8).cumsum(0) < heads.new_ones(8, 8).cumsum(1)
    return F.scaled_dot_product_attention(heads, heads, heads, attn_mask=~future, scale=1 / 3)


@before("TL406", "scaled_dot_product_attention", "softmaxes")
def written_out_in_3d(heads: Tensor):
    q = heads.flatten(0, 1)
    return torch.bmm((torch.bmm(q, q.mT) / 2).softmax(-1), q)


@after
def fused_in_3d(heads: Tensor):
    q = heads.flatten(0, 1)[None]
    return F.scaled_dot_product_attention(q, q, q)[0]
