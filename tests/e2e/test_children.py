"""--children: wrappers, supervisors and forks, and what holding a child must never do to it."""

import json
import os
import re
import shlex
import signal
import sys
import time
from pathlib import Path

import go_builds
import pytest
from bounds import at_least
from c_targets import build, own_sum, wait_until
from harness import DEMO, FIBERPROF, TARGETS, Profiler, cached_build, named, need, run
from inspection import children_of, state_of, stuck, switch_hooks

FAMILY = TARGETS / "family"
JSON = ("--format", "json", "-i", 0, "--top", 0)
EXACT = (*JSON, "--mode", "exact")
BRIEF_DEMO = f"{DEMO} --json --rounds 20 --group a:5:0:yield"
GATE = ("--fail-on", "gc_pauses", "--threshold", "gc_pauses=1us")


@pytest.fixture(scope="module")
def family():
    def make(folder):
        go_builds.go(
            go_builds.NEWEST, "build", "-C", FAMILY, "-buildvcs=false", "-o", folder / "family"
        )

    return cached_build("family", [FAMILY, go_builds.NEWEST], make) / "family"


@pytest.fixture(scope="module")
def prefork(tmp_path_factory):
    return build(tmp_path_factory.mktemp("prefork") / "prefork", "prefork.c", "-pthread")


@pytest.fixture
def supervisor(start, family):
    started = start(family, env={**os.environ, "ROLE": "supervisor"})
    assert started.line() == "ready\n"
    return started


def hire(supervisor, role):
    """The new worker's pid, and how many slices a brief one has."""
    supervisor.tell(role)
    return tuple(map(int, supervisor.line().split()))


def parse(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def await_attached(profiler, pid):
    while f"(pid {pid})" not in (line := profiler.line(profiler.process.stderr)):
        assert line


@pytest.mark.parametrize("shell", ["sh", "bash", "zsh"])
def test_each_command_of_a_shell_is_counted_from_its_first_fiber(shell):
    script = f"{BRIEF_DEMO}; cat /dev/null; env {BRIEF_DEMO}; {BRIEF_DEMO}; exit 0"
    done = run(*EXACT, "--", need(shell), "-c", script)
    assert done.returncode == 0, done.stderr
    summaries, owns = parse(done.stdout), parse(done.stderr)
    assert len({summary["pid"] for summary in summaries}) == len(owns) == 3
    assert [named(summary["groups"], "a")["slices"] for summary in summaries] == [
        own_sum(own, "a", "slices") for own in owns
    ]


def test_the_command_of_timeout_is_too():
    done = run(*EXACT, "--", "timeout", 50, *BRIEF_DEMO.split())
    (summary,), (own,) = parse(done.stdout), parse(done.stderr)
    assert named(summary["groups"], "a")["slices"] == own_sum(own, "a", "slices")


def test_no_children_leaves_them_out():
    done = run("--no-children", "--", "sh", "-c", f"{BRIEF_DEMO} >/dev/null; exit 0")
    assert (done.returncode, done.stdout) == (5, "")
    assert "leave out --no-children" in done.stderr


def gate(role, *command, mode="auto", options=()):
    go = go_builds.toolchain(go_builds.NEWEST) / "bin"
    environment = {name: value for name, value in os.environ.items() if name != "GOROOT"}
    # A low GOGC has the go tool collect, and so have the finding itself.
    environment.update(ROLE=role, GOGC="50", GOTOOLCHAIN="local", GOFLAGS="-buildvcs=false")
    environment.update(PATH=f"{go}:{os.environ['PATH']}", CGO_ENABLED="0")
    return run(*JSON, *GATE, "--mode", mode, *options, "--", *command, env=environment, cwd=FAMILY)


@pytest.fixture(scope="module")
def warm_go_cache():
    go_builds.go(go_builds.NEWEST, "test", "-C", FAMILY)


@pytest.fixture(scope="module", params=["idle", "collects"])
def unwrapped(request, family):
    """A role, and the program's run in that role with no wrapper."""
    return request.param, gate(request.param, family)


@pytest.mark.usefixtures("warm_go_cache")
@pytest.mark.parametrize(
    "wrapper", ["go run .", "go test -count=1", "timeout 50 go run .", "sh -c 'true; {}; true'"]
)
def test_a_gate_gives_the_status_of_the_program_itself(family, unwrapped, wrapper):
    role, alone = unwrapped
    wrapped = gate(role, *shlex.split(wrapper.format(family)))
    assert wrapped.returncode == alone.returncode == (6 if role == "collects" else 0), (
        wrapped.stderr
    )
    commands = [summary["command"] for summary in parse(wrapped.stdout)]
    assert commands[0].startswith("family")
    assert commands[1:] == (["go"] if wrapper.startswith("go") else [])


def test_the_go_tool_is_judged_only_with_no_children():
    running = gate("idle", "go", "run", ".", mode="exact")
    assert "gc_pauses" in [finding["kind"] for finding in parse(running.stdout)[-1]["findings"]]
    assert running.returncode == 0
    alone = gate("idle", "go", "list")
    assert alone.returncode == 5
    assert "nothing to judge" in alone.stderr
    assert gate("idle", "go", "run", ".", mode="exact", options=["--no-children"]).returncode == 6


def test_a_launcher_whose_runtime_only_execs_passes_no_gate(prefork):
    done = run("--fail-on", "any", "--", prefork, "exec", need("true"))
    assert done.returncode == 5
    assert "nothing to judge" in done.stderr


def test_the_end_of_the_duration_reaches_the_program_behind_a_wrapper(family):
    done = gate("steady", "sh", "-c", f"{family} >/dev/null 2>&1; true", options=["-d", "1s"])
    (summary,) = parse(done.stdout)
    wait_until(lambda: not Path(f"/proc/{summary['pid']}/exe").exists())


def test_a_child_that_is_refused_fails_a_gate(family, tmp_path):
    damaged = tmp_path / "damaged"
    damaged.write_bytes(family.read_bytes().replace(b"atomicstatus", b"atomicstatuz"))
    damaged.chmod(0o755)
    script = f"for i in $(seq 8); do {damaged} & done; wait; {family}; exit 0"
    gated, plain = gate("idle", "sh", "-c", script), run(*JSON, "--", "sh", "-c", script)
    assert (gated.returncode, plain.returncode) == (5, 0)
    for done in (gated, plain):
        assert len(re.findall(r"left out damaged \(pid \d+\): .*atomicstatus", done.stderr)) == 8
        assert [summary["command"] for summary in parse(done.stdout)] == ["family"]


@pytest.mark.parametrize(("brief", "status"), [("/bin/true", 0), ("{}", 7)], ids=["plain", "go"])
def test_a_gate_does_not_pass_on_programs_that_it_missed(family, brief, status):
    # At fiberprof's own priority, so that they do not wait for it.
    others = f"nice -n -20 {brief.format(family)}; " * 10
    script = f"set -m; {DEMO} --duration=0.7 --group=a:1:10:yield; {others} true"
    done = run("--fail-on=long_slice", "--threshold=long_slice=9s", "--", "bash", "-c", script)
    assert done.returncode == status, done.stderr
    assert ("ended too soon" in done.stderr) == (status == 7)


def test_a_supervisors_workers_are_measured_old_and_new(supervisor, children):
    elder, _ = hire(supervisor, "steady")
    children.append(profiler := Profiler("-p", supervisor.pid, "--children", *JSON))
    wait_until(lambda: state_of(elder) != "T")
    later, _ = hire(supervisor, "steady")
    await_attached(profiler, later)
    briefs = [hire(supervisor, "brief") for _ in range(3)]
    summaries = {summary["pid"]: summary for summary in parse(profiler.stop()[0])}

    assert list(summaries)[-1] == supervisor.pid
    assert set(summaries) == {supervisor.pid, elder, later, *(pid for pid, _ in briefs)}
    for pid in (elder, later):
        assert named(summaries[pid]["groups"], "main.compact")["run_ns"] > 0
    for pid, slices in briefs:
        group = named(summaries[pid]["groups"], "main.takeTurns")
        assert group["slices"] - group["preemptions"] == slices


def test_plain_p_on_a_supervisor_names_its_workers_and_the_option(supervisor):
    worker, _ = hire(supervisor, "steady")
    done = run("-p", supervisor.pid, "-d", "200ms", "-i", 0)
    assert done.returncode == 0
    assert "No fiber ran" not in done.stdout
    for text in (done.stdout, done.stderr):
        assert re.search(rf"\(pid\s{worker}\);\sadd\s--children", text)


@pytest.mark.parametrize("command", [(), ("profile",), ("dump",), ("check",)])
def test_the_refusal_of_a_wrapper_names_its_child(start, command):
    shell = start("sh", "-c", f"{DEMO} --wait; exit 0")
    assert shell.line() == "ready\n"
    (demo,) = children_of(shell.pid)
    done = run(*command, "-p", shell.pid)
    os.kill(demo, signal.SIGKILL)
    said = " ".join((done.stdout + done.stderr).split())
    assert done.returncode == 5
    assert f"(pid {demo}); " + (f"use -p {demo}" if command else "add --children") in said


@pytest.mark.parametrize("kind", ["threaded", "late", "single"])
def test_a_fork_with_no_exec_has_a_report_of_its_own(prefork, children, tmp_path, kind):
    report = tmp_path / "report"
    children.append(profiler := Profiler(*EXACT, "-o", report, "--", prefork, kind, 1))
    assert "attached to prefork" in profiler.line(profiler.process.stderr)
    profiler.tell()
    pid, slices = map(int, profiler.line().split())
    profiler.finish()
    worker, master = parse(report.read_text())
    assert (worker["pid"], named(worker["groups"], "serve")["slices"]) == (pid, slices)
    assert master["groups"] == []


def test_the_scheduler_is_hooked_once(supervisor, children):
    children.append(profiler := Profiler("-p", supervisor.pid, "--children", *EXACT))
    for _ in range(3):
        await_attached(profiler, hire(supervisor, "steady")[0])
    assert switch_hooks(profiler.pid) == 1


def test_children_beyond_the_limit_are_counted_and_run_on(prefork, children, tmp_path):
    report, count = tmp_path / "report", 120
    options = (*JSON, "--mode", "sample", "--fail-on", "long_slice", "-o", report)
    children.append(profiler := Profiler(*options, "--", prefork, "threaded", count))
    assert len({profiler.line() for _ in range(count)}) == count
    _, said = profiler.finish()
    left_out = int(re.search(r"left out (\d+) descendants: at most", said)[1])
    assert left_out + len(parse(report.read_text())) == count + 1
    assert profiler.process.returncode == 1


def test_many_children_with_no_runtime_leave_room_for_one_that_has(start):
    script = f"exec 3<&0; for i in $(seq 130); do (read x <&3) & done; sleep 1; {BRIEF_DEMO}; wait"
    profiler = start(FIBERPROF, *EXACT, "--", "sh", "-c", script)
    while not (line := profiler.line(profiler.process.stderr)).startswith("{"):
        assert line
    (summary,) = parse(profiler.finish()[0])
    assert named(summary["groups"], "a")["slices"] == own_sum(json.loads(line), "a", "slices")
    assert profiler.process.returncode == 0


@pytest.mark.parametrize(
    "wrapper",
    [
        ["bash", "-c", 'set -m; "$@"; exit $?', "bash"],
        ["runuser", "-u", "root", "--"],
        ["nsenter", "--pid=/proc/self/ns/pid"],
    ],
    ids=lambda wrapper: wrapper[0],
)
def test_a_parent_that_heeds_stops_sees_none(wrapper):
    done = run(*JSON, "--", need(wrapper[0]), *wrapper[1:], DEMO, "--duration", 1.5)
    assert done.returncode == 0, done.stderr
    assert at_least(named(parse(done.stdout)[0]["groups"], "hog"), "run_ns") > 0


@pytest.mark.parametrize("detach", ["setpgid(0, 0)", "setsid()"])
def test_a_child_is_held_only_where_orphaning_would_bring_no_hangup(detach):
    launcher = f"""
import os, subprocess
command = {BRIEF_DEMO.split()}
child = subprocess.Popen(command, stdout=subprocess.DEVNULL, preexec_fn=lambda: os.{detach})
print(os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1]))"""
    done = run("-o", "/dev/null", "--", sys.executable, "-c", launcher)
    assert done.stdout == f"{detach == 'setsid()'}\n"


def test_under_timeout_only_the_foreground_is_held():
    for ending, is_held in (("; true", True), (" & wait", False)):
        done = run("-o", "/dev/null", "--", "timeout", 50, "sh", "-c", f"{BRIEF_DEMO}{ending}")
        assert ("could not safely be stopped" not in done.stderr) == is_held


def test_a_running_parent_that_handles_sigchld_gets_none_for_a_stop(start):
    supervising = f"""
import signal, subprocess
signals = []
signal.signal(signal.SIGCHLD, lambda *_: signals.append(1))
print(flush=True)
input()
demo = subprocess.Popen({[str(DEMO), "--wait"]}, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
demo.stdout.readline()
print(len(signals), flush=True)
input()
demo.kill()"""
    parent = start(sys.executable, "-c", supervising)
    parent.line()
    profiler = start(FIBERPROF, "-p", parent.pid, "--children")
    assert "waiting for one" in profiler.line(profiler.process.stderr)
    parent.tell()
    assert parent.line() == "0\n"
    assert "attached to fiberprof-demo" in profiler.line(profiler.process.stderr)
    parent.tell()
    parent.finish()


def test_a_command_that_handles_sigchld_gets_none_for_a_stop():
    supervising = f"""
import signal, subprocess
signals = []
signal.signal(signal.SIGCHLD, lambda *_: signals.append(1))
demo = subprocess.Popen({[str(DEMO), "--wait"]}, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
demo.stdout.readline()
print(len(signals), flush=True)
demo.kill()"""
    assert run("-o", "/dev/null", "--", sys.executable, "-c", supervising).stdout == "0\n"


def test_the_commands_of_make_are_counted_from_their_first_fiber():
    rules = f"all: a b\na b:\n\t@{BRIEF_DEMO}\n"
    done = run(*EXACT, "--", need("make"), "-sf-", input=rules)
    slices = [named(summary["groups"], "a")["slices"] for summary in parse(done.stdout)]
    assert slices == [own_sum(own, "a", "slices") for own in parse(done.stderr)]
    assert len(slices) == 2


def test_brief_forks_seldom_wake_fiberprof(start):
    def wakeups():
        tasks = Path(f"/proc/{profiler.pid}/task").glob("*/status")
        return sum(int(re.search(r"\nvoluntary\D+(\d+)", t.read_text())[1]) for t in tasks)

    forks = 2000
    script = f"echo; read x; for i in $(seq {forks}); do (:); done; echo; read x"
    profiler = start(FIBERPROF, "--", "sh", "-c", script)
    profiler.line()
    before, began = wakeups(), time.monotonic()
    profiler.tell()
    profiler.line()

    # Its timers go by the clock.
    assert wakeups() - before < forks / 4 + 100 * (time.monotonic() - began)


def test_a_held_child_goes_on_when_fiberprof_is_killed(supervisor, children):
    children.append(profiler := Profiler("-p", supervisor.pid, "--children", *JSON))
    (guard,) = children_of(profiler.pid)
    with stuck(profiler.pid):
        worker, _ = hire(supervisor, "steady")
        wait_until(lambda: state_of(worker) == "T")
        profiler.process.kill()
    wait_until(lambda: state_of(worker) != "T")
    wait_until(lambda: not Path(f"/proc/{guard}/exe").exists())


def test_no_child_is_held_while_fiberprof_is_stopped(start):
    script = "echo; read x; for i in $(seq 300); do /bin/true; done; echo done; read x"
    shell = start("sh", "-c", script)
    shell.line()
    profiler = start(FIBERPROF, "-p", shell.pid, "--children")
    assert "waiting for one" in profiler.line(profiler.process.stderr)
    profiler.process.send_signal(signal.SIGSTOP)
    shell.tell()
    # Were each held until the guard's next tick, this would take longer than a test may wait.
    assert shell.line() == "done\n"


def test_a_stuck_output_holds_up_no_child(start, tmp_path):
    mark = tmp_path / "mark"
    script = f"for i in $(seq 12); do {DEMO} --rounds 1 --group a:500:0:yield; done; touch {mark}"
    profiler = start(FIBERPROF, *EXACT, "--", "sh", "-c", f"exec >/dev/null; {script}")
    wait_until(mark.exists)
    assert len(parse(profiler.finish()[0])) == 12
