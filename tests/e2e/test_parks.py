"""Parked time of a few goroutines among many idle ones, against the load's own clocks."""

import os
import time

import pytest
from go_builds import build
from harness import Profiler, named
from profiles import Folded
from pytest import approx

CROWD = 500_000
GROUP_SIZE = 100
FRAMES = {"timer": "time.Sleep", "lock": "sync.(*Mutex).Lock", "channel": "runtime.chanrecv1"}


def mean_parked(own):
    """How many goroutines of each group were parked for each cause, on average."""
    elapsed_ns = own.pop("elapsed_ns")
    return {tuple(name.split()): ns / elapsed_ns for name, ns in own.items()}


def profile_parks(children, target):
    """The load's own figures, and a function for the profile's in stacks with given frames."""
    children.append(
        profiler := Profiler("profile", "-p", target.pid, "--parked", "--format=folded")
    )
    began_ns = time.monotonic_ns()
    own = mean_parked(target.run())
    elapsed_ns = time.monotonic_ns() - began_ns
    stacks = Folded(*profiler.stop()).stacks

    def parked(*frames):
        return sum(ns for stack, ns in stacks if set(frames) <= set(stack)) / elapsed_ns

    return own, parked


def check_groups(own, parked):
    """`parked(group, cause)` must split each group's time as the load does."""
    for (group, cause), fibers in own.items():
        assert parked(group, cause) == approx(fibers, abs=0.2 * GROUP_SIZE), (group, cause)
    for group in {group for group, _ in own}:
        causes = [cause for name, cause in own if name == group]
        total = sum(own[group, cause] for cause in causes)
        assert sum(parked(group, cause) for cause in causes) == approx(total, rel=0.15), group


@pytest.mark.quiet
def test_small_groups_keep_their_parked_time_among_idle_goroutines(load, attach, children):
    target = load(build(), "parks", CROWD)

    profiler = attach(target.pid, mode="auto")
    own, parked = profile_parks(children, target)
    summary = profiler.interrupt().summary

    def reported(group, cause):
        row = named(summary["groups"], f"main.{group}")
        return row["parked_by"][cause] / summary["duration_ns"]

    check_groups(own, reported)
    assert reported("parkedForGood", "channel") == approx(CROWD, rel=0.05)
    check_groups(own, lambda group, cause: parked(f"main.{group}", FRAMES[cause]))
    assert parked("main.parkedForGood") == approx(CROWD, rel=0.05)


@pytest.mark.quiet
def test_a_system_call_is_parked_until_its_thread_has_a_cpu_again(load, children):
    # A woken thread of this policy waits for the running one's turn to end.
    on_one_cpu = ["chrt", "--batch", 0, "taskset", "-c", max(os.sched_getaffinity(0))]
    target = load(*on_one_cpu, build(), "commits", 5000, procs=4)

    own, parked = profile_parks(children, target)

    assert parked("main.sleepInKernel") == approx(own["commitOften", "syscall"], rel=0.3)
