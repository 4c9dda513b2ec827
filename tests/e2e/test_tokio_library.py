"""Tokio in a shared library: our own load behind a dlopen, and granian."""

import json
import os
import re
import signal
import socket
import subprocess

import pytest
from c_targets import MS, build, wait_until
from harness import TOOLCHAINS, Child, Profiler, Reports, missing, need, run
from profiles import Folded
from pytest import approx
from servers import free_address
from tokio_builds import program
from tokio_loads import YIELDERS, group, perform, rows_of

GRANIAN = TOOLCHAINS / "granian-2.8.10" / "bin" / "granian"
CONNECTIONS = 8
APPLICATION = """
async def app(scope, receive, send):
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body", "body": b"hello"})
"""


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return build(tmp_path_factory.mktemp("host") / "host", "library_host.c")


def environment(form="newest"):
    return {**os.environ, "LIBRARY": str(program(form, "liblibrary.so"))}


@pytest.fixture
def ready(start, host):
    def start_load(form="newest", scheduler="multi"):
        target = start(host, scheduler, env=environment(form))
        assert target.line() == "ready\n"
        return target

    return start_load


@pytest.mark.parametrize(
    ("form", "scheduler"), [("newest", "multi"), ("newest-stripped", "current")]
)
def test_slices_equal_polls(ready, attach, form, scheduler):
    target = ready(form, scheduler)
    profiler = attach(target.pid, "-i", 0)

    perform(target, "count 100")
    perform(target, "sleep 3")

    summary = profiler.interrupt().summary
    assert (summary["runtime"], summary["runtime_version"]) == ("tokio", "1.55.0")
    assert [fiber["slices"] for fiber in rows_of(summary["fibers"], "yielder")] == [101] * YIELDERS
    assert group(summary, "sleeper")["blocked_ns"] >= 85 * MS
    assert summary["quality"]["lost"] == 0


def test_a_command_is_followed_from_its_first_task_after_a_dlopen(host, tmp_path):
    report = tmp_path / "report"
    options = ["--mode", "exact", "--format", "json", "-o", report]

    done = run(*options, "--", host, "multi", "nested 7", env=environment())

    assert done.returncode == 0, done.stderr
    summary = Reports(report.read_text()).summary
    assert group(summary, "yielder")["slices"] == 8
    assert summary["totals"]["slices"] == 8 + 1, "with the blocking task around it"


def test_samples_find_the_current_task_and_the_schedulers_tick(ready, attach):
    target = ready()
    profiler = attach(target.pid, "-i", 0, "-F", 4999, mode="sample")

    own = perform(target, "split 800")
    perform(target, "long 100")

    summary = profiler.interrupt().summary
    heavy_ns, light_ns = (group(summary, name)["cpu_ns"] for name in ("heavy", "light"))
    own_share = own["heavy_ns"] / (own["heavy_ns"] + own["light_ns"])
    assert heavy_ns / (heavy_ns + light_ns) == approx(own_share, abs=0.03)
    long = [each["subject"] for each in summary["findings"] if each["kind"] == "long_slice"]
    assert long == [group(summary, "stolen")["name"]]


def test_an_off_cpu_profile_shows_where_a_task_slept(ready, children):
    target = ready()
    children.append(Profiler("profile", "--off-cpu", "--format", "folded", "-p", target.pid))

    perform(target, "sleep 4")

    assert Folded(children[-1].stop()[0]).ns("library::load::sleeper::{{closure}}") >= 115 * MS


def test_a_dump_lists_every_task(ready):
    target = ready()
    for command in ("park 30", "occupy"):
        perform(target, command)

    dump = json.loads(run("dump", "-p", target.pid, "--format", "json", "--top", 0).stdout)

    assert (dump["source"], dump["fibers_total"]) == ("memory", 31)
    assert len(rows_of(dump["fibers"], "parked")) == 30


def is_listening(*address):
    with socket.socket() as client:
        return client.connect_ex(address) == 0


@pytest.fixture(scope="module")
def granian(tmp_path_factory):
    """The pid of its worker, which is under wrk."""
    if not GRANIAN.exists():
        missing("granian")
    folder = tmp_path_factory.mktemp("granian")
    (folder / "hello.py").write_text(APPLICATION)
    address, port = free_address().split(":")
    options = ["--interface", "asginl", "--host", address, "--port", port]
    wrk = [need("wrk"), "--threads=1", f"--connections={CONNECTIONS}", "--duration=10m"]
    server = Child([GRANIAN, *options, "hello:app"], cwd=folder, start_new_session=True)
    try:
        said = ""
        while "Started worker" not in said:
            said += (line := server.line())
            assert line, said
        wait_until(lambda: is_listening(address, int(port)))
        load = Child([*wrk, f"http://{address}:{port}/"], stdout=subprocess.DEVNULL)
        yield int(re.search(r"worker-1 with PID: (\d+)", said)[1])
        load.end()
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.end()


@pytest.mark.parametrize("mode", ["auto", "exact", "sample"])
def test_granians_busiest_group_is_its_connections(granian, attach, mode):
    # Samples must meet each connection, and Python has most of the CPU time.
    summary = attach(granian, "-i", 0, "-d", "1s", "-F", 2999, mode=mode).reports().summary

    connections = summary["groups"][0]
    assert summary["runtime"] == "tokio"
    assert re.fullmatch(r"task at src/workers\.rs:\d+", connections["name"])
    assert connections["fibers"] == CONNECTIONS
    assert connections["cpu_ns"] > 0
    assert mode != "exact" or connections["slices"] > 10 * CONNECTIONS


def test_granian_can_be_dumped_and_profiled(granian):
    dump = json.loads(run("dump", "-p", granian, "--format", "json", "--top", 0).stdout)
    profile = Folded(run("profile", "-p", granian, "-d", "1s", "--format", "folded").stdout)

    names = [fiber["name"] for fiber in dump["fibers"] if "src/workers.rs" in fiber["name"]]
    assert len(names) == CONNECTIONS
    own = [stack for stack, _ in profile.stacks if stack[0] == names[0]]
    assert any("writev" in stack[-1] for stack in own)
    assert {stack[1] for stack in own} == {"start_thread"}
