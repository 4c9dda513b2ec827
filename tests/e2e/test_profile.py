"""Profiles, checked against the targets' own clocks, /proc and `go tool pprof`."""

import json
import os
import pty
import re
import signal
import subprocess
import time
from pathlib import Path

import c_targets
import pytest
from c_targets import MS
from go_builds import DEBIAN, NEWEST, Load, build
from harness import DEMO, FIBERPROF, TIMEOUT_S, Profiler, need, run
from inspection import only_child, proc_stat_ns
from profiles import Folded, pprof, pprof_ns
from pytest import approx

each_go = pytest.mark.parametrize("release", [DEBIAN, NEWEST])
# Enough samples to time a third of a second within 20%, even on a CPU that others share.
DENSE = ("-F", 1999)
C_VARIANTS = {
    "frames": ["-fno-omit-frame-pointer"],
    "frameless": ["-fomit-frame-pointer"],
    "bare": ["-fno-omit-frame-pointer", "-DBARE"],
}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stacks")
    return {
        name: c_targets.build(folder / name, *flags, "stacks.c")
        for name, flags in C_VARIANTS.items()
    }


@pytest.fixture
def c_load(start, programs):
    def start_load(name, variant="frames"):
        target = start(programs[variant], name)
        assert target.line() == "ready\n"
        return target

    return start_load


@pytest.fixture
def go_load(children):
    def start_load(release, name):
        children.append(Load(build(release), name))
        return children[-1]

    return start_load


@pytest.fixture
def record(children):
    """Profiles a load from start to end, and returns its own counts and the output."""

    def record_load(target, *args, output="folded", pid=None):
        profiler = Profiler("profile", "-p", pid or target.pid, "--format", output, *args)
        children.append(profiler)
        target.tell()
        own = json.loads(target.line())
        stdout, stderr = profiler.stop()
        return own, Folded(stdout, stderr) if output == "folded" else stdout

    return record_load


def folded(*args):
    done = run("profile", "--format", "folded", *args)
    assert done.returncode == 0, done.stderr
    return Folded(done.stdout, done.stderr)


@pytest.mark.parametrize(("frequency", "seconds"), [(499, 8), (1999, 3)])
def test_pprof_of_caddy_totals_its_cpu_time(caddy, children, tmp_path, frequency, seconds):
    server, url = caddy
    path = tmp_path / "cpu.pb.gz"
    profiler = Profiler("profile", "-p", server.pid, "-F", frequency, "--format=pprof", "-o", path)
    children.append(profiler)

    before_ns = proc_stat_ns(server.pid)
    c_targets.output_of("wrk", "--threads=1", "--connections=32", f"--duration={seconds}s", url)
    used_ns = proc_stat_ns(server.pid) - before_ns
    profiler.stop()

    assert pprof_ns(path) == approx(used_ns, rel=0.1)
    assert pprof_ns(path, r"-focus=net/http\.\(\*conn\)\.serve") > used_ns / 2
    assert pprof_ns(path, r"-focus=\(truncated\)") < used_ns / 50
    assert f"PeriodType: cpu nanoseconds\nPeriod: {10**9 // frequency}\n" in pprof(path, "-raw")


@pytest.mark.parametrize("variant", C_VARIANTS)
@pytest.mark.quick
def test_functions_get_the_cpu_time_that_they_used(c_load, record, variant):
    own, profile = record(c_load("compute", variant), *DENSE)

    for function, ns in own.items():
        assert profile.ns("main", "as_fiber", function, "churn") == approx(ns, rel=0.2)


def test_samples_that_a_full_ring_drops_are_counted(c_load, children):
    target = c_load("compute", "frameless")
    profiler = Profiler("profile", "-p", target.pid, "-F", 10000)
    children.append(profiler)

    profiler.process.send_signal(signal.SIGSTOP)
    target.tell()
    own = json.loads(target.line())
    profiler.process.send_signal(signal.SIGCONT)
    text, _ = profiler.stop()

    kept = int(re.search(r"from (\d+) samples", text)[1])
    lost = int(re.search(r"were lost.*: (\d+)", text)[1])
    assert lost > 0
    assert kept + lost == approx(sum(own.values()) * 10000 / 10**9, rel=0.25)


def test_bare_probes_give_no_fibers_and_say_so(c_load):
    target = c_load("compute", "bare")

    assert "samples will have no fiber" in folded("-p", target.pid, "-d", "100ms").stderr
    for option in ("--off-cpu", "--fiber=1"):
        done = run("profile", "-p", target.pid, option)
        assert done.returncode == 5
        assert "fiberprof/probes.h" in done.stderr


@pytest.mark.parametrize("option", ["--fiber=2", "--group=small"])
def test_a_filter_keeps_only_its_fibers(c_load, record, option):
    own, profile = record(c_load("compute"), option, *DENSE)

    assert profile.ns("heavy") == 0
    assert profile.ns("light") == approx(own["light"], rel=0.2)


def test_a_cpu_profile_leaves_the_targets_code_alone(c_load, children):
    target = c_load("compute")
    maps = Path(f"/proc/{target.pid}/maps").read_text()
    start, end = (int(x, 16) for x in re.search(r"(\w+)-(\w+) r-xp.*/frames", maps).groups())

    def code():
        with open(f"/proc/{target.pid}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), end - start, start)

    before = code()
    children.append(Profiler("profile", "-p", target.pid))
    assert code() == before
    children.append(Profiler("profile", "-p", target.pid, "--parked"))
    assert code() != before


def test_gaps_are_weighted_by_their_length(c_load, record):
    own, profile = record(c_load("block"), "--off-cpu", "--kernel")

    for function, ns in own.items():
        assert profile.ns(function) == approx(ns, rel=0.1)
    # The worker also slept between the fibers, which is no gap.
    assert profile.ns() == approx(sum(own.values()), rel=0.1)
    assert profile.ns("do_nanosleep_[k]") > 0.8 * profile.ns()
    assert not any("bpf" in stack[-1] for stack, _ in profile.stacks)


def test_gaps_too_many_for_the_budget_still_add_up(c_load, record):
    own, profile = record(c_load("flicker"), "--off-cpu")

    assert profile.ns("tiny_naps") == approx(own["tiny_naps"], rel=0.5)


@pytest.mark.quiet
def test_switches_too_many_for_the_hook_are_followed_in_windows(start, children):
    demo = c_targets.start_demo(start, "--workers=1", "--duration=4", "--group=naps:4:0:block=1")
    command = ["profile", "-p", demo.pid, "--off-cpu", "--format=folded", "--budget=0.5"]
    children.append(profiler := Profiler(*command))

    own = c_targets.play(demo)
    profile = Folded(*profiler.stop())

    assert "short windows" in profile.stderr
    run_ns = sum(fiber["run_ns"] for fiber in own["fibers"])
    assert profile.ns() == approx(run_ns, rel=0.35)


def test_a_gap_that_outlasts_the_profile_counts_for_all_of_it(c_load):
    target = c_load("stuck")

    began = time.monotonic_ns()
    profile = folded("-p", target.pid, "--off-cpu", "-d", "500ms")

    assert 450 * MS < profile.ns("main", "as_fiber", "stuck") < time.monotonic_ns() - began


def test_a_go_system_call_is_a_park_and_no_gap(go_load, record):
    own, gaps = record(go_load(NEWEST, "syscalls"), "--off-cpu")
    assert gaps.ns("main.sleepInKernel") < own["asleep_ns"] / 2

    own, parks = record(go_load(NEWEST, "syscalls"), "--parked")
    # Each sleep goes on until the thread has a CPU again, which only `elapsed_ns` includes.
    margin_ns = own["asleep_ns"] / 2
    assert margin_ns < parks.ns("main.sleepInKernel") < own["elapsed_ns"] + margin_ns


@pytest.mark.parametrize("variant", ["frames", "bare"])
def test_probed_parks_are_weighted_by_the_wait(c_load, record, variant):
    own, profile = record(c_load("park", variant), "--parked")

    for function, ns in own.items():
        assert profile.ns(function, "park") == approx(ns, rel=0.1)


def test_parks_that_probes_cannot_afford_are_refused(start):
    demo = start(DEMO, "--duration=0", "--workers=1", "--group=ring:8:1:channel")
    assert demo.line() == "running\n"

    done = run("profile", "-p", demo.pid, "--parked", "-d", "1s")

    assert (done.returncode, done.stdout) == (1, "")
    assert "raise --budget" in done.stderr


@each_go
def test_goroutines_that_parked_before_we_came_are_found(go_load, release):
    target = go_load(release, "idle")

    profile = folded("-p", target.pid, "--parked", "-d", "500ms")

    timer_ns = profile.ns("main.idleOnTimer", "time.Sleep", "runtime.gopark")
    assert timer_ns >= 450 * MS
    assert profile.ns("main.idleOnChannel", "runtime.chanrecv1") == approx(3 * timer_ns, rel=0.01)
    assert profile.ns("(truncated)") == 0


@each_go
def test_go_stacks_are_whole_and_carry_all_labels(go_load, record, tmp_path, release):
    path = tmp_path / "cpu.pb.gz"
    own, _ = record(go_load(release, "split"), *DENSE, "-o", path, output="pprof")

    for route, ns in own.items():
        assert pprof_ns(path, f"-tagfocus=route={route}") == approx(ns, rel=0.2)
    assert pprof_ns(path, "-tagfocus=tenant=acme") == approx(sum(own.values()), rel=0.2)
    traces = pprof(path, "-traces", "-tagfocus=route=/deep", "-focus=main.churn")
    assert re.search(r"main.churn\s+main.burn(\s+main.descend){100}\s+main.serveRoute", traces)


def test_a_label_can_make_the_group(go_load, record):
    options = ("--group-by=label:route", "--group=/shallow", *DENSE)
    own, profile = record(go_load(NEWEST, "split"), *options)

    assert profile.ns() == approx(own["/shallow"], rel=0.2)


@each_go
def test_go_stacks_go_on_across_the_system_stack(go_load, record, release):
    _, profile = record(go_load(release, "systemstack"))

    def share(frame, *calls):
        chosen = Folded("")
        chosen.stacks = [(stack, ns) for stack, ns in profile.stacks if frame in stack]
        return chosen.ns(*calls) / chosen.ns()

    callers = ("main.onSystemStack", "main.readStatistics", "runtime.ReadMemStats")
    assert share("runtime.readmemstats_m", *callers, "runtime.systemstack") > 0.95
    assert share("main.spin", "runtime.main", "main.main", "main.onSystemStack") > 0.95
    assert share("runtime.mcall", "main.main") == 0
    assert profile.ns("(truncated)") < profile.ns() / 20


def test_a_command_is_followed_through_exec(programs, tmp_path):
    path = tmp_path / "folded"
    command = ["sh", "-c", 'exec "$0" compute', programs["frameless"]]

    done = run("profile", *DENSE, "--format=folded", "-o", path, "--", *command, input="\n\n")

    assert done.returncode == 0, done.stderr
    profile = Folded(path.read_text())
    for function, ns in json.loads(done.stdout.splitlines()[1]).items():
        assert profile.ns("main", "as_fiber", function) == approx(ns, rel=0.2)


def test_a_target_in_its_own_namespaces_has_its_symbols(start, record, programs, tmp_path):
    script = 'mount -t tmpfs none "$1" && cp "$2" "$1/hidden" && exec "$1/hidden" compute'
    unshare = [need("unshare"), "--pid", "--mount", "--kill-child"]
    target = start(*unshare, "sh", "-c", script, "sh", tmp_path, programs["frameless"])
    assert target.line() == "ready\n"
    pid = only_child(target.pid)

    own, profile = record(target, pid=pid)

    assert profile.ns("main", "as_fiber", "heavy") == approx(own["heavy"], rel=0.2)


@pytest.mark.parametrize("output", ["text", "html"])
def test_formats_for_people_name_functions_and_groups(c_load, record, output):
    _, text = record(c_load("compute"), output=output)

    for word in ("CPU profile of frames", "heavy", "light", "churn", "big", "small"):
        assert word in text


def test_pprof_is_not_written_to_a_terminal():
    ends = pty.openpty()
    command = [FIBERPROF, "profile", "--format=pprof", "--", DEMO]
    done = subprocess.run(command, stdout=ends[1], stderr=subprocess.PIPE, timeout=TIMEOUT_S)
    for end in ends:
        os.close(end)

    assert done.returncode == 2
    assert b"give -o FILE" in done.stderr
