"""Traces of Crystal programs: the scheduler's calls, allocations and collections."""

import json

import pytest
from c_targets import MS
from harness import Profiler, run
from pytest import approx
from trace_files import Trace


@pytest.fixture
def trace(crystal, children):
    """Runs a load under a trace, and returns the load's own counts and the trace."""

    def trace_load(form, sections, load, amount):
        target = crystal(form)
        children.append(Profiler("trace", "-p", target.pid, "-e", sections, "-d", 0))
        counts = target.run(load, amount)
        lines = Trace(*children[-1].stop())
        assert not lines.of("trace.lost")
        return counts, lines

    return trace_load


@pytest.mark.parametrize("form", ["debug", "release-mt", "1.14-release", "1.21-release"])
def test_known_allocations_are_counted_once_and_charged_to_their_fiber(form, trace):
    counts, lines = trace(form, "alloc", "allocate", 500)
    plain = lines.of("gc.malloc", size=1111)

    assert len(plain) == counts["count"]
    assert {(line["name"], line.get("atomic")) for line in plain} == {("allocator", None)}
    assert len(lines.of("gc.malloc", size=2222, atomic=1, name="allocator")) == counts["count"]
    assert len(lines.of("gc.realloc", size=33333, name="allocator")) == counts["count"]
    assert len(lines.of("gc.free", name="allocator")) == counts["count"]
    assert not lines.of("gc.malloc", size=33333)
    # Taking an object from a free list is far quicker than the probes around it.
    assert sum("d" in line for line in plain) < len(plain) / 2


@pytest.mark.parametrize("form", ["release", "debug-mt", "1.14-debug", "1.21-debug"])
def test_collections_have_their_phases_their_fiber_and_the_heaps_size(form, trace):
    counts, lines = trace(form, "gc,alloc", "collect", 4)
    collections = lines.of("gc.collect")
    own = lines.of("gc.collect", name="collector")

    assert len(collections) == counts["collections"]
    assert len(own) > 4
    for phase in ("gc.mark", "gc.sweep", "gc.pause"):
        assert len(lines.of(phase)) == len(collections)
        for part, whole in zip(lines.of(phase), collections):
            assert whole["t"] <= part["t"] < part["t"] + part["d"] <= whole["t"] + whole["d"]
            assert part.get("fiber") == whole.get("fiber")
    assert own[-1]["heap_after"] == counts["heap"]
    assert own[-4]["heap_before"] == lines.of("gc.heap_resize", name="collector")[-1]["size"]
    assert own[-4]["heap_before"] > 32 << 20 > own[0]["heap_before"]

    large = lines.of("gc.malloc", size=1 << 20, name="collector")
    assert len(large) == 32
    assert any("d" in line for line in large)


# An execution context offers its CPU to others before it waits in the loop.
@pytest.mark.quiet
@pytest.mark.parametrize("form", ["release", "1.21-debug", "1.21-release"])
def test_sleeps_and_the_event_loop_have_their_lengths(form, trace):
    slept, lines = trace(form, "sched", "nap", 250)
    napper = lines.of("sched.spawn", name="napper")[0]["fiber"]
    first, *_, last = (line["t"] for line in lines.of("sched.run", fiber=napper))
    loops = [line for line in lines.of("sched.event_loop") if first < line["t"] < last]

    assert [line["for"] for line in lines.of("sched.sleep", fiber=napper)] == [50 * MS] * 5
    assert len(lines.of("sched.stop", fiber=napper, reason="timer", detail="sleep")) == 5
    assert len(lines.of("sched.enqueue", fiber=napper)) == 6
    assert 240 * MS < sum(line.get("d", 0) for line in loops) <= slept["napper"]
    assert last - first == approx(slept["napper"], rel=0.1)


@pytest.mark.parametrize("form", ["debug", "1.21-release"])
def test_stats_sums_what_a_trace_has(form, trace):
    slices, lines = trace(form, "sched,gc,alloc", "waits", 20)
    events = json.loads(run("stats", "-", "--format", "json", input=lines.text).stdout)["events"]

    assert len(lines.of("sched.yield", name="yielder")) == slices["yielder"] - 4
    assert len(lines.of("sched.run", name="locker")) == slices["locker"]
    assert events["sched.spawn"]["count"] == 8
    assert events["sched.enqueue"]["count"] == 8 + events["sched.ready"]["count"]
    assert events["gc.malloc"]["size_bytes"]["total"] == sum(
        line["size"] for line in lines.of("gc.malloc")
    )
    in_loop_ns = sum(line.get("d", 0) for line in lines.of("sched.event_loop"))
    assert events["sched.event_loop"]["duration_ns"]["total"] == in_loop_ns > 0


def test_exceptions_and_backtraces_are_as_without_probes(crystal, trace):
    alone = crystal("debug").run("raises", 20)
    probed, lines = trace("debug", "sched,gc,alloc", "raises", 20)

    assert lines.of("gc.malloc", name="raiser")
    assert probed == alone
    assert alone["caught"] == 20
    assert alone["frames"] > 3
