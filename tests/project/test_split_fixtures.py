"""A fixture has the same findings when each of its definitions stands in a file of its own."""

import ast
import json
import re
import subprocess
import sys
import textwrap
from collections import Counter
from pathlib import Path

import pytest
from in_project import lint_project
from splitting import DEFINITIONS, ENTRY, IMPORTS, split

FIXTURES = Path(__file__).parent.parent / "fixtures"
PATHS = sorted([*FIXTURES.glob("cases/*.py"), *FIXTURES.glob("rules/*.py")])
each_fixture = pytest.mark.parametrize("path", PATHS, ids=lambda path: f"{path.parent.name}/{path.stem}")


def read(path):
    return re.sub(r"  # expect: \S+$", "", path.read_text(), flags=re.MULTILINE)


def write(files, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, file in files.items():
        (folder / name).write_text(file.text)


def findings_of_whole(text):
    """The file has a neutral name too, so that a fixture's own name is evidence on neither side."""
    return sorted((f.location.row, f.code, f.severity.value) for f in lint_project({ENTRY: text})[ENTRY])


def findings_of_split(text):
    """A finding on a line that the splitter wrote has row 0."""
    files = split(text)
    found = lint_project({name: file.text for name, file in files.items()})
    return sorted(
        (file.rows[f.location.row - 1] or 0, f.code, f.severity.value)
        for name, file in files.items()
        for f in found[name]
    )


@each_fixture
def test_a_split_fixture_has_the_same_findings(path):
    assert findings_of_split(read(path)) == findings_of_whole(read(path))


def statements(text, rows):
    """Counts the top-level statements by their original rows, apart from imports and the docstring."""
    module = ast.parse(text)
    body = module.body[ast.get_docstring(module) is not None :]
    return Counter((rows[node.lineno - 1], ast.dump(node)) for node in body if not isinstance(node, IMPORTS))


@each_fixture
def test_every_statement_lands_once_and_every_definition_alone(path):
    text = read(path)
    lines, files = text.split("\n"), split(text).values()
    landed = [statements(file.text, file.rows) for file in files]
    assert sum(landed, Counter()) == statements(text, range(1, len(lines) + 1))
    for file, own in zip(files, landed, strict=True):
        assert all(
            row is None or line == lines[row - 1] for row, line in zip(file.rows, file.text.splitlines(), strict=True)
        )
        assert len(own) == 1 or not any(isinstance(node, DEFINITIONS) for node in ast.parse(file.text).body)


def test_splitting_leaves_no_name_undefined(tmp_path):
    """Some fixtures use names that they never define, so the two sides are compared."""
    rows = {}
    for path in PATHS:
        text, folder = read(path), tmp_path.resolve() / path.parent.name / path.stem
        files = split(text)
        write(files, folder)
        (folder / "whole.py").write_text(text)
        rows.update({folder / name: file.rows for name, file in files.items()})
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select=F821", "--exit-zero"]
    output = subprocess.run([*command, "--output-format=json", tmp_path], capture_output=True, check=True).stdout
    before, after = set(), set()
    for found in json.loads(output):
        file, row = Path(found["filename"]), found["location"]["row"]
        if file in rows:
            after.add((file.parent, rows[file][row - 1], found["message"]))
        else:
            before.add((file.parent, row, found["message"]))
    assert after == before


PROGRAMS = {
    "variables, bases and a quoted annotation": (6, """
        SCALE = 2
        class Base:
            SCALE = SCALE
        class Child(Base):
            def twice(self) -> "Later": return [SCALE * n for n in (self.SCALE,)]
        class Later: pass
        def show(): print(Child().twice())
        if __name__ == "__main__":
            show()
    """),
    "a global": (3, """
        count = 0
        def bump():
            global count
            count += 1
        def look(): return count
        def twice(): bump(); bump(); print(look())
        twice()
    """),
    "a name defined twice": (2, """
        def answer(): return 1
        def ask(): return answer()
        def answer(): return 2
        print(ask())
    """),
    "a mutation and a patch": (6, """
        class Box:
            def size(self): return 0
        items = []
        def size(self): return len(items)
        items.append(1)
        Box.size = size
        early = Box().size()
        items.append(2)
        print(early, Box().size())
    """),
    "a variable that is set after its reader": (2, """
        items = []
        def look(): return total
        items.append(3)
        total = sum(items)
        print(look())
    """),
    "a registry": (5, """
        table = {}
        def register(function): return table.setdefault(function.__name__, function)
        @register
        def first(): pass
        @register
        def second(): pass
        print(list(table))
    """),
    "a circle of calls": (4, """
        def start(): return odd(5)
        def even(n): return n == 0 or odd(n - 1)
        def odd(n): return n != 0 and even(n - 1)
        print(start())
    """),
    "a circle through a base": (3, """
        def start(): return Child().make()
        class Base:
            def make(self): return Child.__name__
        class Child(Base): pass
        print(start())
    """),
    "a main block before other code": (2, """
        def show(): print("main")
        if __name__ == "__main__":
            show()
        last = print("last")
    """),
    "a main block before a definition": (3, """
        def show(): print("main")
        if __name__ == "__main__":
            show()
        def unused(): pass
    """),
    "two statements on a line": (2, """
        a = 1; b = 2
        print(a, b)
    """),
}  # fmt: skip


@pytest.mark.parametrize(("count", "text"), PROGRAMS.values(), ids=PROGRAMS)
def test_a_split_program_prints_the_same(count, text, tmp_path):
    text = textwrap.dedent(text)
    files = split(text)
    write(files, tmp_path)
    (tmp_path / "whole.py").write_text(text)
    whole, parts = (subprocess.check_output([sys.executable, tmp_path / name]) for name in ("whole.py", ENTRY))
    assert parts == whole != b""
    assert len(files) == count
