import libcst
import pytest

from torchlint.syntax.pieces import PieceParser

START = "import torch\n\n\ndef first():\n    pass\n\n\n"
SAME = "def same():\n    return 1\n\n\n"


def test_only_the_edited_definition_is_parsed_again():
    parse = PieceParser()
    before = parse(f"{START}def kept():\n    pass\n\n\ndef edited():\n    return 1\n")
    after = parse(f"{START}def kept():\n    pass\n\n\ndef edited():\n    return 2\n")
    assert [old.body is new.body for old, new in zip(before.body, after.body, strict=True)] == [True, True, True, False]


def test_equal_definitions_share_no_node():
    *_, one, two, three = PieceParser()(START + SAME * 3).body
    assert len({id(one.body), id(two.body), id(three.body)}) == 3


@pytest.mark.parametrize(
    "rest",
    [
        'TEMPLATE = """\n\ndef inside():\n    pass\n"""\n',
        "@decorator\n\ndef apart():\n    pass\n",
        "def narrow():\n  pass\n",
        "def flat(): pass",
        "def spaced():\n    pass\n\n  \n\ndef after():\n    pass\n",
        "def page():\n    pass\n\n\f\n\n\ndef turned():\n    pass\n",
        "class A:\n    pass\n    # indented\n\n# not indented\n\nasync def b():\n    pass\n# last",
    ],
    ids=["string", "decorator", "other-indent", "no-indent", "trailing-spaces", "form-feed", "comments"],
)
def test_the_tree_is_that_of_a_whole_parse(rest):
    text = START + SAME + rest
    assert PieceParser()(text).deep_equals(libcst.parse_module(text))
