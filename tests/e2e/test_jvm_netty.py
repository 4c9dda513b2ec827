"""Virtual threads whose scheduler is one of Netty's event loops."""

import json
from pathlib import Path

import pytest
from harness import TOOLCHAINS, Profiler, missing, named
from jvm_builds import NEWEST, OLDEST, build

OLD_NETTY, NEW_NETTY = "4.1.141.Final", "4.2.21.Final"


@pytest.fixture
def netty(java):
    def start_load(release, version, *args):
        jars = sorted((TOOLCHAINS / f"netty-transport-{version}").glob("*.jar"))
        class_path = build("netty", jars=tuple(jars or missing(f"Netty {version}")))
        flags = ["--add-opens=java.base/java.lang=ALL-UNNAMED"]
        return java(release, *args, flags=flags, class_path=class_path)

    return start_load


def kernels_parks(pid):
    """How often each event loop has gone to sleep."""
    parks = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        try:
            status = dict(line.split(":\t") for line in (task / "status").read_text().splitlines())
        except OSError:
            continue
        if status["Name"].startswith("loop-"):
            parks[status["Name"]] = int(status["voluntary_ctxt_switches"])
    return parks


@pytest.mark.parametrize(("release", "version"), [(OLDEST, OLD_NETTY), (NEWEST, NEW_NETTY)])
def test_each_event_loop_is_a_worker_with_its_own_slices(netty, attach, release, version):
    load = netty(release, version, "LoopYields", 10, 200)
    profiler = attach(load.pid)
    slices = load.run()
    summary = profiler.interrupt().summary

    assert {worker["name"]: worker["slices"] for worker in summary["workers"]} == slices
    group = named(summary["groups"], "handler")
    assert (group["fibers"], group["slices"], group["migrations"]) == (30, 30 * 201, 0)
    assert group["queued_ns"] is None  # the loops have queues of their own


def test_samples_do_not_take_a_lone_threads_many_slices_for_one(netty, attach):
    load = netty(OLDEST, NEW_NETTY, "LoopYields", 1, 20_000)
    profiler = attach(load.pid, "--threshold", "long_slice=50ms", mode="sample")
    slices = load.run()
    summary = profiler.interrupt().summary

    assert {worker["name"] for worker in summary["workers"]} == slices.keys()
    assert "long_slice" not in {finding["kind"] for finding in summary["findings"]}
    assert summary["totals"]["queued_ns"] is None


def test_cpu_counts_the_parks_of_event_loops(netty, children):
    load = netty(NEWEST, NEW_NETTY, "LoopRally", 2000)
    before = kernels_parks(load.pid)
    children.append(Profiler("cpu", "-p", load.pid, "-d", "60s", "--format", "json"))
    load.run()
    threads = json.loads(children[-1].stop()[0])["threads"]
    after = kernels_parks(load.pid)

    assert len(after) == 2
    for name, parks in after.items():
        assert named(threads, name)["parks"] == pytest.approx(parks - before[name], abs=10)
        assert named(threads, name)["schedstat_ns"] > 0


def test_the_gain_of_spinning_before_a_park_is_estimated(netty, attach):
    load = netty(NEWEST, NEW_NETTY, "LoopRally", 12_000)
    before = sum(kernels_parks(load.pid).values())
    profiler = attach(load.pid, "--threshold", "park_churn=100")
    load.run()
    summary = profiler.interrupt().summary
    parks = sum(kernels_parks(load.pid).values()) - before

    (finding,) = [each for each in summary["findings"] if each["kind"] == "park_churn"]
    evidence = finding["evidence"]
    assert evidence["parks_per_s"] * summary["duration_ns"] / 1e9 == pytest.approx(parks, rel=0.1)
    assert evidence["spin_ns"] > 0
    assert evidence["avoided_pct"] >= 40
    assert "poll for a moment" in finding["advice"]


def test_the_agent_adds_queue_delay_on_event_loops(netty, attach):
    load = netty(NEWEST, NEW_NETTY, "LoopYields", 10, 200)
    profiler = attach(load.pid, "--agent")
    slices = load.run()
    summary = profiler.interrupt().summary

    assert {worker["name"]: worker["slices"] for worker in summary["workers"]} == slices
    group = named(summary["groups"], "handler")
    assert (group["steals"], group["queued_ns"] > group["run_ns"]) == (0, True)
