"""Dumps, checked against runtime.Stack, /proc and what a target was told to do."""

import csv
import json
import os
import re
import signal
import struct
from collections import Counter
from pathlib import Path

import pytest
from c_targets import CHANNEL, EXIT, YIELD, perform, wait_until
from go_builds import DEBIAN, MIDDLE, NEWEST, OLDEST, build, go
from harness import Profiler, named, need, run
from inspection import only_child, peek

WAITS = {
    "main.stuckOnLock": "lock",
    "main.stuckOnTimer": "timer",
    "main.stuckOnIO": "io",
    "main.stuckInKernel": "syscall",
    "main.stuckBelowLargeFrames": "channel",
    "main.stuckDeep": "channel",
    "main.stuckInPanic": "channel",
}


def output_of(pid, *args):
    result = run("dump", "-p", pid, *args)
    assert result.returncode == 0, result.stderr
    return result.stdout


def dump(pid, *args):
    return json.loads(output_of(pid, "--format", "json", *args))


def dump_when(pid, condition):
    dumps = []
    wait_until(lambda: dumps.append(dump(pid)) or condition(dumps[-1]))
    return dumps[-1]


def dump_once_stuck(pid):
    """All but the first goroutine, which reads commands, then stay where they are."""

    def is_stuck(result):
        waits = {fiber["name"]: fiber["wait"] for fiber in result["fibers"]}
        return WAITS.items() <= waits.items() and all(f["wait"] for f in result["fibers"])

    return dump_when(pid, is_stuck)


def own_stacks(text):
    """From runtime.Stack: each id's state, frames, creator and parent."""
    goroutines = {}
    for block in text.strip().split("\n\n"):
        id_, state = re.match(r"goroutine (\d+) \[([^,\]]+)", block).groups()
        frames = re.findall(r"^(\S+)\(.*\)\n\t(\S+):(\d+)", block, re.MULTILINE)
        made = re.search(r"^created by (\S+)(?: in goroutine (\d+))?\n\t(\S+):(\d+)", block, re.M)
        goroutines[id_] = (state, frames, made and made.group(1, 3, 4), made and made[2])
    return goroutines


def as_printed(frame):
    return frame["function"], frame["file"], str(frame["line"])


def outside_runtime(frames):
    """runtime.Stack hides most of the runtime's frames, and the compiler's wrappers."""
    hidden = r"runtime\.|panic$|main\.getStuck\.(func|gowrap)|.*\.deferwrap"
    return [frame for frame in frames if not re.match(hidden, frame[0])]


@pytest.mark.parametrize(
    ("release", "variant"),
    [(OLDEST, "stripped"), (DEBIAN, "cgo"), (MIDDLE, "stripped"), (NEWEST, "pie")],
)
def test_goroutines_that_parked_before_we_came_match_runtime_stack(
    load, tmp_path, release, variant
):
    target = load(build(release, variant), "stuck", tmp_path / "stacks")
    result = dump_once_stuck(target.pid)
    target.run()

    own = own_stacks((tmp_path / "stacks").read_text())
    fibers = {f["id"]: f for f in result["fibers"] if not f["name"].startswith("runtime.")}
    assert (result["source"], result["complete"]) == ("memory", True)
    assert fibers.keys() == own.keys() - {"1"}
    assert len(fibers) == 300 + len(WAITS)
    for id_, fiber in fibers.items():
        state, frames, creator, parent = own[id_]
        ours = outside_runtime(map(as_printed, fiber["stack"]))
        assert (fiber["state"], fiber["wait_reason"], fiber["parent"]) == ("parked", state, parent)
        assert as_printed(fiber["creator"]) == creator
        if fiber["name"] == "main.stuckDeep":
            assert (fiber["stack_status"], ours[:40]) == ("truncated", frames[:40])
        else:
            assert (fiber["stack_status"], ours) == ("complete", outside_runtime(frames))

    sleeper = named(result["fibers"], "main.stuckInKernel")
    workers = {worker["tid"]: worker["fiber"] for worker in result["workers"]}
    assert workers[sleeper["worker"]] == sleeper["id"]
    assert Path(f"/proc/{target.pid}/task/{sleeper['worker']}/syscall").read_text()[:2] == "0 "


@pytest.mark.quick
def test_text_groups_equal_stacks_and_options_narrow_it(load, tmp_path):
    target = load(build(), "stuck", tmp_path / "stacks")
    timer = named(dump_once_stuck(target.pid)["fibers"], "main.stuckOnTimer")

    text = output_of(target.pid, "--top", 1)
    assert re.findall(r"^\d+ fibers?  .*", text, re.MULTILINE) == [
        "300 fibers  main.stuckOnChannel  parked: channel (chan receive)"
    ]
    assert text.count("main.receiveInlined") == 1
    assert "--top 0 shows all" in text
    assert dump(target.pid, "--fiber", timer["id"])["fibers"] == [timer]
    some = dump(target.pid, "--group", "main.stuckOnChannel", "--top", 7)
    assert (some["fibers_total"], len(some["fibers"])) == (300, 7)
    assert "No fiber matches" in output_of(target.pid, "--group", "main.absent")


def test_a_worker_in_a_container_has_our_tid_its_fiber_and_its_queue(start):
    environment = {**os.environ, "GOMAXPROCS": "1", "GODEBUG": "asyncpreemptoff=1"}
    outer = start(need("unshare"), "--pid", "--kill-child", build(), "jam", env=environment)
    assert outer.line() == "ready\n"
    outer.tell()
    pid = only_child(outer.pid)

    def jammed(result):
        return {fiber["id"] for fiber in result["fibers"] if fiber["name"] == "main.jammed"}

    dump_when(pid, lambda result: len(jammed(result)) == 5)
    result = dump(pid)
    main = named(result["fibers"], "runtime.main")
    (worker,) = (worker for worker in result["workers"] if worker["fiber"] == "1")
    assert (main["state"], main["stack"], main["stack_status"]) == ("running", None, "running")
    assert main["worker"] == worker["tid"]
    assert "\nState:\tR" in Path(f"/proc/{pid}/task/{worker['tid']}/status").read_text()
    assert jammed(result) <= set(worker["queue"])
    assert worker["queue_len"] == len(worker["queue"])
    for fiber in result["fibers"]:
        if fiber["id"] in jammed(result):
            assert [frame["function"] for frame in fiber["stack"]] == ["main.jammed"]
            assert fiber["state"] == "queued"


@pytest.mark.parametrize("release", [DEBIAN, NEWEST])
def test_a_stack_that_changes_is_marked_and_never_shown_torn(load, release):
    target = load(build(release), "restless", procs=1)
    fibers = [f for _ in range(8) for f in dump(target.pid, "--group", "main.restless")["fibers"]]

    assert len(fibers) == 8 * 16
    for fiber in fibers:
        if fiber["stack_status"] != "complete":
            assert (fiber["stack"], fiber["stack_status"]) in [
                (None, "running"),
                (None, "changing"),
            ]
            continue
        functions = [frame["function"] for frame in fiber["stack"]]
        assert functions[-1] == "main.restless"
        assert not {"main.leftTurn", "main.rightTurn"} <= set(functions)
    target.process.send_signal(signal.SIGSTOP)
    os.waitpid(target.pid, os.WUNTRACED)
    stopped = dump(target.pid, "--group", "main.restless")["fibers"]
    assert Counter(fiber["stack_status"] for fiber in stopped)["complete"] >= 15


def test_a_crowd_is_counted_in_full(load):
    target = load(build(), "crowd", 100_000)

    result = dump(target.pid, "--group", "main.joinCrowd", "--top", 1)
    assert (result["fibers_total"], result["complete"]) == (100_000, True)


def test_a_damaged_runtime_ends_cleanly_and_says_what_is_missing(load):
    program = build(NEWEST, "plain")
    target = load(program, "crowd", 1000)
    target.process.send_signal(signal.SIGSTOP)
    os.waitpid(target.pid, os.WUNTRACED)
    table = re.findall(r"(\w+) \w runtime\.(allgs|allm|m0)\n", go(NEWEST, "tool", "nm", program))
    symbols = {name: int(address, 16) for address, name in table}
    whole = dump(target.pid)

    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:

        def poke(address, *words):
            os.pwrite(memory.fileno(), struct.pack(f"{len(words)}Q", *words), address)

        def links_all_threads(offset):
            m = peek(memory, symbols["allm"])
            try:
                for _ in range(len(os.listdir(f"/proc/{target.pid}/task")) - 1):
                    m = peek(memory, m + offset)
            except (OSError, OverflowError):
                return False
            return m == symbols["m0"] and peek(memory, m + offset) == 0

        alllink = next(filter(links_all_threads, range(0, 1024, 8)))
        poke(symbols["m0"] + alllink, peek(memory, symbols["allm"]))
        poke(peek(memory, symbols["allgs"]) + 8 * 500, 0, 8, 2**64 - 8)
        damaged = dump(target.pid)
        assert (damaged["complete"], damaged["unread_fibers"]) == (False, 3)
        assert damaged["fibers_total"] == whole["fibers_total"] - 3
        assert damaged["workers"] == whole["workers"]
        assert "Not all workers" in output_of(target.pid)

        poke(symbols["allgs"] + 8, 2**60)
        result = run("dump", "-p", target.pid)
        assert (result.returncode, result.stdout) == (1, "")
        assert "damaged" in result.stderr


def assert_seen(result, puppet):
    rows = {f["id"]: (f["name"], f["state"], f["wait"], f["worker"]) for f in result["fibers"]}
    assert (result["source"], result["complete"]) == ("seen", False)
    assert rows == {
        "1": ("reader\x1b", "parked", "channel", None),
        "2": ("polite", "queued", None, None),
        "4": ("hog", "running", None, puppet.pid),
    }
    assert [(w["tid"], w["fiber"]) for w in result["workers"]] == [(puppet.pid, "4")]


SCRIPT = (
    f"run 1 reader%1b; stop 1 {CHANNEL}; run 2 polite; stop 2 {YIELD}; "
    f"run 3 brief; stop 3 {EXIT}; run 4 hog"
)


def test_a_runtime_that_cannot_be_listed_is_watched_and_the_dump_says_so(puppet, children):
    perform(puppet, "run 9 early; stop 9 3")
    children.append(Profiler("dump", "-p", puppet.pid, "-d", 0, "--mode=exact", "--format=json"))
    perform(puppet, SCRIPT)
    children[-1].process.send_signal(signal.SIGINT)

    assert_seen(json.loads(children[-1].finish()[0]), puppet)
    assert "only those seen in" in output_of(puppet.pid, "-d", "50ms")


def test_sigusr1_adds_a_line_with_all_fibers_to_a_json_report(puppet, attach):
    perform(puppet, "time")
    profiler = attach(puppet.pid, "-i", 0, "--top", 1)
    perform(puppet, SCRIPT)
    profiler.process.send_signal(signal.SIGUSR1)

    assert_seen(json.loads(profiler.line()), puppet)
    assert profiler.interrupt().summary["fibers_total"] == 4


@pytest.mark.parametrize("format_", ["text", "csv"])
def test_sigusr1_prints_text_where_it_corrupts_nothing(load, children, format_):
    target = load(build(), "crowd", 50)
    profiler = Profiler("-p", target.pid, "-i", 0, "--format", format_)
    children.append(profiler)
    profiler.process.send_signal(signal.SIGUSR1)

    stream = profiler.process.stderr if format_ == "csv" else profiler.process.stdout
    while "main.joinCrowd" not in (line := profiler.line(stream)):
        assert line
    stdout, _ = profiler.stop()
    if format_ == "csv":
        assert {row["type"] for row in csv.DictReader(stdout.splitlines())} == {"summary"}
    else:
        assert "Summary: " in stdout


def test_sigusr1_ends_no_other_command_and_is_not_blocked_in_one_that_we_start(load, children):
    children.append(Profiler("cpu", "-p", load(build(), "idle").pid, "-d", "200ms"))
    children[-1].process.send_signal(signal.SIGUSR1)
    children[-1].finish()
    assert children[-1].process.returncode == 0

    assert "SigBlk:\t0000000000000000\n" in run("cpu", "--", "cat", "/proc/self/status").stdout


def test_a_dump_needs_a_process_with_a_runtime(start):
    assert run("dump").returncode == 2
    assert run("dump", "-p", 2**31 - 1).returncode == 3
    assert run("dump", "-p", start("cat").pid).returncode == 5
