"""The fast walk and libcst's own `module.visit` tell a rule the same things."""

from functools import cache

import libcst as cst
import pytest
from harness import REPOSITORY

from torchlint import catalogue, rules
from torchlint.lint.walk import walk
from torchlint.semantic.facts import Facts
from torchlint.syntax.parsing import parse
from torchlint.syntax.tree import is_indexed

SYNTAX = """
import a.b as c
from . import d
@e(f)
class G[T: h](i, j=k(l)):
    async def m(self, n: o() = p(), /, *q, r=s(), **t) -> u():
        async with v() as w, x() as y[z()]:
            await a(*b(), c=d(), **e())  # A comment.
        return f"{a(1)!r:{b(2)}} c" "d", {a(): b(), **c()}, {a(): b() for c[0] in d() if e() for f in g()}
    type A = b()
try: a[b():c():d(), ...] += lambda a=b(): (c := d()) if e() else -f() < g() < h()
except A() as b: raise c() from d()
else: del a[0], b[1]
finally: assert a() and not b(), c()
match a():
    case B(c=1) | {"d": [e, *f]} if g(): a: b() = c()
while a():
    for b[0] in c(): yield d()
    else: a[0] = b[1] = [*c(), {1.5}, (d for d in e)]
if a(): pass
elif b(): pass
"""


@cache
def facts_of(text):
    return Facts(parse(text))


def both_ways(kind, facts):
    fast, slow = kind(facts), kind(facts)
    walk(facts.tree, fast)
    facts.tree.module.visit(slow)
    return fast, slow


@pytest.mark.parametrize("code", [code for code in catalogue.rules() if rules.exists(code)])
def test_every_rule_reports_the_same_both_ways(code):
    path = REPOSITORY / "tests" / "fixtures" / "rules" / f"{catalogue.rules()[code].name.replace('-', '_')}.py"
    fast, slow = both_ways(rules.visitor(code), facts_of(path.read_text(encoding="utf-8")))
    assert fast.reports and list(fast.reports.values()) == list(slow.reports.values())


def recorder(*methods, stops_at=()):
    """A rule that inherits methods which note each call of theirs."""

    def method(name):
        def note(self, node):
            self.reports[len(self.reports)] = name, node
            return name not in stops_at

        return note

    return type("Child", (type("Parent", (rules.Rule,), {name: method(name) for name in methods}),), {})


INDEXED = [
    name
    for name, kind in vars(cst).items()
    if isinstance(kind, type) and is_indexed(kind) and hasattr(cst.CSTVisitor, f"visit_{name}")
]


@pytest.mark.parametrize(
    "kind",
    [
        recorder(*(f"{verb}_{name}" for name in (*INDEXED, "Module") for verb in ("visit", "leave"))),
        recorder("leave_Call"),
        recorder("visit_Call", "visit_Try", "leave_Try", "leave_Call", stops_at=["visit_Try", "visit_Call"]),
        recorder("visit_Module", "visit_Call", "leave_Module", stops_at=["visit_Module"]),
        *map(recorder, ["visit_Name", "visit_Comment", "leave_LessThan", "visit_If_test", "on_visit"]),
    ],
)
def test_any_visitor_is_told_the_same_both_ways(kind):
    fast, slow = both_ways(kind, facts_of(SYNTAX))
    assert fast.reports and fast.reports == slow.reports
