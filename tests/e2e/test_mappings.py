"""A default run leaves no [uprobes] mapping, with which CRIU would refuse the process."""

import json
from pathlib import Path

import go_builds
import pytest
import tokio_builds
from c_targets import output_of
from harness import DEMO, Profiler, named
from subjects import SUBJECTS


def assert_probed_with_no_mapping(profiler, pid):
    """The maps are read first, since a command ends with the fiberprof that started it."""
    maps = Path(f"/proc/{pid}/maps").read_text()
    summary = profiler.interrupt().summary
    assert summary["quality"]["probe_hits"] > 0
    assert "[uprobes" not in maps
    return summary


@pytest.mark.parametrize("name", ["usdt", "dart"])
def test_runtimes_with_one_form(name, start, attach):
    target = SUBJECTS[name].start(start)
    profiler = attach(target.pid)
    SUBJECTS[name].perform(target)
    assert_probed_with_no_mapping(profiler, target.pid)


@pytest.mark.parametrize("release", [go_builds.OLDEST, go_builds.NEWEST])
def test_go_that_collects(release, load, attach):
    target = load(go_builds.build(release), "collect")
    profiler = attach(target.pid)
    target.run()
    summary = assert_probed_with_no_mapping(profiler, target.pid)
    assert summary["gc"]["sweep_ns"] > 0


def test_go_that_steals(load, attach):
    target = load(go_builds.build(go_builds.DEBIAN), "steals", preemptible=False)
    profiler = attach(target.pid)
    target.run()
    assert assert_probed_with_no_mapping(profiler, target.pid)["totals"]["steals"] > 0


@pytest.mark.parametrize("form", ["oldest", "newest", "newest-unstable"])
def test_tokio_that_spawns(form, start, attach):
    target = start(tokio_builds.program(form), "multi")
    assert target.line() == "ready\n"
    profiler = attach(target.pid)
    for order in ("count 2", "offload 1"):
        target.tell(order)
        json.loads(target.line())
    summary = assert_probed_with_no_mapping(profiler, target.pid)
    assert named(summary["groups"], "load::yielder")["fibers"] == 10


@pytest.mark.parametrize(
    ("form", "name"),
    [("1.14-debug", "waits"), ("1.21-release-without-mt", "waits"), ("1.21-release", "isolated")],
)
def test_crystal_that_waits(form, name, crystal, attach):
    target = crystal(form)
    profiler = attach(target.pid)
    target.run(name, 3)
    assert_probed_with_no_mapping(profiler, target.pid)


def test_a_command_whose_loader_is_probed(children):
    command = SUBJECTS["usdt"].command()
    children.append(profiler := Profiler("--format", "json", "-i", 0, "--", *command))
    profiler.tell()
    while '"fibers"' not in (line := profiler.line(profiler.process.stderr)):
        assert line
    pid = int(output_of("pgrep", "-P", profiler.pid, "-x", DEMO.name))
    assert_probed_with_no_mapping(profiler, pid)
