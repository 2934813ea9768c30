"""How time and memory grow: python -m benchmarks.growth [TEXT in a job's name]

Each job runs on some input, and on ten times its rows, columns, files or rejections. Times are CPU
seconds of the whole process, so start-up keeps a linear job's ratio below 10. The data is not that
of the other benchmarks. Last, the command line is timed beside the library.
"""

import csv
import gzip
import json
import random
import shlex
import sys
import tempfile
import zipfile
from functools import partial
from pathlib import Path

from fanfold.bench.measure import time_process

ROWS = 100_000
STATIONS = [f"{town} {n}" for town in ("Łódź", "Århus", "Porto; Sul", "Kōbe") for n in range(50)]


def trips(count, *, bad=0.0, extra=0):
    """Made-up bicycle trips, a share of which are `bad`."""
    dice = random.Random(7)
    for n in range(count):
        day = f"2025-{dice.randint(1, 12):02}-{dice.randint(1, 28):02}"
        yield {
            "trip": f"{dice.getrandbits(40):x}",
            "day": day,
            "start": f"{day} {n % 24:02}:{n % 59:02}:00",
            "station": dice.choice(STATIONS),
            "bike": str(n * 7919 % 10_007),
            "minutes": "lost" if dice.random() < bad else str(dice.randint(1, 300)),
            "fare": f"{dice.random() * 30:.2f}",
            "member": dice.choice(["yes", "no", ""]),
            "remark": dice.choice([" flat tyre ", "", "", "late"]),
        } | {f"sensor {c}": str(n * c % 1009) for c in range(extra)}


def write(path, rows):
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt", encoding="utf-8") as file:
        if path.suffix == ".json":
            json.dump(list(rows), file)
        elif path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            writer = csv.writer(file, delimiter=";")
            for number, row in enumerate(rows):
                writer.writerows([row.values()] if number else [row, row.values()])


def table(path, size, grow):
    counts = {"rows": ROWS * size, "columns": 2000, "rejections": 5 * ROWS}
    bad, extra = 0.05 * size * (grow == "rejections"), 200 * size * (grow == "columns")
    write(path, trips(counts[grow], bad=bad, extra=extra))


def small_files(path, size, grow):
    suffix, rows = "".join(path.suffixes[:-1]), trips(10_000 * size)
    path.mkdir()
    for number in range(1000 * size):
        write(path / f"{number:05}{suffix}", [next(rows) for _ in range(10)])


def zipped(path, size, grow):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(data(path.parents[1], ".csv.d", size, grow).iterdir()):
            archive.write(file, file.name)


def data(folder, suffix, size, grow):
    """The input, which is made if it is not there."""
    if not (path := folder / f"trips-{grow}-{size:g}{suffix}").exists():
        make = {"d": small_files, "zip": zipped}.get(suffix.rpartition(".")[2], table)
        with tempfile.TemporaryDirectory(dir=folder) as drafts:
            make(Path(drafts, f"draft{suffix}"), size, grow)
            Path(drafts, f"draft{suffix}").rename(path)
    return path


def command(flags, source, out):
    """`fanfold run`. In the flags, SOURCE and OUT stand for paths."""
    flags = flags if "SOURCE" in flags else f"SOURCE {flags}"
    flags = flags if "-o " in flags else f"{flags} -o OUT.csv"
    words = (w.replace("SOURCE", str(source)).replace("OUT", out) for w in shlex.split(flags))
    return [sys.executable, "-m", "fanfold", "run", "--quiet", *words]


def library(code, source, out):
    """A script. In the code, `p` reads SOURCE."""
    lines = ["import glob, fanfold as ff", f"SOURCE = {str(source)!r}", "p = ff.read(SOURCE)"]
    return [sys.executable, "-c", "\n".join([*lines, f"{code}.save({out!r} + '.csv').go()"])]


def jobs(grow, suffix, *texts):
    return [(grow, suffix, text) for text in texts]


_ANY = ("", "--trim", "--select trip,fare", "--sort station", "--unique bike", "-o OUT.jsonl")
_ANY += ("--add 'key=trip[:3].title()' --workers 2", "-o OUT.parquet", "p.add_step(dict)")
JOBS = [
    *jobs("rows", ".csv", *_ANY, "--as-int minutes --as-float fare --filter 'fare > minutes / 9'"),
    *jobs("rows", ".csv", "--as-decimal fare --add 'tax=fare * 2'", "--as-bool member"),
    *jobs("rows", ".csv", "--as-date day --as-datetime start", "--require trip --remove day"),
    *jobs("rows", ".csv", "--rename day=date --limit 900000", "--unique trip", "--sort trip:desc"),
    *jobs("rows", ".csv", "-o OUT/{station}.csv", "-o OUT/{bike}.csv", "-o OUT/{station}.parquet"),
    *jobs("rows", ".csv", "p.join(p.select('trip', 'fare'), 'trip')", "p.intersect(p, 'bike')"),
    *jobs("rows", ".csv", "p.group_by('bike', n=ff.count())", "p.inject(lambda row: [row, row])"),
    *jobs("rows", ".csv", "p.concat(p)", "p.branch(lambda b: b.group_by('day', n=ff.count()))"),
    *jobs("rows", ".jsonl", "", "--field-names trip,fare"),
    *jobs("rows", ".json", ""),
    *jobs("columns", ".csv", *_ANY, "-o OUT/{station}.csv", "p.join(p, 'trip')", "p.concat(p)"),
    *jobs("columns", ".jsonl", ""),
    *jobs("files", ".csv.d", "", "SOURCE/*.csv", "ff.read(sorted(glob.glob(SOURCE + '/*')))"),
    *jobs("files", ".csv.d", "ff.files(SOURCE).exchange(lambda row: ff.read(row).as_int('bike'))"),
    *jobs("files", ".csv.d", "ff.concat(*map(ff.read, glob.glob(SOURCE + '/*')))"),
    *(job for kind in (".jsonl", ".json", ".csv.gz") for job in jobs("files", f"{kind}.d", "")),
    *jobs("files", ".zip", ""),
    *jobs("rejections", ".csv", "--as-int minutes --rejects OUT.bad.csv"),
    *jobs("rejections", ".csv", "--as-int minutes --rejects OUT.bad.csv --original"),
    *jobs("rejections", ".csv", "--add 'hours=int(minutes) / 60' --max-errors inf"),
]
#: The same job in both forms.
PAIRS = {
    "--as-int minutes --as-float fare --filter 'fare > 9' --add 'rate=fare / minutes'": (
        "p.as_int('minutes').as_float('fare').filter(lambda row: row['fare'] > 9)"
        ".add_field('rate', lambda row: row['fare'] / row['minutes'])"
    ),
    "--trim --unique trip --sort station": "p.trim().unique('trip').sort('station')",
}


def measure(folder, text, source, *, memory):
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        form = library if text.startswith(("p.", "ff.")) else command
        return time_process(form(text, source, f"{scratch}/out"), memory=memory)


def main(folder, only=""):
    print(f"{'ten times the':18}{'CPU seconds':>19}{'peak MB':>18}")
    for grow, suffix, text in JOBS:
        if only in f"{grow} {suffix} {text}":
            sources = (data(folder, suffix, size, grow) for size in (1, 10))
            one, ten = (measure(folder, text, source, memory=True) for source in sources)
            print(
                f"{grow:11}{suffix:9}{one.cpu:5.1f}{ten.cpu:6.1f}{ten.cpu / one.cpu:5.1f}x"
                f"{one.megabytes or 0:9.0f}{ten.megabytes or 0:6.0f}   {text or '(no step)'}",
                flush=True,
            )
    print(f"\n{'seconds':12}{'command':>8}{'library':>9}")
    for flags, code in PAIRS.items():
        for rows in (100, 2_000_000) if only in f"command {flags}" else ():
            if not (source := folder / f"trips-{rows}.csv").exists():
                write(source.with_suffix(".partial"), trips(rows))
                source.with_suffix(".partial").rename(source)
            run = partial(measure, folder, source=source, memory=False)
            ours, theirs = (min(run(text).seconds for _ in range(3)) for text in (flags, code))
            print(f"{rows:<12,}{ours:8.2f}{theirs:9.2f}   {flags}", flush=True)


if __name__ == "__main__":
    Path("data").mkdir(exist_ok=True)
    main(Path("data").resolve(), *sys.argv[1:])
