"""TL403: a whole sort of which only the first few are kept."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.criteria import CONFIRMED, Criterion, Evidence, Ruling, absent
from torchlint.findings import Severity
from torchlint.project.summary import Gist
from torchlint.rules import Rule
from torchlint.semantic.bindings.consumers import later_reads
from torchlint.semantic.bindings.sources import definition
from torchlint.semantic.effects.pairs import used_half
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat, is_in_training
from torchlint.semantic.heat.project import only_does
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import int_literal, path
from torchlint.wording import plural


class FullSort(Rule):
    calls = frozenset({"sort", "argsort"})

    def check_call(self, call: Call) -> None:
        if not call.op or "stable" in call.keywords or not _is_only_cut(self.facts, call):
            return
        hot = heat(self.facts, call.node)
        if not hot.is_cold:
            summary = f"`{call.op}` orders every element, and only the first or last few are kept"
            # What inference ranks is mostly a few scores.
            severity = Severity.WARNING if is_in_training(self.facts, hot) else Severity.INFO
            self.report(call.node, severity, summary, _advice(self.facts, call), hot)


def _advice(facts: Facts, sort: Call) -> str:
    order, cuts = sort.argument(2, "descending"), sorted_cuts(facts, sort)
    descending = False if order is None else facts.value(order).const
    ends = {getattr(cut.slice[-1].slice, "upper", None) is None for cut in cuts} or {False}
    if type(descending) is not bool or len(ends) > 1:
        return "Use `topk`, with `largest=` for the end that is kept and a k no larger than the dimension"
    from_end = ends.pop()
    advice = f"Use `topk` with `largest={descending != from_end}`, and a k no larger than the dimension"
    if from_end:
        advice += ". Then `flip` it, to keep the order"
    return advice


def sorted_cuts(facts: Facts, call: Call) -> list[cst.Subscript]:
    """The slices to the first or last few of a sort's results, if nothing else of them is used."""
    cuts = [_cut(facts, call, reader) for reader in _readers(facts, call)]
    return [] if None in cuts else list(filter(None, cuts))


def _is_only_cut(facts: Facts, sort: Call) -> bool:
    """Whether a slice, here or in a function that gets it, is all that becomes of each result."""
    readers = _readers(facts, sort)
    return bool(readers) and all(_cut(facts, sort, it) or _is_cut_by_callee(facts, sort, it) for it in readers)


def _cut(facts: Facts, sort: Call, reader: cst.CSTNode | None) -> cst.Subscript | None:
    cut = facts.tree.parent(reader) if reader is not None else None
    return (
        cut if type(cut) is cst.Subscript and cut.value is reader and _cuts_sorted_dimension(facts, sort, cut) else None
    )


def _is_cut_by_callee(facts: Facts, sort: Call, reader: cst.CSTNode | None) -> bool:
    argument = facts.tree.parent(reader) if reader is not None else None
    call = facts.call(facts.tree.parent(argument)) if type(argument) is cst.Arg else None
    given = sort.argument(1, "dim")
    dim, rank = -1 if given is None else int_literal(given), facts.value(sort.subject).rank
    fitting = [Gist.CUTS_LAST] * (dim == -1)
    for place, cut in enumerate((Gist.CUTS_FIRST, Gist.CUTS_SECOND)):
        fitting += [cut] * (dim == place or (dim == -1 and rank in (None, place + 1)))
    return call is not None and any(only_does(facts, call, cut, reader) for cut in fitting)


def _readers(facts: Facts, call: Call) -> list[cst.CSTNode | None]:
    """The uses of a sort's results. None stands for any use."""
    parent = facts.tree.parent(call.node)
    holders: list[cst.CSTNode] = [call.node]
    if call.op == "sort":
        half = used_half(facts, call)
        target = parent.targets[0].target if type(parent) is cst.Assign else None
        if half is not None:
            holders = [half.holder]
        elif isinstance(target, (cst.Tuple, cst.List)):
            holders = [part.value for part in target.elements]
        else:
            return []
    return [reader for holder in holders for reader in later_reads(facts, holder)]


def _cuts_sorted_dimension(facts: Facts, sort: Call, cut: cst.Subscript) -> bool:
    *leading, last = (part.slice for part in cut.slice)
    if type(last) is not cst.Slice or last.step is not None:
        return False
    if last.upper is not None and _is_length_of(facts, definition(facts, last.upper), sort.subject):
        return False
    from_start = last.upper is not None and (last.lower is None or int_literal(last.lower) == 0)
    from_end = last.upper is None and type(last.lower) is cst.UnaryOperation
    if not (from_end or (from_start and type(last.upper) is not cst.UnaryOperation)):
        return False
    given = sort.argument(1, "dim")
    dim, rank = -1 if given is None else int_literal(given), facts.value(sort.subject).rank
    if len(leading) == 1 and type(leading[0]) is cst.Index and type(leading[0].value) is cst.Ellipsis:
        return dim == -1
    if not all(type(part) is cst.Slice and part.lower is None and part.upper is None for part in leading):
        return False
    return dim == len(leading) or (dim == -1 and rank in (None, len(leading) + 1))


def _is_length_of(facts: Facts, size: cst.BaseExpression, tensor: cst.BaseExpression | None) -> bool:
    call = facts.call(size)
    if call is None or path(tensor) is None or path(call.subject) != path(tensor):
        return False
    return call.name == "numel" or (call.name == "len" and facts.value(tensor).rank in (None, 1))


def _judge(evidence: Evidence) -> Ruling:
    counts = evidence.near(lambda counts: counts.sorts)
    if cut := counts.sorts - counts.sorts_read_whole:
        return Ruling(CONFIRMED, f"only a part was read of {plural(cut, 'sorted tensor')}", counts)
    return absent(counts, "all that it sorted was read" if counts.sorts else "it sorted nothing")


CRITERION = Criterion(_judge, lowers=("sorts",))
