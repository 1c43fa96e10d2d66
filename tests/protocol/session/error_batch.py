"""Simulate many lab days. Usage: python -m tests.protocol.session.error_batch DAYS [FIRST_SEED]

A tenth as many error-free days come first. Each day's outcome is printed to stdout as JSON when it ends, and
the summary goes to stderr.
"""

import gc
import itertools
import json
import sys
from collections import Counter
from functools import partial
from multiprocessing import Pool

from tests.protocol.session.operator_errors import simulate_day, simulate_error_day


def iter_error_days(count, first_seed=0, map_function=map):
    """Yield the outcomes of `count` days on which the error was actually injected."""
    outcomes = map_function(simulate_error_day, range(first_seed, first_seed + 2 * count))
    return itertools.islice((outcome for outcome in outcomes if outcome.error), count)


def report_days(outcomes):
    days = []
    for day in outcomes:
        print(json.dumps(day._asdict()), flush=True)
        days.append(day)
    print(
        f"{len(days)} days by error: {dict(Counter(day.error for day in days))}",
        f"With two people: {sum(day.person_count > 1 for day in days)}",
        f"With a query: {sum(day.has_warning for day in days)}",
        f"With a finding in racer check: {sum(day.is_listed for day in days)}",
        f"Harms: {[(day.seed, day.error, day.harms) for day in days if day.harms]}",
        sep="\n  ",
        file=sys.stderr,
    )


def main(count, first_seed=0):
    with Pool(initializer=gc.set_threshold, initargs=(100_000,)) as pool:
        report_days(pool.imap(partial(simulate_day, error=None), range(first_seed, first_seed + count // 10)))
        report_days(iter_error_days(count, first_seed, pool.imap))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
