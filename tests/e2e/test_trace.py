"""`fiberprof trace`, held against the targets' own books, the kernel's, and `profile`."""

import gzip
import json
import os
import signal
import subprocess
from collections import Counter

import pytest
from c_targets import CHANNEL, EXIT, MS, YIELD, perform, play, start_demo, wait_until
from c_targets import build as build_c
from go_builds import DEBIAN, NEWEST, Load, build
from harness import DEMO, FIBERPROF, TIMEOUT_S, Profiler, need, run
from inspection import only_child
from profiles import pprof_ns
from pytest import approx
from trace_files import Trace, timeline

STEALING = ["--group=ring:3:50:channel", "--group=naps:9:100:sleep=2000", "--group=a:1:9:respawn"]
FLOOD = ["--workers=1", "--group=flood:4:0:yield"]


def stats(path):
    done = run("stats", path, "--format", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def trace(children):
    def start_trace(target, *args):
        children.append(Profiler("trace", "-p", target.pid, "-d", 0, *args))
        return children[-1]

    return start_trace


@pytest.fixture(scope="module")
def stacks(tmp_path_factory):
    return build_c(tmp_path_factory.mktemp("trace") / "stacks", "stacks.c")


@pytest.fixture
def observe(puppet, trace):
    def observe_script(script, *args):
        tracer = trace(puppet, *args)
        perform(puppet, script)
        return Trace(*tracer.stop())

    return observe_script


@pytest.fixture
def go_load(children):
    def start_load(name, release=NEWEST, *args, **options):
        children.append(Load(build(release), name, *args, **options))
        return children[-1]

    return start_load


@pytest.mark.quick
def test_stats_of_a_trace_has_the_demos_own_slices_and_steals(start, trace, tmp_path):
    demo = start_demo(start, "--rounds=1000", *STEALING)
    tracer = trace(demo, "-o", path := tmp_path / "demo.gz")
    own = play(demo)
    _, stderr = tracer.stop()

    counted, lines = stats(path), Trace(gzip.decompress(path.read_bytes()).decode())
    assert (counted["lost"], counted["incomplete"]) == (0, False)
    for op, key in [("sched.run", "slices"), ("sched.stop", "slices"), ("sched.steal", "steals")]:
        assert counted["events"][op]["count"] == sum(fiber[key] for fiber in own["fibers"]) > 0
        assert Counter(line["fiber"] for line in lines.of(op)) == Counter(
            {int(fiber["id"]): fiber[key] for fiber in own["fibers"]}
        )
    workers = {worker["tid"] for worker in own["workers"]}
    assert all(steal["victim"] in workers - {steal["thread"]} for steal in lines.of("sched.steal"))
    assert lines.count_out_of_order() == lines.lines[-1].get("late", 0) < 10
    assert f"traced {len(lines.events())} events, at a cost to the target of " in stderr
    assert len([e for e in timeline(lines.text) if e.get("cat") == "slice"]) == len(
        lines.of("sched.run")
    )


def test_a_victim_in_a_container_has_the_id_that_we_see(start, children):
    unshare = [need("unshare"), "--pid", "--kill-child", DEMO]
    demo = start_demo(start, "--rounds=300", *STEALING, program=unshare)
    pid = only_child(demo.pid)
    children.append(tracer := Profiler("trace", "-p", pid, "-d", 0))
    own = play(demo)

    lines = Trace(*tracer.stop())
    victims = {steal["victim"] for steal in lines.of("sched.steal")}
    assert victims
    assert victims <= {line["thread"] for line in lines.of("sched.run")}
    assert not victims & {worker["tid"] for worker in own["workers"]}


def test_each_probe_makes_its_line(observe):
    script = f"run 1 a%20b; spawn 2 child; ready 2; alloc 56; nest 3 inner; stop 3 {EXIT}"
    more = f"stop 1 {CHANNEL}; worker 0 4; worker 2 -1; worker 1 0; gc 2 1; gc 2 0; run 2 child"
    lines = observe(f"{script}; {more}; stop 2 {YIELD}", "-e", "sched,gc,alloc").events()

    expected = [
        ("sched.run", {"fiber": 1, "name": "a b", "queued": None}),
        ("sched.spawn", {"fiber": 2, "name": "child", "parent": None}),
        ("sched.ready", {"fiber": 2, "waker": 1}),
        ("gc.malloc", {"fiber": 1, "size": 56}),
        ("sched.run", {"fiber": 3, "nested": 1}),
        ("sched.stop", {"fiber": 3, "reason": "exit", "nested": 1}),
        ("sched.stop", {"fiber": 1, "reason": "channel", "d": lines[6]["t"] - lines[0]["t"]}),
        ("sched.search", {"queue": 4}),
        ("sched.poll", {"source": "io", "queue": None}),
        ("sched.park", {"queue": 0}),
        ("gc.mark", {"fiber": None}),
        ("sched.run", {"fiber": 2, "queued": lines[11]["t"] - lines[2]["t"]}),
        ("sched.stop", {"fiber": 2, "reason": "yield"}),
    ]
    assert len(lines) == len(expected)
    for line, (op, fields) in zip(lines, expected):
        assert (line["op"], {key: line.get(key) for key in fields}) == (op, fields)


@pytest.mark.parametrize("option", ["--fiber=2", "--group=slow", "--min-duration=150ms"])
def test_a_filter_keeps_only_what_it_names(observe, option):
    script = f"run 1 quick; stop 1 {EXIT}; worker 1 0; run 2 slow; sleep 200; stop 2 {EXIT}"
    lines = observe(script, option)

    assert {line.get("fiber") for line in lines.events()} == {2}
    assert max(gap["d"] for gap in lines.of("os.gap", cause="blocked")) > 150 * MS
    assert len(lines.of("sched.stop", name="slow")) == 1


def test_a_stall_that_outlasts_the_trace_has_its_lines(puppet):
    perform(puppet, "run 7 stuck")
    done = run("trace", "-p", puppet.pid, "-d", "300ms", "--min-duration", "200ms")

    lines = Trace(done.stdout)
    (gap,) = lines.of("os.gap", fiber=7, cause="blocked", unfinished=1)
    (slice_,) = lines.of("sched.stop", name="stuck", unfinished=1)
    assert slice_["d"] >= gap["d"] > 250 * MS


def test_the_alloc_probe_is_attached_only_when_asked_for(puppet, attach):
    profiler = attach(puppet.pid)
    perform(puppet, f"run 1 a; {'alloc 8; ' * 50} stop 1 {EXIT}")

    assert profiler.interrupt().summary["quality"]["probe_hits"] == 2


def test_a_section_that_the_runtime_lacks_is_never_silence(go_load):
    target = go_load("idle")

    partly = run("trace", "-p", target.pid, "-d", "50ms", "-e", "sched,alloc")
    wholly = run("trace", "-p", target.pid, "-d", "50ms", "-e", "alloc")
    assert (partly.returncode, wholly.returncode) == (0, 5)
    assert "no alloc section" in partly.stderr
    assert "cannot trace alloc" in wholly.stderr


@pytest.mark.parametrize("args", [["-e", "sched,"], ["-e", "io"], ["--sample-for", "1"]])
def test_a_wrong_choice_of_sections_is_wrong_usage(args):
    done = run("trace", "-p", os.getpid(), *args)

    assert done.returncode == 2
    assert "cpu" in done.stderr


@pytest.mark.parametrize("release", [DEBIAN, NEWEST])
def test_go_lines_have_parents_victims_and_the_runtimes_words(go_load, trace, tmp_path, release):
    target = go_load("mixed", release, tmp_path / "own")
    tracer = trace(target, "-o", path := tmp_path / "trace")
    own = target.run()
    threads = {int(tid) for tid in os.listdir(f"/proc/{target.pid}/task")}
    tracer.stop()

    lines = Trace(path.read_text())
    spawns = [line for line in lines.of("sched.spawn") if line["name"].startswith("main.")]
    steals = [steal for steal in lines.of("sched.steal") if "victim" in steal]
    assert len(spawns) == own["goroutines"]
    assert all("parent" in spawn for spawn in spawns)
    assert lines.of("sched.stop", reason="channel", detail="chan receive")
    assert lines.of("sched.stop", reason="timer", detail="sleep")
    assert all(steal["victim"] in threads - {steal["thread"]} for steal in steals)
    timeline(lines.text)


@pytest.mark.parametrize("release", [DEBIAN, NEWEST])
def test_each_go_steal_from_a_p_with_a_thread_names_that_thread(go_load, trace, release):
    target = go_load("steals", release, preemptible=False)
    tracer = trace(target, "-e", "sched")
    own = target.run()
    lines = Trace(*tracer.stop())

    makers = {line["fiber"]: line["thread"] for line in lines.of("sched.spawn", name="main.loot")}
    steals = lines.of("sched.steal", name="main.loot")
    assert len(steals) > own["steals"] / 2
    assert [steal.get("victim") for steal in steals] == [makers[steal["fiber"]] for steal in steals]


def test_go_collections_have_their_lines(go_load, trace):
    target = go_load("collect")
    tracer = trace(target, "-e", "gc")
    own = target.run()

    lines = Trace(*tracer.stop())
    for op in ("gc.collect", "gc.mark", "gc.sweep"):
        assert len(lines.of(op)) == own["cycles"]
    assert len(lines.of("gc.pause")) > 2 * own["cycles"]


def test_a_throttled_go_program_shows_its_gaps_within_slices(go_load, trace, cgroups):
    target = go_load("labels", NEWEST, 1, procs=1)
    cgroups.limit(cgroups.own, quota_us=10_000)
    (cgroups.own / "cgroup.procs").write_text(str(target.pid))
    tracer = trace(target)
    before_ns = cgroups.throttled_ns(cgroups.own)
    target.run()
    throttled_ns = cgroups.throttled_ns(cgroups.own) - before_ns

    events = timeline(tracer.stop()[0])
    slices = [event for event in events if event.get("cat") == "slice"]
    gaps = [event for event in events if event.get("cat") == "gap" and event["name"] == "throttled"]
    # The kernel sums over CPUs, and the runtime's other threads are throttled too.
    assert 300 * MS < sum(gap["end"] - gap["start"] for gap in gaps) < 1.1 * throttled_ns
    for gap in gaps:
        assert any(
            s["tid"] == gap["tid"] and s["start"] <= gap["start"] and gap["end"] <= s["end"]
            for s in slices
        )


@pytest.mark.parametrize("args", [["-e", "cpu"], ["-e", "sched,cpu", "--sample-after", "400ms"]])
def test_a_converted_trace_has_the_total_of_a_profile(
    start, children, trace, stacks, tmp_path, args
):
    target = start(stacks, "compute")
    assert target.line() == "ready\n"
    profiler = Profiler("profile", "-p", target.pid, "-F", 1999, "-o", tmp_path / "a.pb.gz")
    children.append(profiler)
    tracer = trace(target, *args, "-F", 1999, "-o", tmp_path / "trace")
    wait_until(lambda: "cpu.start" in (tmp_path / "trace").read_text())
    own = play(target)
    profiler.stop()
    tracer.stop()

    assert run("convert", tmp_path / "trace", "-o", tmp_path / "b.pb.gz").returncode == 0
    assert pprof_ns(tmp_path / "b.pb.gz") == approx(pprof_ns(tmp_path / "a.pb.gz"), rel=0.15)
    assert pprof_ns(tmp_path / "b.pb.gz", "-focus=heavy") == approx(own["heavy"], rel=0.2)


def test_sampling_part_of_a_trace_totals_the_cpu_time_of_that_part(go_load, tmp_path):
    target = go_load("hog", preemptible=False)
    args = ["-e", "sched,os,cpu", "--sample-after", "500ms", "--sample-for", "1s", "-d", "2s"]
    done = run("trace", "-p", target.pid, *args, "-o", path := tmp_path / "trace")
    assert done.returncode == 0, done.stderr
    assert run("convert", path, "-o", converted := tmp_path / "cpu.pb.gz").returncode == 0

    lines = Trace(path.read_text())
    ((began,), (ended,)) = lines.of("cpu.start", period=10**9 // 499), lines.of("cpu.stop")
    first, last = began["t"], ended["t"]
    assert 500 * MS <= first < last < lines.lines[-1]["t"]
    assert all(first <= sample["t"] <= last + MS for sample in lines.of("cpu.sample"))
    # The hog never stops, so it was on a CPU for all of that time but its gaps.
    gaps = [(gap["t"], gap["t"] + gap["d"]) for gap in lines.of("os.gap", name="main.hog")]
    off_ns = sum(max(min(end, last) - max(start, first), 0) for start, end in gaps)
    assert pprof_ns(converted, "-focus=main.hog") == approx(last - first - off_ns, rel=0.2)


@pytest.mark.parametrize("hindrance", ["reader", "tracer"])
def test_the_target_goes_on_and_all_that_is_lost_is_counted(start, trace, tmp_path, hindrance):
    demo = start_demo(start, "--rounds=150000", *FLOOD)
    tracer = trace(demo, "-e", "sched")
    if hindrance == "tracer":
        tracer.process.send_signal(signal.SIGSTOP)
    own = play(demo)
    tracer.process.send_signal(signal.SIGCONT)
    stdout, stderr = tracer.stop()

    (tmp_path / "trace").write_text(stdout)
    counted = stats(tmp_path / "trace")
    seen = sum(counted["events"][op]["count"] for op in ("sched.run", "sched.stop"))
    slices = sum(fiber["slices"] for fiber in own["fibers"])
    assert seen < 2 * slices <= seen + counted["lost"] < 2.1 * slices
    assert f"{counted['lost']} more were lost" in stderr
    assert stdout.index("\ntrace.lost ") > len(stdout) / 2


def test_a_command_is_traced_from_its_first_fiber_through_exec():
    done = run("trace", "--", need("env"), DEMO, "--json", "--rounds=50", *STEALING)

    own = json.loads(next(line for line in done.stderr.splitlines() if line.startswith("{")))
    assert done.returncode == 0
    assert len(Trace(done.stdout).of("sched.run")) == sum(f["slices"] for f in own["fibers"])


def test_a_closed_pipe_ends_it_quietly(start):
    demo = start(DEMO, "--duration=0", "--group=naps:2:10:sleep=1000")
    assert demo.line() == "running\n"
    command = f"set -o pipefail; {FIBERPROF} trace -d 0 -p {demo.pid} | head -3"
    done = subprocess.run(["bash", "-c", command], capture_output=True, timeout=TIMEOUT_S)

    assert (done.returncode, len(done.stdout.splitlines())) == (0, 3)
    assert b"cannot" not in done.stderr
    assert b"lost" not in done.stderr


def test_a_full_disk_is_an_error(puppet):
    done = run("trace", "-p", puppet.pid, "-d", 0, "-o", "/dev/full")

    assert done.returncode == 1
    assert "cannot write the trace to /dev/full: No space" in done.stderr
