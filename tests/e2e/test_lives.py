"""What can happen in a process's life: threads, fork, exec, signals, filters and reused ids."""

import json
import os
import signal
import time

import pytest
from c_targets import MS, build, wait_until
from harness import FIBERPROF, named, need
from inspection import only_child, patched_bytes
from invariants import assert_reports_hold

OWN_PIDS = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
EXACT = ["--mode", "exact", "--format", "json", "--top", 0]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("lives") / "lives", "lives.c", "-pthread")


@pytest.fixture
def target(start, program):
    started = start(program)
    assert started.line() == "up\n"
    return started


def do(target, command):
    """Returns the lines that it printed for the command."""
    target.tell(command)
    lines = []
    while (line := target.line()) != "done\n":
        assert line, "the target has died"
        lines.append(line.strip())
    return lines


def slices_by_group(summary):
    return {group["name"]: group["slices"] for group in summary["groups"]}


def test_a_forked_child_is_not_counted_and_loses_the_probes_that_it_inherited(target, attach):
    profiler = attach(target.pid)
    (child,) = do(target, "fork 500")
    wait_until(lambda: patched_bytes(child) == 0)
    assert patched_bytes(target.pid) > 0
    do(target, "slices 7")
    assert slices_by_group(profiler.interrupt().summary) == {"slices": 7}


def test_an_exec_from_a_thread_that_is_not_the_leader_is_followed(target, attach):
    profiler = attach(target.pid, "-i", "50ms")
    do(target, "slices 3")
    target.tell("exec")
    assert target.line() == "up\n"
    wait_until(lambda: patched_bytes(target.pid) > 0)
    time.sleep(0.2)
    do(target, "slices 4")

    reports = profiler.interrupt()
    assert slices_by_group(reports.summary) == {"slices": 7, "exec": 1}
    assert named(reports.summary["fibers"], "exec")["run_ns"] < 200 * MS
    assert_reports_hold(reports)


def test_counting_goes_on_after_the_main_thread_has_exited(target, attach):
    profiler = attach(target.pid)
    do(target, "headless")
    do(target, "slices 9")
    target.finish()
    assert slices_by_group(profiler.reports().summary) == {"slices": 9}


@pytest.mark.parametrize("mode", ["exact", "auto", "sample"])
def test_two_thousand_threads(target, attach, mode):
    profiler = attach(target.pid, mode=mode)
    do(target, "crowd 2000")
    reports = profiler.interrupt()
    assert_reports_hold(reports)
    if mode == "exact":
        assert slices_by_group(reports.summary) == {"crowd": 2000}
        assert [worker["slices"] for worker in reports.summary["workers"]] == [1] * 2000
        assert reports.summary["quality"]["lost"] == 0
    else:
        slices, lost = reports.summary["totals"]["slices"], reports.summary["quality"]["lost"]
        assert slices <= 2000 <= slices + lost


@pytest.mark.parametrize("commands", [["slices 50000"], ["slices 48000", "crowd 2000"]])
def test_the_total_has_the_slices_that_ran_as_exact_mode_ended(target, attach, commands):
    profiler = attach(target.pid, "-i", "200ms", mode="auto")
    profiler.process.send_signal(signal.SIGSTOP)
    for command in commands:
        do(target, command)
    profiler.process.send_signal(signal.SIGCONT)
    while json.loads(profiler.line())["quality"]["effective_mode"] == "exact":
        pass

    summary = json.loads(profiler.stop()[0].splitlines()[-1])

    assert (summary["totals"]["slices"], summary["quality"]["lost"]) == (50_000, 0)


@pytest.mark.parametrize("mode", ["exact", "auto", "sample"])
def test_a_seccomp_filter_is_never_tripped(target, attach, mode):
    do(target, "seccomp")
    profiler = attach(target.pid, mode=mode)
    do(target, "slices 200000")
    summary = profiler.interrupt().summary
    do(target, "slices 1")
    is_estimate = "slices" in summary["quality"]["estimated"]
    assert summary["totals"]["slices"] == pytest.approx(200_000, rel=0.1 * is_estimate)


def test_a_stopped_target_stays_stopped(target, attach):
    target.process.send_signal(signal.SIGSTOP)
    profiler = attach(target.pid)
    target.tell("slices 5")
    assert json.loads(profiler.line())["totals"]["slices"] == 0
    target.process.send_signal(signal.SIGCONT)
    assert target.line() == "done\n"
    assert slices_by_group(profiler.interrupt().summary) == {"slices": 5}


def test_a_stop_in_mid_slice_is_blocked_time(target, attach):
    profiler = attach(target.pid)
    do(target, "spin")
    target.process.send_signal(signal.SIGSTOP)
    os.waitpid(target.pid, os.WUNTRACED)
    began_ns = time.monotonic_ns()
    time.sleep(0.3)
    stopped_ns = time.monotonic_ns() - began_ns
    target.process.send_signal(signal.SIGCONT)
    reports = profiler.interrupt()

    spinner = named(reports.summary["groups"], "spin")
    assert spinner["slices"] == 1
    assert 0.95 * stopped_ns <= spinner["blocked_ns"] <= spinner["run_ns"]
    assert_reports_hold(reports)


@pytest.fixture
def inside(start):
    """Starts programs in one new PID namespace, where ids can be chosen. Gives each's id there."""
    outer = start(need(OWN_PIDS[0]), *OWN_PIDS[1:], "sh", "-c", "echo; read x")
    outer.line()
    enter = ["nsenter", "--target", only_child(outer.pid), "--pid", "--mount"]

    def start_inside(*command, pid=None):
        choose = f"echo {pid - 1} > /proc/sys/kernel/ns_last_pid; " if pid else ""
        # The second shell is the one that gets the chosen id.
        script = f'{choose}sh -c \'echo $$; exec "$@"\' sh "$@"; exit $?'
        child = start(*enter, "sh", "-c", script, "sh", *command)
        return child, int(child.line())

    return start_inside


def attach_inside(inside, pid):
    """fiberprof, and its id outside."""
    profiler, _ = inside(FIBERPROF, "-p", pid, *EXACT, "-i", 0)
    assert "attached to" in profiler.line(profiler.process.stderr)
    return profiler, only_child(only_child(profiler.pid))


def test_a_reused_thread_id_inherits_nothing(inside, program):
    target, pid = inside(program)
    assert target.line() == "up\n"
    profiler, outer_pid = attach_inside(inside, pid)
    assert do(target, "relay 5") == ["500"] * 5
    os.kill(outer_pid, signal.SIGINT)

    summary = json.loads(profiler.line())
    assert summary["pid"] == pid
    assert [(worker["tid"], worker["slices"]) for worker in summary["workers"]] == [(500, 1)] * 5
    assert named(summary["groups"], "relay")["run_ns"] < summary["duration_ns"] - 5 * 20 * MS


def test_a_reused_process_id_is_not_taken_for_the_target(inside, program):
    target, pid = inside(program, pid=300)
    assert target.line() == "up\n"
    profiler, outer_pid = attach_inside(inside, pid)
    do(target, "slices 3")

    os.kill(outer_pid, signal.SIGSTOP)
    target.finish()
    successor, same_pid = inside(program, pid=300)
    assert (successor.line(), same_pid) == ("up\n", pid)
    do(successor, "slices 100")
    assert patched_bytes(only_child(only_child(successor.pid))) == 0
    os.kill(outer_pid, signal.SIGCONT)
    assert slices_by_group(json.loads(profiler.line())) == {"slices": 3}
