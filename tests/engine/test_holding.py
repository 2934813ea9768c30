"""A few rows that are held don't keep the text of their blocks in memory."""

from tests.support import python, script

JOB = """
def peak():
    return int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) >> 10

def jobs(path):
    source = ff.csv(path, block_size=1_000_000)
    few, rest = source.filter(part="1"), source.filter(part=[str(n) for n in range(1, 200)])
    return {
        "join": ff.rows([{"text": "a"}]).join(few, "text").go,
        "intersect": ff.rows([{"text": "a"}]).intersect(few, "text").go,
        "unique": few.unique("text").go,
        "group_by": few.group_by("text", n=ff.count()).go,
        "flatten_window": few.flatten_window("part", list).go,
        "to_polars": few.to_polars,
        "Parquet": few.save("out.parquet").go,
        "rejections": rest.on_rejection(lambda p: p.sort("text", as_text=True).save("out.csv")).go,
    }

for path, count in ("small.csv", 12_000), ("large.csv", 120_000):
    with open(path, "w") as file:
        file.write("part,text\\n")
        file.writelines(f"{n % 200},{n:x>1000}\\n" for n in range(count))
for job in jobs("small.csv").values():
    job()
for name, job in jobs("large.csv").items():
    before = peak()
    job()
    assert peak() - before < 40, f"{name} took {peak() - before} MB more, for 120 MB of text"
"""


def test_memory_follows_the_rows_that_are_held():
    result = python(script(JOB))
    assert result.returncode == 0, result.stderr
