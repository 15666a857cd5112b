"""Settings: what they are, how they are written, and which file holds those of a path."""

from torchlint.settings.model import Settings
from torchlint.settings.resolver import SETTINGS_FILES, Resolver

__all__ = ["SETTINGS_FILES", "Resolver", "Settings"]
