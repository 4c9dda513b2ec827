"""Fixtures that start processes, and end every one that a test started."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from c_targets import build, perform
from cgroups import Cgroups
from crystal_builds import CrystalLoads
from daemons import Daemon
from go_builds import Load
from harness import DEMO, FIBERPROF, IS_SANITIZED, Child, Profiler
from jvm_builds import JavaLoad
from servers import Caddy

# The files that take longest, above all on a machine that has yet to build their targets.
LONGEST_FILES = ("test_tokio.py", "test_crystal.py", "test_kernels.py", "test_cats_agent.py")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Starts the longest files first, so that no pytest worker is left with one at the end."""
    rank = {name: number for number, name in enumerate(LONGEST_FILES)}
    items.sort(key=lambda item: rank.get(item.path.name, len(rank)))


@pytest.fixture(scope="session")
def sanitizer_logs():
    """Where the sanitizers write, since many tests kill fiberprof or expect it to fail."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        os.chmod(folder, 0o777)
        for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS"):
            patch.setenv(name, f"log_path={folder}/report:{os.environ.get(name, '')}")
        yield Path(folder)


@pytest.fixture(autouse=IS_SANITIZED)
def no_sanitizer_reports(sanitizer_logs):
    yield
    reports = []
    for log in sanitizer_logs.iterdir():
        reports.append(log.read_text(errors="replace"))
        log.unlink()
    assert not reports, "\n".join(reports)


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
def awake_cpus(start):
    """Keeps each CPU from halting, with loops that give way to anything. A busy hypervisor can
    take milliseconds to wake a halted CPU."""
    for cpu in os.sched_getaffinity(0):
        start("chrt", "--idle", 0, "taskset", "-c", cpu, "sh", "-c", "while :; do :; done")


@pytest.fixture
def attach(children):
    """Attaches fiberprof to a process, with every row in JSON.

    Where samples are dear, the budget lowers their rate several times over. So that a brief test
    can have fixed tolerances, the rate stays at its default unless `paced` is given.
    """

    def attach_to(pid, *args, mode="exact", paced=False, under=()):
        options = ["--mode", mode, "--format", "json", "--top", 0]
        options += [] if paced or mode == "exact" else ["-F", 499]
        children.append(Profiler("-p", pid, *options, *args, under=under))
        return children[-1]

    return attach_to


@pytest.fixture
def serve(children):
    """Starts fiberprof serve: serve([pid, ...], "--mode", "exact")."""

    def start_daemon(*args, **options):
        children.append(Daemon(*args, **options))
        return children[-1]

    return start_daemon


@pytest.fixture
def load(children):
    """Starts one of the Go program's loads."""

    def start_load(*args, **options):
        children.append(Load(*args, **options))
        return children[-1]

    return start_load


@pytest.fixture
def java(children):
    """Starts one of the Java loads: java(21, "Yields", 100, flags=["-XX:+UseZGC"])."""

    def start_load(*args, **options):
        children.append(JavaLoad(*args, **options))
        return children[-1]

    return start_load


@pytest.fixture
def crystal(children):
    """Starts the Crystal loads, in one of their forms or as a given program."""

    def start_loads(form=None, program=None):
        children.append(CrystalLoads(form, program))
        return children[-1]

    return start_loads


@pytest.fixture(scope="session")
def puppet_program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("puppet") / "puppet", "puppet.c")


@pytest.fixture
def puppet(start, puppet_program):
    """puppet.c, once it is in main."""
    started = start(puppet_program)
    perform(started, "spin 0")
    return started


@pytest.fixture
def public():
    """A directory with copies of both programs that any user can run."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        for program in (FIBERPROF, DEMO):
            os.chmod(shutil.copy(program, directory), 0o755)
        yield Path(directory)


@pytest.fixture
def cgroups(children):
    made = Cgroups()
    yield made
    for child in children:
        child.end()
    made.own.rmdir()
    made.parent.rmdir()


@pytest.fixture
def caddy(children, tmp_path):
    """Its process, and the URL that it serves."""
    children.append(server := Caddy(tmp_path))
    return server, server.url
