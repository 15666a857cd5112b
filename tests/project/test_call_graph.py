"""Calls and values across files. The marks of the projects in fixtures/projects are those of the cases, and a `+` asks
for a warning or an error."""

import re
from pathlib import Path

import pytest
from in_project import files_in, lint_project

from torchlint.findings import Severity

PROJECTS = sorted(path for path in (Path(__file__).parent.parent / "fixtures" / "projects").iterdir() if path.is_dir())
MARKER = re.compile(r"  # expect: (\S+)$", re.MULTILINE)
READ = "print(torch.ones(1, device='cuda').item())"
LOOP = "for x in loader:"


def files_of(folder):
    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".py", ".yaml", ".yml"))
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


def check(files):
    scripts = [name for name in files if name.endswith(".py")]
    findings = lint_project({name: MARKER.sub("", text) for name, text in files.items()}, scripts)
    marks = [
        (name, row, mark[1])
        for name in scripts
        for row, line in enumerate(files[name].splitlines(), 1)
        if (mark := MARKER.search(line))
    ]
    assert marks
    for name, row, mark in marks:
        here = [finding for finding in findings[name] if finding.location.row == row]
        loud = [finding for finding in here if finding.severity is not Severity.INFO]
        if mark in ("none", "quiet"):
            assert (here if mark == "none" else loud) == [], (name, row)
        elif mark.startswith("!"):
            assert mark[1:] not in [finding.code for finding in here], (name, row)
        else:
            assert {each.code for each in (loud if mark[-1] == "+" else here)} & set(mark.rstrip("+").split("|")), (
                name,
                row,
            )


@pytest.mark.parametrize("folder", PROJECTS, ids=lambda folder: folder.name)
def test_a_project_has_its_marked_findings(folder):
    check(files_of(folder))


@pytest.mark.parametrize("count", [1, 19, 20, 60])
def test_a_helper_learns_its_argument_from_any_number_of_callers(count):
    caller = f"from helper import show\n{LOOP} show(model(x.cuda()).sum()); x.backward()\n"
    check(
        {"helper.py": "def show(t): return float(t)  # expect: TL101+\n"} | {f"c{n}.py": caller for n in range(count)}
    )


@pytest.mark.parametrize("count", [1, 12, 13, 40])
def test_compiled_code_is_followed_from_any_number_of_files(count):
    files = {f"c{n}.py": "import torch\nfast = torch.compile(len)\n" for n in range(count)}
    files["net.py"] = "import torch\ndef step(x: torch.Tensor): return x.sum().item()  # expect: TL701\n"
    files["parts.py"] = "from net import step\ndef part(): return step\n"
    check(files | {"run.py": f"import torch, parts\nfast = torch.compile(parts.part())\n{LOOP} fast(x)\n"})


@pytest.mark.parametrize("count", [2, 30])
@pytest.mark.parametrize("maker", ["from mmengine import Registry", "class Registry:\n def get(self, name): pass"])
def test_a_registry_in_another_file_leads_to_its_classes(count, maker):
    member = "import torch\nfrom table import PARTS\n@PARTS.register()\nclass P{}:\n def go(self): {}\n"
    files = {f"p{n}.py": member.format(n, f"{READ}  # expect: TL101+") for n in range(count)}
    files["other.py"] = member.replace("PARTS", "OTHERS").format("", f"{READ}  # expect: none")
    files["table.py"] = f"{maker}\nPARTS, OTHERS = Registry(), Registry()\n"
    check(files | {"run.py": f"from table import PARTS\npart = PARTS.get(name)()\n{LOOP}\n part.go()\n x.backward()\n"})


GATED = f"""
    #: part.py
    import torch
    class Part:
        {{member}}
        def go(self):
            if self.exact: {READ}  # expect: {{mark}}
    #: run.py
    from part import Part
    {{use}}
    {LOOP} part.go()
"""
GIVEN = "def __init__(self, exact=True): self.exact = exact"


@pytest.mark.parametrize(
    ("member", "use", "mark"),
    [
        (GIVEN, "part = Part(exact=False)", "none"),
        (GIVEN, "part = Part(False); other = Part()", "TL101"),
        (GIVEN, "part = Part(False); other = Part(**options)", "TL101"),
        (GIVEN, "part = Part(False); unseen.exact = True", "TL101"),
        (GIVEN, "OFF = False; part = Part(OFF)", "TL101"),
        (GIVEN.replace("True", "False"), "part = Part()", "none"),
        ("def __init__(self): self.exact = False", "part = Part()", "none"),
        ("def __init__(self): self.exact = None", "part = Part()", "TL101"),
        ("exact = False", "part = Part()", "TL101"),
    ],
)
def test_a_branch_is_closed_only_if_nothing_can_open_it(member, use, mark):
    check(files_in(GATED.format(member=member, use=use, mark=mark)))


def test_a_default_stays_open_in_a_package():
    files = files_in(GATED.format(member=GIVEN.replace("True", "False"), use="part = Part()", mark="TL101"))
    check(files | {"setup.py": ""})


def test_a_subclass_opens_the_branch_that_its_base_closes():
    files = files_in(GATED.format(member="def __init__(self): self.exact = False", use="part = Part()", mark="TL101"))
    check(files | {"sub.py": "from part import Part\nclass Sub(Part):\n def __init__(self): self.exact = True\n"})


def test_a_driver_among_the_things_that_a_step_may_call_stays_cold():
    check(
        files_in(f"""
            #: parts.py
            import torch
            class Net:
                def __call__(self, x): {READ}  # expect: TL101+
            class Judge:
                def __call__(self, x):
                    {LOOP} x.cuda()
                    {READ}  # expect: none
            #: run.py
            from parts import Judge, Net
            it = {{"net": Net, "judge": Judge}}[name]()
            {LOOP} it(x).backward()
        """)
    )


PASSED_ON = {
    "a cold caller's number beside a hot caller's tensor": f"""
        #: board.py
        def post(figure): return float(figure)  # expect: TL101
        #: start.py
        from board import post
        post(0.5)
        #: run.py
        from board import post
        {LOOP} post(model(x.cuda()).sum())
    """,
    "a helper that gives an array for an array": """
        #: angles.py
        import numpy, torch
        def folded(given):
            is_array = isinstance(given, numpy.ndarray)
            waves = torch.cos(torch.as_tensor(given))
            return waves.numpy() if is_array else waves
        #: net.py
        from angles import folded
        def forward(x): return folded(x).view(-1).nonzero()  # expect: TL104
    """,
    "a buffer that an extension fills": """
        #: net.py
        import torch, kernels
        def forward(x: torch.Tensor):
            picks = torch.empty(8, dtype=torch.long)
            kernels.choose(x, picks)
            return x[picks.cuda()]  # expect: !TL303
    """,
}


@pytest.mark.parametrize("text", PASSED_ON.values(), ids=PASSED_ON)
def test_what_is_passed_on_keeps_its_meaning(text):
    check(files_in(text))


def test_findings_do_not_depend_on_the_order_of_sets(project):
    for folder in PROJECTS:
        project.write({f"{folder.name}/{name}": text for name, text in files_of(folder).items()})
    outputs = {project.run("--no-cache", env={"PYTHONHASHSEED": seed}).out for seed in "123"}
    assert len(outputs) == 1 and "TL101" in outputs.pop()
