"""Java stacks, checked against the call chains and the shares of work in Stacks.java."""

import re

import cats_builds
import pytest
from harness import Profiler
from jvm_builds import BEFORE_VIRTUAL_THREADS, NEWEST, OLDEST, SOURCES, build
from profiles import Folded, pprof
from pytest import approx

RELEASES = [BEFORE_VIRTUAL_THREADS, OLDEST, NEWEST]
NOT_INLINED = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Stacks::burn"]
EVERY_INSTRUCTION = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"]
PARK = "java.util.concurrent.locks.LockSupport.parkNanos"
HEAVY = ("Stacks.split", "Stacks.heavy", "Stacks.middle", "Stacks.burn")
LIGHT = ("Stacks.split", "Stacks.light", "Stacks.burn")
# Who may call each method that a step runs, besides lambdas.
CALLERS = {
    "burn": {"middle", "light", "descend"},
    "middle": {"heavy"},
    "heavy": {"split"},
    "light": {"split"},
    "repeat": {"step"},
}


@pytest.fixture
def stacks(java):
    """JDK 17 has no virtual threads, so there the steps run in cats-effect."""

    def start_load(release, steps, flags=()):
        jars = tuple(cats_builds.library("3.6.3"))
        cats = str(release == BEFORE_VIRTUAL_THREADS).lower()
        flags = [f"-Dsteps={steps}", f"-Dcats={cats}", *flags]
        class_path = build("stacks", BEFORE_VIRTUAL_THREADS, jars)
        return java(release, "Stacks", flags=flags, class_path=class_path)

    return start_load


@pytest.fixture
def record(children):
    """Profiles a load's next step."""

    def record_step(target, *args):
        children.append(Profiler("profile", "-p", target.pid, "--format", "folded", *args))
        own = target.run()
        profile = Folded(*children[-1].stop())
        return own, profile

    return record_step


def line_of(comment):
    lines = (SOURCES / "stacks" / "Stacks.java").read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.endswith(f"// {comment}")]
    return number


def assert_split(profile):
    heavy, light = profile.ns(*HEAVY), profile.ns(*LIGHT)
    assert heavy / (heavy + light) == approx(0.75, abs=0.07)
    assert heavy + light > 0.9 * profile.ns("Stacks.split")
    assert profile.ns("Stacks.step", "Stacks.repeat") > 0.9 * (heavy + light)
    for stack, _ in profile.stacks:
        for caller, callee in zip(stack, stack[1:]):
            allowed = CALLERS.get(callee.removeprefix("Stacks."))
            assert not allowed or caller.removeprefix("Stacks.") in {*allowed, "(truncated)"}, stack


@pytest.mark.parametrize("release", RELEASES)
def test_a_stock_jvm_gives_whole_stacks_on_and_off_the_cpu(release, stacks, record):
    target = stacks(release, "split,nap", NOT_INLINED)

    _, profile = record(target, "-F", 2999)
    assert_split(profile)
    assert "DebugNonSafepoints" in profile.stderr

    own, profile = record(target, "--off-cpu")
    assert profile.ns(PARK) == approx(own["ns"], rel=0.15)
    through_the_jvm = ("Stacks.step", "Stacks.nap", "Stacks$Pinned.<clinit>", "Stacks.doze")
    assert profile.ns(*through_the_jvm) == approx(own["ns"], rel=0.15)


def test_a_deep_stack_is_whole_without_frame_pointers(stacks, record):
    own, profile = record(stacks(NEWEST, "deep", NOT_INLINED))

    chain = ["Stacks.descend"] * own["depth"] + ["Stacks.burn"]
    assert profile.ns(*chain) > 0.8 * profile.ns("Stacks.burn") > 0
    assert profile.ns("(truncated)", "Stacks.descend") < 0.1 * profile.ns(*chain)


@pytest.mark.parametrize("release", [BEFORE_VIRTUAL_THREADS, NEWEST])
def test_flags_give_inlined_methods_and_deep_stacks(release, stacks, record):
    flags = [*EVERY_INSTRUCTION, "-XX:+PreserveFramePointer", "-Xbatch", "-Dsplits=8000"]
    target = stacks(release, "split,deep", flags)

    _, profile = record(target, "-F", 2999)
    assert_split(profile)
    assert "DebugNonSafepoints" not in profile.stderr

    own, profile = record(target)
    chain = ["Stacks.descend"] * own["depth"] + ["Stacks.burn"]
    assert profile.ns(*chain) > 0.8 * profile.ns("Stacks.burn") > 0
    assert profile.ns("Stacks.descend", *chain) == 0
    cut = sum(ns for stack, ns in profile.stacks if {"(truncated)", chain[0]} <= {*stack})
    assert cut < 0.1 * profile.ns(*chain)


@pytest.mark.parametrize("release", [BEFORE_VIRTUAL_THREADS, NEWEST])
def test_the_agent_adds_a_fibers_name_to_the_same_stacks(release, stacks, record):
    _, profile = record(stacks(release, "split", NOT_INLINED), "--agent", "-F", 2999)

    assert_split(profile)
    groups = {stack[0] for stack, _ in profile.stacks if "Stacks.burn" in stack}
    assert len(groups) == 1 and groups.pop().startswith("Stacks"), profile.stderr


@pytest.mark.parametrize("release", [OLDEST, NEWEST])
def test_a_virtual_thread_is_shown_where_it_parks_and_starts(release, stacks, record, attach):
    target = stacks(release, "nap,doze")
    profiler = attach(target.pid)
    target.run()
    findings = {finding["kind"]: finding for finding in profiler.interrupt().summary["findings"]}
    assert findings["blocking_in_fiber"]["location"] == f"Stacks.java:{line_of('the task')}"

    own, profile = record(target, "--parked", "--budget", 50)

    assert profile.ns(PARK) == approx(own["ns"], rel=0.15)
    # After the first park, the outer frames may stay in the heap.
    assert profile.ns("Stacks.step", "Stacks.doze", "Stacks.repeat") > own["ns"] / 5
    assert profile.ns("Stacks.repeat") == approx(own["ns"], rel=0.15)


def test_interpreted_frames_have_their_source_lines(stacks, record, tmp_path):
    target = stacks(OLDEST, "split,split", ["-Xint", "-Dsplits=700"])
    assert_split(record(target, "-F", 2999)[1])

    record(target, "--format", "pprof", "-o", tmp_path / "cpu.pb.gz")
    printed = pprof(tmp_path / "cpu.pb.gz", "-raw")
    for method, comment in (("middle", "three quarters"), ("light", "one quarter")):
        assert re.search(rf"Stacks\.{method} Stacks\.java:{line_of(comment)}\b", printed), printed
