"""Sampling and the governor, held against the loads' own counts."""

import json
import os
import time

import pytest
from bounds import assert_near_bounds, at_least, at_most
from c_targets import MS, build, own_sum, play, start_demo
from go_builds import DEBIAN, NEWEST, Load
from go_builds import build as build_go
from harness import DEMO, ROOT, Profiler, named, run

pytestmark = [pytest.mark.quiet, pytest.mark.usefixtures("awake_cpus")]

HOT = "--group=hot:8:0:yield"


@pytest.fixture
def measure_demo(start, attach):
    """Runs the demo's load under fiberprof, and returns the reports and the demo's own counts."""

    def measure(mode, *args, options=(), program=DEMO):
        demo = start_demo(start, *args, program=(program,))
        profiler = attach(demo.pid, *options, mode=mode)
        own = play(demo)
        return profiler.interrupt(), own

    return measure


@pytest.fixture
def measure_go(children, attach):
    def measure(mode, release, *args, options=()):
        children.append(Load(build_go(release), *args, procs=1))
        target = children[-1]
        profiler = attach(target.pid, "-i", 0, *options, mode=mode)
        own = target.run()
        return profiler.interrupt().summary, own

    return measure


@pytest.fixture(scope="module")
def probes_only_demo(tmp_path_factory):
    program = tmp_path_factory.mktemp("demo") / "demo"
    sources = sorted((ROOT / "demo").glob("*.c"))
    return build(program, "-DFIBERPROF_NO_PUBLISH", "-pthread", *sources)


@pytest.mark.quick
def test_auto_is_the_default_and_exact_on_a_quiet_program(start, children):
    demo = start_demo(start, "--workers=1", "--rounds=100", "--group=naps:2:100:sleep=10000")
    children.append(Profiler("-p", demo.pid, "--format", "json"))
    own = play(demo)
    summary = children[-1].interrupt().summary

    quality = summary["quality"]
    assert (quality["mode"], quality["effective_mode"]) == ("auto", "exact")
    assert (quality["estimated"], quality["probed_fraction"]) == ([], 1)
    assert summary["totals"]["slices"] == own_sum(own, "naps", "slices")


def test_auto_estimates_the_time_and_slices_of_each_group(measure_demo):
    groups = {
        "brief": "brief:300:10:yield",
        "middle": "middle:12:250:yield",
        "long": "long:1:5000:yield",
    }
    args = [f"--group={group}" for group in groups.values()]
    reports, own = measure_demo("auto", "--workers=1", "--duration=15", *args)

    summary = reports.summary
    assert summary["quality"]["effective_mode"] == "burst"
    assert {"run_ns", "slices"} <= set(summary["quality"]["estimated"])
    assert summary["quality"]["rough"] == []
    assert summary["totals"]["queued_ns"] is None
    for name in groups:
        group = named(summary["groups"], name)
        assert group["run_ns"] == pytest.approx(own_sum(own, name, "run_ns"), rel=0.1), name
        assert group["slices"] == pytest.approx(own_sum(own, name, "slices"), rel=0.2), name


def test_auto_estimates_steals_that_are_too_many_to_probe(measure_demo):
    reports, own = measure_demo("auto", "--duration=15", "--group=ring:4:20:channel")

    steals = own_sum(own, "ring", "steals")
    assert steals > 1000
    assert named(reports.summary["groups"], "ring")["steals"] == pytest.approx(steals, rel=0.2)


@pytest.mark.parametrize("release", [DEBIAN, NEWEST])
def test_auto_estimates_time_slices_and_queue_delay_of_a_busy_go_program(measure_go, release):
    summary, own = measure_go("auto", release, "busy", 15)

    assert summary["quality"]["effective_mode"] == "burst"
    assert "queued_ns" in summary["quality"]["estimated"]
    for name in ("brief", "long"):
        group = named(summary["groups"], f"main.{name}Turns")
        assert group["run_ns"] == pytest.approx(own[f"{name}.run_ns"], rel=0.1), name
        assert group["slices"] == pytest.approx(own[f"{name}.slices"], rel=0.2), name
        delay_ns = own[f"{name}.queued_ns"] / own[f"{name}.slices"]
        assert delay_ns > 15 * MS
        assert group["queued_ns"] / group["slices"] == pytest.approx(delay_ns, rel=0.25), name


def test_auto_counts_the_goroutines_that_live_and_end_between_bursts(measure_go):
    summary, own = measure_go("auto", NEWEST, "turnover", 15)

    assert "fibers" in summary["quality"]["estimated"]
    group = named(summary["groups"], "main.liveBriefly")
    assert group["fibers"] == pytest.approx(own["started"], rel=0.25)


def test_fibers_whose_ends_fall_in_bursts_are_counted_once(measure_demo):
    # They end one after another, from the second second on, and bursts cover much of that time.
    groups = [f"--group=g{n}:1:0:sleep={15_000 + 400 * n}" for n in range(60)]
    noise = "--group=noise:60:0:sleep=40000"
    reports, _ = measure_demo("auto", "--workers=1", "--rounds=100", noise, *groups)

    summary = reports.summary
    assert summary["quality"]["effective_mode"] != "exact"
    assert {group["fibers"] for group in summary["groups"] if group["name"] != "noise"} == {1}


@pytest.mark.quick
def test_very_short_slices_are_flagged_as_rough(measure_demo):
    reports, own = measure_demo("auto", "--workers=1", "--duration=2", HOT)

    assert "slices" in reports.summary["quality"]["rough"]
    assert reports.summary["totals"]["slices"] == pytest.approx(
        own_sum(own, "hot", "slices"), rel=0.02
    )
    own_slices = {fiber["id"]: fiber["slices"] for fiber in own["fibers"]}
    for fiber in reports.summary["fibers"]:
        assert (fiber["slices"] or 0) < 2 * own_slices[fiber["id"]]


@pytest.mark.parametrize("interval", ["1s", "300ms"])  # most of the short ones have no burst
def test_a_group_that_samples_all_but_miss_is_counted_from_bursts(measure_demo, interval):
    args = ["--workers=1", "--duration=5", "--group=tick:1:0:sleep=70"]
    reports, own = measure_demo("auto", *args, options=("-i", interval))

    assert reports.summary["quality"]["effective_mode"] != "exact"
    slices = named(reports.summary["groups"], "tick")["slices"]
    assert slices == pytest.approx(own_sum(own, "tick", "slices"), rel=0.33)
    assert slices <= 1.1 * own_sum(own, "tick", "slices")  # The runtime's own total rules out more.


def test_a_fiber_that_no_burst_saw_has_null_slices(measure_demo):
    reports, _ = measure_demo("auto", "--workers=1", "--duration=3", "--group=crowd:20000:50:yield")

    sampled = [fiber for fiber in reports.intervals[1]["fibers"] if at_most(fiber, "cpu_ns")]
    assert any(fiber["slices"] is None for fiber in sampled)
    assert all(fiber["slices"] != 0 for fiber in reports.summary["fibers"])


def test_a_step_to_a_million_switches_a_second_keeps_the_budget_and_ends_exact(start, children):
    # On one CPU, a hypervisor cannot pause fiberprof while the target runs on into its probes.
    pinned = ("taskset", "-c", min(os.sched_getaffinity(0)))
    demo = start(*pinned, DEMO, "--workers=1", "--duration=0", HOT)
    assert demo.line() == "running\n"
    demo.tell("pause")
    children.append(profiler := Profiler("-p", demo.pid, "--format", "json", under=pinned))
    qualities = []

    def read_until(mode):
        for _ in range(15):
            report = json.loads(profiler.line())
            qualities.append({**report["quality"], "floor_ns": report["duration_ns"] / 4})
            if qualities[-1]["effective_mode"] == mode:
                return
        pytest.fail(f"never {mode}: {qualities}")

    read_until("exact")
    demo.tell("resume")
    for _ in range(3):
        read_until("burst")
    demo.tell("pause")
    read_until("exact")

    assert max(quality["probe_hits"] for quality in qualities) > 100
    # The first has the cost of attaching.
    for quality in qualities[1:]:
        assert quality["overhead_ns"] <= max(quality["target_cpu_ns"], quality["floor_ns"]) / 100


def test_a_load_heavy_in_os_switches_has_only_a_share_of_its_gaps_followed(measure_demo):
    reports, own = measure_demo("auto", "--duration=8", "--group=naps:4:1:block=1")

    naps = named(reports.summary["groups"], "naps")
    assert "blocked_ns" in reports.summary["quality"]["estimated"]
    assert naps["run_ns"] == pytest.approx(own_sum(own, "naps", "run_ns"), rel=0.2)
    assert_near_bounds(naps, "run_ns", own_sum(own, "naps", "run_ns"))
    assert naps["gaps"] == pytest.approx(own_sum(own, "naps", "slices"), rel=0.3)
    for report in reports.intervals:
        assert at_least(report["totals"], "offcpu_ns") <= 2 * report["duration_ns"]  # two workers


def test_the_budget_and_estimates_hold_under_a_quota(start, attach, cgroups):
    demo = start_demo(start, "--workers=1", "--duration=8", "--group=a:4:50:yield")
    cgroups.limit(cgroups.own, quota_us=30_000)
    (cgroups.own / "cgroup.procs").write_text(str(demo.pid))
    profiler = attach(demo.pid, mode="auto", paced=True)
    own = play(demo)
    summary = profiler.interrupt().summary

    group = named(summary["groups"], "a")
    assert summary["quality"]["overhead_pct"] <= 1
    assert group["run_ns"] == pytest.approx(own_sum(own, "a", "run_ns"), rel=0.1)
    assert group["slices"] == pytest.approx(own_sum(own, "a", "slices"), rel=0.2)


def test_sample_mode_has_no_probe_and_still_catches_a_hog_and_exact_gaps(measure_demo):
    groups = ["hog:1:40000:yield", "blocker:1:100:block=20000", "polite:100:200:yield"]
    args = [f"--group={group}" for group in groups]
    reports, own = measure_demo("sample", "--workers=1", "--rounds=50", *args)

    summary = reports.summary
    quality = summary["quality"]
    assert (quality["effective_mode"], quality["probe_hits"]) == ("sample", 0)
    assert "cpu_ns" in quality["estimated"]
    assert not {"blocked_ns", "gaps", "slices"} & set(quality["estimated"])
    hog, blocker = named(summary["groups"], "hog"), named(summary["groups"], "blocker")
    assert hog["run_ns"] == pytest.approx(own_sum(own, "hog", "run_ns"), rel=0.1)
    assert hog["slice_max_ns"] > 30 * MS
    assert hog["slices"] is None
    # The last round ends in an exit, not a sleep.
    assert 49 * 20 * MS * 0.99 <= blocker["blocked_ns"] <= own_sum(own, "blocker", "run_ns")
    assert summary["totals"]["slices"] == sum(fiber["slices"] for fiber in own["fibers"])


def test_work_in_step_with_the_sampling_period_is_not_aliased(measure_demo):
    args = ["--workers=1", "--duration=4", "--group=a:1:1000:yield", "--group=b:1:1000:yield"]
    reports, own = measure_demo("sample", *args, options=("-F", 500))

    for report in reports.intervals[1:3]:
        share = named(report["groups"], "a")["cpu_ns"] / report["totals"]["cpu_ns"]
        assert 0.35 < share < 0.65


def test_a_period_longer_than_the_time_between_its_changes_still_gives_samples(measure_demo):
    args = ["--workers=1", "--duration=2", "--group=a:1:1000:yield"]
    reports, _ = measure_demo("sample", *args, options=("-F", 3))

    assert reports.summary["quality"]["samples"] == pytest.approx(6, abs=2)


def test_a_runtime_with_probes_alone_is_estimated_from_bursts(measure_demo, probes_only_demo):
    args = ["--workers=1", "--duration=10", "--group=a:3:80:yield", "--group=b:1:80:yield"]
    reports, own = measure_demo("auto", *args, program=probes_only_demo)

    assert reports.summary["quality"]["effective_mode"] == "burst"
    for name in "ab":
        group = named(reports.summary["groups"], name)
        assert group["run_ns"] == pytest.approx(own_sum(own, name, "run_ns"), rel=0.1)
        assert group["slices"] == pytest.approx(own_sum(own, name, "slices"), rel=0.2)


def test_a_runtime_with_probes_alone_cannot_be_sampled(start, probes_only_demo):
    demo = start_demo(start, program=(probes_only_demo,))

    done = run("-p", demo.pid, "--mode", "sample")

    assert (done.returncode, done.stdout) == (5, "")
    assert "--mode auto" in done.stderr


def test_exact_mode_warns_when_it_is_costly(measure_demo):
    costly, _ = measure_demo("exact", "--workers=1", "--duration=0.5", HOT)
    cheap, _ = measure_demo("exact", "--workers=1", "--duration=0.5", "--group=a:2:5000:yield")

    assert "exact mode is costing" in costly.stderr
    assert cheap.stderr == ""


@pytest.mark.parametrize("mode", ["exact", "sample"])
@pytest.mark.parametrize("release", [DEBIAN, NEWEST])
def test_groups_can_follow_a_pprof_label(measure_go, mode, release):
    # Where samples are dear, the default rate falls too low for this bound on the smaller share.
    options = ("--group-by", "label:route", "-F", 1999)
    summary, own = measure_go(mode, release, "labels", 3, options=options)

    for route, spent_ns in own.items():
        assert named(summary["groups"], route)["run_ns"] == pytest.approx(spent_ns, rel=0.15)
        assert named(summary["groups"], route)["fibers"] is None
    assert summary["totals"]["fibers"] < 20  # one goroutine and the runtime's own


def test_a_reader_that_stalls_neither_keeps_probes_on_nor_corrupts_the_output(start, attach):
    demo = start(DEMO, "--workers=1", "--duration=0", "--group=crowd:2000:0:yield")
    assert demo.line() == "running\n"
    profiler = attach(demo.pid, "-i", "100ms", mode="auto")
    time.sleep(2)

    with open(f"/proc/{profiler.pid}/wchan") as waiting_in:
        assert "pipe_write" in waiting_in.read()
    reports = profiler.interrupt()

    assert reports.summary["quality"]["probed_fraction"] < 0.2
    assert os.path.exists(f"/proc/{demo.pid}")


def test_time_that_bursts_cannot_see_is_shown_as_unattributed(measure_demo, probes_only_demo):
    args = [
        "--workers=1",
        "--duration=10",
        "--group=hot:20000:0:yield",
        "--group=hog:1:200000:yield",
    ]
    reports, own = measure_demo("auto", *args, options=("-i", 0), program=probes_only_demo)

    groups = reports.summary["groups"]
    share = own_sum(own, "hog", "run_ns") / sum(fiber["run_ns"] for fiber in own["fibers"])
    # A burst or two may meet the hog, which is too few for a figure.
    others = [group for group in groups if group["name"] != "hot"]
    reported_ns = sum(group["cpu_ns"] or at_least(group, "cpu_ns") for group in others)
    assert named(groups, "(unattributed)")["cpu_ns"] > 0
    assert reported_ns / reports.summary["totals"]["cpu_ns"] == pytest.approx(share, abs=0.2)


def test_waits_from_before_a_busy_spell_leave_nothing_stale(start, attach):
    demo = start(DEMO, "--workers=1", "--duration=0", HOT, "--group=naps:5:0:sleep=50000")
    assert demo.line() == "running\n"
    profiler = attach(demo.pid, "-i", "500ms", mode="auto")
    while json.loads(profiler.line())["quality"]["effective_mode"] != "burst":
        pass
    demo.tell("pause")
    for _ in range(30):
        if (report := json.loads(profiler.line()))["quality"]["effective_mode"] == "exact":
            break

    assert report["quality"]["estimated"] == []
    assert report["totals"]["slice_max_ns"] < 100 * MS
    totals = report["totals"]
    assert (
        totals["run_ns"] + totals["queued_ns"] + totals["parked_ns"] <= 13 * report["duration_ns"]
    )


@pytest.mark.parametrize("mode", ["sample", "auto"])
def test_an_interval_counts_the_fibers_that_it_met(start, attach, mode):
    demo = start_demo(start, "--workers", 1, "--duration", 0, "--group", "crew:8:20:yield")
    demo.tell()
    assert demo.line() == "running\n"
    profiler = attach(demo.pid, "-i", "200ms", mode=mode)
    for _ in range(100):
        report = json.loads(profiler.line())
        met = sum(fiber["name"] == "crew" for fiber in report["fibers"])
        assert met <= report["totals"]["fibers"] <= 8
        if met == 8:
            break
    assert named(report["groups"], "crew")["fibers"] == 8
