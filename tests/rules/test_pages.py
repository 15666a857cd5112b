"""Each rule's page, and the index of the pages, say what the rule does."""

import re

import pytest
import rule_index
import torch
from harness import REPOSITORY
from process_groups import keep_process_groups

from torchlint import catalogue, fix_source, lint_source, rules

keep_process_groups()

SECTIONS = ["Why it costs", "Example", "Use instead", "When to leave it", "Fix"]
RULES = catalogue.rules()
ABOUT_TORCHLINT = (catalogue.UNREADABLE, catalogue.UNUSED_SUPPRESSION)

every_rule = pytest.mark.parametrize("code", RULES)
every_smell = pytest.mark.parametrize("code", [code for code in RULES if code not in ABOUT_TORCHLINT])
# torch warns of some smells itself, and of pinning on a machine with no device.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def keeps_validation():
    """`torch.compile` switches it off for the whole process."""
    yield
    torch.distributions.Distribution.set_default_validate_args(True)


def sections(code):
    _, *parts = re.split(r"^## (.*)\n", RULES[code].page(), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def program(code, section):
    [source] = re.findall(r"^```python\n(.*?)^```", sections(code)[section], flags=re.MULTILINE | re.DOTALL)
    return source


def result(source):
    namespace = {}
    exec(source, namespace)
    return namespace["example"]("cpu")


def test_every_rule_has_a_page_and_every_page_a_rule():
    modules = {path.stem for path in (REPOSITORY / "torchlint" / "rules").glob("[a-z]*")}
    assert modules == {rule.name.replace("-", "_") for rule in RULES.values() if rule.code not in ABOUT_TORCHLINT}


@every_rule
def test_a_page_starts_with_its_name_and_a_summary(code):
    rule = RULES[code]
    assert rule.page().startswith(f"# {code}: {rule.name}\n\n")
    assert rule.summary().endswith(".") and rule.page().split("\n\n")[2].startswith("## ")


@every_smell
def test_a_page_has_its_sections(code):
    assert list(sections(code)) == SECTIONS
    assert all(text.strip() for text in sections(code).values())


@every_rule
def test_the_example_has_this_finding_and_no_other(code):
    assert [finding.code for finding in lint_source(program(code, "Example"))] == [code]


@every_rule
def test_the_advice_has_no_finding(code):
    assert lint_source(program(code, "Use instead")) == []


@every_smell
def test_the_advice_and_the_fix_give_the_examples_result(code):
    example = program(code, "Example")
    expected = result(example)
    for source in {program(code, "Use instead"), fix_source(example, unsafe_fixes=True)} - {example}:
        # A Python float is compared as the float32 that it was read from.
        torch.testing.assert_close(torch.as_tensor(result(source)), torch.as_tensor(expected))


@every_rule
def test_a_page_states_the_fixes_that_exist(code):
    has_codemod = rules.exists(code) and rules.codemod(code) is not None
    assert bool(rule_index.stated_safeties(RULES[code].page())) == has_codemod
    [finding] = lint_source(program(code, "Example"))
    assert (finding.fix is not None) == has_codemod
    assert finding.fix is None or finding.fix.applicability.value in rule_index.stated_safeties(RULES[code].page())


def test_the_index_lists_every_page():
    """If not, run `python tools/rule_index.py`."""
    text = rule_index.INDEX.read_text(encoding="utf-8")
    assert rule_index.current(text) == text and text.count("](../rules/") == len(RULES)
