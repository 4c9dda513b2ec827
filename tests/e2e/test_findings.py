"""Each kind of finding has a program that provokes it, and a healthy twin that does not."""

import json
import time
import urllib.request

import go_builds
import pytest
from bounds import at_least
from c_targets import MS, ON_ONE_CPU, PARKED, YIELD, build, perform, play, start_demo, start_hog
from harness import DEMO, TARGETS, named, run

pytestmark = pytest.mark.quiet

# Switches too fast for auto to stay exact.
BUSY = "--group=busy:4:10:yield"
HOG = "--group=hog:1:60000:sleep=40000"


def found(report, kind):
    return [finding for finding in report["findings"] if finding["kind"] == kind]


def only(report, kind):
    findings = found(report, kind)
    assert len(findings) == 1, report["findings"]
    assert findings[0]["message"]
    assert findings[0]["advice"]
    return findings[0]


def was_exact(report):
    return report["quality"]["effective_mode"] == "exact"


@pytest.fixture
def demo_summary(start, attach):
    def summarise(*load, seconds=1.5, mode="auto", options=(), program=(DEMO,), prepare=None):
        demo = start_demo(start, f"--duration={seconds}", *load, program=program)
        if prepare:
            prepare(demo)
        profiler = attach(demo.pid, *options, mode=mode)
        play(demo)
        return profiler.interrupt().summary

    return summarise


@pytest.fixture
def go_summary(children, attach):
    def summarise(*args, mode="auto", **options):
        load = go_builds.Load(go_builds.build(), *map(str, args), **options)
        children.append(load)
        profiler = attach(load.pid, mode=mode)
        load.run()
        summary = profiler.interrupt().summary
        load.end()
        return summary

    return summarise


def line_of(function):
    lines = (TARGETS / "go" / "troubles.go").read_text().splitlines()
    return f"troubles.go:{lines.index(f'func {function} {{') + 1}"


@pytest.mark.parametrize("mode", ["exact", "auto"])
def test_long_and_blocking_slices_are_blamed_on_their_own_groups(demo_summary, mode):
    blocker = "--group=blocker:1:10:block=20000"
    summary = demo_summary(HOG, blocker, BUSY, mode=mode, options=["--top=1", "--sort=slices"])

    assert was_exact(summary) == (mode == "exact")
    long_slices = {finding["subject"]: finding for finding in found(summary, "long_slice")}
    assert 10 * MS <= long_slices["hog"]["evidence"]["slice_cpu_max_ns"] < 90 * MS
    assert 1 <= long_slices["hog"]["evidence"]["long_slices"] <= 16
    assert "blocker" not in long_slices
    blocking = only(summary, "blocking_in_fiber")
    assert (blocking["subject_type"], blocking["subject"]) == ("group", "blocker")


def test_short_slices_and_timers_raise_nothing_against_a_group(demo_summary):
    summary = demo_summary("--group=hog:1:500:sleep=400", "--group=sleeper:1:10:sleep=20000", BUSY)

    for kind in ("long_slice", "blocking_in_fiber", "tiny_slices", "cpu_throttled"):
        assert not found(summary, kind)


def test_a_slice_that_never_ends_is_long_in_every_interval(start, attach):
    reports = attach(start_hog(start).pid, "-i", "250ms", "-d", "750ms", mode="auto").reports()

    for report in (*reports.intervals[:3], reports.summary):
        assert only(report, "long_slice")["evidence"]["long_slices"] == 1


@pytest.mark.parametrize("mode", ["exact", "auto"])
def test_a_goroutine_is_long_only_if_go_fails_to_preempt_it(go_summary, mode):
    stuck = go_summary("stubborn", 1, "busy", mode=mode, preemptible=False)
    preempted = go_summary("stubborn", 1, "busy", mode=mode)

    finding = only(stuck, "long_slice")
    assert (finding["subject"], finding["location"]) == ("main.stubborn", line_of("stubborn()"))
    assert "asyncpreemptoff" in finding["advice"]
    assert not found(preempted, "long_slice")


@pytest.mark.parametrize("mode", ["exact", "sample"])
def test_cpu_time_in_a_system_call_is_no_failed_preemption(go_summary, mode):
    summary = go_summary("long-calls", 1, mode=mode)

    assert summary["totals"]["slice_max_ns"] > 50 * MS
    assert not found(summary, "long_slice")


def test_a_goroutine_blocks_only_in_a_call_that_go_does_not_know_of(go_summary):
    raw, planned = (go_summary(load, 1, "busy") for load in ("raw-sleeps", "planned-sleeps"))

    assert only(raw, "blocking_in_fiber")["subject"] == "main.rawSleeps"
    assert not found(planned, "blocking_in_fiber")


@pytest.mark.parametrize(("quota_us", "is_raised"), [(10_000, True), (400_000, False)])
def test_a_busy_target_is_throttled_only_by_a_tight_quota(
    demo_summary,
    cgroups,
    quota_us,
    is_raised,
):
    def confine(demo):
        cgroups.limit(cgroups.own, quota_us)
        (cgroups.own / "cgroup.procs").write_text(str(demo.pid))

    summary = demo_summary("--workers=1", BUSY, prepare=confine)

    assert not was_exact(summary)
    assert bool(found(summary, "cpu_throttled")) == is_raised


def test_contention_names_the_process_that_took_the_cpu(start, attach):
    target, rival = start_hog(start), start_hog(start)

    finding = only(attach(target.pid, "-d", 1, mode="auto").reports().summary, "cpu_contention")

    (process,) = (each for each in finding["processes"] if each["pid"] == rival.pid)
    assert (process["command"], process["role"]) == ("fiberprof-demo", "other")
    assert 0 < process["taken_ns"] <= finding["evidence"]["preempted_ns"] * 1.05
    assert f"(pid {rival.pid})" in finding["message"]


def test_a_rival_with_brief_turns_gets_its_share_of_estimated_gaps(start, attach):
    # It takes the CPU thousands of times a second, which is too often to follow throughout.
    rival = start(*ON_ONE_CPU, DEMO, "--duration=0", "--workers=1", "--group=t:1:10:sleep=30")
    assert rival.line() == "running\n"
    target = start(*ON_ONE_CPU, DEMO, "--duration=0", "--workers=1", BUSY)
    assert target.line() == "running\n"

    options = ["-d", 6, "-i", 0, "--threshold", "cpu_contention=5%"]
    summary = attach(target.pid, *options, mode="auto").reports().summary

    finding = only(summary, "cpu_contention")
    assert "preempted_ns" in summary["quality"]["estimated"]
    assert rival.pid in [each["pid"] for each in finding["processes"]]
    assert finding["evidence"]["other_processes_ns"] > finding["evidence"]["preempted_ns"] / 2


def test_contention_tells_the_targets_own_threads_apart(demo_summary):
    load = ["--workers=3", "--group=hog:3:1000:never"]

    summary = demo_summary(*load, seconds=1, program=[*ON_ONE_CPU, DEMO])

    processes = only(summary, "cpu_contention")["processes"]
    assert [each["pid"] for each in processes if each["role"] == "target"] == [summary["pid"]]


def test_workers_that_mostly_sleep_have_no_contention_or_churn(demo_summary):
    summary = demo_summary("--group=calm:2:50:sleep=10000", seconds=1)

    for kind in ("cpu_contention", "park_churn", "queue_delay", "imbalance"):
        assert not found(summary, kind)


def crowd_summary(start, attach, mode, seconds):
    """The summary of 1,000 fibers on one worker, and their mean wait by their own clocks."""
    # With slices this long, one burst sees enough of them to tell that the crowd stays queued.
    crowd = "--group=crowd:1000:150:yield"
    demo = start_demo(start, f"--duration={seconds + 0.5}", "--workers=1", crowd)
    # It ends first: a burst that saw the crowd exit would rightly doubt that.
    profiler = attach(demo.pid, "-d", seconds, mode=mode)
    fibers = play(demo)["fibers"]
    wait_ns = sum(each["queued_ns"] for each in fibers) / sum(each["slices"] for each in fibers)
    return profiler.reports().summary, wait_ns


def test_a_crowd_of_runnable_fibers_is_a_queue_delay(start, attach):
    # The first round's waits are half as long, and the last round's are cut short.
    summary, wait_ns = crowd_summary(start, attach, "exact", 5)

    finding = only(summary, "queue_delay")
    assert finding["subject"] == "crowd"
    assert finding["evidence"]["wait_mean_ns"] == pytest.approx(wait_ns, rel=0.1)
    assert finding["evidence"]["wait_floor_ns"] is None


def test_a_wait_that_bursts_can_only_bound_is_not_called_the_mean(start, attach):
    summary, wait_ns = crowd_summary(start, attach, "auto", 2)

    finding = only(summary, "queue_delay")
    evidence = finding["evidence"]
    assert not was_exact(summary)
    assert finding["subject"] == "crowd"
    assert (evidence["wait_mean_ns"], evidence["queue_len_mean"]) == (None, None)
    assert "at least" in finding["message"]
    # It is low by the share of the crowd that was never met, and by no more than that.
    assert evidence["queue_len_floor"] <= 1000
    met_share = evidence["queue_len_floor"] / 1000
    assert evidence["wait_floor_ns"] == pytest.approx(wait_ns * met_share, rel=0.5)


def test_a_few_runnable_fibers_are_no_queue_delay(demo_summary):
    assert not found(demo_summary("--workers=1", "--group=few:20:20:yield"), "queue_delay")


@pytest.mark.quick
def test_a_busy_go_program_has_a_queue_delay_only_with_a_crowd(go_summary):
    crowd = go_summary("busy", 2, procs=1)
    few = go_summary("planned-sleeps", 1, "busy")

    assert crowd["totals"]["queued_p99_ns"] > 10_000_000
    assert any("briefTurns" in finding["subject"] for finding in found(crowd, "queue_delay"))
    assert not found(few, "queue_delay")


def test_slices_with_no_work_in_them_are_tiny(demo_summary):
    summary = demo_summary("--workers=1", "--group=empty:4:0:yield")

    assert only(summary, "tiny_slices")["subject"] == "empty"


@pytest.mark.parametrize(("on_second", "subjects"), [(0, ["first"]), (3, [])])
def test_a_queue_beside_an_idle_worker_is_an_imbalance(
    start, attach, tmp_path, on_second, subjects
):
    target = start(build(tmp_path / "lopsided", "lopsided.c", "-pthread"), on_second)
    assert target.line() == "ready\n"
    profiler = attach(target.pid, "-d", 1)
    target.tell()

    summary = profiler.reports().summary

    assert [finding["subject"] for finding in found(summary, "imbalance")] == subjects


def test_brief_parks_come_with_the_spin_that_would_avoid_them(start, attach):
    demo = start_demo(start, "--duration=1", "--workers=1", "--group=ticker:1:0:sleep=70")
    profiler = attach(demo.pid, "--threshold", "park_churn=300/s")
    (worker,) = play(demo)["workers"]
    summary = profiler.interrupt().summary

    evidence = only(summary, "park_churn")["evidence"]
    parks = evidence["parks_per_s"] * summary["duration_ns"] / 1e9
    assert parks == pytest.approx(worker["parks"], rel=0.2)
    assert 100_000 <= evidence["spin_ns"] <= 200_000
    assert evidence["avoided_pct"] >= 40
    assert 0 < evidence["spin_core_pct"] <= 100
    assert evidence["wakeup_mean_ns"] > 0


@pytest.mark.parametrize(("pause_ms", "kinds"), [(80, ["gc_pauses"]), (0, [])])
def test_a_pause_is_blamed_on_the_collector_alone(puppet, attach, pause_ms, kinds):
    profiler = attach(puppet.pid)
    perform(puppet, f"run 1 a; gc 1 1; spin {pause_ms}; gc 1 0; stop 1 {YIELD}")

    findings = profiler.interrupt().summary["findings"]

    assert [each["kind"] for each in findings if each["kind"] != "cpu_contention"] == kinds


def test_a_goroutine_that_keeps_the_world_from_stopping_is_a_gc_pause(children, attach):
    summaries = []
    for load in ("held-up-collection", "prompt-collection"):
        children.append(target := go_builds.Load(go_builds.build(), load, preemptible=False))
        profiler = attach(target.pid, "--threshold", "gc_pauses=150ms", mode="auto")
        own = target.run()
        summaries.append((profiler.interrupt().summary, own))
    (held_up, own), (prompt, _) = summaries

    finding = only(held_up, "gc_pauses")
    assert finding["evidence"]["pause_ns"] == pytest.approx(own["pause_ns"], rel=0.1, abs=20 * MS)
    assert not found(held_up, "blocking_in_fiber")
    assert prompt["gc"]["cycles"] == 1
    assert not found(prompt, "gc_pauses")


def test_only_goroutines_that_never_end_are_growth(children, attach):
    cases = [("leak", "exact"), ("leak", "sample"), ("no-leak", "auto")]
    loads = [go_builds.Load(go_builds.build(), name, "9") for name, _ in cases]
    children.extend(loads)
    profilers = []
    for load, (_, mode) in zip(loads, cases):
        load.tell()
        profilers.append(attach(load.pid, "-d", 4, "-i", "500ms", mode=mode))

    *leaks, healthy = (profiler.reports().summary for profiler in profilers)

    for summary in leaks:
        finding = only(summary, "fiber_growth")
        assert finding["subject"] == "main.guest"
        assert finding["location"] == line_of("guest(stay time.Duration)")
        assert 300 < finding["evidence"]["fibers_per_s"] < 1200
    assert not found(healthy, "fiber_growth")


def test_old_fibers_that_wake_are_no_growth_but_spawned_ones_are(start, attach, puppet_program):
    old, new = start(puppet_program), start(puppet_program)
    for child in (old, new):
        perform(child, "time")
    profilers = [attach(child.pid, "-i", "500ms") for child in (old, new)]
    for first in range(1, 1800, 50):
        fibers = range(first, first + 50)
        perform(old, ";".join(f"run {n} old; stop {n} {PARKED}" for n in fibers))
        perform(new, ";".join(f"spawn {n} new" for n in fibers))
        time.sleep(0.1)

    woken, spawned = (profiler.interrupt().summary for profiler in profilers)

    assert not found(woken, "fiber_growth")
    assert only(spawned, "fiber_growth")["subject"] == "new"


def test_caddy_under_light_load_has_no_findings(caddy, attach):
    server, url = caddy
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    profiler = attach(server.pid, mode="auto")
    for _ in range(200):
        assert direct.open(url).read() == b"hello"
        time.sleep(0.01)

    reports = profiler.interrupt()

    assert at_least(reports.summary["totals"], "run_ns") > 0
    assert [report["findings"] for report in reports.intervals if report["findings"]] == []
    assert reports.summary["findings"] == []


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ([], 0),
        (["--fail-on", "gc_pauses,long_slice"], 6),
        (["--fail-on", "cpu_throttled"], 0),
        (["--fail-on", "long_slice", "--threshold", "long_slice=2s"], 0),
    ],
)
def test_fail_on_exits_6_for_a_finding_of_its_kinds(options, status):
    done = run("--format=json", *options, "--", DEMO, "--duration=0.3", HOG)

    assert done.returncode == status, done.stderr
    summary = json.loads(done.stdout.splitlines()[-1])
    assert bool(found(summary, "long_slice")) == ("--threshold" not in options)


def test_a_commands_own_status_comes_before_fail_on(puppet_program):
    done = run("--fail-on=any", "--", puppet_program, input="run 1 hog\nspin 100\ncall 9 exit\n")

    assert "long_slice: hog" in done.stdout
    assert done.returncode == 9


def test_goroutines_that_only_yield_are_not_blamed_for_blocking_on_a_crowded_cpu(start, attach):
    command = [*ON_ONE_CPU, go_builds.build(go_builds.DEBIAN), "chatterers", 60]
    target = start("env", "GOMAXPROCS=257", *command)
    assert target.line() == "ready\n"
    profiler = attach(target.pid, "--budget", 5, "-d", "2s", mode="auto")
    target.tell()
    summary = profiler.reports().summary
    target.end()

    assert summary["quality"]["probe_hits"] > 0
    assert not found(summary, "blocking_in_fiber")


def test_one_sleep_on_a_lock_of_gos_runtime_is_not_the_goroutines_fault(load, attach):
    target = load(go_builds.build(go_builds.DEBIAN), "runtime-sleep", "1.5", preemptible=False)
    profiler = attach(target.pid)
    target.run()
    summary = profiler.interrupt().summary

    assert summary["totals"]["blocked_ns"] >= 60 * MS
    assert not found(summary, "blocking_in_fiber")


def test_a_wait_in_our_own_trap_is_not_blocked_time(load, attach):
    """A trap waits for mmap_lock. The target holds it here, as a change of the probes would."""
    target = load(go_builds.build(go_builds.DEBIAN), "protections", 1, "chatter")
    profiler = attach(target.pid)
    target.run()
    chatter = named(profiler.interrupt().summary["groups"], "main.chatter")

    # It only spins and yields.
    assert chatter["blocked_ns"] < chatter["run_ns"] / 20
