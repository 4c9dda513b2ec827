"""Fixtures that end every process that a test started."""

import pytest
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
