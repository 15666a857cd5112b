"""What the rest of a project, its tests included, may do to a file's code. Here doubt counts against a fix."""

from __future__ import annotations

import libcst as cst

from torchlint.knowledge.patches import ANY_NAME, replacing
from torchlint.knowledge.switches import Switch
from torchlint.knowledge.versions import SINCE, lacking
from torchlint.project import questions
from torchlint.project.modules import OTHER_CODE, UNREAD_CODE
from torchlint.semantic.bindings.variables import owner
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import ask, number, own_switches


def is_whole_project(facts: Facts) -> bool:
    """Whether the file holds every caller and every subclass that the project has."""
    return not ask(facts, questions.is_around, OTHER_CODE)


def has_unread_code(facts: Facts) -> bool:
    return ask(facts, questions.is_around, UNREAD_CODE)


def is_seen_elsewhere(facts: Facts, switch: Switch) -> bool:
    return ask(facts, questions.is_around, switch.name)


def may_be_elsewhere(facts: Facts, switch: Switch) -> bool:
    """Whether another file has the switch, or was not read."""
    return is_seen_elsewhere(facts, switch) or has_unread_code(facts)


def is_seen_anywhere(facts: Facts, switch: Switch) -> bool:
    return switch.name in own_switches(facts) or is_seen_elsewhere(facts, switch)


def may_be_anywhere(facts: Facts, switch: Switch) -> bool:
    return is_seen_anywhere(facts, switch) or has_unread_code(facts)


def is_replaced(facts: Facts, name: str) -> bool:
    """Whether the project puts its own code in place of torch's function or tensor method of this name."""
    own = own_switches(facts)
    return replacing(name) in own or replacing(ANY_NAME) in own or ask(facts, questions.is_around, replacing(name))


def is_too_new(facts: Facts, name: str) -> bool:
    """Whether the project asks for a torch that lacks this function or keyword."""
    return name in SINCE and ask(facts, questions.is_around, lacking(name))


def may_be_replaced(facts: Facts) -> bool:
    """Whether another file replaces parts of torch whose names it does not spell out."""
    return ask(facts, questions.is_around, replacing(ANY_NAME))


def is_misdeclared(facts: Facts, source: cst.BaseExpression) -> bool:
    """Whether this is a parameter for a tensor or a device, and another file passes it something else."""
    parameter = facts.tree.parent(source)
    if type(parameter) is not cst.Param or parameter.name is not source:
        return False
    return parameter.name.value in ask(facts, questions.misdeclared, number(facts, owner(facts, source)))
