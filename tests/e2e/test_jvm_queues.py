"""The waits of busy virtual threads, read from their queues, against the threads' own clocks."""

import json

import pytest
from bounds import assert_near_bounds
from harness import TOOLCHAINS, missing, named
from jvm_builds import NEWEST, OLDEST, command

pytestmark = pytest.mark.quiet

YIELDS, UNPARKS = 0, 1
LATER = "jre-27"


@pytest.fixture
def turns(start, attach):
    """Runs the load Turns, and returns its own figures and fiberprof's summary."""

    def measure(release, *args, mode="auto", flags=(), carriers=2, paced=False):
        java, *words = command(
            NEWEST if release == LATER else release,
            *("Turns", *args),
            flags=["-XX:TieredStopAtLevel=1", *flags],
            carriers=carriers,
        )
        if release == LATER and not (java := TOOLCHAINS / LATER / "java").exists():
            missing(LATER)
        load = start(java, *words)
        assert load.line() == "ready\n", load.finish()
        profiler = attach(load.pid, mode=mode, paced=paced)
        load.tell()
        own = json.loads(load.line())
        return own, profiler.interrupt().summary

    return measure


def assert_close(own, summary, name, metric, tolerance):
    found = named(summary["groups"], name)[metric]
    assert found == pytest.approx(own[f"{name}.{metric}"], rel=tolerance), (name, metric)


@pytest.mark.parametrize(
    ("release", "style", "mode", "flags"),
    [
        (OLDEST, YIELDS, "auto", ["-XX:+UseG1GC"]),
        (NEWEST, YIELDS, "sample", ["-XX:+UseZGC", "-XX:+UseCompactObjectHeaders"]),
        (LATER, UNPARKS, "auto", []),
    ],
)
def test_each_group_has_its_waits_and_the_hog_is_blamed(turns, release, style, mode, flags):
    own, summary = turns(release, 3000, style, mode=mode, flags=flags)

    assert_close(own, summary, "busy", "queued_ns", 0.15)
    for name in ("hog", "rare"):
        assert_close(own, summary, name, "queued_ns", 0.35)

    # The queues are equally long whoever runs, so the delay is shared out as the run time is.
    queued_ns, run_ns = (
        sum(own[f"{name}.{metric}"] for name in ("hog", "busy", "rare"))
        for metric in ("queued_ns", "run_ns")
    )
    assert named(summary["groups"], "hog")["delay_caused_ns"] == pytest.approx(
        queued_ns * own["hog.run_ns"] / run_ns, rel=0.2
    )


def test_a_crowd_of_threads_is_a_queue_delay(turns):
    own, summary = turns(NEWEST, 3000, UNPARKS, flags=["-Dbusy=1000"], paced=True)

    delays = {
        f["subject"]: f["evidence"] for f in summary["findings"] if f["kind"] == "queue_delay"
    }
    assert summary["quality"]["effective_mode"] != "exact"
    assert_near_bounds(named(summary["groups"], "busy"), "queued_ns", own["busy.queued_ns"])
    shown_ns = delays["busy"]["wait_mean_ns"] or delays["busy"]["wait_floor_ns"]
    assert shown_ns == pytest.approx(own["busy.queued_ns"] / own["busy.slices"], rel=0.6)


def test_a_thread_that_is_alone_in_its_queue_is_timed(turns):
    own, summary = turns(OLDEST, 2000, UNPARKS, 40_000, mode="sample", carriers=1)

    assert_close(own, summary, "pair", "queued_ns", 0.2)
    assert_close(own, summary, "pair", "queued_p99_ns", 0.4)
