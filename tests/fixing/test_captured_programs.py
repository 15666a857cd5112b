"""Each program, in a file that turns it into a graph: wherever the original runs there, so does what `--fix` leaves."""

import runpy

import pytest
import torch
from equivalence import CLOSE, INPUTS, assert_same, fixed, outcome
from fix_programs import programs
from torch.distributions import Distribution

CAPTURES = {
    "script": "torch.jit.script({name})",
    "trace": "torch.jit.trace({name}, ({example}), check_trace=False)",
    "compile": 'torch.compile({name}, fullgraph=True, backend="eager")',
}
# A trace is made on other values than it is run on, which shows what it froze.
EXAMPLE = "torch.linspace(-2, 1, 30).view(6, 5),"
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def leaves_no_trace():
    yield
    torch.compiler.reset()
    Distribution.set_default_validate_args(True)  # `torch.compile` turns it off for the whole process.


def captured_outcome(source, file, takes_input):
    file.write_text(source)  # TorchScript reads the source.
    torch.manual_seed(1)
    return outcome(runpy.run_path(str(file))["captured"], INPUTS["random"] if takes_input else None)


@pytest.mark.parametrize("capture", CAPTURES)
@pytest.mark.parametrize("rule", sorted({program.rule for program in programs("safe_", "unsafe_")}))
def test_a_fix_keeps_what_the_graph_gives(rule, capture, tmp_path):
    compared = 0
    for program in (each for each in programs("safe_", "unsafe_") if each.rule == rule):
        takes_input = f"def {program.name}()" not in program.source
        call = CAPTURES[capture].format(name=program.name, example=EXAMPLE * takes_input)
        source = f"{program.source}\n\ncaptured = {call}\n"
        changed = fixed(source, select=[rule])
        if changed == source:
            continue
        try:
            before = captured_outcome(source, tmp_path / f"{program.name}_before.py", takes_input)
        except Exception:
            continue
        try:
            assert_same(before, captured_outcome(changed, tmp_path / f"{program.name}_after.py", takes_input), CLOSE)
        except Exception as error:
            raise AssertionError(changed) from error
        compared += 1
    print("COMPARED", rule, capture, compared)
