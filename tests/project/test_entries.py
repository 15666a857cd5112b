"""Code that something outside the project calls: a server, an installed trainer, or the users of a library."""

import pytest
from in_project import files_in, lint_project

READ = "print(torch.ones(1).cuda().item())"
PACKAGED = "#: pyproject.toml\n[project]\n"
KIT = "#: kit/__init__.py\n"
EXPORTED = f"{KIT}from .a import area\n"
AREA = "#: kit/a.py\nimport torch\ndef area(x: torch.Tensor): READ\n"


def heats(text):
    files = files_in(text.replace("READ", READ))
    found = lint_project(files, [name for name in files if name.endswith(".py")], select=("TL101",))
    return [finding.heat for findings in found.values() for finding in findings]


@pytest.mark.parametrize(
    "text",
    [
        PACKAGED + KIT + AREA,
        EXPORTED + AREA,
        PACKAGED + EXPORTED + AREA + "#: train.py\n",
        EXPORTED + AREA + "#: examples/demo.py\nfrom kit import area\narea(x)\n",
        EXPORTED + AREA.replace("READ", "READ; area(x)"),
    ],
)
def test_a_librarys_public_function_may_be_hot(text):
    assert heats(text) == ["It can run on every step of a program that calls the public `area`"]


@pytest.mark.parametrize(
    "text",
    [
        KIT + AREA,
        PACKAGED + KIT + AREA + "#: train.py\n",
        EXPORTED + AREA + "#: train.py\n",
        PACKAGED + KIT + AREA.replace("area", "_area"),
        PACKAGED + KIT + AREA.replace("torch.Tensor", "str"),
        PACKAGED + KIT + AREA + "TABLE = area(x)\n",
    ],
)
def test_other_functions_without_a_hot_caller_are_not(text):
    assert heats(text) == []


def test_a_public_function_heats_what_it_calls_in_a_loop():
    text = AREA.replace("READ", "[inner(i) for i in x]\ndef inner(i): deep()\ndef deep(): READ")
    assert [heat.partition(". ")[0] for heat in heats(EXPORTED + text)] == [
        "It can run on every step of a program that calls the public `area`, by way of kit/a.py:2 > kit/a.py:3"
    ]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("@app.post('/a')\ndef ask(x): model(x); READ", ["It runs for every request to `ask`"]),
        ("@app.post('/a')\ndef ask(x): model(x); READ; ask(x)", ["It runs for every request to `ask`"]),
        (
            "@app.post('/a')\ndef ask(x):\n for _ in x: model(x); READ",
            ["It runs on every step of the loop around it"],
        ),
        ("@app.post('/a')\ndef drop(x): READ", []),
        ("@app.post('/a')\ndef load_it(x): model(x); READ", []),
        ("@app.post('/a')\ndef tune(x):\n for x in loader: model(x).backward()\n READ", []),
        ("class A:\n def __init__(self): READ\n@app.post('/a')\ndef ask(x): A(); model(x)", []),
    ],
)
def test_a_request_for_a_models_result_is_a_step(code, expected):
    assert heats(f"#: a.py\nimport torch\n{code}\n") == expected


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("def ask(x): return net(x.cuda()).tolist()", 1),
        ("def ask(x):\n with torch.no_grad(): return net(x.cuda()).tolist()", 0),
        ("@guarded\ndef ask(x): return net(x.cuda()).tolist()", 0),
        ("def ask(x): net(x.cuda()).sum().backward()", 0),
        ("def ask(x): return model(x.cuda()).tolist()", 0),
    ],
)
def test_a_handler_that_runs_a_module_needs_no_graph(code, count):
    files = {"a.py": f"import torch\nnet = torch.nn.Linear(2, 2).cuda()\n@app.post('/a')\n{code}\n"}
    assert len(lint_project(files, ["a.py"], select=("TL502",))["a.py"]) == count


@pytest.mark.parametrize(
    ("start", "count", "is_step"),
    [("ones(2).cuda()", 5000, True), ("ones(2)", 5000, False), ("ones(2).cuda()", 20, False)],
)
def test_a_long_loop_that_advances_a_gpu_tensor_makes_steps(start, count, is_step):
    [heat] = heats(f"#: a.py\nimport torch\nx = torch.{start}\nfor i in range({count}):\n x += x.sin(); READ\n")
    assert ("every step" in heat) == is_step


@pytest.mark.parametrize(("user", "count"), [("", 0), ("#: kit/b.py\nfrom .a import _area\n", 1)])
def test_a_private_function_that_a_package_never_names_is_cold(user, count):
    assert (
        len(heats(PACKAGED + KIT + AREA.replace("area", "_area").replace("READ", "\n for _ in x: READ") + user))
        == count
    )


def test_a_trainers_hook_is_known_through_a_base_in_another_file():
    base = "#: base.py\nimport trl\nclass Base(trl.DPOTrainer): pass\n"
    own = "#: a.py\nimport torch, base\nclass Mine(base.Base):\n def get_batch_logps(self): READ\n"
    assert heats(base + own) == ["`Mine.get_batch_logps` runs on every step, wherever it is used"]


def test_a_function_that_updates_weights_and_calls_itself_settles():
    assert heats("#: a.py\nimport torch\ndef push(x): optimizer.step(); READ; push(x)\n") == [
        "It can run on every step, in `push`, wherever that is used"
    ]


APPLICATION = "#: train.py\nfrom nets.a import Used\n#: nets/a.py\nimport torch\nclass Used: pass\n"
SPARE = "class Spare:\n def forward(self): READ\ndef spare_loss(x): READ\n"


def test_what_an_application_never_uses_is_cold():
    assert heats(APPLICATION + SPARE) == []


@pytest.mark.parametrize(
    "text",
    [
        PACKAGED + APPLICATION + SPARE,
        APPLICATION.replace("from nets.a import Used", "from nets import a") + SPARE,
        APPLICATION.replace("from nets.a import Used", "pass") + SPARE,
        APPLICATION.replace("import Used", "import Spare, spare_loss") + SPARE,
        APPLICATION + SPARE + "TABLE = [Spare, spare_loss]\n",
    ],
)
def test_code_that_may_be_looked_up_is_not(text):
    assert len(heats(text)) == 2


@pytest.mark.parametrize(("passed", "count"), [("loss.item()", 0), ("loss", 1), ("lib.it", 1)])
def test_a_branch_for_tensors_is_closed_if_no_caller_passes_one(passed, count):
    meter = "def note(**given):\n for v in given.values():\n  if isinstance(v, torch.Tensor): print(v.item())\n"
    loop = f"for x in loader:\n loss = model(x.cuda()).sum()\n note(loss={passed}, rate=0.1)\n"
    files = files_in(f"#: a.py\nimport torch\n{meter}#: b.py\nimport torch, lib\nfrom a import note\n{loop}")
    assert len(lint_project(files, ["a.py"], select=("TL101",))["a.py"]) == count


def test_a_constructor_that_runs_a_model_a_few_times_makes_no_steps():
    code = "class A:\n def __init__(self): self.prime()\n def prime(self):\n  for n in sizes: model(n); READ\n"
    assert heats(f"#: a.py\nimport torch\n{code}") == ["It runs on every iteration of the loop around it"]


def test_a_loop_that_advances_a_tensor_through_time_makes_steps():
    code = "def run(x: torch.Tensor):\n for _ in range(n_steps):\n  x = x + x.sin()\n  READ\n"
    assert heats(f"#: a.py\nimport torch\n{code}") == ["It runs on every step of the loop around it"]


def severities(text, code="TL101"):
    files = files_in(text)
    return [finding.severity.value for finding in lint_project(files, ["a.py"], select=(code,))["a.py"]]


@pytest.mark.parametrize(("passed", "severity"), [("True", "warning"), ("keep=True", "warning"), ("args.keep", "info")])
def test_a_flag_that_a_step_switches_on_is_no_option(passed, severity):
    note = "def note(loss: torch.Tensor, keep=False):\n if keep: LOSSES.append(loss.item())\n"
    loop = f"for x in loader:\n loss = model(x.cuda()).sum()\n loss.backward()\n note(loss, {passed})\n"
    assert severities(f"#: a.py\nimport torch\nLOSSES = []\n{note}#: b.py\nfrom a import note\n{loop}") == [severity]


def test_a_loop_over_prompts_makes_steps_beside_which_one_read_is_nothing():
    body = "out = it.generate(ids.cuda())\n  totals.append(out.sum(dim=0).item())\n  torch.cuda.empty_cache()"
    text = f"#: a.py\nimport torch\ndef run(it, totals):\n for ids in prompts:\n  {body}\n"
    assert (severities(text, "TL105"), severities(text)) == (["warning"], ["info"])


def test_a_tensor_in_a_slice_object_is_read():
    assert severities("#: a.py\nimport torch\ndef forward(x, ends: torch.Tensor): return x[slice(0, ends[0])]\n")


def test_whatever_torch_tensor_is_given_is_uploaded():
    assert severities("#: a.py\nimport torch\ndef forward(): torch.tensor(lib.it.counts(), device='cuda')\n", "TL302")


def test_an_inner_function_is_called_though_its_name_is_assigned_later():
    code = "def forward(x):\n def inner(): READ\n inner()\n if x: inner = lambda: 0\n"
    assert len(heats(f"#: a.py\nimport torch\n{code}")) == 1
