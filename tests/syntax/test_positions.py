from pathlib import Path

import libcst as cst
import pytest
from libcst.metadata import MetadataWrapper, PositionProvider

from torchlint.syntax.parsing import parse
from torchlint.syntax.tree import children

FIXTURES = sorted((Path(__file__).parent.parent / "fixtures" / "rules").glob("*.py"))
AWKWARD = '''\
"""
def twice(x): ...
"""
@decorate(1)
async def twice[T](a, /, b: "é" = (1), *c, d, **e) -> (int):  # def twice(
    x = (  # why
        a
    ) + \\
        f"{b!r:>{d}} 🔥"; y = lambda: 0
    match x:
        case [1, *rest] if rest: pass
    return [v async for v in x if v]
def once(): return {**a, 1: 2}[::2, ...]
class A:
    def once(self):
        try: yield from x
        except (E) as e: raise F from e
        finally: del x
'''


@pytest.mark.parametrize("text", [AWKWARD, *(path.read_text() for path in FIXTURES)], ids=lambda text: len(text))
def test_positions_are_those_of_libcsts_provider(text):
    source = parse(text)
    expected = MetadataWrapper(source.tree.module, unsafe_skip_copy=True).resolve(PositionProvider)
    for node in source.tree.nodes:
        if isinstance(node, (cst.BaseExpression, cst.BaseSmallStatement, cst.BaseCompoundStatement)):
            start, end = expected[node].start, expected[node].end
            found = tuple(map(source.positions.location, source.positions.span(node)))
            assert found == ((start.line, start.column + 1), (end.line, end.column + 1)), source.code(node)


@pytest.mark.parametrize(
    "before", ["try: pass\nexcept E : pass\n", "\f\nx = 1\n\fy = 2\n", "if x:\n\tpass\n", "def \\\n f(): pass\n"]
)
def test_positions_hold_where_libcst_would_print_other_whitespace(before):
    source = parse(f"{before}marker(1)\n")
    assert [source.code(node) for node in source.tree.nodes if isinstance(node, cst.Call)] == ["marker(1)"]


def test_the_walk_is_in_source_order_and_knows_each_subtree():
    source = parse(AWKWARD)
    starts = [source.positions.span(node).start for node in source.tree.nodes if isinstance(node, cst.Name)]
    assert starts == sorted(set(starts))
    for node in source.tree.nodes:
        assert [child for child in source.tree.under(node) if source.tree.parent(child) is node] == children(node)
