import io
import tokenize

import pytest
from harness import REPOSITORY

from torchlint.files.lexing import literals, logical_lines


def test_comments_and_statements_are_where_tokenize_has_them():
    for path in (REPOSITORY / "torchlint").rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        tokens = list(tokenize.generate_tokens(io.StringIO(text).readline))
        comments = [text[start:end] for start, end in literals(text) if text[start] == "#"]
        assert comments == [token.string for token in tokens if token.type == tokenize.COMMENT], path
        ends = [row + line.count("\n") - 1 for row, line in logical_lines(text) if line.strip()[:1] not in ("", "#")]
        assert ends == [token.start[0] for token in tokens if token.type == tokenize.NEWLINE], path


@pytest.mark.parametrize(
    "string",
    [
        'f"{d["#"]}"',
        "f'{x:#x} {{ it\"s'",
        'f"{x:\'^10}"',
        "f\"{'{'}\"",
        'Rt"\\"{f"{a["("]}"}"',
        'f"{[\n1]}"',
        "'''a''b\n#'''",
        "'a\\\n#'",
    ],
)
def test_a_string_ends_where_python_3_14_ends_it(string):
    text = f"a = {string}  # end\nb = 1\n"
    assert [text[end:] for _, end in literals(text)] == ["  # end\nb = 1\n", "\nb = 1\n"]
    assert [line for _, line in logical_lines(text)][1:] == ["b = 1\n"]
