import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def unsafe_rows(x: torch.Tensor):
    seen = torch.empty(0, 5, device=DEVICE)
    for step in range(len(x)):
        seen = torch.cat([seen, x[step : step + 1] * 2])
    return seen


def unsafe_columns_in_nested_loops(x: torch.Tensor):
    seen = x[:, :0]
    for row in range(5):
        for column in range(5):
            if column % 2:
                seen = torch.cat((seen, x * row, x + column), dim=1)
    return seen


def unsafe_prepended(x: torch.Tensor):
    seen = torch.tensor([], device=DEVICE)
    for step in range(20):
        seen = torch.cat([x + step, seen], 0)
    return seen


def unsafe_seed_promotes_the_dtype():
    seen = torch.empty(0, device=DEVICE)
    for step in range(20):
        seen = torch.cat([seen, torch.arange(step, device=DEVICE)])
    return seen


def unsafe_from_none(x: torch.Tensor):
    seen = None
    for step in range(len(x)):
        part = x[step : step + 1].exp()
        seen = part if seen is None else torch.cat([seen, part])
    return seen


def unsafe_from_the_first_iteration(x: torch.Tensor):
    for step in range(20):
        part = x * step
        if step == 0:
            seen = part
        else:
            seen = torch.cat([seen, part], dim=1)
    return seen


def unsafe_vstack(x: torch.Tensor):
    seen = torch.zeros(5, device=DEVICE)
    for step in range(len(x)):
        seen = torch.vstack([seen, x[step].float()])
    return seen


def unsafe_reused_buffer():
    seen, buffer = torch.empty(0, device=DEVICE), torch.zeros(1, device=DEVICE)
    for step in range(20):
        buffer.fill_(step)
        seen = torch.cat([seen, buffer])
    return seen


def unsafe_view_of_a_state():
    seen, state = torch.empty(0, 2, device=DEVICE), torch.zeros(2, device=DEVICE)
    for _ in range(20):
        row = state.unsqueeze(0)
        seen = torch.cat([seen, row])
        state += 1
    return seen


def unsafe_buffer_of_a_generator():
    def batches():
        buffer = torch.zeros(2, device=DEVICE)
        for _ in range(20):
            buffer += 1
            yield buffer

    seen = torch.empty(0, device=DEVICE)
    for batch in batches():
        seen = torch.cat([seen, batch])
    return seen


def unsafe_buffer_of_a_helper():
    buffer = torch.zeros(2, device=DEVICE)

    def advance():
        return buffer.add_(1)

    seen = torch.empty(0, device=DEVICE)
    for _ in range(20):
        seen = torch.cat([seen, advance()])
    return seen


def unsafe_part_edited_afterwards():
    seen = torch.empty(0, device=DEVICE)
    for step in range(20):
        part = torch.full((2,), float(step), device=DEVICE)
        seen = torch.cat([seen, part])
        part.zero_()
    return seen


def keep_length_read_in_the_loop():
    seen = torch.empty(0, device=DEVICE)
    for _ in range(20):
        seen = torch.cat([seen, torch.full((1,), float(len(seen)), device=DEVICE)])
    return seen


def keep_length_that_ends_the_loop():
    seen = torch.empty(0, device=DEVICE)
    while seen.shape[0] < 20:
        seen = torch.cat([seen, torch.ones(3, device=DEVICE)])
    return seen


def keep_dimension_that_changes():
    seen = torch.ones(1, 1, device=DEVICE)
    for step in range(6):
        seen = torch.cat([seen, torch.ones(2 ** ((step + 1) // 2), 2 ** (step // 2), device=DEVICE)], dim=step % 2)
    return seen


def keep_joined_without_grad(x: torch.Tensor):
    seen = torch.empty(0, device=DEVICE)
    for _ in range(20):
        with torch.no_grad():
            seen = torch.cat([seen, x])
    return seen


def keep_seed_edited():
    seed = torch.zeros(1, device=DEVICE)
    seen = seed
    for _ in range(20):
        seen = torch.cat([seen, torch.ones(1, device=DEVICE)])
        seed += 1
    return seen


def unsafe_before_an_in_place_layer_in_a_container():
    layers = torch.nn.ModuleList([torch.nn.Sequential(torch.nn.ReLU(inplace=True), torch.nn.Linear(4, 4))] * 3)
    state, seen = torch.ones(2, 4, device=DEVICE), torch.empty(2, 0, device=DEVICE)
    for layer in layers.to(DEVICE):
        state = layer(state)
        seen = torch.cat([seen, state], dim=1)
    return seen


def unsafe_slice_frees_its_base():
    import weakref

    seen, bases = torch.empty(0, device=DEVICE), []
    for _ in range(20):
        hidden = torch.ones(2, 64, device=DEVICE)
        seen = torch.cat([seen, hidden[:, 0]])
        bases.append(weakref.ref(hidden))
    return seen, sum(base() is not None for base in bases)


def unsafe_state_that_an_unseen_model_returns():
    def run(model):
        seen = torch.empty(0, device=DEVICE)
        for _ in range(20):
            seen = torch.cat([seen, model(torch.ones(2, device=DEVICE))])
        return seen

    return [each(torch.zeros(2, device=DEVICE).add_) for each in {run}]


def unsafe_part_that_unseen_layers_edit():
    def run(layers):
        seen, state = torch.empty(0, device=DEVICE), torch.randn(4, device=DEVICE)
        for layer in layers:
            state = layer(state) - 1
            seen = torch.cat([seen, state])
        return seen

    return run.__call__([torch.relu_] * 20)


def keep_seed_that_unseen_layers_edit():
    def run(layers):
        seen = state = torch.randn(4, device=DEVICE)
        for layer in layers:
            seen = torch.cat([seen, state + 1])
            state = layer(state) - 1
        return seen

    return run.__call__([torch.relu_] * 20)
