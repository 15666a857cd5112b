"""Traces as people save them, files that are none, and what a trace's text may do to a report."""

import cProfile
import gzip
import json
import re
from html.parser import HTMLParser

import pytest
from built_traces import TRAIN, Machine, profile, shown, training
from harness import linux_only
from rendered import HOSTILE, Rendered

from torchlint import catalogue
from torchlint.profile import glossary

TEXT = training(Machine(), loader=9000).text()
TABLE = "------  ------\n  Name  Self CPU %\n------  ------\naten::item  87%\n"


@pytest.mark.parametrize(
    "saved",
    [
        gzip.compress(TEXT.encode()),
        b"\xef\xbb\xbf" + TEXT.replace("\n", "\r\n").encode(),
        TEXT.encode().replace(b"void kernel", b"void \xff\xfe kernel"),
        TEXT.replace('"args": {', '"address": 18446744073709551615, "args": {'),
    ],
    ids=["gzip", "Windows", "not UTF-8", "64 bits"],
)
def test_a_saved_form_reads_as_the_clean_file(project, saved):
    assert profile(project, saved) == profile(project, TEXT)


def event(**fields):
    return json.dumps({"traceEvents": [{"ph": "X", "cat": "kernel", "name": "k", "ts": 1, "dur": 1} | fields]})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT[:-200], "is cut short"),
        (gzip.compress(TEXT.encode())[:-200], "is cut short"),
        (b"\x1f\x8b" + b"x" * 50, "is a damaged gzip file"),
        (TEXT.replace("train.py", r"C:\Users\train.py"), "a backslash"),
        (TEXT.replace(",", "", 3), "is not valid JSON"),
        ("", "is empty"),
        ('{"traceEvents": []}', "has no events"),
        ('[{"name": "x"}]', "has no events"),
        ('{"traceEvents": [3]}', "event 1 lacks"),
        (event(ts="soon"), "event 1 lacks"),
        (event(ts="nan"), "event 1 lacks"),
        (event(name=None), "event 1 lacks"),
        (event(cat="cpu_op", tid=[]), "event 1 lacks"),
        (TEXT.replace("train.py", r"tr\ud800ain.py").replace("mul", r"\udc80"), "half of a surrogate pair"),
        (TEXT.replace("train.py", r"tr\u0000ain.py"), "lacks a proper name"),
        (event(cat="cpu_op", args={"Call stack": "tr\0ain.py(1): f"}), "event 1 lacks"),
        (event(ts=-1e308), "event 1 lacks"),
        (event(ts=7).replace("7", "1e" + "9" * 19), "too large to read"),
        (event(ts=7).replace("7", "9" * 5000), "too large to read"),
        (TABLE, "is a table of totals"),
        ("   12 function calls\n   ncalls  tottime\n", "is a table of totals"),
        (TEXT.encode("utf-16"), "is UTF-16"),
        (b"PK\x03\x04", "is not a trace"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "",
)
def test_bad_input_gets_one_line_with_its_cause(project, content, cause):
    done = project.write({"trace.json": content}).run("profile", "trace.json")
    assert (done.returncode, done.out) == (2, "")
    assert re.fullmatch(r"error: trace\.json [^\n]*\. (Re\w+|Copy) [^\n]*\n", done.err) and cause in done.err, done.err


def test_other_wrong_arguments_say_what_to_do(project):
    profiler = cProfile.Profile()
    profiler.runcall(sum, [1])
    profiler.dump_stats(project.root / "out.prof")
    project.write({"empty/notes.txt": "", "train.py": TRAIN, "trace.json": TEXT})
    for arguments, words in {
        ("profile", "out.prof"): "is a cProfile file",
        ("profile", "empty"): "holds no .json",
        ("profile", "gone.json"): "gone.json cannot be read: No such file",
        ("profile", "trace.json", "gone"): "gone",
        ("profile", "train.py"): "torchlint profile -- python train.py",
        ("profile",): "Name a trace",
        ("profile", "trace.json", "--steps", "3"): "need a program",
        ("profile", "--save", "train.py", "--", "python"): "--save needs a .json",
        ("profile", "trace.json", "--", "python"): "either a trace",
        ("trace.json",): "torchlint profile trace.json",
    }.items():
        done = project.run(*arguments)
        assert (done.returncode, done.out) == (2, "") and words in done.err, done.err
    assert project.text("train.py") == TRAIN


def test_several_traces_are_read_as_their_folder_is(project):
    project.write({"logs/a.json": training(Machine()).text(), "logs/b.json": TEXT, "src/train.py": TRAIN})
    whole = shown(project, "logs")
    assert "The rest is of b.json" in whole and "src/train.py:6" in whole
    assert shown(project, "logs/a.json", "logs/b.json") == shown(project, "logs/a.json", "src", "logs/b.json") == whole
    project.write({"old/b.json": training(Machine()).text()})
    assert "The rest is of logs/b.json" in shown(project, "old", "logs/b.json")
    done = project.run("profile", "logs/b.json", "gone.json")
    assert done.returncode == 2 and "gone.json cannot be read" in done.err and "The GPU is idle" in done.out


def test_wide_characters_fit_the_width(project):
    source = TRAIN.replace("loss.item()", "loss.item()  # " + "损失" * 40)
    project.write({"trace.json": TEXT, "训练/train.py": source})
    assert re.search(r"item\(\) # [损失]+\.\.\.", shown(project, "trace.json"))


@linux_only
def test_a_trace_past_the_limit_is_refused_unread(project):
    with (project.root / "large.json").open("wb") as file:
        file.truncate(2 * 10**9 + 1)
    assert "larger than the limit of 2.0 GB. Record fewer steps" in project.run("profile", "large.json").err
    project.sabotage("from torchlint.profile import reading; reading.MAX_BYTES = 5000")
    project.write({"packed.json.gz": gzip.compress(TEXT.encode())})
    assert (project.root / "packed.json.gz").stat().st_size < 5000
    assert "when unpacked" in project.run("profile", "packed.json.gz").err


@linux_only
def test_a_long_read_shows_its_progress_on_a_terminal(project):
    project.write({"trace.json": training(Machine(), steps=60).text()})
    project.sabotage("from torchlint.cli import progress; progress._DELAY = 0")
    assert "Reading trace.json" in project.run_on_terminal("profile", "trace.json")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_the_page_has_the_timeline_and_the_source_and_asks_for_nothing(project):
    done = project.write({"trace.json": TEXT, "train.py": TRAIN}).run(
        "profile", "trace.json", "--output-format", "html"
    )
    page = Page(done.out)
    assert "The GPU is idle 63% of the time" in page.text and "for batch in loader:" in page.text
    assert not page.tags & {"script", "img", "iframe"} and "url(" not in done.out and "@import" not in done.out
    assert [value for name, value in page.attributes if name in ("src", "href")] == ["data:,"]
    # In the step that is shown, 9 of 13 ms are the loader's.
    (drawn,) = re.findall(r'<path class="loader" d="([^"]*)"', done.out)[:1]
    assert sum(map(float, re.findall(r"v-([\d.]+)", drawn))) / (900 * 48) == pytest.approx(9 / 13, abs=0.01)


def test_text_from_a_trace_stays_text(project):
    name = "<script>alert(1)</script>\x1b[2J\u202e\"'[bold]é"
    machine = Machine()
    with machine.frame(f"{name}.py", 1, name):
        for _ in range(3):
            machine.kernel(500, f"aten::{name}")
            machine.item()
            machine.work(2000)
    project.write({"trace.json": machine.text()})
    for extra in ((), ("--op", f"aten::{name}")):
        html, text = (project.run("profile", "trace.json", *extra, "--output-format", f).out for f in ("html", "full"))
        assert "script" not in Page(html).tags and "<script>alert(1)</script>\\x1b[2J" in Page(html).text
        assert html.isascii() and "\x1b" not in html + text and "\u202e" not in text and "\\x1b[2J" in text


def test_a_source_that_has_changed_or_is_broken_is_named(project):
    for source, words in (("\n" * 20 + TRAIN, "has changed since it was traced"), (TRAIN + "(", "train.py: ")):
        report = profile(project.write({"train.py": source}), TEXT)
        assert [line["row"] for line in report["lines"]] == [None, None]
        assert any(words in note for note in report["notes"]), report["notes"]


def test_a_file_is_matched_by_the_end_of_its_path_and_its_function(project):
    def files(traced):
        report = profile(project, TEXT.replace("train.py", traced))
        return {(line["filename"].removeprefix(f"{project.root}/"), bool(line["row"])) for line in report["lines"]}

    project.write({"a/train.py": TRAIN, "b/train.py": "\n" * 30 + TRAIN, "c/train.py": "x = 1\n"})
    assert (
        files("train.py") == files("/home/else/work/a/train.py") == files(r"C:\\a\\train.py") == {("a/train.py", True)}
    )
    assert files("/env/lib/python3.9/site-packages/other/train.py") == {("other/train.py", False)}
    project.write({"b/train.py": TRAIN})
    assert files("train.py") == {("train.py", False)}


@pytest.mark.parametrize(
    ("era", "script", "library", "row", "is_own"),
    [
        ("today", "/work/proj/train.py", "/work/third_party/other/model.py", 3, False),
        ("today", "/work/proj/train.py", "/work/third_party/other/model.py", 2, False),
        ("today", "/work/proj/train.py", "/work/proj/vendored/model.py", 2, False),
        ("2021", "/work/proj/train.py", "/work/third_party/other/model.py", 3, False),
        ("today", "train.py", "/work/third_party/other/model.py", 3, False),
        ("today", "/work/proj/train.py", "/work/proj/model.py", 2, True),
        ("today", "/work/proj/train.py", "/work/proj/tools/../model.py", 2, True),
        ("today", "/work/proj/train.py", "/opt/checkout/nets/model.py", 2, True),
        ("today", "train.py", "/work/proj/model.py", 2, True),
        ("2021", "train.py", "/work/proj/model.py", 3, True),
    ],
)
def test_a_namesake_from_outside_the_traced_project_is_not_pinned(project, era, script, library, row, is_own):
    own = "nets/model.py" if "nets" in library else "model.py"
    project.write({"train.py": TRAIN, own: "class Net:\n    def forward(self, x):\n        return x.sum().item()\n"})
    machine = Machine(era)
    with machine.frame(script, 7 if era == "2021" else 4, "train"), machine.frame(library, row, "forward"):
        machine.kernel(500)
        machine.item()
        machine.kernel(500)
    (line,) = profile(project, machine)["lines"]
    assert line["filename"] == str(project.root / (own if is_own else "train.py"))
    assert line["row"] == 3 or not is_own


def test_explain_takes_the_names_in_a_profile(project):
    text = " ".join(project.run("explain", "aten::item").out.split())
    assert "mostly that queued GPU work" in text and "TL101 scalar-read" in text and "--op aten::item" in text
    for name, words in {
        "aten::nonzero": "TL104",
        "aten::addmm": "does not wait",
        "hipMemcpyWithStream": "HtoD",
    }.items():
        assert words in project.run("explain", name).out
    done = project.run("explain", "aten::itme")
    assert done.returncode == 2 and "Did you mean `aten::item`?" in done.err
    entries = (*glossary._ENTRIES.values(), *glossary._BY_CAUSE.values())
    assert {code for entry in entries for code in entry.codes} <= catalogue.rules().keys()


def test_markdown_has_the_plan_and_text_from_a_trace_stays_text(project):
    markdown = ("profile", "trace.json", "--output-format", "markdown")
    page = Rendered(project.write({"trace.json": TEXT, "train.py": TRAIN}).run(*markdown).out)
    assert page.text.startswith("The GPU is idle 63% of the time") and "for batch in loader:" in page.text
    assert "ordered_list_open" in page.blocks and "loader" in [row[0] for row in page.rows]
    machine = Machine()
    with machine.frame(f"{HOSTILE}.py", 1, HOSTILE):
        for _ in range(3):
            machine.kernel(500, f"aten::{HOSTILE}")
            machine.item()
            machine.work(2000)
    project.write({"trace.json": machine.text()})
    for extra in ((), ("--op", f"aten::{HOSTILE}")):
        page = Rendered(project.run(*markdown, *extra).out)
        assert HOSTILE in page.text and page.marks <= {"strong_open"} and "@" not in page.outside_code
