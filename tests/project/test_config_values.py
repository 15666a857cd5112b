"""The values in a project's YAML configs, through the installed command."""

import pytest

from torchlint.driver.members import Members
from torchlint.files.discovery import MAX_CONFIGS_IN_FOLDER
from torchlint.settings import Resolver

LEARNER = """\
import torch


class Learner(torch.nn.Module):
    def __init__(self, cfg, blend_every=50, interval=50):
        self.cfg, self.period, self.interval = cfg, blend_every, interval
        self.sync_every = 50

    def training_step(self, x, step):
        if {}:
            print(x.sum().item())
"""
EVERY = LEARNER.format("step % self.cfg.blend_every == 0")
FOUND = ["a.py:11 TL101"]
ONE, RARE = "blend_every: 1", "blend_every: 100"
INTERVALS = [
    ("self.cfg.blend_every", {"c.yaml": ONE}, True),
    ("self.cfg.blend_every", {"c.yml": f"agent:\n  {ONE}"}, True),
    ("self.cfg.blend_every", {"c.yaml": RARE}, False),
    ("self.cfg.blend_every", {"c.yaml": RARE, "d.yaml": ONE}, True),
    ("self.cfg.blend_every", {"c.yaml": "blend_every: true"}, False),
    ("self.cfg.blend_every", {"c.yaml": f"{RARE}\nwarm_up: {{{ONE}}}"}, False),
    ("self.cfg['blend_every']", {"c.yaml": ONE}, True),
    ("self.cfg.get('blend_every', 5)", {"c.yaml": ONE}, True),
    ("int(getattr(self.cfg, 'blend_every'))", {"c.yaml": ONE}, True),
    ("self.cfg.actor.blend_every", {"c.yaml": f"actor: {{{ONE}}}\ncritic: {{{RARE}}}"}, True),
    ("self.cfg.critic.blend_every", {"c.yaml": f"actor: {{{ONE}}}\ncritic: {{{RARE}}}"}, False),
    ("self.cfg.critic.blend_every", {"c.yaml": f"actor: {{{ONE}}}"}, False),
    ("self.cfg.log.interval", {"conf/log/c.yaml": "interval: 1"}, True),
    ("self.cfg.log.interval", {"c.yaml": "interval: 1"}, False),
    ("self.cfg.interval", {"c.yaml": "scheduler: {interval: 1}"}, False),
    ("self.period", {"c.yaml": ONE}, True),
    ("self.period", {"c.yaml": f"_target_: b.Other\n{ONE}"}, False),
    ("self.interval", {"c.yaml": "model: {_target_: a.Learner, interval: 1}"}, True),
    ("self.interval", {"c.yaml": "hooks: [{type: Learner, interval: 1}]"}, True),
    ("self.interval", {"c.yaml": "interval: 1\nhooks: [{type: Saver, interval: 1}]"}, False),
    ("self.sync_every", {"c.yaml": "sync_every: 1"}, False),
    *(
        ("self.cfg.blend_every", {name: ONE}, False)
        for name in (".github/c.yml", ".c.yaml", "tests/c.yaml", "conf/debug.yaml", "venv/c.yaml")
    ),
]


@pytest.mark.parametrize(("period", "configs", "is_every_step"), INTERVALS)
def test_an_interval_of_one_is_every_step(project, period, configs, is_every_step):
    project.write({"a.py": LEARNER.format(f"step % {period} == 0"), **configs})
    assert project.found() == FOUND * is_every_step


def test_the_nearest_configs_count(project):
    project.write({"one/a.py": EVERY, "one/conf/c.yaml": ONE, "two/a.py": EVERY, "two/c.yaml": RARE})
    assert project.found() == ["one/a.py:11 TL101"]


def test_a_flag_of_the_script_is_not_read_from_a_config(project):
    flag = 'parser.add_argument("--blend-every", default=100)\n'
    script = LEARNER.format("step % args.blend_every == 0")
    assert project.write({"a.py": script, "b.py": script + flag, "c.yaml": ONE}).found() == FOUND


def test_what_is_excluded_or_ignored_says_nothing(project):
    project.write({"a.py": EVERY, "runs/c.yaml": ONE})
    assert project.found() == FOUND and project.found("--no-project") == []
    assert project.found("--exclude", "runs") == []
    assert project.write({".gitignore": "runs/\n"}).found() == []


def test_a_folder_with_very_many_yaml_files_is_data(project):
    project.write({"a.py": EVERY} | {f"samples/{n}.yaml": ONE for n in range(MAX_CONFIGS_IN_FOLDER)})
    assert project.found() == FOUND
    assert project.write({"samples/more.yaml": ONE}).found() == []


def test_a_broken_config_costs_only_itself(project):
    project.write({"a.py": EVERY, "c.yaml": ONE, "bad.yaml": "a: [", "binary.yml": b"\xff\x00"})
    (project.root / "dangling.yaml").symlink_to("nowhere")
    assert project.found() == FOUND
    members = Members(project.root, None)
    assert list(members.now(Resolver(project.root), {})) == ["a.py"]
    assert members.is_whole and list(members.configs) == ["c.yaml"]


@pytest.mark.parametrize("test", ["self.cfg.use_probe", "self.cfg.get('use_probe')"])
def test_an_option_is_on_if_any_config_has_it_on(project, test):
    def severities(**configs):
        project.write({"a.py": LEARNER.format(test)} | {f"{name}.yaml": text for name, text in configs.items()})
        return [item["severity"] for item in project.items()]

    assert severities(c="use_probe: false") == ["info"]
    assert severities(d="use_probe: true") == ["warning"]


LOADER = """\
import torchvision
from torch.utils.data import DataLoader

data = torchvision.datasets.ImageFolder("images")
for x, y in DataLoader(data, num_workers=cfg.data.num_workers, pin_memory=cfg.data.pin_memory):
    model(x.cuda(non_blocking=True)).sum().backward()
"""


@pytest.mark.parametrize(
    ("configs", "advice"),
    [
        (["num_workers: 0, pin_memory: true"], "as its YAML config has it. Set `num_workers`"),
        (["num_workers: 4, pin_memory: false"], "as its YAML config has it. Pass `pin_memory=True`"),
        (["num_workers: 4, pin_memory: true"], ""),
        (["num_workers: 0, pin_memory: false", "num_workers: 4, pin_memory: true"], ""),
        (["num_workers: 0", "num_workers: '${cores}'"], ""),
    ],
)
def test_a_loader_is_slow_if_every_config_makes_it_so(project, configs, advice):
    project.write({"a.py": LOADER} | {f"c{n}.yaml": f"data: {{{text}}}" for n, text in enumerate(configs)})
    assert [advice in item["message"] for item in project.items("--select", "TL305")] == [True] * bool(advice)


def test_an_edit_checks_again_only_the_files_that_it_concerns(project):
    def imported():
        log = project.run(env={"PYTHONPROFILEIMPORTTIME": "1"}).err
        return {line.rpartition("|")[2].strip() for line in log.splitlines()} & {"yaml", "libcst"}

    project.write({"a.py": EVERY, "b.py": "import a", "c.yaml": RARE, "bad.yaml": "["})
    assert imported() == {"yaml", "libcst"}
    assert imported() == set()
    project.write({"c.yaml": f"{RARE}\nepochs: 3"})
    assert imported() == {"yaml"}
    assert project.write({"c.yaml": ONE}).found() == FOUND
    (project.root / "c.yaml").unlink()
    assert project.found() == []
