"""What the modules of `torch.nn` return. Any other gives one new tensor."""

GIVE_TUPLES = frozenset({"LSTM", "GRU", "RNN", "LSTMCell", "MultiheadAttention", "AdaptiveLogSoftmaxWithLoss"})
OPAQUE = frozenset(
    {"Module", "ModuleList", "ModuleDict", "Sequential", "Identity", "DataParallel", "DistributedDataParallel"}
)
"""The result depends on what they hold."""
MAY_SHARE = ("Identity", "Dropout", "AlphaDropout", "FeatureAlphaDropout", "Flatten", "Unflatten")
"""How the names start of those that may return their input, or a view of it."""


WITH_STATE = (
    "Linear",
    "Bilinear",
    "Conv",
    "Embedding",
    "BatchNorm",
    "LSTM",
    "GRU",
    "RNN",
    "Multihead",
    "Transformer",
    "LayerNorm",
    "GroupNorm",
)
"""How the names start of those that make and fill parameters."""
FUSED_OPTIMIZERS = frozenset({"Adam", "AdamW", "SGD", "Adagrad"})
"""Those of `torch.optim` that take `fused=True`."""
