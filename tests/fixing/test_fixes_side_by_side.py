"""Many fixes whose edits interleave: together they keep the outcome, and their number does not set the passes."""

import pytest
from equivalence import CLOSE, HEADER, assert_equivalent, fixed
from hypothesis import given, settings
from hypothesis import strategies as st

from torchlint import lint_source
from torchlint.files.code import Code
from torchlint.fixing.applying.passes import fix_to_the_end

# `{n}` and `{m}` each pick one of three variables, so that statements share them, or read each other's.
STATEMENTS = [
    "total{n} += (x * step).sum().item()",
    "total{n} -= x.mean().item() + 0.5 * (x > step).sum().item()",
    "total{n} += total{m} / 9 + x.max().item()",
    "read{n} = (x + step).sum().item()\ntotal{m} += read{n}",
    "trail{n}.append((x - step).sum().item())",
    "rows{n} = torch.cat([rows{n}, x * step])",
    "rows{n} = torch.cat([x + {m}, rows{n}])",
    "rows{n} = torch.cat([rows{n}, rows{m}[:1]])",
    "wide{n} = mask{m}.double()\nout = out + wide{n} * step",
    "out = out + mask{n}.float() * mask{m}.float()",
    "out = out + (x * step).double() * x.double() - x.double()",
    "with torch.no_grad():\n    out = out + x.double() * x.double()",
    "mask{n} = ~mask{m}",
    "if step % 3 == {n}:\n    total{m} += x.min().item()",
    "if step == 7 + {n}:\n    continue",
    "for inner in range(20):\n    total{n} += (x * inner).sum().item()",
]
variables = st.integers(0, 2)
statements = st.builds(lambda form, n, m: form.format(n=n, m=m), st.sampled_from(STATEMENTS), variables, variables)


def program(body, count=3):
    def each(form):
        return [form.format(n=n) for n in range(count)]

    start = each("total{n} = 0.0") + each("trail{n} = []") + each("rows{n} = x[:1]") + each("mask{n} = x > {n}")
    loop = ["for step in range(20):", *(f"    {line}" for statement in body for line in statement.splitlines())]
    lines = ["out = x * 0", *start, *loop, f"return out, {', '.join(each('total{n}, trail{n}, rows{n}'))}"]
    return f"{HEADER}def program(x: torch.Tensor):\n" + "".join(f"    {line}\n" for line in lines)


def test_the_fixes_of_one_loop_keep_the_outcome():
    fix_counts = []

    @settings(max_examples=max(settings().max_examples, 120))
    @given(st.lists(statements, min_size=2, max_size=7))
    def check(body):
        source = program(body)
        fix_counts.append(sum(finding.fix is not None for finding in lint_source(source)))
        assert_equivalent(source, fixed(source), "program", CLOSE, without=("float16", "bfloat16"))

    check()
    assert sum(count > 1 for count in fix_counts) > len(fix_counts) / 3


@pytest.mark.parametrize(
    "form",
    [
        "total{n} += (x * step).sum().item()",
        "rows{n} = torch.cat([rows{n}, x * step])",
        "out = out + mask{n}.float() * step",
    ],
)
def test_thirty_fixes_in_one_loop_take_as_many_passes_as_three(form):
    def passes(count):
        linted = []

        def lint(code):
            linted.append(code)
            return lint_source(code.text())

        source = program([form.format(n=n) for n in range(count)], count)
        assert fix_to_the_end(Code.script(source), lint, unsafe=True).counts.total() == count
        return len(linted)

    assert passes(30) == passes(3)
