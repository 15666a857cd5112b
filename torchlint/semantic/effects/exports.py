"""Completes a file's summary with the effects that only other files ask about."""

from __future__ import annotations

from torchlint.project.summary import Summary
from torchlint.semantic.effects.copies.downloads import unawaited_downloads
from torchlint.semantic.effects.queue import leaves_work_queued
from torchlint.semantic.effects.reading import only_read_names
from torchlint.semantic.effects.sparse import keeps_sparse_tensors
from torchlint.semantic.facts import Facts
from torchlint.semantic.summary.records import records


def whole_summary(facts: Facts) -> Summary:
    found, asked = records(facts), dict(facts.asked)
    downloads = unawaited_downloads(facts)
    summary = found.summary._replace(
        only_read=" ".join(sorted(only_read_names(facts))),
        keeps_sparse_tensors=keeps_sparse_tensors(facts),
        timed=[term for block, term in found.entered if leaves_work_queued(facts, block)],
        downloads=None if downloads is None else sorted({found.numbers[scope] for scope in downloads}),
    )
    facts.asked = asked  # No finding rests on the questions that were asked here.
    return summary
