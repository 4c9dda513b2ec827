"""Loads whose rare or long events mislead a sampler, in the default mode."""

import urllib.request

import go_builds
import pytest
from bounds import assert_near_bounds, at_most
from c_targets import MS, own_sum, play, start_demo
from harness import DEMO, named, need
from jvm_builds import start_shop
from pytest import approx

pytestmark = pytest.mark.quiet


@pytest.fixture
def measure_demo(start, attach):
    def measure(*args):
        demo = start_demo(start, *args)
        profiler = attach(demo.pid, mode="auto", paced=True)
        own = play(demo)
        reports = profiler.interrupt()
        assert reports.summary["quality"]["effective_mode"] != "exact"
        return reports, own

    return measure


def test_the_demos_blocker_and_hog_have_their_own_slices(measure_demo):
    reports, own = measure_demo("--duration=3")

    for name in ("blocker", "hog"):
        group = named(reports.summary["groups"], name)
        assert group["slices"] == approx(own_sum(own, name, "slices"), rel=0.1), name
    assert named(reports.intervals[1]["groups"], "blocker")["slices"] == approx(48, rel=0.2)
    assert_near_bounds(
        named(reports.summary["groups"], "polite"), "slices", own_sum(own, "polite", "slices")
    )


def test_the_workers_migrations_go_on_after_exact_mode(measure_demo):
    reports, own = measure_demo("--duration=3", "--group=ring:4:20:channel")

    workers = reports.summary["workers"]
    assert all("migrations" in worker["bounds"] for worker in workers)
    assert sum(at_most(w, "migrations") for w in workers) > own_sum(own, "ring", "migrations") / 2


def test_a_percentile_keeps_a_tail_that_no_burst_can_see_whole(measure_demo):
    groups = ["mixed:1:60000:yield", *["mixed:3:100:yield", "small:60:25:yield"] * 13]
    # Only one sample in 20 meets a brief slice of `mixed`, and the percentile needs their count.
    reports, _ = measure_demo("--workers=1", "--duration=10", *(f"--group={g}" for g in groups))

    mixed = named(reports.summary["groups"], "mixed")
    assert mixed["slice_p99_ns"] == approx(60 * MS, rel=0.25)
    assert mixed["slice_p50_ns"] is None or mixed["slice_p50_ns"] < MS


def test_one_long_sleep_on_a_busy_server_is_not_multiplied(java, start, attach):
    server, url = start_shop(java)
    start(need("wrk"), "--threads=1", "--connections=50", "--duration=60s", f"{url}quick")
    while server.run()["requests"] < 5000:
        pass
    profiler = attach(server.pid, mode="auto", paced=True)
    profiler.line()
    with urllib.request.urlopen(f"{url}slow") as response:
        slept_ns = int(response.read())
    profiler.line()
    summary = profiler.interrupt().summary

    assert summary["quality"]["effective_mode"] != "exact"
    assert_near_bounds(named(summary["groups"], "slow"), "blocked_ns", slept_ns)


def mean_and_count(scrape, **labels):
    count = scrape.sum("queue_wait_seconds_count", **labels)
    return scrape.sum("queue_wait_seconds_sum", **labels) * 1e9 / max(count, 1), count


def test_the_daemons_histogram_of_waits_fills_under_load(load, serve):
    target = load(go_builds.build(), "queues-crowd", 4, procs=1)
    daemon = serve([target.pid])
    own = target.run()

    scrape = daemon.scrape()
    mean_ns, count = mean_and_count(scrape, group="main.heavyPlayer")
    assert scrape.sum("probed_seconds_total") < scrape.sum("observed_seconds_total") / 2
    assert count == approx(own["heavy.slices"], rel=0.4)
    assert mean_ns == approx(own["heavy.queued_ns"] / own["heavy.slices"], rel=0.3)


def test_targets_that_share_a_timer_know_its_rate(load, start, serve):
    target = load(go_builds.build(), "busy", 5, procs=1)
    demo = start(DEMO, "--workers=1", "--duration=0", "--group=a:8:10:yield")
    assert demo.line() == "running\n"
    with serve([target.pid, demo.pid], interval="1s").stream(f"?pid={target.pid}") as stream:
        target.tell()
        quality = [stream.receive(type="interval") for _ in range(3)][-1]["quality"]

    expected = quality["sample_hz"] * quality["target_cpu_ns"] / 1e9
    assert quality["samples"] == approx(expected, rel=0.25)
