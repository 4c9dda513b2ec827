"""Fixtures that start processes, and end every one that a test started."""

import pytest
from c_targets import build, perform
from go_builds import Load
from harness import Child, Profiler


@pytest.fixture
def children():
    started = []
    yield started
    for child in reversed(started):
        child.end()


@pytest.fixture
def start(children):
    """Starts a program."""

    def start_program(*command, **options):
        children.append(Child(command, **options))
        return children[-1]

    return start_program


@pytest.fixture
def attach(children):
    """Attaches fiberprof to a process, with every row in JSON."""

    def attach_to(pid, *args, mode="exact"):
        children.append(Profiler("-p", pid, "--mode", mode, "--format", "json", "--top", 0, *args))
        return children[-1]

    return attach_to


@pytest.fixture
def load(children):
    """Starts one of the Go program's loads."""

    def start_load(*args, **options):
        children.append(Load(*args, **options))
        return children[-1]

    return start_load


@pytest.fixture(scope="session")
def puppet_program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("puppet") / "puppet", "puppet.c")


@pytest.fixture
def puppet(start, puppet_program):
    """puppet.c, once it is in main."""
    started = start(puppet_program)
    perform(started, "spin 0")
    return started
