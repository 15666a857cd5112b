import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def unsafe_running_total(x: torch.Tensor):
    total = 0.0
    for batch in x.split(2)[: len(x)]:
        total += batch.square().mean().detach().cpu().item() * batch.size(0)
    return total


def unsafe_collected(x: torch.Tensor):
    losses = []
    for batch in x.split(2)[: len(x)]:
        losses.append(batch.sum().cpu().detach().item())
    return losses


def unsafe_reused_buffer():
    count, total = torch.zeros((), device=DEVICE), 0.0
    for _ in range(9):
        count += 1
        total += count.cpu().item()
    return total


def keep_total_that_the_loop_reads(x: torch.Tensor):
    total, trail = 0.0, []
    for batch in x.split(2)[: len(x)]:
        total += batch.sum().cpu().item()
        trail.append(total)
    return trail


def unsafe_padding_buffer(x: torch.Tensor):
    def forward(t: torch.Tensor):
        padded = torch.zeros(len(t), 8)
        padded[:, :5] = t
        return padded.to(t.device)

    return forward(x)


def keep_buffer_that_the_cpu_uses(x: torch.Tensor):
    def forward(t: torch.Tensor):
        padded = torch.zeros(len(t), 8)
        padded[:, :5] = t
        return padded.to(t.device), padded.detach().numpy()

    return forward(x)


def keep_index_into_what_has_yet_to_be_uploaded():
    def forward(t: torch.Tensor):
        order = t.to(DEVICE).sum(1).argsort()
        return t[order.cpu()]

    return forward.__call__(torch.rand(3, 2))
