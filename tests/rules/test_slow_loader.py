import subprocess
import sys

import pytest
from harness import notebook
from in_project import lint_project

from torchlint import lint_source

PROGRAM = """\
import torch, torchvision
def fit(model, root):
    options = {{}}
{entries}
    for x, y in torch.utils.data.DataLoader(torchvision.datasets.ImageFolder(root), **options):
        model(x.cuda()).backward()
"""


@pytest.mark.parametrize(("count", "is_reported"), [(50, True), (101, False)])
def test_options_that_are_too_long_to_follow_give_no_finding(count, is_reported):
    source = PROGRAM.format(entries="    options['batch_size'] = 4\n" * count)
    assert bool(lint_source(source, select=["TL305"])) is is_reported


SCRIPT = """\
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset
class Files({base}):
    def __init__(self): {init}
    def __len__(self): return 2
    def decode(self, i): return torch.ones(2)
    def {fetch}
    {method}
def main():
    data = {data}
    loader = DataLoader(data, 2, {options})
    for epoch in range(2):
        {each_epoch}
        for x in loader:
            y = x.to("cuda" if torch.cuda.is_available() else "cpu"{flag})
            y.requires_grad_().sum().backward()
            {each_step}
{start}
"""
USUAL = {
    **dict.fromkeys(("method", "options", "each_epoch", "each_step", "flag"), ""),
    "base": "Dataset",
    "init": "pass",
    "fetch": "__getitem__(self, i): return self.decode(i)",
    "data": "Files()",
    "start": "if __name__ == '__main__':\n    main()",
}
ALL_THREE = "Set `num_workers` and `pin_memory=True`, and move with `non_blocking=True`"
PIN = "Pass `pin_memory=True`, and move with `non_blocking=True`"
TUNED = {"options": "num_workers=2, pin_memory=True", "flag": ", non_blocking=True"}


def script(**parts):
    return SCRIPT.format(**USUAL | parts)


def advice(source):
    return "".join(finding.advice for finding in lint_source(source, select=["TL305"]))


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({}, ALL_THREE),
        ({"each_step": "x.zero_()"}, "Set `num_workers`"),
        ({"options": "num_workers=2", "each_step": "x.zero_()"}, "Pass `pin_memory=True`"),
        ({"options": "num_workers=2, persistent_workers=True", "flag": TUNED["flag"], "each_step": "x.zero_()"}, ""),
        ({"base": "IterableDataset", "fetch": "__iter__(self): yield self.decode(0)"}, PIN),
        ({"init": "self.file = open('a')"}, PIN),
        ({"init": "self.rng = torch.Generator()"}, PIN),
        ({"fetch": "__getitem__(self, i): self.cache[i] = self.decode(i); return self.cache[i]"}, PIN),
        ({"fetch": "__getitem__(self, i): return self.decode(n)", "start": "if __name__ == '__main__': n = 1"}, PIN),
        ({"fetch": "__getitem__(self, i): return self.decode(i).cuda()"}, ""),
        ({"init": "self.mean = torch.zeros(2, device='cuda')"}, ""),
        ({"data": "Files(torch.ones(2).cuda())"}, ""),
        ({"options": "collate_fn=lambda rows: torch.stack(rows).cuda()"}, ""),
        (TUNED, "Pass `persistent_workers=True`"),
        (TUNED | {"method": "def grow(self): self.size += 1"}, ""),
        (TUNED | {"each_epoch": "data.size = epoch"}, ""),
        (TUNED | {"each_epoch": "loader.dataset.set_epoch(epoch)"}, ""),
        (TUNED | {"each_epoch": "loader.sampler.set_epoch(epoch)"}, "Pass `persistent_workers=True`"),
    ],
    ids=str,
)
def test_the_advice_is_only_what_the_dataset_and_the_loop_can_bear(parts, expected):
    assert advice(script(**parts)) == expected


@pytest.mark.parametrize(
    ("data", "is_reported"), [("Files()", True), ("Files(epoch)", False), ("Files(draw())", False)]
)
def test_a_loader_is_built_before_the_loop_only_if_it_stays_the_same(data, is_reported):
    source = script(**TUNED, each_epoch=f"loader = DataLoader({data}, num_workers=2, pin_memory=True)")
    assert ("Build it before the loop" in advice(source)) is is_reported


@pytest.mark.parametrize(
    "parts",
    [
        {"options": "collate_fn=lambda rows: rows"},
        {"data": "Files(transform=[lambda x: x])"},
        {"init": "self.scale = lambda x: x"},
        {"data": "Files()\n    def join(rows): return rows", "options": "collate_fn=join"},
    ],
    ids=str,
)
def test_what_spawn_cannot_pickle_must_move_first(parts):
    assert "top level of a .py file" in advice(script(**parts))


def test_a_notebooks_classes_must_move_and_it_needs_no_guard():
    [finding] = lint_project({"a.ipynb": notebook(script(start="main()"))}, select=["TL305"])["a.ipynb"]
    assert "top level of a .py file" in finding.advice and "__main__" not in finding.advice


@pytest.mark.parametrize(("fetched", "is_reported"), [("self.load(i)", True), ("self.load(i).to(self.device)", False)])
def test_batches_that_another_file_puts_on_the_gpu_are_not_pinned(fetched, is_reported):
    rows = f"import torch\nclass Rows(torch.utils.data.Dataset):\n\n    def __getitem__(self, i): return {fetched}\n"
    files = {"rows.py": rows, "train.py": "from rows import Rows\n" + script(data="Rows()")}
    assert bool(lint_project(files, select=["TL305"])["train.py"]) is is_reported


APART = """\
import torch
from torch.utils.data import Dataset, IterableDataset
class Rows({base}):
    def __init__(self, *parts): {init}
    def {fetch}
    {method}
"""
TOOLS = """\
import torch
TABLE = open("table")
RANDOM = torch.Generator()
class Base:
    def __init__(self): self.file = open("a")
class Cursor:
    def advance(self): self.at += 1
class Shift:
    def __call__(self, x): return x.cuda()
def lookup(i): return TABLE.readline()
def pull(x): return x.cuda()
def read_one(i): return torch.load(i)
def fetch(i): return read_one(i)
"""


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({}, ALL_THREE),
        ({"fetch": "__getitem__(self, i): return fetch(i)"}, ALL_THREE),
        ({"fetch": "__getitem__(self, i): return self.rows[i]"}, ""),
        ({"base": "IterableDataset", "fetch": "__iter__(self): yield self.decode(0)"}, PIN),
        ({"init": "self.file = open('a')"}, PIN),
        ({"base": "Base", "init": "super().__init__()"}, PIN),
        ({"init": "super().__init__(open('a'))"}, PIN),
        ({"data": "Rows(open('a'))", "init": "self.parts = parts"}, PIN),
        ({"fetch": "__getitem__(self, i): self.cache[i] = self.decode(i); return self.cache[i]"}, PIN),
        ({"init": "self.at = Cursor()", "fetch": "__getitem__(self, i): return self.decode(self.at.advance())"}, PIN),
        ({"fetch": "__getitem__(self, i): return self.decode(lookup(i))"}, PIN),
        ({"fetch": "__getitem__(self, i): return self.decode(torch.rand(1, generator=RANDOM))"}, PIN),
        ({"data": "Rows(RANDOM)"}, PIN),
        ({"fetch": "__getitem__(self, i): return pull(self.decode(i))"}, ""),
        ({"init": "self.mean = pull(torch.zeros(2))"}, ""),
        ({"data": "Rows(Shift())"}, ""),
        ({"options": "collate_fn=pull"}, ""),
        (TUNED, "Pass `persistent_workers=True`"),
        (TUNED | {"method": "def grow(self): self.size += 1"}, ""),
        (TUNED | {"each_epoch": "data.size = epoch"}, ""),
        ({"init": "self.scale = lambda x: x"}, "Move its classes"),
    ],
    ids=str,
)
def test_a_dataset_of_another_file_is_judged_with_all_that_it_runs(parts, expected):
    def importing(text):
        used = [name for name in ("Base", "Cursor", "RANDOM", "Shift", "fetch", "lookup", "pull") if name in text]
        return "".join(f"from tools import {name}\n" for name in used) + text

    own = {name: text for name, text in parts.items() if name not in ("base", "init", "fetch", "method")}
    files = {
        "tools.py": TOOLS,
        "rows.py": importing(APART.format(**USUAL | parts)),
        "train.py": importing("from rows import Rows\n" + script(**{"data": "Rows()"} | own)),
    }
    found = "".join(finding.advice for finding in lint_project(files, select=["TL305"])["train.py"])
    assert found == expected or found.startswith(f"{expected}, functions and lambdas")


def test_workers_start_by_spawn_only_with_the_guard_that_the_advice_asks_for(tmp_path):
    assert 'only under `if __name__ == "__main__":`' in advice(script(start="main()"))

    def run(**parts):
        options = "num_workers=1, persistent_workers=True, multiprocessing_context='spawn'"
        (path := tmp_path / "train.py").write_text(script(options=options, **parts))
        return subprocess.run([sys.executable, path], capture_output=True, text=True, timeout=300)

    assert "bootstrapping phase" in run(start="main()").stderr
    assert run().returncode == 0
