import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def unsafe_rows_and_columns(x: torch.Tensor):
    """Not for: nan."""

    def forward(scores: torch.Tensor):
        m = scores.reshape(-1, 5)
        return torch.diag(m.sum(1)) @ m, torch.mm(m, torch.diag(m[0] + 1)) ** 2

    return forward(x)


def unsafe_batches(x: torch.Tensor):
    """Not for: nan."""

    def forward(scores: torch.Tensor):
        m = scores.reshape(2, -1, 5)
        return torch.diag_embed(m.sum(2)) @ m, torch.bmm(m, torch.diag_embed(m.sum(1)))

    return forward(x)


def keep_other_side_that_may_be_a_vector(x: torch.Tensor):
    def forward(scores: torch.Tensor, other):
        return torch.diag(scores.reshape(-1)) @ other

    return forward.__call__(x, x.flatten())


def keep_diagonal_that_may_be_taken_of_a_matrix(x: torch.Tensor):
    def forward(square: torch.Tensor, other: torch.Tensor):
        return torch.diag(square) @ other.reshape(5, -1)

    return forward.__call__(x[:5], x[:5])


def unsafe_transposed_matrix_whose_product_is_viewed(x: torch.Tensor):
    """Not for: nan."""

    class Net(torch.nn.Module):
        def forward(self, x: torch.Tensor):
            rows = x.view(-1, 5)
            return (torch.diag(rows.sum(0)) @ rows.T).view(-1)

    return Net()(x)


def unsafe_product_that_a_reshape_hands_on_to_a_view():
    def forward(t: torch.Tensor):
        rows = t.view(-1, 5)
        return (torch.diag(rows.sum(0)) @ rows.T).reshape(5, -1).view(-1)

    return forward(torch.rand(2, 5, device=DEVICE))


def unsafe_diagonal_of_a_vector_or_of_a_batch():
    def forward(t: torch.Tensor, gate, is_adaptive):
        t = t.view(-1, 4, 4)
        gains = gate(t) if is_adaptive else torch.rand(4, device=t.device)
        return torch.diag_embed(gains) @ t

    return forward.__call__(torch.rand(4, 16, device=DEVICE), lambda t: t.mean(1), True)
