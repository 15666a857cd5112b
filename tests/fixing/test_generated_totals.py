"""Each kind of term, kept in each kind of store, for callers that the linter does not see."""

import pytest
import torch
from equivalence import CLOSE, HEADER, assert_same, fixed, load, outcome

PROGRAM = """\
def train(batches, metric, weight):
    net, kept = nn.Linear(4, 3).to(DEVICE), {start}
    for x in batches:
        out = net(x.to(DEVICE))
        loss = out.square().mean()
        loss.backward()
        {step}
    return {result}
"""
STORES = {
    "int": ("0", "kept += {}", "kept"),
    "float": ("0.0", "kept -= {}", "kept"),
    "divided": ("0", "kept = kept + {}", "100 * kept / 7, f'{kept:.1f}'"),
    "named": ("0", "value = {}\n        kept += value", "kept, kept // 2"),
    "dict": ("{'sum': 0}", "kept['sum'] += {}", "kept"),
    "list": ("[]", "kept.append({})", "kept"),
    "tensor": ("torch.zeros(2, device=DEVICE)", "kept[0] += {}", "kept"),
}
READS = ["loss.item()", "metric(out).item()", "(out > 0).any().item()", "float(metric(out).sum())", "int(loss)"]
PRODUCTS = ["loss.item() * len(x)", "metric(out).item() * weight", "weight * (out > 0).sum().item()"]
METRICS = [lambda out: (out > 0).sum(), lambda out: (out > 0).any(), lambda out: out.abs().sum().bfloat16().view(1, 1)]
BATCHES = [torch.linspace(-1, 1, rows * 4).view(rows, 4) for rows in (8, 8, 1)]


@pytest.mark.parametrize(
    ("store", "term"),
    [(store, term) for store in STORES for term in READS + PRODUCTS * (store not in ("list", "named"))],
)
def test_the_result_has_the_value_and_the_type_that_python_gave(store, term):
    start, step, result = STORES[store]
    source = HEADER + PROGRAM.format(start=start, step=step.format(term), result=result)
    changed = fixed(source, select=["TL101"])
    assert changed != source
    versions = [load(text, "train") for text in (source, changed)]
    for given in [([], METRICS[0], 2), *((BATCHES, metric, weight) for metric in METRICS for weight in (2, 0.5))]:
        assert_same(*(outcome(lambda: train(*given)) for train in versions), CLOSE)  # noqa: B023
