"""What takes each kind of sync away, where several rules, or a rule and the report of a trace, say it.

A sentence must do no harm when it is followed to the letter, also with no GPU. One that holds only under a condition
which the code does not show states that condition.
"""

from __future__ import annotations

from torchlint.knowledge import ops

# Reads.
KEEP_ON_DEVICE = (
    "If Python can do without the number, keep it as a detached tensor. Otherwise read it less often, or work it out "
    "on the CPU"
)
ADD_UP = "Add up detached tensors on the GPU, floats in float32 or wider, and read the total only when it is shown"
COLLECT_NUMBERS = "Collect `.detach().clone()` of each, and read them at once, as by `torch.stack(values).tolist()`"
LOG_LATER = (
    "Record `.detach().clone()` of the tensor in its place, and read all the recorded values together every n steps, "
    "as by `torch.stack(values).tolist()`"
)
HAND_ON = "Hand on `.detach().clone()` of the tensor in its place, and read it only where it is shown, every n steps"
AS_OPERAND = "Leave the read out, and compute with `.detach()` of the tensor, cast to the dtype that the result needs"
AS_INDEX = "Leave out `.tolist()`, and index with the tensor itself"
LIST_FIRST = "Call `.tolist()` on the whole tensor once before the loop, and index that list"
READ_ONCE = (
    "Read it once, outside the layers or the loop that repeat it, if it is the same each time, and pass the Python "
    "value in. If it is a counter or a length, keep it as a Python number from the start"
)
READ_TOGETHER = "Work it out for all passes first, and read them with one `torch.stack(values).tolist()`"
PASS_IN = "Python needs the value here: have the caller work it out once, on the CPU if it can, and pass it in"
PLAIN_SIZES = (
    "Keep sizes and positions as Python numbers from where the CPU last had them, or select with a mask or `gather`"
)
FORMAT_LATER = "Format it only when the text is needed: every n steps, or once a check has failed"
PASS_NUMBER = "Pass a Python number that the CPU has without reading a tensor"
FOR_VALUE = {
    **dict.fromkeys(ops.TAKES_MASK.intersection(ops.TAKES_VALUE), "Write `torch.where(mask, value, tensor)`"),
    **dict.fromkeys(("full", "full_like", "new_full"), "Make it with `empty` in the same dtype, and `fill_(value)` it"),
}
STACK = "Use `torch.stack(...).detach()`, and give it the shape, dtype and device that it has now"

# Tests.
CHOOSE_SIDE = (
    "Compute both sides, and choose with `torch.where`. Keep the unused side finite, as by clamping a divisor, or its "
    "NaN reaches the gradient"
)
DROP_GUARD = (
    "Drop the test, and compute on all elements with `torch.where` on the mask, which works for an empty mask too. "
    "Keep the unused elements finite, and divide a mean by `mask.sum().clamp(min=1)`"
)
STOP_LATER = (
    "This test ends the loop, so Python has to know: run it only every n steps or tokens, and drop what was made after "
    "the end, if a few more steps do no harm"
)
CHECK_LATER = "Check under a debug flag or every n steps"
DECIDE = "Python has to know this to go on: decide from values that the CPU has, or test every n steps if that will do"

# Copies. As a buffer, a constant would follow its module's casts, which round floats and drop an imaginary part. A
# tensor that is cached under `inference_mode` cannot be used in training.
FILL_NUMBER = "Use `torch.full`, with the same shape, dtype and device"
COUNT_UP = "Use `torch.arange` on the GPU, and give it the same shape and dtype"
MAKE_BEFORE_LOOP = "Make it once, before the loop"
CACHE_CONSTANT = (
    "Make it once, in a function of its values, dtype and device under `@functools.cache` and "
    "`@torch.inference_mode(False)`"
)
CLONE_IF_EDITED = ". Take a `clone()` each time, if anything edits the result"
BUILD_AND_MOVE = "Build it on the CPU in the same dtype, and move it with `.to(device, non_blocking=True)`"
NUMBER_OR_MOVE = (
    "If it is one number, use `torch.full((), number)` with the same dtype and device. Otherwise build it on the CPU, "
    "and move it with `.to(device, non_blocking=True)`"
)
SCALAR_ON_DEVICE = "Have it on the GPU, in the dtype that it has now. Make a constant there by `torch.full((), number)`"
COLLECT_TENSORS = (
    "Collect a `.clone()` in its place, and copy them in one `cat` or `stack`: at the end, or every n steps"
)
COPY_LESS = "If the CPU uses it at once, do that work on the GPU. If it can wait, copy the values of n steps together"

BUFFER_ON_DEVICE = "Make the buffer on the GPU, by passing `device=` to its factory"

# Endings, where the code does not show that no copy would race.
IF_SAFE = ". Use `non_blocking` only on CUDA, and not from pinned memory that is edited later"
WAIT_FIRST = ". If a non-blocking copy is in flight here, first give it a wait of its own"

# Indices, and shapes that hang on values. `x[mask]` lines a mask up with the first dimensions, `where` with the last.
INDEX_ON_DEVICE = (
    "Make the index on the GPU, or upload it once for all of its uses, as a tensor with `non_blocking=True`"
)
LIST_ON_DEVICE = "Use a slice, or index with `torch.tensor(positions, dtype=torch.long).to(device, non_blocking=True)`"
MASK_ON_DEVICE = "Store through `torch.as_tensor(mask).to(device, non_blocking=True)`"
MASK_ON_HOST = 'Index with `torch.as_tensor(mask, device="cpu")`, whose positions are found on the CPU'
SELECT = "Select with `index_select` or `gather`: a 0-dim tensor as the index syncs"
STORE = "Store with `index_copy_`, `index_fill_` or `scatter_`: a 0-dim tensor as the index syncs"
FILL = "Use `fill_`, `index_fill_` or `scatter_`, or store a tensor that is on the GPU"
KEEP_SHAPE = (
    "Keep the full shape, if the code after it can pass over the other elements by the mask. Otherwise find the "
    "indices once and reuse them"
)
REDUCE_WHOLE = (
    "Keep the full shape: by `torch.where` on a mask of the same rank, give the other elements a value that the "
    "reduction ignores, and divide a mean by the count of those kept"
)
CHOOSE = (
    "Compute every element, and choose with `torch.where` on a mask of the same rank. Keep the unused elements finite, "
    "or their NaN reaches the gradient"
)
FIND_ONCE = (
    "Find the positions once, with `index = mask.nonzero(as_tuple=True)`, and write `[index]` for each `[mask]`, or "
    "`[(*index, j)]` for `[mask, j]`"
)
SELECT_BATCH = (
    "Select for the whole batch before the loop, and cut the result into samples: "
    "`values[masks].split(masks.flatten(1).sum(1).tolist())`"
)
SCATTER = (
    "If the right side has a value for each selected element, store it with `masked_scatter_`, on a mask of the same "
    "rank. Its backward pass still syncs"
)
USE_MASK = (
    "Work with the mask itself, or use `nonzero_static` where the count has a bound, and pass over the rows that it "
    "pads with"
)
FIXED_SHAPE = "Use ops of a fixed shape: `scatter_add_` to count, a comparison or `sort` to find repeats"
COUNT = "Count into a fixed size with `scatter_add_`, if the CPU knows a bound of the values"
SIZE_ARGUMENTS = {
    "one_hot": "Pass the number of classes as `num_classes=`",
    "repeat_interleave": "Pass the sum of the repeats as `output_size=`, if the CPU knows it",
}
FOR_SHAPE = {
    **dict.fromkeys(("nonzero", "argwhere", "where"), USE_MASK),
    **dict.fromkeys(("unique", "unique_consecutive"), FIXED_SHAPE),
    "bincount": COUNT,
    **SIZE_ARGUMENTS,
}

# Checks.
FOR_CHECK = {
    "histc": "Pass the data's range as `min=` and `max=`, if the CPU knows it: values outside it are not counted",
    "searchsorted": "Sort the sequence first, and leave out `sorter=`",
    "cross_entropy": "Pass `reduction='sum'`, and divide by the total weight of the targets that are not ignored",
    **{
        op: f"Use `torch.{form}`, which returns `info` after the result, and test that every n steps: it does not raise"
        for op, form in ops.UNCHECKED_FORMS.items()
    },
}
OWN_NOISE = "Use `(mean + std * noise).detach()`, with `torch.randn` noise of the result's shape"
ADD_LOGARITHMS = "If every value is above zero, add up their logarithms and take `exp`"
NO_OTHER_FORM = "This op always syncs: call it once for a whole batch, or less often"

# Python code of torch and of other libraries.
ANOMALY_OFF = "Switch anomaly detection off: it records a stack for every op, and reads every gradient to look for NaN"
RSAMPLE = "Use `rsample().detach()`"
SCALE_TRIL = "Pass `scale_tril=torch.linalg.cholesky_ex(covariance).L` for the matrix, and `validate_args=False`"
FUSE = (
    "Make the optimizer with `fused=True` and no `foreach=`, if it is Adam, AdamW or SGD and loads no state that was "
    "saved without `fused`"
)
FUSE_OPTIMIZER = FUSE + ", or train in bfloat16 with no scaler"
LOG_RARELY = "Log every n steps"
LOG_TENSOR = "Log a tensor that is on the GPU, or log every n steps"
NO_PROGRESS_BAR = "Leave out `prog_bar=True`"
PLATEAU = "Step it once an epoch, with the epoch's mean, and count its `patience` and `cooldown` in epochs"
SORT_BATCHES = (
    "Sort each batch by length as it is collated, longest first and with its labels, and drop `enforce_sorted`"
)
NO_NORM_TEST = "Leave out `error_if_nonfinite`, and test the norm that it returns every n steps"
OWN_AVERAGE = (
    "In its place, count the updates in Python, average the parameters yourself, as with `torch._foreach_lerp_`, and "
    "copy the buffers"
)
IS_CAUSAL = {
    flag: f"Pass `{flag}=False`, which is right for any mask. `True` is faster, and right only for the causal one"
    for flag in ("is_causal", "src_is_causal", "tgt_is_causal")
}
MOMENTUM = "Count its batches in Python, and set `momentum = 1 / count` before each, which gives the same average"
UNCHECKED_METRIC = "Give the metric `validate_args=False`"
SEND_TENSOR = "Send a tensor with `all_reduce` or `all_gather`, or do it every n steps"
NO_BARRIER = (
    "Unless it guards a file or other shared state, remove it: the step's own collectives keep the ranks together"
)


def is_general(sentence: str) -> bool:
    """Whether it lists things to try, or holds only for some code, and so does not say what to write on this line."""
    reads = (KEEP_ON_DEVICE, PASS_IN, PLAIN_SIZES, STOP_LATER, DECIDE, COPY_LESS)
    return sentence.removesuffix(WAIT_FIRST) in (*reads, KEEP_SHAPE, SCATTER, USE_MASK, FIXED_SHAPE, NO_OTHER_FORM)


# By these, `confirm` and `profile` tell the findings of one rule apart. Each starts an advice.
NON_BLOCKING = "Pass `non_blocking=True`"
SET_WORKERS = "Set `num_workers`"
MOVE_FOR_WORKERS = (
    "Move its classes, functions and lambdas to the top level of a .py file, so that workers can import them. Then "
    "set `num_workers`"
)
