"""The standard jobs on other kinds of input and output, beside Polars."""

import math
from functools import partial

from benchmarks.harness import Contest
from fanfold.bench import jobs

RUSSIAN = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхийклмнопщрстувшжыз")


def three_columns(row, number):
    return {name: row[name] for name in ("phone", "email", "ordered")}


def wide(row, number):
    return row | {f"measure_{n}": str(number * n % 997) for n in range(184)}


def not_ascii(row, number):
    names = ("customer", "email", "city", "channel", "agent", "note")
    return row | {name: row[name].translate(RUSSIAN) for name in names} | {"sku": "品番" * 9}


def long_cells(row, number):
    return row | {"note": f'Call {number}, said "no change".\nNext: ask again in a week.\n' * 30}


def often_bad(row, number):
    return row | {"qty": "n/a", "ordered": "unknown"} if number % 10 < 3 else row


def data(name, folder, rows, *, change=None, suffix=".csv", **dialect):
    import csv
    import gzip
    import json

    from benchmarks.data import COLUMNS, orders

    path = folder / f"orders-{name.replace(' ', '-')}-{rows}{suffix}"
    if path.exists():
        return path
    made = (dict(zip(COLUMNS, cells, strict=True)) for cells in orders(rows, seed=2))
    opener = partial(gzip.open, compresslevel=4) if suffix.endswith(".gz") else open
    with opener(path.with_suffix(".partial"), "wt", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, **{"lineterminator": "\n"} | dialect)
        for number, row in enumerate(made):
            row = change(row, number) if change else row
            if suffix == ".jsonl":
                print(json.dumps(row, ensure_ascii=False), file=file)
            else:
                writer.writerows([row.values()] if number else [row, row.values()])
    return path.with_suffix(".partial").rename(path)


def scan(source):
    import polars as pl

    if source.endswith(".jsonl"):
        return pl.scan_ndjson(source)
    return pl.scan_csv(source, infer_schema=False, empty_string_is_null=False)


def mapped(job, source, output):
    job(scan(source)).sink_csv(output)


def ours_rejecting(source, output):
    import fanfold as ff

    ff.read(source).spread(lambda p: p.add_step(jobs.enrich)).save(output).go(max_errors=math.inf)


def mapped_rejecting(source, output):
    def attempt(row):
        try:
            return jobs.enrich(row)
        except ValueError:
            return None

    jobs.enriched(scan(source), attempt).drop_nulls("week").sink_csv(output)


class Weeks:
    """A custom sink that counts the orders of each week and city."""

    def __init__(self, output):
        import collections

        self.output, self.counts = output, collections.Counter()

    def write_rows(self, rows):
        self.counts.update((row["week"], row["city"]) for row in rows)

    def commit(self):
        with open(self.output, "w") as file:
            print(sorted(self.counts.items()), file=file)


def ours_to_sink(function, source, output):
    import fanfold as ff

    ff.read(source).spread(lambda p: p.add_step(function)).save(Weeks(output)).go()


def mapped_to_sink(source, output):
    sink = Weeks(output)
    for frame in jobs.enriched(scan(source)).collect_batches():
        for part in frame.iter_slices(1000):
            sink.write_rows(part.to_dicts())
    sink.commit()


def contests(name, rows, *, all_jobs=True, **shape):
    """Each standard job that this input allows."""
    common = {"sizes": (rows,), "data": partial(data, name, **shape)}
    for standard in jobs.CONTESTS[:2] if all_jobs else ():
        entrants = {n: job for n, job in standard.entrants.items() if n in PEERS}
        at_most = {"map_elements": 1}
        yield Contest(f"{standard.name}, {name}", entrants, at_most, **common)
    for function, job in ((jobs.enrich, jobs.enriched), (jobs.fingerprint, jobs.fingerprinted)):
        entrants = {
            "fanfold": partial(jobs.fanfold_spread, function, None),
            "map_elements": partial(mapped, job),
        }
        if shape.get("change") is often_bad and function is jobs.enrich:
            entrants = {"fanfold": ours_rejecting, "map_elements": mapped_rejecting}
        yield Contest(f"{function.__name__}, {name}", entrants, {"map_elements": 1}, **common)


PEERS = ("fanfold", "polars", "map_elements")
CONTESTS = [
    *contests("3 columns", 2_000_000, all_jobs=False, change=three_columns),
    *contests("200 columns", 200_000, change=wide),
    *contests("all quoted", 1_000_000, quoting=1),
    *contests("CRLF", 1_000_000, lineterminator="\r\n"),
    *contests("not ASCII", 1_000_000, change=not_ascii),
    *contests("long cells", 100_000, change=long_cells),
    *contests("gzip", 1_000_000, suffix=".csv.gz"),
    *contests("JSON Lines", 1_000_000, all_jobs=False, suffix=".jsonl"),
    *contests("30% rejected", 1_000_000, change=often_bad),
    Contest(
        "enrich, write_rows sink",
        {"fanfold": partial(ours_to_sink, jobs.enrich), "map_elements": mapped_to_sink},
        {"map_elements": 1},
        (1_000_000,),
        same=lambda ours, theirs: ours.read_bytes() == theirs.read_bytes(),
    ),
]
