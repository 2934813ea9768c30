"""The programs in examples/ do what they say."""

import csv
import json
from collections import Counter
from pathlib import Path

from PIL import Image

from benchmarks.data import write_orders
from tests.support import ROOT, python


def read(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_orders():
    orders = read(write_orders(Path("orders.csv"), 2000))
    result = python(ROOT / "examples/orders.py", "orders.csv", "out")
    assert result.returncode == 0, result.stderr

    bad = [row["order_id"] for row in orders if row["qty"] == "n/a"]
    good = [r for r in orders if r["qty"] != "n/a" and r["status"] in ("paid", "shipped")]
    enriched = read("out/enriched.csv")
    assert [row["order_id"] for row in enriched] == [row["order_id"] for row in good]
    assert [row["order_id"] for row in read("out/rejected.csv")] == bad != []
    cents = Counter()
    for row in good:
        total = round(int(row["qty"]) * float(row["price"]) * (1 - float(row["discount"])), 2)
        cents[row["country"]] += round(total * 100)
    revenue = json.loads(Path("out/revenue.json").read_text())
    assert revenue == {country: amount / 100 for country, amount in cents.items()}
    assert f"2,000 read, {len(good):,} loaded" in result.stdout
    assert "rows/s" in result.stderr


def test_images():
    result = python(ROOT / "examples/images.py", "out")
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("2 workers saved 48 thumbnails") == 1
    assert not list(Path("out").glob("*.draft"))
    for number in range(48):
        with Image.open(f"out/frame-{number:03}.png") as image:
            assert image.getpixel((number * 80 // 48, 30)) == (255, 215, 0)
