"""The options that a framework's trainer is given."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.knowledge import names
from torchlint.semantic.facts import Facts


def trainer_options(facts: Facts, keyword: str) -> Iterator[tuple[cst.Call, cst.BaseExpression]]:
    """Each call that makes a trainer or its arguments with this keyword, and the value."""
    for call in facts.tables.calls.values() if keyword in facts.source.text else ():
        if keyword not in call.keywords or call.name not in names.TRAINERS:
            continue
        if all(facts.value(call.keywords.get(flag)).const is not True for flag in ("use_cpu", "no_cuda")):
            yield call.node, call.keywords[keyword]
