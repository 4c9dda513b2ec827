"""Virtual threads in an unmodified JVM, against the counts that the loads keep themselves."""

import ctypes
import json
import os
import re
import signal
import struct
from collections import Counter
from pathlib import Path

import pytest
from c_targets import wait_until
from harness import FIBERPROF, Profiler, Reports, named, run
from jvm_builds import BEFORE_VIRTUAL_THREADS, CARRIERS, NEWEST, OLDEST, build, command
from screens import Screen

both_jdks = pytest.mark.parametrize("release", [OLDEST, NEWEST])
NO_ATTACH = "-XX:+DisableAttachMechanism"
SYS_PERF_EVENT_OPEN, PERF_TYPE_BREAKPOINT, HW_BREAKPOINT_W = 298, 5, 2
NAMES = {
    "http2-handler": 11,
    "café": 2,
    "仕事〱": 3,
    "x" * 96: 4,
    "Names$Job": 5,
    "Names.referenced": 6,
    "Names$Submitted": 7,
    "Names$Executed": 8,
    "Names$Question": 9,
}


def measure(attach, load, *args, **options):
    """The load's own counts and fiberprof's summary, for one run."""
    profiler = attach(load.pid, *args, **options)
    counts = load.run()
    return counts, profiler.interrupt().summary


def subjects(summary, kind):
    return {finding["subject"] for finding in summary["findings"] if finding["kind"] == kind}


@both_jdks
def test_every_slice_and_migration_is_counted(java, attach, release):
    counts, summary = measure(attach, java(release, "Yields", 100, 1000, flags=[NO_ATTACH]))

    group = named(summary["groups"], "yielder")
    assert (summary["runtime"], summary["runtime_version"][:2]) == ("jvm", str(release))
    assert summary["quality"]["estimated"] == ["queued_ns", "queued_p99_ns", "delay_caused_ns"]
    assert summary["quality"]["lost"] == 0
    assert group["slices"] == counts["slices"] == 100_100
    assert (group["fibers"], group["migrations"]) == (100, counts["migrations"])
    assert [fiber["slices"] for fiber in summary["fibers"]] == [1001] * 100
    assert (group["parked_ns"], group["steals"]) == (None, None)
    assert {worker["name"] for worker in summary["workers"]} <= CARRIERS


@both_jdks
def test_a_sleep_ends_a_slice_and_is_no_run_time(java, attach, release):
    counts, summary = measure(attach, java(release, "Sleeps", 20, 5, 100))

    group = named(summary["groups"], "sleeper")
    assert (group["fibers"], group["slices"]) == (counts["threads"], counts["slices"])
    assert group["cpu_ns"] + group["blocked_ns"] < counts["slept_ns"] / 50


@both_jdks
def test_short_lived_threads_are_counted_and_end(java, attach, release):
    counts, summary = measure(attach, java(release, "ShortLived", 3000))

    group = named(summary["groups"], "ShortLived$Errand")
    assert (group["fibers"], group["slices"]) == (counts["threads"], counts["slices"])
    assert Counter(fiber["state"] for fiber in summary["fibers"]) == {"done": 3000}


@both_jdks
def test_groups_are_names_less_their_counters_or_else_tasks(java, attach, release):
    load = java(release, "Names")
    load.run()
    _, summary = measure(attach, load)

    assert {group["name"]: group["fibers"] for group in summary["groups"]} == NAMES

    _, summary = measure(attach, load, "--agent")
    assert {group["name"]: group["fibers"] for group in summary["groups"]} == NAMES


@pytest.mark.parametrize(
    ("release", "flags"),
    [
        (OLDEST, "+UseG1GC"),
        (OLDEST, "+UseZGC"),
        (OLDEST, "+UseZGC +ZGenerational"),
        (NEWEST, "+UseZGC"),
        (NEWEST, "+UseG1GC +UseCompactObjectHeaders"),
        (NEWEST, "+UseShenandoahGC -UseCompressedOops"),
    ],
)
def test_threads_are_followed_while_the_collector_moves_them(java, attach, release, flags):
    load = java(release, "Garbage", flags=["-Xmx32m", *(f"-XX:{flag}" for flag in flags.split())])
    counts, summary = measure(attach, load)

    found = {group["name"]: (group["fibers"], group["slices"]) for group in summary["groups"]}
    expected = (counts["threads"], counts["slices"])
    # A sample of a queue can pick a thread as it is being moved.
    assert found.pop("(unreadable)", (0, 0)) == (0, 0)
    assert found == {"litterer": expected, "Garbage$Litterer": expected}


@pytest.mark.parametrize(
    ("release", "mode", "pinned"),
    [(OLDEST, "sample", {"initialiser", "synchronized"}), (NEWEST, "exact", {"initialiser"})],
)
def test_only_a_pinned_thread_blocks_its_carrier(java, attach, release, mode, pinned):
    counts, summary = measure(attach, java(release, "Blocks"), mode=mode)

    assert subjects(summary, "blocking_in_fiber") == pinned
    for name in pinned:
        blocked_ns = named(summary["groups"], name)["blocked_ns"]
        assert 0.8 * counts["at_least_ns"] < blocked_ns <= counts[name]
    advice = {each["advice"] for each in summary["findings"] if each["subject"] in pinned}
    assert any("pinned" in text for text in advice)


def test_samples_follow_one_slice_across_its_pinned_sleeps(java, attach):
    counts, summary = measure(attach, java(OLDEST, "Naps"), mode="sample")

    assert 0.3 * counts["slice_ns"] < named(summary["groups"], "napper")["slice_max_ns"]


@pytest.mark.parametrize(("release", "mode"), [(OLDEST, "auto"), (NEWEST, "sample")])
def test_samples_share_out_the_carriers_time_and_find_a_long_slice(java, attach, release, mode):
    load = java(release, "Shares", 3000, 150, flags=["-XX:TieredStopAtLevel=1"])
    counts, summary = measure(attach, load, "--threshold", "long_slice=40ms", mode=mode)

    heavy, light = (named(summary["groups"], name)["cpu_ns"] for name in ("heavy", "light"))
    share = 3 * counts["heavy"] / (3 * counts["heavy"] + counts["light"])
    assert heavy + light == pytest.approx(counts["cpu_ns"], rel=0.2)
    assert heavy / (heavy + light) == pytest.approx(share, abs=0.1)
    assert subjects(summary, "long_slice") == {"hog"}
    assert "cpu_ns" in summary["quality"]["estimated"]
    assert (summary["quality"]["probe_hits"] > 0) == (mode == "auto")


@both_jdks
def test_a_carrier_that_starts_later_is_watched_within_10_ms(java, attach, release):
    counts, summary = measure(
        attach, java(release, "LateCarrier", flags=["-Dcold=true"], carriers=1)
    )

    missed = counts["slices"] - named(summary["groups"], "late")["slices"]
    assert 0 <= missed <= counts["slices_in_10_ms"]
    assert not missed or "slices" in summary["quality"]["estimated"]


def test_the_report_admits_that_a_carrier_ran_unwatched(java, attach):
    load = java(NEWEST, "LateCarrier", flags=["-Dcold=true"], carriers=1)
    profiler = attach(load.pid, "-i", "50ms")
    profiler.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, profiler.pid, os.WSTOPPED)
    load.run()
    profiler.process.send_signal(signal.SIGCONT)
    while not json.loads(profiler.line())["quality"]["lost"]:
        pass
    counts = load.run()
    summary = profiler.interrupt().summary

    assert counts["slices"] <= named(summary["groups"], "late")["slices"] < 2 * counts["slices"]
    assert summary["quality"]["lost"] == 1
    assert {"slices", "run_ns"} <= set(summary["quality"]["estimated"])


def assert_whole_or_admitted(summary, count):
    slices = sum(group["slices"] for group in summary["groups"])
    assert slices <= count
    assert slices == count or "slices" in summary["quality"]["estimated"]


@both_jdks
def test_a_command_is_measured_once_it_has_booted(children, release):
    java = command(release, "ShortLived", 500, flags=["-Dcold=true"])
    children.append(profiler := Profiler("--mode=exact", "--format=json", "-i0", "--", *java))
    profiler.tell()
    summary = profiler.reports().summary

    assert named(summary["groups"], "ShortLived$Errand")["slices"] > 0
    assert_whole_or_admitted(summary, 500)


@both_jdks
def test_the_report_admits_that_a_command_ran_ahead_of_us(release):
    java = command(release, "ShortLived", 500, flags=["-Dcold=true"])
    result = run("--mode", "exact", "--format", "json", "-i", 0, "--", *java, input="\n")
    assert result.returncode == 0, result.stderr
    assert_whole_or_admitted(Reports(result.stdout).summary, 500)


@both_jdks
def test_the_report_admits_that_a_jvm_ended_with_its_carriers_unwatched(java, attach, release):
    load = java(release, "ShortLived", 500, flags=["-Dcold=true"])
    profiler = attach(load.pid, "-i", 0)
    profiler.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, profiler.pid, os.WSTOPPED)
    counts = load.run()
    load.finish()
    profiler.process.send_signal(signal.SIGCONT)
    summary = profiler.reports().summary

    assert summary["quality"]["lost"] > 0
    assert_whole_or_admitted(summary, counts["slices"])


def test_a_jvm_that_is_still_starting_is_waited_for(start, tmp_path):
    pause = tmp_path / "paused"
    flags = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+PauseAtStartup"]
    java = start(
        *command(NEWEST, "Yields", 5, 5, flags=[*flags, f"-XX:PauseAtStartupFile={pause}"])
    )
    wait_until(pause.exists)
    args = ("-p", java.pid, "--mode", "exact", "--format", "json")
    profiler = start(FIBERPROF, *args)

    assert "is still starting" in profiler.line(profiler.process.stderr)
    pause.unlink()
    while not (line := profiler.line(profiler.process.stderr)).startswith("fiberprof: attached"):
        assert line
    assert java.line() == "ready\n"
    java.tell()
    counts = json.loads(java.line())
    java.finish()
    stdout, stderr = profiler.finish()
    assert profiler.process.returncode == 0, stderr
    summary = Reports(stdout).summary
    assert named(summary["groups"], "yielder")["slices"] == counts["slices"]


@pytest.mark.parametrize(
    ("release", "flags", "cause"),
    [
        (BEFORE_VIRTUAL_THREADS, [], "no virtual threads; they came with JDK 21"),
        (OLDEST, ["-XX:+UnlockExperimentalVMOptions", "-XX:-VMContinuations"], "VMContinuations"),
    ],
)
def test_a_jvm_without_fibers_is_refused_with_the_cause(java, release, flags, cause):
    load = java(release, "Idle", flags=flags, class_path=build("platform", BEFORE_VIRTUAL_THREADS))
    result = run("-p", load.pid)

    assert result.returncode == 5
    assert cause in result.stderr
    assert load.run() == {"pid": load.pid}


def take_debug_registers(tid):
    """As a debugger would: four watchpoints on a word that nothing writes."""
    # perf_event_attr: type, size, and then the breakpoint's type, address and length.
    attributes = struct.pack("=II44xIQQ", PERF_TYPE_BREAKPOINT, 72, HW_BREAKPOINT_W, 0x10000, 8)
    call = ctypes.CDLL(None).syscall
    taken = [call(SYS_PERF_EVENT_OPEN, attributes, tid, -1, -1, 0) for _ in range(4)]
    assert min(taken) >= 0
    return taken


def test_with_no_debug_register_free_exact_refuses_and_auto_samples(java, attach):
    load = java(NEWEST, "Shares", 200, 1)
    tasks = Path(f"/proc/{load.pid}/task").iterdir()
    carrier = next(task for task in tasks if (task / "comm").read_text().startswith("ForkJoin"))
    taken = take_debug_registers(int(carrier.name))
    try:
        refused = run("-p", load.pid, "--mode", "exact")
        _, summary = measure(attach, load, mode="auto")
    finally:
        for descriptor in taken:
            os.close(descriptor)

    assert refused.returncode == 4
    assert "no debug register is free" in refused.stderr
    heavy = named(summary["groups"], "heavy")
    assert heavy["cpu_ns"] > 0
    assert heavy["slices"] is None


def test_a_killed_fiberprof_leaves_the_jvm_running(java, attach):
    load = java(NEWEST, "Yields", 20, 1000)
    profiler = attach(load.pid, "-i", "20ms")
    load.tell()
    while not json.loads(profiler.line())["totals"]["slices"]:
        pass
    profiler.end()

    assert json.loads(load.line())["slices"] == load.run()["slices"] == 20_020


def test_a_trace_has_each_slice_and_why_it_ended(java, children, tmp_path):
    load = java(NEWEST, "Sleeps", 4, 3, 20)
    children.append(Profiler("trace", "-p", load.pid, "-o", tmp_path / "trace"))
    counts = load.run()
    children[-1].stop()
    text = (tmp_path / "trace").read_text()

    assert len(re.findall(r"^sched\.run .* name=sleeper", text, re.M)) == counts["slices"]
    stops = Counter(re.findall(r"^sched\.stop .* (reason=.*)", text, re.M))
    del stops["reason=gc"]  # a safepoint can pause any slice, and does not end it
    assert stops == {'reason=other detail="timed park"': 12, "reason=exit": 4}


def test_list_check_and_top_know_a_jvm(java, children):
    load = java(OLDEST, "Sleeps", 3, 1000, 20, flags=[NO_ATTACH])
    release = (Path(load.process.args[0]).parents[1] / "release").read_text()
    version = re.search(r'^JAVA_VERSION="(.*)"', release, re.M)[1]

    listed = json.loads(run("list", "--runtime", "jvm", "--format", "json").stdout)["processes"]
    assert [row["runtime_version"] for row in listed if row["pid"] == load.pid] == [version]
    checked = run("check", "-p", load.pid)
    assert checked.returncode == 0
    assert f"jvm {version}, with a watchpoint on each worker" in checked.stdout

    load.tell()
    children.append(Screen("top", "-i", "100ms", "-p", load.pid))
    assert children[-1].until(r"^sleeper +~?3 ")


def test_auto_stops_watching_every_thread_of_a_jvm_that_keeps_starting_them(java, attach):
    def mode_after_a_run():
        load.run()
        return json.loads(profiler.line())["quality"]["effective_mode"]

    load = java(NEWEST, "ThreadPerRequest", 200)
    profiler = attach(load.pid, mode="auto")

    assert any(mode_after_a_run() != "exact" for _ in range(20))
