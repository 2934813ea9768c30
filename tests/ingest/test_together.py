"""What a load gives does not depend on where a block of records, or a file, ends."""

import random
from pathlib import Path

import pytest
import sqlalchemy as sa

import fanfold as ff
from fanfold import ingest
from tests.ingest.support import execute, query, scores, write


@pytest.mark.parametrize("kind", ["random", "chain"])
def test_several_tables_take_what_they_would_one_record_at_a_time(database, kind):
    r = random.Random(0)
    records = [(r.randrange(40), r.randrange(40), r.randrange(-2, 5)) for _ in range(60)]
    if kind == "chain":
        records = [(1, 1, -1)] * 30 + [(1, 1, 1), (2, 2, -1), (3, 2, 1)]
    write(
        {
            "ingest.toml": '[templates.t]\ntype="csv"\ntables={a={}, b={}, c={}}',
            "t.csv": "x,y,z\n" + "".join(f"{x},{y},{z}\n" for x, y, z in records),
        }
    )
    execute(
        database,
        "CREATE TABLE a (x INT UNIQUE, y INT, z INT)",
        "CREATE TABLE b (x INT, y INT UNIQUE, z INT)",
        "CREATE TABLE c (x INT, y INT, z INT CHECK (z > 0))",
    )
    kept = []
    for x, y, z in records:
        if z > 0 and all(x != other[0] and y != other[1] for other in kept):
            kept.append((x, y, z))
    ingest.load("t", "t.csv", db=database, max_errors=99)
    for table in "abc":
        assert query(database, f"SELECT * FROM {table} ORDER BY x") == sorted(kept)


def test_a_later_record_takes_the_place_of_one_that_fails_elsewhere(database):
    write({"ingest.toml": '[templates.t]\ntype="csv"\ntables={a={}, b={}, c={}}'})
    write({"t.csv": "id,n\n1,-1\n1,1\n"})
    execute(database, "CREATE TABLE b (id INT UNIQUE)", "CREATE TABLE c (n INT CHECK (n > 0))")
    ingest.load("t", "t.csv", db=database, max_errors=9)
    assert query(database, "SELECT * FROM a") == [("1", "1")]


def test_a_large_upsert_is_written_again_when_a_later_table_refuses_a_row(database):
    write({"ingest.toml": '[templates.t]\ntype="csv"\ntables={a={key="id"}, b={}}'})
    write({"t.csv": "id,n\n" + "".join(f"{n},{n}\n" for n in range(300))})
    execute(database, "CREATE TABLE b (id TEXT, n INT CHECK (n <> 5))")
    ingest.load("t", "t.csv", db=database, max_errors=1)
    assert query(database, "SELECT count(*) FROM a") == [(299,)]


@pytest.mark.parametrize(("source", "held"), [("boss", True), ("id", False)])
def test_a_look_up_in_an_earlier_table_sees_the_whole_file(database, source, held):
    write(
        {
            "ingest.toml": f"""
                [templates.t]
                type = "csv"
                options.block_size = 64
                tables.person = {{ key = "id", columns.id = "id" }}
                [templates.t.tables.link.columns]
                other = {{ lookup = "SELECT id FROM person WHERE id = :value", source = "{source}"}}
            """,
            "t.csv": "id,boss\n" + "".join(f"{n},{(n + 1) % 99}\n" for n in range(99)) + "x,y\n",
        }
    )
    (outcome,) = ingest.load("t", "t.csv", db=database, rejects="bad.csv")
    assert outcome.data_set.rows == 100 - held
    assert [(r["boss"], r["rejection_line"]) for r in ff.csv("bad.csv")] == [("y", "101")] * held
    assert any(step.name == "gather" for step in outcome.stats.steps) == held


@pytest.mark.parametrize(
    ("person", "wanted", "held"),
    [
        ('key = "code", columns = { code = "code", name = "name" }', "name", True),
        ('key = "code", columns = { code = "code" }', "_row", True),
        ('key = "code"', "name", True),
        ('key = "name", columns = { code = "code", name = "name" }', "count(*)", True),
        ('columns = { code = "code" }', "code", True),
        ('key = "code", columns = { code = "code", name = "name" }', "fixed", False),
        ('key = "code"', "code", False),
    ],
)
def test_a_look_up_of_a_records_own_key_at_any_block_size(database, person, wanted, held):
    write({"t.csv": "code,name\n" + "".join(f"c{min(n, 40 - n)},n{n}\n" for n in range(30))})
    found = []
    for size in (16, 1 << 20):
        template = f"""
            [templates.t]
            type = "csv"
            options.block_size = {size}
            tables.person = {{ {person} }}
            [templates.t.tables.link.columns]
            n = "_row"
            seen = {{ lookup = "SELECT {wanted} FROM person WHERE code = :value", source = "code" }}
        """
        write({"ingest.toml": template})
        key = "".join(f", UNIQUE ({n})" for n in ("code", "name") if f'key = "{n}"' in person)
        execute(
            database,
            *(f"DROP TABLE IF EXISTS {table}" for table in ("person", "link")),
            f"CREATE TABLE person (code TEXT, name TEXT, _row INT, fixed INT DEFAULT 7{key})",
        )
        (outcome,) = ingest.load("t", "t.csv", db=database, again=True, max_errors=99)
        found.append(query(database, "SELECT * FROM link ORDER BY n"))
        assert found[0] == found[-1] != []
    assert any(step.name == "gather" for step in outcome.stats.steps) == held


def test_a_dry_run_holds_no_more_locks_for_more_files(postgresql):
    scores(ingest_toml='[templates.t]\ntype="csv"\nschema="schema.csv"\ntables.a.key="id"')
    rows = "".join(f"{n},1,x\n" for n in range(100))
    write({f"many/{n}.csv": f"id,points,zip\n{rows}{100 + n},1,x\n" for n in range(6)})
    engine, locks = sa.create_engine(postgresql, poolclass=sa.NullPool), []

    @sa.event.listens_for(engine, "rollback")
    def count(_):
        locks.extend(query(postgresql, "SELECT count(*) FROM pg_locks WHERE mode ~ 'AccessExcl'"))

    for files in ("many/[01].csv", "many"):
        outcomes = ingest.load("t", files, db=engine, dry_run=True)
    assert [(o.data_set.id, o.data_set.rows) for o in outcomes] == [(n + 1, 101) for n in range(6)]
    assert locks[0] == locks[-1] > (0,)


def test_a_dry_run_that_is_out_of_locks_says_what_to_do(postgresql):
    greedy = "SELECT count(pg_advisory_xact_lock(n)) FROM generate_series(1, 999999) AS n"
    scores(last_sql=greedy + " WHERE {data_set_id} = 2")
    with pytest.raises(ff.Error, match=r"(?s)b.csv.*max_locks_per.*locks for 1 of the 2 files"):
        ingest.load("scores", "in", db=postgresql, dry_run=True)
    assert ingest.data_sets(postgresql) == []


@pytest.mark.parametrize("extension", ["csv", "jsonl.gz"])
def test_rejects_are_on_disk_after_each_file_and_are_seldom_rewritten(extension):
    scores()
    write({f"many/{n:02}.csv": f"id,points\n{n},x\n1,1\n" for n in range(20)})
    path, versions = Path(f"bad.{extension}"), set()

    def check(outcome):
        found = [row["id"] for file in Path().glob("bad*") for row in ff.read(file)]
        assert sorted(map(int, found)) == list(range(outcome.data_set.id))
        versions.add(path.read_bytes())

    ingest.load("scores", "many", rejects=path, report=check)
    assert len(versions) <= 6
    assert list(Path().glob("bad*")) == [path]
    assert [int(row["id"]) for row in ff.read(path)] == list(range(20))
