"""Reconcile our books with the bank's statement, to the cent.

python examples/ledgers.py BOOKS.csv BANK.csv OUTPUT_FOLDER

The books have `invoice` and `amount`, as in 1234.50. The statement has `reference` and `amount`,
as in 1.234,50 €. An invoice may have several lines on either side. The exit status is 0 only if
every invoice agrees and every line could be read.
"""

import sys
from pathlib import Path

import fanfold as ff

SUMS = ("books", "bank", "books_lines", "bank_lines")


def lines(path, key, side, **number_format):
    """One ledger, as rows of `invoice` and an amount in the column `side`."""
    return (
        ff.read(path)
        .trim(key)
        .as_decimal("amount", **number_format)  # never floats: 0.10 + 0.20 must be 0.30
        .require(key, "amount")
        .select(key, "amount")
        .rename_fields({key: "invoice", "amount": side})
        .set_field(f"{side}_lines", 1)
    )


def status(row):
    if not row["books_lines"]:
        return "not in the books"
    if not row["bank_lines"]:
        return "not paid"
    return "differs" if row["difference"] else "agrees"


if len(sys.argv) != 4:
    sys.exit(__doc__)
folder = Path(sys.argv[3])
books = lines(sys.argv[1], "invoice", "books")
bank = lines(sys.argv[2], "reference", "bank", decimal=",", thousands=".", currency="€")
summary = []

# Unlike a left join, this keeps the invoices that only the bank has, and reads each file once.
stats = (
    ff.concat(books, bank)
    .group_by("invoice", **{name: ff.sum(name) for name in SUMS})
    .add_field("difference", lambda row: row["bank"] - row["books"])
    .add_field("status", status)
    .branch(lambda p: p.save(folder / "open.csv"), when=lambda row: row["status"] != "agrees")
    .branch(
        lambda p: p.group_by("status", invoices=ff.count(), total=ff.sum("difference")).save(
            summary.append
        )
    )
    .save(folder / "all.csv")
    .on_rejection(folder / "unreadable.csv", only=ff.FAILED)
    .go()
)
for row in summary:
    print(f"{row['status']}: {row['invoices']}, difference {row['total']:+.2f}")
print(f"unreadable lines: {stats.failed}")
sys.exit(bool(stats.failed) or any(row["status"] != "agrees" for row in summary))
