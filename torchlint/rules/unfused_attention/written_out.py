"""Takes attention that is written out apart, into the arguments of `scaled_dot_product_attention`."""

from __future__ import annotations

from dataclasses import dataclass, field
from string import ascii_lowercase

import libcst as cst

from torchlint.fixing.editing.text import Precedence, Text, binary, unary, written
from torchlint.fixing.proofs.effects import is_pure
from torchlint.fixing.proofs.numbers import constant
from torchlint.rules.unfused_attention.causal import hides_future
from torchlint.rules.unfused_attention.operands import is_number, rank
from torchlint.semantic.bindings.chains import makers
from torchlint.semantic.bindings.sources import attribute_values
from torchlint.semantic.bindings.variables import is_private, owner, readers
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import int_literal, last_name, names_in, path, small_statements

_RANK = 4
_LAST_TWO = ({-1, -2}, {2, 3}, {2, -1}, {3, -2})


class Unfit(Exception):
    """The code does something that the fused call cannot."""


@dataclass
class Attention:
    """It is read in the order in which it runs, so each part must come after those before it here."""

    query: cst.BaseExpression
    key: cst.BaseExpression
    scale: Text | None = None
    mask: Text | None = None
    is_normalised: bool = False
    is_widened: bool = False
    """Whether the weights have been cast to float32, and not back. The kernels take one dtype for all."""
    dropout: Text | None = None
    value: cst.BaseExpression | None = None
    inputs: list[cst.BaseExpression] = field(default_factory=list)
    """The code that the new call evaluates."""
    layers: list[str] = field(default_factory=list)
    """The names of those that no longer run."""


@dataclass
class Reading:
    attention: Attention
    lines: list[cst.CSTNode]
    """They follow one another. The last one holds the product."""
    product: cst.BaseExpression


def read(facts: Facts, softmax: Call) -> Reading | None:
    line = facts.tree.parent(facts.tree.statement(softmax.node))
    block = line and facts.tree.parent(line)
    if type(line) is not cst.SimpleStatementLine or type(block) is not cst.IndentedBlock:
        return None
    lines = list[cst.CSTNode](block.body)
    at = lines.index(line)
    for start in range(at, max(at - 6, -1), -1):
        try:
            found = _Reader(facts, softmax).run(lines[start:])
        except Unfit:
            continue
        return found
    return None


class _Reader:
    def __init__(self, facts: Facts, softmax: Call) -> None:
        self.facts, self.softmax = facts, softmax
        self.holder = ""
        """The variable that has the scores or the weights so far."""
        self.found: Attention | None = None
        self.ranks: set[int | None] = {None}

    def run(self, lines: list[cst.CSTNode]) -> Reading:
        facts, holders = self.facts, set[str]()
        for count, line in enumerate(lines, 1):
            if self.found is not None and type(line) is cst.If:
                self._optional_mask(line)
                continue
            statement = _only_statement(line)
            if (product := self._product_in(statement)) is not None:
                attention = self._finish(product)
                self._check_variables(holders, lines[:count], attention, product)
                return Reading(attention, lines[:count], product)
            self.holder = self._assignment(statement)
            holders.add(self.holder)
            if not is_private(facts, owner(facts, line), self.holder):
                break
        raise Unfit

    def _assignment(self, statement: cst.CSTNode) -> str:
        """Follows one step, and gives the variable that then has the result."""
        if type(statement) is cst.AugAssign and self.found is not None and path(statement.target) == self.holder:
            operators = {cst.MultiplyAssign: "*", cst.DivideAssign: "/"}
            self._arithmetic(self.found, operators.get(type(statement.operator), ""), statement.value)
            return self.holder
        if type(statement) is cst.Expr and (call := self.facts.call(statement.value)) and call.name.endswith("_"):
            self._follow(statement.value)
            return self.holder
        if type(statement) is not cst.Assign or [type(each.target) for each in statement.targets] != [cst.Name]:
            raise Unfit
        self._follow(statement.value)
        return last_name(statement.targets[0].target)

    def _optional_mask(self, branch: cst.If) -> None:
        """An `if` around the one line that applies the mask."""
        test, body, attention = branch.test, small_statements(branch.body), self.found
        if attention is None or attention.mask or branch.orelse or len(body) != 1 or len(branch.body.body) != 1:
            raise Unfit
        before = attention.scale, attention.is_normalised, attention.dropout
        if self._assignment(body[0]) != self.holder or (mask := attention.mask) is None:
            raise Unfit
        if before != (attention.scale, attention.is_normalised, attention.dropout):
            raise Unfit
        attention.inputs.append(test)
        condition = written(self.facts, test).at(Precedence.BOOLEAN)
        if condition != f"{mask.code} is not None":
            attention.mask = Text(f"{mask.at(Precedence.BOOLEAN)} if {condition} else None", Precedence.CONDITIONAL)

    def _follow(self, node: cst.BaseExpression) -> Attention:
        facts, call = self.facts, self.facts.call(node)
        if type(node) is cst.Name and self.found is not None and node.value == self.holder:
            return self.found
        if (factors := _factors(facts, node)) is not None:
            return self._start(node, *factors)
        if type(node) is cst.BinaryOperation:
            symbol = {cst.Multiply: "*", cst.Divide: "/"}.get(type(node.operator), "")
            is_turned = symbol == "*" and is_number(facts, node.left)
            scores, other = (node.right, node.left) if is_turned else (node.left, node.right)
            return self._arithmetic(self._follow(scores), symbol, other)
        if call is None or call.unpacks_args or call.unpacks_keywords or not (call.subject or call.args):
            raise Unfit
        is_layer = not call.op and call.runs_model and len(call.node.args) == 1
        subject = next(iter(call.args), call.keywords.get("input")) if is_layer or call.qualified else call.subject
        if subject is None:
            raise Unfit
        attention = self._follow(subject)
        attention.layers += [call.name] * is_layer
        if call is self.softmax:
            self._normalise(attention, call)
        elif call.op in ("mul", "mul_", "div", "div_") and len(call.operands) == 2 and not call.keywords:
            self._arithmetic(attention, "*" if "mul" in call.op else "/", call.operands[1])
        elif call.op in ("masked_fill", "masked_fill_"):
            self._fill(attention, call)
        elif _is_plain_cast(facts, call, attention):
            attention.is_widened = call.op == "float"
        else:
            self._drop(attention, call, is_layer)
        return attention

    def _start(self, node: cst.BaseExpression, query: cst.BaseExpression, turned: cst.BaseExpression) -> Attention:
        facts, call = self.facts, self.facts.call(node)
        key = turned if _subscripts(facts, call) == "abcd,abed->abce" else None
        key = _before_transpose(facts, turned) if call is None or call.op != "einsum" else key
        if self.found is not None or key is None:
            raise Unfit
        self.found = Attention(query, key, inputs=[query, key])
        self.ranks |= {rank(facts, query), rank(facts, key), _RANK if _subscripts(facts, call) else None}
        if (
            type(query) is cst.BinaryOperation
            and type(query.operator) is cst.Multiply
            and is_number(facts, query.right)
        ):
            self.found.query, self.found.scale = query.left, written(facts, query.right)
        return self.found

    def _arithmetic(self, attention: Attention, symbol: str, other: cst.BaseExpression) -> Attention:
        """Only a factor fits. A bias may mask all the keys of a query, for which the kernels give other gradients."""
        facts, code = self.facts, written(self.facts, other)
        if attention.mask or attention.is_normalised or not symbol or not is_number(facts, other):
            raise Unfit
        is_first = attention.scale is None and symbol == "*"
        attention.scale = code if is_first else binary(attention.scale or Text("1"), symbol, code)
        attention.inputs.append(other)
        return attention

    def _fill(self, attention: Attention, call: Call) -> None:
        """Padding can mask all the keys of a query, for which the kernels give other results. A causal mask cannot."""
        facts, hidden, fill = self.facts, call.argument(1, "mask"), call.argument(2, "value")
        if attention.mask or attention.is_normalised or hidden is None or fill is None:
            raise Unfit
        if constant(facts, fill) != float("-inf") or not hides_future(facts, hidden):
            raise Unfit
        attention.mask = _inverted(facts, hidden)
        attention.inputs.append(hidden)

    def _normalise(self, attention: Attention, call: Call) -> None:
        over = [call] if call.op else makers(self.facts, call.node.func)
        dims = {int_literal(each.argument(1 if call.op else 0, "dim")) for each in over}
        if (
            not dims
            or not dims <= {-1, _RANK - 1}
            or len(call.operands) > 2
            or not call.keywords.keys() <= {"dim", "dtype"}
        ):
            raise Unfit
        if "dtype" in call.keywords and self.facts.value(call.keywords["dtype"]).dtype != "float32":
            raise Unfit
        attention.is_normalised = True
        attention.is_widened |= "dtype" in call.keywords

    def _drop(self, attention: Attention, call: Call, is_layer: bool) -> None:
        facts, layer = self.facts, call.node.func
        if attention.dropout or not attention.is_normalised:
            raise Unfit
        if is_layer and (name := path(layer)) and _is_dropout_layer(facts, layer):
            attention.dropout = Text(f"{name}.p if {name}.training else 0.0", Precedence.CONDITIONAL)
            return
        rate, training = call.argument(1, "p"), call.argument(2, "training")
        if call.qualified != "torch.nn.functional.dropout" or rate is None or training is None:
            raise Unfit
        parts = (written(facts, each).at(Precedence.BOOLEAN) for each in (rate, training))
        attention.dropout = Text("{} if {} else 0.0".format(*parts), Precedence.CONDITIONAL)
        attention.inputs += (rate, training)

    def _product_in(self, statement: cst.CSTNode) -> cst.BaseExpression | None:
        """The product of the weights and the values, if the statement starts by computing it."""
        tree = self.facts.tree
        has_softmax = tree.contains(statement, self.softmax.node)
        if not isinstance(statement, (cst.Assign, cst.Return)) or not (has_softmax or self._is_normalised):
            return None
        node = statement.value
        while node is not None and _factors(self.facts, node) is None:
            call = self.facts.call(node)
            is_dropout = call is not None and _is_dropout_layer(self.facts, call.node.func)
            if call is None or call is self.softmax or is_dropout:
                return None
            node = call.receiver if call.op and call.receiver else next(iter(call.args), None)
        return node

    @property
    def _is_normalised(self) -> bool:
        return self.found is not None and self.found.is_normalised

    def _finish(self, product: cst.BaseExpression) -> Attention:
        facts, call = self.facts, self.facts.call(product)
        factors = _factors(facts, product)
        if factors is None or _subscripts(facts, call) not in ("", "abcd,abde->abce"):
            raise Unfit
        attention = self._follow(factors[0])
        # Only 4-D inputs run fused, so others would gain nothing.
        if not attention.is_normalised or self.ranks | {rank(facts, factors[1])} != {None, _RANK}:
            raise Unfit
        attention.value = factors[1]
        attention.inputs.append(factors[1])
        return attention

    def _check_variables(
        self, holders: set[str], lines: list[cst.CSTNode], attention: Attention, product: cst.BaseExpression
    ) -> None:
        """The variables between the two products go, so nothing else may read them."""
        facts, last = self.facts, _only_statement(lines[-1])
        first_product = facts.tree.last(lines[0])
        for given in attention.inputs:
            is_early = facts.tree.order(given) < first_product
            if not is_pure(facts, given) or (not is_early and holders.intersection(names_in(given))):
                raise Unfit
        rest = (it for it in facts.tree.under(getattr(last, "value", last)) if not facts.tree.contains(product, it))
        if any(type(it) is cst.Name and it.value in holders for it in rest):
            raise Unfit
        if any(_is_read_later(facts, lines, name) for name in holders):
            raise Unfit


def _is_read_later(facts: Facts, lines: list[cst.CSTNode], name: str) -> bool:
    end = facts.tree.last(lines[-1])
    targets = (it for line in lines[:-1] for it in facts.tree.under(line) if type(it) is cst.Name and it.value == name)
    reads = (read for target in targets for read in readers(facts, target))
    deleted = (
        it for each in facts.tree.of(cst.Del) if owner(facts, each) is owner(facts, lines[0]) for it in names_in(each)
    )
    return name in deleted or any(not facts.tree.last(lines[0]) < facts.tree.order(read) <= end for read in reads)


def _only_statement(line: cst.CSTNode) -> cst.CSTNode:
    if type(line) is not cst.SimpleStatementLine or len(line.body) != 1:
        raise Unfit
    return line.body[0]


def _factors(facts: Facts, node: cst.BaseExpression) -> tuple[cst.BaseExpression, cst.BaseExpression] | None:
    if type(node) is cst.BinaryOperation and type(node.operator) is cst.MatrixMultiply:
        return node.left, node.right
    call = facts.call(node)
    if call is None or call.keywords or call.unpacks_args or call.op not in ("matmul", "einsum"):
        return None
    given = call.operands[call.op == "einsum" :]
    return (given[0], given[1]) if len(given) == 2 else None


def _subscripts(facts: Facts, call: Call | None) -> str:
    """Those of an `einsum`, with the letters renamed in the order in which they come."""
    if call is None or call.op != "einsum":
        return ""
    text = facts.value(call.args[0]).text.replace(" ", "") or "?"
    letters = dict.fromkeys(filter(str.isalpha, text))
    return text.translate({ord(old): new for old, new in zip(letters, ascii_lowercase, strict=False)})


def _before_transpose(facts: Facts, node: cst.BaseExpression) -> cst.BaseExpression | None:
    if type(node) is cst.Attribute and node.attr.value == "mT":
        return node.value
    call = facts.call(node)
    if call is None or call.name not in ("transpose", "permute") or call.subject is None:
        return None
    dims = [int_literal(each) for each in call.operands[1:]]
    is_last_two = dims == [0, 1, 3, 2] if call.name == "permute" else set(dims) in _LAST_TWO
    return call.subject if is_last_two else None


def _is_plain_cast(facts: Facts, call: Call, attention: Attention) -> bool:
    """The kernels normalise in float32 too, and give their result in the queries' dtype."""
    if call.op == "float":
        return not attention.is_normalised
    given = [path(each.value) for each in call.node.args]
    query = path(attention.query)
    return query is not None and (call.op, given) in (("type_as", [query]), ("to", [f"{query}.dtype"]))


def _is_dropout_layer(facts: Facts, layer: cst.BaseExpression) -> bool:
    stored = attribute_values(facts).get(last_name(layer), []) if type(layer) is cst.Attribute else [layer]
    return bool(stored) and all(facts.value(each).text == "Dropout" for each in (layer, *stored))


def _inverted(facts: Facts, mask: cst.BaseExpression) -> Text:
    if type(mask) is cst.UnaryOperation and type(mask.operator) is cst.BitInvert:
        return written(facts, mask.expression)
    if type(mask) is cst.Comparison and [type(each.operator) for each in mask.comparisons] == [cst.Equal]:
        return binary(written(facts, mask.left), "!=", written(facts, mask.comparisons[0].comparator))
    return unary("~", written(facts, mask))
