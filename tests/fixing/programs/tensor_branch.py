import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def unsafe_guard_of_a_stored_number(x: torch.Tensor):
    def forward(t: torch.Tensor):
        out = t * 1
        bad = out.isnan()
        if bad.any():
            out[bad] = 0
        return out

    return forward(x)


def unsafe_guard_of_an_update(x: torch.Tensor):
    def forward(t: torch.Tensor):
        out = t * 1
        large = out > 2
        if large.sum() > 0:
            out[large] -= 2
        return out

    return forward(x)


def unsafe_guard_of_two_stores(x: torch.Tensor):
    def forward(t: torch.Tensor):
        out, seen = t * 1, torch.zeros_like(t)
        large = t > 2
        if torch.any(large):
            out[large] = 2
            seen[large] = 1
        return out, seen

    return forward(x)


def unsafe_clipping(x: torch.Tensor):
    """Not for: nan."""

    def forward(t: torch.Tensor):
        with torch.no_grad():
            out = t.clone()
            scale = 2 / (out.norm() + 1e-6)
            if scale < 1:
                out.mul_(scale)
        return out

    return forward(x)


def unsafe_count_of_at_least_one(x: torch.Tensor):
    def forward(t: torch.Tensor):
        count = (t > 0).sum()
        return t.sum() / max(count, 1)

    return forward(x)


def keep_guard_of_a_maximum(x: torch.Tensor):
    def forward(t: torch.Tensor):
        out = t * 1
        large = out > 100
        if large.any():
            out[large] = out[large].max()
        return out

    return forward(x)


def keep_guard_with_other_work(x: torch.Tensor):
    def forward(t: torch.Tensor):
        out, hits = t * 1, 0
        large = out > 100
        if large.any():
            out[large] = 0
            hits += 1
        return out, hits

    return forward(x)


def keep_guard_of_another_mask(x: torch.Tensor):
    def forward(t: torch.Tensor):
        out = t * 1
        if (out > 100).any():
            out[out > 1] = 0
        return out

    return forward(x)


def keep_guard_that_a_comment_describes(x: torch.Tensor):
    def forward(t: torch.Tensor):
        out = t * 1
        large = out > 2
        # Skip the store if nothing is large.
        if large.any():
            out[large] = 2
        return out

    return forward(x)


def keep_maximum_that_is_returned(x: torch.Tensor):
    def forward(t: torch.Tensor):
        return max((t > 100).sum(), 1)

    return forward(x)


def unsafe_guard_of_a_result_that_backward_needs(x: torch.Tensor):
    def forward(t: torch.Tensor):
        shares = t.softmax(1)
        bad = shares > 2
        if bad.any():
            shares[bad] = 0
        return shares

    return forward(x)


def keep_guard_of_an_argument_that_backward_needs(x: torch.Tensor):
    def forward(shares: torch.Tensor):
        bad = shares > 2
        if bad.any():
            shares[bad] = 0
        return shares

    return forward(x.softmax(1))


def unsafe_count_beside_half_precision():
    def forward(t: torch.Tensor):
        count = (t > 0).sum()
        return t.sum() / max(count, 1.0)

    return forward(torch.zeros(3, dtype=torch.bfloat16, device=DEVICE))


def keep_guard_of_a_head_that_gets_no_gradient():
    def forward(t: torch.Tensor, special: torch.Tensor):
        guesses = t * 2
        is_rare = guesses > 9
        if is_rare.any():
            guesses[is_rare] = special[is_rare]
        return guesses

    usual, rare = (torch.ones(3, device=DEVICE, requires_grad=True) for _ in range(2))
    forward(usual, rare).sum().backward()
    return rare.grad
