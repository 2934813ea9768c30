"""Clean a customer export, then fix its failed rows and run them again.

python examples/customers.py [FOLDER]
"""

import sys
from pathlib import Path

import fanfold as ff

EXPORT = """\
ID;Name;Email;Phone;Country;Bill to;Ship to;Joined;Credit;Newsletter
1; Zoë Müller ;ZOE@shop.example;(030) 555-0101;DE;Berlin;;31.01.2024;1.200,50 €;yes
2;José García;jose@shop.example;555 0102;;Bonn;Köln;2024-02-15;-;N
3;Amara Okafor;amara@shop.example;555-0103;UK;Leeds;;03/04/2024;80 €;y
4;Zoë Müller;zoe@shop.example;555 0101;DE;Berlin;;01.02.2024;0;no
5;Léa Dubois;lea@shop.example;555.0105;FR;Lyon;;29.02.2024;15,00 €;oui
6;Kenji Tanaka;;555 0106;JP;Kobe;;01.03.2024;20 €;no
"""
#: What a person would correct in a spreadsheet, by customer.
FIXES = {"3": {"Joined": "03.04.2024"}, "5": {"Newsletter": "yes"}}


def clean(p: ff.Pipeline) -> ff.Pipeline:
    return (
        p.trim()
        .rename_fields(lambda name: name.lower().replace(" ", "_"))
        .require("id", "email")
        .as_int("id")
        .as_date("joined", formats=["%d.%m.%Y", "ISO"])
        .as_decimal("credit", decimal=",", thousands=".", currency="€", nulls="-")
        .as_bool("newsletter")
        .replace_all("phone", "[^0-9]", "")
        .replace_values("country", {"UK": "GB"})
        .default_values({"country": "DE"})
        .defaults_by({"ship_to": "bill_to"})
        .add_field("email", lambda row: row["email"].lower())
    )


def fix(row: ff.Row) -> ff.Row:
    cells = {name: cell for name, cell in row.items() if not name.startswith("rejection_")}
    return cells | FIXES.get(row["ID"], {})


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    export, customers, failed = (folder / f"{n}.csv" for n in ("export", "customers", "failed"))
    export.write_text(EXPORT, encoding="utf-8")

    # original=True keeps failed rows as they were read, so the same steps can take them again.
    first = ff.csv(export).apply(clean).unique("email").save(customers)
    print(first.on_rejection(failed, only=ff.FAILED, original=True).go())
    for row in ff.csv(failed):
        print(f"line {row['rejection_line']}: {row['rejection_reason']}")

    # A run may replace its own inputs: they change only once it has succeeded.
    fixed = ff.csv(failed).add_step(fix).apply(clean)
    second = ff.csv(customers).concat(fixed).unique("email").save(customers)
    print(second.on_rejection(folder / "still-failed.csv", only=ff.FAILED, original=True).go())


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "data/customers"))
