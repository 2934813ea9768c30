"""A run as OpenLineage events. A thread sends them, so that no server can hold the run up."""

from __future__ import annotations

import logging
import os
import queue
import re
import threading
import time
from contextlib import suppress
from typing import Any

from fanfold import __version__
from fanfold.engine.errors import need, summary
from fanfold.lineage.dataflow import Reduction
from fanfold.lineage.query import UNKNOWN, Column, Record
from fanfold.lineage.recorder import now
from fanfold.lineage.sql import TYPES

PATIENCE = 2.0  #: seconds that an event may keep the end of a run waiting
_PARENT = re.compile(r"([^/]+)/(.+)/([0-9a-f]{8}(-[0-9a-f]{4}){4}[0-9a-f]{8})")
_PRODUCER = f"urn:fanfold:{__version__}"
_STATES = {"running": "START", "succeeded": "COMPLETE", "failed": "FAIL", "aborted": "ABORT"}
_PORTS = {"postgres": 5432, "mysql": 3306}


class Sender:
    """Sends events in order, through the client's usual configuration."""

    def __init__(self) -> None:
        self._library = need("openlineage.client", "openlineage")
        self._queue: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="fanfold-lineage", daemon=True)
        self._since = 0.0  # when the event that is under way set out

    def send(
        self,
        state: str,
        run: str,
        job: str,
        flows: Reduction | None = None,
        end: Record | None = None,
    ) -> None:
        """Queue an event. `state` is "running" or an outcome, and `end` the log's last record."""
        self._queue.put(_event(_STATES[state], run, job, flows or Reduction([]), end or {}))
        if not self._thread.ident:
            self._thread.start()

    def close(self) -> None:
        """Wait a little for the events to leave."""
        if self._thread.ident:
            self._queue.put(None)
            waited = time.monotonic() - self._since if self._since else 0
            self._thread.join(max(PATIENCE - waited, 0))
            if self._thread.is_alive():
                _warn("the server has not answered")

    def _work(self) -> None:
        client = None
        while event := self._queue.get():
            self._since = time.monotonic()
            try:
                client = client or self._library.OpenLineageClient()
                client.emit(event)
            except Exception as error:
                _warn(summary(error))
            self._since = 0.0
        if client:
            with suppress(Exception):
                client.close(PATIENCE)  # a transport may hold events back


def _event(state: str, run: str, job: str, flows: Reduction, end: Record) -> Any:
    from openlineage.client import event_v2 as ol
    from openlineage.client import facet_v2 as facets

    namespace = os.environ.get("OPENLINEAGE_NAMESPACE", "fanfold")
    own = "/".join([namespace, os.getenv("FANFOLD_JOB", ""), os.getenv("FANFOLD_JOB_ID", "")])
    of_run: dict[str, Any] = {}
    if parent := _PARENT.fullmatch(own) or _PARENT.fullmatch(
        os.getenv("OPENLINEAGE_PARENT_ID", "")
    ):
        above = facets.parent_run
        of_run["parent"] = above.ParentRunFacet(
            above.Run(parent[3]), above.Job(parent[1], parent[2]), producer=_PRODUCER
        )
    if "error" in end:
        failure = facets.error_message_run.ErrorMessageRunFacet
        of_run["errorMessage"] = failure(end["error"], "python", producer=_PRODUCER)
    of_job: dict[str, Any] = {}
    if sql := flows.dataflow.to_sql():
        of_job["sql"] = facets.sql_job.SQLJobFacet(sql, "duckdb", producer=_PRODUCER)
    names = {name: _dataset(name, about) for name, (_, about, _) in flows.inputs.items()}
    inputs = [
        ol.InputDataset(*names[name], facets={"schema": _schema(columns)})
        for name, (_, _, columns) in flows.inputs.items()
    ]
    saved = {step["name"]: step["rows_out"] for step in end.get("stats", {}).get("steps", ())}
    counts = facets.output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet
    outputs = []
    for name, (step, about, columns) in flows.outputs.items():
        known = {"schema": _schema(columns), "columnLineage": _lineage(columns, names)}
        outputs.append(output := ol.OutputDataset(*_dataset(name, about), facets=known))
        if state == "COMPLETE" and step["name"] in saved:
            written = counts(saved[step["name"]], producer=_PRODUCER)
            output.outputFacets = {"outputStatistics": written}
    return ol.RunEvent(
        eventType=ol.RunState(state),
        eventTime=now(),
        run=ol.Run(run, of_run),
        job=ol.Job(namespace, job, of_job),
        inputs=inputs,
        outputs=outputs,
        producer=_PRODUCER,
    )


def _warn(why: str) -> None:
    logging.getLogger("fanfold").warning("An OpenLineage event may not have arrived: %s", why)


def _dataset(name: str, about: Record) -> tuple[str, str]:
    """A namespace and a name, by OpenLineage's conventions."""
    url = re.fullmatch(r"(?s)(?:(.*) in )?(\w+)://(?:[^/]*@)?([^/]*)/?(.*)", name)
    if about.get("local") or name.startswith("standard "):
        return "fanfold", name
    if url is None:
        return "file", os.path.abspath(os.path.expanduser(name))
    table, scheme, host, path = url.groups()
    if scheme == "sqlite":
        return f"sqlite:{os.path.abspath(path) if path else ':memory:'}", table or path
    scheme = scheme.replace("postgresql", "postgres")
    if scheme in _PORTS and not re.search(r":\d+$", host):
        host += f":{_PORTS[scheme]}"
    if table and scheme == "postgres" and "." not in table and table[0] != "(":
        table = f"public.{table}"
    return f"{scheme}://{host}", f"{path}.{table}" if table else path or "/"


def _schema(columns: dict[str, Column]) -> Any:
    from openlineage.client.facet_v2 import schema_dataset as schema

    field = schema.SchemaDatasetFacetFields
    fields = [field(name, TYPES.get(column.term.type)) for name, column in columns.items()]
    return schema.SchemaDatasetFacet(fields, producer=_PRODUCER)


def _lineage(columns: dict[str, Column], names: dict[str, tuple[str, str]]) -> Any:
    """The format can't say unknown, so such columns are left out."""
    from openlineage.client.facet_v2 import column_lineage_dataset as lineage

    fields = {
        name: lineage.Fields([lineage.InputField(*names[i], c) for i, c in sorted(column.origins)])
        for name, column in columns.items()
        if not column.origins & UNKNOWN
    }
    return lineage.ColumnLineageDatasetFacet(fields, producer=_PRODUCER)
