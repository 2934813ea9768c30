"""Databases, HTTP, SFTP, S3 and PGP, each beside its library used directly.

The tests' servers run on loopback, and a contest whose server is not installed is left out. Where
the job moves a file, the peer copies its cells with Polars.
"""

import os
import shutil
from functools import cache, partial

from benchmarks.harness import Contest

TEXT = {"infer_schema": False}


def setting(name):
    """Where `prepare` put a system. An entrant that asks gets no proxy and no real credentials."""
    import json

    for variable, value in json.loads(os.environ["FANFOLD_BENCH_CLIENT"]).items():
        os.environ.pop(variable, None) if value is None else os.environ.update({variable: value})
    return os.environ[f"FANFOLD_BENCH_{name.upper()}"]


def url_of(kind, output):
    return f"sqlite:///{output}.db" if kind == "sqlite" else setting("postgresql")


def engine_of(kind, output):
    """With no table of orders."""
    import sqlalchemy as sa

    engine = sa.create_engine(url_of(kind, output))
    with engine.begin() as connection:
        connection.exec_driver_sql("DROP TABLE IF EXISTS orders")
    return engine


def summarise(engine, output):
    """What was loaded, in little, for the comparison."""
    query = "SELECT count(*), sum(length(customer)), sum(length(note)), max(email) FROM orders"
    with engine.connect() as connection, open(output, "w") as file:
        print(*connection.exec_driver_sql(query).one(), file=file)


def load(kind, source, output):
    import fanfold as ff

    engine = engine_of(kind, output)
    ff.csv(source).save(ff.sinks.Sql(engine, "orders")).go()
    summarise(engine, output)


def load_directly(kind, source, output):
    import csv

    engine = engine_of(kind, output)
    with engine.begin() as connection, open(source, newline="", encoding="utf-8") as file:
        raw, rows = connection.connection.driver_connection, csv.reader(file)
        names = next(rows)
        raw.execute(f"CREATE TABLE orders ({', '.join(f'{name} text' for name in names)})")
        if kind == "sqlite":
            raw.executemany(f"INSERT INTO orders VALUES ({', '.join('?' * len(names))})", rows)
        else:
            with raw.cursor().copy("COPY orders FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
    summarise(engine, output)


def load_by_pandas(source, output):
    import pandas as pd

    engine = engine_of("postgresql", output)
    frame = pd.read_csv(source, dtype=str, keep_default_na=False)
    frame.to_sql("orders", engine, index=False, chunksize=50_000)
    summarise(engine, output)


def query(kind, source, output):
    import fanfold as ff

    ff.sql(url_of(kind, f"{setting('sqlite')}/stored"), "SELECT * FROM stored").save(output).go()


def query_directly(kind, source, output):
    import csv

    import sqlalchemy as sa

    with sa.create_engine(url_of(kind, f"{setting('sqlite')}/stored")).connect() as connection:
        result = connection.execution_options(yield_per=5000).execute(
            sa.text("SELECT * FROM stored")
        )
        with open(output, "w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(result.keys())
            writer.writerows(result)


def copy(source, output):
    import fanfold as ff

    ff.read(source).save(output).go()


def copy_by_polars(source, output):
    import polars as pl

    pl.scan_csv(source, **TEXT).sink_csv(output)


def download(kind, source, output):
    copy(f"{setting(kind)}/in.csv", output)


def upload(kind, source, output):
    copy(source, f"{setting(kind)}/out.csv")
    with open(output, "w") as file:
        print(client_of(kind).size(), file=file)


class Http:
    def __init__(self):
        import httpx

        self.client = httpx.Client(base_url=setting("http"), timeout=60)

    def get(self, local):
        with self.client.stream("GET", "in.csv") as reply, open(local, "wb") as file:
            file.writelines(reply.iter_bytes())


class Sftp:
    def __init__(self):
        from urllib.parse import urlsplit

        import paramiko

        url, self.client = urlsplit(setting("sftp")), paramiko.SSHClient()
        self.client.load_system_host_keys()
        self.client.connect(url.hostname, url.port)
        self.sftp = self.client.open_sftp()
        self.get = partial(self.sftp.get, f"{url.path}/in.csv")
        self.put = partial(self.sftp.put, remotepath=f"{url.path}/out.csv")
        self.size = lambda: self.sftp.stat(f"{url.path}/out.csv").st_size


class S3:
    def __init__(self):
        import s3fs

        folder, store = setting("s3"), s3fs.S3FileSystem()
        self.get = partial(store.get_file, f"{folder}/in.csv")
        self.put = partial(store.put_file, rpath=f"{folder}/out.csv")
        self.size = partial(store.size, f"{folder}/out.csv")


def client_of(kind):
    return {"http": Http, "sftp": Sftp, "s3": S3}[kind]()


def download_directly(kind, source, output):
    client_of(kind).get(f"{output}.part")
    copy_by_polars(f"{output}.part", output)


def upload_directly(kind, source, output):
    copy_by_polars(source, f"{output}.part")
    client_of(kind).put(f"{output}.part")
    with open(output, "w") as file:
        print(client_of(kind).size(), file=file)


def pages(source, output):
    import fanfold as ff

    ff.http(f"{setting('http')}/page?0").inject(lambda page: page["json"]).save(output).go()


def pages_directly(source, output):
    import csv

    from fanfold.bench.data import COLUMNS

    client, url = Http().client, "page?0"
    with open(output, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        while url:
            reply = client.get(url)
            writer.writerows(reply.json())
            url = reply.links.get("next", {}).get("url")


def encrypt(source, output):
    import fanfold as ff

    ff.csv(source).save(output).encrypt_pgp(f"{setting('pgp')}/public").go()
    os.rename(f"{output}.pgp", output)


def decrypt(source, output):
    import fanfold as ff

    files = ff.rows([{"file": f"{setting('pgp')}/in.csv.pgp"}])
    files.decrypt_pgp(f"{setting('pgp')}/secret").exchange(ff.read).save(output).go()


def gpg(*arguments):
    import subprocess

    options = [
        "--homedir",
        os.environ["FANFOLD_BENCH_PGP"],
        "--batch",
        "--yes",
        "--disable-dirmngr",
    ]
    subprocess.run(["gpg", *options, *arguments], check=True, capture_output=True)


def encrypt_directly(source, output):
    copy_by_polars(source, f"{output}.part")
    gpg("-z1", "-r", "bench", "-o", output, "--encrypt", f"{output}.part")


def decrypt_directly(source, output):
    gpg("-o", f"{output}.part", "--decrypt", f"{setting('pgp')}/in.csv.pgp")
    copy_by_polars(f"{output}.part", output)


def same_plain_text(*paths):
    from fanfold.bench.measure import same_cells

    plain = [path.with_suffix(".plain") for path in paths]
    for path, target in zip(paths, plain, strict=True):
        gpg("-o", target, "--decrypt", path)
    return same_cells(*plain)


@cache
def started(system):
    """Start a system for as long as this process lives. Gives its server, and a folder."""
    import atexit
    import json
    from contextlib import ExitStack

    from tests import servers

    stack = ExitStack()
    atexit.register(stack.close)
    folder, server = stack.enter_context(servers.short_folder()), None
    place = str(folder)
    if system == "home":
        os.environ["FANFOLD_BENCH_CLIENT"] = json.dumps(servers.local_environment(folder))
    elif system == "postgresql":
        place = stack.enter_context(servers.postgresql_server()).replace(":", "+psycopg:", 1)
    elif system == "http":
        server = stack.enter_context(servers.web_server())
        place = server.url
    elif system == "sftp":
        server, keys = stack.enter_context(servers.ssh_server()), started("home")[1] / ".ssh"
        keys.mkdir()
        shutil.copy(server.key, keys / "id_ed25519")
        shutil.copy(server.known_hosts, keys / "known_hosts")
        place = f"sftp://127.0.0.1:{server.port}{folder}"
    elif system == "s3":
        server, place = stack.enter_context(servers.s3_server()), "s3://shop"
        client = json.loads(os.environ["FANFOLD_BENCH_CLIENT"]) | {"AWS_ENDPOINT_URL": server}
        os.environ["FANFOLD_BENCH_CLIENT"] = json.dumps(client)
    os.environ[f"FANFOLD_BENCH_{system.upper()}"] = place
    if system == "pgp":
        stack.callback(servers.stop_agent, folder)
        gpg("--passphrase=", "--quick-gen-key", "bench", "future-default")
        gpg("-o", folder / "public", "--export")
        gpg("-o", folder / "secret", "--export-secret-keys")
    return server, folder


def prepare(system, job, folder, rows):
    """Put the orders where the job reads them."""
    import subprocess
    import sys

    from fanfold.bench.data import orders_file

    source = orders_file(folder, rows)
    started("home")
    server, own = started(system)
    if job == "query":
        import fanfold as ff

        stored = f"sqlite:///{started('sqlite')[1]}/stored.db"
        url = stored if system == "sqlite" else os.environ["FANFOLD_BENCH_POSTGRESQL"]
        ff.csv(source).save(ff.sinks.Sql(url, "stored", "replace")).go()
    elif job == "pages":
        import polars as pl

        parts = [
            part.write_json().encode() for part in pl.read_csv(source, **TEXT).iter_slices(500)
        ]

        def page(request):
            number = int(request.path.partition("?")[2])
            link = {"Link": f'<page?{number + 1}>; rel="next"'} if number + 1 < len(parts) else {}
            return 200, {"Content-Type": "application/json", **link}, parts[number]

        server.routes["/page"] = page
    elif job == "decrypt":
        gpg("-z1", "-r", "bench", "-o", own / "in.csv.pgp", "--encrypt", source)
    elif (system, job) == ("http", "download"):
        server.routes["/in.csv"] = (200, {}, source.read_bytes())
    elif job == "download":  # in a process of its own, as `setting` changes the environment
        code = f"from {__name__} import *; copy({str(source)!r}, setting({system!r}) + '/in.csv')"
        subprocess.run([sys.executable, "-c", code], check=True)
    return source


def contest(name, ours, library, theirs, *, large=200_000, same=None, **others):
    system, job = name.split()
    if ours.__code__.co_argcount == 3:
        ours, theirs = partial(ours, system), partial(theirs, system)
    entrants, at_most = {"fanfold": ours, library: theirs, **others}, {library: 1.5, "pandas": 0.5}
    return Contest(name, entrants, at_most, (1000, large), partial(prepare, system, job), same=same)


def installed(system):
    return {
        "postgresql": shutil.which("initdb") or os.path.isdir("/usr/lib/postgresql"),
        "sftp": shutil.which("sshd") or os.path.exists("/usr/sbin/sshd"),
        "pgp": shutil.which("gpg"),
    }.get(system, True)


_ALL = [
    contest("sqlite load", load, "sqlite3", load_directly, large=500_000),
    contest("sqlite query", query, "sqlalchemy", query_directly, large=500_000),
    contest("postgresql load", load, "psycopg", load_directly, large=10**6, pandas=load_by_pandas),
    contest("postgresql query", query, "sqlalchemy", query_directly, large=500_000),
    contest("http download", download, "httpx", download_directly, large=2_000_000),
    contest("http pages", pages, "httpx", pages_directly),
    contest("sftp download", download, "paramiko", download_directly),
    contest("sftp upload", upload, "paramiko", upload_directly),
    contest("s3 download", download, "s3fs", download_directly),
    contest("s3 upload", upload, "s3fs", upload_directly),
    contest("pgp encrypt", encrypt, "gpg", encrypt_directly, same=same_plain_text),
    contest("pgp decrypt", decrypt, "gpg", decrypt_directly, large=2_000_000),
]
CONTESTS = [each for each in _ALL if installed(each.name.split()[0])]
