"""Tables as people save them, read with no options: python -m soak.layouts [SECONDS [SEED]]

Each gives its true rows, or an error that names an option. With that, it gives its true rows.
"""

import csv
import io
import re
import sys

import fanfold as ff
from soak.fuzz import assert_same, fuzz
from tests.support import outcome, text_csv

NUMBERS = {
    "id": ["1", "2", "17", "00420", "-3"],
    "price": ["1.50", "19.99", "1200.00"],
    "Betrag": ["1,50", "19,99", "1.200,00"],
    "total, EUR": ["1,200.50", "7.25", "13,000.00"],
    "day": ["2024-01-31", "2023-12-01"],
    "booked at": ["31.01.2024 10:15", "01.12.2023 08:00"],
}
TEXTS = {
    "city": ["Oslo", "New York", "Zürich", "Rome"],
    "name": ["Lee, Ann", "Roy, Bo", "O'Neil, Di"],
    "Tags": ["red;blue", "red", "new;red;big"],
    "path": ["a|b", "a|c", "home|toys|cars"],
    "note": ["fine", 'a 5" nail', "late, but whole", "two\nlines", "yes; twice", "n/a"],
    "e-mail": ["ann@example.org", "bo@example.org"],
    "size (w|h)": ["S", "M", "XL"],
}
TITLES = ["Sales", "Report 2024", "Sales, by region", "Exported 2024-03-01 10:15", "# by; a tool"]
TITLES += ["Shop | March", 'The "big" list', "Period: 1,2,3"]
FACTS = [["Account:", "12345"], ["Period:", "March"], ["From", "2024-01-01"]]


def generate(rng):
    columns = NUMBERS | TEXTS
    names = rng.sample(list(columns), rng.choice([1, 2, 2, 3, 3, 4, 6]))
    empty = [rng.choice([0, 0, 0, 0.1, 0.7]) for _ in names]
    rows = [
        [
            rng.choice(columns[name]) * (rng.random() >= share)
            for name, share in zip(names, empty, strict=True)
        ]
        for _ in range(rng.choice([1, 2, 3, 5, 20, 130]))
    ]
    above = [[title] for title in rng.sample(TITLES, rng.choice([0, 0, 0, 1, 1, 2]))]
    above += rng.sample(FACTS, rng.choice([0] * 8 + [1, 2]))
    above += [[]] * rng.choice([0, 1, 1, 2]) * bool(above)
    separator = rng.choice(",,,;;\t|")
    return {
        "above": above if len(names) > max(map(len, above), default=0) else [],
        "names": tuple(names),
        "rows": rows,
        "separator": separator + " " * (separator in ",;" and rng.random() < 0.1),
        "end": rng.choice(["\n", "\n", "\r\n", "\r\n", "\r"]),
        "habits": [habit for habit, share in HABITS.items() if rng.random() < share],
    }


HABITS = {"padded": 0.4, "quoted": 0.15, "BOM": 0.1, "sep=": 0.05, "no last end": 0.2}
HABITS |= {"closing separator": 0.1, "empty rows": 0.1, "short row": 0.1, "long row": 0.1}


def write(above, names, rows, separator, end, habits):
    """The text, and the lines above the header."""
    sign = separator[0]

    def line(cells):
        cells = [*cells, *[""] * (len(names) - len(cells)) * ("padded" in habits)]
        return separator.join(map(quoted, cells))

    def quoted(cell):
        needed = re.search(f'[{sign}"\n]', cell) or (cell and "quoted" in habits)
        return '"' + cell.replace('"', '""') + '"' if needed else cell

    top = [f"sep={sign}"] * ("sep=" in habits and sign == separator) + list(map(line, above))
    table = [line(row) + sign * ("closing separator" in habits) for row in [names, *rows]]
    if "empty rows" in habits:
        table[len(table) // 2 + 1 : 0] = [line([])]
        table += [line([])] * 2
    if len(rows) > 4 and len(names) > 1:
        table[3:3] = ["cut"] * ("short row" in habits)
        table[2:2] = [separator.join("x" * (len(names) + 2))] * ("long row" in habits)
    text = end.join(top + table) + end * ("no last end" not in habits)
    return "\ufeff" * ("BOM" in habits) + text, len(top)


def is_also_another_table(text, separator, skip):
    """Whether another separator gives the csv module a full table, perhaps under a title."""
    for sign in set(",;\t|") - {separator[0]}:
        rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=sign))
        for start in range(max(1, skip)):
            if {len(row) for row in rows[start:] if row} == {len(rows[start])} != {1}:
                return True
    return False


def check(above, names, rows, separator, end, habits):
    rows = list(filter(any, rows))
    text, skip = write(above, names, rows, separator, end, habits)
    if not rows or is_also_another_table(text, separator, skip):
        return "not tried"  # nothing in the file tells what was meant
    want = [dict(zip(names, row, strict=True)) for row in rows]
    assert_same(outcome(text_csv(text, separator=separator, skip=skip))[0], want)
    try:
        got, _, stats = outcome(text_csv(text))
    except ff.SourceError as error:
        assert re.search("skip=|separator=", str(error)), f"{text!r}: {error}"
        return "refused"
    if stats.failed and len(names) == 1:
        return "with failed rows"  # a lone "total, EUR" is two columns, as the csv module has it
    assert got == want, f"{text!r} gave {got[:2]}"
    return "read right"


if __name__ == "__main__":
    sys.exit(fuzz(generate, check))
