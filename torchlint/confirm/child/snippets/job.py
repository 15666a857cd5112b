"""What the parent sends to the snippet process, and what comes back. Both sides import this, so it imports no torch."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from ....evidence.counts import Probe
from ..protocol import Trace, Watch
from ..timing import Timing

JOB_FILE = "job.pickle"
DEVICE_FILE = "device.txt"
REFUSAL_FILE = "refusal.txt"
OUTCOME_SUFFIX = ".outcome"

# The harness's functions, under names that no program uses.
SKIP = "__skip__"
"""`SKIP(label, reads, writes)` stands for a statement that was left out. Both are tuples of dotted names."""
INPUT = "__input__"
"""`INPUT(path)` stands for an expression that must not run."""
RETURN = "__return__"
"""`raise RETURN(value)` stands for `return`."""
LAPS = 3
"""How often a loop around the flagged statement goes round."""


class Sort(Enum):
    UNKNOWN = auto()
    TENSOR = auto()
    ARRAY = auto()
    LIST = auto()
    SHAPE = auto()
    INT = auto()
    FLOAT = auto()
    BOOL = auto()
    STRING = auto()
    NONE = auto()
    DEVICE = auto()
    DTYPE = auto()
    STAND_IN = auto()


class InputUse(Enum):
    """What the code does with a value."""

    DROPPED = auto()
    CALLED = auto()
    KEYED = auto()
    ITERATED = auto()
    ROWS = auto()
    """Indexed for parts that are tensors in their own right."""
    INDEX = auto()
    SIZE = auto()
    DIMENSION = auto()
    MASK = auto()
    SCALAR = auto()
    OPERAND = auto()
    """An argument of a torch function or of `@`."""
    DATA = auto()
    """What a constructor such as `torch.tensor` takes, or a member of it."""
    JOINED = auto()
    DEVICE = auto()
    DTYPE = auto()


@dataclass(slots=True)
class Hint:
    """What the analysis knows of an input, and what its uses suggest."""

    sort: Sort = Sort.UNKNOWN
    likely_tensor: bool = False
    on_host: bool = False
    dtypes: tuple[str, ...] = ()
    """All that it may have, likeliest first. Empty if that is not known."""
    rank: int | None = None
    needs_grad: bool = False
    least_rank: int = 0
    length: int | None = None
    cast_to: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    uses: set[InputUse] = field(default_factory=set)


@dataclass(frozen=True, slots=True)
class Variant:
    code: bytes
    """Marshalled, with the rows and columns that it has in its file."""
    imports: dict[str, str]


@dataclass(frozen=True, slots=True)
class Lifting:
    original: Variant
    fixed: Variant | None
    hints: dict[str, Hint]
    """By path: `x`, `self.weight`, `model()` for a call's result, `rows[]` for a member."""


class Rehearsal(NamedTuple):
    """What ran on the simulated device."""

    lifting: int
    choices: dict[str, int]
    failed_fix: str
    """The error of the fixed variant, if it had one."""


@dataclass(frozen=True, slots=True)
class Snippet:
    liftings: tuple[Lifting, ...]
    """Tried in turn. The first keeps most of the code around the finding, and so assumes least."""
    watch: Watch
    no_grad: bool = False
    default_device: bool = False
    calls: int = 1
    """How often it runs, for a cost that comes from calling its function again."""
    parameters: tuple[str, ...] = ()
    """The names that are new inputs on each call."""
    rehearsal: Rehearsal | None = None
    """CUDA is given nothing else: an index out of range would end its context, where the CPU only raises."""


@dataclass(frozen=True, slots=True)
class SnippetJob:
    device: str
    parent: int
    probes: tuple[Probe, ...]
    snippets: dict[int, Snippet]

    @property
    def is_rehearsed(self) -> bool:
        """Until then, it runs on the simulated device, whatever `device` turns out to be."""
        return any(snippet.rehearsal for snippet in self.snippets.values())


@dataclass(frozen=True, slots=True)
class FixOutcome:
    trace: Trace
    agrees: bool | None
    reason: str
    timings: tuple[Timing, ...] = ()


@dataclass(frozen=True, slots=True)
class SnippetOutcome:
    trace: Trace | None = None
    """None if the snippet ran on no inputs."""
    failure: str = ""
    assumptions: tuple[str, ...] = ()
    fix: FixOutcome | None = None
    rehearsal: Rehearsal | None = None
