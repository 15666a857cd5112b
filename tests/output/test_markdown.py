"""Markdown from each command, as a CommonMark parser with GitHub's tables reads it."""

from harness import HOT, SMELLY
from hypothesis import given
from hypothesis import strategies as st
from rendered import HOSTILE, Rendered

from torchlint.output import markup

PIECES = [*"`|\\*_<>[]()!#&~-+=.1 a@", "``", "<b>", "&amp;", "https://", "www.", "1. "]


@given(st.lists(st.sampled_from(PIECES), min_size=1).map("".join).filter(lambda text: text == text.strip()))
def test_any_text_stays_text(raw):
    page = Rendered(
        "\n".join(markup.table(("text", "code", "prose"), [(markup.text(raw), markup.code(raw), markup.prose(raw))]))
    )
    assert page.rows[1][:2] == [raw, raw] and len(page.rows[1]) == 3 and not page.marks
    page = Rendered(markup.text(raw))
    assert page.text == raw and not page.marks and page.blocks == {"paragraph_open"}


def test_check_lists_the_most_severe_first_and_folds_info_away(project):
    assert project.run("--output-format", "markdown").out == "### torchlint: nothing to report\n\n"
    line = f"print(loss.item(), '{HOSTILE}')"
    project.write({"a.py": SMELLY, "src/__b__.py": HOT.replace("print(loss.item())", line)})
    done = project.run("--output-format", "markdown", "..", cwd="src")
    page = Rendered(done.out)
    _, first, _, second = page.rows
    assert first[:3] == ["src/__b__.py:8", "TL101 warning", line] and second[:2] == ["a.py:6", "TL401 info"]
    assert done.returncode == 1 and page.marks == {"strong_open"} and "@" not in page.outside_code
    assert done.out.index("TL101") < done.out.index("<details><summary>1 info") < done.out.index("TL401")


def test_a_long_report_fits_in_a_comment(project):
    project.write({"a.py": SMELLY * 400 + HOT})
    shown = project.run("--output-format", "markdown").out
    assert len(shown) < 65_536 and "TL101" in shown
    assert f"no room for {401 - shown.count('| `a.py')} more findings" in shown
