"""The waits of busy cats-effect fibers, read from their queues, against the fibers' own clocks."""

import pytest
from bounds import assert_near_bounds
from cats_builds import QUICK, CatsLoad
from harness import named

pytestmark = pytest.mark.quiet

INSIDE, OUTSIDE = 0, 1
ZGC = ["-XX:TieredStopAtLevel=1", "-XX:+UseZGC", "-XX:+UseCompactObjectHeaders"]


@pytest.fixture
def turns(children, attach):
    """Runs the load takeTurns, and returns its own figures, its group, and fiberprof's summary."""

    def measure(version, release, fibers, start, mode="auto", flags=QUICK, paced=False):
        children.append(target := CatsLoad(version, release, flags=flags))
        target.run("takeTurns", 2, 1, 1, start)
        profiler = attach(target.pid, mode=mode, paced=paced)
        own = target.run("takeTurns", fibers, 200, 2000, start)
        summary = profiler.interrupt().summary
        return own, named(summary["groups"], "(all fibers)"), summary

    return measure


def test_waits_in_the_workers_own_queues(turns):
    own, group, summary = turns("3.7.1", 17, 200, INSIDE, paced=True)

    assert group["queued_ns"] == pytest.approx(own["queued_ns"], rel=0.15)
    assert group["delay_caused_ns"] == pytest.approx(own["queued_ns"], rel=0.15)
    [finding] = [each for each in summary["findings"] if each["kind"] == "queue_delay"]
    mean_ns = own["queued_ns"] / own["slices"]
    # If one worker has all the queue, the other's slices have no wait that could be timed.
    assert 0.7 * mean_ns < finding["evidence"]["wait_mean_ns"] < 2.3 * mean_ns


@pytest.mark.parametrize(
    ("version", "release", "fibers", "start", "mode", "flags"),
    [("3.6.3", 25, 2000, INSIDE, "sample", ZGC), ("3.5.7", 17, 300, OUTSIDE, "auto", QUICK)],
    ids=["batches", "single-fibers"],
)
def test_waits_in_the_external_queue(turns, version, release, fibers, start, mode, flags):
    own, group, summary = turns(version, release, fibers, start, mode, flags)

    assert group["queued_ns"] == pytest.approx(own["queued_ns"], rel=0.25)
    assert "queue_delay" in [each["kind"] for each in summary["findings"]]


def test_a_very_long_external_queue_is_null_or_within_its_bounds(turns):
    own, group, _ = turns("3.5.7", 17, 12_000, OUTSIDE)

    for key in ("queued_ns", "delay_caused_ns"):
        if group[key] is not None:
            assert_near_bounds(group, key, own["queued_ns"])
