"""The names that a file imports, defines and mentions, found without the parser.

They tell which files could call a function, so that only those need a summary.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchlint.files.lexing import without_prose
from torchlint.knowledge.switches import switches_in

_IMPORT = re.compile(r"import\b[ \t]*(\([^)]*\)|[^\n;]*)")
_FROM = re.compile(r"(?:.*[;:])?\s*(?:from\s*([\w. ]+?)\s*)?")
_ALIAS = re.compile(r"([\w.*]+)(?:\s+as\s+(\w+))?")
_FUNCTION = re.compile(r"def[ \t]+(\w+)\s*\(?\s*(self\b)?")
_OTHER_DEFINITIONS = (re.compile(r"class[ \t]+(\w+)"), re.compile(r"\n(\w+)[ \t]*[=:]"))
_STORE = re.compile(r"\n[ \t]*(?!self\b)(\w+)(\.[\w.]+)[ \t]*[-+*/|]?=(?!=)")
_ATTRIBUTE = re.compile(r"\.\s*([^\W\d]\w*)")
_REACHED = re.compile(r"""\.(?<!\bself\.)\s*([^\W\d]\w*)\b(?!\()|etattr\([^,\n]*,\s*["'](\w+)""")


class Outline(NamedTuple):
    imports: Sequence[Sequence[str]] = ()
    """Each dotted name, with the name that it gets. For `import *` both end in a star."""
    defined: str = ""
    """Like the next two, names with a space between them."""
    methods: str = ""
    """Once for each definition."""
    attributes: str = ""
    stores: Sequence[str] = ()
    """The dotted names of what it assigns to in things that it imports."""
    switches: Sequence[str] = ()
    reached: str = ""
    """The attributes that it takes of other things than `self`, and does not call."""


def outline(text: str) -> Outline:
    """`text` has line feeds."""
    code = "\n" + without_prose(text).replace("\\\n", " ")
    imports, functions = sorted(set(_imports(code))), _FUNCTION.findall(code)
    defined = {name for name, is_method in functions if not is_method} | {alias for _, alias in imports}
    defined.update(*(pattern.findall(code) for pattern in _OTHER_DEFINITIONS))
    methods = (name for name, is_method in functions if is_method)
    meanings = {alias: alias if dotted.startswith(f"{alias}.") else dotted for dotted, alias in imports}
    stores = sorted({meanings[first] + rest for first, rest in _STORE.findall(code) if first in meanings})
    attributes = " ".join(sorted(set(_ATTRIBUTE.findall(code))))
    reached = " ".join(sorted({dotted or quoted for dotted, quoted in set(_REACHED.findall(code))}))
    return Outline(
        imports, " ".join(sorted(defined)), " ".join(methods), attributes, stores, switches_in(code), reached
    )


def _imports(code: str) -> Iterator[tuple[str, str]]:
    for found in _IMPORT.finditer(code):
        before = _FROM.fullmatch(code, code.rfind("\n", 0, found.start()) + 1, found.start())
        if before is None:
            continue
        module = (before[1] or "").replace(" ", "")
        prefix = module + "." * (module[-1:] not in ("", "."))
        for name, alias in _ALIAS.findall(found[1]):
            yield prefix + name, alias or name.partition(".")[0]
