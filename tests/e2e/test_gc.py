"""Collections and pauses, held against runtime.MemStats and against a target's own clock."""

import pytest
from c_targets import EXIT, MS, perform
from go_builds import DEBIAN, MIDDLE, NEWEST, OLDEST, Load, build
from harness import Profiler, named

CYCLE, PAUSE, MARK, SWEEP = range(4)


@pytest.mark.parametrize("release", [OLDEST, DEBIAN, MIDDLE, NEWEST])
def test_go_cycles_and_pauses_agree_with_memstats(children, attach, release):
    children.append(target := Load(build(release), "collect", preemptible=False))
    profiler = attach(target.pid, "-i", "100ms")
    own = target.run()
    reports = profiler.interrupt()

    gc = reports.summary["gc"]
    assert gc["cycles"] == own["cycles"] == 5
    # Each cycle stops the world at least twice, and ReadMemStats does once.
    assert 2 * own["cycles"] + 1 <= gc["pauses"] <= 3 * own["cycles"] + 1
    assert gc["pause_ns"] == pytest.approx(own["pause_ns"], rel=0.25, abs=20 * MS)
    assert gc["pause_ns"] / gc["pauses"] <= gc["pause_max_ns"] <= gc["pause_ns"]
    assert 0 < gc["mark_ns"] < own["elapsed_ns"] - 200 * MS
    assert 0 < gc["sweep_ns"] < own["elapsed_ns"] - 200 * MS
    for key in ("cycles", "pauses", "pause_ns", "mark_ns", "sweep_ns"):
        assert sum(interval["gc"][key] for interval in reports.intervals) <= gc[key]


def test_auto_sees_every_collection_of_a_program_that_steals_heavily(children, attach):
    children.append(target := Load(build(), "garbage", "2"))
    profiler = attach(target.pid, "-i", 0, mode="auto")
    own = target.run()
    summary = profiler.interrupt().summary

    gc = summary["gc"]
    assert summary["quality"]["effective_mode"] != "exact"
    assert (gc["cycles"], gc["estimated"]) == (own["cycles"], False)
    assert 2 * own["cycles"] <= gc["pauses"] <= 3 * own["cycles"]
    assert gc["pause_ns"] == pytest.approx(own["pause_ns"], rel=0.25, abs=20 * MS)


def test_phases_last_as_long_as_the_targets_clock_says(puppet, attach):
    profiler = attach(puppet.pid, "-i", 0)
    phases = {"pause_ns": (PAUSE, 30), "mark_ns": (MARK, 60), "sweep_ns": (SWEEP, 10)}
    perform(puppet, f"gc {PAUSE} 0; gc 9 1; gc {CYCLE} 1")
    clocks = {
        key: perform(puppet, f"time; gc {phase} 1; time; spin {ms}; time; gc {phase} 0; time")
        for key, (phase, ms) in phases.items()
    }
    perform(puppet, f"gc {CYCLE} 0")

    gc = profiler.interrupt().summary["gc"]
    assert (gc["cycles"], gc["pauses"], gc["estimated"]) == (1, 1, False)
    for key, (before, began, ending, after) in clocks.items():
        assert ending - began <= gc[key] <= after - before


def test_a_stopped_world_is_not_blamed_on_the_fiber(puppet, attach):
    profiler = attach(puppet.pid, "-i", 0)
    script = f"time; run 1 held; gc {PAUSE} 1; time; spin 60; sleep 60; time; gc {PAUSE} 0"
    before, began, ending, after = perform(puppet, f"{script}; stop 1 {EXIT}; time")

    held = named(profiler.interrupt().summary["groups"], "held")
    assert held["slices"] == 1
    assert ending - began <= held["parked_by"]["gc"] <= after - before
    assert held["slice_max_ns"] <= held["run_ns"] <= (after - before) - (ending - began)


def test_a_slice_that_a_stopped_world_still_holds_counts_towards_the_longest(puppet, attach):
    profiler = attach(puppet.pid, "-i", 0)
    script = f"time; run 1 held; time; spin 5; time; gc {PAUSE} 1; time; sleep 60"
    before, began, ending, after = perform(puppet, script)

    held = named(profiler.interrupt().summary["groups"], "held")
    assert ending - began <= held["slice_max_ns"] <= after - before


@pytest.mark.parametrize(("outlasts_ms", "blamed"), [(0, False), (300, True)])
def test_another_worker_is_held_only_until_the_world_starts(puppet, attach, outlasts_ms, blamed):
    profiler = attach(puppet.pid, "-i", 0)
    script = f"run 1 held; pause 100 {outlasts_ms}; stop 1 {EXIT}"
    before, after = perform(puppet, f"time; {script}; time")

    held = named(profiler.interrupt().summary["groups"], "held")
    assert 50 * MS < held["parked_by"]["gc"] <= after - before - outlasts_ms * MS * 0.9
    assert (held["blocked_ns"] > 250 * MS) == blamed


def test_without_probes_the_figures_are_null(puppet, attach):
    profiler = attach(puppet.pid, "-i", 0, mode="sample")
    perform(puppet, f"gc {PAUSE} 1; spin 5; gc {PAUSE} 0")

    assert profiler.interrupt().summary["gc"] is None


def test_text_has_a_line_for_the_collector(puppet, children):
    children.append(profiler := Profiler("-p", puppet.pid, "-i", 0, "--mode", "exact"))
    perform(puppet, f"gc {CYCLE} 1; gc {PAUSE} 1; gc {PAUSE} 0; gc {PAUSE} 1; gc {PAUSE} 0")
    puppet.end()

    assert "GC: cycles 1, pauses 2, paused " in profiler.finish()[0]
