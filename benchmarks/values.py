"""Each value and field step, from file to file, beside native Polars."""

from functools import partial

from benchmarks.harness import Contest

COLUMNS = ("id", "name", "qty", "price", "euros", "paid", "day", "local", "at", "phone")


def data(columns, folder, rows):
    """A narrow file of these columns, so that the step, and not the parser, is what is timed."""
    path = folder / f"values-{'-'.join(columns)}-{rows}.csv"
    if not path.exists():
        import polars as pl

        def below(limit, seed):
            return (pl.int_range(rows).hash(seed) % limit).cast(pl.Int64)

        def one_of(seed, *texts):
            return below(len(texts), seed).replace_strict(dict(enumerate(texts)))

        moment = pl.from_epoch(below(10**9, 1) + 6 * 10**8)
        made = (
            pl.format("C-{}", pl.int_range(rows)),
            one_of(2, " Zoë Müller", "José García ", "Kenji Tanaka", "Amara Okafor", None),
            below(500, 3),
            pl.format("{}.{}", below(5000, 4), below(90, 5) + 10),
            pl.format("{}.{},{} €", below(99, 6) + 1, below(900, 7) + 100, below(90, 8) + 10),
            one_of(9, "yes", "no", "Yes", "No"),
            moment.dt.to_string("%Y-%m-%d"),
            moment.dt.to_string("%d/%m/%Y"),
            moment.dt.to_string("%Y-%m-%d %H:%M:%S"),
            pl.format("({}) 555-{}", below(800, 10) + 200, below(9000, 11) + 1000),
        )
        named = dict(zip(COLUMNS, made, strict=True))
        pl.select(**{name: named[name] for name in columns}).write_csv(path.with_suffix(".partial"))
        path.with_suffix(".partial").rename(path)
    return path


def ours(add, source, output):
    import fanfold as ff

    add(ff.csv(source)).save(output).go(max_errors=float("inf"))


def native(add, source, output):
    import polars as pl

    frame = add(pl.scan_csv(source, infer_schema=False), pl)
    frame.sink_csv(output, datetime_format="%Y-%m-%dT%H:%M:%S")


def contest(name, columns, add, peer):
    entrants = {"fanfold": partial(ours, add), "polars": partial(native, peer)}
    return Contest(name, entrants, {"polars": 2}, data=partial(data, ("id", *columns.split())))


def change(name, column, add, peer):
    """A contest in which Polars changes one column by `peer(column, pl)`."""
    return contest(name, column, add, lambda f, pl: f.with_columns(peer(pl.col(column), pl)))


def euros(cell, pl):
    bare = cell.str.strip_suffix(" €").str.replace_all(".", "", literal=True)
    return bare.str.replace(",", ".", literal=True).cast(pl.Float64)


def validated(p):
    import msgspec

    return p.validate(msgspec.defstruct("Line", [("qty", int)]))


TRUTHS = {"yes": True, "no": False}
NAMES = {"Kenji Tanaka": "K. Tanaka", "Amara Okafor": "A. Okafor"}

CONTESTS = [
    change("trim", "name", lambda p: p.trim("name"), lambda c, pl: c.str.strip_chars()),
    change("as_int", "qty", lambda p: p.as_int("qty"), lambda c, pl: c.cast(pl.Int64)),
    change("as_float", "price", lambda p: p.as_float("price"), lambda c, pl: c.cast(pl.Float64)),
    change(
        "as_float 1.234,50 €",
        "euros",
        lambda p: p.as_float("euros", decimal=",", thousands=".", currency="€"),
        euros,
    ),
    change(
        "as_decimal",
        "price",
        lambda p: p.as_decimal("price"),
        lambda c, pl: c.cast(pl.Decimal(18, 2)),
    ),
    change(
        "as_bool",
        "paid",
        lambda p: p.as_bool("paid"),
        lambda c, pl: c.str.to_lowercase().replace_strict(TRUTHS),
    ),
    change("as_date", "day", lambda p: p.as_date("day"), lambda c, pl: c.str.to_date("%Y-%m-%d")),
    change(
        "as_date 31/12/2024",
        "local",
        lambda p: p.as_date("local", formats="%d/%m/%Y"),
        lambda c, pl: c.str.to_date("%d/%m/%Y"),
    ),
    change(
        "as_datetime",
        "at",
        lambda p: p.as_datetime("at"),
        lambda c, pl: c.str.to_datetime("%Y-%m-%d %H:%M:%S"),
    ),
    change(
        "replace_all",
        "phone",
        lambda p: p.replace_all("phone", r"\D", ""),
        lambda c, pl: c.str.replace_all(r"\D", ""),
    ),
    change(
        "replace_values",
        "name",
        lambda p: p.replace_values("name", NAMES),
        lambda c, pl: c.replace(NAMES),
    ),
    change(
        "default_values",
        "name",
        lambda p: p.default_values({"name": "?"}),
        lambda c, pl: c.fill_null("?"),
    ),
    change(
        "defaults_by",
        "name",
        lambda p: p.defaults_by({"name": "id"}),
        lambda c, pl: c.fill_null(pl.col("id")),
    ),
    contest("require", "qty", lambda p: p.require("qty"), lambda f, pl: f.drop_nulls("qty")),
    contest(
        "set_field",
        "qty",
        lambda p: p.set_field("year", 2024),
        lambda f, pl: f.with_columns(year=2024),
    ),
    contest(
        "with_origin",
        "qty",
        lambda p: p.with_origin(source=None),
        lambda f, pl: f.with_columns(line=pl.row_index() + 2),
    ),
    contest(
        "rename_fields",
        "qty",
        lambda p: p.rename_fields({"qty": "n"}),
        lambda f, pl: f.rename({"qty": "n"}),
    ),
    contest(
        "select", "qty paid", lambda p: p.select("qty", "id"), lambda f, pl: f.select("qty", "id")
    ),
    contest(
        "remove_field", "qty paid", lambda p: p.remove_field("paid"), lambda f, pl: f.drop("paid")
    ),
    # Polars has no such step.
    Contest("validate", {"fanfold": partial(ours, validated)}, data=partial(data, ("id", "qty"))),
]
