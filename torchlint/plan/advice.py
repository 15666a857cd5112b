"""What to do about costs that a run shows, and for which no finding may exist."""

from torchlint.knowledge.advice import IF_SAFE

BLOCKING_OFF = "Unset `CUDA_LAUNCH_BLOCKING`: it makes the CPU wait for every kernel"

BATCH_LOOP = (
    "If the passes of this loop are independent, replace it with ops on whole tensors, or with `torch._foreach_*` ops "
    "on a list of them"
)
FEWER_LAUNCHES = (
    'Give the GPU more work for each launch: try `torch.compile`, with `mode="reduce-overhead"` if shapes stay the '
    "same, or a larger batch where that suits the training"
)
SKIP_WARM_UP = (
    "CUDA itself is slow here, as it is while it loads kernels and takes memory in the first steps: record after a "
    "warm-up. If it goes on, look for `empty_cache()` or changing shapes"
)
MOVE_CPU_WORK = (
    "The CPU works here while the GPU has nothing queued: do it less often, make it cheaper, or do it ahead in a "
    "loader's workers"
)

PIN_AND_MOVE = (
    "Pin the memory, as by `pin_memory=True` on its loader, and pass `non_blocking=True`: a large copy from other "
    f"memory waits all the same{IF_SAFE}"
)

_SPLIT = "An `IterableDataset` must then split its data among the workers"
ADD_WORKERS = f"Set the loader's `num_workers`, unless its dataset uses the GPU. {_SPLIT}"
BATCH_OR_WORKERS = (
    "This loader fetches its samples one at a time in the main process. If they are in a tensor, index it with a "
    f"whole batch. If each takes work on the CPU, set `num_workers`. {_SPLIT}"
)
FASTER_WORKERS = (
    "The loader's workers do not keep up: raise `num_workers` if cores are free, or make `__getitem__` cheaper"
)
PIN_MEMORY = (
    "Give the loader `pin_memory=True`, so that uploads can overlap with work, unless a batch is edited on the CPU "
    "after a non-blocking upload"
)
