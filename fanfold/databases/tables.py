"""A table as a URL, such as sqlite:///shop.db?table=orders, for places that take only a path."""

from __future__ import annotations

from typing import Any

from fanfold.databases.database import Database, parse_url
from fanfold.engine.errors import UsageError


def table_options(location: str, *names: str) -> dict[str, Any]:
    """The `database`, its `table` and `schema`, and those of `names` that the URL gives."""
    url, names = parse_url(location), ("table", "schema", *names)
    options: dict[str, Any] = {
        n: ",".join(v) for n, v in url.normalized_query.items() if n in names
    }
    if "table" not in options:
        raise UsageError(f"Name a table in the URL, as in {Database(url).name}?table=orders.")
    if "key" in options:
        options["key"] = options["key"].split(",")
    url = url.difference_update_query(names)
    own = {"uri", "timeout", "cache", "mode", "vfs", "immutable", "nolock"}
    if url.get_backend_name() == "sqlite" and (unknown := sorted(url.query.keys() - own)):
        raise UsageError(f"A table's URL has no option {unknown[0]!r}. Use {', '.join(names)}.")
    return {"database": url, **options}
