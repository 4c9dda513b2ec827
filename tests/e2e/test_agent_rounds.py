"""Coming and going with --agent, under load. tests/bench runs this with fifty rounds."""

import json
import os
import re
import subprocess
import time
from pathlib import Path

from cats_builds import CatsLoad
from harness import TIMEOUT_S
from jvm_builds import BEFORE_VIRTUAL_THREADS, NEWEST, jdk

ROUNDS = int(os.environ.get("FIBERPROF_AGENT_ROUNDS", 4))
RESULTS = os.environ.get("FIBERPROF_AGENT_RESULTS")
MODES = ["exact", "auto", "sample"]
KB = 1024
# With a heap that is all resident and compilers that need little, the rest of the memory shows.
STEADY = [
    *("-Xms64m", "-Xmx64m", "-XX:+AlwaysPreTouch", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
    *("-XX:+EnableDynamicAgentLoading", "-XX:-UseDynamicNumberOfCompilerThreads"),
    "-XX:MarkSweepDeadRatio=0",  # or a full collection leaves filler, which counts as live
]
# The most that may be added from the first look to the last, however many rounds lie between.
GROWTH_MAX = {"threads": 0, "descriptors": 0, "heap_kb": 256, "resident_kb": 4 * KB}


def names_of_threads(pid):
    names = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        try:
            names.append((task / "comm").read_text())
        except OSError:  # ended meanwhile
            pass
    return names


def live_heap_kb(pid):
    """Also has malloc give back what is free, so that what stays resident is in use."""
    jcmd = [jdk(BEFORE_VIRTUAL_THREADS) / "bin" / "java", "-XX:TieredStopAtLevel=1"]
    jcmd += [
        "-m",
        "jdk.jcmd/sun.tools.jcmd.JCmd",
        str(pid),
        "GC.class_histogram\nSystem.trim_native_heap",
    ]
    histogram = subprocess.run(jcmd, capture_output=True, text=True, timeout=TIMEOUT_S).stdout
    return int(re.search(r"^Total +\d+ +(\d+)", histogram, re.M)[1]) // KB


def health(pid):
    deadline = time.monotonic() + TIMEOUT_S
    while any(name.startswith("fiberprof-cli") for name in names_of_threads(pid)):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    descriptors = len(os.listdir(f"/proc/{pid}/fd"))
    heap_kb = live_heap_kb(pid)
    status = Path(f"/proc/{pid}/status").read_text()
    return {
        "threads": len(names_of_threads(pid)),
        "descriptors": descriptors,
        "heap_kb": heap_kb,
        "resident_kb": int(re.search(r"^RssAnon:\s+(\d+)", status, re.M)[1]),
    }


def come_and_go(attach, target, turns, name):
    """Every other round ends with kill -9. The first loads the agent, so it is not among them."""
    looks = []
    for number in range(ROUNDS + 1):
        done = turns()
        profiler = attach(target.pid, "--agent", "-i", "50ms", mode=MODES[number % len(MODES)])
        deadline = time.monotonic() + TIMEOUT_S
        while not json.loads(profiler.line())["totals"]["slices"] or turns() == done:
            assert time.monotonic() < deadline
        if number % 2:
            profiler.end()
        else:
            reports = profiler.interrupt()
            assert reports.summary["quality"]["lost"] == 0
            assert "failed" not in reports.stderr
        if number in (0, ROUNDS // 2, ROUNDS):
            looks.append({"load": name, "round": number, **health(target.pid)})

    if RESULTS:
        with open(RESULTS, "a") as results:
            results.writelines(f"{json.dumps(look)}\n" for look in looks)
    for key, most in GROWTH_MAX.items():
        assert looks[-1][key] - looks[0][key] <= most, looks
    assert target.finish() == ["", ""]
    assert target.process.returncode == 0


def test_virtual_threads_stay_healthy_and_their_memory_flat(java, attach):
    target = java(NEWEST, "Turnover", flags=STEADY)
    come_and_go(attach, target, lambda: target.run()["turns"], "virtual threads, JDK 25")


def test_cats_effect_stays_healthy_and_its_memory_flat(children, attach):
    children.append(target := CatsLoad("3.6.3", BEFORE_VIRTUAL_THREADS, flags=STEADY))
    target.run("churn", 20, 5, 5)
    come_and_go(attach, target, lambda: target.run("counters")["turns"], "cats-effect 3.6, JDK 17")
