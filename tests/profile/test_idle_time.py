"""Where the time of a built trace goes, and what the plan makes of it."""

import io
import json

import pytest
from built_traces import DOWN, TRAIN, UP, Machine, profile, shown, training, waits
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import gpu
from torchlint.knowledge.advice import ANOMALY_OFF
from torchlint.plan import advice
from torchlint.profile.building import trace_of
from torchlint.profile.report import Measured


@pytest.mark.parametrize(("era", "vendor"), [("today", "cuda"), ("2021", "cuda"), ("today", "hip")])
def test_each_era_and_vendor_gives_the_same_lines(project, era, vendor):
    machine = training(Machine(era, vendor), loader=9000)
    report = profile(project.write({"train.py": TRAIN}), machine)
    assert waits(report) == [(7, "upload", 4), (10, "read", 4)]
    assert (report["steps"], report["verdict"], report["busy_us"]) == (4, "loader", pytest.approx(4 * 4004))
    # The GPU's first work follows the first batch.
    assert report["idle_us"]["loader"] == pytest.approx(3 * 9002)
    assert sum(report["idle_us"].values()) == pytest.approx(report["span_us"] - report["busy_us"])
    first = report["changes"][0]
    assert (first["kind"], first["lines"][0]["row"], first["advice"]) == ("loader", 6, f"{advice.ADD_WORKERS}.")
    (read,) = (line for line in report["lines"] if line["cause"] == "read")
    assert read["advice"].startswith("Add up detached") and read["finding"]["fix"]["edits"]
    assert "The GPU is idle 63% of the time, nearly all of it waiting for the loader." in shown(project, "trace.json")


def test_a_loader_is_charged_only_for_the_idle_time_that_it_overlaps(project):
    machine = Machine()
    for _ in range(3):
        machine.kernel(5000)
        machine.load(4000, "_MultiProcessing")
    report = profile(project, machine)
    assert (report["verdict"], report["idle_us"]["loader"], report["changes"]) == ("busy", 0, [])
    assert "The GPU is busy 100% of the time, so there is little to win" in shown(project, "trace.json")


def test_a_long_wait_is_no_large_gain(project):
    report = profile(project.write({"train.py": TRAIN}), training(Machine(), kernel=50_000))
    (read,) = (line for line in report["lines"] if line["cause"] == "read")
    assert read["wait_us"] > 790_000 and read["gain_with_neighbours_us"] < 500 and report["verdict"] == "busy"


def test_neighbours_hide_each_other_and_the_plan_says_so(project):
    machine = Machine()
    with machine.frame("train.py", 4, "train"):
        for _ in range(4):
            machine.kernel(4000)
            machine.item()
            machine.to(UP)
            machine.work(3000)
        machine.kernel(4000)
    report = profile(project.write({"train.py": TRAIN}), machine)
    assert report["verdict"] == "sync"
    for line in report["lines"]:
        assert line["gain_us"] < 200 and line["gain_with_neighbours_us"] == pytest.approx(12_000, rel=0.02)
    text = shown(project, "trace.json")
    assert "A neighbouring sync hides it" in text and "with the other syncs gone" in text
    assert "a model that no GPU has checked" in text


_PARTS = st.lists(
    st.tuples(st.sampled_from(["kernel", "work", "read"]), st.integers(1, 3000), st.booleans()), max_size=25
)


@given(_PARTS)
def test_the_gain_is_what_a_replay_without_those_waits_gains(parts):
    def played(removes):
        machine = Machine()
        machine.kernel(10)
        for kind, time, is_chosen in parts:
            if kind == "read":
                machine.to(DOWN, blocks=not (removes and is_chosen))
            else:
                getattr(machine, kind)(time)
        machine.kernel(10)
        return Measured.of(trace_of(json.loads(machine.text())["traceEvents"])).timeline

    chosen = [number for number, part in enumerate(part for part in parts if part[0] == "read") if part[2]]
    before, after = played(False), played(True)
    # The model leaves out the few microseconds of each call itself.
    assert before.gains.of(chosen) == pytest.approx(before.length - after.length, abs=30 * (len(chosen) + 1))
    assert sum(before.gains.by_room()) == pytest.approx(before.idle["sync"], abs=0.01)


def test_work_that_is_queued_or_has_no_launch_is_not_the_cpus_fault(project):
    machine = Machine(stacks=False)
    machine.add("kernel", "queued before the recording", -3000, -2000, "stream 7")
    machine.add("gpu_user_annotation", "no work", 0, 90_000, "stream 7")
    for _ in range(3):
        machine.kernel(1000, delay=20_000)
    report = profile(project, machine)
    assert (report["verdict"], report["busy_us"]) == ("other", pytest.approx(4000))
    assert any("does not show why" in note for note in report["notes"])
    assert any("with_stack=True" in note for note in report["notes"])


def test_only_real_waits_count_and_each_has_its_cause(project):
    machine = Machine()
    with machine.frame("train.py", 4, "train"):
        machine.kernel(100)
        with machine.span("op", "aten::item"), machine.span("op", "aten::_local_scalar_dense"):
            pass  # Of a CPU tensor.
        machine.to("Memcpy HtoD (Pinned -> Device)", blocks=False)
        machine.to("Memcpy DtoD (Device -> Device)", blocks=False)
        machine.synchronize()
        machine.to(DOWN, method="cpu")
        machine.to("Memcpy DtoH (Device -> Pageable)", blocks=False)
        with machine.span("op", "aten::index"), machine.span("op", "aten::nonzero"):
            machine.copy(DOWN)
        with machine.span("op", "aten::cudnn_convolution"):
            machine.call("cudaEventSynchronize")
        machine.kernel(100)
        machine.call("cudaFree", machine.gpu)
        machine.kernel(100)
    found = {line["cause"]: line for line in profile(project, machine)["lines"]}
    assert {cause: line["count"] for cause, line in found.items()} == dict.fromkeys(
        ("explicit", "download", "pageable download", "read", "inside an op", "free"), 1
    )
    assert found["read"]["op"] == "aten::index" and found["read"]["advice"].startswith("Keep the full shape")
    assert found["explicit"]["advice"].startswith("Remove the sync only if")


def test_start_up_is_no_sync_and_gets_its_own_advice(project):
    machine = Machine(stacks=False)
    machine.kernel(10)
    machine.work(100)
    with machine.span("op", "aten::cudnn_convolution"):
        machine.call("cudaFree", 6_000_000)
    machine.kernel(10)
    report = profile(project, machine)
    assert (report["verdict"], report["lines"]) == ("launch", [])
    assert report["changes"][0]["advice"] == f"{advice.SKIP_WARM_UP}."


def test_the_largest_gain_comes_first_even_if_its_sync_may_have_to_stay(project):
    machine = Machine(stacks=False)
    for _ in range(5):
        machine.kernel(5000)
        machine.to(DOWN, method="cpu")
        for _ in range(40):
            machine.work(100)
            machine.kernel(1)
    report = profile(project, machine)
    assert report["verdict"] == report["changes"][0]["kind"] == "sync"
    assert "it may have to stay" in shown(project, "trace.json")


def test_a_sync_that_lands_a_download_is_not_simply_removed(project):
    machine = Machine(stacks=False)
    machine.kernel(100)
    machine.to(DOWN, blocks=False)
    machine.item()
    machine.kernel(100)
    (line,) = profile(project, machine)["lines"]
    assert "first give it a wait of its own" in line["advice"]


@pytest.mark.parametrize(("time", "start"), [(2, "Pass `non_blocking=True`"), (900, "Pin the memory")])
def test_a_large_upload_needs_pinned_memory_too(project, time, start):
    machine = Machine(stacks=False)
    machine.to(UP, time)
    machine.kernel(100)
    assert profile(project, machine)["lines"][0]["advice"].startswith(start)


def test_a_wait_in_a_side_thread_gains_nothing(project):
    machine = Machine(stacks=False)
    machine.kernel(5000)
    machine.thread = 8
    machine.item()
    machine.thread = 7
    machine.work(5000)
    machine.kernel(100)
    report = profile(project, machine)
    assert (report["lines"][0]["gain_us"], report["idle_us"]["sync"]) == (0, 0)


AVERAGE = """\
import torch


def average(kept, model):
    for old, new in zip(kept.parameters(), model.parameters()):
        old.data.mul_(0.99).add_(new.data, alpha=0.01)


def decay(tensors):
    for each in tensors:
        each.div_(2)


def prepare(text):
    return text.split()
"""


def launching(machine):
    for function, row, method in (("average", 4, "mul_"), ("decay", 9, "div_")):
        with machine.frame("pkg/average.py", row, function):
            for _ in range(300 if function == "average" else 100):
                machine.work(30)
                with machine.method(method):
                    machine.kernel(2, f"aten::{method}")
    with machine.frame("pkg/average.py", 14, "prepare"):
        machine.work(2000)
    with machine.frame("pkg/model.py", 3, "forward"):
        machine.kernel(2)
    return machine


def test_launch_bound_time_leads_to_functions_and_loops(project):
    report = profile(project.write({"src/pkg/average.py": AVERAGE}), launching(Machine()))
    assert report["verdict"] == "launch"
    assert [(each["function"], each["count"], each["loops"]) for each in report["launches"]] == [
        ("average", 300, [5]),
        ("decay", 100, [10]),
        ("forward", 1, []),
    ]
    first, second, third = report["changes"]
    assert (first["lines"][0]["row"], second["lines"][0]["row"]) == (5, 10) and "_foreach_" in first["advice"]
    assert (third["advice"], third["lines"][0]["function"]) == (f"{advice.MOVE_CPU_WORK}.", "prepare")
    assert sum(each["gain_us"] for each in report["changes"]) == pytest.approx(report["idle_us"]["launch"])
    assert "many in a loop, by line 5" in shown(project, "trace.json")


def test_loops_are_named_without_their_source_too(project):
    report = profile(project, launching(Machine()))
    assert report["changes"][0]["advice"] == f"{advice.BATCH_LOOP}."
    assert [(line["function"], line["row"]) for line in report["changes"][0]["lines"]] == [
        ("average", None),
        ("decay", None),
    ]
    assert any("pkg/average.py, is under the PATHs" in note for note in report["notes"])


def test_a_loop_over_steps_is_no_loop_of_ops(project):
    machine = Machine()
    with machine.frame("train.py", 4, "train"):
        for _ in range(40):
            with machine.frame("torch/nn/modules/module.py", 1, "_call_impl"):
                machine.kernel(1)
            with machine.method("sum"):
                machine.kernel(1)
    for files in ({}, {"train.py": TRAIN}):
        changes = profile(project.write(files), machine)["changes"]
        assert [change["advice"] for change in changes] == [f"{advice.FEWER_LAUNCHES}."]


def test_the_backward_thread_is_charged_to_its_caller(project):
    machine = Machine()
    engine = "autograd::engine::evaluate_function: "
    in_torch = machine.frame("torch/_tensor.py", 500, "backward")
    with machine.frame("train.py", 4, "train"), in_torch, machine.method("run_backward"):
        machine.thread = 9
        with machine.span("op", f"{engine}IndexBackward0"), machine.span("op", "aten::copy_"):
            machine.copy(UP)
        with machine.span("op", f"{engine}MulBackward0"):
            machine.kernel(100)
            machine.read()
            machine.kernel(100)
        machine.thread = 7
    report = profile(project.write({"train.py": TRAIN}), machine)
    assert waits(report) == [(8, "read", 1), (8, "upload", 1)]
    kinds = {change["kind"]: change["advice"] for change in report["changes"]}
    assert kinds["mode"] == f"{ANOMALY_OFF}." and kinds["sync"].startswith("The backward pass of `Index`")


def test_launches_that_wait_for_their_kernels_are_a_mode(project):
    machine = Machine()
    for _ in range(20):
        machine.kernel(100, blocks=True)
        machine.work(100)
    assert [(change["kind"], change["advice"]) for change in profile(project, machine)["changes"]] == [
        ("mode", f"{advice.BLOCKING_OFF}.")
    ]


def test_one_marked_step_may_hold_many_of_an_optimizer(project):
    machine = Machine()
    with machine.step(2):
        for _ in range(10):
            with machine.span("mark", "Optimizer.step#Adam.step"):
                machine.kernel(10)
    assert profile(project, machine)["steps"] == 10


def test_a_folder_gives_a_row_for_each_rank_and_details_for_the_idlest(project):
    for rank, loader in ((2, 0), (10, 9000), (0, 100)):
        text = training(Machine(), loader=loader).text(distributedInfo={"rank": rank})
        project.write({f"logs/host_{rank}.pt.trace.json": text})
    project.write({"logs/events.out": "", "logs/cut.json": text[:500]})
    done = project.run("profile", "logs", "--output-format", "json")
    report = json.loads(done.out)
    assert [(each["rank"], each["verdict"]) for each in report["ranks"]] == [(0, "busy"), (2, "busy"), (10, "loader")]
    assert report["trace"].endswith("host_10.pt.trace.json") and report["verdict"] == "loader"
    assert done.returncode == 2 and "cut.json is cut short" in done.err
    (project.root / "logs/cut.json").unlink()
    assert "The rest is of host_10.pt.trace.json, which idles most" in shown(project, "logs")


def test_an_op_is_traced_to_its_lines_with_its_gpu_time(project):
    report = profile(project.write({"train.py": TRAIN}), training(Machine()), "--op", "copy_")
    ((row, count, gpu, within),) = ((e["row"], e["count"], e["gpu_us"], e["within"]) for e in report["ops"])
    assert (row, count, gpu, within) == (7, 4, pytest.approx(8), {"aten::to": 4})
    assert "4 inside aten::item" in shown(project, "trace.json", "--op", "cudaStreamSynchronize")
    assert "no `aten::iten`. Did you mean `aten::item`?" in shown(project, "trace.json", "--op", "aten::iten")


@pytest.mark.parametrize(("still_waits", "holds"), [(False, True), (True, False)])
def test_the_gpu_benchmark_holds_a_predicted_gain_against_the_measured_one(monkeypatch, still_waits, holds):
    def record(*flags):
        machine = Machine()
        for _ in range(gpu.RECORDED_STEPS):
            machine.work(4000)
            machine.kernel(5000)
            if not flags:
                machine.item()
            elif still_waits:
                machine.synchronize()
        measured = Measured.of(trace_of(json.loads(machine.text())["traceEvents"]))
        return measured.timeline, measured.waits

    monkeypatch.setattr(gpu, "record", record)
    monkeypatch.setattr(gpu, "step_time", lambda *flags: 0)
    results = io.BytesIO()
    assert gpu.write_gain("cuda", results) is holds and b"| 20, 0 | 3,8" in results.getvalue()
