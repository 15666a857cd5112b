"""An enumeration for the analysis's innermost loops.

Before Python 3.12, `Enum` takes several times as long as a plain class to look up a member, and it hashes members in
Python. The inference does both for nearly every node.
"""

from __future__ import annotations

from enum import auto
from typing import TYPE_CHECKING

__all__ = ["Symbol", "auto"]

if TYPE_CHECKING:
    from enum import Enum as Symbol
else:

    class _Members(type):
        def __getitem__(cls, name):
            return getattr(cls, name)

    class Symbol(str, metaclass=_Members):
        """Each `NAME = auto()` of a subclass becomes its one instance of that name."""

        name = property(str.__str__)

        def __init_subclass__(cls):
            for name, member in list(vars(cls).items()):
                if isinstance(member, auto):
                    setattr(cls, name, cls(name))

        def __reduce__(self):
            return getattr, (type(self), self.name)

        def __repr__(self):
            return f"{type(self).__name__}.{self.name}"
