"""A file gives the same findings and the same fix however it was saved, and every other byte stays."""

import itertools

import pytest
from harness import FIXED, SMELLY, Project, linux_only


def mixed_ends(text):
    ends = itertools.cycle([b"\r\n", b"\n", b"\r\n", b"\r"])
    return b"".join(line + next(ends) for line in text.encode().splitlines())


def after_code(addition):
    return lambda text: (text + addition).encode()


def coded(name, comment):
    return lambda text: text.encode().replace(
        b"import torch\n\n", b"# coding: %b\nimport torch  # %b\n" % (name, comment)
    )


FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed-ends": mixed_ends,
    "bom": lambda text: text.encode("utf-8-sig"),
    "latin-1": coded(b"latin-1-unix", b"caf\xe9"),
    "latin-1-cr": lambda text: coded(b"latin-1", b"caf\xe9")(text).replace(b"\n", b"\r"),
    "cp932-two-spellings": coded(b"cp932", b"\x87\x90 \x81\xe0 \x87\x90"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "form-feed": lambda text: text.replace("\n\n\n", "\n\f\n\n").encode(),
    "other-separators": lambda text: text.replace("import torch", "import torch  # \x0b \x1c \x85 \u2028").encode(),
    "no-final-newline": lambda text: text.rstrip().encode(),
    "größe 模型": lambda text: text.replace("scores", "größen").encode(),
    "odd-spaces": after_code("try :\n    pass  \nexcept  OSError :\n    pass\n\n\n   "),
    "newer-syntax": after_code('type A[T = int] = list[T]\nb = t"{f"{d["k"]}"}"\ntry: pass\nexcept A, B: pass\n'),
}


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("forms").resolve())
    project.write({f"{name}.py": save(SMELLY) for name, save in FORMS.items()})
    items = project.items()
    assert project.run("--fix").returncode == 0
    return project, items


@pytest.mark.parametrize("form", FORMS)
def test_the_same_finding_and_fix(outcome, form):
    project, items = outcome
    places = [(item["code"], item["location"]) for item in items if item["filename"] == f"{form}.py"]
    assert places == [("TL401", {"row": 6, "column": 9 if form == "tabs" else 12})]
    assert (project.root / f"{form}.py").read_bytes() == FORMS[form](FIXED)


def test_columns_count_characters(project):
    project.write({"a.py": SMELLY.replace("return ", "return '🔥é', ")})
    assert project.items()[0]["location"] == {"row": 6, "column": 18}
    project.run("--fix")
    assert project.text("a.py") == FIXED.replace("return ", "return '🔥é', ")


def test_a_file_that_python_could_not_decode_is_a_finding_with_its_line_and_cause(project):
    files = {
        "a.py": (SMELLY.encode() + b"# caf\xe9\n", 7, "Byte 0xe9 is not valid utf-8"),
        "b.py": (SMELLY.encode("utf-16"), 1, "UTF-16"),
        "c.py": (b"# coding: klingon\n" + SMELLY.encode(), 1, "`klingon`"),
        "d.py": (b"# coding: rot13\n" + SMELLY.encode(), 1, "`rot13`"),
        "e.py": (SMELLY.encode() + b"\0", 7, "null byte"),
    }
    project.write({name: data for name, (data, _, _) in files.items()})
    for item, (name, (data, row, words)) in zip(project.items("--fix"), files.items(), strict=True):
        assert (item["code"], item["location"]["row"]) == ("TL001", row) and words in item["message"]
        assert (project.root / name).read_bytes() == data


@linux_only
def test_a_name_that_is_not_utf_8_and_a_console_that_is_ascii(project):
    project.write({"caf\udce9.py": SMELLY.replace("scores", "größen")})
    for output_format in ("full", "json", "sarif", "github", "gitlab", "lsp"):
        done = project.run("--output-format", output_format, env={"PYTHONIOENCODING": "ascii"})
        assert done.returncode == 1 and "caf" in done.out
