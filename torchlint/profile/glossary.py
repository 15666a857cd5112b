"""What the names in a profile mean, and which rules find their causes."""

from __future__ import annotations

import re
from typing import NamedTuple

from torchlint import catalogue
from torchlint.errors import UsageError, suggestion
from torchlint.knowledge import ops
from torchlint.knowledge.ops import Cause
from torchlint.plan.text import paragraph


class Entry(NamedTuple):
    meaning: str
    """Follows the name, as the rest of a sentence."""
    codes: tuple[str, ...] = ()


_QUEUED = (
    "The CPU waits there until the GPU has done all that was queued, so its time in a profile is mostly that queued "
    "GPU work. Removing it gains only the time for which the GPU idles afterwards."
)
_SYNCS = ("TL101", "TL102", "TL103", "TL104", "TL106")
_UPLOADS = ("TL301", "TL302", "TL303", "TL304", "TL305", "TL306")
_BY_CAUSE = {
    Cause.READ: Entry(f"gives Python a value of a tensor, which is a sync on a GPU. {_QUEUED}", ("TL101", "TL103")),
    Cause.SHAPE: Entry(
        f"can sync to learn the shape of its result, which depends on the values. {_QUEUED}", ("TL104",)
    ),
    Cause.CHECK: Entry(f"can sync to check its input or an error code. {_QUEUED}", ("TL106",)),
}
# By a pattern for the name. The first that matches holds.
_ENTRIES = {
    "aten::(item|_local_scalar_dense)": Entry(
        "reads one number of a tensor into Python: `.item()`, `float(x)`, `if x`, formatting it, or using it as a size "
        "or an index. On a CPU tensor that is cheap, and many calls are of that kind. On a GPU it is a sync. "
        + _QUEUED,
        ("TL101", "TL103", "TL106", "TL201", "TL202"),
    ),
    "aten::is_nonzero": Entry(
        f"takes the truth of a tensor: `if x`, `while x`, `assert x` or `bool(x)`. On a GPU it is a sync. {_QUEUED}",
        ("TL103",),
    ),
    "aten::(to|_to_copy|copy_|type_as)": Entry(
        "moves or casts a tensor: `.to()`, `.cuda()`, `.cpu()`, `.float()`, autocast, or an op whose operands differ "
        "in dtype. With nothing to do it is nearly free, and a cast is one launch. A move between the CPU and the GPU "
        f"is a sync, unless it is `non_blocking`. {_QUEUED}",
        ("TL102", *_UPLOADS, "TL402"),
    ),
    "aten::(index|index_put_?|_index_put_impl_)": Entry(
        f"is `x[index]`, read or written. It syncs if the index is a mask, a list or a CPU tensor. {_QUEUED}",
        ("TL104", "TL106", "TL201"),
    ),
    "aten::(select|slice|as_strided|unbind)": Entry(
        "makes a view, as `x[i]` does, and launches nothing. Thousands of them point to a Python loop over a tensor.",
        ("TL201", "TL202"),
    ),
    "aten::(cat|stack)": Entry(
        "copies all its inputs into a new tensor. Growing a tensor that way in a loop takes quadratic time.", ("TL203",)
    ),
    "(cuda|hip|cu)(Stream|Event)Synchronize": Entry(
        "is where a sync spends its time. torch calls it for each read and each blocking copy, and for a stream's or "
        f"an event's `synchronize()`. {_QUEUED}",
        (*_SYNCS, "TL105"),
    ),
    "(cuda|hip|cu)(Device|Ctx)Synchronize": Entry(
        f"is `torch.cuda.synchronize()`. The last one in a trace is the profiler's own. {_QUEUED}", ("TL105", "TL601")
    ),
    r"(cuda|hip|cu)Memcpy\w*|Memcpy( .*)?": Entry(
        "copies memory: HtoD from the CPU to the GPU, DtoH back, DtoD within the GPU. Even `.item()` makes one. A copy "
        f"to or from pageable memory, which is not pinned, can block although it is named async. {_QUEUED}",
        ("TL101", "TL102", *_UPLOADS),
    ),
    r"(cuda|hip|cu)\w*Launch\w*": Entry(
        "queues work for the GPU, in about 5 µs. If these calls fill the profile, the ops are too many and too small. "
        "A single slow one loads its kernel, or waits because the queue is full.",
        ("TL201", "TL202", "TL204", "TL402", "TL503"),
    ),
    "(cuda|hip)(Free|Malloc)": Entry(
        "is torch's allocator going to the driver. That is usual in the first steps. Later it means `empty_cache()`, "
        "changing shapes or little free memory. Freeing waits for the GPU.",
        ("TL105", "TL501"),
    ),
    r"enumerate\(DataLoader\).*": Entry(
        "is the wait for the next batch. It costs time only while the GPU has nothing queued.", ("TL305",)
    ),
}
_LOOKS_LIKE_ONE = re.compile(r"aten::|(cuda|hip|cu)[A-Z]")


def explanation(name: str) -> list[str] | None:
    """None if the name is none of a profiler's."""
    entry = next((entry for pattern, entry in _ENTRIES.items() if re.fullmatch(pattern, name)), None) or _of_op(name)
    if entry is None and not _LOOKS_LIKE_ONE.match(name):
        return None
    find = f"torchlint profile TRACE --op {name}"
    if entry is None:
        hint = suggestion(name, (f"aten::{op}" for op in ops.FUNCTIONS | ops.METHODS))
        raise UsageError(f"{name} is no op or call that torchlint knows.{hint} To find its lines: {find}")
    lines = paragraph(f"`{name}` {entry.meaning}", later="")
    if entry.codes:
        lines += ("", "Rules that find its causes:")
    for info in map(catalogue.rules().__getitem__, entry.codes):
        lines += paragraph(f"{info.code}  {info.name}: {info.summary()}", "  ", " " * 9)
    if _LOOKS_LIKE_ONE.match(name):
        lines += ("", "To find the lines that lead to it:", f"  {find}")
        lines.append(f"  torchlint profile --op {name} -- python train.py")
    return lines


def _of_op(name: str) -> Entry | None:
    """What the table of ops says."""
    op = ops.row_of_aten(name.removeprefix("aten::")) if name.startswith("aten::") else ""
    if op in ops.WAITS:
        return _BY_CAUSE[ops.WAITS[op]]
    if op in ops.VIEWS | ops.NO_KERNEL:
        return Entry("launches no work for the GPU, unless it has to copy. It costs the CPU a few microseconds.")
    if op in ops.FUNCTIONS | ops.METHODS:
        return Entry(
            "queues its work and does not wait for it, if its tensor operands are on the GPU and its other arguments "
            "are Python numbers. Its CPU time is then that of a launch: look at how often it is called.",
            ("TL201", "TL204"),
        )
    return None
