"""What the fuzzers share: seeded cases for some time, and the shrinking of one that fails."""

import itertools
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir

MOST_FAILURES, SHRINKING_SECONDS = 5, 20


def fuzz(generate, check):
    """Run with the arguments [SECONDS [SEED]]. With 0 seconds, only that seed's case runs.

    `generate(rng)` gives a dict of arguments for `check`. That raises, or gives a word under which
    the case is counted. The lists among the arguments must stay valid when they lose items.
    """
    seconds, first = [*map(int, sys.argv[1:]), *(600, 0)[len(sys.argv) - 1 :]]
    deadline, counts = time.monotonic() + seconds, Counter()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for seed in itertools.count(first):
            case = generate(random.Random(seed))
            try:
                counts[check(**case)] += 1
            except Exception as error:
                counts["FAILED"] += 1
                case, error = shrink(check, case, error)
                print(f"seed {seed}: {error!r:.2000}\n{case!r}\n", flush=True)
            if time.monotonic() > deadline or counts["FAILED"] == MOST_FAILURES:
                break
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.most_common() if count)
    print(f"{counts.total():,} cases in {time.process_time():.0f} s of CPU time: {kinds}")
    return bool(counts["FAILED"])


def shrink(check, case, error):
    """Take ever shorter runs out of the case's lists, as long as it fails in the same way."""
    deadline = time.monotonic() + SHRINKING_SECONDS
    for name in 2 * [name for name, value in case.items() if type(value) is list]:
        size = len(case[name])
        while size:
            for at in reversed(range(0, len(case[name]), size)):
                if time.monotonic() > deadline:
                    return case, error
                smaller = case | {name: case[name][:at] + case[name][at + size :]}
                try:
                    check(**smaller)
                except Exception as other:
                    if _place(other) == _place(error):
                        case, error = smaller, other
            size //= 2
    return case, error


def _place(error):
    """The error's type, and the line of `check` that it came from."""
    return type(error), error.__traceback__.tb_next.tb_lineno


def assert_same(got, want):
    """Of two sequences, show only the first items that differ."""
    for at, (one, other) in enumerate(itertools.zip_longest(got, want, fillvalue="nothing")):
        assert one == other, f"item {at}: got {one!r}, expected {other!r}"
