"""Crystal's execution contexts: several threads, steals, and fibers with a thread of their own."""

import json
import re

import pytest
from crystal_builds import CrystalLoads, build
from harness import Reports, named, run
from pytest import approx

# With the calls of its own tracing in it, LLVM inlines the scheduler in quite another way.
TRACING = ("--release", "-Dtracing")


def slices_of(summary, names):
    return {name: named(summary["groups"], name)["slices"] for name in names}


@pytest.mark.parametrize(
    "flags", [(), ("--release",), TRACING], ids=["debug", "release", "tracing"]
)
def test_slices_on_several_threads_equal_the_programs_own(flags, crystal, attach):
    target = crystal(program=build(*flags, version="1.21"))
    profiler = attach(target.pid, "-i", 0)
    slices = target.run("parallel", 200) | target.run("isolated", 20) | target.run("crowd", 700)
    summary = profiler.interrupt().summary
    groups = summary["groups"]

    assert summary["quality"]["lost"] == 0
    assert slices_of(summary, slices) == slices
    assert {group["name"] for group in groups} == {*slices, "main", "signal-loop"}
    assert named(groups, "crowd")["fibers"] == slices["crowd"]
    for name in ("sleeper", "dozer"):
        assert named(groups, name)["parked_by"]["timer"] > 0
        assert named(groups, name)["queued_ns"] > 0
    assert named(groups, "yielder")["parked_ns"] == named(groups, "yielder")["parked_by"]["gc"]


@pytest.mark.parametrize(
    ("form", "mode"), [("1.21-release", "exact"), ("1.21-release", "auto"), ("1.21-debug", "exact")]
)
def test_each_stolen_fiber_is_counted_once(form, mode, crystal, attach):
    target = crystal(form)
    profiler = attach(target.pid, "-i", 0, mode=mode)
    counts = target.run("steal", 8)
    summary = profiler.interrupt().summary

    assert named(summary["groups"], "stolen")["steals"] == counts["stolen"]
    assert summary["totals"]["steals"] == counts["stolen"]


def test_steals_equal_those_of_crystals_own_tracing(tmp_path, children, attach):
    own = tmp_path / "own.trace"
    program = build(*TRACING, version="1.21")
    target = CrystalLoads(None, program, CRYSTAL_TRACE="sched", CRYSTAL_TRACE_FILE=str(own))
    children.append(target)
    profiler = attach(target.pid, "-i", 0)
    target.run("steal", 8)
    summary = profiler.interrupt().summary
    # `size` counts the fibers that stay in the thief's queue. One more runs at once.
    sizes = re.findall(r"^sched\.stole .* size=(\d+)", own.read_text(), re.MULTILINE)

    assert summary["totals"]["steals"] == sum(int(size) + 1 for size in sizes) > len(sizes)


@pytest.mark.parametrize("mode", ["exact", "sample"])
def test_a_fiber_with_a_thread_of_its_own_is_parked_and_not_blocked(mode, crystal):
    target = crystal("1.21-release")
    target.run("stuck", 1)
    done = run("-p", target.pid, "--mode", mode, "-d", 0.6, "--top", 0, "--format", "json")
    summary = Reports(done.stdout).summary
    causes = {"alone on channel": "channel", "alone on timer": "timer", "in syscall": "syscall"}

    for name, cause in causes.items():
        assert named(summary["groups"], name)["parked_by"][cause] > 0, name
    assert {group["name"] for group in summary["groups"]} == {*causes, "main", "signal-loop"}
    assert summary["totals"]["blocked_ns"] == 0


@pytest.mark.parametrize("mode", ["exact", "sample"])
def test_fibers_in_a_contexts_own_queue_are_queued(mode, crystal):
    target = crystal("1.21-release")
    target.run("hog", 600)
    done = run("-p", target.pid, "--mode", mode, "-d", 2, "--format", "json")
    summary = Reports(done.stdout).summary
    dump = json.loads(run("dump", "-p", target.pid, "--format", "json").stdout)

    starved = named(summary["groups"], "starved")
    assert starved["queued_ns"] == approx(600 * summary["duration_ns"], rel=0.3)
    assert [f["state"] for f in dump["fibers"] if f["name"] == "starved"] == ["queued"] * 600


@pytest.mark.parametrize("form", ["1.21-debug", "1.21-release"])
def test_a_dump_has_every_contexts_fibers_and_none_of_the_schedulers(form, crystal):
    target = crystal(form)
    target.run("steal", 1)
    target.run("stuck", 1)
    dump = json.loads(run("dump", "-p", target.pid, "--format", "json").stdout)
    calls = [frame["function"] for frame in named(dump["fibers"], "alone on channel")["stack"]]

    assert sorted((fiber["name"], fiber["wait"]) for fiber in dump["fibers"]) == [
        ("alone on channel", "channel"),
        ("alone on timer", "timer"),
        ("in syscall", "syscall"),
        ("main", "io"),
        ("signal-loop", "io"),
    ]
    assert "stuck_on_channel" in calls
