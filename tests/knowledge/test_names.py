"""Each pattern of each table of names changes a finding: here is a name for every one, in a program that shows it.

A program has one finding of its rule where NAME is one of the first names, and none where it is one of the second.
"""

from functools import cache

import pytest
from in_project import files_in, lint_project

from torchlint import lint_source
from torchlint.knowledge import names
from torchlint.semantic.inference import expressions, guards
from torchlint.semantic.summary import traits

READ = "torch.ones(1).cuda().item()"
HOT = f"def NAME(x): {READ}"
COLD = f"def NAME(x):\n for _ in x: {READ}"
GUARDED = f"def forward(x):\n if NAME: {READ}"
# A parameter of unknown place is taken to be on the device, but not in code that loads or prepares.
ON_HOST = "def NAME(x: torch.Tensor):\n for _ in x: pass\n return x.max(1)[1]"
ATTEND = "def forward(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor):\n"
SPIN = f"def test_it(): pass\ndef run(x):\n for _ in x: {READ}"

SERVE = f"(self, x):\n  model(x); {READ}"
STEPPING = "torch.cuda.synchronize()"

CASES = [
    ("TL101", HOT, "train_batch fit_batch evaluate_batch before_train_iter after_val_iter execute_model", "get_batch"),
    (
        "TL101",
        f"class A(transformers.Trainer):\n def __init__(self): self.NAME(1)\n {HOT}".replace(
            "class", "import transformers\nclass"
        ),
        """
        compute_loss prediction_step _prepare_inputs get_batch_loss_metrics get_batch_logps concatenated_inputs
        _get_per_token_logps_and_entropies _generate_and_score_completions _calculate_rewards
        process_outputs update_from_output _update_states sample_tokens compute_logits
        """,
        "create_optimizer my_loss",
    ),
    (
        "TL101",
        "import transformers, trl, sentence_transformers, vllm, lib\n"
        f"class A(NAME):\n def __init__(self): self.compute_loss()\n def compute_loss(self): {READ}",
        "transformers.Seq2SeqTrainer trl.DPOTrainer sentence_transformers.SentenceTransformerTrainer vllm.Worker",
        "lib.Trainer",
    ),
    ("TL101", f"@app.NAME('/a')\ndef f{SERVE}", "get post put route api_route websocket", "on_event"),
    (
        "TL101",
        f"import bentoml, ray, modal, spaces, rest_framework, chainlit\n@NAME\ndef f{SERVE}",
        """
        bentoml.api ray.serve.batch modal.method() modal.fastapi_endpoint() spaces.GPU
        rest_framework.decorators.api_view() chainlit.on_message
        """,
        "modal.enter()",
    ),
    ("TL101", f"class A(NAME):\n def predict{SERVE}", "LitAPI BasePredictor", "Tool"),
    ("TL101", f"import kserve\nclass A(kserve.Model):\n def NAME{SERVE}", "predict", "explain"),
    ("TL101", f"class A(BaseHandler):\n def NAME{SERVE}", "inference postprocess post do_POST", "initialize"),
    ("TL101", f"class A(NAME):\n def post{SERVE}", "APIView Resource", "Tool"),
    ("TL101", f"class EndpointHandler:\n def NAME{SERVE}", "__call__", "run"),
    ("TL101", f"class TritonPythonModel:\n def NAME{SERVE}", "execute", "finalize"),
    ("TL101", f"class A(pb.TalkServicer):\n def NAME{SERVE}", "Answer", "close"),
    ("TL101", f"from ray import serve\n@serve.deployment\nclass A:\n def NAME{SERVE}", "__call__", "reconfigure"),
    (
        "TL101",
        f"class A(LitAPI, BaseHandler):\n def predict(self, x): model(x)\n def NAME(self): {READ}",
        "encode_response postprocess predict",
        "post",
    ),
    (
        "TL101",
        f"def f{SERVE}\napp.NAME(f)",
        "add_api_route add_url_rule add_post Interface ChatInterface click submit",
        "add_middleware",
    ),
    (
        "TL101",
        f"@app.post('/a')\ndef f(text): it.NAME(text); {READ}",
        "generate predict infer inference transcribe synthesize translate stream_chat pipe pipeline",
        "unload load_pipe infer_dtype",
    ),
    (
        "TL105",
        f"def NAME(x):\n for _ in x: model(x); {STEPPING}",
        "run train_with_warmup",
        "warmup _do_warm_up warmup_model capture_cuda_graphs",
    ),
    ("TL105", f"for _ in range(NAME): model(x); {STEPPING}", "count", "n_warmup num_warmup_steps num_warmup_iters"),
    (
        "TL105",
        f"for n in sizes: NAME(); model(n); {STEPPING}",
        "torch.cuda.Event",
        "torch.cuda.graph torch.cuda.CUDAGraph",
    ),
    (
        "TL105",
        f"x = torch.ones(1).cuda()\nfor t in NAME: x = lib.advance(x); {STEPPING}",
        "it.timesteps sigmas range(max_new_tokens) range(max_len) range(max_length) range(n_steps)",
        "files",
    ),
    ("TL105", f"while True: NAME.step(); {STEPPING}", "self sim simulator self.scene llm_engine", "bar"),
    (
        "TL101",
        f"import matplotlib, seaborn\ndef f(x):\n NAME(x)\n for _ in x: {READ}",
        "print matplotlib.pyplot.imread",
        "matplotlib.pyplot.plot seaborn.heatmap",
    ),
    (
        "TL105",
        "def forward(x): NAME.synchronize(); x.add(1)",
        "get_torch_device() accelerator platform",
        "device_event bar",
    ),
    (
        "TL105",
        "def wait(): NAME(); torch.cuda.synchronize()\ndef forward(x):\n if x.dim(): wait()",
        "lib.upload",
        "is_ready get_device getattr hasattr torch.device torch.cuda.ipc_collect print warn ValueError",
    ),
    (
        "TL201",
        "def forward(NAME: list[torch.Tensor]): return torch.cat([it * 2 for it in NAME])",
        "samples examples batch targets graphs systems requests",
        "heads",
    ),
    (
        "TL201",
        "def forward(NAME): return torch.cat([torch.full((n,), i, device='cuda') for i, n in enumerate(NAME)])",
        "clouds",
        "feats levels strides",
    ),
    ("TL105", f"for t in ts: it.NAME(t); {STEPPING}", "unet denoiser", "report"),
    ("TL101", "def forward(it: Meta): return int(it.NAME[-1])", "cu_seqlens cu_seqlens_q cu_seqlens_kv", "lengths"),
    ("TL101", f"def f{SERVE}\nNAME.submit(f)", "box", "executor self.pool"),
    ("TL101", COLD, "plotted", "plot_curves"),
    (
        "TL101",
        f"#: kit/__init__.py\n#: NAME.py\n#: pyproject.toml\n[project]\n#: kit/a.py\nimport torch\n"
        f"def area(x: torch.Tensor): {READ}",
        "setup conftest hubconf noxfile",
        "train",
    ),
    (
        "TL101",
        HOT,
        """
        forward _tiled_forward_pass backward scan_backward on_train_batch_start on_test_batch_end on_batch_begin
        on_step_begin on_step_end on_substep_end on_before_batch_transfer on_after_batch_transfer on_before_zero_grad
        transfer_batch_to_device configure_gradient_clipping prepare_inputs_for_generation training_step test_step
        validation_step_end focal_loss get_losses loss_fn my_loss_fn my_loss_func my_loss_function loss_boxes criterion
        soft_cross_entropy2 clip_gradients get_grad_norm_ update_ema select_action get_action
        """,
        "step forwarded setup_loss register_forward_hook test_forward check_loss",
    ),
    (
        "TL101",
        f"class A:\n def __init__(self): self.NAME(1)\n {HOT}",
        "forward backward training_step validation_step test_step predict_step on_step_end",
        "my_step forward_all my_backward",
    ),
    ("TL101", f"def forward(x):\n if NAME: pass\n else: {READ}", "flag", "x.is_cuda use_cuda args.use_gpu"),
    (
        "TL101",
        f"#: a.py\nimport torch\nclass A:\n def NAME(self): {READ}\n def __init__(self): self.NAME()\n"
        "#: b.py\nfor x in loader: it.NAME()",
        "advance",
        "pop step reset render close write read run start save load log eval train state_dict load_state_dict",
    ),
    (
        "TL101",
        f"#: a.py\nimport torch\nclass B:\n def run(self): {READ}\n"
        "#: b.py\nimport lib\nit = lib.NAME(cfg.worker)\nfor x in loader: it.run()\n"
        "#: config.yaml\nworker: {_target_: a.B}",
        "instantiate build_worker create_worker make_from_config make_from_cfg",
        "describe",
    ),
    ("TL101", f"class A(torch.nn.Module):\n {HOT}", "step encode decode log_prob", "update _encode sample"),
    (
        "TL101",
        f"class NAME:\n def update(self): {READ}",
        "MyMetric AverageMeter EMAModel ModelEmaV2",
        "Bar",
    ),
    ("TL101", f"class NAME:\n def __call__(self): {READ}", "BoxLoss MyLogitsProcessor", "Tool"),
    (
        "TL101",
        f"def spy(*a): {READ}\nnet.NAME(spy)",
        "register_forward_hook register_forward_pre_hook register_full_backward_hook register_hook "
        "register_post_accumulate_grad_hook register_comm_hook",
        "register",
    ),
    ("TL101", f"@NAME\ndef f(x): {READ}", "torch.compile torch.jit.script", "torch.jit.ignore"),
    (
        "TL501",
        "class A(torch.nn.Module):\n def NAME(self, x):\n  self.all.append(self.net(x))\n  self.opt.step()",
        "training_step _validation_step",
        "validation_step test_step predict_step prediction_step on_validation_batch_end on_test_batch_end "
        "on_predict_batch_end",
    ),
    ("TL101", f"class A:\n def NAME(self, optimizer): optimizer.step(); {READ}", "work", "__init__ __post_init__"),
    (
        "TL101",
        f"import cache, functools, lib\ndef forward(): f()\n@NAME\ndef f(): {READ}",
        "lib.wrap",
        "cache functools.cache functools.lru_cache lib.cached_method",
    ),
    (
        "TL101",
        COLD,
        "work loader presets tied",
        """
        init initialize_all setup reset load_all save convert export dump visualize print_all configure register
        from_file resize fuse draw summarize test_epoch get_state_dict make_checkpoint extra_repr warmup
        training_epoch_end on_train_epoch_start on_epoch_begin on_fit_start on_fit_end on_train_start on_train_begin
        on_train_end on_validation_start on_validation_end on_test_start on_test_end on_log on_save on_evaluate __repr__
        __str__ __setstate__ __getstate__ __new__ __del__ my_debug_view __getitem__ __getitems__ my_collate_fn
        tokenize_all _preprocess
        """,
    ),
    (
        "TL401",
        ON_HOST,
        "build",
        "initialize load convert_weights get_state_dict fuse setup",
    ),
    (
        "TL101",
        f"def forward(c):\n if c: NAME()\ndef NAME(): {READ}",
        "build_targets convert_boxes _resize",
        "save",
    ),
    (
        "TL503",
        "def NAME(): torch.autograd.set_detect_anomaly(True)",
        "main",
        "_enable_checks be_deterministic",
    ),
    (
        "TL101",
        f"class NAME:\n def forward_all(self): {READ}",
        "Sampler",
        "MyDataset DataCollator Tokenizer MyDataModule BatchSampler DistributedSampler",
    ),
    (
        "TL305",
        "class A(torch.utils.data.Dataset):\n def __getitem__(self, i): return self.NAME(i)\n"
        "torch.utils.data.DataLoader(A(), batch_size=8)\nnet.cuda()",
        "Open load decode resize",
        "pick",
    ),
    (
        "TL101",
        GUARDED,
        "flag no_debug exports profiler plotter island",
        """
        args.DEBUG verbosity log.isEnabledFor(1) use_profile plot torch.jit.is_tracing() is_in_onnx_export()
        detect_anomaly check_nan should_log should_save should_evaluate getattr(x,"debug",False)
        """,
    ),
    (
        "TL101",
        GUARDED.replace("NAME", "NAME == 0"),
        "rank",
        "global_step epoch batch_idx",
    ),
    ("TL101", GUARDED.replace("NAME", "i % NAME == 0"), "accumulation", "interval access"),
    (
        "TL101",
        f"def forward(c):\n if c: log.NAME({READ})",
        "note",
        "warn warning_once error exception critical exit set_trace",
    ),
    ("TL101", GUARDED.replace("NAME", "kind == 'NAME'"), "cuda", "cpu mps npu xla meta darwin"),
    (
        "TL101",
        f"for NAME in range(n): {READ}",
        "i",
        "epoch ep episode",
    ),
    ("TL105", "for x in xs:\n NAME\n torch.cuda.empty_cache()", "x.backward() self.manual_backward(x)", "x.back()"),
    ("TL105", "for x in xs:\n NAME.step()\n torch.cuda.empty_cache()", "Optimizer d_opt scaler", "option"),
    ("TL105", "for x in NAME: torch.cuda.empty_cache()", "train_loader self.dataloader", "loaders"),
    (
        "TL101",
        "def forward():\n for row in lib.NAME([torch.ones(1).cuda()]): range(row)",
        "tqdm TQDM iter cycle islice",
        "shuffle _track",
    ),
    (
        "TL601",
        "import time\nx = torch.ones(9).cuda()\nt = time.time()\nx @ x\nit.NAME()\nprint(time.time() - t)",
        "append zero_grad step update eval train format record",
        "flush",
    ),
    (
        "TL101 fixable",
        "def run(NAME):\n n = 0\n for x in loader:\n  n += len(x) * NAME(model(x.cuda())).item()\n return n",
        "l1_loss loss2 criterion loss_fn loss_func loss_function",
        "metric",
    ),
    (
        "TL601 fixable",
        "import time\ndef NAME(x: torch.Tensor):\n t = time.time()\n y = x.cuda() @ x\n return y, time.time() - t",
        "run_benchmark",
        "serve",
    ),
    (
        "TL105",
        "for x in xs:\n it.NAME(x)\n torch.cuda.empty_cache()",
        "model net module text_encoder decoder policy",
        """
        helper add_model build_model compile_model create_model export_model get_model init_model load_model make_model
        prepare_model register_module save_model set_model setup_model unwrap_model update_model wrap_model
        """,
    ),
    (
        "TL101",
        f"from lib import *\nimport lib\nclass A(NAME):\n def encode(self): {READ}",
        "torch.nn.Module lib.LightningModule lib.BertPreTrainedModel",
        "lib.Codec",
    ),
    (
        "TL105",
        "import lib\nit = lib.NAME.from_pretrained('a')\nfor x in xs:\n it.generate(x)\n torch.cuda.empty_cache()",
        "AutoModel MaskFormerForSegmentation",
        "Formatter",
    ),
    ("TL101", "def forward(x):\n r = NAME.step(x)\n float(r)", "sampler", "self.env train_envs"),
    (
        "TL101 warning",
        f"def forward(x):\n if NAME: print({READ})",
        "a.training a.is_training a.cuda a.gpu a.NUM_GPUS a.is_main_process a.master_process "
        "x.requires_grad a.sync_gradients a.distributed",
        "a.wide",
    ),
    ("TL101", f"def f(x): {READ}\nfor x in loader: it.NAME(f)", "apply", "append print debug info warning isinstance"),
    ("TL103 warning", "def forward(x):\n if x.cuda().NAME().sum() > 0: x = x * 2", "abs", "isnan isinf isfinite"),
    (
        "TL802",
        "def forward(x):\n if NAME: torch.distributed.barrier()",
        "a.distributed world_size rank",
        "a",
    ),
    ("TL103", "def forward(x):\n if x.NAME > 0: pass", "loss", "count"),
    (
        "TL303",
        "def forward(NAME): return torch.ones(3).to(NAME)",
        "device dev gpu_id cuda local_rank accelerator",
        "it",
    ),
    ("TL303", "def forward(): return torch.ones(3).to('NAME')", "cuda:0 mps xpu npu hpu xla mtia", "cpu meta"),
    (
        "TL101",
        "def forward(x: torch.Tensor): return it.NAME(x).item()",
        "apply",
        "to_numpy on_cpu",
    ),
    (
        "TL101",
        "import NAME\ndef forward(x: torch.Tensor): return NAME.f(x).item()",
        "lib",
        "scipy sklearn pandas cv2 PIL skimage librosa json jax h5py",
    ),
    (
        "TL102",
        "import scipy, cv2, PIL, lib\ndef a_step(x: torch.Tensor): NAME(x.cpu())",
        "lib.f scipy.stats.f",
        "scipy.optimize.f cv2.f PIL.Image.f lib.save_all lib.imwrite",
    ),
    (
        "TL701",
        "@torch.compile\ndef f(): g()\n@NAME\ndef g(): print(1)",
        "torch.no_grad()",
        "torch.compiler.disable torch.compiler.allow_in_graph torch.library.custom_op('a::g')",
    ),
    (
        "TL406",
        f"{ATTEND} if fast: return NAME(q, k, v)\n return (q @ k).softmax(-1) @ v",
        "other",
        "F.scaled_dot_product_attention flash_attn_func ops.memory_efficient_attention fused_attn run_sdpa",
    ),
    ("TL406", f"{ATTEND} return it.NAME(q @ k).softmax(-1) @ v", "rel_pos", "cap"),
    ("TL406", f"{ATTEND} return it.NAME((q @ k).softmax(-1)) @ v", "attn_drop", "record"),
    (
        "TL204",
        "def a_step(net):\n if NAME: return\n for p in net.parameters(): p.data.mul_(2)",
        "flag",
        "use_foreach",
    ),
    (
        "TL306",
        "import lib\ndef forward(x): return torch.as_tensor(lib.NAME(x)).float().cuda()",
        "imread imdecode read_image decode_image pil_to_tensor",
        "read_depth",
    ),
    (
        "TL404",
        "def forward(x, NAME: int): return x * torch.ones(9, 9).tril(NAME)",
        "window post",
        "steps offsets past_length start pos position idx index epoch iteration t i",
    ),
    (
        "TL404",
        "import lpips, torchaudio, torchvision\ndef forward(x): return NAME()(x)",
        """
        torchaudio.transforms.MelScale torchaudio.transforms.Resample torchaudio.transforms.Spectrogram
        torchvision.models.AlexNet
        """,
        "torchaudio.transforms.AmplitudeToDB",
    ),
    (
        "TL802",
        "import torch.distributed as dist\ndef a_step(it): NAME()",
        "dist.barrier dist.gather_object dist.scatter_object_list it.wait_for_everyone",
        "dist.all_gather it.barrier",
    ),
    (
        "TL303",
        "import numpy as np\ndef forward(): return torch.from_numpy(np.NAME).cuda()",
        """
        zeros(3) ones(3) full(3,1) eye(3) identity(3) arange(3) linspace(0,1) random.randn(3) random.normal(size=3)
        random.uniform(size=3) random.permutation(3)
        """,
        "hanning(3) random.beta(1,1,size=3)",
    ),
    ("TL503", "import lib\nlib.NAME(detect_anomaly=True)", "Trainer Seq2SeqTrainingArguments SFTConfig", "Monitor"),
    (
        "TL502",
        "def NAME(model, loader):\n for x in loader: it.add(model(x.cuda()))",
        "evaluate _validate test_all predict infer generate_all",
        "sweep",
    ),
    (
        "TL106",
        "import torchmetrics\nmetric = torchmetrics.NAME()\ndef a_step(x, y): metric.update(x.argmax(1), y)",
        "Accuracy F1Score Precision Recall AUROC ConfusionMatrix JaccardIndex",
        "MeanSquaredError",
    ),
]
# Here NAME is the file's.
FILE_CASES = [
    ("TL101 warning", f"def forward(x): print({READ})", "model", "run_profiler"),
    (
        "TL101",
        SPIN,
        "train contest exports/a debug",
        "test_a a_test conftest test/a testing/a tests/b/a debugging visualize visualization/a",
    ),
    (
        "TL401",
        ON_HOST,
        "model processing data/b/a",
        "my_dataset",
    ),
]


def each(cases, of_files):
    for code, program, reported, quiet in cases:
        for count, listed in ((1, reported), (0, quiet)):
            for name in listed.split():
                yield code, program.replace("NAME", "f" if of_files else name), name if of_files else "a", count


EXAMPLES = [*each(CASES, False), *each(FILE_CASES, True)]
TABLES = {title: table for title, table in vars(names).items() if isinstance(table, names.Names)}


def forget():
    guards._odds_of_flag.cache_clear()
    traits._traits_of_name.cache_clear()
    expressions._quoted.cache_clear()
    for table in TABLES.values():
        table._known.clear()


def is_right(code, program, filename, count):
    forget()
    if program.startswith("#:"):
        files = files_in(program + "\n")
        named = next(name for name in files if name.rpartition("/")[2] == "a.py")
        return len(lint_project(files, [named], select=(code, "TL001"))[named]) == count
    code, _, least = code.partition(" ")
    settings = {"select": [code, "TL001"], "min_severity": least.removesuffix("fixable") or "info"}
    found = lint_source(f"import torch\n{program}\n", f"{filename}.py", **settings)
    return sum(least != "fixable" or finding.fix is not None for finding in found) == count


@cache
def looked_up(example):
    """The names that linting the example holds against each table."""
    is_right(*example)
    return {title: set(table._known) for title, table in TABLES.items()}


def test_what_each_name_means():
    assert [example for example in EXAMPLES if not is_right(*example)] == []


@pytest.mark.parametrize("title", TABLES)
def test_deleting_any_pattern_fails_an_example(title):
    table, idle = TABLES[title], []
    asked = {example: looked_up(example)[title] for example in EXAMPLES}
    for pattern in table.patterns:
        rest = type(table)(" ".join(other for other in table.patterns if other != pattern))
        touched = [example for example in EXAMPLES if any((n in rest) != (n in table) for n in asked[example])]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(table, "_expression", rest._expression)
            idle += [pattern] if all(is_right(*example) for example in touched) else []
        forget()
    assert idle == []
