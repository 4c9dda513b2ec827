"""--agent: getting into a JVM and out again, and what it adds for virtual threads."""

import os
import signal
import subprocess
import time
from pathlib import Path

import jvm_builds
import pytest
from c_targets import MS, play, start_demo
from harness import FIBERPROF, ROOT, TIMEOUT_S, Profiler, Reports, named, need, run
from inspection import only_child
from invariants import assert_reports_hold
from jvm_builds import EARLY, NEWEST, OLDEST, JavaLoad
from packages import copy_objects

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
each_jdk = pytest.mark.parametrize("release", [EARLY, OLDEST, NEWEST])


def measure(attach, target, *args, pid=None, mode="exact"):
    """One run of the load under the agent: its own counts, and the reports."""
    profiler = attach(pid or target.pid, "--agent", *args, mode=mode)
    own = JavaLoad.run(target)
    return own, profiler.interrupt()


def assert_agent_counts(attach, target, pid=None):
    own, reports = measure(attach, target, pid=pid)
    group = named(reports.summary["groups"], "yielder")
    assert (group["slices"], group["queued_ns"] > 0) == (own["slices"], True)


def assert_unharmed(target):
    """It still works, and SIGQUIT has not made it print a thread dump."""
    assert JavaLoad.run(target)["slices"] > 0
    stdout, _ = target.finish()
    assert (stdout, target.process.returncode) == ("", 0)


def assert_falls_back(target, cause, pid=None, program=None):
    arguments = ["-p", pid or target.pid, "--agent", "-d", "100ms"]
    if program:
        done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)
    else:
        done = run(*arguments)
    assert done.returncode == 0, done.stderr
    (line,) = [line for line in done.stderr.splitlines() if "agent" in line]
    assert line.startswith("fiberprof: going on without the agent: ") and cause in line
    assert "fiberprof: attached to " in done.stderr
    assert not agents_in(pid or target.pid)


def agents_in(pid):
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return {line.split()[5] for line in lines if "fiberprof-agent" in line}


def await_gates(target, count):
    deadline = time.monotonic() + TIMEOUT_S
    while target.run()["open_gates"] != count:
        assert time.monotonic() < deadline
        time.sleep(0.1)


def in_container(start, mounts, *, user=(), flags=(), unshare=()):
    """A small load in its own PID and mount namespaces, and its id in ours."""
    java = jvm_builds.command(NEWEST, "Yields", 5, 10, flags=flags)
    namespaces = [need("unshare"), "--pid", "--mount-proc", "--kill-child"]
    script = f'{mounts} && cd / && exec "$@"'
    target = start(
        *unshare, *namespaces, *(["-r"] if unshare else []), "sh", "-c", script, "sh", *user, *java
    )
    assert target.line() == "ready\n", target.finish()
    return target, only_child(target.pid)


@each_jdk
def test_100_threads_of_1000_yields_make_100100_slices(java, attach, release):
    own, reports = measure(attach, java(release, "Yields", 100, 1000))

    group = named(reports.summary["groups"], "yielder")
    assert (group["fibers"], group["slices"]) == (100, 100_100)
    assert group["migrations"] == own["migrations"]
    assert (reports.summary["runtime"], reports.summary["quality"]["lost"]) == ("jvm", 0)
    assert {worker["name"] for worker in reports.summary["workers"]} <= jvm_builds.CARRIERS
    assert {worker["parks"] for worker in reports.summary["workers"]} == {None}
    assert_reports_hold(reports)


@each_jdk
def test_sleeping_and_short_lived_threads_count_rightly(java, attach, release):
    own, reports = measure(attach, java(release, "Sleeps", 20, 10, 10))
    group = named(reports.summary["groups"], "sleeper")
    assert group["slices"] == own["slices"]
    assert group["parked_by"]["timer"] <= own["slept_ns"]
    assert own["slept_ns"] <= group["parked_by"]["timer"] + group["queued_ns"] + group["run_ns"]

    # With no carrier yet, and no class of virtual threads loaded.
    own, reports = measure(attach, java(release, "ShortLived", 3000, flags=["-Dcold=true"]))
    group = named(reports.summary["groups"], "ShortLived$Errand")
    assert (group["fibers"], group["slices"]) == (own["threads"], own["slices"])


@each_jdk
def test_steals_and_queue_delay_are_the_loads_own(java, attach, release):
    own, reports = measure(attach, java(release, "Robbed", 50))

    loot = named(reports.summary["groups"], "loot")
    assert loot["steals"] == reports.summary["totals"]["steals"] == own["steals"]
    # The load times neither the wait for a first slice nor the start of the second.
    assert loot["queued_ns"] == pytest.approx(own["queued_max_ns"], rel=0.25)
    assert loot["queued_ns"] + loot["run_ns"] >= own["queued_min_ns"]


@each_jdk
def test_each_park_has_its_reason(java, attach, release):
    own, reports = measure(attach, java(release, "Parks"))

    assert set(own) == {"io", "timer", "lock", "channel", "other"}
    for reason, waited_ns in own.items():
        group = named(reports.summary["groups"], reason)
        assert max(group["parked_by"], key=group["parked_by"].get) == reason
        assert 100 * MS < group["parked_by"][reason] <= waited_ns + 20 * MS * (reason == "other")
        assert waited_ns <= group["parked_ns"] + group["queued_ns"] + group["run_ns"]


def test_samples_need_no_probe_and_count_every_slice(java, attach):
    own, reports = measure(attach, java(NEWEST, "Yields", 100, 3000), mode="sample")

    assert reports.summary["quality"]["probe_hits"] == 0
    assert reports.summary["totals"]["slices"] == own["slices"]
    assert named(reports.summary["groups"], "yielder")["cpu_ns"] > 0
    # The cost has the hooks' 0.3 µs a slice, as a share of at most every core.
    capacity_ns = reports.summary["duration_ns"] * os.cpu_count()
    assert reports.summary["quality"]["overhead_pct"] >= 100 * own["slices"] * 300 / capacity_ns


def test_hooks_go_off_with_the_last_fiberprof_even_after_kill_9_and_the_agent_is_reused(
    java, attach
):
    target = java(NEWEST, "Hooked", 5, 10)
    first, second = attach(target.pid, "--agent"), attach(target.pid, "--agent")
    first.interrupt()
    assert target.run()["open_gates"] == 2
    second.end()
    await_gates(target, 0)

    assert_agent_counts(attach, target)
    assert target.run()["open_gates"] < 2
    assert len(agents_in(target.pid)) == 1
    # The probes that it leaves are not taken for a runtime's own.
    assert ", jvm 25" in run("-p", target.pid, "-d", "10ms").stderr
    assert_unharmed(target)


def test_two_that_come_at_once_share_one_agent(java, start):
    target = java(OLDEST, "Yields", 5, 10)
    both = [start(FIBERPROF, "-p", target.pid, "--agent", "-d", "100ms") for _ in "12"]

    for profiler in both:
        assert ", with the agent\n" in profiler.finish()[1]
    assert_unharmed(target)


def test_an_exception_in_a_hook_is_counted_and_never_reaches_the_application(java, attach):
    target = java(
        OLDEST, "Hooked", 5, 10, flags=["-Dsabotage=true", "-XX:+EnableDynamicAgentLoading"]
    )
    own, reports = measure(attach, target, "-i", 0)

    assert own["slices"] == 55
    assert "hooks failed" in reports.stderr and "NullPointerException" in reports.stderr
    assert reports.summary["quality"]["lost"] > 0
    assert target.finish() == ["", ""]


@pytest.mark.parametrize("flag", ["-XX:+DisableAttachMechanism", "-XX:-EnableDynamicAgentLoading"])
def test_a_jvm_that_refuses_is_named_and_measured_without(java, attach, flag):
    target = java(NEWEST, "Yields", 5, 10, flags=[flag])
    assert_falls_back(target, flag[5:])

    own, reports = measure(attach, target)
    group = named(reports.summary["groups"], "yielder")
    assert (group["slices"], group["queued_ns"]) == (own["slices"], None)
    assert_unharmed(target)


def test_a_jvm_that_sigquit_would_end_gets_none(start, attach):
    target, pid = in_container(start, "mount -t tmpfs none /tmp", flags=["-Xrs"])
    socket = Path(f"/proc/{pid}/root/tmp/.java_pid1")
    socket.rename(aside := socket.with_name("aside"))
    assert_falls_back(target, "-Xrs", pid)

    aside.rename(socket)
    assert_agent_counts(attach, target, pid)
    assert_unharmed(target)


def test_a_stopped_jvm_gets_no_signal(java):
    target = java(NEWEST, "Yields", 5, 10)
    target.process.send_signal(signal.SIGSTOP)
    os.waitpid(target.pid, os.WUNTRACED)
    assert_falls_back(target, "is stopped")
    target.process.send_signal(signal.SIGCONT)
    assert_unharmed(target)


@pytest.mark.parametrize("release", [jvm_builds.BEFORE_VIRTUAL_THREADS, NEWEST])
def test_a_jvm_that_is_still_starting_is_named_and_gets_no_signal(start, tmp_path, release):
    pause = tmp_path / "pause"
    flags = [
        "-XX:+UnlockDiagnosticVMOptions",
        "-XX:+PauseAtStartup",
        f"-XX:PauseAtStartupFile={pause}",
    ]
    classes = jvm_builds.build("platform", jvm_builds.BEFORE_VIRTUAL_THREADS)
    target = start(*jvm_builds.command(release, "Idle", flags=flags, class_path=classes))
    while not pause.exists():
        assert target.process.poll() is None
        time.sleep(0.01)
    done = run("-p", target.pid, "--agent", "-d", "100ms")
    pause.unlink()

    assert (done.returncode, "still starting" in done.stderr) == (5, True)
    assert target.line() == "ready\n"
    assert (target.finish()[0], target.process.returncode) == ("", 0)


def test_any_other_process_gets_no_signal(start, attach):
    demo = start_demo(start, "--rounds=5", "--group=ring:3:20:channel")
    done = run("-p", demo.pid, "--agent", "-d", "10ms")

    assert (done.returncode, "--agent is for JVMs" in done.stderr) == (0, True)
    assert play(demo)["fibers"]


@pytest.mark.parametrize("has_user_namespace", [False, True])
def test_another_users_jvm_in_a_container_is_left_with_no_file(start, attach, has_user_namespace):
    mounts = "mount -t tmpfs -o noexec none /tmp && mount -t tmpfs none /var/tmp"
    where = {"unshare" if has_user_namespace else "user": NOBODY}
    target, pid = in_container(start, mounts, **where)
    assert_agent_counts(attach, target, pid)

    (library,) = agents_in(pid)
    assert library.startswith("/var/tmp/")
    assert os.listdir(f"/proc/{pid}/root/tmp") == [".java_pid1"]
    assert os.listdir(f"/proc/{pid}/root/var/tmp") == []
    assert_unharmed(target)


@pytest.mark.parametrize(
    ("mounts", "cause"),
    [
        ("mount -t tmpfs -o ro none /tmp && mount -t tmpfs none /var/tmp", "Read-only"),
        ("for d in /tmp /var/tmp /dev/shm; do mount -t tmpfs -o noexec none $d; done", "noexec"),
        ("mount -t tmpfs none /tmp && touch /tmp/.attach_pid1", "another user's"),
    ],
    ids=["read-only", "noexec", "foreign-trigger"],
)
def test_a_container_with_no_way_in_is_named(start, mounts, cause):
    target, pid = in_container(start, mounts, user=NOBODY)
    assert_falls_back(target, cause, pid)
    assert_unharmed(target)


def test_a_link_for_tmp_leads_only_where_the_jvms_own_user_may_write(start):
    """Also for a fiberprof that keeps its capabilities as it changes user."""
    mounts = (
        "for d in /tmp /dev/shm; do mount -t tmpfs -o noexec none $d; done"
        " && mount -t tmpfs none /var && mkdir -m 755 /var/private && ln -s private /var/tmp"
    )
    target, pid = in_container(start, mounts, user=NOBODY)
    keeping = ["setpriv", "--securebits=+no_setuid_fixup", FIBERPROF]
    _, stderr = start(*keeping, "-p", pid, "--agent", "-d", "10ms").finish()

    assert "without the agent: the JVM has no place to load it from" in stderr
    assert_unharmed(target)


def test_a_command_gets_the_agent_once_it_has_booted(children, tmp_path):
    options = ["--agent", "--mode", "exact", "--format", "json", "-o", tmp_path / "report"]
    children.append(
        profiler := Profiler(*options, "--", *jvm_builds.command(NEWEST, "Yields", 5, 10))
    )
    assert profiler.line() == "ready\n"
    own = JavaLoad.run(profiler)
    profiler.finish()

    group = named(Reports((tmp_path / "report").read_text()).summary["groups"], "yielder")
    assert (group["slices"], group["queued_ns"] > 0) == (own["slices"], True)


def test_a_build_without_a_jdk_says_so_and_lacks_only_the_agent(java, tmp_path):
    build = tmp_path / "build"
    copy_objects(build)
    (build / "agent" / "agent.so").unlink()
    made = subprocess.run(
        ["make", "-s", f"BUILD={build}", build / "fiberprof"],
        cwd=ROOT,
        env={"PATH": os.environ["PATH"], "JAVA_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (made.returncode, "without --agent: that needs a JDK" in made.stderr) == (0, True)

    target = java(NEWEST, "Yields", 5, 10)
    assert_falls_back(target, "built without it", program=build / "fiberprof")
