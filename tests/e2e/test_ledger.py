"""What holds for every runtime: percentiles, full tables, sums, exec, and our own sudden end."""

import json
import signal

import pytest
from bounds import at_least
from c_targets import EXIT, YIELD, build, by_id, perform, play, start_demo, wait_until
from harness import DEMO, named
from invariants import assert_row_adds_up


def code_of(pid):
    """The bytes of the program's code, as the process has them."""
    with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb") as memory:
        span = next(line.split()[0] for line in maps if " r-xp " in line)
        first, last = (int(address, 16) for address in span.split("-"))
        memory.seek(first)
        return memory.read(last - first)


@pytest.mark.quiet
def test_percentiles_are_within_a_tenth_of_the_targets_own(puppet, attach):
    profiler = attach(puppet.pid)
    # Printing a time wakes its reader, which may take the CPU: both clocks must see that alike.
    one = f"run 1 a; time; spin {{}}; stop 1 {YIELD}; time"
    times = perform(puppet, ";".join(one.format(ms) for ms in [3] * 60 + [7] * 36 + [40] * 4))

    lengths = sorted(after - before for before, after in zip(times[::2], times[1::2]))
    group = named(profiler.interrupt().summary["groups"], "a")
    assert group["slice_p50_ns"] == pytest.approx(lengths[49], rel=0.1)
    assert group["slice_p99_ns"] == pytest.approx(lengths[98], rel=0.1)
    assert group["slice_max_ns"] == pytest.approx(lengths[99], rel=0.1)


def test_names_beyond_the_group_table_go_to_other_and_are_counted(puppet, attach):
    profiler = attach(puppet.pid, "-i", 0)
    for first in range(1, 5001, 500):
        fibers = range(first, first + 500)
        perform(puppet, ";".join(f"run {n} name{n}; stop {n} {EXIT}" for n in fibers))

    summary = profiler.interrupt().summary
    other = named(summary["groups"], "(other)")
    assert summary["totals"]["slices"] == summary["totals"]["fibers"] == 5000
    assert (
        other["slices"] == summary["quality"]["ungrouped_fibers"] == 5001 - len(summary["groups"])
    )


def test_fibers_beyond_the_rows_still_count_in_their_group(start, attach):
    demo = start_demo(start, "--rounds=60000", "--group=brief:1:0:respawn")
    profiler = attach(demo.pid, "-i", 0)
    own = play(demo)

    summary = profiler.interrupt().summary
    brief = named(summary["groups"], "brief")
    assert brief["fibers"] == len(own["fibers"]) >= 60000
    assert brief["slices"] == sum(fiber["slices"] for fiber in own["fibers"])
    assert summary["fibers_total"] + summary["quality"]["unlisted_fibers"] == brief["fibers"]


WORKER_TIMES = ("run_ns", "scheduler_ns", "idle_ns")


@pytest.mark.parametrize("mode", ["exact", "auto", "sample"])
def test_times_add_up_and_never_exceed_the_wall_clock(start, attach, mode):
    groups = ["--group=a:4:20:yield", "--group=b:2:500:block=3000", "--group=c:3:50:sleep=1000"]
    demo = start(DEMO, "--duration=0", *groups)
    assert demo.line() == "running\n"

    reports = attach(demo.pid, "-i", "300ms", "-d", "1.5s", mode=mode).reports()

    for report in [*reports.intervals, reports.summary]:
        for row in [report["totals"], *report["groups"], *report["fibers"], *report["workers"]]:
            assert_row_adds_up(row)
        for fiber in report["fibers"]:
            life = (fiber[f"{part}_ns"] or 0 for part in ("run", "queued", "parked"))
            assert sum(life) <= report["duration_ns"]
        for worker in report["workers"]:
            assert sum(worker[part] or 0 for part in WORKER_TIMES) <= report["duration_ns"]
    for worker in reports.summary["workers"]:
        whole_ns = sum(worker[part] or at_least(worker, part) for part in WORKER_TIMES)
        assert whole_ns == pytest.approx(reports.summary["duration_ns"], rel=0.2)


def test_a_running_process_is_followed_through_exec(start, attach, tmp_path):
    source = tmp_path / "hop.c"
    source.write_text(
        "#include <fiberprof/probes.h>\n#include <stdio.h>\n#include <unistd.h>\n"
        'int main(int argc, char **argv) { puts("up"); fflush(stdout); char c;'
        ' if (read(0, &c, 1) < argc - argc) return 1; FIBERPROF_RUN(7, "before");'
        " FIBERPROF_STOP(7, 0); return execv(argv[1], argv + 1); }\n"
    )
    options = ["--wait", "--hold", "--json", "--rounds=50", "--group=after:3:10:yield"]
    target = start(build(tmp_path / "hop", source), DEMO, *options)
    assert target.line() == "up\n"
    profiler = attach(target.pid, "-i", "50ms")

    target.tell()
    assert target.line() == "ready\n"
    unprobed = code_of(start_demo(start).pid)
    wait_until(lambda: code_of(target.pid) != unprobed)
    for _ in range(10):
        json.loads(profiler.line())
    own = play(target)

    summary = profiler.interrupt().summary
    assert by_id(summary, "slices") == {"7": [1], **by_id(own, "slices")}
    assert named(summary["fibers"], "before")["state"] == "done"


def test_two_profilers_both_count_rightly_and_a_killed_one_leaves_the_code_as_it_was(start, attach):
    demo = start_demo(start, "--rounds=200", "--group=a:4:10:yield")
    before = code_of(demo.pid)
    first, second, doomed = (attach(demo.pid) for _ in range(3))
    assert code_of(demo.pid) != before
    own = play(demo)

    for profiler in (first, second):
        assert by_id(profiler.interrupt().summary, "slices") == by_id(own, "slices")
    doomed.process.send_signal(signal.SIGKILL)
    wait_until(lambda: code_of(demo.pid) == before)


def test_threads_that_samples_have_no_room_for_are_counted_as_lost(puppet, attach, tmp_path):
    room, threads = 4096, 4300
    library = build(tmp_path / "crowd.so", "-shared", "-fPIC", "crowd.c")
    profiler = attach(puppet.pid, mode="sample")

    assert perform(puppet, f"call {threads} start_threads {library}") == [threads]
    assert profiler.interrupt().summary["quality"]["lost"] > threads - room
