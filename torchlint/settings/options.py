"""What a project tells the analysis. Plain data, so that settings can hold it without importing libcst."""

from __future__ import annotations

from dataclasses import dataclass, field

from torchlint.settings.config_values import ConfigValues


@dataclass(frozen=True, slots=True)
class Options:
    hot: tuple[str, ...] = ()
    """Globs of the functions that run on every step. `function_patterns.py` matches them."""
    cold: tuple[str, ...] = ()
    """Globs of the functions that run once or seldom. They win over all other evidence."""
    sync_functions: tuple[str, ...] = ()
    """Globs of the project's own wrappers around `synchronize`, matched against the name that is called."""
    config_values: ConfigValues = field(default_factory=ConfigValues)
    """No setting: the driver fills it in for each file of a project."""
    module: tuple[str, ...] = ()
    """The parts of the dotted name of the file that is being analysed. It is no setting."""
