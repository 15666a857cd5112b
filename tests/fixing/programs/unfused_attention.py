import torch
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
