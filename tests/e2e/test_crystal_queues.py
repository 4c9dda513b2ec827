"""Waiting in a busy Crystal program, read from its queues and checked against its own clock."""

import pytest
from bounds import assert_near_bounds
from crystal_builds import LOADS, build
from harness import named
from pytest import approx

pytestmark = pytest.mark.quiet
SCHEDULER, CONTEXTS = None, "1.21"


@pytest.fixture
def compete(crystal, attach):
    """Returns each group's own figures for a load of queues.cr, and the summary."""

    def run_load(version, load, mode, milliseconds=2000, paced=False):
        target = crystal(program=build(source=LOADS.with_name("queues.cr"), version=version))
        profiler = attach(target.pid, "-i", 0, mode=mode, paced=paced)
        return target.run(load, milliseconds), profiler.interrupt().summary

    return run_load


def total(own, key):
    return sum(figures[key] for figures in own.values())


@pytest.mark.parametrize("mode", ["auto", "sample"])
@pytest.mark.parametrize("version", [SCHEDULER, CONTEXTS])
def test_each_groups_figures_are_right_and_the_hog_caused_the_delay(compete, version, mode):
    own, summary = compete(version, "requeue", mode, 6000)
    rows = {name: named(summary["groups"], name) for name in ("hog", "worker", "rare")}

    assert summary["quality"]["effective_mode"] != "exact"
    assert rows["worker"]["queued_ns"] == approx(own["worker"]["queued_ns"], rel=0.15)
    assert rows["rare"]["queued_ns"] == approx(own["rare"]["queued_ns"], rel=0.3)
    assert rows["hog"]["run_ns"] == approx(own["hog"]["run_ns"], rel=0.1)
    assert rows["worker"]["run_ns"] == approx(own["worker"]["run_ns"], rel=0.2)
    # All the other fibers are queued whenever the hog runs.
    assert rows["hog"]["delay_caused_ns"] == approx(11 * own["hog"]["run_ns"], rel=0.15)
    for name, row in rows.items():
        # The rare group has so little CPU time that samples may never meet it running.
        met = ["run_ns"] if name != "rare" or "run_ns" in row["bounds"] else []
        for key in (*met, "queued_ns", *(["slices"] if mode == "auto" else [])):
            assert_near_bounds(row, key, own[name][key])
    if mode == "auto":
        assert rows["worker"]["slices"] == approx(own["worker"]["slices"], rel=0.3)
        assert sum(row["slices"] or 0 for row in rows.values()) <= summary["totals"]["slices"]


def test_the_default_rate_of_samples_gives_bounds_that_hold(compete):
    own, summary = compete(CONTEXTS, "requeue", "auto", 3000, paced=True)

    assert summary["totals"]["queued_ns"] == approx(total(own, "queued_ns"), rel=0.2)
    for name in ("hog", "worker"):
        for key in ("run_ns", "queued_ns", "slices"):
            assert_near_bounds(named(summary["groups"], name), key, own[name][key])


@pytest.mark.parametrize(("version", "mode"), [(SCHEDULER, "sample"), (CONTEXTS, "auto")])
def test_a_fiber_that_has_yielded_is_queued_while_the_event_loop_has_it(compete, version, mode):
    own, summary = compete(version, "yield", mode, 8000)

    assert summary["totals"]["queued_ns"] == approx(total(own, "queued_ns"), rel=0.25)
    # The first fiber of each round does all its waiting there.
    for name in own:
        assert_near_bounds(named(summary["groups"], name), "queued_ns", own[name]["queued_ns"])


@pytest.mark.parametrize(
    ("load", "mode"), [("crowd", "auto"), ("parallel-crowd", "sample"), ("parallel", "auto")]
)
def test_a_contexts_queues_count_once_however_many_threads_it_has(compete, load, mode):
    own, summary = compete(CONTEXTS, load, mode)

    delay_ns = sum(named(summary["groups"], name)["delay_caused_ns"] or 0 for name in own)
    assert summary["totals"]["queued_ns"] == approx(total(own, "queued_ns"), rel=0.2)
    assert delay_ns == approx(total(own, "queued_ns"), rel=0.25)
    for name in own:
        assert_near_bounds(named(summary["groups"], name), "queued_ns", own[name]["queued_ns"])


def test_long_waits_in_a_contexts_queue_have_a_percentile(compete):
    own, summary = compete(CONTEXTS, "slow", "sample")

    figures = own["worker"]
    mean_ns = figures["queued_ns"] / figures["slices"]
    p99_ns = named(summary["groups"], "worker")["queued_p99_ns"]
    assert 0.85 * mean_ns <= p99_ns <= 1.25 * figures["longest_ns"]
