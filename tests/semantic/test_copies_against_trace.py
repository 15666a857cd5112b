"""The tracer is the oracle: a race that is reported must happen, and a wait that guards a copy must be kept."""

import os
import random
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import libcst as cst
import pytest

from torchlint import lint_source
from torchlint.confirm.child.protocol import TracePlan
from torchlint.confirm.tracing import trace_command
from torchlint.evidence.counts import Counts
from torchlint.semantic.effects.copies.guards import can_be_non_blocking, may_guard_copy
from torchlint.semantic.facts import Facts
from torchlint.syntax.parsing import parse

WRITTEN = Path(__file__).with_name("copies_program.py").read_text()

HEADER = """\
import torch
def fetch(t): return t.to("cpu", non_blocking=True)
def send(t, flag): return t.to("cuda", non_blocking=flag)
def fill(t): t.add_(1)
"""
SET_UP = """
def case_{}(flags):
    gpu, a, b = torch.ones(4, 4, device="cuda"), torch.zeros(4, 4, pin_memory=True), torch.zeros(4, 4).pin_memory()
    c, got = torch.zeros(4, 4), torch.zeros(4, 4)
    held = {{"a": a, "c": c}}
"""
MEMORY = ["a", "a", "a", "b", "c", "got", "got", "a[0]", "a[1]", "a[:2]", "a.view(-1)", "held['a']", "held['c']"]
STATEMENTS = [
    *("{}.to('cuda', non_blocking=True)", "{}.cuda(None, True)", "send({}, True)", "{}.to('cuda')", "send({}, False)"),
    *("got = fetch(gpu)", "got = gpu.to('cpu', non_blocking=True)", "b.copy_(gpu, True)", "gpu.copy_(a, True)"),
    *("{}.sum()", "{}.tolist()", "{} + 1", "{}.zero_()", "{}[0] = 1", "{}.normal_()", "fill({})", "{}.shape"),
    *("torch.cuda.synchronize()", "gpu.sum().item()", "got = gpu.cpu()", "gpu = gpu * 2", "a, b = b, a"),
    "a = torch.zeros(4, 4, pin_memory=True)",
]


def generated(count):
    rng, text = random.Random(0), HEADER
    for number in range(count):
        text += SET_UP.format(number)
        for block in range(2):
            header = rng.choice(["with torch.no_grad():", "for step in range(3):", f"if flags & {block + 1}:"])
            statements = rng.choices(STATEMENTS, k=rng.randint(3, 6))
            text += f"    {header}\n" + "".join(f"        {each.format(rng.choice(MEMORY))}\n" for each in statements)
    return text + f"for number in range({count * 4}):\n    globals()[f'case_{{number // 4}}'](number % 4)\n"


GENERATED = generated(120)


@cache
def traced():
    """For each of the two programs, the counts of each row that does something itself."""
    with TemporaryDirectory() as folder:
        folder = os.path.realpath(folder)
        programs = {os.path.join(folder, "written.py"): WRITTEN, os.path.join(folder, "generated.py"): GENERATED}
        for name, text in programs.items():
            Path(name).write_text(text)
        (main := Path(folder, "main.py")).write_text("import written, generated")
        run = trace_command([sys.executable, str(main)], TracePlan("simulated", os.getpid(), (folder,)), 300)
    assert not run.ending.fault
    rows = {text: defaultdict(Counts) for text in programs.values()}
    for frames, counts in run.trace.sites:
        if frames and frames[0].filename in programs:
            rows[programs[frames[0].filename]][frames[0].row] += counts
    return rows


def rows_with(text, count):
    return {row for row, counts in traced()[text].items() if getattr(counts, count)}


def marked(mark):
    return {row for row, line in enumerate(WRITTEN.splitlines(), 1) if line.endswith(f"  # {mark}")}


def reported(text):
    return {finding.location.row for finding in lint_source(text, select=["TL107"])}


def test_the_marks_are_what_the_tracer_sees():
    assert rows_with(WRITTEN, "races") == marked("race")
    assert rows_with(WRITTEN, "guards") >= marked("guard")


def test_each_marked_race_is_reported_and_no_other_line():
    assert reported(WRITTEN) == marked("race")


def test_in_generated_programs_each_reported_race_happens_and_most_are_reported():
    found, real = reported(GENERATED), rows_with(GENERATED, "races")
    assert found <= real
    assert len(found) >= 0.8 * len(real) > 20


@pytest.mark.parametrize("text", [WRITTEN, GENERATED], ids=["written", "generated"])
def test_a_wait_that_guards_a_copy_is_never_free_to_go(text):
    facts = Facts(parse(text))
    free = set()
    for node in facts.tree.of(cst.Call):
        call = facts.call(node)
        if (call.name in ("to", "cuda") and can_be_non_blocking(facts, call)) or (
            call.name in ("synchronize", "item", "cpu") and not may_guard_copy(facts, node)
        ):
            free.add(facts.row(node))
    assert len(rows_with(text, "guards")) > 10
    assert [text.splitlines()[row - 1] for row in free & rows_with(text, "guards")] == []
    assert free or text is WRITTEN
