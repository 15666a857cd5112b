"""A warning has a remedy that fits its line. Each program has one finding of its rule that is loud, or none."""

import pytest

import torchlint

TRAIN = "for x in loader:\n loss = model(x.cuda()).mean()\n loss.backward()\n "
DECODE = "with torch.no_grad():\n ids = ids.cuda()\n for _ in range(max_new_tokens):\n  t = model(ids).argmax()\n  "
LAYERS = (
    "class Net(torch.nn.Module):\n def __init__(self): self.all = [Block() for _ in range(n)]\n"
    "class Block(torch.nn.Module):\n def __init__(self): pass\n def forward(self, x, ends: torch.Tensor):\n  "
)
FORWARD = "def forward(x: torch.Tensor, y: torch.Tensor):\n "
MENU = "def forward(x, kind='a'):\n if kind == 'a': {}\n elif kind == 'b': {}\n elif kind == 'c': pass"
WORK = "y = torch.ones(2).cuda(); y = y @ y"
GENERATE = "def decode(ids, heat):\n for _ in range(max_new_tokens): ids = model(ids)\n"
EACH_PROMPT = "with torch.no_grad():\n for it in loader: talk(it)"
SHOW = "print(x.cuda().sum().item())"
REQUEST = "@app.post('/')\ndef answer(x):\n y = model.generate(x.cuda())\n "
SINKS = ("link.sendall", "file.write", "bus.emit", "tok.batch_decode", "tok.convert_ids_to_tokens", "json.dumps")


def lint(code, program, filename="a.py"):
    return torchlint.lint_source(f"import torch\n{program}\n", filename, select=[code])


@pytest.mark.parametrize(
    ("code", "program", "words"),
    [
        ("TL101", TRAIN + "wandb.log({'loss': loss.item()})", "all the recorded values"),
        *(
            ("TL101", TRAIN + f"it.{name}(loss.item())", "all the recorded values")
            for name in ("log_metric", "add_scalar", "update", "set_postfix", "set_description", "info")
        ),
        ("TL101", "import sys\n" + TRAIN + "sys.stdout.write('%f' % loss.item())", "Format it only"),
        ("TL101", FORWARD + "return x / y.sum().item()", "Leave the read out"),
        ("TL101", FORWARD + "return x.std().item()", "Hand on"),
        ("TL101", FORWARD + "return x[y.tolist()]", "the tensor itself"),
        ("TL101", DECODE + "out.append(t.item())", "Collect"),
        ("TL101", LAYERS + "return attend(x, ends.diff().max().item())", "outside the layers"),
        ("TL101", DECODE + "model(ids, ids.sum(1).tolist())", "outside the layers or the loop"),
        ("TL101", TRAIN + "losses[k] = loss.item()", "recorded values"),
        ("TL101", MENU.format(SHOW, "pass"), "Format it only"),
        ("TL102", TRAIN + "a = loss.cpu().numpy()\n print(numpy.mean(a == 1))", "Reduce on the GPU"),
        ("TL103", LAYERS + "if ends[0] > 0: self.cache.clear()", "outside the layers"),
        ("TL103", FORWARD + "m = y > 0\n n = m.sum()\n if n != 0: x = x[m].mean()", "Drop the test"),
        ("TL104", FORWARD + "m = y > 0\n a = x[m]\n b = y[m, :]\n return a, b, x[m]", "the same mask does so 3 times"),
        ("TL104", FORWARD + "m = y > 0\n return [x[i, m[i]] for i in range(len(x))]", "whole batch"),
        ("TL101", LAYERS + "if self.ragged: attend(x, ends.max().item())", "each layer"),
        ("TL302", LAYERS + "return torch.tensor([len(it) for it in self.groups], device=x.device)", "each layer"),
        ("TL303", FORWARD + "return x * torch.tensor([0.5, 2.0]).to(x.device)", "Make it once"),
        ("TL201", REQUEST + "return [it.item() for it in y.flatten()]", "one element or sample at a time"),
        ("TL201", FORWARD + "return [it.item() for it in y.flatten()]", "use that list"),
        ("TL104", FORWARD + "m = y > 0\n return self.a_loss(x[m], t), self.b_loss(y[m], t), x[m]", "positions once"),
        ("TL106", FORWARD + "return x[[0, 2]]", "Python list"),
        ("TL106", LAYERS + "return ends[[0, 2]]", "each layer"),
        ("TL202", FORWARD + "return all(x > 0)", "`.all()`"),
        ("TL405", LAYERS + "return x + ends.view(-1, 1).repeat(1, n)", "`expand`"),
    ],
)
def test_a_warning_says_what_to_write(code, program, words):
    [loud] = [finding for finding in lint(code, program) if finding.severity != "info"]
    assert words in loud.message


@pytest.mark.parametrize(
    ("code", "program"),
    [
        *(("TL101", DECODE + f"{name}([t.item()])") for name in SINKS),
        *(("TL101", TRAIN + f"{name}({{'loss': loss.item()}})") for name in ("jsonify", "JSONResponse")),
        ("TL102", TRAIN + "frames.append(loss.cpu().numpy().tobytes())"),
        ("TL102", TRAIN + "frames.append(memoryview(loss.cpu().numpy()))"),
        ("TL101", DECODE + "print(tok.decode(t.item()), end='')"),
        ("TL101", DECODE + "print(t.item())"),
        ("TL101", DECODE + "if t.item() == eos: break"),
        ("TL101", TRAIN + "seen = {it.item(): 1 for it in (loss, loss)}"),
        ("TL101", TRAIN + "totals[loss.argmax().item()] += 1"),
        ("TL101", FORWARD + "return {'scores': x.tolist()}"),
        ("TL201", FORWARD + "if self.training: pass\n else: return [it.exp() for it in x]"),
        ("TL101", FORWARD + "return model(**{'longest': int(y.max())})"),
        ("TL101", FORWARD + "return (torch.ones(3) * y.max().item()).numpy()"),
        ("TL101", FORWARD + "return x.argmax().item()"),
        ("TL101", FORWARD + "return attend(x, y.diff().max().item())"),
        ("TL101", LAYERS + "return attend(x, self.gate(x).max().item())"),
        ("TL101", "for name in files:\n print(model(read(name).cuda()).item())"),
        ("TL101", "def forward(**values):\n for it in values.values():\n  if torch.is_tensor(it): log(it.item())"),
        ("TL101", LAYERS + f"if self.stats: {SHOW}"),
        ("TL101", MENU.format("pass", SHOW)),
        ("TL101", f"def forward(x, **kwargs):\n if kwargs.get('stats'): {SHOW}"),
        ("TL103", FORWARD + "m = y > 0\n if m.any(): x = model(x[m])"),
        ("TL103", FORWARD + "m = y > 0\n if m.any(): x = shade(x[m].half())"),
        ("TL201", "def crop(x: torch.Tensor):\n for it in x.flatten(): kept.append(it.item())"),
        ("TL104", FORWARD + "m = y > 0\n a = x[m]\n m = ~m\n return a, x[m], y[m]"),
        ("TL302", REQUEST + "return y * torch.tensor(2.0, device='cuda')"),
        *(
            ("TL201", FORWARD + f"for it in x.flatten(): canvas.{name}(it.item())")
            for name in ("rectangle", "plot", "imshow", "annotate", "draw_boxes", "visualize", "save")
        ),
        ("TL201", FORWARD + "for it in x.flatten(): assert it > 0"),
        ("TL201", FORWARD + "for row in x:\n  for at in range(0, n, 64): out.append(row[at : at + 64].exp())"),
        ("TL201", "def total(maps): return [it.mean() for it in maps]\ndef forward(x): total(x.cuda().exp())"),
        ("TL101", "def pick(t: torch.Tensor): use(t.sum().item())\n" + FORWARD + "for _ in range(n_tokens): pick(x)"),
        ("TL101", "def size(t: torch.Tensor):\n n = t.std().item()\n return n\n" + DECODE + "size(t)"),
        ("TL102", TRAIN + "out = numpy.zeros((2, 2))\n out[:, :] = loss.cpu().numpy()"),
        ("TL105", "def parts(x):\n for it in x: yield it\n torch.cuda.empty_cache()\n" + DECODE + "parts(t)"),
        ("TL106", "with torch.no_grad():\n for x in loader: model(x.cuda()).exp()[[0, 2]]"),
        ("TL106", FORWARD + "if not (y > 0).any(): x[0, 0] = 1"),
        ("TL202", DECODE + "if all(t == eos): break"),
        ("TL405", FORWARD + "return x + y.view(-1, 1).repeat(1, n)"),
        ("TL601", f"import time\nclass A:\n def f(self):\n  t = time.time()\n  {WORK}\n  print(time.time() - t)"),
        ("TL101", LAYERS + "if torch.rand(1, device=x.device).item() < 0.5: return self.inner(x)"),
        ("TL101", TRAIN + "if loss.isnan() or loss > 9: print(loss.item())"),
        ("TL101", DECODE + "it = {'a': t}\n  for _ in range(n): out.append(it['a'].tolist()); use(it['a'].tolist())"),
        ("TL103", FORWARD + "m = y > 0\n if m.any(): x = world.reset(mask=m)[m]"),
        ("TL302", GENERATE + "def talk(ids):\n decode(ids, torch.tensor(0.7, device='cuda'))\n" + EACH_PROMPT),
        ("TL303", "def talk(ids): return model(ids.cuda(), torch.tensor([len(ids)]).cuda())\n" + EACH_PROMPT),
        ("TL101", "while True:\n reward = env.step(policy(x).cuda())\n total += reward.cuda().item()"),
    ],
)
def test_what_is_needed_or_has_no_fitting_remedy_is_info(code, program):
    assert {finding.severity for finding in lint(code, program)} == {"info"}


@pytest.mark.parametrize(("clock", "count"), [("print(time.time())", 0), ("pass", 1)])
def test_a_sync_that_a_callers_clock_counts_on_stays(clock, count):
    program = f"import time\ndef finish():\n flush()\n torch.cuda.synchronize()\n{TRAIN}finish()\n {clock}"
    assert len(lint("TL105", program)) == count


@pytest.mark.parametrize(("test", "count"), [("kind == 'cuda'", 0), ("kind != 'cuda'", 1)])
def test_what_runs_only_without_cuda_is_cold(test, count):
    assert len(lint("TL101", TRAIN + f"if {test}: pass\n else: print(loss.item())")) == count


def test_a_path_through_a_constructor_names_its_row():
    program = f"def show(x): {SHOW}\nclass A:\n def __init__(self, x):\n  show(x)\n" + TRAIN + "A(loss)"
    [found] = lint("TL101", program)
    assert [place.row for place in found.related] == [6, 9, 4]


@pytest.mark.parametrize(("kept", "count"), [("self.seen[-8:]", 0), ("self.seen", 1)])
def test_a_buffer_that_another_method_trims_does_not_grow(kept, count):
    grow = "def forward(self, x: torch.Tensor): self.seen = torch.cat([self.seen, x])"
    assert len(lint("TL203", f"class A:\n {grow}\n def take(self): self.seen = {kept}")) == count


@pytest.mark.parametrize(("value", "count"), [("torch.randn_like(p)", 0), ("p * 2", 1)])
def test_noise_has_no_form_for_lists(value, count):
    assert len(lint("TL204", TRAIN + f"for p in model.parameters(): p.data.copy_({value})")) == count


@pytest.mark.parametrize(
    ("filename", "severity"), [("fit.py", "warning"), ("test/tuning.py", "info"), ("benchmarks/fit.py", "info")]
)
def test_a_benchmark_or_a_script_among_tests_is_info(filename, severity):
    assert [finding.severity for finding in lint("TL101", TRAIN + "print(loss.item())", filename)] == [severity]


@pytest.mark.parametrize(("caller", "count"), [("convert_model", 0), ("other", 1)])
def test_a_branch_that_only_set_up_code_opens_is_cold(caller, count):
    program = f"def f(x, fixed=False):\n if fixed: {SHOW}\ndef forward(x): f(x)\ndef {caller}(x): f(x, fixed=True)"
    assert len(lint("TL101", program)) == count


@pytest.mark.parametrize(
    ("cls", "count"),
    [("class B:\n pass", 0), ("class B:\n def pin_memory(self): pass", 1), ("class B(dict):\n pass", 1)],
)
def test_pinning_is_advised_only_for_batches_that_can_be_pinned(cls, count):
    loop = "for b in torch.utils.data.DataLoader(d, num_workers=2, collate_fn=join): model(b.to('cuda')).backward()"
    assert len(lint("TL305", f"{cls}\ndef join(rows): return B(rows)\n{loop}")) == count


@pytest.mark.parametrize(("filename", "severity"), [("fit.py", "warning"), ("dataset.py", "info")])
def test_a_loader_that_a_datasets_own_file_tries_out_is_info(filename, severity):
    program = "import torchvision\nfor x in torch.utils.data.DataLoader(torchvision.datasets.MNIST(root)): x.cuda()"
    assert [finding.severity for finding in lint("TL305", program, filename)] == [severity]
