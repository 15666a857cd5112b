"""How often a piece of code runs, and the words for why."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.project import context, questions
from torchlint.project.context import HeatCause, Hop, Level
from torchlint.project.summary import Spot
from torchlint.semantic.bindings.flow import runs_on_every_pass
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import ask
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.model.sites import Site
from torchlint.semantic.summary.options import is_optional
from torchlint.semantic.summary.records import records

_MOST_HOPS = 3


class Heat(NamedTuple):
    """The level alone. Its path is worked out only for a finding."""

    level: Level
    spot: Spot

    @property
    def is_hot(self) -> bool:
        return self.level >= Level.LOOP

    @property
    def is_cold(self) -> bool:
        return self.level <= Level.COLD


def heat(facts: Facts, node: cst.CSTNode) -> Heat:
    return _site_heat(facts, facts.site(node), node)


def scope_heat(facts: Facts, scope: Scope) -> Heat:
    return _site_heat(facts, Site(scope))


def _site_heat(facts: Facts, site: Site, node: cst.CSTNode | None = None) -> Heat:
    spot = records(facts).spot(site, node)
    return Heat(ask(facts, questions.level, spot), spot)


def is_called_through(facts: Facts, found: Heat) -> bool:
    """Whether the code is hot by its callers, and not by a loop or a name of its own."""
    return ask(facts, questions.is_called_through, found.spot)


def is_in_training(facts: Facts, found: Heat) -> bool:
    """Whether the code runs on every step, and nothing shows those steps to be only of inference."""
    return found.level is Level.STEP and not ask(facts, questions.only_infers, found.spot)


def needs_option(facts: Facts, found: Heat, node: cst.CSTNode) -> bool:
    """Whether an ordinary run of training passes the node by, here or on the way."""
    if is_optional(facts, node) and is_optional(
        facts, node, ask(facts, questions.flags_passed_on, found.spot.function)
    ):
        return True
    return ask(facts, questions.is_optional, found.spot)


def explain(facts: Facts, found: Heat, node: cst.CSTNode) -> tuple[str, tuple[Hop, ...]]:
    """Why the code is hot, as a sentence, with the places on the way from the cause. Nothing if it is not."""
    whole = ask(facts, questions.heat, found.spot)
    if not whole.is_hot:
        return "", ()
    why, path = _cause(facts, whole, node)
    return (f"{why}, but only if an option or a mode asks for it" if needs_option(facts, found, node) else why), path


def _cause(facts: Facts, whole: context.TracedHeat, node: cst.CSTNode) -> tuple[str, tuple[Hop, ...]]:
    cause, *calls = whole.path
    # A name is only a sign that something calls the function.
    runs = (
        "runs"
        if whole.is_certain
        and whole.cause not in (HeatCause.NAME, HeatCause.PUBLIC)
        and runs_on_every_pass(facts, node)
        else "can run"
    )
    each = "step" if whole.level is Level.STEP else "iteration"
    is_loop = whole.cause in (HeatCause.LOOP, HeatCause.COMPREHENSION)
    loop = "comprehension" if whole.cause is HeatCause.COMPREHENSION else "loop"
    way = [place_of(facts, hop) for hop in calls]
    way = way if len(way) <= _MOST_HOPS else [way[0], "...", way[-1]]
    by_way, path = (f", by way of {' > '.join(way)}", whole.path) if calls else ("", ())
    if whole.cause is HeatCause.REQUEST:
        return f"It {runs} for every request to `{cause.title}`{by_way}", path
    if whole.cause is HeatCause.PUBLIC:
        return f"It can run on every step of a program that calls the public `{cause.title}`{by_way}", path
    if not calls:
        if is_loop:
            return f"It {runs} on every {each} of the {loop} around it", ()
        # Nothing shows that the class is ever made.
        if runs == "runs":
            return f"`{cause.title}` runs on every step, wherever it is used", ()
        return f"It can run on every step, in `{cause.title}`, wherever that is used", ()
    start = f"of the {loop} at {place_of(facts, cause)}" if is_loop else f"of `{cause.title}`"
    return f"It {runs} on every {each} {start}{by_way}", path


def place_of(facts: Facts, hop: Hop) -> str:
    file = hop.file or facts.context.file or facts.filename
    cell = f":cell {hop.cell}" if hop.cell else ""
    return f"{file}{cell}:{hop.row}" if file else f"line {hop.row}"


def is_usual(facts: Facts, found: Heat, node: cst.CSTNode) -> bool:
    """Whether no option leads to the node and no `if` of its function stands before it. A small cost needs that."""
    branch = facts.tree.enclosing(node, cst.If)
    is_in_branch = (
        branch is not None
        and facts.site(branch).scope is facts.site(node).scope
        and facts.site(node).scope.parent is not None
    )
    return not is_in_branch and not needs_option(facts, found, node)
