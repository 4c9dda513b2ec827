"""cats-effect with --agent, checked against the library's own MBeans and the loads' clocks."""

import json
import shutil
import subprocess
import zipfile
from pathlib import Path

import cats_builds
import jvm_builds
import pytest
from bounds import at_least
from c_targets import MS
from cats_builds import QUICK, UNTRACED, VERSIONS, CatsLoad, location, settled
from harness import Profiler, Reports, named, need, run
from invariants import assert_reports_hold
from jvm_builds import BEFORE_VIRTUAL_THREADS, NEWEST, jdk, join_paths

EXACT = ["--agent", "--mode", "exact", "--format", "json", "--top", 0]
SETUPS = [(version, jdk) for version in VERSIONS for jdk in (BEFORE_VIRTUAL_THREADS, NEWEST)]
LOADS = {
    "cedes": (20, 500),
    "steals": (40,),
    "crunch": (100,),
    "lateHog": (20,),
    "parallel": (30,),
    "autoCedes": (20_000,),
    "sleeps": (10, 3, 20),
    "blocks": (3, 100),
    "stalls": (150,),
    "queues": (20, 5),
    "waiters": (7,),
}


class Watched:
    """Every load, run once under one fiberprof. Each has a group of its own."""

    def __init__(self, target):
        self.target = target
        self.first = settled(target)
        profiler = Profiler("-p", target.pid, *EXACT)
        try:
            self.before = settled(target)
            self.own = {name: target.run(name, *numbers) for name, numbers in LOADS.items()}
            self.after = settled(target)
            self.reports = profiler.interrupt()
        finally:
            profiler.end()
        self.last = settled(target)
        self.summary = self.reports.summary

    def group(self, comment):
        return at(self.summary["groups"], comment)

    def finding(self, kind, comment):
        (found,) = [
            f
            for f in self.summary["findings"]
            if f["kind"] == kind and f["location"] == location(comment)
        ]
        return found


def at(groups, comment):
    """The group of the fibers that start on the line of Loads.scala with that comment."""
    found = [g for g in groups if (g["name"] or "").endswith(f"({location(comment)})")]
    assert len(found) == 1, f"{location(comment)} among {[group['name'] for group in groups]}"
    return found[0]


@pytest.fixture(scope="module", params=SETUPS, ids=lambda setup: f"{setup[0]}-jdk{setup[1]}")
def watched(request):
    target = CatsLoad(*request.param, flags=[] if request.param == SETUPS[-1] else QUICK)
    try:
        yield Watched(target)
    finally:
        target.end()


def hosted(start, version, *flags):
    """A CatsLoad inside tests/targets/java/host/Host.java."""
    class_path = join_paths([host(), cats_builds.build(version)])
    *java, main = cats_builds.command(version, NEWEST, [*QUICK, *flags], class_path=class_path)
    target = start(*java, "Host", main)
    assert target.line() == "ready\n", target.finish()
    return target


def host():
    return jvm_builds.build("host", BEFORE_VIRTUAL_THREADS)


def test_each_cede_is_a_slice_of_a_fiber_with_one_id_and_name(watched, request):
    version, _ = request.node.callspec.params["watched"]
    group = watched.group("ceder")
    fibers = [fiber for fiber in watched.summary["fibers"] if fiber["name"] == group["name"]]

    assert (watched.summary["runtime"], watched.summary["runtime_version"]) == (
        "cats-effect",
        version,
    )
    assert group["name"] == f"Loads.cedes ({location('ceder')})"
    assert (group["slices"], group["preemptions"]) == (watched.own["cedes"]["slices"], 0)
    assert [(fiber["slices"], fiber["state"]) for fiber in fibers] == [(501, "done")] * 20
    assert watched.summary["quality"]["lost"] == 0
    assert_reports_hold(watched.reports)


def test_fibers_are_named_through_the_librarys_wrappers(watched):
    assert watched.group("late hog")["run_ns"] >= 20 * MS
    assert watched.group("parallel")["fibers"] >= watched.own["parallel"]["fibers"]


def test_auto_cedes_are_preemptions(watched):
    assert watched.group("greedy")["preemptions"] == watched.own["autoCedes"]["auto_cedes"] > 10


def test_steals_parks_and_handoffs_equal_the_librarys_own(watched):
    workers = watched.summary["workers"]

    assert watched.group("loot")["steals"] > 0
    for name in set(watched.after) - {"turns"}:
        count = sum(worker[name] for worker in workers)
        least, most = (
            watched.after[name] - watched.before[name],
            watched.last[name] - watched.first[name],
        )
        assert 0 < least <= count <= most, name
    assert sum(worker["handoffs"] for worker in workers) >= 3
    assert sum(worker["external_polls"] for worker in workers) >= len(LOADS)
    assert sum(worker["scheduler_ns"] for worker in workers) > 0
    assert {worker["io_polls"] for worker in workers} == {None}


def test_a_long_step_and_a_sleep_on_a_worker_are_named_by_their_line(watched):
    assert watched.group("cruncher")["slice_max_ns"] >= 100 * MS
    assert "IO.cede" in watched.finding("long_slice", "cruncher")["advice"]
    assert "IO.blocking" in watched.finding("blocking_in_fiber", "staller")["advice"]


def assert_blocking_is_no_gap(group, own, findings):
    assert group["parked_by"]["syscall"] >= 3 * 95 * MS
    assert own["slept_ns"] <= group["parked_by"]["syscall"] + group["run_ns"]
    assert group["slices"] == 3
    assert "blocking_in_fiber" not in [f["kind"] for f in findings if f["subject"] == group["name"]]


def test_io_blocking_is_no_gap(watched):
    assert_blocking_is_no_gap(
        watched.group("blocker"), watched.own["blocks"], watched.summary["findings"]
    )


def test_a_slice_that_is_still_blocking_counts_towards_the_longest(start, attach):
    target = hosted(start, "3.6.3")
    profiler = attach(target.pid, "--agent", "-i", "100ms")
    target.tell("blocks 1 600000")
    for _ in range(300):
        groups = json.loads(profiler.line())["groups"]
        if any(
            (g["name"] or "").startswith("Loads.blocks") and g["parked_by"]["syscall"] > 50 * MS
            for g in groups
        ):
            break

    group = at(profiler.interrupt().summary["groups"], "blocker")
    assert group["slices"] == 1
    assert 0 < group["run_ns"] / 2 < group["slice_max_ns"] <= group["run_ns"]


def test_waits_are_those_that_the_fibers_timed(watched):
    sleeper, slept_ns = watched.group("sleeper"), watched.own["sleeps"]["slept_ns"]
    assert 0 < sleeper["parked_by"]["timer"] <= slept_ns
    assert slept_ns <= sleeper["parked_by"]["timer"] + sleeper["queued_ns"] + sleeper["run_ns"]
    assert watched.group("queuer")["queued_ns"] == pytest.approx(
        watched.own["queues"]["queued_ns"], rel=0.25
    )


def test_a_dump_has_the_same_fibers_with_their_states_and_traces(watched):
    watched.target.run("stuck")
    done = run("dump", "-p", watched.target.pid, "--agent", "--format", "json")
    assert done.returncode == 0, done.stderr
    dump = json.loads(done.stdout)

    name = watched.group("waiter")["name"]
    waiters = [fiber for fiber in dump["fibers"] if fiber["name"] == name]
    reported = [fiber["id"] for fiber in watched.summary["fibers"] if fiber["name"] == name]
    assert sorted(fiber["id"] for fiber in waiters) == sorted(reported)
    assert [fiber["state"] for fiber in waiters] == ["parked"] * 7
    file, line = location("waiter").split(":")
    assert waiters[0]["stack"][-1] in [
        {"function": f"{step} @ Loads.waiters", "file": file, "line": int(line)}
        for step in ("apply", "flatMap")
    ]
    stuck = at(dump["fibers"], "stuck")
    assert stuck["state"] == "running"
    assert [w["fiber"] for w in dump["workers"] if w["tid"] == stuck["worker"]] == [stuck["id"]]


def flatten(row):
    parks = {f"parked_by.{key}": ns for key, ns in (row.get("parked_by") or {}).items()}
    return {key: n for key, n in {**row, **parks}.items() if isinstance(n, int) and key != "tid"}


def test_a_jmx_client_reads_the_figures_of_the_report(start, attach, tmp_path):
    target = hosted(start, "3.6.3", f"-Djmx={tmp_path / 'address'}")
    CatsLoad.run(target, "churn", 5, 100, 5)
    address = (tmp_path / "address").read_text()
    client = start(
        jdk(NEWEST) / "bin" / "java",
        *jvm_builds.USUAL_FLAGS,
        *QUICK,
        "-cp",
        host(),
        "JmxClient",
        address,
    )

    def read():
        client.tell()
        return json.loads(client.line())

    assert read() is None
    profiler = attach(target.pid, "--agent", "-i", "200ms", "--top", 20)
    intervals = [json.loads(profiler.line())]
    while not ((shown := read()) and shown["fibers"]):
        intervals.append(json.loads(profiler.line()))
        assert len(intervals) < 100
    intervals += profiler.interrupt().intervals
    assert read() is None

    (interval,) = [each for each in intervals if each["duration_ns"] == shown["durationNanos"]]
    assert shown["totals"]["metrics"] == flatten(interval["totals"])
    for kind, key in [("workers", "tid"), ("fibers", "id"), ("groups", None)]:
        assert [(row["id"], row["name"], row["metrics"]) for row in shown[kind]] == [
            (str(row.get(key, "")), row["name"] or "", flatten(row)) for row in interval[kind]
        ]


def test_the_workers_loop_is_not_redefined_which_would_leave_it_interpreted(children, tmp_path):
    log = tmp_path / "redefined"
    flags = [*QUICK, f"-Xlog:redefine+class+load=info:file={log}"]
    children.append(target := CatsLoad("3.6.3", BEFORE_VIRTUAL_THREADS, flags=flags))
    run("-p", target.pid, "--agent", "-d", "10ms")

    assert "name=cats.effect.IOFiber," in log.read_text()
    assert "name=cats.effect.unsafe.WorkerThread," not in log.read_text()


def swap_names(contents, first, second):
    """In a class file's constants, each of which comes after its length."""
    first, second = (len(name).to_bytes(2, "big") + name for name in (first, second))
    return second.join(part.replace(second, first) for part in contents.split(first))


@pytest.mark.parametrize(
    ("names", "place", "is_loaded"),
    [
        ((b"rescheduleFiber", b"rescheduleFibre"), "IOFiber.rescheduleFiber", False),
        # Only its code shows that this one is not the method to hook.
        ((b"stealInto", b"getHeadIndex"), "LocalQueue.stealInto", True),
    ],
    ids=["by-name", "by-code"],
)
def test_a_version_whose_methods_do_not_match_loses_no_code_and_is_measured_without(
    children, tmp_path, names, place, is_loaded
):
    (jar,) = [jar for jar in cats_builds.library("3.6.3") if jar.name.startswith("cats-effect_")]
    altered, log = tmp_path / "altered.jar", tmp_path / "redefined"
    with zipfile.ZipFile(jar) as old, zipfile.ZipFile(altered, "w") as new:
        for name in old.namelist():
            new.writestr(name, swap_names(old.read(name), *names))
    class_path = join_paths([altered, cats_builds.build("3.6.3")])
    flags = [*QUICK, f"-Xlog:redefine+class+nmethod=debug:file={log}"]
    children.append(
        target := CatsLoad("3.6.3", BEFORE_VIRTUAL_THREADS, flags=flags, class_path=class_path)
    )

    for _ in ("first", "again"):
        done = run("-p", target.pid, "--agent", "-d", "100ms", "--format", "json")
        (line,) = [
            line for line in done.stderr.splitlines() if "going on without the agent" in line
        ]
        assert "do not match" in line and place in line
        assert Reports(done.stdout).summary["runtime"] == "cats-effect"
    assert log.read_text() == ""
    assert ("fiberprof-agent" in Path(f"/proc/{target.pid}/maps").read_text()) == is_loaded
    assert target.run("cedes", 2, 2)["slices"] == 6


def test_a_jvm_with_no_static_tls_left_as_under_musl_is_counted_by_probes(start, attach, tmp_path):
    source = "static __thread char taken[64]; char *take(void) { return taken; }"
    (libraries := tmp_path / "libraries").mkdir()
    flags = ["-shared", "-fPIC", "-ftls-model=initial-exec", "-xc", "-", "-o", tmp_path / "one.so"]
    subprocess.run([need("gcc"), *flags], input=source, text=True, check=True)
    for number in range(100):
        shutil.copy(tmp_path / "one.so", libraries / f"{number}.so")
    target = hosted(start, "3.5.7", f"-Dlibraries={libraries}")

    profiler = attach(target.pid, "--agent")
    cedes, blocks = (CatsLoad.run(target, name, *LOADS[name]) for name in ("cedes", "blocks"))
    summary = profiler.interrupt().summary
    assert at(summary["groups"], "ceder")["slices"] == cedes["slices"]
    assert_blocking_is_no_gap(at(summary["groups"], "blocker"), blocks, summary["findings"])
    refused = run("-p", target.pid, "--agent", "--mode", "sample")
    assert "through probes alone" in refused.stderr


def test_a_command_without_tracing_still_has_named_fibers(children, tmp_path):
    java = cats_builds.command("3.7.1", NEWEST, [*QUICK, *UNTRACED])
    children.append(profiler := Profiler(*EXACT, "-o", tmp_path / "report", "--", *java))
    assert profiler.line() == "ready\n"
    own = CatsLoad.run(profiler, "cedes", 5, 10)
    profiler.finish()

    groups = Reports((tmp_path / "report").read_text()).summary["groups"]
    assert named(groups, f"Loads.cedes ({location('ceder')})")["slices"] == own["slices"]


def test_between_bursts_steals_keep_their_group_and_an_untraced_dump_is_incomplete(
    children, attach
):
    children.append(target := CatsLoad("3.5.7", NEWEST, flags=[*QUICK, *UNTRACED]))
    profiler = attach(target.pid, "--agent", mode="auto")
    target.run("steals", 200)
    summary = profiler.interrupt().summary

    assert summary["quality"]["effective_mode"] != "exact"
    assert at_least(at(summary["groups"], "loot"), "steals") > 0
    assert not any(at_least(group, "steals") for group in summary["groups"] if not group["name"])
    dump = json.loads(run("dump", "-p", target.pid, "--agent", "--format", "json").stdout)
    assert (dump["complete"], dump["unread_fibers"]) == (False, None)
