"""pandas' own values in a row: nanoseconds are never dropped, and a missing value is None."""

import datetime as dt
from pathlib import Path

import pytest

import fanfold as ff
from fanfold.sinks import Sql
from tests.systems.test_sql import execute, load, stored

np = pytest.importorskip("numpy")
pd = pytest.importorskip("pandas")

NOON = dt.datetime(2024, 1, 2, 12, 0, 0, 123456)
FINE = pd.Timestamp("2024-01-02 12:00:00.123456789")


def rows_of(*values):
    return [{"id": number, "at": value} for number, value in enumerate(values, 1)]


@pytest.mark.parametrize("missing", [pd.NaT, pd.NA], ids=str)
@pytest.mark.parametrize("name", ["o.csv", "o.jsonl", "o.parquet", "o.xlsx"])
def test_a_file_is_as_with_none(name, missing):
    def saved(empty):
        rows = [{"all": empty, "at": at, "list": [empty, 1]} for at in (empty, NOON)]
        ff.rows(rows).save(name).go()
        return Path(name).read_bytes()

    assert saved(missing) == saved(None)


@pytest.mark.parametrize("block_size", [1, 100])
@pytest.mark.parametrize("missing", [pd.NaT, pd.NA], ids=str)
def test_a_table_is_as_with_none(database, missing, block_size):
    rows = rows_of(missing, pd.Timestamp(NOON), missing)
    assert not load(rows, Sql(database, "t"), block_size=block_size)
    assert stored(database) == rows_of(None, NOON, None)


@pytest.mark.parametrize("nest", [lambda v: v, lambda v: [v], lambda v: {"a": (v,)}])
@pytest.mark.parametrize("zone", [None, "UTC"])
def test_parquet_refuses_nanoseconds(nest, zone):
    fine = FINE.tz_localize(zone)
    rows = rows_of(nest(fine.floor("us")), nest(fine))
    ff.rows(rows[:1]).save("o.parquet").go()
    with pytest.raises(ff.SinkError, match=r"line 2: .*at: .*\.123456789.*nanoseconds.*round"):
        ff.rows(rows).save("o.parquet").go()


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        ("timestamp", FINE),
        ("timestamptz", FINE.tz_localize("UTC")),
        ("timestamp[]", [FINE]),
        ("interval", pd.Timedelta(1500)),
    ],
)
def test_postgresql_fails_the_row(postgresql, declared, value):
    execute(postgresql, f"create table t (id int, at {declared})")
    rounded = [FINE.round("us")] if isinstance(value, list) else value.round("us")
    failed = load(rows_of(rounded, value), Sql(postgresql, "t"))
    assert list(failed) == [2] and "nanoseconds" in failed[2][1]
    assert not load(rows_of(value), Sql(postgresql, "kept", types={"at": "text"}))
    assert any(digits in stored(postgresql, "kept")[0]["at"] for digits in ("456789", "001500"))


@pytest.mark.parametrize("declared", ["date", "datetime", "timestamp", "time"])
def test_sqlite_gives_them_back_as_text(declared):
    url = "sqlite:///test.db"
    execute(url, f"create table t (id int, at {declared})")
    fine, coarse = ("12:00:00.123456789", NOON.time()) if declared == "time" else (FINE, NOON)
    assert not load(rows_of(fine, f"{coarse}000"), Sql(url, "t"))
    assert stored(url) == rows_of(str(fine), coarse)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet", "sqlite:///a.db?table=a"])
def test_numpy_times_in_nanoseconds_are_written_as_times(name):
    def saved(value):
        Path("a.db").unlink(missing_ok=True)
        ff.rows([{"id": 1, "at": value}]).save(name).go()
        return ff.read(name).to_list()

    moment, fine = dt.datetime(2024, 3, 1, 10, 30), "2024-03-01T10:30:00.000000001"
    assert saved(np.datetime64(moment, "ns")) == saved(moment)
    assert saved(np.array([moment, "NaT"], "datetime64[ns]")) == saved([moment, None])
    assert saved(np.timedelta64(90 * 10**9, "ns")) == saved(dt.timedelta(seconds=90))
    assert saved(np.datetime64(fine)) == saved(fine)
