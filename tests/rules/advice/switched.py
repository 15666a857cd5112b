"""Advice that throws a switch for the whole process."""

from pairs import after, before
from torch import Tensor, distributions


@before("TL106", "the argument does not reach those inside it")
def checked_inside(y: Tensor):
    return distributions.OneHotCategorical(logits=y, validate_args=False).entropy()


@after
def unchecked_inside(y: Tensor):
    # Spelled out, the switch would silence the before too. test_linking.py shows that it silences the finding.
    switch, made = distributions.Distribution.set_default_validate_args, vars(distributions)["OneHotCategorical"]
    switch(False)
    entropy = made(logits=y).entropy()
    switch(True)
    return entropy
