"""Goroutines are named after the function that their wrappers call, as Go itself names it."""

import json
import re
import subprocess
from collections import Counter

import pytest
from bounds import at_most
from go_builds import DEBIAN, NEWEST, OLDEST, build
from harness import TARGETS, TIMEOUT_S, Profiler, named, need, run
from profiles import Folded
from trace_files import Trace

each_end = pytest.mark.parametrize("release", [OLDEST, NEWEST])


def own(names):
    """Those that are not the runtime's."""
    return [name for name in names if not name.startswith("runtime.")]


def dumped_names(pid):
    done = run("dump", "-p", pid, "--format", "json")
    assert done.returncode == 0, done.stderr
    return Counter(own(fiber["name"] for fiber in json.loads(done.stdout)["fibers"]))


@each_end
@pytest.mark.parametrize("mode", ["exact", "auto"])
def test_old_and_new_goroutines_share_the_groups_of_their_functions(load, attach, release, mode):
    target = load(build(release), "wrappers")
    profiler = attach(target.pid, "-i", 0, mode=mode)

    counts = target.run()

    groups = {group["name"]: group["fibers"] for group in profiler.interrupt().summary["groups"]}
    assert {name: groups[name] for name in own(groups)} == counts
    assert ("main.underWaitGroup" in counts) == (release == NEWEST)


@each_end
def test_samples_alone_see_through_wrappers(load, attach, release):
    target = load(build(release), "wrappers")
    profiler = attach(target.pid, "-i", 0, mode="sample")

    counts = target.run()

    summary = profiler.interrupt().summary
    cpu_ns = sum(named(summary["groups"], name)["cpu_ns"] for name in counts)
    assert cpu_ns > 0.97 * summary["totals"]["cpu_ns"]


@each_end
def test_a_dump_sees_through_wrappers(load, release):
    target = load(build(release), "wrappers")

    names = dumped_names(target.pid)

    # The load has started two of each so far, and now adds a third.
    assert names == {name: count - 1 for name, count in target.run().items()}


def test_profiles_and_traces_see_through_wrappers(load, children):
    target = load(build(), "wrappers")
    children.append(profiler := Profiler("profile", "-p", target.pid, "--format", "folded"))
    children.append(tracer := Profiler("trace", "-p", target.pid, "-e", "sched"))

    counts = target.run()

    stacks, lines = Folded(*profiler.stop()).stacks, Trace(*tracer.stop())
    spinning = [(frames[0], ns) for frames, ns in stacks if "main.spin" in frames]
    assert sum(ns for name, ns in spinning if name in counts) > 0.97 * sum(n for _, n in spinning)
    assert Counter(own(line["name"] for line in lines.of("sched.spawn"))) == dict.fromkeys(
        counts, 1
    )


@pytest.mark.parametrize("release", [DEBIAN, NEWEST])
def test_a_wrapped_goroutine_that_never_stops_is_named_and_located(load, attach, release):
    target = load(build(release), "wrapped-hog", preemptible=False)

    summary = attach(target.pid, "-i", 0, "-d", "500ms").reports().summary

    source = (TARGETS / "go" / "wrappers.go").read_text().splitlines()
    [finding] = [each for each in summary["findings"] if each["kind"] == "long_slice"]
    assert own(group["name"] for group in summary["groups"]) == ["main.wrappedHog"]
    assert finding["location"] == f"wrappers.go:{source.index('func wrappedHog() {') + 1}"
    assert dumped_names(target.pid) == {"main.wrappedHog": 1}


def test_a_server_under_load_has_its_connections_and_their_tasks(load, attach):
    server = load(build(NEWEST, "server"), "serve")
    url = f"http://127.0.0.1:{server.run()['port']}/"
    command = [need("wrk"), "--threads=1", "--connections=16", "--duration=2s", url]
    profiler = attach(server.pid, "-i", 0, mode="auto")

    wrk = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S, check=True)

    summary = profiler.interrupt().summary
    requests = int(re.search(r"(\d+) requests in", wrk.stdout)[1])
    leaders = {group["name"] for group in summary["groups"][:2]}
    assert leaders == {"net/http.(*conn).serve", "main.lookUpPrice"}
    assert at_most(named(summary["groups"], "net/http.(*conn).serve"), "parked_by.io") > 0
    assert at_most(named(summary["groups"], "main.lookUpStock"), "parked_by.timer") > 0
    # Each request spins for 50 µs of the clock's time.
    assert named(summary["groups"], "main.lookUpPrice")["run_ns"] > 0.5 * 50_000 * requests
