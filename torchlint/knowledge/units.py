"""The names of what a loop goes over, or of its count, that say what each pass is for. They are in lower case."""

from torchlint.knowledge.names import Names

PARAMETERS = Names("*_parameters *_params")
LAYERS = Names("*_layers *_blocks *_experts")
SAMPLES = Names("*_batch_size bs bsz *_samples *_requests *_reqs")
TOKENS = Names("*_tokens *_seq_len")
