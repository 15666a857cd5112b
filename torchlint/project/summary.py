"""All that the rest of a project may need to know of one file. It depends on no other file.

Functions, loops, calls, classes and terms refer to each other by their places in the summary's lists. Function 0 is
the module's own code.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum, IntFlag, auto
from typing import Any, NamedTuple

NOTHING = -1
"""In place of a loop, a class or a term: there is none, or it is not known."""

Term = Sequence[Any]
"""What an expression is made of. It is one of:

fact KIND PLACE IS_MASK HAS_GRAD ROLE TEXT   what the file itself knows: the fields of a `Fact`
container KIND ITEM ITEMS                    the term of any element, and of each where their number is known
import DOTTED, global NAME                   with leading dots if it is relative; a variable of the module
function N, class N, self N, super N         `self` and `super()` in class N
parameter FUNCTION NAME, result CALL
attribute TERM NAME, instance TERM           `instance` is what an annotation promises
object TERM                                  the same, if it is an object; a tensor would have been moved or cast
item TERM POSITION, any TERM...              the position may be None
"""


class FunctionKind(str, Enum):
    """What a function's name, class, decorators and file say of how often it runs."""

    PLAIN = ""
    NEVER = "never"
    """A test, a debugging aid, or named by the `cold` setting."""
    ONCE = "once"
    """No caller can make it hot: a constructor, a cached function, part of a dataset."""
    HOOK = "hook"
    """A framework calls it on every step, or the `hot` setting says so."""
    STEP = "step"
    """Its name is a step's."""
    SET_UP = "set-up"
    COMPUTES = "computes"
    """Its name is that of set-up or of an input pipeline, but steps do such work too."""


class Effects(IntFlag):
    TRAINS = auto()
    """It takes a gradient, or steps an optimizer."""
    UPDATES = auto()
    """It steps an optimizer."""
    RUNS_MODEL = auto()
    RUNS_SAME_MODEL = auto()
    """On each pass through its loop or function, as a loop over layers does not."""
    STEPS = auto()
    """It steps an environment or a sampler, whose `step` takes arguments."""
    REGISTERS_HOOK = auto()
    WAITS = auto()
    UPLOADS = auto()
    WRAPS = auto()
    """It puts a model under `DistributedDataParallel`."""
    HOLDS_STEP_LOOP = auto()
    HOLDS_BATCH_LOOP = auto()
    """A step loop that trains or reads a loader."""


class Spot(NamedTuple):
    function: int
    loop: int = NOTHING
    cooling: str = ""
    """The name of a `Cooling`, between the loop, or else the function's start, and here."""


class Function(NamedTuple):
    name: str
    title: str
    row: int
    owner: int
    nature: str
    is_private: bool
    is_property: bool
    is_evaluation_hook: bool
    is_opaque: bool
    """`torch.compile` does not look inside it."""
    positional: Sequence[str]
    """Without `self`."""
    parameters: Mapping[str, Sequence[Any]]
    """For each, the kind that the file takes it for, and the term of its annotation."""
    result: int


class Loop(NamedTuple):
    spot: Spot
    row: int
    is_certain: bool
    """It starts on every pass through what is around it."""
    is_optional: bool
    """Only if an option asks for it."""
    form: str
    """`for`, `while` or `comprehension`."""
    reads_loader: bool
    counts_epochs: bool
    is_short: bool
    iterable: int


class Call(NamedTuple):
    spot: Spot
    does: int
    row: int = 0
    is_unconditional: bool = False
    is_certain: bool = False
    """No early exit can pass it by either."""
    is_optional: bool = False
    grad_mode: str = ""
    name: str = ""
    spelled: str = ""
    """The callee as it is written, which names the call within its function whatever a fix moves."""
    target: int = NOTHING
    local: Sequence[int] = ()
    """The functions of the file that it runs."""
    args: Sequence[int] = ()
    keywords: Mapping[str, int] = {}
    """With `*` among them if some arguments are unpacked."""
    handed: Sequence[Sequence[Any]] = ()
    """The name and the term of each argument that may be a function."""
    guards: Sequence[int] = ()
    """The calls whose results must be true for it to run."""
    gives: str = ""
    """The kind that the file takes the result for, if it is used and other files might know better."""
    is_eager: bool = False
    """A test keeps it out of compiled code."""
    follows_eval: bool = False
    """A model has just been put in `eval()` mode."""
    losses: Sequence[int] = ()
    """The positions of the arguments that the same pass backpropagates, if what gets them outlasts that pass."""
    is_used: bool = True
    """False if it is a statement of its own, which drops the result."""


class Compiler(NamedTuple):
    """A use of `torch.compile`."""

    target: int
    row: int
    is_certain: bool
    fullgraph: bool
    is_dynamic: bool


class Class(NamedTuple):
    name: str
    bases: Sequence[int]
    methods: Mapping[str, int]
    attributes: Mapping[str, int]
    is_module: bool


class Summary(NamedTuple):
    functions: Sequence[Function] = ()
    loops: Sequence[Loop] = ()
    calls: Sequence[Call] = ()
    classes: Sequence[Class] = ()
    compilers: Sequence[Compiler] = ()
    terms: Sequence[Term] = ()
    variables: Mapping[str, int] = {}
    loaders: Sequence[int] = ()
    """For each `DataLoader` that it makes, the function that does."""
    cells: Sequence[Sequence[int]] = ()
    """For each cell of a notebook, the row before its first, and its number."""
    captures: Sequence[Sequence[int]] = ()
    """The term of each thing that it scripts, traces or exports, with the `Capture`."""

    @classmethod
    def from_json(cls, parts: Sequence[Any]) -> Summary:
        functions, loops, calls, classes, compilers, *rest = parts
        return cls(
            [Function(*row) for row in functions],
            [Loop(Spot(*spot), *row) for spot, *row in loops],
            [Call(Spot(*spot), *row) for spot, *row in calls],
            [Class(*row) for row in classes],
            [Compiler(*row) for row in compilers],
            *rest,
        )
