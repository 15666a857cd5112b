"""TL305, in torch itself."""

import torch
from pairs import DEVICE, after, before
from torch import nn
from torch.utils.data import DataLoader, Dataset

STEPS = 1  # Each goes through its loader.


class Decoded(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.decode(index)

    def decode(self, index):
        return torch.full((4,), float(index))


@before("TL305", "Set `num_workers` and `pin_memory=True`", "inline_batches")
class NoWorkers:
    def __call__(self, net: nn.Module):
        return [net(batch.to(DEVICE)) for batch in DataLoader(Decoded(), 2)]


@after
class Workers:
    def __call__(self, net: nn.Module):
        loader = DataLoader(Decoded(), 2, num_workers=1, pin_memory=True)
        return [net(batch.to(DEVICE, non_blocking=True)) for batch in loader]


@before("TL305", "Set `num_workers`. Load batches only under", "inline_batches")
class OnlyPinned:
    def __call__(self, net: nn.Module):
        return [net(batch.to(DEVICE, non_blocking=True)) for batch in DataLoader(Decoded(), 2, pin_memory=True)]


@after
class PinnedByWorkers:
    def __call__(self, net: nn.Module):
        loader = DataLoader(Decoded(), 2, num_workers=1, pin_memory=True)
        return [net(batch.to(DEVICE, non_blocking=True)) for batch in loader]


@before("TL305", "to the top level of a .py file", "inline_batches")
class WithLambda:
    def __call__(self, net: nn.Module):
        loader = DataLoader(Decoded(), 2, pin_memory=True, collate_fn=lambda rows: torch.stack(rows) / 2)
        return [net(batch.to(DEVICE, non_blocking=True)) for batch in loader]


@after
class WithFunction:
    def __call__(self, net: nn.Module):
        loader = DataLoader(Decoded(), 2, num_workers=1, pin_memory=True, collate_fn=halved)
        return [net(batch.to(DEVICE, non_blocking=True)) for batch in loader]


def halved(rows):
    return torch.stack(rows) / 2


@before("TL305", "Pass `pin_memory=True`, and move with `non_blocking=True`")
class Pageable:
    def __call__(self, net: nn.Module):
        return [net(batch.to(DEVICE)) for batch in DataLoader(Decoded(), 2, num_workers=1)]


@after
class Pinned:
    def __call__(self, net: nn.Module):
        loader = DataLoader(Decoded(), 2, num_workers=1, pin_memory=True)
        return [net(batch.to(DEVICE, non_blocking=True)) for batch in loader]


@before("TL305", "Pass `non_blocking=True`")
class Blocking:
    def __call__(self, net: nn.Module):
        loader = DataLoader(Decoded(), 2, num_workers=1, pin_memory=True)
        return [net(batch.to(DEVICE)) for batch in loader]


@after
class NotBlocking:
    def __call__(self, net: nn.Module):
        loader = DataLoader(Decoded(), 2, num_workers=1, pin_memory=True)
        return [net(batch.to(DEVICE, non_blocking=True)) for batch in loader]


@before("TL305", "Pass `persistent_workers=True`", "worker_restarts")
class Restarted:
    def __call__(self, net: nn.Module):
        loader = DataLoader(Decoded(), 2, num_workers=1, pin_memory=True)
        for _epoch in range(2):
            for batch in loader:
                net(batch.to(DEVICE, non_blocking=True)).sum().backward()


@after
class Persistent:
    def __call__(self, net: nn.Module):
        loader = DataLoader(Decoded(), 2, num_workers=1, pin_memory=True, persistent_workers=True)
        for _epoch in range(2):
            for batch in loader:
                net(batch.to(DEVICE, non_blocking=True)).sum().backward()


@before("TL305", "Make that `num_workers > 0`", "worker_restarts")
class RestartedIfAny:
    def __call__(self, net: nn.Module):
        workers = torch.cuda.device_count()
        loader = DataLoader(Decoded(), 2, num_workers=workers, pin_memory=True)
        for _epoch in range(2):
            for batch in loader:
                net(batch.to(DEVICE, non_blocking=True)).sum().backward()


@after
class PersistentIfAny:
    def __call__(self, net: nn.Module):
        workers = torch.cuda.device_count()
        loader = DataLoader(Decoded(), 2, num_workers=workers, pin_memory=True, persistent_workers=workers > 0)
        for _epoch in range(2):
            for batch in loader:
                net(batch.to(DEVICE, non_blocking=True)).sum().backward()


@before("TL305", "Build it before the loop", "worker_restarts")
class Rebuilt:
    def __call__(self, net: nn.Module):
        for _epoch in range(2):
            loader = DataLoader(Decoded(), 2, num_workers=1, pin_memory=True)
            for batch in loader:
                net(batch.to(DEVICE, non_blocking=True)).sum().backward()


@after
class BuiltOnce:
    def __call__(self, net: nn.Module):
        loader = DataLoader(Decoded(), 2, num_workers=1, pin_memory=True, persistent_workers=True)
        for _epoch in range(2):
            for batch in loader:
                net(batch.to(DEVICE, non_blocking=True)).sum().backward()
