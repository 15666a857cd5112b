"""How fixed code is spelled and laid out: imports, names, comments, parentheses, TorchScript."""

import runpy
from textwrap import dedent

import pytest
import torch
from equivalence import fixed

from torchlint import lint_source

ROWS = "def table(device):\n    return torch.tensor([(i, i) for i in range(99)], dtype=torch.long, device=device)\n"


def check(before, after, **settings):
    assert fixed(dedent(before), **settings) == dedent(after)


@pytest.mark.parametrize(
    ("before", "after", "name"),
    [
        ("import os\n\nimport torch\n", "import os\n\nimport numpy as np\nimport torch\n", "np"),
        ("import attrs, torch\n", "import attrs, torch\nimport numpy as np\n", "np"),
        (
            '"""Doc."""\nfrom __future__ import annotations\nimport torch\n',
            '"""Doc."""\nfrom __future__ import annotations\nimport numpy as np\nimport torch\n',
            "np",
        ),
        ("import numpy\nimport torch\n", None, "numpy"),
        ("import numpy as onp\nimport torch\n", None, "onp"),
        (
            "import torch\nfrom jax import numpy as np\n",
            "import numpy\nimport torch\nfrom jax import numpy as np\n",
            "numpy",
        ),
        (
            "import torch\nif TYPE_CHECKING:\n    import numpy as np\n",
            "import numpy\nimport torch\nif TYPE_CHECKING:\n    import numpy as np\n",
            "numpy",
        ),
        (
            "import torch\ndef other():\n    import numpy as np\n",
            "import numpy as np\nimport torch\ndef other():\n    import numpy as np\n",
            "np",
        ),
    ],
)
def test_numpy_is_imported_once_or_its_alias_is_used(before, after, name):
    wrapped = ROWS.replace("[(i", f"{name}.array([(i").replace("(99)]", "(99)])")
    assert fixed(before + ROWS + ROWS) == (after or before) + wrapped + wrapped


def test_a_parameter_that_shadows_the_alias_is_not_taken_for_numpy():
    source = "import numpy as np\nimport torch\n" + ROWS.replace("(device)", "(device, np)")
    assert "numpy.array([" in fixed(source)
    assert "\nimport numpy\n" in fixed(source)


def test_the_alias_of_torch_is_used():
    check(
        "import torch as th\nx = th.LongTensor([1] * 9).cuda()\n",
        'import torch as th\nx = th.ones(9, dtype=th.long, device="cuda")\n',
    )


def test_a_named_constant_keeps_its_name():
    check(
        "import torch\nPAD = 0\nx = torch.LongTensor([PAD] * 9).cuda()\n",
        'import torch\nPAD = 0\nx = torch.full((9,), PAD, dtype=torch.long, device="cuda")\n',
    )


def test_a_string_inside_an_f_string_takes_the_other_quote():
    check(
        'import torch\nx = f"{torch.zeros(3).cuda().shape}"\n',
        "import torch\nx = f\"{torch.zeros(3, device='cuda').shape}\"\n",
    )


def test_a_call_over_several_lines_keeps_its_layout_and_comments():
    check(
        """\
        import torch
        x = torch.zeros(
            3,  # rows
            4,  # columns
        ).cuda(1)
        """,
        """\
        import torch
        x = torch.zeros(
            3,  # rows
            4,  # columns
            device="cuda:1",
        )
        """,
    )


def test_parentheses_stay_only_where_they_are_needed():
    check(
        "import torch\nx = (torch.arange(3) + 1).cuda()\ny = 2 * (torch.arange(3) + 1).cuda()\n",
        'import torch\nx = torch.arange(3, device="cuda") + 1\ny = 2 * (torch.arange(3, device="cuda") + 1)\n',
    )


def test_the_comments_of_a_loop_stay_above_its_whole_tensor_form():
    check(
        """\
        import torch
        def double():
        \ta = torch.ones(30, device="cuda")
        \tfor i in range(30):  # each one
        \t\t# twice
        \t\ta[i] *= 2  # in place
        \treturn a
        """,
        """\
        import torch
        def double():
        \ta = torch.ones(30, device="cuda")
        \t# each one
        \t# twice
        \ta *= 2  # in place
        \treturn a
        """,
    )


def test_a_new_name_shadows_no_global_and_clashes_with_no_other_fix():
    check(
        """\
        import torch
        mask_float = None
        def forward(self, mask: torch.Tensor, other):
            first = mask.float() * mask.float()
            return first + other.mask.float().exp() * other.mask.float()
        """,
        """\
        import torch
        mask_float = None
        def forward(self, mask: torch.Tensor, other):
            mask_float_2 = mask.float()
            first = mask_float_2 * mask_float_2
            mask_float_3 = other.mask.float()
            return first + mask_float_3.exp() * mask_float_3
        """,
    )


@pytest.mark.parametrize(
    "body",
    [
        "if mask is not None: return mask.float() * mask.float()",
        "y = 1; return mask.float() * mask.float()",
        "return mask.float() * mask.float() if mask is not None else 0",
        "return mask.float() * mask.float(), locals()",
    ],
)
def test_no_statement_is_added_where_it_has_no_line_of_its_own_or_would_be_seen(body):
    source = f"import torch\ndef forward(self, mask: torch.Tensor):\n    {body}\n"
    assert [(finding.code, finding.fix) for finding in lint_source(source)] == [("TL402", None)]


def test_removals_leave_no_empty_block():
    source = """\
        import torch
        def forward(self, x: torch.Tensor, flag):
            a, b = x.float(), x.long()
            if flag:
                a = a.float()
                b = b.long()
            return a, b
        """
    compile(fixed(dedent(source)), "<fixed>", "exec")
    assert ".float()\n" not in fixed(dedent(source))


def test_the_sync_is_unguarded_only_after_cuda_has_been_used():
    source = """\
        import time, torch
        def lap(net):
            x = torch.ones(3).cuda()
            start = time.time()
            y = x * x
            return time.time() - start
        """
    assert "\n    torch.cuda.synchronize()\n    return" in fixed(dedent(source), select=["TL601"])
    on_apple = dedent(source).replace(".cuda()", '.to("mps")')
    assert fixed(on_apple, select=["TL601"]) == on_apple
    on_any = dedent(source).replace(".cuda()", ".to(torch.accelerator.current_accelerator())")
    assert "if torch.accelerator.is_available():" in fixed(on_any, select=["TL601"])


def test_a_retained_total_keeps_its_dtype_and_value():
    namespace = {}
    source = """\
        import torch
        def run(net):
            total = 0
            for _ in range(1000):
                loss = net(torch.ones(1, dtype=torch.bfloat16)).sum()
                loss.backward()
                total += loss
            return total.detach()
        """
    changed = fixed(dedent(source), select=["TL501"])
    assert "total += loss.detach()\n" in changed
    exec(changed, namespace)
    weight = torch.full((1,), 2.3, dtype=torch.bfloat16, requires_grad=True)
    total = namespace["run"](lambda x: x * weight)
    assert (total.dtype, total.item()) == (torch.bfloat16, 1024)


def test_scripted_code_stays_scriptable(tmp_path):
    source = dedent("""\
        import torch

        @torch.jit.script
        def step(x: torch.Tensor, mask: torch.Tensor):
            count, width = x.shape
            flag = torch.tensor(True, device=x.device)
            best = x.detach().max(dim=1)[0] + torch.ones(count).to(x.device) * torch.tensor(0.5, device=x.device)
            share = (x * mask.float()).sum(1) / mask.float().sum(1)
            out = torch.zeros(count, width, device=x.device)
            for i in range(count):
                for j in range(width):
                    out[i, j] = x[i, j] * best[i]
            seen = torch.zeros(0, device=x.device)
            total = 0.0
            for turn in range(20):
                seen = torch.cat([seen, share * turn])
                total += float((share * turn).sum())
            rows = torch.tensor([[turn, turn] for turn in range(20)], device=x.device)
            return flag, best, out, seen, total, rows, x.sort(dim=1)[0][:, :2]
        """)
    changed = fixed(source)
    assert all(part in changed for part in ("amax", "full", "mask_float", "seen_parts", "topk"))
    results = []
    for name, text in (("before.py", source), ("after.py", changed)):
        (tmp_path / name).write_text(text)
        torch.manual_seed(0)
        results.append(runpy.run_path(str(tmp_path / name))["step"](torch.randn(3, 4), torch.ones(3, 4) > 0))
    torch.testing.assert_close(*results)


def test_a_chain_of_methods_keeps_its_lines():
    source = (
        "import torch\ndef forward(x: torch.Tensor, w: torch.Tensor):\n    return x * (\n"
        "        w.reshape(-1)\n        .unsqueeze(1)\n        .repeat(1, 8)\n    )\n"
    )
    assert fixed(source, select=["TL405"]) == source.replace("repeat(1,", "expand(-1,")


EVALUATES = """\
import torch
@torch.no_grad()
def evaluate(model, loader, {judge}):
    total = 0
    for x, y in loader:
        {name} = {judge}(model(x.cuda()), y.cuda())
        total += {name}.item()

        # That was the last use of the batch.
    # The caller divides.
    return total
"""


@pytest.mark.parametrize(
    ("name", "judge", "term"),
    [
        ("loss", "judge", "loss.double()"),
        ("cost", "criterion", "cost.double()"),
        ("hits", "judge", "(hits.double() if hits.is_floating_point() else hits.long())"),
    ],
)
def test_a_total_tests_the_dtype_only_of_what_is_no_loss(name, judge, term):
    source = EVALUATES.format(name=name, judge=judge)
    (finding,) = lint_source(source, select=["TL101"])
    assert f"total = total + {term}\n" in fixed(source)
    assert (f"`{name}` is a float" in finding.fix.assumptions) == (name != "hits")


def test_a_line_after_a_loop_follows_the_comments_that_end_it():
    ending = "batch.\n    if torch.is_tensor(total):\n        total = total.item()\n    # The caller divides.\n"
    assert ending in fixed(EVALUATES.format(name="loss", judge="judge"))
