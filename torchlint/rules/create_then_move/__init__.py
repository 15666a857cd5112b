"""TL303: a tensor created on the host only to be moved."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.criteria import (
    Criterion,
    made_uploads,
)
from torchlint.findings import Severity
from torchlint.knowledge import dtypes, names, ops
from torchlint.knowledge.ops import MOVES, Cause
from torchlint.project.context import Level
from torchlint.rules import Rule
from torchlint.rules.create_then_move.fresh import is_from_nothing, is_helper, own_method_results
from torchlint.semantic.bindings.chains import chain
from torchlint.semantic.bindings.consumers import reads_of
from torchlint.semantic.bindings.uses import reads_only_metadata
from torchlint.semantic.effects.copies.buffers import is_unseen
from torchlint.semantic.effects.remedies import for_data, severity_of_data
from torchlint.semantic.effects.transfers import (
    content_of,
    is_upload,
    repeated_upload,
    slow_content,
    uploaded,
    viewed,
)
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.heat.project import holds_step_loop
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import int_literal, last_name, path
from torchlint.values import Kind, Role


class CreateThenMove(Rule):
    calls = frozenset({*MOVES, *ops.FROM_DATA, *dtypes.LEGACY_TYPES})

    def check_call(self, call: Call) -> None:
        if (sent := uploaded(self.facts, call)) is not None and (
            maker := _unseen_factory(self.facts, sent)
        ) is not None:
            self._check_maker(call, maker)
        elif (factory := host_factory(self.facts, call)) is not None and slow_content(self.facts, factory) is None:
            self._check_factory(call, factory)
        elif sent is not None and (data := _list_behind_array(self.facts, sent)) is not None:
            self._check_list(call, data)

    def _check_list(self, call: Call, data: cst.List) -> None:
        facts, hot = self.facts, heat(self.facts, call.node)
        if hot.level is Level.STEP and repeated_upload(facts, call) is None:
            summary = "This builds an array of a list on the CPU, and moving it syncs"
            self.report_sync(call.node, Severity.INFO, summary, for_data(facts, data, call.node), hot)

    def _check_maker(self, call: Call, maker: Call) -> None:
        hot = heat(self.facts, call.node)
        if hot.is_hot and repeated_upload(self.facts, call) is None:
            summary = f"{self.quote(maker.node.func, 'A call')} fills this on the CPU, and it is then uploaded"
            if maker.qualified.startswith("numpy."):
                advice = "Use torch's own factory with `device=`, in the dtype that the tensor has now"
            else:
                advice = (
                    "Have it build the tensor on the GPU or, if it gives the same each time, keep the uploaded tensor"
                )
            self.report_sync(call.node, Severity.WARNING, summary, advice, hot)

    def _check_factory(self, call: Call, factory: Call) -> None:
        facts = self.facts
        hot = heat(facts, call.node)
        if hot.level is Level.NEVER or (hot.is_hot and repeated_upload(facts, call) is not None):
            return
        if (data := content_of(facts, factory)) is None:
            is_legacy = factory.op in dtypes.LEGACY_TYPES
            summary = f"`{factory.name}` fills a tensor on the CPU, which is then uploaded"
            advice = "Use a factory that takes `device=`, with the same `dtype=`"
            advice = advice if is_legacy else f"Pass `device=` to `torch.{factory.op}`"
            if _joins_factories(facts, call, factory):
                advice += ", and to each other factory that goes into it"
            if factory.op in ops.RANDOM:
                advice += ". The GPU draws other random numbers from the same seed"
            self.report_sync(call.node, Severity.WARNING, summary, advice, hot)
            return
        if hot.level <= Level.ONCE or (not hot.is_hot and holds_step_loop(facts, call.site.scope, False)):
            return  # The data has to go up once.
        summary = f"`{factory.name}` builds a tensor on the CPU, and moving it syncs"
        self.report_sync(call.node, severity_of_data(facts, data, hot), summary, for_data(facts, data, call.node), hot)


def _list_behind_array(facts: Facts, sent: cst.BaseExpression) -> cst.List | None:
    """`[a, b]` of `torch.from_numpy(np.array([a, b]))`, which is `torch.tensor([a, b])` by another road."""
    wrapper = facts.call(sent)
    array = facts.call(wrapper.args[0]) if wrapper and wrapper.op == "from_numpy" and wrapper.args else None
    is_listed = array is not None and array.qualified in ("numpy.array", "numpy.asarray")
    return array.args[0] if array and is_listed and array.args and type(array.args[0]) is cst.List else None


def _joins_factories(facts: Facts, move: Call, factory: Call) -> bool:
    """Whether another host tensor goes into what is moved. It could not meet this factory's on the GPU."""
    steps = (part for step in chain(facts, move.receiver) for part in facts.tree.under(step))
    values = (facts.value(part) for part in steps)
    return any(
        each.kind is Kind.TENSOR and each.origin not in (None, factory.node) and each.rank != 0 for each in values
    )


def _unseen_factory(facts: Facts, sent: cst.BaseExpression) -> Call | None:
    """The factory of NumPy's, or the helper, that filled what is sent, if only its shape and dtype changed since."""
    for step in chain(facts, sent):
        call = facts.call(step)
        if call is not None and call.qualified in names.NUMPY_FACTORIES:
            is_array = facts.value(step).kind is Kind.ARRAY
            return call if is_array and not any(facts.value(given).kind is Kind.ARRAY for given in call.args) else None
        if call is not None and not call.op and facts.value(step).role is Role.MADE:
            return call
        is_maker = call is not None and (call.op in ops.JOINS or is_helper(call) or own_method_results(facts, call))
        if is_maker and is_from_nothing(facts, step):
            return call
        if type(step) is cst.Name and len(reads_of(facts, step)) > 1 and facts.value(step).kind is Kind.ARRAY:
            return None  # NumPy has other uses for it.
        if type(step) is cst.BinaryOperation and Kind.NUMBER not in (
            facts.value(s).kind for s in (step.left, step.right)
        ):
            return None
    return None


def host_factory(facts: Facts, call: Call) -> Call | None:
    """The factory on the host whose result this call moves, if nothing needs that result on the host."""
    receiver = call.receiver
    value = facts.value(receiver)
    factory = facts.call(value.origin) if value.kind is Kind.TENSOR else None
    if factory is None or receiver is None or not is_upload(facts, call):
        return None
    if factory.site.scope is not call.site.scope or "generator" in factory.keywords:
        return None
    if factory.op in ops.SIZED_FACTORIES and 0 in map(int_literal, factory.args):
        return None  # Nothing is filled, and nothing is uploaded.
    asked = facts.conversion(call.node)
    if content_of(facts, factory) is not None and asked is not None and asked.non_blocking:
        return None  # With `device=`, the upload would block.
    data = facts.call(content_of(facts, factory))
    if data is not None and data.qualified.startswith("numpy."):
        return None  # It has just been built on the host, as advised for a list of arrays.
    source, statement = viewed(facts, receiver), facts.tree.statement(call.node)
    reads = set(reads_of(facts, source))
    if type(statement) is cst.Assign and path(target := statement.targets[0].target) == path(source):
        # `if use_cuda: x = x.cuda()`: what follows is meant to get the moved one.
        reads -= {read for read in reads_of(facts, target) if facts.tree.order(read) > facts.tree.last(statement)}
    return None if any(_needs_host(facts, read, call) for read in reads) else factory


def _needs_host(facts: Facts, read: cst.BaseExpression, move: Call) -> bool:
    """Before the move, a read may be a step in making the tensor. After it, only another move is no use of it."""
    attribute = getattr(facts.tree.parent(read), "attr", None)
    if facts.tree.order(read) <= facts.tree.last(move.node):
        # Unseen code that is handed the tensor, such as a C extension, may fill it through a host pointer.
        parent = facts.tree.parent(read)
        taker = facts.call(facts.tree.parent(parent)) if type(parent) is cst.Arg else None
        is_lent = taker is not None and is_unseen(facts, taker)
        return is_lent or last_name(attribute) in ("numpy", "tolist", "item")
    return last_name(attribute) not in ("to", "cuda") and not reads_only_metadata(facts, read)


CRITERION = Criterion(made_uploads, removes=(Cause.UPLOAD,), lowers=("uploads",))
