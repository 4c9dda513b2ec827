"""Building and driving the C targets and the demo."""

import json
import os
import subprocess
import time

from harness import DEMO, ROOT, TARGETS, TIMEOUT_S, need

MS = 1_000_000
YIELD, PREEMPTED, EXIT, PARKED, IO, TIMER, LOCK, CHANNEL = range(8)
HOG = ["--workers=1", "--group=hog:1:1000:never"]
ON_ONE_CPU = ["taskset", "-c", max(os.sched_getaffinity(0))]
STRICT = ["-pedantic", "-Wshadow", "-Wconversion", "-Wundef"]
LANGUAGES = {
    "gcc": ["-std=c89"],
    "clang": ["-std=c17"],
    "g++": ["-x", "c++", "-std=c++98"],
    "clang++": ["-x", "c++", "-std=c++20"],
}
SQUEEZED = ["-O3", "-flto", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections", "-s"]


def output_of(program, *args, **options):
    command = [need(str(program)), *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def build(output, *args, compiler="gcc"):
    """Sources are named from tests/targets/c. Any warning fails."""
    flags = ["-O2", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-I", ROOT / "include"]
    output_of(compiler, *flags, *args, "-o", output, cwd=TARGETS / "c")
    return output


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)


def perform(puppet, script):
    """Has the puppet obey commands split by semicolons, and returns the numbers that it prints."""
    commands = [command.strip() for command in f"{script}; time".split(";")]
    puppet.tell("\n".join(commands))
    printed = [int(puppet.line()) for command in commands if command.startswith(("time", "call"))]
    return printed[:-1]


def start_demo(start, *args, program=(DEMO,)):
    """The demo, waiting for the word to begin."""
    demo = start(*program, "--wait", "--hold", "--json", *args)
    assert demo.line() == "ready\n"
    return demo


def play(demo):
    """Lets the demo run its load to the end, and returns its own counts."""
    demo.tell()
    return json.loads(demo.line())


def by_id(report, *keys):
    rows = {fiber["id"]: [fiber[key] for key in keys] for fiber in report["fibers"]}
    assert len(rows) == len(report["fibers"]), "an id has several rows"
    return rows


def start_hog(start):
    """The demo, with its one fiber already in a slice that never ends."""

    def has_begun():
        demo.tell("count")
        return json.loads(demo.line())["work"]["hog"] > 0

    demo = start(*ON_ONE_CPU, DEMO, "--duration=0", *HOG)
    assert demo.line() == "running\n"
    wait_until(has_begun)
    return demo


def own_sum(own, name, key):
    return sum(fiber[key] for fiber in own["fibers"] if fiber["name"] == name)
