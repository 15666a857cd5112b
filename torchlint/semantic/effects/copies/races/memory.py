"""The state of a walk: stand-ins for objects, what holds each, and the copies in flight."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import libcst as cst

from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Class, Scope
from torchlint.symbols import Symbol, auto
from torchlint.values import Place

_MOST_STEPS = 50_000
_MOST_OBJECTS = 32


class TooLong(Exception):
    """The walk has used up its steps. What it found until then stands."""


class Memory(Symbol):
    UNKNOWN = auto()
    PAGEABLE = auto()
    PINNED = auto()


class Key(Symbol):
    """Indices and slots that no value stands for."""

    WHOLE = auto()
    """`[:]`"""
    START = auto()
    """`[:n]`"""
    ITEMS = auto()
    """All that a container holds."""


class Ring(NamedTuple):
    """`i % n`, which comes round to the same index."""

    spelling: Hashable


@dataclass(eq=False, slots=True)
class Thing:
    """One object, made when the walk passed some expression."""

    memory: Memory = Memory.UNKNOWN
    key: Hashable = None
    """A literal's value, or else what is equal for two things that are the same index."""
    cls: Class | None = None
    is_container: bool = False
    is_mapping: bool = False
    """A container that gives its keys when it is iterated over."""
    is_uniform: bool = False
    """A container of which any index gives one of the items that the walk has seen."""
    is_unseen: bool = False
    """It comes from unseen code, which may run again as it is iterated over."""
    is_side_stream: bool = False
    hook: tuple[Scope, Conditions] | None = None
    """A model's forward hook, with the conditions under which it was registered."""
    columns: tuple[Objects, ...] = ()
    """What `zip` or `enumerate` takes an item from, for each of its own."""
    generator: Callable[[Callable[[Objects], None]], object] | None = None
    """Runs its body, and hands over each thing that it yields."""


class Part(NamedTuple):
    """A thing, or a view of it."""

    thing: Thing
    path: tuple[Hashable, ...] = ()
    is_array: bool = False
    may_be_copy: bool = False
    """After a cast, or with gaps, which torch uploads by way of a temporary."""

    def overlaps(self, other: Part) -> bool:
        pairs = zip(self.path, other.path, strict=False)
        return self.thing is other.thing and all(
            a == b or Key.WHOLE in (a, b) or {a, b} == {Key.START, 0} for a, b in pairs
        )


Objects = tuple[Part, ...]
"""What an expression may be, on the paths that lead to it."""
Conditions = frozenset[tuple[Hashable, bool]]


def new(thing: Thing | None = None) -> Objects:
    return (Part(thing or Thing()),)


def either(choices: Iterable[Objects]) -> Objects:
    return tuple(dict.fromkeys(chain.from_iterable(choices)))[-_MOST_OBJECTS:]


def key_of(objects: Objects) -> Hashable:
    """What the objects stand for when they are used as an index: a literal, if they all have the same one."""
    keys = {part.thing if part.thing.key is None else part.thing.key for part in objects}
    return keys.pop() if len(keys) == 1 else objects


def narrowed(objects: Objects, *keys: Hashable) -> Objects:
    return tuple(part._replace(path=(*part.path, *keys)) for part in objects)


def is_memory(objects: Objects) -> bool:
    """Whether it may be a tensor or an array that the walk saw made on the CPU."""
    return any(part.thing.memory is not Memory.UNKNOWN for part in objects)


@dataclass(eq=False, slots=True)
class Flight:
    copy: Call
    part: Part
    is_download: bool
    is_exact: bool
    """The memory is not one of several that take turns."""
    conditions: Conditions
    lap: int
    is_aside: bool
    """It is on a side stream, and no stream has been told to wait since."""
    is_recorded: bool = False
    """An event or a stream has been noted since, which other code may wait for."""
    as_array: cst.CSTNode | None = None
    """The call of `numpy()` that has handed it to code which cannot wait."""


class Race(NamedTuple):
    node: cst.CSTNode
    """The read or the edit."""
    copy: Call
    is_download: bool


@dataclass(slots=True)
class State:
    slots: dict[tuple[Thing, Hashable], Objects] = field(default_factory=dict)
    """Variables by frame, attributes by object, and items by container."""
    flights: tuple[Flight, ...] = ()
    landed: frozenset[Flight] = frozenset()
    """Those that a wait has ended, on any path."""
    conditions: Conditions = frozenset()
    is_live: bool = True

    def fork(self) -> State:
        return State(dict(self.slots), self.flights, self.landed, self.conditions, self.is_live)

    def join(self, other: State) -> State:
        if not (self.is_live and other.is_live):
            return self if self.is_live else other
        slots = self.slots | other.slots
        differing = {slot: (ours, slots[slot]) for slot, ours in self.slots.items() if slots[slot] is not ours}
        lost = {part for ours, theirs in differing.values() for part in ours if part not in theirs}
        # Where one path swaps two buffers, neither variable tells which it holds.
        swapped = {part for ours, theirs in differing.values() for part in theirs if part not in ours} & lost
        for slot, choices in differing.items():
            slots[slot] = tuple(part for part in either(choices) if part not in swapped) or new()
        landed = self.landed | other.landed
        flights = (flight for flight in dict.fromkeys(self.flights + other.flights) if flight not in landed)
        return State(slots, tuple(flights), landed, self.conditions & other.conditions)


@dataclass(slots=True)
class Exit:
    """The states in which a function, a loop or one pass of it is left."""

    states: list[State] = field(default_factory=list)
    results: list[Objects] = field(default_factory=list)


class Walk:
    def __init__(
        self,
        facts: Facts,
        state: State,
        frames: dict[Scope, Thing],
        involved: set[Scope],
        run_block: Callable[[Walk, cst.CSTNode], None],
    ) -> None:
        self.facts, self.state, self.frames = facts, state, frames
        self.involved = involved
        """The functions that lead to a copy or to its memory. Others matter only while one is in flight."""
        self.run_block = run_block
        """How an expression runs the statements of what it calls."""
        self.stack = [facts.tables.definitions.module]
        self.exits: dict[type[cst.CSTNode], list[Exit]] = {cst.Return: [], cst.Break: [], cst.Continue: []}
        self.consumers: dict[Scope, Callable[[Objects], None]] = {}
        self.streams: list[Objects] = []
        """Those of the `with` blocks that are open."""
        self.lap = 0
        """Grows when code is run again."""
        self.seldom_landed: dict[Flight, Conditions] = {}
        """Flights that a wait ends only every n steps, with the conditions around that test."""
        self.finished: set[Scope] = set()
        self.races: dict[int, Race] = {}
        self._steps = 0

    def step(self, count: int = 1) -> None:
        self._steps += count
        if self._steps > _MOST_STEPS:
            raise TooLong

    def is_on_cpu(self, node: cst.CSTNode | None, objects: Objects) -> bool:
        return is_memory(objects) or self.facts.value(node).place is Place.HOST

    def items(self, objects: Objects) -> Objects:
        return either(self.state.slots.get((part.thing, Key.ITEMS), ()) for part in objects)

    def put(self, container: Objects, key: Hashable, objects: Objects) -> None:
        for thing, *_ in container:
            slots, thing.is_container = self.state.slots, True
            replaced = slots.get((thing, ("item", key)), ()) if key != -1 else ()
            kept = tuple(part for part in slots.get((thing, Key.ITEMS), ()) if part not in replaced)
            slots[thing, ("item", key)], slots[thing, Key.ITEMS] = objects, either((kept, objects))

    def container(self, entries: Iterable[tuple[Hashable, Objects]], is_mapping: bool = False) -> Objects:
        made = new(Thing(is_container=True, is_mapping=is_mapping, is_uniform=True))
        for key, objects in entries:
            self.put(made, key, objects)
        return made

    def start(self, copy: Call, memory: Objects, is_download: bool) -> None:
        state = self.state
        for part in memory:
            if part.thing.memory is Memory.PINNED and not part.may_be_copy:
                is_exact = len(memory) == 1 and not any(type(key) is Ring for key in part.path)
                is_aside = bool(self.streams) and all(each.thing.is_side_stream for each in self.streams[-1])
                state.flights += (Flight(copy, part, is_download, is_exact, state.conditions, self.lap, is_aside),)

    def wait(self) -> None:
        state = self.state
        if state.flights:
            state.flights, state.landed = (), state.landed.union(state.flights)

    def wait_for_stream(self) -> None:
        """A read or a blocking copy, which waits for the current stream alone."""
        state = self.state
        left = tuple(flight for flight in state.flights if flight.is_aside and not self.streams)
        state.flights, state.landed = left, state.landed.union(each for each in state.flights if each not in left)

    def touch(self, node: cst.CSTNode, objects: Objects, edits: bool = False) -> bool:
        """The CPU reads or edits them. It gives whether that is a race."""
        flight = next(self.flights_on(objects, edits), None)
        if flight is not None:
            self.races.setdefault(id(node), Race(node, flight.copy, flight.is_download))
            flight.as_array = None
        return flight is not None

    def flights_on(self, objects: Objects, edits: bool = False) -> Iterator[Flight]:
        if not self.state.flights:
            return
        parts = objects if edits else (*objects, *self.items(objects), *self.items(self.items(objects)))
        for flight in self.state.flights:
            shared = (part for part in parts if flight.is_download or (edits and not part.may_be_copy))
            if any(map(flight.part.overlaps, shared)) and self._can_meet(flight):
                yield flight

    def _can_meet(self, flight: Flight) -> bool:
        """Whether one run takes both the copy's branches and these. Two unrelated tests may exclude each other."""
        here = self.state.conditions
        if flight in self.seldom_landed:
            return here | flight.conditions <= self.seldom_landed[flight]
        # In a later pass, a branch may be one that only the first takes.
        return here <= flight.conditions or (flight.conditions <= here and flight.lap >= self.lap)

    def blame_arrays(self) -> None:
        """Where no seen code follows, an array of a download that is still in flight has been handed out too early."""
        for flight in self.state.flights:
            if flight.as_array is not None and not flight.is_recorded:
                self.races.setdefault(id(flight.as_array), Race(flight.as_array, flight.copy, True))
