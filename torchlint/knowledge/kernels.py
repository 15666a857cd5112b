"""Where attention kernels take the longest sequence's length. It is an integer, so they read a tensor given for it."""

from torchlint.knowledge.names import Names

KERNELS = Names("*flash* *varlen* *fused_attn* attention_interface apply_rotary* FlashAttentionKwargs")
"""The calls that run one, or that hold its arguments. A model's own layers only pass the length on."""
LENGTH_KEYWORDS = frozenset(
    {"max_seqlen", "max_seqlen_q", "max_seqlen_k", "max_seqlen_kv", "max_length_q", "max_length_k"}
)
"""Those of flash-attn, of Transformer Engine and of transformers' attention functions."""
LENGTH_POSITIONS = {
    "flash_attn_varlen_func": (5, 6),
    "flash_attn_varlen_kvpacked_func": (4, 5),
    "flash_attn_varlen_qkvpacked_func": (2,),
    "flash_attn_unpadded_func": (5, 6),
    "flash_attn_unpadded_kvpacked_func": (4, 5),
    "flash_attn_unpadded_qkvpacked_func": (2,),
}
