"""Waiting in busy Go programs, checked against their own clocks and /sched/latencies."""

import pytest
from go_builds import DEBIAN, MIDDLE, NEWEST, OLDEST, PREVIOUS, build
from harness import named, need

SECONDS = 2.5


@pytest.fixture
def measure(load, attach):
    """Runs a load of queues.go, and returns its own figures and the summary."""

    def measure_load(command, name, procs=1, mode="auto"):
        target = load(*command, f"queues-{name}", SECONDS, procs=procs)
        profiler = attach(target.pid, "-i", 0, mode=mode)
        own = target.run()
        return own, profiler.interrupt().summary

    return measure_load


def players(summary, group):
    return named(summary["groups"], f"main.{group}Player")


def assert_agree(own, summary, metric, **tolerances):
    for group, tolerance in tolerances.items():
        row = summary["totals"] if group == "sched" else players(summary, group)
        assert row[metric] == pytest.approx(own[f"{group}.{metric}"], rel=tolerance), group


@pytest.mark.parametrize(
    ("release", "variant", "name", "procs", "mode"),
    [
        (NEWEST, "no-pull", "local", 1, "auto"),
        (NEWEST, "pgo", "global", 2, "auto"),
        (PREVIOUS, "stripped", "short", 1, "auto"),
        (OLDEST, "stripped", "global", 1, "sample"),
        (DEBIAN, "cgo", "local", 2, "sample"),
        (MIDDLE, "stripped", "syscalls", 1, "sample"),
    ],
)
def test_queued_time_agrees_with_the_loads_clock(measure, release, variant, name, procs, mode):
    own, summary = measure([build(release, variant)], name, procs, mode)

    assert_agree(own, summary, "queued_ns", sched=0.2, brief=0.2, heavy=0.4, rare=0.5)
    if procs == 1:
        assert_agree(own, summary, "delay_caused_ns", heavy=0.25, brief=0.3)


def test_the_queues_of_a_stopped_world_count(measure):
    own, summary = measure([build(NEWEST)], "stops", procs=2, mode="sample")

    # The stopping thread's own P has about 0.6 of it.
    assert_agree(own, summary, "queued_ns", sched=0.3)


def test_long_waits_show_among_idle_goroutines_and_in_a_time_namespace(measure):
    command = [need("unshare"), "--time", "--monotonic=-5", build(NEWEST)]

    own, summary = measure(command, "crowd")

    assert_agree(own, summary, "queued_ns", heavy=0.2)
    assert_agree(own, summary, "queued_p99_ns", heavy=0.5)
    assert "queue_delay" in [finding["kind"] for finding in summary["findings"]]
