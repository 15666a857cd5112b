"""What is read from a YAML config, and that no YAML does harm."""

import codecs

import pytest
import yaml

from torchlint.files.yaml_data import MAX_BYTES, documents
from torchlint.project.configs import Config, Target, read_config
from torchlint.settings.config_values import Entry

EMPTY = Config([], {})


@pytest.fixture(autouse=True, params=["C", "Python"])
def parser(request, monkeypatch):
    if request.param == "Python":
        monkeypatch.delattr(yaml, "CBaseLoader", raising=False)


def read(text):
    return read_config(text.encode(), "model")


def values(config):
    return {name: [entry.value for entry in entries] for name, entries in config.values.items()}


def test_hydra_targets_come_after_their_arguments():
    config = read(
        "_target_: app.Task\n"
        "loss: {_target_: app.focal, _partial_: true, gamma: 2}\n"
        "heads:\n  - _target_: app.A\n  - extra: {inner: {_target_: app.B}}\n"
        "params: {rate: 0.5}\n"
    )
    assert config.targets == [
        Target("app.focal", True, "loss", True, {"gamma": []}),
        Target("app.A", True, "heads", False, {}),
        Target("app.B", True, "inner", False, {}),
        Target("app.Task", True, "model", False, {"loss": [0], "heads": [1, 2], "params": []}),
    ]
    assert config.values["gamma"] == [Entry(2, "loss", False, "focal")]


@pytest.mark.parametrize(("naming", "holder"), [("class_path", "init_args"), ("target", "params")])
def test_arguments_may_stand_in_a_mapping_of_their_own(naming, holder):
    config = read(f"net:\n  {naming}: app.Net\n  {holder}:\n    depth: 3\n    neck: {{type: FPN}}\n")
    assert config.targets == [
        Target("FPN", False, "neck", False, {}),
        Target("app.Net", True, "net", False, {"depth": [], "neck": [0]}),
    ]
    assert config.values["depth"] == [Entry(3, "net", False, "Net")]


@pytest.mark.parametrize("text", ["target: label", "_target_: ${which}", "name: My first run", "type: 3", "name: [a]"])
def test_what_names_no_code_is_no_target(text):
    assert read(text).targets == []


def test_scalars():
    config = read("a: 1_000\nb: 1e3\nc: True\nd: no\ne: '1'\nf: ${a}\ng: !ref 1\nh-i: 0\nj: ~\nk: " + "9" * 5000)
    assert values(config) == {"a": [1000], "b": [1000.0], "c": [True], "d": [False], "h_i": [0]} | {
        name: [None] for name in "efgjk"
    }


def test_anchors_merges_and_documents():
    text = b"a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}\n---\nd: &d [*d, *nowhere]\n? [k]\n: 1\n"
    first, second = documents(text)
    assert first["c"] == {"x": 3, "y": 1, "z": 2}
    assert second == {"d": [None, None], "": 1}


def test_tags_are_never_obeyed(tmp_path):
    made = tmp_path / "made"
    config = read(f"a: !!python/object/apply:os.mkdir ['{made}']\nb: !new:app.Net\n  depth: 2\n")
    assert values(config)["depth"] == [2]
    assert not made.exists()


@pytest.mark.parametrize(("mark", "encoding"), [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")])
def test_marks_and_line_ends(mark, encoding):
    assert documents(mark + "a: 1\r\nb: 2\r\n".encode(encoding)) == [{"a": 1, "b": 2}]


UNREADABLE = {
    "invalid": b"a: 1\nb: [",
    "template": b"a: 1\n{% if x %}\nb: 2\n",
    "binary": b"a: 1\nb: \xff\x00",
    "bad escape": b'a: "\\UFFFFFFFF"',
    "large": b"a: 1\n" + b"#" * MAX_BYTES,
    "deep": b"a: " + b"[" * 100_000 + b"]" * 100_000,
    "deep by aliases": b"a0: &a0 1\n" + b"".join(b"a%d: &a%d [*a%d]\n" % (n + 1, n + 1, n) for n in range(300)),
    "alias bomb": b"a0: &a0 1\n" + b"".join(b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(45)),
}


@pytest.mark.parametrize("kind", UNREADABLE)
def test_an_unreadable_config_says_nothing(kind):
    assert read_config(UNREADABLE[kind], "") == EMPTY


@pytest.mark.parametrize(
    "text",
    [
        "name: env\nchannels: [conda-forge]\ndependencies: [pytorch]",
        "site_name: Docs\ntheme: {name: material}",
        "repos: [{hooks: [{name: lint, verbose: true}]}]",
        "apiVersion: v1\nkind: Pod\nspec: {type: Worker, interval: 1}",
        "",
        "just text",
    ],
)
def test_the_files_of_other_tools_say_nothing(text):
    assert read(text) == EMPTY
