"""Timers run only on the CPUs that the target can use."""

import json
import os
import time
from pathlib import Path

import pytest
from harness import DEMO

CPUS = sorted(os.sched_getaffinity(0))
FREQUENCY_HZ = 4000

pytestmark = [pytest.mark.quiet, pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")]


def timer_interrupts():
    header, *lines = Path("/proc/interrupts").read_text().splitlines()
    (counts,) = [line.split()[1:] for line in lines if line.split()[0] == "LOC:"]
    return {int(name[3:]): int(count) for name, count in zip(header.split(), counts)}


def sampled_cpus():
    """The kernel's own tick is at most 1,000 a second."""
    began_s, before = time.monotonic(), timer_interrupts()
    time.sleep(0.2)
    after, least = timer_interrupts(), (time.monotonic() - began_s) * FREQUENCY_HZ * 0.6
    return {cpu for cpu in after if after[cpu] - before[cpu] > least}


def assert_soon_samples(cpus):
    deadline = time.monotonic() + 2
    while (seen := sampled_cpus()) != cpus:
        assert time.monotonic() < deadline, seen


def threads(process):
    return [int(tid) for tid in os.listdir(f"/proc/{process.pid}/task")]


@pytest.fixture
def hog(start, awake_cpus):
    """One busy worker and an idle main thread, both on the first CPU."""
    load = ("--duration", 0, "--workers", 1, "--group", "hog:2:1000:yield")
    demo = start("taskset", "-c", CPUS[0], DEMO, *load)
    assert demo.line() == "running\n"
    return demo


def test_timers_follow_the_affinity_of_every_thread(hog, attach):
    profiler = attach(hog.pid, "-F", FREQUENCY_HZ, mode="sample")
    assert sampled_cpus() == {CPUS[0]}

    for tid in set(threads(hog)) - {hog.pid}:
        os.sched_setaffinity(tid, {CPUS[1]})
    assert_soon_samples({CPUS[0], CPUS[1]})

    os.sched_setaffinity(hog.pid, {CPUS[1]})
    assert_soon_samples({CPUS[1]})
    profiler.interrupt()


def test_a_move_to_another_cpu_is_reported_and_costs_one_interval_at_most(hog, attach):
    profiler = attach(hog.pid, "-i", "500ms", mode="sample")
    before = json.loads(profiler.line())
    for tid in threads(hog):
        os.sched_setaffinity(tid, {CPUS[1]})
    during = json.loads(profiler.line())
    began_ns = time.clock_gettime_ns(~hog.pid << 3 | 2)
    after = json.loads(profiler.line())
    used_ns = time.clock_gettime_ns(~hog.pid << 3 | 2) - began_ns

    assert [report["quality"]["lost"] for report in (before, during, after)] == [0, 1, 0]
    assert after["totals"]["cpu_ns"] == pytest.approx(used_ns, rel=0.2)


def test_a_daemon_samples_the_cpus_of_the_targets_that_remain(hog, start, serve):
    load = ("--duration", 0, "--workers", 1, "--group", "hog:2:1000:yield")
    other = start("taskset", "-c", CPUS[1], DEMO, *load)
    assert other.line() == "running\n"
    serve([hog.pid, other.pid], "--mode", "sample", "-F", FREQUENCY_HZ)
    assert_soon_samples({CPUS[0], CPUS[1]})

    hog.end()
    assert_soon_samples({CPUS[1]})
