"""Waiting in busy Go programs, checked against their own clocks and /sched/latencies."""

import pytest
from go_builds import DEBIAN, MIDDLE, NEWEST, OLDEST, PREVIOUS, build
from harness import named, need

pytestmark = pytest.mark.quiet

SECONDS = 3


@pytest.fixture
def measure(load, attach):
    """Runs a load of queues.go, and returns its own figures and the summary."""

    def measure_load(command, name, *options, procs=1, mode="auto", paced=False):
        target = load(*command, f"queues-{name}", SECONDS, procs=procs)
        profiler = attach(target.pid, "-i", 0, *options, mode=mode, paced=paced)
        own = target.run()
        return own, profiler.interrupt().summary

    return measure_load


def assert_agree(own, summary, metric, *groups):
    """The figure is known, and the truth is within twice its 95% bounds."""
    for group in groups:
        name = f"main.{group}Player"
        row = summary["totals"] if group == "sched" else named(summary["groups"], name)
        value = row[metric]
        assert value, (group, metric, row["bounds"])
        low, high = row["bounds"].get(metric, (value, value))
        # /sched/latencies is a sample too, and its buckets are a quarter wide.
        slack = 1.12 if group == "sched" and metric != "slices" else 1.03
        truth = own[f"{group}.{metric}"]
        assert low**2 / value / slack <= truth <= high**2 / value * slack, (group, metric, value)


@pytest.mark.parametrize(
    ("release", "variant", "name", "procs", "mode"),
    [
        (NEWEST, "pgo", "global", 2, "auto"),
        (PREVIOUS, "stripped", "short", 1, "auto"),
        (OLDEST, "stripped", "global", 1, "sample"),
        (DEBIAN, "cgo", "local", 2, "sample"),
        (MIDDLE, "stripped", "syscalls", 1, "sample"),
    ],
)
def test_queued_time_agrees_with_the_loads_clock(measure, release, variant, name, procs, mode):
    own, summary = measure([build(release, variant)], name, procs=procs, mode=mode)

    assert_agree(own, summary, "queued_ns", "sched", "brief")
    assert_agree(own, summary, "run_ns", "heavy", "brief")
    delays = [row["delay_caused_ns"] or 0 for row in summary["groups"]]
    assert sum(delays) <= summary["totals"]["queued_ns"]
    if procs == 1:
        assert_agree(own, summary, "delay_caused_ns", "heavy")
    if name == "syscalls":
        assert summary["totals"]["slices"] is None
    else:
        assert_agree(own, summary, "queued_p99_ns", "sched")


def test_bursts_tell_each_groups_slices_and_waits_in_a_time_namespace(measure):
    command = [need("unshare"), "--time", "--monotonic=-5", build(NEWEST, "no-pull")]

    own, summary = measure(command, "local", "--budget", "5%")

    assert_agree(own, summary, "queued_ns", "sched", "heavy", "brief", "rare")
    assert_agree(own, summary, "slices", "sched", "heavy", "brief", "rare")
    assert_agree(own, summary, "queued_p99_ns", "sched", "brief")
    assert_agree(own, summary, "slice_p99_ns", "brief")


def test_short_lives_are_counted_with_no_probe(load, attach):
    target = load(build(MIDDLE), "turnover", 2, procs=1)
    profiler = attach(target.pid, "-i", 0, mode="sample")

    started = target.run()["started"]

    # Main has one slice for each 20 that it starts.
    slices = profiler.interrupt().summary["totals"]["slices"]
    assert slices == pytest.approx(1.05 * started, rel=0.15)


def test_the_queues_of_a_stopped_world_count(measure):
    own, summary = measure([build(NEWEST)], "stops", procs=2, mode="sample")

    # The stopping thread's own P has about 0.6 of it.
    assert summary["totals"]["queued_ns"] == pytest.approx(own["sched.queued_ns"], rel=0.3)


def test_long_waits_show_among_idle_goroutines(measure):
    own, summary = measure([build(NEWEST)], "crowd", paced=True)

    assert_agree(own, summary, "queued_ns", "heavy")
    assert_agree(own, summary, "queued_p99_ns", "sched")
    assert "queue_delay" in [finding["kind"] for finding in summary["findings"]]
