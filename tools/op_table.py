"""Brings torchlint/knowledge/ops.txt up to date with the installed torch: `python tools/op_table.py`.

It rewrites the middle column, adds a row for each new tensor method and function of `linalg` and `fft`, and keeps the
last column as it is.
"""

from __future__ import annotations

from collections import defaultdict
from functools import reduce
from pathlib import Path
from typing import Any

import torch
import torchgen.gen  # type: ignore[import-untyped]

TABLE = Path(__file__).resolve().parent.parent / "torchlint" / "knowledge" / "ops.txt"
_TAGS = {
    "inplace_view": "reshapes",
    "maybe_aliasing_or_mutating": "passes",
    "nondeterministic_seeded": "random",
    "reduction": "reduces",
    "dynamic_output_shape": "waits=shape",
    "data_dependent_output": "waits=read",
}
_NAMESPACES = ("linalg", "fft")


def schemas() -> dict[str, list[Any]]:
    """The overloads of each op, by its name in Python, without those that take `out=`."""
    folder = Path(torchgen.__file__).parent / "packaged" / "ATen" / "native"
    parsed = torchgen.gen.parse_native_yaml(str(folder / "native_functions.yaml"), str(folder / "tags.yaml"))
    found = defaultdict(list)
    for overload in parsed.native_functions:
        name = str(overload.func.name.name)
        if not overload.func.is_out_fn():
            found[name.replace("_", ".", 1) if name.partition("_")[0] in _NAMESPACES else name].append(overload)
    return found


def spellings(name: str) -> list[str]:
    owners = {"function": torch, "method": torch.Tensor}
    parts = name.split(".")
    return [word for word, top in owners.items() if callable(reduce(lambda a, b: getattr(a, b, None), parts, top))]


def derived(name: str, overloads: list[Any]) -> list[str]:
    words = spellings(name)
    if not overloads:
        return words
    results = [result for overload in overloads for result in overload.func.returns]
    arguments = [[str(argument.type) for argument in overload.func.arguments.flat_all] for overload in overloads]
    aliases = {result.annotation.is_write for result in results if result.annotation}
    words += ["in-place"] if True in aliases else [f"gives={_result(overloads)}", *["view"] * len(aliases)]
    if "function" in words and any(types[:1] != ["Tensor"] for types in arguments):
        words.append("any-input")
    if "method" in words and all(types == ["Tensor"] for types in arguments):
        words.append("no-arguments")
    if True not in aliases and all("pointwise" in overload.tags for overload in overloads):
        is_unary = all(types[0] == "Tensor" and "Tensor" not in "".join(types[1:]) for types in arguments)
        words += ["pointwise", *["keeps-shape"] * is_unary]
    return words + [word for tag, word in _TAGS.items() if any(tag in overload.tags for overload in overloads)]


def _result(overloads: list[Any]) -> str:
    results = [overload.func.returns for overload in overloads]
    if any([result.name for result in returns] == ["values", "indices"] for returns in results):
        return "pair"
    types = {",".join(str(result.type) for result in returns) for returns in results}
    if "Tensor" in types:
        return "tensor"
    if any(name.startswith("Tensor") for name in types):
        return "tensors"
    return "none" if types == {""} else "number" if types & {"bool", "int", "float", "Scalar", "SymInt"} else "other"


def current(text: str) -> str:
    lines, known = text.splitlines(), schemas()
    rows = [[cell.strip() for cell in line.split("|")] for line in lines if not line.startswith("#")]
    stated = {name: words for name, _, words in rows}
    for name in known:
        is_wanted = "method" in spellings(name) or ("." in name and "function" in spellings(name))
        if is_wanted and not name.rpartition(".")[2].startswith("_"):
            stated.setdefault(name, "")
    table = (f"{name:29} | {' '.join(derived(name, known[name])):64} | {stated[name]}" for name in sorted(stated))
    return "".join(f"{line.rstrip()}\n" for line in (*(line for line in lines if line.startswith("#")), *table))


if __name__ == "__main__":
    TABLE.write_text(current(TABLE.read_text(encoding="utf-8")), encoding="utf-8")
