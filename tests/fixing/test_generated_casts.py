"""Random chains of casts: a safe fix keeps every bit, and an unsafe one keeps values that every dtype holds."""

from equivalence import EXACT, HEADER, assert_equivalent, fixed
from hypothesis import given, settings
from hypothesis import strategies as st

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = ["uint8", "int8", "int16", "int32", "int64"]
METHODS = ["float", "double", "half", "bfloat16", "long", "int", "short", "byte", "bool"]
# Each is rounded, or wraps, in some dtype and not in the next wider one.
AWKWARD_FLOATS = "[0.0, -0.0, 0.1, -2.75, 0.99999999999, 1 + 2**-11 + 2**-30, 300.5, 7e4, 1e-9, math.nan, math.inf]"
AWKWARD_INTEGERS = "[0, 1, -1, 127, 200, 257, 2049, 70000, 2**24 + 1, 2**31 + 5, 2**53 + 1]"

dtypes = st.sampled_from([*FLOATS, *INTEGERS, "bool"])
casts = st.one_of(
    st.builds(".{}()".format, st.sampled_from(METHODS)),
    st.builds(str.format, st.sampled_from([".to(torch.{})", ".to(dtype=torch.{})", ".type(torch.{})"]), dtypes),
)
chains = st.lists(casts, min_size=2, max_size=4).map("".join)


def program(data, dtype, chain):
    wide = "float64" if dtype in FLOATS else "int64"
    return f"""{HEADER}def program():
    leaf = torch.tensor({data}, dtype=torch.{wide}, device=DEVICE, requires_grad={dtype in FLOATS})
    x = leaf.to(torch.{dtype})
    y = x{chain}
    if y.requires_grad:
        y.backward(torch.linspace(0.1, 0.9, len(y), dtype=torch.float64).to(y.dtype))
    return y, leaf.grad
"""


def test_a_safe_fix_of_a_chain_keeps_every_bit():
    shortened = []

    @settings(max_examples=max(settings().max_examples, 300))
    @given(dtypes, chains)
    def check(dtype, chain):
        source = program(AWKWARD_FLOATS if dtype in FLOATS else AWKWARD_INTEGERS, dtype, chain)
        changed = fixed(source, unsafe=False, select=["TL402"])
        shortened.append(changed != source)
        assert_equivalent(source, changed, "program", EXACT)

    check()
    assert sum(shortened) > len(shortened) / 10


@given(dtypes, chains)
def test_an_unsafe_fix_of_a_chain_keeps_ordinary_values(dtype, chain):
    source = program("[0, 0.5, 1, 2.75, 100]" if dtype in FLOATS else "[0, 1, 2, 100]", dtype, chain)
    assert_equivalent(source, fixed(source, select=["TL402"]), "program", tolerance=1e-2)
