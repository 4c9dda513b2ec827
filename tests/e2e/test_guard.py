"""Probes come off in time, whatever has become of fiberprof, and nothing else is real-time."""

import json
import os
import signal
import time

import pytest
from bounds import at_most
from c_targets import build, own_sum, play, start_demo, wait_until
from harness import DEMO, FIBERPROF, Profiler, Reports
from inspection import (
    children_of,
    only_child,
    patched_bytes,
    state_of,
    stuck,
    switch_hooks,
    threads_of,
)
from invariants import assert_reports_hold
from subjects import SUBJECTS

UNJUDGED = 7
HOT = "--group=hot:8:0:yield"


@pytest.fixture
def idle_demo(start):
    """It turns very busy when it is told to resume."""
    demo = start(DEMO, "--workers=1", "--duration=0", HOT)
    assert demo.line() == "running\n"
    demo.tell("pause\ncount")
    demo.line()
    return demo


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_stopped_fiberprof_leaves_no_probe_and_reports_that_time_as_null(name, start, attach):
    subject = SUBJECTS[name]
    target = subject.start(start)
    profiler = attach(target.pid, "-i", "60s", "--budget", 50, *subject.flags, mode="auto")
    assert switch_hooks(profiler.pid)
    profiler.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: not switch_hooks(profiler.pid) and patched_bytes(target.pid) == 0)
    own = subject.perform(target)
    time.sleep(0.2)
    profiler.process.send_signal(signal.SIGCONT)
    reports = profiler.interrupt()

    assert reports.summary["quality"]["probe_hits"] < sum(own.values()) / 2
    assert reports.summary["totals"]["cpu_ns"] is None
    assert_reports_hold(reports)


@pytest.mark.parametrize("stop", [signal.SIGSTOP, signal.SIGTSTP])
def test_measuring_goes_on_after_a_stop_that_the_guard_got_too(idle_demo, children, stop):
    args = ("-p", idle_demo.pid, "--format", "json", "-i", "300ms")
    children.append(profiler := Profiler(*args, process_group=0))
    assert patched_bytes(idle_demo.pid) > 0
    for pid in (*children_of(profiler.pid), profiler.pid):
        os.kill(pid, stop)
    idle_demo.tell("resume")
    wait_until(lambda: patched_bytes(idle_demo.pid) == 0 and state_of(profiler.pid) == "T")
    profiler.process.send_signal(signal.SIGCONT)

    wait_until(lambda: json.loads(profiler.line())["quality"]["effective_mode"] == "burst")
    wait_until(lambda: json.loads(profiler.line())["totals"]["cpu_ns"])


def test_a_stop_as_probes_go_on_leaves_none_and_spoils_no_later_figure(start, tmp_path):
    demo = start(DEMO, "--workers=1", "--duration=0", "--group=naps:1:100:block=20000")
    assert demo.line() == "running\n"
    shim = build(tmp_path / "shim.so", "stop_at_link.c", "-shared", "-fPIC")
    environment = {**os.environ, "LD_PRELOAD": str(shim), "STOP_AT_PID": str(demo.pid)}
    profiler = start(FIBERPROF, "-p", demo.pid, "--format=json", "-d", "2s", env=environment)
    wait_until(lambda: state_of(profiler.pid) == "T")
    wait_until(lambda: patched_bytes(demo.pid) == 0)
    profiler.process.send_signal(signal.SIGCONT)

    totals = Reports(profiler.finish()[0]).intervals[1]["totals"]
    assert totals["blocked_ns"] > 5 * at_most(totals, "cpu_ns")


def outlive(profiler, demo):
    """Lets the demo run and end while fiberprof is stopped. Returns what fiberprof printed."""
    profiler.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: patched_bytes(demo.pid) == 0)
    time.sleep(0.2)
    play(demo)
    demo.finish()
    profiler.process.send_signal(signal.SIGCONT)
    return profiler.finish()


def test_a_target_that_ended_during_a_stop_is_neither_exact_nor_judged(start, attach):
    demo = start_demo(start, "--workers=1", "--rounds=3", "--group=hog:1:200000:yield")
    profiler = attach(demo.pid, "--fail-on", "long_slice", mode="auto")
    summary = Reports(outlive(profiler, demo)[0]).summary

    assert summary["quality"]["effective_mode"] != "exact"
    assert summary["totals"]["run_ns"] is None
    assert profiler.process.returncode == UNJUDGED


def test_a_profile_of_parks_tells_of_a_stop(start, children):
    demo = start_demo(start, "--workers=1", "--rounds=20", "--group=naps:1:0:sleep=10000")
    children.append(profiler := Profiler("profile", "--parked", "-p", demo.pid))

    assert "fiberprof was stopped" in "".join(outlive(profiler, demo))


def test_a_target_that_turns_busy_sheds_the_probes_of_a_stuck_fiberprof(idle_demo, attach):
    profiler = attach(idle_demo.pid, "-i", 0, mode="auto")
    with stuck(profiler.pid):
        assert patched_bytes(idle_demo.pid) > 1
        idle_demo.tell("resume")
        wait_until(lambda: patched_bytes(idle_demo.pid) == 1)  # on steals, of which there are none


def test_a_stuck_fiberprof_loses_the_watchpoints_of_busy_virtual_threads(java, attach):
    target = java(25, "Yields", 10, 200_000)
    profiler = attach(target.pid, "-i", 0, mode="auto")
    with stuck(profiler.pid):
        own = target.run()

    assert 0 < profiler.interrupt().summary["quality"]["probe_hits"] < own["slices"] / 20


def test_gaps_are_null_when_a_stuck_fiberprof_has_lost_the_scheduler_hooks(start, attach):
    demo = start_demo(start, "--workers=1", "--duration=1.5", "--group=naps:1:1:block=20")
    profiler = attach(demo.pid, "-i", 0, mode="sample")
    with stuck(profiler.pid):
        play(demo)
        assert not switch_hooks(profiler.pid)
    summary = profiler.interrupt().summary

    assert summary["totals"]["blocked_ns"] is None


def test_a_stuck_off_cpu_profile_loses_its_hook_and_says_so(idle_demo, children):
    children.append(profiler := Profiler("profile", "--off-cpu", "-p", idle_demo.pid))
    with stuck(profiler.pid):
        assert switch_hooks(profiler.pid)
        wait_until(lambda: not switch_hooks(profiler.pid))

    assert "Gaps are missing" in "".join(profiler.stop())


def test_exact_mode_keeps_counting_while_fiberprof_is_stopped(start, attach):
    demo = start_demo(start, "--workers=1", "--rounds=50", "--group=a:2:100:sleep=10000")
    profiler = attach(demo.pid)
    profiler.process.send_signal(signal.SIGSTOP)
    own = play(demo)
    profiler.process.send_signal(signal.SIGCONT)

    assert profiler.interrupt().summary["totals"]["slices"] == own_sum(own, "a", "slices")


def test_a_guard_that_is_killed_is_replaced(idle_demo, attach):
    profiler = attach(idle_demo.pid, mode="auto")
    os.kill(guard := only_child(profiler.pid), signal.SIGKILL)
    wait_until(lambda: set(children_of(profiler.pid)) - {guard})
    profiler.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: patched_bytes(idle_demo.pid) == 0)


def test_only_the_guard_has_a_real_time_thread(idle_demo, attach):
    def has_real_time(pid):
        return any(os.sched_getscheduler(tid) == os.SCHED_FIFO for tid in threads_of(pid))

    profiler = attach(idle_demo.pid, mode="auto")
    profiler.line()

    assert not has_real_time(profiler.pid)
    assert has_real_time(only_child(profiler.pid))
