"""A name cools code, or puts its tensors on the host, only where nothing shows otherwise."""

import textwrap

import pytest
from in_project import lint_project

TRAINING = """\
for x in batches:
    loss = net(x).mean()
    loss.backward()
    optimizer.step()
    print(loss.item())
"""
# A file, the class around a function if it has one, and the function's name.
PLACES = [
    ("visualization/probe.py", "", "run"),
    ("debugging.py", "", "run"),
    ("export_x.py", "", "run"),
    ("data/a.py", "", "run"),
    ("my_dataset.py", "", "run"),
    ("a.py", "", "run_no_debug"),
    ("a.py", "", "load_and_run"),
    ("a.py", "", "preprocess"),
    ("a.py", "Visualizer", "run"),
    ("a.py", "DatasetDistiller", "run"),
    ("a.py", "TokenizerTuner", "run"),
]


def define(owner, name, parameters, body):
    function = f"def {name}({'self, ' * bool(owner)}{parameters}):\n{textwrap.indent(body, '    ')}"
    return "import torch\n" + (f"class {owner}:\n{textwrap.indent(function, '    ')}" if owner else function)


def severities(files, named, **flags):
    return [found.severity.value for found in lint_project(files, [named], select=("TL101",), **flags)[named]]


def called_in_step(file, owner, name, argument):
    made = f"tool = {owner}()\n" if owner else ""
    step = f"for x in loader:\n    net(x.cuda()).sum().backward()\n    {'tool.' * bool(owner)}{name}({argument})\n"
    return f"from {file[:-3].replace('/', '.')} import {owner or name}\n{made}{step}"


@pytest.mark.parametrize(("file", "owner", "name"), [*PLACES, ("a.py", "Probe", "__init__")])
def test_a_loop_that_trains_is_hot_and_on_the_gpu(file, owner, name):
    code = define(owner, name, "net: torch.nn.Module, batches, optimizer", TRAINING)
    assert severities({file: code}, file) == ["warning"]


@pytest.mark.parametrize(("file", "owner", "name"), PLACES)
def test_a_function_that_steps_an_optimizer_is_a_step(file, owner, name):
    code = define(owner, name, "net: torch.nn.Module, x, optimizer", textwrap.dedent(TRAINING.partition("\n")[2]))
    assert severities({file: code}, file) == ["warning"]


@pytest.mark.parametrize(("given", "found"), [("x.cuda()", ["warning"]), ("x", [])])
def test_a_tokenizer_that_is_given_a_tensor_is_a_model(given, found):
    code = define("", "run", "tokenizer, batches, optimizer", TRAINING.replace("net(x)", f"tokenizer({given})"))
    assert severities({"a.py": code}, "a.py") == found


@pytest.mark.parametrize(("guard", "found"), [("", ["warning"]), ("if is_best: ", [])])
def test_a_constructor_is_hot_if_every_step_calls_it(guard, found):
    code = define("Boxes", "__init__", "x: torch.Tensor", "self.count = x.sum().item()\n")
    code += f"for x in loader:\n    net(x.cuda()).sum().backward()\n    {guard}Boxes(net(x.cuda()))\n"
    assert severities({"a.py": code}, "a.py") == found


@pytest.mark.parametrize("file", ["export_x.py", "visualization/a.py", "data/a.py"])
def test_so_is_one_at_the_top_level(file):
    assert severities({file: f"import torch\nfrom nets import net\n{TRAINING}"}, file) == ["warning"]


@pytest.mark.parametrize(("file", "owner", "name"), PLACES)
def test_a_step_heats_what_it_calls_with_tensors(file, owner, name):
    files = {file: define(owner, name, "x: torch.Tensor", "print(x.sum().item())\n")}
    assert severities(files, file) == []
    assert severities(files | {"main.py": called_in_step(file, owner, name, "net(x.cuda())")}, file) == ["warning"]
    assert severities(files | {"main.py": called_in_step(file, owner, name, "torch.ones(3)")}, file) == []


@pytest.mark.parametrize(("file", "owner"), [("my_dataset.py", "Store"), ("a.py", "MyDataset")])
def test_an_input_pipeline_that_a_step_gives_no_tensor_stays_on_the_host(file, owner):
    code = define(owner, "label", "i", "return torch.cat(self.parts).sum().item()\n")
    assert severities({file: code, "main.py": called_in_step(file, owner, "label", "3")}, file) == []


@pytest.mark.parametrize(("file", "owner", "name"), PLACES)
def test_the_hot_setting_beats_every_name(file, owner, name):
    code = define(owner, name, "x: torch.Tensor", "print(x.sum().item())\n")
    assert severities({file: code}, file, hot=(name,)) == ["warning"]


@pytest.mark.parametrize(
    ("call", "method", "expected"),
    [
        ("_lowest(self.ranks)", "pass", []),
        ("self.ranks.min().item()", "pass", []),
        ("_lowest(self.ranks.cuda())", "pass", ["warning"]),
        ("_lowest(self.ranks)", "_lowest(self.ranks)", ["warning"]),
    ],
)
def test_the_hot_setting_does_not_move_a_module_before_its_constructor_ends(call, method, expected):
    code = f"""\
        import torch
        class Ranked(torch.nn.Module):
            def __init__(self, ranks):
                self.register_buffer("ranks", torch.tensor(ranks))
                self.lowest = {call}
            def forward(self):
                {method}
        """
    helper = "def _lowest(ranks):\n    return torch.min(ranks).item()\n" * ("_lowest" in call)
    assert severities({"a.py": textwrap.dedent(code) + helper}, "a.py", hot=("*",)) == expected


@pytest.mark.parametrize(
    ("file", "code", "is_test"),
    [
        ("tests/a.py", "def run():\nLOOP", True),
        ("test_a.py", "def test_fit(net):\nLOOP", True),
        ("test_a.py", "def test_fit():\nLOOP\ntest_fit()", True),
        ("test_a.py", "class FitChecks:\n  def test_fit(self):\nLOOP", True),
        ("a.py", "def test_fit():\nLOOP\n    assert net\ntest_fit()", True),
        ("a.py", "class TestFit:\n  def test_fit(self):\nLOOP", True),
        ("a.py", "import unittest\nclass Fit(unittest.TestCase):\n  def run_it(self):\nLOOP", True),
        ("a.py", "def test_model():\nLOOP\ntest_model()", False),
        ("a.py", "class Tester:\n  def __init__(self): pass\n  def test(self):\nLOOP", False),
        ("a.py", "class TestTime:\n  def test_on(self, net):\nLOOP\nTestTime().test_on(net)", False),
        ("test_a.py", "def test_epoch(net):\nLOOP\ntest_epoch(net)", False),
        ("ab_test.py", "class A(torch.nn.Module):\n  def test_step(self): pass\ndef run():\nLOOP", False),
    ],
)
def test_only_real_tests_are_silent(file, code, is_test):
    files = {file: "import torch\n" + code.replace("LOOP", textwrap.indent(TRAINING, "    "))}
    assert severities(files, file) == ([] if is_test else ["warning"])
    if is_test and file != "a.py":
        assert severities(files, file, hot=("*",)) == []
