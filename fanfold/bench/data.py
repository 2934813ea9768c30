"""The seeded `orders.csv` that the standard jobs read."""

import csv
import datetime as dt
import random
import sys
from collections.abc import Iterator
from pathlib import Path

ROWS = 2_000_000
COLUMNS = (
    *("order_id", "customer", "email", "phone", "country", "city", "zip", "sku"),
    *("qty", "price", "discount", "status", "ordered", "channel", "agent", "note"),
)
_FIRST = ("Zoë", "José", "Annika", "Björn", "Chloé", "Mateo", "Priyanka", "Kenji", "Amara", "Léa")
_LAST = ("Müller", "García", "Whitfield", "Dubois", "Rossi", "Kowalski", "Tanaka", "Okafor")
_PLACES = (
    *(("US", "Springfield"), ("UK", "Manchester"), ("DE", "München"), ("FR", "Saint-Étienne")),
    *(("ES", "Zaragoza"), ("IT", "Alessandria"), ("JP", "Yokohama"), ("BR", "São Paulo")),
)
_STATUSES = ("paid", "shipped") * 4 + ("refunded", "pending")
_NOTES = ("",) * 16 + (
    "leave at the front desk",
    "ring twice, then wait",
    'marked "fragile" on top',
    "gate code 4711\nsecond floor",
)


def orders(count: int, seed: int = 1) -> Iterator[list[str]]:
    """Made-up orders. 1% have a `qty` that won't convert."""
    generator = random.Random(seed)
    days = [str(dt.date(2024, 1, 1) + dt.timedelta(day)) for day in range(730)]
    choice = generator.choice

    def below(limit: int) -> int:
        return int(generator.random() * limit)

    for number in range(count):
        country, city = choice(_PLACES)
        yield [
            f"ORD-{number:08}",
            f"{' ' * (below(10) == 0)}{choice(_FIRST)} {choice(_LAST)}",
            f"buyer{below(10**7)}@Shop{below(50)}.example",
            f"+1 ({200 + below(800)}) 555-{below(10_000):04}",
            country,
            city,
            f"{below(100_000):05}",
            f"SKU-{below(1_000_000):06}",
            "n/a" if below(100) == 0 else str(1 + below(20)),
            f"{1 + below(20_000) / 100:.2f}",
            choice(("0.00", "0.05", "0.10", "0.25")),
            choice(_STATUSES),
            choice(days),
            choice(("web", "store", "phone", "partner")),
            f"agent-{below(200):03}",
            choice(_NOTES),
        ]


def orders_file(folder: Path, count: int) -> Path:
    """The file of this many orders in a folder, written if it is not there."""
    return write_orders(folder / ("orders.csv" if count == ROWS else f"orders-{count}.csv"), count)


def write_orders(path: Path, count: int = ROWS) -> Path:
    """Write the file, unless it is there."""
    if not path.exists():
        print(f"Writing {count:,} orders to {path}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        with partial.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(COLUMNS)
            writer.writerows(orders(count))
        partial.rename(path)
    return path
