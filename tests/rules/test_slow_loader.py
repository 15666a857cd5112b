import pytest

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
