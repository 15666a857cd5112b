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

    class Symbol:
        """Each `NAME = auto()` of a subclass becomes an instance that has a `name` and equals only itself."""

        def __init__(self, name: str) -> None:
            self.name = name

        def __init_subclass__(cls) -> None:
            for name, member in list(vars(cls).items()):
                if isinstance(member, auto):
                    setattr(cls, name, cls(name))

        def __repr__(self) -> str:
            return f"{type(self).__name__}.{self.name}"
