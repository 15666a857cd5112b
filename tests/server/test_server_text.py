from hypothesis import given
from hypothesis import strategies as st
from lsprotocol import types

from torchlint.server.text import Buffer

sources = st.lists(st.sampled_from(["a", "é", "🔥", "\f", "\n", "\r\n", "\rb"]), max_size=12).map("".join)


@given(st.sampled_from(["", "\ufeff"]), sources, sources, st.sampled_from(["utf-8", "utf-16", "utf-32"]))
def test_the_edit_to_another_source_gives_that_source(mark, old, new, encoding):
    text = Buffer("untitled:a", 1, "python", mark + old, encoding)
    edit = text.edit_to(new)
    assert text.changed([types.TextDocumentContentChangePartial(edit.range, edit.new_text)], 2).content == mark + new


def test_a_position_past_the_end_stands_for_the_end():
    past_line, past_text = (
        types.Range(position, position) for position in (types.Position(0, 9), types.Position(9, 0))
    )
    changes = [types.TextDocumentContentChangePartial(where, "!") for where in (past_line, past_text)]
    assert Buffer("untitled:a", 1, "python", "🔥\r\nb", "utf-16").changed(changes, 2).content == "🔥!\r\nb!"
