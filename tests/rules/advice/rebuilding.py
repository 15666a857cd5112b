"""TL404, for what is built from buffers, block masks, and models that are loaded."""

from functools import cache
from tempfile import TemporaryDirectory

import torch
from pairs import DEVICE, after, before
from torch import Tensor, nn
from torch.nn.attention.flex_attention import create_block_mask
from transformers import LlamaConfig, LlamaModel

FOLDER = TemporaryDirectory()
PATH = FOLDER.name
TINY = LlamaConfig(vocab_size=4, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2)
LlamaModel(TINY).save_pretrained(PATH)


@before("TL404", "Keep it in a dict on the module", "ops")
class WavesRebuilt(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rates", torch.linspace(0, 1, 4, device=DEVICE))

    def forward(self, x: Tensor):
        return x * torch.outer(torch.arange(x.shape[0], device=x.device), self.rates).cos()


@after
class WavesKept(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rates", torch.linspace(0, 1, 4, device=DEVICE))
        self.waves = {}

    def forward(self, x: Tensor):
        key = x.shape[0], self.rates.dtype, x.device
        if key not in self.waves:
            with torch.inference_mode(False):
                self.waves[key] = torch.outer(torch.arange(x.shape[0], device=x.device), self.rates).cos()
        return x * self.waves[key]


@before("TL404", "Reuse the mask while its sizes and inputs stay the same", "ops")
def blocks_rebuilt():
    return create_block_mask(causal, None, None, 256, 256, device=DEVICE).kv_num_blocks


def causal(batch, head, query, key):
    return query >= key


@after
def blocks_kept():
    return causal_blocks(256).kv_num_blocks


@cache
def causal_blocks(length):
    return create_block_mask(causal, None, None, length, length, device=DEVICE)


@before("TL404", "Load it once", "uploads")
def loaded_each_time(ids: Tensor):
    model = LlamaModel.from_pretrained(PATH).to(DEVICE)
    return model(ids[None]).last_hidden_state


@after
def loaded_once(ids: Tensor):
    return kept_model()(ids[None]).last_hidden_state


@cache
def kept_model():
    return LlamaModel.from_pretrained(PATH).to(DEVICE)
