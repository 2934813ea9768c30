"""examples/customers.py does what it says."""

from pathlib import Path

import fanfold as ff
from tests.support import ROOT, python


def test_fixed_rows_join_the_clean_ones():
    result = python(ROOT / "examples/customers.py", "out")
    assert result.returncode == 0, result.stderr
    assert Path("out/customers.csv").read_text(encoding="utf-8").splitlines() == [
        "id,name,email,phone,country,bill_to,ship_to,joined,credit,newsletter",
        "1,Zoë Müller,zoe@shop.example,0305550101,DE,Berlin,Berlin,2024-01-31,1200.50,true",
        "2,José García,jose@shop.example,5550102,DE,Bonn,Köln,2024-02-15,,false",
        "3,Amara Okafor,amara@shop.example,5550103,GB,Leeds,Leeds,2024-04-03,80,true",
        "5,Léa Dubois,lea@shop.example,5550105,FR,Lyon,Lyon,2024-02-29,15.00,true",
    ]
    assert "line 4: joined: '03/04/2024' is not a date" in result.stdout
    left = [(row["ID"], row["rejection_category"]) for row in ff.csv("out/still-failed.csv")]
    assert left == [("6", "MISSING_DATA")]
