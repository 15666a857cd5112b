"""Draws findings to label, and turns the labels in labels.csv into the figures of docs/accuracy.md.

python benchmarks/precision.py sample --seed 7    prints each finding with the code around it
python benchmarks/precision.py report
"""

from __future__ import annotations

import argparse
import csv
import random
from collections import defaultdict
from pathlib import Path

from corpus import RELEASES, add_corpus_option, package_folder
from ecosystem import Found, lint

LABELS = Path(__file__).with_name("labels.csv")
EACH = 20


def sample(corpus: Path, seed: int) -> list[Found]:
    """`EACH` findings of every package. What a package lacks is drawn from the findings that the others have left."""
    chance, drawn, left = random.Random(seed), [], []
    for package in RELEASES:
        findings = lint(package, corpus)
        chance.shuffle(findings)
        drawn += findings[:EACH]
        left += findings[EACH:]
    return sorted(drawn + chance.sample(left, EACH * len(RELEASES) - len(drawn)))


def _show(found: Found, corpus: Path, context: int) -> None:
    lines = (package_folder(found.package, corpus) / found.file).read_text(encoding="utf-8").split("\n")
    print(f"\n{found}")
    for row in range(max(found.line - context, 1), min(found.line + context // 2, len(lines)) + 1):
        print(">" if row == found.line else " ", lines[row - 1])


def _report() -> None:
    with LABELS.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(line for line in file if not line.startswith("#")))
    for column in ("package", "code"):
        verdicts: dict[str, list[bool]] = defaultdict(list)
        for row in rows:
            verdicts[row[column]].append(row["verdict"] == "true")
        print(", ".join(f"{name} {sum(group)}/{len(group)}" for name, group in sorted(verdicts.items())))
    print(f"{sum(row['verdict'] == 'true' for row in rows)} of {len(rows)} are true")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["sample", "report"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--context", type=int, default=12, help="lines to show before each finding")
    add_corpus_option(parser)
    options = parser.parse_args()
    if options.action == "report":
        _report()
    else:
        for found in sample(options.corpus, options.seed):
            _show(found, options.corpus, options.context)


if __name__ == "__main__":
    main()
