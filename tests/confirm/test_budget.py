"""A budget is met only on a whole measurement, and an honest program meets a fair one."""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from budget_programs import PRELUDE, STEPS, STOPPED_RUNS, WHOLE_RUNS, Case
from confirm_command import report, write
from known_programs import PROGRAMS

from torchlint.confirm import program, tracing
from torchlint.confirm.child.launchers import with_tracer
from torchlint.confirm.child.protocol import PLAN_FILE, TracePlan
from torchlint.confirm.formats import full
from torchlint.confirm.formats import json as json_format
from torchlint.confirm.process import Ending
from torchlint.confirm.step_costs import Phase
from torchlint.driver.report import FileReport
from torchlint.evidence.counts import Probe
from torchlint.files.code import Code
from torchlint.output.terminal import View

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork")


def syncs_on_every_step(results):
    return any(source.phase is Phase.EVERY_STEP for source in results.step_costs.sources)


def traced(cases, folder, most_steps=None, prelude=PRELUDE):
    """The results of each program. All are forks of one process, and so each is judged on its part of the trace."""
    scripts = {name: write(folder / f"{n}.py", prelude, case.source) for n, (name, case) in enumerate(cases.items())}
    plan = TracePlan("simulated", os.getpid(), (str(folder),), probes=(Probe.STEPS,), most_steps=most_steps)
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


def shown(results):
    return " ".join(" ".join(full.render(results, [], View(Path()))).split())


def as_json(results):
    return json.loads("".join(json_format.render(results, [], View(Path()))))


def verdict(results, budget):
    """The end of the report."""
    held = replace(results, budget=budget)
    text = shown(held)
    assert ("Budget met" in text) is held.passes
    return text[text.index("Budget ") :]


def check(results, case):
    if isinstance(case.least, str):
        assert "not met" in verdict(results, 1000) and case.least in verdict(results, 1000)
        return
    assert verdict(results, case.least + 1e-6).startswith("Budget met")
    assert verdict(results, case.least - 0.01).startswith("Budget not met")
    assert results.step_costs.syncs == pytest.approx(case.least if case.mean is None else case.mean)


@pytest.mark.parametrize("name", WHOLE_RUNS)
def test_a_run_that_ends_by_itself(whole, name):
    check(whole[name], WHOLE_RUNS[name])


@pytest.mark.parametrize("name", STOPPED_RUNS)
def test_a_run_that_the_limit_ends(stopped, name):
    check(stopped[name], STOPPED_RUNS[name])


def test_a_race_that_no_rule_flagged_is_shown_without_a_budget(whole):
    results = whole["a race"]
    assert not results.findings and results.notes[0].startswith("A race at")
    assert not results.passes and whole["no sync at all"].passes
    assert re.search(r"Races, which give wrong data on a GPU: \S+\.py:\d+", shown(results))
    assert [line["races"] for line in as_json(results)["lines"] if line["races"]] == [4]


def test_the_json_says_why_a_budget_is_not_met(whole):
    results = whole["generation after a short training"]
    (note,) = results.notes
    assert note.startswith("A loop outside the measured steps has 40 syncs") and as_json(results)["budget"] is None
    assert as_json(replace(results, budget=3))["budget"] == {"max_syncs": 3, "met": False, "gaps": [note]}


def test_the_report_names_the_model_and_the_phase(whole):
    assert "A step ends at a call of `Speaker`." in shown(whole["forward by name"])
    assert "steps 2 to 5, in the busiest of 3 phases." in shown(whole["the costly phase in the middle"])


def test_a_step_of_shared_layers_is_their_round(whole):
    results = whole["one embedding for several codes"]
    assert results.step_costs.steps == 6 and syncs_on_every_step(results)
    assert "A step is a round of the layers, with 8 calls of `Embedding`." in shown(results)


def test_the_limit_counts_rounds_of_a_shared_layer(tmp_path):
    source = """
        speaker = Speaker().cuda()
        while True:
            state = speaker.refine(speaker.refine(x))
            state.sum().item(), state.sum().item()
    """
    case, without_training = Case(source, 2), re.sub(r"(?s)def make.*(?=class Speaker)", "", PRELUDE)
    results = traced({"rounds": case}, tmp_path, 5, without_training)["rounds"]
    assert results.step_costs.steps == 5
    check(results, case)


def test_a_flagged_sync_that_the_steps_may_yet_call_is_a_gap(tmp_path):
    source = """
        class Mined(nn.Module):
            def forward(self, y):
                return sum(y[k][y[k] > 0].sum() for k in range(2))  # later
        def scaled(y):
            return sum(row.sum() / row.max().item() for row in torch.relu(y))  # later
        def unused(y):
            return sum(row.sum().item() for row in torch.relu(y))
        net, optimizer = make()
        criteria = [torch.sum, Mined()]
        for epoch in range(9):
            criterion = criteria[epoch // 5] if epoch < 8 else scaled
            for _ in range(20):
                criterion(net(x)).backward()
                optimizer.step()
    """
    lines = write(tmp_path / "train.py", PRELUDE, source).read_text().splitlines()
    later = [f"train.py:{row}" for row, line in enumerate(lines, 1) if line.endswith("# later")]
    document, done = report("--steps", 5, "--max-syncs", 1, "--", sys.executable, "train.py", cwd=tmp_path)
    (gap,) = document["budget"]["gaps"]
    assert done.returncode == 1 and re.findall(r"train\.py:\d+", gap) == later


def test_a_rollout_ranks_with_the_steps_and_a_validation_does_not(whole):
    assert syncs_on_every_step(whole["two rollouts"])
    assert not syncs_on_every_step(whole["a validation after each of two epochs"])


def test_a_step_of_transformers_generate_is_a_token(tmp_path):
    pytest.importorskip("transformers")
    source = """
        from transformers import GPT2Config, GPT2LMHeadModel
        model = GPT2LMHeadModel(GPT2Config(vocab_size=9, n_embd=4, n_layer=2, n_head=1, eos_token_id=0)).cuda().eval()
        model.generate(ids[None] + 1, min_new_tokens=8, max_new_tokens=8, pad_token_id=0)
    """
    results = traced({"generate": Case(source, 0)}, tmp_path)["generate"]
    assert (results.step_costs.steps, results.step_costs.keeper) == (8, "GPT2LMHeadModel")
    assert verdict(results, 10).startswith("Budget met") and verdict(results, 0.5).startswith("Budget not met")
