"""Programs, each with the least budget that it meets, or with words from the reason why it meets none."""

from typing import NamedTuple

PRELUDE = """
import functools, io, itertools, os, sys, threading
import torch
from torch import nn

def make(device="cuda"):
    net = nn.Linear(4, 4).to(device)
    return net, torch.optim.SGD(net.parameters(), 0.01)

def learn(net, optimizer):
    loss = net(torch.ones(2, 4, device=net.weight.device)).mean()
    loss.backward()
    optimizer.step()
    return loss

class Speaker(nn.Module):
    def __init__(self):
        super().__init__()
        self.drop, self.words, self.head = nn.Dropout(0.5), nn.Embedding(9, 4), nn.Linear(4, 9)
        self.blocks = nn.ModuleList(nn.Linear(4, 4) for _ in range(4))

    def forward(self, ids):
        state = self.words(ids)
        for block in self.blocks:
            state = block(state)
        return self.head(state)

    def refine(self, state):
        for _ in range(8):
            state = self.blocks[0](state)
        return state

x, ids = torch.ones(2, 4, device="cuda"), torch.zeros(1, dtype=torch.long, device="cuda")
"""
STEPS = 12


class Case(NamedTuple):
    source: str
    least: float | str
    mean: float | None = None
    """The syncs a step, where they are not the least budget."""


ON_CPU, UNREACHED, LATER = "ran on the CPU", "before it reached", "the later passes"

WHOLE_RUNS = {
    "set-up and a final save": Case("""
        net, optimizer = make()
        data = [torch.ones(2, 4).cuda() / 2 for _ in range(20)]
        print([parameter.norm().item() for parameter in Speaker().cuda().parameters()])
        for _ in range(10):
            learn(net, optimizer).item()
        torch.save({name: each.half().cpu() for name, each in Speaker().cuda().state_dict().items()}, io.BytesIO())
    """, 1),
    "no sync at all": Case("""
        net, optimizer = make()
        losses = [learn(net, optimizer) for _ in range(10)]
        print([loss.item() for loss in losses])
    """, 0),
    "a log every tenth step": Case("""
        net, optimizer = make()
        for step in range(31):
            loss = learn(net, optimizer)
            if step % 10 == 0:
                loss.item()
    """, 0.1),
    "a short test at the end": Case("""
        net, optimizer = make()
        for _ in range(10):
            learn(net, optimizer).item()
        for split in range(2):
            net(x).sum().item()
        for batch in range(5):
            net(x).sum().item()
        for batch in range(5):
            net(x).max().item()
    """, 1),
    "a model on the CPU, and a counter on the device": Case("""
        net, optimizer = make("cpu")
        for _ in range(5):
            learn(net, optimizer)
            x += 1
    """, ON_CPU),
    "a model on the CPU, and its loss on the device": Case("""
        net, optimizer = make("cpu")
        for _ in range(5):
            (net(torch.ones(2, 4)).to("cuda", non_blocking=True) - x).pow(2).mean().backward()
            optimizer.step()
    """, ON_CPU),
    "inference on the CPU, and a module for the loss on the device": Case("""
        net, criterion = nn.Linear(4, 4), nn.MSELoss()
        for _ in range(5):
            criterion(net(torch.ones(2, 4)).to("cuda", non_blocking=True), x)
    """, ON_CPU),
    "one parameter on the CPU": Case("""
        weight = torch.ones(1, requires_grad=True)
        optimizer = torch.optim.SGD([weight], 0.1)
        for _ in range(5):
            (weight * 2).sum().backward()
            optimizer.step()
            x += 1
    """, ON_CPU),
    "a second model that was left on the CPU": Case("""
        for device, steps in ("cuda", 3), ("cpu", 20):
            net, optimizer = make(device)
            for _ in range(steps):
                learn(net, optimizer)
    """, ON_CPU),
    "acting on the CPU, and learning on the device": Case("""
        actor, (net, optimizer) = nn.Linear(4, 4), make()
        for _ in range(5):
            for _ in range(20):
                actor(torch.ones(2, 4)).sum().item()
            learn(net, optimizer)
    """, 0),
    "a GAN": Case("""
        critic, generator = make(), make()
        for _ in range(6):
            learn(*critic).item()
            learn(*generator).item()
    """, 2),
    "a GAN whose critic steps five times": Case("""
        critic, generator = make(), make()
        for _ in range(6):
            learn(*generator).item()
            for _ in range(5):
                learn(*critic).item()
    """, 6),
    "optimizers in a list": Case("""
        pairs = [make() for _ in range(3)]
        for _ in range(6):
            for pair in pairs:
                learn(*pair).item()
    """, 3),
    "a second model after a long first phase": Case("""
        first, second = make(), make()
        for _ in range(60):
            learn(*first)
        for _ in range(6):
            loss = learn(*second)
            loss.item(), loss.item(), loss.item()
    """, 3),
    "the costly phase in the middle": Case("""
        def train(steps, reads):
            net = nn.Linear(4, 4).cuda()
            optimizer = torch.optim.Adam(net.parameters())
            for _ in range(steps):
                loss = learn(net, optimizer)
                [loss.item() for _ in range(reads)]
        train(20, 1)
        train(5, 4)
        train(20, 1)
    """, 4),
    "a second phase with the same optimizer": Case("""
        net, optimizer = make()
        for _ in range(41):
            learn(net, optimizer).item()
        for _ in range(10):
            loss = learn(net, optimizer)
            loss.item(), loss.item(), loss.item()
    """, 3, 1.36),
    "a new optimizer after each rollout": Case("""
        net = nn.Linear(4, 4).cuda()
        for _ in range(5):
            for _ in range(8):
                net(x).sum().item()
            learn(net, torch.optim.SGD(net.parameters(), 0.1))
    """, 8),
    "two rollouts": Case("""
        net, optimizer = make()
        def play():
            return [net(x).sum().item() for _ in range(40)]
        for _ in range(2):
            play()
            for _ in range(8):
                learn(net, optimizer)
    """, 5),
    "one rollout": Case("""
        net, optimizer = make()
        for _ in range(40):
            net(x).sum().item()
        for _ in range(8):
            learn(net, optimizer).item()
    """, 6, 1),
    "a validation after each of two epochs": Case("""
        net, optimizer = make()
        for _ in range(2):
            for _ in range(8):
                learn(net, optimizer)
            for _ in range(16):
                net(x).sum().item()
    """, 2),
    "generation after a short training": Case("""
        net, optimizer = make()
        for _ in range(4):
            learn(net, optimizer)
        speaker = Speaker().cuda()
        for _ in range(40):
            speaker(ids).argmax().item()
    """, 10, 0),
    "costly generation after a long training": Case("""
        net, optimizer = make()
        for _ in range(50):
            learn(net, optimizer)
        for _ in range(5):
            y = x @ net.weight
            y[0, 0].item(), y[0, 1].item(), y[0, 2].item()
    """, 3, 0),
    "a simulation after a short training": Case("""
        net, optimizer = make()
        for _ in range(3):
            learn(net, optimizer)
        for _ in range(30):
            x = x.sin() + 1
            x.max().item()
    """, 10, 0),
    "forward by name": Case("""
        speaker = Speaker().cuda()
        for _ in range(9):
            speaker.forward(ids).argmax().item()
    """, 1),
    "forward by name, with one block for all layers": Case("""
        class Deep(nn.Module):
            def __init__(self):
                super().__init__()
                self.block = nn.Linear(4, 4)
            @torch.no_grad()
            def forward(self, state):
                for _ in range(6):
                    state = self.block(state)
                return state
        step = Deep().cuda().forward
        for _ in range(9):
            step(x).sum().item()
    """, 1),
    "forward of torch's own modules by name, in a thread": Case("""
        layers, layer = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)).cuda(), nn.Linear(4, 4).cuda()
        thread = threading.Thread(target=lambda: [layer.forward(layers.forward(x)).sum().item() for _ in range(9)])
        thread.start()
        thread.join()
    """, 1),
    "children called directly": Case("""
        speaker = Speaker().cuda()
        for _ in range(9):
            state = speaker.words(speaker.drop(ids.float()).long())
            for block in speaker.blocks:
                state = speaker.drop(block(state))
            speaker.head(state).argmax().item()
    """, 1),
    "one embedding for several codes": Case("""
        speaker = Speaker().cuda()
        for _ in range(6):
            token = speaker.head(sum(speaker.words(ids) for _ in range(8))).argmax()
            token.item(), token.item(), token.item()
    """, 3),
    "one block for all layers, and a tied head": Case("""
        block, table = nn.Sequential(nn.Linear(4, 4)).cuda(), torch.ones(9, 4, device="cuda")
        for _ in range(6):
            for _ in range(8):
                x = block(x)
            (x @ table.T).argmax().item()
    """, 1),
    "one block for all layers, in a method": Case("""
        speaker = Speaker().cuda()
        for _ in range(6):
            state = speaker.refine(x)
            [state.sum().item() for _ in range(7)]
    """, 7),
    "a shared norm, and a read in each layer": Case("""
        speaker, norm = Speaker().cuda(), nn.LayerNorm(4).cuda()
        for _ in range(6):
            for block in speaker.blocks:
                block(norm(x)).sum().item()
    """, 4),
    "children called directly, with a read every fourth token": Case("""
        def generate(speaker):
            for step in range(17):
                token = speaker.head(speaker.words(ids)).argmax()
                if step % 4 == 0:
                    token.item()
        generate(Speaker().cuda())
    """, 0.25),
    "a read after each pass over the data": Case("""
        def score(speaker):
            return sum(speaker(ids).sum() for _ in range(8))
        speaker = Speaker().cuda()
        for _ in range(4):
            score(speaker).item()
    """, 0.125),
    "tokens and then a vocoder, for several requests": Case("""
        speaker, vocoder = Speaker().cuda(), nn.Linear(4, 4).cuda()
        for _ in range(4):
            for _ in range(5):
                speaker(ids).argmax().item()
            vocoder(x)
    """, 1),
    "a second model with two steps": Case("""
        first, second = make(), make()
        for _ in range(30):
            learn(*first)
        for _ in range(2):
            loss = learn(*second)
            [loss.item() for _ in range(10)]
    """, 10),
    "a second model with two steps, from the same line": Case("""
        for steps, reads in (31, 0), (2, 10):
            pair = make()
            for _ in range(steps):
                loss = learn(*pair)
                [loss.item() for _ in range(reads)]
    """, 10, 10 / 31),
    "a second model with two calls": Case("""
        first, second = nn.Linear(4, 4).cuda(), nn.Linear(4, 4).cuda()
        for _ in range(30):
            first(x)
        for _ in range(2):
            [each.item() for each in second(x)[0]]
    """, 4),
    "a short second phase on the CPU": Case("""
        first, second = make(), make("cpu")
        for pair, steps in (first, 20), (second, 2):
            for _ in range(steps):
                learn(*pair)
    """, ON_CPU),
    "a short second phase on the CPU, from the same line": Case("""
        for device, steps in ("cuda", 20), ("cpu", 3):
            pair = make(device)
            for _ in range(steps):
                learn(*pair)
    """, ON_CPU),
    "a second model for inference, on the CPU": Case("""
        first, second = nn.Linear(4, 4).cuda(), nn.Linear(4, 4)
        for _ in range(20):
            first(x)
        for _ in range(5):
            second(torch.ones(2, 4)).sum().item()
    """, ON_CPU),
    "an encoder once, then a decoder and a new softmax for each token": Case("""
        encoder, decoder = nn.Linear(4, 4).cuda(), nn.Linear(4, 4).cuda()
        state = encoder(x)
        for _ in range(9):
            nn.Softmax(1)(decoder(state)).max().item()
    """, 1),
    "a prompt and then tokens, for several requests": Case("""
        speaker = Speaker().cuda()
        for _ in range(3):
            speaker(ids).argmax().item()
            for _ in range(5):
                speaker(ids).argmax().item()
    """, 1),
    "a model made for each request": Case("""
        for _ in range(6):
            nn.Linear(4, 4).cuda()(x).sum().item()
    """, 3),
    "a second model for inference": Case("""
        first, second = nn.Linear(4, 4).cuda(), nn.Linear(4, 4).cuda()
        for _ in range(40):
            first(x)
        for _ in range(5):
            second(x).sum().item()
    """, 1),
    "an encoder that is called twice in set-up": Case("""
        encoder = nn.Linear(4, 4).cuda()
        encoder(x)
        speaker = Speaker().cuda()
        encoder(x)
        for _ in range(5):
            speaker(ids).argmax().item()
    """, 1),
    "plain functions": Case("""
        for _ in range(9):
            (x @ x.T).sum().item()
    """, "no step was measured"),
    "a worker without steps": Case("""
        if not os.fork():
            for _ in range(40):
                (x @ x.T).sum().item()
            os._exit(0)
        os.wait()
        net, optimizer = make()
        for _ in range(8):
            learn(net, optimizer)
    """, 5, 0),
    "a worker that is killed": Case("""
        reader, writer = os.pipe()
        if not (worker := os.fork()):
            x.sum().item()
            os.write(writer, b"x")
            os.read(os.pipe()[0], 1)
        os.read(reader, 1)
        os.kill(worker, 9)
        os.wait()
        net, optimizer = make()
        for _ in range(8):
            learn(net, optimizer)
    """, "Let it end by itself"),
    "a race": Case("""
        net, optimizer = make()
        for _ in range(4):
            learn(net, optimizer).detach().to("cpu", non_blocking=True).item()
    """, "A race at"),
    "a CUDA graph": Case("""
        net, optimizer = make()
        try:
            graph = torch.cuda.CUDAGraph()
        except NotImplementedError:
            graph = None
        for _ in range(4):
            learn(net, optimizer)
    """, "cannot run CUDA graphs"),
    "a tensor on the wrong side": Case("""
        net, optimizer = make()
        for _ in range(4):
            learn(net, optimizer)
            x + torch.ones(4)
    """, "CUDA would reject"),
    "a table on the CPU, with an index on the GPU": Case("""
        net, optimizer = make()
        for _ in range(4):
            learn(net, optimizer)
            torch.ones(4)[torch.zeros(2, dtype=torch.long, device="cuda")]
    """, "CUDA would reject"),
}  # fmt: skip

STOPPED_RUNS = {
    "an endless loop": Case("""
        net, optimizer = make()
        for _ in range(2):
            net(x).sum().item()
        while True:
            learn(net, optimizer).item()
    """, 1),
    "options, errors, caches and a final save": Case("""
        class Cached(nn.Linear):
            table = None
            def forward(self, x):
                if self.table is None:
                    self.table = torch.ones(4).cuda()
                return super().forward(x) + self.table + constant()
        @functools.cache
        def constant():
            return torch.tensor(1.0, device="cuda")
        def main(options):
            net = Cached(4, 4).cuda()
            optimizer = torch.optim.Adam(net.parameters())
            for epoch in range(100):
                net.train()
                for step in range(100):
                    try:
                        value = learn(net, optimizer).item()
                    except MemoryError:
                        torch.save(net, io.BytesIO())
                    if value != value:
                        raise ValueError(net(x).tolist())
                    if options["mode"] == "sample" and not options["quiet"]:
                        [net(x).tolist() for _ in range(9)]
                    if step >= 99:
                        torch.save(net.state_dict(), io.BytesIO())
                        break
            net.eval()
            torch.save({name: each.cpu() for name, each in net.state_dict().items()}, io.BytesIO())
            print("done")
        main({"mode": "train", "quiet": False})
    """, 1),
    "a log that has not come yet": Case("""
        net, optimizer = make()
        for step in itertools.count(1):
            loss = learn(net, optimizer)
            if step % 100 == 0:
                value = loss.item()
    """, 1 / STEPS, 0),
    "a print of numbers at the end of an epoch": Case("""
        net, optimizer = make()
        for epoch in range(9):
            total = 0.0
            for _ in range(20):
                total += float(learn(net, optimizer).item())
            print(f"{epoch}: {total / 20:.3f}")
    """, 1),
    "reads that have not begun yet": Case("""
        net, optimizer = make()
        for step in itertools.count(1):
            loss = learn(net, optimizer)
            if step > 100:
                loss.item(), loss.item()
    """, 2, 0),
    "reads that have just begun": Case("""
        net, optimizer = make()
        for step in itertools.count(1):
            loss = learn(net, optimizer)
            if step > 8:
                loss.item(), loss.item()
    """, 2, 6 / (STEPS - 1)),
    "before the second rollout": Case("""
        net, optimizer = make()
        def play():
            return [net(x).sum().item() for _ in range(60)]
        def update():
            for _ in range(20):
                learn(net, optimizer)
        while True:
            play()
            update()
    """, 60 / STEPS, 0),
    "before the second read of many rewards": Case("""
        net, optimizer = make()
        for step in range(1000):
            if step % 20 == 0:
                rewards = [each.item() for each in torch.ones(60, device="cuda")]
            learn(net, optimizer)
    """, 60 / STEPS, 0),
    "a rollout in a generator": Case("""
        net, optimizer = make()
        def batches():
            while True:
                for _ in range(60):
                    net(x).sum().item()
                yield from range(20)
        for _ in batches():
            learn(net, optimizer)
    """, 60 / STEPS, 0),
    "in the middle of the second round": Case("""
        net, optimizer = make()
        while True:
            for _ in range(40):
                net(x).sum().item()
            for _ in range(8):
                learn(net, optimizer)
    """, 5),
    "after the first validation": Case("""
        net, optimizer = make()
        for epoch in range(9):
            for _ in range(8):
                learn(net, optimizer)
            for _ in range(16):
                net(x).sum().item()
    """, 2),
    "before the first validation": Case("""
        net, optimizer = make()
        def score():
            return sum(net(x).sum().item() for _ in range(16))
        for epoch in range(9):
            for _ in range(20):
                learn(net, optimizer)
            score()
    """, UNREACHED),
    "before a rollout that a helper starts": Case("""
        class Agent:
            def __init__(self):
                self.pair, self.count, self.is_due = make(), 0, False
            def update(self):
                learn(*self.pair)
                if self.is_due:
                    self.play()
                self.count += 1
                self.is_due = self.count % 20 == 0
            def play(self):
                while self.pair[0](x).sum() < 0:
                    pass
        agent = Agent()
        while True:
            agent.update()
    """, UNREACHED),
    "before a call in a conditional expression": Case("""
        net, optimizer = make()
        def score():
            return [net(x).tolist() for _ in range(16)]
        for step in itertools.count(1):
            learn(net, optimizer)
            result = score() if step % 20 == 0 else None
    """, UNREACHED),
    "before the first checkpoint": Case("""
        net, optimizer = make()
        for step in itertools.count(1):
            learn(net, optimizer)
            if step % 20 == 0:
                torch.save(net.state_dict(), io.BytesIO())
    """, UNREACHED),
    "before a queue runs empty": Case("""
        net, optimizer = make()
        def train(queue):
            for step in itertools.count():
                if not queue:
                    queue = [net(x).sum().item() for _ in range(24)]
                queue.pop()
                learn(net, optimizer)
                if step >= 99:
                    torch.save(net.state_dict(), io.BytesIO())
                    return
        train([])
    """, 24 / STEPS, 0),
    "before a stage whose loop of reads is not empty": Case("""
        net, optimizer = make()
        for reads in 0, 9:
            for _ in range(20):
                loss = learn(net, optimizer)
                for _ in range(reads):
                    loss.item()
    """, UNREACHED),
    "before the second criterion": Case("""
        net, optimizer = make()
        def fit(criterion):
            for _ in range(20):
                criterion(net(x)).backward()
                optimizer.step()
        for criterion in torch.sum, lambda y: y[y > 0].sum():
            fit(criterion)
    """, LATER),
    "before a stage with more reads": Case("""
        net, optimizer = make()
        schedule = {"warm": 1, "still": 1, "hot": 1, "last": 10}
        for stage, (name, reads) in enumerate(schedule.items()):
            for _ in range(5):
                loss = learn(net, optimizer)
                loss.item() if reads < 5 else (loss.item(), loss.item())
    """, LATER),
    "before stages from a file": Case("""
        net, optimizer = make()
        for reader in map(eval, io.StringIO("id\\nfloat")):
            for _ in range(20):
                reader(learn(net, optimizer))
    """, LATER),
    "before an epoch with more reads": Case("""
        net, optimizer = make()
        def show(loss, times):
            return [loss.item() for _ in range(times)]
        for epoch in range(9):
            reads = 1 + 5 * epoch
            for _ in range(20):
                show(learn(net, optimizer), reads)
    """, LATER),
    "in the last stage": Case("""
        net, optimizer = make()
        for rate, steps in (0.1, 4), (0.01, 100):
            for _ in range(steps):
                learn(net, optimizer).item()
    """, 1),
    "epochs that grow, over data that is used twice": Case("""
        net, optimizer = make()
        epochs, data = range(1, 9), torch.ones(20, 4)
        for epoch in epochs:
            for _ in range(epoch):
                for batch in data:
                    for _ in range(2):
                        learn(net, optimizer).item()
    """, 1),
    "before the second model": Case("""
        def stage(steps):
            pair = make()
            for _ in range(steps):
                learn(*pair)
        with torch.enable_grad():
            stage(20)
        stage(200)
    """, UNREACHED),
    "before a library generates": Case("""
        net, optimizer = make()
        for _ in range(20):
            learn(net, optimizer)
        net.generate(ids)
    """, UNREACHED),
    "in a thread, before the main thread goes on": Case("""
        net, optimizer = make()
        thread = threading.Thread(target=lambda: [learn(net, optimizer) for _ in range(20)])
        thread.start()
        thread.join()
        if not thread.is_alive():
            sys.exit()
        for _ in range(9):
            net(x).tolist()
    """, UNREACHED),
    "in the second model": Case("""
        first, second = make(), make()
        for _ in range(3):
            learn(*first)
        while True:
            learn(*second).item()
    """, 1),
    "a GAN whose critic steps five times": Case("""
        critic, generator = make(), make()
        while True:
            learn(*generator).item()
            for _ in range(5):
                learn(*critic).item()
    """, 6),
    "in a library's loop": Case("""
        import sched
        net, optimizer = make()
        jobs = sched.scheduler()
        for _ in range(20):
            jobs.enter(0, 0, learn, (net, optimizer))
        jobs.run()
    """, "a library's loop (sched.py:"),
}  # fmt: skip
