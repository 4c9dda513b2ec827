"""Unmodified Go programs, checked against their own counts and against runtime/trace."""

import json
import os
import re
import shutil
import signal
import time

import pytest
from c_targets import MS, output_of
from go_builds import DEBIAN, MIDDLE, NEWEST, OLDEST, PREVIOUS, build, go, toolchain, traced_slices
from harness import Reports, named, run
from inspection import LIBC, CodePages, peek, proc_stat_ns

each_end = pytest.mark.parametrize("release", [DEBIAN, NEWEST])


@pytest.fixture
def measure(load, attach):
    """Runs a load under fiberprof, and returns the load's own counts and the summary."""

    def measure_load(*args, **options):
        target = load(*args, **options)
        profiler = attach(target.pid, "-i", 0)
        counts = target.run()
        return counts, profiler.interrupt().summary

    return measure_load


def fibers_by_group(summary, names):
    return {name: named(summary["groups"], name)["fibers"] for name in names}


@pytest.mark.parametrize(
    ("release", "variant"),
    [
        (OLDEST, "stripped"),
        *(
            (release, kind)
            for release in (DEBIAN, MIDDLE, NEWEST)
            for kind in ("plain", "stripped")
        ),
        (PREVIOUS, "stripped"),
        (NEWEST, "pie"),
        (NEWEST, "pgo"),
        (DEBIAN, "cgo"),
    ],
)
def test_slices_agree_with_the_runtimes_own_trace(measure, tmp_path, release, variant):
    counts, summary = measure(build(release, variant), "mixed", tmp_path / "trace")

    expected = traced_slices(tmp_path / "trace")
    reported = {fiber["id"]: fiber["slices"] for fiber in summary["fibers"]}
    wrong = {id_: (n, reported.get(id_)) for id_, n in expected.items() if reported.get(id_) != n}
    assert summary["runtime"] == "go"
    assert summary["runtime_version"].startswith(release)
    assert len(expected) >= 0.99 * counts["goroutines"]
    assert len(wrong) <= 0.01 * len(expected), wrong


@pytest.mark.parametrize(
    ("release", "variant"), [(DEBIAN, "stripped"), (DEBIAN, "cgo"), (NEWEST, "stripped")]
)
def test_a_goroutine_that_never_yields_shows_in_every_interval(load, attach, release, variant):
    target = load(build(release, variant), "hog", preemptible=False)

    reports = attach(target.pid, "-i", "250ms", "-d", "1s").reports()

    whole = [report for report in reports.intervals if report["duration_ns"] > 100e6]
    assert len(whole) >= 3
    for report in whole:
        hog = named(report["groups"], "main.hog")
        assert hog["run_ns"] == pytest.approx(report["duration_ns"], rel=0.2)


@pytest.mark.parametrize(
    ("release", "variant"), [(OLDEST, "stripped"), (DEBIAN, "cgo"), (NEWEST, "pie")]
)
def test_groups_bear_the_name_of_the_real_start_function(measure, release, variant):
    counts, summary = measure(build(release, variant), "names")

    assert fibers_by_group(summary, counts) == counts


def test_a_command_is_followed_from_its_first_goroutine_and_named_after_its_exit(tmp_path):
    output = tmp_path / "report"
    options = ["--mode", "exact", "--format", "json", "--top", 0, "-o", output]

    done = run(*options, "--", build(NEWEST, "pie"), "names", input="\n")

    assert done.returncode == 0, done.stderr
    counts = json.loads(done.stdout.splitlines()[-1])
    summary = Reports(output.read_text()).summary
    assert fibers_by_group(summary, counts) == counts
    assert named(summary["fibers"], "runtime.main")["id"] == "1"


@each_end
def test_parked_time_goes_to_the_reason_for_the_wait(measure, release):
    waited_ns, summary = measure(build(release), "waits")

    waiters = {"timer": "Timer", "channel": "Channel", "lock": "Lock", "io": "IO"}
    for reason, waiter in waiters.items():
        group = named(summary["groups"], f"main.waitFor{waiter}")
        parked_ns = group["parked_by"][reason]
        assert 0.9 * group["parked_ns"] <= parked_ns <= waited_ns[reason], reason
        assert parked_ns + group["queued_ns"] + group["offcpu_ns"] >= 0.9 * waited_ns[reason]


@each_end
def test_sleep_in_a_system_call_is_parked_time_and_no_gap_or_slice(measure, release):
    counts, summary = measure(build(release), "syscalls", procs=1)

    sleeper = named(summary["groups"], "main.waitInKernel")
    assert 0.9 * counts["asleep_ns"] <= sleeper["parked_by"]["syscall"] <= counts["elapsed_ns"]
    assert sleeper["blocked_ns"] < 0.1 * counts["asleep_ns"]
    assert sleeper["slices"] == 1 + sleeper["preemptions"]


@each_end
def test_goroutines_parked_before_we_attached_show_parked_time(load, attach, release):
    target = load(build(release), "idle", procs=1)

    summary = attach(target.pid, "-i", 0, "-d", "500ms").reports().summary

    for name, reason, count in [("idleOnChannel", "channel", 3), ("idleOnTimer", "timer", 1)]:
        group = named(summary["groups"], f"main.{name}")
        assert (group["fibers"], group["slices"], group["run_ns"]) == (count, 0, 0)
        assert group["parked_by"][reason] == pytest.approx(count * summary["duration_ns"], rel=0.2)


@each_end
def test_a_goroutine_taken_from_another_queue_is_a_steal(measure, release):
    counts, summary = measure(build(release), "steals", preemptible=False)

    loot = named(summary["groups"], "main.loot")
    assert loot["fibers"] == counts["steals"]
    # Making a goroutine can be preempted, and then its own P runs it.
    maker = named(summary["groups"], "runtime.main")
    assert counts["steals"] - maker["preemptions"] <= loot["steals"] <= counts["steals"]
    assert loot["steals"] > counts["steals"] / 2


@each_end
def test_a_change_of_thread_on_one_queue_is_a_migration_and_no_steal(measure, release):
    counts, summary = measure(build(release), "migrations", procs=1)

    mover = named(summary["groups"], "main.mover")
    unseen_by_the_load = 2 * mover["preemptions"]
    assert 0 <= mover["migrations"] - counts["migrations"] <= unseen_by_the_load
    assert summary["totals"]["steals"] == 0


@each_end
def test_a_forced_switch_is_a_preemption_and_a_yield_is_not(measure, release):
    counts, summary = measure(build(release), "preemptions", procs=1)

    rivals = named(summary["groups"], "main.rival")
    assert rivals["preemptions"] >= counts["turns"] - 1
    assert rivals["slices"] == rivals["fibers"] + rivals["preemptions"]
    yielder = named(summary["groups"], "main.yielder")
    assert yielder["slices"] > counts["yields"]
    assert yielder["preemptions"] < counts["yields"] / 10


def test_a_switch_that_was_forced_through_the_p_alone_is_a_preemption(load, attach):
    """That happens when sysmon's request meets a switch. Here the request is made from outside."""
    program = build(NEWEST, "plain")
    allp = int(re.search(r"(\w+) \w runtime\.allp\n", go(NEWEST, "tool", "nm", program))[1], 16)
    members = output_of("llvm-dwarfdump", "--name=runtime.p", "--show-children", program)
    offset = int(re.search(r'"preempt"\)\s+DW_AT_data_member_location\s+\((\w+)', members)[1], 0)
    target = load(program, "hog", procs=1)
    profiler = attach(target.pid, "-i", 0)

    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        p = peek(memory, peek(memory, allp))
        until_ns = proc_stat_ns(target.pid) + 300 * MS
        while proc_stat_ns(target.pid) < until_ns:
            os.pwrite(memory.fileno(), b"\1", p + offset)
            for tid in os.listdir(f"/proc/{target.pid}/task"):
                LIBC.tgkill(target.pid, int(tid), signal.SIGURG)
            time.sleep(0.002)
    summary = profiler.interrupt().summary

    hog = named(summary["groups"], "main.hog")
    assert hog["preemptions"] > 10
    assert abs(hog["slices"] - hog["preemptions"]) <= 1


def test_each_switch_of_a_pull_iterator_starts_a_slice(measure):
    counts, summary = measure(build(NEWEST), "pull")

    for name, slices in [
        ("main.consumer", counts["resumes"] + 1),
        ("runtime.corostart", counts["resumes"]),
    ]:
        fiber = named(summary["fibers"], name)
        assert fiber["slices"] - fiber["preemptions"] == slices, name


def test_a_deleted_executable_is_still_probed_and_named(load, attach, tmp_path):
    program = tmp_path / "deleted"
    shutil.copy(build(), program)
    target = load(program, "names")
    program.unlink()

    profiler = attach(target.pid, "-i", 0)
    counts = target.run()

    assert fibers_by_group(profiler.interrupt().summary, counts) == counts


def altered(folder, *changes):
    """A copy of the newest build, with each pair's first bytes replaced by its second."""
    content = build().read_bytes()
    for original, replacement in changes:
        assert original in content
        content = content.replace(original, replacement)
    (folder / "altered").write_bytes(content)
    (folder / "altered").chmod(0o755)
    return folder / "altered"


def renamed(version):
    own = (toolchain(NEWEST) / "VERSION").read_text().split()[0]
    return own.encode(), f"go{version}".ljust(len(own)).encode()


@pytest.mark.parametrize("version", ["1.99.1", "1.99rc"])
def test_a_later_release_is_measured_after_a_notice(tmp_path, version):
    program = altered(tmp_path, renamed(version))
    output = tmp_path / "report"
    options = ["--mode", "exact", "--format", "json", "--top", 0, "-o", output]

    done = run(*options, "--", program, "pull", input="\n")

    assert done.returncode == 0, done.stderr
    assert done.stderr.count(f"go {version} is newer than this fiberprof knows ({NEWEST})") == 1
    counts = json.loads(done.stdout.splitlines()[-1])
    consumer = named(Reports(output.read_text()).summary["fibers"], "main.consumer")
    assert consumer["slices"] - consumer["preemptions"] == counts["resumes"] + 1


def test_the_form_of_labels_is_not_taken_from_the_version(load, attach, tmp_path):
    target = load(altered(tmp_path, renamed("1.18.1")), "labels", 0.1)
    profiler = attach(target.pid, "-i", 0, "--group-by", "label:route")

    routes = target.run()

    assert set(routes) <= {group["name"] for group in profiler.interrupt().summary["groups"]}


@pytest.mark.parametrize(
    ("original", "replacement", "cause"),
    [
        (b"\x0catomicstatus", b"\x0catomicstatuz", "no field atomicstatus"),
        (b"\x0a*runtime.g", b"\x0a*runtime.h", "does not lead to the type runtime.g"),
        (b"GC assist marking", b"GC assist barking", "wait reasons"),
        (b"waiting for cgo callback", b"waiting for the postman.", "status 11"),
        (b"*pprof.labelMap", b"*pprof.labelSet", "pprof.labelMap"),
    ],
    ids=["field", "type", "reasons", "status", "labels"],
)
def test_a_layout_that_cannot_be_verified_is_refused(load, tmp_path, original, replacement, cause):
    target = load(altered(tmp_path, renamed("1.99.1"), (original, replacement)), "idle")
    target.process.send_signal(signal.SIGSTOP)
    os.waitpid(target.pid, os.WUNTRACED)
    code = CodePages(target.pid)

    done = run("-p", target.pid, "-d", "100ms", "--mode", "exact", "--group-by", "label:route")

    assert_refused(done, cause)
    assert "Go 1.99.1" in done.stderr
    assert not code.have_changed()


@pytest.mark.parametrize(
    ("function", "cause"),
    [(b"casgstatus", "no runtime.casgstatus"), (b"park_m", "no code that parks a goroutine")],
)
def test_sites_that_cannot_be_verified_are_never_probed(load, tmp_path, function, cause):
    change = b"\0runtime.%s\0" % function, b"\0runtime.%sz\0" % function[:-1]
    target = load(altered(tmp_path, change), "idle")

    exact = run("-p", target.pid, "-d", "100ms", "--mode", "exact")
    auto = run("-p", target.pid, "-d", "700ms", "--format", "json")

    assert_refused(exact, cause)
    assert auto.stderr.startswith("fiberprof: only sampling: ")
    assert cause in auto.stderr
    summary = Reports(auto.stdout).summary
    assert (summary["quality"]["effective_mode"], summary["quality"]["probe_hits"]) == ("sample", 0)
    assert named(summary["groups"], "main.idleOnChannel")["fibers"] == 3


def assert_refused(done, cause):
    assert (done.returncode, done.stdout) == (5, "")
    [line] = done.stderr.splitlines()
    assert cause in line
    assert "rebuild it" in line
