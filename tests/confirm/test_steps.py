import json
import os
import re
import shutil
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from confirm_command import report, run, verdicts, write
from known_programs import PROGRAMS

from torchlint.confirm import program
from torchlint.confirm.child.protocol import Clock, TracedWait, TracePlan
from torchlint.confirm.child.recorder import Recorder
from torchlint.confirm.child.step_limit import StepLimit
from torchlint.confirm.child.steps import Keeper
from torchlint.confirm.comparing import compared, read_report
from torchlint.confirm.formats import full
from torchlint.confirm.formats import json as json_format
from torchlint.confirm.plan import plan_of
from torchlint.confirm.results import ConfirmResults, Gap
from torchlint.confirm.step_costs import OUTSIDE, CodeLine, Phase, step_costs_of
from torchlint.confirm.tracing import trace_command
from torchlint.errors import UsageError
from torchlint.evidence.counts import Probe
from torchlint.knowledge.ops import Cause
from torchlint.output.terminal import View

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork and sh")

KINDS = PROGRAMS / "kinds_of_step.py"
WAITING_ROWS = {11, *range(14, 22)}


@pytest.fixture(scope="module")
def processes():
    plan = TracePlan("simulated", os.getpid(), (str(KINDS),), probes=(Probe.STEPS,))
    traced = trace_command([sys.executable, str(KINDS)], plan, 300)
    assert (traced.ending.fault, traced.failed) == ("", [])
    return [trace.phases[0] for trace in traced.processes if trace.phases[0].waits]


def step_costs(*steps):
    return step_costs_of(
        [[each] for each in steps],
        lambda at: CodeLine(*at[:2]) if at else OUTSIDE,
        lambda wait: program._remedy({}, {}, wait),
    )


def with_clock(processes, clock):
    (found,) = (steps for steps in processes if steps.clock is clock)
    return found


def shown(found, **fields):
    return "\n".join(full.render(ConfirmResults("simulated", [], {}, step_costs=found, **fields), [], View(PROGRAMS)))


def test_what_ends_a_step_and_which_lines_belong_to_one(processes):
    clocks = {Clock.OPTIMIZER: 9, Clock.BACKWARD: 4, Clock.MODULE: 5, Clock.NONE: 0}
    assert {steps.clock: steps.count for steps in processes} == clocks
    found = Counter()
    for source in (source for steps in processes for source in step_costs(steps).sources):
        found[source.place.row, source.phase.name] += source.syncs
    lines = enumerate(KINDS.read_text().splitlines(), 1)
    assert found == {(row, m[1]): float(m[2]) for row, line in lines if (m := re.search(r"# (\w+) ([\d.]+)$", line))}


def test_syncs_that_share_a_remedy_are_one_change_and_saving_is_listed_apart(processes):
    found = step_costs(with_clock(processes, Clock.OPTIMIZER))
    changes = plan_of(ConfirmResults("simulated", [], {}, step_costs=found)).changes
    assert [(change.saving, [line.cause for line in change.lines]) for change in changes] == [
        ("4 syncs", ["read", "read"]),
        ("4 syncs", ["dynamic shape", "dynamic shape in backward"]),
        ("1.5 syncs", ["download"]),
    ]
    before, answer = re.split(r"19.5 syncs and \S+ ops a step. These two changes remove up to 8 syncs.\n", shown(found))
    assert "Save less often (10 syncs)" in before and "torch.save" in before and "torch.save" not in answer
    assert "in torch/distributions/distribution.py:" in answer
    assert re.search(r"\n1\. .*validate_args", answer)
    assert re.search(r"\nStart with change 1, at kinds_of_step.py:\d+ and 1 more place: 4 syncs.$", answer)


def test_of_several_processes_the_busiest_is_measured_and_the_others_are_shown(processes):
    found = step_costs(*processes)
    assert (found.clock, found.syncs, found.processes) == (Clock.OPTIMIZER, 19.5, 3)
    assert [source.per_step for source in found.sources if source.phase is Phase.ELSEWHERE] == [1, 1]
    assert "loss.item()" in shown(found).partition("In the steps of other processes")[2]
    busy = with_clock(processes, Clock.OPTIMIZER)
    assert step_costs(replace(busy, waits=[]), with_clock(processes, Clock.MODULE)).clock is Clock.MODULE
    assert step_costs(busy, replace(busy, waits=[])).syncs == step_costs(replace(busy, waits=[]), busy).syncs == 19.5


def test_a_sync_that_no_project_line_called_is_shown(processes):
    steps = with_clock(processes, Clock.BACKWARD)
    found = step_costs(replace(steps, waits=[(wait._replace(at=None), tally) for wait, tally in steps.waits]))
    assert re.search(r"1 sync +\(no project line\) +read", shown(found))
    document = json.loads(
        "".join(json_format.render(ConfirmResults("simulated", [], {}, step_costs=found), [], View(Path())))
    )
    assert [(each["syncs"], each["syncs_per_step"]) for each in document["outside"]] == [(4, 1)]


def test_an_explicit_sync_that_no_rule_flagged_is_not_said_to_be_removable():
    assert not program._remedy({}, {}, TracedWait(None, Cause.EXPLICIT.value, "")).removes


def test_a_budget_needs_a_step_and_a_program_that_ran(processes):
    none, one = (step_costs(with_clock(processes, clock)) for clock in (Clock.NONE, Clock.BACKWARD))
    cases = (none, ""), (one, "exited with status 1"), (one, "")
    passes = [
        ConfirmResults("simulated", [], {}, fault=fault, step_costs=found, budget=1).passes for found, fault in cases
    ]
    assert passes == [False, False, True]
    text = shown(one, budget=1, gaps=[Gap("Not traced."), Gap("Little.", 1)])
    assert text.endswith(
        "not met: 1 sync a step is not shown to be the whole cost, with --max-syncs 1.\n-  Not traced."
    )
    text = shown(none, budget=1)
    assert "1 sync and 0 ops in the whole run. This change removes up to 1 sync." in text
    assert "Budget not met: no step was measured" in text


def test_the_command_ends_an_endless_program_and_holds_it_to_a_budget(tmp_path):
    path = shutil.copy(PROGRAMS / "endless.py", tmp_path / "train.py")
    document, done = report("--steps", 10, "--max-syncs", 8, "--", sys.executable, "train.py", cwd=tmp_path)
    assert (document["steps"], document["per_step"]["syncs"], document["notes"], done.returncode) == (10, 9, [], 1)
    assert document["per_step"].keys() == {"syncs", "ops", "casts", "bytes"} and document["per_step"]["ops"] > 0
    waiting = {line["row"]: line for line in document["lines"] if line["syncs_per_step"]}
    assert waiting.keys() == WAITING_ROWS and all(line["advice"] for line in waiting.values())
    assert [(Path(frame["filename"]).name, frame["syncs"]) for frame in waiting[11]["via"]] == [("grad_scaler.py", 10)]
    (set_up,) = (line for line in document["lines"] if line["syncs"] and line["row"] not in waiting)
    assert (set_up["syncs_per_step"], set_up["advice"]) == (0, None)

    # As PowerShell saves it. The edit moves every row.
    (tmp_path / "before.json").write_text(done.stdout, encoding="utf-16")
    path.write_text("\n" + path.read_text().replace("    eighth = read(loss)\n", ""))
    flags = "--device", "simulated", "--steps", 5, "--max-syncs", 8, "--compare", "before.json"
    done = run(*flags, "--", sys.executable, "train.py", cwd=tmp_path)
    before, answer = re.split(r"8 syncs and \d+ ops a step. These two changes remove up to 8 syncs.\n", done.stdout)
    assert {int(row) - 1 for row in re.findall(r"1 sync +train.py:(\d+)", answer)} == WAITING_ROWS - {21}
    assert re.findall(r"(\d) +-> +(\d) +train.py:\d+ +(\w+)", before) == [("1", "0", "eighth")]
    assert "Against before.json: 9 -> 8 syncs a step (-1)" in answer
    assert done.returncode == 0 and answer.endswith("Budget met: 8 syncs a step, with --max-syncs 8.\n")


def test_a_stopped_program_cleans_up_and_nothing_after_it_runs(tmp_path):
    source = """
        import multiprocessing, tempfile, time, torch

        def unused(loader):
            for batch in loader:
                print(net(batch.cuda()).sum().item())

        worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=[150], daemon=True)
        net = torch.nn.Linear(2, 1, device="cuda")
        with tempfile.TemporaryDirectory(dir=".", prefix="scratch"), torch.no_grad():
            print("started", worker.start(), time.sleep(0.2))
            while True:
                print(net(net.weight).item())
    """
    write(tmp_path / "serve.py", source)
    command = "sh", "-c", f"'{sys.executable}' serve.py; touch after"
    document, done = report("--steps", 3, "--max-syncs", 1, "--", *command, cwd=tmp_path)
    assert (document["steps"], done.returncode, verdicts(document)) == (3, 0, {5: "not-reached", 12: "confirmed"})
    assert "started" in done.stderr and "Traceback" not in done.stderr
    assert not [*tmp_path.glob("scratch*"), *tmp_path.glob("after")]


def test_a_new_optimizer_takes_the_clock_over_and_the_limit_hides_no_earlier_failure(tmp_path):
    source = """
        import os, torch

        def train(weight, steps, reads):
            optimizer = torch.optim.SGD([weight])
            for _ in range(steps):
                for _ in range(reads):
                    weight.tolist()
                optimizer.step()

        weight = torch.ones(1, device="cuda", requires_grad=True)
        train(weight, 2, 0)
        if not os.fork():
            train(weight, 2, 0)
            os._exit(3)
        os.wait()
        train(weight, 100, 3)
    """
    path = write(tmp_path / "train.py", source)
    results = program.confirm_by_tracing([], [sys.executable, str(path)], [tmp_path], "simulated", 100, 4)
    assert (results.step_costs.steps, results.step_costs.syncs) == (4, (0 + 3 + 3) / 3)
    assert "exited with status 3" in results.fault


@pytest.mark.parametrize(
    ("text", "ends", "expected"),
    [
        ("loss.backward()", [Clock.BACKWARD] * 9, (Clock.BACKWARD, 3, False)),
        ("", [Clock.MODULE] * 9, (Clock.MODULE, 3, False)),
        (None, [Clock.MODULE] * 500 + [Clock.BACKWARD] * 400 + [Clock.OPTIMIZER] * 9, (Clock.OPTIMIZER, 903, False)),
        ("loss.backward()", [Clock.MODULE] * 20 + [Clock.BACKWARD] * 9, (Clock.BACKWARD, 23, False)),
        ("torch.optim.SGD", [Clock.BACKWARD] * 20 + [Clock.OPTIMIZER] * 9, (Clock.OPTIMIZER, 23, False)),
        ("torch.optim.SGD", [Clock.MODULE] * 500, (Clock.MODULE, 203, True)),
        (None, [Clock.MODULE] * 20_000, (Clock.MODULE, 10_003, True)),
    ],
    ids=[
        "backward",
        "inference",
        "an optimizer exists",
        "forward passes first",
        "a warm-up",
        "in vain",
        "idle optimizer",
    ],
)
def test_the_limit_waits_for_a_better_kind_of_step_that_may_come(tmp_path, monkeypatch, text, ends, expected):
    monkeypatch.setitem(sys.modules, "program", SimpleNamespace(__file__=str(write(tmp_path / "a.py", text or ""))))
    recorder, left, sealed = Recorder([str(tmp_path)]), iter(ends), []
    limit = StepLimit(3, str(tmp_path), recorder, sealed.append)
    if text is None:
        limit.expect_optimizer()
    with pytest.raises(SystemExit):
        for clock in left:
            limit.end_step(clock, Keeper())
    assert (recorder.steps.clock, len(ends) - len(list(left)), *sealed) == expected
    assert recorder.steps.snapshot()[-1].count == 3


def test_a_report_from_before_there_were_steps_is_compared_over_the_whole_run(tmp_path, processes):
    old = {"device": "simulated", "mode": "program", "lines": [{"filename": "a.py", "row": 1, "syncs": 7}]}
    found = step_costs(with_clock(processes, Clock.BACKWARD))
    earlier = read_report(str(write(tmp_path / "old.json", json.dumps(old))))
    assert "7 -> 4 syncs in the whole run" in " ".join(shown(found, comparison=compared(earlier, found)).split())


@pytest.mark.parametrize("text", ["", "[]", '{"mode": "snippets"}', '{"mode": "program", "lines": [3]}'])
def test_what_is_no_report_of_a_program_is_refused_by_name(tmp_path, text):
    with pytest.raises(UsageError, match=r"other\.json is (not )?a report of"):
        read_report(str(write(tmp_path / "other.json", text)))
