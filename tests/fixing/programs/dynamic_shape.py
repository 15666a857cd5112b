import torch
import torch.nn.functional as F

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def unsafe_sum(x: torch.Tensor):
    def forward(t: torch.Tensor):
        return t[t > 0].sum()

    return forward(x)


def unsafe_mean(x: torch.Tensor):
    def forward(t: torch.Tensor):
        return t[t > 0].mean(), torch.mean(t[t < -1])

    return forward(x)


def unsafe_mean_of_nothing(x: torch.Tensor):
    def forward(t: torch.Tensor):
        return t[t > 1000].mean()

    return forward(x)


def unsafe_mean_that_leaves_out_nan(x: torch.Tensor):
    def forward(t: torch.Tensor):
        finite = torch.isfinite(t)
        return t[finite].mean()

    return forward(x)


def unsafe_squared_error_of_valid_targets(x: torch.Tensor):
    def forward(t: torch.Tensor):
        goal = t.detach().flip(0)
        valid = goal.abs() < 4
        return ((t[valid] - goal[valid]) ** 2).mean()

    return forward(x)


def unsafe_absolute_error_beside_nan(x: torch.Tensor):
    def forward(t: torch.Tensor):
        goal = t.detach() * 2
        bad = ~torch.isfinite(goal)
        return torch.abs(t[~bad] - goal[~bad]).sum()

    return forward(x)


def unsafe_distance_loss(x: torch.Tensor):
    def forward(t: torch.Tensor):
        goal = t.detach() * 2 + 1
        valid = goal.abs() < 5
        return F.smooth_l1_loss(t[valid], goal[valid], beta=0.5)

    return forward(x)


def unsafe_summed_distance_loss(x: torch.Tensor):
    def forward(t: torch.Tensor):
        goal = t.detach() * 2 + 1
        return F.mse_loss(t[goal.abs() < 5], goal[goal.abs() < 5], reduction="sum")

    return forward(x)


def unsafe_accuracy(x: torch.Tensor):
    def forward(t: torch.Tensor):
        labels = t.argmin(1) - 1
        kept = labels != -1
        return (t.argmax(1)[kept] == labels[kept]).float().mean()

    return forward(x)


def unsafe_mean_of_class_losses(x: torch.Tensor):
    def forward(t: torch.Tensor):
        labels = t.argmin(1)
        losses = F.cross_entropy(t, labels, reduction="none")
        return losses[labels != 0].mean()

    return forward(x)


def unsafe_sum_of_integers(x: torch.Tensor):
    def forward(t: torch.Tensor):
        counts = (t > 0).to(torch.uint8) * 200
        return counts[counts > 0].sum()

    return forward(x)


def unsafe_store_into_a_new_tensor(x: torch.Tensor):
    def forward(t: torch.Tensor):
        angle = t * 2
        over = angle > 3
        angle[over] = (angle[over] - 1) % 3
        return angle

    return forward(x)


def unsafe_store_that_another_name_sees(x: torch.Tensor):
    def forward(t: torch.Tensor):
        angle = t * 2
        row = angle[0]
        over = angle > 3
        angle[over] = angle[over] - 6
        return row

    return forward(x)


def unsafe_store_into_an_argument(x: torch.Tensor):
    def forward(t: torch.Tensor):
        t[t < 0] *= 0.5
        return t.sum()

    own = x * 1
    return forward(own), own


def unsafe_update_in_another_dtype(x: torch.Tensor):
    def forward(t: torch.Tensor):
        total, extra = t * 1, t.double()
        large = total > 1
        total[large] += extra[large]
        return total

    return forward(x)


def unsafe_store_of_another_tensor(x: torch.Tensor):
    def forward(t: torch.Tensor):
        best, other = t * 1, t.flip(0)
        better = other > best
        best[better] = other[better]
        return best

    return forward(x)


def unsafe_logarithm_with_no_gradient(x: torch.Tensor):
    def forward(t: torch.Tensor):
        with torch.no_grad():
            out = t.clone()
            out[out > 0] = out[out > 0].log()
        return out

    return forward(x)


def unsafe_rows_selected_three_times(x: torch.Tensor):
    def forward(t: torch.Tensor):
        kept = t[:, 0] > 0
        return t[kept], (t * 2)[kept, :], t.sum(1)[kept]

    return forward(x)


def unsafe_elements_selected_and_stored(x: torch.Tensor):
    def forward(t: torch.Tensor):
        kept, out = t > 0, torch.zeros_like(t)
        out[kept] = t[kept].log() * t[kept]
        out[~kept] = 1
        return out

    return forward(x)


def unsafe_columns_of_selected_rows(x: torch.Tensor):
    def forward(t: torch.Tensor):
        rows = t.reshape(-1, 5)
        kept = rows[:, 0] > 0
        return rows[kept, 0], rows[kept, 1:3], rows[kept]

    return forward(x)


def unsafe_number_stored_between_selections(x: torch.Tensor):
    def forward(t: torch.Tensor):
        kept, out = t[:, 0] > 0, torch.zeros_like(t)
        out[kept] = 1 if len(t) else t[0]
        return out, t[kept], t.exp()[kept], t.sin()[kept]

    return forward(x)


def keep_mask_of_rows(x: torch.Tensor):
    def forward(t: torch.Tensor):
        square = t[:5]
        return square[square[:, 0] > 0].sum()

    return forward(x)


def keep_mask_of_unknown_rank(x: torch.Tensor):
    def forward(t: torch.Tensor, kept: torch.BoolTensor):
        return t[kept].mean()

    return forward.__call__(x[:5], x[:5, 0] > 0)


def keep_store_by_rows(x: torch.Tensor):
    def forward(t: torch.Tensor):
        out = t[:5] * 1
        rows = out.sum(1) > 0
        out[rows] = out[rows] * 2
        return out

    return forward(x)


def keep_logarithm_with_a_gradient(x: torch.Tensor):
    def forward(t: torch.Tensor):
        return t[t > 0].log().sum()

    return forward(x)


def keep_store_of_a_root(x: torch.Tensor):
    def forward(t: torch.Tensor):
        out = t * 1
        out[t > 0] = t[t > 0].sqrt()
        return out

    return forward(x)


def keep_product_that_may_meet_nan(x: torch.Tensor):
    def forward(t: torch.Tensor):
        finite = t.isfinite()
        return (t[finite] * t[finite]).sum()

    return forward(x)


def keep_mean_of_halves(x: torch.Tensor):
    def forward(t: torch.Tensor):
        small = t.half()
        return small[small > 0].mean()

    return forward(x)


def keep_value_for_each_selected_element(x: torch.Tensor):
    def forward(t: torch.Tensor):
        out = t * 1
        kept = out > 0
        out[kept] = out[kept].cumsum(0)
        return out

    return forward(x)


def keep_mask_that_another_name_edits(x: torch.Tensor):
    def forward(t: torch.Tensor):
        kept = t[:, 0] > 0
        first = kept[:1]
        head = t.detach()[kept]
        first.logical_not_()
        return head.detach(), t.detach()[kept], t.detach()[kept] * 2

    return forward(x)


def keep_mask_that_a_loop_changes(x: torch.Tensor):
    def forward(t: torch.Tensor):
        t = t.detach()
        kept = t[:, 0] > 0
        found = [t[kept], t[kept] * 2]
        for _ in range(2):
            found.append(t[kept])
            kept = ~kept
        return found

    return forward(x)


def unsafe_sum_of_masked_select(x: torch.Tensor):
    def forward(t: torch.Tensor):
        return t.masked_select(t[:, :1] > 0).sum() + torch.sum(t.masked_select(t > 0) == t.abs().masked_select(t > 0))

    return forward(x)


def keep_mean_of_masked_select(x: torch.Tensor):
    def forward(t: torch.Tensor):
        return t.masked_select(t[:, :1] > 0).mean()

    return forward(x)


def unsafe_store_whose_target_is_viewed(x: torch.Tensor):
    class Net(torch.nn.Module):
        def forward(self, x: torch.Tensor):
            turned = x.t()
            y = torch.zeros(turned.shape, device=x.device, dtype=x.dtype)
            mask = turned > 0
            y[mask] = turned[mask] * 2
            return y.view(-1)

    return Net()(x)


def keep_column_that_broadcasts_with_a_vector(x: torch.Tensor):
    class Net(torch.nn.Module):
        def forward(self, x: torch.Tensor):
            wanted, guess = x.sum(1), x.mean(1, keepdim=True)
            mask = wanted > 0
            return (guess[mask] - wanted[mask]).abs().sum()

    return Net()(x)


def keep_mean_whose_sum_would_overflow():
    def forward(t: torch.Tensor):
        with torch.autocast(t.device.type, dtype=torch.half):
            products = t @ t
        return products[products > 0].mean()

    return forward(torch.full((64, 64), 2.0, device=DEVICE))


def keep_entry_that_was_replaced_after_its_mask():
    def forward(batch: dict[str, torch.Tensor]):
        mask = batch["y"] > 0
        batch["y"] = batch["y"].unsqueeze(-1)
        return batch["y"][mask].sum()

    return forward({"y": torch.arange(-1.0, 2, device=DEVICE)})


def keep_division_by_a_count_that_may_be_zero():
    def forward(t: torch.Tensor, positives: list[int]):
        losses = t * 2
        losses[losses > 9] /= len(positives)
        return losses

    weights = torch.ones(3, device=DEVICE, requires_grad=True)
    return torch.autograd.grad(forward(weights, []).sum(), weights)


def keep_root_of_the_positive_elements():
    def forward(t: torch.Tensor):
        scores = t * 2
        scores[scores > 0] **= 0.5
        return scores

    weights = torch.arange(-1.0, 2, device=DEVICE, requires_grad=True)
    return torch.autograd.grad(forward(weights).sum(), weights)
