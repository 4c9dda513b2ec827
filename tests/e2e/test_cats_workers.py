"""cats-effect with no agent, checked against the library's own MBeans and the loads' clocks."""

import functools
import json
import signal
import time

import pytest
from c_targets import MS
from cats_builds import UNTRACED, CatsLoad, command, settled
from harness import Profiler, Reports, named, run

EVERYTHING = "(all fibers)"
# Each version of the library, each JDK, and each way of laying out the heap.
SETUPS = [
    ("3.5.7", 17, []),
    ("3.6.3", 25, ["-XX:+UseZGC", "-XX:+UseCompactObjectHeaders"]),
    ("3.7.1", 17, ["-XX:+UseG1GC"]),
]


@pytest.fixture(scope="module", params=SETUPS, ids=lambda setup: f"{setup[0]}-jdk{setup[1]}")
def warm(request):
    """A runtime that has run each load once, and its version."""
    version, release, flags = request.param
    target = CatsLoad(version, release, flags=flags)
    for load in ("steals 2", "blocks 1 1", "cedes 1 1", "stalls 1", "hog 1", "counters"):
        target.run(load)
    yield target, version
    target.end()


@pytest.fixture
def cats(children):
    def start_load(*args, **options):
        children.append(CatsLoad(*args, **options))
        return children[-1]

    return start_load


def watch(attach, target, *args):
    # A budget that lets every gap be followed, so that gaps are no estimate.
    return attach(target.pid, "--budget", 50, *args, mode="auto")


def findings(summary):
    return {finding["kind"]: finding for finding in summary["findings"]}


def test_counts_equal_the_librarys_own_and_the_rest_is_null(warm, attach):
    target, version = warm
    first = settled(target)
    profiler = watch(attach, target, "-i", "100ms", "--threshold", "long_slice=40ms")
    before = settled(target)
    target.run("steals", 40)
    target.run("blocks", 6, 100)
    target.run("cedes", 1, 700_000)
    time.sleep(0.2)  # 3.5.7 counts no parks, so it seems settled while its workers are still awake.
    after = settled(target)
    summary = profiler.interrupt().summary
    last = settled(target)

    def assert_counted(count, name):
        assert 0 < after[name] - before[name] <= count <= last[name] - first[name], name

    assert (summary["runtime"], summary["runtime_version"]) == ("cats-effect", version)
    totals, workers = summary["totals"], summary["workers"]
    assert_counted(totals["steals"], "steals")
    for name in ("parks", "handoffs"):
        if version == "3.5.7":
            assert {worker[name] for worker in workers} == {None}
        else:
            assert_counted(sum(worker[name] for worker in workers), name)
            assert name in summary["quality"]["estimated"]
    assert {worker["queue_len"] for worker in workers} == {0}
    assert {w[name] for w in workers for name in ("steals", "slices", "scheduler_ns")} == {None}
    assert totals["fibers"] is None
    assert summary["fibers"] == []
    assert [group["name"] for group in summary["groups"]] == [EVERYTHING]
    # IO.blocking slept 600 ms, which held up nobody.
    assert totals["blocked_ns"] < 100 * MS
    # One fiber had a worker to itself for long, but it ceded.
    assert "long_slice" not in findings(summary)


def test_counts_of_a_queue_that_goes_to_a_new_thread_are_kept(cats, attach, tmp_path):
    target = cats("3.7.1", 17)
    first = settled(target)
    profiler = watch(attach, target, "-i", "10ms", "-o", tmp_path / "report")
    before = settled(target)
    target.run("blocks", 200, 1000)
    after = settled(target)
    profiler.stop()
    workers = Reports((tmp_path / "report").read_text()).summary["workers"]
    last = settled(target)

    assert sum(worker["handoffs"] for worker in workers) == 200
    parks = sum(worker["parks"] for worker in workers)
    assert after["parks"] - before["parks"] <= parks <= last["parks"] - first["parks"]


def test_counts_that_a_collection_hid_are_in_the_summary(cats, attach, tmp_path):
    target = cats("3.6.3", 17, flags=["-XX:+UseSerialGC"])
    first = settled(target)
    # A pipe that nobody reads would be full, and the intervals held up, before the collections.
    profiler = watch(attach, target, "-i", "50ms", "-o", tmp_path / "report")
    before = settled(target)
    for load in ("steals 20", "collects 1000", "steals 20"):
        target.run(load)
    after = settled(target)
    profiler.stop()
    reports = Reports((tmp_path / "report").read_text())
    last = settled(target)

    assert None in [interval["totals"]["steals"] for interval in reports.intervals]
    counts = {
        "steals": [reports.summary["totals"]["steals"]],
        "parks": [worker["parks"] for worker in reports.summary["workers"]],
    }
    for name, parts in counts.items():
        assert None not in parts, name
        assert 0 < after[name] - before[name] <= sum(parts) <= last[name] - first[name], name


def test_a_run_that_ends_during_a_collection_has_every_count(cats, attach):
    target = cats("3.6.3", 17, flags=["-XX:+UseSerialGC"])
    first = settled(target)
    profiler = watch(attach, target, "-i", "50ms")
    before = settled(target)
    target.run("steals", 20)
    after = settled(target)
    target.tell("collects 700")
    counts = (json.loads(profiler.line())["totals"]["steals"] for _ in range(400))
    assert None in counts
    assert None in counts  # a later one, so the collections have begun in earnest
    reports = profiler.interrupt()
    assert "objects" in target.line()
    last = settled(target)

    assert reports.intervals[-1]["totals"]["steals"] is not None
    steals = reports.summary["totals"]["steals"]
    assert 0 < after["steals"] - before["steals"] <= steals <= last["steals"] - first["steals"]


@pytest.mark.quiet
def test_a_sleep_and_a_long_step_on_a_worker_are_findings(warm, attach):
    target, _ = warm
    profiler = watch(attach, target)
    slept_ns = target.run("stalls", 300)["slept_ns"]
    target.run("hog", 300)
    summary = profiler.interrupt().summary

    group = named(summary["groups"], EVERYTHING)
    assert 290 * MS < group["blocked_ns"] < slept_ns + 50 * MS
    assert group["run_ns"] > 550 * MS
    assert "IO.blocking" in findings(summary)["blocking_in_fiber"]["advice"]
    assert "IO.cede" in findings(summary)["long_slice"]["advice"]


def test_a_queue_behind_stuck_workers_is_measured_without_tracing(cats, attach):
    target = cats("3.5.7", 25, flags=UNTRACED)
    target.run("stuck")
    profiler = watch(attach, target, "-i", "100ms")
    target.tell("backlog 40")
    assert target.line() == "queued\n"
    summary = profiler.interrupt().summary

    assert sum(worker["queue_len"] for worker in summary["workers"]) == 40
    assert summary["totals"]["run_ns"] > 0
    assert summary["totals"]["steals"] is None

    said = run("-p", target.pid, "-d", "100ms").stderr
    assert sum("--agent adds" in line for line in said.splitlines()) == 1
    for refused in (["--mode", "exact"], ["dump"], ["trace"], ["profile", "--parked"]):
        done = run(*refused, "-p", target.pid)
        assert (done.returncode, "--agent adds" in done.stderr) == (5, True), done.stderr


def test_a_command_is_known_by_its_class_path_and_counted_from_its_start(children, tmp_path):
    options = ["--format", "json", "-o", tmp_path / "report", "-i", "50ms"]
    children.append(profiler := Profiler(*options, "--", *command("3.6.3", 25)))
    assert profiler.line() == "ready\n"
    profiler.run = functools.partial(CatsLoad.run, profiler)
    profiler.run("steals", 100)
    own = settled(profiler)
    profiler.process.send_signal(signal.SIGINT)
    profiler.finish()
    summary = Reports((tmp_path / "report").read_text()).summary

    assert summary["runtime"] == "cats-effect"
    assert summary["totals"]["steals"] == own["steals"] > 0
