"""Leaves one report for each cause."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from torchlint.rules import Report, Rule
from torchlint.semantic.facts import Facts


def one_for_each(facts: Facts, rules: dict[str, Rule], ties: set[tuple[str, str]]) -> list[tuple[str, Report]]:
    """One report for each cause, with its rule's code. Reports in tests are left out.

    `ties` gains a pair of codes wherever the first rule's reports would be different without the second rule.
    """
    tree, found = facts.tree, dict(enumerate(_uncovered(facts, rules, ties)))
    sharing = [number for number, (code, _) in found.items() if rules[code].shares]
    neighbours = defaultdict(list)
    for number, (_, report) in found.items() if sharing else ():
        neighbours[id(tree.statement(report.node))].append(number)
    for number in sharing:
        code, own = found[number]
        for near in neighbours[id(tree.statement(own.node))]:
            other_code, other = found.get(near, ("", own))
            overlap = tree.contains(own.node, other.node) or tree.contains(other.node, own.node)
            if other_code in rules[code].shares and overlap:
                ties.update({(code, other_code), (other_code, code)})
                if (merged := rules[code].merge(own, other)) is None:
                    # It keeps the other's place, so that a baseline or a comment that excused that excuses this.
                    found[number] = code, own._replace(node=other.node, stands_for=(other_code,))
                else:
                    found[near] = other_code, merged
                del found[near if merged is None else number]
                break
    return list(found.values())


def _uncovered(facts: Facts, rules: dict[str, Rule], ties: set[tuple[str, str]]) -> Iterator[tuple[str, Report]]:
    covering = {report.node: code for code, rule in rules.items() if rule.covers for report in rule.reports.values()}
    kinds = {type(node) for node in covering}
    for code, rule in rules.items():
        for report in rule.reports.values():
            around = facts.tree.around(report.node, *kinds) if kinds and rule.can_be_covered(report) else ()
            outer_codes = (covering[outer] for outer in around if outer in covering)
            if covers := {(code, outer) for outer in outer_codes if code in rules[outer].covers}:
                ties.update(covers)
                continue
            if not facts.is_in_test(facts.site(report.node).scope):
                yield code, report
