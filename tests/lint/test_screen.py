import re

import pytest
from harness import HOT, REPOSITORY

from torchlint import lint_source
from torchlint.lint.screen import has_signs

PROGRAMS = sorted([*REPOSITORY.glob("tests/fixtures/**/*.py"), *REPOSITORY.glob("examples/**/*.py")])


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.name)
def test_no_program_with_findings_is_skipped(path):
    """Nor is any one of its functions, without its imports and comments, which leaves few signs of torch."""
    text = path.read_text(encoding="utf-8")
    for part in (text, *re.split(r"\n(?=def |class )", re.sub(r"#.*", "", text))):
        assert has_signs(part) or {found.code for found in lint_source(part)} <= {"TL001"}, part


@pytest.mark.parametrize(
    "text",
    [
        "# torch",
        "for b in data: print(b.cuda().sum().item())",
        "import os; os.environ['CUDA_LAUNCH_BLOCKING'] = '1'",
        "a = b.max(dim=1)[0]",
        "def my_loss(a: int, b):\n    return b.sum().item()",
        "def f(a: 'Tensor'): pass",
        "for m in layers: print(f'''\n{m.weight.norm().item()}''')",
        "a = 1  # noqa: TL101",
    ],
)
def test_a_file_with_any_sign_is_parsed(text):
    assert has_signs(text)


PLAIN = "import re\nre.compile('\\d')\n"
HELPER = "def report(value):\n    print(value.item())\n"


@pytest.mark.parametrize(
    "files",
    [{"a.py": PLAIN}, {"a.py": HELPER, "b.py": "from a import report\nreport(1)\n"}, {"a.py": PLAIN, "b.py": HOT}],
    ids=["alone", "no sign in the project", "nothing can reach it"],
)
def test_a_file_with_no_sign_never_loads_the_parser(project, files):
    done = project.write(files).run("a.py", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0 and "libcst" not in done.err and "Warning" not in done.err


@pytest.mark.parametrize(
    ("text", "other"),
    [
        (HELPER, "from a import report\nfor x in loader:\n    report(model(x.cuda()).sum())\n"),
        (
            "from b import LOSS, learn\nfor _ in range(1000): learn(); print(LOSS.item())\n",
            "import torch\nLOSS = torch.ones(1, device='cuda')\ndef learn():\n    LOSS.backward()\n",
        ),
    ],
    ids=["it is called", "it imports"],
)
def test_a_file_with_no_sign_is_checked_if_another_can_bring_it_a_tensor(project, text, other):
    assert not has_signs(text)
    assert project.write({"a.py": text, "b.py": other}).found("a.py") == ["a.py:2 TL101"]


@pytest.mark.parametrize("flags", [(), ("--no-project",)])
def test_a_file_with_no_sign_still_has_its_syntax_error(project, flags):
    assert project.write({"a.py": "print 'a'\n"}).found(*flags) == ["a.py:1 TL001"]


def test_prose_and_annotated_steps_are_no_sign():
    text = 'def step(self, action: int) -> int:\n    """No tensor,\n    no device."""\n    return action  # or cuda\n'
    assert not has_signs(text)


def test_a_function_that_the_settings_call_hot_is_checked_without_any_sign(project):
    project.write({"a.py": "def route(scores):\n    return scores.sum().item()\n"}).configure('hot = ["route"]')
    assert project.found() == ["a.py:2 TL101"]


def test_a_state_dict_is_a_sign_of_torch():
    assert has_signs("def f(net, keys):\n    for key in keys:\n        yield net.state_dict()[key]\n")
