import pytest

from torchlint.files.code import Code
from torchlint.findings import Applicability, Edit, Finding, Fix, Location, Severity
from torchlint.fixing.applying.passes import BadFix, fix_to_the_end
from torchlint.fixing.applying.splicing import splice

IMPORT = ("import numpy as np\n", (1, 1), (1, 1))


def finding(*edits, group=""):
    placed = tuple(Edit(text, Location(*start), Location(*end)) for text, start, end in edits)
    fix = Fix(Applicability.SAFE, "", placed, group)
    return Finding("TL401", "unused-indices", Severity.INFO, "", Location(1, 1), Location(1, 1), fix=fix)


def spliced(text, *findings):
    code, applied = splice(Code.script(text), findings)
    return code.text(), len(applied)


def test_new_lines_end_as_the_line_that_they_join():
    fixes = [finding((f"{row}\n", (row, 1), (row, 1))) for row in (1, 2, 3, 4)]
    assert spliced("a\r\nb\nc\rd", *fixes) == ("1\r\na\r\n2\nb\n3\rc\r4\rd", 4)


def test_a_shared_import_is_added_once():
    first, second = finding(IMPORT, ("B", (2, 1), (2, 2))), finding(IMPORT, ("C", (3, 1), (3, 2)))
    assert spliced("a\nb\nc\n", first, second) == ("import numpy as np\na\nB\nC\n", 2)


@pytest.mark.parametrize(
    "later",
    [
        finding(("y", (1, 1), (1, 4))),
        finding(("y\n", (1, 1), (1, 1))),
        finding(("y", (2, 1), (2, 2))),
        finding(IMPORT, ("y", (4, 1), (4, 2))),
    ],
    ids=["overlaps", "touches", "interleaves", "import-touches"],
)
def test_a_fix_that_meets_another_waits_whole(later):
    first = finding(("A", (1, 1), (1, 2)), ("C", (3, 1), (3, 2)))
    assert spliced("aaa\nb\nc\nd\n", first, later) == ("Aaa\nb\nC\nd\n", 1)


@pytest.mark.parametrize(
    ("edits", "group", "expected"),
    [
        ([("B", (2, 1), (2, 2)), ("D", (4, 1), (4, 2))], "one", ("<Aa\nB\nC\nD\n", 2)),
        ([("[", (1, 1), (1, 1)), ("B", (2, 1), (2, 2))], "one", ("<[Aa\nB\nC\nd\n", 2)),
        ([("B", (2, 1), (2, 2))], "other", ("<Aa\nb\nC\nd\n", 1)),
        ([("y", (1, 2), (1, 4)), ("D", (4, 1), (4, 2))], "one", ("<Aa\nb\nC\nd\n", 1)),
        ([("y", (1, 2), (1, 2))], "one", ("<Aa\nb\nC\nd\n", 1)),
    ],
    ids=["interleaves", "inserts-at-the-same-point", "other-group", "overlaps", "inserts-inside"],
)
def test_fixes_of_one_group_share_a_stretch_but_no_character(edits, group, expected):
    first = finding(("<", (1, 1), (1, 1)), ("A", (1, 1), (1, 3)), ("C", (3, 1), (3, 2)), group="one")
    assert spliced("aaa\nb\nc\nd\n", first, finding(*edits, group=group)) == expected


def test_passes_repeat_until_nothing_is_left():
    def peel(code):
        return [finding(("", (1, 1), (1, 2)))] * code.text().startswith("-")

    fixed = fix_to_the_end(Code.script("---a\n"), peel, unsafe=False)
    assert (fixed.code.text(), fixed.counts, fixed.findings) == ("a\n", {"TL401": 3}, [])


def test_a_fix_that_never_ends_is_refused():
    with pytest.raises(BadFix, match="TL401 does not converge"):
        fix_to_the_end(Code.script("a\n"), lambda code: [finding(("-", (1, 1), (1, 1)))], unsafe=False)


def test_a_fix_that_parses_but_does_not_compile_is_refused():
    def repeat_keyword(code):
        return [finding(("a=2, ", (1, 3), (1, 3)))] * (code.text() == "f(a=1)\n")

    with pytest.raises(BadFix, match="syntax error"):
        fix_to_the_end(Code.script("f(a=1)\n"), repeat_keyword, unsafe=False)
