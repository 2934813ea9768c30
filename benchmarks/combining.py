"""Several pipelines, from file to file, beside native Polars where it has the step."""

from functools import partial
from pathlib import Path

from benchmarks.harness import Contest


def with_tables(folder, rows):
    """The orders, and beside them a row for most agents, three for each country, and payments."""
    from benchmarks.data import orders_file

    path = orders_file(folder, rows)
    agents = [f"agent-{n:03},team-{n % 7},{n * 3}\n" for n in range(180)]
    (folder / "agents.csv").write_text("".join(["agent,team,desk\n", *agents]))
    depots = [f"{country},{country}-{n}\n" for country in ("US", "DE", "JP") for n in range(3)]
    (folder / "depots.csv").write_text("".join(["country,depot\n", *depots]))
    if not (payments := Path(f"{path}.payments")).exists():
        numbers = (n * 7919 % rows for n in range(rows * 9 // 10))  # shuffled, and each once
        payments.write_text(
            "".join(["order_id,paid\n", *(f"ORD-{n:08},{n % 97}\n" for n in numbers)])
        )
    return path


def in_files(each, folder, rows):
    """The orders as a folder of files with `each` rows."""
    import csv
    from itertools import islice

    from benchmarks.data import COLUMNS, orders

    parts = folder / f"orders-{rows}-by-{each}"
    if not parts.exists():
        draft, made = parts.with_suffix(".partial"), orders(rows)
        draft.mkdir(exist_ok=True)
        for number in range(-(-rows // each)):
            with open(draft / f"{number:05}.csv", "w", newline="", encoding="utf-8") as file:
                csv.writer(file, lineterminator="\n").writerows([COLUMNS, *islice(made, each)])
        draft.rename(parts)
    return parts


def _path(source, table):
    return f"{source}.payments" if table == "payments" else Path(source).with_name(f"{table}.csv")


def _ours(steps, source, output):
    import fanfold as ff

    steps(ff.csv(source), lambda table: ff.csv(_path(source, table))).save(output).go()


def _scan(path):
    import polars as pl

    return pl.scan_csv(path, infer_schema=False)


def _polars(steps, source, output):
    steps(_scan(source), lambda table: _scan(_path(source, table))).sink_csv(output)


def contest(name, ours, polars, data=with_tables, **options):
    return Contest(name, {"fanfold": ours, "polars": polars}, {"polars": 2}, data=data, **options)


def join(name, table, on, how="inner"):
    def ours(p, read):
        return p.intersect(read(table), on) if how == "semi" else p.join(read(table), on, how)

    def polars(frame, read):
        order = "left_right" if table == "depots" else "left"
        return frame.join(read(table), on, how, maintain_order=order)

    return contest(name, partial(_ours, ours), partial(_polars, polars))


def join_in_workers(p, read):
    agents = read("agents")
    return p.spread(lambda worker: worker.join(agents, "agent"))


def concat(source, output):
    import fanfold as ff

    ff.concat(ff.csv(source), ff.csv(source)).save(output).go()


def concat_polars(source, output):
    import polars as pl

    pl.concat([_scan(source), _scan(source)]).sink_csv(output)


def branch(source, output):
    import fanfold as ff

    ff.csv(source).branch(lambda p: p.save(f"{output}.csv"), {"status": "paid"}).save(output).go()


def branch_polars(source, output):
    import polars as pl

    frame = _scan(source)
    side = frame.filter(status="paid").sink_csv(f"{output}.csv", lazy=True)
    pl.collect_all([side, frame.sink_csv(output, lazy=True)], engine="streaming")


def exchange(source, output):
    import fanfold as ff

    ff.files(source).exchange(ff.read).save(output).go()


def exchange_polars(source, output):
    _scan(f"{source}/*.csv").sink_csv(output)


CONTESTS = [
    join("join, 180 keys", "agents", "agent"),
    join("join, left", "agents", "agent", "left"),
    join("join, anti", "agents", "agent", "anti"),
    join("join, one to many", "depots", "country"),
    join("join, a key a row", "payments", "order_id"),
    contest(
        "join in spread",
        partial(_ours, join_in_workers),
        partial(_polars, lambda f, read: f.join(read("agents"), "agent", maintain_order="left")),
    ),
    join("intersect", "payments", "order_id", "semi"),
    contest("concat", concat, concat_polars),
    contest("branch", branch, branch_polars),
    contest("exchange, 5,000 a file", exchange, exchange_polars, partial(in_files, 5000)),
    contest(
        "exchange, 20 a file",
        exchange,
        exchange_polars,
        partial(in_files, 20),
        sizes=(1000, 200_000),
    ),
]
