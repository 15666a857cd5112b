import pytest

from torchlint import fix_source, lint_source

HEAD = "import torch\nx = torch.randn(3, 4)\n"
SMELL = "y = x.max(dim=1)[1]"


def found(body, **settings):
    """The codes, each with its row in `body`."""
    return [(finding.location.row - 2, finding.code) for finding in lint_source(HEAD + body, **settings)]


@pytest.mark.parametrize(
    "body",
    [
        f"{SMELL}  # torchlint: ignore[TL401]",
        f"{SMELL}  # torchlint: ignore[TL401] the values [0] are read in a debugger",
        f"{SMELL}  #torchlint:ignore[ tl401 ]",
        f"{SMELL}  # torchlint: ignore[unused-indices]",
        f"{SMELL}  # torchlint: ignore[TL4]",
        f"{SMELL}  # torchlint: ignore",
        f"{SMELL}  # type: ignore  # torchlint: ignore[TL401]",
        f"{SMELL}  # noqa: TL401",
        f"{SMELL}  # NOQA:E501,tl401 and a reason",
        f"{SMELL}  # noqa",
        "y = [  # torchlint: ignore[TL401]\n    x.max(dim=1)[1],\n]",
        "y = [\n    x.max(dim=1)[1],\n    # torchlint: ignore[TL401]\n]",
        "y = [\n    x.max(dim=1)[1],\n]  # torchlint: ignore[TL401]",
        "y = x.max(dim=1)[1] + \\\n    1  # torchlint: ignore[TL401]",
        "with open(\n    x.max(dim=1)[1]\n):  # torchlint: ignore[TL401]\n    pass",
        'y = [f"{d["#"]}(", x.max(dim=1)[1],\n]  # torchlint: ignore[TL401]',
        f"{SMELL}\n# torchlint: ignore-file",
        f"# torchlint: ignore-file[TL401]\n{SMELL}",
        f"{SMELL}  # torchlint: ignore[TL401]\r\nz = 1\r\n",
    ],
)
def test_a_comment_silences_the_finding_and_its_fix(body):
    assert found(body) == []
    assert fix_source(HEAD + body) == HEAD + body


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"{SMELL}  # noqa: E501", [(1, "TL401")]),
        (f'{SMELL}; z = "# torchlint: ignore[TL401]"', [(1, "TL401")]),
        (f'"""\n# torchlint: ignore-file\n"""\n{SMELL}', [(4, "TL401")]),
        (f"{SMELL}  # torchlint: ignore[TL401]\n{SMELL}", [(2, "TL401")]),
        (f"{SMELL}  # torchlint: ignore[TL101]", [(1, "TL401"), (1, "TL002")]),
        (f"# torchlint: ignore[TL401]\n{SMELL}", [(1, "TL002"), (2, "TL401")]),
        (f"with f():  # torchlint: ignore[TL401]\n    {SMELL}", [(1, "TL002"), (2, "TL401")]),
        ("with f(x.max(dim=1)[1]):\n    pass  # torchlint: ignore[TL401]", [(1, "TL401"), (2, "TL002")]),
        (f"# torchlint: ignore-file[TL101]\n{SMELL}", [(1, "TL002"), (2, "TL401")]),
    ],
)
def test_a_comment_reaches_no_further_than_its_statement_and_its_rules(body, expected):
    assert found(body) == expected


def test_a_loop_is_silenced_on_its_header():
    loop = "def f(x: torch.Tensor):\n    for i in range(len(x)):{}\n        x[i] = x[i] * 2\n"
    assert found(loop.format("")) == [(2, "TL201")]
    assert found(loop.format("  # torchlint: ignore[TL201]")) == []


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (f"{SMELL}  # torchlint: ignore[TL401, TL101]", "no finding of TL101 here"),
        ("y = 1  # noqa: E501, TL101", "no finding of TL101 here"),
        ("y = 1  # torchlint: ignore", "no finding of any rule here"),
        ("y = 1  # torchlint: ignore[scalar-reed]", "Did you mean `scalar-read`?"),
        ("y = 1  # torchlint: disable=TL101", "Write `# torchlint: ignore[CODE]`"),
        ("y = 1  # torchlint: ignore[TL101", "Write `# torchlint: ignore[CODE]`"),
        ("y = 1  # torchlint: ignore[]", "Write `# torchlint: ignore[CODE]`"),
    ],
)
def test_a_comment_that_silences_nothing_is_reported(body, words):
    (finding,) = lint_source(HEAD + body)
    assert (finding.code, finding.location) == ("TL002", (3, body.index("#") + 1))
    assert words in finding.message


@pytest.mark.parametrize(
    ("body", "settings"),
    [
        ("y = 1  # noqa", {}),
        ("# torchlint: ignore-file", {}),
        ("y = 1  # torchlint: ignore[TL101, TL002]", {}),
        ("y = 1  # torchlint: ignore[TL101]", {"ignore": ["TL101"]}),
        ("y = 1  # torchlint: ignore[TL101]", {"ignore": ["TL002"]}),
        ("y = 1  # torchlint: ignore", {"ignore": ["TL101"]}),
        (f"{SMELL}  # torchlint: ignore[TL401]", {"min_severity": "warning"}),
    ],
)
def test_a_comment_that_may_be_of_use_is_not_reported(body, settings):
    assert found(body, **settings) == []
