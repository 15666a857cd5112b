"""How many warnings and errors have a fix, and how good those fixes are.

python benchmarks/hunks.py share FOLDER...              the share that has a fix, by rule, by checkout and in all
python benchmarks/hunks.py sample --seed 7 FOLDER...    draws hunks of `--diff --unsafe-fixes` to label
python benchmarks/hunks.py report                       turns the labels in hunk_labels.csv into figures
"""

from __future__ import annotations

import argparse
import csv
import json
import random
import re
import subprocess
import sys
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path

from torchlint.catalogue import UNREADABLE

LABELS = Path(__file__).with_name("hunk_labels.csv")
SIZE = 100


def check(checkout: Path, *options: str) -> str:
    command = [sys.executable, "-m", "torchlint", "check", "--isolated", "--no-cache", "--min-severity=warning"]
    done = subprocess.run(
        [*command, *options], cwd=checkout, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode not in (0, 1):
        sys.exit(f"Checking {checkout} failed:\n{done.stderr}")
    return done.stdout


def share(checkouts: list[Path]) -> None:
    """A file that cannot be read is no smell, and is left out."""
    by_rule, by_checkout = defaultdict(list), defaultdict(list)
    for checkout in checkouts:
        for finding in json.loads(check(checkout, "--output-format=json")):
            if finding["code"] != UNREADABLE:
                by_rule[finding["code"]].append(finding["fix"])
                by_checkout[checkout.resolve().name].append(finding["fix"])
    everything = [fix for fixes in by_rule.values() for fix in fixes]
    print(f"{'':32}{'Findings':>9}{'Fixes':>7}{'Safe':>6}{'Share':>7}")
    for name, fixes in [*sorted(by_rule.items()), *by_checkout.items(), ("All", everything)]:
        kinds = [fix["applicability"] for fix in fixes if fix]
        print(f"{name:32}{len(fixes):9}{len(kinds):7}{kinds.count('safe'):6}{len(kinds) / (len(fixes) or 1):7.0%}")


def hunks(checkout: Path) -> list[str]:
    """Each under the name of its file. Of those that make the same change, as in copied files, the first."""
    found: dict[str, str] = {}
    _, *parts = re.split(r"^--- (.*)\n\+\+\+ .*\n", check(checkout, "--diff", "--unsafe-fixes"), flags=re.MULTILINE)
    for name, diff in zip(parts[::2], parts[1::2], strict=True):
        for hunk in re.split(r"^(?=@@ )", diff, flags=re.MULTILINE)[1:]:
            change = "".join(re.findall(r"^[-+].*", hunk, flags=re.MULTILINE))
            found.setdefault(change, f"{checkout.name}/{name}\n{hunk}")
    return list(found.values())


def sample(checkouts: list[Path], seed: int) -> list[str]:
    """The checkouts take turns, so that one with many hunks does not fill the sample."""
    chance, piles = random.Random(seed), [hunks(checkout.resolve()) for checkout in checkouts]
    for pile in piles:
        chance.shuffle(pile)
    print(f"{sum(map(len, piles))} hunks in {sum(map(bool, piles))} checkouts", file=sys.stderr)
    return sorted([hunk for turn in zip_longest(*piles) for hunk in turn if hunk][:SIZE])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["share", "sample", "report"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("checkouts", nargs="*", type=Path, metavar="FOLDER")
    options = parser.parse_intermixed_args()
    if options.action == "report":
        with LABELS.open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(line for line in file if not line.startswith("#")))
        wrong, mergeable = (sum(row[column] == "1" for row in rows) for column in ("wrong", "mergeable"))
        print(f"Of {len(rows)} hunks, {wrong} are wrong and {mergeable} are mergeable as they stand")
    elif not options.checkouts:
        parser.error("name the checkouts")
    elif options.action == "share":
        share(options.checkouts)
    else:
        for number, hunk in enumerate(sample(options.checkouts, options.seed), 1):
            print(f"=== {number} {hunk}")


if __name__ == "__main__":
    main()
