"""Other spellings of what the rules report, and ordinary code that only resembles it."""

import pytest
from in_project import files_in, lint_project

from torchlint import fix_source, lint_source

HEADER = """import time, numpy as np, torch, torch.distributed as dist, torch.nn.functional as F
from functools import partial
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
"""
FORWARD = "def forward(self, x: torch.Tensor, q: torch.Tensor, v: torch.Tensor):\n "
NET = "class Net(nn.Module):\n def forward(self, x):\n  print(1)\n  return x.max(dim=1)[0]\n"
STEPS = "def train(net, opt, k):\n net = DDP(net)\n for i, x in enumerate(loader):\n  net(x).backward()\n  "
METER = "class Meter:\n def add(self, value, n): self.total += value * n\n"
LOSS = "for x in loader:\n loss = net(x).sum()\n "

REPORTED = [
    (
        "TL204",
        FORWARD + "live = dict(self.named_parameters())\n for k, p in live.items(): slow[k].mul_(0.9).add_(p.data)",
    ),
    ("TL303", FORWARD + "torch.from_numpy(np.triu(np.ones((4, 4)))).cuda()"),
    ("TL306", FORWARD + "(torch.from_numpy(a).float() / 127.5 - 1).cuda()"),
    ("TL306", FORWARD + "torch.from_numpy(a).float().mul(1 / 255).cuda()"),
    ("TL404", FORWARD + "return nn.Transformer.generate_square_subsequent_mask(x.size(1)).cuda()"),
    ("TL404", FORWARD + "return nn.LayerNorm(8).cuda()(x)"),
    ("TL404", "def f(net, keys):\n for k in keys:\n  if k in net.state_dict().keys(): pass"),
    ("TL405", FORWARD + "return x.gather(1, q.unsqueeze(-1).repeat(1, 1, 8).long())"),
    ("TL405", FORWARD + "return x.take_along_dim(q[:, None].repeat(1, 8), 0)"),
    ("TL406", FORWARD + "w = torch.bmm(q, x).softmax(2)\n w = w.permute(0, 2, 1)\n return torch.bmm(v, w)"),
    ("TL406", FORWARD + "return torch.where(mask, q @ x.mT, -1e9).softmax(-1) @ v"),
    ("TL501", METER + "meter = Meter()\n" + LOSS + "loss.backward()\n meter.add(loss, 2)\n meter.add(1.0, 2)"),
    ("TL501", "def note(kept, value): kept.append(value)\nall = []\n" + LOSS + "loss.backward()\n note(all, loss)"),
    ("TL501", "kept = {}\n" + LOSS + "loss.backward()\n kept.setdefault('a', []).extend([loss])"),
    ("TL701", NET + "net = DDP(Net())\nnet = torch.compile(net)"),
    ("TL701", NET + "net = torch.compile(nn.Sequential(Net(), nn.ReLU()))"),
    ("TL701", NET + "net = torch.compile(model=Net())"),
    ("TL701", NET + "layers = nn.ModuleList(Net() for _ in range(2))\nfor layer in layers: layer.compile()"),
    ("TL701", "@partial(torch.compile, mode='default')\ndef f(x): print(1)"),
    ("TL701", "def f(x): print(1)\nf = torch.compile(mode='default')(f)"),
    ("TL401", NET + "def build(on):\n if not on: return Net()\n return torch.compile(Net())"),
    ("TL401", NET + "student, teacher = torch.compile(Net()), Net()"),
    ("TL401", NET + "net = Net()\nfast = torch.compile(net)\nnet(x)"),
    ("TL801", STEPS + "if (i + 1) % k != 0: continue\n  opt.step()"),
    ("TL801", STEPS + "n += 1\n  if n == k:\n   opt.step()\n   n = 0"),
    ("TL802", STEPS + "if world_size > 1: fabric.barrier()"),
]
LEFT_ALONE = [
    ("TL204", FORWARD + "for name, p in self.named_parameters():\n  if name == 'scale': p.data.clamp_(0, 4)"),
    ("TL204", "def f(a, b):\n for p, q in zip(a.parameters(), b.parameters()): p.lerp_(q, 0.5)\n torch.save(a, 'a')"),
    ("TL306", FORWARD + "return (x.float() / 255).to(q.device)"),
    ("TL306", FORWARD + "(torch.from_numpy(a).float() / 255)[::4, ::4].cuda()"),
    ("TL404", STEPS + "log(opt.state_dict()['param_groups'])"),
    ("TL406", FORWARD + "return (x @ self.router).softmax(-1) @ v"),
    ("TL406", FORWARD + "return torch.einsum('bl,bld->bd', (x @ q).softmax(-1), v)"),
    ("TL501", METER + "meter = Meter()\n" + LOSS + "meter.add(loss, 2)\n meter.total.backward()"),
    ("TL501", METER + LOSS + "loss.backward()\n meter = Meter()\n meter.add(loss, 2)"),
    ("TL701", NET + "torch._dynamo.config.reorderable_logging_functions.add(print)\nnet = torch.compile(Net())"),
    ("TL702", "@torch.compile\ndef f(x):\n for i in range(x.size(0)): x = x + x[i].unique().sum()"),
    ("TL702", "@torch.compile\ndef f(x):\n for part in torch.stack([x, x]): x = x + part"),
    (
        "TL702",
        "class A(nn.Module):\n def reset(self): self.n = 0\n def forward(self):\n  self.reset()\n  self.n += 1\n"
        "a = torch.compile(A())",
    ),
    ("TL801", STEPS + "if i % k == 0: opt.step()\nsharded = torch.distributed.fsdp.FullyShardedDataParallel(a)"),
    ("TL801", STEPS + "one = 1\n  if (i + 1) % one == 0: opt.step()"),
    ("TL802", STEPS + "if i >= due:\n   due += 100\n   dist.all_gather_object(a, b)"),
    ("TL802", STEPS + "if pausing: dist.barrier()"),
]


@pytest.mark.parametrize(("code", "program", "count"), [*((*c, 1) for c in REPORTED), *((*c, 0) for c in LEFT_ALONE)])
def test_what_is_reported(code, program, count):
    assert [finding.code for finding in lint_source(HEADER + program, select=[code])] == [code] * count


def test_a_helper_in_another_file_that_is_told_when_to_step():
    files = files_in("""
        #: scaling.py
        class Scaler:
            def __call__(self, loss, optimizer, update):
                loss.backward()
                if update:
                    optimizer.step()
        #: train.py
        import torch
        from scaling import Scaler
        net, scaler = torch.nn.parallel.DistributedDataParallel(make()), Scaler()
        for i, x in enumerate(loader):
            scaler(net(x), optimizer, update=(i + 1) % 4 == 0)
    """)
    assert [finding.location.row for finding in lint_project(files, select=("TL801",))["train.py"]] == [5]


def test_a_context_from_another_file_may_spare_the_reduction():
    loop = "net = DDP(a)\nfor x in parts:\n with spared(net): net(x).backward()\nopt.step()"
    files = {"train.py": f"{HEADER}from helpers import spared\n{loop}", "helpers.py": "def spared(net): return idle()"}
    assert len(lint_project(files, select=("TL801",))["train.py"]) == 1
    files["helpers.py"] = "def spared(net): return net.no_sync()"
    assert lint_project(files, select=("TL801",))["train.py"] == []


def test_a_class_s_own_compile_is_not_torch_s():
    files = {"a.py": HEADER + NET + " def compile(self): pass", "b.py": "from a import Net\nNet().compile()"}
    assert [finding.code for finding in lint_project(files)["a.py"]] == ["TL401"]


def test_no_fix_lists_floats_in_compiled_code():
    body = "def f(x):\n    t, out = torch.ones(3, device='cuda') * x, 0\n    for s in t:\n        out += s.item()\n"
    assert ".tolist()" in fix_source(HEADER + body, unsafe_fixes=True)
    compiled = HEADER + "@torch.compile(fullgraph=True)\n" + body
    assert fix_source(compiled, unsafe_fixes=True) == compiled


@pytest.mark.parametrize(
    ("code", "is_reported"),
    [
        ("out = (x.cpu().numpy() * 255).round().astype(np.uint8)", True),
        ("image = x.mul(255).cpu()\n out = image.byte()", True),
        ("out = np.clip(255 * x.cpu().numpy(), 0, 255).astype('uint8')", True),
        ("out = (x * 255).byte().cpu().numpy()", False),
        ("out = (x > 0).cpu().numpy().astype(np.uint8)", False),
        ("image = x.cpu().numpy()\n out = (image * 255).astype(np.uint8), image.mean()", False),
        ("out = (colours(x.cpu().numpy()) * 255).astype(np.uint8)", False),
    ],
)
def test_floats_are_downloaded_only_to_become_bytes(code, is_reported):
    assert bool(lint_source(HEADER + FORWARD + code, select=["TL306"])) == is_reported


@pytest.mark.parametrize(
    ("body", "is_reported"),
    [
        ("return predict(AutoModel.from_pretrained(NAME), text)", True),
        ("model = AutoModel.from_pretrained(NAME)\n return predict(model, text)", True),
        ("model = AutoModel.from_pretrained(NAME)\n return fine_tune(model, text)", False),
        ("model = AutoModel.from_pretrained(config.name)\n return model(text)", False),
        ("if text not in KEPT: KEPT[text] = AutoModel.from_pretrained(NAME)", False),
        *(
            (f"model = AutoModel.from_pretrained(NAME)\n {use}\n return model(text)", is_reported)
            for use, is_reported in [
                ("model = model.to(config.device).eval()", True),
                ("text = text[: model.config.max_length]", True),
                ("def run(net): return net(text)\n run(model)", True),
                ("model.config.temperature = config.temperature", False),
                ("model.head.weight.data += config.shift", False),
                ("head = model.head\n head.bias.zero_()", False),
                ("for layer in model.layers: layer.scale = config.scale", False),
                ("model.register_forward_hook(config.hook)", False),
                ("model.prune_heads(config.heads)", False),
                ("del model.layers[config.depth]", False),
                ("if config.is_fast: model.half()", False),
                ("model.to(config.dtype)", False),
                ("exact = model(text)\n model.half()", False),
                ("steer(model, config.direction)", False),
                ("setattr(model.config, config.key, 1)", False),
                ("def cut(net): net.layers = net.layers[:2]\n cut(model)", False),
            ]
        ),
        ("return with_style(AutoModel.from_pretrained(NAME), config.style)(text)", False),
    ],
)
def test_a_model_is_loaded_for_each_request(body, is_reported):
    header = "from fastapi import FastAPI\nfrom transformers import AutoModel\napp = FastAPI()\nNAME, KEPT = 'm', {}\n"
    source = f"{header}@app.post('/')\ndef answer(text, config):\n {body}"
    assert bool(lint_source(source, select=["TL404"])) == is_reported


@pytest.mark.parametrize(
    ("use", "advice"),
    [
        ("print(saved['config'])", "Pass `map_location"),
        ("return Net(**saved['config'])", "If `saved['config']` holds tensors, move them yourself"),
        ("return saved['epoch'] + 1", "Pass `map_location"),
        ("return x - saved['config']['mean']", None),
        ("config = saved['config']\n return torch.cat([x, config.prefix])", None),
        ("return saved['best_codes'].clone()", None),
        ("torch.save({'config': {'mean': x.mean(0)}}, path)\n return Net(saved['config'])", None),
    ],
)
def test_a_checkpoint_may_hold_a_tensor_under_any_key(use, advice):
    start = "def resume(net, path, x: torch.Tensor):\n saved = torch.load(path, map_location='cuda')\n"
    found = lint_source(f"import torch\n{start} net.load_state_dict(saved['model'])\n {use}", select=["TL307"])
    assert [advice in finding.message for finding in found] == [True] * (advice is not None)
