"""Properties under damaged input. `--hypothesis-profile=long` runs many more examples, and new ones."""

import contextlib
import json
import re

import libcst
from harness import HOT, REPOSITORY, SMELLY, notebook
from hypothesis import given
from hypothesis import strategies as st

from torchlint import lint_source
from torchlint.driver.baseline import Baseline, new_findings
from torchlint.driver.report import FileReport
from torchlint.errors import UsageError
from torchlint.files.code import Code, Unreadable, split_lines, with_line_feeds
from torchlint.files.decoding import Script
from torchlint.files.notebook import Notebook
from torchlint.fixing.applying.splicing import splice
from torchlint.lint import linter
from torchlint.lint.fingerprints import fingerprints
from torchlint.output import full
from torchlint.output.terminal import View
from torchlint.settings import Settings
from torchlint.syntax.pieces import PieceParser

FIXTURES = sorted([*REPOSITORY.glob("tests/fixtures/**/*.py"), *REPOSITORY.glob("examples/**/*.py")])
TEXTS = {path: path.read_text(encoding="utf-8") for path in FIXTURES}
PROGRAMS = st.sampled_from(FIXTURES).map(TEXTS.get)
# Pairs of a pattern and what one of its matches becomes. Most leave valid Python, so that the rules still run.
PYTHON_CHANGES = [
    *((r"\n", end) for end in ("\r\n", "\r", "  # 🔥 é\n", "\n\n\f\n", "; pass\n", "  # torchlint: ignore\n")),
    *((r"(?<=\()", inside) for inside in ("\n", "  # why\n", " ", "*", "**")),
    *((r"(?<== )[^\n#]+(?=\n)", value) for value in (r"(\g<0>)", r"(\n\g<0>\n)", r"lambda: \g<0>", "None")),
    *((r"\b[a-z_]\w*(?=[.[)])", name) for name in (r"(\g<0>)", r"(v := \g<0>)", r"\g<0>[0]", "é", "torch", "np")),
    *((r"\b\d+\b", number) for number in ("-1", "0", "1.5", "True", "()", "...", "'a'")),
    *((r"(?m)^.*\n", line) for line in ("", r"\g<0>\g<0>")),
    (r"(?m)^(    +)(\S.*)\n", r"\1if flag: \2\n"),
    (r":\n +", ": "),
    (r" = ", " = \\\\\n  "),
    (r"\.(?=[a-z])", " . "),
    (r"\bfor ", "async for "),
    (r"\n\Z", ""),
    (r"(?s).", ""),
]
MAGIC_CHANGES = [(r"(?m)^ *(?=\S)", rf"\g<0>{magic}\n\g<0>") for magic in ("!ls '", "%%time", "%time y = f()", "a?")]
JSON_CHANGES = [
    *(
        (r'"(?:[^"\\]|\\.)*"|\b\w+\b', value)
        for value in ("null", "[]", "{}", "1e999", '"\\\\ud800"', '"source"', '""')
    ),
    *((r"(?s).", noise) for noise in ("", r"\g<0>\g<0>", "\r", "\0")),
    (r"(?m)^.*,\n", r"\g<0>\g<0>"),
]
DIRECTIVE_PARTS = [
    "#",
    " ",
    "torchlint:",
    "ignore",
    "-file",
    "noqa",
    ":",
    "[",
    "]",
    ",",
    "TL401",
    "TL",
    "all",
    "\n",
    "\\",
    "'",
    "f'{",
    "İ",
    "(",
]


@st.composite
def mutated(draw, texts, changes):
    text = draw(texts)
    for pattern, replacement in draw(st.lists(st.sampled_from(changes), max_size=6)):
        if matches := list(re.finditer(pattern, text)):
            match = draw(st.sampled_from(matches))
            text = text[: match.start()] + match.expand(replacement) + text[match.end() :]
    return text


def broken_cells(findings):
    return {finding.cell for finding in findings if finding.code == "TL001"}


def check_fixing(document):
    """No crash, from linting to showing, and fixes that parse and come to an end."""
    code = document.code
    fixed = linter.fix(code, Settings(), unsafe=True)
    list(full.render([FileReport(REPOSITORY, fixed.before, code)], View(REPOSITORY)))
    assert new_findings(fingerprints(code, fixed.before), code, fixed.before) == []
    assert broken_cells(fixed.findings) == broken_cells(fixed.before)
    assert not any(finding.fix for finding in fixed.findings)
    assert type(document)(document.with_code(fixed.code)).code == fixed.code
    return fixed


@given(mutated(PROGRAMS, PYTHON_CHANGES), st.sampled_from(["utf-8", "utf-8-sig"]))
def test_a_mutated_script_is_fixed_with_no_byte_changed_outside_an_edit(text, encoding):
    script = Script(text.encode(encoding))
    once, applied = splice(script.code, check_fixing(script).before)

    lines = split_lines(text)
    spans = sorted(
        {
            tuple(len("".join(lines[: row - 1])) + column - 1 for row, column in (edit.location, edit.end_location))
            for finding in applied
            for edit in finding.fix.edits
        }
    )
    bounds = [0, *(offset for span in spans for offset in span), len(text)]
    first, *others = (text[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True))
    saved = script.with_code(once)
    assert saved.startswith(first.encode(encoding))
    offset = len(first.encode(encoding))
    for kept in others:
        offset = saved.index(kept.encode(), offset) + len(kept.encode())
    assert saved.endswith(others[-1].encode()) if others else offset == len(saved)


@given(mutated(PROGRAMS, PYTHON_CHANGES + MAGIC_CHANGES * 3))
def test_a_mutated_notebook_is_fixed_and_keeps_its_magics(text):
    document = Notebook(notebook(*text.split("\n\n\n")).encode())
    fixed = check_fixing(document)
    magics = re.compile(r"^ *[!%].*", re.MULTILINE)
    assert list(map(magics.findall, fixed.code.cells)) == list(map(magics.findall, document.code.cells))


@given(mutated(st.just(notebook("import torch", SMELLY)), JSON_CHANGES))
def test_a_damaged_notebook_is_read_or_refused(text):
    with contextlib.suppress(Unreadable):
        check_fixing(Notebook(text.encode()))


@given(st.lists(st.sampled_from(DIRECTIVE_PARTS), max_size=14).map("".join))
def test_any_comment_is_read(comment):
    text = f"{SMELLY.rstrip()}  #{comment}"
    lines = text.split("\n")
    for finding in lint_source(text):
        if finding.code == "TL002":
            assert lines[finding.location.row - 1][finding.location.column - 1] == "#"


ENTRY = {"path": "a.py", "code": "TL401", "scope": "predict", "digest": "0"}


@given(text=mutated(st.just(json.dumps({"version": 1, "findings": [ENTRY, ENTRY]}, indent=1)), JSON_CHANGES))
def test_a_damaged_baseline_is_read_or_refused(tmp_path_factory, text):
    folder = tmp_path_factory.getbasetemp()
    (folder / "baseline.json").write_text(text, encoding="utf-8")
    baseline = Baseline(folder / "baseline.json", folder)
    try:
        baseline.load()
    except UsageError as error:
        assert "damaged" in str(error)
    else:
        findings = lint_source(HOT)
        assert new_findings(baseline.recorded(folder / "a.py"), Code.script(HOT), findings) == findings
        baseline.save()
        baseline.load()


def tree_or_complaint(parse, text):
    try:
        return parse(with_line_feeds(text))
    except (libcst.ParserSyntaxError, libcst.CSTValidationError) as error:
        return libcst.SimpleString(repr(str(error)))


@given(PROGRAMS, st.data())
def test_parsing_in_pieces_gives_the_tree_of_a_whole_parse(program, data):
    in_pieces = PieceParser()
    in_pieces(program)
    edited = data.draw(mutated(st.just(program), PYTHON_CHANGES))
    assert tree_or_complaint(in_pieces, edited).deep_equals(tree_or_complaint(libcst.parse_module, edited))
