"""Waiting in a busy Tokio program, read from its queues and checked against its own clock."""

import pytest
from bounds import assert_near_bounds
from pytest import approx
from tokio_builds import program
from tokio_loads import group, perform

each_version = pytest.mark.parametrize("form", ["newest", "oldest"])


@pytest.fixture
def play(start, attach):
    """Returns the load's own figures for a scene of waits.rs, and the summary."""

    def play_scene(form, scheduler, scene, mode="auto", paced=False):
        target = start(program(form, "waits"), scheduler)
        assert target.line() == "ready\n"
        profiler = attach(target.pid, "-i", 0, mode=mode, paced=paced)
        return perform(target, scene), profiler.interrupt().summary

    return play_scene


def row(summary, function):
    return group(summary, function, "waits")


@pytest.mark.quiet
@pytest.mark.parametrize(
    ("form", "scheduler", "mode"),
    [
        ("newest-stripped", 2, "auto"),
        ("oldest-stripped", 2, "sample"),
        ("newest", "current", "sample"),
        ("oldest", "current", "auto"),
        ("newest", "local", "sample"),
    ],
)
def test_each_groups_queued_time_is_right_and_the_hog_caused_it(play, form, scheduler, mode):
    own, summary = play(form, scheduler, "mixed 2500", mode)

    # They wait in the local queue, the LIFO slot, the deferred list and the inject queue.
    assert own["groups"].keys() == {"hog", "player", "yielder", "listener"}
    for name, figures in own["groups"].items():
        assert row(summary, name)["queued_ns"] == approx(figures["queued_ns"], rel=0.2), name
    queued_ns = sum(figures["queued_ns"] for figures in own["groups"].values())
    run_ns = sum(figures["run_ns"] for figures in own["groups"].values())
    assert summary["totals"]["queued_ns"] == approx(queued_ns, rel=0.1)
    assert row(summary, "hog")["delay_caused_ns"] == approx(
        queued_ns * own["groups"]["hog"]["run_ns"] / run_ns, rel=0.15
    )


@pytest.mark.quiet
@each_version
def test_a_task_in_the_lifo_slot_waits_for_a_long_poll_beside_an_idle_worker(play, form):
    own, summary = play(form, 2, "stuck 1000", "sample")

    waited_ns = own["groups"]["listener"]["queued_ns"]
    assert waited_ns > 300e6
    assert row(summary, "listener")["queued_ns"] == approx(waited_ns, rel=0.15)
    assert row(summary, "hog")["delay_caused_ns"] == approx(waited_ns, rel=0.15)


@pytest.mark.quiet
@pytest.mark.parametrize("scheduler", [1, "current"])
def test_tasks_wait_behind_a_worker_that_sleeps(play, scheduler):
    own, summary = play("newest", scheduler, "asleep 1200", "sample")

    waited_ns = own["groups"]["listener"]["queued_ns"]
    assert waited_ns > 2e9
    assert row(summary, "listener")["queued_ns"] == approx(waited_ns, rel=0.15)
    assert row(summary, "sleeper")["delay_caused_ns"] == approx(waited_ns, rel=0.15)


@pytest.mark.quiet
def test_tasks_are_still_queued_while_their_worker_is_between_polls(play):
    own, summary = play("newest", 1, "tiny 1000", "sample")

    # The load counts as waiting the one task in 20 that the scheduler has in hand.
    waited_ns = own["groups"]["tiny"]["queued_ns"]
    assert summary["totals"]["queued_ns"] == approx(waited_ns, rel=0.15)


@pytest.mark.quiet
@pytest.mark.parametrize(("scheduler", "mode"), [(2, "auto"), (2, "sample")])
def test_a_crowd_of_tasks_is_a_queue_delay(play, scheduler, mode):
    own, summary = play("newest", scheduler, "crowd 3000", mode, paced=True)

    hog = own["groups"]["hog"]
    [finding] = [each for each in summary["findings"] if each["kind"] == "queue_delay"]
    assert summary["quality"]["effective_mode"] != "exact"
    assert finding["subject"] == row(summary, "hog")["name"]
    assert_near_bounds(row(summary, "hog"), "queued_ns", hog["queued_ns"])
    assert finding["evidence"]["wait_mean_ns"] == approx(hog["queued_ns"] / hog["slices"], rel=0.4)


def test_each_workers_parks_are_tokios_own_count(start, attach):
    target = start(program("newest-stripped", "waits"), 2)
    assert target.line() == "ready\n"
    before = perform(target, "calm 100")["parks"]
    profiler = attach(target.pid, "-i", 0, mode="auto")
    after = perform(target, "calm 800")["parks"]
    workers = profiler.interrupt().summary["workers"]

    # A worker may park just after the load has read its count, at either end.
    own = sorted(last - first for first, last in zip(before, after))
    assert sum(own) > 30
    assert sorted(worker["parks"] for worker in workers) == approx(own, abs=2)
