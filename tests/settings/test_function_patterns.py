"""The patterns of `hot` and `cold`, through the installed command."""

import pytest

CODE = '''\
import torch


class Agent:
    """
def ghost(): pass
    """

    def act(self, x: torch.Tensor):
        print(x.sum().item())

    class Memory:
        async def keep(self, x: torch.Tensor):
            print(x.sum().item())


def act(
x: torch.Tensor,
):
    def inner(y: torch.Tensor):
        print(y.sum().item())

    print(x.sum().item())
'''
FILES = {"src/shop/data/agents.py": CODE, "src/shop/__init__.py": CODE, "other.py": "import torch\n"}
AGENTS, PACKAGE = "src/shop/data/agents.py", "src/shop/__init__.py"


def warnings(project, *arguments, **options):
    done = project.run(*arguments, **options)
    return done.returncode, [line for line in done.err.splitlines() if "pattern" in line]


def unmatched(key, pattern):
    return f'warning: the `{key}` pattern "{pattern}" matches no function in the project.'


@pytest.mark.parametrize(
    ("pattern", "in_agents", "in_package"),
    [
        ("shop.data.agents.Agent.act", [10], []),
        ("src.shop.data.agents.act", [23], []),
        ("shop.Agent.Memory.keep", [], [14]),
        ("agents.act.inner", [21], []),
        ("shop.data.*", [10, 14, 21, 23], []),
        ("*.data.*.k[ae]ep", [14], []),
        ("*.act", [10], [10]),
        ("Memory.keep", [14], [14]),
        ("shop*", [], []),
        ("shop.data.agents", [], []),
        ("hop.data.*", [], []),
        ("Memory.act", [], []),
        ("ghost", [], []),
    ],
)
def test_a_pattern_heats_what_it_names_or_is_reported(project, pattern, in_agents, in_package):
    project.write(FILES).configure(f'hot = ["{pattern}"]')
    rows = [(PACKAGE, in_package), (AGENTS, in_agents)]
    assert project.found() == [f"{file}:{row} TL101" for file, listed in rows for row in listed]
    assert warnings(project, "other.py") == (0, [] if in_agents or in_package else [unmatched("hot", pattern)])


def test_a_dotted_cold_pattern_wins(project):
    project.write(FILES).configure('hot = ["Agent.act"]\ncold = ["shop.data.*", "shop.gone.*"]')
    assert project.found() == [f"{PACKAGE}:10 TL101"]
    assert warnings(project) == (1, [unmatched("cold", "shop.gone.*")])


def test_the_warning_follows_edits_and_not_the_cache_or_the_named_files(project):
    project.write(FILES).configure('cold = ["plan"]')
    assert warnings(project) == warnings(project) == (0, [unmatched("cold", "plan")])
    assert warnings(project, "--stdin-filename", "new.py", stdin="def plan(): pass\n") == (0, [])
    project.write({"broken.py": "def plan(): pass\nif\n"})
    assert warnings(project, "other.py") == warnings(project, "other.py", "--no-project") == (0, [])


def test_a_pattern_from_the_command_line_may_match_in_any_project(project):
    project.write({"a/setup.py": "", "a/one.py": "def plan(): pass\n", "b/setup.py": "", "b/two.py": ""})
    assert warnings(project, "b/two.py", "--config", 'hot = ["plan", "plot"]') == (0, [unmatched("hot", "plot")])


def test_a_function_is_found_after_a_string_in_brackets(project):
    project.write({"one.py": "NAME = str('x')\nSIZES = (len('a'),\n    2)\nprint('a')\n\ndef plan(): pass\n"})
    assert warnings(project, "--config", 'hot = ["plan"]') == (0, [])
