"""What the names of functions, classes and files say, by the conventions of PyTorch and the frameworks on it."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import PurePath

from torchlint.semantic.model.scopes import Scope
from torchlint.syntax.nodes import descendants, last_name

_PER_STEP = re.compile(
    r"""_*(?:
        (?:\w+_)?(?:forward|backward)(?:_\w+)?
      | (?!get_|set_|is_|num_|next_|find_|time_)\w+_step(?:_end)?
      | on_\w*batch_(?:start|begin|end) | on_(?:sub)?step_(?:begin|end) | on_(?:before|after)_batch_transfer
      | on_before_zero_grad | transfer_batch_to_device | configure_gradient_clipping
      | train_(?:on_|one_)?batch | run_batch
      | (?!plot_|log_|print_|build_|create_|make_|init_|set_|setup_|configure_|reset_|average_)
        (?:\w+_)?loss(?:es|_fn|_func|_function)?
      | loss_\w+ | criterion | \w*cross_entropy\w*
      | clip_grad\w* | \w*grad_norm\w* | update_ema | ema_update | (?:select|get|choose)_action
      | apply_ro(?:tary|pe)\w* | prepare_inputs_for_generation | execute_model | compute_logits
    )""",
    re.VERBOSE,
)
_NOT_PER_STEP = re.compile(r"regist|compat|^_*(?:test_(?!step)|check_|patch_|wrap_|make_|create_|enable_|apply_chunk)")
_SET_UP = re.compile(
    r"""_*(?:
        \w+_(?:init|setup)
      | (?:(?:maybe|try|pre|post|lazy|re)_?)?
        (?:init|initiali[sz]e|setup|set_up|reset|load|save|convert|export|dump|plot|visuali[sz]e|print)(?:_\w+)?
      | (?:build|configure|register|from|resize|tie|fuse|prune|show|draw|debug|summar\w+|rename|remap|test)(?:_\w+)?
      | \w*(?:state_dict|checkpoint|pretrained)\w* | extra_repr | set_timesteps | warm_?up
      | on_\w*(?:epoch|fit|train|validation|test)_(?:start|begin|end) | \w+_epoch_end | on_(?:log|save|evaluate)
      | (?:post_)?init__ | (?:repr|str|setstate|getstate|new|del)__
    )""",
    re.VERBOSE,
)
_LOADS = re.compile(r"init|load|from_|weight|state_dict|checkpoint|pretrained|fuse|tie_|rename|remap|setup|configure")
_COMPUTES = re.compile(r"_*(?:build|convert|resize)(?:_\w+)?")
_HOST_FILE = re.compile(
    r"(?:image_|video_)?processing_\w+|(?:tokenization|feature_extraction)_\w+|(?:\w+_)?datasets?|data_collator"
)
_HOST_FUNCTION = re.compile(r"__getitems?__|\w*collat\w*|_*(?:tokeni[sz]e|preprocess)\w*")
_HOST_CLASS = re.compile(
    r"Dataset|Collat|Tokeniz|FeatureExtractor|DataModule|(?:Batch|Distributed|Data)Sampler|(?:Image|Video)Processor"
    r"|^ProcessorMixin$"
)
_TEST_FILE = re.compile(r"test_.*|.*_tests?|tests?|conftest")
_CONVERSION_FILE = re.compile(r"convert_\w+|\w+_conversion|export(?:er|_\w+)?")
_SWITCH = re.compile(r"^_*enable_|anomal|determinis")
_DEBUGGING_FILE = re.compile(r"debugg(?:ing|er)|debug_(?:util|tool|helper)")
_CACHES = re.compile(r"(?:^|\.)cache$|lru_cache|cached_|memoize")


def matches(scope: Scope, patterns: tuple[str, ...]) -> bool:
    return bool(patterns) and any(
        fnmatchcase(scope.name, pattern) or fnmatchcase(scope.title, pattern) for pattern in patterns
    )


def runs_per_step(scope: Scope) -> bool:
    """Whether a framework calls this function on every step, or its name says that something does."""
    name, owner = scope.name, scope.owner
    if owner is not None:
        if name == "step":
            return True
        if name == "update":
            return owner.named("Metric", "Meter") or owner.method("compute") is not None or _is_average(owner.name)
        if name in ("encode", "decode", "log_prob"):
            return owner.is_module
        if name == "__call__":
            return (_takes_tensors(scope) and not owner.named("Pipeline")) or owner.named(
                "Loss", "Criterion", "LogitsProcessor", "Matcher"
            )
    elif name.endswith(("_update", "attention")) and _takes_tensors(scope):
        return True  # torchmetrics keeps the work of a metric's `update` in such a function.
    if any(decorator in ("torch.compile", "torch.jit.script") for decorator in scope.decorators):
        return True
    return _is_step_name(name)


@lru_cache(maxsize=1024)
def _is_step_name(name: str) -> bool:
    return _PER_STEP.fullmatch(name) is not None and _NOT_PER_STEP.search(name) is None


def _takes_tensors(scope: Scope) -> bool:
    annotations = (parameter.annotation for parameter in scope.parameters() if parameter.annotation is not None)
    return any(last_name(node).endswith("Tensor") for annotation in annotations for node in descendants(annotation))


def _is_average(name: str) -> bool:
    return re.search(r"EMA|Ema|MovingAverage", name) is not None


def is_set_up(scope: Scope) -> bool:
    """Whether the name is that of code which builds, loads, saves or reports."""
    return _SET_UP.fullmatch(scope.name) is not None


def loads_weights(scope: Scope) -> bool:
    """Whether it is set-up code of the kind that runs before anything is moved to a device."""
    return is_set_up(scope) and "save" not in scope.name and _LOADS.search(scope.name) is not None


def may_compute(scope: Scope) -> bool:
    """Whether a set-up name is one that functions on a step's own tensors have too, as `build_targets` does."""
    return _COMPUTES.fullmatch(scope.name) is not None and not loads_weights(scope)


def is_debugging(scope: Scope) -> bool:
    return "debug" in scope.title.lower()


def is_switch(scope: Scope) -> bool:
    """Whether calling the function is itself the choice of a special mode."""
    return _SWITCH.search(scope.name) is not None


def runs_once(scope: Scope) -> bool:
    """Whether no caller can make it hot: a constructor, or a function whose result is cached."""
    return scope.name in ("__init__", "__post_init__") or any(_CACHES.search(name) for name in scope.decorators)


def prepares_data(scope: Scope) -> bool:
    """Whether the function is part of an input pipeline, whose tensors are on the host."""
    if scope.name == "__getitem__":
        return scope.owner is None or not scope.owner.is_module
    if _HOST_FUNCTION.fullmatch(scope.name):
        return scope.owner is None or not scope.owner.is_module
    owner = scope.owner
    return owner is not None and not owner.is_module and any(_HOST_CLASS.search(name) for name in owner.lineage())


def is_test(scope: Scope) -> bool:
    """Whether the function is a test wherever it stands. `test_step` and `test_epoch(model, loader)` are not."""
    if scope.owner is not None:
        return scope.owner.named("TestCase") or (scope.owner.name.startswith("Test") and scope.name.startswith("test"))
    marked = any(name.startswith("pytest.") for name in scope.decorators)
    return marked or (scope.name.startswith("test_") and not scope.parameters())


def is_test_file(filename: str, scopes: list[Scope]) -> bool:
    file = PurePath(filename)
    if not (_TEST_FILE.fullmatch(file.stem) or {"test", "tests"}.intersection(file.parts[:-1])):
        return False
    return file.stem == "conftest" or any(scope.name.startswith("test_") for scope in scopes)


def is_debugging_file(filename: str) -> bool:
    return _DEBUGGING_FILE.search(PurePath(filename).stem) is not None


def is_data_file(filename: str) -> bool:
    file = PurePath(filename)
    return _HOST_FILE.fullmatch(file.stem) is not None or file.parent.name in ("data", "datasets")


def is_conversion_file(filename: str) -> bool:
    """Whether the file turns weights or a model into another format, so that its code runs once."""
    file = PurePath(filename)
    return _CONVERSION_FILE.fullmatch(file.stem) is not None or file.parent.name == "export"
