"""Holds the table of ops against the installed torch: against its schemas, and by calling each op."""

import numpy as np
import op_table
import pytest
import torch
from op_runs import runs, spellings, storages

from torchlint.fixing.proofs.memory import may_share
from torchlint.knowledge import dtypes, layers, ops
from torchlint.knowledge.ops import Returns
from torchlint.semantic.facts import Facts
from torchlint.syntax.parsing import parse
from torchlint.values import Kind

NEEDS_DEVICE = {"cuda", "pin_memory"}
UNCALLED = {*NEEDS_DEVICE, *ops.FACTORIES, "multi_head_attention_forward"}
CALLED = sorted(
    name
    for name, returns in ops.RESULTS.items()
    if returns not in (Returns.NONE, Returns.OTHER) and name not in UNCALLED
)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_the_table_is_current():
    """If not, run `python tools/op_table.py`."""
    text = op_table.TABLE.read_text(encoding="utf-8")
    assert op_table.current(text) == text


def test_every_row_names_something_and_in_place_ops_end_in_an_underscore():
    in_place = ops.MAY_SHARE - ops.RESULTS.keys()
    assert all(map(spellings, {*ops.RESULTS, *in_place}))
    assert all(map(ops.is_in_place, in_place)) and {*ops.RESULTS, *in_place} >= ops.METHODS
    assert [name for name in ops.RESULTS if ops.is_in_place(name)] == ["nn.utils.clip_grad_norm_"]


@pytest.mark.parametrize("name", CALLED)
def test_what_an_op_gives(name):
    returns = ops.RESULTS[name]
    assert runs(name), "no argument list fits"
    for (first, *others), result in runs(name):
        if returns is Returns.NUMBER:
            assert isinstance(result, (bool, int, float))
        elif returns is Returns.TENSORS:
            assert isinstance(result, (tuple, list)) and all(map(torch.is_tensor, result))
        elif returns is Returns.PAIR:
            assert (result.values.dtype, result.indices.dtype) == (first.dtype, torch.int64)
        elif torch.is_tensor(first) and not any(isinstance(other, (torch.dtype, bool)) for other in others):
            assert has_dtype(name, returns, first.dtype, result.dtype), (first.dtype, result.dtype)
            assert name not in ops.KEEPS_SHAPE or result.shape == first.shape
            assert name not in ops.KEEPS_RANK or result.dim() == first.dim()


def has_dtype(name, returns, given, result):
    if returns is Returns.SAME:
        return result == given
    if returns is Returns.FLOAT:
        return result == given if given.is_floating_point or given.is_complex else result.is_floating_point
    if returns is Returns.BOOL:
        return result == (torch.uint8 if name in ("any", "all") and given == torch.uint8 else torch.bool)
    return returns is not Returns.INDEX or result == torch.int64


def is_thought_to_share(name, position):
    """Whether the proofs take the op's result to share the memory of its argument at this position."""
    callee = "a." if name in ops.METHODS else "torch." if name in ops.FUNCTIONS else "torch.nn.functional."
    arguments = "b" if name in ops.METHODS else "a, b"
    facts = Facts(parse(f"import torch\na = torch.ones(2)\nb = torch.ones(2)\n{callee}{name}({arguments}), a, b"))
    result, *given = (part.value for part in facts.tree.module.body[-1].body[0].value.elements)
    return may_share(facts, result, given[min(position, 1)])


@pytest.mark.parametrize("name", [*CALLED, "numpy"])
def test_the_proofs_know_every_op_that_shares_memory(name):
    shared = {
        position
        for arguments, result in runs(name)
        for position, argument in enumerate(arguments)
        if storages(argument) & storages(result) and not storages(argument) & storages(arguments[:position])
    }
    assert all(is_thought_to_share(name, position) for position in shared)
    assert shared or name not in ops.VIEWS


def test_the_proofs_tell_new_memory_from_shared():
    assert not is_thought_to_share("clone", 0) and not is_thought_to_share("view_as", 1)
    assert all(is_thought_to_share(name, 0) for name in NEEDS_DEVICE)


@pytest.mark.parametrize("name", sorted(ops.VIEWS))
def test_a_view_overlaps_itself_only_if_the_table_says_so(name):
    x = torch.arange(4.0)
    arguments = {"expand_as": [torch.ones(2, 4)], "as_strided": [(2, 2), (1, 1)], "unfold": [0, 2, 1]}
    if name in (*arguments, "expand", "broadcast_to"):
        view = getattr(x, name)(*arguments.get(name, [(2, 4)]))
        assert name in ops.OVERLAPS and view.numel() > len(view.unique())
    else:
        assert name not in ops.OVERLAPS


@pytest.mark.parametrize("name", [name for name in CALLED if name in ops.FUNCTIONS - ops.TAKES_ANYTHING])
def test_a_function_that_is_evidence_of_a_tensor_takes_no_number_first(name):
    (_, *others), _ = runs(name)[0]
    with pytest.raises((TypeError, AttributeError, RuntimeError)):
        spellings(name)[0](2.0, *others)


@pytest.mark.parametrize("name", sorted(ops.REDUCTIONS))
def test_a_reduction_of_everything_has_no_dimension(name):
    result = spellings(name)[0](torch.ones(2, 3), *([(0, 1)] if name == "logsumexp" else []))
    assert (result[0] if isinstance(result, tuple) else result).dim() == 0


@pytest.mark.parametrize("name", sorted(ops.FACTORIES))
def test_a_factory_has_the_dtype_that_the_analysis_assumes(name):
    given = {"full": [(3,), 1.0], "arange": [3.0], "randint": [3, (3,)], "normal": [0.0, 1.0, (3,)]}.get(name, [3])
    given = [0, 1, 3] if name.endswith("space") else [3, 3] if name.endswith("indices") else given
    made = spellings(name)[0](*given, device="cpu")
    assert made.dtype == (torch.int64 if ops.RESULTS[name] is Returns.INDEX else torch.float32)


def test_a_method_that_takes_nothing_refuses_an_argument():
    for name in ops.TAKES_NOTHING:
        with pytest.raises(TypeError):
            getattr(torch.ones(2, 2), name)(0)


def test_methods_that_are_evidence_of_a_tensor_belong_to_nothing_else():
    builtin = (list, dict, set, str)
    assert ops.TENSOR_ONLY <= ops.METHODS
    assert not [name for name in ops.TENSOR_ONLY for other in (np.ndarray, float, *builtin) if hasattr(other, name)]
    assert {name for name in ops.METHODS for other in builtin if hasattr(other, name)} <= ops.COMMON
    assert dtypes.CAST_METHODS.keys() <= ops.METHODS


def test_every_layer_that_returns_its_input_or_a_tuple_is_known():
    x, shared, tuples = torch.ones(3, 3), set(), set()
    for name, kind in vars(torch.nn).items():
        if not isinstance(kind, type) or not issubclass(kind, torch.nn.Module) or name in layers.OPAQUE:
            continue
        for options, inputs in [
            ((), [x]),
            ((3, 3), [x]),
            ((3, 3), [x, x, x]),
            ((1, (1, 3)), [x]),
            ((3, 4, [2]), [x, x[0].long()]),
        ]:
            try:
                layer = kind(*options).eval()
                result = layer(*inputs)
            except Exception:
                continue
            shared |= {name} if storages(x) & storages(result) and not getattr(layer, "inplace", False) else set()
            tuples |= {name} if isinstance(result, tuple) and "Pool" not in name else set()
    assert tuples == layers.GIVE_TUPLES
    assert shared and all(name.startswith(layers.MAY_SHARE) for name in shared), shared


def kind_after(start, name):
    facts = Facts(parse(f"import torch\nit = {start}\nit.{name}()\nit"))
    return facts.value(facts.tree.module.body[-1].body[0].value).kind


def test_the_methods_that_show_any_object_to_be_a_tensor():
    expected = """
        add_ addcdiv_ addcmul_ amax amin backward bmm bool byte clamp clamp_ clamp_max clamp_min contiguous copy_ detach
        dim div_ expand_as fill_ index_add_ index_select int is_floating_point lerp_ log_softmax logsumexp long
        masked_fill masked_fill_ masked_scatter masked_select mul_ nelement new_empty new_full new_ones new_tensor
        new_zeros numel permute pin_memory repeat_interleave reshape_as scatter_ scatter_add_ sigmoid softmax squeeze_
        sub_ topk type_as unbind unflatten unsqueeze unsqueeze_ view_as zero_
    """
    assert [name for name in sorted(ops.METHODS) if kind_after("make()", name) is Kind.TENSOR] == expected.split()
    assert kind_after("make(torch.ones(1).cuda())", "float") is Kind.TENSOR


def test_the_methods_that_do_not_show_even_what_is_made_of_tensors_to_be_one():
    expected = """
        add bfloat16 char coalesce cpu cuda diff double fix half histogram index indices log mode new positive put
        resize select short sign sort split stride sub t take to type unique values where
    """
    start = "make(torch.ones(1).cuda())"
    assert [name for name in sorted(ops.METHODS) if kind_after(start, name) is not Kind.TENSOR] == expected.split()


@pytest.mark.parametrize("name", sorted(ops.POINTWISE))
def test_a_pointwise_op_keeps_its_operands_dtype_unless_the_table_says_otherwise(name):
    changes = {
        (given[0].dtype, result.dtype)
        for given, result in runs(name)
        if all(torch.is_tensor(x) and x.dtype == given[0].dtype for x in given) and given[0].dtype != result.dtype
    }
    if ops.RESULTS[name] is Returns.TENSOR and name != "where":
        assert any(before == torch.int64 for before, _ in changes) == (name in ops.MAY_FLOAT)
        assert all(before != torch.float32 for before, _ in changes)
