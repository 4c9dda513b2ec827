"""Unmodified Tokio programs, checked against their own counts and clocks."""

import json
import os
import re
import subprocess
import time

import pytest
from bounds import at_least
from c_targets import MS
from harness import TIMEOUT_S, Profiler, Reports, need, run
from profiles import Folded
from pytest import approx
from tokio_builds import program
from tokio_loads import YIELDERS, group, location_of, location_with, perform, rows_of

CONNECTIONS = 16
VERSIONS = {"newest": "1.55.0", "oldest": "1.24.2"}
FORMS = [version + form for version in VERSIONS for form in ("", "-lto", "-stripped")]
FORMS.append("newest-lto-stripped")
each_version = pytest.mark.parametrize("form", VERSIONS)


def pool_group(summary):
    [found] = [row for row in summary["groups"] if row["name"].startswith("spawn_blocking ")]
    return found


def findings(summary, kind):
    return {each["subject"]: each for each in summary["findings"] if each["kind"] == kind}


@pytest.fixture
def ready(start):
    def start_load(form="newest", scheduler="multi", **options):
        target = start(program(form), scheduler, **options)
        assert target.line() == "ready\n"
        return target

    return start_load


@pytest.fixture
def measure(attach):
    """Performs commands under fiberprof, and returns the answer to the last and the summary."""

    def measure_load(target, *commands, mode="exact", args=()):
        profiler = attach(target.pid, "-i", 0, *args, mode=mode)
        answers = [perform(target, command) for command in commands]
        return answers[-1], profiler.interrupt().summary

    return measure_load


@pytest.fixture
def record(children):
    """Likewise under another command of fiberprof, and returns its output."""

    def record_load(target, command, *args):
        children.append(Profiler(*args, "-p", target.pid))
        answer = perform(target, command)
        stdout, stderr = children[-1].stop()
        return answer, stdout

    return record_load


def assert_same_split(heavy_ns, light_ns, own):
    own_share = own["heavy_ns"] / (own["heavy_ns"] + own["light_ns"])
    assert own_share == approx(0.75, abs=0.03)
    if any(own["on_cpu_ns"]):  # After time_turns: with a hypervisor's share, as in exact slices.
        own_share = own["on_cpu_ns"][0] / sum(own["on_cpu_ns"])
    assert heavy_ns / (heavy_ns + light_ns) == approx(own_share, abs=0.03)


def assert_split_of_groups(summary, own):
    assert_same_split(group(summary, "heavy")["cpu_ns"], group(summary, "light")["cpu_ns"], own)


@pytest.mark.quiet
@pytest.mark.parametrize("scheduler", ["multi", "current"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.usefixtures("awake_cpus")
def test_slices_equal_polls_and_a_split_is_right(ready, measure, form, scheduler):
    own, summary = measure(ready(form, scheduler), "count 100", "time_turns 1", "split 600")

    assert (summary["runtime"], summary["runtime_version"]) == ("tokio", VERSIONS[form[:6]])
    assert len(summary["groups"]) == 3
    yielders = rows_of(summary["fibers"], "yielder")
    assert [fiber["slices"] for fiber in yielders] == [101] * YIELDERS
    assert group(summary, "yielder")["slices"] == 101 * YIELDERS
    assert group(summary, "heavy")["slices"] == 601
    assert summary["quality"]["lost"] == 0
    assert_split_of_groups(summary, own)


@pytest.mark.parametrize(
    ("form", "scheduler"),
    [
        ("newest", "current"),
        ("newest-lto-stripped", "multi"),
        ("newest-debug", "multi"),
        ("oldest-stripped", "multi"),
        ("oldest-lto", "current"),
    ],
)
def test_samples_alone_give_the_split_and_no_long_slices(ready, measure, form, scheduler):
    own, summary = measure(ready(form, scheduler), "split 1600", mode="sample", args=["-F", 4999])

    assert summary["quality"]["probe_hits"] == 0
    assert_split_of_groups(summary, own)
    assert not findings(summary, "long_slice")


@pytest.mark.parametrize("scheduler", ["multi", "current"])
@each_version
def test_samples_tell_one_long_poll(ready, measure, form, scheduler):
    _, summary = measure(ready(form, scheduler), "long 100", mode="sample")

    finding = findings(summary, "long_slice")[group(summary, "stolen")["name"]]
    assert finding["location"] == location_of("stolen")
    assert "yield_now" in finding["advice"]


def test_polls_and_steals_equal_runtime_metrics(ready, measure):
    target = ready("newest-unstable")
    before = perform(target, "metrics")

    after, summary = measure(target, "count 300", "steal 200", "churn 500", "abort 5", "metrics")

    totals = summary["totals"]
    assert totals["slices"] == after["polls"] - before["polls"]
    assert totals["steals"] == after["steals"] - before["steals"]
    assert group(summary, "stolen")["steals"] > 0
    assert group(summary, "brief")["fibers"] == 500
    assert [fiber["state"] for fiber in rows_of(summary["fibers"], "parked")] == ["done"] * 5


@pytest.mark.parametrize("form", ["newest-lto", "oldest-stripped"])
def test_a_task_that_ran_far_from_its_spawner_was_stolen(ready, record, form):
    _, text = record(ready(form), "steal 100", "trace", "-d", 0, "-e", "sched")

    events = re.findall(r"^sched\.(\w+) .*thread=(\d+).* fiber=(\d+)", text, flags=re.M)
    holders, runs, steals = {}, 0, 0
    for event, thread, fiber in events:
        steals += event == "steal"
        if event in ("spawn", "steal"):
            holders[fiber] = thread
        elif event == "run" and fiber != events[0][2]:
            assert holders[fiber] == thread
            runs += 1
    assert runs == 100
    assert steals > 0


@pytest.mark.parametrize("mode", ["exact", "sample"])
@each_version
def test_only_a_sleep_that_holds_a_worker_is_blocking(ready, measure, form, mode):
    _, summary = measure(ready(form), "sleep 5", "in_place 3", "offload 3", "timer 50", mode=mode)

    sleeper = group(summary, "sleeper")
    assert sleeper["blocked_ns"] >= 145 * MS
    assert sleeper["gaps"] >= 5
    [(subject, finding)] = findings(summary, "blocking_in_fiber").items()
    assert (subject, finding["location"]) == (sleeper["name"], location_of("sleeper"))
    assert "spawn_blocking" in finding["advice"]
    for polite in (group(summary, "polite_sleeper"), pool_group(summary)):
        assert polite["blocked_ns"] < 30 * MS
        assert mode == "sample" or polite["parked_by"]["syscall"] >= 85 * MS
    assert mode == "sample" or group(summary, "timer_waiter")["parked_ns"] >= 40 * MS


def test_only_computation_that_holds_a_worker_is_a_long_slice(ready, measure):
    _, summary = measure(ready(), "crunch 60")

    assert list(findings(summary, "long_slice")) == [group(summary, "stolen")["name"]]
    assert pool_group(summary)["cpu_ns"] >= 55 * MS
    assert group(summary, "polite_cruncher")["cpu_ns"] >= 55 * MS


@pytest.mark.parametrize("form", ["newest", "newest-unstable", "oldest-lto"])
def test_queue_delay_begins_at_the_spawn(ready, measure, form):
    own, summary = measure(ready(form, "current"), "queue 50")

    assert own["waited_ns"] <= group(summary, "stolen")["queued_ns"] < 2 * own["waited_ns"]


@each_version
@pytest.mark.parametrize("command", ["local", "nested"])
def test_a_local_set_and_a_runtime_in_a_blocking_task_are_counted(ready, measure, form, command):
    _, summary = measure(ready(form), f"{command} 50")

    assert group(summary, "yielder")["slices"] == 51 * (YIELDERS if command == "local" else 1)
    assert command == "local" or pool_group(summary)["slices"] == 1


@pytest.mark.parametrize("form", ["newest", "oldest-lto"])
def test_a_panic_leaves_the_report_and_the_backtrace_whole(ready, measure, form):
    def backtrace(target):
        # The first line has the thread's id.
        return target.finish()[1].split("stack backtrace:")[1]

    alone, watched = (ready(form, env={**os.environ, "RUST_BACKTRACE": "1"}) for _ in range(2))
    perform(alone, "panic")

    _, summary = measure(watched, "panic", "count 10")

    [panicker] = rows_of(summary["fibers"], "panicker")
    assert (panicker["slices"], panicker["state"]) == (2, "done")
    assert group(summary, "yielder")["slices"] == 11 * YIELDERS
    expected = backtrace(alone)
    assert "load::give_up" in expected
    assert backtrace(watched) == expected


@pytest.mark.parametrize(
    ("form", "heavy", "sleeper"),
    [
        ("newest", "load::heavy?", "load::sleeper"),
        ("newest-unstable", "load::heavy", "load::sleeper"),
        ("oldest", "load::heavy", "load::sleeper"),
        ("newest-stripped", *(f"task at {location_of(name)}" for name in ("heavy", "sleeper"))),
    ],
)
def test_names_are_certain_or_marked_or_places(ready, form, heavy, sleeper, measure):
    _, summary = measure(ready(form), "split 1", "sleep 0")

    assert {heavy, sleeper} < {row["name"] for row in summary["groups"]}


@pytest.mark.parametrize(
    "form", ["newest", "newest-unstable", "newest-lto-stripped", "oldest-stripped"]
)
def test_boxed_futures_of_one_type_of_task_have_a_group_each(ready, measure, form):
    _, summary = measure(ready(form, "current"), "boxed 50")

    yielder, spinner = group(summary, "boxed_yielder"), group(summary, "boxed_spinner")
    assert len(summary["groups"]) == 2
    assert (yielder["fibers"], yielder["slices"]) == (50, 100)
    assert (spinner["fibers"], spinner["slices"]) == (50, 50)


def test_samples_know_a_boxed_future(ready, measure):
    _, summary = measure(ready("newest-stripped"), "boxed 400", mode="sample")

    assert group(summary, "boxed_spinner")["cpu_ns"] > 0.8 * summary["totals"]["cpu_ns"]


@pytest.mark.parametrize("form", ["newest-stripped", "newest-lto-stripped", "oldest-stripped"])
def test_a_task_with_no_async_function_is_named_by_a_panic_in_its_code(ready, measure, form):
    _, summary = measure(ready(form), "unnamed 7")

    assert {
        re.sub("0x[0-9a-f]+", "X", row["name"]): row["slices"] for row in summary["groups"]
    } == {
        f"task X via {location_with('a count above 0')}": 7,
        f"spawn_blocking task X via {location_with('a divisor above 0')}": 1,
    }


def test_a_command_is_followed_from_its_first_task(tmp_path):
    report = tmp_path / "report"
    done = run(
        "--mode", "exact", "--format", "json", "-o", report, "--", program(), "multi", "count 7"
    )

    assert done.returncode == 0, done.stderr
    summary = Reports(report.read_text()).summary
    assert [(row["name"], row["slices"]) for row in summary["groups"]] == [("load::yielder", 80)]


def test_hundreds_of_types_are_all_seen(start, attach):
    target = start(program(name="crowd"))
    assert target.line() == "ready\n"
    profiler = attach(target.pid, "-i", 0)

    target.tell()
    assert target.line() == "done\n"

    fibers = profiler.interrupt().summary["fibers"]
    assert [(row["name"], row["slices"]) for row in fibers] == [("crowd::member?", 2)] * 200


@pytest.mark.quiet
def test_a_busy_target_gets_bursts_in_the_default_mode(start, attach):
    target = start(program(name="busy"), "work")
    assert target.line() == "running\n"

    summary = attach(target.pid, "-i", 0, "-d", "3s", mode="auto", paced=True).reports().summary

    assert summary["quality"]["effective_mode"] == "burst"
    [player] = summary["groups"]
    assert player["name"] == "busy::player"
    assert "slices" in summary["quality"]["estimated"]
    assert at_least(player, "slices") > 1000
    assert not findings(summary, "long_slice")


def test_a_server_under_wrk_is_profiled_by_pid(start, attach):
    server = start(program(name="server"))
    url = f"http://127.0.0.1:{int(server.line())}/"
    command = [need("wrk"), "--threads=1", f"--connections={CONNECTIONS}"]
    profiler = attach(server.pid, "-i", 0)

    wrk = subprocess.run(
        [*command, "--duration=1s", url], capture_output=True, text=True, timeout=TIMEOUT_S
    )
    [connection] = profiler.interrupt().summary["groups"]
    start(*command, "--duration=30s", url)
    done = run("profile", "-p", server.pid, "-d", "500ms", "--format", "folded")

    assert "errors" not in wrk.stdout and "requests in" in wrk.stdout
    assert connection["name"] == "server::connection"
    # wrk makes one more, to see that it can connect.
    assert connection["fibers"] == CONNECTIONS + 1
    assert connection["slices"] > 10 * CONNECTIONS
    assert connection["queued_ns"] > 0 and connection["parked_ns"] > 0
    assert done.returncode == 0, done.stderr
    stacks = Folded(done.stdout)
    assert stacks.ns("server::render_page") > 0
    for stack, _ in stacks.stacks:
        assert "server::render_page" not in stack or stack[0] == "server::connection"


def test_a_profile_divides_time_between_tasks(ready, record):
    own, text = record(ready(), "split 800", "profile", "-F", 3999, "--format", "folded")

    stacks = Folded(text)
    assert_same_split(stacks.ns("load::heavy?"), stacks.ns("load::light?"), own)
    assert stacks.ns("load::work::spin") > 0.8 * stacks.ns("load::heavy?")


@pytest.mark.parametrize("calls", [3, 25])
def test_a_deep_stack_is_whole_and_has_its_true_weight(ready, record, calls):
    own, text = record(ready(), f"dive {calls}", "profile", "-F", 5999, "--format", "folded")

    stacks = Folded(text)
    assert stacks.ns("(truncated)") == 0
    assert stacks.ns(*["load::descend"] * calls) == approx(own["cpu_ns"], rel=0.2)
    for stack, _ in stacks.stacks:
        if "load::work::spin" in stack:
            assert rows_of([{"name": stack[0]}], "diver") and stack[1] == "start_thread"


def test_a_stack_beyond_the_limit_is_marked(ready, record):
    _, text = record(ready(), "dive 40", "profile", "--format", "folded")

    stacks = Folded(text)
    assert stacks.ns("(truncated)", "load::descend") >= stacks.ns("load::work::spin") > 0


def test_an_off_cpu_profile_shows_where_a_task_slept(ready, record):
    _, text = record(ready(), "sleep 4", "profile", "--off-cpu", "--format", "folded")

    assert Folded(text).ns("load::sleeper::{{closure}}") >= 115 * MS


def test_a_parked_profile_of_a_command_loads_with_every_adapter():
    done = run("profile", "--parked", "--format", "folded", "--", program(), "multi", "timer 300")

    assert done.returncode == 0, done.stderr
    assert Folded(done.stdout).ns("load::timer_waiter") >= 250 * MS


@pytest.mark.parametrize("form", ["newest-stripped", "oldest"])
def test_a_dump_lists_every_task(ready, form):
    target = ready(form)
    for command in ("churn 200", "park 300", "hog 1", "occupy"):
        perform(target, command)

    done = run("dump", "-p", target.pid, "--format", "json", "--top", 0)

    assert done.returncode == 0, done.stderr
    dump = json.loads(done.stdout)
    assert (dump["source"], dump["fibers_total"]) == ("memory", 302)
    assert [fiber["state"] for fiber in rows_of(dump["fibers"], "parked")] == ["parked"] * 300
    [hog] = rows_of(dump["fibers"], "hog")
    [occupant] = [row for row in dump["fibers"] if row["name"].startswith("spawn_blocking ")]
    running = {row["tid"]: row["fiber"] for row in dump["workers"] if row["fiber"]}
    assert running == {hog["worker"]: hog["id"], occupant["worker"]: occupant["id"]}
    assert len(dump["workers"]) == 3
    assert not dump["complete"], "this program can make a LocalSet"


def test_a_current_thread_runtime_can_be_dumped_while_it_is_entered(ready):
    target = ready("newest-lto", "current")
    perform(target, "park 20")
    assert "No thread is in a runtime" in run("dump", "-p", target.pid).stdout

    target.tell("timer 1000000")
    deadline = time.monotonic() + TIMEOUT_S
    while "load::timer_waiter" not in (text := run("dump", "-p", target.pid).stdout):
        assert time.monotonic() < deadline, text

    assert re.search(r"^20 fibers +load::parked\? +parked", text, flags=re.M)
    assert "LocalSet" in text
    assert "could not be read" not in text


def test_list_and_check_know_it(ready):
    target = ready("oldest-stripped")

    rows = [line.split() for line in run("list").stdout.splitlines()]
    checked = run("check", "-p", target.pid).stdout

    assert ["tokio" in row for row in rows if str(target.pid) in row] == [True]
    assert re.search(r"ok +runtime +tokio 1\.24\.2", checked)
    for ability in ("waits", "steals", "sampling"):
        assert re.search(rf"ok +{ability}", checked)


def test_a_debug_build_can_only_be_sampled(ready):
    target = ready("newest-debug")

    exact, auto = (run("-p", target.pid, "-d", "10ms", "--mode", m) for m in ("exact", "auto"))

    assert exact.returncode == 5
    assert "debug build" in exact.stderr and "--release" in exact.stderr
    assert auto.returncode == 0
    assert "only sampling" in auto.stderr
