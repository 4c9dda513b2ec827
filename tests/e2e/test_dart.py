"""Unmodified Dart programs, checked against their own counts and clocks."""

import json
import re
from pathlib import Path

import dart_builds
import go_builds
import pytest
from c_targets import MS
from harness import Profiler, Reports, named, run
from profiles import Folded
from pytest import approx

each_form = pytest.mark.parametrize("form", ["aot", "jit"])


@pytest.fixture
def ready(start):
    def start_load(form, load, *vm_flags):
        target = start(*dart_builds.load_command(form, *vm_flags), load)
        assert target.line() == "ready\n"
        return target

    return start_load


def perform(target):
    target.tell()
    return json.loads(target.line())


@pytest.fixture
def measure(ready, attach):
    """Runs a load under fiberprof, and returns the load's own counts and the summary."""

    def measure_load(form, load, *args, mode="exact"):
        target = ready(form, load)
        profiler = attach(target.pid, "-i", 0, *args, mode=mode)
        counts = perform(target)
        return counts, profiler.interrupt().summary

    return measure_load


@pytest.fixture
def record(children):
    """Runs a ready load under a command of fiberprof, and returns its counts and both outputs."""

    def record_load(target, *args):
        children.append(Profiler(*args, "-p", target.pid))
        counts = perform(target)
        stdout, stderr = children[-1].stop()
        return counts, stdout

    return record_load


def assert_same_split(reported, own):
    for name, ns in own.items():
        assert reported[name] / sum(reported.values()) == approx(ns / sum(own.values()), abs=0.03)
    assert max(own.values()) / sum(own.values()) == approx(0.75, abs=0.02)


def cpu_by_group(summary, names):
    return {name: named(summary["groups"], name)["cpu_ns"] for name in names}


@pytest.mark.parametrize("form", ["aot", "snapshot", "jit"])
def test_slices_equal_the_messages_that_found_an_isolate_idle(measure, form):
    counts, summary = measure(form, "slices")

    assert (summary["runtime"], summary["runtime_version"]) == ("dart", dart_builds.VERSION)
    assert {name: named(summary["groups"], name)["slices"] for name in counts["slices"]} == counts[
        "slices"
    ]
    often = named(summary["fibers"], "often")
    assert (often["id"], often["state"]) == (counts["id"], "parked")
    assert 0 < often["queued_ns"] and 0 < often["parked_ns"]
    assert summary["quality"]["lost"] == 0
    assert often["steals"] is None


@pytest.mark.quiet
@each_form
@pytest.mark.parametrize("mode", ["exact", "sample"])
@pytest.mark.parametrize(
    ("load", "group_by"), [("split", "name"), ("tags", "label:UserTag")], ids=["isolate", "tag"]
)
def test_a_split_of_work_is_reported_within_3_points(measure, form, mode, load, group_by):
    own, summary = measure(form, load, "--group-by", group_by, "-F", 1999, mode=mode)

    assert summary["quality"]["effective_mode"] == mode
    assert_same_split(cpu_by_group(summary, own), own)
    # main and two others, or main and one that goes from tag to tag; `dart run` has a service too.
    assert 1 <= summary["totals"]["fibers"] <= 4
    assert {named(summary["groups"], name)["fibers"] for name in own} == {
        None if load == "tags" else 1
    }


def test_samples_do_not_take_a_sleep_within_a_slice_for_its_end(measure):
    own, summary = measure("aot", "fitful", mode="sample")

    longest_ns = named(summary["groups"], "fitful")["slice_max_ns"]
    assert 0.5 * own["fitful"] < longest_ns <= own["fitful"] + 50 * MS
    assert ("long_slice", "fitful") in [(f["kind"], f["subject"]) for f in summary["findings"]]


@each_form
def test_sleeping_is_a_gap_and_awaiting_is_parked(measure, form):
    own, summary = measure(form, "waits", mode="auto")

    sleeper, waiter, main = (named(summary["groups"], n) for n in ("sleeper", "waiter", "main"))
    assert 190 * MS <= sleeper["blocked_ns"] <= own["sleeper"] + 50 * MS
    assert sleeper["gaps"] >= 10
    assert sleeper["slices"] == 1
    assert waiter["parked_ns"] > 4 * waiter["blocked_ns"]
    assert waiter["parked_ns"] > 100 * MS
    assert main["parked_ns"] > 4 * main["blocked_ns"]
    assert main["parked_ns"] > 300 * MS
    blockers = [each for each in summary["findings"] if each["kind"] == "blocking_in_fiber"]
    assert (
        "Isolate.run" in next(each for each in blockers if each["subject"] == "sleeper")["advice"]
    )


@pytest.mark.parametrize("mode", ["exact", "sample"])
def test_isolates_that_have_ended_are_done(measure, mode):
    counts, summary = measure("aot", "brief", "-F", 1999, mode=mode)

    states = [fiber["state"] for fiber in summary["fibers"] if fiber["name"] == "brief"]
    assert len(states) == counts["brief"]
    # The last has told of its end, but may still be on its way out.
    assert states.count("done") >= counts["brief"] - 1
    assert named(summary["groups"], "brief")["fibers"] == counts["brief"]


@each_form
def test_a_command_is_followed_from_its_first_isolate(tmp_path, form):
    report = tmp_path / "report"
    args = [
        "--mode",
        "exact",
        "--format",
        "json",
        "-o",
        report,
        "--",
        *dart_builds.load_command(form),
        "slices",
    ]
    done = run(*args, input="\n")

    assert done.returncode == 0, done.stderr
    summary = Reports(report.read_text()).summary
    groups = summary["groups"]
    assert named(groups, "main")["slices"] >= 1
    assert summary["quality"]["lost"] <= 2  # a probe can meet the sweep
    own = json.loads(done.stdout.splitlines()[1])["slices"]
    before_the_load = {named(groups, name)["slices"] - count for name, count in own.items()}
    assert before_the_load <= {1, 2, 3}


def test_a_profile_has_dart_functions_lines_and_tags(ready, record, tmp_path):
    profile = tmp_path / "profile"
    args = ["profile", "-F", 1999, "--format", "pprof", "-o", profile]
    own, _ = record(ready("aot", "tags"), *args)

    def pprof(*args):
        return go_builds.go(go_builds.NEWEST, "tool", "pprof", "-symbolize=none", *args, profile)

    tags = pprof("-tags", "-unit=ns").split("UserTag:")[1].split("\n\n")[0]
    shares = {tag: float(ns) for ns, tag in re.findall(r"([\d.]+) ?ns \(.*%\): (.*)", tags)}
    assert shares.keys() == own.keys()
    assert_same_split(shares, own)
    line = dart_builds.LOADS.read_text().splitlines().index("    churn();") + 1
    places = pprof("-top", "-cum", "-lines")
    assert re.search(rf" spin /[^:\s]*/loads\.dart:{line}\b", places)
    assert " dart:isolate-patch/" in places


@pytest.mark.parametrize("form", ["snapshot", "jit"])
def test_a_profile_divides_time_between_dart_callers(ready, record, form):
    target = ready(form, "split", "--generate-perf-events-symbols")
    try:
        own, text = record(target, "profile", "-F", 1999, "--format", "folded")
    finally:
        Path(f"/tmp/perf-{target.pid}.map").unlink(missing_ok=True)

    # The JIT compiler puts a star before optimised code, and the library and class before a name.
    stacks = Folded(re.sub(r";\*?::_", ";", text))
    assert_same_split(
        {"heavy": stacks.ns("decode", "spin"), "light": stacks.ns("render", "spin")}, own
    )


@each_form
def test_a_profile_says_so_if_only_a_perf_map_could_name_its_frames(ready, form):
    done = run("profile", "-p", ready(form, "brief").pid, "-d", "10ms")

    assert done.returncode == 0, done.stderr
    assert ("--generate-perf-events-symbols" in done.stderr) == (form == "jit")


def test_an_off_cpu_profile_shows_where_an_isolate_slept(ready, record):
    own, text = record(ready("aot", "waits"), "profile", "--off-cpu", "--format", "folded")

    assert 190 * MS <= Folded(text).ns("doze") <= own["sleeper"] + 50 * MS


def test_a_trace_has_each_wake_up_and_slice(ready, record):
    counts, text = record(ready("aot", "slices"), "trace", "-d", 0, "-e", "sched")

    lines = [line for line in text.splitlines() if f" fiber={counts['id']} " in f"{line} "]
    for event in ("sched.ready", "sched.run", "sched.stop"):
        assert sum(line.startswith(f"{event} ") for line in lines) == counts["slices"]["often"]
    assert "message" in lines[-1]


@each_form
def test_a_dump_lists_every_isolate(ready, form):
    target = ready(form, "crowd")
    target.tell()
    holding, counts = sorted([target.line(), target.line()])
    own = json.loads(counts)

    done = run("dump", "-p", target.pid, "--format", "json", "--top", 0)

    assert done.returncode == 0, done.stderr
    dump = json.loads(done.stdout)
    idlers = {fiber["id"]: fiber["state"] for fiber in dump["fibers"] if fiber["name"] == "idler"}
    assert idlers == dict.fromkeys(own["idler"], "parked")
    assert named(dump["fibers"], "main")["id"] == own["main"]
    holder = named(dump["fibers"], "holder")
    assert (holder["id"], holder["state"]) == (own["holder"], "running")
    [worker] = [each for each in dump["workers"] if each["fiber"] == own["holder"]]
    assert worker["tid"] == int(holding.split()[-1])


@each_form
def test_a_dump_tells_that_isolates_wait_for_leave_to_run(ready, form):
    target = ready(form, "rush")
    with_work = perform(target)
    done = run("dump", "-p", target.pid, "--format", "json", "--top", 0)
    target.end()

    states = {fiber["id"]: fiber["state"] for fiber in json.loads(done.stdout)["fibers"]}
    assert {states[each] for each in with_work} - {"running"} == {"queued"}


@each_form
def test_check_finds_all_that_the_vm_has(ready, form):
    done = run("check", "-p", ready(form, "brief").pid)

    assert re.search(rf"ok +runtime +dart {dart_builds.VERSION}, with 5 probe sites", done.stdout)
    assert re.search(r"ok +waits", done.stdout)
    assert re.search(r"warn +steals +they will be null$", done.stdout, re.M)
