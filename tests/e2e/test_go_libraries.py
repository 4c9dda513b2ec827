"""Go in a C program and in plugins, checked against their own counts."""

import json

import c_targets
import pytest
from c_targets import wait_until
from go_builds import DEBIAN, NEWEST, build
from harness import Profiler, Reports, named, run
from inspection import patched_bytes
from profiles import Folded

FROM_C = "(calls from C)"
PLUGIN = "loads/plugin"


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    """For each way to have Go in a C program, its command."""
    folder = tmp_path_factory.mktemp("hosts")
    shared, archive = build(NEWEST, "c-shared"), build(NEWEST, "c-archive")
    return {
        "dlopen": [c_targets.build(folder / "dlopen", "go_host.c"), shared],
        "linked": [c_targets.build(folder / "linked", "-DLINKED", "go_host.c", shared)],
        "archive": [c_targets.build(folder / "archive", "-DLINKED", "-s", "go_host.c", archive)],
    }


def unforced_slices(summary, name):
    group = named(summary["groups"], name)
    return group["slices"] - group["preemptions"]


def assert_host_counts(summary, counts):
    assert unforced_slices(summary, "main.reindex") == counts["slices"]
    # The first call may have to wait for the library's init functions.
    assert 0 <= unforced_slices(summary, FROM_C) - counts["calls"] <= 1
    assert named(summary["groups"], FROM_C)["cpu_ns"] < counts["own_ns"] / 2


def dump(pid):
    done = run("dump", "-p", pid, "--format", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["fibers"]


def functions(fiber):
    return [frame["function"] for frame in fiber["stack"]]


def profile(children, target):
    profiler = Profiler("profile", "-p", target.pid, "-F", 4999, "--format", "folded")
    children.append(profiler)
    target.run()
    return Folded(*profiler.stop())


@pytest.mark.parametrize("way", ["dlopen", "linked", "archive"])
def test_go_in_a_c_program_is_measured_by_pid(hosts, load, attach, way):
    target = load(*hosts[way])
    profiler = attach(target.pid, "-i", 0)

    counts = target.run()

    assert_host_counts(profiler.interrupt().summary, counts)


@pytest.mark.parametrize("way", ["dlopen", "linked"])
def test_a_commands_library_is_followed_from_its_first_goroutine(hosts, tmp_path, way):
    options = ["--mode", "exact", "--format", "json", "--top", 0, "-o", tmp_path / "report"]

    done = run(*options, "--", *hosts[way], input="\n")

    assert done.returncode == 0, done.stderr
    summary = Reports((tmp_path / "report").read_text()).summary
    assert_host_counts(summary, json.loads(done.stdout.splitlines()[-1]))
    assert named(summary["fibers"], "runtime.main")["slices"] > 0


def test_a_library_has_stacks_and_none_for_the_hosts_own_work(hosts, load, children):
    target = load(*hosts["dlopen"])

    stacks = profile(children, target)

    assert stacks.ns(FROM_C, "runtime.cgocallback") > 0
    assert stacks.ns("main.Filter") > 0.8 * stacks.ns(FROM_C)
    fibers = dump(target.pid)
    assert "main.reindex" in functions(named(fibers, "main.reindex"))
    assert FROM_C in {fiber["name"] for fiber in fibers}


def plugin_command(release):
    return build(release, "plugin-host"), build(release, "plugin")


@pytest.mark.parametrize(("release", "is_late"), [(DEBIAN, False), (NEWEST, False), (NEWEST, True)])
def test_a_plugins_goroutines_are_named_and_counted(load, attach, release, is_late):
    plugin_host = load(*plugin_command(release))
    if not is_late:
        plugin_host.run()
    profiler = attach(plugin_host.pid, "-i", 0)
    if is_late:
        in_host = patched_bytes(plugin_host.pid)
        plugin_host.run()
        wait_until(lambda: patched_bytes(plugin_host.pid) > 1.8 * in_host)

    counts = plugin_host.run()

    reports = profiler.interrupt()
    for function in ("direct", "wrapped"):
        assert unforced_slices(reports.summary, f"{PLUGIN}.{function}") == counts["slices"]
    assert named(reports.summary["groups"], f"{PLUGIN}.idle")["fibers"] == 1
    assert "runtimes" not in reports.stderr


def host_of_unfamiliar_plugin(load, folder):
    host, plugin = plugin_command(NEWEST)
    contents = plugin.read_bytes().replace(b"\0runtime.park_m\0", b"\0runtime.park_z\0")
    (folder / "altered.so").write_bytes(contents)
    return load(host, folder / "altered.so")


@pytest.mark.parametrize("mode", ["auto", "sample"])
def test_a_late_plugin_that_cannot_be_probed_is_sampled(load, attach, tmp_path, mode):
    plugin_host = host_of_unfamiliar_plugin(load, tmp_path)
    profiler = attach(plugin_host.pid, "-i", 0, mode=mode)
    plugin_host.run()
    wait_until(lambda: patched_bytes(plugin_host.pid) == 0)

    plugin_host.run()

    reports = profiler.interrupt()
    assert reports.stderr.count("only sampling: cannot probe Go") == (mode == "auto")
    assert named(reports.summary["groups"], f"{PLUGIN}.direct")["cpu_ns"] > 0
    assert patched_bytes(plugin_host.pid) == 0


def test_a_plugin_has_stacks(load, children):
    plugin_host = load(*plugin_command(NEWEST))
    plugin_host.run()

    stacks = profile(children, plugin_host)

    assert stacks.ns(f"{PLUGIN}.direct", f"{PLUGIN}.direct", f"{PLUGIN}.work") > 0
    # libc has no unwind rules for the instructions at which a new thread begins.
    assert stacks.ns("(truncated)") == stacks.ns("(no fiber)", "(truncated)", "clone3")
    idle = named(dump(plugin_host.pid), f"{PLUGIN}.idle")
    assert (idle["stack_status"], functions(idle)[-1]) == ("complete", f"{PLUGIN}.idle")
