"""Each file of programs/ is named after a rule, and each of its functions says by its name what must happen.

safe_*    `--fix` rewrites it, and the outcome is identical.
unsafe_*  Only `--unsafe-fixes` rewrites it, and the outcome agrees up to rounding.
keep_*    The rule reports it, but the obvious rewrite is wrong or gains nothing, so there is none.
quiet_*   The obvious rewrite is wrong, and the rule may not even report it.

A function with a parameter is run on each of `INPUTS`, but for those that its docstring names after "Not for:".
`function.__call__(...)` stands for a caller that cannot be seen.
"""

import ast
from functools import cache
from pathlib import Path
from typing import NamedTuple

from equivalence import HEADER


class Program(NamedTuple):
    rule: str
    name: str
    source: str
    without: tuple[str, ...]

    def __str__(self):
        return f"{self.rule}-{self.name}"


def programs(*prefixes):
    return [program for program in _functions() if program.name.startswith(prefixes)]


@cache
def _functions():
    found = []
    for path in sorted((Path(__file__).parent / "programs").glob("*.py")):
        text = path.read_text(encoding="utf-8")
        lines = text.split("\n")
        for node in ast.parse(text).body:
            if isinstance(node, ast.FunctionDef):
                source = HEADER + "\n".join(lines[node.lineno - 1 : node.end_lineno]) + "\n"
                without = (ast.get_docstring(node) or "").partition("Not for:")[2].replace(",", " ").strip(". ").split()
                found.append(Program(path.stem.replace("_", "-"), node.name, source, tuple(without)))
    return found
