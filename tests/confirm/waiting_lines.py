"""A line for each op that makes the host wait, and for those that look as if they might. It imports nothing."""

OF_A_MATRIX = """
    nonzero argwhere unique unique_consecutive inverse pinverse cholesky cholesky_inverse svd linalg.inv linalg.cholesky
    linalg.lu_factor linalg.eig linalg.eigh linalg.eigvals linalg.eigvalsh linalg.svd linalg.svdvals linalg.pinv
    linalg.matrix_rank histc cov corrcoef matrix_exp linalg.matrix_exp
"""
WAITS = {name: f"torch.{name}(x)" for name in OF_A_MATRIX.split()} | {
    "item": "one.item()",
    "tolist": "x.tolist()",
    "is_nonzero": "one.is_nonzero()",
    "equal": "x.equal(x)",
    "allclose": "x.allclose(x)",
    "bincount": "index.bincount()",
    "masked_select": "x.masked_select(x > 0)",
    "where": "torch.where(x > 0)",
    "one_hot": "torch.nn.functional.one_hot(index)",
    "repeat_interleave": "index.repeat_interleave(index)",
    "linalg.solve": "torch.linalg.solve(x, x)",
    "linalg.lstsq": "torch.linalg.lstsq(x, x)",
    "normal": "torch.normal(x, x)",
    "masked_fill": "x.masked_fill(x > 0, one)",
    "masked_fill_": "x.clone().masked_fill_(x > 0, value=one)",
    "index_fill": "torch.index_fill(x, 0, index, one)",
    "index_fill_": "x.clone().index_fill_(0, index, one)",
    "full": "torch.full((2,), one)",
    "full_like": "torch.full_like(x, one)",
    "new_full": "x.new_full((2,), one)",
    "roll": "x.roll(index.sum())",
    "pad": "F.pad(x, (0, index.sum()))",
    "linspace": "torch.linspace(one, one, 3)",
    "logspace": "torch.logspace(0, one, 3)",
    "searchsorted": "torch.searchsorted(x[0], x[1], sorter=index)",
    "cross_entropy": "F.cross_entropy(x, index, weight=x[0], label_smoothing=0.1)",
    "ctc_loss": "F.ctc_loss(x[:, None], index[None, 1:], [2], [1])",
    "gaussian_nll_loss": "F.gaussian_nll_loss(x, x, x)",
    "istft": "torch.istft(x.repeat(2, 3)[:3].cfloat(), 4, window=x.new_ones(4))",
    "combinations": "torch.combinations(index)",
    "to_sparse": "x.to_sparse()",
    "linalg.matrix_norm": "torch.linalg.matrix_norm(x, 2)",
    "prod": "(x + weight).prod().backward()",
    "cumprod": "(x + weight).cumprod(0).sum().backward()",
}
UNSEEN = {"isin": "torch.isin(x, x.repeat(9, 9))", "mode": "x.repeat(1, 2000).mode()"}
INDICES = [
    "x[[0, 1]]",
    "x[:, (0, 1)]",
    "x[range(2), index]",
    "x[np.arange(2)]",
    "x[torch.arange(2), index]",
    "x[np.arange(2) > 0]",
    "x[:, [True, False]]",
    "spare[np.array([True, False])] = 1.0",
    "torch.where(x > 0, x, torch.tensor(0.0))",
    "x[index.argmax()]",
    "x[:, index.argmax()]",
    "spare[0, 1] = 1.0",
    "spare[0][1] = 1",
    "spare[index] = 1.0",
    "F.one_hot(index, -1)",
]
LIBRARIES = [
    "Normal(x, x + 1)",
    "Normal(x, x + 1, validate_args=False).sample()",
    "Squashed(x, x + 1)",
    "MultivariateNormal(x[0], x, validate_args=False)",
    "nn.utils.rnn.pack_padded_sequence(x, [1, 2], enforce_sorted=False)",
    "nn.utils.clip_grad_norm_([weight], 1.0, error_if_nonfinite=True)",
    "cumulative(x)",
    "encoder(x, mask=x)",
    "averaged.update_parameters(usual)",
    "plateau.step(one)",
    "scaler.scale(weight.sum()).backward(); scaler.step(plain); scaler.update()",
]
DO_NOT_WAIT = [
    "torch.where(x > 0, x, x)",
    "(x > 0).nonzero_static(size=2)",
    "index.repeat_interleave(index, output_size=1)",
    "x.repeat_interleave(2)",
    "torch.normal(x, 1.0)",
    "x.masked_fill(x > 0, torch.tensor(1.0))",
    "torch.linalg.inv_ex(x)",
    "torch.linalg.cholesky_ex(x)",
    "torch.linalg.lu_factor_ex(x)",
    "torch.linalg.solve_ex(x, x)",
    "torch.histc(x, min=0, max=1)",
    "torch.searchsorted(x[0], x[1])",
    "F.cross_entropy(x, index, label_smoothing=0.1)",
    "F.cross_entropy(x, index, weight=x[0], label_smoothing=0.1, reduction='sum')",
    "torch.linalg.matrix_norm(x)",
    "torch.isin(x, x), x.mode(), x.prod(), x.median(), x.quantile(0.5)",
    "x[index], x[torch.tensor(1)], x[torch.arange(2) > 0]",
    "spare[0] = 1.0; spare[:, 0] = 1.0; spare[x > 0] = 1.0; spare[0, 1] += 1",
    "Normal(x, x + 1, validate_args=False).rsample()",
    "MultivariateNormal(x[0], scale_tril=x, validate_args=False)",
    "usual(x), encoder(x, mask=x, is_causal=False), nn.utils.clip_grad_norm_([weight], 1.0)",
    "scaler.scale(weight.sum()).backward(); scaler.step(fused); scaler.update()",
]
HEADER = """import numpy as np, torch, torch.nn.functional as F
from torch import nn
from torch.distributions import MultivariateNormal, Normal
class Squashed(Normal): pass
spare, weight = torch.ones(2, 2, device="cuda"), nn.Parameter(torch.ones(2, device="cuda"))
cumulative, usual = nn.BatchNorm1d(2, momentum=None).cuda(), nn.BatchNorm1d(2).cuda()
encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(2, 1, 2), 1).cuda()
averaged = torch.optim.swa_utils.AveragedModel(usual, device="cuda")
plain, fused = torch.optim.SGD([weight], 0.0), torch.optim.Adam([weight], 0.0, fused=True)
plateau, scaler = torch.optim.lr_scheduler.ReduceLROnPlateau(plain), torch.amp.GradScaler()
x = torch.eye(2, device="cuda")
one, index = x.sum(), torch.arange(2, device="cuda")
def forward():
"""
REPORTED = {*WAITS.values(), *INDICES, *LIBRARIES}
LINES = [*WAITS.values(), *UNSEEN.values(), *INDICES, *LIBRARIES, *DO_NOT_WAIT]
PROGRAM = HEADER + "".join(f"    {line}\n" for line in LINES) + "forward()\n"


def lines_at(rows):
    first = HEADER.count("\n") + 1
    return {line for row, line in enumerate(LINES, first) if row in rows}


WAITING = {*REPORTED, *UNSEEN.values()}
