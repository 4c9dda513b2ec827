"""Collections and pauses, held against a runtime's own reports and a target's own clock."""

import re

import jvm_builds
import pytest
from c_targets import EXIT, MS, perform
from cats_builds import CatsLoad
from go_builds import DEBIAN, MIDDLE, NEWEST, OLDEST, Load, build
from harness import Profiler, named

CYCLE, PAUSE, MARK, SWEEP = range(4)
PERF_DATA = ["-XX:+UsePerfData", "-XX:+PerfDisableSharedMem"]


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
    assert 0.75 * own["pause_ns"] <= gc["pause_ns"] <= 1.25 * own["pause_ns"] + own["reading_ns"]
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


@pytest.mark.parametrize(
    ("release", "variant"),
    [(OLDEST, "stripped"), (DEBIAN, "stripped"), (MIDDLE, "stripped"), (NEWEST, "pie")],
)
def test_go_counts_its_collections_with_no_probe(children, attach, release, variant):
    children.append(target := Load(build(release, variant), "collect", preemptible=False))
    profiler = attach(target.pid, "-i", "100ms", mode="sample")
    own = target.run()
    gc = profiler.interrupt().summary["gc"]

    assert (gc["cycles"], gc["mark_ns"], gc["sweep_ns"]) == (own["cycles"], None, None)
    assert 2 * own["cycles"] <= gc["pauses"] <= 3 * own["cycles"] + 1
    if release < MIDDLE:
        assert gc["pause_ns"] == own["pause_ns"]
    else:  # which also times the pause of ReadMemStats
        assert own["pause_ns"] < gc["pause_ns"] < own["pause_ns"] + own["reading_ns"] + 20 * MS


@pytest.mark.parametrize("release", [OLDEST, NEWEST])
def test_a_long_pause_in_go_is_found_with_no_probe(children, attach, release):
    children.append(target := Load(build(release), "held-up-collection", preemptible=False))
    profiler = attach(target.pid, "-i", 0, "--threshold=gc_pauses=100ms", mode="sample")
    own = target.run()
    summary = profiler.interrupt().summary

    assert summary["gc"]["pause_max_ns"] == pytest.approx(own["pause_ns"], rel=0.15)
    assert "gc_pauses" in [finding["kind"] for finding in summary["findings"]]


def test_auto_keeps_the_figures_when_go_collects_too_often_for_probes(children, attach):
    children.append(target := Load(build(), "frequent-gc", "2"))
    profiler = attach(target.pid, "-i", "500ms", mode="auto")
    own = target.run()
    reports = profiler.interrupt()

    gc = reports.summary["gc"]
    assert own["cycles"] > 200
    assert (gc["mark_ns"], gc["sweep_ns"]) == (None, None)
    assert (gc["cycles"], gc["estimated"]) == (own["cycles"], False)
    assert 2 * (own["cycles"] - 1) <= gc["pauses"] <= 3 * own["cycles"]
    assert gc["pause_ns"] == pytest.approx(own["pause_ns"], rel=0.1, abs=10 * MS)
    assert all(interval["gc"]["cycles"] > 0 for interval in reports.intervals[:3])


def logging_safepoints(folder):
    return [*PERF_DATA, f"-Xlog:safepoint:file={folder / 'log'}"]


def logged_safepoints(folder):
    return [int(ns) for ns in re.findall(r"Total: (\d+) ns", (folder / "log").read_text())]


def watch_safepoints(folder, attach, target, work, *options):
    """Holds the summary against the JVM's log. Returns it, and the load's own counts."""
    unwatched = len(logged_safepoints(folder))
    profiler = attach(target.pid, "-i", 0, "--threshold=gc_pauses=1ms", *options, mode="auto")
    idle = len(logged_safepoints(folder))
    own = work()
    least = logged_safepoints(folder)[idle:]
    summary = profiler.interrupt().summary
    most = logged_safepoints(folder)[unwatched:]

    gc = summary["gc"]
    assert 0 < len(least) <= gc["pauses"] <= len(most)
    assert sum(least) <= gc["pause_ns"] <= sum(most)
    assert (gc["mark_ns"], gc["sweep_ns"], gc["estimated"]) == (None, None, False)
    if gc["pause_max_ns"] is not None:
        assert 0.88 * max(least) <= gc["pause_max_ns"] <= 1.13 * max(most)
    low, high = gc["bounds"].get("pause_max_ns", [gc["pause_max_ns"]] * 2)
    assert low <= max(most) and max(least) <= high
    for finding in summary["findings"]:
        assert finding["evidence"].get("pause_max_low_ns", 0) <= max(most)
    return summary, own


@pytest.mark.parametrize(
    ("release", "collector", "options"),
    [
        (jvm_builds.OLDEST, "G1", []),
        (jvm_builds.NEWEST, "Serial", ["--agent"]),
        (jvm_builds.NEWEST, "Z", []),
        (jvm_builds.OLDEST, "Shenandoah", []),
    ],
)
def test_a_jvm_agrees_with_its_log_and_beans(java, attach, tmp_path, release, collector, options):
    flags = [*logging_safepoints(tmp_path), f"-XX:+Use{collector}GC", "-Xmx64m"]
    target = java(release, "Pauses", flags=flags)

    summary, own = watch_safepoints(tmp_path, attach, target, target.run, *options)

    # ZGC goes on collecting for a while after the load has counted.
    later = own["cycles"] / 10 if collector == "Z" else 1
    cycles = None if collector == "Shenandoah" else pytest.approx(own["cycles"], abs=later)
    assert summary["gc"]["cycles"] == cycles
    if collector in ("G1", "Serial"):
        assert "gc_pauses" in [finding["kind"] for finding in summary["findings"]]


def test_cats_effect_agrees_with_its_jvms_log(children, attach, tmp_path):
    children.append(target := CatsLoad("3.6.3", 17, flags=logging_safepoints(tmp_path)))

    summary, _ = watch_safepoints(tmp_path, attach, target, lambda: target.run("collects", 300))

    assert "gc_pauses" in [finding["kind"] for finding in summary["findings"]]


def test_a_jvm_without_performance_counters_has_no_figures(java, attach):
    target = java(jvm_builds.OLDEST, "Pauses", 50, flags=["-XX:-UsePerfData"])
    profiler = attach(target.pid, "-i", 0, mode="auto")

    assert target.run()["cycles"] > 0
    assert profiler.interrupt().summary["gc"] is None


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
