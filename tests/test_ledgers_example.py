"""examples/ledgers.py reconciles to the cent."""

from pathlib import Path

import fanfold as ff
from tests.support import ROOT, python


def reconcile(books, bank):
    Path("books.csv").write_text("invoice,amount\n" + books)
    Path("bank.csv").write_text("Reference;Amount\n" + bank, encoding="utf-8")
    return python(ROOT / "examples/ledgers.py", "books.csv", "bank.csv", "out")


def test_ledgers_that_differ():
    result = reconcile(
        "A,0.10\nB,90071992547409.93\nA,0.20\nC,5.00\nE,tbc\n",
        " A ;0,30 €\nB;90.071.992.547.409,92 €\nD;1.000,00 €\n;3,00 €\n",
    )
    assert (result.returncode, result.stderr) == (1, "")
    assert [(r["invoice"], r["difference"], r["status"]) for r in ff.csv("out/open.csv")] == [
        ("B", "-0.01", "differs"),
        ("C", "-5.00", "not paid"),
        ("D", "1000.00", "not in the books"),
    ]
    assert [row["invoice"] for row in ff.csv("out/all.csv")] == ["A", "B", "C", "D"]
    unreadable = ff.csv("out/unreadable.csv")
    assert [(row["rejection_source"], row["rejection_line"]) for row in unreadable] == [
        ("books.csv", "6"),
        ("bank.csv", "5"),
    ]
    assert "differs: 1, difference -0.01" in result.stdout


def test_ledgers_that_agree():
    result = reconcile("A,0.10\nA,0.20\n", "A;0,30 €\n")
    assert result.returncode == 0, result.stderr
    assert ff.csv("out/open.csv").to_list() == []
