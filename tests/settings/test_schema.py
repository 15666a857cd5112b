import json

import jsonschema
import pytest
from harness import REPOSITORY

from torchlint import catalogue
from torchlint.errors import UsageError
from torchlint.settings.keys import KEYS
from torchlint.settings.layers import Layer
from torchlint.settings.model import OUTPUT_FORMATS
from torchlint.settings.schema import schema

SELECTORS = ["ALL", "all", "TL", "tl1", "TL10", " TL101 ", "Scalar_Read", "T", "TL9", "TL1011", "scalar", "", "E501"]
SELECTORS += [word for rule in catalogue.rules().values() for word in (rule.code, rule.name)]
VALUES = [True, False, 0, 3, -1, 1.5, "", "a\0", "x", "Warning", "info", "JSON", *OUTPUT_FORMATS, [], [1], [["x"]], {}]
VALUES += [*([word] for word in SELECTORS), {"a/*": ["TL1"]}, {"a/*": ["nope"]}, {"a/*": "TL1"}]


def test_the_committed_schema_is_current():
    committed = json.loads((REPOSITORY / "torchlint.schema.json").read_bytes())
    assert committed == schema(), "Run `python -m torchlint.settings.schema > torchlint.schema.json`."
    jsonschema.Draft7Validator.check_schema(committed)


@pytest.mark.parametrize("key", [*KEYS, "min_severity"])
def test_it_accepts_what_the_settings_accept(key):
    def is_accepted(value):
        try:
            return bool(Layer.checked({key: value}, REPOSITORY, ""))
        except UsageError:
            return False

    validator = jsonschema.Draft7Validator(schema())
    accepted = list(filter(is_accepted, VALUES))
    assert [value for value in VALUES if validator.is_valid({key: value})] == accepted
    assert bool(accepted) == (key in KEYS) and len(accepted) < len(VALUES)


def test_the_command_takes_its_defaults(project):
    defaults = {key: entry["default"] for key, entry in schema()["properties"].items() if "default" in entry}
    project.configure("\n".join(f"{key} = {json.dumps(value)}" for key, value in defaults.items()))
    assert defaults["fail-on"] == "info" and project.run().returncode == 0
