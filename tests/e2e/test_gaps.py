"""Time that the kernel takes from a running fiber, held against the kernel's own counts."""

import json
import os
import time
from pathlib import Path

import pytest
from c_targets import MS, play, start_demo, wait_until
from harness import DEMO, named

HOG = ["--workers=1", "--group=hog:1:1000:never"]
CPU = max(os.sched_getaffinity(0))
ON_ONE_CPU = ["taskset", "-c", CPU]


def cpu_hierarchy():
    """Where the cpu controller is mounted, and whether that is cgroup v2."""
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, place, kind, options, *_ = line.split()
        if kind == "cgroup" and "cpu" in options.split(","):
            return Path(place), False
        if kind == "cgroup2" and "cpu" in Path(place, "cgroup.subtree_control").read_text().split():
            return Path(place), True
    pytest.skip("no cgroup hierarchy has the cpu controller")


class Cgroups:
    """A new cgroup and a child of it."""

    def __init__(self):
        root, self.is_v2 = cpu_hierarchy()
        self.parent = root / f"fiberprof-test-{os.getpid()}"
        self.own = self.parent / "own"
        self.parent.mkdir()
        if self.is_v2:
            (self.parent / "cgroup.subtree_control").write_text("+cpu")
        self.own.mkdir()

    def limit(self, cgroup, quota_us):
        (cgroup / ("cpu.max" if self.is_v2 else "cpu.cfs_quota_us")).write_text(str(quota_us))

    def throttled_ns(self, cgroup):
        stat = dict(line.split() for line in (cgroup / "cpu.stat").read_text().splitlines())
        return int(stat["throttled_usec"]) * 1000 if self.is_v2 else int(stat["throttled_time"])


@pytest.fixture
def cgroups(children):
    made = Cgroups()
    yield made
    for child in children:
        child.end()
    made.own.rmdir()
    made.parent.rmdir()


def start_hog(start):
    """The demo, with its one fiber already in a slice that never ends."""

    def has_begun():
        demo.tell("count")
        return json.loads(demo.line())["work"]["hog"] > 0

    demo = start(*ON_ONE_CPU, DEMO, "--duration=0", *HOG)
    assert demo.line() == "running\n"
    wait_until(has_begun)
    return demo


def waited_for_cpu_ns(demo):
    (worker,) = (t for t in Path(f"/proc/{demo.pid}/task").iterdir() if t.name != str(demo.pid))
    return int((worker / "schedstat").read_text().split()[1])


@pytest.mark.parametrize("limited", ["own", "parent"])
def test_throttled_time_is_within_a_tenth_of_cpu_stat(start, attach, cgroups, limited):
    demo = start_demo(start, "--duration=2", *HOG, program=[*ON_ONE_CPU, DEMO])
    cgroup = getattr(cgroups, limited)
    cgroups.limit(cgroup, quota_us=10_000)
    (cgroups.own / "cgroup.procs").write_text(str(demo.pid))

    profiler = attach(demo.pid)
    before_ns = cgroups.throttled_ns(cgroup)
    play(demo)
    expected_ns = cgroups.throttled_ns(cgroup) - before_ns
    hog = named(profiler.interrupt().summary["groups"], "hog")

    assert expected_ns > 200 * MS
    assert hog["throttled_ns"] == pytest.approx(expected_ns, rel=0.1)
    assert hog["blocked_ns"] < hog["throttled_ns"] / 10


def test_a_competing_process_shows_as_preempted(start, attach):
    demo = start_hog(start)
    start_hog(start)

    before_attach_ns = waited_for_cpu_ns(demo)
    profiler = attach(demo.pid)
    after_attach_ns = waited_for_cpu_ns(demo)
    time.sleep(1)
    least_ns = waited_for_cpu_ns(demo) - after_attach_ns
    hog = named(profiler.interrupt().summary["groups"], "hog")
    most_ns = waited_for_cpu_ns(demo) - before_attach_ns

    assert least_ns > 200 * MS
    assert 0.9 * least_ns <= hog["preempted_ns"] + hog["throttled_ns"] <= 1.1 * most_ns
    assert hog["preempted_ns"] > 10 * (hog["blocked_ns"] + hog["throttled_ns"])


def test_a_sleep_inside_a_fiber_shows_as_blocked_and_a_timer_does_not(start, attach):
    groups = ["--group=blocks:1:100:block=20000", "--group=naps:1:100:sleep=20000"]
    demo = start_demo(start, "--workers=1", "--rounds=21", *groups)
    profiler = attach(demo.pid)
    own = play(demo)
    summary = profiler.interrupt().summary
    blocks, naps = named(summary["groups"], "blocks"), named(summary["groups"], "naps")

    assert 0.95 * 20 * 20 * MS <= blocks["blocked_ns"] <= named(own["fibers"], "blocks")["run_ns"]
    assert blocks["gaps"] >= 20
    assert blocks["gap_max_ns"] >= 19 * MS
    assert blocks["run_ns"] == blocks["cpu_ns"] + blocks["offcpu_ns"]
    assert naps["blocked_ns"] < 20 * MS
    assert naps["parked_by"]["timer"] >= 0.95 * 20 * 20 * MS


def assert_always_running(intervals):
    assert len(intervals) >= 3
    for interval in intervals:
        run_ns = named(interval["groups"], "hog")["run_ns"]
        assert run_ns == pytest.approx(interval["duration_ns"], rel=0.1, abs=30 * MS)


def test_a_fiber_that_never_yields_shows_in_every_interval(start, attach):
    demo = start_demo(start, "--duration=60", *HOG)
    profiler = attach(demo.pid, "-i", "250ms")
    demo.tell()
    while not json.loads(profiler.line())["totals"]["slices"]:
        pass
    assert_always_running([json.loads(profiler.line()) for _ in range(4)])


def test_a_fiber_that_began_before_we_attached_shows_in_every_interval(start, attach):
    profiler = attach(start_hog(start).pid, "-i", "250ms")
    assert_always_running([json.loads(profiler.line()) for _ in range(4)])
