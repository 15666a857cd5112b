import math

import torch
import torch.nn.functional as F
from torch import nn

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def unsafe_weights_that_are_dropped():
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = nn.MultiheadAttention(8, 2)

        def forward(self, tokens):
            return self.mix(tokens, tokens, tokens)[0] + self.mix(tokens, tokens, tokens, need_weights=True)[0]

    return Block().to(DEVICE)(torch.randn(5, 2, 8).to(DEVICE))


def keep_weights_that_a_hook_takes():
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = nn.MultiheadAttention(8, 2)

        def forward(self, tokens):
            return self.mix(tokens, tokens, tokens)[0]

    block, seen = Block().to(DEVICE), []
    block.mix.register_forward_hook(lambda layer, given, made: seen.append(made[1]))
    return block(torch.randn(5, 2, 8).to(DEVICE)), seen


def keep_gradient_penalty():
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = nn.MultiheadAttention(8, 2)

        def forward(self, tokens):
            return self.mix(tokens, tokens, tokens)[0]

    tokens = torch.randn(5, 2, 8).to(DEVICE).requires_grad_()
    (slope,) = torch.autograd.grad(Block().to(DEVICE)(tokens).square().sum(), tokens, create_graph=True)
    return torch.autograd.grad(slope.square().sum(), tokens)


def keep_causal_hint_beside_another_mask():
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = nn.MultiheadAttention(8, 2)

        def forward(self, tokens):
            own = torch.eye(5, device=tokens.device) == 0
            return self.mix(tokens, tokens, tokens, attn_mask=own, is_causal=True)[0]

    return Block().to(DEVICE)(torch.randn(5, 2, 8).to(DEVICE))


def keep_layer_that_a_subclass_replaces():
    class Skip(nn.Module):
        def forward(self, query, key, value):
            return query, None

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = nn.MultiheadAttention(8, 2)

        def forward(self, x):
            return self.mix(x, x, x)[0]

    class Plain(Block):
        def __init__(self):
            super().__init__()
            self.mix = Skip()

    return Plain()(torch.randn(5, 2, 8))


def unsafe_written_out(x: torch.Tensor):
    """Not for: nan."""

    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = 5**-0.5
            self.drop = nn.Dropout(0.1)

        def forward(self, x, mask=None):
            q, k, v = (x * factor for factor in (0.5, 0.25, 1.0))
            q, k, v = q.view(1, 2, -1, 5), k.view(1, 2, -1, 5), v.view(1, 2, -1, 5)
            attn = (q @ k.transpose(-2, -1)) * self.scale
            attn = attn.softmax(dim=-1)
            attn = self.drop(attn)
            out = (attn @ v).transpose(1, 2).reshape(-1, 10)
            return out

    return Attention().eval()(x)


def keep_mask_that_may_hide_every_key(x: torch.Tensor):
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = 5**-0.5

        def forward(self, x, mask=None):
            q, k, v = (x * factor for factor in (0.5, 0.25, 1.0))
            q, k, v = q.view(1, 2, -1, 5), k.view(1, 2, -1, 5), v.view(1, 2, -1, 5)
            scores = torch.matmul(q, k.transpose(2, 3)) / math.sqrt(5)
            if mask is not None:
                scores = scores.masked_fill(mask == 0, float("-inf"))
            weights = F.softmax(scores.float(), dim=-1).type_as(q)
            weights = F.dropout(weights, p=0.2, training=self.training)
            return torch.matmul(weights, v)

    mask = torch.ones(3, 3, device=x.device).tril()
    return Attention().eval()(x, mask), Attention().eval()(x)


def unsafe_einsum_with_no_factor(x: torch.Tensor):
    """Not for: nan."""

    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = 5**-0.5

        def forward(self, x, mask=None):
            q, k, v = (x * factor for factor in (0.5, 0.25, 1.0))
            q, k, v = q.view(1, 2, -1, 5), k.view(1, 2, -1, 5), v.view(1, 2, -1, 5)
            dots = torch.einsum("b h i d, b h j d -> b h i j", q, k)
            return torch.einsum("b h i j, b h j d -> b h i d", dots.softmax(-1), v).flatten(2)

    return Attention().eval()(x)


def keep_bias_that_may_hide_every_key(x: torch.Tensor):
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = 5**-0.5

        def forward(self, x, mask=None):
            q, k, v = (x * factor for factor in (0.5, 0.25, 1.0))
            q, k, v = q.view(1, 2, -1, 5), k.view(1, 2, -1, 5), v.view(1, 2, -1, 5)
            scores = q @ k.transpose(-2, -1) * self.scale
            if mask is not None:
                scores = scores + mask.to(q.dtype)
            return scores.softmax(-1) @ v

    mask = torch.ones(3, 3, device=x.device).tril()
    return Attention().eval()(x, mask), Attention().eval()(x)


def keep_learned_temperature(x: torch.Tensor):
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = 5**-0.5
            self.heat = nn.Parameter(torch.ones(()))

        def forward(self, x, mask=None):
            q, k, v = (x * factor for factor in (0.5, 0.25, 1.0))
            q, k, v = q.view(1, 2, -1, 5), k.view(1, 2, -1, 5), v.view(1, 2, -1, 5)
            scores = q @ k.transpose(-2, -1) * self.heat
            return scores.softmax(-1) @ v

    return Attention().eval()(x)


def keep_finite_fill(x: torch.Tensor):
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = 5**-0.5
            self.register_buffer("past", torch.tril(torch.ones(8, 8)).view(1, 1, 8, 8))

        def forward(self, x):
            q, k, v = (x * factor for factor in (0.5, 0.25, 1.0))
            q, k, v = q.view(1, 2, -1, 5), k.view(1, 2, -1, 5), v.view(1, 2, -1, 5)
            n = q.size(2)
            scores = q @ k.transpose(-2, -1) * self.scale
            scores = scores.masked_fill(self.past[:, :, :n, :n] == 0, -1e4)
            return scores.softmax(-1) @ v

    return Attention().to(x.device).eval()(x)


def keep_softmax_over_the_queries(x: torch.Tensor):
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = 5**-0.5

        def forward(self, x, mask=None):
            q, k, v = (x * factor for factor in (0.5, 0.25, 1.0))
            q, k, v = q.view(1, 2, -1, 5), k.view(1, 2, -1, 5), v.view(1, 2, -1, 5)
            scores = q @ k.transpose(-2, -1) * self.scale
            return scores.softmax(2) @ v

    return Attention().eval()(x)


def keep_three_dimensions(x: torch.Tensor):
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = 5**-0.5

        def forward(self, x, mask=None):
            q, k, v = (x * factor for factor in (0.5, 0.25, 1.0))
            q, k, v = q.view(1, 2, -1, 5), k.view(1, 2, -1, 5), v.view(1, 2, -1, 5)
            q, k, v = q.view(2, -1, 5), k.view(2, -1, 5), v.view(2, -1, 5)
            scores = q @ k.transpose(-2, -1) * self.scale
            return scores.softmax(-1) @ v

    return Attention().eval()(x)


def keep_result_that_is_viewed(x: torch.Tensor):
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = 5**-0.5

        def forward(self, x, mask=None):
            q, k, v = (x * factor for factor in (0.5, 0.25, 1.0))
            q, k, v = q.view(1, 2, -1, 5), k.view(1, 2, -1, 5), v.view(1, 2, -1, 5)
            scores = q @ k.transpose(-2, -1) * self.scale
            y = scores.softmax(-1) @ v
            return y.view(-1, 5)

    return Attention().eval()(x)


def keep_result_that_is_viewed_after_other_ops(x: torch.Tensor):
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = 5**-0.5

        def forward(self, x, mask=None):
            q, k, v = (x * factor for factor in (0.5, 0.25, 1.0))
            q, k, v = q.view(1, 2, -1, 5), k.view(1, 2, -1, 5), v.view(1, 2, -1, 5)
            scores = q @ k.transpose(-2, -1) * self.scale
            y = scores.softmax(-1) @ v
            gated = y
            return F.dropout(gated * 2, 0.0).squeeze(0).view(-1, 5)

    return Attention().eval()(x)


def keep_result_that_is_edited(x: torch.Tensor):
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = 5**-0.5

        def forward(self, x, mask=None):
            q, k, v = (x * factor for factor in (0.5, 0.25, 1.0))
            q, k, v = q.view(1, 2, -1, 5), k.view(1, 2, -1, 5), v.view(1, 2, -1, 5)
            scores = q @ k.transpose(-2, -1) * self.scale
            y = scores.softmax(-1) @ v
            y += 1
            return y

    return Attention().eval()(x)


def keep_scores_that_are_read_later(x: torch.Tensor):
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = 5**-0.5

        def forward(self, x, mask=None):
            q, k, v = (x * factor for factor in (0.5, 0.25, 1.0))
            q, k, v = q.view(1, 2, -1, 5), k.view(1, 2, -1, 5), v.view(1, 2, -1, 5)
            scores = q @ k.transpose(-2, -1) * self.scale
            y = scores.softmax(-1) @ v
            return y, scores.mean()

    return Attention().eval()(x)


def keep_scores_that_are_deleted(x: torch.Tensor):
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = 5**-0.5

        def forward(self, x, mask=None):
            q, k, v = (x * factor for factor in (0.5, 0.25, 1.0))
            q, k, v = q.view(1, 2, -1, 5), k.view(1, 2, -1, 5), v.view(1, 2, -1, 5)
            scores = q @ k.transpose(-2, -1) * self.scale
            y = scores.softmax(-1) @ v
            del scores
            return y

    return Attention().eval()(x)


def keep_bias_that_is_scaled_too(x: torch.Tensor):
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = 5**-0.5

        def forward(self, x, mask=None):
            q, k, v = (x * factor for factor in (0.5, 0.25, 1.0))
            q, k, v = q.view(1, 2, -1, 5), k.view(1, 2, -1, 5), v.view(1, 2, -1, 5)
            scores = q @ k.transpose(-2, -1) + q[..., :1]
            return (scores * self.scale).softmax(-1) @ v

    return Attention().eval()(x)


def keep_steps_that_a_comment_describes(x: torch.Tensor):
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = 5**-0.5

        def forward(self, x, mask=None):
            q, k, v = (x * factor for factor in (0.5, 0.25, 1.0))
            q, k, v = q.view(1, 2, -1, 5), k.view(1, 2, -1, 5), v.view(1, 2, -1, 5)
            scores = q @ k.transpose(-2, -1) * self.scale
            # One weight for each pair.
            weights = scores.softmax(-1)
            return weights @ v

    return Attention().eval()(x)


def unsafe_layers_for_softmax_and_dropout(x: torch.Tensor):
    """Not for: nan."""

    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.attend = nn.Softmax(dim=-1)
            self.dropout = nn.Dropout(0.1)

        def forward(self, x):
            q, k, v = map(lambda part: part.reshape(1, 2, -1, 5), (x / 2, x / 4, x))  # noqa: C417
            dots = torch.matmul(q, k.transpose(-1, -2)) * 0.5
            return torch.matmul(self.dropout(self.attend(dots)), v).flatten(2)

    return Attention().eval()(x)


def unsafe_optional_causal_mask(x: torch.Tensor):
    """Not for: nan, float64."""

    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("past", torch.tril(torch.ones(8, 8)).view(1, 1, 8, 8))

        def forward(self, x, is_causal=True):
            q, k, v = (x * factor for factor in (0.5, 0.25, 1.0))
            q, k, v = q.view(1, 2, -1, 5), k.view(1, 2, -1, 5), v.view(1, 2, -1, 5)
            n = q.size(2)
            scores = torch.matmul(q, k.transpose(2, 3)) / math.sqrt(5)
            if is_causal:
                scores = scores.masked_fill(self.past[:, :, :n, :n] == 0, float("-inf"))
            weights = F.softmax(scores.float(), dim=-1).type_as(q)
            weights = F.dropout(weights, p=0.2, training=self.training)
            return torch.matmul(weights, v)

    return Attention().to(x.device).eval()(x), Attention().to(x.device).eval()(x, False)


def unsafe_mask_of_the_future(x: torch.Tensor):
    """Not for: nan, float64."""

    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("future", torch.ones(8, 8).triu(1).bool())

        def forward(self, x, is_causal=True):
            q, k, v = (x * factor for factor in (0.5, 0.25, 1.0))
            q, k, v = q.view(1, 2, -1, 5), k.view(1, 2, -1, 5), v.view(1, 2, -1, 5)
            n = q.size(2)
            scores = torch.matmul(q, k.transpose(2, 3)) / math.sqrt(5)
            scores = scores.masked_fill(self.future[:n, :n], float("-inf"))
            weights = F.softmax(scores.float(), dim=-1).type_as(q)
            weights = F.dropout(weights, p=0.2, training=self.training)
            return torch.matmul(weights, v)

    return Attention().to(x.device).eval()(x), Attention().to(x.device).eval()(x, False)


def keep_triangle_that_hides_the_diagonal(x: torch.Tensor):
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("future", torch.ones(8, 8).triu().bool())

        def forward(self, x, is_causal=True):
            q, k, v = (x * factor for factor in (0.5, 0.25, 1.0))
            q, k, v = q.view(1, 2, -1, 5), k.view(1, 2, -1, 5), v.view(1, 2, -1, 5)
            n = q.size(2)
            scores = torch.matmul(q, k.transpose(2, 3)) / math.sqrt(5)
            scores = scores.masked_fill(self.future[:n, :n], float("-inf"))
            weights = F.softmax(scores.float(), dim=-1).type_as(q)
            weights = F.dropout(weights, p=0.2, training=self.training)
            return torch.matmul(weights, v)

    return Attention().to(x.device).eval()(x), Attention().to(x.device).eval()(x, False)


def unsafe_inputs_given_by_name():
    def forward(t: torch.Tensor):
        q = t.view(1, 2, -1, 5)
        weights = (q @ q.transpose(-2, -1) * 0.25).softmax(-1)
        weights = F.dropout(input=weights, p=0.1, training=False)
        return weights @ q

    return forward(torch.rand(4, 5, device=DEVICE))


def keep_weights_and_values_in_float32():
    def forward(t: torch.Tensor):
        q = t.view(1, 2, -1, 5)
        weights = (q @ q.transpose(-2, -1) * 0.25).softmax(-1, dtype=torch.float32)
        return weights @ q.float()

    return forward(torch.rand(4, 5, device=DEVICE).bfloat16())
