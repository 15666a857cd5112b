import re

import pytest
from harness import REPOSITORY

from torchlint import lint_source
from torchlint.lint.screen import could_have_findings

PROGRAMS = sorted([*REPOSITORY.glob("tests/fixtures/**/*.py"), *REPOSITORY.glob("examples/**/*.py")])


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.name)
def test_no_program_with_findings_is_skipped(path):
    """Nor is any one of its functions, without its imports and comments, which leaves few signs of torch."""
    text = path.read_text(encoding="utf-8")
    for part in (text, *re.split(r"\n(?=def |class )", re.sub(r"#.*", "", text))):
        assert could_have_findings(part) or not lint_source(part), part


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
        "print 'a'",
    ],
)
def test_a_file_with_any_sign_is_parsed(text):
    assert could_have_findings(text)


def test_a_file_with_no_sign_never_loads_the_parser(project):
    done = project.write({"a.py": "import re\nre.compile('\\d')\n"}).run(env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0 and "libcst" not in done.err and "Warning" not in done.err


def test_prose_and_annotated_steps_are_no_sign():
    text = 'def step(self, action: int) -> int:\n    """No tensor,\n    no device."""\n    return action  # or cuda\n'
    assert not could_have_findings(text)


def test_a_function_that_the_settings_call_hot_is_checked_without_any_sign(project):
    project.write({"a.py": "def route(scores):\n    return scores.sum().item()\n"}).configure('hot = ["route"]')
    assert project.found() == ["a.py:2 TL101"]


def test_a_state_dict_is_a_sign_of_torch():
    assert could_have_findings("def f(net, keys):\n    for key in keys:\n        yield net.state_dict()[key]\n")
