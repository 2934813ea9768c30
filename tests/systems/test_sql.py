import datetime as dt
import enum
import math
import uuid
from decimal import Decimal

import polars as pl
import pytest
import sqlalchemy as sa

import fanfold as ff
from fanfold.sinks import Sql
from tests.servers import PASSWORD
from tests.support import exactly, python, script

WAYS = ("column", "value")
NOON, EAST = dt.datetime(2024, 1, 2, 12), dt.timezone(dt.timedelta(hours=2))
TYPED = {
    "text": 'a "b", \\N\t\n\\.\r',
    "blank": "",
    "zip": "007",
    "int": -(2**63),
    "float": 0.1 + 0.2,
    "whole": 2.0,
    "bool": True,
    "money": Decimal("1.50"),
    "fine": Decimal("1234567890.12345"),
    "date": dt.date(2024, 2, 29),
    "datetime": dt.datetime(2024, 2, 29, 1, 2, 3, 4),
    "instant": dt.datetime(2024, 2, 29, 1, 2, tzinfo=dt.UTC),
    "time": dt.time(1, 2, 3),
    "duration": dt.timedelta(days=-1, microseconds=5),
    "bytes": b"\0\xff",
    "uuid": uuid.UUID(int=7),
    "json": {"a": [1, None, "é"]},
}


def engine(url):
    return sa.create_engine(url, poolclass=sa.NullPool)


def execute(url, *statements):
    with engine(url).begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def tables(url):
    return sorted(sa.inspect(engine(url)).get_table_names())


def stored(url, table="t"):
    return ff.sql(url, f"select * from {table} order by 1").to_list()


def load(rows, sink, **options):
    """Gives the line, category and reason of each row that failed."""
    failed = []
    source = ff.rows(rows, **options).save(sink)
    stats = source.on_rejection(lambda p: p.save(failed.append)).go(max_errors=math.inf)
    assert stats.loaded == stats.results[0]["rows"] == len(rows) - len(failed)
    return {r["rejection_line"]: (r["rejection_category"], r["rejection_reason"]) for r in failed}


def boom(row):
    raise RuntimeError("boom")


@pytest.mark.parametrize("block_size", [1, 100])
def test_types_survive_even_after_a_row_of_none(database, block_size):
    rows = [{"id": 1, **dict.fromkeys(TYPED)}, {"id": 2, **TYPED}]
    assert not load(rows, Sql(database, "t"), block_size=block_size)
    assert not load([{"id": 3, **TYPED}], Sql(database, "t"))
    back = stored(database)
    assert back == [*rows, {"id": 3, **TYPED}]
    for row in back[1:]:
        assert [type(row[name]) for name in TYPED] == list(map(type, TYPED.values()))
        assert str(row["money"]) == "1.50"


def test_columns_load_as_dicts_do(database):
    names = ["text", "blank", "int", "float", "bool", "date", "datetime"]
    rows = [{"id": n, **{k: TYPED[k] if n % 2 else None for k in names}} for n in range(200)]
    ff.rows(pl.DataFrame(rows)).save(Sql(database, "t")).go()
    assert exactly(stored(database)) == exactly(rows)


@pytest.mark.parametrize("block_size", [1, 2, 100])
def test_a_new_table_widens_and_gains_columns(database, block_size):
    rows = [
        {"id": 1, "a": 1, "b": 2**60 + 1, "c": 0.1 + 0.2},
        {"id": 2, "a": 2.5, "b": 0.5, "c": Decimal("0.1")},
        {"id": 3, "a": "007"},
        {"id": 4, "a": "", "b": 10**20, "late": dt.date(2024, 1, 2)},
    ]
    failed = load(rows, Sql(database, "t", key="id"), block_size=block_size)
    assert list(failed) == [3] and "'007'" in failed[3][1] and "types=" in failed[3][1]
    assert [list(row.values()) for row in stored(database)] == [
        [1, 1.0, 2**60 + 1, Decimal("0.30000000000000004"), None],
        [2, 2.5, Decimal("0.5"), Decimal("0.1"), None],
        [4, None, 10**20, None, dt.date(2024, 1, 2)],
    ]


def test_decimals_compare_as_numbers(database):
    load([{"price": Decimal(text)} for text in ("9.50", "100.25")], Sql(database, "t"))
    found = ff.sql(database, "select price from t where price > :p", {"p": Decimal("10.5")})
    assert found.to_list() == [{"price": Decimal("100.25")}]


@pytest.mark.parametrize("as_frame", [False, True])
def test_a_row_that_breaks_a_constraint_is_one_failed_row(database, as_frame):
    execute(
        database,
        "create table parent (id int primary key)",
        "insert into parent values (1)",
        "create table t (id int primary key, qty int not null check (qty > 0),"
        " parent int references parent)",
    )
    rows = [{"id": n, "qty": 1, "parent": 1} for n in range(1, 3001)]
    rows[0]["qty"], rows[1499]["id"], rows[1500]["qty"], rows[2999]["parent"] = None, 7, 0, 9
    failed = load(pl.DataFrame(rows) if as_frame else rows, Sql(database, "t"), block_size=2000)
    assert {line: verdict[0] for line, verdict in failed.items()} == {
        1: "MISSING_DATA",
        1500: "RUNTIME_ERROR",
        1501: "RUNTIME_ERROR",
        3000: "RUNTIME_ERROR",
    }
    assert stored(database) == [row for n, row in enumerate(rows, 1) if n not in failed]


def test_values_that_a_database_would_change_fail(database):
    execute(database, "create table t (day date, x float8, s text)")
    rows = [{"s": "\ud800"}, {"x": 2**53 + 1}, {"s": "fine"}]
    if database.startswith("sqlite"):
        rows += [{"x": math.nan}]
    else:
        rows += [{"day": dt.datetime(2024, 1, 1, 12)}, {"s": "a\0"}, {"x": "n/a"}]
    assert len(load(rows, Sql(database, "t"))) == len(rows) - 1
    assert stored(database) == [{"day": None, "x": None, "s": "fine"}]


@pytest.mark.parametrize("form", ["list", "frame", "mixed"])
def test_a_database_never_guesses_what_text_means(database, form):
    execute(database, "create table t (day date, at timestamp, n bigint)")
    good = {"day": "2024-04-03", "at": "2024-04-03 10:00", "n": "1000"}
    bad = [{"day": "03/04/2024"}, {"day": "3.4.24"}, {"at": "03-04-2024 10:00"}, {"n": "1.000"}]
    bad = bad[-1:] if database.startswith("sqlite") else bad  # which keeps such dates as typed
    rows = [good | each for each in [{}, *bad]]
    if form == "mixed":
        rows[0] = {"day": dt.date(2024, 4, 3), "at": dt.datetime(2024, 4, 3, 10), "n": 1000}
    source = ff.rows(pl.DataFrame(rows) if form == "frame" else rows)
    stats = source.save(Sql(database, "t")).on_rejection("failed.csv").go()
    assert (stats.loaded, stats.failed) == (1, len(bad))
    assert all("convert it first" in row["rejection_reason"] for row in ff.csv("failed.csv"))


def test_text_goes_into_a_declared_table(database):
    execute(database, "create table t (id int, qty int, note text default 'none')")
    load([{"ID": "1", "Qty": ""}, {"ID": "2", "Qty": "5", "note": None}], Sql(database, "t"))
    assert stored(database) == [
        {"id": 1, "qty": None, "note": "none"},
        {"id": 2, "qty": 5, "note": None},
    ]
    with pytest.raises(ff.SinkError, match="no column 'qyt'. Did you mean 'qty'"):
        load([{"qyt": 1}], Sql(database, "t"))
    load(
        [{"id": 3, "x": 1}, {"id": 4, "x": 1.5}], Sql(database, "t", add_columns=True), block_size=1
    )
    assert exactly([row["x"] for row in stored(database)]) == "[None, None, 1.0, 1.5]"


@pytest.mark.parametrize("count", [3, 300])
def test_upsert(database, count):
    load([{"id": n, "a": "old", "b": "old"} for n in range(count)], Sql(database, "t", key="id"))
    sink = Sql(database, "t", "upsert", "id", keep_on_null=["a"])
    assert not load([{"id": n, "a": None, "b": None} for n in range(1, count + 1)], sink)
    failed = load([{"id": 0, "b": "first"}, {"id": 0, "b": "last"}, {"id": None, "b": "x"}], sink)
    assert failed == {3: ("MISSING_DATA", "the key id is empty")}
    assert stored(database) == [
        {"id": 0, "a": "old", "b": "last"},
        *({"id": n, "a": "old", "b": None} for n in range(1, count)),
        {"id": count, "a": None, "b": None},
    ]
    with pytest.raises(ff.SinkError, match="unique index"):
        load([{"b": "x"}], Sql(database, "t", "upsert", "b"))


@pytest.mark.parametrize("mode", ["append", "upsert"])
def test_names_never_become_sql(database, mode):
    names = ['a"); drop table keep; --', "%s", ":x", "?", "$1", "select", "{0}", "é 'q'"]
    execute(database, "create table keep (a int)")
    row, table = dict.fromkeys(names, "v"), 't"; %(x)s'
    for _ in range(2):
        assert not load([row], Sql(database, table, mode, names[0] if mode == "upsert" else None))
    query = sa.select(sa.text("*")).select_from(sa.table("copy"))
    with engine(database).begin() as connection:
        connection.connection.driver_connection.execute('alter table "t""; %(x)s" rename to copy')
    assert ff.sql(database, query).to_list()[0] == row
    assert tables(database) == ["copy", "keep"]


def test_a_failure_undoes_every_sink_and_its_ddl(database):
    load([{"id": 1}], Sql(database, "old"))
    sinks = Sql(database, "old", "replace"), Sql(engine(database), "new")
    with pytest.raises(ff.SinkError, match="boom"):
        ff.rows([{"id": 2, "more": 1}]).save(*sinks, boom).go()
    assert (tables(database), stored(database, "old")) == (["old"], [{"id": 1}])
    ff.rows([{"id": 2}]).save(*sinks).go()
    assert stored(database, "old") == stored(database, "new") == [{"id": 2}]


def test_sinks_share_a_transaction(database):
    execute(
        database,
        "create table parent (id int primary key)",
        "create table t (id int references parent)",
    )
    ff.rows([{"id": 1}]).save(Sql(database, "parent"), Sql(database, "t")).go()
    assert stored(database) == [{"id": 1}]


@pytest.mark.parametrize("commits", [False, True])
def test_joins_the_callers_transaction(database, commits):
    with engine(database).connect() as connection:
        transaction = connection.begin()
        load([{"id": 1}], Sql(connection, "t"))
        with pytest.raises(ff.SinkError):
            ff.rows([{"id": 2}]).save(Sql(connection, "t"), Sql(connection, "u"), boom).go()
        assert stored(connection) == [{"id": 1}]
        assert tables(database) == []
        transaction.commit() if commits else transaction.rollback()
    assert tables(database) == ["t"] * commits


@pytest.mark.parametrize("options", [{}, {"isolation_level": "AUTOCOMMIT"}])
def test_commits_on_a_connection_with_no_transaction(database, options):
    with engine(database).execution_options(**options).connect() as connection:
        load([{"id": 1}], Sql(connection, "t"))
        with pytest.raises(ff.SinkError):
            ff.rows([{"id": 2}]).save(Sql(connection, "t"), boom).go()
    assert stored(database) == [{"id": 1}]


def test_replaces_the_table_that_it_reads(database):
    load([{"id": n} for n in range(3000)], Sql(database, "t"))
    doubled = ff.sql(database, "select * from t").spread(
        lambda p: p.add_field("twice", lambda row: row["id"] * 2), executor="thread"
    )
    doubled.save(Sql(database, "t", "replace")).go()
    assert stored(database) == [{"id": n, "twice": n * 2} for n in range(3000)]


@pytest.mark.parametrize("survives", [False, True])
def test_rejections_in_the_same_database_are_kept(database, survives):
    pipeline = ff.rows([{"qty": "1"}, {"qty": "n\0a"}]).as_int("qty").save(Sql(database, "t"))
    pipeline = pipeline.on_rejection(Sql(database, "bad"))
    if survives:
        pipeline.go()
    else:
        with pytest.raises(ff.RowError):
            pipeline.go(max_errors=0)
    assert tables(database) == ["bad", *["t"] * survives]
    assert [(r["qty"], r["rejection_line"]) for r in stored(database, "bad")] == [("n\\x00a", 2)]


def test_no_rows_make_an_empty_table(database):
    ff.rows([{"id": 1}]).filter(id=2).save(Sql(database, "t", types={"id": "int"})).go()
    load([{"id": "3"}], Sql(database, "t"))
    assert stored(database) == [{"id": 3}]


def test_refused_inside_spread():
    with pytest.raises(ff.UsageError, match="Save after the spread"):
        ff.rows([{"a": 1}]).spread(lambda p: p.save(Sql("sqlite://", "t")), executor="thread").go()


def test_parameters_are_bound(database):
    load([{"id": n, "name": name} for n, name in enumerate(["a", "b'--", "c"])], Sql(database, "t"))
    query = "select id, id, '1:2' as x from t where name = :name or id in :ids order by 1"
    rows = ff.sql(database, query, {"name": "b'--", "ids": (2, 9)}).to_list()
    assert rows == [{"id": n, "id_2": n, "x": "1:2"} for n in (1, 2)]
    with pytest.raises(ff.SourceError, match="nope") as caught:
        ff.sql(database, "select nope from t where name = :n", {"n": "hush"}).go()
    assert "hush" not in str(caught.value)


def test_an_endless_query_streams(database):
    execute(database, "create table t (id int)")
    query = "with recursive c(n) as (select 1 union all select n + 1 from c) select n from c"
    assert ff.sql(database, query).head(2) == [{"n": 1}, {"n": 2}]


def test_a_missing_sqlite_file_is_not_made(tmp_path):
    with pytest.raises(ff.SourceError, match="no database"):
        ff.sql("sqlite:///typo.db", "select 1").go()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("password", ["hush-hush", "hush@hush", "a@hush/hush", "a@hush?hush"])
def test_a_wrong_password_is_not_shown(postgresql, password):
    url = postgresql.replace(PASSWORD, password)
    for run in (lambda: stored(url), lambda: load([{"a": 1}], Sql(url, "t"))):
        with pytest.raises(ff.Error, match="password") as caught:
            run()
        assert "hush" not in f"{caught.value} {caught.value.stats}"


@pytest.mark.parametrize("side", ["source", "sink"])
def test_a_cut_connection_leaves_the_old_output(postgresql, side):
    load([{"n": 0}], Sql(postgresql, "t"))

    def cut(row):
        if row["n"] == 50:
            wanted = "FETCH" if side == "source" else "RELEASE"
            execute(
                postgresql,
                "select pg_terminate_backend(pid, 5000) from pg_stat_activity"
                f" where starts_with(query, '{wanted}')",
            )
        return row

    numbers = ff.sql(postgresql, "select generate_series(1, 100000) as n").add_step(cut)
    with pytest.raises(ff.SourceError if side == "source" else ff.SinkError, match="connection"):
        numbers.save(Sql(postgresql, "t", "replace" if side == "sink" else "append")).go()
    assert stored(postgresql) == [{"n": 0}]


def test_a_deferred_constraint_fails_before_any_file_is_published(postgresql, tmp_path):
    execute(postgresql, "create table t (id int unique deferrable initially deferred)")
    with pytest.raises(ff.SinkError, match="duplicate key"):
        ff.rows([{"id": 1}] * 2).save("out.csv", Sql(postgresql, "t")).go()
    assert not list(tmp_path.iterdir())


def test_postgresql_arrays_and_long_names(postgresql):
    execute(postgresql, "create table t (tags text[])")
    load([{"tags": ['a,"b', None]}], Sql(postgresql, "t", schema="public"))
    assert stored(postgresql) == [{"tags": ['a,"b', None]}]
    with pytest.raises(ff.SinkError, match="63 bytes"):
        load([{"é" * 32: 1}], Sql(postgresql, "u"))


@pytest.mark.parametrize("block_size", [1, 150])
def test_an_upsert_goes_on_after_a_column_widens(database, block_size):
    rows = [{"id": n % 160, "x": n if n < 150 else n + 0.5} for n in range(300)]
    assert not load(rows, Sql(database, "t", "upsert", "id"), block_size=block_size)
    assert stored(database) == sorted(rows[140:], key=lambda row: row["id"])


def test_a_long_decimal_is_exact_or_fails_and_never_sorts_wrongly(database):
    numbers = [Decimal(1) / 3, Decimal(5), 2**70]
    failed = load([{"x": x} for x in numbers], Sql(database, "t"))
    on_sqlite = database.startswith("sqlite")
    assert list(failed) == ([1, 3] if on_sqlite else [])
    assert all("types=" in reason for _, reason in failed.values())
    found = ff.sql(database, "select x from t where x > :p order by x", {"p": Decimal(4) / 3})
    assert [row["x"] for row in found] == numbers[1 : 2 if on_sqlite else 3]
    assert not load([{"x": x} for x in numbers], Sql(database, "u", types={"x": "text"}))
    assert [row["x"] for row in stored(database, "u")] == sorted(map(str, numbers))


def test_a_long_decimal_that_was_stored_as_bytes_reads_back():
    url = "sqlite:///a.db"
    execute(url, "create table t (x decimal)", f"insert into t values (cast('{2**70}' as blob))")
    assert stored(url) == [{"x": 2**70}]


def test_a_long_decimal_in_a_column_of_another_type(database):
    execute(database, "create table t (x float8, n bigint)")
    assert list(load([{"x": Decimal(1) / 3}, {"n": 2**70}], Sql(database, "t"))) == [2]
    assert stored(database) == [{"x": 1 / 3, "n": None}]


def test_a_missing_table(database):
    execute(database, "create table t (id int)")
    with pytest.raises(ff.SourceError, match="typo"):
        stored(database, "typo")


def test_ctrl_c_ends_a_long_sqlite_query():
    job = """
    import os, sqlalchemy as sa, subprocess
    engine = sa.create_engine("sqlite://")
    def interrupt_soon():
        subprocess.Popen(["sh", "-c", f"sleep 0.2; kill -INT {os.getpid()}"])
    sa.event.listen(engine, "before_cursor_execute", lambda *_: interrupt_soon())
    endless = "with recursive c(n) as (select 1 union all select n + 1 from c) select max(n) from c"
    try:
        ff.sql(engine, endless).go()
    except KeyboardInterrupt:
        print("interrupted")
    """
    assert python(script(job), timeout=60).stdout == "interrupted\n"


def test_a_run_replaces_a_table_once(database):
    def each(modes):
        rows = ff.rows([{"id": n, "mode": mode} for n, mode in enumerate(modes)])
        rows.exchange(lambda r: ff.rows([r]).select("id").save(Sql(database, "t", r["mode"]))).go()

    load([{"id": 9}], Sql(database, "t"))
    each(["replace", "replace"])
    with pytest.raises(ff.UsageError, match="same mode"):
        each(["append", "replace"])
    assert stored(database) == [{"id": 0}, {"id": 1}]


@pytest.mark.parametrize("last", ["0.1", "1234567890.1234500000"])
def test_dates_and_decimals_are_stored_alike_by_column_and_by_value(database, last):
    text = "money,day,at\n,,\n1.50,0001-01-01,2024-01-02 03:04\n-0.00,9999-12-31,0999-01-02\n"
    text += f"999999999999999,2024-02-29,2024-01-02 03:04:05.120\n{last},,\n7.0,,\n"
    with open("cells.csv", "w") as file:
        file.write(text)
    rows = ff.csv("cells.csv", block_size=1 << 20).as_decimal("money")
    rows = rows.as_date("day").as_datetime("at")
    rows.save(Sql(database, "by_column")).go()
    ff.rows(rows.to_list()).save(Sql(database, "by_value")).go()
    with sa.create_engine(database, poolclass=sa.NullPool).connect() as connection:
        stored = [connection.exec_driver_sql(f"SELECT * FROM by_{way}").all() for way in WAYS]
    assert exactly(stored[0]) == exactly(stored[1])
    assert (
        len({exactly(ff.sql(database, f"SELECT * FROM by_{way}").to_list()) for way in WAYS}) == 1
    )


def forms(values):
    """The same cells as a list, as a column, and among values of another type."""
    rows = [{"id": n, "x": value} for n, value in enumerate(values)]
    return rows, pl.DataFrame(rows), [*rows, {"id": len(rows), "x": b""}]


def check_refused(database, declared, kept, refused, reason):
    execute(database, f"create table t (id int, x {declared})")
    for rows in forms([*refused, *kept]):
        failed = load(rows, Sql(database, "t", "replace"))
        failed.pop(len(refused) + len(kept) + 1, None)
        assert list(failed) == list(range(1, len(refused) + 1))
        assert all(reason in why for _, why in failed.values())


ZONES = ["T10:00+02:00", " 10:00:00.5 -0030", "T1000+02", " 10:00 EST", " 1:00pm Asia/Tokyo"]
ZONES += [" 10:00 UTC+2", " 100000+02"]
NO_ZONES = ["", "T10:00", "T10:00:00Z", " 10:00+00:00", " 10:00 UTC", " 1:05 PM", "T100000"]
TIMES = [" 10:00", "T00:00:01", " 00:10", " 12:00 pm", " 12:01am", "T1000", " 00:00:00.5"]
MIDNIGHTS = ["", " 00:00", "T00:00:00.000+02:00", " 0:00", " 12:00:00 AM", "T000000"]


@pytest.mark.parametrize("domain", [False, True])
@pytest.mark.parametrize(
    ("declared", "kept", "refused", "reason"),
    [
        ("timestamp", NO_ZONES, ZONES, "drop the time zone"),
        ("timestamptz", NO_ZONES + ZONES, [], ""),
        ("date", MIDNIGHTS, TIMES, "drop the time of day"),
    ],
)
def test_postgresql_drops_no_part_of_a_time(postgresql, domain, declared, kept, refused, reason):
    execute(postgresql, f"create domain own as {declared}")
    kept, refused = (["2024-01-02" + time for time in times] for times in (kept, refused))
    kept += ["Jan 2 2024", "20240102", "Tue Jan 2 00:00:00 2024"]
    check_refused(postgresql, "own" if domain else declared, kept, refused, reason)


@pytest.mark.parametrize(
    ("declared", "kept", "refused", "reason"),
    [
        ("money", ["1.50", "$1,234.50", "1,000"], ["1,50", "1.234,50", "1,5", "0,1234"], "comma"),
        ("name", ["a" * 63, "é" * 31], ["a" * 64, "é" * 32, "😀" * 16], "63 bytes"),
        ('"char"', ["a"], ["ab", "é"], "one byte"),
    ],
)
def test_postgresql_types_that_would_take_any_text(postgresql, declared, kept, refused, reason):
    check_refused(postgresql, declared, kept, refused, reason)


def test_postgresql_times_of_day_and_mixed_lists(postgresql):
    refused = ["10:00+02", "10:00 CET", "2024-01-02 10:00", "2024-01-02T10:00"]
    check_refused(postgresql, "time", ["10:00", "1:05:06.5 pm", "10:00Z"], refused, "would drop")
    execute(postgresql, "alter table t add tags int[]")
    rows = [{"x": dt.time(1, tzinfo=EAST)}, {"tags": [1, 2.5]}, {"tags": [1]}]
    assert list(load(rows, Sql(postgresql, "t"))) == [1, 2]


LONG = ["89014103211118510720", " -12345678901234567.89", "1e999", "1.23456789012345678e3"]


@pytest.mark.parametrize(
    ("declared", "kept", "refused", "reason"),
    [
        ("bigint", [str(2**63 - 1), str(-(2**63)), "1e3", "n/a"], LONG, "15 digits"),
        ("decimal(30, 2)", ["1.5000000000000000000", "0.30000000000000004"], LONG, "15 digits"),
        ("string", ["a7", "7", "0"], ["007", "1.50", "+49", "1e3"], "declare it TEXT"),
        ("text", [*LONG, "007"], [], ""),
    ],
)
def test_sqlite_loses_no_digit_of_a_text(declared, kept, refused, reason):
    check_refused("sqlite:///a.db", declared, kept, refused, reason)


def test_what_only_looks_like_a_parameter_and_empty_lists(database):
    execute(database, "create table t (id int)")
    query = """select '{"a":1}' as "j :k" /* :b */ where 'x' not in :none -- :c
        and not 'x' in :none and 1 in :some"""
    found = ff.sql(database, query, {"none": [], "some": [1], "unused": [2]})
    assert found.to_list() == [{"j :k": '{"a":1}'}]
    with pytest.raises(ff.SourceError, match="value is required.*'id'"):
        ff.sql(database, "select 'a', :id, 'b'").go()


def test_reads_through_an_engine_or_connection_that_autocommits(database):
    load([{"id": 1}], Sql(database, "t"))
    own = sa.create_engine(database, isolation_level="AUTOCOMMIT")
    assert stored(own) == [{"id": 1}]
    with own.connect() as connection:
        assert stored(connection) == [{"id": 1}]
        connection.exec_driver_sql("delete from t")
    own.dispose()
    assert stored(database) == []


def test_a_query_undoes_nothing_that_its_reader_writes(database):
    load([{"id": n} for n in range(40)], Sql(database, "t"))
    execute(database, "create table copy (id int)")
    with engine(database).connect() as connection:
        for row in ff.sql(connection, "select * from t"):
            connection.execute(sa.text("insert into copy values (:id)"), row)
        connection.commit()
    assert stored(database, "copy") == stored(database)


@pytest.mark.parametrize("domain", ["", "of the item", "of the array"])
@pytest.mark.parametrize(
    ("declared", "kept", "refused"),
    [
        ("date", NOON.date(), [NOON, "2024-01-02 12:00", "03/04/2024"]),
        ("timestamp", NOON, [NOON.replace(tzinfo=EAST), "2024-01-02 12:00+02"]),
        ("time", NOON.time(), [NOON, dt.time(1, tzinfo=EAST), "10:00 CET"]),
        ("float8", 0.5, [2**60 + 1]),
        ("name", "a", ["a" * 64]),
    ],
)
def test_an_array_cuts_no_item(postgresql, domain, declared, kept, refused):
    execute(postgresql, f"create domain own as {declared}{'[]' * ('array' in domain)}")
    execute(postgresql, "create domain again as own")
    column = {"": f"{declared}[]", "of the item": "again[]", "of the array": "again"}[domain]
    execute(postgresql, f"create table t (x {column})")
    bad = [form for v in refused for form in ([v], [None, kept, v], [[kept], [v]])]
    for text in (v for v in refused if isinstance(v, str)):
        bad += [f'{{"{kept}","{text}"}}', f" [0:1]={{ NULL , {text} }}"]
    good = [[kept, None], f'[0:1]={{"{kept}",NULL}}']
    for size in (1, 99):
        failed = load(
            [{"x": x} for x in bad + good], Sql(postgresql, "t", "replace"), block_size=size
        )
        assert list(failed) == list(range(1, len(bad) + 1))
        assert all("convert" in why or "63 bytes" in why for _, why in failed.values())
    found = ff.sql(postgresql, f"select cast(x as {declared}[]) as x from t")
    assert found.to_list() == [{"x": [kept, None]}] * 2


def test_an_item_of_an_array_is_stored_as_a_column_stores_it(postgresql):
    values = TYPED | {"enum": enum.Enum("Size", {"SMALL": "s"}).SMALL, "null": "NULL"}
    load([values], Sql(postgresql, "t"))
    arrays = ", ".join(f'array["{name}"] as "{name}"' for name in values)
    execute(postgresql, f"create table u as select {arrays} from t")
    assert not load([{name: [value] for name, value in values.items()}], Sql(postgresql, "u"))
    by_column, by_item = ff.sql(postgresql, "select * from u")
    assert exactly(by_item) == exactly(by_column)
