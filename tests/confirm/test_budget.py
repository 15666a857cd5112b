"""A budget is met only on a whole measurement, and an honest program meets a fair one."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from budget_programs import PRELUDE, STEPS, STOPPED_RUNS, WHOLE_RUNS
from confirm_command import write
from known_programs import PROGRAMS

from torchlint.confirm import program, tracing
from torchlint.confirm.child.launchers import with_tracer
from torchlint.confirm.child.protocol import PLAN_FILE, Plan
from torchlint.confirm.formats import full
from torchlint.confirm.process import Ending
from torchlint.driver.report import FileReport
from torchlint.evidence.counts import Probe
from torchlint.files.code import Code
from torchlint.output.terminal import View

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork")


def traced(cases, folder, most_steps=None):
    """The results of each program. All are forks of one process, and so each is judged on its part of the trace."""
    scripts = {name: write(folder / f"{n}.py", PRELUDE, case.source) for n, (name, case) in enumerate(cases.items())}
    plan = Plan("simulated", os.getpid(), (str(folder),), probes=(Probe.STEPS,), most_steps=most_steps)
    write(folder / PLAN_FILE, plan.dumps())
    command = [sys.executable, PROGRAMS / "each_in_a_fork.py", *scripts.values()]
    done = subprocess.run(command, env=with_tracer(os.environ, str(folder)), capture_output=True, text=True, check=True)
    assert "Traceback" not in done.stderr, done.stderr
    traces, found = tracing._read(str(folder)), {}
    for name, script in scripts.items():
        own = [trace for trace in traces if trace.script == str(script)]
        run = tracing.Run(tracing._merge(own, plan), own, Ending(0), [], [])
        assert run.trace.stopped is bool(most_steps), name
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(program, "trace_command", lambda *_, run=run: run)
            found[name] = program.confirm_by_tracing(
                [FileReport(script, [], Code.script(script.read_text()))], [], [], "simulated", 1, most_steps
            )
    return found


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return traced(WHOLE_RUNS, tmp_path_factory.mktemp("whole"))


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    return traced(STOPPED_RUNS, tmp_path_factory.mktemp("stopped"), STEPS)


def verdict(results, budget):
    """The end of the report."""
    held = replace(results, budget=budget)
    text = " ".join(" ".join(full.render(held, [], View(Path()))).split())
    assert ("Budget met" in text) is held.passes
    return text[text.index("Budget ") :]


def check(results, case):
    if isinstance(case.least, str):
        assert "not met" in verdict(results, 1000) and case.least in verdict(results, 1000)
        return
    assert verdict(results, case.least + 1e-6).startswith("Budget met")
    assert verdict(results, case.least - 0.01).startswith("Budget not met")
    assert results.profile.syncs == pytest.approx(case.least if case.mean is None else case.mean)


@pytest.mark.parametrize("name", WHOLE_RUNS)
def test_a_run_that_ends_by_itself(whole, name):
    check(whole[name], WHOLE_RUNS[name])


@pytest.mark.parametrize("name", STOPPED_RUNS)
def test_a_run_that_the_limit_ends(stopped, name):
    check(stopped[name], STOPPED_RUNS[name])
