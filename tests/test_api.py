import gc
import subprocess
import sys

import pytest
from harness import BROKEN, FIXED, HOT, SMELLY, UNSAFE

from torchlint import fix_source, lint_source


def codes(source, *arguments, **settings):
    return [finding.code for finding in lint_source(source, *arguments, **settings)]


def test_lint_source_gives_findings_with_their_places():
    (finding,) = lint_source(SMELLY, "model.py")
    assert (finding.code, finding.filename, finding.location) == ("TL401", "model.py", (6, 12))


def test_fix_source_applies_unsafe_fixes_only_when_asked():
    assert fix_source(SMELLY) == FIXED
    assert fix_source(UNSAFE) == UNSAFE
    assert "features.amax(dim=1)" in fix_source(UNSAFE, unsafe_fixes=True)


def test_a_byte_order_mark_and_line_ends_are_kept():
    assert fix_source("\ufeff" + SMELLY.replace("\n", "\r\n")) == "\ufeff" + FIXED.replace("\n", "\r\n")


def test_source_that_does_not_parse_is_a_finding_and_is_not_changed():
    assert codes(BROKEN) == ["TL001"]
    assert codes(BROKEN, ignore=["TL001"]) == []
    assert fix_source(BROKEN + SMELLY) == BROKEN + SMELLY


def test_settings_are_keyword_arguments():
    assert codes(HOT + SMELLY, select=["TL4"]) == ["TL401"]
    assert codes(HOT, min_severity="warning") == ["TL101"]
    assert codes(HOT, min_severity="error") == []
    assert codes(HOT, cold=["tr*"]) == []
    reader = "import torch\ndef peek(x: torch.Tensor):\n    return x.sum().item()\n"
    assert (codes(reader, min_severity="warning"), codes(reader, min_severity="warning", hot=["peek"])) == (
        [],
        ["TL101"],
    )
    assert codes(HOT, "old/a.py", per_file_ignores={"old/*": ["TL101"]}) == []
    with pytest.raises(ValueError, match="Did you mean `select`"):
        lint_source(HOT, selct=["TL101"])


def test_the_interpreter_is_left_as_it_was():
    before = sys.getrecursionlimit(), gc.isenabled()
    lint_source(SMELLY)
    assert (sys.getrecursionlimit(), gc.isenabled()) == before


def test_importing_loads_no_parser_and_linting_loads_no_torch():
    program = f"""
import sys, torchlint
assert "libcst" not in sys.modules
assert torchlint.fix_source({SMELLY!r}) == {FIXED!r}
assert not {{"torch", "numpy", "rich", "pygls", "click"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
