"""One job for soak/faults.py to disturb: python victim.py OPTIONS_AS_JSON, in the job's folder."""

import json
import os
import resource
import sys
import time

import fanfold as ff

options = json.loads(sys.argv[1])


class Faulty(ff.Sink):
    """Raises in the chosen hook: in `write`, at the chosen row."""

    def strike(self, hook):
        if options["fault"] == hook:
            print(f"struck {time.time()}\n", end="", flush=True)  # one write: threads may race
            raise RuntimeError("the planted fault")

    def open(self):
        self.strike("open")

    def write(self, row):
        if row["n"] == options["row"]:
            self.strike("write")

    def finish(self):
        self.strike("finish")

    def commit(self):
        self.strike("commit")


def worker(p):
    p = p.add_field("text", lambda row: "ab" * (sum(range(300 + row["n"] % 50)) % 40))
    return p.save("out/part-{worker}.jsonl", Faulty()) if options["in_worker"] else p


if options["fault"] == "full disk":
    resource.setrlimit(resource.RLIMIT_FSIZE, (options["bytes"],) * 2)
pipeline = (
    ff.csv("in.csv")
    .as_int("n")
    .spread(worker, workers=options["workers"], executor=options["executor"], by=options["by"])
    .save("out/a.csv", "out/b.jsonl.gz", *([] if options["in_worker"] else [Faulty()]))
    .on_rejection("out/rejected.csv")
)
os.write(1, b"ready\n")
pipeline.go()
