"""Order and groups, from file to file, beside native Polars where it has the step."""

from functools import partial

from benchmarks.harness import Contest


def _ours(steps, source, output):
    import fanfold as ff

    steps(ff.csv(source), ff).save(output).go()


def _polars(steps, source, output):
    import polars as pl

    steps(pl.scan_csv(source, infer_schema=False), pl).sink_csv(output)


def _same_but_for_rounding(ours, theirs):
    """Polars adds floats in another order."""
    import polars as pl
    from polars.testing import assert_frame_equal

    try:
        assert_frame_equal(pl.read_csv(ours), pl.read_csv(theirs), rel_tol=1e-9)
    except AssertionError:
        return False
    return True


def contest(name, ours, polars=None, **options):
    entrants = {"fanfold": partial(_ours, ours)}
    if polars:
        entrants["polars"] = partial(_polars, polars)
    return Contest(name, entrants, {"polars": 2} if polars else {}, **options)


def unique(name, *keys, keep="first"):
    return contest(
        name,
        lambda p, ff: p.unique(*keys, keep=keep),
        lambda f, pl: f.unique(keys or None, keep=keep, maintain_order=True),
    )


def group_by(name, *keys):
    return contest(
        name,
        lambda p, ff: p.as_float("price").group_by(
            *keys, orders=ff.count(), total=ff.sum("price"), most=ff.max("price")
        ),
        lambda f, pl: (
            f.with_columns(pl.col("price").cast(pl.Float64))
            .group_by(keys, maintain_order=True)
            .agg(orders=pl.len(), total=pl.sum("price"), most=pl.max("price"))
        ),
        same=_same_but_for_rounding,
    )


CONTESTS = [
    contest(
        "sort",
        lambda p, ff: p.sort("email"),
        lambda f, pl: f.sort("email", maintain_order=True),
        memory=True,
    ),
    contest(
        "sort, two keys",
        lambda p, ff: p.as_float("price").sort("country", "price", descending=[False, True]),
        lambda f, pl: f.with_columns(pl.col("price").cast(pl.Float64)).sort(
            "country", "price", descending=[False, True], maintain_order=True
        ),
    ),
    contest("sort, key=", lambda p, ff: p.sort("email", key=str.casefold)),
    unique("unique", "sku"),
    unique("unique, two keys", "zip", "country"),
    unique("unique, whole rows"),
    unique("unique, last", "sku", keep="last"),
    contest("limit", lambda p, ff: p.limit(500), lambda f, pl: f.head(500)),
    group_by("group_by, few groups", "country", "status"),
    group_by("group_by, many groups", "sku"),
    contest("group_by, rows", lambda p, ff: p.select("zip", "sku").group_by("zip")),
    contest("reduce", lambda p, ff: p.reduce(lambda n, row: n + len(row["note"]), 0)),
    contest("flatten_window", lambda p, ff: p.flatten_window("status", lambda rows: rows[-1])),
    contest(
        "fill_down_by",
        lambda p, ff: p.fill_down_by(lambda row, previous: row["country"] == previous["country"]),
    ),
]
