"""Real processes: overlapping ticks, kills, time-outs and Ctrl-C."""

import os
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import fanfold as ff
from fanfold import jobs
from tests.jobs.support import HOLD, asset, child_of, gone, job, spawn, states, tick_to_the_end
from tests.support import wait_for


@pytest.fixture(autouse=True)
def _no_job_outlives_its_test(tmp_path):
    yield
    (tmp_path / "go").touch()


def test_ten_ticks_at_once():
    for name in "abcde":
        asset(name, f"echo {name} >> ../ran; {HOLD}")
    ticks = [spawn("tick", ".", "--load", "3") for _ in range(10)]
    told = "".join(tick.communicate()[0] for tick in ticks)  # no job holds a tick's pipe open
    assert told == "a running\nb running\nc running\n"
    assert [tick.returncode for tick in ticks] == [0] * 10
    with pytest.raises(ff.Error, match="still running in .: a, b, c"):
        jobs.plan(".")
    Path("go").touch()
    tick_to_the_end()
    assert sorted(Path("ran").read_text().split()) == list("abcde")
    assert all(gone(child_of(name)) for name in "abcde")
    assert jobs.tick(".") == []


@pytest.mark.parametrize(
    ("victim", "number", "cause"),
    [
        ("supervisor", signal.SIGKILL, "its process died"),
        ("supervisor", signal.SIGTERM, "was stopped by SIGTERM"),
        ("group", signal.SIGKILL, "was killed by SIGKILL"),
    ],
)
def test_a_killed_job_fails_and_leaves_nothing_running(victim, number, cause):
    asset("a", HOLD)
    asset("b", "true", depends=["a"])
    jobs.tick(".")
    child = child_of("a")
    os.kill(job("a").pid if victim == "supervisor" else -os.getpgid(child), number)
    tick_to_the_end()
    assert states() == {"a": "failed", "b": "cancelled"} and cause in job("a").cause
    wait_for(lambda: gone(child))


def test_a_reused_process_id_is_not_taken_for_the_job():
    asset("a", HOLD)
    jobs.tick(".")
    child_of("a")
    os.kill(job("a").pid, signal.SIGKILL)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        with closing(sqlite3.connect(".fanfold/jobs.db")) as state, state:
            state.execute("UPDATE jobs SET job = json_set(job, '$.pid', ?)", [stranger.pid])
        tick_to_the_end()
        assert states() == {"a": "failed"} and stranger.poll() is None


def test_jobs_outlive_a_killed_scheduler_and_ticks_go_on():
    asset("a", f"echo a >> ../ran; {HOLD}")
    asset("b", "echo b >> ../ran", depends=["a"])
    with spawn("run", ".") as scheduler:
        child_of("a")
        scheduler.kill()
    assert jobs.tick(".") == [] and states() == {"a": "running", "b": "waiting"}
    Path("go").touch()
    tick_to_the_end()
    assert states() == {"a": "done", "b": "done"} and Path("ran").read_text() == "a\nb\n"


def test_run_and_tick_share_a_round():
    for name in "abc":
        asset(name, f"echo {name} >> ../ran")
    ended = jobs.run(".", load=1, watch=lambda _: jobs.tick(".", load=3))
    assert [each.state for each in ended] == ["done"] * 3
    assert sorted(Path("ran").read_text().split()) == list("abc")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_the_round_and_lets_tasks_clear_up(number):
    asset("a", f"trap 'sleep 0.1; touch cleared; exit 1' TERM; {HOLD}", retries=3)
    asset("b", "true")
    with spawn("run", ".", "--load", "1") as scheduler:
        child = child_of("a")
        scheduler.send_signal(number)
        scheduler.communicate()
    assert scheduler.returncode == 128 + number and gone(child) and Path("a/cleared").exists()
    assert {(j.state, j.cause) for j in jobs.status(".")} == {
        ("cancelled", "the run was interrupted")
    }
    assert jobs.tick(".") == []


def test_a_time_out_ends_the_group_even_if_it_ignores_sigterm():
    asset("a", f"trap '' TERM; {HOLD}", "touch later", timeout=1)
    (ended,) = jobs.run(".")
    assert ended.state == "failed" and "timed out" in ended.cause
    wait_for(lambda: gone(child_of("a")))
    assert not Path("a/later").exists()


def test_retries_start_from_the_first_task():
    asset("a", "echo try $FANFOLD_ATTEMPT", "test $FANFOLD_ATTEMPT = 2", retries=5)
    asset("b", "exit 3", "touch later", retries=1, retry_delay=0.1)
    asset("c", toml="[[tasks]]\ncommand = ['./missing']")
    a, b, c = jobs.run(".")
    assert (a.state, a.attempts) == ("done", 2) and "try 2" in jobs.log_path(".", "a").read_text()
    assert (b.cause, b.attempts) == ("task 1 (sh -c 'exit 3') exited with status 3", 2)
    assert b.seconds >= 0.1 and not Path("b/later").exists()
    assert c.cause == "task 1 (./missing) could not start: No such file or directory"


def test_a_command_has_no_shell_and_no_input(monkeypatch):
    monkeypatch.setenv("WORDS", "two words; ${MORE}")
    tasks = "{command = ['printf', '<%s>', '${WORDS}', '$${X}', '*', '']}, {command = ['cat']}"
    asset("a", toml=f"tasks = [{tasks}]")
    assert jobs.run(".")[0].state == "done"
    assert "<two words; ${MORE}><${X}><*><>" in jobs.log_path(".", "a").read_text()
