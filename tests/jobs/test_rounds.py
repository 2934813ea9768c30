"""Order, load and cancellation, on random graphs: by the rules alone, and with real processes."""

import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from fanfold import jobs
from fanfold.jobs import rounds
from tests.jobs.support import asset, cli, job, states, tick_to_the_end
from tests.support import wait_for


def random_graph(chance, size):
    """Each job's dependencies and points, and the jobs that fail if they run."""
    names = chance.sample([f"j{n}" for n in range(size)], size)
    depends = {
        name: chance.sample(names[:n], min(n, chance.choice([0, 0, 1, 1, 2, 3])))
        for n, name in enumerate(names)
    }
    points = {name: chance.choice([1, 1, 1, 2, 3, 9]) for name in names}
    return depends, points, {name for name in names if chance.random() < 0.15}


def check(depends, points, failing, load, events, outcome):
    """Hold a history of ("+", name) and ("-", name) against the promises."""
    running, ended = set(), set()
    for sign, name in events:
        if sign == "+":
            assert name not in running | ended
            assert set(depends[name]) <= ended - failing
            running.add(name)
            assert len(running) == 1 or sum(points[each] for each in running) <= load
        else:
            running.remove(name)
            ended.add(name)
    expected = {}
    for name, needs in depends.items():
        cancelled = any(expected[other] != "done" for other in needs)
        expected[name] = "cancelled" if cancelled else "failed" if name in failing else "done"
    assert outcome == expected
    assert ended == {name for name, state in expected.items() if state != "cancelled"}


def test_the_rules_on_random_graphs():
    for seed in range(300):
        chance = random.Random(seed)
        depends, points, failing = random_graph(chance, chance.randint(1, 25))
        load, clock, events, ready_since = chance.randint(1, 6), 0, [], {}
        board = {n: jobs.Job(n, depends=depends[n], points=points[n], tasks=1) for n in depends}
        while True:
            list(rounds.settle(board))
            for name, each in board.items():
                if each.state == "waiting" and all(board[n].state == "done" for n in each.depends):
                    ready_since.setdefault(name, clock)
            for each in list(rounds.startable(board, load)):
                assert ready_since.pop(each.name) <= min(ready_since.values(), default=clock)
                each.state = "running"
                events.append(("+", each.name))
            running = [each for each in board.values() if each.state == "running"]
            if not running:
                break
            if ready_since:  # the load is not left idle: one that has waited longest doesn't fit
                first = min(ready_since.values())
                need = max(points[name] for name, since in ready_since.items() if since == first)
                assert sum(each.points for each in running) + need > load
            clock += 1
            for each in chance.sample(running, chance.randint(0, min(2, len(running)))):
                at = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=clock)
                each.end("failed" if each.name in failing else "done", at=at)
                events.append(("-", each.name))
        check(depends, points, failing, load, events, {n: j.state for n, j in board.items()})


@pytest.mark.parametrize("seed", range(4))
def test_real_processes_on_random_graphs(seed):
    chance = random.Random(seed)
    depends, points, failing = random_graph(chance, 12)
    for name in depends:
        script = (
            f"echo + {name} >> ../events; sleep 0.0{chance.randint(1, 6)}; "
            f"echo - {name} >> ../events; exit {int(name in failing)}"
        )
        asset(name, script, depends=depends[name], points=points[name])
    tick_to_the_end(load=3) if seed % 2 else jobs.run(".", load=3)
    events = map(str.split, Path("events").read_text().splitlines())
    check(depends, points, failing, 3, events, states())


def test_failed_and_only(capsys):
    note = "printf $FANFOLD_JOB >> ../ran"
    asset("a", note)
    asset("b", note, "echo round $FANFOLD_ROUND; test -e ../fixed", depends=["a"])
    asset("c", depends=["b"])
    asset("d", note, depends=["c"])
    asset("e", note)
    assert cli(capsys, "run", ".", "--failed")[0] == 2
    status, table, progress = cli(capsys, "run", ".", "--load", "1")
    assert status == 1 and "2 done, 1 failed, 2 cancelled" in table and "b running" in progress
    assert job("d").cause == "b failed" and "exited with status 1" in job("b").cause
    assert "cancelled: b failed" in cli(capsys, "logs", ".", "d")[2]

    assert cli(capsys, "run", ".", "--only", "e", "-q") == (0, "", "")
    assert states()["b"] == "failed"
    Path("fixed").touch()
    assert cli(capsys, "run", ".", "--failed")[0] == 0
    assert set(states().values()) == {"done"}
    assert cli(capsys, "run", ".", "--failed")[:2] == (0, "There is nothing to run.\n")
    assert [each.name for each in jobs.run(".", only=["c"])] == ["a", "b", "c"]
    assert Path("ran").read_text() == "aeb" + "e" + "bd" + "ab"
    assert "\nround 5\n" in cli(capsys, "logs", ".", "b")[1]
    assert "\nround 1\n" in cli(capsys, "logs", ".", "b", "--round", "1")[1]
    assert "no active asset 'bb'. Did you mean 'b'?" in cli(capsys, "run", ".", "--only", "bb")[2]


def test_old_logs_go_unless_they_are_a_jobs_latest():
    asset("a", "true")
    asset("b", "true")
    jobs.run(".", only=["a"])
    jobs.run(".", only=["b"])
    for _ in range(31):
        jobs.plan(".", only=["b"])
    assert [folder.name for folder in Path(".fanfold/logs").iterdir()] == ["1"]


def test_failed_keeps_the_order_across_a_done_job():
    asset("a", "test ! -e ../broken")
    asset("b", depends=["a"])
    asset("c", "test -e ../broken", depends=["b"])
    asset("d", depends=["a"])
    jobs.run(".")
    Path("broken").touch()
    jobs.run(".", only="a")
    again = {each.name: each.state for each in jobs.run(".", failed=True)}
    assert again == {"a": "failed", "b": "cancelled", "c": "cancelled"}


def test_a_plan_tells_what_the_last_round_left(caplog):
    asset("a", "false")
    asset("b", "true")
    jobs.plan(".")
    jobs.plan(".")
    assert not caplog.text
    jobs.tick(".", load=1)
    wait_for(lambda: job("a").state == "failed")
    jobs.plan(".")
    assert "In round 2, a failed" in caplog.text and "before these ran: b" in caplog.text
