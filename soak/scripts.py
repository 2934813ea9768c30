"""SQL scripts, cut by us and by the databases: python -m soak.scripts [SECONDS [SEED]]

A script that we run a statement at a time must do what it does when the database gets it whole.
"""

import re
import sqlite3
import sys
from contextlib import closing
from functools import partial

import psycopg
import sqlalchemy

import fanfold as ff
from fanfold.databases.scripts import run_script, split
from soak.fuzz import fuzz
from tests.servers import postgresql_server

NOISE = [*";;;''\"\\`[]()$%?\n\r é€\xa0", "--", "/*", "*/", "$$", "$a$", "E'", " end", " begin "]
#: <name> is one of a name's forms, a space is any gap, and ~ is noise.
COMMON = {
    "gap": [" "] * 12 + ["\n", "\r\n", "\t", "\f", "/**/", "/*~*/", "--~\n", "--~\r"],
    "value": ["'~'", "'~'", "'a'';'", "(<value>)", "<value>||<value>", "(select <value> as <name>)"]
    + ["case when true then <value> end", "'a\\'"],
    "name": ['"a~"', "a$b$", "€$$", "é$a$", "atomic", "trigger", "e"],
    "insert": ["insert into t values (<value>)"],
    "statement": ["<insert>"] * 5
    + ["", "select <value> as <name>", "create table u# (<name> int)"]
    + ["create view u# as select begin atomic from (select 1 as begin) s"]
    + ["savepoint s; <insert>; rollback to s; release s"],
}
SQLITE = {
    "name": ["[a~]", "`a~`", "end"],
    "statement": ["create trigger g# after insert on t begin <insert>; select <value>; end"] * 2
    + ["explain create temp trigger g# before delete on t begin select 1 as end; end"],
}
POSTGRESQL = {
    "gap": ["/*~/*~*/~*/"],
    "value": ["$$~$$", "$a$~$a$", "$€$~$€$", "$A1$~$a1$~$A1$", "E'~'", "e'\\';'", "U&'a;'"]
    + ["'a'\n'~'", "E'a'<break>'\\';'", "name'a\\'"]
    + ["(select case when true then atomic end from (select '' as atomic) s)"],
    "break": ["\n", "\r", "\t--~\n", "\n--~\n\t"],
    "routine": ["function f#() returns text", "or replace procedure f#(begin int)"],
    "statement": ["create <routine> language sql begin atomic <insert>; select <value>; end"] * 2
    + ["create procedure f#() language sql begin atomic end", "do $x$ begin <insert>; end $x$"]
    + ["create function f#() returns text return <value>", "select 1 end"]
    + ["create table u# (a int); create rule r as on insert to u# do (<insert>; <insert>)"],
}
ENDINGS = {("BEGIN",), ("COMMIT",), ("END",), ("ROLLBACK",)}
UNBOUND = "a parameter has no value"  # which we refuse, and `executescript` takes for NULL


def generate(rng):
    backend, own = rng.choice([("sqlite", SQLITE), ("postgresql", POSTGRESQL)])
    forms = {name: COMMON.get(name, []) + own.get(name, []) for name in COMMON | own}

    def part(match):
        if match[0] == "~":
            return "".join(rng.choices(NOISE, k=rng.randint(0, 2)))
        return expand(rng.choice(forms[match[1] or "gap"]))

    def expand(form):
        return form if form == " " else re.sub("<([a-z]+)>|[ ~]", part, form)

    pieces = []
    for number in range(rng.randint(1, 4)):
        pieces += [expand("<gap><statement><gap>").replace("#", str(number)), ";"]
    if rng.random() < 0.3:
        pieces.pop()
    if rng.random() < 0.2:
        extra = rng.choice([*NOISE, "begin ", "commit\n", "end "])
        pieces.insert(rng.randint(0, len(pieces)), extra)
    return {"backend": backend, "pieces": pieces}


def check_cuts(script):
    """Whether or not it is valid, SQLite calls each statement complete, and no start of one."""
    statements = [statement.text for statement in split(script, "sqlite")]
    assert all(map(sqlite3.complete_statement, statements[:-1])), "cut too early"
    starts = (text[: end.end()] for text in statements for end in re.finditer(";(?!\\Z)", text))
    assert not any(map(sqlite3.complete_statement, starts)), "cut too late"


def effect(engine, run):
    """The rows and the objects that a script leaves, or None if it fails."""
    sqlite = engine.name == "sqlite"
    objects = "select name from sqlite_master"
    if not sqlite:
        objects = "select relname from pg_class where oid > 16383 and relkind in ('r', 'v') union "
        objects += "select proname from pg_proc where oid > 16383"
    with engine.connect() as connection:
        if sqlite:
            connection.exec_driver_sql("create table t (v text)")
        connection.exec_driver_sql("select 1")
        try:
            run(connection)
        except (ff.Error, sqlite3.Error, psycopg.Error) as error:
            return UNBOUND if "number of bindings" in str(error) else None
        queries = ("select v from t order by 1", f"{objects} order by 1")
        return [connection.exec_driver_sql(query).all() for query in queries]


def run_whole(script, connection):
    raw = connection.connection.driver_connection
    if connection.engine.name == "sqlite":
        raw.executescript(script)
        return
    with closing(raw.execute(script)) as cursor:
        count = len([*cursor.results()]) if cursor.statusmessage else 0
    assert len([*split(script, "postgresql")]) == count, f"PostgreSQL finds {count} statements"


def check(engines, backend, pieces):
    script = re.sub(r"/\*\Z", "/* ", "".join(pieces))  # to SQLite, a last "/*" is no comment
    if backend == "sqlite":
        check_cuts(script)
    if any(statement.words in ENDINGS for statement in split(script, backend)):
        return "not run"  # whole, it would end our transaction
    want = effect(engines[backend], partial(run_whole, script))
    got = effect(engines[backend], lambda connection: run_script(connection, script, "a.sql"))
    if got == UNBOUND:
        return UNBOUND
    assert got == want, f"got {got}, expected {want}"
    return f"{'invalid' if want is None else 'valid'} in {backend}"


if __name__ == "__main__":
    with postgresql_server() as url:
        with psycopg.connect(url) as first:
            first.execute("create table t (v text)")
        engines = {
            "sqlite": sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.NullPool),
            "postgresql": sqlalchemy.create_engine(url.replace(":", "+psycopg:", 1)),
        }
        sys.exit(fuzz(generate, partial(check, engines)))
