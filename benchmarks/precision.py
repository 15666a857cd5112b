"""Draws warnings and errors to label, and turns the labels in labels.csv into the figures of docs/accuracy.md.

python benchmarks/precision.py sample --seed 7 FOLDER...    prints the findings drawn from these checkouts, as CSV
python benchmarks/precision.py report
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
LEAST_ERRORS = 10

Row = dict[str, str]


def warnings_and_errors(checkout: Path) -> list[Row]:
    command = [sys.executable, "-m", "torchlint", "check", "--isolated", "--no-cache", "--output-format", "json"]
    done = subprocess.run(command, cwd=checkout, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        sys.exit(f"Linting {checkout} failed:\n{done.stderr}")
    found = json.loads(done.stdout)
    rows = [
        {
            "repository": checkout.name,
            "file": Path(item["filename"]).relative_to(checkout).as_posix(),
            "line": str(item["location"]["row"]),
            **{field: item[field] for field in ("code", "severity", "message")},
        }
        for item in found
        if item["severity"] != "info" and item["code"] != "TL001"
    ]
    print(f"{checkout.name}: {len(rows)} warnings and errors in {len(found)} findings", file=sys.stderr)
    return rows


def sample(checkouts: list[Path], seed: int) -> list[Row]:
    """The checkouts take turns, so that one with many findings does not fill it.

    Errors are rare. If it holds too few to judge them, more follow, which count only for the figure on errors.
    """
    chance, piles = random.Random(seed), [warnings_and_errors(checkout.resolve()) for checkout in checkouts]
    for pile in piles:
        chance.shuffle(pile)
    in_turn = [row for turn in zip_longest(*piles) for row in turn if row]
    drawn = in_turn[:SIZE]
    extra = _errors(in_turn[SIZE:])[: max(LEAST_ERRORS - len(_errors(drawn)), 0)]
    return [*(row | {"extra": "0"} for row in drawn), *(row | {"extra": "1"} for row in extra)]


def _errors(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row["severity"] == "error"]


def report() -> None:
    with LABELS.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(line for line in file if not line.startswith("#")))
    drawn = [row for row in rows if row["extra"] == "0"]
    for column in ("repository", "code", "sample"):
        groups = defaultdict(list)
        for row in drawn:
            groups[row[column]].append(row)
        for name, group in sorted(groups.items()):
            print(f"{column} {name}: {_figures(group)}")
    print(f"Errors: {_figures(_errors(rows))}\nAll: {_figures(drawn)}")


def _figures(rows: list[Row]) -> str:
    true, worth = (sum(row[label] == "1" for row in rows) for label in ("true", "worth"))
    return f"of {len(rows)}, {true} are true and {worth} are worth changing"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["sample", "report"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("checkouts", nargs="*", type=Path, metavar="FOLDER")
    options = parser.parse_intermixed_args()
    if options.action == "report":
        report()
    elif not options.checkouts:
        parser.error("name the checkouts to draw from")
    else:
        columns = ["repository", "file", "line", "code", "severity", "extra", "message"]
        writer = csv.DictWriter(sys.stdout, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(sample(options.checkouts, options.seed))


if __name__ == "__main__":
    main()
