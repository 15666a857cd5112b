"""Each program, in a file that turns it into a graph: wherever the original runs there, so does what `--fix` leaves."""

import runpy

import pytest
import torch
from equivalence import CLOSE, INPUTS, assert_same, fixed, load, outcome
from fix_programs import programs
from torch.distributions import Distribution

CAPTURES = {
    "script": "torch.jit.script({name})",
    "trace": "torch.jit.trace({name}, ({example}), check_trace=False)",
    # Behind a flag, since some rules say nothing of code that is always compiled.
    "compile": 'torch.compile({name}, fullgraph=True, backend="eager") if torch.is_grad_enabled() else {name}',
}
# A trace is made on other values than it is run on, which shows what it froze.
EXAMPLE = "torch.linspace(-2, 1, 30).view(6, 5),"
# These rules offer no fix in such a graph, or their programs cannot be made into one.
NEVER_CAPTURED = "host-copy parameter-loop retained-graph scalar-read unsynchronized-timer"
# These rules fix the code around a model, which no graph holds.
AROUND_MODELS = {"checkpoint-on-device", "missing-no-grad", "missing-no-sync", "slow-loader"}
NOT_UNDER = {
    "script": "builtin-reduce constant-upload costly-algebra dynamic-shape repeated-transfer tensor-branch wide-upload"
    " unfused-attention",
    "trace": "builtin-reduce costly-algebra dynamic-shape full-sort tensor-branch tensor-from-sequence"
    " unfused-attention",
    "compile": "",
}
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def leaves_no_trace():
    yield
    torch.compiler.reset()
    Distribution.set_default_validate_args(True)  # `torch.compile` turns it off for the whole process.


def fault(source, file, make_input, expected):
    """Why the captured program does not give what is expected. None if it does."""
    file.write_text(source.replace("=DEVICE", '="cpu"').replace("(DEVICE)", '("cpu")'))  # TorchScript reads no global.
    try:
        assert_same(expected, outcome(runpy.run_path(str(file))["captured"], make_input), CLOSE)
    except Exception as error:
        return error
    return None


@pytest.mark.parametrize("capture", CAPTURES)
@pytest.mark.parametrize("rule", sorted({program.rule for program in programs("safe_", "unsafe_")} - AROUND_MODELS))
def test_a_fix_keeps_what_the_graph_gives(rule, capture, tmp_path):
    ran = []
    for program in (each for each in programs("safe_", "unsafe_") if each.rule == rule):
        make_input = None if f"def {program.name}()" in program.source else INPUTS["random"]
        call = CAPTURES[capture].format(name=program.name, example=EXAMPLE if make_input else "")
        source = f"{program.source}\n\ncaptured = {call}\n"
        changed = fixed(source, select=[rule])
        if changed == source:
            continue
        given = make_input, outcome(load(program.source, program.name), make_input)
        error = fault(changed, tmp_path / f"{program.name}_after.py", *given)
        if error is None:
            ran.append(program)
        else:
            assert fault(source, tmp_path / f"{program.name}_before.py", *given), f"{error}\n{changed}"
    assert bool(ran) == (rule not in f"{NEVER_CAPTURED} {NOT_UNDER[capture]}".split())
