"""What is said of one call that waits."""

from typing import NamedTuple

from torchlint.findings import Severity


class Wait(NamedTuple):
    why: str
    """What follows "It makes Python wait for the device,"."""
    advice: str
    severity: Severity = Severity.WARNING
