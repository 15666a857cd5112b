"""Programs that hand each form with a safe fix whatever Python allows there, by each way that a value can travel."""

import textwrap
from typing import NamedTuple

from equivalence import HEADER

TENSORS = [
    "torch.randn(4, device=DEVICE)",
    "torch.randn(4, 1, device=DEVICE)",
    "torch.randn(3, 4, device=DEVICE)",
    "torch.randn(3, 4, device=DEVICE) > 0",
    "torch.ones(3, 4, device=DEVICE, requires_grad=True)",
    "torch.ones(3, 4, device=DEVICE).half() * 0.1",
    "torch.arange(4, device=DEVICE)",
    "torch.arange(4, device=DEVICE).byte()",
    "torch.zeros(0, device=DEVICE)",
    "torch.tensor(2.5, device=DEVICE)",
    "torch.ones(3, 4, device=OTHER)",
    "torch.eye(3, device=DEVICE).to_sparse()",
    "torch.ones(3, device=DEVICE).to_sparse()",
    "torch.quantize_per_tensor(torch.rand(3, 4), 0.01, 0, torch.quint8)",
    "torch.randn(4, device=DEVICE).max(0)",
    "[torch.tensor(1.0), torch.tensor([2])]",
    "(torch.ones(()), torch.zeros(()))",
    "[True, False]",
    "{'a': 1}",
    "np.arange(6.0).reshape(2, 3)",
    "np.arange(3)",
]
NUMBERS = [
    *("0", "1", "3", "-2", "300", "True", "False", "2.0", "0.1", "-0.0", "1e9", "math.inf", "2**40", "None"),
    *("np.int64(2)", "np.float64(0.1)", "np.float16(2)", "np.bool_(True)", "torch.tensor(2)", "torch.tensor(2.0)"),
    *("[2, 3]", "(2, 3)", "torch.Size([2])"),
]
PLACES = [
    *("DEVICE", "OTHER", "torch.device('meta')", "None", "torch.float64", "torch.int32", "float"),
    *("torch.DoubleTensor", "'torch.LongTensor'", "torch.ones(1, dtype=torch.half, device=OTHER)"),
]
ARRAYS = [
    "np.full((2, 3), 0.1)",
    "np.ones(3, dtype=np.float32) / 3",
    "np.arange(3) * 100",
    "np.arange(3) > 0",
    "np.zeros(0)",
    "np.zeros((0, 4))",
    "np.random.normal(size=None)",
    "np.random.rand(3, 2).T",
    "np.arange(4.0)[::-1]",
    "np.ma.masked_equal(np.array([280.0, -9999.0]), -9999.0)",
    "np.sqrt(np.ma.masked_equal(np.array([280.0, 9999.0]), 9999.0))",
    "np.array([1, 2.5, True], dtype=object)",
    "np.array([1, 2.5], 'O')",
    "np.arange(3.0).astype('>f4')",
    "np.float64(0.1)",
    "[0.1, 2]",
    "torch.ones((), requires_grad=True)",
]


class Form(NamedTuple):
    code: str
    """An expression, with `{}` for the value."""
    annotation: str
    values: list[str]


def _forms(annotation, values, *codes):
    return [Form(code, annotation, values) for code in codes]


FORMS = [
    *_forms(
        "torch.Tensor",
        TENSORS,
        "[each.item() for each in {}]",
        "[float(each) * 2 for each in {}]",
        "[int(each) for each in {}]",
        "any({})",
        "all({})",
        "{}.detach().max(0)[0]",
        "torch.min({}.detach(), dim=0).values",
        "{}.max(0)[1]",
        "{}.new_tensor(2)",
        "{}.new_tensor([-1.5, -1.5])",
        "{}.float().float()",
        "{}.long().sum().long()",
        "{}.half().float().double()",
        "torch.zeros(3).to({}.device)",
        "torch.ones(3).to({})",
        "torch.ones(3).type_as({})",
        "torch.FloatTensor({}.size()).zero_().to(DEVICE)",
        "torch.FloatTensor({}.shape).fill_(1).to(DEVICE)",
        "torch.tensor([1] * len({}), dtype=torch.half, device=DEVICE)",
    ),
    *_forms(
        "int",
        NUMBERS,
        "torch.tensor({}, device=DEVICE)",
        "torch.tensor({}, dtype=torch.uint8, device=DEVICE)",
        "torch.tensor([{}], device=DEVICE).long()",
        "torch.full((2,), {}, device=DEVICE).long()",
        "torch.arange({}, 5, device=DEVICE).long()",
        "torch.Tensor([0] * ({} % 7)).long().to(DEVICE)",
        "torch.LongTensor([{}] * 3).to(DEVICE)",
        "torch.FloatTensor({} % 7).zero_().to(DEVICE)",
        "(torch.arange(4) * {}).to(DEVICE)",
        "torch.arange(1, 9, {}).to(DEVICE)",
        "torch.max(torch.randn(4, 4, 4, 4, device=DEVICE), {})[0]",
    ),
    *_forms(
        "torch.device",
        PLACES,
        "torch.zeros(3).to({})",
        "torch.arange(3).float().to({})",
        "torch.tensor([1] * 3).to({})",
    ),
    *_forms("torch.device", ["OTHER", "None"], "torch.tensor([0.0] * 3, device=OTHER).to(device={})"),
    *_forms(
        "torch.dtype",
        PLACES,
        "torch.ones(3).type({}).to(DEVICE)",
        "torch.ones(3).to({}).to(DEVICE)",
        "torch.tensor([1] * 3, dtype={}, device=DEVICE)",
    ),
    *_forms(
        "np.ndarray",
        ARRAYS,
        "torch.tensor([{} for _ in range(3)], dtype=torch.float32)",
        "torch.FloatTensor([{} for _ in range(3)])",
        "torch.tensor([{} for _ in range(3)])",
    ),
]

# Each gives the form its value as `hole`. `{value}` is what the program really passes, and `{usual}` what it declares.
ROUTES = {
    "a variable": ("given", "given = {value}\nreturn {form}"),
    "an annotated variable": ("given", "given: {annotation} = eval({value!r})\nreturn {form}"),
    "a parameter": ("given", "def work(given: {annotation}):\n    return {form}\nreturn work({value})"),
    "a default": ("given", "def work(given: {annotation} = {value}):\n    return {form}\nreturn work()"),
    "a table": ("given", "def work(given: {annotation}):\n    return {form}\nreturn {{'a': work}}['a']({value})"),
    "a callback": ("given", "def work(given: {annotation}):\n    return {form}\nreturn list(map(work, [{value}]))"),
    "a result": ("make()", "def make() -> {annotation}:\n    return {value}\nreturn {form}"),
    "a list": ("held[0]", "held = [{usual}]\nalias = held\nalias[0] = {value}\nreturn {form}"),
    "forward": (
        "given",
        """
        class Net(nn.Module):
            def forward(self, given: {annotation}):
                return {form}
        return Net()({value})
        """,
    ),
    "the layer before": (
        "given",
        """
        class First(nn.Module):
            def forward(self, x):
                return {value}
        class Net(nn.Module):
            def forward(self, given: {annotation}):
                return {form}
        Net()({usual})
        return nn.Sequential(First(), Net())(None)
        """,
    ),
    "the last layer": (
        "body(torch.ones(2))",
        """
        class Last(nn.Module):
            def forward(self, x):
                return {value}
        body = nn.Sequential(nn.Linear(2, 2), Last())
        return {form}
        """,
    ),
    "a subclass": (
        "self.given",
        """
        class Base(nn.Module):
            def __init__(self):
                super().__init__()
                self.given = {usual}
            def forward(self):
                return {form}
        class Other(Base):
            def __init__(self):
                super().__init__()
                self.given = {value}
        return Other()()
        """,
    ),
    "a field": (
        "batch.given",
        """
        class Batch(typing.NamedTuple):
            given: {annotation}
        batch = Batch({value})
        return {form}
        """,
    ),
}


def program(form, value, route, catches):
    """With `catches`, the program takes another way where the form raises."""
    hole, body = ROUTES[route]
    filled = {"form": form.code.format(hole), "annotation": form.annotation, "value": value, "usual": form.values[0]}
    body = textwrap.indent(textwrap.dedent(body).strip().format(**filled), "    ")
    call = "    try:\n        return step()\n    except Exception:\n        return 'refused'\n"
    call = call if catches else "    return step()\n"
    # The meta device stands in for a second one, under a name that does not give it away.
    return f"import typing\n{HEADER}OTHER = str('meta')\n\n\ndef step():\n{body}\n\n\ndef program():\n{call}"
