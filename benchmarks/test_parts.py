"""The engine's parts, each on one block of orders."""

import io

import pytest

import fanfold as ff
from benchmarks.data import write_orders
from fanfold.bench.jobs import enrich, fingerprint
from fanfold.engine.chain import Chain, bind
from fanfold.engine.context import Context, Settings
from fanfold.engine.ledger import Parcel
from fanfold.engine.shipping import dumps, loads

ROWS = 15_000


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_orders(tmp_path_factory.mktemp("data") / "orders.csv", ROWS).read_bytes()


def opened(data):
    context = Context(Settings())
    return ff.csv(io.BytesIO(data), block_size=len(data)).plan.source.open(context), context


def parsed(data):
    reading, context = opened(data)
    return next(reading.blocks).read(context.ledger()).batch, reading.schema, context


def test_cut(benchmark, data):
    assert benchmark(lambda: next(opened(data)[0].blocks)).span >= ROWS


@pytest.mark.parametrize("kernel", [True, False], ids=["kernel", "plain"])
def test_parse(benchmark, data, kernel):
    block = next(opened(data)[0].blocks)
    block.use_polars = kernel
    assert len(benchmark(block.parse).lines) == ROWS


def unproved(row):
    row.update(size=len(row))
    return row


@pytest.mark.parametrize("function", [enrich, fingerprint, unproved], ids=lambda f: f.__name__)
def test_row_loop(benchmark, data, function):
    batch, schema, context = parsed(data)
    chain = Chain(bind(ff.rows([]).add_step(function).plan.nodes, schema, context)[0], context)
    chain.open()
    assert len(benchmark(lambda: next(chain.push(Parcel(batch, context.ledger())))).batch) == ROWS


def test_encode(benchmark, data):
    chunk = benchmark(ff.sinks.Csv("out.csv").encoder(), parsed(data)[0])
    assert data.endswith(chunk.data.data)


def test_ship_rows(benchmark, data):
    batch = parsed(data)[0]
    assert len(benchmark(lambda: loads(list(map(bytes, dumps(batch)))))) == ROWS
