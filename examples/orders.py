"""The main job: a plain Python function on every core, into a file and a custom sink.

python examples/orders.py ORDERS.csv OUTPUT_FOLDER
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path

import fanfold as ff

NOT_A_DIGIT = re.compile(r"\D")


def enrich(row):
    row["customer"] = row["customer"].strip()
    row["domain"] = row["email"].rpartition("@")[2].lower()
    row["phone"] = NOT_A_DIGIT.sub("", row["phone"])
    row["total"] = round(row["qty"] * row["price"] * (1 - row["discount"]), 2)
    return row


def worker(p):
    """Each worker calls this once, and runs the steps that it returns."""
    return p.add_step(enrich)


class RevenueByCountry(ff.Sink):
    """Adds up the orders, and writes the sums only if the whole run succeeds."""

    def __init__(self, path):
        self.path = path

    def open(self):
        self.cents = Counter()

    def write_batch(self, frame):
        cents = frame.select("country", cents=(frame["total"] * 100).round().cast(int))
        self.cents.update(dict(cents.group_by("country").sum().iter_rows()))

    def finish(self):
        return {"countries": len(self.cents)}

    def commit(self):
        revenue = {country: cents / 100 for country, cents in sorted(self.cents.items())}
        self.path.write_text(json.dumps(revenue, indent=2) + "\n")


if len(sys.argv) != 3:
    sys.exit(__doc__)
source, folder = Path(sys.argv[1]), Path(sys.argv[2])

stats = (
    ff.csv(source)
    .as_int("qty")
    .as_float("price", "discount")
    .filter(status=["paid", "shipped"])
    .spread(worker)
    .save(folder / "enriched.csv", RevenueByCountry(folder / "revenue.json"))
    .on_rejection(folder / "rejected.csv", only=ff.FAILED)
    .go(progress=True)
)
print(stats)
print(f"Wrote enriched.csv, revenue.json and rejected.csv in {folder}")
