"""Runs tiny, randomly initialised models from one copy of transformers, for `fixes.py`.

`record` saves each architecture's outputs and gradients. `exact` and `close` compare with those, and print a line of
JSON for each. An architecture that the original cannot run at this size, on these inputs, is left out.
"""

from __future__ import annotations

import argparse
import difflib
import importlib
import inspect
import json
import random
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

import torch

MAX_PARAMETERS = 40_000_000
TOLERANCE = 1e-4
SIZES = {
    32: "hidden_size d_model n_embd emb_dim intermediate_size d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim "
    "moe_intermediate_size shared_expert_intermediate_size projection_dim embedding_size hidden_size_per_layer_input",
    16: "head_dim d_kv num_queries",
    2: "num_hidden_layers num_layers num_decoder_layers n_layer n_layers encoder_layers decoder_layers "
    "num_attention_heads n_heads "
    "num_key_value_heads num_heads n_head encoder_attention_heads decoder_attention_heads num_experts_per_tok",
    8: "num_experts num_local_experts n_routed_experts",
    128: "vocab_size vocab_size_per_layer_input",
    1: "n_group topk_group first_k_dense_replace",
}
HEADS = ("ForCausalLM", "ForConditionalGeneration", "ForMaskedLM", "ForImageClassification", "Model")


def shrink(config: Any) -> Any:
    present = vars(config)
    for size, names in SIZES.items():
        for name in names.split():
            if type(present.get(name)) is int:
                setattr(config, name, size)
    for name, value in list(present.items()):
        if name.endswith(("_token_id", "_token_index")) and type(value) is int:
            setattr(config, name, min(value, 127))
        elif name.endswith("layer_types") and isinstance(value, list):
            setattr(config, name, [value[0], value[-1]])
        elif name == "output_router_logits":
            setattr(config, name, True)
        elif hasattr(value, "to_dict"):
            shrink(value)
    return config


def model_classes(name: str) -> Iterator[Any]:
    module = importlib.import_module(f"transformers.models.{name}.modeling_{name}")
    exported = [getattr(module, title) for title in module.__all__ if "PreTrained" not in title]
    return (cls for head in HEADS for cls in exported if cls.__name__.endswith(head))


def inputs_for(model: Any) -> dict[str, torch.Tensor]:
    accepted, config = inspect.signature(model.forward).parameters, model.config
    if model.main_input_name == "pixel_values":
        side = getattr(config, "image_size", 64)
        return {"pixel_values": torch.randn(2, 3, *(side if isinstance(side, (list, tuple)) else (side, side)))}
    if model.main_input_name == "input_values":
        return {"input_values": torch.randn(2, 4000)}
    if model.main_input_name == "input_features":
        return {"input_features": torch.randn(2, 20, config.feature_projection_input_dim)}
    tokens, mask = torch.randint(5, 100, (2, 16)), torch.ones(2, 16, dtype=torch.long)
    mask[1, -3:] = 0
    given = {"input_ids": tokens, "attention_mask": mask, "labels": tokens}
    if config.is_encoder_decoder:
        given["decoder_input_ids"] = tokens
    return {key: value for key, value in given.items() if key in accepted}


def run(cls: Any) -> dict[str, torch.Tensor]:
    """The outputs and gradients of one training step, and the next random numbers."""
    with torch.device("meta"):
        if sum(parameter.numel() for parameter in cls(shrink(cls.config_class())).parameters()) > MAX_PARAMETERS:
            raise MemoryError("the configuration does not shrink")
    random.seed(0)
    importlib.import_module("numpy").random.seed(0)
    torch.manual_seed(0)
    model = cls(shrink(cls.config_class())).train()
    outputs = model(**inputs_for(model))
    named = outputs.items() if isinstance(outputs, Mapping) else enumerate(outputs)
    found = {f"output {key}": value for key, value in named if isinstance(value, torch.Tensor)}
    torch.autograd.backward([value.square().mean() for value in found.values() if value.requires_grad])
    found |= {f"gradient {key}": value.grad for key, value in model.named_parameters() if value.grad is not None}
    return {key: value.detach() for key, value in found.items()} | {"random stream": torch.rand(4)}


def record(name: str, file: Path) -> None:
    try:
        classes = list(model_classes(name))
    except (ImportError, AttributeError):
        return
    for cls in classes:
        try:
            results = run(cls)
        except Exception:  # It needs other inputs, another package or a configuration of its own.
            continue
        if len(results) > 2 and all(value.isfinite().all() for value in results.values()):
            torch.save({"class": cls.__name__, "results": results}, file)
            return


def fault(name: str, file: Path, tolerance: float) -> str:
    saved = torch.load(file)
    try:
        cls = next(cls for cls in model_classes(name) if cls.__name__ == saved["class"])
        torch.testing.assert_close(run(cls), saved["results"], rtol=tolerance, atol=tolerance / 100)
    except Exception as error:
        return " ".join(f"{type(error).__name__}: {error}".split())
    return ""


def changed_lines(original: Path, fixed: Path) -> set[int]:
    before, after = (file.read_text(encoding="utf-8").splitlines() for file in (original, fixed))
    steps = difflib.SequenceMatcher(None, before, after).get_opcodes()
    return {line + 1 for tag, _, _, start, end in steps if tag != "equal" for line in range(start, max(end, start + 1))}


@contextmanager
def lines_run(file: Path) -> Iterator[set[int]]:
    seen: set[int] = set()
    filename = str(file)

    def trace(frame: FrameType, event: str, argument: object) -> Any:
        if frame.f_code.co_filename != filename or frame.f_code.co_name == "<module>":
            return None
        seen.add(frame.f_lineno)
        return trace

    sys.settrace(trace)
    try:
        yield seen
    finally:
        sys.settrace(None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("record", "exact", "close"))
    parser.add_argument("package", type=Path, help="the folder of transformers")
    parser.add_argument("reference", type=Path, help="the folder of the recorded results")
    parser.add_argument("names", nargs="*", help="folders under transformers/models")
    parser.add_argument("--original", type=Path, help="the unfixed package, to tell which lines changed")
    args = parser.parse_args()
    sys.path.insert(0, str(args.package.parent))
    importlib.import_module("transformers").logging.set_verbosity(50)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    args.reference.mkdir(parents=True, exist_ok=True)
    for name in args.names:
        file, source = args.reference / f"{name}.pt", Path("models", name, f"modeling_{name}.py")
        if args.action == "record":
            record(name, file)
        elif file.exists():
            list(model_classes(name))  # Imports are slow under a tracer.
            with lines_run(args.package / source) as seen:
                found = fault(name, file, 0.0 if args.action == "exact" else TOLERANCE)
            reached = seen & changed_lines(args.original / source, args.package / source)
            print(json.dumps({"name": name, "fault": found, "changed_lines_run": len(reached)}), flush=True)


if __name__ == "__main__":
    main()
