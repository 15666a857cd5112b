"""Launches, loaders and debug modes compete with syncs in the plan, with or without a finding."""

import sys

import pytest
from confirm_command import report, run, write
from harness import linux_only

from torchlint.knowledge.advice import ANOMALY_OFF, MOVE_FOR_WORKERS, SET_WORKERS
from torchlint.plan import advice

START = """
    import json, os, torch

    net = torch.nn.Linear(4, 4).cuda()
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    x = torch.ones(2, 4, device="cuda")

    def step(batch=x):
        net(batch).sum().backward()
        optimizer.step()
"""


def plan(folder, body):
    """Each change as its kind, its advice and the code of its lines."""
    rows = write(folder / "train.py", START, body).read_text().splitlines()
    document, done = report("--", sys.executable, "train.py", cwd=folder)
    assert document["steps"] > 1, done.stderr
    return [
        (change["kind"], change["advice"][:-1], [rows[line["row"] - 1].strip() for line in change["lines"]])
        for change in document["changes"]
    ]


@pytest.mark.parametrize(("size", "kinds"), [(5, ["launch", "sync"]), (2, ["sync", "launch"])])
def test_a_loop_outranks_a_sync_once_it_is_long_enough(tmp_path, size, kinds):
    body = f"""
        def scaled(value):
            return value * 2

        for _ in range(4):
            cube = torch.rand({size}, {size}, {size}).cuda()
            for i in range(cube.shape[0]):
                for j in range(cube.shape[1]):
                    for k in range(cube.shape[2]):
                        cube[i, j, k] = scaled(cube[i, j, k])
            step()
    """
    found = plan(tmp_path, body)
    assert [kind for kind, _, _ in found] == kinds
    assert found[kinds.index("launch")][2] == ["for i in range(cube.shape[0]):"]


def test_a_loop_of_ops_needs_no_finding_and_one_over_layers_or_in_the_set_up_is_none(tmp_path):
    body = """
        kept = {str(number): x.clone() for number in range(50)}
        layers = [torch.nn.ReLU() for _ in range(50)]
        for _ in range(4):
            for name in json.loads(json.dumps(list(kept))):
                globals()["kept"][name].mul_(0.5)
            hidden = x
            for layer in layers:
                hidden = layer(hidden) + 1
            step(hidden)
    """
    assert plan(tmp_path, body) == [("launch", advice.BATCH_LOOP, ["for name in json.loads(json.dumps(list(kept))):"])]


LOADING = """
    class Files(torch.utils.data.Dataset):
        __len__ = lambda self: 16
        __getitem__ = lambda self, index: torch.full((4,), 1.0 / len(getattr(open(__file__), "read")()))

    data = {data}
    loader = torch.utils.data.DataLoader(data, batch_size=4, **json.loads('{options}'))
    for batch in loader:
        step(batch.to("cuda", non_blocking=True))
        x.sum().item()
"""


@linux_only
@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        ("Files()", "{}", [advice.ADD_WORKERS, None]),
        ("torch.ones(16, 4)", "{}", [None, advice.BATCH_OR_WORKERS]),
        ("Files()", '{"num_workers": 1}', [advice.PIN_MEMORY, None]),
        ("Files()", '{"num_workers": 1, "pin_memory": true}', [None]),
        ("torch.ones(16, 4, device='cuda')", "{}", [None]),
    ],
)
def test_a_loader_is_weighed_by_what_it_does(tmp_path, data, options, expected):
    found = plan(tmp_path, LOADING.format(data=data, options=options))
    assert [sentence if kind == "loader" else None for kind, sentence, _ in found] == expected
    assert all(lines[0].startswith("loader = ") for kind, _, lines in found if kind == "loader")


def test_debug_modes_are_changes_of_their_own(tmp_path):
    body = """
        os.environ.update(json.loads('{"CUDA_LAUNCH_BLOCKING": "1"}'))
        torch.autograd.set_detect_anomaly(json.loads("true"), check_nan=False)
        for _ in range(4):
            step()
    """
    assert sorted(plan(tmp_path, body)) == [("mode", ANOMALY_OFF, []), ("mode", advice.BLOCKING_OFF, [])]


def test_a_debug_mode_is_placed_at_the_finding_that_switches_it_on(tmp_path):
    body = """
        os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
        torch.autograd.set_detect_anomaly(True, check_nan=False)
        for _ in range(4):
            step()
    """
    assert {sentence: [line[:8] for line in lines] for _, sentence, lines in plan(tmp_path, body)} == {
        ANOMALY_OFF: ["torch.au"],
        advice.BLOCKING_OFF: ["os.envir"],
    }


@linux_only
@pytest.mark.parametrize(
    ("options", "start"),
    [
        ("", SET_WORKERS),
        ("collate_fn=lambda batch: torch.stack(batch),", MOVE_FOR_WORKERS),
        ("num_workers=json.loads('0'),", advice.ADD_WORKERS),
    ],
)
def test_loading_in_the_main_process_takes_only_a_findings_advice_on_workers(tmp_path, options, start):
    body = f"""
        class Files(torch.utils.data.Dataset):
            def __len__(self):
                return 8
            def __getitem__(self, index):
                with open(__file__) as file:
                    return torch.full((4,), 1.0 / len(file.read()))

        loader = torch.utils.data.DataLoader(Files(), {options} batch_size=4, pin_memory=True)
        for epoch in range(3):
            for batch in loader:
                step(batch.to("cuda", non_blocking=True))
    """
    (sentence,) = (sentence for kind, sentence, _ in plan(tmp_path, body) if kind == "loader")
    assert sentence.startswith(start)


def test_the_report_fits_100_columns_and_only_counts_what_was_not_reached(tmp_path):
    body = f"""
        def unused(loader):
            for batch in loader:
                print(batch.cuda().sum().item())

        for _ in range(4):
            step()
            if os.environ.get("NEVER_SET"):
                unused([x])
            {"a_long_name_" * 9} = x.sum().item() + x.max().item()  # {"and a long comment " * 5}
    """
    folder = "a_folder_with_a_long_name/and_another_one_inside_it"
    write(tmp_path / folder / "train.py", START, body)
    shown = run("--device", "simulated", "--", sys.executable, f"{folder}/train.py", cwd=tmp_path).stdout
    assert max(map(len, shown.splitlines())) <= 100
    assert "1 not-reached" in " ".join(shown.split()) and "batch.cuda()" not in shown and "train.py:12" not in shown
    code, carets = next(
        pair for pair in zip(shown.splitlines(), shown.splitlines()[1:], strict=False) if "^" in pair[1]
    )
    assert code[carets.index("^") :].startswith("x.sum().item()")
