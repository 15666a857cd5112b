"""Pairs the findings of today with those of an earlier revision. Each earlier one accounts for one at most."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from torchlint.driver.changes.moves import CodeAt, Moves
from torchlint.driver.changes.sightings import Pairing, Sighting, sightings
from torchlint.driver.report import FileReport


def drop_old_findings(
    reports: Sequence[FileReport], earlier: Sequence[FileReport], code_before: CodeAt, code_now: CodeAt
) -> None:
    """Takes out of the reports what the earlier ones had too, at the same severity or a higher one."""
    pairing = Pairing(_sightings(earlier), _sightings(reports))
    pairing.pair_in_place()
    if pairing.old and pairing.new:
        _pair_moved(pairing, Moves(code_before, code_now, {report.path for report in (*earlier, *reports)}))
    # A reported finding may have lost its fix to a filter.
    kept = {replace(each.finding, fix=None) for each in pairing.new}
    for report in reports:
        report.findings = [finding for finding in report.findings if replace(finding, fix=None) in kept]


def _pair_moved(pairing: Pairing, moves: Moves) -> None:
    """The likeliest first: a moved file or function, a renamed one, a moved statement, and then edited code."""
    pairing.old = list(filter(moves.has_left, pairing.old))
    pairing.pair(lambda each: (each.place.path.name, each.place.scope, _text(each)), moves.is_same_function)
    pairing.pair(lambda each: (each.place.scope, _text(each)), moves.is_same_function)
    pairing.pair(lambda each: (each.place.path, _text(each)), moves.is_same_function)
    for evidence in (moves.is_same_function, moves.followed_a_call, moves.moved_whole):
        pairing.pair(_text, evidence)
    for key in (lambda each: each.flagged, lambda each: each.shape):
        pairing.pair(key, moves.is_same_function)
        pairing.pair(key, moves.followed_a_call)


def _text(sighting: Sighting) -> tuple[str, str]:
    return sighting.statement, sighting.flagged


def _sightings(reports: Iterable[FileReport]) -> Iterable[Sighting]:
    return (each for report in reports for each in sightings(report.path, report.code, report.analysed))
