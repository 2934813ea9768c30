"""Many pipelines in one process, which must not grow: python -m soak.leaks [PIPELINES]"""

import asyncio
import gc
import itertools
import sys
import tempfile
import threading
import time
from contextlib import chdir
from pathlib import Path

import psutil

import fanfold as ff

#: What may be added between the end of the warm-up and the end. Allocators keep some slack.
ALLOWED = {"threads": 0, "descriptors": 0, "children": 0, "objects": 2000, "megabytes": 20}
ENDINGS = ["saved", "async sink", "go_async", "left", "limit", "failed row", "failed sink"]


def one(ending, executor):
    class Fresh:  # a new class and closure for each run, as a notebook makes
        factor = 2

    async def waits(row):
        await asyncio.sleep(0)

    def worker(p):
        return p.add_field("m", lambda row: Fresh.factor // (row["n"] - 500))

    source = ff.csv("in.csv").as_int("n").spread(worker, workers=2, executor=executor)
    p = source.on_rejection("rejected.csv")
    if ending == "left":
        next(iter(p))
    elif ending == "go_async":
        assert asyncio.run(p.save("out.csv").go_async()).loaded == 999
    elif ending == "limit":
        assert len(p.limit(10).to_list()) == 10
    elif ending.startswith("failed"):
        try:
            source.save("out.csv", abs if ending == "failed sink" else len).go()
        except ff.RowError, ff.SinkError:
            return
        raise AssertionError("The run did not fail.")
    else:
        assert p.save(waits if ending == "async sink" else "out.jsonl").go().loaded == 999


def measure():
    time.sleep(0.5)  # for threads that were told to end
    gc.collect()
    me = psutil.Process()
    return {
        "threads": threading.active_count(),
        "descriptors": me.num_fds(),
        "children": len(me.children()),
        "objects": len(gc.get_objects()),
        "megabytes": me.memory_info().rss >> 20,
    }


def main(count=1000):
    Path("in.csv").write_text("n,text\n" + "".join(f"{n},abc\n" for n in range(1000)))
    kinds = [(e, executor) for executor in ("thread", "thread", "process") for e in ENDINGS]
    for kind in kinds * 2:
        one(*kind)
    before = measure()
    for kind in itertools.islice(itertools.cycle(kinds), count):
        one(*kind)
    after = measure()
    print(f"{count} pipelines:", ", ".join(f"{n} {before[n]} -> {after[n]}" for n in before))
    grown = [name for name, allowed in ALLOWED.items() if after[name] - before[name] > allowed]
    return f"These grew: {', '.join(grown)}" if grown else None


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        sys.exit(main(*map(int, sys.argv[1:])))
