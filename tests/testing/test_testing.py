import pytest

import fanfold as ff
from tests.support import text_csv

ROWS = [{"n": 1}, {"n": 2}, {"n": 3}]


def test_run_gives_rows_rejections_and_stats_however_many_fail():
    found = ff.testing.run(lambda p: p.as_int("n"), [{"n": "x"}] * 60 + [{"n": "1"}])
    assert (found.rows, len(found.rejections), found.stats.failed) == ([{"n": 1}], 60, 60)
    assert ff.testing.run(lambda p: p.as_int("n"), text_csv("n\n4\n")).rows == [{"n": 4}]


def test_run_with_spread_keeps_the_rules_for_workers():
    assert ff.testing.run(lambda p: p.limit(1), ROWS).rows == ROWS[:1]
    with pytest.raises(ff.UsageError, match="inside spread"):
        ff.testing.run(lambda p: p.limit(1), ROWS, spread=True)


class Good(ff.Sink):
    def __init__(self):
        self.published, self.held, self.count = [], [], 0

    def open(self):
        self.held, self.count = [], 0

    def write(self, row):
        self.held.append(row)
        self.count += 1

    def finish(self):
        return {"count": self.count}

    def commit(self):
        self.published = list(self.held)


class Later(Good):
    async def write_rows(self, rows):
        self.held += rows


class Appends(Good):
    def commit(self):
        self.published += self.held


def check(sink, **options):
    ff.testing.check_sink(sink, ROWS, read=lambda: sink.published, **options)


def test_sinks_that_keep_the_contract_pass():
    check(Good())
    check(Later())
    check(Appends(), appends=True)


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        ({"write": lambda s, row: s.published.append(row)}, "write changed"),
        ({"finish": Good.commit}, "finish changed"),
        ({"open": lambda s: s.published.clear() or Good.open(s)}, "open changed"),
        ({"abort": lambda s: s.published.clear()}, "abort changed"),
        ({"abort": Good.commit}, "abort changed"),
        ({"abort": lambda s: s.held[0]}, "abort raised IndexError"),
        ({"commit": lambda s: None}, "nothing new"),
        ({"commit": Appends.commit}, "appends=True"),
        ({"open": lambda s: s.held.clear()}, "second run, finish gave"),
        ({"finish": lambda s: s.held[0]}, "no rows"),
        (
            {
                "open": lambda s: None,
                "finish": lambda s: None,
                "commit": lambda s: Good.commit(s) or s.held.clear(),
            },
            "after one that failed after write",
        ),
    ],
)
def test_each_breach_is_named(hooks, message):
    with pytest.raises(AssertionError, match=message):
        check(type("Faulty", (Good,), hooks)())
