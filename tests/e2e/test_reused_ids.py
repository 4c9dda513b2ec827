"""A fiber that gets a finished one's id is a new fiber, in every mode and command."""

import json
from collections import Counter

import pytest
from bounds import at_least, at_most
from c_targets import PARKED, YIELD, build, perform
from harness import Profiler, named, run
from invariants import assert_reports_hold
from profiles import Folded
from pytest import approx

NAMES = ("first", "second")
# About 800 samples, so a share of a half has a standard deviation of 0.018.
SAMPLED = ["-F", 1999]
FIBERS, SHARE_ERROR = 20_000, 0.09


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("recycler") / "recycler", "recycler.c")


@pytest.fixture
def recycler(start, program):
    def start_recycler(*variations):
        target = start(program, *variations)
        assert target.line() == "ready\n"
        return target

    return start_recycler


def play(target, fibers):
    target.tell(fibers)
    return json.loads(target.line())


def share(pair):
    first, second = pair
    return first / (first + second)


def sums(rows, metric, names=NAMES):
    return [sum(row[metric] or 0 for row in rows if row["name"] == name) for name in names]


@pytest.mark.parametrize(
    ("mode", "variations"),
    [
        ("auto", "spawn"),
        ("auto", "no-exit buffer"),
        ("sample", "spawn buffer"),
        ("sample", "unnamed"),
    ],
)
def test_samples_go_to_the_name_that_the_id_has_then(recycler, attach, mode, variations):
    target = recycler(*variations.split())
    profiler = attach(target.pid, *SAMPLED, mode=mode)
    own = play(target, FIBERS)

    reports = profiler.interrupt()

    names = ("first", None) if variations == "unnamed" else NAMES
    assert reports.summary["quality"]["effective_mode"] != "exact"
    # A fiber lives for one sample at most, which gives it only bounds.
    fibers = [{**row, "cpu_ns": at_most(row, "cpu_ns")} for row in reports.summary["fibers"]]
    for rows in (reports.summary["groups"], fibers):
        assert share(sums(rows, "cpu_ns", names)) == approx(share(own["cpu_ns"]), abs=SHARE_ERROR)
    assert_reports_hold(reports)


@pytest.mark.parametrize("variations", ["spawn", "buffer", "no-exit buffer"])
def test_exact_mode_counts_each_slice_under_its_own_name(recycler, attach, variations):
    target = recycler(*variations.split())
    profiler = attach(target.pid)
    own = play(target, 500)

    reports = profiler.interrupt()

    for rows in ("groups", "fibers"):
        assert sums(reports.summary[rows], "slices") == own["fibers"]
    assert_reports_hold(reports)


def test_gaps_and_steals_do_not_go_to_an_earlier_fibers_group(recycler, attach):
    target = recycler("nap", "steal")
    profiler = attach(target.pid, "--budget", 5, mode="auto")
    play(target, FIBERS)

    summary = profiler.interrupt().summary

    first, second = (named(summary["groups"], name) for name in NAMES)
    assert summary["quality"]["effective_mode"] != "exact"
    assert first["blocked_ns"] < second["blocked_ns"] / 10
    # One can come before any id has been seen in two groups.
    assert second["steals"] < summary["totals"]["steals"] / 20


def test_a_name_that_was_not_resident_at_first_is_no_new_fiber(puppet, attach):
    profiler = attach(puppet.pid, "-i", "10ms")
    perform(puppet, f"run 1 @cold; stop 1 {YIELD}")
    while not json.loads(profiler.line())["groups"]:
        pass
    perform(puppet, f"run 1 @same; stop 1 {PARKED}")

    fibers = profiler.interrupt().summary["fibers"]

    assert [(fiber["name"], fiber["slices"]) for fiber in fibers] == [("cold", 2)]


def test_a_name_found_in_memory_is_read_then_and_not_kept_by_its_address(puppet, attach):
    perform(puppet, "run 1 before")
    profiler = attach(puppet.pid, mode="sample")
    perform(puppet, f"spin 50; stop 1 {PARKED}; run 1 @over; spin 100")

    groups = profiler.interrupt().summary["groups"]

    before, over = sums(groups, "cpu_ns", ("before", "over"))
    assert min(before, over) > 0


def test_crystal_gives_a_reused_address_a_new_row_when_it_is_only_sampled(crystal, attach):
    target = crystal("release")
    profiler = attach(target.pid, *SAMPLED, mode="sample")
    own = target.run("recycle", 12)

    summary = profiler.interrupt().summary

    assert own["addresses"] < own["fibers"]
    for name in ("even", "odd"):
        rows = [fiber for fiber in summary["fibers"] if fiber["name"] == name]
        group = named(summary["groups"], name)
        low, high = (sum(bound(row, "cpu_ns") for row in rows) for bound in (at_least, at_most))
        assert low <= group["cpu_ns"] <= high
        assert group["fibers"] is not None


def test_a_profile_goes_by_the_name_at_each_sample(recycler, children):
    target = recycler("buffer")
    children.append(profiler := Profiler("profile", "-p", target.pid, *SAMPLED, "--format=folded"))
    own = play(target, FIBERS)

    folded = Folded(*profiler.stop())

    assert share(map(folded.ns, NAMES)) == approx(share(own["cpu_ns"]), abs=SHARE_ERROR)


def test_a_dump_lists_the_fiber_that_has_the_id_now(puppet, children):
    children.append(dump := Profiler("dump", "-p", puppet.pid, "-d", 50, "--format=json"))
    perform(puppet, f"run 7 old; stop 7 {PARKED}; run 7 new; stop 7 {PARKED}")

    fibers = json.loads(dump.stop()[0])["fibers"]

    assert [(fiber["id"], fiber["name"]) for fiber in fibers] == [("7", "new")]


def stats_by_fiber(path, **options):
    done = run("stats", path, "--by=fiber", "--top=0", "--format=json", **options)
    return [fiber for fiber in json.loads(done.stdout)["fibers"] if fiber["id"]]


@pytest.mark.parametrize("variations", ["spawn", "buffer"])
def test_stats_of_a_trace_have_a_row_for_each_fiber(recycler, children, tmp_path, variations):
    target = recycler(variations)
    children.append(tracer := Profiler("trace", "-p", target.pid, "-o", tmp_path / "trace"))
    own = play(target, 300)
    tracer.stop()

    fibers = stats_by_fiber(tmp_path / "trace")

    assert Counter(fiber["name"] for fiber in fibers) == dict(zip(NAMES, own["fibers"]))
    assert {fiber["events"]["sched.run"]["count"] for fiber in fibers} == {1}


def test_stats_tell_fibers_apart_by_exits_spawns_and_names():
    lines = [
        "sched.ready t=1 fiber=7",
        'sched.run t=2 fiber=7 name="a reason=exit"',
        'sched.stop t=3 fiber=7 reason=exit name="a reason=exit"',
        'cpu.sample t=4 fiber=7 name="a reason=exit"',
        "sched.spawn t=5 fiber=7 name=b",
        "sched.run t=6 fiber=7 name=b",
        "sched.run t=7 fiber=7 name=b",
        "sched.spawn t=8 fiber=7 name=b",
        "sched.run t=9 fiber=7 name=c",
        "os.gap t=10 d=1 fiber=7",
    ]

    fibers = stats_by_fiber("-", input="".join(f"{line}\n" for line in lines))

    counts = [(f["name"], sum(op["count"] for op in f["events"].values())) for f in fibers]
    assert counts == [("a reason=exit", 4), ("b", 3), ("c", 2), ("b", 1)]
