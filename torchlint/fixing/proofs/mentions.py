"""What a file mentions anywhere, for the hazards that are settings of a whole program."""

from __future__ import annotations

import re
from enum import Enum

from torchlint.queries import query
from torchlint.semantic.facts import Facts


class Topic(Enum):
    ASSIGNS_BY_NAME = r"\b(?:exec|globals|vars|setattr|__dict__|patch)\b|import\s*\*"
    CURRENT_DEVICE = r"set_device"
    FLOAT16 = r"\.half\b|\.float16|HalfTensor"
    AUTOCAST = r"autocast|custom_fwd"
    CAUGHT_VALUE_ERROR = r"except\b.*\bValueError"
    ACCELERATOR = r"torch\.accelerator"
    TRACING = r"jit\.trace|is_tracing|(?i:onnx)|\btrac(?:es|ed|ing)\b"
    DATA_ATTRIBUTE = r"\.data\s*="
    VIEW = r"\.view(?:_as)?\("


@query()
def mentions(facts: Facts, topic: Topic) -> bool:
    return re.search(topic.value, facts.source.text) is not None
