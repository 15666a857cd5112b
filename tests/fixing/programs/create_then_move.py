import numpy as np
import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def safe_factories():
    like = torch.randn(4, device=DEVICE)
    return torch.zeros(4).to(DEVICE), torch.eye(3).to(device=like.device), torch.full((2,), 0.1).to(DEVICE)


def safe_ranges(x: torch.Tensor):
    return torch.arange(x.size(0)).to(x.device), torch.arange(2, 9, 3).unsqueeze(0).to(DEVICE, non_blocking=True)


def safe_like_another(x: torch.Tensor):
    return torch.ones(2, 3).type_as(x), torch.zeros(0).to(x)


def safe_range_keeps_its_cast():
    return torch.arange(5000).to(DEVICE, torch.bfloat16), torch.full((2,), -1e9).to(DEVICE, torch.float16)


def safe_through_exact_steps():
    return torch.tril(torch.ones(3, 3)).bool()[None].to(DEVICE), (torch.arange(4) * 2 + 1).to(DEVICE)


def safe_through_a_variable(x: torch.Tensor):
    ridge = torch.eye(5)
    gram = x.float().T @ x.float()
    ridge = ridge.to(x.device)
    return gram + ridge


def keep_data():
    return torch.tensor([1.5, 2.5]).to(DEVICE), torch.LongTensor([1, 2]).to(DEVICE), torch.Tensor([1, 2]).to(DEVICE)


def safe_legacy_size():
    return torch.FloatTensor(2, 3).zero_().to(DEVICE)


def safe_device_from_every_caller():
    def blank(device):
        return torch.zeros(3).to(device)

    return blank(DEVICE), blank("cpu")


def safe_scalar_on_every_step(x: torch.Tensor):
    def forward(scores):
        return scores * torch.tensor(0.5).to(scores.device)

    return forward(x)


def unsafe_random():
    return torch.randn(3).to(DEVICE), torch.randperm(5).to(DEVICE), torch.rand(2).to(DEVICE, torch.float64)


def unsafe_rounding():
    return torch.linspace(0, 1, 1000).to(DEVICE).half(), (torch.ones(3) / 3).to(DEVICE)


def unsafe_leaf():
    return torch.ones(3, requires_grad=True).to(DEVICE)


def safe_expanded():
    grid = torch.arange(3).expand(2, 3).to(DEVICE)
    return grid.reshape(-1)


def keep_device_chosen_later():
    ridge = torch.eye(2)
    device = torch.device(DEVICE)
    return ridge.to(device)


def keep_moved_on_one_path():
    ridge = torch.eye(2)
    if torch.cuda.is_available():
        ridge = ridge.cuda()
    return ridge


def keep_float64_on_the_host():
    return torch.arange(4, dtype=torch.float64).float().to(DEVICE)


def quiet_device_already_given():
    options = {"device": "cpu"}
    return torch.zeros(2, device="cpu").to(DEVICE), torch.zeros(2, **options).to(DEVICE)


def quiet_dtype_named_like_a_device():
    def blank(device):
        return torch.zeros(3).to(device)

    return blank(DEVICE), blank(torch.float64)


def quiet_other_operand_on_the_host():
    offsets = torch.from_numpy(np.ones(3))
    return (torch.zeros(3) + offsets).to(DEVICE)


def quiet_read_on_the_host_first():
    ridge = torch.eye(2)
    trace = np.trace(ridge)
    return ridge.to(DEVICE), float(trace)


def keep_data_that_may_be_float64():
    def table(values):
        return torch.tensor(values).to(DEVICE, torch.float32)

    return list(map(table, [np.ones(2), [0.5]]))


def safe_filled_and_expanded(x: torch.Tensor):
    return x * torch.empty(5).fill_(2).expand(len(x), 5).to(x.device)


def safe_legacy_constructors(x: torch.Tensor):
    return torch.FloatTensor(x.size()).zero_().to(x.device), torch.LongTensor(2, 3).fill_(7).to(x.device)


def unsafe_moved_if_another_is(x: torch.Tensor):
    def forward(scores):
        ridge = torch.eye(5)
        if scores.is_cuda:
            ridge = ridge.cuda()
        return scores.float() @ ridge

    return forward(x)


def quiet_alias_that_is_a_cuda_type_on_one_branch(x: torch.Tensor):
    Index = torch.cuda.LongTensor if x.is_cuda else torch.LongTensor
    return Index(2).zero_().to(x.device)


def unsafe_legacy_constructor_of_unpacked_sizes(x: torch.Tensor):
    return torch.FloatTensor(*x.shape).zero_().to(x.device)


def quiet_legacy_constructor_of_a_shape_as_data(x: torch.Tensor):
    return torch.FloatTensor(list(x.shape)).zero_().to(x.device)


def keep_expanded_tensor_that_is_edited():
    places = torch.arange(4).expand(2, 4).to(DEVICE)
    places[0, 0] = 7
    return places


def quiet_legacy_constructor_of_another_objects_shape():
    def forward(space):
        return torch.Tensor(space.box.shape).to(DEVICE).prod()

    return [run(type("Space", (), {"box": np.ones((3, 2))})) for run in {forward}]


def safe_casts_on_either_side_of_the_move(x: torch.Tensor):
    return (
        torch.zeros(3).long().to(x.device),
        torch.ones(3).to(x.device).double(),
        torch.eye(2).to(x.device).to(x.dtype),
    )


def keep_cuda_that_is_patched_away():
    real, torch.Tensor.cuda = torch.Tensor.cuda, lambda self: self
    try:
        return [torch.ones(4).cuda() for _ in range(2)]
    finally:
        torch.Tensor.cuda = real


def keep_type_of_a_subclass():
    class Image(torch.Tensor):
        pass

    image = torch.ones(2, device=DEVICE).as_subclass(Image)
    return [isinstance(torch.ones(2).type_as(image), Image) for _ in range(2)]


def keep_expanded_transpose(x: torch.Tensor):
    return torch.ones(2, 3).t().unsqueeze(0).expand(1, 3, 2).to(x.device).transpose(1, 2).view(-1)


def safe_joined_factories(x: torch.Tensor):
    def forward(scores):
        n = len(scores)
        labels = torch.cat([torch.ones(n, dtype=torch.long), torch.zeros(2 * n, dtype=torch.long)]).to(scores.device)
        rows = torch.arange(3)
        columns = torch.arange(4)
        grid = torch.stack(torch.meshgrid(rows, columns, indexing="ij"), dim=-1).to(scores.device)
        return labels, grid

    return forward(x)


def quiet_join_with_a_tensor_that_the_cpu_needs(x: torch.Tensor):
    def forward(scores):
        known = torch.ones(2)
        return torch.cat([torch.zeros(2), known]).to(scores.device), known.numpy()

    return forward(x)


def safe_comparisons(x: torch.Tensor):
    n = x.shape[1]
    return ((torch.arange(n) % 2 == 0) & (torch.arange(n) != 2)).to(torch.float32).to(x.device)


def safe_inside_a_variable_wrapper(x: torch.Tensor):
    return torch.autograd.Variable(torch.ones(len(x))).to(x.device)


def safe_size_in_a_tensor(x: torch.Tensor):
    lengths = (x > 0).sum(1)
    steps = torch.arange(lengths.max()).unsqueeze(0).expand(len(x), -1).to(x.device)
    return steps + 1 > lengths[:, None]


def unsafe_range(x: torch.Tensor):
    n = x.shape[1]
    return torch.as_tensor(range(n - 2, n)).to(x.device), torch.FloatTensor(list(range(n))).to(x.device)


def keep_range_in_a_narrow_dtype(x: torch.Tensor):
    def forward(scores):
        return torch.tensor(range(5000), dtype=torch.bfloat16).to(scores.device)

    return forward(x)
