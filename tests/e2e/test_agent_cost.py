"""What a JVM loses to --agent, checked against its own logs and its threads' CPU time."""

import os
import re
import time
from pathlib import Path

import pytest
from harness import TIMEOUT_S, run
from jvm_builds import NEWEST, OLDEST

# The compilers then have to take the CPU from the carriers.
ONE_CPU = {"preexec_fn": lambda: os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])}
# A line of the JIT's log: the compilation's id, the method's class, and any later fate.
COMPILATION = re.compile(r"\] +(\d+) [%s!b ]+ \d +(\S+)::.*bytes\)(.*)")


def cpu_ns(pid):
    """Of its compilers, and of all its threads."""
    times = [
        (
            "Compiler" in (task / "comm").read_text(),
            int((task / "schedstat").read_text().split()[0]),
        )
        for task in Path(f"/proc/{pid}/task").iterdir()
    ]
    return sum(ns for is_compiler, ns in times if is_compiler), sum(ns for _, ns in times)


def warm_up(target):
    """Returns the time that its compilers took."""
    while True:
        before = cpu_ns(target.pid)
        target.run()
        after = cpu_ns(target.pid)
        if after[0] - before[0] < (after[1] - before[1]) / 20:
            return after[0]


def test_recompilation_is_in_the_cost_and_raises_no_finding_also_for_a_later_fiberprof(
    java, attach
):
    flags = ["-XX:-UseDynamicNumberOfCompilerThreads"]
    target = java(OLDEST, "Formats", flags=flags, popen=ONE_CPU)
    warm_ns = warm_up(target)
    profilers = [attach(target.pid, "--agent", "-i", 0, mode="sample") for _ in ("first", "later")]

    deadline, attached_ns = time.monotonic() + TIMEOUT_S, cpu_ns(target.pid)[0]
    while (watched_ns := cpu_ns(target.pid)[0] - attached_ns) < warm_ns / 2:
        assert time.monotonic() < deadline
        target.run()

    for summary in [profiler.interrupt().summary for profiler in profilers]:
        cost_ns = summary["quality"]["overhead_ns"]
        assert 0.9 * watched_ns < cost_ns < 1.3 * (cpu_ns(target.pid)[0] - warm_ns)
        assert summary["totals"]["preempted_ns"] > 0.25 * summary["totals"]["run_ns"]
        assert "cpu_contention" not in [finding["kind"] for finding in summary["findings"]]
        assert "cpu_contention" in summary["quality"]["unjudged"]


@pytest.mark.parametrize("release", [OLDEST, NEWEST])
def test_the_loss_is_told_beforehand_and_happens_once(java, attach, tmp_path, release):
    log = tmp_path / "log"
    topics = "jit+compilation=debug,deoptimization=debug,redefine+class+nmethod=debug"
    target = java(release, "Yields", 10, 5000, flags=["-Xbatch", f"-Xlog:{topics}:file={log}"])
    target.run()
    compiled = COMPILATION.findall(log.read_text())

    first = run("-p", target.pid, "--agent", "-d", "10ms").stderr
    # Compiled with the hooks off and run with them on, and then the other way round.
    target.run()
    profiler = attach(target.pid, "--agent", mode="sample")
    target.run()
    profiler.interrupt()
    target.run()
    assert "discard" not in run("-p", target.pid, "--agent", "-d", "10ms").stderr

    text = log.read_text()
    owners = {id: owner for id, owner, _ in COMPILATION.findall(text)}
    turned = re.findall(r"cid= *(\d+) .* fiberprof\.agent\.\w+Guard\.", text)
    assert {owners[id] for id in turned} == {"fiberprof.agent.VirtualThreadsGuard"}

    in_use = {id for id, _, _ in compiled} - {id for id, _, fate in compiled if fate.strip()}
    (marked,) = re.findall(r"Marked (all|dependent) nmethods", text)
    if marked == "all":
        lost = re.search(r"will discard all of its (\d+) compiled", first)[1]
        assert int(lost) == pytest.approx(len(in_use), abs=10)
    else:
        lost, of = re.search(r"will discard about (\d+) of its (\d+) compiled", first).groups()
        dependent = set(re.findall(r"Found evol dependency .* compile_id=(\d+)", text))
        # The JVM also drops a few whose calls happen to be linked to the interpreter.
        assert int(lost) == pytest.approx(len(dependent & in_use), rel=0.25)
        assert int(of) == pytest.approx(len(in_use), abs=10)
