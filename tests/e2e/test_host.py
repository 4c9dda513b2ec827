"""Hosts that give us little: few capabilities, low limits, and an output that takes nothing."""

import fcntl
import os
import subprocess

import pytest
from c_targets import by_id, output_of, play, start_demo, wait_until
from harness import DEMO, FIBERPROF, TIMEOUT_S, Profiler, need
from inspection import patched_bytes

LOAD = ["--rounds=50", "--group=ring:3:20:channel", "--group=naps:3:20:sleep=500"]
LEAST = ["bpf", "perfmon", "sys_ptrace", "dac_read_search"]
JSON = ["--format", "json", "--top", 0]


def with_only(capabilities):
    names = ",".join(["-all", *(f"+{name}" for name in capabilities)])
    return [need("setpriv"), f"--bounding-set={names}", f"--inh-caps={names}"]


def run_under(prefix, *args):
    command = [str(arg) for arg in (*prefix, FIBERPROF, *args)]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)


@pytest.fixture
def strangers_demo(start, public):
    """The demo, under another user."""
    user = [need("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups"]
    return start_demo(start, *LOAD, program=[*user, public / DEMO.name])


def assert_counts_under(prefix, children, demo):
    children.append(profiler := Profiler("-p", demo.pid, "--mode=exact", *JSON, under=prefix))
    own = play(demo)
    assert by_id(profiler.interrupt().summary, "slices") == by_id(own, "slices")


def test_four_capabilities_are_enough(children, strangers_demo):
    assert_counts_under(with_only(LEAST), children, strangers_demo)


@pytest.mark.parametrize("command", ["", "profile", "trace", "dump", "cpu"])
def test_they_are_enough_for_every_command(strangers_demo, command):
    done = run_under(with_only(LEAST), *command.split(), "-p", strangers_demo.pid, "-d", "100ms")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("lacking", LEAST)
def test_without_any_of_them_that_one_is_named(strangers_demo, lacking):
    prefix = with_only(name for name in LEAST if name != lacking)
    done = run_under(prefix, "-p", strangers_demo.pid, "-d", "100ms")
    assert done.returncode == 4, done.stderr
    assert f"CAP_{lacking.upper()}" in done.stderr


def test_no_locked_memory_is_needed(children, strangers_demo):
    prefix = [need("prlimit"), "--memlock=0:0", *with_only(LEAST)]
    assert_counts_under(prefix, children, strangers_demo)


@pytest.mark.parametrize("command", ["--mode=exact", "--mode=auto", "profile", "trace"])
def test_at_any_descriptor_limit_it_works_or_names_the_limit(start, command):
    demo = start(DEMO, "--duration=0", "--group=napper:4:500:sleep=1000")
    assert demo.line() == "running\n"
    statuses = []
    for limit in [
        *range(5, 110, int(os.environ.get("FIBERPROF_STEP", 13))),
        128 + 2 * os.cpu_count(),
    ]:
        prefix = [need("prlimit"), f"--nofile={limit}:{limit}", *with_only(LEAST)]
        done = run_under(prefix, command, "-p", demo.pid, "-d", "100ms")
        statuses.append(done.returncode)
        if done.returncode == 0:
            assert "napper" in done.stdout, (limit, done.stdout)
        else:
            assert done.returncode == 1, (limit, done.stderr)
            assert "ulimit -n" in done.stderr, (limit, done.stderr)
    assert (statuses[0], statuses[-1]) == (1, 0)


def test_a_low_soft_limit_is_raised_for_us_and_not_for_a_command():
    command = ["sh", "-c", 'ulimit -Sn; exec "$@"', "sh", DEMO, "--rounds=1"]
    done = run_under([need("prlimit"), "--nofile=12:1000"], "--", *command)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("12\n")


@pytest.mark.parametrize("command", ["--interval=10ms", "profile", "trace", "dump"])
def test_a_full_disk_is_a_failure_that_names_it(start, tmp_path, command):
    demo = start(DEMO, "--duration=0")
    assert demo.line() == "running\n"
    fill = 'mount -t tmpfs -o size=4k none "$0" && head -c 4096 /dev/zero >"$0/x" && exec "$@"'
    prefix = [need("unshare"), "--mount", "sh", "-c", fill, tmp_path]
    done = run_under(prefix, command, "-p", demo.pid, "-d", "300ms", "-o", tmp_path / "out")
    assert done.returncode == 1, done.stderr
    assert "No space left" in done.stderr
    wait_until(lambda: patched_bytes(demo.pid) == 0)


@pytest.mark.parametrize(
    "command", [["--mode=exact", "-i10ms", *JSON], ["trace"]], ids=["report", "trace"]
)
def test_behind_a_blocked_pipe_the_probes_still_come_off_in_time(start, children, command):
    demo = start(DEMO, "--duration=0")
    assert demo.line() == "running\n"
    ours, theirs = os.pipe()
    fcntl.fcntl(theirs, fcntl.F_SETPIPE_SZ, 4096)
    children.append(profiler := Profiler(*command, "-p", demo.pid, "-d", "1s", stdout=theirs))
    os.close(theirs)
    assert patched_bytes(demo.pid) > 0

    wait_until(lambda: patched_bytes(demo.pid) == 0)
    assert profiler.process.poll() is None
    with open(ours) as pipe:
        last = pipe.read().splitlines()[-1]
    assert profiler.process.wait(TIMEOUT_S) == 0
    assert '"summary"' in last or last.startswith("trace.end")


def test_attaching_has_a_priority_that_a_crowded_host_cannot_starve(start):
    def nice_of(pid):
        return os.getpriority(os.PRIO_PROCESS, pid)

    command = [DEMO, "--wait", "--hold", *LOAD]
    profiler = start("nice", "-n", -nice_of(0), FIBERPROF, "--", *command)
    wait_until(lambda: nice_of(profiler.pid) == -20)
    assert profiler.line() == "ready\n"

    wait_until(lambda: nice_of(profiler.pid) == 0)
    assert nice_of(int(output_of("pgrep", "-P", profiler.pid, "-x", DEMO.name))) == 0
