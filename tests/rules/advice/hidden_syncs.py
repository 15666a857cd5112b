"""TL106, in torch itself."""

import numpy as np
import torch
import torch.nn.functional as F
from pairs import DEVICE, after, before
from torch import Tensor, distributions, nn
from torch.nn.utils.rnn import pack_padded_sequence
from torch.optim.lr_scheduler import ReduceLROnPlateau
from torch.optim.swa_utils import AveragedModel


@before("TL106", "Use a slice, or index with")
def list_as_index(x: Tensor):
    return x[:, [0, 2]]


@after
def sliced(x: Tensor):
    return x[:, ::2]


@after
def list_sent(x: Tensor):
    positions = [0, 2]
    return x[:, torch.tensor(positions, dtype=torch.long).to(x.device, non_blocking=True)]


@before("TL106", "whose positions are found on the CPU")
def numpy_mask(x: Tensor, numbers: list[int]):
    x = x.to(DEVICE)
    return x[:, np.array(numbers) > 1], x[:, [number > 1 for number in numbers]]


@after
def host_mask(x: Tensor, numbers: list[int]):
    array, listed = np.array(numbers) > 1, [number > 1 for number in numbers]
    return x[:, torch.as_tensor(array, device="cpu")], x[:, torch.as_tensor(listed, device="cpu")]


@before("TL106", "Store through `torch.as_tensor(mask)")
def stored_by_numpy_mask(square: Tensor, numbers: list[int]):
    square = square.to(DEVICE)
    square[np.array(numbers) > 1] = 0.0
    return square


@after
def stored_by_sent_mask(square: Tensor, numbers: list[int]):
    square[torch.as_tensor(np.array(numbers) > 1).to(square.device, non_blocking=True)] = 0.0
    return square


@before("TL106", "Have it on the GPU, in the dtype that it has now")
def host_operand(x: Tensor):
    return torch.where(x > 0, x, torch.scalar_tensor(0.0))


@after
def device_operand(x: Tensor):
    return torch.where(x > 0, x, torch.full((), 0.0, device=x.device))


@before("TL106", "Have it on the GPU, in the dtype that it has now")
def host_doubles(x: Tensor):
    return torch.where(x > 0, torch.tensor(0.1, dtype=torch.float64), torch.tensor(0.0, dtype=torch.float64))


@after
def device_doubles(x: Tensor):
    high = torch.full((), 0.1, dtype=torch.float64, device=x.device)
    return torch.where(x > 0, high, torch.full((), 0.0, dtype=torch.float64, device=x.device))


@before("TL106", "Make the index on the GPU, or upload it once")
def host_index(x: Tensor, y: Tensor):
    order = torch.arange(7, -1, -1)
    return x[order] + y[order]


@after
def device_index(x: Tensor, y: Tensor):
    order = torch.arange(7, -1, -1, device=x.device)
    return x[order] + y[order]


@after
def index_uploaded_once(x: Tensor, y: Tensor):
    order = torch.arange(7, -1, -1).to(x.device, non_blocking=True)
    return x[order] + y[order]


@before("TL106", "Select with `index_select` or `gather`")
def scalar_index(x: Tensor, v: Tensor):
    return x[v.argmax()]


@after
def scalar_selected(x: Tensor, v: Tensor):
    return x.index_select(0, v.argmax()[None])


@after
def scalar_gathered(x: Tensor, v: Tensor):
    return x.gather(0, v.argmax().expand(1, 4))


@before("TL106", "Use `fill_`, `index_fill_` or `scatter_`")
def number_stored(x: Tensor):
    result = x.clone()
    result[0, 1] = 1.0
    return result


@after
def filled(x: Tensor):
    result = x.clone()
    result[0, 1].fill_(1.0)
    return result


@after
def index_filled(x: Tensor):
    result = x.clone()
    result[0].index_fill_(0, x.new_ones(1, dtype=torch.long), 1.0)
    return result


@after
def scattered(x: Tensor):
    return x.clone().scatter_(1, x.new_ones(1, 1, dtype=torch.long), 1.0)


@after
def tensor_stored(x: Tensor):
    result = x.clone()
    result[0, 1] = x.new_ones(())
    return result


@before("TL106", "as `min=` and `max=`")
def histogram(counts: Tensor):
    return torch.histc(counts.float(), bins=3)


@after
def histogram_bounded(counts: Tensor):
    return torch.histc(counts.float(), bins=3, min=1, max=3)


@before("TL106", "leave out `sorter=`")
def searched_by_sorter(v: Tensor, y: Tensor):
    return torch.searchsorted(v, y, sorter=v.argsort())


@after
def searched_sorted(v: Tensor, y: Tensor):
    return torch.searchsorted(v.sort().values, y)


@before("TL106", "Pass `reduction='sum'`")
def smoothed_mean(x: Tensor, ids: Tensor, counts: Tensor):
    return F.cross_entropy(x, ids, weight=counts.float(), ignore_index=0, label_smoothing=0.1)


@after
def smoothed_sum(x: Tensor, ids: Tensor, counts: Tensor):
    total = F.cross_entropy(x, ids, weight=counts.float(), ignore_index=0, label_smoothing=0.1, reduction="sum")
    return total / (counts[ids] * (ids != 0)).sum()


@before("TL106", "Use `torch.linalg.cholesky_ex`")
def cholesky(x: Tensor):
    return torch.linalg.cholesky(x.T @ x)


@after
def cholesky_ex(x: Tensor):
    return torch.linalg.cholesky_ex(x.T @ x).L


@before("TL106", "Use `torch.linalg.inv_ex`")
def inv(x: Tensor):
    return torch.linalg.inv(x.T @ x)


@after
def inv_ex(x: Tensor):
    return torch.linalg.inv_ex(x.T @ x).inverse


@before("TL106", "Use `torch.linalg.lu_factor_ex`")
def lu_factor(x: Tensor):
    return torch.linalg.lu_factor(x.T @ x).LU


@after
def lu_factor_ex(x: Tensor):
    return torch.linalg.lu_factor_ex(x.T @ x).LU


@before("TL106", "Use `torch.linalg.solve_ex`")
def solve(x: Tensor, square: Tensor):
    return torch.linalg.solve(x.T @ x, square)


@after
def solve_ex(x: Tensor, square: Tensor):
    return torch.linalg.solve_ex(x.T @ x, square).result


@before("TL106", "call it once for a whole batch, or less often")
def each_decomposed(batches: list[Tensor]):
    return [torch.linalg.svdvals(batch) for batch in batches]


@after
class DecomposedAtOnce:
    def __call__(self, batches: list[Tensor]):
        return torch.linalg.svdvals(torch.stack(batches))


@after(differs="It leaves steps out")
def decomposed_seldom(batches: list[Tensor], step: int):
    if step % 100 == 0:
        return [torch.linalg.svdvals(batch) for batch in batches]


@before("TL106", "add up their logarithms")
def product(net: nn.Module, x: Tensor):
    return net(x).prod(1)


@after
def sum_of_logarithms(net: nn.Module, x: Tensor):
    return net(x).log().sum(1).exp()


@before("TL106", "add up their logarithms")
def running_product(net: nn.Module, x: Tensor):
    return net(x).cumprod(1)


@after
def running_sum_of_logarithms(net: nn.Module, x: Tensor):
    return net(x).log().cumsum(1).exp()


@before("TL106", "Write `torch.where(mask, value, tensor)`")
def filled_with_tensor(x: Tensor, y: Tensor, counts: Tensor):
    return x.masked_fill(y > 0, counts.max())


@after
def filled_by_where(x: Tensor, y: Tensor, counts: Tensor):
    return torch.where(y > 0, counts.max(), x)


@before("TL106", "Make it with `empty` in the same dtype")
def full_of_tensor(x: Tensor, counts: Tensor):
    return torch.full_like(x, counts.max())


@after
def empty_filled(x: Tensor, counts: Tensor):
    return torch.empty_like(x).fill_(counts.max())


@before("TL106", "Pass a Python number that the CPU has")
def rolled_by_tensor(x: Tensor, counts: Tensor):
    return x.roll(counts.max())


@after
def rolled_by_number(x: Tensor, numbers: list[int]):
    return x.roll(max(numbers))


@before("TL106", "Use `(mean + std * noise).detach()`")
def normal(y: Tensor):
    return torch.normal(y, y.exp())


@after
def normal_written_out(y: Tensor):
    mean, std = y, y.exp()
    return mean + std * torch.randn_like(std)


@before("TL106", "`torch.randn` noise")
def normal_of_trained_mean(x: Tensor, y: Tensor):
    return x * torch.normal(x, y.exp())


@after
def trained_normal_written_out(x: Tensor, y: Tensor):
    mean, std = x, y.exp()
    return x * (mean + std * torch.randn_like(std)).detach()


@before("TL106", "`torch.randn` noise")
def normal_of_shared_std(y: Tensor):
    return torch.normal(y, y[0].exp())


@after
def shared_normal_written_out(y: Tensor):
    mean, std = y, y[0].exp()
    return mean + std * torch.randn_like(mean)


@before("TL106", "Use `rsample().detach()`")
def sampled(x: Tensor, y: Tensor):
    return x * distributions.Normal(x, y.exp(), validate_args=False).sample()


@after
def rsampled(x: Tensor, y: Tensor):
    return x * distributions.Normal(x, y.exp(), validate_args=False).rsample().detach()


@before("TL106", "Pass `scale_tril=torch.linalg.cholesky_ex(covariance).L`")
def covariance(x: Tensor, y: Tensor, square: Tensor):
    return distributions.MultivariateNormal(x, square.tril() @ square.tril().T).log_prob(y)


@after
def scale_tril(x: Tensor, y: Tensor, square: Tensor):
    factor = torch.linalg.cholesky_ex(square.tril() @ square.tril().T).L
    return distributions.MultivariateNormal(x, scale_tril=factor, validate_args=False).log_prob(y)


@before("TL106", "Pass `validate_args=False`")
def validated(x: Tensor, ids: Tensor):
    return distributions.Categorical(logits=x).log_prob(ids)


@after
def not_validated(x: Tensor, ids: Tensor):
    return distributions.Categorical(logits=x, validate_args=False).log_prob(ids)


@before("TL106", "Make the distribution with `validate_args=False`")
class ValidatingPrior(nn.Module):
    def __init__(self):
        super().__init__()
        self.prior = distributions.Normal(0.0, 1.0)

    def forward(self, y: Tensor):
        return self.prior.log_prob(y)


@after
class TrustingPrior(nn.Module):
    def __init__(self):
        super().__init__()
        self.prior = distributions.Normal(0.0, 1.0, validate_args=False)

    def forward(self, y: Tensor):
        return self.prior.log_prob(y)


@before("TL106", "to what it builds on")
def validated_by_base(x: Tensor, ids: Tensor):
    return Policy(x).log_prob(ids)


class Policy(distributions.Categorical):
    def __init__(self, logits):
        super().__init__(logits=logits)


@after
def not_validated_by_base(x: Tensor, ids: Tensor):
    return TrustingPolicy(x).log_prob(ids)


class TrustingPolicy(distributions.Categorical):
    def __init__(self, logits):
        super().__init__(logits=logits, validate_args=False)


@before("TL106", "Step it once an epoch")
def plateau_each_step(net: nn.Module, batches: list[Tensor]):
    scheduler = ReduceLROnPlateau(torch.optim.SGD(net.parameters()))
    for batch in batches:
        scheduler.step(batch.sum())


@after
class PlateauEachEpoch:
    def __call__(self, net: nn.Module, batches: list[Tensor]):
        scheduler = ReduceLROnPlateau(torch.optim.SGD(net.parameters()))
        scheduler.step(torch.stack([batch.sum() for batch in batches]).mean())


@before("TL106", "Make the optimizer with `fused=True`")
def scaled(net: nn.Module, batches: list[Tensor]):
    optimizer, scaler = torch.optim.AdamW(net.parameters()), torch.amp.GradScaler()
    for batch in batches:
        optimizer.zero_grad()
        scaler.scale(net(batch).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    return list(net.parameters())


@after
def scaled_and_fused(net: nn.Module, batches: list[Tensor]):
    optimizer, scaler = torch.optim.AdamW(net.parameters(), fused=True), torch.amp.GradScaler()
    for batch in batches:
        optimizer.zero_grad()
        scaler.scale(net(batch).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    return list(net.parameters())


@after(differs="It rounds to bfloat16")
def not_scaled(net: nn.Module, batches: list[Tensor]):
    optimizer = torch.optim.AdamW(net.parameters())
    for batch in batches:
        optimizer.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16):
            loss = net(batch).sum()
        loss.backward()
        optimizer.step()


@before("TL106", "Train in bfloat16, with no scaler")
def scaled_rmsprop(net: nn.Module, x: Tensor):
    optimizer, scaler = torch.optim.RMSprop(net.parameters()), torch.amp.GradScaler()
    scaler.scale(net(x).sum()).backward()
    scaler.step(optimizer)


@after(differs="The before leaves the gradients scaled")
def unscaled_rmsprop(net: nn.Module, x: Tensor):
    optimizer = torch.optim.RMSprop(net.parameters())
    net(x).sum().backward()
    optimizer.step()


@before("TL106", "Sort each batch by length")
def packed_unsorted(x: Tensor):
    return pack_padded_sequence(x, [8, 5, 3, 1], enforce_sorted=False).data


@after
def packed_sorted(x: Tensor):
    return pack_padded_sequence(x, [8, 5, 3, 1]).data


@before("TL106", "Leave out `error_if_nonfinite`")
def clipped_and_tested(net: nn.Module, x: Tensor):
    net(x).sum().backward()
    nn.utils.clip_grad_norm_(net.parameters(), 1.0, error_if_nonfinite=True)


@after
def clipped(net: nn.Module, x: Tensor, step: int):
    net(x).sum().backward()
    norm = nn.utils.clip_grad_norm_(net.parameters(), 1.0)
    if step % 100 == 0:
        assert norm.isfinite()


@before("TL106", "count the updates in Python")
def averaged_with_device(net: nn.Module):
    average = AveragedModel(net, device=DEVICE)
    for _ in range(4):
        average.update_parameters(drifted(net))
    return list(average.parameters())


@torch.no_grad()
def drifted(net):
    torch._foreach_mul_(list(net.parameters()), 1.5)
    return net


@after
def averaged_by_hand(net: nn.Module):
    average = AveragedModel(net, device=DEVICE)
    for count in range(1, 5):
        with torch.no_grad():
            torch._foreach_lerp_(list(average.parameters()), list(drifted(net).parameters()), 1 / count)
    return list(average.parameters())


@before("TL106", "count the updates in Python")
def averaged_by_function(net: nn.Module):
    average = AveragedModel(net, DEVICE, avg_fn=lambda old, new, _: 0.9 * old + 0.1 * new)
    for _ in range(4):
        average.update_parameters(drifted(net))
    return list(average.parameters())


@after
def decayed_by_hand(net: nn.Module):
    average = AveragedModel(net, DEVICE)
    for count in range(4):
        with torch.no_grad():
            torch._foreach_lerp_(list(average.parameters()), list(drifted(net).parameters()), 0.1 if count else 1)
    return list(average.parameters())


@before("TL106", "Pass `is_causal=False`")
class MaskTested(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 4, 0, batch_first=True), 1).to(DEVICE)

    def forward(self, x: Tensor, step: int):
        return self.encoder(x, mask=band(x, step))


def band(x, step):
    """It is the causal mask on the first step only."""
    return x.new_full((8, 8), -torch.inf).triu(1 + step)


@after
class MaskDeclared(MaskTested):
    def forward(self, x: Tensor, step: int):
        return self.encoder(x, mask=band(x, step), is_causal=False)


@after
class CausalMaskDeclared(MaskTested):
    def forward(self, x: Tensor, step: int):
        return self.encoder(x, mask=band(x, step), is_causal=step == 0)


@before("TL106", "Pass `src_is_causal=False`")
class SourceMaskTested(nn.Module):
    def __init__(self):
        super().__init__()
        self.both = nn.Transformer(4, 2, 1, 1, 4, 0, batch_first=True, device=DEVICE)

    def forward(self, x: Tensor, y: Tensor, step: int):
        return self.both(x, y, band(x, step))


@after
class SourceMaskDeclared(SourceMaskTested):
    def forward(self, x: Tensor, y: Tensor, step: int):
        return self.both(x, y, band(x, step), src_is_causal=False)


@before("TL106", "Pass `tgt_is_causal=False`")
class TargetMaskTested(nn.Module):
    def __init__(self):
        super().__init__()
        self.decoder = nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 4, 0, batch_first=True), 1).to(DEVICE)

    def forward(self, x: Tensor, y: Tensor, step: int):
        return self.decoder(x, y, tgt_mask=band(x, step))


@after
class TargetMaskDeclared(TargetMaskTested):
    def forward(self, x: Tensor, y: Tensor, step: int):
        return self.decoder(x, y, tgt_mask=band(x, step), tgt_is_causal=False)


@before("TL106", "set `momentum = 1 / count`")
class NoMomentum(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(4, momentum=None, device=DEVICE)

    def forward(self, x: Tensor):
        return self.norm(x), self.norm.running_mean, self.norm.running_var


@after
class Momentum(nn.Module):
    def __init__(self):
        super().__init__()
        self.counted = nn.BatchNorm1d(4, device=DEVICE)

    def forward(self, x: Tensor, step: int):
        self.counted.momentum = 1 / (step + 1)
        return self.counted(x), self.counted.running_mean, self.counted.running_var
