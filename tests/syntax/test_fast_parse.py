import libcst as cst
import pytest
from harness import REPOSITORY

from torchlint.syntax import fast_parse

INVALID = ["f(a=1, b)", "f(**a, *b)", "b'a' 'b'", "1 +", "x = 0777", "(a", "a.1", "if a:\npass", "f(*a=1)", "x = ub'a'"]


def outcome(parse, text):
    try:
        return repr(parse(text))
    except Exception as error:
        return type(error), str(error)


@pytest.mark.parametrize("text", [*INVALID, "try: pass\nexcept: pass\nexcept A: pass", "def f(a=1, b): pass"])
def test_what_is_invalid_fails_alike(text):
    assert outcome(fast_parse.parse_module, text) == outcome(cst.parse_module, text)
    assert isinstance(outcome(cst.parse_module, text), tuple)


def test_the_tree_is_the_same_and_libcst_is_left_as_it_was():
    for path in REPOSITORY.glob("tests/fixtures/rules/*.py"):
        assert fast_parse.parse_module(path.read_text()).deep_equals(cst.parse_module(path.read_text()))
    assert isinstance(cst.Newline, type)
    with pytest.raises(cst.CSTValidationError):
        cst.Name("not a name")
