"""A kernel may skip our hooks at a switch. The time that a thread then runs is no gap."""

import json
import os
import signal
import time
from pathlib import Path

import pytest
from c_targets import MS, build, start_hog, wait_until
from harness import Profiler, named, run
from inspection import audit_variable, global_member, target_member
from profiles import Folded

BLIND_FOR_NS = 1000 * MS
PAUSE_NS = 200 * MS
NO_BUDGET = ("--budget", 100)  # so that the hooks stay on while fiberprof is stopped


def cpu_ns(hog):
    threads = Path(f"/proc/{hog.pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads)


def halt(child):
    child.process.send_signal(signal.SIGSTOP)
    threads = list(Path(f"/proc/{child.pid}/task").iterdir())
    wait_until(lambda: all("\tT (" in (thread / "status").read_text() for thread in threads))


def return_unseen(hog, profiler, find=global_member, variable="process_filter", nobody=b"\0"):
    """Lets the hog leave its CPU in sight of the hooks, and come back while they take it for a
    stranger. Returns the CPU time that it used from then on."""
    with find(profiler.pid, variable) as known:
        halt(hog)
        halt(profiler)
        time.sleep(PAUSE_NS / 1e9)
        saved, known[:] = bytes(known), nobody * len(known)
        before_ns = cpu_ns(hog)
        hog.process.send_signal(signal.SIGCONT)
        wait_until(lambda: cpu_ns(hog) - before_ns > BLIND_FOR_NS)
        known[:] = saved
    profiler.process.send_signal(signal.SIGCONT)
    time.sleep(0.2)
    return cpu_ns(hog) - before_ns


@pytest.mark.parametrize(("mode", "windows"), [("exact", 0), ("sample", 0), ("exact", 1 << 24)])
def test_a_report_ends_the_gap_where_the_thread_came_back(start, attach, mode, windows):
    """`windows` is how often the hooks have gone off and on, as in a daemon after weeks."""
    hog = start_hog(start)
    profiler = attach(hog.pid, "-i", 0, *NO_BUDGET, mode=mode)
    with target_member(profiler.pid, "gaps", "window") as count:
        count[:] = (int.from_bytes(count, "little") + windows).to_bytes(4, "little")
    ran_ns = return_unseen(hog, profiler)
    summary = profiler.interrupt().summary

    offcpu_ns = named(summary["groups"], "hog")["offcpu_ns"]
    assert 0.9 * PAUSE_NS < offcpu_ns < summary["duration_ns"] - 0.9 * ran_ns


def test_an_off_cpu_profile_does_so_too(start, children):
    hog = start_hog(start)
    options = ("--off-cpu", "--format=folded", "-d", 0, *NO_BUDGET)
    children.append(Profiler("profile", "-p", hog.pid, *options))
    began_ns = time.monotonic_ns()
    ran_ns = return_unseen(hog, children[-1])
    stdout, _ = children[-1].stop()

    assert 0.9 * PAUSE_NS < Folded(stdout).ns() < time.monotonic_ns() - began_ns - 0.9 * ran_ns


def test_the_cpu_audit_counts_that_time_as_on_cpu(start, children):
    hog = start_hog(start)
    children.append(Profiler("cpu", "-p", hog.pid, "-d", 0, "--format", "json"))
    ran_ns = return_unseen(hog, children[-1], audit_variable, "kernel_tgid", nobody=b"\xff")
    report = json.loads(children[-1].stop()[0])

    assert 0.9 * ran_ns < report["totals"]["on_cpu_ns"] < report["duration_ns"] - 0.9 * PAUSE_NS


@pytest.mark.parametrize(("command", "program"), [(["-i", 0], "fork_hook"), (["cpu"], "on_fork")])
def test_runs_that_the_kernel_skipped_are_counted_as_lost(start, tmp_path, command, program):
    """No load can make the kernel skip one at will, so a library adds to its count."""
    library = build(tmp_path / "misses.so", "-shared", "-fPIC", "misses.c")
    settings = {"LD_PRELOAD": str(library), "MISSING_PROGRAM": program}
    settings["ASAN_OPTIONS"] = f"{os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0"
    options = ["-p", start_hog(start).pid, "-d", "200ms", "--format", "json"]
    done = run(*command, *options, env=os.environ | settings)
    report = json.loads(done.stdout)

    # A report's first reading is from before its start.
    misses = done.stderr.count("missed\n") - ("quality" in report)
    assert report.get("quality", report)["lost"] == misses > 0
