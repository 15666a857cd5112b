"""Advice must take the cost away. The programs in advice/ hold a before for each sentence, and its afters."""

import ast
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

import torchlint
from torchlint import catalogue, rules
from torchlint.confirm import remedies
from torchlint.confirm.child.protocol import TracePlan
from torchlint.confirm.tracing import trace_command
from torchlint.evidence.counts import Counts, Probe
from torchlint.knowledge import advice as shared_advice
from torchlint.rules import missing_no_grad
from torchlint.semantic.effects import remedies as choosers

FOLDER = Path(__file__).resolve().parent / "advice"
PROGRAMS = sorted({path.stem for path in FOLDER.glob("*.py")} - {"pairs", "run"})
COMPILED = "compiling"
# Their advice is to wait, so that a result or a measurement is right.
MAY_ADD_SYNCS = ("TL107", "TL601", "TL602")
REPORT = "report"
CAVEAT = "it keeps the result, and changes no cost"
UNTRACED = {
    ("TL307", ". If {} holds tensors, move them yourself"): CAVEAT,
    ("TL502", missing_no_grad._KEEP_MASKS): CAVEAT,
    ("TL801", ". That one must never skip its backward pass, or the ranks step with different gradients"): CAVEAT,
    (REPORT, "Pass `limit_all_gathers=False`, if memory allows"): "FSDP shards, and so waits, only with several ranks",
    (REPORT, "Leave it: without this sync, a copy or another stream would race with a use of its memory"): (
        "it asks for no change. tests/confirm/test_remedies.py shows where it is said"
    ),
}
needs_columns = pytest.mark.skipif(sys.version_info < (3, 11), reason="the report finds an expression by its columns")


class Variant(NamedTuple):
    """A before or an after, with what the before's mark says."""

    program: str
    name: str
    rows: range
    before: "Variant | None"
    differs: bool
    code: str
    advice: str
    count: str = "syncs"

    def __str__(self):
        return f"{self.program}.{self.name}"

    @property
    def needs_gpu(self):
        """Whether the before always waits for CUDA by name, and so never ran without it."""
        lines, rows = (FOLDER / f"{self.program}.py").read_text().splitlines(), (self.before or self).rows
        code = "\n".join(lines[rows.start : rows.stop - 1])
        return "synchronize(" in code and "is_available" not in code


def variants(program):
    body = ast.parse((FOLDER / f"{program}.py").read_text()).body
    marks = [(node, mark) for node in body for mark in getattr(node, "decorator_list", ())[:1]]
    marks = [(node, mark) for node, mark in marks if re.match(r"(before|after)\b", ast.unparse(mark))]
    assert len({node.name for node, _ in marks}) == len(marks), f"{program} has two of one name"
    ends = [mark.lineno for _, mark in marks[1:]] + [body[-1].end_lineno + 1]
    for (node, mark), end in zip(marks, ends, strict=True):
        rows = range(mark.lineno, end)
        if ast.unparse(mark).startswith("before"):
            before = Variant(program, node.name, rows, None, False, *map(ast.literal_eval, mark.args))
            yield before
        else:
            yield before._replace(name=node.name, rows=rows, before=before, differs=isinstance(mark, ast.Call))


VARIANTS = [variant for program in PROGRAMS for variant in variants(program)]
BEFORES = [variant for variant in VARIANTS if variant.before is None]
AFTERS = [variant for variant in VARIANTS if variant.before is not None]


@cache
def linted(program):
    """A function is a step. A class is one in its `forward`, and its `__call__` is code around the steps."""
    hot = [variant.name for variant in VARIANTS if variant.program == program]
    return torchlint.lint_source((FOLDER / f"{program}.py").read_text(), hot=hot, min_severity="info")


def findings(variant):
    return [each for each in linted(variant.program) if each.code == variant.code and each.location.row in variant.rows]


def advice_for(before):
    """What its rule or the report says, where that has the words of its mark."""
    if before.code == REPORT:
        given = [remedies.remedy_for(wait.origin or wait, Counts()).advice for wait in outcome(before)["waits"]]
    else:
        given = [finding.advice for finding in findings(before)]
    return {advice for advice in given if before.advice in advice}


@cache
def ran(*, traced):
    """The outcome of each variant, by its name. `frameworks` comes before `ranks` starts a process group."""
    names = list(map(str, VARIANTS))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "outcomes.json")
        command = [sys.executable, str(FOLDER / "run.py"), str(file), *PROGRAMS]
        if not traced:
            subprocess.run(command, check=True, timeout=600, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
            return json.loads(file.read_text())
        roots = (str(FOLDER), *(f"<{name}>" for name in names))
        run = trace_command(command, TracePlan("simulated", os.getpid(), roots, probes=tuple(Probe)), 600)
        assert (run.ending.fault, run.trace.device) == ("", "simulated")
        outcomes = json.loads(file.read_text())
    totals, places = defaultdict(Counts), defaultdict(set)
    for frames, counts in run.trace.sites:
        for name in {frame.filename[1:-1] for frame in frames if frame.filename.startswith("<")}:
            totals[name] += counts
            places[name].add(frames[0])
    waits = [wait for process in run.processes for wait in process.waits]
    return {
        name: outcome | {"trace": totals[name], "waits": [wait for wait in waits if wait.at in places[name]]}
        for name, outcome in outcomes.items()
    }


def outcome(variant, *, traced=True):
    found = ran(traced=traced)[str(variant)]
    assert "error" not in found, found["error"]
    return found


def measured(variant):
    """Graphs that ran and compilations are counted under the real Dynamo, which a trace switches off."""
    found = outcome(variant, traced=variant.program != COMPILED)
    if variant.count in ("graphs", "compilations", "graph_nodes", "saved"):
        return found["counts"].get(variant.count, 0)
    return getattr(found["trace"], variant.count)


@pytest.mark.parametrize(
    "before", [pytest.param(each, marks=[needs_columns] * (each.code == REPORT)) for each in BEFORES], ids=str
)
def test_a_before_gets_its_advice(before):
    assert advice_for(before)
    assert any(after.before == before for after in AFTERS)


@pytest.mark.parametrize("after", [after for after in AFTERS if after.code != REPORT], ids=str)
def test_an_after_has_no_such_finding(after):
    assert [finding.message for finding in findings(after)] == []


@pytest.mark.parametrize("after", AFTERS, ids=str)
def test_the_count_falls(after):
    assert measured(after) < measured(after.before), after.count
    old, new = outcome(after.before)["trace"], outcome(after)["trace"]
    assert new.syncs <= old.syncs or after.code in MAY_ADD_SYNCS
    assert (old.mixed, new.mixed) == (0, 0), "CUDA would reject this code"


@pytest.mark.parametrize("after", AFTERS, ids=str)
def test_nothing_races(after):
    assert outcome(after)["trace"].races == 0


@pytest.mark.parametrize("after", [after for after in AFTERS if not after.differs], ids=str)
def test_results_and_gradients_stay(after):
    old, new = (outcome(each, traced=after.program != COMPILED)["numbers"] for each in (after.before, after))
    assert new == pytest.approx(old, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("after", [after for after in AFTERS if not after.needs_gpu], ids=str)
def test_it_still_runs_with_no_gpu(after):
    old, new = (outcome(each, traced=False)["numbers"] for each in (after.before, after))
    assert after.differs or new == pytest.approx(old, rel=1e-3, abs=1e-4)


def written_in(module):
    """Its strings that read as advice, other than docstrings."""
    nodes = list(ast.walk(ast.parse(Path(module.__file__).read_text())))
    aside = {node.value for node in nodes if isinstance(node, ast.Expr)}
    aside |= {part for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values}
    strings = (node for node in nodes if isinstance(node, ast.Constant | ast.JoinedStr) and node not in aside)
    return {text for text in map(_template, strings) if re.match(r"[A-Z][a-z]* ", text)}


def _template(node):
    parts = node.values if isinstance(node, ast.JoinedStr) else [node]
    return "".join(str(part.value) if isinstance(part, ast.Constant) else "{}" for part in parts)


SHARED = {
    sentence
    for name, value in vars(shared_advice).items()
    if name.isupper()
    for sentence in (value.values() if isinstance(value, dict) else [value])
}
CHOOSERS = {name for name in vars(choosers) if name.startswith("for_")}
"""They give only sentences that are shared."""


class Sentences:
    """Follows each argument for a parameter called `advice` back to the strings in one rule's source."""

    def __init__(self, code):
        module = Path(sys.modules[rules.visitor(code).__module__].__file__)
        paths = module.parent.glob("*.py") if module.name == "__init__.py" else [module]
        paths = [*paths, Path(shared_advice.__file__)]
        self.nodes = [node for path in paths for node in ast.walk(ast.parse(path.read_text()))]
        self.positions = {"report": 3, "report_sync": 3}
        self.values = defaultdict(list)
        for node in self.nodes:
            parameters = []
            match node:
                case ast.Assign(targets=[target]) | ast.AugAssign(target=target) | ast.AnnAssign(target=target):
                    self._bind(target, node.value)
                case ast.For():
                    self._bind(node.target, node.iter)
                case ast.FunctionDef():
                    parameters = [each.arg for each in node.args.args if each.arg != "self"]
                    returns = (each for each in ast.walk(node) if isinstance(each, ast.Return))
                    self.values[node.name] += [(each.value, None) for each in returns]
                case ast.ClassDef():
                    parameters = [each.target.id for each in node.body if isinstance(each, ast.AnnAssign)]
            if "advice" in parameters:
                self.positions[node.name] = parameters.index("advice")

    def _bind(self, target, value):
        for at, part in enumerate(target.elts) if isinstance(target, ast.Tuple) else [(None, target)]:
            self.values[ast.unparse(part)].append((value, at))

    def __iter__(self):
        for call in (node for node in self.nodes if isinstance(node, ast.Call)):
            at = self.positions.get(ast.unparse(call.func).rpartition(".")[2], len(call.args))
            for given in (*call.args[at : at + 1], *(each.value for each in call.keywords if each.arg == "advice")):
                yield from self._texts(given, None, ())

    def _texts(self, node, at, seen):
        """With `at`, of that member of the tuples that the node holds. A field of an f-string is given as `{}`."""
        match node:
            case ast.Constant(value=str(text)):
                return [text] * bool(text)
            case ast.JoinedStr(values=parts):
                return ["".join(part.value if isinstance(part, ast.Constant) else "{}" for part in parts)]
            case None | ast.Constant(value=None) | ast.Attribute(attr="advice"):
                return []
            case ast.Call(func=ast.Name(id=name)) if name in CHOOSERS:
                return []
            case ast.Tuple(elts=parts):
                parts, at = (parts, at) if isinstance(parts[0], ast.Tuple) else ([parts[at]], None)
            case ast.BoolOp(values=parts) | ast.Dict(values=parts):
                pass
            case ast.BinOp(op=ast.Add()):
                parts = [node.left, node.right]
            case ast.IfExp():
                parts = [node.body, node.orelse]
            case ast.Subscript() | ast.DictComp():
                parts = [node.value]
            case ast.Call(func=ast.Attribute(attr="get" | "fromkeys" as method, value=table)):
                parts = [table] * (method == "get") + node.args[1:]
            case ast.Name(id=name) | ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if (
                name == "advice" or self.values[name]
            ):
                values = [] if name in seen else self.values[name]
                found = (self._texts(value, at if own is None else own, (*seen, name)) for value, own in values)
                return [text for texts in found for text in texts]
            case _:
                raise AssertionError(f"cannot tell what advice `{ast.unparse(node)}` gives")
        return [text for part in parts for text in self._texts(part, at, seen)]


def unpaired(sentences, befores):
    """Those that no advice of the befores is made of. An ending starts with a stop or a comma."""
    known = sentences | SHARED
    endings = [sentence for sentence in known if sentence[0] in ".,"]
    paired = set()
    for advice in {advice for before in befores for advice in advice_for(before)}:
        while ending := next((each for each in endings if advice.endswith(each)), ""):
            advice = advice.removesuffix(ending)
            paired.add(ending)
        forms = [each for each in known if re.fullmatch(re.escape(each).replace(r"\{\}", "[^` ]+"), advice)]
        assert forms, f"not found in the source: {advice}"
        paired |= {advice} if advice in sentences else set(forms)
    return sentences - paired


def untraced(code):
    return {sentence for listed, sentence in UNTRACED if listed == code}


@pytest.mark.parametrize("code", [code for code in catalogue.rules() if rules.exists(code)])
def test_every_sentence_of_a_rule_has_a_pair_or_a_reason(code):
    sentences, befores = set(Sentences(code)), [before for before in BEFORES if before.code == code]
    assert befores
    assert unpaired(sentences, befores) == untraced(code)


@needs_columns
def test_every_sentence_of_the_report_has_a_pair_or_a_reason():
    sentences = written_in(remedies)
    assert len(sentences) > len(UNTRACED)
    assert unpaired(sentences, [before for before in BEFORES if before.code == REPORT]) == untraced(REPORT)


@needs_columns
def test_every_shared_sentence_has_a_pair():
    assert written_in(choosers) == set()
    given = {advice for before in BEFORES for advice in advice_for(before)}
    assert {sentence for sentence in SHARED if not any(_has_part(advice, sentence) for advice in given)} == set()


def _has_part(advice, sentence):
    return sentence in advice if sentence[0] in ".," else advice.startswith(sentence)
