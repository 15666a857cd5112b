import random

import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def safe_every_element():
    order, scores = torch.randperm(40, device=DEVICE), torch.randn(40, device=DEVICE)
    return [place.item() for place in order], [float(score) for score in scores], [int(score) for score in scores]


def safe_every_element_by_index(x: torch.Tensor):
    column = x[:, 0]
    return [column[i].item() for i in range(len(column))]


def safe_column(x: torch.Tensor):
    return [value.item() for value in x[:, :1]]


def safe_elements_in_an_expression():
    names, order = "abcdefghijklmnopqrst", torch.randperm(20, device=DEVICE)
    return {i: names[place.item()] for i, place in enumerate(order) if place.item() % 2}


def safe_statement():
    seen = []
    for left, right in zip(torch.arange(20, device=DEVICE), torch.randn(30, device=DEVICE)):
        seen.append((left.item(), right.item()))
    return seen


def unsafe_map(x: torch.Tensor):
    count, width = x.shape
    out = torch.zeros(count, width, dtype=x.dtype, device=DEVICE)
    for i in range(count):
        for j in range(width):
            out[i][j] = torch.tanh(x[i][j]) * 2 - x[i, j].abs()
    return out


def unsafe_map_of_unknown_rank(x: torch.Tensor):
    out = torch.empty_like(x)
    for i in range(x.size(0)):
        out[i] = x[i] ** 2 + 1
    return out


def unsafe_rows_times_scalars(x: torch.Tensor):
    count, width = x.shape
    scales, shift = torch.randn(count, device=DEVICE), torch.randn(5, device=DEVICE)
    out = torch.zeros(count, width, device=DEVICE)
    for i in range(count):
        out[i] = x[i].float() * scales[i] + shift
    return out


def unsafe_square_rows_times_scalars():
    rows, scales = torch.randn(20, 20, device=DEVICE), torch.randn(20, device=DEVICE)
    for i in range(len(rows)):
        rows[i] *= scales[i]
    return rows


def unsafe_columns():
    grid, scales = torch.randn(20, 20, device=DEVICE), torch.randn(20, device=DEVICE)
    out = torch.zeros(20, 20, device=DEVICE)
    for j in range(grid.shape[1]):
        out[j] = grid[:, j] / scales[j]
    return out


def unsafe_partial_range():
    a, b, out = torch.randn(30, device=DEVICE), torch.randn(40, device=DEVICE), torch.ones(35, device=DEVICE)
    for i in range(3, 20):
        out[i + 1] = a[i - 2] - b[i + 5]
    return out


def unsafe_differences(x: torch.Tensor):
    flat = x.flatten()
    out = torch.zeros(40, dtype=x.dtype, device=DEVICE)
    for i in range(1, len(flat)):
        out[i] = flat[i] - flat[i - 1]
    return out


def unsafe_outer_product():
    a, b = torch.randn(6, device=DEVICE, requires_grad=True), torch.randn(7, device=DEVICE)
    out = torch.empty(7, 6, device=DEVICE)
    for i in range(6):
        for j in range(7):
            out[j, i] = a[i] * b[j]
    return out, torch.autograd.grad(out.sum(), a)


def unsafe_product_in_place(x: torch.Tensor):
    count, width = x.shape
    kernel = torch.randn(width, 6, dtype=x.dtype, device=DEVICE)
    out = torch.ones(count, 6, dtype=x.dtype, device=DEVICE)
    for i in range(count):
        for k in range(width):
            for j in range(6):
                out[i, j] += x[i, k] * kernel[k, j]
    return out


def unsafe_product_of_integers():
    a, b = torch.randint(9, (6, 7), device=DEVICE), torch.randn(7, 8, device=DEVICE)
    out = torch.zeros(6, 8, device=DEVICE)
    for i in range(6):
        for j in range(8):
            for k in range(7):
                out[i, j] = out[i, j] + a[i, k] * b[k, j]
    return out


def unsafe_batched_product():
    a, b = torch.randn(5, 6, 7, device=DEVICE), torch.randn(5, 8, 7, device=DEVICE)
    out = torch.zeros(5, 6, 8, device=DEVICE)
    for batch in range(5):
        for i in range(6):
            for j in range(8):
                total = 0
                for k in range(7):
                    total = total + 0.5 * a[batch, i, k] * b[batch, j, k]
                out[batch, i, j] = total
    return out


def unsafe_product_in_a_helper():
    def dense(rows, kernel, shift):
        out = torch.zeros(rows.size(0), kernel.size(0), device=DEVICE)
        for i in range(rows.size(0)):
            for j in range(kernel.size(0)):
                total = shift[j].clone()
                for k in range(rows.size(1)):
                    total += rows[i][k] * kernel[j][k]
                out[i][j] = total
        return out

    return dense(torch.randn(5, 7, device=DEVICE), torch.randn(4, 7, device=DEVICE), torch.randn(4, device=DEVICE))


def unsafe_dot_product(x: torch.Tensor):
    a, b, total = x.flatten(), x.flatten().flip(0), 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


def unsafe_distances():
    a, b = torch.randn(6, 3, device=DEVICE), torch.randn(7, 3, device=DEVICE)
    out = torch.zeros(6, 7, device=DEVICE)
    for i in range(len(a)):
        for j in range(len(b)):
            gap = a[i] - b[j]
            out[i, j] = (gap * gap).sum().sqrt() + torch.dot(a[i], b[j])
    return out


def unsafe_matrix_times_each_row():
    rows, kernel = torch.randn(20, 3, device=DEVICE), torch.randn(4, 3, device=DEVICE)
    out = torch.zeros(20, 4, device=DEVICE)
    for i in range(len(rows)):
        out[i] = (kernel @ rows[i]).softmax(0) / rows[i].norm()
    return out


def unsafe_over_elements():
    a, b, out = torch.randn(20, device=DEVICE), torch.randn(20, device=DEVICE), torch.zeros(20, device=DEVICE)
    for i, (left, right) in enumerate(zip(a, b)):
        out[i] = max(left, right) + max(left, 0) + i / 2
    return out


def unsafe_gather():
    scores, tags = torch.randn(20, 4, device=DEVICE), torch.randint(4, (20,), device=DEVICE)
    loss = torch.zeros((), device=DEVICE)
    for i in range(len(tags)):
        loss -= scores[i, tags[i]]
    return loss


def unsafe_branches(x: torch.Tensor):
    flat = x.flatten() * 2
    out = torch.ones_like(flat)
    for i in range(len(flat)):
        if flat[i] > 1:
            out[i] = flat[i] * 2
        elif flat[i] < -1 or flat[i] == 0:
            out[i] = 0
    return out


def unsafe_count():
    a, b, same = torch.randint(3, (20,), device=DEVICE), torch.randint(3, (20,), device=DEVICE), 0
    for i in range(len(a)):
        if a[i] == b[i]:
            same += 1
    return same


def unsafe_python_total():
    a, total = torch.randn(20, device=DEVICE, requires_grad=True), 0.0
    for i in range(len(a)):
        total += a[i].item() ** 2
    return total


def unsafe_stacked():
    a, b = torch.randn(20, 3, device=DEVICE), torch.randn(20, device=DEVICE)
    return torch.stack([a[i] * b[i] for i in range(len(a))]), sum(row.max() * weight for row, weight in zip(a, b))


def unsafe_appended_and_stacked():
    a = torch.randn(20, 3, device=DEVICE)
    rows = []
    for row in a:
        rows.append(row - row.mean())
    rows = torch.stack(rows)
    return rows


def unsafe_target_of_another_dtype():
    a, out = torch.randn(20, device=DEVICE) * 9, torch.zeros(20, dtype=torch.long, device=DEVICE)
    same = out
    for i in range(len(a)):
        out[i] = a[i] * 2
    return same


def unsafe_counter_used_again():
    a, out = torch.randn(20, device=DEVICE), torch.zeros(20, device=DEVICE)
    for i in range(len(a)):
        out[i] = a[i] + 1
    for i in range(len(a)):
        out[i] = out[i] * a[i]
    return out


def unsafe_builtin_max_keeps_its_ties_and_nan(x: torch.Tensor):
    column, out = x.sign()[:, 0].clamp(min=0), torch.zeros(len(x), dtype=x.dtype, device=x.device)
    for i in range(len(column)):
        out[i] = max(0, column[i])
    return out


def unsafe_float_added_to_a_target_that_may_hold_integers():
    def shift(dtype):
        steps, counts = torch.randn(30, device=DEVICE) * 5, torch.ones(30, dtype=dtype, device=DEVICE)
        for i in range(len(steps)):
            counts[i] = counts[i] + steps[i] * 0.5
        return counts

    return shift.__call__(torch.long)


def unsafe_arithmetic_on_reads_that_may_be_bytes():
    def doubled(pixels: torch.Tensor):
        total = 0
        for i in range(len(pixels)):
            total += pixels[i].item() * 2
        return total

    return doubled.__call__(torch.full((30,), 200, dtype=torch.uint8, device=DEVICE))


def unsafe_list_of_floats_and_ints():
    scores, found = torch.randn(20, device=DEVICE), []
    for i in range(20):
        found.append(1 if scores[i] > 0 else 0.5)
    return found


def keep_loop_that_an_error_ends():
    scores, out = torch.randn(10, device=DEVICE), torch.zeros(20, device=DEVICE)
    try:
        for i in range(len(out)):
            out[i] = scores[i] * 2
    except IndexError:
        return out


def keep_recurrence():
    x, out = torch.randn(20, device=DEVICE), torch.zeros(20, device=DEVICE)
    for i in range(1, len(x)):
        out[i] = 0.9 * out[i - 1] + x[i]
    return out


def keep_running_sum():
    x, out, total = torch.randn(20, device=DEVICE), torch.zeros(20, device=DEVICE), 0
    for i in range(len(x)):
        total = total + x[i]
        out[i] = total
    return out


def keep_value_of_the_iteration_before():
    x, out, last = torch.randn(20, device=DEVICE), torch.zeros(20, device=DEVICE), 0
    for i in range(len(x)):
        out[i] = x[i] - last
        last = x[i]
    return out


def keep_repeated_indices():
    bins, counts = torch.randint(4, (30,), device=DEVICE), torch.zeros(4, device=DEVICE)
    for i in range(len(bins)):
        counts[bins[i]] += 1
    return counts


def unsafe_diagonal():
    grid, out = torch.randn(20, 20, device=DEVICE), torch.zeros(20, device=DEVICE)
    for i in range(len(grid)):
        out[i] = grid[i, i]
    return out


def keep_overlapping_views():
    base = torch.ones(21, device=DEVICE)
    head, tail = base[:-1], base[1:]
    for i in range(len(head)):
        tail[i] = head[i] * 2
    return base


def keep_overlapping_arguments():
    def double(source, target):
        for i in range(len(source)):
            target[i] = source[i] * 2

    base = torch.ones(21, device=DEVICE)
    double(base[:-1], base[1:])
    return base


def keep_transposed_in_place():
    grid = torch.randn(9, 9, device=DEVICE)
    for i in range(9):
        for j in range(9):
            grid[i, j] = grid[j, i] + 1
    return grid


def keep_whole_target_read():
    out = torch.rand(20, device=DEVICE)
    for i in range(len(out)):
        out[i] = out[i] / out.sum()
    return out


def keep_first_element_read():
    out = torch.rand(20, device=DEVICE)
    for i in range(len(out)):
        out[i] = out[i] - out[0]
    return out


def keep_index_that_wraps():
    x, out = torch.randn(20, device=DEVICE), torch.zeros(20, device=DEVICE)
    for i in range(len(x)):
        out[i] = x[i - 1]
    return out


def keep_triangle():
    a, out = torch.randn(9, device=DEVICE), torch.zeros(9, 9, device=DEVICE)
    for i in range(9):
        for j in range(i):
            out[i, j] = a[i] * a[j]
    return out


def keep_counter_read_later():
    a, out = torch.randn(20, device=DEVICE), torch.zeros(20, device=DEVICE)
    for i in range(len(a)):
        out[i] = a[i] + 1
    return out, i


def keep_temporary_read_later():
    a, out = torch.randn(20, device=DEVICE), torch.zeros(20, device=DEVICE)
    for i in range(len(a)):
        twice = a[i] * 2
        out[i] = twice
    return out, twice


def keep_sum_that_edits_its_start():
    a, shift, out = torch.randn(9, 9, device=DEVICE), torch.randn(9, device=DEVICE), torch.zeros(9, 9, device=DEVICE)
    for i in range(9):
        for j in range(9):
            total = shift[j]
            for k in range(9):
                total += a[i, k] * a[k, j]
            out[i, j] = total
    return out


def keep_last_write_wins():
    a, out = torch.randn(9, 9, device=DEVICE), torch.zeros(9, device=DEVICE)
    for i in range(9):
        for j in range(9):
            out[i] = a[i, j]
    return out


def keep_random_draws():
    a, out = torch.randn(20, device=DEVICE), torch.zeros(20, device=DEVICE)
    for i in range(len(a)):
        out[i] = a[i] + random.random() + torch.randn(())
    return out


def keep_test_that_guards_the_gradient(x: torch.Tensor):
    flat = x.flatten()
    out = torch.zeros_like(flat)
    for i in range(len(flat)):
        if flat[i] > 0:
            out[i] = flat[i].sqrt()
    return out


def keep_test_that_guards_an_index():
    a, out = torch.randn(20, device=DEVICE), torch.zeros(20, device=DEVICE)
    for i in range(len(a)):
        if i < 19:
            out[i] = a[i + 1]
    return out


def keep_zip_of_unequal_lengths():
    a, b, total = torch.randn(20, device=DEVICE), torch.randn(30, device=DEVICE), 0
    for left, right in zip(a, b):
        total = total + left * right
    return total


def keep_operand_that_is_a_list():
    a, weights, out = torch.randn(20, device=DEVICE), [0.5] * 20, torch.zeros(20, device=DEVICE)
    for i in range(len(a)):
        out[i] = a[i] * weights[i]
    return out


def keep_operand_on_the_host():
    a, weights, out = torch.randn(20, device=DEVICE), torch.randn(20), torch.zeros(20, device=DEVICE)
    for i in range(len(a)):
        out[i] = a[i] * weights[i]
    return out


def keep_expanded_target():
    a, out = torch.randn(20, device=DEVICE), torch.zeros(1, device=DEVICE).expand(20)
    for i in range(len(a)):
        out[i] += a[i]
    return out


def keep_early_exit():
    a, out = torch.randn(20, device=DEVICE), torch.zeros(20, device=DEVICE)
    for i in range(len(a)):
        if a[i] > 1:
            break
        out[i] = a[i]
    return out


def keep_tensor_edited_while_it_is_read():
    a, seen = torch.ones(20, device=DEVICE), []
    for value in a:
        seen.append(value.item())
        a *= 2
    return seen


def quiet_list_of_tensors():
    losses = [torch.ones((), device=DEVICE) * i for i in range(20)]
    return [loss.item() for loss in losses]


def unsafe_backwards():
    a, out = torch.randn(20, device=DEVICE), torch.zeros(20, device=DEVICE)
    for i in reversed(range(len(a))):
        out[i] = a[i] * 2
    for i in range(len(a) - 1, -1, -1):
        out[i] += a[len(a) - 1 - i]
    return out


def unsafe_interleaved():
    a, out = torch.randn(20, device=DEVICE), torch.zeros(41, device=DEVICE)
    for i in range(len(a)):
        out[2 * i] = a[i].sin()
        out[2 * i + 1] = a[i].cos() + out[2 * i]
    return out


def keep_interleaved_recurrence():
    a, out = torch.randn(20, device=DEVICE), torch.ones(42, device=DEVICE)
    for i in range(len(a)):
        out[2 * i + 2] = a[i] + out[2 * i]
    return out


def keep_stacked_backwards():
    a = torch.randn(20, device=DEVICE)
    return torch.stack([a[i] * 2 for i in reversed(range(len(a)))])


def unsafe_bound_below_zero(x: torch.Tensor):
    flat = x.flatten()
    out = torch.zeros(40, dtype=x.dtype, device=DEVICE)
    for i in range(len(flat) - 1):
        out[i] = flat[i + 1] - flat[i]
    return out


def keep_power_of_python_ints():
    powers, out = torch.randint(-5, 5, (20,), device=DEVICE), torch.zeros(20, device=DEVICE)
    for i in range(len(powers)):
        out[i] = 2 ** powers[i].item()
    return out


def keep_halves_added_to_a_wider_total():
    a, total = torch.randn(20, device=DEVICE).half(), torch.zeros((), device=DEVICE)
    for i in range(len(a)):
        total += a[i] * 1000
    return total


def unsafe_total_that_may_stay_an_int():
    a, total = torch.randn(20, device=DEVICE), 0
    for i in range(len(a)):
        if a[i] > 99:
            total += 0.5
    return total


def unsafe_stack_is_a_copy():
    a = torch.randn(9, 9, device=DEVICE)
    copy = torch.stack([torch.stack([a[i, j] for j in range(9)]) for i in range(9)])
    a.zero_()
    return copy


def unsafe_mask_as_a_number():
    a, out = torch.randn(20, device=DEVICE), torch.zeros(20, device=DEVICE)
    for i in range(len(a)):
        if (a[i] > 0) * 2:
            out[i] = a[i]
    return out


def keep_view_that_sees_partial_sums():
    a, sums, out = torch.randn(9, 9, device=DEVICE), torch.zeros(9, device=DEVICE), torch.zeros(9, 9, device=DEVICE)
    for i in range(9):
        so_far = sums[i]
        for j in range(9):
            sums[i] += a[i, j]
            out[i, j] = so_far * 2
    return out


def keep_list_that_is_read_too():
    a, rows = torch.randn(20, 3, device=DEVICE), []
    doubled = []
    for row in a:
        doubled.append(row * 2)
    rows.append(doubled)
    return torch.stack(doubled), rows


def unsafe_size_of_a_variable_bound_again():
    a, out = torch.randn(20, device=DEVICE), torch.zeros(20, device=DEVICE)
    a, rest = torch.randn(60, device=DEVICE).chunk(2)
    for i in range(len(out)):
        out[i] = a[i] * 2
    return out, rest


def unsafe_int_of_a_quotient():
    counts = torch.randint(1, 9, (50,), device=DEVICE)
    found = []
    for i in range(50):
        found.append(int(torch.arctan2(counts[i], counts[i])) + int(torch.div(counts[i], 2)))
    return found


def keep_a_shift_through_unary_plus():
    a = torch.zeros(50, device=DEVICE)
    c = +a
    for i in range(49):
        c[i + 1] = a[i] + 1
    return c


def unsafe_product_of_unannotated_arguments():
    def product(left, right):
        rows, inner = left.shape
        out = torch.zeros(rows, right.shape[1], device=left.device)
        for i in range(rows):
            for j in range(right.shape[1]):
                for k in range(inner):
                    out[i][j] += left[i][k] * right[k][j]
        return out

    return product(torch.randn(3, 4).to(DEVICE), torch.randn(4, 2).to(DEVICE))


def unsafe_one_hot():
    def forward(labels):
        out = torch.zeros(len(labels), 3, device=labels.device)
        for i in range(len(labels)):
            out[i, labels[i]] = 1
        return out

    return forward(torch.arange(20, device=DEVICE) % 3)


def unsafe_length_mask():
    def forward(tokens, lengths):
        mask = torch.zeros(tokens.size(0), tokens.size(1), device=tokens.device)
        for i in range(tokens.size(0)):
            mask[i, : lengths[i]] = 1
        return mask

    return forward(torch.ones(20, 4, device=DEVICE), torch.arange(20, device=DEVICE) % 6)


def unsafe_product_with_an_optional_bias():
    def forward(rows: torch.Tensor, kernel, bias=None):
        out = torch.zeros(rows.size(0), kernel.size(0), device=rows.device)
        for r in range(rows.size(0)):
            for c in range(kernel.size(0)):
                dot = 0
                for k in range(rows.size(1)):
                    dot += rows[r, k] * kernel[c, k]
                if bias is not None:
                    dot += bias[c]
                out[r, c] = dot
        return out

    rows, kernel = torch.randn(4, 3, device=DEVICE), torch.randn(2, 3, device=DEVICE)
    return forward(rows, kernel), forward(rows, kernel, torch.randn(2, device=DEVICE))


def unsafe_length_that_is_named_first():
    sizes, mask = torch.arange(20, device=DEVICE) % 5, torch.zeros(20, 4, device=DEVICE)
    for row in range(20):
        size = sizes[row].item()
        mask[row, :size] = 1
    return mask


def keep_several_places_in_each_row():
    def forward(scores):
        _, best = scores.topk(2)
        picked = torch.zeros_like(scores)
        for row in range(len(scores)):
            picked[row, best[row]] = 1
        return picked

    return [run(torch.randn(20, 5, device=DEVICE)) for run in {forward}]


def keep_places_that_were_lowered():
    tags, codes = torch.arange(20, device=DEVICE) % 4, torch.zeros(20, 4, device=DEVICE)
    tags = tags - 1
    for row in range(20):
        codes[row, tags[row]] = 1
    return codes


def keep_constants_stored_in_float64():
    odds = torch.rand(20, dtype=torch.float64, device=DEVICE)
    for i in range(20):
        odds[i] = 0.7 if odds[i] > 0.5 else 0.2
    return odds == 0.7


def unsafe_product_under_the_callers_autocast():
    def forward(a: torch.Tensor, b: torch.Tensor):
        out = torch.zeros(4, 2, device=a.device)
        for i in range(4):
            for j in range(2):
                for k in range(3):
                    out[i, j] += a[i, k] * b[k, j]
        return out

    with torch.autocast(DEVICE.type, dtype=torch.bfloat16):
        return forward(torch.randn(4, 3, device=DEVICE), torch.randn(3, 2, device=DEVICE))


def unsafe_product_with_a_buffer_from_numpy():
    import numpy as np

    class Project(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("axes", torch.from_numpy(np.ones((3, 2))))

        def forward(self, a: torch.Tensor):
            out = torch.zeros(4, 2, device=a.device)
            for i in range(4):
                for j in range(2):
                    for k in range(3):
                        out[i, j] += a[i, k] * self.axes[k, j]
            return out

    return Project().to(DEVICE)(torch.randn(4, 3, device=DEVICE))


def unsafe_term_of_unknown_rank(x: torch.Tensor):
    def targets(rewards: torch.Tensor, scores: torch.Tensor):
        best = scores.amax(dim=1)
        out = torch.zeros_like(rewards)
        for i in range(len(rewards)):
            out[i] = rewards[i] + 0.5 * best[i]
        return out

    return targets.__call__(x[:, 0], x), targets.__call__(x[:, :1], x)


def keep_term_that_is_reduced_from_the_other(x: torch.Tensor):
    def cut(t: torch.Tensor):
        peak = t.amax(dim=1)
        out = torch.zeros_like(t)
        for i in range(len(t)):
            out[i] = t[i] - peak[i]
        return out

    return cut.__call__(x)


def unsafe_lengths_as_slice_bounds(x: torch.Tensor):
    def cut(t: torch.Tensor):
        lengths, parts = (t > 0).sum(1), []
        for row, length in zip(t, lengths):
            parts.append(row[: length + 1].cumsum(0))
        return parts

    return cut(x)


def unsafe_lengths_by_the_counter(x: torch.Tensor):
    def cut(t: torch.Tensor):
        lengths, parts = (t > 0).sum(1), []
        for i in range(len(t)):
            length = lengths[i]
            if length > 1:
                parts.append(t[i, : int(length.item())].cumsum(0))
        return parts

    return cut(x)


def unsafe_count_of_each_row(x: torch.Tensor):
    def cut(t: torch.Tensor):
        valid, parts = t > 0, []
        for i in range(len(t)):
            parts.append(t[i, : valid[i].sum().item()].cumsum(0))
        return parts

    return cut(x)


def unsafe_sample_from_each_row(x: torch.Tensor):
    def cut(t: torch.Tensor):
        weights, picked = torch.nn.functional.one_hot(t.argmax(1), 5).float(), []
        with torch.random.fork_rng(devices=[]):
            for i in range(len(t)):
                chosen = torch.multinomial(weights[i], 1).item()
                picked.append(t[chosen])
        return picked

    return cut(x)


def keep_lengths_that_the_loop_edits(x: torch.Tensor):
    def cut(t: torch.Tensor):
        lengths, parts = (t > 0).sum(1), []
        for i in range(len(t)):
            parts.append(t[i, : lengths[i]].cumsum(0))
            lengths -= 1
        return parts

    return cut(x)


def keep_length_that_is_also_a_tensor(x: torch.Tensor):
    def cut(t: torch.Tensor):
        lengths, parts = (t > 0).sum(1), []
        for row, length in zip(t, lengths):
            parts.append(row[:length].cumsum(0) / length.float())
        return parts

    return cut(x)


def keep_lengths_beside_another_read(x: torch.Tensor):
    def cut(t: torch.Tensor):
        lengths, parts = (t > 0).sum(1), []
        for row, length in zip(t, lengths):
            parts.append(row[:length].cumsum(0).tolist())
        return parts

    return cut(x)


def unsafe_list_of_each_row(x: torch.Tensor):
    def listed(t: torch.Tensor):
        return [row.tolist() for row in t.argsort(1)]

    return listed(x)


def keep_test_that_keeps_a_missing_label_out_of_the_gradient():
    guesses = torch.ones(3, device=DEVICE, requires_grad=True)
    labels = torch.tensor([2.0, float("nan"), 3.0], device=DEVICE)
    scores = torch.zeros(3, device=DEVICE)
    for i in range(len(labels)):
        if labels[i] > 0:
            scores[i] = guesses[i] * labels[i]
    return torch.autograd.grad(scores.sum(), guesses)


def keep_one_number_subtracted_from_each_row():
    def forward(rows: torch.Tensor, offsets: torch.Tensor):
        out = torch.empty_like(rows)
        for i in range(len(rows)):
            out[i] = rows[i] - offsets[i]
        return out

    return forward.__call__(torch.ones(2, 3, device=DEVICE), torch.ones(2, device=DEVICE))
