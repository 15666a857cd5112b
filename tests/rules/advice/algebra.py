"""TL307, TL407 and TL408."""

import io

import torch
import torch.nn.functional as F
from pairs import DEVICE, after, before
from torch import Tensor, nn
from transformers import LlamaConfig, LlamaForCausalLM

SAVED = io.BytesIO()
torch.save(nn.Linear(4, 4).state_dict(), SAVED)
TINY = LlamaConfig(vocab_size=64, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2)


@before("TL307", 'Pass `map_location="cpu"`', "ops")
def loaded_on_the_gpu(net: nn.Module, x: Tensor):
    net[0].load_state_dict(torch.load(io.BytesIO(SAVED.getvalue()), map_location=x.device))
    return net(x)


@after
def loaded_on_the_cpu(net: nn.Module, x: Tensor):
    net[0].load_state_dict(torch.load(io.BytesIO(SAVED.getvalue()), map_location="cpu"))
    return net(x)


@before("TL407", "Index the layer's input in the same way", "unread_bytes")
def every_position(heads: Tensor):
    head = nn.Linear(4, 16, device=DEVICE)
    return head(heads[0])[:, -1, :]


@after
def last_position(heads: Tensor):
    head = nn.Linear(4, 16, device=DEVICE)
    return head(heads[0][:, -1, :])


@before("TL407", "Leave it if that input has only two dimensions", "unread_bytes")
def every_row(heads: Tensor):
    head = nn.Linear(4, 16, device=DEVICE)
    return head(heads[0])[:, -1]


@after
def last_row(heads: Tensor):
    head = nn.Linear(4, 16, device=DEVICE)
    return head(heads[0][:, -1])


@before("TL407", "Pass `logits_to_keep=1`", "unread_bytes")
def all_logits(ids: Tensor):
    model = LlamaForCausalLM(TINY).to(DEVICE)
    return model(ids[None], output_hidden_states=True).hidden_states[-1]


@after
def last_logits(ids: Tensor):
    model = LlamaForCausalLM(TINY).to(DEVICE)
    return model(ids[None], output_hidden_states=True, logits_to_keep=1).hidden_states[-1]


@before("TL407", "Leave it if the unpacked arguments hold `labels`", "unread_bytes")
def all_logits_of_batch(ids: Tensor):
    model, batch = LlamaForCausalLM(TINY).to(DEVICE), {"input_ids": ids[None]}
    return model(**batch, output_hidden_states=True).hidden_states[-1]


@after
def last_logits_of_batch(ids: Tensor):
    model, batch = LlamaForCausalLM(TINY).to(DEVICE), {"input_ids": ids[None]}
    return model(**batch, output_hidden_states=True, logits_to_keep=1).hidden_states[-1]


@before("TL407", "Select first, and scale only what is kept", "unread_bytes")
def scaled_and_gathered(x: Tensor, ids: Tensor):
    return (x / 0.7).gather(-1, ids[:, None])


@after
def gathered_and_scaled(x: Tensor, ids: Tensor):
    return x.gather(-1, ids[:, None]) / 0.7


@before("TL407", "if the factor is one positive number", "unread_bytes")
def best_of_scaled(x: Tensor):
    return (x / 0.7).topk(2).values


@after
def scaled_best(x: Tensor):
    return x.topk(2).values / 0.7


@before("TL407", "subtract its `logsumexp", "unread_bytes")
def all_logarithms(x: Tensor, ids: Tensor):
    return x.log_softmax(-1).gather(-1, ids[:, None])


@after
def chosen_logarithms(x: Tensor, ids: Tensor):
    return x.gather(-1, ids[:, None]) - x.logsumexp(-1, keepdim=True)


@before("TL407", "Then take `exp`", "unread_bytes")
def all_chances(x: Tensor):
    return x.softmax(-1).topk(2).values


@after
def best_chances(x: Tensor):
    return (x.topk(2).values - x.logsumexp(-1, keepdim=True)).exp()


@before("TL407", "Take the `argmax` of its input", "unread_bytes")
def likeliest(x: Tensor):
    return x.softmax(-1).argmax(-1)


@after
def largest(x: Tensor):
    return x.argmax(-1)


@before("TL408", "Use `torch.linalg.solve(a, b)`", "detours")
def inverse_first(x: Tensor, square: Tensor):
    return torch.linalg.inv(square) @ x.T


@after
def solved(x: Tensor, square: Tensor):
    return torch.linalg.solve(square, x.T)


@before("TL408", "left=False", "detours")
def inverse_last(x: Tensor, square: Tensor):
    return x @ square.inverse()


@after
def solved_from_the_right(x: Tensor, square: Tensor):
    return torch.linalg.solve(square, x, left=False)


@before("TL408", "`solve_ex(...).result` also spares the sync")
def inverse_that_is_checked(x: Tensor, square: Tensor):
    return torch.linalg.inv(square) @ x.T


@after
def solved_unchecked(x: Tensor, square: Tensor):
    return torch.linalg.solve_ex(square, x.T).result


@before("TL408", "Leave it if `diag` is given a matrix", "detours")
def diagonal_of_unknown_rank(v: Tensor):
    return torch.diag(v) @ v


@after
def vectors_multiplied(v: Tensor):
    return v * v


@before("TL408", "Scale the rows", "detours")
def diagonal_first(heads: Tensor, v: Tensor):
    return torch.diag_embed(v.expand(2, 8)) @ heads, torch.diag(v) @ v


@after
def rows_scaled(heads: Tensor, v: Tensor):
    return v.expand(2, 8)[..., :, None] * heads, v * v


@before("TL408", "Scale the columns", "detours")
def diagonal_last(x: Tensor, y: Tensor):
    return y @ torch.diag(x[0])


@after
def columns_scaled(x: Tensor, y: Tensor):
    return y * x[0][..., None, :]


@before("TL408", "Use `x.gather(", "detours")
def by_one_hot(x: Tensor, ids: Tensor):
    return (F.one_hot(ids, 4).float() * x).sum(-1)


@after
def by_gather(x: Tensor, ids: Tensor):
    return x.gather(-1, ids[..., None])[..., 0]


@before("TL408", "Invert the order", "detours")
def sorted_twice(y: Tensor):
    return y.round().argsort(dim=0, stable=True).argsort(dim=0)


@after
def scattered(y: Tensor):
    order = y.round().argsort(dim=0, stable=True)
    positions = torch.arange(len(y), device=y.device)[:, None].expand_as(order)
    return torch.empty_like(order).scatter_(0, order, positions)
