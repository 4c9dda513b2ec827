"""Runtimes that fire the USDT probes, held against their own counts and clocks."""

import json
from urllib.parse import quote

import pytest
from c_targets import (
    CHANNEL,
    EXIT,
    IO,
    LOCK,
    MS,
    PARKED,
    PREEMPTED,
    TIMER,
    YIELD,
    build,
    by_id,
    perform,
    play,
    start_demo,
    wait_until,
)
from harness import DEMO, Reports, named, need, run

LIBRARY = ["-shared", "-fPIC"]


@pytest.fixture
def start_puppet(start, tmp_path, puppet_program):
    """Starts puppet.c, built with any further arguments, and waits until it is in main."""

    def start_built(*args):
        built = args and build(tmp_path / "puppet", "-rdynamic", "puppet.c", *args)
        puppet = start(built or puppet_program)
        perform(puppet, "spin 0")
        return puppet

    return start_built


@pytest.fixture
def observe(start_puppet, attach):
    """The summary of a script, and what the puppet printed."""

    def observe_script(script, *args):
        puppet = start_puppet(*args)
        profiler = attach(puppet.pid)
        printed = perform(puppet, script)
        return profiler.interrupt().summary, printed

    return observe_script


def profile_demo(start, attach, *args):
    demo = start_demo(start, *args)
    profiler = attach(demo.pid)
    own = play(demo)
    return profiler.interrupt().summary, own


def test_counts_equal_the_demos_own_for_every_fiber_and_worker(start, attach):
    groups = ["--group=ring:3:50:channel", "--group=naps:9:100:sleep=2000", "--group=a:1:9:respawn"]
    summary, own = profile_demo(start, attach, "--rounds=1000", *groups)

    assert sum(fiber["steals"] for fiber in own["fibers"]) > 0
    keys = ("name", "slices", "steals", "migrations")
    assert by_id(summary, *keys) == by_id(own, *keys)
    assert summary["quality"]["lost"] == 0
    workers = {worker["tid"]: worker for worker in summary["workers"]}
    for counts in own["workers"]:
        assert {key: workers[counts["tid"]][key] for key in counts} == counts


def test_times_match_the_demos_own_for_slices_of_1_ms(start, attach):
    groups = ["--group=busy:3:1000:yield", "--group=naps:3:1000:sleep=5000"]
    summary, own = profile_demo(start, attach, "--workers=1", "--rounds=200", *groups)

    # The demo reads its clock beside each probe, and can lose the CPU between the two.
    for name in ("busy", "naps"):
        for key, tolerance in (("run_ns", 0.02), ("queued_ns", 0.05), ("parked_ns", 0.05)):
            expected = sum(fiber[key] for fiber in own["fibers"] if fiber["name"] == name)
            assert named(summary["groups"], name)[key] == pytest.approx(
                expected, rel=tolerance, abs=10 * MS
            )


def test_ten_thousand_finished_fibers_are_all_in_the_summary(start, attach):
    summary, own = profile_demo(start, attach, "--rounds=2", "--group=crowd:10000:0:yield")
    assert len(own["fibers"]) == named(summary["groups"], "crowd")["fibers"] == 10_000
    assert by_id(summary, "slices") == by_id(own, "slices")
    assert {fiber["state"] for fiber in summary["fibers"]} == {"done"}


@pytest.mark.quick
def test_a_command_is_counted_from_its_first_fiber(tmp_path):
    options = ["--mode=exact", "--format=json", "--top=0", "-o", tmp_path / "report"]
    done = run(*options, "--", DEMO, "--json", "--rounds=20", "--group=a:5:0:yield")
    assert done.returncode == 0, done.stderr
    summary = Reports((tmp_path / "report").read_text()).summary
    assert by_id(summary, "slices") == by_id(json.loads(done.stdout), "slices")


def test_with_only_run_and_stop_the_other_columns_are_null(observe):
    script = f"time; run 1 a; spin 20; stop 1 {IO}; run 1 a; stop 1 {EXIT}; time"
    summary, (before, after) = observe(script, "-DBARE")
    group = named(summary["groups"], "a")
    assert group["slices"] == 2
    assert 20 * MS <= group["run_ns"] <= after - before
    assert [group[key] for key in ("steals", "queued_ns", "parked_ns")] == [None] * 3
    (worker,) = summary["workers"]
    assert [worker[key] for key in ("parks", "io_polls", "handoffs", "queue_len")] == [None] * 4


@pytest.mark.parametrize("place", ["executable", "linked", "loaded later"])
def test_semaphores_are_raised_while_attached_wherever_the_probes_are(
    start_puppet, attach, tmp_path, place
):
    library = build(tmp_path / "guarded.so", *LIBRARY, "guarded.c")
    args = {
        "executable": ["-DNO_PROBES", "-no-pie", "guarded.c"],
        "linked": ["-DNO_PROBES", "-Wl,--no-as-needed", library],
        "loaded later": [],
    }
    puppet = start_puppet(*args[place])
    file = "" if place == "executable" else library

    profiler = attach(puppet.pid)
    wait_until(lambda: perform(puppet, f"call 0 listeners {file}") == [2])
    perform(puppet, f"call 37 guarded_slices {file}")
    assert named(profiler.interrupt().summary["groups"], "guarded")["slices"] == 37
    wait_until(lambda: perform(puppet, f"call 0 listeners {file}") == [0])


def test_semaphores_are_lowered_after_kill_9(start_puppet, attach):
    puppet = start_puppet("-DNO_PROBES", "guarded.c")
    profiler = attach(puppet.pid)
    assert perform(puppet, "call 0 listeners") == [2]

    profiler.end()

    wait_until(lambda: perform(puppet, "call 0 listeners") == [0])


def test_the_header_works_in_a_library_that_was_loaded_with_dlopen(start_puppet, attach, tmp_path):
    library = build(tmp_path / "library.so", *LIBRARY, "header/library.c")
    one_slice = f"call 3 library_run {library}; call 3 library_stop {library}"
    puppet = start_puppet()
    perform(puppet, one_slice)
    profiler = attach(puppet.pid)
    perform(puppet, f"{one_slice}; {one_slice}")
    assert by_id(profiler.interrupt().summary, "name", "slices") == {"3": ["library", 2]}


def test_the_note_of_a_discarded_function_is_passed_over(observe):
    need("ld.lld")
    flags = ["-fuse-ld=lld", "-ffunction-sections", "-fvisibility=hidden", "-Wl,--gc-sections"]
    summary, _ = observe(f"run 1 a; stop 1 {EXIT}", *flags, "header/unused.c")
    assert by_id(summary, "slices") == {"1": [1]}


@pytest.mark.parametrize("flag", ["-pie", "-no-pie"])
def test_operands_are_read_in_every_form(observe, flag):
    summary, _ = observe("call 0 odd_slices", "-DNO_PROBES", flag, "operands.c")
    assert by_id(summary, "slices") == {str(n): [1] for n in (*range(101, 108), 2**64 - 1)}


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("-DFAULT=8@%%xmm0 8@$0", ["8@%xmm0", "fiberprof:run", "/puppet", "probes.h"]),
        ("-DFAULT=8@gone(%%rip) 8@$0", ["8@gone(%rip)", "symbol table"]),
        ("-DFAULT=8@%%rax", ["too few operands", "run(fiber, name)"]),
        ("-DNO_STOP", ["no stop probe"]),
    ],
)
def test_probes_that_cannot_be_used_are_refused_in_one_line(start_puppet, flag, words):
    done = run("-p", start_puppet("-DNO_PROBES", flag, "operands.c").pid, "-d", "100ms")
    assert (done.returncode, done.stdout) == (5, "")
    (line,) = done.stderr.splitlines()
    assert [word for word in words if word not in line] == []


def test_a_site_that_is_not_a_nop_is_refused(start, tmp_path):
    program = build(tmp_path / "puppet", "puppet.c", "-DNO_PROBES", "operands.c")
    # The nop after "mov $0xff,%eax" becomes another harmless instruction.
    before, after = b"\xb8\xff\0\0\0\x90", b"\xb8\xff\0\0\0\xfc"
    assert program.read_bytes().count(before) == 1
    program.write_bytes(program.read_bytes().replace(before, after))
    done = run("-p", start(program).pid, "-d", "100ms")
    assert done.returncode == 5
    assert "not on a one-byte nop" in done.stderr


def slices_named(*names):
    return ";".join(f"run {n} {name}; stop {n} {EXIT}" for n, name in enumerate(names, 1))


def test_null_and_unreadable_names_make_one_unnamed_group(observe):
    summary, _ = observe(slices_named("@null", "@wild", "named"))
    names = by_id(summary, "name")
    assert names["1"] == names["2"] != names["3"]
    assert named(summary["groups"], names["1"][0])["slices"] == 2


def test_a_name_that_is_not_resident_yet_joins_its_group(observe):
    summary, _ = observe(slices_named("@cold", "cold"))
    assert named(summary["groups"], "cold")["slices"] == 2


def test_hostile_names_come_through_json_as_data(observe):
    names = ['a"b\\c,d', "line\nbreak", "\x1b[2J", "=cmd()", "%n%s", "żółć"]
    summary, _ = observe(slices_named(*map(quote, names), "bad%FF%C0", "x" * 1000))
    *plain, invalid, long = (name for _, (name,) in sorted(by_id(summary, "name").items()))
    assert plain == names
    assert invalid == "bad\ufffd\ufffd"
    assert long == "x" * 95


def test_a_reused_id_starts_a_new_row(observe):
    summary, _ = observe(f"run 7 a; stop 7 {YIELD}; run 7 a; stop 7 {EXIT}; run 7 b; stop 7 {IO}")
    rows = sorted((f["id"], f["name"], f["slices"], f["state"]) for f in summary["fibers"])
    assert rows == [("7", "a", 2, "done"), ("7", "b", 1, "parked")]


def test_a_nested_slice_suspends_the_outer_one(observe):
    summary, (before, inner_began, inner_ended, after) = observe(
        f"time; run 1 outer; spin 10; nest 2 inner; time; spin 50; time; stop 2 {EXIT};"
        f"spin 10; stop 1 {EXIT}; time"
    )
    outer, inner = named(summary["groups"], "outer"), named(summary["groups"], "inner")
    assert outer["slices"] == inner["slices"] == 1
    assert inner["run_ns"] >= inner_ended - inner_began
    assert 20 * MS <= outer["run_ns"] <= (after - before) - (inner_ended - inner_began)


def test_a_fiber_made_ready_before_it_stops_is_queued_not_parked(observe):
    summary, _ = observe(f"run 1 a; ready 1; stop 1 {LOCK}; spin 20; run 1 a; stop 1 {EXIT}")
    group = named(summary["groups"], "a")
    assert group["queued_ns"] >= 20 * MS
    assert group["parked_ns"] == 0


def test_each_reason_to_stop_has_its_own_column(observe):
    keys = {
        IO: "io",
        TIMER: "timer",
        LOCK: "lock",
        CHANNEL: "channel",
        PARKED: "other",
        99: "other",
    }
    waits = [
        f"run {n} {n}; stop {n} {n}; spin 5; ready {n}; run {n} {n}; stop {n} {EXIT}" for n in keys
    ]
    summary, _ = observe(";".join([*waits, f"run 1 cut; stop 1 {PREEMPTED}"]))
    for reason, key in keys.items():
        group = named(summary["groups"], str(reason))
        assert group["parked_by"][key] == group["parked_ns"] >= 5 * MS
    assert named(summary["groups"], "cut")["preemptions"] == summary["totals"]["preemptions"] == 1


def test_each_state_of_a_worker_has_its_own_column(observe):
    states = [0, 1, 2, 2, 3, 3, 3, 4, 4, 4, 4, 99]
    summary, _ = observe(";".join(["worker 0 12", *(f"worker {state} -1" for state in states)]))
    (worker,) = summary["workers"]
    keys = ("parks", "io_polls", "external_polls", "handoffs", "queue_len")
    assert [worker[key] for key in keys] == [1, 2, 3, 4, 12]
