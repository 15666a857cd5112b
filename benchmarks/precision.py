"""Draws findings to label, and turns the labels in labels.csv into the figures of docs/accuracy.md.

python benchmarks/precision.py sample --seed 7 FOLDER...    prints the findings drawn from these checkouts, as CSV
python benchmarks/precision.py sample --rules TL204,TL306 FOLDER...    the same, with ten of each of these rules
python benchmarks/precision.py report [--labels rule_labels.csv]
"""

from __future__ import annotations

import argparse
import csv
import json
import random
import subprocess
import sys
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path

LABELS = Path(__file__).with_name("labels.csv")
SIZE = 100
SIZE_FOR_A_RULE = 10


def lint(checkout: Path) -> list[list[str]]:
    command = [sys.executable, "-m", "torchlint", "check", "--isolated", "--no-cache", "--output-format", "json"]
    done = subprocess.run(command, cwd=checkout, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        sys.exit(f"Linting {checkout} failed:\n{done.stderr}")
    return [
        [
            checkout.name,
            Path(item["filename"]).relative_to(checkout).as_posix(),
            str(item["location"]["row"]),
            *(item[field] for field in ("code", "severity", "message")),
        ]
        for item in json.loads(done.stdout)
    ]


def sample(checkouts: list[Path], seed: int) -> list[list[str]]:
    """An equal share of each checkout. What one lacks is drawn from the findings that the others have left."""
    chance, each, drawn, left = random.Random(seed), SIZE // len(checkouts), [], []
    for checkout in checkouts:
        findings = lint(checkout.resolve())
        print(f"{checkout.name}: {len(findings)} findings", file=sys.stderr)
        chance.shuffle(findings)
        drawn += findings[:each]
        left += findings[each:]
    return sorted(drawn + chance.sample(left, min(SIZE - len(drawn), len(left))))


def sample_rules(checkouts: list[Path], seed: int, codes: list[str]) -> list[list[str]]:
    """The checkouts take turns, so that one with many findings does not fill a rule's share."""
    chance, drawn = random.Random(seed), []
    findings = [lint(checkout.resolve()) for checkout in checkouts]
    for code in codes:
        piles = [[row for row in rows if row[3] == code] for rows in findings]
        chance.shuffle(piles)
        for pile in piles:
            chance.shuffle(pile)
        print(f"{code}: {sum(map(len, piles))} findings", file=sys.stderr)
        drawn += [row for turn in zip_longest(*piles) for row in turn if row][:SIZE_FOR_A_RULE]
    return drawn


def _report(labels: Path) -> None:
    with labels.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(line for line in file if not line.startswith("#")))
    for column in ("repository", "code"):
        groups = defaultdict(list)
        for row in rows:
            groups[row[column]].append(row)
        for name, group in sorted(groups.items()):
            print(f"{name}: {_figures(group)}")
    print(_figures(rows))


def _figures(rows: list[dict[str, str]]) -> str:
    loud = [row for row in rows if row["severity"] != "info"]
    true, worth = sum(row["true"] == "1" for row in rows), sum(row["worth"] == "1" for row in loud)
    return f"{true} of {len(rows)} are true; {worth} of {len(loud)} warnings and errors are worth changing"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["sample", "report"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rules", type=lambda text: text.split(","), default=[])
    parser.add_argument("--labels", type=LABELS.with_name, default=LABELS)
    parser.add_argument("checkouts", nargs="*", type=Path, metavar="FOLDER")
    options = parser.parse_intermixed_args()
    if options.action == "report":
        _report(options.labels)
    elif not options.checkouts:
        parser.error("name the checkouts to draw from")
    else:
        header = ["repository", "file", "line", "code", "severity", "message"]
        given = options.checkouts, options.seed
        rows = sample_rules(*given, options.rules) if options.rules else sample(*given)
        csv.writer(sys.stdout, lineterminator="\n").writerows([header, *rows])


if __name__ == "__main__":
    main()
