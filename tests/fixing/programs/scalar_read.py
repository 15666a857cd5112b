import time

import numpy as np
import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def safe_every_element(x: torch.Tensor):
    column = x[:, :1]
    return [value.item() for value in column]


def unsafe_running_loss(x: torch.Tensor):
    total = 0.0
    for batch in x.split(2)[: len(x)]:
        loss = batch.square().mean()
        total += loss.item() * batch.size(0)
    return total


def unsafe_many_steps_in_bfloat16():
    total = 0.0
    for _ in range(1000):
        loss = torch.full((), 2.3, dtype=torch.bfloat16, device=DEVICE)
        total += loss.item()
    return total


def unsafe_count_stays_an_int(x: torch.Tensor):
    right = 0
    for batch in x.split(2)[: len(x)]:
        right = right + (batch > 0).sum().item()
    return right


def unsafe_narrow_integers_do_not_wrap():
    total = 0
    for _ in range(50):
        total += torch.full((1,), 200, dtype=torch.uint8, device=DEVICE).item()
    return total


def unsafe_break_and_continue(x: torch.Tensor):
    total, steps = 0.0, 4
    for step in range(20):
        if step == steps:
            continue
        if step > 9:
            break
        total -= float((x * step).sum()) / steps
    return total


def unsafe_two_totals_and_two_reads(x: torch.Tensor):
    first, second = 0.0, 0
    for step in range(20):
        loss, hits = (x * step).sum(), (x > step).sum()
        first += loss.item() + 0.5 * hits.item()
        second += int(hits)
    return first, second


def unsafe_two_reads_with_a_name_taken(x: torch.Tensor):
    total, term = 0.0, 3
    for step in range(20):
        loss, hits = (x * step).sum(), (x > step).sum()
        total += loss.item() + 0.5 * hits.item()
    return total, term


def unsafe_totals_in_a_dict(x: torch.Tensor):
    sums = {"loss": 0.0, "steps": 0}
    for step in range(20):
        sums["loss"] += (x * step).sum().item()
        sums["steps"] += 1
    return sums


def unsafe_total_of_each_outer_iteration(x: torch.Tensor):
    history = []
    for run in range(20):
        total = 0.0
        for step in range(20):
            total += (x * step + run).sum().item()
        history.append(total)
    return history


def unsafe_reused_buffer():
    buffer, total = torch.zeros((), device=DEVICE), 0.0
    for _ in range(20):
        buffer.add_(1)
        total += buffer.item()
    return total


def unsafe_parameter_that_is_stepped():
    weight = torch.ones(1, device=DEVICE, requires_grad=True)
    optimizer, trail = torch.optim.SGD([weight], 0.1), []
    for _ in range(20):
        weight.square().sum().backward()
        optimizer.step()
        trail.append(weight.item())
    return trail


def unsafe_loss_edited_after_the_read(x: torch.Tensor):
    total = 0.0
    for step in range(20):
        loss = (x * step).sum()
        total += loss.item()
        loss /= 4
    return total


def unsafe_factor_that_changes(x: torch.Tensor):
    total, weight = 0.0, 1.0
    for _ in range(20):
        total += weight * x.sum().item()
        weight *= 0.9
    return total


def keep_total_read_in_the_loop(x: torch.Tensor):
    total = 0.0
    for _ in range(20):
        total += x.abs().sum().item()
        if total > 200:
            break
    return total


def keep_total_read_by_a_closure(x: torch.Tensor):
    total, trail = 0.0, []

    def note():
        trail.append(total)

    for _ in range(20):
        total += x.sum().item()
        note()
    return trail


def keep_total_read_by_a_lambda(x: torch.Tensor):
    total, trail = 0.0, []
    peek = [lambda: total]
    for _ in range(20):
        total += x.sum().item()
        trail.append(peek[0]())
    return trail


def unsafe_total_read_after_an_exception(x: torch.Tensor):
    total = 0.0
    try:
        for step in range(20):
            total += x.sum().item()
            total += (5 - step) ** -1
    except ZeroDivisionError:
        pass
    return total


def keep_total_read_by_a_method(x: torch.Tensor):
    class Meter:
        def mean(self):
            return self.total / 2

        def run(self):
            self.total, trail = 0.0, []
            for _ in range(20):
                self.total += x.sum().item()
                trail.append(self.mean())
            return trail

    return Meter().run()


def keep_moving_average(x: torch.Tensor):
    average = 0.0
    for step in range(20):
        average = 0.9 * average + (x * step).sum().item()
    return average


def keep_list_with_another_name(x: torch.Tensor):
    losses, sizes = [], []
    same = losses
    for _ in range(20):
        losses.append(x.sum().item())
        sizes.append(len(same))
    return sizes


def keep_list_filled_from_two_places(x: torch.Tensor):
    trail = []
    for step in range(20):
        trail.append(x.sum().item())
        trail.append(step)
    return trail


def keep_dict_with_another_name(x: torch.Tensor):
    sums, trail = {"loss": 0.0}, []
    same = sums
    for _ in range(20):
        sums["loss"] += x.sum().item()
        trail.append(same["loss"])
    return trail


def keep_read_that_a_timer_needs(x: torch.Tensor):
    total, laps = 0.0, []
    for _ in range(20):
        start = time.perf_counter()
        total += x.sum().item()
        laps.append(time.perf_counter() - start)
    return total


def quiet_numpy_scalar(x: torch.Tensor):
    total = 0.0
    for step in range(20):
        total += np.mean([step, len(x.to(DEVICE))]).item()
    return total


def unsafe_through_a_variable(x: torch.Tensor):
    total = 0.0
    for step in range(20):
        value = (x * step).sum().item()
        total += value / 2
    return total


def keep_variable_that_is_read_again(x: torch.Tensor):
    total = 0.0
    for step in range(20):
        value = (x * step).sum().item()
        total += value
    return total, value


def unsafe_shapes_that_differ(x: torch.Tensor):
    total = 0.0
    for step in range(20):
        loss = x.sum() if step > 9 else x.sum().reshape(1)
        total += loss.item()
    return total


def unsafe_gradient_that_accumulates():
    weight, total = torch.ones(1, device=DEVICE, requires_grad=True), 0.0
    for _ in range(20):
        (weight * 2).sum().backward()
        total += weight.grad.item()
    return total


def unsafe_a_row_that_an_embedding_rescales():
    weight, found = torch.full((2, 3), 5.0, device=DEVICE), []
    for value in weight[0]:
        torch.nn.functional.embedding(torch.zeros(1, dtype=torch.long, device=DEVICE), weight, max_norm=1.0)
        found.append(value.item())
    return found


def unsafe_total_that_is_logged_and_reset(x: torch.Tensor):
    running, log = 0.0, []
    for step in range(40):
        running += (x * step).sum().item()
        if step % 10 == 9:
            log.append((running, f"{running / 10:.1f}"))
            running = 0.0
    return log


def unsafe_weight_that_is_an_attribute(x: torch.Tensor):
    class Batch:
        graphs = 3

    total = 0
    for batch in [Batch()] * 20:
        total += x.sum().item() * batch.graphs
    return total / 20


def unsafe_store_into_a_tensor_on_the_device():
    sums = torch.zeros(2, device=DEVICE)
    for step in range(20):
        loss = torch.full((3,), 0.5, device=DEVICE, requires_grad=True).sum()
        sums[0] += loss.item() * step
    return sums


def keep_value_that_each_step_shows_anyway(x: torch.Tensor):
    total, shown = 0.0, []
    for step in range(20):
        loss = (x * step).sum()
        total += loss.item()
        shown.append(f"{loss.item():.1f}")
    return total, shown


def keep_term_that_may_be_a_number(x: torch.Tensor):
    def penalty(step):
        return x.sum() if step % 2 else 0.0

    total = 0.0
    for step in range(20):
        total += float(penalty(step))
    return total


def keep_term_that_may_be_on_the_host(x: torch.Tensor):
    total = 0.0
    for step in range(20):
        loss = x.sum().view(1) if step > 9 else torch.zeros(1)
        total += loss.item()
    return total


def keep_total_read_through_another_object(x: torch.Tensor):
    class Watcher:
        def look(self):
            return self.owner.total

    class Owner:
        def run(self):
            self.total, watcher, trail = 0.0, Watcher(), []
            watcher.owner = self
            for _ in range(20):
                self.total += x.sum().item()
                trail.append(watcher.look())
            return trail

    return Owner().run()


def unsafe_term_that_gains_a_dimension():
    weight, offset = torch.ones(3, device=DEVICE, requires_grad=True), torch.zeros(1, device=DEVICE)
    total, seen, stats = 0.0, [], torch.zeros(2, device=DEVICE)
    for step in range(20):
        cost = (weight * step).sum()
        if step > 5:
            cost = cost + offset
        cost.backward()
        total += cost.item()
    for step in range(20):
        cost = (weight * step).sum() if step % 3 else torch.zeros(1, device=DEVICE, requires_grad=True)
        cost.backward()
        seen.append(cost.item())
    for step in range(20):
        cost = (weight[:, None] * step).mean(0)
        cost.backward()
        stats[0] += cost.item()
    return total, seen, stats


def unsafe_total_of_a_loss_function_that_starts_as_an_int():
    def evaluate(model, loader):
        total = 0
        with torch.no_grad():
            for x, y in loader:
                total += torch.nn.functional.mse_loss(model(x.to(DEVICE)), y.to(DEVICE)).item()
        total /= 20
        return total

    return [run(torch.nn.Identity(), [(torch.rand(3), torch.rand(3))] * 20) for run in {evaluate}]


def unsafe_attribute_that_is_logged_and_reset():
    class Trainer:
        def fit(self, weight: torch.Tensor):
            self.running, shown = 0.0, []
            for step in range(22):
                cost = (weight * step).sum()
                cost.backward()
                self.running += cost.item()
                if step % 10 == 9:
                    shown.append(self.running / 10)
                    self.running = 0.0
            return shown, self.running

    return Trainer().fit(torch.ones(3, device=DEVICE, requires_grad=True))


def keep_weight_from_numpy():
    weight, shares, total = torch.ones(3, device=DEVICE, requires_grad=True), np.linspace(0, 1, 20), 0.0
    for step in range(20):
        cost = (weight * step).sum()
        cost.backward()
        total += shares[step] * cost.item()
    return total.round(2)


def keep_division_that_may_fail():
    weight, total = torch.ones(3, device=DEVICE, requires_grad=True), 0.0
    for step in range(20):
        cost = weight.sum()
        cost.backward()
        try:
            total += cost.item() / step
        except ZeroDivisionError:
            continue
    return total


def keep_key_that_may_never_be_added():
    from collections import Counter

    weight, totals = torch.ones(3, device=DEVICE, requires_grad=True), Counter()
    for step in range(20):
        cost = weight.sum()
        cost.backward()
        if step > 30:
            totals["late"] += cost.item()
    return dict(totals)


def keep_list_that_nothing_reads():
    weight, unread = torch.ones(3, device=DEVICE, requires_grad=True), []
    for step in range(20):
        cost = (weight * step).sum()
        cost.backward()
        unread.append(cost.item())
    return weight.grad


def unsafe_loss_that_is_scaled_after_it_is_listed():
    weight, seen = torch.ones(3, device=DEVICE, requires_grad=True), []
    for step in range(20):
        cost = (weight * step).sum()
        seen.append(cost.item())
        cost /= 4
        cost.backward()
    return seen


def unsafe_loss_that_is_edited_under_another_name():
    weight, seen = torch.ones(3, device=DEVICE, requires_grad=True), []
    for step in range(20):
        cost = (weight * step).sum()
        seen.append(cost.item())
        whole = cost
        whole += weight.sum()
        cost.backward()
    return seen
