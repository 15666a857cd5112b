"""Keeps destroyed process groups alive.

If DDP holds the last reference to a gloo group, freeing it joins the group's threads with the GIL held. One that is
still freeing a tensor needs the GIL, and the process hangs.
"""

import torch.distributed as dist

_destroy, _kept = dist.destroy_process_group, []


def _destroy_and_keep(*arguments):
    _kept.append(dist.group.WORLD)
    _destroy(*arguments)


def keep_process_groups():
    dist.destroy_process_group = _destroy_and_keep
