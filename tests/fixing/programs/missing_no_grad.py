import torch
from torch import nn

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def unsafe_evaluation():
    def evaluate(model, loader):
        model.eval()
        right = 0
        for x, y in loader:
            right += (model(x).argmax(1) == y).sum()
        model.train()
        return right

    batch = torch.randn(4, 5, device=DEVICE), torch.zeros(4, device=DEVICE)
    return evaluate(nn.Sequential(nn.Linear(5, 3), nn.Tanh()).to(DEVICE), [batch] * 3)


def unsafe_targets_in_training():
    student, teacher = (nn.Sequential(nn.Linear(5, 5), nn.Tanh()).to(DEVICE) for _ in range(2))
    for x in torch.randn(3, 4, 5, device=DEVICE):
        near = teacher(x).detach()
        far = teacher(-x).detach() * 2
        (student(x) - near - far).square().sum().backward()
    return student[0].weight.grad, teacher[0].weight.grad


def unsafe_evaluation_that_also_hands_the_model_on():
    def evaluate(model, x, attack):
        model.eval()
        guesses = model(x).argmax(1)
        return guesses, attack(model, x)

    net, x = nn.Linear(5, 3).to(DEVICE), torch.randn(4, 5, device=DEVICE)
    return evaluate.__call__(net, x, lambda net, x: torch.autograd.grad(net(x).sum(), net.weight))


def keep_target_inside_a_loss():
    student, teacher = nn.Sequential(nn.Linear(5, 5)).to(DEVICE), nn.Sequential(nn.Linear(5, 5)).to(DEVICE)
    for x in torch.randn(3, 4, 5, device=DEVICE):
        loss = (student(x) - teacher(x).detach()).square().sum()
        loss.backward()
    return student[0].weight.grad


def keep_run_before_another_under_autocast():
    net = nn.Sequential(nn.Linear(5, 5))
    for x in torch.randn(3, 4, 5):
        with torch.autocast("cpu"):
            target = net(-x).detach()
            loss = (net(x) - target).square().sum()
        loss.backward()
    return net[0].weight.grad


def keep_model_that_differentiates_inside():
    class Forces(nn.Module):
        def __init__(self):
            super().__init__()
            self.energy = nn.Linear(5, 1)

        def forward(self, x):
            x = x.requires_grad_()
            return torch.autograd.grad(self.energy(x).sum(), x)[0]

    def evaluate(model, x):
        model.eval()
        return model(x).argmax(1)

    return evaluate.__call__(Forces(), torch.randn(4, 5))


def keep_activations_that_a_hook_takes():
    net, seen = nn.Sequential(nn.Linear(5, 5), nn.Linear(5, 2)), []
    net[0].register_forward_hook(lambda layer, given, result: seen.append(result))
    for x in torch.randn(3, 4, 5):
        labels = net(x).detach()
        (seen.pop().sum() * labels.sum()).backward()
    return net[0].weight.grad


def unsafe_evaluation_on_attacked_inputs():
    def perturb(x):
        x = x.clone().requires_grad_()
        return x.detach() + torch.autograd.grad(net(x).sum(), x)[0].sign()

    def evaluate(model, loader, attack):
        model.eval()
        guesses = []
        for x in loader:
            attacked = attack.run(x)
            scores = model(attacked)
            guesses.append(scores.argmax(1))
        return guesses

    net = nn.Linear(5, 3).to(DEVICE)
    return evaluate.__call__(net, torch.randn(3, 4, 5, device=DEVICE), type("Attack", (), {"run": perturb}))


def unsafe_target_that_is_detached_later():
    net, first, second = (nn.Sequential(nn.Linear(5, 1)).to(DEVICE) for _ in range(3))
    for x in torch.randn(3, 4, 5, device=DEVICE):
        value = net(x)
        target = torch.min(first(x), second(x)) - 0.1 * value
        (value - target.detach()).square().sum().backward()
    return net[0].weight.grad, first[0].weight.grad


def quiet_result_of_which_a_gradient_is_detached():
    net = nn.Sequential(nn.Linear(5, 1))
    for x in torch.randn(3, 4, 5, requires_grad=True):
        score = net(x).sum()
        slope = torch.autograd.grad(score, x)[0].detach()
        net(x + slope).sum().backward()
    return net[0].weight.grad


def keep_model_that_leaves_a_loss_behind():
    class Quantiser(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(5, 5)

        def forward(self, x):
            codes = self.layer(x)
            self.penalty = codes.square().mean()
            return codes * 2

    net = Quantiser()
    for x in torch.randn(3, 4, 5):
        codes = net(x).detach()
        (net.penalty * codes.sum()).backward()
    return net.layer.weight.grad


def keep_encoder_that_would_zero_its_padding():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1).to(DEVICE)
    padding = torch.arange(3, device=DEVICE).expand(2, 3) > 1
    encoder.eval()
    pooled = []
    for tokens in torch.randn(2, 2, 3, 4, device=DEVICE):
        states = encoder(tokens, src_key_padding_mask=padding)
        pooled.append(states.mean(1).detach())
    return pooled


def keep_layer_that_would_take_its_bias_for_a_mask():
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True).to(DEVICE)
    bias = -torch.rand(3, 3, device=DEVICE)
    layer.eval()
    pooled = []
    for tokens in torch.randn(2, 2, 3, 4, device=DEVICE):
        pooled.append(layer(tokens, src_mask=bias).mean(1).detach())
    return pooled


def unsafe_labels_for_a_loss_of_the_callers_tensor():
    def consistency(teacher, heads, x: torch.Tensor):
        teacher.eval()
        labels = teacher(x).argmax(1)
        return sum(nn.functional.cross_entropy(each, labels) for each in heads)

    student, teacher = (nn.Sequential(nn.Linear(4, 3), nn.Tanh()).to(DEVICE) for _ in range(2))
    for x in torch.randn(3, 8, 4, device=DEVICE):
        scores = student(x)
        (scores.square().mean() + consistency(teacher, [scores], x)).backward()
    return student[0].weight.grad


def unsafe_labels_in_a_loop_for_the_callers_tensor():
    def consistency(teacher, shares: torch.Tensor, views):
        teacher.eval()
        losses = []
        for x in views:
            labels = teacher(x).argmax(1)
            losses.append(shares.gather(1, labels[:, None]).mean())
        return losses

    student, teacher = (nn.Sequential(nn.Linear(4, 3), nn.Tanh()).to(DEVICE) for _ in range(2))
    for x in torch.randn(3, 8, 4, device=DEVICE):
        scores = student(x)
        (scores.square().mean() + sum(consistency(teacher, scores.softmax(1), [x, -x]))).backward()
    return student[0].weight.grad
