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


def unsafe_total_of_an_unseen_metric_keeps_its_type():
    def evaluate(metrics):
        total = 0
        for metric in metrics:
            total += metric(torch.linspace(-1, 2, 4, device=DEVICE)).item()
        return total

    count, flag, mean = (lambda x: (x > 0).sum()), (lambda x: (x > 0).any()), (lambda x: x.bfloat16().mean().view(1))
    return [run(metrics * 9) for run in {evaluate} for metrics in ([count], [flag], [count, mean, flag], [])]


def unsafe_total_of_floats_is_still_its_int_after_no_step():
    def train(steps):
        weight, total, shown = torch.ones(3, device=DEVICE, requires_grad=True), 0, []
        for step in range(steps):
            cost = (weight * step).sum()
            cost.backward()
            total += cost.item()
            if step % 10 == 9:
                shown.append(total)
                total = 0
        return shown, total

    return [run(steps) for run in {train} for steps in (0, 20, 25)]


def unsafe_count_that_scales_the_loss_is_no_float():
    weight, seen = torch.ones(3, device=DEVICE, requires_grad=True), 0
    for step in range(20):
        count = (weight > step / 40).sum()
        (weight.sum() / count).backward()
        seen += count.item()
    return seen


def unsafe_count_with_a_weight_that_an_annotation_calls_an_int():
    def tally(x: torch.Tensor, weight: int):
        total = 0
        for step in range(20):
            total += weight * (x > step).sum().item()
        return total

    return [run(torch.arange(9, device=DEVICE), weight) for run in {tally} for weight in (2, 0.25)]


def unsafe_total_that_leaves_inference_mode():
    total = 0.0
    for step in range(20):
        with torch.inference_mode():
            total += torch.full((2,), step, device=DEVICE).sum().item()
        total += 1
    return total


def unsafe_key_of_a_defaultdict_after_no_step():
    from collections import defaultdict

    def train(steps):
        weight, sums = torch.ones(3, device=DEVICE, requires_grad=True), defaultdict(float)
        for step in range(steps):
            cost = (weight * step).sum()
            cost.backward()
            sums["cost"] += cost.item()
        return dict(sums)

    return [run(steps) for run in {train} for steps in (0, 20)]


def unsafe_list_of_a_parameter_that_a_model_returns():
    def fit(model, weight):
        optimizer, trail = torch.optim.SGD([weight], 0.1), []
        for _ in range(20):
            cost, scale = model(torch.ones(3, device=DEVICE))
            (cost * scale).backward()
            optimizer.step()
            trail.append(scale.item())
        return trail

    weight = torch.ones(1, device=DEVICE, requires_grad=True)
    return [run(lambda x: (x.sum(), weight), weight) for run in {fit}]


def unsafe_list_of_a_loss_that_unseen_code_scales():
    def fit(descend):
        weight, trail = torch.ones(3, device=DEVICE, requires_grad=True), []
        for step in range(20):
            cost = (weight * step).sum()
            trail.append(cost.item())
            _ = descend(cost)
        return trail

    return [run(lambda cost: cost.div_(4).backward()) for run in {fit}]


def unsafe_list_of_counts_read_as_floats():
    trail = []
    for step in range(20):
        trail.append(float(torch.full((2,), 2**30 + step, device=DEVICE).sum()))
    return [value - 2**31 for value in trail]


def keep_list_of_several_metrics():
    def evaluate(metrics):
        values = []
        for metric in metrics:
            values.append(metric(torch.ones(3, device=DEVICE)).item())
        return values

    return [run([torch.mean, torch.count_nonzero] * 9) for run in {evaluate}]


def keep_list_of_floats_with_an_int_to_fall_back_on(x: torch.Tensor):
    def spread(step):
        return x.float().mean() if step else torch.tensor(0, device=DEVICE)

    values = []
    for step in range(20):
        values.append(spread(step).item())
    return values


def keep_list_of_buffers():
    norm, values = torch.nn.BatchNorm1d(3).to(DEVICE), []
    for _ in range(20):
        norm(torch.randn(4, 3, device=DEVICE)).sum().backward()
        for buffer in norm.buffers():
            values.append(buffer.max().item())
    return values


def keep_power_of_a_count(x: torch.Tensor):
    total = 0.0
    for step in range(20):
        total += (x > -99 - step).sum().item() ** -1
    return total


def keep_weight_that_is_a_tensor_in_a_field():
    class Batch:
        def __init__(self, tags):
            self.tokens = (tags != 0).sum()

    def train(batches):
        weight, total = torch.ones(3, device=DEVICE, requires_grad=True), 0
        for batch in batches:
            cost = weight.sum()
            cost.backward()
            total += cost.item() * batch.tokens
        return total

    return [run([Batch(torch.arange(3))] * 20) for run in {train}]


def keep_total_that_is_a_buffer():
    class Meter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(()))

        def run(self, x: torch.Tensor):
            for step in range(20):
                self.total += (x * step).sum().item()
            return self.total

    return Meter().run(torch.ones(3, device=DEVICE))


def keep_attribute_that_a_callback_reads():
    class Trainer:
        def mean(self):
            return self.total / 2

        def fit(self, x: torch.Tensor, report):
            self.total = 0.0
            for step in range(20):
                self.total += (x * step).sum().item()
                report()

    trainer, trail = Trainer(), []
    trainer.fit(torch.ones(3, device=DEVICE), lambda: trail.append(trainer.mean()))
    return trail


def keep_attribute_that_a_hook_reads():
    class Trainer:
        def note(self, *_):
            self.trail.append(self.total)

        def fit(self):
            self.total, self.trail, net = 0.0, [], torch.nn.Linear(3, 1).to(DEVICE)
            net.register_forward_hook(self.note)
            for _ in range(20):
                self.total += net(torch.ones(3, device=DEVICE)).sum().item()
            return self.trail

    return Trainer().fit()


def keep_attribute_that_a_caller_reads_after_an_exception():
    class Trainer:
        def fit(self, x: torch.Tensor):
            self.total = 0.0
            for step in range(20):
                self.total += x[step].sum().item()

        def result(self):
            return self.total

    trainer = Trainer()
    try:
        trainer.fit(torch.ones(3, 2, device=DEVICE))
    except IndexError:
        return trainer.result()


def keep_dict_that_a_logger_was_given(x: torch.Tensor):
    def watch(log, entries):
        log.append(entries)

    sums, watched, trail = {"loss": 0.0}, [], []
    watch(watched, sums)
    for _ in range(20):
        sums["loss"] += x.sum().item()
        trail.append(watched[0]["loss"])
    return trail


def keep_list_under_a_manager_that_swallows(x: torch.Tensor):
    class Graceful:
        def __enter__(self):
            return self

        def __exit__(self, *_):
            return True

    values = []
    with Graceful():
        for step in range(20):
            values.append(x[step].sum().item())
    return values


def keep_store_of_its_own_element():
    weights = torch.rand(4, device=DEVICE) + 1
    for _ in range(20):
        weights /= weights[0].item()
    return weights


def keep_store_through_an_index_of_another_dtype():
    found, places = torch.zeros(4, dtype=torch.long, device=DEVICE), torch.arange(2, device=DEVICE)
    for step in range(20):
        found[places] = torch.full((2,), step / 2, device=DEVICE).sum().item()
    return found


def keep_total_while_each_step_reads_another_value(x: torch.Tensor):
    total, shown = 0.0, []
    for step in range(20):
        total += (x * step).sum().item()
        shown.append(f"{(x + step).sum().item():.1f}")
    return total, shown


def unsafe_count_that_an_outer_loop_halves(x: torch.Tensor):
    total, trail = 0, []
    for _ in range(3):
        for step in range(20):
            total += (x > step - 10).sum().item()
        trail.append(total)
        total /= 4
    return trail


def unsafe_count_that_another_method_makes_a_float():
    class Tally:
        def __init__(self):
            self.score = 0

        def draw(self):
            self.score += 0.5

        def play(self, x: torch.Tensor):
            for step in range(20):
                self.score += (x > step).sum().item()
            return self.score

    tally = Tally()
    tally.draw()
    return tally.play(torch.arange(9, device=DEVICE))


def unsafe_list_of_counts_that_a_helper_returns(x: torch.Tensor):
    def measure(step):
        return (x * step).sum(), (x > step).sum()

    counts = []
    for step in range(20):
        _, count = measure(step)
        counts.append(count.item())
    return counts


def quiet_reads_that_are_made_after_an_edit():
    counts = torch.arange(4, device=DEVICE)
    later = (count.item() for count in counts)
    counts.mul_(100)
    return list(later)


def unsafe_number_that_only_scales(x: torch.Tensor):
    def forward(t: torch.Tensor):
        peak = t.abs().max().item()
        return t / (peak + 1), t * peak

    return forward(x)


def unsafe_number_in_one_expression(x: torch.Tensor):
    def forward(t: torch.Tensor):
        return t - t.mean().item()

    return forward(x)


def keep_number_that_is_also_returned(x: torch.Tensor):
    def forward(t: torch.Tensor):
        peak = t.abs().max().item()
        return t / peak, peak

    return forward(x)


def keep_number_beside_integers(x: torch.Tensor):
    def forward(t: torch.Tensor):
        peak = t.double().abs().max().item()
        return t.argmax(1) * peak

    return forward(x)


def unsafe_list_that_only_indexes(x: torch.Tensor):
    def forward(t: torch.Tensor):
        rows = t.reshape(-1, 5).argmax(0)
        return t[rows.tolist()]

    return forward(x)


def keep_total_beside_a_branch_on_every_pass(x: torch.Tensor):
    total = 0.0
    for batch in x.split(2)[: len(x)]:
        loss = batch.square().mean()
        if loss > 5:
            batch = batch / 2
        total += batch.sum().item()
    return total


def keep_read_whose_sum_would_wrap():
    def forward(t: torch.Tensor):
        image = t.to(torch.uint8)
        return image.float() / (image.max().item() + 1)

    return forward(torch.tensor([0, 128, 255], device=DEVICE))


def keep_read_whose_epsilon_would_vanish():
    def forward(t: torch.Tensor):
        t = t.half()
        return t / (t.abs().max().item() + 1e-8)

    return forward(torch.zeros(2, device=DEVICE))
