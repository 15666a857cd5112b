import copy

import torch
from torch import nn

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def unsafe_soft_update_through_data():
    live, slow, tau = nn.Linear(4, 3).to(DEVICE), nn.Linear(4, 3).to(DEVICE), 0.05
    for _ in range(20):
        live(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        for source, target in zip(live.parameters(), slow.parameters()):
            target.data.copy_(tau * source.data + (1 - tau) * target.data)
    return slow.weight.detach(), slow.bias.detach()


def unsafe_factors_that_are_no_average():
    live, slow = nn.Linear(4, 3).to(DEVICE), nn.Linear(4, 3).to(DEVICE)
    for _ in range(20):
        live(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        with torch.no_grad():
            for source, target in zip(live.parameters(), slow.parameters()):
                target.mul_(0.5).add_(source, alpha=0.25)
    return slow.weight.detach()


def unsafe_descent_by_hand():
    net, rate = nn.Linear(4, 3).to(DEVICE), 0.1
    for _ in range(20):
        net.zero_grad()
        net(torch.ones(4, device=DEVICE)).square().mean().backward()
        with torch.no_grad():
            for weight in net.parameters():
                weight -= rate * weight.grad
    return net.weight.detach()


def keep_buffers_that_may_be_integers():
    live, slow = nn.BatchNorm1d(4).to(DEVICE), nn.BatchNorm1d(4).to(DEVICE)
    for _ in range(20):
        live(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        for source, target in zip(live.buffers(), slow.buffers()):
            target.copy_(0.5 * source + 0.5 * target)
    return slow.running_var


def keep_variable_that_is_read_afterwards():
    live, slow = nn.Linear(4, 3).to(DEVICE), nn.Linear(4, 3).to(DEVICE)
    for _ in range(20):
        live(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        for source, target in zip(live.parameters(), slow.parameters()):
            target.data.lerp_(source.data, 0.1)
    return target.detach()


def keep_factor_of_each_parameter():
    live, slow = nn.Linear(4, 3).to(DEVICE), nn.Linear(4, 3).to(DEVICE)
    for _ in range(20):
        live(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        for source, target in zip(live.parameters(), slow.parameters()):
            target.data.lerp_(source.data, 1 / source.numel())
    return slow.weight.detach()


def unsafe_descent_of_those_that_have_a_gradient():
    live = nn.Linear(4, 3).to(DEVICE)
    live.bias.requires_grad_(False)
    for _ in range(20):
        live(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        for weight in live.parameters():
            if weight.grad is not None:
                weight.data -= 0.1 * weight.grad
    return live.weight.detach(), live.bias.detach()


def unsafe_average_in_a_wider_dtype():
    live, slow = nn.Linear(4, 3).to(DEVICE), nn.Linear(4, 3).to(DEVICE).double()
    for _ in range(20):
        live(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        for source, target in zip(live.parameters(), slow.parameters()):
            target.data.mul_(0.75).add_(source.data, alpha=0.25)
    return slow.weight.detach().float()


def unsafe_average_that_rebinds_the_data():
    live, slow = nn.Linear(4, 3).to(DEVICE), nn.Linear(4, 3).to(DEVICE)
    for _ in range(20):
        live(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        for source, target in zip(live.parameters(), slow.parameters()):
            target.data = target.data * 0.75 + source.data * 0.25
    return slow.weight.detach()


def keep_old_data_in_a_kept_state():
    live, slow = nn.Linear(4, 3).to(DEVICE), nn.Linear(4, 3).to(DEVICE)
    start = slow.state_dict()
    for _ in range(20):
        live(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        for source, target in zip(live.parameters(), slow.parameters()):
            target.data = target.data * 0.75 + source.data * 0.25
    return start["bias"]


def keep_old_data_that_a_twin_shares():
    live, slow = nn.Linear(4, 3).to(DEVICE), nn.Linear(4, 3).to(DEVICE)
    slow.bias.data = live.bias.data
    for _ in range(20):
        live(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        for source, target in zip(live.parameters(), slow.parameters()):
            target.data = target.data * 0.5 + source.data * 0.25
    return live.bias.detach()


def keep_old_data_that_the_backward_pass_needs():
    live, slow = nn.Linear(4, 4).to(DEVICE), nn.Linear(4, 4).to(DEVICE)
    for _ in range(20):
        cost = slow(live(torch.randn(2, 4, device=DEVICE))).sum()
        for source, target in zip(live.parameters(), slow.parameters()):
            target.data = target.data * 0.75 + source.data * 0.25
        cost.backward()
    return live.weight.grad


def unsafe_model_that_is_a_part_of_the_other():
    live = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 3)).to(DEVICE)
    slow = copy.deepcopy(live[:1])
    for _ in range(20):
        live(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        for source, target in zip(live.parameters(), slow.parameters()):
            target.data.lerp_(source.data, 0.1)
    return slow[0].weight.detach()


def unsafe_model_without_parameters():
    live, plain = nn.Linear(4, 3).to(DEVICE), nn.Identity()
    for _ in range(20):
        live(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        for source, target in zip(live.parameters(), plain.parameters()):
            target.data.lerp_(source.data, 0.1)
        for weight in live.parameters():
            weight.data -= 0.1 * weight.grad
    return live.weight.grad


def unsafe_models_that_share_a_layer_out_of_sight():
    def blend(live, slow, keep, take):
        for _ in range(20):
            live(torch.randn(2, 3, device=DEVICE)).square().mean().backward()
            with torch.no_grad():
                for source, target in zip(live.parameters(), slow.parameters()):
                    target.copy_(keep * target + take * source)
                for source, target in zip(live.parameters(), slow.parameters()):
                    target.mul_(0.9).add_(source, alpha=0.1)
        return [weight.detach() for weight in slow.parameters()]

    shared = nn.Linear(3, 3)
    live, slow = (nn.Sequential(shared, nn.Linear(3, 1)).to(DEVICE) for _ in range(2))
    return blend.__call__(live, slow, 0.8, 0.2)


def unsafe_average_of_another_dtype_and_of_infinities():
    live, slow = nn.Linear(4, 3).to(DEVICE), nn.Linear(4, 3).to(DEVICE).double()
    nn.init.constant_(slow.bias, -torch.inf)
    for _ in range(20):
        live(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        for source, target in zip(live.parameters(), slow.parameters()):
            target.data.copy_(0.25 * source.data + 0.75 * target.data)
    return slow.weight.detach(), slow.bias.detach()


def keep_layer_that_both_models_hold_in_other_places():
    shared = nn.Linear(3, 3)
    live, slow = nn.Sequential(nn.Linear(3, 3), shared).to(DEVICE), nn.Sequential(shared, nn.Linear(3, 3)).to(DEVICE)
    for _ in range(20):
        live(torch.randn(2, 3, device=DEVICE)).square().mean().backward()
        for source, target in zip(live.parameters(), slow.parameters()):
            target.data.mul_(0.9).add_(source.data, alpha=0.1)
    return slow[1].weight.detach()


def unsafe_scaled_gradients():
    net, found = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 3), nn.Linear(3, 2)).to(DEVICE), []
    net[1].bias.requires_grad_(False)
    for _ in range(20):
        net(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        for p in net.parameters():
            if p.grad is not None:
                p.grad *= 0.5
    return found, [p.grad for p in net.parameters()]


def unsafe_divided_gradients():
    net, found = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 3), nn.Linear(3, 2)).to(DEVICE), []
    net[1].bias.requires_grad_(False)
    for _ in range(20):
        net(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        for p in net.parameters():
            if p.grad is None:
                continue
            p.grad.data.div_(3)
    return found, [p.grad for p in net.parameters()]


def unsafe_clamped_weights():
    net, found = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 3), nn.Linear(3, 2)).to(DEVICE), []
    net[1].bias.requires_grad_(False)
    for _ in range(20):
        net(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        for p in net.parameters():
            p.data.clamp_(-0.1, 0.1)
    return found, net[0].weight.detach()


def unsafe_total_of_squared_norms():
    net, found = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 3), nn.Linear(3, 2)).to(DEVICE), []
    net[1].bias.requires_grad_(False)
    for _ in range(20):
        net(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        total = 0.0
        for p in net.parameters():
            if p.grad is not None:
                norm = p.grad.data.norm(2)
                total += norm.item() ** 2
        found.append(total**0.5)
    return found, [p.grad for p in net.parameters()]


def unsafe_stack_of_norms():
    net, found = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 3), nn.Linear(3, 2)).to(DEVICE), []
    net[1].bias.requires_grad_(False)
    for _ in range(20):
        net(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        norms = torch.stack([torch.norm(p.grad.detach(), 2.0) for p in net.parameters() if p.grad is not None])
        found.append(norms)
    return found, [p.grad for p in net.parameters()]


def unsafe_penalty_on_norms():
    net, found = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 3), nn.Linear(3, 2)).to(DEVICE), []
    net[1].bias.requires_grad_(False)
    for _ in range(20):
        net(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        penalty = sum(p.norm() ** 2 for p in net.parameters())
        penalty.backward()
        found.append(penalty.detach())
    return found, [p.grad for p in net.parameters()]


def keep_penalty_that_is_added_up():
    net, found = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 3), nn.Linear(3, 2)).to(DEVICE), []
    for _ in range(20):
        loss = net(torch.randn(2, 4, device=DEVICE)).square().mean()
        for p in net.parameters():
            loss += torch.norm(p, p=2)
        loss.backward()
        found.append(loss.detach())
    return found


def keep_norm_that_is_used_again():
    net, found = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 3), nn.Linear(3, 2)).to(DEVICE), []
    net[1].bias.requires_grad_(False)
    for _ in range(20):
        net(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        total = 0.0
        for p in net.parameters():
            norm = p.data.norm(2)
            total += norm**2
        found.append((total, norm))
    return found, [p.grad for p in net.parameters()]


def keep_scale_of_each_parameter():
    net, found = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 3), nn.Linear(3, 2)).to(DEVICE), []
    net[1].bias.requires_grad_(False)
    for _ in range(20):
        net(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        for p in net.parameters():
            p.data.mul_(1 - 0.1 / p.numel())
    return found, [p.grad for p in net.parameters()]


def unsafe_average_by_name():
    live, slow = nn.Linear(4, 3).to(DEVICE), nn.Linear(4, 3).to(DEVICE)
    for _ in range(20):
        live(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        averages = dict(slow.named_parameters())
        with torch.no_grad():
            for name, weight in live.named_parameters():
                averages[name].mul_(0.9).add_(weight.data, alpha=0.1)
    return slow.weight.detach(), slow.bias.detach()


def keep_average_of_a_state_dict():
    live, slow = nn.BatchNorm1d(4).to(DEVICE), nn.BatchNorm1d(4).to(DEVICE)
    for _ in range(20):
        live(torch.randn(3, 4, device=DEVICE)).square().mean().backward()
        averages = slow.state_dict()
        for name, value in live.state_dict().items():
            averages[name].copy_(averages[name] * 0.9 + value * 0.1)
    return slow.state_dict()


def keep_floats_of_a_state_dict_which_may_list_a_layer_twice():
    live, slow = nn.BatchNorm1d(4).to(DEVICE), nn.BatchNorm1d(4).to(DEVICE)
    for _ in range(20):
        live(torch.randn(3, 4, device=DEVICE)).square().mean().backward()
        current = live.state_dict()
        for name, value in slow.state_dict().items():
            if value.dtype.is_floating_point:
                value *= 0.9
                value += 0.1 * current[name].detach()
    return slow.state_dict()


def unsafe_decay_of_some_parameters():
    net = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 3), nn.Linear(3, 2)).to(DEVICE)
    for _ in range(20):
        net(torch.randn(2, 4, device=DEVICE)).square().mean().backward()
        for name, p in net.named_parameters():
            if "bias" in name or not p.requires_grad:
                continue
            p.data.mul_(0.9)
    return net.state_dict()
