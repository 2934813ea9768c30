"""Tests on one real cluster of two nodes, in this order. test_ray.py runs them, or you may:

    python -m tests.loopback python -m pytest tests/engine/on_ray.py

With FANFOLD_ALL_ON_RAY=1, more of the process executor's tests run again on Ray.
"""

import logging
import os
import shutil
import signal
import subprocess
import sys
import threading
import types
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fanfold as ff
from fanfold.bench.data import orders_file
from tests import loopback, servers
from tests.engine import test_concurrency as concurrency
from tests.engine import test_faults as faults
from tests.engine import test_restarts as restarts
from tests.engine import test_same_answer as same_answer
from tests.engine import test_shipping as shipping
from tests.support import ROOT, environment, numbers, outcome, python, script, wait_for

if not loopback.is_confined():
    pytest.skip("Ray runs only in a network of its own", allow_module_level=True)

ALL = bool(os.environ.get("FANFOLD_ALL_ON_RAY"))
FAR = {"resources": {"far": 1}}  # only the second node has it
QUICK_TO_MISS_A_NODE = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 300,
    "health_check_failure_threshold": 3,
}


def ray_processes():
    names = []
    for process in psutil.process_iter():  # those of this namespace
        with suppress(psutil.Error):
            names += [" ".join(process.cmdline())] * (process.pid != os.getpid())
    signs = ("ray::", "-packages/ray/", "child import")
    return [name for name in names if any(sign in name for sign in signs)]


def workers():
    return [name for name in ray_processes() if "ray::Relay" in name or "child import" in name]


def test_a_private_ray_is_started_and_stopped(monkeypatch):
    monkeypatch.delenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")
    monkeypatch.delenv("RAY_USAGE_STATS_ENABLED")
    Path("in.csv").write_text("n,m\n1,2\n")
    code = """
        import os, psutil

        def worker(p):
            listening = [c for c in psutil.net_connections() if c.status == "LISTEN"]
            hosts = {c.laddr.ip.removeprefix("::ffff:") for c in listening}
            return p.set_field("open", sorted(hosts - {"127.0.0.1", "::1"})).set_field(
                "reports", os.environ["RAY_USAGE_STATS_ENABLED"]
            )
    """
    spread = ["--spread", f"{script(code)}:worker", "--executor", "ray", "--workers", 1]
    before = set(Path("/tmp").glob(".fanfold-tmp-*/session_latest"))
    result = python("-m", "fanfold", "run", "in.csv", *spread)
    assert result.stdout == "n,m,open,reports\n1,2,[],0\n", result.stderr
    wait_for(lambda: not ray_processes())
    assert set(Path("/tmp").glob(".fanfold-tmp-*/session_latest")) <= before


@pytest.mark.parametrize("scheme", ["", "ray://", "http://"])
def test_an_address_that_cant_be_joined(monkeypatch, scheme):
    monkeypatch.setenv("RAY_ADDRESS", f"{scheme}127.0.0.1:{servers.free_port()}")
    with pytest.raises(ff.WorkerError, match="Run on a node" if scheme else "No Ray answers at"):
        numbers(1).spread(lambda p: p, executor="ray").go()


@pytest.fixture(scope="module")
def cluster():
    import ray
    from ray.cluster_utils import Cluster

    with servers.short_folder() as folder, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("RAY_TMPDIR", str(folder))
        cluster = Cluster()
        node = {"num_cpus": 1, "object_store_memory": 100 << 20, "include_dashboard": False}
        cluster.add_node(**node, _system_config=QUICK_TO_MISS_A_NODE)
        cluster.far = cluster.add_node(**node, resources={"far": 2})
        cluster.node_options = node
        patch.setenv("RAY_ADDRESS", cluster.address)
        ray.init(logging_level=logging.ERROR, log_to_driver=False)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        yield cluster
        ray.shutdown()
        cluster.shutdown()


@pytest.fixture
def on_ray(cluster, monkeypatch):
    """Makes Ray the default executor, and checks that no worker is left."""
    monkeypatch.setitem(ff.Pipeline.spread.__kwdefaults__, "executor", "ray")
    yield cluster
    wait_for(lambda: not workers())


@pytest.fixture
def out():
    Path("out").mkdir()
    Path("out/o.jsonl").write_text("old")
    return "out/o.jsonl"


@settings(max_examples=40 if ALL else 4)
@given(data=st.data())
def test_steps_equal_the_reference(on_ray, data):
    same_answer.check(data, ["ray"])


CONTRACT = [
    (concurrency.test_a_limit_halts_a_worker_in_the_middle_of_a_block, "ray"),
    (faults.test_a_worker_that_swallows_the_order_to_stop_is_killed, "out/o.jsonl"),
    (faults.test_an_exception_that_wont_pickle, "out/o.jsonl", "holds a lock"),
]
MORE = [
    (concurrency.test_equal_keys_meet_in_order, "ray"),
    (faults.test_a_fork_does_not_hide_its_workers_death, "out/o.jsonl"),
    (shipping.test_a_notebooks_cell_shows_in_a_workers_traceback,),
    (shipping.test_a_row_that_cant_travel_is_an_error_but_a_rejected_one_is_kept,),
    (shipping.test_a_class_made_in_one_spread_reaches_the_next,),
    (restarts.test_deaths_at_every_stage_change_neither_rows_nor_stats, None),
    (restarts.test_a_row_that_always_kills_uses_up_the_restarts,),
    (restarts.test_a_death_after_a_limit_or_after_the_last_row_loses_nothing,),
]


@pytest.mark.parametrize("case", CONTRACT + MORE * ALL, ids=lambda case: case[0].__name__)
def test_as_in_processes(on_ray, request, case):
    test, *arguments = case
    if "out/o.jsonl" in arguments:
        request.getfixturevalue("out")
    test(*arguments)


def test_prints_logging_and_settings(on_ray, capsys, caplog, monkeypatch):
    shipping.test_workers_prints_logging_and_settings(capsys, caplog, monkeypatch)


def test_a_slow_collector_stops_the_reading(on_ray):
    source = concurrency.Endless()
    for _ in ff.rows(source).spread(lambda p: p, workers=1):
        assert source.settled() < 500  # 50 MB
        break


@pytest.mark.parametrize("hook", faults.HOOKS if ALL else ["commit"])
def test_a_sink_that_raises(on_ray, out, hook):
    worker = lambda p: p.save("out/{worker}.jsonl", faults.Failing(hook))  # noqa: E731
    with pytest.raises(ff.SinkError, match=f"Failing: RuntimeError: no {hook}"):
        numbers(3).spread(worker, workers=1, shared_storage=True).save(out).go()
    assert Path("hooks").read_text().split()[-1] == "abort"
    faults.assert_untouched()


def test_resources_that_no_node_has(on_ray):
    for options in ({"resources": {"GPU": 1}}, {"resources": {"CPU": 2}}, {**FAR, "workers": 3}):
        with pytest.raises(ff.WorkerError, match="The cluster has room for"):
            numbers(1).spread(lambda p: p, **options).go()


def test_a_package_that_a_node_lacks(on_ray, monkeypatch):
    package = types.ModuleType("only_here")
    exec("def worker(p): return p", vars(package))
    monkeypatch.setitem(sys.modules, "only_here", package)
    with pytest.raises(ff.WorkerError, match="only_here.*install your packages on every node"):
        numbers(1).spread(package.worker, workers=1).go()


def test_files_are_not_left_on_other_nodes_disks(on_ray):
    part = lambda p: p.save("{worker}.csv")  # noqa: E731
    nested = lambda p: p.exchange(lambda row: ff.rows([row]).save("row.csv"))  # noqa: E731
    for worker in (part, nested):
        with pytest.raises(ff.UsageError, match="own disk.*shared_storage=True"):
            numbers(1).spread(worker, workers=1, **FAR).go()
        assert not os.listdir()


def test_workers_read_ranges_and_write_parts(on_ray):
    orders = orders_file(Path(), 20_000)
    shutil.copy(orders, "in-1.csv")
    shutil.copy(orders, "in-2.csv")
    source = ff.csv("in-*.csv").as_int("qty").with_origin(source="file", line="line")
    want, want_rejected, _ = outcome(source)
    rejected, before = [], psutil.Process().io_counters().read_chars
    parts = source.spread(lambda p: p.save("part-{worker}.jsonl"), shared_storage=True)
    stats = parts.on_rejection(lambda p: p.save(rejected.append)).go()
    assert psutil.Process().io_counters().read_chars - before < orders.stat().st_size
    assert [row["file"] for row in stats.results] == ["part-0.jsonl", "part-1.jsonl"]
    assert ff.jsonl("part-*").sort("file", "line").to_list() == want
    assert rejected == want_rejected != []


def test_workers_read_an_object_store(on_ray, s3):
    orders = orders_file(Path(), 40_000)
    ff.csv(orders).save(f"{s3}/in.csv").go()
    told = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}

    def worker(p):
        import s3fs

        os.environ.update(told)  # a node has credentials of its own
        fetched, cat = [], s3fs.S3FileSystem._cat_file

        async def counted(*arguments, **options):
            fetched.append(options)
            return await cat(*arguments, **options)

        s3fs.S3FileSystem._cat_file = counted
        return p.after(lambda: Path("fetched").write_text(str(len(fetched))))

    lined = lambda p: p.with_origin(source=None)  # noqa: E731
    rows = lined(ff.csv(f"{s3}/in.csv")).spread(worker, workers=1).to_list()
    assert rows == lined(ff.csv(orders)).to_list()
    assert int(Path("fetched").read_text()) > 0


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_actor_and_neighbours_travel(on_ray, out, sent):
    Path("job/tools").mkdir(parents=True)
    Path("job/tools/__init__.py").touch()
    Path("job/tools/late.py").write_text("WORD = 'aborted'")
    code = """
        import itertools, os, pathlib, shutil, time
        from fanfold.engine.executors import neighbours

        gather = neighbours.gather  # the nodes share this disk, so take the modules off it
        neighbours.gather = lambda: (gather(), shutil.rmtree("job/tools"))[0]

        class Sink(ff.Sink):
            def write(self, row):
                pathlib.Path("ready").touch()
                time.sleep(600)

            def abort(self):
                from tools import late
                print(late.WORD)

        rows = ff.rows({"n": n} for n in itertools.count())
        worker = lambda p: p.save("out/{worker}.jsonl", Sink())
        rows.spread(worker, workers=1, executor="ray", shared_storage=True).save("out/o.jsonl").go()
    """
    with subprocess.Popen(
        [sys.executable, script(code, "job/job.py")],
        env=environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        try:
            wait_for(lambda: Path("ready").exists() or job.poll() is not None, 90)
            assert len(workers()) == 2  # the actor and its process
        finally:
            job.send_signal(sent)
        printed, errors = job.communicate(timeout=30)
    assert (printed, job.returncode) == ("aborted\n", -sent), errors
    assert errors.endswith("KeyboardInterrupt\n") if sent == signal.SIGINT else not errors
    faults.assert_untouched()


def test_a_node_that_is_killed(on_ray, out):
    """Two runs are in the middle of a file when the second node goes. One has restarts=."""
    orders, results = orders_file(Path(), 20_000), {}

    def worker(name, p):
        def wait(row):
            if row["line"] > 10_000 and not Path("killed").exists():
                Path(f"waiting-{name}-{ff.worker_index()}").touch()
                wait_for(Path("killed").exists, 100)
            return row

        return p.with_origin(line="line").add_step(wait)

    def run(name, path, **options):
        spread = ff.csv(orders).spread(lambda p: worker(name, p), **options)
        try:
            results[name] = spread.save(path).go()
        except ff.Error as error:
            results[name] = error

    def start(name, path, **options):
        thread = threading.Thread(target=run, args=(name, path), kwargs=options)
        thread.start()
        waiting = lambda: len(list(Path().glob(f"waiting-{name}-*")))  # noqa: E731
        wait_for(lambda: waiting() == options["workers"] or name in results, 90)
        return thread

    wait_for(lambda: sys.modules["ray"].available_resources().get("CPU") == 2)  # one on each node
    threads = [
        start("with", "new.jsonl", workers=2, restarts=1, shared_storage=True),
        start("without", out, workers=1, **FAR),
    ]
    on_ray.remove_node(on_ray.far, allow_graceful=False)
    wait_for(lambda: "without" in results, 60)
    Path("killed").touch()
    for thread in threads:
        thread.join()
    assert "Worker 0 was lost on node" in str(results["without"])
    faults.assert_untouched()
    stats = results["with"]
    assert (stats.read, stats.loaded, sum(w.rows for w in stats.workers)) == (20_000,) * 3
    assert ["was replaced" in note for note in stats.notes] == [True]
    ff.csv(orders).with_origin(line="line").save("calm.jsonl").go()
    assert Path("new.jsonl").read_bytes() == Path("calm.jsonl").read_bytes()


def test_a_node_with_another_fanfold(on_ray, monkeypatch):
    shutil.copytree(ROOT / "fanfold", "other/fanfold", ignore=shutil.ignore_patterns("*.pyc"))
    with open("other/fanfold/__init__.py", "a") as file:
        file.write("__version__ = '0.0.0'\n")
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", os.path.abspath("other"))
        on_ray.add_node(**on_ray.node_options, resources={"other": 1})
    with pytest.raises(ff.WorkerError, match=f"Fanfold 0.0.0, and this is.*{ff.__version__}"):
        numbers(1).spread(lambda p: p, resources={"other": 1}).go()
