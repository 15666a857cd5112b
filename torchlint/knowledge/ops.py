"""What torch's functions and tensor methods do. ops.txt has a row of words for each, and this says what they mean."""

from __future__ import annotations

import os
from collections import defaultdict
from enum import Enum, auto


class Returns(Enum):
    """The word after `gives=`."""

    SAME = auto()
    """A tensor of its input's dtype, under autocast too."""
    FLOAT = auto()
    """A floating tensor, which is float32 or float64 if its input is."""
    BOOL = auto()
    INDEX = auto()
    """An int64 tensor."""
    TENSOR = auto()
    """A tensor of a dtype that is not tracked."""
    PAIR = auto()
    """Values and their indices."""
    TENSORS = auto()
    NUMBER = auto()
    NONE = auto()
    OTHER = auto()


class Cause(str, Enum):
    """Why the host waits for the device: the word after `waits=`."""

    READ = "read"
    DOWNLOAD = "download"
    UPLOAD = "upload"
    SHAPE = "dynamic shape"
    CHECK = "error check"
    EXPLICIT = "explicit"


def _read_table() -> dict[str, dict[str, str]]:
    """For each word, the ops that have it, with what stands after its `=`."""
    columns: dict[str, dict[str, str]] = defaultdict(dict)
    with open(os.path.join(os.path.dirname(__file__), "ops.txt"), encoding="utf-8") as table:
        for name, *words in (line.replace("|", " ").split() for line in table if line[0] != "#"):
            for word in words:
                key, _, value = word.partition("=")
                if key[0] == "-":
                    del columns[key[1:]][name]
                else:
                    columns[key][name] = value
    return dict(columns)


_COLUMNS = _read_table()


def _having(*words: str) -> frozenset[str]:
    return frozenset(name for word in words for name in _COLUMNS[word])


def _parameters(word: str) -> dict[str, dict[str, int]]:
    """For `word=name:position,name`. One with no position is given by its name."""
    listed = {op: [part.partition(":") for part in text.split(",")] for op, text in _COLUMNS[word].items()}
    return {op: {name: int(position or 99) for name, _, position in parts} for op, parts in listed.items()}


def is_in_place(name: str) -> bool:
    """torch's convention, which holds beyond the table: in `nn.init`, and in programs' own functions."""
    return name.endswith("_") and not name.endswith("__")


# How it is spelled.
FUNCTIONS = _having("function")
METHODS = _having("method")
TENSOR_ONLY = _having("tensor-only")
"""Methods whose use is evidence of a tensor: ndarrays and Python's own types lack them."""
COMMON = _having("common")
"""Methods that strings, containers, loggers, images or tables have too, so that their use is evidence of nothing."""

# What it takes.
TAKES_ANYTHING = _having("any-input")
"""Functions whose first argument need not be a tensor."""
TAKES_NOTHING = _having("no-arguments")
"""Methods that take no positional argument, so that a namesake which is given one is not a tensor's."""
TAKES_MASK = _having("takes-mask")
TAKES_SIZES = _having("takes-sizes")
TAKES_FACTOR = _having("takes-factor")
"""Its `alpha` or `value` is a number. Like a size, a device tensor given for it is read."""
TAKES_VALUE = _parameters("takes-value")
"""These arguments are numbers, so that a device tensor in one is read."""

# What it gives. An in-place op gives its input, and has no entry.
RESULTS = {name: Returns[word.upper()] for name, word in _COLUMNS["gives"].items()}
POINTWISE = _having("pointwise")
"""Each element comes from those at its own position, once the operands are broadcast."""
MAY_FLOAT = _having("floats")
"""Pointwise ops that can make floats of integers, besides those that always give floats."""
KEEPS_SHAPE = _having("keeps-shape", "fills", "moves", "like")
KEEPS_RANK = _having("keeps-shape", "keeps-rank")
REDUCTIONS = _having("reduces")
"""They give a 0-dim tensor when no dimension is named."""
PRODUCTS = _having("product")
LAYERS = _having("layer")
"""Functions that do the work of a layer."""
JOINS = _having("join")
RANDOM = _having("random")
FOREACH = _having("foreach")
"""`torch._foreach_*` has a form of them for a list of tensors."""
MOVES = _having("moves")
METADATA = _having("metadata") | {"shape", "ndim", "dtype", "device", "is_cuda"}
"""The methods and attributes that read none of a tensor's elements."""

# What makes a tensor.
FACTORIES = _having("factory")
SIZED_FACTORIES = _having("sized")
"""Every positional argument is a size."""
LIKE_FACTORIES = _having("like")
NEW_FACTORIES = _having("new")
FROM_DATA = _having("from-data")
FILLS = _having("fills")
"""In-place methods that finish what a factory began."""

# What it does to memory.
VIEWS = _having("view")
"""The result shares its input's memory, unless the strides force a copy."""
MAY_SHARE = _having("view", "passes", "in-place")
"""With those that return their input where there is nothing to do."""
MAY_SHARE_ANY = _having("passes-any")
"""The result may share the memory of any argument."""
OVERLAPS = _having("overlaps")
"""Views in which several elements may be one."""
RESHAPES = _having("reshapes")
"""They give a tensor another shape in place."""
NO_KERNEL = _having("no-kernel")
"""Like views, they launch no work."""

# When the host waits for it.
WAITS = {name: Cause[word.upper()] for name, word in _COLUMNS["waits"].items()}
WAITS_UNLESS = _parameters("unless")
"""The parameter that spares the wait."""
WAITS_WHEN = _parameters("when")
"""It waits only if all of these are given."""
UNSEEN_WAITS = _COLUMNS["unseen"]
"""Whether it waits hangs on this, of its input, which code does not show."""
BACKWARD_WAITS = _having("backward-waits")
"""Its gradient looks for zeros."""
CHECKS_STD = _having("checks-std")
"""It waits to check a tensor that is given as `std`."""
UPLOADS_OPERANDS = _parameters("uploads")
"""It takes a host tensor for these beside device tensors, and makes a blocking upload of it, even of a 0-dim one."""
UNCHECKED_FORMS = _COLUMNS["instead"]
ATEN_WAITS = {aten: name for name, listed in _COLUMNS["aten"].items() for aten in listed.split(",")}
"""The ATen ops in which the tracer sees a wait, each with a row that leads to it."""


def waiting_for(cause: Cause) -> frozenset[str]:
    return frozenset(name for name, found in WAITS.items() if found is cause)


def row_of_aten(name: str) -> str:
    """The name under which the table would have an ATen op."""
    return ATEN_WAITS.get(name, name.replace("linalg_", "linalg."))
