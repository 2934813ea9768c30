"""SQL scripts are cut where the database would cut them."""

import pytest

import fanfold as ff
from fanfold.databases.database import Database
from fanfold.databases.scripts import run_script


def run(url, script):
    with Database(url).connect() as connection:
        rows = run_script(connection, script, "load.sql")
        connection.commit()
    return rows


def values(url):
    return [row["v"] for row in ff.sql(url, "select v from t order by v")]


def test_quotes_comments_and_marks_stay_text(database):
    script = """;; create table t (v text, "a;'" text); -- it's; a comment
        /* so; is 'this */ insert into t (v) values ('a;''b'), ('c 100% :name ? %s');
        insert into t (v) values ('d -- e /* \\') -- no semicolon"""
    assert run(database, script) == 3
    assert values(database) == ["a;'b", "c 100% :name ? %s", "d -- e /* \\"]


def test_sqlite_triggers():
    script = """create table t (v); create table [u;] (`v;`);
        create trigger copy after insert on [u;] begin
            insert into t values (case when 1 then 1 end); insert into t values (2);
        end; insert into [u;] values (0); /* the end"""
    run("sqlite:///a.db", script)
    assert values("sqlite:///a.db") == [1, 2]


def test_postgresql_bodies(postgresql):
    script = r"""create table t (v text); create table u (a$b$ int); /* a /* b; */ c; */
        do $x$ begin insert into t values ($$1;$$); end $x$;
        create function f() returns text begin atomic
            insert into t values ('2'); select case when true then '3' end;
        end;
        create rule r as on insert to u do also
            (insert into t values ('4'); insert into t values (E'5''\';'));
        insert into t values (f()); insert into u values (1); select 1 / 0"""
    with pytest.raises(ff.Error, match="line 8, statement 8 .*division by zero"):
        run(postgresql, script)
    run(postgresql, script.removesuffix("/ 0"))
    assert values(postgresql) == ["1;", "2", "3", "4", "5'';"]
    with pytest.raises(ff.Error, match="unterminated"):
        run(postgresql, "select 1; /* a /* b */ delete from t;")


@pytest.mark.parametrize("last", ["insert into nowhere values (1)", "rollback", "select 'a\0'"])
def test_a_failure_names_its_place_and_leaves_nothing(database, last):
    with pytest.raises(ff.Error, match=rf"load.sql, line 3, statement 4 \(.{last[:6]}"):
        run(database, f"begin; create table t (v int);\ncommit;\n{last};")
    run(database, "create table t (v int)")


@pytest.mark.parametrize(
    "statement",
    [
        "select 1 -- a carriage return ends this\r",
        "select E'a' -- it's continued\n '\\';'",
        "select 1 as €$$",
        "select $€$ ;' $€$",
        "create view w as select begin atomic from (select 1 as begin) s",
        "create procedure p() begin atomic end",
        "create or replace function f(atomic int) returns int begin atomic"
        " select case when true then atomic end; end",
    ],
)
def test_postgresql_statements_end_where_it_ends_them(postgresql, statement):
    script = f"create table t (v text); {statement}; insert into t values (';'), ('b')"
    assert run(postgresql, script) == 2


@pytest.mark.parametrize("word", ["begin", "BEGIN TRANSACTION", "commit", "end"])
def test_a_statement_is_never_left_out_with_the_begin_before_it(database, word):
    with pytest.raises(ff.Error, match="semicolon missing"):
        run(database, f"create table t (v int); {word}\ninsert into t values (1);")


@pytest.mark.parametrize(
    "begin",
    [
        "begin immediate transaction one",
        "start transaction isolation level serializable, read write",
    ],
)
def test_a_long_begin_is_left_out(database, begin):
    assert (
        run(database, f"{begin}; create table t (v int); insert into t values (1); end work") == 1
    )
