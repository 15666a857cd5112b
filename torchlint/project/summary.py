"""All that the rest of a project may need to know of one file. It depends on no other Python file.

Its parts refer to each other by their places in the summary's lists. Function 0 is the module's own code, and the
lambdas come last.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from torchlint.project.terms import NOTHING, Term
from torchlint.symbols import Symbol, auto
from torchlint.values import Value


class FunctionKind(Symbol):
    """What a function's name, class, decorators and file say of how often it runs."""

    PLAIN = auto()
    NEVER = auto()
    """A test, or named by the `cold` setting."""
    CACHED = auto()
    """A decorator keeps its results, so no caller can make it hot."""
    CONSTRUCTOR = auto()
    """It is cold, unless a step makes the object on every pass."""
    HOOK = auto()
    """A framework calls it on every step, or the `hot` setting says so."""
    HANDLER = auto()
    """A server calls it for each request. It is a step if it leads to a run of a model."""
    STEP = auto()
    """Its name is a step's."""
    SET_UP = auto()
    """Its name is that of code which loads, saves, reports or debugs. A condition before its call seldom holds."""
    COMPUTES = auto()
    """Names make it a conversion, or part of an input pipeline or a debugging aid, but steps do such work too."""


class Effects(IntEnum):
    """Bits, which are combined as plain ints."""

    TRAINS = 1 << 0
    """It takes a gradient, or steps an optimizer."""
    UPDATES = 1 << 1
    """It steps an optimizer."""
    RUNS_MODEL = 1 << 2
    RUNS_SAME_MODEL = 1 << 3
    """On each pass through its loop or function, as a loop over layers does not."""
    STEPS = 1 << 4
    """It steps an environment or a sampler, whose `step` takes arguments."""
    REGISTERS_HOOK = 1 << 5
    WAITS = 1 << 6
    UPLOADS = 1 << 7
    WRAPS = 1 << 8
    """It puts a model under `DistributedDataParallel`."""
    HOLDS_STEP_LOOP = 1 << 9
    HOLDS_BATCH_LOOP = 1 << 10
    """A step loop that trains or reads a loader."""
    REGISTERS_HANDLER = 1 << 11


class Traits(IntEnum):
    """Bits for what a function's or a class's body holds anywhere, whether or not every run gets there."""

    IS_DISTRIBUTION = 1 << 0
    """It derives from one of torch's distributions that validate their arguments."""
    SKIPS_VALIDATION = 1 << 1
    """It passes `validate_args=False`."""
    MAKES_STATE = 1 << 2
    """It makes a parameter, a buffer, or a module that has one."""
    DECODES = 1 << 3
    """It reads or transforms a sample."""
    USES_GPU = 1 << 4
    IS_INDEXED = 1 << 5
    """It has `__getitem__`."""
    ITERATES = 1 << 6
    """It is an iterable-style dataset."""
    SPLITS_WORK = 1 << 7
    """It asks which worker it runs in."""
    EDITS_SELF = 1 << 8
    """It changes its object, and is no constructor."""
    KEEPS_STATE = 1 << 9
    """It does so other than to fill an attribute on first use."""
    KEEPS_HANDLE = 1 << 10
    """Its object keeps an open file, an iterator or a random state."""
    KEEPS_LAMBDA = 1 << 11
    NEEDS_ITS_PROCESS = 1 << 12
    """It reads one of a module's `bound_variables`."""
    HAS_CACHE = 1 << 13
    """One of its methods fills an attribute if that is empty."""
    IS_MODULE = 1 << 14
    HAS_INSTALLED_BASE = 1 << 15
    """It derives from the trainer or the engine of an installed library."""
    INFERS = 1 << 16
    """It runs a model, or calls something that is named for doing so."""
    IS_UNMENTIONED = 1 << 17
    """It stands at the top of its file, which has its name nowhere else. No decorator or setting speaks of it."""


class Gist(IntEnum):
    """All that a small helper does, or all that it does with one of its parameters."""

    WAITS = 0
    FREES = 1
    """It empties the cache or collects garbage."""
    FREES_FOR_MANY = 2
    """It does so for several callers."""
    COMPUTES = 3
    """Elementwise work, which has a form for lists of tensors."""
    CUTS_FIRST = 4
    """It takes the first few along the first dimension, as `x[:k]` does."""
    CUTS_SECOND = 5
    CUTS_LAST = 6
    SENDS = 7
    """It makes a blocking collective of it."""


class Cooling(Symbol):
    INTERVAL = auto()
    """Now and then: under `i % n`, on the first call, when a cache is filled. A step loop under it is hot again."""
    ASIDE = auto()
    """Not in a normal run: an error path, a debug flag, an export, another backend."""
    EXIT = auto()
    """On the way out of the innermost loop."""


class GradMode(Symbol):
    INHERITED = auto()
    OFF = auto()
    UNSURE = auto()
    """Set by a flag, or by a context that cannot be seen."""
    ON = auto()


class Spot(NamedTuple):
    """A place in the code, by all that decides how often it runs."""

    function: int
    loop: int = NOTHING
    cooling: Cooling | None = None
    """A guard between the loop, or else the function's start, and here."""
    condition: int = NOTHING
    """The innermost of those that it stands under."""
    in_lambda: int = NOTHING


IS_TENSOR = ("isinstance(_, Tensor)",)
"""As the `literals` of a condition, it stands for that test."""


class Condition(NamedTuple):
    """What must hold of a flag, or of a call's result, for a branch to run."""

    outer: int
    function: int
    spelled: str
    """The test and its outcome as text, which names it within its function whatever a fix moves."""
    term: int
    literals: Sequence[str | bool | None]
    """The test asks whether the term is one of these. With none, it asks whether it is true. See `IS_TENSOR`."""
    outcome: bool


class Input(NamedTuple):
    """A parameter."""

    known: Value
    """What its own file takes it for."""
    annotation: int = NOTHING
    default: int = NOTHING


class Function(NamedTuple):
    name: str
    title: str = ""
    row: int = 1
    kind: FunctionKind = FunctionKind.PLAIN
    inputs: Mapping[str, Input] = {}
    """Without `self`, and with `*` and `**` if it takes further arguments."""
    positional: Sequence[str] = ()
    result: int = NOTHING
    owner: int = NOTHING
    takes_self: bool = False
    is_private: bool = False
    is_property: bool = False
    is_evaluation_hook: bool = False
    is_opaque: bool = False
    """`torch.compile` does not look inside it."""
    traits: int = 0
    gists: Sequence[tuple[int, str]] = ()
    """Each `Gist`, with the name of its parameter if it has one."""


class Unit(Symbol):
    """What each pass through a loop is for."""

    LAYER = auto()
    PARAMETER = auto()
    SAMPLE = auto()
    TOKEN = auto()
    PASS = auto()
    """The loop counts, and nothing shows what."""


class LoopRecord(NamedTuple):
    spot: Spot
    row: int
    is_certain: bool
    """It starts on every pass through what is around it."""
    is_optional: bool
    """Only if an option asks for it."""
    is_while: bool
    is_comprehension: bool
    reads_loader: bool
    counts_epochs: bool
    is_short: bool
    iterable: int
    unit: Unit | None
    counts_steps: bool
    """Its header names tokens, time steps or the like."""
    starts_up: bool
    """It warms up, or captures CUDA graphs."""


class Manner(Symbol):
    CALLS = auto()
    READS = auto()
    """It reads an attribute, which runs code if that is a property."""
    IMPLIES = auto()
    """A subscript, an operator or `with`, which run a special method of an object that has one."""
    BINDS = auto()
    """`functools.partial`, which passes arguments and runs nothing yet."""
    DECORATES = auto()


class CallRecord(NamedTuple):
    spot: Spot
    effects: int = 0
    target: int = NOTHING
    manner: Manner = Manner.CALLS
    name: str = ""
    spelled: str = ""
    """The callee as it is written, which names the call within its function whatever a fix moves."""
    row: int = 0
    is_unconditional: bool = False
    is_certain: bool = False
    """No early exit can pass it by either."""
    is_optional: bool = False
    is_eager: bool = False
    """A test keeps it out of compiled code."""
    grad_mode: GradMode = GradMode.INHERITED
    follows_eval: bool = False
    """A model has just been put in `eval()` mode."""
    args: Sequence[int] = ()
    """Those before any `*rest`."""
    keywords: Mapping[str, int] = {}
    """With `*` and `**` for what it unpacks, and `@` for the object whose method is a decorator."""
    handed: Sequence[int] = ()
    """The arguments that may be functions."""
    losses: Sequence[int] = ()
    """The positions of the arguments that the same pass backpropagates, if what gets them outlasts that pass."""
    gives: Value | None = None
    """What the file takes the result for, if it is used and other files might know better."""
    is_used: bool = True
    """False if it is a statement of its own, which drops the result."""


class Store(NamedTuple):
    """An assignment to an attribute of an object whose class the file does not have, or into a container."""

    owner: int
    name: str
    """For an item, its key, if that is a literal string."""
    value: int
    is_item: bool = False


class Probe(NamedTuple):
    """An expression at which a finding could arise, if the project shows more of it than its file does."""

    function: int
    term: int
    known: Value
    is_index: bool


class Compiler(NamedTuple):
    """A use of `torch.compile`."""

    target: int
    row: int
    is_certain: bool
    fullgraph: bool
    is_dynamic: bool


class Captured(NamedTuple):
    """Something that is scripted, traced or exported."""

    target: int
    how: int
    """A `Capture`."""


class Recording(NamedTuple):
    """A capture of a CUDA graph."""

    row: int
    calls: Sequence[int]
    """The calls that its block makes whenever it runs."""
    targets: Sequence[int]
    """The terms of the functions and modules that it is given."""


class ClassRecord(NamedTuple):
    name: str
    instance: Value
    """What kind of thing its instances are."""
    bases: Sequence[int]
    methods: Mapping[str, int]
    attributes: Mapping[str, int]
    fields: Mapping[str, int]
    """The annotations of those that its body declares, in the order in which a generated constructor takes them."""
    is_protocol: bool
    traits: int = 0


class Summary(NamedTuple):
    functions: Sequence[Function] = ()
    loops: Sequence[LoopRecord] = ()
    calls: Sequence[CallRecord] = ()
    classes: Sequence[ClassRecord] = ()
    terms: Sequence[Term] = ()
    conditions: Sequence[Condition] = ()
    stores: Sequence[Store] = ()
    compilers: Sequence[Compiler] = ()
    captures: Sequence[Captured] = ()
    recordings: Sequence[Recording] = ()
    probes: Sequence[Probe] = ()
    variables: Mapping[str, int] = {}
    imports: Sequence[str] = ()
    """The dotted names of all that it takes from modules other than the usual libraries."""
    loaders: Sequence[int] = ()
    """For each `DataLoader` that it makes, the function that does."""
    cells: Sequence[tuple[int, int]] = ()
    """For each cell of a notebook, the row before its first, and its number."""
    bound_variables: Sequence[str] = ()
    """The variables that belong to one process: handles, and those that only a script's own run sets."""
    suspects: Sequence[int] = ()
    """The functions that have a finding when the file stands alone, or would have one if they were hot."""
    only_read: str = ""
    """The attributes and variables of modules that it neither edits nor hands out, with a space between them."""
    timed: Sequence[int] = ()
    """The context managers of the `with` blocks that end with work queued on the device."""
    downloads: Sequence[int] | None = None
    """The functions that may leave a download in flight. None if that cannot be told."""
    keeps_sparse_tensors: bool = False
    """Whether it makes sparse tensors, and none leaves the function that makes it."""

    @property
    def is_test(self) -> bool:
        return bool(self.functions) and self.functions[0].kind is FunctionKind.NEVER


class Asked(NamedTuple):
    """One of `questions`, with the answer that the file got when it stood alone."""

    question: str
    arguments: tuple[Spot | int | str, ...]
    answer: object
