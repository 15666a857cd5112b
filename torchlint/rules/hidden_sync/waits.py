"""What is said of one call that waits."""

from typing import NamedTuple

import libcst as cst

from torchlint.findings import Severity
from torchlint.semantic.facts import Facts


class Wait(NamedTuple):
    why: str
    """What follows the op's name and "syncs"."""
    advice: str
    severity: Severity = Severity.WARNING


def is_error_caught(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether the program acts on the error of a check, as when it factors a matrix again with jitter.

    Python then needs what the check reads. A `try` around a whole loop only ends the run in good order.
    """
    site = facts.site(node)
    return any(
        child is outer.body and bool(outer.handlers) and facts.site(outer)[:2] == site[:2]
        for outer, child in facts.tree.climb(node, cst.Try)
    )
