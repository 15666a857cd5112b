"""What a team's settings and its pull requests ask of `confirm`."""

import sys

from confirm_command import report, run, write
from rendered import HOSTILE, Rendered

LINE = f"print(loss.item(), '{HOSTILE}')"
TRAIN = f"""
    import torch

    torch.manual_seed(0)
    net = torch.nn.Linear(2, 1).cuda()
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    for _ in range(4):
        loss = net(torch.ones(2).cuda()).sum()
        loss.backward()
        optimizer.step()
        {LINE}
"""
SIMULATED, PROGRAM = ("--device", "simulated"), ("--", sys.executable, "train.py")


def test_markdown_has_the_comparison_as_a_table_and_source_stays_text(tmp_path):
    write(tmp_path / "train.py", TRAIN.replace(LINE, "pass"))
    write(tmp_path / "main.json", report(*PROGRAM, cwd=tmp_path)[1].stdout)
    write(tmp_path / "train.py", TRAIN)
    flags = "--output-format", "markdown", "--compare", "main.json", "--max-syncs", 1
    done = run(*SIMULATED, *flags, *PROGRAM, cwd=tmp_path)
    page = Rendered(done.stdout)
    assert ["Syncs a step", "1", "2", "+1"] in page.rows and ["train.py:10", LINE, "0", "1", "+1"] in page.rows
    assert done.returncode == 1 and "Budget not met: 2 syncs a step" in page.text and "What to change" in page.text
    assert any(row[:3] == ["train.py:10", "TL101 warning", LINE] and "confirmed" in row[3] for row in page.rows)
    assert page.marks == {"strong_open"} and "@" not in page.outside_code


def test_markdown_of_snippets(tmp_path):
    write(tmp_path / "train.py", TRAIN)
    page = Rendered(run(*SIMULATED, "--output-format", "markdown", cwd=tmp_path).stdout)
    assert "Ran snippets" in page.text and ["train.py:10", "TL101 warning", LINE] in [row[:3] for row in page.rows]


def test_an_unfixable_rule_is_not_tried(tmp_path):
    write(tmp_path / "train.py", TRAIN)
    assert "device=" in run(*SIMULATED, "--diff", *PROGRAM, cwd=tmp_path).stdout
    done = run(*SIMULATED, "--diff", "--config", "unfixable = ['TL3']", *PROGRAM, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
