"""The four standard jobs, for Fanfold and for its peers: CSV in, all columns out to CSV."""

from __future__ import annotations

import datetime as dt
import hashlib
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from fanfold.bench.contest import Contest

Row = dict[str, Any]
COUNTRIES = {"US": "United States", "UK": "United Kingdom", "DE": "Germany"}
STATUSES = ["paid", "shipped"]
_NOT_DIGIT = re.compile(r"\D")
_ANY_NUMBER = float("inf")


def enrich(row: Row) -> Row:
    """Three columns in, three out."""
    row["phone"] = _NOT_DIGIT.sub("", row["phone"])
    row["email_hash"] = hashlib.sha256(row["email"].encode()).hexdigest()
    row["week"] = dt.date.fromisoformat(row["ordered"]).isocalendar().week
    return row


def fingerprint(row: Row) -> Row:
    """Needs the whole row."""
    row["fingerprint"] = hashlib.md5("|".join(row.values()).encode()).hexdigest()
    return row


def fanfold_spread(
    function: Callable[[Row], Row], workers: int | None, source: str, output: str
) -> None:
    """One function under `spread`."""
    import fanfold as ff

    ff.read(source).spread(lambda p: p.add_step(function), workers=workers).save(output).go()


def _fanfold_clean(source: str, output: str) -> None:
    import fanfold as ff

    tidy = ff.csv(source).trim("customer").as_int("qty").as_float("price").filter(status=STATUSES)
    tidy.replace_values("country", COUNTRIES).save(output).go(max_errors=_ANY_NUMBER)


def _fanfold_lambdas(source: str, output: str) -> None:
    import fanfold as ff

    (
        ff.csv(source)
        .as_int("qty")
        .as_float("price", "discount")
        .add_field("total", lambda r: r["qty"] * r["price"] * (1 - r["discount"]))
        .filter(lambda r: r["total"] > 100)
        .add_field("domain", lambda r: r["email"].split("@")[1].lower())
        .save(output)
        .go(max_errors=_ANY_NUMBER)
    )


def _scan(source: str, *floats: str) -> Any:
    import polars as pl

    frame = pl.scan_csv(source, infer_schema=False)
    numbers = [pl.col("qty").cast(pl.Int64, strict=False), pl.col(floats).cast(pl.Float64)]
    return frame.with_columns(numbers).filter(pl.col("qty").is_not_null())


def _polars_clean(source: str, output: str) -> None:
    import polars as pl

    tidy = [pl.col("customer").str.strip_chars(), pl.col("country").replace(COUNTRIES)]
    _scan(source, "price").filter(pl.col("status").is_in(STATUSES)).with_columns(tidy).sink_csv(
        output
    )


def _polars_lambdas(source: str, output: str) -> None:
    import polars as pl

    (
        _scan(source, "price", "discount")
        .with_columns(total=pl.col("qty") * pl.col("price") * (1 - pl.col("discount")))
        .filter(pl.col("total") > 100)
        .with_columns(domain=pl.col("email").str.split("@").list.get(1).str.to_lowercase())
        .sink_csv(output)
    )


def _mapped_lambdas(source: str, output: str) -> None:
    import polars as pl

    numbers = pl.struct("qty", "price", "discount")
    total = numbers.map_elements(lambda r: r["qty"] * r["price"] * (1 - r["discount"]), pl.Float64)
    domain = pl.col("email").map_elements(lambda email: email.split("@")[1].lower(), pl.String)
    (
        _scan(source, "price", "discount")
        .with_columns(total=total)
        .filter(pl.col("total").map_elements(lambda total: total > 100, pl.Boolean))
        .with_columns(domain=domain)
        .sink_csv(output)
    )


def enriched(frame: Any, function: Callable[[Row], Row | None] = enrich) -> Any:
    """A lazy frame, with `enrich` mapped over a struct of only the columns that it reads."""
    import polars as pl

    given = dict.fromkeys(("phone", "email", "ordered"), pl.String)
    made = pl.Struct({**given, "email_hash": pl.String, "week": pl.Int64})
    mapped = pl.struct(*given).map_elements(function, made)
    return (
        frame.with_columns(mapped.alias("_made"))
        .with_columns(pl.col("_made").struct.unnest())
        .drop("_made")
    )


def _mapped_enrich(source: str, output: str) -> None:
    import polars as pl

    enriched(pl.scan_csv(source, infer_schema=False)).sink_csv(output)


def _mapped_enrich_by_column(source: str, output: str) -> None:
    """The row function taken apart by hand, into a function for each column."""
    import polars as pl

    def mapped(name: str, function: Callable[[str], Any], dtype: Any = pl.String) -> Any:
        return pl.col(name).map_elements(function, dtype)

    pl.scan_csv(source, infer_schema=False).with_columns(
        phone=mapped("phone", lambda phone: _NOT_DIGIT.sub("", phone)),
        email_hash=mapped("email", lambda email: hashlib.sha256(email.encode()).hexdigest()),
        week=mapped("ordered", lambda day: dt.date.fromisoformat(day).isocalendar().week, pl.Int64),
    ).sink_csv(output)


def fingerprinted(frame: Any) -> Any:
    """A lazy frame with its fingerprints. It is fastest if only the new cell is returned."""
    import polars as pl

    digest = pl.struct(pl.all()).map_elements(
        lambda row: hashlib.md5("|".join(row.values()).encode()).hexdigest(), pl.String
    )
    return frame.with_columns(fingerprint=digest)


def _mapped_fingerprint(source: str, output: str) -> None:
    import polars as pl

    fingerprinted(pl.scan_csv(source, infer_schema=False, empty_string_is_null=False)).sink_csv(
        output
    )


def _duckdb_clean(source: str, output: str) -> None:
    import duckdb

    cases = " ".join(f"WHEN '{old}' THEN '{new}'" for old, new in COUNTRIES.items())
    query = f"""
        SELECT * REPLACE (
            trim(customer) AS customer, CASE country {cases} ELSE country END AS country,
            CAST(qty AS BIGINT) AS qty, CAST(price AS DOUBLE) AS price
        ) FROM orders WHERE TRY_CAST(qty AS BIGINT) IS NOT NULL AND status IN ('paid', 'shipped')
    """
    orders: Any = duckdb.read_csv(source, all_varchar=True)
    orders.query("orders", query).write_csv(output)


def _clean_row(row: Row) -> Row | None:
    row["customer"], row["country"] = (
        row["customer"].strip(),
        COUNTRIES.get(row["country"], row["country"]),
    )
    row["qty"], row["price"] = int(row["qty"]), float(row["price"])
    return row if row["status"] in STATUSES else None


def _lambdas_row(row: Row) -> Row | None:
    row.update(qty=int(row["qty"]), price=float(row["price"]), discount=float(row["discount"]))
    row["total"] = row["qty"] * row["price"] * (1 - row["discount"])
    row["domain"] = row["email"].split("@")[1].lower()
    return row if row["total"] > 100 else None


def _loop(function: Callable[[Row], Row | None], source: str, output: str) -> None:
    import csv

    with (
        open(source, newline="", encoding="utf-8") as file,
        open(output, "w", newline="", encoding="utf-8") as out,
    ):
        writer, started = csv.writer(out, lineterminator="\n"), False
        for row in csv.DictReader(file):
            try:
                result = function(row)
            except ValueError:
                continue
            if result is not None:
                writer.writerows([result.values()] if started else [result, result.values()])
                started = True


_SIZES = (2_000_000,)
CONTESTS = [
    Contest(
        "clean",
        {
            "fanfold": _fanfold_clean,
            "polars": _polars_clean,
            "duckdb": _duckdb_clean,
            "csv loop": partial(_loop, _clean_row),
        },
        {"polars": 1.25, "duckdb": 1},
        _SIZES,
        memory=1,
    ),
    Contest(
        "lambdas",
        {
            "fanfold": _fanfold_lambdas,
            "polars": _polars_lambdas,
            "map_elements": _mapped_lambdas,
            "csv loop": partial(_loop, _lambdas_row),
        },
        {"polars": 1.25},
        _SIZES,
        memory=1,
    ),
    Contest(
        "enrich",
        {
            "fanfold": partial(fanfold_spread, enrich, None),
            "one worker": partial(fanfold_spread, enrich, 1),
            "map_elements": _mapped_enrich,
            "map_elements by column": _mapped_enrich_by_column,
            "csv loop": partial(_loop, enrich),
        },
        {"map_elements": 1 / 2, "one worker": 1 / 1.8},
        _SIZES,
        memory=1,
    ),
    Contest(
        "fingerprint",
        {
            "fanfold": partial(fanfold_spread, fingerprint, None),
            "map_elements": _mapped_fingerprint,
            "csv loop": partial(_loop, fingerprint),
        },
        {"map_elements": 1 / 2},
        _SIZES,
        memory=1,
    ),
]
