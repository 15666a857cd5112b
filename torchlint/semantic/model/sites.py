"""The surroundings of a piece of code: its function, its loops, its guards and its grad mode."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import libcst as cst

from torchlint.project.summary import Cooling, GradMode
from torchlint.semantic.model.scopes import Scope


class Site(NamedTuple):
    scope: Scope
    loop: Loop | None = None
    cooling: Cooling | None = None
    """A guard between the innermost loop, or else the function's start, and here."""
    grad_mode: GradMode = GradMode.INHERITED
    default_device: bool = False
    """Whether factories create on a device here."""

    def cooled(self, cooling: Cooling | None) -> Site:
        return self if cooling is None or self.cooling is Cooling.ASIDE else self._replace(cooling=cooling)

    def loops(self) -> list[Loop]:
        """The loops around it in its function, innermost first."""
        found, loop = [], self.loop
        while loop is not None:
            found.append(loop)
            loop = loop.site.loop
        return found


@dataclass(eq=False, slots=True)
class Loop:
    """A `for` or `while` statement, or one `for` clause of a comprehension."""

    node: cst.For | cst.While | cst.BaseComp
    target: cst.BaseExpression | None
    iterable: cst.BaseExpression | None
    site: Site
    """The surroundings of the loop itself."""
