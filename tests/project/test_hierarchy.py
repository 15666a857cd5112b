"""The order of bases and subclasses, which each class builds on that of its neighbour."""

from torchlint.project.ids import ClassId
from torchlint.project.modules import Modules
from torchlint.project.program import Program, descendants, heirs_among, in_lineage, lineage
from torchlint.project.summary import ClassRecord, Function, Summary
from torchlint.project.terms import Defined
from torchlint.values import UNKNOWN, Kind


def program_with(*bases):
    """Each class is given by the numbers of its bases."""
    classes = [ClassRecord(f"C{number}", UNKNOWN, own, {}, {}, {}, False) for number, own in enumerate(bases)]
    terms = [Defined(Kind.CLASS, number) for number in range(len(bases))]
    return Program(Modules({}), {"a.py": Summary([Function("")], classes=classes, terms=terms)})


def ids(*numbers):
    return [ClassId("a.py", number) for number in numbers]


def test_a_chain_below_a_diamond():
    program, (top, bottom) = program_with([], [0], [0], [1, 2], [3], [4]), ids(0, 5)
    assert list(lineage(program, bottom)) == ids(5, 4, 3, 1, 2, 0)
    assert list(descendants(program, top)) == ids(1, 2, 3, 4, 5)
    assert list(in_lineage(program, bottom, ids(0, 2, 4))) == ids(4, 2, 0)
    assert sorted(heirs_among(program, top, ids(5, 0, 2))) == ids(2, 5)


def test_bases_that_lead_in_a_circle_end():
    program, (first, heir) = program_with([1], [0], [0], [3]), ids(0, 2)
    assert list(lineage(program, heir)) == ids(2, 0, 1) and list(lineage(program, *ids(3))) == ids(3)
    assert list(descendants(program, first)) == ids(1, 2) and not descendants(program, *ids(3))
