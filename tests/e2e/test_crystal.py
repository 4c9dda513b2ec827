"""Unmodified Crystal programs, checked against their own counts and clocks."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from bounds import at_most
from c_targets import MS
from crystal_builds import FORMS, LATER_FORMS, LOADS, build, build_form, output_of
from harness import Profiler, Reports, named, need, run
from profiles import Folded
from pytest import approx
from screens import Screen

each_form = pytest.mark.parametrize("form", [*FORMS, *LATER_FORMS])
WAITS = {"sleeper": "timer", "receiver": "channel", "locker": "lock", "reader": "io"}
PARKED = {"on channel": "channel", "on select": "channel", "on timer": "timer"}
PARKED |= {"on lock": "lock", "on io": "io", "for ever": "other"}


@pytest.fixture
def measure(crystal, attach):
    """Runs a load under fiberprof, and returns the load's own counts and the summary."""

    def measure_load(form, load, amount, *args, mode="exact"):
        target = crystal(form)
        profiler = attach(target.pid, "-i", 0, *args, mode=mode)
        counts = target.run(load, amount)
        return counts, profiler.interrupt().summary

    return measure_load


def heavy_share(values):
    return values["heavy"] / (values["heavy"] + values["light"])


def cpu_by_group(summary):
    return {group["name"]: group["cpu_ns"] for group in summary["groups"]}


def kinds_found(summary, subject):
    return {finding["kind"] for finding in summary["findings"] if finding["subject"] == subject}


def fibers_of(target):
    done = run("dump", "-p", target.pid, "--format", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.quiet
@each_form
def test_slices_waits_and_the_split_equal_the_programs_own(form, crystal, attach):
    target = crystal(form)
    profiler = attach(target.pid, "-i", 0)
    slices, spent = target.run("waits", 50), target.run("split", 1000)
    summary = profiler.interrupt().summary

    assert summary["runtime"] == "crystal"
    assert summary["quality"]["lost"] == 0
    assert {name: named(summary["groups"], name)["slices"] for name in slices} == slices
    for name, cause in WAITS.items():
        group = named(summary["groups"], name)
        assert group["parked_by"][cause] > 0
        assert group["parked_by"][cause] + group["parked_by"]["gc"] == group["parked_ns"]
    yielder = named(summary["groups"], "yielder")
    assert yielder["fibers"] == 4
    assert yielder["queued_ns"] > 0
    assert yielder["parked_ns"] == yielder["parked_by"]["gc"]
    assert {fiber["state"] for fiber in summary["fibers"] if fiber["name"] in slices} == {"done"}
    assert heavy_share(spent) == approx(0.75, abs=0.02)
    assert heavy_share(cpu_by_group(summary)) == approx(heavy_share(spent), abs=0.03)


@pytest.mark.quiet
@pytest.mark.parametrize(
    ("form", "mode"),
    [
        ("release", "sample"),
        ("debug-mt", "auto"),
        ("1.21-release", "sample"),
        ("1.21-debug", "auto"),
    ],
)
def test_samples_give_the_split(form, mode, measure):
    spent, summary = measure(form, "split", 1000, "-F", 4999, mode=mode)

    assert heavy_share(cpu_by_group(summary)) == approx(heavy_share(spent), abs=0.03)


@pytest.mark.parametrize(
    ("form", "mode"),
    [
        ("debug", "exact"),
        ("release-mt", "exact"),
        ("release", "sample"),
        ("1.21-release", "sample"),
        ("1.21-release-without-mt", "exact"),
        ("1.21-release-without-mt", "sample"),
    ],
)
def test_a_fiber_that_only_sleeps_has_almost_no_run_time(form, mode, measure):
    # At the rate that the budget allows, one sample would stand for more than the bound.
    rate = ("-F", 4999) if mode == "sample" else ()
    slept, summary = measure(form, "nap", 500, *rate, mode=mode)
    napper = named(summary["groups"], "napper")

    assert at_most(napper, "cpu_ns") + napper["blocked_ns"] < slept["napper"] / 100
    assert napper["parked_by"]["timer"] > 0
    if mode == "exact":
        assert napper["slices"] == 6
        assert napper["parked_ns"] + napper["queued_ns"] == approx(slept["napper"], rel=0.1)


@each_form
def test_collections_equal_libgcs_count(form, measure):
    counts, summary = measure(form, "collect", 5)

    assert counts["collections"] > 5
    assert summary["gc"]["cycles"] == summary["gc"]["pauses"] == counts["collections"]
    assert 0 < summary["gc"]["mark_ns"] <= summary["gc"]["pause_ns"]


@pytest.mark.parametrize("interval", [0, "50ms"])
def test_a_listed_fiber_has_no_time_before_it_is_spawned(interval, crystal, attach):
    target = crystal("release")
    count = target.run("prepare", 3)["count"]
    profiler = attach(target.pid, "-i", interval)
    target.run("nap", 200)
    target.run("release", count)
    group = named(profiler.interrupt().summary["groups"], "prepared")

    assert group["fibers"] == group["slices"] == count
    assert group["parked_by"]["other"] == 0


@pytest.mark.parametrize("form", ["release", "1.21-release"])
def test_a_reused_address_is_a_new_fiber(form, measure):
    counts, summary = measure(form, "churn", 6)

    assert counts["addresses"] < counts["fibers"]
    for name in ("even", "odd"):
        group = named(summary["groups"], name)
        assert (group["fibers"], group["slices"]) == (counts["fibers"] // 2, counts["fibers"])


@pytest.mark.parametrize("form", ["debug", "release", "1.21-debug", "1.21-release"])
def test_a_fiber_with_no_name_goes_by_its_spawn_site(form, measure):
    counts, summary = measure(form, "nameless", 7)

    assert named(summary["groups"], f"loads.cr:{counts['line']}")["fibers"] == 7


@pytest.mark.parametrize("form", ["1.14-release", "1.21-debug"])
def test_a_fiber_of_a_wait_group_goes_by_the_programs_own_block(form, measure):
    counts, summary = measure(form, "grouped", 7)

    assert named(summary["groups"], f"later_loads.cr:{counts['line']}")["fibers"] == 7


@pytest.mark.parametrize("form", ["release", "1.21-release"])
def test_a_sleep_outside_the_event_loop_is_a_finding(form, measure):
    slept, summary = measure(form, "block", 300)

    assert named(summary["groups"], "blocker")["blocked_ns"] >= 0.95 * slept["blocker"]
    assert "blocking_in_fiber" in kinds_found(summary, "blocker")


@pytest.mark.parametrize("mode", ["exact", "sample"])
@pytest.mark.parametrize("form", ["release", "1.21-release"])
def test_a_fiber_that_never_yields_is_a_finding_and_starves_its_queue(form, mode, crystal):
    target = crystal(form)
    target.run("hog", 5)
    done = run("-p", target.pid, "--mode", mode, "-d", 0.6, "--format", "json")
    summary = Reports(done.stdout).summary

    assert "long_slice" in kinds_found(summary, "hog")
    starved = named(summary["groups"], "starved")
    assert starved["queued_ns"] == approx(5 * summary["duration_ns"], rel=0.3)
    assert summary["workers"][0]["queue_len"] == 5


@pytest.mark.parametrize("form", ["release", "1.21-release"])
def test_fibers_that_only_wake_each_other_are_not_taken_for_one_long_slice(form, measure):
    counts, summary = measure(form, "rally", 700, "--threshold", "long_slice=6ms", mode="sample")

    assert counts["rounds"] > 5000
    assert named(summary["groups"], "server")["cpu_ns"] > 300 * MS
    assert "long_slice" not in kinds_found(summary, "server")


@pytest.mark.parametrize(
    ("form", "mode"),
    [
        ("release", "exact"),
        ("debug-mt", "sample"),
        ("1.14-release", "auto"),
        ("1.21-release", "sample"),
        ("1.21-release-without-mt", "sample"),
    ],
)
def test_waits_that_began_earlier_are_read_from_the_list(form, mode, crystal):
    target = crystal(form)
    target.run("park", 40)
    done = run("-p", target.pid, "--mode", mode, "-d", 1.2, "--top", 0, "--format", "json")
    summary = Reports(done.stdout).summary

    for name, cause in PARKED.items():
        group = named(summary["groups"], name)
        assert group["parked_by"][cause] == group["parked_ns"] > 0, name
    crowd, single = (named(summary["groups"], name) for name in ("on channel", "on timer"))
    assert crowd["parked_ns"] == approx(40 * single["parked_ns"], rel=0.01)


@each_form
def test_a_dump_shows_where_each_fiber_waits(form, crystal):
    target = crystal(form)
    target.run("park", 3)
    dump = fibers_of(target)
    waits = {(fiber["name"], fiber["wait"]) for fiber in dump["fibers"] if fiber["name"] in PARKED}
    crowd = [fiber for fiber in dump["fibers"] if fiber["name"] == "on channel"]

    assert dump["complete"]
    assert waits == set(PARKED.items())
    assert len(crowd) == 3
    for fiber in crowd:
        calls = [frame["function"] for frame in fiber["stack"]]
        assert calls[calls.index("stuck_on_channel") - 1] == "Channel(Nil)#receive"
        assert "Fiber#run" in calls


@pytest.mark.parametrize("form", ["release", "1.21-release"])
def test_a_dump_shows_the_running_fiber_and_its_queue(form, crystal):
    target = crystal(form)
    hog = str(target.run("hog", 4)["fiber"])
    dump = fibers_of(target)
    starved = [fiber for fiber in dump["fibers"] if fiber["name"] == "starved"]

    assert named(dump["fibers"], "hog")["state"] == "running"
    assert [fiber["state"] for fiber in starved] == ["queued"] * 4
    assert [worker["fiber"] for worker in dump["workers"]] == [hog]
    assert set(dump["workers"][0]["queue"]) == {fiber["id"] for fiber in starved}


@pytest.mark.parametrize("form", ["release", "1.14-release", "1.21-release"])
def test_a_profile_has_crystals_frames(form, crystal, children):
    target = crystal(form)
    children.append(Profiler("profile", "-p", target.pid, "-F", 4999, "--format", "folded"))
    spent = target.run("split", 800)
    stacks = Folded(children[-1].stop()[0])
    sampled = {name: stacks.ns(f"{name}_work", "burn") for name in spent}

    assert heavy_share(sampled) == approx(heavy_share(spent), abs=0.03)
    assert stacks.ns("heavy", "Fiber#run") >= sampled["heavy"] > 0.8 * spent["heavy"]


@pytest.mark.parametrize("form", ["1.14-debug", "1.21-release"])
def test_an_off_cpu_profile_has_the_fiber_that_blocks(form, crystal, children):
    target = crystal(form)
    children.append(Profiler("profile", "--off-cpu", "-p", target.pid, "--format", "folded"))
    slept = target.run("block", 200)
    stacks = Folded(children[-1].stop()[0])

    assert stacks.ns("blocker") >= 0.95 * slept["blocker"]
    assert stacks.ns("usleep") >= 0.95 * slept["blocker"]


@pytest.mark.parametrize("form", ["debug", "1.14-debug", "1.21-debug"])
def test_a_parked_profile_has_the_fiber_that_runs_the_event_loop_too(form, crystal):
    target = crystal(form)
    target.run("park", 3)
    stacks = Folded(
        run("profile", "--parked", "-p", target.pid, "-d", 0.4, "--format=folded").stdout
    )

    assert stacks.ns("stuck_on_channel") == approx(3 * stacks.ns("on timer"), rel=0.01)
    assert stacks.ns("IO::FileDescriptor#unbuffered_read") > stacks.ns("on timer") > 0
    assert stacks.ns("__crystal_main", "gets") > 0


@pytest.mark.parametrize(
    ("form", "first"), [("release-mt", "Signal Loop"), ("1.21-release", "signal-loop")]
)
def test_a_command_is_measured_from_its_first_fiber(form, first, tmp_path):
    report = tmp_path / "report.json"
    options = ("--mode", "exact", "--format", "json", "--top", 0, "-o", report)
    done = run(*options, "--", build_form(form), input="waits 20\n")
    groups = Reports(report.read_text()).summary["groups"]

    assert done.returncode == 0, done.stderr
    slices = json.loads(done.stdout.splitlines()[-1])
    assert {name: named(groups, name)["slices"] for name in slices} == slices
    assert named(groups, first)["slices"] >= 1


@pytest.mark.parametrize(
    ("version", "flags"),
    [(None, ()), (None, ("--release", "--no-debug")), ("1.21", ("--release",))],
    ids=["debug", "release", "1.21-release"],
)
def test_a_stripped_program_has_its_slices_and_no_guessed_waits(
    version, flags, tmp_path, crystal, attach
):
    output_of(need("strip"), "-o", tmp_path / "stripped", build(*flags, version=version))
    target = crystal(program=tmp_path / "stripped")
    profiler = attach(target.pid, "-i", 0)
    slices = target.run("waits", 20)
    groups = profiler.interrupt().summary["groups"]

    assert {name: named(groups, name)["slices"] for name in slices} == slices
    assert named(groups, "yielder")["parked_ns"] is None


def altered(tmp_path, form, old, new):
    original, changed = build_form(form), tmp_path / "changed"
    assert old in original.read_bytes()
    shutil.copy(original, changed)
    changed.write_bytes(original.read_bytes().replace(old, new))
    return changed


def has_been_probed(pid, program):
    """A probe gives the process its own copy of a page of code."""
    areas = Path(f"/proc/{pid}/smaps").read_text()
    return int(re.search(rf" r-xp .* {program}\n(?:.*\n)*?Anonymous: +(\d+)", areas)[1]) > 0


def test_a_later_release_is_measured_after_a_notice(tmp_path):
    program = altered(tmp_path, "1.21-release", b"Crystal 1.21.0", b"Crystal 1.35.2")
    report = tmp_path / "report.json"
    options = ("--mode", "exact", "--format", "json", "--top", 0, "-o", report)
    done = run(*options, "--", program, input="waits 20\n")
    groups = Reports(report.read_text()).summary["groups"]
    known = run(*options, "--", build_form("1.21-release"), input="")

    assert done.returncode == known.returncode == 0, done.stderr
    assert done.stderr.count("crystal 1.35.2 is newer than this fiberprof knows (1.21)") == 1
    assert "newer" not in known.stderr
    slices = json.loads(done.stdout.splitlines()[-1])
    assert {name: named(groups, name)["slices"] for name in slices} == slices


# No change alters what the loads do. The last swaps two stores of Fiber.swapcontext.
@pytest.mark.parametrize(
    ("form", "old", "new", "check"),
    [
        ("debug", b"in spawn(name: ", b"in fiber(name: ", "Fiber#run"),
        ("1.21-debug", b"in spawn(name: ", b"in fiber(name: ", "Fiber#run"),
        (
            "1.21-release",
            bytes.fromhex("488927 c7470801000000"),
            bytes.fromhex("c7470801000000 488927"),
            "Fiber::Context",
        ),
    ],
    ids=["1.6", "1.21-run", "1.21-context"],
)
def test_a_layout_that_fails_a_check_is_refused(form, old, new, check, tmp_path, crystal):
    program = altered(tmp_path, form, old, new)
    target = crystal(program=program)
    done = run("-p", target.pid, "--mode", "exact", "-d", 0.1)

    assert done.returncode == 5
    assert re.search(rf"cannot verify the layout of Crystal.* {program}: .* {check};", done.stderr)
    assert not has_been_probed(target.pid, program)
    assert target.run("waits", 2)["sleeper"] == 3


@pytest.mark.parametrize("version", [None, "1.21"])
def test_a_server_under_load_is_sampled_and_probed_in_bursts(version, start, attach):
    server = start(build(source=LOADS.with_name("server.cr"), version=version))
    url = f"http://127.0.0.1:{int(server.line())}/"
    profiler = attach(server.pid, "-i", 0, mode="auto")
    load = [need("wrk"), "--threads=1", "--connections=16", "--duration=2s", url]
    said = subprocess.run(load, capture_output=True, text=True, check=True).stdout
    summary = profiler.interrupt().summary
    server.tell()

    assert "errors" not in said
    assert int(server.line()) >= int(re.search(r"(\d+) requests in", said)[1]) > 0
    assert summary["quality"]["effective_mode"] in ("burst", "mixed")
    handlers = summary["groups"][0]
    assert handlers["name"] == "HTTP::Server#handle_client"
    assert handlers["cpu_ns"] > 0.9 * summary["totals"]["cpu_ns"]
    assert at_most(handlers, "parked_by.io") > 0
    assert named(summary["groups"], "HTTP::Server#listen")["parked_by"]["io"] > 0
    assert [worker["tid"] for worker in summary["workers"]] == [server.pid]


def test_top_shows_its_groups(crystal, children):
    target = crystal("release")
    target.run("hog", 2)
    children.append(Screen("top", "-i", "100ms", "-p", target.pid))

    assert re.search(r"^starved +~?2 ", children[-1].until("^starved "), re.MULTILINE)


def test_list_names_it(crystal):
    target = crystal("release")

    assert re.search(rf"^ *{target.pid} .*crystal", run("list").stdout, re.MULTILINE)


def test_check_promises_the_polls_of_the_event_loop_and_no_parks(crystal):
    checked = run("check", "-p", crystal("release").pid).stdout

    assert re.search(r"ok +polls", checked)
    assert re.search(r"warn +workers +their parks will be null", checked)
