"""The names that mean something, by the conventions of PyTorch, of the frameworks on it, and of their users."""

from __future__ import annotations

import re
from functools import cached_property


class Names:
    """Patterns for `name in NAMES`.

    `*`, `?` and `[A-Z]` are as in a shell, but `*_` at the start and `_*` at the end stand for more words or for none:
    `load_*` takes `load` and `load_weights`, and not `loader`. A pattern after `!` rules a name out.
    """

    _ignored = ""

    def __init__(self, patterns: str) -> None:
        self.patterns = patterns.split()
        self._known: dict[str, bool] = {}

    def __contains__(self, name: str) -> bool:
        if name not in self._known:
            self._known[name] = self._expression.fullmatch(name.lstrip(self._ignored)) is not None
        return self._known[name]

    @cached_property
    def _expression(self) -> re.Pattern[str]:
        barred = "".join(rf"(?!{_translate(pattern[1:])}\Z)" for pattern in self.patterns if pattern[0] == "!")
        taken = (pattern.lstrip(self._ignored) for pattern in self.patterns if pattern[0] != "!")
        return re.compile(f"{barred}(?:{'|'.join(map(_translate, taken))})")


class OrPrivate(Names):
    """They take a name whatever underscores it starts with."""

    _ignored = "_"


def _translate(pattern: str) -> str:
    wildcards = {"*_": "(?:.*_)?", "_*": "(?:_.*)?", "*": ".*", "?": ".", ".": r"\."}
    return re.sub(r"^\*_|_\*$|[*?.]", lambda found: wildcards[found[0]], pattern)


# Functions that run on every step.
STEP_HOOKS = Names("""
    forward backward training_step validation_step test_step predict_step on_*batch_start on_*batch_end on_*batch_begin
    on_step_begin on_step_end on_substep_end on_before_batch_transfer on_after_batch_transfer on_before_zero_grad
    transfer_batch_to_device configure_gradient_clipping prepare_inputs_for_generation
""")
"""As methods, a framework calls them. All other names count only where no caller shows otherwise."""
STEPS = OrPrivate("?*_step ?*_step_end")
LOSSES = OrPrivate("*_loss *_losses *_loss_fn *_loss_func *_loss_function !setup_*")
STEP_WORK = OrPrivate("""
    *_forward_* *_backward_* loss_* criterion *cross_entropy* clip_grad* *grad_norm* update_ema select_action get_action
    train_batch fit_batch evaluate_batch before_*_iter after_*_iter execute_model
""")
INHERITED_HOOKS = OrPrivate("""
    compute_loss prediction_step prepare_input* get_batch_loss_metrics get_batch_logps concatenated_*
    get_per_token_logps* generate_and_score_completions calculate_rewards
    process_outputs update_from_output update_states sample_tokens compute_logits
""")
"""The methods that the trainers of transformers and TRL, and the engine of vLLM, call on every step."""
INSTALLED_BASES = Names("transformers.*Trainer trl.*Trainer sentence_transformers.*Trainer vllm.*")
ABOUT_STEPS = OrPrivate("*regist* test_* !test_step* check_*")
"""They install, wrap or check one of those above."""
MODULE_STEPS = Names("encode decode log_prob")
"""As methods of a module."""
UPDATED_CLASSES = Names("*Metric *Meter")
AVERAGES = Names("*EMA* *Ema*")
"""Like `UPDATED_CLASSES`, their `update` runs on every step."""
CALLED_CLASSES = Names("*Loss *LogitsProcessor")
"""Their `__call__` runs on every step."""
HOOK_REGISTRARS = Names(
    "register_hook register_*forward*_hook register_*backward*_hook register_*_grad_hook register_comm_hook"
)
COMPILERS = Names("torch.compile torch.jit.script")
UNCOMPILED = Names("*disable *allow_in_graph *custom_op")
"""As decorators, they keep `torch.compile` out of a function."""
EVALUATION_HOOKS = Names("validation_?* test_step* predict_?* prediction_step* on_validation* on_test* on_predict*")
"""A framework calls them with autograd off."""

# Functions that run for each request.
ROUTES = Names("get post put route api_route websocket")
"""As decorators that are given a URL's path."""
HANDLER_DECORATORS = Names("""
    bentoml.api ray.serve.batch modal.method modal.*_endpoint spaces.GPU rest_framework.*.api_view chainlit.on_message
""")
HANDLER_CLASSES = Names("""
    *LitAPI.predict *LitAPI.??code_re* *BasePredictor.predict *Handler.inference *Handler.p*process *Handler.post
    *Handler.do_POST *EndpointHandler.__call__ *View.post *Resource.post TritonPythonModel.execute kserve.*.predict
    *Servicer.[A-Z]* ray.serve.deployment.__call__
""")
"""The name of a class, of one of its bases or of its decorator, and then the method's."""
REQUEST_PARTS = Names("??code_re* p*process predict")
"""Those of them that serve a model, though its run may be in an installed base."""
HANDLER_REGISTRARS = Names("add_api_route add_url_rule add_post Interface ChatInterface click submit")
"""Those of FastAPI, Flask, aiohttp and Gradio."""
POOLS = Names("*executor *pool")
"""Their `submit` runs a function once."""
MODEL_RUNS = OrPrivate("generate* predict* infer inference_* transcribe* synthesi* translate *_chat *_pipe *_pipeline")
"""In a handler, calls that show it to serve a model."""

# Functions that run once, or now and then.
CONSTRUCTORS = Names("__init__ __post_init__")
CACHES = Names("cache *.cache *lru_cache* *cached_*")
"""As decorators."""
SET_UP = OrPrivate("""
    init_* initialize_* setup_* reset_* load_* save_* export_* dump_* visualize_* print_* configure_* register_* from_*
    fuse_* draw_* summar* test_* *state_dict* *checkpoint* extra_repr ?*_epoch_end on_*epoch_start plot_*
    on_*epoch_begin on_*fit_start on_*fit_end on_*train_start on_*train_begin on_*train_end on_*validation_start
    on_*validation_end on_*test_start on_*test_end on_log on_save on_evaluate __repr__ __str__ __setstate__ __getstate__
    __new__ __del__
""")
WARM_UP = OrPrivate("*_warmup *_warm_up *warmup_steps *warmup_iter* warmup_* capture_*graph* !*with_warmup")
"""Also as the count of a loop. Such runs of a model are no steps."""
GRAPH_CAPTURES = Names("torch.cuda.graph torch.cuda.CUDAGraph")
PLOTTING = Names("matplotlib.* seaborn.* !*.imread")
LOADING = Names("*init* *load* *weight* *state_dict* *fuse* *setup*")
"""Set-up code that runs before anything is moved to a device."""
COMPUTING = OrPrivate("convert_* resize_*")
"""Set-up names that functions on a step's own tensors have too."""
DEBUGGING = Names("*debug*")
BENCHMARKS = Names("*bench*")
"""Also as the name of a file."""
SWITCHES = OrPrivate("enable_* *determinis*")
"""Calling the function is itself the choice of a special mode."""

# Input pipelines, whose tensors are on the host.
DATA_FUNCTIONS = OrPrivate("__getitem__ __getitems__ *collat* tokenize* preprocess*")
DATA_CLASSES = Names("*Dataset* *Collat* *Tokeniz* *DataModule* *BatchSampler* *DistributedSampler*")
DATA_FILES = Names("*_dataset")
DECODING = Names("*open* *load* *decode* *resize*")
"""Calls that read or transform a sample."""
TRAINER_DATA = ("train_dataset", "eval_dataset", "data_collator")
"""The keywords by which a trainer gets the parts of its loaders."""

# Files.
TEST_FILES = Names("test_* *_test")
SUITE_FOLDERS = Names("tests")
TEST_FOLDERS = Names("test testing")
TOOL_FILES = Names("setup conftest hubconf noxfile")
"""At a project's root, they are none of its programs."""
PROFILING_FILES = Names("*profil*")
DEBUGGING_FILES = Names("*debugging* visuali*")
"""Also as the name of a folder."""

# Conditions, in lower case.
ASIDE_FLAGS = OrPrivate("""
    *debug* *verbos* *isenabledfor* *_profile_* *_plot_* is_tracing *onnx_export* *detect_anomal* check_nan* !no_*
""")
"""They are off in a run whose speed matters."""
INTERVAL_FLAGS = OrPrivate("should_log* should_save* should_eval*")
"""They hold now and then."""
DEVICE_FLAGS = Names("is_cuda use_cuda use_gpu")
"""Where one does not hold, there is no device to wait for."""
ON_GPU = Names("*cuda *gpu *gpus")
MODE_FLAGS = Names("train* is_train*")
"""Steps run on both sides of them: those of training, and those of inference."""
USUAL_SETTINGS = Names("*distributed *_main_process *master* requires_grad sync_gradients")
"""Like `ON_GPU`, flags that hold in an ordinary run of training."""
COUNTERS = Names("*_step *_epoch *_batch_idx")
ACCUMULATION = Names("*accum*")
"""`i % n` with such an `n` holds once in each step."""
COMPLAINTS = Names("warn* error exception critical exit set_trace")
"""Calls that mark their branch as an error path."""
FALLBACK_DEVICES = Names("cpu mps npu xla meta darwin")

# Loops, and the objects in them. A table of words is held against each word of a name.
EPOCH_WORDS = Names("epoch ep episode")
STEP_COUNTS = Names("*timesteps sigmas max_*tokens max_len max_length *_steps")
"""What a loop of decoding, denoising or simulation runs over."""
STEPPED_WORDS = Names("self sim simulator scene engine")
"""Their `step` is one though it takes no arguments."""
SAMPLE_LISTS = Names("*_samples *_examples *_batch *_targets *_graphs *_systems *_requests")
"""Python lists with an item for each sample."""
LEVELS = Names("*feat* *level* *stride*")
"""Those with an item for each of a few scales."""
OPTIMIZERS = Names("*optim* *_opt_* *scaler*")
BACKWARDS = Names("backward manual_backward")
LOADERS = Names("*loader")
PASS_THROUGH = Names("[Tt][Qq][Dd][Mm] iter cycle islice")
"""Calls that give the elements of their first argument, in order."""
BOOKKEEPING = Names("append zero_grad step update eval train format record")
"""Methods that take no time, and leave the device's queue as it is."""
LIBRARY_METHODS = Names("step reset render close write read run start save load eval train state_dict load_state_dict")
"""The objects of other libraries have them too, so a class of the project that has one need not be the receiver's."""
HOLDERS = Names("append print debug info warning isinstance")
"""They store, show or test a function that they are given, and do not run it."""
FINITENESS = Names("isnan isinf isfinite")
DEVICE_MODULES = Names("device accelerator platform")
"""Words for what stands in for `torch.cuda`, in code that runs on several kinds of GPU."""
DEVICE_QUERIES = Names("is_* get_* getattr hasattr device ipc_collect print warn* *Error")
"""What else a wrapper around `synchronize` or `empty_cache` may call."""
ENVIRONMENT_WORDS = Names("env envs")
"""What their `step` gives is not made of the action, as a function's result is of its arguments."""
MODEL_WORDS = Names("model net module encoder decoder policy unet denoiser")
VERBS = Names("add build compile create export get init load make prepare register save set setup unwrap update wrap")
"""A name that starts with one does something to a model, and is none."""
MODULE_BASES = Names("torch.nn.* *LightningModule *PreTrainedModel")
PRETRAINED_MODELS = Names("*Model* *For[A-Z]*")
"""Classes whose `from_pretrained` gives a module."""
FUSED_ATTENTION = Names("*scaled_dot_product* *flash* *memory_efficient_attention *fused_attn* *sdpa*")
BIAS_WORDS = Names("pos")
"""A module with one in its name adds to attention scores."""
DROPOUTS = Names("*drop*")
BATCHED_FORMS = Names("*foreach*")
BYTE_READERS = Names("imread imdecode read_image decode_image pil_to_tensor")
"""Calls that give an image's bytes."""
MOVING_NUMBERS = Names("step* offset* past start pos position idx index epoch iter* t i")
"""Words in the names of numbers that differ from call to call."""
TRANSFORM_MODULES = Names("""
    torchaudio.transforms.*Mel* torchaudio.transforms.Spectrogram torchaudio.transforms.Resample torchvision.models.*
""")
"""Like the layers of `layers.WITH_STATE`, making one computes or loads a table."""
COLLECTIVES = Names("*barrier *gather_object *_object_list wait_for_everyone")
"""Of `torch.distributed` and of Accelerate, those that make the host wait for every rank."""
NUMPY_FACTORIES = Names("""
    numpy.zeros numpy.ones numpy.full numpy.eye numpy.identity numpy.arange numpy.linspace numpy.random.rand*
    numpy.random.*normal numpy.random.uniform numpy.random.permutation
""")
"""Those that torch has too."""
TRAINERS = Names("*Trainer *TrainingArguments *Config")
"""Lightning's and those of transformers and TRL, which take the options of a whole run."""
INFERRING = OrPrivate("eval* valid* test* predict* infer* generate*")
"""Functions that have no use for gradients."""
RANK_WORDS = Names("dist* world rank")
"""A test with one asks whether the run is distributed."""
LABEL_METRICS = Names("*accuracy *f1score *precision *recall *auroc *confusionmatrix *jaccardindex")
"""Those of torchmetrics that look at their labels, in lower case and without underscores."""
OFFSET_FIELDS = Names("cu_seqlens cu_seqlens_[qk] cu_seqlens_kv")
"""Where each packed sequence starts. The kernels of attention take them as a tensor on the GPU."""
OUTPUT_FIELDS = Names("loss")
LOSS_VALUES = OrPrivate("*_loss loss[0-9] *criterion *_loss_fn *_loss_func *_loss_function")
"""A loss, or what computes one. An unsafe fix may assume that it is a float."""

BUILDERS = Names("instantiate* build* create* *from_config *from_cfg")
"""Given a part of a config, they make the object that it names."""

# Places.
DEVICE_WORDS = Names("device dev gpu cuda rank accelerator")
ACCELERATORS = Names("cuda* mps* xpu* npu* hpu* xla* mtia*")
HOST_WORDS = Names("numpy cpu")
"""A call with one in its name gives something on the host."""
HOST_LIBRARIES = Names("scipy.* sklearn.* pandas.* cv2.* PIL.* skimage.* librosa.* json.* jax.* h5py.*")
HOST_ONLY = Names("scipy.optimize.* cv2.* PIL.*")
"""Functions that have no device form."""
SAVING = Names("save* imwrite*")


def is_step_name(name: str) -> bool:
    return (name in STEP_HOOKS or name in STEPS or name in LOSSES or name in STEP_WORK) and name not in ABOUT_STEPS


def has_word(name_words: tuple[str, ...], table: Names) -> bool:
    return any(word in table for word in name_words)


def is_in_suite(filename: str) -> bool:
    *folders, name = re.split(r"[/\\]", filename)
    return name == "conftest.py" or any(folder in SUITE_FOLDERS for folder in folders)
