"""Runs every flow under faults and judges the outcome. docs/proof.md describes it."""

import argparse
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from math import ceil
from pathlib import Path

from campussync.local.aws import isolated_environment
from tests.soak import mutations
from tests.soak.drivers import DRIVERS
from tests.soak.record import summary
from tests.soak.soak import Plan, Soak

parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
parser.add_argument("--seed", type=int, default=Plan.seed)
parser.add_argument("--faults", type=int, default=Plan.faults)
parser.add_argument(
    "--stacks", type=int, help="share the faults among this many seeds, side by side (default: one for each 1,000)"
)
parser.add_argument("--minutes", type=float, help="inject no more after this long")
parser.add_argument("--flows", nargs="+", choices=DRIVERS, default=Plan.flows)
parser.add_argument("--lms", choices=("database", "canvas", "itslearning", "moodle"), default=Plan.lms)
parser.add_argument("--scheduling", choices=("database", "unitime"), default=Plan.scheduling)
parser.add_argument("--hurry", action="store_true", help="restore nothing, and never wait for a lease to run out")
parser.add_argument("--only", metavar="KIND", help="just one kind of fault or drill, such as 'worker frozen'")
parser.add_argument(
    "--evidence", type=Path, default=Path(".soak"), metavar="FOLDER", help="where that of a violation goes"
)
parser.add_argument("--without", nargs="*", choices=mutations.SAFEGUARDS, help="remove each safeguard, or these")
options = vars(parser.parse_args())
stacks, evidence, without = map(options.pop, ("stacks", "evidence", "without"))


def soak_one(plan):
    with tempfile.TemporaryDirectory(prefix="campussync-soak-") as scratch:
        kept = evidence.resolve() / f"{time.strftime('%Y%m%d-%H%M%S')}-seed-{plan.seed}"
        soak = Soak(plan, Path(scratch).resolve() / "stack", kept)
        try:
            soak.run()
        except Exception:  # The other stacks' results still count.
            soak.record.violate(f"broken off: {traceback.format_exc()}")
    return soak.record.counts, soak.record.violations


os.environ.update(isolated_environment("http://127.0.0.1:9"))
signal.signal(signal.SIGTERM, signal.default_int_handler)
sys.stdout.reconfigure(line_buffering=True)

if without is not None:
    caught = [mutations.is_caught(name, options["seed"]) for name in without or mutations.SAFEGUARDS]
    sys.exit(not all(caught))

whole, began = Plan(**options), time.monotonic()
stacks = stacks or max(1, min(whole.faults // 1000, os.cpu_count()))
plans = [replace(whole, seed=whole.seed + number, faults=ceil(whole.faults / stacks)) for number in range(stacks)]
if stacks == 1:
    results = [soak_one(whole)]
else:
    with ProcessPoolExecutor(stacks, multiprocessing.get_context("fork")) as pool:
        results = list(pool.map(soak_one, plans))
counts, violations = defaultdict(Counter), [each for _, found in results for each in found]
for own, _ in results:
    for title, numbers in own.items():
        counts[title].update(numbers)
print(summary(counts, violations, time.monotonic() - began))
sys.exit(bool(violations))
