"""Unmodified Crystal programs, checked against their own counts and clocks."""

import json
import re
import shutil
import subprocess

import pytest
from c_targets import MS
from crystal_builds import FORMS, LOADS, build, output_of
from harness import Profiler, Reports, named, need, run
from profiles import Folded
from pytest import approx
from screens import Screen

each_form = pytest.mark.parametrize("form", FORMS)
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
    slices, spent = target.run("waits", 50), target.run("split", 200)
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
@pytest.mark.parametrize(("form", "mode"), [("release", "sample"), ("debug-mt", "auto")])
def test_samples_give_the_split(form, mode, measure):
    spent, summary = measure(form, "split", 1000, "-F", 4999, mode=mode)

    assert heavy_share(cpu_by_group(summary)) == approx(heavy_share(spent), abs=0.03)


@pytest.mark.parametrize(
    ("form", "mode"), [("debug", "exact"), ("release-mt", "exact"), ("release", "sample")]
)
def test_a_fiber_that_only_sleeps_has_almost_no_run_time(form, mode, measure):
    # At the rate that the budget allows, one sample would stand for more than the bound.
    rate = ("-F", 4999) if mode == "sample" else ()
    slept, summary = measure(form, "nap", 500, *rate, mode=mode)
    napper = named(summary["groups"], "napper")

    assert napper["cpu_ns"] + napper["blocked_ns"] < slept["napper"] / 100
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


def test_a_reused_address_is_a_new_fiber(measure):
    counts, summary = measure("release", "churn", 6)

    assert counts["addresses"] < counts["fibers"]
    for name in ("even", "odd"):
        group = named(summary["groups"], name)
        assert (group["fibers"], group["slices"]) == (counts["fibers"] // 2, counts["fibers"])


@pytest.mark.parametrize("form", ["debug", "release"])
def test_a_fiber_with_no_name_goes_by_its_spawn_site(form, measure):
    counts, summary = measure(form, "nameless", 7)

    assert named(summary["groups"], f"loads.cr:{counts['line']}")["fibers"] == 7


def test_a_sleep_outside_the_event_loop_is_a_finding(measure):
    slept, summary = measure("release", "block", 300)

    assert named(summary["groups"], "blocker")["blocked_ns"] >= 0.95 * slept["blocker"]
    assert "blocking_in_fiber" in kinds_found(summary, "blocker")


@pytest.mark.parametrize("mode", ["exact", "sample"])
def test_a_fiber_that_never_yields_is_a_finding_and_starves_its_queue(mode, crystal):
    target = crystal("release")
    target.run("hog", 5)
    done = run("-p", target.pid, "--mode", mode, "-d", 0.6, "--format", "json")
    summary = Reports(done.stdout).summary

    assert "long_slice" in kinds_found(summary, "hog")
    starved = named(summary["groups"], "starved")
    assert starved["queued_ns"] == approx(5 * summary["duration_ns"], rel=0.3)
    assert summary["workers"][0]["queue_len"] == 5


def test_fibers_that_only_wake_each_other_are_not_taken_for_one_long_slice(measure):
    counts, summary = measure(
        "release", "rally", 700, "--threshold", "long_slice=6ms", mode="sample"
    )

    assert counts["rounds"] > 5000
    assert named(summary["groups"], "server")["cpu_ns"] > 300 * MS
    assert "long_slice" not in kinds_found(summary, "server")


@pytest.mark.parametrize(("form", "mode"), [("release", "exact"), ("debug-mt", "sample")])
def test_waits_that_began_earlier_are_read_from_the_list(form, mode, crystal):
    target = crystal(form)
    target.run("park", 40)
    done = run("-p", target.pid, "--mode", mode, "-d", 0.6, "--top", 0, "--format", "json")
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


def test_a_dump_shows_the_running_fiber_and_its_queue(crystal):
    target = crystal("release")
    hog = str(target.run("hog", 4)["fiber"])
    dump = fibers_of(target)
    starved = [fiber for fiber in dump["fibers"] if fiber["name"] == "starved"]

    assert named(dump["fibers"], "hog")["state"] == "running"
    assert [fiber["state"] for fiber in starved] == ["queued"] * 4
    assert [worker["fiber"] for worker in dump["workers"]] == [hog]
    assert set(dump["workers"][0]["queue"]) == {fiber["id"] for fiber in starved}


def test_a_profile_has_crystals_frames(crystal, children):
    target = crystal("release")
    children.append(Profiler("profile", "-p", target.pid, "-F", 4999, "--format", "folded"))
    spent = target.run("split", 800)
    stacks = Folded(children[-1].stop()[0])
    sampled = {name: stacks.ns(f"{name}_work", "burn") for name in spent}

    assert heavy_share(sampled) == approx(heavy_share(spent), abs=0.03)
    assert stacks.ns("heavy", "Fiber#run") >= sampled["heavy"] > 0.8 * spent["heavy"]


def test_a_parked_profile_has_the_fiber_that_runs_the_event_loop_too(crystal):
    target = crystal("debug")
    target.run("park", 3)
    stacks = Folded(
        run("profile", "--parked", "-p", target.pid, "-d", 0.4, "--format=folded").stdout
    )

    assert stacks.ns("stuck_on_channel") == approx(3 * stacks.ns("on timer"), rel=0.01)
    assert stacks.ns("IO::FileDescriptor#wait_readable") > stacks.ns("on timer") > 0
    assert stacks.ns("__crystal_main", "gets") > 0


def test_a_command_is_measured_from_its_first_fiber(tmp_path):
    report = tmp_path / "report.json"
    options = ("--mode", "exact", "--format", "json", "--top", 0, "-o", report)
    done = run(*options, "--", build(*FORMS["release-mt"]), input="waits 20\n")
    groups = Reports(report.read_text()).summary["groups"]

    assert done.returncode == 0, done.stderr
    slices = json.loads(done.stdout.splitlines()[-1])
    assert {name: named(groups, name)["slices"] for name in slices} == slices
    assert named(groups, "Signal Loop")["slices"] >= 1


@pytest.mark.parametrize("flags", [(), ("--release", "--no-debug")], ids=["debug", "release"])
def test_a_stripped_program_has_its_slices_and_no_guessed_waits(flags, tmp_path, crystal, attach):
    output_of(need("strip"), "-o", tmp_path / "stripped", build(*flags))
    target = crystal(program=tmp_path / "stripped")
    profiler = attach(target.pid, "-i", 0)
    slices = target.run("waits", 20)
    groups = profiler.interrupt().summary["groups"]

    assert {name: named(groups, name)["slices"] for name in slices} == slices
    assert named(groups, "yielder")["parked_ns"] is None


def test_a_scheduler_that_cannot_be_verified_is_refused(tmp_path, crystal):
    changed = tmp_path / "changed"
    shutil.copy(build(), changed)
    changed.write_bytes(changed.read_bytes().replace(b"in spawn(name: ", b"in fiber(name: "))
    target = crystal(program=changed)
    done = run("-p", target.pid, "-d", 0.1)

    assert done.returncode == 5
    assert "cannot verify the layout of Crystal" in done.stderr
    assert "Fiber#run" in done.stderr


def test_a_server_under_load_is_sampled_and_probed_in_bursts(start, attach):
    server = start(build(source=LOADS.with_name("server.cr")))
    url = f"http://127.0.0.1:{int(server.line())}/"
    profiler = attach(server.pid, "-i", 0, mode="auto")
    load = [need("wrk"), "--threads=1", "--connections=16", "--duration=2s", url]
    said = subprocess.run(load, capture_output=True, text=True, check=True).stdout
    summary = profiler.interrupt().summary
    server.tell()

    assert "errors" not in said
    assert int(server.line()) >= int(re.search(r"(\d+) requests in", said)[1]) > 0
    assert summary["quality"]["effective_mode"] in ("burst", "mixed")
    assert re.fullmatch(r"server\.cr:\d+", summary["groups"][0]["name"])
    assert summary["groups"][0]["parked_by"]["io"] > 0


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
